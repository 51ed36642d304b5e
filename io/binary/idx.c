/* Reading IDX, the format of MNIST: two zero bytes, a type, a rank, and then the sizes and the
 * values, all big-endian. */
#include "io/binary/mapping.h"

enum { MAGIC_BYTES = 4, SIZE_BYTES = 4 };

static kiln_element element_of(unsigned char type) {
    static const kiln_element elements[] = {
        [0x08] = {'u', 1, true, false}, [0x09] = {'i', 1, true, false},
        [0x0b] = {'i', 2, true, false}, [0x0c] = {'i', 4, true, false},
        [0x0d] = {'f', 4, true, false}, [0x0e] = {'f', 8, true, false}};
    return elements[type < sizeof elements / sizeof *elements ? type : 0];
}

bool kiln_idx_has_magic(const unsigned char *bytes, size_t count) {
    return count >= MAGIC_BYTES && bytes[0] == 0 && bytes[1] == 0 && element_of(bytes[2]).kind;
}

kiln_status kiln_idx_parse(const char *path, kiln_mapping mapping, kiln_stored *array) {
    const unsigned char *bytes = (const unsigned char *)mapping.bytes;
    if (!kiln_idx_has_magic(bytes, mapping.size))
        return kiln_fail("%s is damaged, or not an IDX file", path);
    *array = (kiln_stored){.element = element_of(bytes[2]), .shape.rank = bytes[3]};
    if (array->shape.rank > KILN_MAX_RANK)
        return kiln_fail("%s has more than %d axes; reshape it", path, KILN_MAX_RANK);
    size_t start = MAGIC_BYTES + (size_t)array->shape.rank * SIZE_BYTES;
    if (mapping.size < start) return kiln_fail("%s is cut short in its header", path);
    for (size_t at = MAGIC_BYTES; at < start; at++) {
        int64_t *size = &array->shape.sizes[(at - MAGIC_BYTES) / SIZE_BYTES];
        *size = *size << 8 | bytes[at];
    }
    return kiln_stored_claim(path, mapping, start, array);
}
