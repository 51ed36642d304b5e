/* Files mapped into memory, and the two binary formats of arrays that are read that way. */
#ifndef KILN_IO_MAPPING_H
#define KILN_IO_MAPPING_H

#include "tensor/graph.h"

/* Starts as {0}. Only the pages that are touched are read. */
typedef struct kiln_mapping {
    const char *bytes;
    size_t size;
} kiln_mapping;

kiln_status kiln_mapping_open(const char *path, kiln_mapping *mapping);
void kiln_mapping_close(kiln_mapping *mapping);

/* An array as a file holds it: row-major and little-endian, but not always aligned. */
typedef struct kiln_stored {
    const char *name;
    const char *type; /* as the format spells it, if it was read */
    kiln_dtype dtype; /* 0 for a type that Kiln lacks */
    kiln_shape shape;
    const void *values;
} kiln_stored;

size_t kiln_dtype_bytes(kiln_dtype dtype);
/* False if the array, as doubles, would be too large for any memory. */
bool kiln_shape_fits(kiln_shape shape);

/* NumPy's format. The array gets no name, and points into the mapping. */
kiln_status kiln_npy_parse(const char *path, kiln_mapping mapping, kiln_stored *array);

#endif
