/* Random numbers for synthetic data: cheap and roughly right, which is all that timing needs. */
#ifndef KILN_BENCH_DRAWS_H
#define KILN_BENCH_DRAWS_H

#include <math.h>
#include <stdint.h>

/* SplitMix64. */
static inline uint64_t next(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* One of eight kinds of stream, of which each index has its own. */
static inline uint64_t stream(unsigned kind, int64_t index) {
    uint64_t state = (uint64_t)index << 3 | kind;
    return next(&state);
}

static inline float uniform(uint64_t *state) {
    return ((float)(next(state) >> 41) + 0.5F) * 0x1p-23F;
}

/* The sum of four uniforms, with mean 0 and variance 1. */
static inline float normal(uint64_t *state) {
    uint64_t bits = next(state);
    int sum = (int)((bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48));
    return (float)(sum - 2 * 0xffff) * (1.7320508F / 0x10000);
}

/* A value behind the data, the same in every row that asks for it. */
static inline float truth(unsigned kind, int64_t index) {
    uint64_t state = stream(kind, index);
    return normal(&state);
}

static inline float poisson(uint64_t *state, float rate) {
    if (rate > 40) return roundf(rate + sqrtf(rate) * normal(state));
    int count = 0;
    double mass = expf(-rate), left = uniform(state) - mass;
    while (left > 0) {
        mass *= rate / (float)++count;
        left -= mass;
        if (count > rate && mass < 1e-8) break; /* rounding has left the masses short of 1 */
    }
    return (float)count;
}

/* A gamma draw with a whole shape and a mean of 1. */
static inline float unit_gamma(uint64_t *state, int shape) {
    float product = 1;
    for (int i = 0; i < shape; i++) product *= uniform(state);
    return -logf(product) / (float)shape;
}

/* An index below `count`; the greater the power, the more often a low one. */
static inline int32_t skewed_index(uint64_t *state, int64_t count, int power) {
    double u = (double)(next(state) >> 12) * 0x1p-52, position = (double)count;
    for (int i = 0; i < power; i++) position *= u;
    return (int32_t)position;
}

#endif
