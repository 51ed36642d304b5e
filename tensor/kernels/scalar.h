/* All the scalar maths, for C and CUDA: k_NAME_f32 and k_NAME_f64. Include this, not its parts,
 * each of which relies on those before it. */
#ifndef KILN_KERNELS_SCALAR_H
#define KILN_KERNELS_SCALAR_H

/* clang-format off */
#include "tensor/kernels/types.h"
#include "tensor/kernels/polynomials.h"
#include "tensor/kernels/elementary.h"
#include "tensor/kernels/gamma.h"
#include "tensor/kernels/gamma_slope.h"
#include "tensor/kernels/philox.h"
#include "tensor/kernels/draws.h"
/* clang-format on */

#endif
