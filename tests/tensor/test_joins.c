/* Stacking, concatenating, flipping, squeezing and softmax: values, gradients and errors. */
#include "tests/tensor/expectations.h"

static void expect_joins(void) {
    kiln_tensor a = varying(kiln_vector(1, 2)), b = varying(kiln_scalar(5));
    expect(kiln_stack(a, b, 7, 0), 1, 2, 5, 5, 7, 7);
    expect(kiln_stack(a, b, 7, -1), 1, 5, 7, 2, 5, 7);
    expect(kiln_stack(1, 2, 3, 4, b, 6, 7, 8.5, 0), 1, 2, 3, 4, 5, 6, 7, 8.5);
    expect(kiln_stack_of(1, &a, 1), 1, 2);
    kiln_tensor rows = kiln_stack(a, kiln_mul(a, b), 0);
    expect(kiln_stack(rows, kiln_neg(rows), 1), 1, 2, -1, -2, 5, 10, -5, -10);
    expect(kiln_concatenate(a, kiln_vector(3), kiln_full(0, 0), kiln_flip(a, 0), -1), 1, 2, 3, 2,
           1);
    expect(kiln_flip(rows, 0), 5, 10, 1, 2);
    assert_int_equal(kiln_rank(kiln_squeeze(kiln_unsqueeze(a, 1), -1)), 1);

    kiln_tensor weighted = kiln_total(kiln_mul(kiln_stack(a, b, -1), kiln_vector(10, 100)));
    expect(kiln_grad(weighted, a), 10, 10);
    expect(kiln_grad(weighted, b), 200);
    /* A NaN in one operand stays in its own place. */
    kiln_tensor spoilt = kiln_stack(kiln_sqrt(kiln_neg(b)), kiln_square(b), 0);
    expect(kiln_at(spoilt, 1), 25);
}

static void expect_softmax(void) {
    kiln_tensor x =
        varying(kiln_reshape(kiln_vector(1000, 1000, -INFINITY, 0, log(3), -200), 2, 3));
    expect(kiln_softmax(x, -1), 0.5, 0.5, 0, 0.25, 0.75, 0);
    expect(kiln_softmax(x, 0), 1, 1, 0, 0, 0, 1);
    expect(kiln_log_softmax(x, 1), -M_LN2, -M_LN2, -INFINITY, -log(4), log(0.75), -200 - log(4));
    expect(kiln_softmax(kiln_arange(2), 0), 1 / (1 + M_E), M_E / (1 + M_E));
    kiln_tensor first = kiln_total(kiln_take(kiln_log_softmax(x, -1), 0, -1));
    expect(kiln_grad(first, x), 0.5, -0.5, 0, 0.75, -0.75, 0);
    kiln_tensor share = kiln_total(kiln_take(kiln_softmax(x, -1), 0, -1));
    expect(kiln_grad(share, x), 0.25, -0.25, 0, 0.1875, -0.1875, 0);
}

static void values_and_gradients(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    expect_joins();
    expect_softmax();
    check_expectations(on);
}

#define assert_refused(call, message)                                                              \
    (open_graph(), assert_false(kiln_valid(call)), assert_error_contains(message))

static void wrong_shapes_are_named(void **state) {
    (void)state;
    assert_refused(kiln_stack(kiln_arange(2), 1, kiln_arange(3), 0),
                   "kiln_stack: tensor 2 has shape (3), which does not broadcast with (2)");
    assert_refused(kiln_stack(1, 2, 1), "kiln_stack");
    assert_refused(kiln_stack_of(0, NULL, 0), "kiln_stack needs at least one tensor");
    assert_refused(kiln_concatenate_of(2, NULL, 0), "kiln_concatenate needs at least one tensor");
    assert_refused(kiln_squeeze(kiln_arange(2), 0), "axis 0 of shape (2) does not have size 1");
    assert_refused(kiln_flip(kiln_arange(2), 1), "kiln_flip");
    assert_refused(kiln_log_softmax(kiln_scalar(1), 0), "kiln_log_softmax");
}

int main(void) {
    const struct CMUnitTest tests[] = {KILN_TEST_ON_EACH_DEVICE(values_and_gradients),
                                       cmocka_unit_test(wrong_shapes_are_named)};
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
