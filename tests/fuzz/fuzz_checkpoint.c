/* Checkpoints: a fit is loaded from each, and takes a step. */
#include "io/mapping.h"
#include "tests/fuzz/fuzzing.h"

#include <kiln/kiln.h>
#include <limits.h>
#include <string.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);

static void write_seed(const char *folder, const char *guide) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, guide);
    kiln_svi *fit = kiln_svi_create(.model = fuzz_model, .data = fuzz_model_data(),
                                    .device = "reference", .auto_guide = guide);
    FUZZ_REQUIRE(fit && kiln_svi_run(fit, 2) == KILN_OK);
    FUZZ_REQUIRE(kiln_svi_save(fit, path) == KILN_OK);
    kiln_svi_destroy(fit);

    /* Into the form that fuzz_write_safetensors takes. */
    kiln_mapping file = {0};
    FUZZ_REQUIRE(kiln_mapping_open(path, &file) == KILN_OK && remove(path) == 0);
    uint64_t length = 0;
    memcpy(&length, file.bytes, sizeof length);
    FILE *seed = fopen(path, "wb");
    FUZZ_REQUIRE(seed);
    fwrite(file.bytes + sizeof length, 1, length, seed);
    fputc('\0', seed);
    fwrite(file.bytes + sizeof length + length, 1, file.size - sizeof length - length, seed);
    FUZZ_REQUIRE(fclose(seed) == 0);
    kiln_mapping_close(&file);
}

/* The seeds are written afresh, so that they follow the format as it grows. */
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    const char *folder = getenv("KILN_FUZZ_CORPUS");
    if (!folder) return 0;
    write_seed(folder, "normal");
    write_seed(folder, "auto");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    const char *path = fuzz_write_safetensors(bytes, count, true);
    kiln_svi *fit =
        kiln_svi_load(path, .model = fuzz_model, .data = fuzz_model_data(), .device = "reference");
    if (!fit || kiln_svi_run(fit, 1) != KILN_OK) FUZZ_REQUIRE(*kiln_error());
    kiln_svi_destroy(fit);
    return 0;
}
