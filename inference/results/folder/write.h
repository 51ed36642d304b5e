/* The files of a run's results, as the report, the sampler and the command line share them. */
#ifndef KILN_INFERENCE_RESULTS_FOLDER_WRITE_H
#define KILN_INFERENCE_RESULTS_FOLDER_WRITE_H

#include "inference/results/folder/destination.h"
#include "inference/results/folder/stan_csv.h"

#include <kiln/output.h>

/* The kind of run that has these results. */
kiln_result_kind kiln_output_kind(const kiln_output_options *given);
/* Replaces the results in an open destination. `report` writes report.html, given the options. */
kiln_status kiln_output_replace(const kiln_destination *to, const kiln_output_options *given,
                                kiln_status (*report)(FILE *stream, const void *options));

/* Puts in a workplace the record of the training, and chains' files that have no draws yet. */
kiln_status kiln_output_begin_chains(const char *workplace, const kiln_draws *draws);
/* Adds to those all the draws so far, for sites that are too large for the chains' files. */
kiln_status kiln_output_rescue_chains(const char *workplace, const kiln_draws *draws);

#endif
