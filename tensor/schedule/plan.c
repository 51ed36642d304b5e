/* The order of the compiler's stages for a machine, and the facts of the result. */
#include "tensor/schedule/plan.h"

#include "tensor/schedule/paired.h"
#include "tensor/terms/products.h"

#include <math.h>

void kiln_plan_build(kiln_plan *plan, kiln_step_graph *graph, kiln_machine machine,
                     int64_t seed_key) {
    *plan = (kiln_plan){
        .compiler = {
            .graph = graph, .terms = &graph->terms, .machine = machine, .seed_key = seed_key}};
    kiln_rewrite_step(&plan->compiler);
    kiln_choose_layouts(&plan->compiler);
    kiln_form_passes(plan);
    kiln_pair_products(plan);
    kiln_add_epilogues(plan);
    kiln_gather_windows_again(plan);
    kiln_form_launches(plan);
    kiln_place_buffers(plan);
}

static bool touches_plate(kiln_terms *terms, const kiln_pass *pass, int plate) {
    for (int i = 0; plate != KILN_NO_PLATE && !pass->puts && i < pass->body.terms.count; i++) {
        kiln_axes domain = kiln_term_domain(terms, pass->body.terms.items[i]);
        for (int j = 0; j < domain.count; j++)
            if (terms->axes[domain.ids[j]].label == plate) return true;
    }
    return false;
}

/* A scan's steps come one after another, so it is as wide as its histories at one step. */
static void add_kernel_facts(const kiln_plan *plan, const kiln_kernel *k,
                             kiln_program_facts *facts) {
    kiln_terms *terms = plan->compiler.terms;
    double widest = 1, most = (double)plan->compiler.machine.cores * KILN_BUSY_THREADS;
    for (int i = 0; i < k->body.terms.count; i++) {
        const kiln_term *term = k->body.terms.items[i];
        kiln_axes domain = kiln_axes_minus(kiln_term_domain(terms, term), k->body.fixed);
        bool in_order = term->open.count || k->body.stores.items[0]->op == KILN_OP_HISTORY;
        if (!in_order) widest = fmax(widest, kiln_axes_volume(terms, domain));
        if (!in_order && kiln_library_takes(&plan->compiler.machine, terms, term))
            facts->missed_products++;
    }
    if (k->local_bytes + k->scratch_bytes > facts->local_bytes && k->on_gpu)
        facts->local_bytes = k->local_bytes + k->scratch_bytes / k->spread.lanes;
    double threads = (double)k->blocks * k->spread.tiles * k->threads;
    facts->idle_grids += k->on_gpu && widest >= 16 * most && threads < most / 8;
}

int kiln_launches_in_step(const kiln_plan *plan) {
    int count = 0;
    for (int l = 0; l < plan->launch_count; l++) {
        const kiln_launch *launch = &plan->launches[l];
        if (!launch->once && (launch->generated || launch->passes[0]->kind != KILN_PASS_EXCHANGE))
            count += launch->scan ? (int)plan->compiler.terms->axes[launch->scan->axis].size : 1;
    }
    return count;
}

static int sharded_table(const kiln_terms *terms, int plate) {
    for (int axis = 0; axis < terms->axis_count; axis++)
        if (terms->axes[axis].sharded && terms->axes[axis].label != plate)
            return terms->axes[axis].label;
    return KILN_NO_PLATE;
}

kiln_program_facts kiln_plan_facts(const kiln_plan *plan, int plate) {
    kiln_program_facts facts = {.memory_bytes = plan->region_bytes[KILN_KEPT],
                                .binding_bytes = plan->region_bytes[KILN_BINDING],
                                .sharded_table = sharded_table(plan->compiler.terms, plate),
                                .visited_tables = plan->compiler.graph->visited_tables,
                                .window_steps = plan->compiler.graph->stream.steps};
    for (int p = 0; p < plan->pass_count; p++) {
        const kiln_pass *pass = plan->passes[p];
        if (pass->body.once) continue;
        facts.passes += pass->kind != KILN_PASS_EXCHANGE;
        facts.plate_passes += touches_plate(plan->compiler.terms, pass, plate);
        facts.products += pass->kind == KILN_PASS_PRODUCT;
        facts.exchanges += pass->kind == KILN_PASS_EXCHANGE;
        facts.exchange_bytes += kiln_buffer_bytes(&pass->wide) + kiln_buffer_bytes(&pass->narrow);
        if (pass->kernel) add_kernel_facts(plan, pass->kernel, &facts);
    }
    if (plan->compiler.machine.gpu) facts.launches = kiln_launches_in_step(plan);
    return facts;
}
