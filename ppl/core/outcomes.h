/* Outcomes that are read as codes or as an index: their blanks, and how results show them. */
#ifndef KILN_PPL_CORE_OUTCOMES_H
#define KILN_PPL_CORE_OUTCOMES_H

#include "ppl/core/columns.h"
#include "ppl/core/trace.h"

/* Notes which codes a site observes, so that its results can be written as labels, and whether it
 * skips their blanks. */
void kiln_note_outcome(kiln_tracer *tracer, const kiln_site *site);
/* The numbers that results have in place of its codes, or {0}; and its value as they have it. */
kiln_tensor kiln_site_numbers(const kiln_tracer *tracer, const kiln_site *site);
kiln_tensor kiln_site_shown(const kiln_tracer *tracer, const kiln_site *site);

/* Fails if the index is a column that has blanks. */
kiln_status kiln_refuse_blank_index(const kiln_tracer *tracer, kiln_tensor index);
/* Fails unless each such column that was read after `earlier` is only observed, with KILN_SKIP. */
void kiln_check_blanks(const kiln_trace *trace, const kiln_column_read *earlier);

#endif
