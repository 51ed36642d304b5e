/* Building the negative ELBO, and checking that a handwritten guide fits its model. */
#include "inference/svi/objectives/elbo.h"

#include "inference/model/enumerate.h"
#include "inference/model/latents.h"
#include "inference/svi/guides/multilevel/multilevel.h"
#include "inference/svi/objectives/estimators.h"
#include "inference/svi/optimizers/optimizer.h"
#include "io/data/data.h"

#include <string.h>

/* ---- Handwritten guides ---- */

static void check_guide_site(const kiln_site *site, const kiln_trace *model) {
    const char *family = site->distribution.density->family->name;
    const kiln_site *twin = kiln_trace_find(model, site->name);
    bool discrete = kiln_constraint_is_discrete(site->support),
         is_point = kiln_is_data(site->value);
    if (site->observed)
        kiln_fail("the guide observes site '%s', but only a model may", site->name);
    else if (!twin || twin->kind != KILN_SITE_SAMPLE)
        kiln_fail("the guide samples site '%s', which the model does not; check its name",
                  site->name);
    else if (twin->observed)
        kiln_fail("the guide samples site '%s', which the model observes; take it out of the guide",
                  site->name);
    else if (!kiln_site_can_draw(site) || site->constraint.type)
        kiln_fail("the guide's site '%s' (%s%s) has no normalised density; choose a proper "
                  "distribution on the latent's support",
                  site->name, family, site->constraint.type ? ", with .constraint" : "");
    else if (kiln_constraint_is_discrete(twin->support) != discrete && !is_point)
        kiln_fail("site '%s' is %s in the model, but %s in the guide", site->name,
                  discrete ? "continuous" : "discrete", discrete ? "discrete" : "continuous");
}

static void require_value(kiln_site *site, void *context) {
    (void)context;
    if (kiln_site_is_latent(site) && !kiln_given(site->value))
        kiln_fail("the model's latent site '%s' is not in the guide; sample it there too",
                  site->name);
}

static kiln_status trace_pair(kiln_computation *plan, const kiln_svi_options *options) {
    kiln_handler preparer = {.after = kiln_prepare_guide_draw};
    plan->svi->guide = kiln_tracer_run(
        plan->tracer, (kiln_run_spec){.model = options->guide, .handler = &preparer});
    if (!plan->svi->guide) {
        kiln_error_prepend("in the guide: ");
        return KILN_FAILED;
    }
    kiln_handler handler = {.before = require_value};
    plan->model = kiln_run_enumerating(
        plan->tracer,
        (kiln_run_spec){.model = options->model, .replay = plan->svi->guide, .handler = &handler});
    for (int i = 0; plan->model && i < plan->svi->guide->count; i++)
        if (plan->svi->guide->sites[i]->kind == KILN_SITE_SAMPLE)
            check_guide_site(plan->svi->guide->sites[i], plan->model);
    return kiln_status_now();
}

/* ---- The parameters that model and guide declare ---- */

static void add_declared_parameter(kiln_computation *plan, const kiln_parameter *parameter,
                                   const kiln_data *init) {
    const char *name = parameter->name;
    if (strncmp(name, "auto.", 5) == 0 || strncmp(name, "adam.", 5) == 0)
        kiln_fail("parameter '%s' needs another name: those that begin with '%.5s' are Kiln's",
                  name, name);
    kiln_trained *trained = kiln_computation_add_parameter(plan, parameter);
    if (!trained || !kiln_data_has(init, name)) return;
    kiln_shape shape = kiln_shape_of(parameter->constrained);
    trained->start = kiln_free_start(name, parameter->constraint,
                                     kiln_given_array(init, "starting value", name, shape));
}

static void check_init_names(const kiln_computation *plan, const kiln_data *init) {
    for (int64_t i = 0; i < kiln_data_count(init); i++) {
        const char *name = kiln_data_name(kiln_data_at(init, i));
        const kiln_site *site = kiln_trace_find(plan->model, name);
        bool latent = site && kiln_site_is_latent(site);
        if (kiln_tracer_parameter(plan->tracer, name) || (latent && plan->svi->automatic)) continue;
        kiln_fail("there is a starting value for '%s', %s", name,
                  latent ? "but a handwritten guide starts from its parameters; name those"
                         : "which is neither a latent nor a parameter");
    }
}

/* ---- The loss ---- */

static kiln_tensor log_ratio(const kiln_computation *plan) {
    kiln_tensor log_guide = plan->svi->guide ? kiln_trace_log_joint(plan->svi->guide)
                                             : kiln_autoguide_log_density(plan->svi->automatic);
    return kiln_sub(log_guide, kiln_trace_log_joint(plan->model));
}

static kiln_tensor mean_of_particles(kiln_tensor loss, int particles) {
    if (particles <= 1) return loss;
    return kiln_mul(kiln_total(kiln_particles(loss, particles)), 1.0 / particles);
}

/* An automatic guide's draws all have pathwise gradients, and sticking the landing does more for
 * their variance than an analytic KL would. */
static kiln_tensor training_loss(kiln_computation *plan, const kiln_svi_options *options,
                                 int particles) {
    if (options->importance_samples)
        return kiln_importance_loss(plan, options->importance_samples, particles);
    if (kiln_multilevel_of(plan))
        return kiln_multilevel_loss(kiln_multilevel_of(plan), log_ratio(plan));
    if (!plan->svi->guide) return mean_of_particles(log_ratio(plan), particles);
    kiln_costs costs = kiln_costs_of(plan);
    if (strcmp(options->objective, KILN_SAMPLED_ELBO) != 0) {
        kiln_use_analytic_kl(&costs, plan);
        kiln_enumerate_guide(&costs, plan);
    }
    kiln_tensor surrogate = kiln_score_surrogate(&costs, plan, particles);
    return mean_of_particles(kiln_add(kiln_costs_total(&costs), surrogate), particles);
}

kiln_status kiln_objective_validate(kiln_svi_options *options) {
    enum { USUAL_SAMPLES = 8, MOST_SAMPLES = 1024 };
    static const char *const names[] = {"elbo", KILN_SAMPLED_ELBO, "importance-weighted"};
    int samples = options->importance_samples, at = samples ? 2 : 0;
    if (options->objective)
        for (at = 0; at < 3 && strcmp(options->objective, names[at]) != 0;) at++;
    if (at == 3)
        return kiln_fail("there is no objective '%s'; choose %s, %s or %s", options->objective,
                         names[0], names[1], names[2]);
    options->objective = names[at]; /* the caller's string need not last */
    if (at != 2 && samples)
        return kiln_fail("only the importance-weighted objective takes importance samples, not %s",
                         names[at]);
    if (samples < 0 || samples == 1 || samples > MOST_SAMPLES)
        return kiln_fail("the number of importance samples is %d, but must be from 2 to %d",
                         samples, MOST_SAMPLES);
    if (at == 2 && !samples) options->importance_samples = USUAL_SAMPLES;
    return KILN_OK;
}

kiln_tensor kiln_elbo_loss(kiln_computation *plan, const kiln_job *job, kiln_elbo_spec spec) {
    const kiln_svi_options *options = job->settings;
    if (!kiln_svi_step_of(plan)) return (kiln_tensor){0};
    if (job->parent) plan->svi->declared_supports = job->parent->first.svi->declared_supports;
    plan->svi->default_steps = kiln_optimizer_kind_of(options) == KILN_WHITENED_ADAM &&
                               !options->importance_samples &&
                               options->sparse_updates != KILN_ALWAYS;
    if (kiln_computation_begin(plan, &job->options, spec.subsample, false) != KILN_OK)
        return (kiln_tensor){0};
    kiln_status traced = options->guide ? trace_pair(plan, options)
                                        : kiln_autoguide_trace(plan, options, spec.whitened);
    if (traced != KILN_OK) return (kiln_tensor){0};
    for (const kiln_parameter *each = plan->tracer->parameters; each; each = each->next)
        add_declared_parameter(plan, each, options->init);
    check_init_names(plan, options->init);

    kiln_tensor loss = spec.subsample ? training_loss(plan, options, spec.particles)
                                      : mean_of_particles(log_ratio(plan), spec.particles);
    return kiln_failed() ? (kiln_tensor){0} : loss;
}
