/* Runs the fragments of docs/own-distributions.md. */
#include "scaffold.h"

#include "page/defining-a-distribution.c"

static void model(void *context) {
    kiln_tensor scale = kiln_scalar(2);
#include "page/defining-a-distribution-2.c"
}

int main(void) {
    kiln_data *data = data_from("wind.csv", "speed\n3\n");
    double total = 0;
    REQUIRE(kiln_trace_total(traced(model, data), &total) == KILN_OK);
    REQUIRE(fabs(total - (log(3.0 / 4) - 9.0 / 8)) < 1e-12);
    REQUIRE(kiln_predict(.model = model, .data = data, .device = "reference", .draws = 5) != NULL);
}
