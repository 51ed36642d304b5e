/* A few elements of a tensor, and what they cost. */
#include "tensor/preview.h"

#include "tensor/interpreter/interpret.h"
#include "tensor/terms/step.h"

#include <inttypes.h>
#include <stdio.h>

kiln_tensor kiln_preview(kiln_tensor t, int axis, const int64_t *positions, int64_t count) {
    if (!kiln_node_of(t)) return KILN_INVALID;
    int64_t size = kiln_shape_of(t).sizes[axis];
    char name[96];
    snprintf(name, sizeof name, "auto.glimpse of %" PRId64 " in %" PRId64 " on axis %d", count,
             size, axis);
    int plate = kiln_graph_plate(name, size, count);
    const kiln_node *rows = kiln_node_of(kiln_index_array(
        name, (kiln_source){positions, KILN_I64, NULL}, (kiln_shape){1, {count}}, size));
    if (!rows) return KILN_INVALID;
    return kiln_take(t,
                     kiln_intern((kiln_node){.op = KILN_OP_LOCAL_ROW,
                                             .kind = KILN_INT,
                                             .shape = rows->shape,
                                             .arity = 1,
                                             .in = {rows},
                                             .plate = plate,
                                             .value = (double)size}),
                     axis);
}

bool kiln_is_fixed(kiln_tensor t) {
    const kiln_node *root = kiln_node_of(t);
    bool *reached = root ? kiln_graph_alloc(root->id + 1) : NULL;
    if (!reached) return false;
    reached[root->id] = true;
    for (uint32_t id = root->id + 1; id-- > 0;) {
        const kiln_node *node = kiln_graph_current()->nodes[id];
        if (!reached[id]) continue;
        /* Every draw reads the step. A stack's other operand is its whole scan. */
        if (node->op == KILN_OP_VARIABLE || node->op == KILN_OP_STEP || node->op == KILN_OP_CARRY)
            return false;
        for (int i = 0; i < (node->op == KILN_OP_STACK ? 1 : node->arity); i++)
            reached[node->in[i]->id] = true;
    }
    return true;
}

typedef struct weighing {
    kiln_step_graph graph;
    kiln_program_spec spec;
    kiln_effort effort;
} weighing;

static void weigh(void *context) {
    weighing *w = context;
    kiln_terms *terms = &w->graph.terms;
    kiln_step_lower(&w->graph, &w->spec, KILN_TYPE_F64);
    kiln_term_list list = kiln_step_terms(&w->graph);
    const bool *stored = kiln_terms_stored(terms, list);
    for (int k = 0; k < list.count; k++) {
        const kiln_term *term = list.items[k];
        if (!stored[term->id]) continue;
        double elements = kiln_axes_volume(terms, kiln_term_domain(terms, term));
        if (term->op == KILN_OP_CHOLESKY || term->op == KILN_OP_SOLVE)
            elements *= (double)terms->axes[kiln_axes_longest(terms, term->axes)].size;
        /* In a scan, a term is set up anew at every step. */
        if (term->open.count) elements += 8 * kiln_axes_volume(terms, term->open);
        *(term->is_static ? &w->effort.once : &w->effort.each_step) += elements + 8;
    }
}

kiln_status kiln_effort_of(kiln_tensor t, kiln_effort *effort) {
    if (!kiln_node_of(t)) return KILN_FAILED;
    weighing w = {.spec = {.graph = kiln_graph_current(), .outputs = &t, .output_count = 1},
                  .effort.each_step = 1};
    kiln_status status = kiln_step_guard(&w.graph, weigh, &w);
    kiln_arena_free(&w.graph.terms.arena);
    *effort = w.effort;
    return status;
}
