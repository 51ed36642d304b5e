/* Making the report's replicates, within a bounded amount of work. */
#ifndef KILN_OUTPUT_REPLICATES_H
#define KILN_OUTPUT_REPLICATES_H

#include "ppl/core/trace.h"
#include "report/replicates.h"

#include <kiln/output.h>

/* For an observed site of a trace of the given model, whose graph is current. The error says why
 * there are none. `budget` is about how many elements may be computed, and is lessened by as many
 * as were. */
kiln_status kiln_replicates_make(const kiln_output_options *given, const kiln_tracer *tracer,
                                 const kiln_site *site, double *budget, kiln_replicates *made);

/* censoring.c: `bounds` has one for each observation; `sign` is 1 for upper ones, -1 for lower. */
void kiln_replicates_censor(kiln_replicates *made, const double *bounds, double sign);

#endif
