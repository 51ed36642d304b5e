/* The files that hold a run's draws. */
#ifndef KILN_INFERENCE_RESULTS_FOLDER_WRITE_H
#define KILN_INFERENCE_RESULTS_FOLDER_WRITE_H

#include "inference/results/folder/destination.h"
#include "inference/results/folder/stan_csv.h"

/* Replaces the results in an open destination by the files of the draws, if any, and the others. */
kiln_status kiln_output_replace(const kiln_destination *to, const kiln_draws *draws,
                                const kiln_folder_file *others, int count);

/* Puts in a workplace the record of the training, and chains' files with their first `length`
 * draws. */
kiln_status kiln_output_begin_chains(const char *workplace, const kiln_draws *draws,
                                     int64_t length);
/* Adds to those all the draws so far, for sites that are too large for the chains' files. */
kiln_status kiln_output_rescue_chains(const char *workplace, const kiln_draws *draws);

#endif
