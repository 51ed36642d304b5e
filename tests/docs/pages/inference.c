/* Runs the fragments of docs/inference.md. */
#include "scaffold.h"

static void fit_and_summarise(kiln_model model, const kiln_data *data) {
#include "page/variational-inference.c"
    REQUIRE(draws && fabs(mu.mean - 1.3) < 0.3);
}

int main(void) {
    kiln_model model = pooled;
    kiln_data *data = kiln_data_read("radon.csv");
    fit_and_summarise(model, data);
    kiln_svi *fit = kiln_svi_create(.model = model, .data = data);
    REQUIRE(fit && kiln_svi_run(fit, 3) == KILN_OK);
#include "page/saving-and-resuming.c"
    REQUIRE(again && kiln_svi_steps(again) == 3);
}
