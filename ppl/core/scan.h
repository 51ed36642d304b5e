/* A model's scans, and the sites inside them. For ppl/ alone.
 *
 * A model's own handlers see such a site one step at a time. Inference sees it whole, like one in a
 * plate that has time as its first axis, and so does a trace once the scan has ended. */
#ifndef KILN_PPL_CORE_SCAN_H
#define KILN_PPL_CORE_SCAN_H

#include "ppl/core/run.h"
#include "tensor/scan.h"

typedef struct kiln_scanned_site {
    struct kiln_scanned_site *next;
    kiln_site *site;
} kiln_scanned_site;

typedef struct kiln_model_carry {
    kiln_tensor *variable; /* the model's own */
    kiln_tensor carry, next, final;
} kiln_model_carry;

typedef struct kiln_model_scan {
    struct kiln_model_scan *outer;   /* the one around it */
    struct kiln_model_scan *earlier; /* the one that ended before it */
    int depth;
    kiln_run *run;
    const kiln_plate *plate;
    kiln_scan *scan;
    kiln_model_carry *carries;
    int count;
    kiln_scanned_site *sites, **sites_end;
} kiln_model_scan;

/* ---- plate.c ---- */

/* The plate that stands for a scan's steps. Its dim is 0 unless it is also entered as a plate. */
const kiln_plate *kiln_declare_steps(kiln_run *run, const char *name, int64_t length);

/* ---- scan_sites.c ---- */

/* Counts the steps of all the open scans, for the address of a draw; {0} outside scans. */
kiln_tensor kiln_run_step(const kiln_run *run);
/* t at the current step, if it has an axis for each open scan and then `rank` more; else t. */
kiln_tensor kiln_at_step(const kiln_run *run, kiln_tensor t, int rank);
/* Calls a `before` hook with the site as all its steps, and keeps this step of what it gives. */
void kiln_call_with_all_steps(kiln_run *run, const kiln_handler *handler, kiln_site *site);
/* Notes a settled site for its scan's end. An error if it uses a scan that has ended. */
void kiln_scan_note_site(kiln_run *run, kiln_site *site);
/* Gives the site the scan's axis. Before the scan's end, what follows from a carry is left. */
void kiln_scan_stack_site(const kiln_model_scan *scan, kiln_site *site, bool ended);

#endif
