/* Building the negative ELBO, and checking that a handwritten guide fits its model. */
#include "inference/elbo.h"

#include "inference/autoguide.h"
#include "inference/latents.h"
#include "io/data.h"

#include <string.h>

/* ---- Handwritten guides ---- */

static void check_guide_site(const kiln_site *site, const kiln_trace *model) {
    const char *family = site->distribution.density->family->name;
    const kiln_site *twin = kiln_trace_find(model, site->name);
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
    else if (!site->distribution.density->reparameterized)
        kiln_fail("the guide's site '%s' is %s, whose draws have no pathwise gradient; sum the "
                  "latent out with kiln_logsumexp and kiln_factor",
                  site->name, family);
    else if (kiln_constraint_is_discrete(twin->support))
        kiln_fail("site '%s' is discrete in the model, but continuous in the guide", site->name);
}

static void require_value(kiln_site *site, void *context) {
    (void)context;
    if (kiln_site_is_latent(site) && !kiln_given(site->value))
        kiln_fail("the model's latent site '%s' is not in the guide; sample it there too",
                  site->name);
}

static kiln_status trace_pair(kiln_plan *plan, const kiln_svi_options *options) {
    plan->guide = kiln_tracer_run(plan->tracer, (kiln_run_spec){.model = options->guide});
    if (!plan->guide) {
        kiln_error_prepend("in the guide: ");
        return KILN_FAILED;
    }
    kiln_handler handler = {.before = require_value};
    plan->model = kiln_tracer_run(
        plan->tracer,
        (kiln_run_spec){.model = options->model, .replay = plan->guide, .handler = &handler});
    for (int i = 0; plan->model && i < plan->guide->count; i++)
        if (plan->guide->sites[i]->kind == KILN_SITE_SAMPLE)
            check_guide_site(plan->guide->sites[i], plan->model);
    return kiln_status_now();
}

/* ---- The parameters that model and guide declare ---- */

static void add_declared_parameter(kiln_plan *plan, const kiln_parameter *parameter,
                                   const kiln_data *init) {
    const char *name = parameter->name;
    if (strncmp(name, "auto.", 5) == 0 || strncmp(name, "adam.", 5) == 0)
        kiln_fail("parameter '%s' needs another name: those that begin with '%.5s' are Kiln's",
                  name, name);
    kiln_trained *trained = kiln_plan_add_parameter(plan, parameter);
    if (!trained || !kiln_data_has(init, name)) return;
    kiln_shape shape = kiln_shape_of(parameter->constrained);
    trained->start = kiln_free_start(name, parameter->constraint,
                                     kiln_given_array(init, "starting value", name, shape));
}

static void check_init_names(const kiln_plan *plan, const kiln_data *init) {
    for (int64_t i = 0; i < kiln_data_count(init); i++) {
        const char *name = kiln_data_name(kiln_data_at(init, i));
        const kiln_site *site = kiln_trace_find(plan->model, name);
        bool latent = site && kiln_site_is_latent(site);
        if (kiln_tracer_parameter(plan->tracer, name) || (latent && plan->automatic)) continue;
        kiln_fail("there is a starting value for '%s', %s", name,
                  latent ? "but a handwritten guide starts from its parameters; name those"
                         : "which is neither a latent nor a parameter");
    }
}

kiln_tensor kiln_elbo_loss(kiln_plan *plan, const kiln_svi_options *options, kiln_elbo_spec spec) {
    if (kiln_plan_begin(plan, options, spec.subsample, false) != KILN_OK) return (kiln_tensor){0};
    kiln_status traced = options->guide ? trace_pair(plan, options)
                                        : kiln_autoguide_trace(plan, options, spec.whitened);
    if (traced != KILN_OK) return (kiln_tensor){0};
    for (const kiln_parameter *each = plan->tracer->parameters; each; each = each->next)
        add_declared_parameter(plan, each, options->init);
    check_init_names(plan, options->init);

    kiln_tensor log_guide = plan->guide ? kiln_trace_log_joint(plan->guide)
                                        : kiln_autoguide_log_density(plan->automatic);
    kiln_tensor loss = kiln_sub(log_guide, kiln_trace_log_joint(plan->model));
    if (spec.particles > 1)
        loss = kiln_mul(kiln_total(kiln_particles(loss, spec.particles)), 1.0 / spec.particles);
    return kiln_failed() ? (kiln_tensor){0} : loss;
}
