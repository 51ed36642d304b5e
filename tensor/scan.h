/* Scans without sites, for the library's own recurrences. The body is built once:
 *
 *     kiln_scan *scan = kiln_scan_begin(length);
 *     kiln_tensor sum = kiln_scan_carry(scan, kiln_scalar(0));
 *     kiln_scan_next(scan, sum, kiln_add(sum, kiln_take(x, kiln_scan_step(scan), 0)));
 *     kiln_scan_end(scan);
 *     ... kiln_scan_final(scan, sum) ...
 *
 * A tensor that follows from the step or a carry is "open", and means something only within the
 * body. After an error the scan is NULL, which every call accepts. */
#ifndef KILN_TENSOR_SCAN_H
#define KILN_TENSOR_SCAN_H

#include "tensor/graph.h"

typedef struct kiln_scan kiln_scan;

kiln_scan *kiln_scan_begin(int64_t length);
/* The same over the rows of a plate that is not subsampled. */
kiln_scan *kiln_scan_begin_over(int plate);
kiln_tensor kiln_scan_step(const kiln_scan *scan); /* a scalar integer, from 0 */
/* A real value as each step finds it, in the shape of `initial`. */
kiln_tensor kiln_scan_carry(kiln_scan *scan, kiln_tensor initial);
/* What the step leaves in it; this must broadcast to the carry's shape. By default, no change. */
void kiln_scan_next(kiln_scan *scan, kiln_tensor carry, kiln_tensor next);
void kiln_scan_end(kiln_scan *scan);

/* t at every step, along a new first axis. Before the end, t must follow from no carry. */
kiln_tensor kiln_scan_history(const kiln_scan *scan, kiln_tensor t);
/* The same, with time moved from the first axis to before the last `inner`. */
kiln_tensor kiln_over_time(const kiln_scan *scan, kiln_tensor t, int inner);
kiln_tensor kiln_scan_final(const kiln_scan *scan, kiln_tensor carry);

/* The plate of one scan in which t is open, other than these; KILN_NO_PLATE if there is none. */
int kiln_open_in(kiln_tensor t, int count, const int *but);
bool kiln_scan_varies(const kiln_scan *scan, kiln_tensor t);  /* whether t is open in it */
bool kiln_scan_carries(const kiln_scan *scan, kiln_tensor t); /* whether t follows from a carry */

#endif
