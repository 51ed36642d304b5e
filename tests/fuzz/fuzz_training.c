/* The record of a training: a prediction is made from a folder of results that has each. */
#include "inference/results/fit_record.h"
#include "tests/fuzz/fuzzing.h"

#include <kiln/kiln.h>

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    kiln_svi *fit =
        kiln_svi_create(.model = fuzz_model, .data = fuzz_model_data(), .device = "reference");
    kiln_draws *draws = fit ? kiln_svi_draws(fit, 2) : NULL;
    FUZZ_REQUIRE(draws && kiln_output_write(fuzz_folder(), .draws = draws) == KILN_OK);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    fuzz_keep_seed(KILN_TRAINING_FILE, "record");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    fuzz_write_safetensors(KILN_TRAINING_FILE, bytes, count, true);
    kiln_draws *draws = kiln_predict(.model = fuzz_model, .data = fuzz_model_data(),
                                     .device = "reference", .fit = fuzz_folder(), .draws = 1);
    FUZZ_REQUIRE(draws || *kiln_error());
    kiln_draws_destroy(draws);
    return 0;
}
