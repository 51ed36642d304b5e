#include "tests/support/large_programs.h"

#include "tensor/toolchain/cuda_compiler.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double *read_output(kiln_program *program, kiln_tensor output) {
    double *values = malloc(sizeof *values * (size_t)kiln_shape_count(kiln_shape_of(output)));
    assert_non_null(values);
    assert_ok(kiln_program_read(program, output, values));
    return values;
}

void kiln_test_matches_float64(kiln_program_spec spec, const kiln_test_device *on, double share) {
    kiln_program *programs[2];
    for (int side = 0; side < 2; side++) {
        spec.device = side ? on->device : kiln_test_cpu.device;
        spec.precision = side ? 32 : 64;
        programs[side] = kiln_program_create(&spec);
        assert_ok(programs[side] ? kiln_program_run(programs[side], 1, NULL, NULL) : KILN_FAILED);
    }
    for (int i = 0; i < spec.output_count; i++) {
        double *want = read_output(programs[0], spec.outputs[i]),
               *got = read_output(programs[1], spec.outputs[i]), largest = 0;
        int64_t count = kiln_shape_count(kiln_shape_of(spec.outputs[i]));
        for (int64_t at = 0; at < count; at++) largest = fmax(largest, fabs(want[at]));
        for (int64_t at = 0; at < count; at++) assert_close(got[at], want[at], share * largest, 0);
        free(want), free(got);
    }
    for (int side = 0; side < 2; side++) kiln_program_destroy(programs[side]);
}

kiln_program_facts kiln_test_gpu_plan(kiln_program_spec spec, const char *wanted, bool compiles) {
    KILN_SCOPED_TEXT schedule = {0};
    KILN_SCOPED_TEXT source = {0};
    kiln_program_facts facts;
    kiln_blob cubin = {0};
    spec.device = kiln_test_cuda.device;
    spec.precision = 32;
    assert_ok(kiln_program_plan(&spec, &facts, &schedule, &source));
    if (!strstr(schedule.chars, wanted)) fail_msg("no '%s' in:\n%s", wanted, schedule.chars);
    if (compiles && kiln_cuda_compiler_found())
        assert_ok(kiln_cuda_compile(source.chars, 90, &cubin));
    kiln_blob_free(&cubin);
    return facts;
}
