/* The encode command. */
#include "cli/predict.h"

#include <kiln/predictive.h>

static const kiln_flag flags[] = {
    KILN_OUT_FLAG,
    KILN_DRAWS_FLAG("how many draws (default: 1000)"),
    KILN_SITES_FLAG("all"),
    {0},
};

static kiln_status run(const kiln_invocation *call) {
    kiln_predict_options options = kiln_predict_command_options(call);
    kiln_draws *draws = kiln_encode_with(&options);
    kiln_status status =
        kiln_deliver(call, (kiln_output_options){.draws = draws}, call->arguments->out);
    kiln_draws_destroy(draws);
    return status;
}

const kiln_command kiln_encode_command = {
    .name = "encode",
    .help = "run a fit's handwritten guide on new rows",
    .flags = flags,
    .lender = &kiln_predict_command,
    .writes = KILN_OF_PREDICTION,
    .runs_guide = true,
    .check = kiln_require_spared_fit,
    .run = run,
};
