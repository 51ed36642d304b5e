/* The loglik command. */
#include "cli/predict.h"

#include "base/unicode.h"

#include <math.h>
#include <stdio.h>

static const kiln_flag flags[] = {
    KILN_OUT_FLAG,
    KILN_DRAWS_FLAG("how many draws (default: all of the fit's)"),
    {0},
};

static kiln_status check(const kiln_arguments *arguments) {
    return kiln_require_fit(arguments) == KILN_OK ? kiln_spare_fit(arguments) : KILN_FAILED;
}

/* The sum over the observations of the logarithm of their mean probability. */
static double predictive_density(const kiln_drawn_site *site) {
    double total = 0;
    for (int64_t i = 0; i < site->element_count; i++) {
        const double *scores = site->draws + i;
        double top = -INFINITY, sum = 0;
        for (int64_t draw = 0; draw < site->draw_count; draw++)
            top = fmax(top, scores[draw * site->element_count]);
        if (isinf(top)) top = 0;
        for (int64_t draw = 0; draw < site->draw_count; draw++)
            sum += exp(scores[draw * site->element_count] - top);
        total += top + log(sum / (double)site->draw_count);
    }
    return total;
}

static kiln_status run(const kiln_invocation *call) {
    kiln_predict_options options = kiln_predict_command_options(call);
    kiln_draws *draws = kiln_log_likelihood_with(&options);
    kiln_status status =
        kiln_deliver(call, (kiln_output_options){.draws = draws}, call->arguments->out);
    for (int i = 0; call->speaks && i < kiln_draws_site_count(draws); i++) {
        const kiln_drawn_site *site = kiln_draws_at(draws, i);
        printf("log predictive density of %s: %.2f\n", kiln_string_excerpt(site->name).chars,
               predictive_density(site));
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
    .check = check,
    .run = run,
};
