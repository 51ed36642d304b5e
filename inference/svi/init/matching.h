/* Copying an earlier fit's arrays into a new fit's parameters, groups being matched by their
 * labels.
 */
#ifndef KILN_INFERENCE_SVI_INIT_MATCHING_H
#define KILN_INFERENCE_SVI_INIT_MATCHING_H

#include "inference/results/sealed_file.h"
#include "inference/svi/fit.h"

typedef struct kiln_warming {
    kiln_svi *fit;
    const kiln_sealed_file *saved;
} kiln_warming;

/* Each position on a tensor's axes has the position of the same group in the earlier fit, or -1. */
typedef struct kiln_matching {
    kiln_shape shape, earlier;
    int64_t *positions[KILN_MAX_RANK]; /* NULL where they are the same */
} kiln_matching;

/* `axes` has each axis's plate, or NULL. */
kiln_matching kiln_match(kiln_warming w, kiln_shape shape, const kiln_plate *const *axes);
void kiln_matching_free(kiln_matching *m);
#define KILN_SCOPED_MATCHING KILN_SCOPED_BY(kiln_matching_free) kiln_matching

/* The earlier row-major position of an element, or -1 for one of a new group. */
int64_t kiln_earlier_position(const kiln_matching *m, int64_t position);
/* The earlier tensor, which begins at `first` in `from`, laid out as the new one; NaN for a new
 * group. The caller frees it. */
double *kiln_matched(const kiln_matching *m, const kiln_stored *from, int64_t first);
/* Overlays `count` elements of a parameter, from `offset` on, with those of `values` that are
 * finite.
 */
void kiln_overlay(kiln_warming w, const kiln_trained *trained, int64_t offset, int64_t count,
                  const double *values);

/* The earlier array of the parameter's name, or NULL. */
const kiln_stored *kiln_earlier_array(kiln_warming w, const kiln_trained *trained);
/* Copies that if it has the matching's earlier shape, and returns whether it did. New groups get
 * `fresh`, unless that is NaN. */
bool kiln_copy_matched(kiln_warming w, const kiln_trained *trained, const kiln_matching *m,
                       double fresh);

/* From messages.c: copies what a multilevel guide has beyond its blocks. `globals` matches the
 * elements of its joint block. */
void kiln_copy_messages(kiln_warming w, const kiln_matching *globals);

#endif
