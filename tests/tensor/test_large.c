/* Tensors past 32-bit positions, past the device's memory, and too many to optimise or chain. */
#include "tests/support/devices.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static kiln_program *created(kiln_program_spec spec, kiln_device device) {
    spec.graph = kiln_graph_current();
    spec.device = device;
    spec.precision = 32;
    return kiln_program_create(&spec);
}

static int open_graph(void **state) {
    (void)state;
    kiln_error_clear();
    kiln_graph_enter(kiln_graph_create());
    return 0;
}

static int close_graph(void **state) {
    (void)state;
    kiln_graph_destroy(kiln_graph_current());
    return 0;
}

/* Element i starts as i mod 3 and gains 1 at each step. */
static void check_counting(kiln_shape shape) {
    int64_t count = kiln_shape_count(shape), rows = shape.sizes[0], width = count / rows;
    kiln_tensor position = kiln_reshape_of(kiln_arange(count), shape.rank, shape.sizes);
    kiln_tensor v = kiln_variable("v", kiln_mod(position, kiln_integer(3)));
    kiln_update update = {.variable = v, .value = kiln_add(v, 1)};
    kiln_tensor last_row = kiln_total(kiln_at(v, rows - 1));
    kiln_program_spec spec = {.outputs = &last_row,
                              .output_count = 1,
                              .updates = &update,
                              .update_count = 1,
                              .loss = kiln_total(v)};
    kiln_program *program = created(spec, kiln_test_cuda.device);
    if (!program && strstr(kiln_error(), "MB free")) skip(); /* it takes 18 GB */
    double losses[2] = {0}, last = 0, expected_last = 0;
    assert_ok(program ? kiln_program_run(program, 2, losses, NULL) : KILN_FAILED);
    assert_ok(kiln_program_read(program, last_row, &last));
    kiln_program_destroy(program);
    int64_t total = count / 3 * 3 + (count % 3 == 2);
    for (int64_t i = count - width; i < count; i++) expected_last += (double)(i % 3 + 1);
    assert_close(losses[0], (double)total, 0, 0);
    assert_close(losses[1], (double)(total + count), 0, 0);
    assert_close(last, expected_last, 0, 0);
}

static void one_axis_passes_2_to_the_31(void **state) {
    (void)state;
    kiln_test_require_gpu();
    check_counting((kiln_shape){1, {(INT64_C(1) << 31) + 1003}});
}

static void wide_rows_pass_2_to_the_31(void **state) {
    (void)state;
    kiln_test_require_gpu();
    check_counting((kiln_shape){2, {(1 << 25) + 3, 65}});
}

static void too_little_memory_says_how_much_is_needed(void **state) {
    kiln_device device = kiln_test_device_of(state)->device;
    kiln_tensor v = kiln_variable("v", kiln_full(0, INT64_C(1) << 46));
    assert_null(created((kiln_program_spec){.loss = kiln_total(v)}, device));
    assert_error_contains("needs 26843545"); /* 2^28 MB, and a little */
}

static void thousands_of_scalars_add_up(void **state) {
    kiln_device device = kiln_test_device_of(state)->device;
    kiln_tensor v = kiln_variable("v", kiln_scalar(1)), sum = kiln_scalar(0);
    for (int first = 1; first <= 2000; first += 500) {
        kiln_tensor part = kiln_scalar(0);
        for (int i = first; i < first + 500; i++) part = kiln_add(part, kiln_abs(kiln_sub(v, i)));
        sum = kiln_add(sum, part);
    }
    kiln_program *program = created((kiln_program_spec){.loss = sum}, device);
    double loss = 0;
    assert_ok(program ? kiln_program_run(program, 1, &loss, NULL) : KILN_FAILED);
    assert_close(loss, 1999 * 1000, 0, 0);
    kiln_program_destroy(program);
}

static void *compile_a_long_chain(void *message) {
    kiln_graph_enter(kiln_graph_create());
    kiln_tensor t = kiln_variable("v", kiln_scalar(1));
    for (int i = 0; i < 5000; i++) t = kiln_sin(t);
    kiln_program *program = created((kiln_program_spec){.loss = t}, kiln_test_reference.device);
    *(char **)message = strdup(program ? "it compiled" : kiln_error());
    kiln_program_destroy(program);
    kiln_graph_destroy(kiln_graph_current());
    return NULL;
}

static void a_chain_beyond_the_stack_is_refused(void **state) {
    (void)state;
    pthread_attr_t small;
    pthread_t thread;
    char *message = NULL;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 20);
    assert_int_equal(pthread_create(&thread, &small, compile_a_long_chain, (void *)&message), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&small);
    assert_non_null(strstr(message, "more operations than this thread's stack can hold"));
    free(message);
}

#define CASE(body) cmocka_unit_test_setup_teardown(body, open_graph, close_graph)
#define CASE_ON(body, backend)                                                                     \
    { #body " on " #backend, body, open_graph, close_graph, (void *)&kiln_test_##backend }

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(one_axis_passes_2_to_the_31),
        CASE(wide_rows_pass_2_to_the_31),
        CASE(a_chain_beyond_the_stack_is_refused),
        CASE_ON(thousands_of_scalars_add_up, cpu),
        CASE_ON(too_little_memory_says_how_much_is_needed, cpu),
        CASE_ON(too_little_memory_says_how_much_is_needed, cuda),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
