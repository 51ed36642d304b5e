/* The loglik command. */
#include "cli/predict.h"

#include "base/unicode.h"

#include <stdio.h>

static const kiln_flag flags[] = {
    KILN_OUT_FLAG,
    KILN_DRAWS_FLAG("how many draws (default: all of the fit's)"),
    KILN_SITES_FLAG("all"),
    {0},
};

static kiln_status run(const kiln_invocation *call) {
    kiln_predict_options options = kiln_predict_command_options(call);
    kiln_draws *draws = kiln_log_likelihood_with(&options);
    kiln_status status =
        kiln_deliver(call, (kiln_output_options){.draws = draws}, call->arguments->out);
    for (int i = 0; call->speaks && i < kiln_draws_site_count(draws); i++) {
        const kiln_drawn_site *site = kiln_draws_at(draws, i);
        printf("log predictive density of %s: %.2f\n", kiln_string_excerpt(site->name).chars,
               kiln_drawn_lppd(site));
    }
    kiln_draws_destroy(draws);
    return status;
}

const kiln_command kiln_loglik_command = {
    .name = "loglik",
    .help = "score each observation at each of a fit's draws",
    .flags = flags,
    .lender = &kiln_predict_command,
    .writes = KILN_OF_LIKELIHOOD,
    .check = kiln_require_spared_fit,
    .run = run,
};
