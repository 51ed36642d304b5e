/* The work on one element of a product, as straight-line code within a GPU's fixed kernels. */
#include "tensor/emit/emitter.h"

void kiln_emit_positions(kiln_emitter *e, kiln_order order, const char *merged) {
    for (int i = order.count; i-- > 0;) {
        int axis = order.axes[i];
        const char *size = i ? KILN_FORMAT(e, "(u32)%s", kiln_extent(e, axis)) : NULL;
        KILN_LINE(e, "const int at%d = %s%s%s;", axis, merged, i ? " % " : "", i ? size : "");
        if (i) merged = KILN_FORMAT(e, "%s / %s", merged, size);
    }
}

static const char *load(kiln_emitter *e, const kiln_buffer *buffer, const char *offset) {
    if (buffer->layout.dtype) return kiln_load_compact(e, buffer, (kiln_access){.offset = offset});
    return KILN_FORMAT(e, "k_load(%s + (%s))", kiln_pointer(e, buffer, false), offset);
}

const char *kiln_element_value(kiln_emitter *e, const kiln_result_element *at,
                               const kiln_term *term) {
    int place = kiln_body_find(at->body, term);
    if (term == at->product) return "product";
    if (place >= 0) return KILN_FORMAT(e, "t%d", place);
    if (term->op == KILN_OP_CONSTANT) return kiln_literal(e, term->value, term->type);
    if (term->op == KILN_OP_IOTA)
        return KILN_FORMAT(e, "((%s)(at%d + %s))", kiln_c_type(term->type, false), term->axis,
                           kiln_first_row(e, term->axis));
    bool is_alike = at->offset && kiln_same_strides(term->buffer, at->product->buffer);
    return load(e, term->buffer,
                is_alike ? at->offset : kiln_offset(e, term->buffer, term->buffer->layout.axes));
}

static const char *fetched(kiln_emitter *e, const kiln_result_element *at,
                           const kiln_term *gather) {
    const kiln_buffer *source = gather->in[0]->buffer;
    kiln_indices indices = kiln_indices_of(gather);
    const char *offset = "0";
    for (int i = 0; i < indices.axes.count; i++) {
        int axis = indices.axes.ids[i];
        offset = KILN_FORMAT(e, "%s + k_clamp((ix)%s - %s, (ix)%s) * %s", offset,
                             kiln_element_value(e, at, indices.at[i]), kiln_first_row(e, axis),
                             kiln_extent(e, axis), kiln_stride(e, source, axis));
    }
    return load(e, source, offset);
}

static const char *computed(kiln_emitter *e, const kiln_result_element *at, const kiln_term *term) {
    kiln_type types[KILN_MAX_OPERANDS] = {0};
    kiln_expression operands[KILN_MAX_OPERANDS] = {0};
    for (int i = 0; i < term->arity; i++) {
        types[i] = term->in[i]->type;
        operands[i].text = kiln_element_value(e, at, term->in[i]);
    }
    return kiln_spell(e, term->op, term->type, types, operands, false);
}

void kiln_emit_element(kiln_emitter *e, const kiln_result_element *at) {
    for (int i = 0; i < at->body->terms.count; i++) {
        const kiln_term *term = at->body->terms.items[i];
        KILN_LINE(e, "const %s t%d = %s;", kiln_c_type(term->type, false), i,
                  (term->op == KILN_OP_GATHER ? fetched : computed)(e, at, term));
    }
}
