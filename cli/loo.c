/* The loo command. */
#include "cli/predict.h"

#include "base/number.h"
#include "cli/display.h"
#include "inference/results/pareto.h"
#include "io/write/writers.h"

#include <math.h>

static const kiln_flag flags[] = {
    {"--out", "DIR", "write loo.csv, with a row for each observation, to this folder",
     KILN_FLAG_TEXT, KILN_COMMON(out)},
    KILN_DRAWS_FLAG("how many draws (default: all of the fit's)"),
    {0},
};

static const char *site_of(const kiln_value *array) {
    return kiln_value_name_in(array, "pareto_k");
}

static double scalar(const kiln_values *loo, const char *name) {
    return kiln_values_find(loo, name)->elements[0];
}

static void write_site(FILE *stream, const kiln_values *loo, const char *site,
                       const kiln_value *k) {
    const kiln_value *elpd = kiln_values_find_in(loo, "elpd_loo", site),
                     *p = kiln_values_find_in(loo, "p_loo", site);
    for (int64_t i = 0; elpd && p && i < k->element_count && !ferror(stream); i++) {
        if (isnan(k->elements[i])) continue;
        kiln_text position = {0};
        kiln_text_add(&position, "%s", site);
        kiln_text_add_position(&position, kiln_value_shape(k), i);
        kiln_csv_write_cell(stream, kiln_text_string(&position), "");
        kiln_text_free(&position);
        fprintf(stream, ",%s,%s,%s\n", kiln_number_exact(elpd->elements[i]).chars,
                kiln_number_exact(p->elements[i]).chars, kiln_number_exact(k->elements[i]).chars);
    }
}

static kiln_status write_rows(FILE *stream, const void *loo) {
    fputs("name,elpd_loo,p_loo,pareto_k\n", stream);
    for (int i = 0; i < kiln_values_count(loo); i++) {
        const kiln_value *array = kiln_values_at(loo, i);
        if (site_of(array)) write_site(stream, loo, site_of(array), array);
    }
    return kiln_failed() ? KILN_FAILED : KILN_OK;
}

static void print_table(const kiln_values *loo) {
    double limit = kiln_pareto_limit((int64_t)scalar(loo, "draws")), worst = -INFINITY, above = 0;
    for (int i = 0; i < kiln_values_count(loo); i++) {
        const kiln_value *k = kiln_values_at(loo, i);
        for (int64_t at = 0; site_of(k) && at < k->element_count; at++) {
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
    kiln_status status = KILN_OK;
    if (call->speaks && call->arguments->out) {
        kiln_folder_file file = {KILN_LOO_FILE, write_rows, loo};
        status = kiln_destination_fill(call->destination, &file, 1, KILN_FINISHED);
    }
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
