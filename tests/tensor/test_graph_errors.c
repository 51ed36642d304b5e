/* The message of each mistake that building a graph can meet; test_put.c has those of kiln_put. */
#include "tests/tensor/expectations.h"

#define assert_refused(call, message)                                                              \
    do {                                                                                           \
        kiln_error_clear();                                                                        \
        assert_false(kiln_valid(call));                                                            \
        assert_error_contains(message);                                                            \
        kiln_error_clear();                                                                        \
    } while (0)

static void handles_must_be_of_this_trace(void **state) {
    (void)state;
    open_graph();
    kiln_tensor stale = kiln_scalar(1), unset = {0};
    open_graph();
    assert_refused(kiln_exp(stale), "a tensor was kept from another trace or thread");
    assert_refused(kiln_exp(unset), "a tensor was used before it was given a value");
    close_graph(NULL);
    assert_refused(kiln_scalar(1), "tensors exist only while a model or guide is being traced");
}

static void the_first_error_stays_and_spoils_later_calls(void **state) {
    (void)state;
    open_graph();
    kiln_tensor t = kiln_full(0, 2, 3);
    kiln_sum(t, 2);
    assert_false(kiln_valid(kiln_exp(t)));
    assert_false(kiln_valid(kiln_arange(-1)));
    assert_int_equal(kiln_size(t, 0), 0);
    assert_int_equal(kiln_rank(t), 0);
    assert_true(isnan(kiln_item(1)));
    assert_string_equal(kiln_error(), "kiln_sum: there is no axis 2 in a tensor of shape (2, 3)");
}

static void shapes_must_be_possible(void **state) {
    (void)state;
    open_graph();
    kiln_tensor deep = kiln_full(0, 1, 1, 1, 1, 1, 1, 1, 1), t = kiln_full(0, 2, 3);
    assert_refused(kiln_arange(-1), "kiln_arange: the shape (-1) has a negative size");
    assert_refused(kiln_full(0, 1 << 25, 1 << 24),
                   "(33554432, 16777216) has more than 2^48 elements");
    assert_refused(kiln_full(0, 1, 1, 1, 1, 1, 1, 1, 1, 1),
                   "kiln_full: a tensor can have at most 8 axes, not 9");
    assert_refused(kiln_unsqueeze(deep, 0), "kiln_unsqueeze: a tensor can have at most 8 axes");
    assert_refused(kiln_at(deep, t), "kiln_at: a tensor can have at most 8 axes");
    assert_refused(kiln_vector_of(2, NULL), "kiln_vector_of: the values are NULL");
    assert_refused(kiln_vector_of(-2, NULL), "the shape (-2) has a negative size");
    assert_refused(kiln_reshape(t, -1, -1), "negative size");
}

static void shapes_must_fit(void **state) {
    (void)state;
    open_graph();
    kiln_tensor t = kiln_full(0, 2, 3), pair = kiln_vector(1, 2);
    assert_refused(kiln_add(t, pair), "kiln_add: the shapes (2, 3) and (2) do not broadcast");
    assert_refused(kiln_full(t, 3), "a tensor of shape (2, 3) does not broadcast to shape (3)");
    assert_refused(kiln_reshape(t, 4, -1),
                   "kiln_reshape: shape (4, -1) has another number of elements than shape (2, 3)");
    assert_refused(kiln_matmul(t, pair), "kiln_matmul: the shapes (2, 3) and (2) do not fit");
    assert_refused(kiln_matmul(t, 2), "the shapes (2, 3) and () do not fit");
    assert_refused(kiln_matmul(kiln_full(0, 2, 3, 3), kiln_full(0, 4, 3, 3)), "do not fit");
    assert_refused(kiln_concatenate(t, kiln_full(0, 2, 4), 0),
                   "kiln_concatenate: the shapes (2, 3) and (2, 4) differ outside axis 0");
    assert_refused(kiln_concatenate(t, pair, 1), "differ outside axis 1");
    assert_refused(kiln_transpose(t, 0, -3), "kiln_transpose: there is no axis -3");
    assert_refused(kiln_logsumexp(t, 2), "kiln_logsumexp: there is no axis 2");
    assert_refused(kiln_min(1, 0), "kiln_min: there is no axis 0 in a tensor of shape ()");
}

static void indices_must_lie_within_their_axis(void **state) {
    (void)state;
    open_graph();
    kiln_tensor t = kiln_full(0, 2, 3);
    kiln_tensor ids =
        kiln_array("county", (kiln_source){(double[]){1, 2, 3}, KILN_F64, NULL}, SHAPE(3));
    assert_refused(kiln_take(t, ids, 1), "kiln_take: the index 3 (element 2) of \"county\" is not "
                                         "a whole number from 0 to 2; for ids that start at 1");
    assert_refused(kiln_at(t, -1), "kiln_at: the index -1 is not a whole number from 0 to 1");
    assert_refused(kiln_at(t, 0.5), "the index 0.5 is not");
    assert_refused(kiln_at(t, NAN), "is not a whole number");
    assert_refused(kiln_slice(t, 1, 4, 1),
                   "kiln_slice: 1 to 4 is not within axis 1 of shape (2, 3)");
    assert_refused(kiln_slice(t, 2, 1, 1), "2 to 1 is not within");
    assert_refused(kiln_slice(t, -1, 1, 1), "-1 to 1 is not within");
}

static void plates_keep_their_sizes(void **state) {
    (void)state;
    open_graph();
    int plate = kiln_graph_plate("rows", 10, 4);
    assert_refused(kiln_label(kiln_arange(5), 0, plate),
                   "axis 0 of shape (5) cannot belong to plate \"rows\" of size 10");
    assert_refused(kiln_plate_rows(plate + 1), "plate 1 was never declared");
    assert_refused(kiln_at(kiln_plate_rows(plate), 0),
                   "kiln_at: axis 0 holds only this step's minibatch of plate \"rows\"");
    assert_int_equal(kiln_graph_plate("rows", 10, 5), KILN_NO_PLATE);
    assert_error_contains(
        "plate \"rows\" has size 10 and batch 4, but is entered again with size 10 and batch 5");
}

static kiln_tensor chained(kiln_tensor t, int length) {
    for (int i = 0; i < length; i++) t = kiln_sin(t);
    return t;
}

static void variables_and_gradients_are_checked(void **state) {
    (void)state;
    open_graph();
    kiln_tensor w = kiln_variable("w", kiln_vector(1, 2));
    assert_refused(kiln_variable("w", kiln_scalar(1)),
                   "\"w\" is declared with shape (2) and again with shape ()");
    assert_refused(kiln_grad(w, w), "a gradient needs a scalar, not shape (2)");
    assert_refused(kiln_grad(kiln_total(w), kiln_exp(w)),
                   "only with respect to a variable or a held tensor");
    assert_refused(chained(w, 6001), "the model chains more than 6000 operations");
    assert_true(isnan(kiln_item(kiln_total(w))));
    assert_error_contains("kiln_item: the value depends on a sample, a parameter or the step");
    kiln_error_clear();
    assert_true(isnan(kiln_item(kiln_arange(2))));
    assert_error_contains("kiln_item: the tensor has shape (2), not one element");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(handles_must_be_of_this_trace),
        cmocka_unit_test(the_first_error_stays_and_spoils_later_calls),
        cmocka_unit_test(shapes_must_be_possible),
        cmocka_unit_test(shapes_must_fit),
        cmocka_unit_test(indices_must_lie_within_their_axis),
        cmocka_unit_test(plates_keep_their_sizes),
        cmocka_unit_test(variables_and_gradients_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
