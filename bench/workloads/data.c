/* The workloads' synthetic data. Each row has its own random stream, so the data is the same for
 * any number of threads. */
#include "bench/workloads/draws.h"
#include "bench/workloads/parts.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- Draws ---- */

typedef enum stream_kind { ROW, WEIGHT, INTERCEPT, SLOPE, CROSSED } stream_kind;

static float outcome(uint64_t *state, bench_likelihood likelihood, float eta) {
    if (likelihood == BENCH_BERNOULLI) return uniform(state) < 1 / (1 + expf(-eta));
    if (likelihood == BENCH_POISSON) return poisson(state, expf(eta));
    if (likelihood == BENCH_NORMAL) return eta + normal(state);
    float gamma = unit_gamma(state, 2);
    if (likelihood == BENCH_STUDENT_T) return eta + normal(state) / sqrtf(gamma);
    return poisson(state, expf(eta) * gamma);
}

/* ---- Arrays ---- */

typedef struct job {
    const bench_settings *settings;
    void *x, *y;
    int32_t *g, *h;
    float *weights;
    void (*fill_row)(const struct job *job, int64_t row, uint64_t state);
} job;

static inline void store(const job *j, void *array, int64_t position, float value) {
    if (j->settings->precision == 64) {
        ((double *)array)[position] = value;
    } else {
        ((float *)array)[position] = value;
    }
}

/* A vector if `columns` is 0; NULL on failure. */
static void *add_array(bench_instance *instance, const char *name, kiln_dtype dtype, int64_t rows,
                       int64_t columns) {
    const int64_t sizes[] = {rows, columns};
    return bench_arrays_add_of(&instance->arrays, name, dtype, columns ? 2 : 1, sizes);
}

static void *add_reals(bench_instance *instance, const char *name, int64_t columns) {
    const bench_settings *settings = &instance->of.settings;
    return add_array(instance, name, settings->precision == 64 ? KILN_F64 : KILN_F32,
                     settings->rows, columns);
}

static void fill_row(void *context, int64_t row) {
    const job *j = context;
    j->fill_row(j, row, stream(ROW, row));
}

static bool fill(job whole, int64_t weight_count) {
    whole.weights = calloc((size_t)weight_count + 1, sizeof(float));
    if (!whole.weights) {
        fprintf(stderr, "error: out of memory\n");
        return false;
    }
    for (int64_t i = 0; i < weight_count; i++) whole.weights[i] = truth(WEIGHT, i);
    bench_parallel_for(whole.settings->rows, fill_row, &whole);
    free(whole.weights);
    return true;
}

/* ---- The workloads ---- */

static void regression_row(const job *j, int64_t row, uint64_t state) {
    int64_t columns = j->settings->columns;
    float eta = 0;
    for (int64_t column = 0; column < columns; column++) {
        float x = normal(&state);
        store(j, j->x, row * columns + column, x);
        eta += x * j->weights[column];
    }
    store(j, j->y, row, outcome(&state, j->settings->likelihood, eta / sqrtf((float)columns)));
}

bool bench_regression_data(bench_instance *instance) {
    job j = {.settings = &instance->of.settings, .fill_row = regression_row};
    j.x = add_reals(instance, "x", j.settings->columns);
    j.y = add_reals(instance, "y", 0);
    return j.x && j.y && fill(j, j.settings->columns);
}

static void multilevel_row(const job *j, int64_t row, uint64_t state) {
    int32_t group = (int32_t)(next(&state) % (uint64_t)j->settings->groups);
    if (j->settings->skewed && uniform(&state) < 0.5F) group = 0;
    float x = normal(&state), eta = 0.5F * truth(INTERCEPT, group) + 0.3F * truth(SLOPE, group) * x;
    if (j->h) {
        j->h[row] = (int32_t)(next(&state) % BENCH_CROSSED_GROUPS);
        eta += 0.3F * truth(CROSSED, j->h[row]);
    }
    j->g[row] = group;
    store(j, j->x, row, x);
    store(j, j->y, row, outcome(&state, j->settings->likelihood, eta));
}

bool bench_multilevel_data(bench_instance *instance) {
    job j = {.settings = &instance->of.settings, .fill_row = multilevel_row};
    j.x = add_reals(instance, "x", 0);
    j.y = add_reals(instance, "y", 0);
    j.g = add_array(instance, "g", KILN_I32, j.settings->rows, 0);
    if (j.settings->crossed) j.h = add_array(instance, "h", KILN_I32, j.settings->rows, 0);
    return j.x && j.y && j.g && (j.h || !j.settings->crossed) && fill(j, 0);
}

static void mixture_row(const job *j, int64_t row, uint64_t state) {
    int64_t columns = j->settings->columns;
    const float *centre = j->weights + next(&state) % (uint64_t)j->settings->components * columns;
    for (int64_t column = 0; column < columns; column++) {
        store(j, j->x, row * columns + column, 3 * centre[column] + normal(&state));
    }
}

bool bench_mixture_data(bench_instance *instance) {
    job j = {.settings = &instance->of.settings, .fill_row = mixture_row};
    j.x = add_reals(instance, "x", j.settings->columns);
    return j.x && fill(j, j.settings->components * j.settings->columns);
}

static void local_row(const job *j, int64_t row, uint64_t state) {
    float eta = 1 + 0.5F * normal(&state);
    store(j, j->y, row, outcome(&state, j->settings->likelihood, eta));
}

bool bench_local_data(bench_instance *instance) {
    job j = {.settings = &instance->of.settings, .fill_row = local_row};
    j.y = add_reals(instance, "y", 0);
    return j.y && fill(j, 0);
}

static void counts_row(const job *j, int64_t row, uint64_t state) {
    enum { BLOCK = 256 };
    int64_t genes = j->settings->columns, factors = j->settings->components;
    for (int64_t first = 0; first < genes; first += BLOCK) {
        int64_t count = genes - first < BLOCK ? genes - first : BLOCK;
        float eta[BLOCK] = {0};
        for (int64_t k = 0; k < factors; k++) {
            float z = truth(INTERCEPT, row * factors + k) / sqrtf((float)factors);
            for (int64_t i = 0; i < count; i++) eta[i] += z * j->weights[k * genes + first + i];
        }
        for (int64_t i = 0; i < count; i++) {
            float y = outcome(&state, BENCH_NEGATIVE_BINOMIAL, eta[i]);
            store(j, j->y, row * genes + first + i, y);
        }
    }
}

bool bench_counts_data(bench_instance *instance) {
    job j = {.settings = &instance->of.settings, .fill_row = counts_row};
    j.y = add_reals(instance, "y", j.settings->columns);
    return j.y && fill(j, j.settings->components * j.settings->columns);
}

static void schools_row(const job *j, int64_t row, uint64_t state) {
    static const float sigma[] = {15, 10, 16, 11, 9, 11, 10, 18};
    static const float y[] = {28, 8, -3, 7, -1, 1, 18, 12};
    (void)state;
    store(j, j->x, row, sigma[row % 8]);
    store(j, j->y, row, y[row % 8]);
}

bool bench_schools_data(bench_instance *instance) {
    job j = {.settings = &instance->of.settings, .fill_row = schools_row};
    j.x = add_reals(instance, "sigma", 0);
    j.y = add_reals(instance, "y", 0);
    return j.x && j.y && fill(j, 0);
}

static void vae_row(const job *j, int64_t row, uint64_t state) {
    int64_t pixels = j->settings->columns;
    for (int64_t i = 0; i < pixels; i++) store(j, j->x, row * pixels + i, uniform(&state) < 0.13F);
}

bool bench_vae_data(bench_instance *instance) {
    job j = {.settings = &instance->of.settings, .fill_row = vae_row};
    int64_t widest =
        j.settings->columns > BENCH_VAE_LATENT ? j.settings->columns : BENCH_VAE_LATENT;
    float *noise = add_array(instance, "noise", KILN_F32, widest * BENCH_VAE_HIDDEN, 0);
    for (int64_t i = 0; noise && i < widest * BENCH_VAE_HIDDEN; i++) noise[i] = truth(WEIGHT, i);
    instance->arrays.bytes = 0; /* no step reads the noise */
    j.x = add_reals(instance, "x", j.settings->columns);
    return noise && j.x && fill(j, 0);
}
