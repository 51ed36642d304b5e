/* A training record: all that prediction needs beside the draws of the latents, so that it
 * needs neither the training data nor the guide. Posterior draws carry one. docs/files.md has its
 * format, which every later version must go on reading. */
#ifndef KILN_INFERENCE_RESULTS_FIT_RECORD_H
#define KILN_INFERENCE_RESULTS_FIT_RECORD_H

#include "inference/results/results.h"
#include "io/binary/safetensors.h"
#include "ppl/core/levels.h"

#include <kiln/svi.h>
#include <stdatomic.h>

#define KILN_TRAINING_FILE "training.safetensors"

typedef struct kiln_kept_levels {
    struct kiln_kept_levels *next;
    char *column;
    kiln_text labels; /* in the order of their codes, each followed by a NUL */
} kiln_kept_levels;

/* The arrays are named KIND/NAME:
 *     param, frozen            the values, a handwritten guide's too; unconstrained
 *     latent                   1 if there is one for each row, else 0; then the sizes
 *     numbers, index, codes    a fingerprint of a data array that was read so; then its sizes
 *     outcome                  1, for codes or an index that is observed
 *     within                   for HOST/COLUMN, where the column's labels are among the host's
 *                              levels: 1 if it has levels of its own too, else 0
 *     deterministic            1, for such a site among the fit's draws
 *     scan                     its length
 *     fit                      the scalars `rows` (0 without one table), `step` and `thinned` */
typedef struct kiln_training {
    kiln_values *arrays;
    kiln_kept_levels *levels;
    atomic_int sharers; /* references beyond the first */
} kiln_training;

extern const char *const kiln_column_kinds[3]; /* by kiln_column_use */

kiln_training *kiln_training_share(kiln_training *training); /* adds a reference; takes NULL */
kiln_training *kiln_training_create(void);                   /* empty */
void kiln_training_destroy(kiln_training *training);
/* Returns the empty text for the column's labels, or NULL. */
kiln_text *kiln_training_add_levels(kiln_training *training, const char *column);
/* The entry of a latent or a data array. */
void kiln_training_add_entry(kiln_training *training, const char *kind, const char *name,
                             double first, kiln_shape shape);

/* NULL, and no error, if there is none. */
const kiln_value *kiln_training_find(const kiln_training *training, const char *kind,
                                     const char *name);
const kiln_kept_levels *kiln_training_levels(const kiln_training *training, const char *column);
/* Each of them, in a list that the caller frees; NULL on failure. */
const char **kiln_kept_labels(const kiln_kept_levels *kept, int64_t *count);
double kiln_training_fact(const kiln_training *training, const char *name);
/* The sizes that follow the first element of a latent's or a data array's entry. */
kiln_shape kiln_training_shape(const kiln_value *entry);

int64_t kiln_rows_or_zero(const kiln_data *data); /* 0 unless it is one table */

/* ---- fit_record_file.c ---- */

/* As a sealed safetensors file, which is a checkpoint's form too. */
kiln_status kiln_training_put(FILE *stream, const kiln_training *training, json_object *metadata);
kiln_status kiln_training_write(FILE *stream, const void *context); /* for kiln_folder_file */
kiln_training *kiln_training_read(const char *path);
/* Kiln 0.1.0 kept a guide's own parameters, frozen values and levels only in the checkpoint. */
kiln_status kiln_training_add_guide(kiln_training *training, const char *checkpoint);

#endif
