/* The binomial and von Mises draws, in the manner of draws.h. */
#ifndef KILN_KERNELS_REJECTION_H
#define KILN_KERNELS_REJECTION_H

K_APART f64 k_binomial_by_inversion(f64 u, f64 n, f64 p) {
    f64 mass = k_exp_f64(n * k_log1p_f64(-p)), odds = p / (1 - p);
    int count = 0;
    while (u > mass && mass > 1e-17 && count < n) {
        u -= mass;
        mass *= odds * (n - count) / (count + 1);
        count++;
    }
    return count;
}

/* Up to a constant: two Poisson counts, given their sum. */
K_APART f64 k_binomial_log_mass(f64 count, f64 n, f64 p) {
    return k_poisson_log_mass(count, n * p) + k_poisson_log_mass(n - count, n * (1 - p));
}

/* For p <= 1/2. From a mean of 10, Hormann's transformed rejection with a squeeze (1993). */
K_APART f64 k_binomial_f64(i64 index, i32 particle, i64 step, i64 key, f64 n, f64 p) {
    if (!(n >= 0 && n < K_INF && p >= 0 && p <= 0.5)) return K_NAN;
    if (n * p < 10) return k_binomial_by_inversion(k_uniform_f64(index, particle, step, key), n, p);
    f64 spread = k_sqrt_f64(n * p * (1 - p)), b = 1.15 + 2.53 * spread;
    f64 a = -0.0873 + 0.0248 * b + 0.01 * p, squeeze = 0.92 - 4.2 / b;
    f64 hat_scale = (2.83 + 5.1 / b) * spread, mode = k_floor_f64((n + 1) * p);
    for (u32 attempt = 0; attempt < K_ATTEMPTS; attempt++) {
        k_words words = k_random_words(index, particle, step, key, attempt);
        f64 u = k_unit_f64(words.x, words.y) - 0.5, v = k_unit_f64(words.z, words.w);
        f64 margin = 0.5 - k_abs_f64(u);
        f64 count = mode + k_floor_f64((2 * a / margin + b) * u + (n * p - mode) + 0.5);
        if (count < 0 || count > n) continue;
        if (margin >= 0.07 && v <= squeeze) return count;
        f64 height = v * hat_scale / (a / (margin * margin) + b);
        if (k_log_f64(height) <= k_binomial_log_mass(count, n, p) - k_binomial_log_mass(mode, n, p))
            return count;
    }
    return K_NAN;
}

/* An angle about 0, by rejection from a wrapped Cauchy distribution (Best and Fisher, 1979). It is
 * written in the tangent of half the angle, which is `spread` times a Cauchy draw, since a cosine
 * near 1 would lose the small angles of a large concentration. */
K_APART f64 k_von_mises_f64(i64 index, i32 particle, i64 step, i64 key, f64 concentration) {
    if (!(concentration >= 0 && concentration < K_INF)) return K_NAN;
    f64 twice = 2 * concentration;
    f64 root = twice < 1e100 ? k_sqrt_f64(1 + twice * twice) : twice;
    f64 least = 0.5 + 0.5 / (root + twice), spread = k_sqrt_f64(least / (least + twice));
    for (u32 attempt = 0; attempt < K_ATTEMPTS; attempt++) {
        k_words words = k_random_words(index, particle, step, key, attempt);
        f64 t = spread * K_LIBM(tan)(K_PI * (k_unit_f64(words.x, words.y) - 0.5));
        f64 c = least + twice * t * t / (1 + t * t);
        if (k_unit_f64(words.z, words.w) <= c * k_exp_f64(1 - c)) return 2 * K_LIBM(atan)(t);
    }
    return K_NAN;
}

K_INLINE f32 k_binomial_f32(i64 index, i32 particle, i64 step, i64 key, f32 n, f32 p) {
    return (f32)k_binomial_f64(index, particle, step, key, n, p);
}

K_INLINE f32 k_von_mises_f32(i64 index, i32 particle, i64 step, i64 key, f32 concentration) {
    return (f32)k_von_mises_f64(index, particle, step, key, concentration);
}

#endif
