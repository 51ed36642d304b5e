/* Bayesian matrix factorisation (Salakhutdinov and Mnih, 2008) at the size of MovieLens 25M. A step
 * reads a minibatch of ratings, and draws and updates the factors of every user and film. */
#include "bench/real/models.h"

enum { RATINGS, USERS, FILMS, RANK, BATCH };

static kiln_tensor sample_factors(const char *site, const char *plate, int64_t count,
                                  int64_t rank) {
    kiln_tensor factors = {0};
    KILN_PLATE(plate, count) {
        factors = kiln_sample(site, kiln_iid(kiln_normal(0, 0.5), rank));
    }
    return factors;
}

static void model(void *context) {
    const int64_t *n = sizes_of(context);
    kiln_tensor mean = kiln_sample("mean", kiln_normal(0, 5));
    kiln_tensor noise = kiln_sample("noise", kiln_half_normal(1));
    kiln_tensor tastes = sample_factors("tastes", "users", n[USERS], n[RANK]);
    kiln_tensor traits = sample_factors("traits", "films", n[FILMS], n[RANK]);
    KILN_PLATE("ratings", n[RATINGS], .batch = n[BATCH]) {
        kiln_tensor user = kiln_subsample(kiln_index("user", .size = n[USERS]), 0);
        kiln_tensor film = kiln_subsample(kiln_index("film", .size = n[FILMS]), 0);
        kiln_tensor liking =
            kiln_sum(kiln_mul(kiln_take(tastes, user, 0), kiln_take(traits, film, 0)), -1);
        kiln_observe("rating", kiln_normal(kiln_add(mean, liking), noise),
                     kiln_subsample(kiln_input("rating"), 0));
    }
}

static bench_work work(const int64_t *n) {
    return (bench_work){.elements = (double)n[RANK] * (3 * (n[USERS] + n[FILMS]) + 2 * n[BATCH])};
}

/* ---- Data: three factors, and a few users and films with most of the ratings ---- */

enum { RATING, TASTE, TRAIT };

static bool allocate(bench_real *c) {
    return bench_arrays_add(&c->arrays, "user", KILN_I32, c->sizes[RATINGS]) &&
           bench_arrays_add(&c->arrays, "film", KILN_I32, c->sizes[RATINGS]) &&
           bench_arrays_add(&c->arrays, "rating", KILN_F32, c->sizes[RATINGS]);
}

static void draw_rating(void *c, int64_t row) {
    int32_t *user = array_of(c, 0), *film = array_of(c, 1);
    uint64_t state = stream(RATING, row);
    user[row] = skewed_index(&state, sizes_of(c)[USERS], 2);
    film[row] = skewed_index(&state, sizes_of(c)[FILMS], 3);
    uint64_t taste = stream(TASTE, user[row]), trait = stream(TRAIT, film[row]);
    float rating = 3.5F + 0.8F * normal(&state);
    for (int k = 0; k < 3; k++) rating += 0.36F * normal(&taste) * normal(&trait);
    ((float *)array_of(c, 2))[row] = rating;
}

static void generate(bench_real *c) { bench_parallel_for(c->sizes[RATINGS], draw_rating, c); }

const bench_real_model bench_bpmf = {
    .name = "bpmf",
    .model = model,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[RATINGS] = {"ratings", 25000000, 111, 40000},
              [USERS] = {"users", 160000, 13, 500},
              [FILMS] = {"films", 60000, 7, 200},
              [RANK] = {"rank", 32, 3, 0},
              [BATCH] = {"batch", 16384, 37, 0}},
};
