/* Noise and pieces of formulas that several distributions use. */
#include "distributions/common/common.h"

#include <float.h>

static kiln_tensor noise(kiln_noise_kind kind, const kiln_noise_address *at, int part,
                         kiln_tensor parameter) {
    kiln_noise_address own = *at;
    if (part > 0) own.stream = kiln_hash_bytes(at->stream, &part, sizeof part);
    return kiln_noise(kind, &own, parameter);
}

kiln_tensor kiln_uniform_noise(const kiln_noise_address *at, int part) {
    return noise(KILN_NOISE_UNIFORM, at, part, kiln_scalar(0));
}

kiln_tensor kiln_normal_noise(const kiln_noise_address *at, int part) {
    return noise(KILN_NOISE_NORMAL, at, part, kiln_scalar(0));
}

kiln_tensor kiln_log_gamma_noise(const kiln_noise_address *at, int part,
                                 kiln_tensor concentration) {
    return noise(KILN_NOISE_LOG_GAMMA, at, part, concentration);
}

kiln_tensor kiln_poisson_noise(const kiln_noise_address *at, int part, kiln_tensor rate) {
    return noise(KILN_NOISE_POISSON, at, part, kiln_detach(rate));
}

kiln_tensor kiln_kept_within(kiln_tensor value, double low, double high) {
    if (kiln_always_within(value, low, high)) return value;
    kiln_tensor outside = kiln_lt(value, low);
    if (isfinite(high)) outside = kiln_or(outside, kiln_gt(value, high));
    return kiln_where(outside, isfinite(high) ? (low + high) / 2 : low + 1, value);
}

kiln_tensor kiln_weighted_log(kiln_tensor weight, kiln_tensor logarithm) {
    if (kiln_always_equals(weight, 0)) return weight; /* which keeps a NaN */
    kiln_tensor product = kiln_mul(weight, logarithm);
    if (kiln_always_within(weight, FLT_MIN, INFINITY) ||
        kiln_always_within(weight, -INFINITY, -FLT_MIN) ||
        kiln_always_within(logarithm, -FLT_MAX, INFINITY))
        return product;
    /* A weight that can be learnt has a gradient at 0, which only the true corner may lose. */
    kiln_tensor corner = kiln_eq(weight, 0);
    if (!kiln_is_data(weight)) corner = kiln_and(corner, kiln_eq(logarithm, -INFINITY));
    return kiln_where(corner, 0.0, product);
}
