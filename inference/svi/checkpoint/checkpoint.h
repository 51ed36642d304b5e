/* Checkpoints, as the files that write and read them share them. docs/files.md has the format,
 * which every later version must go on reading. */
#ifndef KILN_INFERENCE_SVI_CHECKPOINT_CHECKPOINT_H
#define KILN_INFERENCE_SVI_CHECKPOINT_CHECKPOINT_H

#include "inference/results/sealed_file.h"
#include "inference/svi/fit.h"

#define KILN_DEFAULT_OPTIMIZER "scheduled-adam"

/* ---- metadata.c: what makes two fits the same, in words that outlast a version ---- */

/* The metadata of the fit's checkpoint; NULL on failure. */
json_object *kiln_checkpoint_metadata(const kiln_svi *fit);
/* Fails with the first difference of guide, optimizer, plates or sites. */
kiln_status kiln_checkpoint_compare(json_object *saved, json_object *own);

/* ---- save.c ---- */

/* A checkpoint names one of the job's variables KIND/NAME. */
const char *kiln_checkpoint_kind(const kiln_job *job, int variable);
/* What a save would write, in every process; NULL on failure. The caller frees it. */
char *kiln_checkpoint_bytes(kiln_svi *fit, size_t *size);
/* A periodic save. A file that cannot be written only adds a warning. */
kiln_status kiln_svi_autosave(kiln_svi *fit);

/* ---- changed_data.c ---- */

/* Sets fit->frozen and fit->fingerprints, unless they are set. All processes call it. */
kiln_status kiln_svi_survey_data(kiln_svi *fit);
/* The name of an array or a frozen value that is not as it was, or NULL. `own` is the fit's
 * metadata. */
const char *kiln_checkpoint_changed_data(const kiln_sealed_file *saved, const kiln_svi *fit,
                                         json_object *own);

#endif
