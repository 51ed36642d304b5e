/* A mask over one operand of a large product hides only those NaNs and infinities of the other that
 * it covers. */
#include "tests/tensor/expectations.h"

typedef kiln_tensor T;

enum { ROWS = 48, DEPTH = 40, COLUMNS = 36, SPOILT = 3 * COLUMNS + 5 };

static T is_spoilt(void) {
    return kiln_reshape(kiln_eq(kiln_arange((int64_t)DEPTH * COLUMNS), SPOILT), DEPTH, COLUMNS);
}

/* Every row, every other row or no row uses the spoilt element. */
static T masked_product(T weights, int users) {
    T x = kiln_unsqueeze(scattered(SHAPE(ROWS, DEPTH), 0.25, 0.5), 2);
    T row = kiln_reshape(kiln_arange(ROWS), ROWS, 1, 1);
    int hidden = users == 2 ? 7 : SPOILT / COLUMNS;
    T kept = kiln_or(kiln_ne(kiln_unsqueeze(kiln_arange(DEPTH), 1), hidden),
                     kiln_lt(kiln_mod(row, kiln_integer(2)), users));
    return kiln_sum(kiln_where(kept, kiln_mul(x, weights), 0.0), 1);
}

static void values_are_those_of_the_loops(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    T w = varying(scattered(SHAPE(DEPTH, COLUMNS), 1, 2));
    for (int users = 0; users < 3; users++) {
        T zero = varying(kiln_where(is_spoilt(), 0.0, w));
        expect_as_reference("a NaN", masked_product(kiln_sqrt(kiln_sub(zero, 0.5)), users));
        expect_as_reference("an infinity", masked_product(kiln_div(1, zero), users));
    }
    check_expectations(on);
}

/* The root's slope is infinite in one row, so the step must be refused. */
static void an_infinite_adjoint_reaches_the_gradient(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    T w = varying(scattered(SHAPE(DEPTH, COLUMNS), 1, 2)), y = masked_product(w, 1);
    T first = kiln_unsqueeze(kiln_eq(kiln_arange(ROWS), 0), 1);
    T gap = kiln_add(kiln_sub(y, kiln_detach(y)), varying(kiln_where(first, 0.0, 1.0)));
    expect(kiln_total(kiln_isfinite(kiln_grad(kiln_total(kiln_sqrt(gap)), w))), 0);
    check_expectations(on);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(values_are_those_of_the_loops),
        KILN_TEST_ON_EACH_DEVICE(an_infinite_adjoint_reaches_the_gradient)};
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
