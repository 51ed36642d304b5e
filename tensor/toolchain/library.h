/* Loads an optional shared library into a table of function pointers. */
#ifndef KILN_TENSOR_TOOLCHAIN_LIBRARY_H
#define KILN_TENSOR_TOOLCHAIN_LIBRARY_H

#include <stdbool.h>
#include <stddef.h>

typedef struct kiln_symbol {
    const char *name;
    size_t offset; /* of its pointer in the table */
} kiln_symbol;

/* Expands its argument first, so that a header's `#define cuMemAlloc cuMemAlloc_v2` applies. */
#define KILN_QUOTE(name) KILN_QUOTE_(name)
#define KILN_QUOTE_(name) #name

typedef struct kiln_library {
    void *handle;      /* NULL after a failure; never closed */
    char problem[512]; /* the cause of that failure */
} kiln_library;

/* Opens `file`, a path or a name for the loader to find, and fills the table. Records no error. */
bool kiln_library_load(kiln_library *library, const char *file, const kiln_symbol *symbols,
                       size_t count, void *table);

#endif
