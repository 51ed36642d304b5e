/* A caller can tell a bad model or bad data from no memory and from a lost worker. */
#include "tests/support/testing.h"

#include "parallel/team/team.h"

#include <kiln/kiln.h>
#include <stdlib.h>

static void reads_y(void *context) {
    (void)context;
    kiln_observe("y", kiln_normal(kiln_sample("mu", kiln_normal(0, 1)), 1), kiln_input("y"));
}

static void bad_models_and_data_are_no_lack_of_resources(void **state) {
    (void)state;
    assert_null(kiln_svi_create(.model = reads_y, .device = "reference"));
    assert_int_equal(kiln_last_error_kind(), KILN_ERROR_OTHER);
    assert_null(kiln_data_read("out of host memory.csv"));
    assert_int_equal(kiln_last_error_kind(), KILN_ERROR_OTHER);
    kiln_error_clear();
    assert_int_equal(kiln_last_error_kind(), KILN_ERROR_NONE);
}

static void the_first_error_keeps_its_kind(void **state) {
    (void)state;
    kiln_error_clear();
    kiln_fail_memory();
    kiln_fail("a consequence");
    kiln_error_prepend("while fitting: ");
    assert_int_equal(kiln_last_error_kind(), KILN_ERROR_MEMORY);
}

static kiln_status second_lacks_memory(kiln_worker *worker, void *context) {
    (void)context;
    return worker->rank == 1 ? kiln_fail_memory() : kiln_worker_barrier(worker);
}

static kiln_status second_refuses(kiln_worker *worker, void *context) {
    (void)context;
    return worker->rank == 1 ? kiln_fail("a bad row") : kiln_worker_barrier(worker);
}

static kiln_status second_hangs(kiln_worker *worker, void *context) {
    _Atomic bool *given_up = context;
    if (worker->rank == 1) {
        while (!*given_up) continue;
        return KILN_OK;
    }
    kiln_status status = kiln_worker_barrier(worker);
    *given_up = true;
    return status;
}

static kiln_error_kind kind_after(kiln_task task) {
    _Atomic bool given_up = false;
    kiln_error_clear();
    kiln_team *team = kiln_team_create(&(kiln_placement){.backend = KILN_CPU, .workers = 2});
    assert_non_null(team);
    assert_int_equal(kiln_team_run(team, task, (void *)&given_up), KILN_FAILED);
    kiln_team_destroy(team);
    return kiln_last_error_kind();
}

static void a_workers_error_reaches_the_caller_with_its_kind(void **state) {
    (void)state;
    assert_int_equal(kind_after(second_lacks_memory), KILN_ERROR_MEMORY);
    assert_int_equal(kind_after(second_refuses), KILN_ERROR_OTHER);
}

static void a_silent_worker_is_lost(void **state) {
    (void)state;
    setenv("KILN_TIMEOUT", "0.05", 1);
    assert_int_equal(kind_after(second_hangs), KILN_ERROR_WORKER);
    unsetenv("KILN_TIMEOUT");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_models_and_data_are_no_lack_of_resources),
        cmocka_unit_test(the_first_error_keeps_its_kind),
        cmocka_unit_test(a_workers_error_reaches_the_caller_with_its_kind),
        cmocka_unit_test(a_silent_worker_is_lost)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
