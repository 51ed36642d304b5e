/* The list of commands, and the steps that they share. */
#include "base/launcher.h"
#include "base/unicode.h"
#include "cli/command.h"
#include "cli/display.h"

#include <stdio.h>
#include <string.h>

/* In the order of the help. */
/* clang-format off */
#define COMMANDS(each)                                                                             \
    each(svi)                                                                                      \
    each(hmc)                                                                                      \
    each(nuts)                                                                                     \
    each(predict)                                                                                  \
    each(encode)                                                                                   \
    each(loglik)                                                                                   \
    each(loo)                                                                                      \
    each(compare)                                                                                  \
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
    if (!warning || !call->speaks) return warning != NULL;
    char line[2 * KILN_ERROR_BYTES];
    snprintf(line, sizeof line, "%s", warning);
    kiln_utf8_sanitize(line, false);
    fprintf(stderr, "warning: %s\n", line);
    kiln_warn(call->warned, "%s", warning);
    return true;
}

/* ---- Writing the results ---- */

/* As a shell reads it back. Only $'...' can spell what is not printable. */
static void add_word(kiln_text *line, const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%";
    const char *end = word + strlen(word);
    if (*word && word + strspn(word, plain) == end) return kiln_text_add(line, "%s", word);
    bool printable = true;
    for (const char *at = word; at < end;) printable &= kiln_is_printable(kiln_utf8_next(&at, end));
    kiln_text_add(line, printable ? "'" : "$'");
    for (const unsigned char *at = (const unsigned char *)word; *at; at++) {
        if (!printable && !strchr(plain, *at))
            kiln_text_add(line, "\\%03o", *at);
        else
            kiln_text_add(line, *at == '\'' ? "'\\%c'" : "%c", *at);
    }
    kiln_text_add(line, "'");
}

static void spell_command(const kiln_invocation *call, kiln_text *line) {
    char *const *full = call->program->full_argv;
    if (kiln_process_count() > 1) kiln_text_add(line, "mpirun -np %d ", kiln_process_count());
    for (int i = 0; full ? full[i] != NULL : i < call->arguments->word_count; i++) {
        if (i) kiln_text_add(line, " ");
        add_word(line, (full ? full : call->arguments->words)[i]);
    }
}

static kiln_status write_results(const kiln_invocation *call, kiln_output_options results) {
    const kiln_arguments *arguments = call->arguments;
    const char *slash = strrchr(arguments->program, '/');
    KILN_SCOPED_TEXT command = {0};
    spell_command(call, &command);
    results.struct_size = sizeof results;
    results.model = call->program->model;
    results.context = call->program->context;
    results.data = call->data;
    results.warnings = (const char *const *)call->warned->texts;
    results.title = slash ? slash + 1 : arguments->program;
    results.command = command.chars;
    return command.failed ? KILN_FAILED : kiln_destination_write_with(call->destination, &results);
}

/* The files come first, since a closed pipe would end the process; the table is printed even if
 * they fail, so that the run is not lost. */
kiln_status kiln_deliver(const kiln_invocation *call, kiln_output_options results,
                         const char *out) {
    if (!results.draws) return KILN_FAILED;
    for (int i = 0; kiln_print_warning(call, kiln_draws_warning(results.draws, i));) i++;
    kiln_saved_error failure = {0};
    kiln_error_clear(); /* of a run that did not converge */
    if (out && call->speaks && write_results(call, results) != KILN_OK) {
        kiln_error_save(&failure);
    } else if (out && kiln_reports_progress(call)) {
        kiln_print(stderr, "Wrote the results to %s; report.html there has the plots\n", out);
    }
    kiln_status status = call->speaks ? kiln_print_summary(results.draws) : KILN_OK;
    return kiln_error_restore(&failure) == KILN_OK ? status : KILN_FAILED;
}
