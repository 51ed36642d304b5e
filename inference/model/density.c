/* Tracing a model with its latents unconstrained. */
#include "inference/model/density.h"

#include "inference/model/angles.h"
#include "inference/model/enumerate.h"
#include "inference/model/implied_bounds.h"
#include "inference/model/latents.h"
#include "inference/runtime/particles.h"
#include "io/data/data.h"
#include "ppl/core/index_faults.h"
#include "tensor/addends.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct latent {
    struct latent *next;
    const char *site, *name;
    kiln_tensor initial;
    kiln_constraint support; /* within the implied bounds */
    bool started;            /* `initial` is a value that was asked for */
} latent;

typedef struct supplier {
    const kiln_data *parameters;
    bool no_jacobian;
    bool finds_start, exact; /* `exact` is as for kiln_density_locate */
    const kiln_data *init;
    latent *latents;
    const kiln_trace *earlier; /* a first run, and the bounds that it implied; or NULL */
    const kiln_constraint *bounds;
} supplier;

/* ---- Tracing ---- */

/* The site as the density's bijection sees it. */
static kiln_site narrowed(const kiln_site *site, const latent *own) {
    kiln_site copy = *site;
    copy.support = own->support;
    return copy;
}

static void choose_start(latent *own, const kiln_site *site, const supplier *all) {
    const kiln_data *init = all->init;
    kiln_tensor given = site->init;
    kiln_shape shape = kiln_site_shape(site);
    if (kiln_data_has(init, site->name))
        given = kiln_given_array(init, "starting value", site->name, shape);
    own->started = kiln_given(given);
    if (!own->started) return;
    if (kiln_constraint_event_rank(site->support) > 0) given = kiln_expand(given, shape);
    kiln_free_start(site->name, site->support, given); /* fails outside the support */
    kiln_site within = narrowed(site, own);
    own->initial = kiln_to_coordinates(&within, kiln_cast(given, KILN_REAL));
    if (!all->exact) own->initial = kiln_finite_start(own->initial);
}

static void supply_latent(kiln_site *site, supplier *all) {
    latent *own = kiln_graph_alloc(sizeof *own);
    if (!own) return;
    *own =
        (latent){all->latents,
                 site->name,
                 kiln_graph_format(all->bounds ? "auto.%s.narrowed" : "auto.%s.free", site->name),
                 kiln_scalar(0),
                 kiln_implied_support(site, all->earlier, all->bounds),
                 false};
    kiln_site within = narrowed(site, own);
    all->latents = own;
    if (all->finds_start) choose_start(own, site, all);
    own->initial = kiln_expand(own->initial, kiln_coordinates_shape(&within));
    kiln_tensor whole = kiln_site_label(site, kiln_variable(own->name, own->initial));
    site->value = kiln_from_coordinates(&within, kiln_latent_batch(site, whole, -1));
}

static void hold_parameter(kiln_site *site, const kiln_data *values) {
    kiln_tensor value = kiln_given_array(values, "value", site->name, kiln_site_shape(site));
    kiln_free_start(site->name, site->constraint, value); /* fails outside the support */
    site->value = value;
}

static void supply(kiln_site *site, void *context) {
    supplier *all = context;
    if (site->kind == KILN_SITE_PARAM && kiln_data_has(all->parameters, site->name))
        hold_parameter(site, all->parameters);
    if (!kiln_site_is_latent(site) || kiln_given(site->value)) return;
    if (kiln_constraint_is_discrete(site->support))
        kiln_fail("site '%s' is a discrete latent that cannot be summed out; observe it, or give "
                  "it a distribution with finitely many values",
                  site->name);
    else
        supply_latent(site, all);
}

static const latent *find_latent(const supplier *all, const char *site) {
    const latent *each = all->latents;
    while (each && strcmp(each->site, site) != 0) each = each->next;
    return each;
}

/* A masked element is no part of the model, and with no density at all it would drift for ever. */
static kiln_tensor log_jacobian(kiln_tracer *tracer, const kiln_site *site, kiln_tensor free,
                                bool left_out) {
    kiln_tensor log_det = kiln_coordinates_log_det(site, free);
    if (left_out) log_det = kiln_expand(kiln_scalar(0), kiln_shape_of(log_det));
    if (!kiln_given(site->mask)) return kiln_total(kiln_site_label(site, log_det));
    kiln_tracer_warn(tracer,
                     "site '%s' is masked, so where the mask is false its unconstrained value is "
                     "given a standard normal; for a latent with no prior, use kiln_flat",
                     site->name);
    kiln_tensor parts[] = {log_det, kiln_mul(-0.5, kiln_square(free))}, total = kiln_scalar(0);
    for (int i = 0; i < 2; i++) {
        kiln_tensor mask = i ? kiln_not(site->mask) : site->mask;
        mask = kiln_append_axes(mask, kiln_rank(parts[i]) - (site->rank - site->event_rank));
        total = kiln_add(total, kiln_total(kiln_site_label(site, kiln_where(mask, parts[i], 0.0))));
    }
    return total;
}

static kiln_tensor at_late_step(kiln_tensor t) {
    kiln_tensor step = kiln_step(), late = kiln_cast(kiln_scalar(KILN_LATE_STEP), KILN_INT);
    return kiln_rewrite(t, 1, &step, &late);
}

/* Adds the latents to the plan, and returns the log density. */
static kiln_tensor trace(kiln_computation *plan, const kiln_run_options *options, supplier *all) {
    if (kiln_computation_begin(plan, options, false, false) != KILN_OK) return (kiln_tensor){0};
    kiln_handler handler = {.before = supply, .context = all};
    kiln_run_spec run = {.model = options->model, .handler = &handler};
    all->earlier = plan->model = kiln_run_enumerating(plan->tracer, run);
    all->bounds = plan->model ? kiln_implied_bounds(plan->model) : NULL;
    if (all->bounds) plan->model = kiln_run_enumerating(plan->tracer, run);
    if (!plan->model) return (kiln_tensor){0};
    kiln_addends density = kiln_addends_from(kiln_trace_log_joint(plan->model));
    for (int i = 0; i < plan->model->count; i++) {
        const kiln_site *site = plan->model->sites[i];
        const latent *own = find_latent(all, site->name);
        if (!own || kiln_shape_count(kiln_shape_of(own->initial)) == 0) continue;
        kiln_tensor free =
            kiln_site_label(site, kiln_computation_add_input(plan, own->name, own->initial));
        kiln_site within = narrowed(site, own);
        kiln_addends_add(&density, log_jacobian(plan->tracer, &within, free, all->no_jacobian));
        plan->inputs[plan->input_count - 1].name = site->name;
    }
    return kiln_addends_sum(&density);
}

/* ---- The two programs ---- */

static void warn_of_parameters(kiln_computation *plan, const kiln_data *values) {
    for (const kiln_parameter *each = plan->tracer->parameters; each; each = each->next)
        if (!kiln_data_has(values, each->name))
            kiln_tracer_warn(plan->tracer,
                             "parameter '%s' has no prior, so it is held at its initial value; "
                             "make it a latent, or start from a fit",
                             each->name);
}

void kiln_density_add_outputs(kiln_computation *plan, kiln_tensor log_density) {
    log_density = at_late_step(log_density);
    kiln_computation_add_output(plan, (kiln_output){.name = "log density"}, log_density);
    kiln_addends labelled = kiln_addends_from(log_density);
    for (int i = 0; i < plan->input_count; i++) {
        kiln_named_variable own = plan->inputs[i];
        const kiln_site *site = kiln_trace_find(plan->model, own.name);
        kiln_tensor gradient = kiln_site_label(site, kiln_grad(log_density, own.variable));
        kiln_computation_add_output(plan, (kiln_output){own.name, site}, gradient);
        /* Equal labels make a worker's share of the two the same. */
        kiln_addends_add(&labelled, kiln_total(kiln_mul(own.variable, gradient)));
    }
    plan->labelled = kiln_addends_sum(&labelled);
}

static kiln_status build_density(kiln_computation *plan, const kiln_job *job, bool jacobian) {
    supplier all = {.parameters = job->request, .no_jacobian = !jacobian};
    kiln_tensor density = trace(plan, &job->options, &all);
    if (kiln_failed()) return KILN_FAILED;
    warn_of_parameters(plan, job->request);
    kiln_density_add_outputs(plan, density);
    return kiln_status_now();
}

static kiln_status build_gradient(kiln_computation *plan, const kiln_job *job) {
    return build_density(plan, job, true);
}

kiln_status kiln_density_build_without_jacobian(kiln_computation *plan, const kiln_job *job) {
    return build_density(plan, job, false);
}

static kiln_status build_sites(kiln_computation *plan, const kiln_job *job) {
    plan->labelled =
        at_late_step(trace(plan, &job->options, &(supplier){.parameters = job->request}));
    for (int i = 0; !kiln_failed() && i < plan->model->count; i++) {
        const kiln_site *site = plan->model->sites[i];
        if (site->kind == KILN_SITE_DETERMINISTIC || kiln_site_is_latent(site))
            kiln_computation_add_output(plan, (kiln_output){site->name, site},
                                        at_late_step(kiln_site_recorded_value(plan->tracer, site)));
    }
    return kiln_status_now();
}

kiln_status kiln_density_start(kiln_density *density, const kiln_density_spec *spec) {
    density->job = (kiln_job){.options = spec->options,
                              .build = spec->build ? spec->build : build_gradient,
                              .request = spec->values,
                              .warnings = spec->warnings,
                              .rearrange = spec->chains ? kiln_density_place : NULL,
                              .rearrange_context = spec};
    if (kiln_job_start(&density->job) != KILN_OK ||
        kiln_evaluator_open(&density->gradient, &density->job) != KILN_OK)
        return KILN_FAILED;
    density->dimension = density->gradient.input_size;
    return KILN_OK;
}

static void finish_sites(kiln_density *density) {
    kiln_evaluator_close(&density->sites);
    kiln_job_finish(&density->sites_job);
}

kiln_status kiln_density_start_sites(kiln_density *density) {
    if (density->sites.job) return KILN_OK;
    kiln_job *parent = &density->job, *job = &density->sites_job;
    *job = (kiln_job){.options = parent->options,
                      .build = build_sites,
                      .request = parent->request,
                      .warnings = parent->warnings,
                      .parent = parent,
                      .inherits = KILN_INHERIT_NOTHING};
    if (kiln_job_start(job) == KILN_OK && kiln_evaluator_open(&density->sites, job) == KILN_OK) {
        if (density->sites.input_size == density->dimension) return KILN_OK;
        kiln_fail("the latents differ between two runs of the model, which must be alike");
    }
    finish_sites(density);
    return KILN_FAILED;
}

void kiln_density_finish(kiln_density *density) {
    finish_sites(density);
    kiln_evaluator_close(&density->gradient);
    kiln_job_finish(&density->job);
}

/* ---- Positions ---- */

kiln_status kiln_density_lay_out(const kiln_density *density, kiln_latent_layout *layout) {
    const kiln_computation *plan = &density->job.first;
    KILN_IN_GRAPH(plan->graph);
    kiln_span *spans = kiln_graph_alloc((plan->input_count + 1) * sizeof *spans);
    *layout = (kiln_latent_layout){plan,
                                   &density->job.options,
                                   spans,
                                   plan->input_count,
                                   .step = KILN_LATE_STEP,
                                   .unconstrain = kiln_to_coordinates};
    for (int i = 0; spans && i < plan->input_count; i++) {
        kiln_named_variable own = plan->inputs[i];
        spans[i] = (kiln_span){own.name, own.variable, layout->size,
                               kiln_shape_count(kiln_shape_of(own.variable))};
        layout->size += spans[i].count;
    }
    return kiln_status_now();
}

static void evaluate_start(const kiln_density *density, const kiln_data *values, bool exact,
                           double *position) {
    kiln_computation plan = {.graph = kiln_graph_current()};
    supplier all = {
        .parameters = density->job.request, .finds_start = true, .exact = exact, .init = values};
    trace(&plan, &density->job.options, &all);
    if (kiln_failed()) return;
    const double *end = position + density->dimension;
    for (int i = 0; i < plan.input_count && !kiln_failed(); i++) {
        kiln_named_variable own = plan.inputs[i];
        int64_t count = kiln_shape_count(kiln_shape_of(own.variable));
        if (count > end - position)
            kiln_fail("site '%s' differs between two runs of the model, which must be alike",
                      own.name);
        else if (find_latent(&all, own.name)->started)
            kiln_evaluate(1, &own.variable, &position, (kiln_point){0});
        else
            for (int64_t at = 0; at < count; at++) position[at] = NAN;
        position += count;
    }
}

kiln_status kiln_density_locate(const kiln_density *density, const kiln_data *values, bool exact,
                                double *position) {
    kiln_graph *graph = kiln_graph_create();
    if (!graph) return KILN_FAILED;
    KILN_IN_GRAPH(graph);
    evaluate_start(density, values, exact, position);
    kiln_graph_destroy(graph);
    return kiln_status_now();
}

static bool explain_gradient(const kiln_computation *plan, kiln_point point, kiln_text *why) {
    for (int i = 1; i < plan->output_count && !kiln_failed(); i++) {
        kiln_tensor faults = kiln_total(kiln_poison(plan->output_tensors[i]));
        double found = 0, *into = &found;
        if (kiln_evaluate(1, &faults, &into, point) != KILN_OK || found == 0) continue;
        kiln_text_add(why, "the gradient for site '%s' is not finite", plan->outputs[i].name);
        return true;
    }
    return false;
}

kiln_status kiln_density_explain(const kiln_density *density, const double *position) {
    const kiln_computation *plan = &density->job.first;
    KILN_SCOPED kiln_binding *bindings =
        kiln_calloc((size_t)plan->input_count + 1, sizeof *bindings);
    if (!bindings) return KILN_FAILED;
    for (int i = 0; i < plan->input_count; i++)
        bindings[i] =
            (kiln_binding){plan->inputs[i].variable, position + density->gradient.input_offsets[i]};
    kiln_point point = {density->job.options.seed, KILN_LATE_STEP, bindings, plan->input_count};
    KILN_SCOPED_TEXT why = {0};
    KILN_IN_GRAPH(plan->graph);
    if (!kiln_trace_diagnose(plan->model, point, 1, &why) && !explain_gradient(plan, point, &why))
        kiln_text_add(&why, "the log density overflows float%d", density->job.options.precision);
    return kiln_fail("%s", kiln_text_string(&why));
}
