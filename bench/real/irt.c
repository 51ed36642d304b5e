/* The two-parameter item response model (Birnbaum, 1968) at the size of the PISA science test. Each
 * person has an ability, and is asked only some of the items. Every step reads all the answers. */
#include "bench/real/models.h"

enum { PEOPLE, ITEMS };

static void model(void *context) {
    const int64_t *n = sizes_of(context);
    kiln_tensor mean = kiln_sample("mean_difficulty", kiln_normal(0, 2));
    kiln_tensor spread = kiln_sample("spread", kiln_half_normal(1));
    kiln_tensor difficulty = {0}, discrimination = {0};
    KILN_PLATE("items", n[ITEMS], .dim = -1) {
        difficulty = kiln_sample("difficulty", kiln_normal(mean, spread));
        discrimination = kiln_sample("discrimination", kiln_log_normal(0, 0.5));
    }
    KILN_PLATE("people", n[PEOPLE], .dim = -2) {
        kiln_tensor ability = kiln_sample("ability", kiln_normal(0, 1));
        KILN_PLATE("items", n[ITEMS]) {
            kiln_tensor logits = kiln_mul(discrimination, kiln_sub(ability, difficulty));
            kiln_observe("correct", kiln_bernoulli_logits(logits), kiln_input("correct"),
                         .missing = KILN_SKIP);
        }
    }
}

static bench_work work(const int64_t *n) {
    return (bench_work){.elements = (double)n[PEOPLE] * (n[ITEMS] + 3) + 6 * n[ITEMS]};
}

/* ---- Data: a person answers about two items in five ---- */

enum { PERSON, DIFFICULTY };

static bool allocate(bench_real *c) {
    return bench_arrays_add(&c->arrays, "correct", KILN_F32, c->sizes[PEOPLE], c->sizes[ITEMS]);
}

static void draw_person(void *c, int64_t person) {
    int64_t items = sizes_of(c)[ITEMS];
    float *correct = (float *)array_of(c, 0) + person * items;
    uint64_t state = stream(PERSON, person);
    float ability = normal(&state);
    for (int64_t i = 0; i < items; i++) {
        bool right = ability + 1.7F * normal(&state) > truth(DIFFICULTY, i);
        correct[i] = uniform(&state) < 0.4F ? (float)right : NAN;
    }
}

static void generate(bench_real *c) { bench_draw_and_repeat(c, 50000, draw_person); }

const bench_real_model bench_irt = {
    .name = "irt",
    .model = model,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[PEOPLE] = {"people", 520000, 13, 1000}, [ITEMS] = {"items", 183, 7, 0}},
};
