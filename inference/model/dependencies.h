/* Which sites each site uses directly. */
#ifndef KILN_INFERENCE_MODEL_DEPENDENCIES_H
#define KILN_INFERENCE_MODEL_DEPENDENCIES_H

#include "ppl/core/trace.h"

/* Calls `visit` once for each such pair, with positions in the trace's sequence, ordered by `to`
 * and then by `from`. The trace's graph is current. */
kiln_status kiln_trace_arrows(const kiln_trace *trace,
                              void (*visit)(int from, int to, void *context), void *context);

#endif
