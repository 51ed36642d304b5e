/* NVRTC, which needs no GPU, and the loading of the driver and cuBLAS. */
#include "tensor/toolchain/cublas.h"
#include "tensor/toolchain/cuda_compiler.h"
#include "tensor/toolchain/cuda_driver.h"
#include "tests/support/probe.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char small_kernel[] = "extern \"C\" __global__ void one(float *x) { *x = 1; }";

#ifdef KILN_WITH_CUDA
#include "tensor/toolchain/cuda_toolkit.h"
#include "tensor/toolchain/library.h"

static int is_nvrtc(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size, (void)context;
    return strstr(library->dlpi_name, "libnvrtc") != NULL;
}

/* This runs first, while the process has not loaded NVRTC. */
static void a_cache_hit_does_not_load_nvrtc(void **state) {
    (void)state;
    /* Outside a toolkit's folder, NVRTC can be found only by loading it. */
    char name[32], path[PATH_MAX];
    snprintf(name, sizeof name, "libnvrtc.so.%d", CUDA_VERSION / 1000);
    if (!kiln_toolkit_library(name, path)) skip();
    kiln_blob cubin;
    int status = -1;
    pid_t child = fork();
    if (child == 0) _exit(kiln_cuda_compile(small_kernel, 90, &cubin));
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_ok(kiln_cuda_compile(small_kernel, 90, &cubin));
    assert_memory_equal(cubin.bytes, ELFMAG, SELFMAG);
    assert_false(dl_iterate_phdr(is_nvrtc, NULL));
    kiln_blob_free(&cubin);
}

static void each_architecture_gets_its_own_code(void **state) {
    (void)state;
    kiln_blob older, newer;
    assert_ok(kiln_cuda_compile(small_kernel, 80, &older));
    assert_ok(kiln_cuda_compile(small_kernel, 90, &newer));
    assert_true(older.size != newer.size || memcmp(older.bytes, newer.bytes, older.size) != 0);
    kiln_blob_free(&older);
    kiln_blob_free(&newer);
}

static void every_function_of_the_prelude_compiles(void **state) {
    (void)state;
    for (int bits = 32; bits <= 64; bits += 32) {
        char *source = kiln_probe_source(&(kiln_probe_target){.bits = bits, .cuda = true});
        kiln_blob cubin;
        assert_ok(kiln_cuda_compile(source, 75, &cubin));
        assert_non_null(memmem(cubin.bytes, cubin.size, ".text.probe", strlen(".text.probe")));
        kiln_blob_free(&cubin);
        free(source);
    }
}

static void reports_the_compilers_messages(void **state) {
    (void)state;
    kiln_blob cubin;
    assert_int_equal(kiln_cuda_compile("int x = undeclared_name;", 90, &cubin), KILN_FAILED);
    assert_error_contains("undeclared_name");
    assert_null(cubin.bytes);
    kiln_error_clear();
    assert_int_equal(kiln_cuda_compile(small_kernel, 11, &cubin), KILN_FAILED);
    assert_error_contains("sm_11");
    kiln_error_clear();
}

static void the_driver_loads_or_says_why_not(void **state) {
    (void)state;
    int count = kiln_cuda_device_count();
    assert_false(kiln_failed());
    assert_int_equal(kiln_cuda() != NULL, count > 0);
    assert_int_equal(*kiln_cuda_absence() == '\0', count > 0);
    if (count == 0) assert_error_contains("NVIDIA's driver");
    kiln_error_clear();
    assert_ok(kiln_cuda_check(CUDA_SUCCESS, "nothing"));
    assert_int_equal(kiln_cuda_check(CUDA_ERROR_OUT_OF_MEMORY, "allocating"), KILN_FAILED);
    assert_error_contains("CUDA failed in allocating");
    kiln_error_clear();
}

static void cublas_loads(void **state) {
    (void)state;
    char path[PATH_MAX];
    if (!kiln_toolkit_library("libcublas.so." KILN_QUOTE(CUBLAS_VER_MAJOR), path)) skip();
    assert_non_null(kiln_cublas());
    assert_int_equal(kiln_cublas_check(CUBLAS_STATUS_INVALID_VALUE, "a product"), KILN_FAILED);
    assert_error_contains("cuBLAS failed in a product");
    kiln_error_clear();
}

int main(void) {
    char *folder = kiln_temp_dir_create();
    setenv("KILN_CACHE_DIR", folder, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cache_hit_does_not_load_nvrtc),
        cmocka_unit_test(each_architecture_gets_its_own_code),
        cmocka_unit_test(every_function_of_the_prelude_compiles),
        cmocka_unit_test(reports_the_compilers_messages),
        cmocka_unit_test(the_driver_loads_or_says_why_not),
        cmocka_unit_test(cublas_loads),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    kiln_temp_dir_destroy(folder);
    return failures;
}

#else

static void says_that_the_build_has_no_cuda(void **state) {
    (void)state;
    assert_int_equal(kiln_cuda_device_count(), 0);
    assert_false(kiln_cuda_compiler_found() || kiln_failed());
    kiln_blob cubin;
    assert_int_equal(kiln_cuda_compile(small_kernel, 90, &cubin), KILN_FAILED);
    assert_error_contains("no CUDA support");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(says_that_the_build_has_no_cuda)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
