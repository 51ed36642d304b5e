/* Telling whether two copies of an array are the same. */
#ifndef KILN_INFERENCE_RESULTS_FINGERPRINT_H
#define KILN_INFERENCE_RESULTS_FINGERPRINT_H

#include "ppl/core/levels.h"

#include <kiln/results.h>

/* Covers every bit of those elements, and their positions. The fingerprints of two ranges add up to
 * that of both. */
uint64_t kiln_fingerprint_elements(kiln_source source, int64_t first, int64_t count);

/* As a training record holds it. Fails if the array cannot be used that way. */
kiln_status kiln_fingerprint(const kiln_data_array *array, kiln_column_use use,
                             kiln_reading reading, double *print);
/* Whether the array begins, along every axis, with the one that has this entry. */
bool kiln_begins_alike(const kiln_data_array *array, kiln_column_use use, kiln_reading reading,
                       const kiln_value *entry);

#endif
