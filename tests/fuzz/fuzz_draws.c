/* Draws in Stan's CSV format. */
#include "io/csv/stan.h"
#include "tests/fuzz/fuzzing.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    kiln_draw_column sites[] = {{.name = "a"},
                                {.name = "a.b", .shape = {1, {2}}},
                                {.name = "w", .shape = {2, {2, 2}}},
                                {.name = "e", .shape = {1, {0}}}};
    enum { SITES = sizeof sites / sizeof *sites };
    const char *path = fuzz_write("input.csv", bytes, count);
    kiln_error_clear();
    for (int chain = 0; chain < 2 && !kiln_failed(); chain++)
        FUZZ_REQUIRE(kiln_stan_csv_read_some(path, sites, SITES, &(kiln_draw_choice){0}) ==
                         KILN_OK ||
                     strstr(kiln_error(), "input"));
    for (int i = 0; i < SITES; i++) free(sites[i].values);
    return 0;
}
