/* Tensors with no operands: numbers, arrays and variables. */
#include "tensor/graph/node.h"

#include <math.h>
#include <string.h>

kiln_tensor kiln_scalar(double value) {
    return kiln_intern((kiln_node){.op = KILN_OP_CONSTANT, .kind = KILN_REAL, .value = value});
}

kiln_tensor kiln_integer(int64_t value) {
    double number = (double)value;
    kiln_kind kind = fabs(number) <= 0x1p53 ? KILN_INT : KILN_REAL;
    return kiln_intern((kiln_node){.op = KILN_OP_CONSTANT, .kind = kind, .value = number});
}

kiln_tensor kiln_step(void) {
    return kiln_intern((kiln_node){.op = KILN_OP_STEP, .kind = KILN_INT});
}

kiln_tensor kiln_arange(int64_t size) {
    kiln_shape shape = {1, {size}};
    if (!kiln_shape_check("kiln_arange", shape)) return KILN_INVALID;
    return kiln_intern((kiln_node){.op = KILN_OP_IOTA, .kind = KILN_INT, .shape = shape});
}

static const void *graph_copy(const void *bytes, size_t count) {
    void *copy = kiln_graph_alloc(count);
    return copy && count ? memcpy(copy, bytes, count) : copy;
}

static kiln_tensor array_of(kiln_node node) {
    if (kiln_failed() || !kiln_shape_check(node.name, node.shape)) return KILN_INVALID;
    node.op = KILN_OP_ARRAY;
    node.name = kiln_graph_string(node.name);
    if (node.source.columns) {
        size_t count = (size_t)node.shape.sizes[node.shape.rank - 1];
        node.source.columns = graph_copy(node.source.columns, count * sizeof node.source);
    }
    return kiln_intern(node);
}

kiln_tensor kiln_array(const char *name, kiln_source source, kiln_shape shape) {
    return array_of((kiln_node){.kind = KILN_REAL,
                                .shape = shape,
                                .name = name,
                                .source = source,
                                .low = -INFINITY,
                                .high = INFINITY});
}

kiln_tensor kiln_index_array(const char *name, kiln_source source, kiln_shape shape, int64_t size) {
    return array_of((kiln_node){.kind = KILN_INT,
                                .shape = shape,
                                .name = name,
                                .source = source,
                                .value = (double)size,
                                .high = (double)size - 1});
}

kiln_tensor kiln_constant(const double *values, kiln_shape shape) {
    if (kiln_failed() || !kiln_shape_check("a constant", shape)) return KILN_INVALID;
    if (shape.rank == 0) return kiln_scalar(values[0]);
    size_t count = (size_t)kiln_shape_count(shape), bytes = count * sizeof *values;
    kiln_node node = {.kind = KILN_REAL,
                      .shape = shape,
                      .name = "constant",
                      .source = {graph_copy(values, bytes), KILN_F64, NULL},
                      .low = INFINITY,
                      .high = -INFINITY};
    for (size_t i = 0; i < count; i++) {
        node.low = fmin(node.low, values[i]);
        node.high = fmax(node.high, values[i]);
    }
    node.value = (double)(kiln_hash_bytes(0, values, bytes) >> 11); /* so the hash covers them */
    return array_of(node);
}

kiln_tensor kiln_vector_of(int64_t count, const double *values) {
    if (!values && count > 0) return kiln_fail_tensor("kiln_vector_of: the values are NULL");
    if (!values) return kiln_full_of(kiln_scalar(0), 1, &count);
    return kiln_constant(values, (kiln_shape){1, {count}});
}

kiln_tensor kiln_full_of(kiln_tensor value, int rank, const int64_t *sizes) {
    kiln_shape shape;
    if (!kiln_shape_from("kiln_full", rank, sizes, &shape) || !kiln_shape_check("kiln_full", shape))
        return KILN_INVALID;
    return kiln_expand(value, shape);
}

kiln_tensor kiln_variable(const char *name, kiln_tensor initial) {
    if (kiln_kind_of(initial) != KILN_WIDE) initial = kiln_cast(initial, KILN_REAL);
    const kiln_node *start = kiln_node_of(initial);
    if (!start) return KILN_INVALID;
    kiln_tensor variable = kiln_intern((kiln_node){.op = KILN_OP_VARIABLE,
                                                   .kind = start->kind,
                                                   .shape = start->shape,
                                                   .name = kiln_graph_string(name),
                                                   .initial = start});
    if (!kiln_valid(variable) || kiln_shape_equal(kiln_shape_of(variable), start->shape))
        return variable;
    return kiln_fail_tensor("\"%s\" is declared with shape %s and again with shape %s", name,
                            kiln_shape_format(kiln_shape_of(variable)).chars,
                            kiln_shape_format(start->shape).chars);
}

double *kiln_elements_of(kiln_tensor t, kiln_point point) {
    double *values = kiln_failed() ? NULL : kiln_doubles(kiln_shape_count(kiln_shape_of(t)));
    if (values && kiln_evaluate(1, &t, &values, point) == KILN_OK) return values;
    free(values);
    return NULL;
}

/* Models size their plates by an index's maximum at every trace, which the interpreter takes
 * seconds to find among many rows. The search ends at the index's bound. NaN for other tensors. */
static double largest_index(const kiln_node *node) {
    node = kiln_node_unlabelled(node);
    const kiln_node *index = node->op == KILN_OP_MAX ? kiln_node_unlabelled(node->in[0]) : NULL;
    if (!index || index->op != KILN_OP_ARRAY || index->kind != KILN_INT) return NAN;
    int64_t count = kiln_shape_count(index->shape);
    double largest = 0;
    for (int64_t i = 0; i < count && largest < index->high; i++) {
        double code = kiln_source_at(index->source, i);
        if (code > largest) largest = code;
    }
    return count ? largest : NAN;
}

double(kiln_item)(kiln_tensor t) {
    const kiln_node *node = kiln_node_of(t);
    if (!node) return NAN;
    if (node->op == KILN_OP_CONSTANT) return node->value;
    ((kiln_node *)node)->was_item = true;
    double value = NAN, *into = &value;
    if (!node->is_data)
        kiln_fail("kiln_item: the value depends on a sample, a parameter or the step, so it is "
                  "not known while the model is traced; use kiln_where in place of a C branch");
    else if (kiln_shape_count(node->shape) != 1)
        kiln_fail("kiln_item: the tensor has shape %s, not one element",
                  kiln_shape_format(node->shape).chars);
    else if (isnan(value = largest_index(node)))
        kiln_evaluate(1, &t, &into, (kiln_point){0});
    return value;
}
