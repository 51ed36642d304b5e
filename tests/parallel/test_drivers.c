/* Choosing GPUs under old drivers, other toolkits and launchers. A driver is loaded once, so each
 * case runs this program again, with a double for it. */
#include "parallel/team/team.h"
#include "tensor/toolchain/cuda_compiler.h"
#include "tests/parallel/collective.h"
#include "tests/support/files.h"
#include "tests/support/launch.h"

#include <kiln/kiln.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* ---- The new processes ---- */

static int print_team(const char *device) {
    kiln_placement placement;
    kiln_team *team = kiln_placement_resolve(device, 0, NULL, &placement) == KILN_OK
                          ? kiln_team_create(&placement)
                          : NULL;
    if (!team) return printf("error: %s\n", kiln_error()), 0;
    kiln_text text = {0};
    kiln_placement_describe(kiln_team_placement(team), &text);
    printf("%d of %d: %s by %s [%s]\n", kiln_process_rank(), kiln_team_size(team),
           kiln_text_string(&text), kiln_team_collective(team), placement.warning);
    if (kiln_team_warning(team)) puts(kiln_team_warning(team));
    kiln_text_free(&text);
    kiln_team_destroy(team);
    return 0;
}

static void standard_normal(void *context) {
    (void)context;
    kiln_sample("x", kiln_normal(0, 1));
}

static int print_warning(void) {
    kiln_draws *draws = kiln_predict(.model = standard_normal, .draws = 2);
    const char *warning = draws ? kiln_draws_warning(draws, 0) : kiln_error();
    puts(warning ? warning : "no warning");
    kiln_draws_destroy(draws);
    return 0;
}

/* The role has each process's GPUs, between slashes. */
static int play(const char *role) {
    char *lists = strdup(role), *rest = lists, *own = NULL;
    for (int rank = 0; rank <= kiln_process_rank(); rank++) own = strsep(&rest, "/");
    setenv("DOUBLE_GPUS", own ? own : "", 1);
    free(lists);
    return print_team("auto");
}

/* ---- The tests ---- */

static int set_up(void **state) {
    char folder[PATH_MAX];
    if (files_enter_folder(state) != 0 || !getcwd(folder, sizeof folder)) return 1;
    const char *others = getenv("LD_LIBRARY_PATH");
    kiln_text path = {0};
    kiln_text_add(&path, "%s:%s", folder, others ? others : "");
    int failed = setenv("LD_LIBRARY_PATH", kiln_text_string(&path), 1) |
                 setenv("KILN_COLLECTIVE", "memory", 1) | unsetenv("KILN_NCCL_LIBRARY") |
                 symlink(KILN_TEST_BINARY_DIR "/double_old_driver.so", "libcuda.so.1");
    kiln_text_free(&path);
    return failed;
}

static const char *output_with(const char *gpus, const char *argument) {
    if (!kiln_cuda_compiler_found()) skip();
    setenv("DOUBLE_GPUS", gpus, 1);
    const files_outcome *ran = files_run("/proc/self/exe", argument);
    assert_exits(ran, 0);
    return ran->out;
}

static void the_first_driver_of_a_major_version_will_do(void **state) {
    (void)state;
    assert_contains(output_with("80a90b", "auto"), "cuda:0,1, 2 workers by memory []");
    assert_contains(output_with("", "auto"), "cpu, 1 worker by none []");
}

static void cards_that_nvrtc_cannot_target_are_passed_over(void **state) {
    (void)state;
    assert_contains(output_with("35a80b", "auto"), "cuda:1, 1 worker by none [leaving out a GPU");
    assert_contains(output_with("35a", "auto"), "cpu, 1 worker by none [using the CPU, since");
    assert_contains(output_with("35a", "predict"),
                    "capability 3.5 (sm_35); for that GPU, build Kiln with an older");
    assert_contains(output_with("99a", "cuda"), "a newer CUDA toolkit; use the device cpu");
    assert_contains(output_with("80a35b", "cuda:1"), "error: GPU 1 cannot be used");
}

static void a_driver_older_than_the_toolkit_is_named(void **state) {
    (void)state;
    if (!kiln_cuda_compiler_found()) skip();
    setenv("DOUBLE_VERSION", "11040", 1);
    assert_contains(output_with("80a", "auto"),
                    "using the CPU, since NVIDIA's driver supports CUDA 11.4");
    assert_contains(output_with("80a", "cuda"), "update the driver");
    unsetenv("DOUBLE_VERSION");
}

static void gpus_without_nccl_add_through_the_host(void **state) {
    (void)state;
    if (!kiln_cuda_compiler_found()) skip();
    /* Broken files hide the system's and the toolkit's. */
    files_write("libnccl.so.2", "not a library");
    assert_int_equal(symlink(".", "lib64"), 0);
    setenv("CUDA_HOME", ".", 1);
    unsetenv("KILN_COLLECTIVE");
    const char *output = output_with("80a80b", "auto");
    setenv("KILN_COLLECTIVE", "memory", 1);
    assert_contains(output, "2 workers by memory []\nNCCL was not found");
}

static const char *launched(int processes, const char *gpus) {
    static launch_result result;
    if (!launch_available() || !kiln_cuda_compiler_found()) skip();
    /* mpirun may put a folder that has the real driver before the double's. */
    kiln_text path = {0};
    kiln_text_add(&path, "LD_LIBRARY_PATH=%s", getenv("LD_LIBRARY_PATH"));
    launch_self(processes, gpus, (const char *const[]){kiln_text_string(&path), NULL}, &result);
    kiln_text_free(&path);
    assert_int_equal(result.status, 0);
    return result.output;
}

static void processes_use_every_gpu(void **state) {
    (void)state;
    assert_contains(launched(2, "80a80b80c80d/80e80f80g80h"), "1 of 8: cuda:0,1,2,3, 4 workers");
#define EIGHT "80a80b80c80d80e80f80g80h"
    assert_contains(launched(3, EIGHT "/" EIGHT "/" EIGHT), "2 of 8: cuda:5,6,7, 3 workers");
}

static void independent_ranks_need_no_mpi(void **state) {
    (void)state;
    setenv("PMI_SIZE", "2", 1);
    setenv("PMI_RANK", "1", 1);
    setenv("KILN_INDEPENDENT", "1", 1);
    const files_outcome *ran = files_run("/proc/self/exe", "cpu");
    unsetenv("KILN_INDEPENDENT");
    unsetenv("PMI_SIZE");
    assert_contains(ran->out, "0 of 1: cpu, 1 worker by none");
}

int main(int argc, char **argv) {
    if (launch_role()) return play(launch_role());
    if (argc == 2) return strcmp(argv[1], "predict") == 0 ? print_warning() : print_team(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_driver_of_a_major_version_will_do),
        cmocka_unit_test(cards_that_nvrtc_cannot_target_are_passed_over),
        cmocka_unit_test(a_driver_older_than_the_toolkit_is_named),
        cmocka_unit_test(gpus_without_nccl_add_through_the_host),
        cmocka_unit_test(processes_use_every_gpu),
        cmocka_unit_test(independent_ranks_need_no_mpi)};
    return cmocka_run_group_tests(tests, set_up, files_leave_folder);
}
