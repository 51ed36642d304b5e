/* What the sampler's tests share. */
#ifndef KILN_TESTS_INFERENCE_SAMPLING_H
#define KILN_TESTS_INFERENCE_SAMPLING_H

#include "tests/inference/fitting.h"

#include <kiln/kiln.h>

/* Runs the sampler to its end, converged or not, and destroys it. */
static inline kiln_draws *finish(kiln_nuts *sampler) {
    assert_ok(kiln_nuts_run(MUST(sampler)) == KILN_FAILED ? KILN_FAILED : KILN_OK);
    kiln_draws *draws = MUST(kiln_nuts_draws(sampler));
    kiln_nuts_destroy(sampler);
    return draws;
}

static inline bool warns(const kiln_draws *draws, const char *fragment) {
    for (int i = 0; kiln_draws_warning(draws, i); i++)
        if (strstr(kiln_draws_warning(draws, i), fragment)) return true;
    return false;
}

static inline const double *draws_of(const kiln_draws *draws, const char *name) {
    return MUST(kiln_draws_find(draws, name))->draws;
}

/* Within four Monte Carlo standard errors, of which there must be few in an sd. */
static inline void assert_moments(const kiln_draws *draws, const char *name, int64_t element,
                                  double mean, double sd) {
    const kiln_diagnostics *errors =
        MUST(kiln_drawn_diagnostics(kiln_draws_find(draws, name), element));
    kiln_summary got = summary_of(draws, name, element);
    if (!(errors->mcse_mean < 0.1 * sd && fabs(got.mean - mean) < 4 * errors->mcse_mean &&
          fabs(got.sd - sd) < 4 * errors->mcse_sd))
        fail_msg("%s[%d] has mean %g (error %g) and sd %g (%g), not %g and %g", name, (int)element,
                 got.mean, errors->mcse_mean, got.sd, errors->mcse_sd, mean, sd);
}

static inline void assert_same_sites(const kiln_draws *got, const kiln_draws *want,
                                     double tolerance) {
    assert_true(kiln_draws_site_count(want) > 0);
    assert_int_equal(kiln_draws_site_count(got), kiln_draws_site_count(want));
    for (int i = 0; kiln_draws_at(want, i); i++) {
        const kiln_drawn_site *a = kiln_draws_at(got, i), *b = kiln_draws_at(want, i);
        assert_int_equal(a->draw_count, b->draw_count);
        for (int64_t at = 0; at < b->draw_count * b->element_count; at++)
            assert_close(a->draws[at], b->draws[at], tolerance, tolerance);
    }
}

/* The sampler's columns too. Destroys the first. */
static inline void assert_same_chains(kiln_draws *got, const kiln_draws *want, double tolerance) {
    assert_same_sites(kiln_draws_sampler(got), kiln_draws_sampler(want), tolerance);
    assert_same_sites(got, want, tolerance);
    kiln_draws_destroy(got);
}

#endif
