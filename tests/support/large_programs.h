/* Checks of programs that are too large for the reference backend, as a GPU's fixed kernels need.
 */
#ifndef KILN_TESTS_SUPPORT_LARGE_PROGRAMS_H
#define KILN_TESTS_SUPPORT_LARGE_PROGRAMS_H

#include "tests/support/devices.h"

/* In float32 on the device, each output is within this share of its largest value on the CPU. */
void kiln_test_matches_float64(kiln_program_spec spec, const kiln_test_device *on, double share);

/* The plan for a GPU in float32, which must hold that text. If it `compiles`, NVRTC must take it.
 */
kiln_program_facts kiln_test_gpu_plan(kiln_program_spec spec, const char *wanted, bool compiles);

#endif
