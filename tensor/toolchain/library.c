/* Loads an optional shared library into a table of function pointers. */
#include "tensor/toolchain/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

bool kiln_library_load(kiln_library *library, const char *file, const kiln_symbol *symbols,
                       size_t count, void *table) {
    void *handle = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    if (!handle) {
        snprintf(library->problem, sizeof library->problem, "%s", dlerror());
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(handle, symbols[i].name);
        if (!address) {
            snprintf(library->problem, sizeof library->problem, "%s is too old: it lacks %s", file,
                     symbols[i].name);
            dlclose(handle);
            return false;
        }
        memcpy((char *)table + symbols[i].offset, &address, sizeof address);
    }
    library->handle = handle;
    return true;
}
