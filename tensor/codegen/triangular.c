/* Writing out a Cholesky factorisation or a triangular solve. Both go column by column, and take a
 * multiple of a finished column from what lies beyond it, which vectorises and which a block can
 * share. */
#include "tensor/codegen/locals.h"
#include "tensor/toolchain/lapack.h"

#include <inttypes.h>

/* Opens a loop of the position along `axis` from `first` up to `last`. */
static void begin_span(kiln_emitter *e, int axis, const char *first, const char *last) {
    bool shared = e->pass->cooperative;
    KILN_LINE(e, "for (ix i%d = %s%s; i%d < %s; i%d += %d) {", axis, first,
              shared ? " + threadIdx.x" : "", axis, last, axis, shared ? KILN_BLOCK : 1);
}

static void end_span(kiln_emitter *e) {
    kiln_line(e, "}");
    kiln_wait(e);
}

static kiln_local transposed_view(const kiln_local *a) {
    kiln_local mirror = *a;
    mirror.axes[a->rank - 2] = a->axes[a->rank - 1];
    mirror.axes[a->rank - 1] = a->axes[a->rank - 2];
    return mirror;
}

/* Opens the loop over the columns, and folds the upper triangle's part into this one. */
static void begin_column(kiln_emitter *e, const kiln_term *term, const kiln_local *a,
                         const char *size) {
    int i = term->dims.axes[0], j = term->dims.axes[1];
    kiln_local mirror = transposed_view(a);
    const char *own = kiln_local_value(e, a).text;
    KILN_LINE(e, "for (ix i%d = 0; i%d < %s; i%d++) {", j, j, size, j);
    begin_span(e, i, KILN_FORMAT(e, "i%d + 1", j), size);
    KILN_LINE(e, "%s = (%s + %s) / 2;", own, own, kiln_local_value(e, &mirror).text);
    kiln_assign(e, &mirror, (kiln_value){kiln_literal(e, 0, term->type), false});
    end_span(e);
}

static void emit_cholesky(kiln_emitter *e, const kiln_term *term, const kiln_local *a,
                          const char *size) {
    int i = term->dims.axes[0], j = term->dims.axes[1];
    const char *type = kiln_c_type(term->type, a->is_vector), *own = kiln_local_value(e, a).text;
    const char *column = KILN_FORMAT(e, "i%d", j);
    kiln_local mirror = transposed_view(a);
    begin_column(e, term, a, size);
    /* Each thread of a block keeps to its own rows, so only a column's end needs a wait. */
    KILN_LINE(e, "for (ix earlier = 0; earlier < i%d; earlier++) {", j);
    KILN_LINE(e, "const %s factor = %s;", type, kiln_element(e, &mirror, i, "earlier"));
    begin_span(e, i, column, size);
    KILN_LINE(e, "%s -= %s * factor;", own, kiln_element(e, a, j, "earlier"));
    kiln_line(e, "}");
    kiln_line(e, "}");
    kiln_wait(e);
    kiln_value diagonal = {kiln_element(e, a, i, column), a->is_vector};
    KILN_LINE(e, "const %s scale = 1 / (%s);", type,
              kiln_spell(e, KILN_OP_SQRT, term->type, &term->type, &diagonal));
    kiln_wait(e);
    begin_span(e, i, column, size);
    KILN_LINE(e, "%s *= scale;", own);
    end_span(e);
    kiln_line(e, "}");
}

/* The pivot runs along the matrix's columns, or back along its rows if it is transposed. */
static void emit_solve(kiln_emitter *e, const kiln_term *term, const kiln_local *x,
                       const char *size) {
    bool transposed = term->value != 0;
    int row = term->dims.axes[0];
    int pivot = term->dims.axes[!transposed], other = term->dims.axes[transposed];
    const char *at = KILN_FORMAT(e, "i%d", pivot), *solved = kiln_element(e, x, row, at);
    if (transposed)
        KILN_LINE(e, "for (ix %s = %s - 1; %s >= 0; %s--) {", at, size, at, at);
    else
        KILN_LINE(e, "for (ix %s = 0; %s < %s; %s++) {", at, at, size, at);
    KILN_LINE(e, "const ix i%d = %s;", other, at);
    const char *diagonal = kiln_ordered_operand(e, term->in[0]).text;
    KILN_LINE(e, "const %s found = %s * (1 / %s);", kiln_c_type(term->type, x->is_vector), solved,
              diagonal);
    kiln_wait(e);
    KILN_LINE(e, "%s = found;", solved);
    begin_span(e, other, transposed ? "0" : KILN_FORMAT(e, "%s + 1", at), transposed ? at : size);
    const char *weight = kiln_ordered_operand(e, term->in[0]).text;
    KILN_LINE(e, "%s -= %s * found;", kiln_element(e, x, row, KILN_FORMAT(e, "i%d", other)),
              weight);
    end_span(e);
    kiln_line(e, "}");
}

static kiln_dims column_major(const kiln_term *term) {
    return (kiln_dims){2, {term->dims.axes[1], term->dims.axes[0]}};
}

static void call_lapack(kiln_emitter *e, const kiln_term *term, const kiln_local *result,
                        const char *size) {
    int wide = term->type == KILN_TYPE_F64;
    if (term->op == KILN_OP_CHOLESKY) {
        begin_column(e, term, result, size);
        kiln_line(e, "}");
        KILN_LINE(e, "((void (*)(i64, void *, i64))%s)(%d, %s, %s);",
                  kiln_number(e, "cholesky", (intptr_t)kiln_lapack_cholesky), wide, result->name,
                  size);
        return;
    }
    kiln_axes matrix = kiln_axes_of_dims(e->terms, term->dims);
    kiln_axes sides = kiln_axes_minus(kiln_axes_minus(term->axes, matrix), e->locals->fixed);
    kiln_local lower = kiln_declare_local(e, matrix, term->type, column_major(term));
    kiln_fill_local(e, &lower, matrix, term->in[0]);
    KILN_LINE(
        e, "((void (*)(i64, void *, i64, void *, i64, i64))%s)(%d, %s, %s, %s, %" PRId64 ", %d);",
        kiln_number(e, "solve", (intptr_t)kiln_lapack_solve), wide, lower.name, size, result->name,
        kiln_layout_dense(e->terms, sides, term->type).count, term->value != 0);
}

kiln_local kiln_emit_triangular(kiln_emitter *e, const kiln_term *term) {
    bool factors = term->op == KILN_OP_CHOLESKY;
    int rows = term->dims.axes[0];
    kiln_dims inner = factors ? column_major(term) : (kiln_dims){1, {rows}};
    kiln_local result = kiln_declare_local(e, term->axes, term->type, inner);
    kiln_fill_local(e, &result, term->axes, term->in[!factors]);
    const char *size = KILN_FORMAT(e, "%" PRId64, e->terms->axes[rows].local);
    if (e->pass->by_lapack) return call_lapack(e, term, &result, size), result;
    kiln_axes batch = kiln_axes_minus(term->axes, kiln_axes_of_dims(e->terms, term->dims));
    kiln_begin_serial(e, batch);
    (factors ? emit_cholesky : emit_solve)(e, term, &result, size);
    kiln_end_serial(e, batch);
    return result;
}
