/* Runs the fragments of docs/prediction.md. */
#include "scaffold.h"

static void centred(void *context) {
    kiln_tensor x = kiln_input("basement");
#include "page/statistics-of-the-rows.c"
    kiln_tensor mean = kiln_mul(kiln_sample("slope", kiln_normal(0, 1)), context ? wrong : right);
    KILN_PLATE("homes", kiln_rows())
        kiln_observe("y", kiln_normal(mean, 1), kiln_input("log_radon"));
}

static kiln_draws *fitted(kiln_model model, void *context) {
    kiln_svi *fit = kiln_svi_create(.model = model, .context = context, .device = "reference",
                                    .data = kiln_data_read("radon.csv"), .rate = 0.01);
    REQUIRE(fit != NULL);
    return kiln_svi_draws(fit, 10);
}

int main(void) {
    kiln_model radon = pooled;
    kiln_data *rows = kiln_data_read("new_homes.csv");
    kiln_draws *draws = fitted(radon, NULL);
    REQUIRE(kiln_output_write("fit", .draws = draws) == KILN_OK);
#include "page/prediction-and-checking.c"
    REQUIRE(from_files && from_memory && kiln_draws_find(from_files, "y")->element_count == 3);
#include "page/in-a-service.c"
    REQUIRE(answer && kiln_draws_find(answer, "y")->element_count == 3);

    for (int wrong = 0; wrong < 2; wrong++) {
        void *context = wrong ? &wrong : NULL;
        draws = kiln_predict(.model = centred, .context = context, .data = rows, .draws = 10,
                             .device = "reference", .posterior = fitted(centred, context));
        REQUIRE((draws == NULL) == wrong);
    }
}
