/* A model's plate diagram, for Graphviz. */
#ifndef KILN_INFERENCE_MODEL_DOT_H
#define KILN_INFERENCE_MODEL_DOT_H

#include "ppl/core/trace.h"

/* Needs the trace's graph to be current. */
void kiln_trace_dot(const kiln_trace *trace, kiln_text *dot);

#endif
