/* The folder of results, as the report, the sampler and the command line share it. */
#ifndef KILN_INFERENCE_OUTPUT_H
#define KILN_INFERENCE_OUTPUT_H

#include <kiln/output.h>
#include <limits.h>
#include <stdio.h>

#define KILN_CHECKPOINT_FILE "fit.safetensors"

/* Replaces the results. `report` writes report.html, and is given the options. */
kiln_status kiln_output_replace(const char *folder, const kiln_output_options *given,
                                kiln_status (*report)(FILE *stream, const void *options));

/* ---- unfinished.c: what a run writes before it has succeeded ---- */

typedef struct kiln_path {
    char chars[PATH_MAX + 64]; /* one that is cut short is too long for the system too */
} kiln_path;

/* Where a run keeps its growing draws or its checkpoint: the folder itself, or its subfolder
 * `unfinished` if it holds the results of an earlier run, which a failure must not touch. */
kiln_path kiln_output_workplace(const char *folder);
/* Where a fit saves itself. One that resumes goes on with the latest checkpoint, where that is. */
kiln_path kiln_output_checkpoint(const char *folder, bool resume);
/* Removes the draws in that subfolder, and the subfolder if it is then empty. */
void kiln_output_drop_unfinished(const char *folder);

typedef enum kiln_checkpoint_fate {
    KILN_CHECKPOINT_IS_OURS, /* one in the subfolder moves up */
    KILN_CHECKPOINT_IS_STALE
} kiln_checkpoint_fate;
/* After the results have been replaced. */
kiln_status kiln_output_settle_checkpoint(const char *folder, kiln_checkpoint_fate fate);

#endif
