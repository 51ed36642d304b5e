/* Summarising many elements of a site at once. */
#ifndef KILN_INFERENCE_RESULTS_SUMMARY_H
#define KILN_INFERENCE_RESULTS_SUMMARY_H

#include <kiln/results.h>

/* kiln_drawn_summary for `count` elements from `first` on, on several threads if that pays. */
kiln_status kiln_drawn_summaries(const kiln_drawn_site *site, int64_t first, int64_t count,
                                 kiln_summary *summaries);

#endif
