/* Seeded random programs. Every tensor has the axes (rows, columns, components), of which any may
 * be 1, and stays bounded so that rounding errors do too. */
#include "tests/support/random_maker.h"

#include <math.h>

static kiln_shape some_shape(maker *m, int64_t first) {
    int64_t columns = below(m, 2) ? m->sizes[COLUMNS] : 1;
    return (kiln_shape){3, {first, columns, below(m, 3) ? 1 : m->sizes[COMPONENTS]}};
}

static kiln_tensor group_effect(maker *m) {
    int64_t groups = ONE_OF(m, 2, 5, 20, 20, 90, 700);
    kiln_tensor keys = group_keys(m, groups);
    return kiln_take(variable(m, some_shape(m, groups), false), keys, 0);
}

static kiln_tensor noise(maker *m) {
    kiln_noise_address at = {.stream = m->state,
                             .shape = some_shape(m, below(m, 2) ? m->batch : 1),
                             .plates = {KILN_NO_PLATE, KILN_NO_PLATE, KILN_NO_PLATE}};
    if (at.shape.sizes[ROWS] == m->batch) at.plates[ROWS] = m->plate;
    return kiln_noise(below(m, 2) ? KILN_NOISE_NORMAL : KILN_NOISE_UNIFORM, &at, (kiln_tensor){0});
}

static kiln_tensor leaf(maker *m) {
    switch (below(m, 7)) {
    case 0: return batch_of(m, data(m, some_shape(m, m->sizes[ROWS])));
    case 1: return variable(m, some_shape(m, m->sizes[ROWS]), true);
    case 2:
    case 3: return group_effect(m);
    case 4: return noise(m);
    default: return variable(m, some_shape(m, 1), false);
    }
}

static kiln_tensor any(maker *m) { return m->pool[below(m, m->pool_count)]; }

static kiln_tensor reduced(maker *m, kiln_tensor x) {
    int axis = (int)ONE_OF(m, ROWS, COLUMNS, COLUMNS, COMPONENTS);
    int64_t kind = below(m, 4);
    x = kind == 0   ? kiln_logsumexp(x, axis)
        : kind == 1 ? kiln_div(kiln_sum(x, axis), kiln_size(x, axis) + 1)
                    : kiln_mean(x, axis);
    return kiln_unsqueeze(x, axis);
}

static kiln_tensor layer(maker *m, kiln_tensor x) {
    int64_t columns = m->sizes[COLUMNS], components = m->sizes[COMPONENTS];
    x = kiln_mul(kiln_mean(x, COMPONENTS), kiln_mean(m->pool[0], COMPONENTS));
    kiln_tensor weights = variable(m, (kiln_shape){2, {columns, components}}, false);
    return kiln_unsqueeze(kiln_tanh(kiln_div(kiln_matmul(x, weights), sqrt((double)columns))),
                          COLUMNS);
}

static kiln_tensor rearranged(maker *m, kiln_tensor x) {
    kiln_shape s = kiln_shape_of(x);
    int64_t cut = below(m, s.sizes[COLUMNS]);
    switch (below(m, 3)) {
    case 0: return kiln_unsqueeze(kiln_take(x, cut, COLUMNS), COLUMNS);
    case 1:
        return kiln_concatenate(kiln_slice(x, cut, s.sizes[COLUMNS], COLUMNS),
                                kiln_slice(x, 0, cut, COLUMNS), COLUMNS);
    default: return kiln_reshape_of(kiln_transpose(x, COLUMNS, COMPONENTS), 3, s.sizes);
    }
}

static kiln_tensor operation(maker *m) {
    kiln_tensor a = m->pool[m->pool_count - 1], b = any(m);
    switch (below(m, 11)) {
    case 0: return kiln_tanh(kiln_add(a, leaf(m)));
    case 1: return kiln_mul(kiln_sigmoid(a), leaf(m));
    case 2: return kiln_div(a, kiln_add(kiln_square(b), 1));
    case 3: return kiln_sub(kiln_softplus(a), kiln_log(kiln_add(kiln_exp(kiln_tanh(b)), 2)));
    case 4:
        return kiln_where(kiln_gt(batch_of(m, data(m, some_shape(m, m->sizes[ROWS]))), 0), a, b);
    case 5: return kiln_sub(b, reduced(m, a));
    case 6: return reduced(m, kiln_mul(a, leaf(m)));
    case 7: return layer(m, a);
    case 8: return rearranged(m, a);
    case 9: return kiln_lgamma(kiln_add(kiln_sigmoid(a), kiln_mul(0.5, kiln_sin(b)), 1));
    default: return kiln_mul(0.5, kiln_add(a, leaf(m)));
    }
}

static void choose_sizes(maker *m, bool long_plate) {
    int64_t *sizes = m->sizes;
    sizes[ROWS] =
        long_plate ? 300000 + below(m, 4) : ONE_OF(m, 1, 2, 7, 33, 250, 250, 1000, 1000, 3001);
    do {
        sizes[COLUMNS] = ONE_OF(m, 2, 3, 4, 16, 37, 64, 300);
        sizes[COMPONENTS] = ONE_OF(m, 2, 4, 8, 40);
    } while (sizes[ROWS] * sizes[COLUMNS] * sizes[COMPONENTS] > (long_plate ? 2500000 : 700000));
    m->batch = long_plate || below(m, 3) ? sizes[ROWS] : 1 + below(m, sizes[ROWS]) / 2;
    m->plate = kiln_graph_plate("rows", sizes[ROWS], m->batch);
}

void kiln_random_graph_build(kiln_random_graph *random, uint64_t seed, bool long_plate) {
    *random = (kiln_random_graph){.spec.seed = seed};
    maker m = {.random = random, .state = seed};
    choose_sizes(&m, long_plate);
    kiln_tensor x = batch_of(&m, data(&m, (kiln_shape){3, {m.sizes[ROWS], m.sizes[COLUMNS], 1}}));
    m.pool[m.pool_count++] = x;
    m.pool[m.pool_count++] = kiln_add(x, variable(&m, some_shape(&m, 1), false));
    for (int64_t i = 3 + below(&m, OPERATIONS - 3); i > 0; i--) {
        kiln_tensor made = operation(&m);
        m.pool[m.pool_count++] = made;
    }
    kiln_tensor last =
        kiln_add(m.pool[m.pool_count - 1], kiln_unsqueeze(kiln_mean(x, COLUMNS), COLUMNS));
    kiln_random_graph_finish(&m, last, !long_plate && !below(&m, 4));
}

void kiln_random_graph_finish(maker *m, kiln_tensor last, bool particles) {
    kiln_random_graph *random = m->random;
    kiln_tensor weights = kiln_plate_weights(m->plate);
    for (int axis = 1; axis < kiln_rank(last); axis++) weights = kiln_unsqueeze(weights, -1);
    kiln_tensor loss = kiln_total(kiln_mul(weights, kiln_square(kiln_label(last, 0, m->plate))));
    int64_t per_row = kiln_shape_count(kiln_shape_of(last)) / m->batch;
    loss = kiln_div(loss, (double)(per_row * m->sizes[ROWS]));
    if (particles) loss = kiln_mean(kiln_particles(loss, 3), 0);
    random->spec.graph = kiln_graph_current();
    random->spec.outputs = random->outputs;
    random->spec.updates = random->updates;
    random->spec.loss = loss;
    random->spec.shard.plate = m->plate;
    random->outputs[random->spec.output_count++] = last;
    for (int i = 0; i < random->spec.update_count; i++) {
        kiln_tensor gradient = kiln_grad(loss, m->points[i]);
        random->outputs[random->spec.output_count++] = gradient;
        random->updates[i].value = kiln_sub(m->points[i], kiln_mul(0.25, gradient));
    }
}
