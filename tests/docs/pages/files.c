/* Runs the fragments of docs/files.md. */
#include "scaffold.h"

static void reads(void *context) { kiln_deterministic("x", kiln_input("basement")); }
static void misspells(void *context) { kiln_deterministic("x", kiln_codes("conty")); }

int main(void) {
    kiln_data *homes = data_from("homes.csv", "county,basement\nElm,1\nOak,dunno\n");
    print_error(reads, homes);
    print_error(misspells, homes);

    const int64_t rows = 2, columns = 3;
    const float x[6] = {0};
    const double sd = 1;
    const uint8_t y[] = {0, 1};
    const char *const names[] = {"Elm", "Oak"};
    data_from("more.json", "{\"more\": [1, 2, 3, 4]}");
#include "page/data-from-a-program.c"
    REQUIRE(kiln_data_size(data, "x", 1) == 3 && kiln_data_size(data, "y", 0) == 2);
    REQUIRE(kiln_data_size(data, "county", 0) == 2 && kiln_data_size(data, "more", 0) == 4);
}
