/* Data in safetensors files. */
#include "tests/fuzz/fuzzing.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    fuzz_read_data(fuzz_write_safetensors("input.safetensors", bytes, count, false));
    return 0;
}
