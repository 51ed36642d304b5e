/* Teams of threads on the CPU: running, collectives, failures and deadlines. */
#include "tests/parallel/collective.h"
#include "tests/support/testing.h"
#include "tests/support/workers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static int set_up(void **state) {
    (void)state;
    kiln_error_clear();
    unsetenv("KILN_COLLECTIVE");
    return setenv("KILN_TIMEOUT", "60", 1);
}

static kiln_status run_once(int workers, kiln_task task, void *context) {
    kiln_error_clear();
    kiln_team *team = cpu_team(workers);
    assert_non_null(team);
    kiln_status status = kiln_team_run(team, task, context);
    kiln_team_destroy(team);
    return status;
}

static kiln_status record_thread(kiln_worker *worker, void *threads) {
    REQUIRE(worker->count == 3 && worker->rank == worker->index && kiln_inside_worker());
    REQUIRE(worker->device.backend == KILN_CPU && !kiln_failed());
    ((pthread_t *)threads)[worker->rank] = pthread_self();
    return KILN_OK;
}

static void workers_keep_their_threads(void **state) {
    (void)state;
    kiln_team *team = cpu_team(3);
    pthread_t first[3], second[3];
    assert_ok(kiln_team_run(team, record_thread, first));
    assert_ok(kiln_team_run(team, record_thread, second));
    for (int i = 0; i < 3; i++) {
        assert_true(pthread_equal(first[i], second[i]));
        assert_false(pthread_equal(first[i], first[(i + 1) % 3]));
    }
    assert_true(pthread_equal(first[0], pthread_self()));
    assert_false(kiln_inside_worker());
    assert_int_equal(kiln_team_size(team), 3);
    assert_string_equal(kiln_team_collective(team), "memory");
    double value = 2.5;
    assert_ok(kiln_team_sum_processes(team, &value, 1));
    assert_true(value == 2.5);
    kiln_team_destroy(team);
}

static void collectives_are_right(void **state) {
    (void)state;
    const int counts[] = {1, 2, 3, 8};
    for (int i = 0; i < 4; i++) assert_ok(run_once(counts[i], check_host_collectives, NULL));
}

/* Only left to right do the ones vanish into the large term before it is cancelled. */
static kiln_status add_in_order(kiln_worker *worker, void *count) {
    const double terms[] = {0x1p53, 1, 1, -0x1p53, 0.25};
    double values[2000];
    for (int i = 0; i < *(int *)count; i++) values[i] = terms[worker->rank];
    REQUIRE(kiln_worker_sum(worker, values, *(int *)count) == KILN_OK);
    for (int i = 0; i < *(int *)count; i++) REQUIRE(values[i] == 0.25);
    return KILN_OK;
}

static void sums_run_in_rank_order(void **state) {
    (void)state;
    assert_ok(run_once(5, add_in_order, &(int){1}));
    assert_ok(run_once(5, add_in_order, &(int){2000}));
}

/* The naps send the others through yielding into sleep. */
static kiln_status exchange_often(kiln_worker *worker, void *unused) {
    (void)unused;
    for (int step = 0; step < 1000; step++) {
        if (step % 100 == worker->rank) nap_milliseconds(2);
        double values[2] = {step, worker->rank == step % worker->count};
        REQUIRE(kiln_worker_sum(worker, values, 2) == KILN_OK);
        REQUIRE(values[0] == step * worker->count && values[1] == 1);
    }
    return KILN_OK;
}

static void turns_never_mix(void **state) {
    (void)state;
    assert_ok(run_once(2, exchange_often, NULL));
    assert_ok(run_once(8, exchange_often, NULL));
}

static void a_failure_gives_its_own_message_and_the_team_recovers(void **state) {
    (void)state;
    kiln_team *team = cpu_team(4);
    for (int round = 0; round < 40; round++) {
        int culprit = round % 4;
        char message[] = "row 7 of worker 0 is bad";
        message[16] += culprit;
        assert_int_equal(kiln_team_run(team, fail_on_one_worker, &culprit), KILN_FAILED);
        assert_string_equal(kiln_error(), message);
        kiln_error_clear();
    }
    assert_ok(kiln_team_run(team, check_host_collectives, NULL));
    kiln_team_destroy(team);
}

static kiln_status return_status(kiln_worker *worker, void *status) {
    return kiln_worker_quiesce(worker, *(kiln_status *)status);
}

static void statuses_and_held_errors_pass_through(void **state) {
    (void)state;
    assert_int_equal(run_once(2, return_status, &(kiln_status){KILN_CANCELLED}), KILN_CANCELLED);
    assert_int_equal(run_once(2, return_status, &(kiln_status){KILN_FAILED}), KILN_FAILED);
    assert_error_contains("failed without saying why");
    kiln_error_clear();
    kiln_team *team = cpu_team(3);
    pthread_t threads[3];
    kiln_fail("earlier");
    assert_int_equal(kiln_team_run(team, record_thread, threads), KILN_OK);
    kiln_team_destroy(team);
    assert_string_equal(kiln_error(), "earlier");
}

static kiln_status agree_on(kiln_worker *worker, void *hashes) {
    uint64_t hash = ((const uint64_t *)hashes)[worker->rank];
    kiln_status status = hash ? KILN_OK : kiln_fail("no column 'y'");
    status = kiln_worker_agree(worker, status, hash, "models");
    kiln_error_prepend("in the guide: ");
    return status;
}

static void disagreement_names_the_ranks(void **state) {
    (void)state;
    assert_int_equal(run_once(6, agree_on, (uint64_t[]){5, 5, 5, 1ULL << 63, 5, 9}), KILN_FAILED);
    assert_string_equal(kiln_error(), "in the guide: the workers have different models: 0-2,4 "
                                      "against 3 against 5");
    assert_int_equal(run_once(3, agree_on, (uint64_t[]){5, 0, 5}), KILN_FAILED);
    assert_string_equal(kiln_error(), "in the guide: no column 'y'");
}

/* Ignores the result: the run must fail all the same. */
static kiln_status sum_some(kiln_worker *worker, void *counts) {
    double values[1000] = {0};
    int count = ((int *)counts)[worker->rank];
    if (count >= 0) kiln_worker_sum(worker, values, count);
    return KILN_OK;
}

static void calls_out_of_step_are_errors(void **state) {
    (void)state;
    assert_int_equal(run_once(3, sum_some, (int[]){2, 2, 1000}), KILN_FAILED);
    assert_error_contains("worker 0 is in a sum of 2 float64");
    assert_error_contains("worker 2 is in a sum of 1000 float64");
    assert_int_equal(run_once(2, sum_some, (int[]){2, -1}), KILN_FAILED);
    assert_error_contains("worker 1 has finished");
}

/* Worker 1 arrives only when worker 0 has given up. */
static kiln_status arrive_too_late(kiln_worker *worker, void *gave_up) {
    while (worker->rank == 1 && !atomic_load((atomic_bool *)gave_up)) nap_milliseconds(1);
    kiln_status status = kiln_worker_barrier(worker);
    atomic_store((atomic_bool *)gave_up, true);
    return status;
}

static void waits_have_a_deadline(void **state) {
    (void)state;
    setenv("KILN_TIMEOUT", "0.05", 1);
    atomic_bool gave_up = false;
    assert_int_equal(run_once(2, arrive_too_late, &gave_up), KILN_FAILED);
    assert_error_contains("worker 1 did not reach a collective within 50 ms");
    assert_error_contains("KILN_TIMEOUT");
}

static void assert_refused(const char *name, const char *value) {
    set_up(NULL);
    setenv(name, value, 1);
    assert_null(cpu_team(2));
    assert_error_contains(name);
    assert_error_contains(value);
}

static void bad_settings_are_refused(void **state) {
    (void)state;
    assert_null(cpu_team(0));
    assert_error_contains("1 to 1024 workers");
    assert_refused("KILN_TIMEOUT", "soon");
    assert_refused("KILN_TIMEOUT", "0");
    assert_refused("KILN_TIMEOUT", "-3");
    assert_refused("KILN_COLLECTIVE", "gloo");
}

static kiln_status nest(kiln_worker *worker, void *other_team) {
    if (worker->rank != 1) return KILN_OK;
    if (other_team) return kiln_team_run(other_team, check_host_collectives, NULL);
    return cpu_team(2) ? KILN_OK : KILN_FAILED;
}

static void nesting_is_an_error(void **state) {
    (void)state;
    kiln_team *other = cpu_team(1);
    assert_int_equal(run_once(2, nest, NULL), KILN_FAILED);
    assert_error_contains("from inside a worker");
    assert_int_equal(run_once(2, nest, other), KILN_FAILED);
    assert_error_contains("from inside a worker");
    kiln_team_destroy(other);
}

typedef struct outcome {
    int culprit;
    kiln_status status;
} outcome;

static void *use_own_team(void *argument) {
    outcome *result = argument;
    kiln_team *team = cpu_team(3);
    for (int i = 0; i < 5; i++)
        result->status = kiln_team_run(team, fail_on_one_worker, &result->culprit);
    kiln_team_destroy(team);
    return NULL;
}

static void teams_are_independent(void **state) {
    (void)state;
    outcome outcomes[] = {{.culprit = -1}, {.culprit = 1}, {.culprit = -1}};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, use_own_team, &outcomes[i]);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 3; i++)
        assert_int_equal(outcomes[i].status, i == 1 ? KILN_FAILED : KILN_OK);
}

#define CASE(body) cmocka_unit_test_setup(body, set_up)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(workers_keep_their_threads),
        CASE(collectives_are_right),
        CASE(sums_run_in_rank_order),
        CASE(turns_never_mix),
        CASE(a_failure_gives_its_own_message_and_the_team_recovers),
        CASE(statuses_and_held_errors_pass_through),
        CASE(disagreement_names_the_ranks),
        CASE(calls_out_of_step_are_errors),
        CASE(waits_have_a_deadline),
        CASE(bad_settings_are_refused),
        CASE(nesting_is_an_error),
        CASE(teams_are_independent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
