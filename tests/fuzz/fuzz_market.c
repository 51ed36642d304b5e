/* Matrix Market's files. */
#include "tests/fuzz/fuzzing.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    fuzz_read_data(fuzz_write("input.mtx", bytes, count));
    return 0;
}
