/* Generating a plan's source. Launch n is the function `kernel_n`, and its arguments are recorded
 * in the plan. No text of the user's reaches the source, and nor do row counts. With K_PARTS
 * and K_PART defined, only every K_PARTS-th kernel is compiled. */
#ifndef KILN_TENSOR_CODEGEN_EMIT_H
#define KILN_TENSOR_CODEGEN_EMIT_H

#include "tensor/schedule/plan.h"

/* void kernel_n(const int64_t *arguments, int64_t step, int64_t thread) */
void kiln_emit_cpu(kiln_plan *plan, kiln_text *source);
/* One parameter: the arguments, then the number of steps for a launch that repeats. */
void kiln_emit_cuda(kiln_plan *plan, kiln_text *source);

#endif
