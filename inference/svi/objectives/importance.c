/* The importance-weighted bound (Burda, Grosse and Salakhutdinov, 2016): the logarithm of the mean
 * of p / q over several draws. Where the rows of a plate share no latent, each gets a bound of its
 * own, which is far tighter and allows minibatches. Draws without a pathwise gradient get a score,
 * whose baseline is the bound from the other draws (Mnih and Rezende, 2016). */
#include "distributions/common/vectors.h"
#include "inference/svi/guides/autoguide.h"
#include "inference/svi/objectives/estimators.h"

#include <math.h>

/* One draw, in parts that have an element for each row of a plate, or are scalars. */
typedef struct ratios {
    kiln_tensor cost;    /* log q - log p */
    kiln_tensor score;   /* log q of the sampled sites, or {0} */
    kiln_tensor weights; /* of the minibatch */
    kiln_tensor rest;    /* a scalar: the costs that no draw affects */
} ratios;

static int axis_of(const kiln_site *site, const kiln_plate *plate) {
    for (int axis = 0; axis < site->rank; axis++)
        if (site->axes[axis] == plate) return axis;
    return -1;
}

static kiln_tensor row_sums(kiln_tensor t, const kiln_site *site, const kiln_plate *plate) {
    kiln_dependence reach = {.used = true, .along = {{.axis = axis_of(site, plate)}}};
    return kiln_label(kiln_dependence_collect(t, &reach, (kiln_shape){1, {plate->batch}}), 0,
                      plate->id);
}

/* Whether every draw of the guide belongs to a row of the plate, and affects the costs of that row
 * alone. Marks the costs that draws affect. */
static bool separates(const kiln_plate *plate, const kiln_trace *guide, const kiln_costs *costs,
                      bool *affected) {
    for (int i = 0; i < guide->count; i++) {
        const kiln_site *site = guide->sites[i];
        if (!kiln_site_is_latent(site)) continue;
        int axis = axis_of(site, plate);
        const kiln_dependence *reach = axis < 0 ? NULL : kiln_costs_reach(costs, site);
        if (!reach) return false;
        for (int j = 0; j < costs->count; j++) {
            if (!reach[j].used) continue;
            const kiln_axis_dependence *thread = &reach[j].along[axis];
            int own = axis_of(costs->sites[j], plate);
            if (own < 0 || (plate->batch > 1 && thread->axis != own) || kiln_given(thread->index))
                return false;
            affected[j] = true;
        }
    }
    return true;
}

static bool is_subsampled(const kiln_plate *plate) { return plate && plate->batch < plate->size; }

static void refuse_minibatches(const kiln_site *site, const kiln_plate *but) {
    for (int axis = 0; axis < site->rank; axis++)
        if (is_subsampled(site->axes[axis]) && site->axes[axis] != but)
            kiln_fail(
                "a minibatch of plate '%s' would bias the importance-weighted bound, unless a "
                "handwritten guide draws every latent inside that plate, for its own row; "
                "remove the plate's .batch, or use the ELBO",
                site->axes[axis]->name);
}

static ratios by_rows(const kiln_plate *plate, const kiln_costs *costs, const bool *affected) {
    ratios r = {.cost = kiln_scalar(0),
                .weights = kiln_plate_weights(plate->id),
                .rest = kiln_total(kiln_scalar(0))};
    for (int i = 0; i < costs->count; i++) {
        if (affected[i]) {
            refuse_minibatches(costs->sites[i], plate);
            r.cost = kiln_add(r.cost, row_sums(costs->values[i], costs->sites[i], plate));
        } else {
            r.rest = kiln_add(r.rest, kiln_total(costs->values[i]));
        }
    }
    r.cost = kiln_div(r.cost, r.weights);
    for (int i = 0; i < costs->sampled_count; i++) {
        kiln_tensor own = row_sums(costs->sampled[i]->log_prob, costs->sampled[i], plate);
        r.score = i ? kiln_add(r.score, own) : own;
    }
    return r;
}

static ratios as_a_whole(const kiln_computation *plan, const kiln_costs *costs) {
    ratios r = {.cost = kiln_costs_total(costs), .weights = kiln_scalar(1), .rest = kiln_scalar(0)};
    for (int i = 0; i < costs->count; i++) refuse_minibatches(costs->sites[i], NULL);
    if (plan->svi->automatic)
        r.cost = kiln_add(r.cost, kiln_autoguide_log_density(plan->svi->automatic),
                          kiln_autoguide_score(plan->svi->automatic));
    for (int i = 0; i < costs->sampled_count; i++) {
        kiln_tensor own = kiln_total(costs->sampled[i]->log_prob);
        r.score = i ? kiln_add(r.score, own) : own;
    }
    return r;
}

/* By the rows of a subsampled plate if they separate, else of the largest plate whose rows do. */
static ratios ratios_of(const kiln_computation *plan, const kiln_costs *costs) {
    const kiln_plate *best = NULL;
    const bool *best_affected = NULL;
    for (const kiln_declared_plate *each = plan->tracer->plates; each && plan->svi->guide;
         each = each->next) {
        const kiln_plate *plate = &each->plate;
        if (is_subsampled(best) || (best && !is_subsampled(plate) && plate->size <= best->size))
            continue;
        bool *affected = kiln_graph_alloc(((size_t)costs->count + 1) * sizeof *affected);
        if (!affected || !separates(plate, plan->svi->guide, costs, affected)) continue;
        best = plate;
        best_affected = affected;
    }
    return best ? by_rows(best, costs, best_affected) : as_a_whole(plan, costs);
}

/* With the samples along a new first axis, and the particles along a second if there are several.
 */
static kiln_tensor repeated(kiln_tensor t, int samples, int particles) {
    t = kiln_particles(t, (int64_t)samples * particles);
    if (particles == 1) return t;
    const int64_t sizes[] = {samples, particles, kiln_size(t, -1)};
    return kiln_reshape_of(t, kiln_rank(t) + 1, sizes);
}

/* For each sample, the loss from all the others. */
static kiln_tensor left_out(kiln_tensor log_ratios, int samples) {
    kiln_tensor same = kiln_eq(kiln_unsqueeze(kiln_arange(samples), 1), kiln_arange(samples));
    for (int axis = 1; axis < kiln_rank(log_ratios); axis++) same = kiln_unsqueeze(same, -1);
    return kiln_sub(log(samples - 1), kiln_logsumexp(kiln_where(same, -INFINITY, log_ratios), 1));
}

kiln_tensor kiln_importance_loss(const kiln_computation *plan, int samples, int particles) {
    for (int i = 0; i < plan->model->count; i++) {
        const kiln_site *site = plan->model->sites[i];
        const kiln_site *twin =
            plan->svi->guide ? kiln_trace_find(plan->svi->guide, site->name) : NULL;
        if (twin && kiln_site_is_latent(twin) && !kiln_always_equals(twin->scale, 1))
            kiln_fail(
                "the guide's site '%s' is inside KILN_SCALE, so its ratios are not importance "
                "weights; remove the scale, or use the ELBO",
                site->name);
    }
    kiln_costs costs = kiln_costs_of(plan);
    ratios r = ratios_of(plan, &costs);
    if (kiln_failed()) return (kiln_tensor){0};
    kiln_tensor log_ratios = kiln_neg(repeated(r.cost, samples, particles));
    kiln_tensor loss = kiln_sub(log(samples), kiln_logsumexp(log_ratios, 0));
    if (kiln_given(r.score)) {
        kiln_tensor baseline = left_out(log_ratios, samples);
        baseline = kiln_where(kiln_lt(baseline, INFINITY), baseline, 0.0);
        kiln_tensor score = kiln_slope_only(repeated(r.score, samples, particles));
        loss = kiln_add(loss, kiln_sum(kiln_mul(score, kiln_detach(kiln_sub(loss, baseline))), 0));
    }
    return kiln_add(kiln_mul(kiln_total(kiln_mul(r.weights, loss)), 1.0 / particles), r.rest);
}
