/* Copying a struct of keyword arguments across versions. */
#include "base/options.h"

#include "base/error.h"

#include <string.h>

bool kiln_read_keywords(const char *call, void *ours, size_t our_size, const void *theirs,
                        size_t their_size) {
    memset(ours, 0, our_size);
    if (!theirs) return true;
    const char *problem =
        their_size < sizeof(size_t) ? "set the options' struct_size to their sizeof" : NULL;
    for (size_t i = our_size; i < their_size; i++)
        if (((const char *)theirs)[i])
            problem = "an option is newer than this library, version " KILN_VERSION;
    if (problem) return kiln_fail("%s%s%s", call, *call ? ": " : "", problem), false;
    memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
    return true;
}

kiln_status kiln_options_copy(void *ours, size_t our_size, const void *theirs) {
    static const size_t sizeless = 0;
    const size_t *size = theirs ? theirs : &sizeless;
    return kiln_read_keywords("", ours, our_size, size, *size) ? KILN_OK : KILN_FAILED;
}
