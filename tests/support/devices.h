/* Runs one test body on each backend, as separate cmocka tests:
 *
 *     static void sums_rows(void **state) {
 *         const kiln_test_device *on = kiln_test_device_of(state);
 *         ... on->device, on->name ...
 *     }
 *     const struct CMUnitTest tests[] = {KILN_TEST_ON_EACH_DEVICE(sums_rows)};
 */
#ifndef KILN_TESTS_SUPPORT_DEVICES_H
#define KILN_TESTS_SUPPORT_DEVICES_H

#include "tensor/program.h"
#include "tests/support/testing.h"

typedef struct kiln_test_device {
    kiln_device device;
    const char *name; /* "reference", "cpu" or "cuda" */
} kiln_test_device;

extern const kiln_test_device kiln_test_reference, kiln_test_cpu, kiln_test_cuda;

/* The running test's device. Call it first: it skips the test if that is a missing GPU. */
const kiln_test_device *kiln_test_device_of(void **state);

/* Skips the running test if there is no GPU. */
void kiln_test_require_gpu(void);

#define KILN_TEST_ON(body, backend)                                                                \
    { #body " on " #backend, body, NULL, NULL, (void *)&kiln_test_##backend }
#define KILN_TEST_ON_COMPILED_DEVICES(body) KILN_TEST_ON(body, cpu), KILN_TEST_ON(body, cuda)
#define KILN_TEST_ON_EACH_DEVICE(body)                                                             \
    KILN_TEST_ON(body, reference), KILN_TEST_ON_COMPILED_DEVICES(body)

#endif
