/* Writing a plan out as C or CUDA. Launch n is the function `kernel_n`, whose text and arguments
 * are recorded in the plan. No text of the user's reaches the source, and nor do row counts.
 *
 * On a CPU:  void kernel_n(const int64_t *arguments, int64_t step, int64_t thread)
 * On a GPU its one parameter holds the number of steps, for a launch that repeats, and then the
 * arguments; or, if there are more than KILN_MOST_ARGUMENTS, their address. */
#ifndef KILN_TENSOR_EMIT_EMIT_H
#define KILN_TENSOR_EMIT_EMIT_H

#include "tensor/schedule/plan.h"

/* Appends to `prelude` what any of the functions needs before it. */
void kiln_emit(kiln_plan *plan, kiln_text *prelude);

#endif
