/* Structs of keyword arguments, which may be older or newer than the library's. */
#ifndef KILN_BASE_OPTIONS_H
#define KILN_BASE_OPTIONS_H

#include <kiln/base.h>

/* Copies a caller's struct, which begins with its size, into our version. */
kiln_status kiln_options_copy(void *ours, size_t our_size, const void *theirs);

#endif
