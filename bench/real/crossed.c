/* Crossed effects of users and films at the size of MovieLens 32M. Every step reads all ratings,
 * and its gradient is summed by two skewed columns. */
#include "bench/real/models.h"

enum { RATINGS, USERS, FILMS };

static kiln_tensor effect_of(const char *column, int64_t levels, const char *site, const char *sd) {
    kiln_tensor scale = kiln_sample(sd, kiln_half_normal(1)), effects = {0};
    KILN_PLATE(column, levels) {
        effects = kiln_sample(site, kiln_normal(0, scale));
    }
    return kiln_take(effects, kiln_index(column, .size = levels), 0);
}

static void model(void *context) {
    const int64_t *n = sizes_of(context);
    kiln_tensor intercept = kiln_sample("intercept", kiln_normal(0, 5));
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 2));
    kiln_tensor noise = kiln_sample("noise", kiln_half_normal(1));
    kiln_tensor by_user = effect_of("user", n[USERS], "by_user", "user_sd");
    kiln_tensor by_film = effect_of("film", n[FILMS], "by_film", "film_sd");
    KILN_PLATE("ratings", n[RATINGS]) {
        kiln_tensor mean =
            kiln_add(intercept, kiln_mul(slope, kiln_input("critic")), by_user, by_film);
        kiln_observe("rating", kiln_normal(mean, noise), kiln_input("rating"));
    }
}

static bench_work work(const int64_t *n) {
    return (bench_work){.elements = n[RATINGS] + 3 * (n[USERS] + n[FILMS])};
}

/* ---- Data: `critic` is a property of the user ---- */

enum { RATING, CRITIC, USER, FILM };

static bool allocate(bench_real *c) {
    return bench_arrays_add(&c->arrays, "user", KILN_I32, c->sizes[RATINGS]) &&
           bench_arrays_add(&c->arrays, "film", KILN_I32, c->sizes[RATINGS]) &&
           bench_arrays_add(&c->arrays, "critic", KILN_F32, c->sizes[RATINGS]) &&
           bench_arrays_add(&c->arrays, "rating", KILN_F32, c->sizes[RATINGS]);
}

static void draw_rating(void *c, int64_t row) {
    int32_t *user = array_of(c, 0), *film = array_of(c, 1);
    float *critic = array_of(c, 2), *rating = array_of(c, 3);
    uint64_t state = stream(RATING, row);
    user[row] = skewed_index(&state, sizes_of(c)[USERS], 2);
    film[row] = skewed_index(&state, sizes_of(c)[FILMS], 6);
    critic[row] = truth(CRITIC, user[row]);
    rating[row] = 3.5F + 0.2F * critic[row] + 0.4F * truth(USER, user[row]) +
                  0.5F * truth(FILM, film[row]) + 0.85F * normal(&state);
}

static void generate(bench_real *c) { bench_parallel_for(c->sizes[RATINGS], draw_rating, c); }

const bench_real_model bench_crossed = {
    .name = "crossed",
    .model = model,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[RATINGS] = {"ratings", 32000000, 101, 1000},
              [USERS] = {"users", 200000, 13, 20},
              [FILMS] = {"films", 84000, 7, 10}},
};
