/* Counting the pages of an array that a process touches. */
#ifndef KILN_TESTS_SUPPORT_PAGES_H
#define KILN_TESTS_SUPPORT_PAGES_H

#include <stddef.h>

/* Watches a mapping of `count` equal shares of whole pages, but for share `own`. `protection` is
 * the mapping's. */
void pages_watch(void *memory, size_t share_bytes, int count, int own, int protection);

/* Ends that, and returns the fraction of the watched pages that were touched. */
double pages_touched(void);

#endif
