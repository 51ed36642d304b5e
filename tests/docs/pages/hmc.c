/* Runs the fragments of docs/hmc.md. */
#include "scaffold.h"

int main(void) {
    kiln_model radon = pooled;
    kiln_data *data = kiln_data_read("radon.csv");
#include "page/hmc.c"
    REQUIRE(mu != NULL);
#include "page/refining-a-fit.c"
    REQUIRE(best != NULL);
}
