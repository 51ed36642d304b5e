/* Device strings, launchers' variables, CPU quotas and the default number of workers. */
#include "parallel/placement/machine.h"
#include "parallel/placement/placement.h"
#include "tensor/toolchain/cuda_driver.h"
#include "tests/support/testing.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int forget_launcher(void **state) {
    (void)state;
    kiln_error_clear();
    return unsetenv("OMPI_COMM_WORLD_SIZE") | unsetenv("SLURM_STEP_NUM_TASKS") |
           unsetenv("PMI_SIZE") | unsetenv("KILN_INDEPENDENT");
}

static void pretend_mpirun(const char *local_rank, const char *local_count) {
    setenv("OMPI_COMM_WORLD_SIZE", "8", 1);
    setenv("OMPI_COMM_WORLD_RANK", "5", 1);
    setenv("OMPI_COMM_WORLD_LOCAL_RANK", local_rank, 1);
    setenv("OMPI_COMM_WORLD_LOCAL_SIZE", local_count, 1);
}

static void assert_placed(int gpus, const char *device, int workers, const char *expected) {
    kiln_placement placement;
    assert_ok(kiln_placement_among(&(kiln_gpu_survey){.visible = gpus}, device, workers, NULL,
                                   &placement));
    kiln_text text = {0};
    kiln_placement_describe(&placement, &text);
    assert_string_equal(kiln_text_string(&text), expected);
    kiln_text_free(&text);
}

static void assert_refused(int gpus, const char *device, int workers, const char *fragment) {
    kiln_placement placement;
    assert_int_equal(kiln_placement_among(&(kiln_gpu_survey){.visible = gpus}, device, workers,
                                          NULL, &placement),
                     KILN_FAILED);
    assert_error_contains(fragment);
    kiln_error_clear();
}

static void devices_resolve(void **state) {
    (void)state;
    assert_placed(0, NULL, 0, "cpu, 1 worker");
    assert_placed(2, "", 0, "cuda:0,1, 2 workers");
    assert_placed(2, "auto", 1, "cuda:0, 1 worker");
    assert_placed(2, "cpu", 5, "cpu, 5 workers");
    assert_placed(2, "reference", 0, "reference, 1 worker");
    assert_placed(4, "cuda:3,0", 0, "cuda:3,0, 2 workers");
    kiln_placement placement;
    assert_ok(
        kiln_placement_among(&(kiln_gpu_survey){.visible = 4}, "cuda:3,1", 5, NULL, &placement));
    for (int i = 0; i < 5; i++)
        assert_int_equal(kiln_placement_device(&placement, i).ordinal, i % 2 ? 1 : 3);
}

static void mistakes_are_named(void **state) {
    (void)state;
    assert_refused(1, "gpu", 0, "unknown device 'gpu'");
    assert_refused(1, "cuda0", 0, "unknown device");
    const char *lists[] = {"cuda:", "cuda:0,", "cuda:,0", "cuda:-1", "cuda:0 1", "cuda:9999999999"};
    for (int i = 0; i < 6; i++) assert_refused(2, lists[i], 0, "as in cuda:0,2");
    assert_refused(2, "cuda:1,1", 0, "GPU 1 twice");
    assert_refused(2, "cuda:0,2", 0, "there is no GPU 2: this process sees 2");
    assert_refused(0, "cuda", 0, "needs a GPU");
    assert_refused(0, "cpu", -1, "workers is -1");
    assert_refused(0, "cpu", 5000, "workers is 5000");
    char many[400] = "cuda:0";
    for (int i = 1; i <= KILN_MAX_GPUS; i++)
        snprintf(many + strlen(many), sizeof many - strlen(many), ",%d", i);
    assert_refused(100, many, 0, "more than 64");
    assert_ok(kiln_device_check("cuda:7"));
    assert_int_equal(kiln_device_check("CPU"), KILN_FAILED);
}

static void this_machine_resolves(void **state) {
    (void)state;
    kiln_placement placement;
    int gpus = kiln_cuda_device_count();
    assert_ok(kiln_placement_resolve("auto", 0, NULL, &placement));
    assert_int_equal(placement.backend, gpus ? KILN_CUDA : KILN_CPU);
    assert_int_equal(kiln_placement_resolve("cuda:999", 0, NULL, &placement), KILN_FAILED);
    assert_error_contains(gpus ? "no GPU 999" : kiln_cuda_absence());
}

static void processes_take_their_local_gpus(void **state) {
    (void)state;
    assert_int_equal(kiln_process_rank(), 0);
    assert_int_equal(kiln_process_count(), 1);
    pretend_mpirun("1", "4");
    assert_int_equal(kiln_process_rank(), 5);
    assert_placed(4, "cuda", 0, "cuda:1, 1 worker in each of 8 processes");
    assert_placed(1, "cuda", 0, "cuda:0, 1 worker in each of 8 processes");
    assert_placed(8, "auto", 0, "cuda:2,3, 2 workers in each of 8 processes");
    assert_placed(8, "cuda:4,6", 3, "cuda:6, 3 workers in each of 8 processes");
}

static void slurm_counts_only_inside_a_step(void **state) {
    (void)state;
    setenv("SLURM_NTASKS", "11", 1);
    setenv("SLURM_PROCID", "9", 1);
    setenv("SLURM_LOCALID", "1", 1);
    assert_int_equal(kiln_process_count(), 1);
    setenv("SLURM_STEP_NUM_TASKS", "11", 1);
    setenv("SLURM_STEP_TASKS_PER_NODE", "4(x2),3", 1);
    assert_int_equal(kiln_process_count(), 11);
    assert_int_equal(kiln_process_rank(), 9);
    assert_int_equal(kiln_process_local_rank(), 1);
    setenv("SLURM_NODEID", "1", 1);
    assert_int_equal(kiln_process_local_count(), 4);
    setenv("SLURM_NODEID", "2", 1);
    assert_int_equal(kiln_process_local_count(), 3);
}

static void no_gpu_is_left_over(void **state) {
    (void)state;
    const char *const shares[] = {"cuda:0,1, 2 workers", "cuda:2,3,4, 3 workers",
                                  "cuda:5,6,7, 3 workers"};
    setenv("KILN_INDEPENDENT", "1", 1);
    for (int rank = 0; rank < 3; rank++) {
        pretend_mpirun((const char *[]){"0", "1", "2"}[rank], "3");
        assert_placed(8, "auto", 0, shares[rank]);
    }
    assert_int_equal(kiln_process_count(), 1);
    assert_int_equal(kiln_process_rank(), 0);
}

/* Each view and share is a string with a letter for each GPU. */
static void assert_divided(int processes, const char *const *seen, const char *const *shares) {
    kiln_gpu_view views[4] = {0};
    for (int p = 0; p < processes; p++)
        for (int i = 0; seen[p][i]; i++) views[p].gpus[i] = (uint64_t)seen[p][i];
    for (int p = 0; p < processes; p++) {
        kiln_placement placement;
        kiln_gpu_survey gpus = {.visible = (int)strlen(seen[p])};
        assert_ok(kiln_placement_among(&gpus, "cuda", 0, NULL, &placement));
        kiln_placement_divide(&placement, views, processes, p);
        char share[16] = "";
        for (int i = 0; i < placement.workers; i++) share[i] = seen[p][placement.gpus[i]];
        assert_string_equal(share, shares[p]);
    }
}

static void gpus_are_divided_among_those_that_see_them(void **state) {
    (void)state;
    pretend_mpirun("1", "2");
    typedef const char *list[];
    assert_divided(2, (list){"abcd", "efgh"}, (list){"abcd", "efgh"});
    assert_divided(2, (list){"abcd", "dcba"}, (list){"ab", "dc"});
    assert_divided(4, (list){"abc", "abc", "de", "de"}, (list){"a", "bc", "d", "e"});
    assert_divided(2, (list){"abc", "bcd"}, (list){"ab", "cd"});
    assert_divided(3, (list){"ab", "ab", "ab"}, (list){"a", "b", "a"});
}

static void a_launcher_counts_without_local_ranks(void **state) {
    (void)state;
    setenv("PMI_SIZE", "3", 1);
    setenv("PMI_RANK", "2", 1);
    assert_int_equal(kiln_process_count(), 3);
    assert_int_equal(kiln_process_rank(), 2);
    assert_int_equal(kiln_process_local_rank(), 0);
    setenv("SLURM_STEP_NUM_TASKS", "3", 1);
    setenv("SLURM_PROCID", "2", 1);
    setenv("SLURM_LOCALID", "1", 1);
    assert_int_equal(kiln_process_local_rank(), 1);
}

static void hosts_differ_by_more_than_their_names(void **state) {
    (void)state;
    char name[256] = "";
    assert_int_equal(gethostname(name, sizeof name - 1), 0);
    if (access("/proc/sys/kernel/random/boot_id", R_OK) != 0) skip();
    assert_true(kiln_host_identity() == kiln_host_identity());
    assert_true(kiln_host_identity() != kiln_hash_string(kiln_hash_string(0, name), ""));
}

static void write_under(const char *root, const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void the_tightest_quota_counts(void **state) {
    (void)state;
    char *root = kiln_temp_dir_create();
    assert_int_equal(kiln_cgroup_cores(root), 0);
    write_under(root, "proc/self/cgroup", "0::/jobs/one\n");
    write_under(root, "sys/fs/cgroup/jobs/one/cpu.max", "max 100000\n");
    assert_int_equal(kiln_cgroup_cores(root), 0);
    write_under(root, "sys/fs/cgroup/cpu.max", "900000 100000\n");
    write_under(root, "sys/fs/cgroup/jobs/cpu.max", "350000 100000\n");
    assert_int_equal(kiln_cgroup_cores(root), 3);
    write_under(root, "proc/self/cgroup", "3:cpuset:/\n2:cpuacct,cpu:/unseen\n");
    write_under(root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    write_under(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(kiln_cgroup_cores(root), 0);
    write_under(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(kiln_cgroup_cores(root), 1);
    kiln_temp_dir_destroy(root);
}

static void affinity_and_neighbours_limit_the_cores(void **state) {
    (void)state;
    kiln_work heavy = {.split = 1e12};
    kiln_placement placement;
    int cores = kiln_usable_cores();
    assert_ok(kiln_placement_resolve("cpu", 0, &heavy, &placement));
    assert_in_range(placement.workers, cores - cores / 20, cores);
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    int bound = kiln_usable_cores();
    sched_setaffinity(0, sizeof all, &all);
    assert_int_equal(bound, 1);
    pretend_mpirun("0", "100000");
    assert_int_equal(kiln_usable_cores(), 1);
}

static void workers_follow_the_work(void **state) {
    (void)state;
    assert_int_equal(kiln_useful_workers(&(kiln_work){500, 300, 0, 10, 0}, 64, 1), 1);
    assert_int_equal(kiln_useful_workers(&(kiln_work){1e9, 300, 0, 10, 0}, 16, 1), 16);
    assert_int_equal(kiln_useful_workers(&(kiln_work){1e6, 1e9, 0, 10, 0}, 16, 1), 1);
    assert_int_equal(kiln_useful_workers(&(kiln_work){1e6, 0, 0, 1e6, 0}, 16, 1), 1);
    int some = kiln_useful_workers(&(kiln_work){2e5, 300, 0, 10, 0}, 64, 1);
    assert_in_range(some, 4, 32);
    assert_true(kiln_useful_workers(&(kiln_work){2e5, 300, 0, 10, 0}, 64, 8) < some);
    assert_int_equal(kiln_useful_workers(&(kiln_work){1e9, 300, 0, 10, 4}, 16, 1), 4);
    /* Threads take over for many weights and few rows, and where little or nothing splits. */
    assert_int_equal(kiln_useful_threads(&(kiln_work){1e6, 1e9, 0, 7e5, 1000}, 4), 4);
    assert_int_equal(kiln_useful_threads(&(kiln_work){1e9, 3e7, 9e8, 7e5, 0}, 4), 4);
    assert_int_equal(kiln_useful_threads(&(kiln_work){1e11, 3e7, 9e10, 7e5, 0}, 4), 1);
    assert_int_equal(kiln_useful_threads(&(kiln_work){1e9, 3e7, 0, 7e5, 0}, 4), 1);
    assert_int_equal(kiln_useful_threads(&(kiln_work){0, 1e9, 0, 0, 0}, 4), 4);
    assert_int_equal(kiln_useful_threads(&(kiln_work){0, 1e4, 0, 0, 0}, 4), 1);
}

#define CASE(body) cmocka_unit_test_setup(body, forget_launcher)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(devices_resolve),
        CASE(mistakes_are_named),
        CASE(this_machine_resolves),
        CASE(processes_take_their_local_gpus),
        CASE(slurm_counts_only_inside_a_step),
        CASE(no_gpu_is_left_over),
        CASE(gpus_are_divided_among_those_that_see_them),
        CASE(a_launcher_counts_without_local_ranks),
        CASE(hosts_differ_by_more_than_their_names),
        CASE(the_tightest_quota_counts),
        CASE(affinity_and_neighbours_limit_the_cores),
        CASE(workers_follow_the_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
