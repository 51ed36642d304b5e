/* kiln_put: its values and gradients on each backend, and its errors. */
#include "tests/support/devices.h"

#include <math.h>

enum { MOST_CHECKS = 32, MOST_ELEMENTS = 20 };

static kiln_graph *graph;
static struct {
    int count;
    kiln_tensor tensors[MOST_CHECKS], expected[MOST_CHECKS];
} checks;

static int set_up(void **state) {
    (void)state;
    kiln_error_clear();
    checks.count = 0;
    kiln_graph_enter(graph = kiln_graph_create());
    return graph == NULL;
}

static int tear_down(void **state) {
    (void)state;
    kiln_graph_destroy(graph);
    return 0;
}

static void expect_of(kiln_tensor t, kiln_tensor values) {
    assert_ok(kiln_failed() ? KILN_FAILED : KILN_OK);
    assert_true(checks.count < MOST_CHECKS && kiln_size(values, 0) <= MOST_ELEMENTS);
    assert_int_equal(kiln_shape_count(kiln_shape_of(t)), kiln_size(values, 0));
    checks.tensors[checks.count] = t;
    checks.expected[checks.count++] = values;
}
#define expect(t, ...) expect_of(t, kiln_vector(__VA_ARGS__))

/* One program computes all that is expected, at its first step. */
static void verify(const kiln_test_device *on) {
    kiln_program *program = kiln_program_create(&(kiln_program_spec){.graph = graph,
                                                                     .outputs = checks.tensors,
                                                                     .output_count = checks.count,
                                                                     .device = on->device,
                                                                     .precision = 32});
    int64_t taken = 0;
    assert_ok(program ? kiln_program_run(program, 1, NULL, &taken) : KILN_FAILED);
    for (int i = 0; i < checks.count; i++) {
        double got[MOST_ELEMENTS], wanted[MOST_ELEMENTS], *into = wanted;
        assert_ok(kiln_program_read(program, checks.tensors[i], got));
        assert_ok(kiln_evaluate(1, &checks.expected[i], &into, (kiln_point){0}));
        for (int64_t at = 0; at < kiln_size(checks.expected[i], 0); at++)
            if (got[at] != wanted[at] && !(isnan(got[at]) && isnan(wanted[at])))
                fail_msg("check %d, element %d: %g, not %g", i, (int)at, got[at], wanted[at]);
    }
    kiln_program_destroy(program);
}

/* The gradient of the sum of the elements, each times its position from 1. */
static kiln_tensor slope(kiln_tensor result, kiln_tensor variable) {
    kiln_shape shape = kiln_shape_of(result);
    kiln_tensor position = kiln_add(kiln_arange(kiln_shape_count(shape)), 1);
    position = kiln_reshape_of(position, shape.rank, shape.sizes);
    return kiln_grad(kiln_total(kiln_mul(result, position)), variable);
}

static kiln_tensor truths(kiln_tensor t) { return kiln_ne(t, 0); }

static void broadcasts_the_value(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_tensor matrix = kiln_variable("matrix", kiln_full(0.0, 5, 4));
    kiln_tensor row = kiln_variable("row", kiln_vector(1, 1, 1, 1));
    const kiln_tensor places[] = {truths(kiln_vector(0, 1, 0, 1, 1)), kiln_vector(1, 3, 4)};
    for (int i = 0; i < 2; i++) {
        kiln_tensor put = kiln_put(matrix, places[i], row);
        expect(put, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1);
        expect(slope(put, row), 35, 38, 41, 44);
        expect(slope(put, matrix), 1, 2, 3, 4, 0, 0, 0, 0, 9, 10, 11, 12, 0, 0, 0, 0, 0, 0, 0, 0);
    }
    kiln_tensor two = kiln_variable("two", kiln_scalar(2));
    kiln_tensor vector = kiln_put(kiln_full(0.0, 5), kiln_vector(1, 3), two);
    expect(vector, 0, 2, 0, 2, 0);
    expect(slope(vector, two), 6);

    kiln_tensor small = kiln_full(0.0, 3, 2), three = kiln_variable("three", kiln_vector(7, 8, 9));
    expect(kiln_put(small, 2, kiln_vector(5, 6)), 0, 0, 0, 0, 5, 6);
    expect(kiln_put(small, kiln_vector(2, 0, 1), kiln_unsqueeze(three, 1)), 8, 8, 9, 9, 7, 7);
    kiln_tensor cells = truths(kiln_reshape(kiln_vector(0, 1, 1, 0, 0, 1), 3, 2));
    expect(kiln_put(small, cells, three), 0, 7, 8, 0, 0, 9);
    expect(slope(kiln_put(small, cells, three), three), 2, 3, 6);
    kiln_tensor square = kiln_reshape(kiln_vector(3, 0, 1, 2), 2, 2);
    expect(kiln_put(kiln_full(0.0, 4), square, kiln_vector(5, 6)), 6, 5, 6, 5);
    expect(kiln_put(three, kiln_arange(0), 1), 7, 8, 9);
    expect(kiln_put(three, truths(kiln_full(0, 3)), kiln_full(0.0, 0)), 7, 8, 9);
    verify(on);
}

static void the_last_write_wins(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_tensor old = kiln_variable("old", kiln_vector(-1, NAN, -3, -4));
    kiln_tensor values = kiln_variable("values", kiln_vector(NAN, 20, 30, 40));
    kiln_tensor fixed = kiln_vector(1, 3, 1, 1), changing = kiln_add(fixed, kiln_step());
    for (int i = 0; i < 2; i++) {
        kiln_tensor put = kiln_put(old, i ? changing : fixed, values);
        expect(put, -1, 40, -3, 20);
        expect(slope(put, values), 0, 4, 0, 2);
        expect(slope(put, old), 1, 0, 3, 0);
    }
    expect(kiln_put(old, kiln_isnan(old), 5), -1, 5, -3, -4);
    expect(kiln_put(old, kiln_add(changing, 1), 0), NAN, NAN, NAN, NAN);
    expect(kiln_put(old, kiln_add(changing, -0.5), 0), NAN, NAN, NAN, NAN);

    /* Each of the two rows of a minibatch goes back to its place. */
    int plate = kiln_graph_plate("rows", 4, 2);
    kiln_tensor rows = kiln_plate_rows(plate), full = kiln_vector(5, 6, 7, 8);
    kiln_tensor back = kiln_put(kiln_full(0.0, 4), rows, kiln_take(full, rows, 0));
    expect(kiln_sum(kiln_eq(back, full), 0), 2);
    expect(kiln_sum(kiln_eq(back, 0), 0), 2);
    verify(on);
}

static kiln_tensor column_of(const char *name, const double *values, int64_t rows) {
    return kiln_array(name, (kiln_source){values, KILN_F64, NULL}, (kiln_shape){1, {rows}});
}

static void flags_are_a_mask(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    static const double flags[] = {0, 0, 1, 1};
    kiln_tensor y = kiln_variable("y", kiln_vector(5, 6, 7, 8)), flag = column_of("flag", flags, 4);
    expect(kiln_put(y, flag, 0), 5, 6, 0, 0);
    expect(slope(kiln_put(y, flag, 0), y), 1, 2, 0, 0);
    expect(kiln_put(y, kiln_sub(1, flag), kiln_vector(-1, -2)), -1, -2, 7, 8);
    expect(kiln_put(y, kiln_where(kiln_gt(y, 6), 1.0, 0.0), 0), 5, 6, 0, 0);
    expect(kiln_put(kiln_reshape(y, 2, 2), kiln_reshape(flag, 2, 2), 0), 5, 6, 0, 0);
    kiln_tensor rows = kiln_plate_rows(kiln_graph_plate("rows", 4, 2));
    expect(kiln_put(kiln_take(kiln_full(3.0, 4), rows, 0), kiln_take(flag, rows, 0), 0), 3, 0);

    /* These are still row numbers. */
    expect(kiln_put(y, column_of("some", flags, 3), 0), 0, 0, 7, 8);
    expect(kiln_put(y, kiln_vector(0, 0, 1, 1), kiln_vector(1, 2, 3, 4)), 2, 4, 7, 8);
    verify(on);
}

#define assert_refused(call, fragment)                                                             \
    do {                                                                                           \
        assert_false(kiln_valid(call));                                                            \
        assert_error_contains(fragment);                                                           \
        kiln_error_clear();                                                                        \
    } while (0)

static void mistakes_are_refused(void **state) {
    (void)state;
    kiln_tensor t = kiln_variable("t", kiln_full(0.0, 3, 2)), mask = truths(kiln_vector(1, 0, 1));
    assert_refused(kiln_put(t, kiln_vector(0, 3), 1), "the index 3 (element 1)");
    assert_refused(kiln_put(t, -1, 1), "the index -1");
    assert_refused(kiln_put(t, 0.5, 1), "the index 0.5");
    assert_refused(kiln_put(t, 0, kiln_vector(1, 2, 3)), "shape (3), which does not broadcast");
    assert_refused(kiln_put(t, mask, t), "to the shape (2, 2)");
    assert_refused(kiln_put(t, truths(kiln_vector(1, 0)), 1), "a mask of shape (2)");
    assert_refused(kiln_put(t, kiln_gt(t, 0), kiln_vector(1, 2)), "changes from step to step");
    static const double unclear[] = {1, 0};
    assert_refused(kiln_put(kiln_vector(5, 6), column_of("flag", unclear, 2), 0), "kiln_ne(column");
    assert_refused(kiln_put(1, 0, 1), "kiln_put");
    kiln_tensor batch = kiln_plate_rows(kiln_graph_plate("rows", 4, 2));
    assert_refused(kiln_put(batch, 0, 1), "minibatch of plate \"rows\"");
}

int main(void) {
    struct CMUnitTest tests[] = {KILN_TEST_ON_EACH_DEVICE(broadcasts_the_value),
                                 KILN_TEST_ON_EACH_DEVICE(the_last_write_wins),
                                 KILN_TEST_ON_EACH_DEVICE(flags_are_a_mask),
                                 cmocka_unit_test(mistakes_are_refused)};
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        tests[i].setup_func = set_up;
        tests[i].teardown_func = tear_down;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
