/* Checkpoints, as the files that write and read them share them. docs/files.md has the format,
 * which every later version must go on reading. */
#ifndef KILN_INFERENCE_SVI_CHECKPOINT_CHECKPOINT_H
#define KILN_INFERENCE_SVI_CHECKPOINT_CHECKPOINT_H

#include "inference/svi/fit.h"
#include "io/binary/safetensors.h"

#define KILN_CHECKPOINT_FORMAT "kiln-fit"
#define KILN_DEFAULT_OPTIMIZER "scheduled-adam"
enum { KILN_CHECKPOINT_VERSION = 1 };

/* ---- identity.c: what makes two fits the same, in words that outlast a version ---- */

/* The metadata of the fit's checkpoint; NULL on failure. */
json_object *kiln_checkpoint_metadata(const kiln_svi *fit);
/* Fails with the first difference of guide, optimizer, plates or sites. */
kiln_status kiln_checkpoint_compare(json_object *saved, json_object *own);

/* ---- saved.c ---- */

typedef struct kiln_checkpoint {
    const char *path; /* borrowed; set it, and zero the rest, before opening */
    kiln_mapping mapping;
    kiln_safetensors file;
    uint32_t checksum;
} kiln_checkpoint;

/* Checks the format, its version and the checksum. Close it even after a failure. */
kiln_status kiln_checkpoint_open(kiln_checkpoint *saved);
void kiln_checkpoint_close(kiln_checkpoint *saved);

/* The metadata and the array whose name is `kind` followed by `name`. NULL, and no error unless
 * memory ran out, if there is none. */
const char *kiln_checkpoint_text(const kiln_checkpoint *saved, const char *kind, const char *name);
const kiln_stored *kiln_checkpoint_find(const kiln_checkpoint *saved, const char *kind,
                                        const char *name);
/* Fails unless the metadata has a whole number up to `most` under that key. */
kiln_status kiln_checkpoint_whole(const kiln_checkpoint *saved, const char *key, uint64_t most,
                                  uint64_t *value);

bool kiln_stored_has_reals(const kiln_stored *array, kiln_shape shape); /* false for NULL */
double kiln_stored_real(const kiln_stored *array, int64_t position);
double *kiln_stored_reals(const kiln_stored *array); /* the caller frees them; NULL on failure */

/* ---- load.c ---- */

/* Of the checkpoint at that path or in that folder; 0, and no error, if it cannot be read. */
int kiln_checkpoint_precision(const char *path);

/* ---- save.c ---- */

/* The name in a checkpoint of one of the job's variables. */
void kiln_checkpoint_name(const kiln_job *job, int variable, kiln_text *name);
/* A coded column's labels in the order of their codes, each followed by a NUL. */
kiln_status kiln_checkpoint_labels(const kiln_svi *fit, const char *column, kiln_text *labels);
/* Sets fit->frozen and fit->fingerprints, unless they are set. All processes call it. */
kiln_status kiln_svi_survey_data(kiln_svi *fit);
/* Saves in the course of a run, to which a file that cannot be written only adds a warning. */
kiln_status kiln_svi_save_in_passing(kiln_svi *fit);

#endif
