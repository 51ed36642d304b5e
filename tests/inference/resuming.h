/* The check that every guide and optimizer must pass: workers and checkpoints change nothing. */
#ifndef KILN_TESTS_INFERENCE_RESUMING_H
#define KILN_TESTS_INFERENCE_RESUMING_H

#include "tests/inference/saving.h"

static inline kiln_svi *fit_for(kiln_svi_options options, const char *device, int workers,
                                int steps) {
    options.device = device;
    options.workers = workers;
    kiln_svi *fit = MUST(kiln_svi_create_with(&options));
    assert_ok(kiln_svi_run(fit, steps));
    return fit;
}

/* In float64, three workers on the device match one on the interpreter; or on the same device if
 * there is a search, which may end elsewhere when it is interpreted. Resumed with no option but the
 * model and its data, they write the very checkpoint of an unbroken run. */
static inline void assert_shards_and_resumes(kiln_svi_options options, const char *device) {
    enum { HALF = 12 };
    options.precision = 64;
    options.seed = 5;
    kiln_svi *one =
        fit_for(options, options.rate > 0 || options.optimizer ? "reference" : device, 1, 2 * HALF);
    kiln_svi *three = fit_for(options, device, 3, HALF);
    assert_int_equal(kiln_svi_facts_of(three)->workers, 3);
    assert_ok(kiln_svi_save(three, "half"));
    assert_ok(kiln_svi_run(three, HALF));
    assert_ok(kiln_svi_save(three, "straight"));
    assert_true(kiln_svi_losses(one)[0] != kiln_svi_losses(one)[2 * HALF - 1]);
    assert_same_losses(three, one, 1e-8);
    assert_same_values(MUST(kiln_svi_parameters(three)), MUST(kiln_svi_parameters(one)), 1e-6);

    kiln_svi *resumed =
        MUST(kiln_svi_load("half", .model = options.model, .context = options.context,
                           .data = options.data, .device = device, .workers = 3));
    assert_null(kiln_svi_warning(resumed, 0));
    assert_ok(kiln_svi_run(resumed, HALF));
    assert_ok(kiln_svi_save(resumed, "resumed"));
    assert_true(same_bytes("resumed", "straight"));
    kiln_svi_destroy(resumed);
    kiln_svi_destroy(three);
    kiln_svi_destroy(one);
}

#endif
