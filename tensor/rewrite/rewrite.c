/* The order of the rewrites. */
#include "tensor/rewrite/rewrite.h"

static kiln_term *slope_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)terms, (void)context;
    return old->op == KILN_OP_SLOPED && kiln_axes_equal(in[0]->axes, old->axes) ? in[0] : NULL;
}

void kiln_rewrite_by_users(kiln_compiler *compiler, kiln_rule *rule) {
    kiln_users users = {&compiler->machine,
                        kiln_count_users(compiler->terms, kiln_step_terms(compiler->graph))};
    kiln_step_rewrite(compiler->graph, rule, &users);
}

void kiln_rewrite_step(kiln_compiler *compiler) {
    kiln_step_rewrite(compiler->graph, slope_rule, NULL); /* only gradients needed those */
    kiln_sum_entries(compiler);
    kiln_keep_compact(compiler);
    kiln_invert_scatters(compiler);
    kiln_sort_scatters(compiler);
    kiln_recompute_gathers(compiler);
    kiln_place_scans(compiler);
    kiln_call_libraries(compiler);
    kiln_step_partition(compiler->graph);
    kiln_tile_products(compiler);
    kiln_hoist_statics(compiler);
    kiln_take_prefixes(compiler);
    kiln_lower_scatters(compiler);
}
