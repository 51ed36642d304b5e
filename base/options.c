/* Copying a struct of keyword arguments across versions. */
#include "base/options.h"

#include "base/error.h"

#include <string.h>

kiln_status kiln_options_copy(void *ours, size_t our_size, const void *theirs) {
    memset(ours, 0, our_size);
    size_t size = theirs ? *(const size_t *)theirs : 0;
    if (size < sizeof size) return kiln_fail("the options must begin with their struct's size");
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i])
            return kiln_fail("an option is newer than this library, version %s", KILN_VERSION);
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return KILN_OK;
}
