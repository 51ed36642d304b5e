/* Structs of keyword arguments, which may be older or newer than the library's. */
#ifndef KILN_BASE_OPTIONS_H
#define KILN_BASE_OPTIONS_H

#include <kiln/base.h>

/* Copies the caller's struct into our version; NULL gives the defaults. Errors name the `call`. */
bool kiln_read_keywords(const char *call, void *ours, size_t our_size, const void *theirs,
                        size_t their_size);
#define KILN_READ_KEYWORDS(call, ours, theirs)                                                     \
    kiln_read_keywords(call, &(ours), sizeof(ours), theirs, (theirs) ? (theirs)->struct_size : 0)

/* The same for a struct that must be given, and that begins with its size. */
kiln_status kiln_options_copy(void *ours, size_t our_size, const void *theirs);

#endif
