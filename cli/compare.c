/* The compare command. */
#include "cli/command.h"

#include "base/unicode.h"

#include <kiln/query.h>
#include <stdio.h>

static kiln_status check(const kiln_arguments *arguments) {
    if (arguments->operand_count >= 2) return KILN_OK;
    return kiln_fail("compare needs two folders or more, each with a loo.csv: compare DIR DIR");
}

/* The folder comes last, so that a name of any length leaves the numbers in line. */
static void print_table(const kiln_values *table, const kiln_arguments *arguments) {
    static const char *const columns[] = {"elpd_loo", "se", "p_loo", "elpd_diff", "dse", "weight"};
    enum { COLUMNS = sizeof columns / sizeof *columns };
    for (int c = 0; c < COLUMNS; c++) printf("%11s ", columns[c]);
    puts(" model");
    const double *ranks = kiln_values_find(table, "rank")->elements;
    for (int rank = 0; rank < arguments->operand_count; rank++) {
        int model = 0;
        while (ranks[model] != rank) model++;
        for (int c = 0; c < COLUMNS; c++)
            printf("%11.*f ", c + 1 < COLUMNS ? 2 : 3,
                   kiln_values_find(table, columns[c])->elements[model]);
        char folder[KILN_ERROR_BYTES];
        snprintf(folder, sizeof folder, "%s", arguments->operands[model]);
        kiln_utf8_sanitize(folder, false);
        printf(" %s\n", folder);
    }
}

static kiln_status run(const kiln_invocation *call) {
    const kiln_arguments *arguments = call->arguments;
    kiln_values *table = kiln_compare(arguments->operands, arguments->operand_count);
    if (!table) return KILN_FAILED;
    for (int i = 0; kiln_print_warning(call, kiln_values_warning(table, i));) i++;
    if (call->speaks) print_table(table, arguments);
    kiln_values_destroy(table);
    return KILN_OK;
}

const kiln_command kiln_compare_command = {
    .name = "compare",
    .help = "rank the models in the folders DIR DIR... by their loo.csv, and weigh them",
    .operands = "DIR DIR...",
    .flags = (const kiln_flag[]){{0}},
    .check = check,
    .run = run,
};
