/* The predict command. */
#include "cli/command.h"

#include <kiln/query.h>

static const kiln_flag flags[] = {
    KILN_OUT_FLAG,
    KILN_DRAWS_FLAG("how many draws (default: 1000)"),
    {0},
};

static kiln_status run(const kiln_invocation *call) {
    const kiln_arguments *arguments = call->arguments;
    kiln_draws *draws =
        kiln_predict(KILN_COMMON_OPTIONS(call), .seed = arguments->seed, .draws = arguments->draws);
    kiln_status status = kiln_deliver(call, (kiln_output_options){.draws = draws}, arguments->out);
    kiln_draws_destroy(draws);
    return status;
}

const kiln_command kiln_predict_command = {
    .name = "predict",
    .help = "draw every site, observed ones too, from the prior",
    .flags = flags,
    .run = run,
};
