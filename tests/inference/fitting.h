/* What the tests of inference share: small data sets, two models, and checked look-ups. */
#ifndef KILN_TESTS_INFERENCE_FITTING_H
#define KILN_TESTS_INFERENCE_FITTING_H

#include "tests/support/devices.h"

#include <gsl/gsl_randist.h>
#include <kiln/data.h>
#include <kiln/handlers.h>
#include <kiln/query.h>
#include <kiln/svi.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Fails with the library's message if a call gave NULL. */
#define MUST(call)                                                                                 \
    __extension__({                                                                                \
        __auto_type made_ = (call);                                                                \
        assert_ok(made_ ? KILN_OK : KILN_FAILED);                                                  \
        assert_non_null(made_);                                                                    \
        made_;                                                                                     \
    })

/* Whether to compile only some of a test's cases. KILN_TEST_ALL=1 compiles all. */
static inline bool is_brief(const kiln_test_device *on) {
    return on->device.backend == KILN_CPU && !getenv("KILN_TEST_ALL");
}

static inline const double *elements_of(const kiln_values *values, const char *name) {
    const kiln_value *value = kiln_values_find(values, name);
    assert_non_null(value);
    return value->elements;
}

static inline kiln_summary summary_of(const kiln_draws *draws, const char *name, int64_t element) {
    kiln_summary summary;
    assert_ok(kiln_drawn_summary(kiln_draws_find(draws, name), element, &summary));
    return summary;
}

/* Adds to `data`, or to a new set if that is NULL. */
static inline kiln_data *with_column(kiln_data *data, const char *name, const double *values,
                                     int64_t rows) {
    if (!data) data = MUST(kiln_data_create());
    assert_ok(kiln_data_add(data, name, KILN_F64, values, rows));
    return data;
}

static inline kiln_data *with_number(kiln_data *data, const char *name, double value) {
    if (!data) data = MUST(kiln_data_create());
    assert_ok(kiln_data_add(data, name, KILN_F64, &value));
    return data;
}

/* ---- m ~ N(0, 1), y ~ N(m, 1). The context, if any, points to a batch size. ---- */

static inline void mean_model(void *batch) {
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 1));
    KILN_PLATE("rows", kiln_rows(), .batch = batch ? *(const int *)batch : 0) {
        kiln_observe("y", kiln_normal(m, 1), kiln_subsample(kiln_input("y"), 0));
    }
}

static inline void mean_guide(void *context) {
    (void)context;
    kiln_tensor scale = kiln_param("scale", 1.0, .constraint = kiln_positive());
    kiln_sample("m", kiln_normal(kiln_param("loc", 0.0), scale));
}

static inline kiln_data *one_to_five(void) {
    return with_column(NULL, "y", (const double[]){1, 2, 3, 4, 5}, 5);
}

/* ---- Counts with a regression, group effects and, if asked for, a latent for each row ---- */

enum { COUNT_ROWS = 131, COMPARED_STEPS = 50 };

typedef struct count_variant {
    bool per_row;
    int batch;
    bool searched; /* for a start, which is slow on the interpreter */
} count_variant;

static inline void count_model(void *context) {
    const count_variant *variant = context;
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 1));
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(1));
    kiln_tensor level = {0};
    KILN_PLATE("group", kiln_levels("group")) {
        level = kiln_sample("level", kiln_normal(0, tau));
    }
    KILN_PLATE("rows", kiln_rows(), .batch = variant->batch) {
        kiln_tensor rate = kiln_add(kiln_take(level, kiln_subsample(kiln_codes("group"), 0), 0),
                                    kiln_mul(slope, kiln_subsample(kiln_input("x"), 0)));
        if (variant->per_row) rate = kiln_sample("z", kiln_normal(rate, 0.5));
        kiln_observe("y", kiln_poisson_log(rate), kiln_subsample(kiln_input("y"), 0));
    }
}

static inline kiln_data *count_data(void) {
    double x[COUNT_ROWS], y[COUNT_ROWS], group[COUNT_ROWS];
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int i = 0; i < COUNT_ROWS; i++) {
        x[i] = gsl_ran_gaussian(random, 1);
        group[i] = gsl_rng_uniform_int(random, 4);
        y[i] = gsl_ran_poisson(random, exp(0.5 * x[i] + 0.3 * group[i]));
    }
    gsl_rng_free(random);
    kiln_data *data = with_column(with_column(NULL, "x", x, COUNT_ROWS), "y", y, COUNT_ROWS);
    return with_column(data, "group", group, COUNT_ROWS);
}

/* A float64 fit of the counts, after COMPARED_STEPS steps. */
static inline kiln_svi *count_fit(const kiln_data *data, const count_variant *variant,
                                  const char *device, int workers) {
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = count_model, .context = (void *)variant, .data = data,
                             .device = device, .workers = workers, .precision = 64, .seed = 7,
                             .plain_start = !variant->searched));
    assert_ok(kiln_svi_run(fit, COMPARED_STEPS));
    return fit;
}

static inline void assert_same_losses(const kiln_svi *fit, const kiln_svi *expected,
                                      double relative) {
    assert_int_equal(kiln_svi_steps(fit), kiln_svi_steps(expected));
    for (int64_t step = 0; step < kiln_svi_steps(fit); step++)
        assert_close(kiln_svi_losses(fit)[step], kiln_svi_losses(expected)[step], 0, relative);
}

/* Destroys both. */
static inline void assert_same_values(kiln_values *values, kiln_values *expected,
                                      double tolerance) {
    assert_true(kiln_values_count(expected) > 0);
    assert_int_equal(kiln_values_count(values), kiln_values_count(expected));
    for (int i = 0; i < kiln_values_count(expected); i++) {
        const kiln_value *want = kiln_values_at(expected, i);
        const double *got = elements_of(values, want->name);
        for (int64_t at = 0; at < want->element_count; at++)
            assert_close(got[at], want->elements[at], tolerance, tolerance);
    }
    kiln_values_destroy(values);
    kiln_values_destroy(expected);
}

#endif
