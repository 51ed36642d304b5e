/* The types and qualifiers that let one source serve GCC, Clang and NVRTC. It includes no system
 * header: NVRTC has none, and parsing them would slow every compilation. */
#ifndef KILN_KERNELS_TYPES_H
#define KILN_KERNELS_TYPES_H

typedef int i32;
typedef unsigned u32;
typedef float f32;
typedef double f64;

/* K_INLINE is for hot paths, K_FUNCTION for long functions, K_APART for those so long that a
 * copy at each call would slow the compiler, and K_RARE for unusual arguments. */
#ifdef __CUDACC__
typedef long long i64;
typedef unsigned long long u64;
#define K_INLINE static __device__ __forceinline__
#define K_FUNCTION static __device__ inline
#define K_APART static __device__ __noinline__
#define K_RARE static __device__ __noinline__
#define K_LIBM(name) name
#define K_INF __int_as_float(0x7f800000)
#define K_NAN __int_as_float(0x7fc00000)

K_INLINE u32 k_as_u32(f32 x) { return __float_as_uint(x); }
K_INLINE f32 k_as_f32(u32 bits) { return __uint_as_float(bits); }
#else
typedef __INT64_TYPE__ i64;
typedef __UINT64_TYPE__ u64;
#define K_INLINE static inline __attribute__((always_inline, unused))
#define K_FUNCTION static inline __attribute__((unused))
#define K_APART static __attribute__((noinline, unused))
#define K_RARE static __attribute__((noinline, cold, unused))
#define K_LIBM(name) __builtin_##name
#define K_INF __builtin_inff()
#define K_NAN __builtin_nanf("")

typedef union k_word {
    f32 real;
    u32 bits;
} k_word;

K_INLINE u32 k_as_u32(f32 x) { return (k_word){.real = x}.bits; }
K_INLINE f32 k_as_f32(u32 bits) { return (k_word){.bits = bits}.real; }
#endif

#define K_PI 3.141592653589793
#define K_LN2 0.6931471805599453
#define K_HALF_LOG_2PI 0.9189385332046728

#endif
