/* Score-function gradients (Williams, 1992), with two reductions of their variance that keep them
 * unbiased. Each element of a site is charged only the costs that are computed from it (Schulman et
 * al., 2015), and the mean of what it was charged at earlier steps is subtracted. */
#include "distributions/common/vectors.h"
#include "inference/svi/objectives/estimators.h"

/* The share of a baseline that each visit replaces, once it has had that many. */
static const double baseline_rate = 0.1;

/* The costs carry the minibatch's weights, so the score itself must not. */
static kiln_tensor downstream_cost(const kiln_costs *costs, const kiln_site *site) {
    const kiln_dependence *reach = kiln_costs_reach(costs, site);
    kiln_shape batch = kiln_site_batch_shape(site);
    kiln_tensor sum = kiln_scalar(0);
    for (int i = 0; reach && i < costs->count; i++)
        if (reach[i].used)
            sum = kiln_add(sum, kiln_dependence_collect(costs->values[i], &reach[i], batch));
    return kiln_site_label(site, kiln_expand(kiln_cast(kiln_detach(sum), KILN_REAL), batch));
}

static kiln_tensor label_whole_axes(const kiln_site *site, kiln_tensor t) {
    for (int axis = 0; axis < kiln_rank(t); axis++)
        if (site->axes[axis] && kiln_size(t, axis) != 1)
            t = kiln_label(t, axis, site->axes[axis]->id);
    return t;
}

/* A baseline has an element for each row of the site's plates. A step can write the rows of only
 * one minibatch, so it is shared along any other. */
static kiln_tensor baseline_of(kiln_computation *plan, const kiln_site *site, kiln_tensor cost) {
    kiln_parameter rows = {.batch_plate = KILN_NO_PLATE};
    kiln_shape whole = kiln_site_batch_shape(site);
    for (int axis = 0; axis < whole.rank; axis++) {
        const kiln_plate *plate = site->axes[axis];
        if (!plate || plate->batch == plate->size) continue;
        if (rows.batch_plate == KILN_NO_PLATE) {
            rows = (kiln_parameter){.batch_plate = plate->id, .batch_axis = axis};
            whole.sizes[axis] = plate->size;
        } else {
            cost = kiln_unsqueeze(kiln_mean(cost, axis), axis);
            whole.sizes[axis] = 1;
        }
    }
    kiln_tensor variable =
        kiln_computation_add_input(plan, kiln_graph_format("auto.%s.baseline", site->name),
                                   label_whole_axes(site, kiln_expand(kiln_scalar(0), whole)));
    kiln_tensor now = label_whole_axes(site, variable), visits = kiln_add(kiln_step(), 1);
    if (rows.batch_plate != KILN_NO_PLATE) {
        now = kiln_take(now, kiln_plate_rows(rows.batch_plate), rows.batch_axis);
        visits = kiln_plate_visits(rows.batch_plate);
        visits = kiln_append_axes(visits, whole.rank - rows.batch_axis - 1);
    }
    now = kiln_detach(now);
    kiln_tensor share = kiln_maximum(kiln_div(1, visits), baseline_rate);
    kiln_computation_add_update(plan, &rows, variable,
                                kiln_add(now, kiln_mul(share, kiln_sub(cost, now))));
    return now;
}

kiln_tensor kiln_score_surrogate(kiln_costs *costs, kiln_computation *plan, int particles) {
    kiln_tensor surrogate = kiln_total(kiln_scalar(0));
    for (int i = 0; i < costs->sampled_count; i++) {
        const kiln_site *site = costs->sampled[i];
        kiln_tensor cost = downstream_cost(costs, site);
        kiln_tensor mean = particles > 1 ? kiln_mean(kiln_particles(cost, particles), 0) : cost;
        kiln_tensor excess = kiln_sub(cost, baseline_of(plan, site, mean));
        surrogate =
            kiln_add(surrogate, kiln_total(kiln_mul(kiln_slope_only(site->log_prob), excess)));
        /* As a cost, its own density adds a score times a constant, which is noise of mean zero. */
        for (int j = 0; j < costs->count; j++)
            if (costs->sites[j] == site && costs->plain[j])
                costs->values[j] = kiln_detach(costs->values[j]);
    }
    return surrogate;
}
