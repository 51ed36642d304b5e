/* Ratings with an effect for each user and film, for the tests of large tables and long data. */
#ifndef KILN_TESTS_INFERENCE_RATINGS_H
#define KILN_TESTS_INFERENCE_RATINGS_H

#include "tests/inference/resuming.h"

#include <kiln/kiln.h>

typedef struct ratings {
    int64_t rows, users, films, batch;
    bool sorted;         /* by user */
    kiln_sharding shard; /* of the users */
} ratings;

/* A few users have most of the ratings, and some have none. `rival` is a second column of them. */
static inline kiln_data *ratings_data(const ratings *of) {
    enum { USER, RIVAL, FILM, X, Y, COLUMNS };
    static const char *const names[] = {"user", "rival", "film", "x", "y"};
    double *values = MUST(calloc((size_t)(COLUMNS * of->rows), sizeof *values));
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int64_t i = 0; i < of->rows; i++) {
        double place = of->sorted ? (double)i / (double)of->rows : gsl_rng_uniform(random);
        double user = values[USER * of->rows + i] = floor((double)of->users * place * place);
        double film = values[FILM * of->rows + i] = (double)gsl_rng_uniform_int(random, of->films);
        double x = values[X * of->rows + i] = gsl_ran_gaussian(random, 1);
        values[RIVAL * of->rows + i] = (double)gsl_rng_uniform_int(random, of->users);
        values[Y * of->rows + i] =
            0.5 * x + sin(user * user) + 0.3 * cos(film) + gsl_ran_gaussian(random, 0.5);
    }
    gsl_rng_free(random);
    kiln_data *data = NULL;
    for (int i = 0; i < COLUMNS; i++)
        data = with_column(data, names[i], values + i * of->rows, of->rows);
    free(values);
    return data;
}

static inline kiln_tensor column_at_rows(const char *name) {
    return kiln_subsample(kiln_input(name), 0);
}

static inline kiln_tensor looked_up(kiln_tensor table, const char *column) {
    return kiln_take(table, kiln_subsample(kiln_index(column, .size = kiln_size(table, 0)), 0), 0);
}

static inline kiln_tensor user_effects(const ratings *of) {
    kiln_tensor sd = kiln_sample("sd", kiln_half_normal(1)), effects = {0};
    KILN_PLATE("users", of->users, .shard = of->shard) {
        effects = kiln_sample("by_user", kiln_normal(0, sd));
    }
    return effects;
}

/* The users' effects are centred, and the films' are not. */
static inline void ratings_model(void *context) {
    const ratings *of = context;
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 1)), by_user = user_effects(of);
    kiln_tensor by_film = kiln_sample("film_sd", kiln_half_normal(1));
    KILN_PLATE("films", of->films) {
        by_film = kiln_mul(by_film, kiln_sample("by_film", kiln_normal(0, 1)));
    }
    KILN_PLATE("rows", of->rows, .batch = of->batch) {
        kiln_tensor mean = kiln_add(kiln_mul(slope, column_at_rows("x")),
                                    looked_up(by_user, "user"), looked_up(by_film, "film"));
        kiln_observe("y", kiln_normal(mean, 0.5), column_at_rows("y"));
    }
}

/* One table, read by two columns. */
static inline void rivals_model(void *context) {
    const ratings *of = context;
    kiln_tensor skill = user_effects(of);
    KILN_PLATE("rows", of->rows, .batch = of->batch) {
        kiln_tensor lead = kiln_sub(looked_up(skill, "user"), looked_up(skill, "rival"));
        kiln_observe("y", kiln_normal(lead, 1), column_at_rows("y"));
    }
}

/* A float64 fit of a normal guide by Adam. */
static inline kiln_svi_options ratings_options(kiln_model model, const ratings *of,
                                               const kiln_data *data) {
    return KILN_SVI_OPTIONS_(.model = model, .context = (void *)of, .data = data, .precision = 64,
                             .seed = 3, .auto_guide = "normal", .rate = 0.02);
}

/* Destroys the first. */
static inline void assert_same_fit(kiln_svi *fit, kiln_svi *expected, double tolerance) {
    assert_same_losses(fit, expected, tolerance);
    assert_same_values(MUST(kiln_svi_parameters(fit)), MUST(kiln_svi_parameters(expected)),
                       100 * tolerance);
    kiln_svi_destroy(fit);
}

#endif
