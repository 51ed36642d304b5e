/* Order statistics of numbers, none of which is NaN. Summaries and LOO want some for each of
 * millions of elements, and a library's routines lose most of their time to mispredicted branches.
 */
#ifndef KILN_BASE_SELECTION_H
#define KILN_BASE_SELECTION_H

#include <stdint.h>

/* Puts the value of that rank, from 0, in its place, with none greater before it and none less
 * after it, and returns it. */
double kiln_select_rank(double *values, int64_t count, int64_t rank);
void kiln_sort_numbers(double *values, int64_t count); /* ascending */

#endif
