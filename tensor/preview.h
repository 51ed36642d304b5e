/* Looking at a few elements of a large tensor on the reference interpreter, at a known cost. */
#ifndef KILN_TENSOR_PREVIEW_H
#define KILN_TENSOR_PREVIEW_H

#include "tensor/graph.h"

/* kiln_take at valid positions, which the graph borrows. As for a minibatch, only the elements that
 * they need are computed. */
kiln_tensor kiln_preview(kiln_tensor t, int axis, const int64_t *positions, int64_t count);

/* Whether t reads no variable, draw, step or carry. Unlike kiln_is_data, a scan's series can be so.
 */
bool kiln_is_fixed(kiln_tensor t);

/* How many elements the interpreter computes, when a program is created and in each step. */
typedef struct kiln_effort {
    double once, each_step;
} kiln_effort;
kiln_status kiln_effort_of(kiln_tensor t, kiln_effort *effort);

#endif
