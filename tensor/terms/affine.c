/* Recognising affine indices. */
#include "tensor/terms/affine.h"

#include <math.h>

/* Operands are shared, so a walk through them as a tree needs a limit. */
enum { DEEPEST = 12 };

static bool add_times(const kiln_term *x, double factor, kiln_affine *form, int depth) {
    if (kiln_type_is_real(x->type) || x->type == KILN_TYPE_BOOL || depth > DEEPEST ||
        fabs(factor) > 0x1p50)
        return false;
    switch (x->op) {
    case KILN_OP_CONSTANT: form->constant += (int64_t)(factor * x->value); return true;
    case KILN_OP_IOTA:
        form->factors[kiln_axes_find(form->axes, x->axis)] += (int64_t)factor;
        return true;
    case KILN_OP_CAST: return add_times(x->in[0], factor, form, depth + 1);
    case KILN_OP_NEG: return add_times(x->in[0], -factor, form, depth + 1);
    case KILN_OP_ADD:
    case KILN_OP_SUB:
        return add_times(x->in[0], factor, form, depth + 1) &&
               add_times(x->in[1], x->op == KILN_OP_ADD ? factor : -factor, form, depth + 1);
    case KILN_OP_MUL:
        for (int i = 0; i < 2; i++)
            if (x->in[i]->op == KILN_OP_CONSTANT)
                return add_times(x->in[1 - i], factor * x->in[i]->value, form, depth + 1);
        return false;
    default: return false;
    }
}

bool kiln_affine_of(const kiln_term *index, kiln_affine *form) {
    kiln_affine found = {.axes = index->axes};
    if (!add_times(index, 1, &found, 0)) return false;
    if (form) *form = found;
    return true;
}

static bool stays_within(const kiln_terms *terms, const kiln_affine *form, int axis) {
    int64_t low = form->constant, high = form->constant;
    for (int i = 0; i < form->axes.count; i++) {
        int64_t reach = form->factors[i] * (terms->axes[form->axes.ids[i]].size - 1);
        *(reach < 0 ? &low : &high) += reach;
    }
    return low >= 0 && high < terms->axes[axis].size;
}

bool kiln_gather_is_affine(const kiln_terms *terms, const kiln_term *gather) {
    kiln_indices at = kiln_indices_of(gather);
    kiln_axes targets = kiln_indices_targets(&at);
    for (int i = 0; i < at.axes.count; i++) {
        int axis = at.axes.ids[i];
        kiln_affine form;
        if (kiln_axes_has(targets, axis) &&
            (terms->axes[axis].sharded || !kiln_affine_of(at.at[i], &form) ||
             !stays_within(terms, &form, axis)))
            return false;
    }
    return true;
}
