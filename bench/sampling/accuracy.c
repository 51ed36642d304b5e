/* Comparing a sampler's draws with a reference posterior. */
#include "bench/sampling/accuracy.h"

#include <math.h>
#include <stdio.h>

/* Unlike fmax, it keeps a NaN. */
static double worse(double a, double b) { return a > b || isnan(a) ? a : b; }

bool accuracy_measure(const posterior *of, const kiln_draws *draws, accuracy *found) {
    posterior_reference reference;
    if (!posterior_read_reference(of, &reference)) return false;
    *found = (accuracy){.ess = INFINITY};
    for (int i = 0; i < reference.count; i++) {
        const posterior_quantity *wanted = &reference.quantities[i];
        const kiln_drawn_site *site = kiln_draws_find(draws, wanted->site);
        const kiln_diagnostics *mixing = kiln_drawn_diagnostics(site, wanted->element);
        kiln_summary got;
        if (!mixing || kiln_drawn_summary(site, wanted->element, &got) != KILN_OK) {
            fprintf(stderr, "error: %s has no draws of %s\n", of->name, wanted->name);
            return false;
        }
        double error = hypot(mixing->mcse_mean, wanted->mcse_mean);
        found->mean_error = worse(found->mean_error, fabs(got.mean - wanted->mean) / error);
        found->sd_error = worse(found->sd_error, fabs(got.sd / wanted->sd - 1));
        found->r_hat = worse(found->r_hat, mixing->r_hat);
        found->ess = fmin(found->ess, fmin(mixing->ess_bulk, mixing->ess_tail));
    }
    for (int chain = 0; kiln_draws_chain(draws, chain); chain++)
        found->divergences += kiln_draws_chain(draws, chain)->divergences;
    found->passes = found->mean_error <= 4 && found->sd_error <= 0.1 && found->r_hat < 1.01;
    return true;
}
