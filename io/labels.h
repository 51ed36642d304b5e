/* What a list of labels shows of itself: whether it has an order, and which labels look alike. */
#ifndef KILN_IO_LABELS_H
#define KILN_IO_LABELS_H

#include <kiln/base.h>

/* ---- order.c ---- */

/* The decimal mark with which all are numbers, or 0. */
char kiln_labels_mark(const char *const *labels, int64_t count);
/* Whether the numbers within them rise, as in 2024Q4, 2025Q1 or in 18-24, 25-34. */
bool kiln_labels_count_up(const char *const *labels, int64_t count);
/* The labels as seconds, which the caller frees. NULL unless all are dates or times of one form,
 * and every form that fits gives the same order. */
double *kiln_labels_as_times(const char *const *labels, int64_t count);
/* Whether they stand in an order of their own: as rising numbers or times, or counting up. */
bool kiln_labels_in_order(const char *const *labels, int64_t count);

/* ---- alike.c ---- */

/* Finds two that differ only in letter case, in spaces, or in whether an accent is a character of
 * its own. Both positions are -1 if there are none. */
kiln_status kiln_labels_find_alike(const char *const *labels, int64_t count, int64_t pair[2]);

#endif
