/* Runs the fragments of docs/formulas.md. */
#include "scaffold.h"

#include "page/in-a-model.c"

#include "page/a-design-matrix.c"

int main(void) {
    kiln_data *radon = kiln_data_read("radon.csv");
    expect_site(homes, radon, "r_county_basement", "(12)");
    expect_site(shrunk, radon, "b", "(24)");
    kiln_data_destroy(radon);
}
