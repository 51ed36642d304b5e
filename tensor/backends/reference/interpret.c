/* Computing terms one element at a time, in float64. */
#include "tensor/backends/reference/interpret.h"

#include <math.h>
#include <string.h>

enum { MAX_TRACKS = KILN_MAX_AXES + 2 };

/* Walks a domain in row-major order, keeping the offset of each of several dense arrays. */
typedef struct walker {
    int rank, tracks;
    int64_t left, sizes[KILN_MAX_AXES], at[KILN_MAX_AXES];
    int64_t strides[MAX_TRACKS][KILN_MAX_AXES], offsets[MAX_TRACKS];
    kiln_axes domain;
} walker;

static void start(walker *w, const kiln_terms *terms, kiln_axes domain) {
    *w = (walker){.domain = domain, .rank = domain.count, .left = 1};
    for (int i = 0; i < w->rank; i++) {
        w->sizes[i] = terms->axes[domain.ids[i]].local;
        w->left *= w->sizes[i];
    }
}

static void track(walker *w, const kiln_terms *terms, kiln_axes axes) {
    kiln_layout layout = kiln_layout_dense(terms, axes, KILN_TYPE_F64);
    for (int i = 0; i < w->rank; i++)
        w->strides[w->tracks][i] = kiln_layout_stride(&layout, w->domain.ids[i]);
    w->offsets[w->tracks++] = 0;
}

static void advance(walker *w) {
    w->left--;
    for (int i = w->rank; i-- > 0;) {
        int64_t by = ++w->at[i] < w->sizes[i] ? 1 : 1 - w->sizes[i];
        for (int k = 0; k < w->tracks; k++) w->offsets[k] += by * w->strides[k][i];
        if (by == 1) return;
        w->at[i] = 0;
    }
}

static void fill(const kiln_terms *terms, const kiln_term *term, double *result, double value) {
    int64_t count = kiln_layout_dense(terms, term->axes, KILN_TYPE_F64).count;
    for (int64_t i = 0; i < count; i++) result[i] = value;
}

static void elementwise(const kiln_interpreter *in, const kiln_term *term, double *result) {
    walker w;
    start(&w, in->terms, term->axes);
    for (int i = 0; i < term->arity; i++) track(&w, in->terms, term->in[i]->axes);
    double x[KILN_MAX_OPERANDS] = {0};
    for (; w.left > 0; advance(&w)) {
        for (int i = 0; i < term->arity; i++) x[i] = in->values[term->in[i]->id][w.offsets[i]];
        *result++ = kiln_ops[term->op].value(x);
    }
}

static void reduce(const kiln_interpreter *in, const kiln_term *term, double *result) {
    static const double one = 1;
    const kiln_term *x = term->in[0];
    bool factored = !in->values[x->id];
    const kiln_term *first = factored ? x->in[0] : x;
    const double *a = in->values[first->id], *b = factored ? in->values[x->in[1]->id] : &one;
    walker w;
    start(&w, in->terms, x->axes);
    track(&w, in->terms, term->axes);
    track(&w, in->terms, first->axes);
    track(&w, in->terms, factored ? x->in[1]->axes : (kiln_axes){0});
    fill(in->terms, term, result, term->op == KILN_OP_MAX ? -INFINITY : 0);
    for (; w.left > 0; advance(&w)) {
        double pair[] = {result[w.offsets[0]], a[w.offsets[1]] * b[w.offsets[2]]};
        result[w.offsets[0]] =
            term->op == KILN_OP_MAX ? kiln_ops[KILN_OP_MAXIMUM].value(pair) : pair[0] + pair[1];
    }
}

static void index_with(const kiln_interpreter *in, const kiln_term *term, double *result) {
    kiln_indices at = kiln_indices_of(term);
    kiln_layout indexed = kiln_layout_dense(in->terms, at.axes, KILN_TYPE_F64);
    const double *x = in->values[term->in[0]->id];
    walker w;
    start(&w, in->terms, kiln_term_domain(in->terms, term));
    for (int i = 0; i < term->arity; i++) track(&w, in->terms, term->in[i]->axes);
    if (term->op == KILN_OP_SCATTER) fill(in->terms, term, result, 0);
    for (int64_t point = 0; w.left > 0; advance(&w), point++) {
        int64_t offset = 0;
        for (int i = 0; i < at.axes.count; i++) {
            const kiln_axis *axis = &in->terms->axes[at.axes.ids[i]];
            double index = in->values[at.at[i]->id][w.offsets[1 + i]] - (double)axis->offset;
            offset += (int64_t)fmax(0, fmin(index, (double)axis->local - 1)) * indexed.strides[i];
        }
        if (term->op == KILN_OP_GATHER)
            result[point] = x[offset];
        else if (term->op == KILN_OP_PUT)
            result[offset] = x[w.offsets[0]];
        else
            result[offset] += x[w.offsets[0]];
    }
}

void kiln_interpret(const kiln_interpreter *in, const kiln_term *term, double *result) {
    const kiln_terms *terms = in->terms;
    kiln_layout layout = kiln_layout_dense(terms, term->axes, KILN_TYPE_F64);
    switch (term->op) {
    case KILN_OP_CONSTANT: *result = term->value; break;
    case KILN_OP_STEP: *result = (double)in->step; break;
    case KILN_OP_SEED: *result = (double)in->seed_key; break;
    case KILN_OP_SIZE: *result = (double)terms->axes[term->axis].size; break;
    case KILN_OP_IOTA:
        for (int64_t i = 0; i < layout.count; i++)
            result[i] = (double)(terms->axes[term->axis].offset + i);
        break;
    case KILN_OP_TABLE:
        for (int64_t i = 0; i < layout.count; i++) result[i] = (double)term->table[i];
        break;
    case KILN_OP_ARRAY: kiln_pack(terms, term->dims, term->node->source, &layout, result); break;
    case KILN_OP_SUM:
    case KILN_OP_MAX: reduce(in, term, result); break;
    case KILN_OP_GATHER:
    case KILN_OP_SCATTER:
    case KILN_OP_PUT: index_with(in, term, result); break;
    case KILN_OP_ALL_REDUCE:
        memcpy(result, in->values[term->in[0]->id], (size_t)layout.count * sizeof *result);
        break;
    default: elementwise(in, term, result);
    }
}

double *kiln_interpret_static(kiln_terms *terms, kiln_term *term, int64_t seed_key) {
    kiln_term_list list = kiln_terms_reachable(terms, &term, 1);
    kiln_interpreter in = {terms, KILN_NEW(&terms->arena, double *, terms->count), 0, seed_key};
    for (int k = 0; k < list.count; k++) {
        const kiln_term *next = list.items[k];
        int64_t count = kiln_layout_dense(terms, next->axes, KILN_TYPE_F64).count;
        in.values[next->id] = KILN_NEW(&terms->arena, double, count);
        kiln_interpret(&in, next, in.values[next->id]);
    }
    return in.values[term->id];
}
