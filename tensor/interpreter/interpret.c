/* Computing terms one element at a time, in float64. */
#include "tensor/interpreter/walker.h"
#include "tensor/terms/sorting.h"

#include <math.h>
#include <string.h>

static void fill(const kiln_interpreter *in, const kiln_term *term, double *result, double value) {
    kiln_walker w;
    kiln_walk(&w, in, term->axes);
    kiln_track(&w, term->axes);
    int64_t pace = 0, length = kiln_take_run(&w, &pace);
    for (; w.left > 0; kiln_advance(&w))
        for (int64_t j = 0; j < length; j++) result[w.offsets[0] + j * pace] = value;
}

static void elementwise(const kiln_interpreter *in, const kiln_term *term, double *result) {
    kiln_walker w;
    kiln_walk(&w, in, term->axes);
    int arity = term->arity;
    for (int i = 0; i < arity; i++) kiln_track(&w, term->in[i]->axes);
    kiln_track(&w, term->axes);
    int64_t paces[KILN_MAX_TRACKS] = {0}, length = kiln_take_run(&w, paces), pace = paces[arity];
    double (*value)(const double *) = kiln_ops[term->op].value;
    double x[KILN_MAX_OPERANDS] = {0};
    const double *from[KILN_MAX_OPERANDS];
    for (; w.left > 0; kiln_advance(&w)) {
        for (int i = 0; i < arity; i++) from[i] = in->values[term->in[i]->id] + w.offsets[i];
        double *to = result + w.offsets[arity];
        for (int64_t j = 0; j < length; j++) {
            for (int i = 0; i < arity; i++) x[i] = from[i][j * paces[i]];
            to[j * pace] = value(x);
        }
    }
}

static void reduce(const kiln_interpreter *in, const kiln_term *term, double *result) {
    static const double one = 1;
    const kiln_term *x = term->in[0];
    bool factored = !in->values[x->id];
    const kiln_term *first = factored ? x->in[0] : x;
    const double *a = in->values[first->id], *b = factored ? in->values[x->in[1]->id] : &one;
    kiln_walker w;
    kiln_walk(&w, in, x->axes);
    kiln_track(&w, term->axes);
    kiln_track(&w, first->axes);
    kiln_track(&w, factored ? x->in[1]->axes : (kiln_axes){0});
    bool greatest = term->op == KILN_OP_MAX;
    fill(in, term, result, greatest ? -INFINITY : 0);
    int64_t paces[3] = {0}, length = kiln_take_run(&w, paces);
    int64_t pace = paces[0], a_pace = paces[1], b_pace = paces[2];
    for (; w.left > 0; kiln_advance(&w)) {
        double *to = result + w.offsets[0];
        const double *left = a + w.offsets[1], *right = b + w.offsets[2];
        for (int64_t j = 0; j < length; j++) {
            double so_far = to[j * pace], next = left[j * a_pace] * right[j * b_pace];
            to[j * pace] = greatest ? kiln_ops[KILN_OP_MAXIMUM].value((double[]){so_far, next})
                                    : so_far + next;
        }
    }
}

static double source_element(const kiln_terms *terms, const kiln_term *array, const int64_t *at) {
    kiln_source source = array->node->source;
    int64_t position = 0;
    for (int dim = 0; dim < array->dims.rank; dim++) {
        int axis = array->dims.axes[dim];
        int64_t index = axis == KILN_NO_AXIS ? 0 : at[kiln_axes_find(array->axes, axis)];
        if (source.columns && dim + 1 == array->dims.rank)
            source = source.columns[index];
        else if (axis != KILN_NO_AXIS)
            position = position * terms->axes[axis].size + index;
    }
    return kiln_source_at(source, position);
}

static void index_with(const kiln_interpreter *in, const kiln_term *term, double *result) {
    kiln_indices at = kiln_indices_of(term);
    kiln_layout indexed = kiln_layout_dense(in->terms, at.axes, KILN_TYPE_F64);
    const double *x = in->values[term->in[0]->id];
    kiln_walker w;
    kiln_walk(&w, in, kiln_term_domain(in->terms, term));
    for (int i = 0; i < term->arity; i++) kiln_track(&w, term->in[i]->axes);
    kiln_track(&w, term->axes);
    if (term->op == KILN_OP_SCATTER) fill(in, term, result, 0);
    int64_t indices[KILN_MAX_AXES] = {0};
    for (; w.left > 0; kiln_advance(&w)) {
        int64_t offset = 0;
        bool skips = false;
        for (int i = 0; i < at.axes.count; i++) {
            const kiln_axis *axis = &in->terms->axes[at.axes.ids[i]];
            double index = in->values[at.at[i]->id][w.offsets[1 + i]] - (double)axis->offset;
            indices[i] = (int64_t)fmax(0, fmin(index, (double)axis->local - 1));
            skips |= term->op == KILN_OP_PUT && index < 0;
            offset += indices[i] * indexed.strides[i];
        }
        if (skips) continue;
        if (term->op == KILN_OP_GATHER)
            result[w.offsets[term->arity]] =
                x ? x[offset] : source_element(in->terms, term->in[0], indices);
        else if (term->op == KILN_OP_PUT)
            result[offset] = x[w.offsets[0]];
        else
            result[offset] += x[w.offsets[0]];
    }
}

static void find_firsts(const double *keys, int64_t count, double *result) {
    for (int64_t i = 0, first; i < count; i++) {
        for (first = 0; keys[first] != keys[i];) first++;
        result[i] = (double)first;
    }
}

static void pack(const kiln_terms *terms, const kiln_term *array, double *result) {
    kiln_layout layout = kiln_layout_dense(terms, array->axes, KILN_TYPE_F64);
    kiln_pack(terms, array->dims, array->node->source, &layout, result);
}

void kiln_interpret(const kiln_interpreter *in, const kiln_term *term, double *result) {
    const kiln_terms *terms = in->terms;
    switch (term->op) {
    case KILN_OP_CONSTANT: *result = term->value; break;
    case KILN_OP_STEP: *result = (double)in->step; break;
    case KILN_OP_SEED: *result = (double)in->seed_key; break;
    case KILN_OP_SIZE: *result = (double)terms->axes[term->axis].size; break;
    case KILN_OP_IOTA:
        for (int64_t i = 0, count = kiln_value_count(terms, term); i < count; i++)
            result[i] = (double)(terms->axes[term->axis].offset + i);
        break;
    case KILN_OP_TABLE: kiln_table_write(terms, term, KILN_TYPE_F64, result); break;
    case KILN_OP_ARRAY: pack(terms, term, result); break;
    case KILN_OP_SUM:
    case KILN_OP_MAX: reduce(in, term, result); break;
    case KILN_OP_GATHER:
    case KILN_OP_SCATTER:
    case KILN_OP_PUT: index_with(in, term, result); break;
    case KILN_OP_FIRST:
        find_firsts(in->values[term->in[0]->id], kiln_value_count(terms, term), result);
        break;
    case KILN_OP_ALL_REDUCE:
        memcpy(result, in->values[term->in[0]->id],
               (size_t)kiln_value_count(terms, term) * sizeof *result);
        break;
    case KILN_OP_CHOLESKY:
    case KILN_OP_SOLVE:
    case KILN_OP_SCAN:
    case KILN_OP_HISTORY: kiln_interpret_ordered(in, term, result); break;
    default: elementwise(in, term, result);
    }
}

static bool is_read_in_place(const kiln_terms *terms, const kiln_term *user, int operand) {
    const kiln_term *array = user->in[operand];
    if (user->op != KILN_OP_GATHER || operand != 0 || array->op != KILN_OP_ARRAY) return false;
    for (int i = 0; i < array->axes.count; i++)
        if (terms->axes[array->axes.ids[i]].sharded) return false;
    return kiln_axes_volume(terms, array->axes) > 4 * kiln_axes_volume(terms, user->axes);
}

const bool *kiln_terms_stored(kiln_terms *terms, kiln_term_list list) {
    bool *stored = KILN_NEW(&terms->arena, bool, terms->count);
    for (int k = 0; k < list.count; k++) {
        const kiln_term *term = list.items[k];
        stored[term->id] |= term->op != KILN_OP_MUL && term->op != KILN_OP_ARRAY;
        for (int i = 0; i < term->arity; i++) {
            bool factored = term->op == KILN_OP_SUM && term->in[i]->op == KILN_OP_MUL;
            stored[term->in[i]->id] |= !factored && !is_read_in_place(terms, term, i);
        }
    }
    return stored;
}

double *kiln_interpret_static(kiln_terms *terms, kiln_term *term, int64_t seed_key) {
    kiln_term_list list = kiln_terms_reachable(terms, &term, 1);
    kiln_interpreter in = {terms, KILN_NEW(&terms->arena, double *, terms->count), 0, seed_key,
                           NULL};
    for (int k = 0; k < list.count; k++) {
        const kiln_term *next = list.items[k];
        in.values[next->id] = KILN_NEW(&terms->arena, double, kiln_value_count(terms, next));
        if (!next->open.count) kiln_interpret(&in, next, in.values[next->id]);
    }
    return in.values[term->id];
}
