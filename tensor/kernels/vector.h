/* All the maths for CPU vectors, k_NAME_v, on top of the scalar maths. Before including it, define
 * K_REAL_BITS (32 or 64) and K_LANES, so that a vector of reals has 16, 32 or 64 bytes. */
#ifndef KILN_KERNELS_VECTOR_H
#define KILN_KERNELS_VECTOR_H

/* clang-format off */
#include "tensor/kernels/scalar.h"
#include "tensor/kernels/vector_types.h"
#include "tensor/kernels/vector_machine.h"
#include "tensor/kernels/vector_elementary.h"
#include "tensor/kernels/vector_gamma.h"
#include "tensor/kernels/vector_draws.h"
/* clang-format on */

#endif
