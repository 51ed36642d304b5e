/* Lists of labels: finding labels in them, whether they have an order, and which look alike. */
#ifndef KILN_IO_LABELS_LABELS_H
#define KILN_IO_LABELS_LABELS_H

#include "io/text/dates.h"

typedef struct kiln_label_list {
    const char *const *labels;
    int64_t count;
} kiln_label_list;

/* ---- match.c ---- */

bool kiln_labels_equal(kiln_label_list a, kiln_label_list b);
/* Whether all are numbers, and no two the same number. Then a value is enough to name one. */
bool kiln_labels_are_numbers(kiln_label_list known);
/* Gives each wanted label's place among the known, or -1: by value if those are numbers, so that
 * 7.0 is the level 7, and otherwise by spelling. */
kiln_status kiln_labels_match(kiln_label_list known, kiln_label_list wanted, int32_t *codes);

/* For matching many lists against one, from any threads. It borrows the labels; NULL on failure. */
typedef struct kiln_label_index kiln_label_index;
kiln_label_index *kiln_label_index_create(kiln_label_list known);
void kiln_label_index_destroy(kiln_label_index *index);
kiln_status kiln_label_index_match(const kiln_label_index *index, kiln_label_list wanted,
                                   int32_t *codes);

/* ---- order.c ---- */

/* The decimal mark with which all are numbers, or 0. */
char kiln_labels_mark(const char *const *labels, int64_t count);
/* Those numbers, which the caller frees. NULL if there are none, or with an error. */
double *kiln_labels_numbers(const char *const *labels, int64_t count);
/* Whether the numbers within them rise, as in 2024Q4, 2025Q1 or in 18-24, 25-34. */
bool kiln_labels_count_up(const char *const *labels, int64_t count);
/* The labels as seconds, which the caller frees. NULL unless all are dates or times of one form,
 * and every form that fits gives the same order. */
double *kiln_labels_as_times(kiln_label_list list, kiln_date_order order);
/* Whether they stand in an order of their own: as rising numbers or times, or counting up. */
bool kiln_labels_in_order(kiln_label_list list, kiln_date_order order);

/* ---- similar.c ---- */

/* Finds two that differ only in letter case, in spaces, in a final full stop, in width, or in
 * whether an accent is a character of its own. Both positions are -1 if there are none. */
kiln_status kiln_labels_find_alike(const char *const *labels, int64_t count, int64_t pair[2]);

#endif
