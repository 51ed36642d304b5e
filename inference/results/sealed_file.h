/* Reading checkpoints and training records: safetensors files with a format, a version and a
 * checksum. */
#ifndef KILN_INFERENCE_RESULTS_SEALED_FILE_H
#define KILN_INFERENCE_RESULTS_SEALED_FILE_H

#include "inference/results/results.h"
#include "io/binary/safetensors.h"

#define KILN_CHECKPOINT_FORMAT "kiln-fit"
#define KILN_TRAINING_FORMAT "kiln-training"
#define KILN_FORMAT_VERSION "1" /* of both */

typedef struct kiln_sealed_file {
    const char *path; /* borrowed; set it, and zero the rest, before opening */
    kiln_mapping mapping;
    kiln_safetensors file;
    uint32_t checksum;
} kiln_sealed_file;

/* Checks the format, its version and the checksum. Close it even after a failure. */
kiln_status kiln_sealed_open(kiln_sealed_file *saved, const char *format);
void kiln_sealed_close(kiln_sealed_file *saved);

/* The metadata and the array whose name is `kind` followed by `name`. NULL, and no error unless
 * memory ran out, if there is none. */
const char *kiln_sealed_text(const kiln_sealed_file *saved, const char *kind, const char *name);
const kiln_stored *kiln_sealed_find(const kiln_sealed_file *saved, const char *kind,
                                    const char *name);
/* Fails unless the metadata has a whole number up to `most` under that key. */
kiln_status kiln_sealed_whole(const kiln_sealed_file *saved, const char *key, uint64_t most,
                              uint64_t *value);

bool kiln_stored_has_reals(const kiln_stored *array, kiln_shape shape); /* false for NULL */
double kiln_stored_real(const kiln_stored *array, int64_t position);
double *kiln_stored_reals(const kiln_stored *array); /* the caller frees them; NULL on failure */

/* Of the checkpoint at that path or in that folder; 0, and no error, if it cannot be read. */
int kiln_checkpoint_precision(const char *path);

#endif
