/* The devices that tests run on. */
#include "tests/support/devices.h"

#include "tensor/toolchain/cuda_driver.h"

const kiln_test_device kiln_test_reference = {{KILN_REFERENCE, 0}, "reference"};
const kiln_test_device kiln_test_cpu = {{KILN_CPU, 0}, "cpu"};
const kiln_test_device kiln_test_cuda = {{KILN_CUDA, 0}, "cuda"};

void kiln_test_require_gpu(void) {
    if (kiln_cuda_device_count() == 0) skip();
}

const kiln_test_device *kiln_test_device_of(void **state) {
    const kiln_test_device *on = *state;
    if (on->device.backend == KILN_CUDA) kiln_test_require_gpu();
    kiln_error_clear();
    return on;
}
