/* The report: one page about a run. Each section shows a bounded number of things, so the page's
 * size and cost do not grow with the model. A section that lacks memory leaves the error. */
#ifndef KILN_REPORT_REPORT_H
#define KILN_REPORT_REPORT_H

#include "base/error.h"
#include "report/layout.h"
#include "report/plot.h"
#include "report/replicates.h"

#include <kiln/chains.h>
#include <kiln/output.h>

enum { KILN_MOST_CHECKS = 4 };

/* The predictive check of one observed site. */
typedef struct kiln_site_check {
    const char *site;
    const char *refusal; /* why there are no replicates, or NULL */
    kiln_replicates replicates;
} kiln_site_check;

/* A row of the table of settings. */
typedef struct kiln_setting {
    const char *name, *value;
    struct kiln_setting *next;
} kiln_setting;

/* What a report is about. output/ gathers here whatever the public calls do not tell. */
typedef struct kiln_subject {
    kiln_output_options given; /* with the model, context and data of its fit or sampler */
    const char *method;        /* what the draws are, as a heading */
    const kiln_setting *settings;
    bool external_chains; /* a user's own sampler ran them, so of its columns only lp__ is set */

    /* The model traced over all its data; or NULL, with the reason. */
    const kiln_trace *trace;
    kiln_site_graph model;
    bool lacks_outcomes; /* so the trace is a prediction's, and there is a reason too */
    char reason[KILN_ERROR_BYTES];

    const char *check_title; /* NULL if such draws have no predictive check */
    kiln_site_check checks[KILN_MOST_CHECKS];
    int observed_sites; /* the first of which have those checks */
} kiln_subject;

void kiln_report_print(FILE *out, const kiln_subject *subject);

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
