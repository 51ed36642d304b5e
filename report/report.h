/* The report: one page about a run. Each section shows a bounded number of things, so the page's
 * size and cost do not grow with the model. A section that lacks memory leaves the error. */
#ifndef KILN_REPORT_REPORT_H
#define KILN_REPORT_REPORT_H

#include "inference/predict/replicates.h"
#include "inference/results/results.h"
#include "report/plot.h"

#include <kiln/output.h>

/* What a report is about. */
typedef struct kiln_subject {
    kiln_output_options given; /* with the model, context and data of its fit or sampler */
    /* The model traced over all its data, in the current graph; or NULL, with the reason. */
    const kiln_trace *trace;
    bool lacks_outcomes; /* so the trace is a prediction's, and there is a reason too */
    char reason[KILN_ERROR_BYTES];
} kiln_subject;

/* For a kiln_folder_file, whose context is the kiln_output_options. */
kiln_status kiln_report_print(FILE *out, const void *options);

/* ---- The sections, in order ---- */

void kiln_report_overview(FILE *out, const kiln_subject *subject); /* run.c */
void kiln_report_warnings(FILE *out, const kiln_subject *subject); /* run.c */
void kiln_report_marginals(FILE *out, const kiln_subject *subject);
void kiln_report_effects(FILE *out, const kiln_subject *subject);
void kiln_report_check(FILE *out, const kiln_subject *subject);
void kiln_report_loss(FILE *out, const kiln_subject *subject);
void kiln_report_chains(FILE *out, const kiln_subject *subject);
void kiln_report_model(FILE *out, const kiln_subject *subject);    /* diagram.c */
void kiln_report_settings(FILE *out, const kiln_subject *subject); /* run.c */

/* From statistics.c: the table of the predictive check. */
void kiln_print_statistics(FILE *out, const kiln_replicates *r, bool whole_numbers);

/* The drawn sites in the order in which the model reaches them, or else by name. It gives NULL at
 * the end; `*at` starts as 0. */
const kiln_drawn_site *kiln_subject_next_site(const kiln_subject *subject, int *at);
bool kiln_has_labels(const kiln_drawn_site *site);
/* Whether a site's elements get a histogram each, not an interval. */
bool kiln_has_marginals(const kiln_drawn_site *site);

#endif
