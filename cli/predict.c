/* The predict command. */
#include "cli/predict.h"

#include "base/path.h"

#include <stdio.h>

typedef struct settings {
    bool keep_latents, keep_observed;
} settings;

#define OWN(field) .offset = offsetof(settings, field)

/* clang-format off */
static const kiln_flag flags[] = {
    {"--fit", "DIR", "the posterior: the --out of svi or nuts", KILN_FLAG_TEXT, KILN_COMMON(fit),
     .lent = true},
    KILN_OUT_FLAG,
    KILN_DRAWS_FLAG("how many draws (default: 1000)"),
    KILN_SITES_FLAG("all but the fit's large ones"),
    {"--keep-latents", NULL, "on the training data, do not redraw the latents of rows",
     KILN_FLAG_SWITCH, OWN(keep_latents)},
    {"--keep-observed", NULL, "draw only the outcomes that are missing, to impute or forecast",
     KILN_FLAG_SWITCH, OWN(keep_observed)},
    {0},
};
/* clang-format on */

kiln_status kiln_require_fit(const kiln_arguments *arguments) {
    return arguments->fit ? KILN_OK
                          : kiln_fail("%s needs a posterior: --fit DIR", arguments->command->name);
}

static kiln_status spare_fit(const kiln_arguments *arguments) {
    if (kiln_same_file(arguments->fit, arguments->out)) {
        return kiln_fail(
            "--out is the folder of --fit, whose draws it would replace; name another");
    }
    return KILN_OK;
}

kiln_status kiln_require_spared_fit(const kiln_arguments *arguments) {
    return kiln_require_fit(arguments) == KILN_OK ? spare_fit(arguments) : KILN_FAILED;
}

static kiln_status check(const kiln_arguments *arguments) {
    const settings *own = arguments->settings;
    if (!arguments->fit && (own->keep_latents || own->keep_observed)) {
        return kiln_fail("--keep-%s needs a posterior: --fit DIR",
                         own->keep_latents ? "latents" : "observed");
    }
    return spare_fit(arguments);
}

kiln_predict_options kiln_predict_command_options(const kiln_invocation *call) {
    const settings *own = call->arguments->settings;
    return KILN_PREDICT_OPTIONS_(KILN_COMMON_OPTIONS(call), .seed = call->arguments->seed,
                                 .draws = call->arguments->draws, .fit = call->arguments->fit,
                                 .keep_latents = own->keep_latents,
                                 .keep_observed = own->keep_observed,
                                 .sites = call->arguments->sites, .guide = call->program->guide);
}

static kiln_status run(const kiln_invocation *call) {
    kiln_predict_options options = kiln_predict_command_options(call);
    kiln_draws *draws = kiln_predict_with(&options);
    if (draws && !options.fit && kiln_reports_progress(call))
        fputs("These draws are from the prior; --fit DIR takes them from a posterior\n", stderr);
    kiln_status status =
        kiln_deliver(call, (kiln_output_options){.draws = draws}, call->arguments->out);
    kiln_draws_destroy(draws);
    return status;
}

const kiln_command kiln_predict_command = {
    .name = "predict",
    .help = "draw the sites, observed ones too, from the prior or a fit",
    .flags = flags,
    .settings_size = sizeof(settings),
    .writes = KILN_OF_PREDICTION,
    .check = check,
    .run = run,
};
