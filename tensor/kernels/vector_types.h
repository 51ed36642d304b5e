/* Vector types, and the operations on them that the compiler does well by itself. */
#ifndef KILN_KERNELS_VECTOR_TYPES_H
#define KILN_KERNELS_VECTOR_TYPES_H

#define K_VECTOR_BYTES (K_LANES * K_REAL_BITS / 8)

typedef f32 vf32 __attribute__((vector_size(4 * K_LANES)));
typedef f64 vf64 __attribute__((vector_size(8 * K_LANES)));
typedef i32 vi32 __attribute__((vector_size(4 * K_LANES)));
typedef i64 vi64 __attribute__((vector_size(8 * K_LANES)));
typedef u32 vu32 __attribute__((vector_size(4 * K_LANES)));

/* As many bytes as a vreal, in 64-bit lanes. */
typedef u64 k_vwide __attribute__((vector_size(K_VECTOR_BYTES)));

/* A vbool's lanes are all ones or zero. A k_vbits holds the bits of a vreal. */
#if K_REAL_BITS == 32
typedef f32 k_real;
typedef vf32 vreal;
typedef vi32 vbool;
typedef vu32 k_vbits;
#define K_BY_PRECISION(single, twice) single
#else
typedef f64 k_real;
typedef vf64 vreal;
typedef vi64 vbool;
typedef k_vwide k_vbits;
#define K_BY_PRECISION(single, twice) twice
#endif

#define K_FRACTION_BITS K_BY_PRECISION(23, 52)
#define K_EXPONENT_BIAS K_BY_PRECISION(127, 1023)
#define K_LEAST_NORMAL K_BY_PRECISION(0x1p-126f, 0x1p-1022)

/* Reals from here up are all integers. */
#define K_INTEGRAL K_BY_PRECISION(0x1p23f, 0x1p52)

K_INLINE vreal k_splat_v(k_real x) { return x - (vreal){0}; }

K_INLINE vreal k_select_v(vbool condition, vreal yes, vreal no) {
    return (vreal)((condition & (vbool)yes) | (~condition & (vbool)no));
}

K_INLINE k_vbits k_sign_bits_v(vreal x) { return (k_vbits)x & (k_vbits)k_splat_v(-0.0f); }
K_INLINE vreal k_abs_v(vreal x) { return (vreal)((k_vbits)x & ~(k_vbits)k_splat_v(-0.0f)); }
K_INLINE vreal k_minus_abs_v(vreal x) { return (vreal)((k_vbits)x | (k_vbits)k_splat_v(-0.0f)); }

/* Exchanges each lane i with lane i ^ distance. */
#define K_PARTNERS_2(i, distance) ((i) ^ (distance)), (((i) + 1) ^ (distance))
#define K_PARTNERS_4(i, distance) K_PARTNERS_2(i, distance), K_PARTNERS_2((i) + 2, distance)
#define K_PARTNERS_8(i, distance) K_PARTNERS_4(i, distance), K_PARTNERS_4((i) + 4, distance)
#define K_PARTNERS_16(i, distance) K_PARTNERS_8(i, distance), K_PARTNERS_8((i) + 8, distance)
#define K_PARTNERS_OF(lanes, distance) K_PARTNERS_##lanes(0, (distance) % (lanes))
#define K_PARTNERS(lanes, distance) K_PARTNERS_OF(lanes, distance)
#ifdef __clang__
#define K_EXCHANGE(x, distance) __builtin_shufflevector(x, x, K_PARTNERS(K_LANES, distance))
#else
#define K_EXCHANGE(x, distance) __builtin_shuffle(x, (vbool){K_PARTNERS(K_LANES, distance)})
#endif

#endif
