/* The files in which the draws of chains grow while those run, so that a run that is interrupted or
 * killed keeps them. Only the first process writes. */
#ifndef KILN_INFERENCE_RESULTS_FOLDER_GROWING_H
#define KILN_INFERENCE_RESULTS_FOLDER_GROWING_H

#include "inference/results/chains.h"

typedef struct kiln_growing_files {
    char *folder; /* once it has begun, the workplace; NULL if there is none, or it has failed */
    kiln_warnings *warnings;
    bool begun;
} kiln_growing_files;

/* The folder is copied, and may be NULL. Close the stream even on failure. */
kiln_status kiln_growing_open(kiln_growing_files *stream, const char *folder,
                              kiln_warnings *warnings);
void kiln_growing_close(kiln_growing_files *stream);

/* Adds a chain's draws from `first` to before `end`. The draws are still in memory, so a file that
 * cannot be written only ends the stream, with a warning. */
kiln_status kiln_growing_append(kiln_growing_files *stream, const kiln_draws *draws, int chain,
                                int64_t first, int64_t end);
/* Puts these whole chains in place of what the files hold, with failures treated likewise. */
kiln_status kiln_growing_replace(kiln_growing_files *stream, const kiln_draws *draws);
/* For a run that is cancelled: writes the largest sites, which the growing files lack, as far as
 * each chain has come. Keeps the thread's error. */
void kiln_growing_rescue(kiln_growing_files *stream, const kiln_draws *draws,
                         const int64_t *lengths);

#endif
