/* Checkpoints, as the files that write and read them share them. docs/files.md has the format,
 * which every later version must go on reading. */
#ifndef KILN_INFERENCE_CHECKPOINT_H
#define KILN_INFERENCE_CHECKPOINT_H

#include "inference/svi.h"
#include "io/safetensors.h"

#define KILN_CHECKPOINT_FORMAT "kiln-fit"
#define KILN_DEFAULT_OPTIMIZER "scheduled-adam"
enum { KILN_CHECKPOINT_VERSION = 1 };

/* ---- identity.c: what makes two fits the same, in words that outlast a version ---- */

/* The metadata of the fit's checkpoint; NULL on failure. */
json_object *kiln_checkpoint_metadata(const kiln_svi *fit);
/* Fails with the first difference of guide, optimizer, plates or sites. */
kiln_status kiln_checkpoint_compare(json_object *saved, json_object *own);

/* ---- save.c ---- */

/* The name in a checkpoint of one of the job's variables. */
void kiln_checkpoint_name(const kiln_job *job, int variable, kiln_text *name);
/* A coded column's labels in the order of their codes, each followed by a NUL. */
kiln_status kiln_checkpoint_labels(const kiln_svi *fit, const char *column, kiln_text *labels);
/* Sets fit->frozen, unless it is set. All processes call it. */
kiln_status kiln_svi_find_frozen(kiln_svi *fit);
/* Saves in the course of a run, to which a file that cannot be written only adds a warning. */
kiln_status kiln_svi_save_in_passing(kiln_svi *fit);

#endif
