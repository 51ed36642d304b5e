/* Large arrays of small whole numbers, such as counts, marks and indices, are stored in one or two
 * bytes, unless a library or a fixed kernel takes them. */
#include "tensor/graph/cells.h"
#include "tensor/storage/buffer.h"

static const kiln_node *array_behind(kiln_term *term) {
    term = kiln_behind_views(term);
    return term->op == KILN_OP_ARRAY && !kiln_term_is_compact(term) && !term->buffer->is_streamed &&
                   kiln_shape_count(term->node->shape) >= KILN_NARROWED_ARRAY
               ? term->node
               : NULL;
}

/* All the terms of an array must be alike, to share their memory. */
void kiln_narrow_arrays(kiln_compiler *compiler, kiln_term_list list) {
    kiln_terms *terms = compiler->terms;
    bool *stays_wide = KILN_NEW(&terms->arena, bool, terms->graph->node_count);
    for (int k = 0; k < list.count; k++)
        for (int i = 0; list.items[k]->op >= KILN_OP_CONTRACT && i < list.items[k]->arity; i++) {
            const kiln_node *array = array_behind(list.items[k]->in[i]);
            if (array) stays_wide[array->id] = true;
        }
    for (int k = 0; k < list.count; k++) {
        kiln_term *term = list.items[k];
        const kiln_node *array = array_behind(term);
        if (array && !stays_wide[array->id])
            term->buffer->layout.dtype =
                term->arity ? term->buffer->base->layout.dtype : kiln_narrow_dtype(array);
    }
}
