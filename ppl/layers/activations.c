/* The activations that are not already among the tensor ops. */
#include <kiln/layers.h>
#include <math.h>

/* The test is this way round so that a NaN passes through. */
kiln_tensor(kiln_relu)(kiln_tensor x) { return kiln_where(kiln_le(x, 0), 0.0, x); }

kiln_tensor(kiln_gelu)(kiln_tensor x) {
    return kiln_mul(0.5, x, kiln_add(1, kiln_erf(kiln_mul(M_SQRT1_2, x))));
}
