/* The reducer between threads with GPUs: on host memory everywhere, and on real GPUs if any. */
#include "parallel/transport/nccl.h"
#include "tensor/toolchain/cuda_driver.h"
#include "tests/parallel/collective.h"
#include "tests/support/devices.h"
#include "tests/support/workers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { OLD_NCCL = 22803, NEW_NCCL = 23003 };

static char *named_nccl; /* as the tests were started with; the double takes its place in some */

static int set_up(void **state) {
    (void)state;
    static const char *const names[] = {
        "KILN_COLLECTIVE", "KILN_NCCL_LIBRARY",  "NCCL_SOCKET_IFNAME",        "NCCL_NET",
        "NCCL_COMM_ID",    "NCCL_COMM_BLOCKING", "NCCL_MULTI_RANK_GPU_ENABLE"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) unsetenv(names[i]);
    if (named_nccl) setenv("KILN_NCCL_LIBRARY", named_nccl, 1);
    kiln_error_clear();
    return setenv("KILN_TIMEOUT", "60", 1);
}

/* The test's GPUs: &host_gpus, or NULL for the real ones. */
static void *gpus_of(void **state) {
    if (!*state) kiln_test_require_gpu();
    return *state;
}

static const double_controls *require_double(int version, bool on_host) {
#ifndef KILN_WITH_NCCL
    skip();
#endif
    const double_controls *nccl = use_nccl_double(version, on_host);
    assert_non_null(nccl);
    return nccl;
}

/* Sums, fails with sums under way, and sums again. Destroys the team. */
static void exercise(kiln_team *team, void *gpu, const char *collective) {
    assert_ok(team ? KILN_OK : KILN_FAILED);
    assert_non_null(team);
    assert_string_equal(kiln_team_collective(team), collective);
    assert_ok(kiln_team_run(team, check_device_exchanges, gpu));
    assert_int_equal(kiln_team_run(team, fail_during_device_sums, gpu), KILN_FAILED);
    assert_string_equal(kiln_error(), "the last worker gave up");
    kiln_error_clear();
    assert_ok(kiln_team_run(team, check_device_exchanges, gpu));
    kiln_team_destroy(team);
}

static void assert_rules_kept(const double_controls *nccl, int communicators) {
    assert_string_equal(nccl->violation(), "");
    assert_int_equal(nccl->counts().started, communicators);
    assert_int_equal(nccl->counts().alive, 0);
}

static void threads_that_share_a_gpu_add_in_memory(void **state) {
    void *gpu = gpus_of(state);
    exercise(gpu_team(gpu, 3, 1), gpu, "memory");
}

static void nccl_can_be_forced_on_a_shared_gpu(void **state) {
    void *gpu = gpus_of(state);
    const double_controls *nccl = require_double(NEW_NCCL, gpu != NULL);
    setenv("KILN_COLLECTIVE", "nccl", 1);
    exercise(gpu_team(gpu, 3, 1), gpu, "nccl");
    assert_rules_kept(nccl, 2 * 3);
}

static void distinct_gpus_use_nccl(void **state) {
    const double_controls *nccl = require_double(OLD_NCCL, true);
    exercise(gpu_team(*state, 4, 4), *state, "nccl");
    assert_rules_kept(nccl, 2 * 4);
    assert_int_equal(host_gpu_unsafe_frees(), 0);
    assert_string_equal(getenv("NCCL_SOCKET_IFNAME"), "=lo");
    assert_null(getenv("NCCL_MULTI_RANK_GPU_ENABLE"));
}

static void assert_collective(int workers, int gpus, const char *expected) {
    kiln_team *team = gpu_team(&host_gpus, workers, gpus);
    assert_non_null(team);
    assert_string_equal(kiln_team_collective(team), expected);
    kiln_team_destroy(team);
}

static void assert_refused(int workers, int gpus, const char *fragment) {
    assert_null(gpu_team(&host_gpus, workers, gpus));
    assert_error_contains(fragment);
    kiln_error_clear();
}

static void settings_choose_or_are_refused(void **state) {
    (void)state;
    require_double(OLD_NCCL, true);
    assert_collective(1, 1, "none");
    assert_collective(3, 2, "memory");
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    assert_collective(2, 2, "nccl");
    assert_string_equal(getenv("NCCL_SOCKET_IFNAME"), "lo");
    assert_null(getenv("NCCL_NET"));
    setenv("KILN_COLLECTIVE", "nccl", 1);
    assert_refused(2, 1, "needs NCCL 2.30.3 or later, and this is 2.28.3");
    setenv("NCCL_COMM_BLOCKING", "1", 1);
    assert_refused(2, 2, "NCCL_COMM_BLOCKING");
    setenv("KILN_NCCL_LIBRARY", KILN_TEST_BINARY_DIR "/no_such_nccl.so", 1);
    assert_refused(2, 2, "no_such_nccl.so");
    setenv("KILN_COLLECTIVE", "memory", 1);
    assert_collective(2, 2, "memory");
}

static kiln_status sum_both(kiln_worker *worker, void *unused) {
    (void)unused;
    double wide = 1;
    float narrow = 2;
    kiln_exchange exchange = {&wide, 1, &narrow, 1, .on_device = true, .stream = &wide};
    REQUIRE(worker->reducer->all_reduce(worker->reducer, &exchange) == KILN_OK);
    REQUIRE(worker->reducer->wait(worker->reducer, &wide) == KILN_OK);
    REQUIRE(wide == worker->count && narrow == 2 * wide);
    return KILN_OK;
}

static void both_arrays_go_in_one_group(void **state) {
    const double_controls *nccl = require_double(OLD_NCCL, true);
    kiln_team *team = gpu_team(*state, 2, 2);
    assert_ok(kiln_team_run(team, sum_both, NULL));
    kiln_team_destroy(team);
    assert_int_equal(nccl->counts().groups, 2);
    assert_int_equal(nccl->counts().sums, 4);
    assert_rules_kept(nccl, 2);
}

static kiln_status lose_the_network(kiln_worker *worker, void *nccl) {
    REQUIRE(sum_both(worker, NULL) == KILN_OK);
    if (worker->rank == 1) ((const double_controls *)nccl)->cut_network();
    return sum_both(worker, NULL);
}

static kiln_status skip_the_second_sum(kiln_worker *worker, void *unused) {
    REQUIRE(sum_both(worker, unused) == KILN_OK);
    return worker->rank == 1 ? KILN_OK : sum_both(worker, unused);
}

static void nccl_faults_end_the_run(void **state) {
    const double_controls *nccl = require_double(OLD_NCCL, true);
    kiln_team *team = gpu_team(*state, 3, 3);
    assert_int_equal(kiln_team_run(team, lose_the_network, (void *)nccl), KILN_FAILED);
    assert_error_contains("NCCL failed while");
    assert_error_contains("network error");
    kiln_team_destroy(team);
    kiln_error_clear();

    team = gpu_team(*state, 2, 2);
    assert_int_equal(kiln_team_run(team, skip_the_second_sum, NULL), KILN_FAILED);
    assert_error_contains("worker 0 is launching a sum on its GPU while worker 1 has finished");
    assert_rules_kept(nccl, 3 + 2);
    kiln_team_destroy(team);
}

enum { PACED_SUMS = 10 };

/* Between its sums the last worker is slow, as in a call to the driver that blocks. */
static kiln_status sum_at_own_pace(kiln_worker *worker, void *context) {
    const double_controls *nccl = context;
    double value = 0;
    kiln_exchange exchange = {&value, 1, .on_device = true, .stream = &value};
    for (int i = 1; i <= PACED_SUMS; i++) {
        REQUIRE(worker->reducer->all_reduce(worker->reducer, &exchange) == KILN_OK);
        REQUIRE(nccl->counts().groups >= i * worker->count);
        if (worker->rank < worker->count - 1) continue;
        nap_milliseconds(2);
        REQUIRE(nccl->counts().groups == i * worker->count);
    }
    return worker->reducer->wait(worker->reducer, &value);
}

static void no_sum_is_left_launched_in_part(void **state) {
    for (int workers = 2; workers <= 3; workers++) {
        const double_controls *nccl = require_double(OLD_NCCL, true);
        kiln_team *team = gpu_team(*state, workers, workers);
        assert_ok(kiln_team_run(team, sum_at_own_pace, (void *)nccl));
        kiln_team_destroy(team);
        assert_rules_kept(nccl, workers);
    }
}

static const double_controls *watched;

/* The last worker's program cannot be made, while the others wait for it in a sum. */
static kiln_status fail_to_create(kiln_worker *worker, void *context) {
    double value = 0;
    kiln_exchange exchange = {&value, 1, .on_device = true, .stream = &value};
    REQUIRE(worker->reducer->all_reduce(worker->reducer, &exchange) == KILN_OK);
    if (worker->rank < worker->count - 1)
        return worker->reducer->all_reduce(worker->reducer, &exchange);
    kiln_graph *graph = kiln_graph_create();
    kiln_tensor stale = {1, UINT32_MAX};
    kiln_program *program = kiln_program_create(&(kiln_program_spec){
        .graph = graph,
        .outputs = &stale,
        .output_count = 1,
        .shard = {KILN_NO_PLATE, worker->rank, worker->count, worker->reducer}});
    *(int *)context = program ? -1 : watched->counts().alive;
    kiln_graph_destroy(graph);
    return KILN_FAILED;
}

static void a_failed_program_is_freed_once_nccl_is_idle(void **state) {
    watched = require_double(OLD_NCCL, true);
    kiln_team *team = gpu_team(*state, 3, 3);
    int alive = -1;
    assert_int_equal(kiln_team_run(team, fail_to_create, &alive), KILN_FAILED);
    assert_int_equal(alive, 0);
    kiln_team_destroy(team);
}

static atomic_int teams_running, overlaps;

static kiln_status notice_overlap(kiln_worker *worker, void *unused) {
    if (worker->rank == 0 && teams_running++ > 0) overlaps++;
    nap_milliseconds(2);
    kiln_status status = sum_both(worker, unused);
    if (worker->rank == 0) teams_running--;
    return status;
}

static void *run_often(void *team) {
    kiln_status status = KILN_OK;
    for (int i = 0; i < 10 && status == KILN_OK; i++)
        status = kiln_team_run(team, notice_overlap, NULL);
    kiln_team_destroy(team);
    return status == KILN_OK ? NULL : &overlaps;
}

static void nccl_teams_take_turns(void **state) {
    const double_controls *nccl = require_double(OLD_NCCL, true);
    kiln_team *first = gpu_team(*state, 2, 2), *second = gpu_team(*state, 2, 2);
    pthread_t thread;
    pthread_create(&thread, NULL, run_often, second);
    void *own_failure = run_often(first), *other_failure = NULL;
    pthread_join(thread, &other_failure);
    assert_true(!own_failure && !other_failure);
    assert_int_equal(overlaps, 0);
    assert_rules_kept(nccl, 4);
}

static void real_nccl_on_a_shared_gpu(void **state) {
    void *gpu = gpus_of(state);
    setenv("KILN_COLLECTIVE", "nccl", 1);
    kiln_team *team = gpu_team(gpu, 3, 1);
    if (!team && (strstr(kiln_error(), "2.30.3 or later") ||
                  (!named_nccl && strstr(kiln_error(), "need NCCL"))))
        skip();
    exercise(team, gpu, "nccl");
}

static void real_nccl_on_distinct_gpus(void **state) {
    void *gpu = gpus_of(state);
    int gpus = kiln_cuda_device_count();
    if (gpus < 2) skip();
    if (kiln_nccl_is_absent()) skip();
    exercise(gpu_team(gpu, gpus, gpus), gpu, "nccl");
}

static void the_named_library_outlasts_the_double(void **state) {
    char *kept = named_nccl;
    named_nccl = (char[]){"libnccl-of-the-user.so"};
    use_nccl_double(OLD_NCCL, true);
    set_up(state);
    named_nccl = kept;
    assert_string_equal(getenv("KILN_NCCL_LIBRARY"), "libnccl-of-the-user.so");
}

#define ON_HOST(body)                                                                              \
    { #body " on host memory", body, set_up, NULL, (void *)&host_gpus }
#define ON_GPU(body)                                                                               \
    { #body " on cuda", body, set_up, NULL, NULL }

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_HOST(threads_that_share_a_gpu_add_in_memory),
        ON_HOST(nccl_can_be_forced_on_a_shared_gpu),
        ON_HOST(distinct_gpus_use_nccl),
        ON_HOST(settings_choose_or_are_refused),
        ON_HOST(both_arrays_go_in_one_group),
        ON_HOST(nccl_faults_end_the_run),
        ON_HOST(no_sum_is_left_launched_in_part),
        ON_HOST(a_failed_program_is_freed_once_nccl_is_idle),
        ON_HOST(the_named_library_outlasts_the_double),
        ON_HOST(nccl_teams_take_turns),
        ON_GPU(threads_that_share_a_gpu_add_in_memory),
        ON_GPU(nccl_can_be_forced_on_a_shared_gpu),
        ON_GPU(real_nccl_on_a_shared_gpu),
        ON_GPU(real_nccl_on_distinct_gpus),
    };
    const char *named = getenv("KILN_NCCL_LIBRARY");
    named_nccl = named && *named ? strdup(named) : NULL;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    free(named_nccl);
    return failures;
}
