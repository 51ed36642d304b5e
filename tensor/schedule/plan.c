/* The order of the scheduler's stages, and what can be said of the result. */
#include "tensor/schedule/plan.h"

#include "tensor/codegen/emit.h"

#include <inttypes.h>

void kiln_plan_build(kiln_plan *plan, kiln_step_graph *graph, kiln_target target,
                     kiln_text *source) {
    *plan = (kiln_plan){.graph = graph, .terms = &graph->terms, .target = target};
    kiln_drop_slopes(plan);
    kiln_choose_scatters(plan);
    kiln_unmask_products(plan);
    kiln_step_partition(graph);
    kiln_hoist_statics(plan);
    kiln_lower_scatters(plan);
    kiln_form_passes(plan);
    kiln_lay_out_buffers(plan);
    for (int p = 0; p < plan->pass_count; p++) kiln_map_pass(plan, plan->passes[p]);
    kiln_form_launches(plan);
    if (target.gpu)
        kiln_emit_cuda(plan, source);
    else
        kiln_emit_cpu(plan, source);
    if (source->failed) kiln_arena_escape(&graph->terms.arena);
    kiln_place_buffers(plan);
}

static bool touches_plate(const kiln_plan *plan, const kiln_pass *pass, int plate) {
    for (int i = 0; plate != KILN_NO_PLATE && !pass->puts && i < pass->body.count; i++) {
        kiln_axes domain = kiln_term_domain(plan->terms, pass->body.items[i]);
        for (int j = 0; j < domain.count; j++)
            if (plan->terms->axes[domain.ids[j]].label == plate) return true;
    }
    return false;
}

static int64_t exchange_bytes(const kiln_pass *pass) {
    return 8 * pass->wide.layout.count + 4 * pass->narrow.layout.count;
}

kiln_program_facts kiln_plan_facts(const kiln_plan *plan, int plate) {
    kiln_program_facts facts = {.memory_bytes = plan->region_bytes[KILN_KEPT]};
    for (int p = 0; p < plan->pass_count; p++) {
        const kiln_pass *pass = plan->passes[p];
        if (pass->once) continue;
        facts.passes += pass->kind != KILN_PASS_EXCHANGE;
        facts.plate_passes += touches_plate(plan, pass, plate);
        facts.products += pass->kind == KILN_PASS_PRODUCT;
        facts.exchanges += pass->kind == KILN_PASS_EXCHANGE;
        facts.exchange_bytes += exchange_bytes(pass);
    }
    for (int l = 0; plan->target.gpu && l < plan->launch_count; l++) {
        const kiln_launch *launch = &plan->launches[l];
        facts.launches +=
            !launch->once && (launch->one_block || launch->passes[0]->kind != KILN_PASS_EXCHANGE);
    }
    return facts;
}

static const char *plural(int64_t count) { return count == 1 ? "" : "s"; }

static void describe_loop(const kiln_plan *plan, const kiln_pass *pass, kiln_text *text) {
    kiln_terms *terms = plan->terms;
    if (pass->row == KILN_NO_AXIS)
        kiln_text_add(text, "scalars");
    else
        kiln_text_add(text, "%s over %s", pass->puts ? "commit" : "pass",
                      kiln_axis_name(terms, pass->row));
    if (pass->segments)
        kiln_text_add(text, " sorted by %s", kiln_axis_name(terms, pass->segments->target));
    if (pass->laned.count)
        kiln_text_add(text, ", %d lanes across %s", pass->lanes,
                      kiln_axes_format(terms, pass->laned));
    if (pass->tiles > 1) kiln_text_add(text, " in %d tiles", pass->tiles);
    if (pass->rows_at_once > 1) kiln_text_add(text, ", %d rows at once", pass->rows_at_once);
    int stores = pass->roots.count - pass->accumulator_count;
    kiln_text_add(text, ": %d op%s, %d sum%s, %d store%s", pass->body.count,
                  plural(pass->body.count), pass->accumulator_count,
                  plural(pass->accumulator_count), stores, plural(stores));
}

static void describe_ordered(const kiln_plan *plan, const kiln_pass *pass, kiln_text *text) {
    const kiln_term *term = kiln_ordered_term(pass);
    bool scans = term->op == KILN_OP_SCAN;
    kiln_text_add(text, "%s%s over %s", scans && term->value ? "backward " : "",
                  kiln_ops[term->op].name,
                  kiln_axis_name(plan->terms, scans ? term->axis : term->dims.axes[0]));
    if (pass->units.count)
        kiln_text_add(text, " for each of %s", kiln_axes_format(plan->terms, pass->units));
    if (pass->cooperative) kiln_text_add(text, ", shared by a block");
}

static void describe_reason(const kiln_plan *plan, const kiln_term *need, kiln_text *text) {
    kiln_terms *terms = plan->terms;
    if (need->op == KILN_OP_ALL_REDUCE)
        kiln_text_add(text, "; needs the all-reduce");
    else if (kiln_term_as_product(terms, need, NULL))
        kiln_text_add(text, "; needs a matrix product");
    else if (need->op == KILN_OP_HISTORY)
        kiln_text_add(text, "; needs a scan");
    else if (need->over.count)
        kiln_text_add(text, "; needs a sum over %s",
                      kiln_axes_format(terms, kiln_axes_minus(need->over, need->axes)));
    else if (need->axes.count)
        kiln_text_add(text, "; needs all of %s", kiln_axes_format(terms, need->axes));
    else
        kiln_text_add(text, "; needs a scalar");
}

static void describe_pass(const kiln_plan *plan, const kiln_pass *pass, kiln_text *text) {
    kiln_terms *terms = plan->terms;
    kiln_product p;
    if (pass->kind == KILN_PASS_LOOP) {
        describe_loop(plan, pass, text);
    } else if (pass->kind == KILN_PASS_EXCHANGE) {
        kiln_text_add(text, "all-reduce of %" PRId64 " bytes", exchange_bytes(pass));
    } else if (pass->kind == KILN_PASS_ORDERED) {
        describe_ordered(plan, pass, text);
    } else if (pass->kind == KILN_PASS_FINISH) {
        kiln_text_add(text, "finish %d sum%s", pass->roots.count, plural(pass->roots.count));
    } else if (kiln_term_as_product(terms, pass->roots.items[0], &p)) {
        kiln_text_add(text, "matrix product of %s by %s, over %s", kiln_axis_name(terms, p.m),
                      kiln_axis_name(terms, p.n), kiln_axis_name(terms, p.k));
    } else {
        kiln_text_add(text, "scatter into %s", kiln_axes_format(terms, pass->roots.items[0]->axes));
    }
    if (pass->waits_for) describe_reason(plan, pass->waits_for, text);
}

void kiln_plan_describe(const kiln_plan *plan, kiln_text *text) {
    for (int l = 0, number = 0; l < plan->launch_count; l++) {
        const kiln_launch *launch = &plan->launches[l];
        number += !launch->once;
        for (int p = 0; p < launch->pass_count; p++) {
            if (launch->once)
                kiln_text_add(text, "once  ");
            else if (p)
                kiln_text_add(text, "      ");
            else
                kiln_text_add(text, "%4d  ", number);
            describe_pass(plan, launch->passes[p], text);
            kiln_text_add(text, "\n");
        }
    }
}
