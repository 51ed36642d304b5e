/* SciPy's and NumPy's archives. Mutations would never get a zip's checksums right, so this stands
 * in for libzip: each member is "--", its name, a NUL and its bytes. */
#include "io/sparse/zip.h"
#include "tests/fuzz/fuzzing.h"

#include <string.h>

enum { MOST_MEMBERS = 16 };

static const char *names[MOST_MEMBERS];
static kiln_mapping members[MOST_MEMBERS];

kiln_status kiln_zip_open(const char *path, kiln_mapping bytes, kiln_zip *zip) {
    *zip = (kiln_zip){.path = path};
    const char *end = bytes.bytes + bytes.size, *at = memmem(bytes.bytes, bytes.size, "--", 2);
    for (const char *start;
         at && zip->count < MOST_MEMBERS && (start = memchr(at, 0, (size_t)(end - at)));
         zip->count++) {
        names[zip->count] = at + 2;
        at = memmem(start, (size_t)(end - start), "--", 2);
        members[zip->count] = (kiln_mapping){start + 1, (size_t)((at ? at : end) - start - 1)};
    }
    return KILN_OK;
}

void kiln_zip_close(kiln_zip *zip) { (void)zip; }

const char *kiln_zip_name(const kiln_zip *zip, int64_t member) { return (void)zip, names[member]; }

kiln_status kiln_zip_read(const kiln_zip *zip, int64_t member, kiln_mapping *bytes) {
    FUZZ_REQUIRE(member >= 0 && member < zip->count);
    char *copy = malloc(members[member].size + 1);
    FUZZ_REQUIRE(copy);
    *bytes = (kiln_mapping){memcpy(copy, members[member].bytes, members[member].size),
                            members[member].size};
    return KILN_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    fuzz_read_data(fuzz_write("input.npz", bytes, count));
    return 0;
}
