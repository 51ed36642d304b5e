/* The text of saddle.h, in the terms of form.h. Stirling's formula splits a log density into a
 * deviance, which is never negative and is zero at the mean, and terms of the size of a logarithm
 * (Loader, 2000). */

/* (2 atanh(s / 2) - s) / s, for |s| <= 2/3. */
K_INLINE K_T K_F(atanh_rest)(K_T s) {
    K_T square = s * s;
    return square * K_BY(K_ATANH_WIDE_F32, K_ATANH_WIDE_F64)(square);
}

/* excess - count log_ratio, where log_ratio = log1p(excess / count) is used only if the ratio is
 * outside (1/2, 2). */
K_INLINE K_T K_F(deviance)(K_T count, K_T excess, K_T log_ratio) {
    K_T s = excess / (count + K_C(0.5) * excess);
    K_T near = s * (K_C(0.5) * excess - count * K_F(atanh_rest)(s));
    K_T far = K_IF(count == 0, excess, excess - count * log_ratio);
    return K_IF(K_F(abs)(s) < K_C(2.0 / 3), near, far);
}

/* lgamma(z) - z log z + z, and its derivative, for z >= 1. The polynomials of float64 start at 2,
 * so there z is shifted by one. */
K_INLINE K_T K_F(stirling)(K_T z) {
#if K_BY(1, 0)
    K_T r = K_F(rough_reciprocal)(z), rest = K_LGAMMA_F32(r) + K_C(0.5);
#else
    K_T r = 1 / (z + 1), square = r * r;
    K_T rest = K_HALF_LOG_2PI + (r * K_LGAMMA_F64(square) + K_F(atanh_rest)(1 / (z + 0.5)));
#endif
    return rest - K_C(0.5) * K_F(rough_log)(z);
}

K_INLINE K_T K_F(stirling_slope)(K_T z) {
#if K_BY(1, 0)
    K_T r = K_F(rough_reciprocal)(z);
    return r * K_DIGAMMA_F32(r);
#else
    K_T r = 1 / (z + 1), square = r * r, s = 1 / (z + 0.5);
    return (square * K_DIGAMMA_F64(square) - 0.5 * r) + s * (K_F(atanh_rest)(s) - 0.5 / z);
#endif
}

/* The deviances of a Poisson count from the logarithm of its mean, and of a negative binomial one.
 * They are zero below K_LARGE_COUNT, where most rows are, and cost those rows one comparison. */
K_INLINE K_T K_F(poisson_deviance)(K_T count, K_T log_mean) {
    if (!K_ANY_NONPOSITIVE(K_LARGE_COUNT - count)) return K_C(0);
    K_T log_ratio = log_mean - K_F(rough_log)(count);
    K_T deviance = K_F(deviance)(count, K_F(exp)(log_mean) - count, log_ratio);
    return K_IF(count >= K_LARGE_COUNT, deviance, K_C(0));
}

K_INLINE K_T K_F(dispersed_deviance)(K_T count, K_T mean, K_T shape) {
    if (!K_ANY_NONPOSITIVE(K_LARGE_COUNT - count)) return K_C(0);
    K_T inverse = 1 / (shape + mean), excess = shape * inverse * (mean - count);
    K_T of_shape = K_F(log)((count + shape) * inverse);
    K_T of_count = K_F(log)((count + shape) / count * (mean * inverse));
    K_T deviance = K_F(deviance)(count, excess, of_count) + K_F(deviance)(shape, -excess, of_shape);
    return K_IF(count >= K_LARGE_COUNT, deviance, K_C(0));
}
