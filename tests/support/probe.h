/* Calls the functions of tensor/kernels/ by name, compiled as a generated kernel would have them.
 */
#ifndef KILN_TESTS_SUPPORT_PROBE_H
#define KILN_TESTS_SUPPORT_PROBE_H

#include "tensor/toolchain/cpu_compiler.h"
#include "tests/support/testing.h"

typedef struct kiln_probe_target {
    int bits;
    int vector_bytes; /* 0 for the scalar functions */
    bool cuda;
    bool portable;        /* without x86 builtins */
    const char *compiler; /* in place of the usual one */
} kiln_probe_target;

/* The address of every draw, apart from its index. The particle is the index modulo 5. */
#define KILN_PROBE_STEP 0x500000007
#define KILN_PROBE_KEY 0x7edcba9876543210

/* One cmocka test for each target. Its body starts with kiln_probe_open(state). */
#define KILN_PROBE_TEST(body, label, ...)                                                          \
    {                                                                                              \
#body " " label, body, NULL, kiln_probe_close, &(kiln_probe_target) { __VA_ARGS__ }        \
    }
#define KILN_PROBE_BOTH(body, label, ...)                                                          \
    KILN_PROBE_TEST(body, "in float32, " label, .bits = 32, __VA_ARGS__),                          \
        KILN_PROBE_TEST(body, "in float64, " label, .bits = 64, __VA_ARGS__)
#define KILN_PROBE_SCALARS(body)                                                                   \
    KILN_PROBE_BOTH(body, "scalar", .cuda = false), KILN_PROBE_BOTH(body, "cuda", .cuda = true)
#define KILN_PROBE_VECTORS(body)                                                                   \
    KILN_PROBE_BOTH(body, "16 bytes", .vector_bytes = 16),                                         \
        KILN_PROBE_BOTH(body, "32 bytes", .vector_bytes = 32),                                     \
        KILN_PROBE_BOTH(body, "64 bytes", .vector_bytes = 64),                                     \
        KILN_PROBE_BOTH(body, "portable", .vector_bytes = 16, .portable = true),                   \
        KILN_PROBE_BOTH(body, "clang", .vector_bytes = kiln_cpu_vector_bytes(),                    \
                        .compiler = "clang")

/* Compiles the target, or skips the test if this machine cannot run it. */
const kiln_probe_target *kiln_probe_open(void **state);
int kiln_probe_close(void **state);

/* Whether the open target has the function: vectors have only some. */
bool kiln_probe_has(const char *name);

/* results[i] = k_NAME(a[i]), or k_NAME(a[i], b[i]). A draw takes its index from `a` and its
 * parameter from `b`, which may be NULL if it is unused. */
void kiln_probe(const char *name, const double *a, const double *b, double *results, int count);
double kiln_probe_one(const char *name, double a, double b);

/* The source that kiln_probe_open compiles; free it. */
char *kiln_probe_source(const kiln_probe_target *target);

#endif
