/* Collects tensors with their expected values, and checks them all in one program, since each
 * program that is compiled costs about a second. */
#ifndef KILN_TESTS_TENSOR_EXPECTATIONS_H
#define KILN_TESTS_TENSOR_EXPECTATIONS_H

#include "tests/support/devices.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_EXPECTATIONS = 384 };

static struct {
    kiln_tensor tensors[MOST_EXPECTATIONS];
    const double *values[MOST_EXPECTATIONS];
    const char *labels[MOST_EXPECTATIONS];
    int count, names;
} expected;

#define SHAPE(...) ((kiln_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

/* The teardown of a group of tests, each of which starts with open_graph. */
static inline int close_graph(void **state) {
    (void)state;
    kiln_graph_destroy(kiln_graph_current());
    return 0;
}

static inline void open_graph(void) {
    close_graph(NULL);
    kiln_error_clear();
    kiln_graph_enter(kiln_graph_create());
    expected.count = expected.names = 0;
}

static inline int64_t count_of(kiln_tensor t) { return kiln_shape_count(kiln_shape_of(t)); }

static inline double *doubles(int64_t count) {
    double *values = kiln_graph_alloc((size_t)(count + 1) * sizeof *values);
    assert_non_null(values);
    return values;
}

static inline const char *fresh_name(void) {
    char name[16];
    snprintf(name, sizeof name, "v%d", expected.names++);
    return kiln_graph_string(name);
}

/* Work on a variable stays in the step and in its precision; work on data alone does not. */
static inline kiln_tensor varying(kiln_tensor initial) {
    return kiln_variable(fresh_name(), initial);
}

/* Scattered multiples of 1/1024 between two such multiples, so exact in float32. */
static inline kiln_tensor scattered(kiln_shape shape, double low, double high) {
    const char *name = fresh_name();
    double *values = doubles(kiln_shape_count(shape));
    uint64_t state = kiln_hash_string(0, name);
    for (int64_t i = 0; i < kiln_shape_count(shape); i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        values[i] = low + (double)((state >> 33) % (uint64_t)((high - low) * 1024)) / 1024;
    }
    return kiln_array(name, (kiln_source){values, KILN_F64, NULL}, shape);
}

/* A column of group ids in no order: row i is in group (i * stride) % groups. */
static inline kiln_tensor group_ids(int64_t rows, int64_t groups, int64_t stride) {
    double *ids = doubles(rows);
    for (int64_t i = 0; i < rows; i++) ids[i] = (double)(i * stride % groups);
    return kiln_index_array(fresh_name(), (kiln_source){ids, KILN_F64, NULL}, SHAPE(rows), groups);
}

static inline double *evaluated(kiln_tensor t) {
    double *values = doubles(count_of(t));
    assert_ok(kiln_evaluate(1, &t, &values, (kiln_point){0}));
    return values;
}

static inline void expect_values(const char *label, kiln_tensor t, int64_t count,
                                 const double *values) {
    if (!kiln_valid(t)) fail_msg("%s: %s", label, kiln_error());
    if (count_of(t) != count)
        fail_msg("%s has shape %s", label, kiln_shape_format(kiln_shape_of(t)).chars);
    assert_true(expected.count < MOST_EXPECTATIONS);
    expected.tensors[expected.count] = t;
    expected.values[expected.count] =
        memcpy(doubles(count), values, (size_t)count * sizeof *values);
    expected.labels[expected.count++] = label;
}

#define expect(t, ...) expect_values(#t, t, KILN_LIST(double, __VA_ARGS__))

static inline void expect_as_reference(const char *label, kiln_tensor t) {
    expect_values(label, t, count_of(t), evaluated(t));
}

/* Integers and truths are exact. Reals may be off by about a hundred roundings of max(1, |want|),
 * and must be NaN or infinite just where they should. */
static inline bool matches(double got, double want, kiln_kind kind, bool narrow) {
    if (kind <= KILN_INT) return got == want;
    if (narrow && want == DBL_MAX) return got == FLT_MAX; /* what keep_positive leaves of inf */
    if (narrow && isinf((float)want)) want = (float)want;
    if (!isfinite(want)) return isnan(want) ? isnan(got) : got == want;
    return fabs(got - want) <= (narrow ? 2e-5 : 1e-12) * fmax(1, fabs(want));
}

static inline kiln_program_spec spec_of_expectations(kiln_device device, int precision) {
    return (kiln_program_spec){.graph = kiln_graph_current(),
                               .outputs = expected.tensors,
                               .output_count = expected.count,
                               .device = device,
                               .precision = precision};
}

static inline int count_mismatches(kiln_program *program, int i, bool narrow) {
    kiln_tensor t = expected.tensors[i];
    double *got = doubles(count_of(t));
    assert_ok(kiln_program_read(program, t, got));
    int wrong = 0;
    for (int64_t j = 0; j < count_of(t); j++)
        if (!matches(got[j], expected.values[i][j], kiln_kind_of(t), narrow) && wrong++ < 4)
            print_error("%s [%d] is %.17g, not %.17g, in float%d\n", expected.labels[i], (int)j,
                        got[j], expected.values[i][j], narrow ? 32 : 64);
    return wrong;
}

/* In both precisions, where the backend has two. */
static inline void check_expectations(const kiln_test_device *on) {
    int wrong = 0, narrowest = on->device.backend == KILN_REFERENCE ? 64 : 32;
    assert_true(expected.count > 0);
    for (int precision = narrowest; precision <= 64; precision += 32) {
        kiln_program_spec spec = spec_of_expectations(on->device, precision);
        kiln_program *program = kiln_program_create(&spec);
        assert_ok(program ? kiln_program_run(program, 1, NULL, NULL) : KILN_FAILED);
        for (int i = 0; i < expected.count; i++)
            wrong += count_mismatches(program, i, precision == 32);
        kiln_program_destroy(program);
    }
    assert_int_equal(wrong, 0);
}

#endif
