/* What the builders of random graphs share: choices, data and variables. */
#ifndef KILN_TESTS_SUPPORT_RANDOM_MAKER_H
#define KILN_TESTS_SUPPORT_RANDOM_MAKER_H

#include "base/table.h"
#include "tests/support/random_graph.h"

#include <stdio.h>

enum { ROWS, COLUMNS, COMPONENTS, OPERATIONS = 14 };

typedef struct maker {
    kiln_random_graph *random;
    uint64_t state;
    int plate;
    int64_t sizes[3], batch;
    kiln_tensor pool[3 * OPERATIONS], points[KILN_RANDOM_TENSORS];
    int pool_count, names;
} maker;

static inline int64_t below(maker *m, int64_t limit) {
    m->state = kiln_hash_word(m->state, 1);
    return (int64_t)(m->state % (uint64_t)limit);
}

#define ONE_OF(m, ...)                                                                             \
    ((const int64_t[]){__VA_ARGS__}[below(m, sizeof((int64_t[]){__VA_ARGS__}) / 8)])

static inline const char *fresh_name(maker *m) {
    char name[16];
    snprintf(name, sizeof name, "v%d", m->names++);
    return kiln_graph_string(name);
}

/* Exact in float32, so that both precisions start from the same numbers. */
static inline kiln_tensor data(maker *m, kiln_shape shape) {
    float *values = kiln_graph_alloc((size_t)kiln_shape_count(shape) * sizeof *values);
    for (int64_t i = 0; i < kiln_shape_count(shape); i++)
        values[i] = (float)(below(m, 2001) - 1000) / 1024;
    return kiln_array(fresh_name(m), (kiln_source){values, KILN_F32, NULL}, shape);
}

static inline kiln_tensor variable(maker *m, kiln_shape shape, bool per_row) {
    kiln_tensor v = kiln_variable(fresh_name(m), data(m, shape)), point = v;
    if (per_row)
        point = kiln_hold(kiln_take(kiln_label(v, 0, m->plate), kiln_plate_rows(m->plate), 0));
    m->points[m->random->spec.update_count] = point;
    m->random->updates[m->random->spec.update_count++] =
        (kiln_update){.variable = v, .rows_only = per_row, .plate = m->plate};
    return point;
}

static inline kiln_tensor batch_of(maker *m, kiln_tensor t) {
    return kiln_take(t, kiln_plate_rows(m->plate), 0);
}

/* The group of each row of the batch. Group 0 often holds half the rows. */
static inline kiln_tensor group_keys(maker *m, int64_t groups) {
    int64_t rows = m->sizes[ROWS], skewed = below(m, 2);
    int32_t *ids = kiln_graph_alloc((size_t)rows * sizeof *ids);
    for (int64_t i = 0; i < rows; i++)
        ids[i] = skewed && below(m, 2) ? 0 : (int32_t)below(m, groups);
    return batch_of(m, kiln_index_array(fresh_name(m), (kiln_source){ids, KILN_I32, NULL},
                                        (kiln_shape){1, {rows}}, groups));
}

/* Makes the mean square of `last`, whose first axis is the batch, the loss, and descends on it. */
void kiln_random_graph_finish(maker *m, kiln_tensor last, bool particles);

#endif
