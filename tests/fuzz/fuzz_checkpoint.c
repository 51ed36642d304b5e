/* Checkpoints: a fit is loaded from each, and takes a step. */
#include "tests/fuzz/fuzzing.h"

#include <kiln/kiln.h>
#include <limits.h>

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    const char *guides[] = {"normal", "auto", "map,scale=normal"};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/saved", fuzz_folder());
    for (size_t i = 0; i < sizeof guides / sizeof *guides; i++) {
        kiln_svi *fit = kiln_svi_create(.model = fuzz_model, .data = fuzz_model_data(),
                                        .device = "reference", .auto_guide = guides[i]);
        FUZZ_REQUIRE(fit && kiln_svi_run(fit, 2) == KILN_OK && kiln_svi_save(fit, path) == KILN_OK);
        kiln_svi_destroy(fit);
        fuzz_keep_seed("saved", guides[i]);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    const char *path = fuzz_write_safetensors("input.safetensors", bytes, count, true);
    /* A checkpoint may rightly ask for a million particles, which would pass for a hang. */
    kiln_svi *fit = kiln_svi_load(path, .model = fuzz_model, .data = fuzz_model_data(),
                                  .device = "reference", .particles = 1);
    if (!fit || kiln_svi_run(fit, 1) != KILN_OK) FUZZ_REQUIRE(*kiln_error());
    kiln_svi_destroy(fit);
    return 0;
}
