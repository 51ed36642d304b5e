/* Two whole-graph rewrites: batching over particles, and widening to float64. */
#include "tensor/terms/accuracy.h"
#include "tensor/terms/local_rewrite.h"

/* An array that has a part for each particle takes their axis, so that it is read in order. */
static kiln_term *along_particles(kiln_terms *terms, kiln_term *gather, kiln_term **in, int axis) {
    kiln_indices at = kiln_indices_with(gather, in);
    kiln_term array = *in[0];
    for (int dim = 0; dim < array.dims.rank && !kiln_axes_has(array.axes, axis); dim++) {
        int own = array.dims.axes[dim], i = kiln_axes_find(at.axes, own);
        if (i < 0 || gather->in[1 + i]->op != KILN_OP_PARTICLE ||
            terms->axes[own].size != terms->axes[axis].size)
            continue;
        array.dims.axes[dim] = axis;
        array.axes = kiln_axes_of_dims(terms, array.dims);
        return kiln_term_gather(terms, kiln_term_intern(terms, array), at, gather->origin);
    }
    return NULL;
}

/* Terms take the axes of their operands, so giving the particle an axis is the whole pass. */
static kiln_term *batch_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    if (old->op == KILN_OP_HOLD && in[0] != old->in[0]) old->was_batched = true;
    int axis = *(int *)context;
    if (old->op == KILN_OP_GATHER && in[0]->op == KILN_OP_ARRAY && axis != KILN_NO_AXIS)
        return along_particles(terms, old, in, axis);
    return old->op == KILN_OP_PARTICLE ? kiln_term_iota(terms, axis) : NULL;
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
