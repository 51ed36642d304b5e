/* What the files of this folder share. It turns fits, samplers and draws into a run's files. */
#ifndef KILN_OUTPUT_OUTPUT_H
#define KILN_OUTPUT_OUTPUT_H

#include "inference/results/results.h"
#include "report/report.h"

/* Each is for a kiln_folder_file. */
kiln_status kiln_losses_write(FILE *stream, const void *fit);
kiln_status kiln_loo_write(FILE *stream, const void *loo);
kiln_status kiln_subject_write(FILE *stream, const void *options); /* report.html */
kiln_status kiln_arviz_write(FILE *stream, const void *options);   /* posterior.nc */

/* Runs a writer on a subject that has the options, and the model's trace in the current graph. */
kiln_status kiln_write_traced(FILE *stream, const kiln_output_options *given,
                              void (*write)(FILE *stream, kiln_subject *subject));

/* Parts of the report's subject. What they allocate is in the current graph. */
const char *kiln_method_of(const kiln_output_options *given);
const kiln_setting *kiln_settings_of(const kiln_output_options *given);
kiln_site_graph kiln_site_graph_of(const kiln_trace *trace);

#endif
