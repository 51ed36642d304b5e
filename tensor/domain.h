/* How far a tensor is from being finite. */
#ifndef KILN_TENSOR_DOMAIN_H
#define KILN_TENSOR_DOMAIN_H

#include "tensor/graph.h"

/* A scalar whose gradient leads to where t is defined: the total by which operands of logarithms
 * and roots are negative, and by which comparisons miss that guard an infinity or a NaN. It sees
 * neither into scans nor into sums over discrete latents. */
kiln_tensor kiln_domain_violation(kiln_tensor t);

#endif
