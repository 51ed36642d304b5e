/* The loo command. */
#include "cli/predict.h"

#include "cli/display.h"

#include <kiln/diagnostics.h>
#include <math.h>
#include <string.h>

static const kiln_flag flags[] = {
    {"--out", "DIR", "write loo.csv, with a row for each observation, to this folder",
     KILN_FLAG_TEXT, KILN_COMMON(out)},
    KILN_DRAWS_FLAG("how many draws (default: all of the fit's)"),
    KILN_SITES_FLAG("all"),
    {0},
};

static bool is_pareto_k(const kiln_value *array) {
    return strncmp(array->name, "pareto_k/", strlen("pareto_k/")) == 0;
}

static double scalar(const kiln_values *loo, const char *name) {
    return kiln_values_find(loo, name)->elements[0];
}

static void print_table(const kiln_values *loo) {
    double limit = kiln_pareto_limit((int64_t)scalar(loo, "draws")), worst = -INFINITY, above = 0;
    for (int i = 0; i < kiln_values_count(loo); i++) {
        const kiln_value *k = kiln_values_at(loo, i);
        for (int64_t at = 0; is_pareto_k(k) && at < k->element_count; at++) {
            above += k->elements[at] > limit;
            worst = fmax(worst, k->elements[at]);
        }
    }
    static const char *const names[] = {"elpd_loo", "se", "p_loo", "observations", "draws"};
    for (int i = 0; i < 5; i++)
        printf("%-14s%14.*f\n", names[i], i < 3 ? 2 : 0, scalar(loo, names[i]));
    printf("%-14s%14.2f\nk above %-6.2g%14.0f\n", "largest k", worst, limit, above);
}

static void watch(const kiln_progress *progress, void *meter) {
    char news[32];
    snprintf(news, sizeof news, "%.0f%% scored",
             100.0 * (double)progress->step / (double)progress->last_step);
    kiln_meter_show(meter, progress, news);
}

static kiln_status run(const kiln_invocation *call) {
    kiln_predict_options options = kiln_predict_command_options(call);
    kiln_meter meter = kiln_meter_start(kiln_reports_progress(call));
    options.progress = watch;
    options.progress_context = &meter;
    kiln_values *loo = kiln_loo_with(&options);
    kiln_meter_finish(&meter);
    if (!loo) return KILN_FAILED;
    for (int i = 0; kiln_print_warning(call, kiln_values_warning(loo, i));) i++;
    kiln_status status =
        call->destination ? kiln_destination_write(call->destination, .loo = loo) : KILN_OK;
    if (call->speaks) print_table(loo);
    kiln_values_destroy(loo);
    return status;
}

const kiln_command kiln_loo_command = {
    .name = "loo",
    .help = "estimate how well a fit predicts each observation if that is left out",
    .flags = flags,
    .lender = &kiln_predict_command,
    .writes = KILN_OF_LOO,
    .check = kiln_require_fit,
    .run = run,
};
