/* What the tests of hmc share. */
#ifndef KILN_TESTS_INFERENCE_LOCKSTEP_H
#define KILN_TESTS_INFERENCE_LOCKSTEP_H

#include "inference/hmc/sampler.h"
#include "tests/inference/sampling.h"

/* Runs the sampler to its end, converged or not, and destroys it. */
static inline kiln_draws *finish_hmc(kiln_hmc *sampler) {
    assert_ok(kiln_hmc_run(MUST(sampler)) == KILN_FAILED ? KILN_FAILED : KILN_OK);
    kiln_draws *draws = MUST(kiln_hmc_draws(sampler));
    kiln_hmc_destroy(sampler);
    return draws;
}

/* Independent normals as they start: at the origin, and up to a thousand times too narrow. */
static inline kiln_svi *unfitted_guide(kiln_model model, const char *device) {
    return MUST(kiln_svi_create(.model = model, .device = device, .auto_guide = "normal",
                                .plain_start = true));
}

/* A run reports at its first turn, so this stops it after each. */
static inline bool always_cancel(const kiln_hmc_progress *progress, void *context) {
    (void)progress, (void)context;
    return false;
}

#endif
