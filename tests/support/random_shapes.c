/* Seeded random programs that are each built around one large shape, at sizes from which the
 * compiler gives that shape a plan of its own. */
#include "tensor/scan.h"
#include "tests/support/random_maker.h"

#include <kiln/linear_algebra.h>
#include <math.h>

#define SHAPE(...) ((kiln_shape){sizeof((int64_t[]){__VA_ARGS__}) / 8, {__VA_ARGS__}})

static int64_t between(maker *m, int64_t least, int64_t most) {
    return least + below(m, most - least + 1);
}

static void declare_rows(maker *m, int64_t batch, bool subsampled) {
    m->batch = batch;
    m->sizes[ROWS] = subsampled ? 2 * batch + below(m, 4) : batch;
    m->plate = kiln_graph_plate("rows", m->sizes[ROWS], batch);
}

static void some_rows(maker *m, int64_t least, int64_t most) {
    int64_t batch = between(m, least, most);
    declare_rows(m, batch, !below(m, 3));
}

static kiln_shape with_rows(int64_t rows, kiln_shape each) {
    kiln_shape all = {each.rank + 1, {rows}};
    for (int i = 0; i < each.rank; i++) all.sizes[i + 1] = each.sizes[i];
    return all;
}

static kiln_tensor global(maker *m, kiln_shape shape) { return variable(m, shape, false); }

/* Something of that shape for each row of the batch, into which a gradient flows. */
static kiln_tensor input(maker *m, kiln_shape each) {
    kiln_shape all = with_rows(m->sizes[ROWS], each);
    if (!below(m, 3)) return variable(m, all, true);
    kiln_tensor x = batch_of(m, data(m, all));
    return kiln_mul(0.5, kiln_add(x, global(m, each)));
}

/* x, often masked, scaled or shifted along some of its axes, as what a kernel must fuse. */
static kiln_tensor varied(maker *m, kiln_tensor x) {
    kiln_shape some = kiln_shape_of(x);
    for (int i = 1; i < some.rank; i++)
        if (below(m, 2)) some.sizes[i] = 1;
    int64_t kind = below(m, 6);
    some.sizes[0] = kind < 2 ? m->sizes[ROWS] : 1;
    switch (kind) {
    case 0: return kiln_where(kiln_gt(batch_of(m, data(m, some)), -0.5), x, 0.0);
    case 1: return kiln_add(x, variable(m, some, true));
    case 2: return kiln_mul(x, kiln_sigmoid(global(m, some)));
    case 3: return kiln_add(x, global(m, some));
    default: return x;
    }
}

static kiln_tensor weights(maker *m, int64_t inputs, int64_t outputs) {
    kiln_tensor w = below(m, 2) ? global(m, SHAPE(inputs, outputs))
                                : kiln_transpose(global(m, SHAPE(outputs, inputs)), 0, 1);
    return kiln_div(w, sqrt((double)inputs));
}

static kiln_tensor dense(maker *m, kiln_tensor x, int64_t outputs) {
    return kiln_tanh(varied(m, kiln_matmul(x, weights(m, kiln_size(x, -1), outputs))));
}

/* ---- Products ---- */

static kiln_tensor attention(maker *m) {
    some_rows(m, 2, 3);
    int64_t heads = between(m, 1, 2), length = between(m, 33, 36), width = between(m, 33, 36);
    kiln_tensor split[2];
    for (int i = 0; i < 2; i++) {
        kiln_tensor x = varied(m, input(m, SHAPE(length, heads * width)));
        split[i] = kiln_transpose(kiln_reshape(x, m->batch, length, heads, width), 1, 2);
    }
    kiln_tensor scores = varied(m, kiln_matmul(split[0], kiln_transpose(split[1], -1, -2)));
    kiln_tensor mixed = kiln_matmul(kiln_softmax(scores, -1), split[below(m, 2)]);
    return kiln_reshape(kiln_transpose(mixed, 1, 2), m->batch, length, heads * width);
}

static kiln_tensor product_over_several_axes(maker *m) {
    some_rows(m, 4, 7);
    int64_t a = between(m, 3, 5), b = between(m, 3, 4), width = between(m, 34, 48);
    kiln_tensor x = varied(m, input(m, SHAPE(a, b, width)));
    if (below(m, 2)) x = kiln_transpose(x, 1, 2);
    x = dense(m, x, between(m, 33, 40));
    if (below(m, 2)) x = kiln_transpose(x, 1, between(m, 2, 3));
    return dense(m, kiln_reshape(x, m->batch, kiln_size(x, 1), -1), between(m, 8, 12));
}

/* ---- Strides ---- */

/* For each tap and output, a position along an axis of that length, which may be in the padding. */
static kiln_tensor window_positions(maker *m, int64_t length, int64_t taps) {
    int64_t stride = between(m, 1, 2), dilation = ONE_OF(m, 1, 1, 2), padding = below(m, 3);
    int64_t outputs = (length + 2 * padding - dilation * (taps - 1) - 1) / stride + 1;
    return kiln_add(kiln_mul(kiln_unsqueeze(kiln_arange(taps), 1), dilation),
                    kiln_mul(kiln_arange(outputs), stride), -padding);
}

static kiln_tensor within(kiln_tensor at, int64_t length) {
    return kiln_and(kiln_ge(at, 0), kiln_lt(at, length));
}

/* The elements of the last axis at those positions, and 0 where `inside` is false. */
static kiln_tensor padded(kiln_tensor x, kiln_tensor at, kiln_tensor inside) {
    return kiln_where(inside, kiln_take(x, kiln_where(inside, at, 0), -1), 0.0);
}

static kiln_tensor pooled(maker *m, kiln_tensor x) {
    int64_t length = kiln_size(x, -1), size = between(m, 2, 3);
    kiln_tensor at = window_positions(m, length, size);
    x = padded(x, at, within(at, length));
    return below(m, 2) ? kiln_max(x, -2) : kiln_mean(x, -2);
}

static kiln_tensor convolution(maker *m) {
    some_rows(m, 3, 4);
    int64_t channels = between(m, 4, 6), height = between(m, 11, 13), width = between(m, 11, 13);
    kiln_tensor x = varied(m, input(m, SHAPE(channels, height, width)));
    kiln_tensor down = kiln_reshape(window_positions(m, height, 3), 3, 1, -1, 1);
    kiln_tensor across = kiln_reshape(window_positions(m, width, 3), 1, 3, 1, -1);
    kiln_tensor at = kiln_reshape(kiln_add(kiln_mul(down, width), across), 9, -1);
    kiln_tensor inside = kiln_reshape(kiln_and(within(down, height), within(across, width)), 9, -1);
    x = padded(kiln_reshape(x, m->batch, channels, -1), at, inside);
    x = kiln_matmul(weights(m, between(m, 30, 34), 9 * channels),
                    kiln_reshape(x, m->batch, 9 * channels, -1));
    return pooled(m, kiln_tanh(kiln_add(x, global(m, SHAPE(kiln_size(x, 1), 1)))));
}

static kiln_tensor strided(maker *m, kiln_tensor x) {
    int axis = (int)between(m, 1, 2);
    int64_t length = kiln_size(x, axis), lag = length > 1 ? between(m, 1, (length + 2) / 3) : 0;
    switch (below(m, 6)) {
    case 0: return kiln_mul(x, kiln_sigmoid(kiln_flip(x, axis)));
    case 1:
        return kiln_sub(kiln_slice(x, lag, length, axis),
                        kiln_tanh(kiln_slice(x, 0, length - lag, axis)));
    case 2: return kiln_reshape(x, m->batch, kiln_size(x, 2), kiln_size(x, 1));
    case 3: return kiln_transpose(x, 1, 2);
    case 4: return kiln_size(x, 2) > 5 ? pooled(m, x) : x;
    default: return kiln_concatenate(kiln_slice(x, lag, length, axis), kiln_flip(x, axis), axis);
    }
}

static kiln_tensor strides(maker *m) {
    some_rows(m, 5, 20);
    int64_t length = between(m, 30, 70);
    kiln_tensor x = input(m, SHAPE(length, ONE_OF(m, 6, 16, 21)));
    for (int i = 0; i < 5; i++) x = varied(m, strided(m, x));
    return kiln_div(kiln_cumsum(x, 1), kiln_size(x, 1));
}

/* ---- Scans ---- */

static kiln_tensor recurrence(maker *m, int64_t steps, int64_t width, bool in_logs) {
    kiln_tensor x = input(m, SHAPE(steps, width)), w = weights(m, width, width);
    kiln_tensor present = kiln_gt(batch_of(m, data(m, SHAPE(m->sizes[ROWS], steps, 1))), -0.6);
    kiln_scan *scan = kiln_scan_begin(steps);
    kiln_tensor t = kiln_scan_step(scan), state = kiln_scan_carry(scan, input(m, SHAPE(width)));
    kiln_tensor level = kiln_scan_carry(scan, kiln_sum(kiln_take(x, 0, 1), 1));
    kiln_tensor next =
        in_logs ? kiln_logsumexp(kiln_add(kiln_unsqueeze(state, 2), w), 1) : kiln_matmul(state, w);
    next = kiln_tanh(kiln_add(kiln_mul(in_logs ? 0.2 : 1, next), kiln_take(x, t, 1)));
    if (below(m, 2)) next = kiln_where(kiln_take(present, t, 1), next, state);
    kiln_scan_next(scan, state, next);
    if (width < 100) kiln_scan_next(scan, level, kiln_add(kiln_tanh(level), kiln_mean(next, 1)));
    kiln_scan_end(scan);
    kiln_tensor states = below(m, 3) ? kiln_transpose(kiln_scan_history(scan, next), 0, 1)
                                     : kiln_unsqueeze(kiln_scan_final(scan, state), 1);
    return kiln_mul(states, kiln_reshape(kiln_scan_final(scan, level), m->batch, 1, 1));
}

static kiln_tensor narrow_scan(maker *m) {
    some_rows(m, 5, 70);
    int64_t steps = between(m, 2, 9), width = ONE_OF(m, 2, 3, 5, 8, 16, 19);
    return recurrence(m, steps, width, below(m, 2));
}

static kiln_tensor wide_scan(maker *m) {
    some_rows(m, 8, 9);
    return recurrence(m, 2, between(m, 400, 410), false);
}

/* ---- Factors and solves ---- */

/* Of a well conditioned covariance between the points along the last axis. */
static kiln_tensor factor_for(kiln_tensor points) {
    kiln_tensor each = kiln_arange(kiln_size(points, -1));
    kiln_tensor gaps = kiln_sub(kiln_unsqueeze(points, -1), kiln_unsqueeze(points, -2));
    return kiln_cholesky(kiln_add(kiln_mul(0.25, kiln_exp(kiln_mul(-8, kiln_square(gaps)))),
                                  kiln_eq(kiln_unsqueeze(each, 1), each)));
}

static kiln_tensor solved(maker *m, kiln_tensor lower, kiln_tensor b) {
    bool transposed = below(m, 2);
    b = kiln_solve_triangular(lower, b, .transposed = transposed);
    return below(m, 2) ? b : kiln_solve_triangular(lower, b, .transposed = !transposed);
}

/* With more right-hand sides than rows, a GPU inverts the factor. */
static kiln_tensor large_factor(maker *m) {
    int64_t size = between(m, 64, 70), sides = ONE_OF(m, 3, 20, 75);
    some_rows(m, sides, sides + 2);
    kiln_tensor lower = factor_for(global(m, SHAPE(size)));
    kiln_tensor x = solved(m, lower, kiln_transpose(varied(m, input(m, SHAPE(size))), 0, 1));
    return kiln_add(kiln_transpose(x, 0, 1), kiln_log(kiln_pick(lower, kiln_arange(size))));
}

static kiln_tensor factor_of_each_row(maker *m, int64_t size) {
    kiln_tensor lower = factor_for(input(m, SHAPE(size)));
    int64_t sides = between(m, 1, 3);
    return solved(m, lower, below(m, 3) ? input(m, SHAPE(size, sides)) : global(m, SHAPE(size, 2)));
}

static kiln_tensor few_large_factors(maker *m) {
    some_rows(m, 2, 2);
    return factor_of_each_row(m, between(m, 64, 66));
}

static kiln_tensor many_small_factors(maker *m) {
    some_rows(m, 10, 40);
    return factor_of_each_row(m, ONE_OF(m, 2, 3, 5, 9, 17));
}

/* ---- Gathers by a minibatch's keys ---- */

static kiln_tensor embeddings(maker *m, int64_t batch, int64_t width) {
    declare_rows(m, batch, true);
    int64_t users = ONE_OF(m, 90, 700, 5000), films = ONE_OF(m, 50, 300);
    kiln_tensor user = group_keys(m, users), film = group_keys(m, films);
    kiln_tensor tastes = kiln_take(global(m, SHAPE(users, width)), user, 0);
    kiln_tensor traits = kiln_take(kiln_tanh(global(m, SHAPE(width, films))), film, 1);
    kiln_tensor cell = kiln_take(global(m, SHAPE(films, 7)), film, 0);
    kiln_tensor bias = kiln_take(global(m, SHAPE(users)), user, 0);
    bias = kiln_add(bias, kiln_pick(cell, group_keys(m, 7)));
    return kiln_add(varied(m, kiln_mul(tastes, kiln_transpose(traits, 0, 1))),
                    kiln_unsqueeze(bias, 1));
}

static kiln_tensor few_keys(maker *m) {
    int64_t batch = between(m, 200, 1024);
    return embeddings(m, batch, ONE_OF(m, 1, 3, 8, 33));
}

static kiln_tensor many_keys(maker *m) {
    int64_t batch = ONE_OF(m, 3100, 4096, 17000);
    return embeddings(m, batch, ONE_OF(m, 1, 2, 4));
}

/* ---- Wide rows ---- */

static kiln_tensor wide_softmax(maker *m) {
    some_rows(m, 3, 9);
    int64_t width = ONE_OF(m, 1000, 2048, 4099, 12000);
    kiln_tensor x = varied(m, input(m, SHAPE(width)));
    if (below(m, 2)) return kiln_mul(kiln_softmax(x, 1), width);
    return kiln_add(kiln_log_softmax(x, 1), log((double)width));
}

static kiln_tensor rows_by_columns(maker *m) {
    some_rows(m, 90, 130);
    int64_t columns = between(m, 2100, 2300);
    kiln_tensor x = batch_of(m, data(m, SHAPE(m->sizes[ROWS], columns)));
    x = kiln_mul(x, global(m, SHAPE(columns)));
    return kiln_add(x, variable(m, SHAPE(m->sizes[ROWS], 1), true));
}

/* ---- All of them in a row, on a tensor of (rows, positions, features) ---- */

static kiln_tensor scanned(maker *m, kiln_tensor x) {
    int64_t width = kiln_size(x, 2);
    kiln_tensor w = width > 50 || below(m, 2) ? global(m, SHAPE(width)) : weights(m, width, width);
    kiln_scan *scan = kiln_scan_begin(kiln_size(x, 1));
    kiln_tensor state = kiln_scan_carry(scan, kiln_mean(x, 1));
    kiln_tensor next = kiln_rank(w) == 1 ? kiln_mul(state, w) : kiln_matmul(state, w);
    next = kiln_add(kiln_mul(0.5, next), kiln_take(x, kiln_scan_step(scan), 1));
    kiln_scan_next(scan, state, below(m, 2) ? kiln_tanh(next) : kiln_softmax(next, 1));
    kiln_scan_end(scan);
    return kiln_add(kiln_transpose(kiln_scan_history(scan, state), 0, 1), x);
}

static kiln_tensor looked_up(maker *m, kiln_tensor x) {
    int64_t positions = kiln_size(x, 1), groups = ONE_OF(m, 3, 40, 400);
    kiln_tensor keys = kiln_unsqueeze(group_keys(m, groups), 1);
    if (below(m, 2)) keys = kiln_mod(kiln_add(keys, kiln_arange(positions)), kiln_integer(groups));
    if (below(m, 3)) return kiln_mul(x, kiln_at(global(m, SHAPE(groups, kiln_size(x, 2))), keys));
    keys = kiln_mod(keys, kiln_integer(kiln_size(x, 2)));
    return kiln_add(x, kiln_unsqueeze(kiln_pick(x, keys), 2));
}

static kiln_tensor any_shape(maker *m, kiln_tensor x) {
    int axis = (int)below(m, 3);
    int64_t positions = kiln_size(x, 1);
    switch (below(m, 10)) {
    case 0: return dense(m, x, ONE_OF(m, 3, 8, 33, 40, 64));
    case 1: return kiln_matmul(x, kiln_transpose(kiln_softmax(x, 2), 1, 2));
    case 2: return scanned(m, x);
    case 3: return looked_up(m, x);
    case 4: return kiln_sub(x, kiln_unsqueeze(kiln_logsumexp(kiln_tanh(x), axis), axis));
    case 5: return kiln_mul(x, kiln_unsqueeze(kiln_mean(kiln_sigmoid(x), axis), axis));
    case 6:
        if (positions > 70) return x;
        return solved(
            m, factor_for(positions > 33 || !axis ? global(m, SHAPE(positions)) : kiln_mean(x, 2)),
            x);
    case 7: return kiln_add(x, kiln_unsqueeze(kiln_mean(kiln_cumsum(x, 2), 1), 1));
    default: return strided(m, x);
    }
}

static kiln_tensor medley(maker *m) {
    int64_t positions = ONE_OF(m, 2, 7, 16, 33, 64), features = ONE_OF(m, 3, 16, 33, 40, 130);
    some_rows(m, 1, 2 + 12000 / (positions * features + 40));
    kiln_tensor x = input(m, SHAPE(positions, features));
    for (int i = 0; i < 4 && kiln_shape_count(kiln_shape_of(x)) < 40000; i++) {
        x = varied(m, any_shape(m, x));
        if (below(m, 2)) x = kiln_sin(kiln_mul(0.5, x));
    }
    return kiln_div(x, sqrt((double)kiln_size(x, 2)));
}

static const struct {
    kiln_tensor (*build)(maker *m);
    kiln_random_shape about;
} shapes[KILN_RANDOM_SHAPES] = {
    {attention, {.name = "attention", .on_cpu = ", for each of", .on_gpu = ", for each of"}},
    {product_over_several_axes,
     {.name = "several axes", .on_cpu = "matrix product of", .on_gpu = "matrix product of"}},
    {convolution,
     {.name = "convolution", .on_cpu = "matrix product of", .on_gpu = "matrix product of"}},
    {strides, {.name = "strides"}},
    {narrow_scan,
     {.name = "narrow scan", .on_cpu = "backward scan over", .on_gpu = "backward scan over"}},
    {wide_scan,
     {.name = "wide scan",
      .on_cpu = "depth 0, matrix product",
      .on_gpu = "depth 0, matrix product"}},
    {large_factor,
     {.name = "large factor", .on_cpu = "triangular solve for", .on_gpu = "Cholesky factor of"}},
    {few_large_factors,
     {.name = "few large factors", .on_cpu = "Cholesky factor of", .on_gpu = "Cholesky factor of"}},
    {many_small_factors, {.name = "many small factors"}},
    {few_keys, {.name = "few keys", .on_gpu = "sum by key", .may_sort = true}},
    {many_keys, {.name = "many keys", .on_gpu = "merge keys", .may_sort = true}},
    {wide_softmax, {.name = "wide softmax", .on_cpu = "lanes across", .on_gpu = "lanes across"}},
    {rows_by_columns, {.name = "rows by columns", .on_gpu = " tiles"}},
    {medley, {.name = "medley", .may_sort = true}},
};

const kiln_random_shape *kiln_random_shape_of(uint64_t seed) {
    return &shapes[seed % KILN_RANDOM_SHAPES].about;
}

void kiln_random_shape_build(kiln_random_graph *random, uint64_t seed) {
    *random = (kiln_random_graph){.spec.seed = seed};
    maker m = {.random = random, .state = seed};
    kiln_random_graph_finish(&m, shapes[seed % KILN_RANDOM_SHAPES].build(&m), false);
}
