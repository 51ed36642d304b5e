/* Telling whether two copies of an array are the same, as a checkpoint's data must be. */
#ifndef KILN_INFERENCE_RESULTS_FINGERPRINT_H
#define KILN_INFERENCE_RESULTS_FINGERPRINT_H

#include "inference/svi/checkpoint/checkpoint.h"

/* Of those elements and their positions. The prints of two ranges add up to that of both. */
uint64_t kiln_fingerprint_elements(kiln_source source, int64_t first, int64_t count);

/* Sets fit->fingerprints, unless it is set: a scalar "data/USE/NAME" for each array that the model
 * or guide reads. All processes call it. */
kiln_status kiln_svi_find_fingerprints(kiln_svi *fit);
/* The name of an array that is not as it was, or NULL. `own` is the fit's metadata. */
const char *kiln_checkpoint_changed_array(const kiln_checkpoint *saved, const kiln_svi *fit,
                                          json_object *own);

#endif
