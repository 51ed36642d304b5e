/* The loglik command. */
#include "cli/predict.h"

static const kiln_flag flags[] = {
    KILN_OUT_FLAG,
    KILN_DRAWS_FLAG("how many draws (default: all of the fit's)"),
    {0},
};

static kiln_status check(const kiln_arguments *arguments) {
    return kiln_require_fit(arguments) == KILN_OK ? kiln_spare_fit(arguments) : KILN_FAILED;
}

static kiln_status run(const kiln_invocation *call) {
    kiln_predict_options options = kiln_predict_command_options(call);
    kiln_draws *draws = kiln_log_likelihood_with(&options);
    kiln_status status =
        kiln_deliver(call, (kiln_output_options){.draws = draws}, call->arguments->out);
    kiln_draws_destroy(draws);
    return status;
}

const kiln_command kiln_loglik_command = {
    .name = "loglik",
    .help = "score each observation at each of a fit's draws",
    .flags = flags,
    .lender = &kiln_predict_command,
    .check = check,
    .run = run,
};
