/* The list of commands, and the steps that they share. */
#include "cli/command.h"
#include "cli/display.h"
#include "tensor/error.h"

#include <stdio.h>
#include <time.h>

/* In the order of the help. */
/* clang-format off */
#define COMMANDS(each)                                                                             \
    each(svi)                                                                                      \
    each(nuts)                                                                                     \
    each(predict)                                                                                  \
    each(loglik)                                                                                   \
    each(loo)                                                                                      \
    each(logp)                                                                                     \
    each(describe)
/* clang-format on */

#define DECLARE(name) extern const kiln_command kiln_##name##_command;
#define ADDRESS(name) &kiln_##name##_command,
COMMANDS(DECLARE)
const kiln_command *const kiln_commands[] = {COMMANDS(ADDRESS) NULL};

bool kiln_reports_progress(const kiln_invocation *call) {
    return call->speaks && !call->arguments->quiet;
}

bool kiln_print_warning(const kiln_invocation *call, const char *warning) {
    if (warning && call->speaks) fprintf(stderr, "warning: %s\n", warning);
    return warning != NULL;
}

/* The files come first, since a closed pipe would end the process; the table is printed even if
 * they fail, so that the run is not lost. */
kiln_status kiln_deliver(const kiln_invocation *call, kiln_output_options results,
                         const char *out) {
    if (!results.draws) return KILN_FAILED;
    for (int i = 0; kiln_print_warning(call, kiln_draws_warning(results.draws, i));) i++;
    char failure[KILN_ERROR_BYTES] = "";
    results.struct_size = sizeof results;
    if (out && kiln_output_write_with(out, &results) != KILN_OK) {
        snprintf(failure, sizeof failure, "%s", kiln_error());
    } else if (out && kiln_reports_progress(call)) {
        fprintf(stderr, "Wrote the results to %s\n", out);
    }
    kiln_status status = call->speaks ? kiln_print_summary(results.draws) : KILN_OK;
    return failure[0] ? kiln_fail("%s", failure) : status;
}

double kiln_wall_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}
