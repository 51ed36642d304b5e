/* Teams that span processes. Each test runs this program again under mpirun, in one of its roles.
 */
#include "tests/parallel/collective.h"
#include "tests/support/devices.h"
#include "tests/support/launch.h"
#include "tests/support/workers.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Roles ---- */

static kiln_status must_fail(kiln_status status, const char *fragment) {
    if (status == KILN_FAILED && strstr(kiln_error(), fragment)) {
        kiln_error_clear();
        return KILN_OK;
    }
    kiln_fail("no error");
    kiln_error_prepend("expected '%s', but got: ", fragment);
    return KILN_FAILED;
}

static kiln_status check_ranks(kiln_worker *worker, void *first_rank) {
    REQUIRE(worker->rank == *(int *)first_rank + worker->index);
    return KILN_OK;
}

static kiln_status hash_the_process(kiln_worker *worker, void *unused) {
    (void)unused;
    return kiln_worker_agree(worker, KILN_OK, worker->rank == 0, "seeds");
}

static kiln_status sum_unevenly(kiln_worker *worker, void *fewer) {
    double values[2] = {0};
    int count = kiln_process_rank() == 1 ? *(int *)fewer : 2;
    return count ? kiln_worker_sum(worker, values, count) : KILN_OK;
}

static kiln_status check_failures(kiln_team *team) {
    int last = kiln_team_size(team) - 1;
    for (int culprit = 0; culprit <= last; culprit += last) {
        char message[64];
        snprintf(message, sizeof message, "row 7 of worker %d is bad", culprit);
        REQUIRE(must_fail(kiln_team_run(team, fail_on_one_worker, &culprit), message) == KILN_OK);
    }
    REQUIRE(must_fail(kiln_team_run(team, hash_the_process, NULL), "seeds: 0 against 1") ==
            KILN_OK);
    REQUIRE(must_fail(kiln_team_run(team, sum_unevenly, &(int){1}), "out of step") == KILN_OK);
    return must_fail(kiln_team_run(team, sum_unevenly, &(int){0}), "process 1 has finished");
}

static kiln_status check_assembly(kiln_team *team) {
    enum { COUNT = 40003 };
    static double values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = i % kiln_process_count() == kiln_process_rank() ? i + 0.1 : 0;
    REQUIRE(kiln_team_sum_processes(team, values, COUNT) == KILN_OK);
    for (int i = 0; i < COUNT; i++) REQUIRE(values[i] == i + 0.1);
    return KILN_OK;
}

/* Two teams at once: one worker in each process, and p + 1 workers in process p. */
static kiln_status play_collectives(void) {
    int process = kiln_process_rank(), processes = kiln_process_count();
    kiln_team *teams[] = {cpu_team(1), cpu_team(process + 1)};
    REQUIRE(teams[0] && teams[1] && strcmp(kiln_team_collective(teams[0]), "mpi") == 0);
    REQUIRE(kiln_team_size(teams[1]) == processes * (processes + 1) / 2);
    REQUIRE(kiln_team_run(teams[1], check_ranks, &(int){process * (process + 1) / 2}) == KILN_OK);
    for (int i = 0; i < 2; i++) {
        REQUIRE(check_failures(teams[i]) == KILN_OK);
        REQUIRE(kiln_team_run(teams[i], check_host_collectives, NULL) == KILN_OK);
        REQUIRE(check_assembly(teams[i]) == KILN_OK);
        kiln_team_destroy(teams[i]);
    }
    kiln_placement placement = {.backend = process ? KILN_CPU : KILN_REFERENCE, .workers = 2};
    REQUIRE(must_fail(kiln_team_create(&placement) ? KILN_OK : KILN_FAILED, "kinds of device") ==
            KILN_OK);
    placement.alone = true;
    kiln_team *own = kiln_team_create(&placement);
    REQUIRE(own && kiln_team_size(own) == 2);
    kiln_team_destroy(own);
    return KILN_OK;
}

static kiln_status play_own_mpi(void) {
    void *mpi = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
    REQUIRE(mpi);
    int (*initialize)(int *, char ***) = dlsym(mpi, "MPI_Init");
    int (*finalize)(void) = dlsym(mpi, "MPI_Finalize");
    REQUIRE(initialize(NULL, NULL) == 0);
    kiln_team *team = cpu_team(2);
    REQUIRE(team && kiln_team_run(team, check_host_collectives, NULL) == KILN_OK);
    kiln_team_destroy(team);
    REQUIRE(finalize() == 0);
    return must_fail(cpu_team(1) ? KILN_OK : KILN_FAILED, "has finalised MPI");
}

static kiln_status play_early_exit(void) {
    kiln_team *team = cpu_team(1);
    REQUIRE(team);
    if (kiln_process_rank() == 1) return kiln_fail("cannot read data.csv");
    return kiln_team_run(team, check_host_collectives, NULL);
}

static kiln_status signal_process_1(kiln_worker *worker, void *signal) {
    if (kiln_process_rank() == 1 && worker->index == 0) raise(*(int *)signal);
    return kiln_worker_barrier(worker);
}

static kiln_status play_signal(int signal) {
    /* The first team, with the usual deadline, waits out the processes' start. */
    kiln_team_destroy(cpu_team(1));
    setenv("KILN_TIMEOUT", "1", 1);
    kiln_team *team = cpu_team(2);
    REQUIRE(team);
    kiln_status status = kiln_team_run(team, signal_process_1, &signal);
    REQUIRE(kiln_team_run(team, check_host_collectives, NULL) == KILN_FAILED);
    kiln_team_destroy(team);
    return status;
}

static kiln_status play_stopped(void) { return play_signal(SIGSTOP); }
static kiln_status play_killed(void) { return play_signal(SIGKILL); }

static kiln_status exercise_gpus(void *gpu, int workers, int gpus, const char *collective) {
    kiln_team *team = gpu_team(gpu, workers, gpus);
    REQUIRE(team && strcmp(kiln_team_collective(team), collective) == 0);
    REQUIRE(kiln_team_run(team, check_device_exchanges, gpu) == KILN_OK);
    REQUIRE(must_fail(kiln_team_run(team, fail_during_device_sums, gpu), "last worker gave up") ==
            KILN_OK);
    REQUIRE(kiln_team_run(team, check_device_exchanges, gpu) == KILN_OK);
    kiln_team_destroy(team);
    return KILN_OK;
}

static kiln_status play_host_gpus(void) {
    void *gpu = (void *)&host_gpus;
    const double_controls *nccl = use_nccl_double(22803, true);
    REQUIRE(nccl);
    REQUIRE(exercise_gpus(gpu, 1, 1, "nccl") == KILN_OK);
    REQUIRE(exercise_gpus(gpu, 2, 2, "nccl") == KILN_OK);
    REQUIRE(!*nccl->violation() && nccl->counts().alive == 0 && host_gpu_unsafe_frees() == 0);
    unsetenv("NCCL_HOSTID");
    return exercise_gpus(gpu, 1, 1, "mpi");
}

static kiln_status play_real_nccl(void) { return exercise_gpus(NULL, 1, 1, "nccl"); }
static kiln_status play_shared_gpu(void) { return exercise_gpus(NULL, 2, 1, "mpi"); }

static int play(const char *role) {
    static const struct {
        const char *name;
        kiln_status (*play)(void);
    } roles[] = {{"collectives", play_collectives}, {"own mpi", play_own_mpi},
                 {"early exit", play_early_exit},   {"stopped", play_stopped},
                 {"killed", play_killed},           {"host gpus", play_host_gpus},
                 {"real nccl", play_real_nccl},     {"shared gpu", play_shared_gpu}};
    kiln_status status = KILN_FAILED;
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++)
        if (strcmp(role, roles[i].name) == 0) status = roles[i].play();
    /* On one line, since the processes' lines mix. */
    printf("[%d] %s%s\n", kiln_process_rank(), status == KILN_OK ? "done" : kiln_error(),
           kiln_last_error_kind() == KILN_ERROR_WORKER ? " (lost a worker)" : "");
    fflush(stdout);
    return status != KILN_OK;
}

/* ---- Tests ---- */

static void expect(int processes, const char *role, bool success, const char *fragment) {
    if (!launch_available()) skip();
    static launch_result result;
    launch_self(processes, role, NULL, &result);
    if (result.status < 0 || (result.status == 0) != success || !strstr(result.output, fragment)) {
        fprintf(stderr, "%s\n", result.output);
        fail_msg("mpirun gave status %d; expected '%s'", result.status, fragment);
    }
}

static void require_nccl(void) {
#ifndef KILN_WITH_NCCL
    skip();
#endif
}

static void collectives_span_processes(void **state) {
    (void)state;
    expect(2, "collectives", true, "[1] done");
    expect(3, "collectives", true, "[2] done");
}

static void the_programs_own_mpi_is_used_and_left_alone(void **state) {
    (void)state;
    expect(2, "own mpi", true, "[1] done");
}

static void a_process_that_exits_gives_its_reason(void **state) {
    (void)state;
    expect(3, "early exit", false,
           "[0] process 1 exited while the others were still at work: cannot read data.csv"
           " (lost a worker)");
}

static void a_stopped_process_ends_the_job_at_the_deadline(void **state) {
    (void)state;
    expect(3, "stopped", false,
           "[0] process 1 did not answer within 1 s; if it is only slow, raise "
           "KILN_TIMEOUT (lost a worker)");
}

static void a_killed_process_ends_the_job(void **state) {
    (void)state;
    expect(2, "killed", false, "rank 1");
}

static void nccl_double_spans_processes(void **state) {
    (void)state;
    require_nccl();
    expect(2, "host gpus", true, "[1] done");
}

static void real_nccl_spans_processes_on_one_gpu(void **state) {
    (void)state;
    kiln_test_require_gpu();
    require_nccl();
    expect(2, "real nccl", true, "[1] done");
    expect(3, "real nccl", true, "[2] done");
}

static void threads_and_processes_share_one_gpu(void **state) {
    (void)state;
    kiln_test_require_gpu();
    expect(2, "shared gpu", true, "[1] done");
}

int main(void) {
    if (launch_role()) return play(launch_role());
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(collectives_span_processes),
        cmocka_unit_test(the_programs_own_mpi_is_used_and_left_alone),
        cmocka_unit_test(a_process_that_exits_gives_its_reason),
        cmocka_unit_test(a_stopped_process_ends_the_job_at_the_deadline),
        cmocka_unit_test(a_killed_process_ends_the_job),
        cmocka_unit_test(nccl_double_spans_processes),
        cmocka_unit_test(real_nccl_spans_processes_on_one_gpu),
        cmocka_unit_test(threads_and_processes_share_one_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
