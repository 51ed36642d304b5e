/* Running a model forward for starting points. */
#include "inference/model/init/proposals.h"

#include "inference/runtime/particles.h"
#include "tensor/addends.h"

#include <math.h>
#include <stdlib.h>

static const double least_log_size[] = {[KILN_NEAR_ONE] = -2, [KILN_NEAR_ZERO] = -12};
static const double most_log_size = 2, collapsed_log_size = -18;

/* A value beyond the other bound has no unconstrained form, and so is no proposal. */
static kiln_tensor near_zero(const kiln_site *site, double least) {
    kiln_noise_address at = kiln_site_address(site, kiln_site_shape(site));
    kiln_tensor noise =
        kiln_sub(kiln_mul(2, kiln_noise(KILN_NOISE_UNIFORM, &at, kiln_scalar(0))), 1);
    kiln_tensor size = kiln_exp(kiln_add(least, kiln_mul(most_log_size - least, kiln_abs(noise))));
    kiln_tensor value = kiln_where(kiln_lt(noise, 0), kiln_neg(size), size);
    kiln_tensor low = site->support.low, high = site->support.high;
    if (kiln_given(low)) value = kiln_where(kiln_ge(low, 0), kiln_add(low, size), value);
    if (kiln_given(high)) value = kiln_where(kiln_le(high, 0), kiln_sub(high, size), value);
    return value;
}

static bool is_top_latent(const kiln_site *site) {
    return kiln_site_is_latent(site) && !kiln_constraint_is_discrete(site->support) &&
           !kiln_site_has_latent_prior(site);
}

/* A variable, so that its users can be told from those of an equal constant. */
static void collapse(kiln_site *site, void *context) {
    (void)context;
    if (!is_top_latent(site) || kiln_given(site->value)) return;
    bool positive = kiln_given(site->support.low) && kiln_always_equals(site->support.low, 0);
    kiln_tensor free = kiln_expand(kiln_scalar(positive ? collapsed_log_size : 0),
                                   kiln_unconstrained_shape(site->support, kiln_site_shape(site)));
    const char *name = kiln_graph_format("auto.%s.collapsed", site->name);
    site->value = kiln_constrain(site->support, kiln_variable(name, free));
}

/* Forgets the values of latents that are no part of a hierarchy, such as the noise of the data. */
static void keep_hierarchies(const kiln_trace *prior) {
    kiln_tensor *values = kiln_graph_alloc((prior->count + 1) * sizeof *values);
    bool *used = kiln_graph_alloc((prior->count + 1) * sizeof *used);
    if (!values || !used) return;
    kiln_addends lower = kiln_addends_from(kiln_scalar(0));
    for (int i = 0; i < prior->count; i++) {
        const kiln_site *site = prior->sites[i];
        values[i] = site->value;
        if (kiln_site_is_latent(site) && kiln_site_has_latent_prior(site))
            kiln_addends_add(&lower, kiln_total(site->value));
    }
    kiln_find_uses(kiln_addends_sum(&lower), prior->count, values, used);
    for (int i = 0; i < prior->count; i++)
        if (!used[i]) prior->sites[i]->value = (kiln_tensor){0};
}

/* {0} for none. */
static kiln_tensor value_for(const kiln_site *site, kiln_proposal kind) {
    if (kind == KILN_PRIOR_DRAW || kind == KILN_COLLAPSED ||
        (kind == KILN_TOP_PRIOR_DRAW && !kiln_site_has_latent_prior(site)))
        return site->value;
    bool bounded = kiln_given(site->support.low) && kiln_given(site->support.high);
    bool wanted = kind == KILN_NEAR_ZERO || (kind == KILN_NEAR_ONE && bounded);
    if (!wanted || kiln_constraint_event_rank(site->support) > 0) return (kiln_tensor){0};
    return near_zero(site, least_log_size[kind]);
}

static void draw(const kiln_latent_layout *layout, kiln_proposal kind, int64_t number,
                 int64_t count, double *drawn) {
    const kiln_handler collapser = {.before = collapse};
    kiln_run_spec run = {.model = layout->options->model,
                         .handler = kind == KILN_COLLAPSED ? &collapser : NULL};
    const kiln_trace *prior = kiln_tracer_run(layout->plan->tracer, run);
    if (prior && kind == KILN_COLLAPSED) keep_hierarchies(prior);
    kiln_tensor *tensors = kiln_graph_alloc((layout->count + 1) * sizeof *tensors);
    double **places = kiln_graph_alloc((layout->count + 1) * sizeof *places);
    int wanted = 0;
    for (int i = 0; prior && tensors && places && i < layout->count; i++) {
        const kiln_site *site = kiln_trace_find(prior, layout->spans[i].site);
        kiln_tensor value = site ? value_for(site, kind) : (kiln_tensor){0};
        if (!kiln_given(value)) continue;
        value = layout->unconstrain(site, value);
        if (kiln_shape_count(kiln_shape_of(value)) != layout->spans[i].count) continue;
        tensors[wanted] = count > 1 ? kiln_particles(value, count) : value;
        places[wanted++] = drawn + count * layout->spans[i].first;
    }
    uint64_t seed = kiln_seed_for(layout->options->seed, "start") + (uint64_t)number;
    if (wanted && !kiln_failed())
        kiln_evaluate(wanted, tensors, places, (kiln_point){.seed = seed, .step = layout->step});
}

void kiln_propose(const kiln_latent_layout *layout, kiln_proposal kind, int64_t number,
                  int64_t count, double *points) {
    KILN_SCOPED double *drawn = kiln_failed() ? NULL : kiln_doubles(count * layout->size);
    if (!drawn) return;
    for (int64_t i = 0; i < count * layout->size; i++) drawn[i] = NAN;
    KILN_IN_GRAPH(layout->plan->graph);
    draw(layout, kind, number, count, drawn);
    kiln_error_clear();
    for (const kiln_span *span = layout->spans; span < layout->spans + layout->count; span++)
        for (int64_t i = 0; i < count * span->count; i++) {
            double value = drawn[count * span->first + i];
            if (isfinite(value))
                points[i / span->count * layout->size + span->first + i % span->count] = value;
        }
}
