/* The calls of log_sum.h, on the kernels' exponential. */
#include "inference/results/log_sum.h"

#define K_REAL_BITS 64
#define K_LANES 4
#include "tensor/kernels/vector.h"

#include <math.h>
#include <string.h>

enum { RUN = 128 };

/* ---- Exponentials ---- */

K_INLINE void exponentiate(const double *values, int64_t count, double origin, double *to) {
    int64_t whole = count - count % K_LANES;
    vreal some = {0};
    for (int64_t i = 0; i < whole; i += K_LANES) {
        memcpy(&some, values + i, sizeof some);
        some = k_exp_v(some - origin);
        memcpy(to + i, &some, sizeof some);
    }
    if (whole == count) return;
    vreal last = k_splat_v(origin);
    for (int64_t i = whole; i < count; i++) last[i - whole] = values[i];
    last = k_exp_v(last - origin);
    for (int64_t i = whole; i < count; i++) to[i] = last[i - whole];
}

#ifdef __x86_64__
__attribute__((target("avx2,fma"))) static void with_avx2(const double *values, int64_t count,
                                                          double origin, double *to) {
    exponentiate(values, count, origin, to);
}
#endif

void kiln_exponentials(const double *values, int64_t count, double origin, double *to) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return with_avx2(values, count, origin, to);
#endif
    exponentiate(values, count, origin, to);
}

/* ---- Sums ---- */

/* Moves the origin if the term is the first, or far above it. Returns how far above it then is. */
static inline double above_origin(kiln_log_sum *sum, double term) {
    if (sum->scaled != 0 && term - sum->origin < KILN_NEAR_ORIGIN) return term - sum->origin;
    if (term == -INFINITY) return term;
    if (sum->scaled != 0 && term != sum->origin) sum->scaled *= exp(sum->origin - term);
    sum->origin = term;
    return 0;
}

void kiln_log_sum_add(kiln_log_sum *sum, double term) {
    double part = exp(above_origin(sum, term));
    sum->scaled += part;
}

void kiln_log_sum_add_all(kiln_log_sum *sum, const double *terms, int64_t count) {
    double top = -INFINITY, parts[RUN];
    for (int64_t i = 0; i < count; i++) top = terms[i] > top ? terms[i] : top;
    if (isinf(top)) {
        for (int64_t i = 0; i < count; i++) kiln_log_sum_add(sum, terms[i]);
        return;
    }
    above_origin(sum, top);
    double total = 0;
    for (int64_t first = 0; first < count; first += RUN) {
        int64_t length = count - first < RUN ? count - first : RUN;
        kiln_exponentials(terms + first, length, sum->origin, parts);
        for (int64_t i = 0; i < length; i++) total += parts[i];
    }
    sum->scaled += total;
}

void kiln_log_sums_add(kiln_log_sum *sums, const double *terms, int64_t count) {
    double parts[RUN];
    for (int64_t first = 0; first < count; first += RUN) {
        int64_t length = count - first < RUN ? count - first : RUN;
        for (int64_t i = 0; i < length; i++)
            parts[i] = above_origin(&sums[first + i], terms[first + i]);
        kiln_exponentials(parts, length, 0, parts);
        for (int64_t i = 0; i < length; i++) sums[first + i].scaled += parts[i];
    }
}

double kiln_log_sum_total(kiln_log_sum sum) { return sum.origin + log(sum.scaled); }
