/* The vector operations that x86 has an instruction for, each with a portable form. They use the
 * builtins behind immintrin.h, because parsing that header takes longer than compiling a kernel.
 * Defining K_PORTABLE turns them off. */
#ifndef KILN_KERNELS_VECTOR_MACHINE_H
#define KILN_KERNELS_VECTOR_MACHINE_H

#if defined(K_PORTABLE)
#define K_X86_BYTES 0
#elif K_VECTOR_BYTES == 64 && defined(__AVX512F__)
#define K_X86_BYTES 64
#elif K_VECTOR_BYTES == 32 && defined(__AVX2__)
#define K_X86_BYTES 32
#elif K_VECTOR_BYTES == 16 && defined(__SSE2__)
#define K_X86_BYTES 16
#else
#define K_X86_BYTES 0
#endif

#define K_X86(name, suffix)                                                                        \
    K_BY_PRECISION(__builtin_ia32_##name##ps##suffix, __builtin_ia32_##name##pd##suffix)

/* The last arguments of an AVX-512 builtin: a value for masked lanes, no mask, usual rounding. */
#define K_UNMASKED (vreal){0}, K_BY_PRECISION(0xffff, 0xff), 4

/* Clang finds these instructions in the portable forms, and names their builtins differently. */
#if !defined(__clang__) && K_X86_BYTES == 64
#define K_GCC_X86(name, ...) K_X86(name, 512_mask)(__VA_ARGS__, K_UNMASKED)
#elif !defined(__clang__) && K_X86_BYTES == 32
#define K_GCC_X86(name, ...) K_X86(name, 256)(__VA_ARGS__)
#elif !defined(__clang__) && K_X86_BYTES == 16
#define K_GCC_X86(name, ...) K_X86(name, )(__VA_ARGS__)
#endif

/* k_larger_v and k_smaller_v give their second argument if either is NaN. */
#ifdef K_GCC_X86
K_INLINE vreal k_larger_v(vreal a, vreal b) { return K_GCC_X86(max, a, b); }
K_INLINE vreal k_smaller_v(vreal a, vreal b) { return K_GCC_X86(min, a, b); }
K_INLINE vreal k_sqrt_v(vreal x) { return K_GCC_X86(sqrt, x); }
#else
K_INLINE vreal k_larger_v(vreal a, vreal b) { return k_select_v(a > b, a, b); }
K_INLINE vreal k_smaller_v(vreal a, vreal b) { return k_select_v(a < b, a, b); }
K_INLINE vreal k_sqrt_v(vreal x) {
    for (int lane = 0; lane < K_LANES; lane++)
        x[lane] = K_BY_PRECISION(k_sqrt_f32, k_sqrt_f64)(x[lane]);
    return x;
}
#endif

/* A select whose condition many share. AVX-512 folds it into the operation that gives `yes`. */
K_INLINE vreal k_masked_v(vbool condition, vreal yes, vreal no) {
#if defined(K_GCC_X86) && K_X86_BYTES == 64
    typedef K_BY_PRECISION(int, long long) lanes __attribute__((vector_size(64)));
    lanes bits = (lanes)condition;
    return K_X86(blendm, _512_mask)(
        no, yes,
        K_BY_PRECISION(__builtin_ia32_ptestmd512, __builtin_ia32_ptestmq512)(bits, bits, -1));
#else
    return k_select_v(condition, yes, no);
#endif
}

/* The full product of each lane's low 32 bits with a constant. */
K_INLINE k_vwide k_multiply_low_v(k_vwide x, u32 factor) {
#ifdef K_GCC_X86
    typedef int halves __attribute__((vector_size(K_VECTOR_BYTES)));
    halves left = (halves)x, right = (halves)((k_vwide){0} + factor);
#if K_X86_BYTES == 64
    typedef long long products __attribute__((vector_size(64)));
    return (k_vwide)__builtin_ia32_pmuludq512_mask(left, right, (products){0}, 0xff);
#elif K_X86_BYTES == 32
    return (k_vwide)__builtin_ia32_pmuludq256(left, right);
#else
    return (k_vwide)__builtin_ia32_pmuludq128(left, right);
#endif
#else
    return (x & 0xffffffffu) * factor;
#endif
}

/* Whether any lane is at most zero. */
K_INLINE int k_any_nonpositive_v(vreal x) {
#if K_X86_BYTES == 64
    enum { LESS_OR_EQUAL = 18 };
    return K_X86(cmp, 512_mask)(x, (vreal){0}, LESS_OR_EQUAL, K_BY_PRECISION(0xffff, 0xff), 4) != 0;
#elif K_X86_BYTES == 32
    return K_X86(movmsk, 256)((vreal)(x <= 0)) != 0;
#elif K_X86_BYTES == 16
    return K_X86(movmsk, )((vreal)(x <= 0)) != 0;
#else
    k_vwide found = (k_vwide)(x <= 0);
    u64 any = 0;
    for (int i = 0; i < K_VECTOR_BYTES / 8; i++) any |= found[i];
    return any != 0;
#endif
}

/* Adding this leaves the nearest integer in the low bits of a small real. */
#define K_ROUNDER (1.5f * K_INTEGRAL)

K_INLINE vreal k_round_small_v(vreal x) { return (x + K_ROUNDER) - K_ROUNDER; }

/* 2^n, for an integer n that makes it a normal number. */
K_INLINE vreal k_power_of_two_v(vreal n) {
    return (vreal)((k_vbits)(n + (K_ROUNDER + K_EXPONENT_BIAS)) << K_FRACTION_BITS);
}

/* x = 2^exponent mantissa, with the mantissa in [3/4, 3/2). */
typedef struct k_split {
    vreal exponent, mantissa;
} k_split;

/* k_scale_v is x 2^n, for x near 1, with overflow and gradual underflow; k_scale_down_v is for
 * n <= 0. k_split_v puts an infinity or a NaN where a logarithm needs one; k_split_normal_v is for
 * positive normal numbers only. */
#if K_X86_BYTES == 64
K_INLINE vreal k_scale_v(vreal x, vreal n) { return K_X86(scalef, 512_mask)(x, n, K_UNMASKED); }
K_INLINE vreal k_scale_down_v(vreal x, vreal n) { return k_scale_v(x, n); }

K_INLINE k_split k_split_v(vreal x) {
    enum { FROM_THREE_QUARTERS = 3, NEGATIVE_GIVES_NAN = 12 };
    vreal mantissa =
        K_X86(getmant, 512_mask)(x, FROM_THREE_QUARTERS | NEGATIVE_GIVES_NAN, K_UNMASKED);
    vreal exponent = K_X86(getexp, 512_mask)(x, K_UNMASKED);
    return (k_split){exponent - K_X86(getexp, 512_mask)(mantissa, K_UNMASKED), mantissa};
}

K_INLINE k_split k_split_normal_v(vreal x) { return k_split_v(x); }
#else
K_INLINE vreal k_scale_v(vreal x, vreal n) {
    vreal half = k_round_small_v(0.5f * n);
    return x * k_power_of_two_v(half) * k_power_of_two_v(n - half);
}

K_INLINE vreal k_scale_down_v(vreal x, vreal n) { return x * k_power_of_two_v(n + 64) * 0x1p-64f; }

K_INLINE k_split k_split_normal_v(vreal x) {
    k_vbits one = (k_vbits)k_splat_v(1), low = (k_vbits)k_splat_v(0.75f);
    k_vbits biased = ((k_vbits)x + (one - low)) >> K_FRACTION_BITS;
    vreal exponent = (vreal)(biased | (k_vbits)k_splat_v(K_INTEGRAL));
    return (k_split){exponent - (K_INTEGRAL + K_EXPONENT_BIAS),
                     (vreal)((k_vbits)x + one - (biased << K_FRACTION_BITS))};
}

K_INLINE k_split k_split_v(vreal x) {
    vbool tiny = x < K_LEAST_NORMAL;
    k_split split = k_split_normal_v(x * k_select_v(tiny, k_splat_v(0x1p64f), k_splat_v(1)));
    vreal exponent = split.exponent - (vreal)(tiny & (vbool)k_splat_v(64));
    vreal special = k_select_v(x == 0, k_splat_v(-K_INF), (vreal)((vbool)x | (x < 0)));
    split.exponent = k_select_v((x > 0) & (x < K_INF), exponent, special);
    return split;
}
#endif

#endif
