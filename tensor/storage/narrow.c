/* Large arrays of small whole numbers, such as counts, marks and indices, are stored in one or two
 * bytes if they are columns, or a step only fetches from them. A pass over a whole matrix is seldom
 * held up by its bytes, and libraries take only wide ones. */
#include "tensor/graph/cells.h"
#include "tensor/storage/buffer.h"

/* By a node's id, since all the terms of an array must be alike to share their memory. */
enum { MAY_NARROW = 1, STAYS_WIDE = 2 };

static const kiln_node *array_behind(kiln_term *term) {
    term = kiln_behind_views(term);
    return term->op == KILN_OP_ARRAY && !kiln_term_is_compact(term) && !term->buffer->is_streamed &&
                   kiln_shape_count(term->node->shape) >= KILN_NARROWED_ARRAY
               ? term->node
               : NULL;
}

void kiln_narrow_arrays(kiln_compiler *compiler, kiln_term_list list) {
    kiln_terms *terms = compiler->terms;
    int *uses = KILN_NEW(&terms->arena, int, terms->graph->node_count);
    bool *is_repeated = KILN_NEW(&terms->arena, bool, terms->count); /* by id: at each step */
    for (int k = list.count; k-- > 0;) {
        const kiln_term *user = list.items[k];
        bool repeats = !user->is_static || (is_repeated[user->id] && kiln_term_is_local(user));
        for (int i = 0; i < user->arity; i++) {
            is_repeated[user->in[i]->id] |= repeats;
            const kiln_node *array = array_behind(user->in[i]);
            if (!array || kiln_term_is_view(user)) continue;
            bool is_column = user->in[i]->axes.count == 1 && user->op < KILN_OP_CONTRACT;
            if (repeats && (is_column || (user->op == KILN_OP_GATHER && !i)))
                uses[array->id] |= MAY_NARROW;
            else if (repeats || user->op >= KILN_OP_CONTRACT)
                uses[array->id] |= STAYS_WIDE;
        }
    }
    for (int k = 0; k < list.count; k++) {
        kiln_term *term = list.items[k];
        const kiln_node *array = array_behind(term);
        if (array && uses[array->id] == MAY_NARROW)
            term->buffer->layout.dtype =
                term->arity ? term->buffer->base->layout.dtype : kiln_narrow_dtype(array);
    }
}
