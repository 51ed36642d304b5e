/* The text of error.h, in the terms of form.h. Two polynomials serve all of it. Where a result
 * holds exp(-x^2), its relative error grows as x^2, as that of a rounded argument would make it. */

/* exp(x^2) erfc(x), for x >= 0. */
K_INLINE K_T K_F(erfcx_positive)(K_T x) {
    K_T q = K_IF(x < 3, (x - 3) / (x + 3), 1 - 6 / (x + 3));
    return K_C(0.5) * K_BY(K_ERFCX_F32, K_ERFCX_F64)(q) / (x + K_C(0.5));
}

K_INLINE K_T K_F(erf_small)(K_T x) {
    K_T square = x * x;
    return x * K_BY(K_ERF_F32, K_ERF_F64)(square);
}

K_INLINE K_T K_F(erfc_of_size)(K_T x) {
    return K_F(exp)(-x * x) * K_F(erfcx_positive)(K_F(abs)(x));
}

K_INLINE K_T K_F(erf)(K_T x) {
    K_T tail = K_F(erfc_of_size)(x);
    return K_IF(K_F(abs)(x) < 1, K_F(erf_small)(x), K_IF(x < 0, tail - 1, 1 - tail));
}

K_INLINE K_T K_F(erfc)(K_T x) {
    K_T tail = K_F(erfc_of_size)(x);
    return K_IF(x < K_C(0.5), 1 - K_F(erf)(x), tail);
}

K_INLINE K_T K_F(erfcx)(K_T x) {
    K_T scaled = K_F(erfcx_positive)(K_F(abs)(x));
    return K_IF(x < 0, 2 * K_F(exp)(x * x) - scaled, scaled);
}

K_INLINE K_T K_F(normal_log_cdf)(K_T z) {
    K_T half_square = K_C(0.5) * z * z;
    K_T scaled = K_C(0.5) * K_F(erfcx_positive)(K_C(K_SQRT_HALF) * K_F(abs)(z));
    return K_IF(z < 0, K_F(log)(scaled) - half_square,
                K_F(log1p)(-scaled * K_F(exp)(-half_square)));
}

/* The x >= 0 with erf(x) = inner and erfc(x) = outer. Winitzki's approximation is within 0.4%, and
 * each of Halley's steps on log erfc triples the digits. */
K_APART K_T K_F(erf_root)(K_T inner, K_T outer) {
    K_T log_outer = K_IF(inner < K_C(0.5), K_F(log1p)(-inner), K_F(log)(outer));
    K_T w = K_IF(inner < K_C(0.5), -K_F(log1p)(-inner * inner), -log_outer - K_F(log1p)(inner));
    K_T b = K_C(4.3307) - K_C(0.5) * w, c = K_C(6.8027) * w;
    K_T x = K_F(sqrt)(c / (K_F(sqrt)(b * b + c) + b));
    for (int i = 0; i < K_BY(1, 2); i++) {
        K_T scaled = K_F(erfcx_positive)(x), mills = K_C(K_SQRT_PI / 2) * scaled;
        K_T reached = K_IF(x < K_C(0.5), K_F(log1p)(-K_F(erf_small)(x)), K_F(log)(scaled) - x * x);
        K_T gap = reached - log_outer;
        x += gap * mills / (1 + gap * (K_C(0.5) - x * mills));
    }
    return K_IF(outer == 0, K_C(K_INF), x);
}

K_INLINE K_T K_F(erfinv)(K_T y) {
    K_T x = K_F(erf_root)(K_F(abs)(y), 1 - K_F(abs)(y));
    return K_IF(y < 0, -x, x);
}

K_INLINE K_T K_F(normal_icdf)(K_T p) {
    K_T centred = 2 * p - 1;
    K_T x = K_F(erf_root)(K_F(abs)(centred), 2 * K_IF(centred < 0, p, 1 - p));
    return K_C(2 * K_SQRT_HALF) * K_IF(centred < 0, -x, x);
}
