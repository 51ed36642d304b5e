/* The NCCL double catches each misuse that it is relied on to catch. */
#include "tests/support/testing.h"
#include "tests/support/workers.h"

#ifdef KILN_WITH_NCCL

#include "parallel/transport/nccl.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Two ranks, both on this thread, which the double allows since nothing in it blocks. */
static const double_controls *controls;
static kiln_nccl *nccl;
static kiln_nccl_id id;
static kiln_communicator *ranks[2];
static double wide[2][2];
static float narrow[2][2];

static void use_gpu(int ordinal) {
    void *previous;
    host_gpus.enter(ordinal, &previous);
}

static int set_up(void **state) {
    (void)state;
    kiln_error_clear();
    controls = use_nccl_double(22803, true);
    nccl = controls ? kiln_nccl_create(true, false) : NULL;
    return nccl && kiln_nccl_make_id(nccl, &id) == KILN_OK ? 0 : 1;
}

static int tear_down(void **state) {
    (void)state;
    kiln_nccl_destroy(nccl);
    return 0;
}

static void join(int rank, int count, int gpu) {
    use_gpu(gpu);
    assert_ok(kiln_communicator_start(nccl, &id, rank, count, &ranks[rank]));
}

/* Polls the rank, on its own GPU, more often than any call needs. */
static bool becomes_ready(int rank) {
    use_gpu(rank);
    bool ready = false;
    for (int i = 0; i < 10 && !ready; i++)
        if (kiln_communicator_ready(nccl, ranks[rank], &ready) != KILN_OK) break;
    return ready;
}

static void connect_both(void) {
    join(0, 2, 0);
    join(1, 2, 1);
    assert_true(becomes_ready(0) && becomes_ready(1));
}

static kiln_status sum(int rank, int wide_count, int narrow_count) {
    kiln_exchange exchange = {wide[rank], wide_count, narrow[rank], narrow_count,
                              .stream = wide[rank]};
    return kiln_communicator_sum(nccl, ranks[rank], &exchange);
}

static void launch(int rank, int wide_count, int narrow_count) {
    use_gpu(rank);
    assert_ok(sum(rank, wide_count, narrow_count));
    becomes_ready(rank);
}

static void assert_caught(const char *fragment) {
    assert_non_null(strstr(controls->violation(), fragment));
    assert_error_contains(fragment);
}

static void waits_for_all_ranks_and_then_sums(void **state) {
    (void)state;
    join(0, 2, 0);
    assert_false(becomes_ready(0));
    join(1, 2, 1);
    assert_true(becomes_ready(0) && becomes_ready(1));
    wide[0][0] = 1, wide[1][0] = 2, narrow[0][0] = 4, narrow[1][0] = 8;
    launch(0, 1, 1);
    assert_true(wide[0][0] == 1);
    assert_int_equal(controls->counts().unfinished, 1);
    launch(1, 1, 1);
    assert_true(becomes_ready(0));
    assert_true(wide[0][0] == 3 && wide[1][0] == 3 && narrow[0][0] == 12 && narrow[1][0] == 12);
    assert_string_equal(controls->violation(), "");
}

static void catches_different_counts(void **state) {
    (void)state;
    connect_both();
    launch(0, 1, 0);
    launch(1, 2, 0);
    assert_caught("order, counts or types");
}

static void catches_a_different_order_of_types(void **state) {
    (void)state;
    connect_both();
    launch(0, 1, 0);
    launch(0, 0, 1);
    launch(1, 0, 1);
    assert_caught("order, counts or types");
}

static void catches_a_call_without_polling(void **state) {
    (void)state;
    connect_both();
    assert_ok(sum(1, 1, 0));
    assert_int_equal(sum(1, 1, 0), KILN_FAILED);
    assert_caught("before polling");
}

static void catches_a_stream_used_without_polling(void **state) {
    (void)state;
    connect_both();
    assert_ok(sum(1, 1, 0));
    assert_true(controls->stream_is_busy(wide[1]));
    assert_non_null(strstr(controls->violation(), "a stream was used before polling"));
}

static void catches_the_wrong_device(void **state) {
    (void)state;
    connect_both();
    assert_int_equal(sum(0, 1, 0), KILN_FAILED);
    assert_caught("wrong GPU");
}

static void catches_a_shared_device(void **state) {
    (void)state;
    join(0, 2, 0);
    join(1, 2, 0);
    assert_false(becomes_ready(0));
    assert_caught("share a GPU");
}

static void catches_different_sizes(void **state) {
    (void)state;
    join(0, 2, 0);
    join(1, 3, 1);
    assert_false(becomes_ready(0));
    assert_caught("disagree on their number");
}

static void catches_use_after_abort(void **state) {
    (void)state;
    connect_both();
    kiln_communicator_abort(nccl, ranks[1]);
    assert_int_equal(sum(1, 1, 0), KILN_FAILED);
    assert_caught("after its abort");
}

static void *sum_on_rank_1(void *status) {
    use_gpu(1);
    *(kiln_status *)status = sum(1, 1, 0);
    return NULL;
}

static void catches_a_second_thread(void **state) {
    (void)state;
    connect_both();
    pthread_t thread;
    kiln_status status = KILN_OK;
    pthread_create(&thread, NULL, sum_on_rank_1, &status);
    pthread_join(thread, NULL);
    assert_int_equal(status, KILN_FAILED);
    assert_non_null(strstr(controls->violation(), "second thread"));
}

static void catches_a_free_during_a_sum(void **state) {
    (void)state;
    connect_both();
    launch(0, 1, 0);
    host_gpus.unpin(NULL);
    assert_int_equal(host_gpu_unsafe_frees(), 1);
}

#define CASE(body) cmocka_unit_test_setup_teardown(body, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(waits_for_all_ranks_and_then_sums),
        CASE(catches_different_counts),
        CASE(catches_a_different_order_of_types),
        CASE(catches_a_call_without_polling),
        CASE(catches_a_stream_used_without_polling),
        CASE(catches_the_wrong_device),
        CASE(catches_a_shared_device),
        CASE(catches_different_sizes),
        CASE(catches_use_after_abort),
        CASE(catches_a_second_thread),
        CASE(catches_a_free_during_a_sum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

static void needs_a_build_with_nccl(void **state) {
    (void)state;
    skip();
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(needs_a_build_with_nccl)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
