/* The logp command. */
#include "base/json.h"
#include "cli/command.h"
#include "cli/display.h"

#include <kiln/query.h>
#include <stdio.h>

static const kiln_flag flags[] = {
    {"--at", "FILE", "every latent by name, constrained, as JSON", KILN_FLAG_TEXT,
     KILN_COMMON(point)},
    {0},
};

static kiln_status check(const kiln_arguments *arguments) {
    return arguments->point ? KILN_OK : kiln_fail("logp needs a point: --at FILE");
}

static kiln_status print_logp(double log_prob, const kiln_values *gradient) {
    KILN_SCOPED_TEXT text = {0};
    kiln_text_add(&text, "{\"log_prob\": ");
    kiln_json_add_array(&text, 0, NULL, &log_prob);
    kiln_text_add(&text, ", \"gradient\": {");
    for (int i = 0; i < kiln_values_count(gradient); i++) {
        const kiln_value *value = kiln_values_at(gradient, i);
        if (i > 0) kiln_text_add(&text, ", ");
        kiln_json_add_string(&text, value->name);
        kiln_text_add(&text, ": ");
        kiln_json_add_array(&text, value->rank, value->sizes, value->elements);
    }
    if (text.failed) return KILN_FAILED;
    kiln_print(stdout, "%s}}\n", kiln_text_string(&text));
    return KILN_OK;
}

static kiln_status run(const kiln_invocation *call) {
    double log_prob = 0;
    kiln_values *gradient = kiln_logp(&log_prob, KILN_COMMON_OPTIONS(call), .at = call->point);
    if (!gradient) return KILN_FAILED;
    for (int i = 0; kiln_print_warning(call, kiln_values_warning(gradient, i));) i++;
    kiln_status status = call->speaks ? print_logp(log_prob, gradient) : KILN_OK;
    kiln_values_destroy(gradient);
    return status;
}

const kiln_command kiln_logp_command = {
    .name = "logp",
    .help = "print the log density and its gradient at a point, as JSON",
    .flags = flags,
    .check = check,
    .run = run,
};
