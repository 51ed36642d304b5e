/* Scalar lgamma, digamma and trigamma. At a negative integer digamma is NaN and the others are
 * +infinity; at +0 digamma is -infinity. */
#ifndef KILN_KERNELS_GAMMA_H
#define KILN_KERNELS_GAMMA_H

#ifdef __CUDACC__
K_INLINE f64 k_lgamma_f64(f64 x) { return lgamma(x); }
K_RARE f32 k_lgamma_rare(f32 x) { return lgammaf(x); }
K_INLINE f64 k_sin_pi(f64 x) { return sinpi(x); }
K_INLINE f64 k_cos_pi(f64 x) { return cospi(x); }
#else
/* Plain lgamma writes a global, which threads would race for. */
extern double lgamma_r(double, int *); /* NOLINT(readability-redundant-declaration) */

K_INLINE f64 k_lgamma_f64(f64 x) {
    int sign;
    return lgamma_r(x, &sign);
}
K_RARE f32 k_lgamma_rare(f32 x) { return (f32)k_lgamma_f64(x); }
K_INLINE f64 k_sin_pi(f64 x) { return __builtin_sin(K_PI * x); }
K_INLINE f64 k_cos_pi(f64 x) { return __builtin_cos(K_PI * x); }
#endif

/* Below 2, digamma(x) = digamma(x + 2) - 1 / x - 1 / (x + 1). The usual longer shift would allow a
 * shorter polynomial, but it loses digits to cancellation. */
K_INLINE f64 k_digamma_positive_f64(f64 x) {
    f64 shift = 0;
    if (x < 2) {
        shift = (2 * x + 1) / (x * x + x);
        x += 2;
    }
    f64 r = 1 / x, square = r * r;
    return k_log_f64(x) + (square * K_DIGAMMA_F64(square) - 0.5 * r) - shift;
}

/* Negative arguments are reflected. The distance to the nearest pole is exact. */
K_FUNCTION f64 k_digamma_f64(f64 x) {
    if (x == 0) return -1 / x;
    if (!(x < 0)) return k_digamma_positive_f64(x);
    f64 offset = x - K_LIBM(rint)(x);
    if (offset == 0) return K_NAN;
    return k_digamma_positive_f64(1 - x) - K_PI * k_cos_pi(offset) / k_sin_pi(offset);
}

K_FUNCTION f64 k_trigamma_f64(f64 x) {
    f64 z = x < 0 ? 1 - x : x, sum = 0;
    for (int i = 0; i < 8 && z < 8; i++) {
        sum += 1 / (z * z);
        z += 1;
    }
    f64 r = 1 / z, square = r * r;
    sum += r + r * (0.5 * r + square * K_TRIGAMMA_F64(square));
    if (!(x < 0)) return sum;
    f64 cosecant = K_PI / k_sin_pi(x - K_LIBM(rint)(x));
    return cosecant * cosecant - sum;
}

K_INLINE f32 k_trigamma_f32(f32 x) { return (f32)k_trigamma_f64(x); }

/* In float32 both functions need only log x and 1 / x: up to 1 they shift the argument by one, and
 * above it they correct Stirling's formula by a polynomial. The test for a rare argument comes
 * last, so that a kernel that calls both shares the logarithm and the reciprocal. */
K_INLINE int k_is_positive_normal(f32 x) { return k_as_u32(x) - 0x00800000u < 0x7f000000u; }

K_INLINE f32 k_lgamma_f32(f32 x) {
    f32 log_x = k_log_of_normal(x), r = k_quick_reciprocal(x);
    f32 small = (x * x - x) * K_LGAMMA_UNIT_F32(x) - log_x;
    f32 large = (x - 0.5f) * (log_x - 1) + K_LGAMMA_F32(r);
    f32 result = x <= 1 ? small : large;
    return k_is_positive_normal(x) ? result : k_lgamma_rare(x);
}

K_INLINE f32 k_digamma_of_normal(f32 x) {
    f32 log_x = k_log_of_normal(x), r = k_quick_reciprocal(x);
    f32 small = K_DIGAMMA_UNIT_F32(x) - r, large = log_x + r * K_DIGAMMA_F32(r);
    return x <= 1 ? small : large;
}

/* Not by way of float64: on a GPU that would raise the caller's register count. */
K_RARE f32 k_digamma_rare(f32 x) {
    if (!(x < 0)) return x < 1 ? -1 / x : x;
    f32 offset = x - K_LIBM(rintf)(x), complement = 0.5f - k_abs_f32(offset);
    if (offset == 0) return K_NAN;
    f32 cosine = complement * K_SIN_PI_F32(complement * complement);
    f32 sine_over_offset = K_SIN_PI_F32(offset * offset);
    return k_digamma_of_normal(1 - x) - (f32)K_PI * cosine / sine_over_offset / offset;
}

K_INLINE f32 k_digamma_f32(f32 x) {
    f32 result = k_digamma_of_normal(x);
    return k_is_positive_normal(x) ? result : k_digamma_rare(x);
}

#endif
