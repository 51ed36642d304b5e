/* Files mapped into memory, and the binary formats of arrays that are read that way. */
#ifndef KILN_IO_BINARY_MAPPING_H
#define KILN_IO_BINARY_MAPPING_H

#include "tensor/graph.h"

/* Starts as {0}. Only the pages that are touched are read. */
typedef struct kiln_mapping {
    const char *bytes;
    size_t size;
} kiln_mapping;

kiln_status kiln_mapping_open(const char *path, kiln_mapping *mapping);
void kiln_mapping_close(kiln_mapping *mapping);
/* Gives back the pages that have been touched, which are read again if they are needed. */
void kiln_mapping_release(kiln_mapping mapping);

/* How a file holds one element. The kinds are NumPy's: f, i, u, S for bytes and U for UTF-32, and
 * B for a bfloat16. */
typedef struct kiln_element {
    char kind; /* 0 for one that Kiln cannot read */
    int bytes;
    bool big_endian;
    bool is_truth;
} kiln_element;

/* An array as a file holds it, which is not always aligned. */
typedef struct kiln_stored {
    const char *name;
    const char *type; /* as a safetensors file spells it; NULL there for too many axes */
    kiln_dtype dtype; /* 0 unless the values are of that type, little-endian and row-major */
    kiln_shape shape;
    const void *values;
    kiln_element element; /* if it was read */
    bool column_major;
} kiln_stored;

/* The type that holds every value of such numbers. Only uint64 can overflow it. */
kiln_dtype kiln_element_holder(kiln_element element);
/* The element's own type, or 0 if Kiln has none. */
kiln_dtype kiln_element_dtype(kiln_element element);
/* Writes the array's numbers row-major in their holder's type. False if one overflows it. */
bool kiln_stored_convert(const kiln_stored *array, void *out);
/* The bytes of the element at a row-major position. */
const unsigned char *kiln_stored_at(const kiln_stored *array, int64_t position);
/* For a file of one array: its values are the rest of the mapping, if their size is right. */
kiln_status kiln_stored_claim(const char *path, kiln_mapping mapping, size_t start,
                              kiln_stored *array);

/* False if the array, as doubles, would be too large for any memory. */
bool kiln_shape_fits(kiln_shape shape);

/* NumPy's format, and MNIST's. The array gets no name, and points into the mapping. */
kiln_status kiln_npy_parse(const char *path, kiln_mapping mapping, kiln_stored *array);
kiln_status kiln_idx_parse(const char *path, kiln_mapping mapping, kiln_stored *array);
bool kiln_idx_has_magic(const unsigned char *bytes, size_t count);
bool kiln_safetensors_has_magic(const char *bytes, size_t count);

#endif
