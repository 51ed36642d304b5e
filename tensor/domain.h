/* Where a tensor is finite: how far a point is from there, and what decides it. */
#ifndef KILN_TENSOR_DOMAIN_H
#define KILN_TENSOR_DOMAIN_H

#include "tensor/graph.h"
#include "tensor/op.h"

/* Whether its result is finite for all operands of an ordinary size. */
bool kiln_op_keeps_finite(kiln_op op);

/* A scalar whose gradient leads to where t is defined: the total by which operands of logarithms
 * and roots are negative, and by which comparisons miss that guard an infinity or a NaN. It sees
 * neither into scans nor into sums over discrete latents. */
kiln_tensor kiln_domain_violation(kiln_tensor t);

/* Which of the sources t is made from by adding, multiplying, broadcasting and indexing with data
 * alone, so that each of its elements is a line in one of the source's; or -1. Sources may be {0}.
 */
int kiln_affine_source(kiln_tensor t, int count, const kiln_tensor *sources);

#endif
