/* Runs the fragments of docs/nuts.md. */
#include "scaffold.h"

int main(void) {
    kiln_model radon = pooled;
    kiln_data *data = kiln_data_read("radon.csv");
#include "page/nuts.c"
    REQUIRE(mu != NULL);
}
