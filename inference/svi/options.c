/* Checking a fit's options, and making a job of them. */
#include "inference/svi/fit.h"

#include "base/float_environment.h"
#include "base/number.h"
#include "inference/results/settings.h"
#include "inference/svi/guides/autoguide.h"
#include "inference/svi/objectives/elbo.h"
#include "inference/svi/optimizers/optimizer.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_PARTICLES = 1 << 20, MOST_RANK = 512 };

static kiln_status validate_guide(kiln_svi_options *options) {
    if (!options->auto_guide) options->auto_guide = "auto";
    if (options->guide && strcmp(options->auto_guide, "auto") != 0)
        return kiln_fail("both a handwritten guide and the automatic guide '%s' were given; "
                         "leave one out",
                         options->auto_guide);
    if (options->rank < 0 || options->rank > MOST_RANK)
        return kiln_fail("the rank is %d, but must be from 1 to %d", options->rank, MOST_RANK);
    return kiln_autoguide_check(options->auto_guide);
}

kiln_run_options kiln_svi_run_options(const kiln_svi_options *options) {
    kiln_run_options run = KILN_RUN_OPTIONS_OF(options);
    run.tf32 = options->tf32;
    run.seed = options->seed;
    run.guide = options->guide;
    run.sites = options->sites;
    return run;
}

static kiln_status validate_own(kiln_svi_options *options) {
    if (!options->particles) options->particles = 1;
    if (options->particles < 0 || options->particles > MOST_PARTICLES)
        return kiln_fail("the number of particles is %d, but must be from 1 to %d",
                         options->particles, MOST_PARTICLES);
    if (kiln_optimizer_validate(options) != KILN_OK) return KILN_FAILED;
    if (options->sparse_updates < 0 || options->sparse_updates > KILN_NEVER)
        return kiln_fail("sparse_updates is %" PRId64 ", but must be true, or KILN_NEVER",
                         options->sparse_updates);
    if (options->max_steps < KILN_ZERO)
        return kiln_fail("max_steps is %" PRId64 ", but must be positive", options->max_steps);
    if (!(options->checkpoint_seconds >= 0))
        return kiln_fail("checkpoint_seconds is %s, but must be positive",
                         kiln_number_exact(options->checkpoint_seconds).chars);
    if (kiln_objective_validate(options) != KILN_OK) return KILN_FAILED;
    return validate_guide(options);
}

kiln_status kiln_svi_options_validate(kiln_svi_options *options) {
    kiln_run_options run = kiln_svi_run_options(options);
    if (kiln_run_options_validate(&run, 32) != KILN_OK) return KILN_FAILED;
    options->precision = run.precision;
    return validate_own(options);
}

kiln_status kiln_svi_options_check(const kiln_svi_options *options) {
    KILN_DEFAULT_FENV;
    kiln_error_clear();
    kiln_svi_options copy;
    return kiln_options_copy(&copy, sizeof copy, options) == KILN_OK ? validate_own(&copy)
                                                                     : KILN_FAILED;
}

kiln_job kiln_svi_job(const kiln_svi_options *options, kiln_warnings *warnings) {
    const int64_t others[] = {options->max_steps, options->plain_start};
    return (kiln_job){.options = kiln_svi_run_options(options),
                      .settings = options,
                      .settings_hash =
                          kiln_hash_bytes(kiln_settings_hash(options), others, sizeof others),
                      .build = kiln_svi_build,
                      .warnings = warnings};
}

kiln_job kiln_svi_child_job(kiln_svi *fit,
                            kiln_status (*build)(kiln_computation *, const kiln_job *)) {
    return (kiln_job){.options = kiln_svi_run_options(&fit->options),
                      .build = build,
                      .warnings = &fit->warnings,
                      .parent = &fit->job};
}
