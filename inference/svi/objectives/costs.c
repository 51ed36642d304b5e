/* Taking the negative ELBO apart, site by site. */
#include "inference/model/enumerate.h"
#include "inference/svi/objectives/estimators.h"
#include "tensor/addends.h"

#include <math.h>

static bool lacks_pathwise_gradient(const kiln_site *site) {
    return kiln_site_is_latent(site) && !site->distribution.density->reparameterized &&
           !kiln_is_data(site->value);
}

bool kiln_site_is_scanned(const kiln_site *site) {
    int depth = 0;
    kiln_one_step(site->value, &depth);
    return depth > 0;
}

void kiln_prepare_guide_draw(kiln_site *site, void *unused) {
    (void)unused;
    if (!lacks_pathwise_gradient(site)) return;
    if (kiln_site_is_scanned(site)) {
        /* The scan has ended, and its later steps have used the draw as it is. */
        if (!kiln_constraint_is_discrete(site->support))
            kiln_fail("site '%s' is inside a scan, where a continuous draw needs a pathwise "
                      "gradient, which %s lacks",
                      site->name, site->distribution.density->family->name);
        return;
    }
    site->value = kiln_detach(site->value);
    int64_t count = site->event_rank ? 0 : kiln_site_value_count(site);
    if (!count) return;
    double low = -INFINITY, high = INFINITY;
    kiln_bounds(kiln_dist_value(site->distribution.density, kiln_choice(site->name, count)), &low,
                &high);
    if (!isfinite(high - low)) return;
    /* A draw is NaN only if an argument is invalid, and then its density still fails the step. */
    kiln_tensor number = kiln_where(kiln_isnan(site->value), low, site->value);
    site->value = kiln_cast(kiln_minimum(kiln_maximum(number, low), high), KILN_INT);
}

static void add_trace(kiln_costs *costs, const kiln_trace *trace, bool negated) {
    kiln_addend *addends = kiln_graph_alloc(((size_t)trace->count + 1) * sizeof *addends);
    int count = addends ? kiln_trace_addends(trace, addends) : 0;
    for (const kiln_addend *each = addends; each < addends + count; each++) {
        costs->values[costs->count] = negated ? kiln_neg(each->weighted) : each->weighted;
        costs->plain[costs->count] = !each->summed;
        costs->sites[costs->count++] = each->site;
    }
}

kiln_costs kiln_costs_of(const kiln_computation *plan) {
    size_t most = (size_t)plan->model->count + (plan->svi->guide ? plan->svi->guide->count : 0) + 1;
    kiln_costs costs = {.values = kiln_graph_alloc(most * sizeof *costs.values),
                        .sites = kiln_graph_alloc(most * sizeof *costs.sites),
                        .plain = kiln_graph_alloc(most * sizeof *costs.plain),
                        .sampled = kiln_graph_alloc(most * sizeof *costs.sampled)};
    if (!costs.values || !costs.sites || !costs.plain || !costs.sampled) return (kiln_costs){0};
    if (plan->svi->guide) add_trace(&costs, plan->svi->guide, false);
    add_trace(&costs, plan->model, true);
    for (int i = 0; plan->svi->guide && i < plan->svi->guide->count; i++)
        if (lacks_pathwise_gradient(plan->svi->guide->sequence[i]))
            costs.sampled[costs.sampled_count++] = plan->svi->guide->sequence[i];
    return costs;
}

kiln_tensor kiln_costs_total(const kiln_costs *costs) {
    kiln_addends total = kiln_addends_from(kiln_total(kiln_scalar(0)));
    for (int i = 0; i < costs->count; i++) kiln_addends_add(&total, kiln_total(costs->values[i]));
    return kiln_addends_sum(&total);
}

kiln_dependence *kiln_costs_reach(const kiln_costs *costs, const kiln_site *site) {
    kiln_dependence *reach = kiln_graph_alloc(((size_t)costs->count + 1) * sizeof *reach);
    if (!reach) return NULL;
    /* Within a scan the rest of the guide uses one step's draw, and not the site's whole value. */
    int depth = 0;
    kiln_find_dependence(kiln_one_step(site->value, &depth), (kiln_tensor_list){0},
                         (kiln_tensor_list){costs->count, costs->values}, reach);
    for (int i = 0; depth && i < costs->count; i++)
        for (int axis = site->rank; axis-- > 0;)
            reach[i].along[axis] = axis >= depth
                                       ? reach[i].along[axis - depth]
                                       : (kiln_axis_dependence){.axis = -1, .mixed_by = "a scan"};
    return kiln_failed() ? NULL : reach;
}
