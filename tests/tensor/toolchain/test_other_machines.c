/* Toolkits and processors that this machine lacks, as files. */
#include "tensor/toolchain/cuda_toolkit.h"
#include "tensor/toolchain/processor.h"
#include "tests/support/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static void create(const char *file) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", file);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    files_write(path, "");
}

static void assert_folder_holds(const char *folder, const char *name) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    assert_true(files_exist(path));
}

static void the_parts_that_pip_installs_are_found(void **state) {
    (void)state;
    const char *library = "site/nvidia/cuda_nvrtc/lib/libnvrtc.so.0";
    create(library);
    create("site/nvidia/cublas/lib/libcublas.so.0");
    create("site/nvidia/curand/include/philox_0.h");
    create("site/nvidia/cuda_cccl/include/nv/target_0");
    char path[PATH_MAX];
    const char *const homes[] = {"site/nvidia", "site/nvidia/cuda_nvrtc", "site/nvidia/curand/"};
    for (int i = 0; i < 3; i++) {
        setenv("CUDA_HOME", homes[i], 1);
        assert_true(kiln_toolkit_library("libnvrtc.so.0", path) && files_exist(path));
        assert_true(kiln_toolkit_library("libcublas.so.0", path) && files_exist(path));
        assert_false(kiln_toolkit_library("libcublas.so.1", path));
        assert_true(kiln_toolkit_include_folder("nv/target_0", NULL, path));
        assert_folder_holds(path, "nv/target_0");
    }
    /* The loader found the library, and nothing names its toolkit. */
    unsetenv("CUDA_HOME");
    assert_true(kiln_toolkit_include_folder("philox_0.h", library, path));
    assert_folder_holds(path, "philox_0.h");
}

#define ARM_CORE(number, part)                                                                     \
    "processor\t: " #number "\nBogoMIPS\t: 2" #number                                              \
    "\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU part\t: " #part "\n\n"

static bool same_models(const char *a, const char *b) {
    kiln_text texts[2] = {0};
    for (int i = 0; i < 2; i++) {
        files_write("cpuinfo", i ? a : b);
        kiln_processor_models(&texts[i], "cpuinfo");
    }
    bool same = strcmp(kiln_text_string(&texts[0]), kiln_text_string(&texts[1])) == 0;
    for (int i = 0; i < 2; i++) kiln_text_free(&texts[i]);
    return same;
}

static void a_processor_is_known_by_its_model_and_not_its_cores(void **state) {
    (void)state;
    assert_false(same_models(ARM_CORE(0, 0xd0c), ARM_CORE(0, 0xd40)));
    assert_true(same_models(ARM_CORE(0, 0xd0c), ARM_CORE(0, 0xd0c) ARM_CORE(1, 0xd0c)));
    assert_false(same_models("cpu\t\t: POWER9\n", "cpu\t\t: POWER10\n"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_parts_that_pip_installs_are_found),
        cmocka_unit_test(a_processor_is_known_by_its_model_and_not_its_cores)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
