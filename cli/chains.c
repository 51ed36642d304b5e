/* Starting chains from a fit, and following them. */
#include "cli/chains.h"

#include "base/number.h"
#include "cli/signals.h"

#include <inttypes.h>

kiln_svi *kiln_load_given_fit(const kiln_invocation *call) {
    kiln_text path = {0};
    kiln_text_add(&path, "%s/fit.safetensors", call->arguments->fit);
    kiln_svi *fit =
        path.failed ? NULL
                    : kiln_svi_load(path.chars, KILN_COMMON_OPTIONS(call),
                                    .guide = call->program->guide, .sites = call->arguments->sites);
    kiln_text_free(&path);
    if (!fit) kiln_error_prepend("--fit needs the folder of an svi fit: ");
    return fit;
}

int64_t kiln_warmup_of(int64_t flag) { return flag < 0 ? 0 : flag ? flag : KILN_ZERO; }

bool kiln_show_chains(const kiln_invocation *call, kiln_meter *meter,
                      const kiln_nuts_progress *progress) {
    char news[96] = "fitting the guide";
    if (progress->total)
        snprintf(news, sizeof news, "%" PRId64 " draws  %" PRId64 " divergent", progress->draws,
                 progress->divergences);
    kiln_meter_show(meter,
                    &(kiln_progress){.step = progress->transitions,
                                     .last_step = progress->total,
                                     .seconds = progress->seconds},
                    news);
    return !(call->arguments->out && kiln_signal_caught());
}

void kiln_print_chains_taken(const kiln_invocation *call, const kiln_nuts_progress *progress) {
    if (kiln_reports_progress(call))
        fprintf(stderr, "Took %" PRId64 " transitions and %" PRId64 " leapfrogs in %s s\n",
                progress->transitions, progress->leapfrogs,
                kiln_number_rounded(progress->seconds, 3).chars);
}

void kiln_wait_for_files(void) {
    kiln_saved_error cause;
    kiln_error_save(&cause);
    kiln_error_clear();
    kiln_share_status(KILN_OK);
    kiln_error_restore(&cause);
}
