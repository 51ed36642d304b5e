/* kiln_put. Each row of the result chooses between its old value and the last write to it, so no
 * two writes race, and the gradients are those of a choice and a gather. */
#include "tensor/graph/node.h"
#include "tensor/index_faults.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char call[] = "kiln_put";

/* For each row: whether it is written, and by which of the value's rows (any, if it is not). */
typedef struct writers {
    kiln_tensor written, last;
} writers;

/* `front`, then the axes of `shape` from `first` on. */
static kiln_shape joined(kiln_shape front, kiln_shape shape, int first) {
    for (int axis = first; axis < shape.rank; axis++, front.rank++)
        if (front.rank < KILN_MAX_RANK) front.sizes[front.rank] = shape.sizes[axis];
    return kiln_shape_check(call, front) ? front : (kiln_shape){0};
}

static bool check_value(kiln_tensor value, kiln_shape selected) {
    kiln_shape own = kiln_shape_of(value);
    if (!kiln_shape_expands(own, selected))
        kiln_fail("%s: the value has shape %s, which does not broadcast to the shape %s of what it "
                  "replaces",
                  call, kiln_shape_format(own).chars, kiln_shape_format(selected).chars);
    return !kiln_failed();
}

/* Whether the value differs along an axis that comes before its last `trailing`. */
static bool varies_by_write(kiln_tensor value, int trailing) {
    for (int axis = 0; axis < kiln_rank(value) - trailing; axis++)
        if (kiln_size(value, axis) != 1) return true;
    return false;
}

/* ---- Finding each row's last write ---- */

/* The elements of a tensor of data alone; NULL on failure. */
static double *values_of(kiln_tensor t) {
    kiln_node *node = (kiln_node *)kiln_node_of(t);
    if (node) node->was_item = true;
    return kiln_elements_of(t, (kiln_point){0});
}

/* From each row's write counted from 1, or 0 for none. */
static writers writers_from(kiln_tensor ordinals) {
    return (writers){kiln_gt(ordinals, 0), kiln_maximum(kiln_sub(ordinals, 1), 0)};
}

static writers resolve_index(kiln_tensor index, int64_t rows) {
    KILN_SCOPED double *at = values_of(index), *ordinals = kiln_doubles(rows);
    for (int64_t i = 0; at && ordinals && i < kiln_size(index, 0); i++) {
        if (at[i] >= 0 && at[i] < (double)rows && at[i] == floor(at[i]))
            ordinals[(int64_t)at[i]] = (double)(i + 1);
        else
            kiln_fail("%s: the index %.15g (element %" PRId64 ") is not a whole number from 0 to "
                      "%" PRId64,
                      call, at[i], i, rows - 1);
    }
    return writers_from(kiln_constant(ordinals, (kiln_shape){1, {rows}}));
}

/* An index that changes is compared with every row in every step. */
static writers compare_index(kiln_tensor index, int64_t rows) {
    kiln_tensor hits = kiln_eq(kiln_unsqueeze(kiln_arange(rows), 1), index);
    kiln_tensor ordinals = kiln_add(kiln_arange(kiln_size(index, 0)), 1);
    return writers_from(kiln_max(kiln_where(hits, ordinals, 0), 1));
}

/* `count` gets how many elements are true. */
static writers resolve_mask(kiln_tensor mask, int64_t *count) {
    kiln_shape shape = kiln_shape_of(mask);
    KILN_SCOPED double *ordinals = values_of(mask);
    for (int64_t i = 0; ordinals && i < kiln_shape_count(shape); i++)
        if (ordinals[i] != 0) ordinals[i] = (double)++*count;
    return writers_from(kiln_constant(ordinals, shape));
}

/* ---- Writing ---- */

static kiln_tensor rows_of(kiln_tensor value, kiln_tensor last) {
    if (kiln_minibatch_on(value,
                          0)) { /* its rows cannot be indexed, but can be compared and added */
        kiln_tensor chosen = kiln_eq(kiln_unsqueeze(last, -1), kiln_arange(kiln_size(value, 0)));
        chosen = kiln_append_axes(chosen, kiln_rank(value) - 1);
        return kiln_sum(kiln_where(chosen, value, 0), kiln_rank(last));
    }
    const kiln_node *taken = kiln_node_of(kiln_take(value, last, 0));
    if (!taken || taken->op != KILN_OP_TAKE) return taken ? kiln_handle(taken) : KILN_INVALID;
    kiln_node named = *taken; /* so that a plate that cannot be split names the user's call */
    named.name = call;
    return kiln_intern(named);
}

static kiln_tensor put_at_mask(kiln_tensor t, kiln_tensor mask, kiln_tensor value) {
    kiln_shape shape = kiln_shape_of(t), covered = shape;
    covered.rank = kiln_rank(mask) < shape.rank ? kiln_rank(mask) : shape.rank;
    if (!kiln_shape_equal(covered, kiln_shape_of(mask)))
        return kiln_fail_tensor("%s: a mask of shape %s does not match the first axes of shape %s",
                                call, kiln_shape_format(kiln_shape_of(mask)).chars,
                                kiln_shape_format(shape).chars);
    int trailing = shape.rank - covered.rank;
    bool varies = varies_by_write(value, trailing);
    if (varies && !kiln_is_data(mask))
        return kiln_fail_tensor(
            "%s: the mask changes from step to step, so it takes one value for all that it "
            "selects, not one of shape %s; use kiln_where",
            call, kiln_shape_format(kiln_shape_of(value)).chars);
    int64_t count = varies ? 0 : 1;
    writers found = varies ? resolve_mask(mask, &count) : (writers){0};
    kiln_shape selected = joined((kiln_shape){1, {count}}, shape, covered.rank);
    if (!check_value(value, selected)) return KILN_INVALID;
    if (count == 0) return t;
    value = kiln_expand(value, selected);
    value = varies ? rows_of(value, found.last) : kiln_at(value, 0);
    return kiln_where(kiln_append_axes(mask, trailing), value, t);
}

/* NaN in every element, which fails the step, unless each index is one of the rows. */
static kiln_tensor guard(kiln_tensor result, kiln_tensor index, int64_t rows) {
    const kiln_node *at = kiln_node_of(index);
    if (!at || at->is_data || (at->kind == KILN_INT && at->low >= 0 && at->high < (double)rows))
        return result;
    return kiln_add(result, kiln_sum(kiln_where(kiln_is_index(index, rows), 0.0, NAN), 0));
}

static kiln_tensor put_at_index(kiln_tensor t, kiln_tensor index, kiln_tensor value) {
    kiln_shape shape = kiln_shape_of(t), selected = joined(kiln_shape_of(index), shape, 1);
    if (kiln_minibatch_on(t, 0))
        kiln_fail("%s: the first axis holds only this step's minibatch of plate \"%s\", so it "
                  "cannot be indexed by row ids; use a mask, or a full-size tensor",
                  call, kiln_minibatch_on(t, 0));
    if (!check_value(value, selected)) return KILN_INVALID;
    int64_t count = kiln_shape_count(kiln_shape_of(index)), rows = shape.sizes[0];
    if (count == 0) return t;
    index = kiln_reshape(index, count);
    writers found = kiln_is_data(index) ? resolve_index(index, rows) : compare_index(index, rows);

    bool varies = varies_by_write(value, shape.rank - 1);
    for (int axis = 0; !varies && axis <= selected.rank - shape.rank; axis++)
        selected.sizes[axis] = 1;
    kiln_shape flat = joined((kiln_shape){1, {varies ? count : 1}}, shape, 1);
    value = kiln_reshape_of(kiln_expand(value, selected), flat.rank, flat.sizes);
    if (varies) value = rows_of(value, found.last);
    return guard(kiln_where(kiln_append_axes(found.written, shape.rank - 1), value, t), index,
                 rows);
}

/* ---- Flags, which are numbers that stand for a mask ---- */

/* What a minibatch or a scan's step was taken from. */
static const kiln_node *source_of(const kiln_node *node) {
    while (node->op == KILN_OP_LABEL || (node->op == KILN_OP_TAKE && !node->is_data))
        node = node->in[0];
    return node;
}

static bool holds_only_flags(const kiln_node *node) {
    if (!node->is_data) return node->low == 0 && node->high == 1;
    KILN_SCOPED double *values = values_of(kiln_handle(node));
    int64_t count = kiln_shape_count(node->shape), flags = 0;
    while (values && flags < count && (values[flags] == 0 || values[flags] == 1)) flags++;
    return flags == count;
}

/* A 0 or a 1 for each of t's rows would, as indices, write the first two rows over and over. Only a
 * list in the program's text that comes with a value for each entry can mean that. */
static bool is_mask(kiln_tensor t, kiln_tensor where, kiln_tensor value) {
    if (kiln_kind_of(where) == KILN_BOOL) return true;
    const kiln_node *source = source_of(kiln_node_of(where));
    kiln_shape shape = kiln_shape_of(where), covered = kiln_shape_of(t);
    int trailing = covered.rank - 1;
    if (!shape.rank || shape.rank > covered.rank) return false;
    covered.rank = shape.rank;
    if (!kiln_shape_count(shape) || !kiln_shape_equal(shape, covered) || !holds_only_flags(source))
        return false;
    bool is_array = source->op == KILN_OP_ARRAY;
    bool is_list = is_array && strcmp(source->name, "constant") == 0;
    if (is_list && varies_by_write(value, trailing)) return false;
    if (kiln_shape_count(shape) > 2 || kiln_minibatch_on(t, 0)) return true;
    if (is_array && !is_list && source->kind == KILN_REAL)
        kiln_fail("%s: with so few rows, the zeros and ones of \"%s\" could be a mask or row "
                  "numbers; write kiln_ne(column, 0) for a mask, or read row numbers with "
                  "kiln_index",
                  call, source->name);
    return false;
}

kiln_tensor(kiln_put)(kiln_tensor t, kiln_tensor index_or_mask, kiln_tensor value) {
    if (!kiln_node_of(t) || !kiln_node_of(index_or_mask) || !kiln_node_of(value) ||
        kiln_axis_within(call, 0, kiln_rank(t), kiln_shape_of(t)) < 0)
        return KILN_INVALID;
    return is_mask(t, index_or_mask, value)
               ? put_at_mask(t, kiln_cast(index_or_mask, KILN_BOOL), value)
               : put_at_index(t, index_or_mask, value);
}
