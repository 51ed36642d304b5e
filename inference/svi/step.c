/* Building the program of one step: the loss, the optimizer's updates and those of kiln_state. */
#include "inference/svi/fit.h"

#include "inference/svi/guides/multilevel/multilevel.h"
#include "inference/svi/objectives/elbo.h"
#include "inference/svi/optimizers/optimizer.h"
#include "ppl/core/state.h"
#include "tensor/lookups.h"

/* State commits with the parameters, and takes the mean of what the particles ask for. */
static void update_state(kiln_computation *plan, int particles) {
    for (const kiln_parameter *each = plan->tracer->parameters; each; each = each->next) {
        kiln_tensor value = kiln_state_after(plan->model, each);
        if (!kiln_given(value)) continue;
        if (particles > 1) value = kiln_mean(kiln_particles(value, particles), 0);
        kiln_computation_add_update(plan, each, each->variable, value);
        plan->check = kiln_add(plan->check, kiln_total(kiln_poison(value)));
    }
}

/* Minibatches multiply the noise of a gradient by sqrt(size / batch). For a guide's scales that
 * part is odd in the draw, so a second, mirrored draw on the same rows cancels it. */
static kiln_tensor objective(kiln_computation *plan, const kiln_job *job, bool whitened) {
    const kiln_svi_options *options = job->settings;
    kiln_tensor loss = kiln_elbo_loss(
        plan, job,
        (kiln_elbo_spec){.subsample = true, .whitened = whitened, .particles = options->particles});
    if (kiln_failed() || kiln_optimizer_kind_of(options) == KILN_STANDARD_OPTIMIZER ||
        !plan->svi->automatic || kiln_multilevel_of(plan) || kiln_computation_epoch(plan) == 1)
        return loss;
    return kiln_mul(0.5, kiln_add(loss, kiln_autoguide_mirror(plan->svi->automatic, loss)));
}

/* Unasked, only where the table is most of a step's work. The choice is the same on every device,
 * since it changes the losses. */
static const kiln_lookup *sparse_tables(const kiln_computation *plan,
                                        const kiln_svi_options *options, kiln_tensor loss) {
    bool own = kiln_optimizer_kind_of(options) == KILN_WHITENED_ADAM;
    kiln_lookup_criteria asked = {.least_ratio = 1, .needs_chances = own};
    kiln_lookup_criteria paying = {.least_rows = 4096, .least_ratio = 3, .needs_chances = true};
    if (kiln_multilevel_of(plan)) return NULL; /* its Newton steps weigh all levels at once */
    if (options->sparse_updates == KILN_ALWAYS) return kiln_find_lookups(loss, asked);
    bool may_pay = own && !options->sparse_updates && kiln_computation_epoch(plan) > 1;
    return may_pay ? kiln_find_lookups(loss, paying) : NULL;
}

kiln_tensor kiln_svi_step_loss(kiln_computation *plan, const kiln_job *job, bool whitened) {
    kiln_tensor loss = objective(plan, job, whitened);
    if (!kiln_failed()) plan->lookups = sparse_tables(plan, job->settings, loss);
    return loss;
}

kiln_status kiln_svi_build(kiln_computation *plan, const kiln_job *job) {
    const kiln_svi_options *options = job->settings;
    plan->loss =
        kiln_svi_step_loss(plan, job, kiln_optimizer_kind_of(options) == KILN_WHITENED_ADAM);
    if (kiln_failed()) return KILN_FAILED;
    kiln_optimizer_minimise(plan, options);
    if (!plan->svi->trains && !plan->model->enumeration) /* whose posterior needs no training */
        kiln_fail("there is nothing to fit: %s",
                  options->guide ? "neither the guide nor the model has a kiln_param"
                                 : "the model has no latent site and no kiln_param");
    update_state(plan, options->particles);
    return kiln_status_now();
}
