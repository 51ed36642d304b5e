/* Two whole-graph rewrites: batching over particles, and widening to float64. */
#include "tensor/terms/accuracy.h"
#include "tensor/terms/local_rewrite.h"

/* Terms take the axes of their operands, so giving the particle an axis is the whole pass. */
static kiln_term *batch_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    if (old->op == KILN_OP_HOLD && in[0] != old->in[0]) old->was_batched = true;
    return old->op == KILN_OP_PARTICLE ? kiln_term_iota(terms, *(int *)context) : NULL;
}

kiln_term *kiln_term_batch(kiln_terms *terms, kiln_term *x, int axis) {
    return kiln_term_rewrite(terms, x, batch_rule, &axis);
}

static bool fits_float32(kiln_source source) {
    if (kiln_sparse_of(source)) source = kiln_sparse_of(source)->entries;
    return !source.columns && (source.dtype == KILN_F32 || kiln_dtype_bytes(source.dtype) < 4);
}

static kiln_term *widen_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)context;
    if (old->type != KILN_TYPE_F32) return NULL;
    if (old->op == KILN_OP_CAST) return kiln_term_cast(terms, in[0], KILN_TYPE_F64);
    if (kiln_op_is_draw(old->op)) return kiln_term_plain(terms, old->op, KILN_TYPE_F64, in);
    if (old->arity || old->op == KILN_OP_CARRY) return NULL; /* its scan widens a carry */
    if (old->op != KILN_OP_ARRAY || fits_float32(old->node->source))
        return kiln_term_cast(terms, old, KILN_TYPE_F64);
    kiln_term exact = *old;
    exact.type = KILN_TYPE_F64;
    return kiln_term_intern(terms, exact);
}

kiln_term *kiln_term_widened(kiln_terms *terms, kiln_term *term, kiln_term **in) {
    kiln_term *wide = widen_rule(terms, term, in, NULL);
    return wide ? wide : kiln_term_rebuild(terms, term, in);
}

void kiln_terms_widen(kiln_terms *terms, kiln_term **roots, int count) {
    kiln_terms_rewrite(terms, roots, count, widen_rule, NULL);
}
