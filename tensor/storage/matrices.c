/* The operands of library calls as stacks of matrices. Each of the three sets of axes must merge
 * into one stride, and the rows or the columns must be contiguous. */
#include "tensor/storage/buffer.h"
#include "tensor/terms/ordered.h"
#include "tensor/terms/products.h"

/* Copies that are made here are told apart by tags from this down. */
enum { FIRST_TAG = -(1 << 30) };

typedef struct matrix_axes {
    kiln_axes stack, rows, columns;
    bool by_columns; /* it must be, as a triangular routine's are */
} matrix_axes;

static matrix_axes axes_of(const kiln_term *call, int operand) {
    if (call->op == KILN_OP_CONTRACT) {
        kiln_product_axes p = kiln_axes_of_product(call, call->in[0]->axes, call->in[1]->axes);
        return (matrix_axes){p.batch, operand == 1 ? p.k : p.m, operand == 0 ? p.k : p.n, false};
    }
    if (call->op == KILN_OP_FACTOR_INVERSE) return axes_of(call->in[0], KILN_RESULT);
    kiln_axes rows = kiln_axes_of(call->dims.axes[0]);
    kiln_axes stack = kiln_axes_minus(kiln_axes_minus(call->in[0]->axes, call->open), rows);
    stack = kiln_axes_without(stack, call->dims.axes[1]);
    kiln_axes own =
        kiln_axes_minus((operand == KILN_RESULT ? call : call->in[operand])->axes, call->open);
    bool is_symmetric = kiln_factor_is_tiled(call) && operand != KILN_RESULT;
    return (matrix_axes){stack, rows, kiln_axes_minus(kiln_axes_minus(own, stack), rows),
                         !is_symmetric};
}

/* Whether the axes merge; if so, into that many elements at that stride. */
static bool merges(const kiln_terms *terms, const kiln_buffer *buffer, kiln_axes axes,
                   int64_t *count, int64_t *stride) {
    kiln_order order = kiln_merging_order(terms, axes);
    *count = 1;
    *stride = order.count ? kiln_layout_stride(&buffer->layout, order.axes[order.count - 1]) : 0;
    int64_t expected = *stride;
    for (int i = order.count; i-- > 0;) {
        int64_t size = terms->axes[order.axes[i]].local;
        if (kiln_layout_stride(&buffer->layout, order.axes[i]) != expected) return false;
        *count *= size;
        expected *= size ? size : 1;
    }
    return *stride >= 0;
}

static bool as_matrices(const kiln_terms *terms, const kiln_buffer *buffer, matrix_axes axes,
                        kiln_matrices *m) {
    int64_t down, across;
    *m = (kiln_matrices){.buffer = buffer};
    if (!merges(terms, buffer, axes.stack, &m->count, &m->stride) ||
        !merges(terms, buffer, axes.rows, &m->rows, &down) ||
        !merges(terms, buffer, axes.columns, &m->columns, &across))
        return false;
    int64_t rows = m->rows ? m->rows : 1, columns = m->columns ? m->columns : 1;
    if (!axes.rows.count) down = across == 1 ? columns : 1;
    if (!axes.columns.count) across = down == 1 ? rows : 1;
    m->by_columns = down == 1 && across >= rows;
    m->leading = m->by_columns ? across : down;
    return m->by_columns || (!axes.by_columns && across == 1 && down >= columns);
}

kiln_matrices kiln_matrices_of(const kiln_terms *terms, const kiln_term *call, int operand) {
    kiln_matrices m;
    as_matrices(terms, (operand == KILN_RESULT ? call : call->in[operand])->buffer,
                axes_of(call, operand), &m);
    return m;
}

static kiln_matrices transposed(kiln_matrices m) {
    return (kiln_matrices){m.buffer, m.count,   m.columns,    m.rows,
                           m.stride, m.leading, !m.by_columns};
}

kiln_product kiln_transposed_product(kiln_product p) {
    return (kiln_product){transposed(p.b), transposed(p.a), transposed(p.c)};
}

kiln_product kiln_product_of(const kiln_terms *terms, const kiln_term *contraction) {
    kiln_product p = {kiln_matrices_of(terms, contraction, 0),
                      kiln_matrices_of(terms, contraction, 1),
                      kiln_matrices_of(terms, contraction, KILN_RESULT)};
    return p.c.by_columns ? kiln_transposed_product(p) : p;
}

void kiln_result_orders(const kiln_terms *terms, const kiln_term *contraction,
                        kiln_order orders[3]) {
    matrix_axes axes = axes_of(contraction, KILN_RESULT);
    bool turned = kiln_matrices_of(terms, contraction, KILN_RESULT).by_columns;
    orders[0] = kiln_merging_order(terms, axes.stack);
    orders[1 + turned] = kiln_merging_order(terms, axes.rows);
    orders[2 - turned] = kiln_merging_order(terms, axes.columns);
}

/* Too few results leave most of a GPU idle, however deep the product. A slice is a whole number of
 * packs, and if it can be, a divisor of the depth. */
int64_t kiln_slice_depth(kiln_product p, kiln_type type) {
    enum { FEWEST_SLICES = 5, THINNEST = 32, THIN = 128, PACK = 4 };
    int64_t size = p.c.rows * p.c.leading, depth = p.a.columns;
    bool is_whole =
        size <= p.c.buffer->layout.count && p.c.buffer->layout.count - size < p.c.leading;
    if (p.c.count != 1 || !size || !is_whole) return depth;
    int64_t most = KILN_SLICES_BYTES / kiln_type_bytes(type) / size;
    if (most < FEWEST_SLICES) return depth;
    int64_t least = kiln_divide_up(depth, most < KILN_MOST_SLICES ? most : KILN_MOST_SLICES);
    int64_t thin = size < THINNEST * THINNEST ? THINNEST
                   : size < THINNEST * THIN   ? size / THINNEST
                                              : THIN;
    least = kiln_round_up(least > thin ? least : thin, PACK);
    for (int64_t slice = least; slice < 2 * least && slice * FEWEST_SLICES <= depth; slice += PACK)
        if (depth % slice == 0) return slice;
    return least * FEWEST_SLICES <= depth ? least : depth;
}

static bool are_features(const kiln_terms *terms, kiln_axes axes) {
    return axes.count == 1 && terms->axes[axes.ids[0]].nominal >= 2 * KILN_WIDE_AXIS &&
           terms->axes[axes.ids[0]].label == KILN_NO_PLATE;
}

/* The usual order if it will do, and else the sets one after another, with any features innermost.
 */
static void lay_out(kiln_compiler *compiler, kiln_term *x, matrix_axes axes) {
    kiln_terms *terms = compiler->terms;
    kiln_axes all = kiln_axes_minus(x->axes, x->open);
    kiln_order usual = kiln_habitual_order(compiler, x);
    kiln_buffer *buffer = kiln_give_buffer(compiler, x, usual, true);
    if (as_matrices(terms, buffer, axes, &(kiln_matrices){0})) return;
    bool by_columns =
        axes.by_columns || (are_features(terms, axes.rows) != are_features(terms, axes.columns)
                                ? are_features(terms, axes.rows)
                                : kiln_axes_has(axes.rows, usual.axes[usual.count - 1]));
    kiln_axes inner = by_columns ? axes.rows : axes.columns,
              outer = by_columns ? axes.columns : axes.rows;
    kiln_axes steps =
        kiln_axes_minus(kiln_axes_minus(kiln_axes_minus(all, axes.stack), inner), outer);
    kiln_order *order = KILN_NEW(&terms->arena, kiln_order, 1);
    const kiln_axes sets[] = {steps, axes.stack, outer, inner};
    for (int i = 0; i < 4; i++)
        *order = kiln_order_join(*order, kiln_merging_order(terms, sets[i]));
    kiln_give_buffer(compiler, x, *order, inner.count == 1);
    KILN_PUSH(&terms->arena, compiler->habits, compiler->habit_count,
              ((struct kiln_habit){all, order}));
}

static kiln_term *fitted(kiln_compiler *compiler, kiln_term *given, matrix_axes axes) {
    kiln_terms *terms = compiler->terms;
    kiln_term *x = given;
    /* These have their layouts from elsewhere. */
    if (kiln_becomes_view(terms, x) || x->op == KILN_OP_ALL_REDUCE || kiln_op_is_reduction(x->op) ||
        x->op == KILN_OP_SCATTER || kiln_term_is_compact(x))
        kiln_buffer_for(compiler, x);
    for (int tag = FIRST_TAG; x->buffer; tag--) {
        if (!x->buffer->layout.dtype && as_matrices(terms, x->buffer, axes, &(kiln_matrices){0}))
            return x;
        x = kiln_term_spread(terms, KILN_OP_COPY, given, given->axes, tag);
    }
    lay_out(compiler, x, axes);
    return x;
}

kiln_term *kiln_lay_out_call(kiln_terms *terms, kiln_term *old, kiln_term **in, void *compiler) {
    if (old->op == KILN_OP_FACTOR_STATUS) { /* in the order of the factor's stack */
        kiln_term *status = kiln_term_rebuild(terms, old, in);
        kiln_give_buffer(compiler, status,
                         kiln_merging_order(terms, kiln_axes_minus(old->axes, old->open)), false);
        return status;
    }
    if (old->op < KILN_OP_CONTRACT || old->op > KILN_OP_SUBSTITUTE) return NULL;
    for (int i = 0; i < old->arity; i++) in[i] = fitted(compiler, in[i], axes_of(old, i));
    kiln_term *call = kiln_term_rebuild(terms, old, in);
    if (!call->buffer) lay_out(compiler, call, axes_of(call, KILN_RESULT));
    return call;
}
