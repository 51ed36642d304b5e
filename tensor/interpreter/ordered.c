/* Interpreting scans and triangular matrices. An open term has room for every step, and a scan's
 * own value is each carry's history before the steps, then after them. */
#include "tensor/terms/ordered.h"
#include "tensor/interpreter/walker.h"

#include <math.h>

static int64_t dense_count(const kiln_terms *terms, kiln_axes axes) {
    return kiln_layout_dense(terms, axes, KILN_TYPE_F64).count;
}

static int64_t history_offset(const kiln_terms *terms, const kiln_term *scan, int carry,
                              bool after) {
    const kiln_carry *carries = scan->parts->carries;
    int64_t offset = after ? dense_count(terms, carries[carry].carry->axes) : 0;
    for (int k = 0; k < carry; k++) offset += 2 * dense_count(terms, carries[k].carry->axes);
    return offset;
}

int64_t kiln_value_count(const kiln_terms *terms, const kiln_term *term) {
    return term->op == KILN_OP_SCAN ? history_offset(terms, term, term->parts->count, false)
                                    : dense_count(terms, term->axes);
}

static void spread(const kiln_interpreter *in, double *to, kiln_axes axes, const double *from,
                   kiln_axes from_axes) {
    kiln_walker w;
    kiln_walk(&w, in, axes);
    kiln_track(&w, axes);
    kiln_track(&w, from_axes);
    for (; w.left > 0; kiln_advance(&w)) to[w.offsets[0]] = from[w.offsets[1]];
}

/* `direction` is 0 at the first step, and else leads from the step before to this one. */
static void take_step(const kiln_interpreter *in, const kiln_term *scan, int direction,
                      double *result) {
    const kiln_scan_parts *parts = scan->parts;
    for (int k = 0; k < parts->count; k++) {
        const kiln_carry *c = &parts->carries[k];
        kiln_layout layout = kiln_layout_dense(in->terms, c->carry->axes, KILN_TYPE_F64);
        double *before = result + history_offset(in->terms, scan, k, false);
        const double *left =
            before + layout.count - direction * kiln_layout_stride(&layout, scan->axis);
        spread(in, before, layout.axes, direction ? left : in->values[c->initial->id],
               direction ? layout.axes : c->initial->axes);
        spread(in, in->values[c->carry->id], layout.axes, before, layout.axes);
    }
    for (int i = 0; i < parts->body.count; i++) {
        const kiln_term *term = parts->body.items[i];
        if (in->values[term->id]) kiln_interpret(in, term, in->values[term->id]);
    }
    for (int k = 0; k < parts->count; k++) {
        const kiln_carry *c = &parts->carries[k];
        spread(in, result + history_offset(in->terms, scan, k, true), c->carry->axes,
               in->values[c->next->id], c->next->axes);
    }
}

static void run_scan(const kiln_interpreter *in, const kiln_term *scan, double *result) {
    int64_t length = in->terms->axes[scan->axis].local;
    kiln_running_scan pin = {.outer = in->pins, .axis = scan->axis};
    kiln_interpreter within = *in;
    within.pins = &pin;
    for (int64_t taken = 0; taken < length; taken++) {
        pin.step = scan->value ? length - 1 - taken : taken;
        take_step(&within, scan, !taken ? 0 : scan->value ? -1 : 1, result);
    }
}

typedef struct matrix {
    double *at;
    int64_t down, across;
} matrix;

static double *entry(matrix m, int64_t i, int64_t j) { return m.at + i * m.down + j * m.across; }

static void factor(matrix a, matrix l, int64_t size) {
    for (int64_t j = 0; j < size; j++)
        for (int64_t i = 0; i < size; i++) {
            double rest = (*entry(a, i, j) + *entry(a, j, i)) / 2;
            for (int64_t k = 0; i >= j && k < j; k++) rest -= *entry(l, i, k) * *entry(l, j, k);
            *entry(l, i, j) = i < j ? 0 : rest / (i == j ? sqrt(rest) : *entry(l, j, j));
        }
}

static void substitute(matrix l, matrix b, matrix x, int64_t size, bool transposed) {
    for (int64_t turn = 0; turn < size; turn++) {
        int64_t i = transposed ? size - 1 - turn : turn;
        double rest = *entry(b, i, 0);
        for (int64_t j = transposed ? i + 1 : 0; j < (transposed ? size : i); j++)
            rest -= *(transposed ? entry(l, j, i) : entry(l, i, j)) * *entry(x, j, 0);
        *entry(x, i, 0) = rest / *entry(l, i, i);
    }
}

static void run_triangular(const kiln_interpreter *in, const kiln_term *term, double *result) {
    int rows = term->dims.axes[0], columns = term->dims.axes[1];
    const kiln_term *parts[] = {term->in[0], term->in[term->arity - 1], term};
    kiln_walker w;
    kiln_walk(&w, in, kiln_axes_without(kiln_axes_without(term->axes, rows), columns));
    for (int i = 0; i < 3; i++) kiln_track(&w, parts[i]->axes);
    for (; w.left > 0; kiln_advance(&w)) {
        matrix m[3];
        for (int i = 0; i < 3; i++) {
            kiln_layout layout = kiln_layout_dense(in->terms, parts[i]->axes, KILN_TYPE_F64);
            m[i] =
                (matrix){(i == 2 ? result : in->values[parts[i]->id]) + w.offsets[i],
                         kiln_layout_stride(&layout, rows), kiln_layout_stride(&layout, columns)};
        }
        if (term->op == KILN_OP_CHOLESKY)
            factor(m[0], m[2], in->terms->axes[rows].local);
        else
            substitute(m[0], m[1], m[2], in->terms->axes[rows].local, term->value != 0);
    }
}

void kiln_interpret_ordered(const kiln_interpreter *in, const kiln_term *term, double *result) {
    if (term->op == KILN_OP_SCAN) return run_scan(in, term, result);
    if (term->op != KILN_OP_HISTORY) return run_triangular(in, term, result);
    const kiln_term *scan = term->in[0];
    int64_t offset =
        history_offset(in->terms, scan, kiln_history_carry(term), kiln_history_is_after(term));
    spread(in, result, term->axes, in->values[scan->id] + offset, term->axes);
}
