/* Where weights start: Glorot and Bengio (2010), He et al. (2015), and PyTorch's default. */
#include "ppl/layers/layer.h"

#include <math.h>

static double variance_of(kiln_initializer initializer, const kiln_weight_spec *spec) {
    kiln_shape shape = spec->shape;
    double count = (double)kiln_shape_count(shape);
    double fan_in = shape.rank > 1 ? count / (double)shape.sizes[0] : count;
    double fan_out = shape.rank > 1 ? count / (double)shape.sizes[1] : count;
    if (spec->fan_in > 0) fan_in = spec->fan_in;
    if (spec->fan_out > 0) fan_out = spec->fan_out;
    switch (initializer) {
    case KILN_FAN_IN_UNIFORM: return 1 / (3 * fan_in);
    case KILN_GLOROT_UNIFORM:
    case KILN_GLOROT_NORMAL: return 2 / (fan_in + fan_out);
    case KILN_HE_UNIFORM:
    case KILN_HE_NORMAL: return 2 / fan_in;
    case KILN_STANDARD_NORMAL: return 1;
    }
    kiln_fail(".initializer is %d, which is not a kiln_initializer", (int)initializer);
    return NAN;
}

kiln_tensor kiln_layer_start(kiln_layer layer, const char *name, const kiln_weight_spec *spec) {
    if (kiln_given(spec->init)) {
        if (spec->initializer) kiln_fail("give .init or .initializer, not both");
        kiln_layer_fits("the starting value", spec->init, spec->shape);
        return kiln_expand(kiln_cast(spec->init, KILN_REAL), spec->shape);
    }
    kiln_initializer initializer = spec->initializer ? spec->initializer : spec->usual;
    if (!initializer) return kiln_expand(kiln_scalar(spec->constant), spec->shape);

    double variance = variance_of(initializer, spec);
    kiln_noise_address at = kiln_layer_address(layer, name, spec->shape);
    if (initializer == KILN_GLOROT_NORMAL || initializer == KILN_HE_NORMAL ||
        initializer == KILN_STANDARD_NORMAL)
        return kiln_mul(sqrt(variance), kiln_noise(KILN_NOISE_NORMAL, &at, kiln_scalar(0)));
    kiln_tensor uniform = kiln_noise(KILN_NOISE_UNIFORM, &at, kiln_scalar(0));
    return kiln_mul(sqrt(12 * variance), kiln_sub(uniform, 0.5));
}
