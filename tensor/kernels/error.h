/* The error function and its relatives, in every form. */
#ifndef KILN_KERNELS_ERROR_H
#define KILN_KERNELS_ERROR_H

#define K_SQRT_HALF 0.7071067811865476
#define K_SQRT_PI 1.772453850905516

/* clang-format off */
/* NOLINTBEGIN(readability-duplicate-include) */
#define K_FORM 32
#include "tensor/kernels/form.h"
#include "tensor/kernels/error_forms.h"
#define K_FORM 64
#include "tensor/kernels/form.h"
#include "tensor/kernels/error_forms.h"
#ifdef K_LANES
#define K_FORM 0
#include "tensor/kernels/form.h"
#include "tensor/kernels/error_forms.h"
#endif
/* NOLINTEND(readability-duplicate-include) */
/* clang-format on */

#endif
