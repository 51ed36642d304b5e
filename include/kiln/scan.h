/* Scans: loops over time whose body is traced once, so that their compiled size does not grow with
 * their length.
 *
 *     kiln_tensor level = kiln_scalar(0);
 *     KILN_SCAN("time", kiln_size(y, 0), &level) {
 *         kiln_tensor now = kiln_at(y, kiln_plate_index("time"));
 *         now = kiln_observe("y", kiln_normal(level, sigma), now);
 *         level = kiln_add(level, kiln_mul(rate, kiln_sub(now, level)));
 *     }
 *
 * A carry is a real tensor whose shape never changes. Inside the block it starts as the step before
 * left it, and afterwards it holds its last value. A site inside stands for all the steps: its
 * values have time as their first axis. */
#ifndef KILN_SCAN_H
#define KILN_SCAN_H

#include <kiln/keywords.h>

/* The call behind KILN_SCAN; kiln_leave takes its result, and writes to the carries. */
KILN_API int kiln_scan_enter(const char *name, int64_t length, int count,
                             kiln_tensor *const *carries);

/* After the block: a tensor that was made inside it, at every step, along a new first axis. For a
 * carry, that is its value after each step. */
KILN_API kiln_tensor kiln_history(kiln_tensor t);

/* clang-format off */
#define KILN_SCAN_OF_(name, length, ...) KILN_SCOPE_(__extension__({ \
    kiln_tensor *const kiln_carries_[] = {__VA_ARGS__}; \
    kiln_scan_enter(name, length, sizeof kiln_carries_ / sizeof(kiln_tensor *) - 1, \
                    kiln_carries_); }))
/* KILN_SCAN(name, length, &carry, ...) { ... } */
#define KILN_SCAN(name, ...) KILN_SCAN_OF_(name, __VA_ARGS__, NULL)
/* clang-format on */

#endif
