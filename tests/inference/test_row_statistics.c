/* Statistics of the rows, and numbers made from how many there are, in prediction on other rows. */
#include "tests/inference/predicting.h"

static enum {
    FIRST,
    FIRST_AS_SLICE,
    FIRST_IN_C,
    LAST,
    MIDDLE,
    RESHAPED_STACK,
    FLATTENED_COLUMNS,
    WINDOWS,
    SUM_BY_SCAN,
    RUNNING_SUM,
    OVER_COUNT,
    SHARE_OF_SPAN,
    CENTRED_INDEX,
    SECOND_HALF,
    /* These are right on any rows. */
    FROZEN_FIRST,
    FROZEN_COUNT,
    WITHIN_ROW,
    LAGGED,
    FLIPPED_TWICE,
    FORM_COUNT
} form;

static kiln_tensor sum_by_scan(kiln_tensor x) {
    kiln_tensor sum = kiln_scalar(0);
    KILN_SCAN("pass", kiln_rows(), &sum) sum = kiln_add(sum, kiln_at(x, kiln_plate_index("pass")));
    return sum;
}

static kiln_tensor covariate(kiln_tensor x, int64_t n) {
    kiln_tensor twice = kiln_stack_of(2, (kiln_tensor[]){x, x}, 0), t = kiln_arange(n);
    kiln_tensor flat = kiln_reshape(kiln_columns("x", "x"), -1);
    switch (form) {
    case FIRST: return kiln_sub(x, kiln_at(x, 0));
    case FIRST_AS_SLICE: return kiln_sub(x, kiln_slice(x, 0, 1, 0));
    case FIRST_IN_C: return kiln_sub(x, kiln_item(kiln_at(x, 0)));
    case LAST: return kiln_div(x, kiln_at(x, n - 1));
    case MIDDLE: return kiln_div(x, kiln_at(x, n / 2));
    case RESHAPED_STACK: return kiln_sub(x, kiln_mean(kiln_reshape(twice, -1), 0));
    case FLATTENED_COLUMNS: return kiln_div(x, kiln_max(flat, 0));
    case WINDOWS:
        return kiln_sub(x, kiln_mean(kiln_mean(kiln_take(x, kiln_unsqueeze(t, 1), 0), 1), 0));
    case SUM_BY_SCAN: return kiln_div(x, sum_by_scan(x));
    case RUNNING_SUM: return kiln_cumsum(x, 0);
    case OVER_COUNT: return kiln_div(x, (double)kiln_size(x, 0));
    case SHARE_OF_SPAN: return kiln_mul(t, 1.0 / (double)n);
    case CENTRED_INDEX: return kiln_sub(t, kiln_mean(t, 0));
    case SECOND_HALF: return kiln_where(kiln_lt(t, n / 2), 0.0, x);
    case FROZEN_FIRST: return kiln_sub(x, kiln_frozen("first", kiln_at(x, 0)));
    case FROZEN_COUNT: return kiln_div(x, kiln_frozen("count", n));
    case WITHIN_ROW: return kiln_mean(kiln_reshape(kiln_square(flat), n, 2), 1);
    case LAGGED: return kiln_concatenate(kiln_slice(x, 0, 1, 0), kiln_slice(x, 0, n - 1, 0), 0);
    default: return kiln_flip(kiln_flip(x, 0), 0);
    }
}

static void line(void *context) {
    (void)context;
    int64_t n = kiln_rows();
    kiln_tensor b = kiln_sample("b", kiln_normal(0, 1 / sqrt((double)n)));
    kiln_tensor mean = kiln_mul(b, covariate(kiln_input("x"), n));
    KILN_PLATE("rows", n) kiln_observe("y", kiln_normal(mean, 1e-6), kiln_input("y"));
}

static void line_guide(void *context) {
    (void)context;
    pin("b", 2);
}

static const char four_rows[] = "x,y\n1,0\n2,0\n4,0\n5,0\n";

static void refuses_what_other_rows_would_change(void **state) {
    (void)state;
    const char *texts[] = {"x\n6\n", "x\n6\n7\n", "x\n6\n7\n8\n9\n10\n11\n"};
    const double right[FORM_COUNT] = {[FROZEN_FIRST] = 10,
                                      [FROZEN_COUNT] = 3,
                                      [WITHIN_ROW] = 72,
                                      [LAGGED] = 12,
                                      [FLIPPED_TWICE] = 12};
    for (form = FIRST; form < FORM_COUNT; form++) {
        train(line, line_guide, four_rows, 0);
        kiln_draws_destroy(predicted(four_rows, .model = line, .draws = 2));
        for (int i = 0; i < 3; i++) {
            kiln_draws *draws =
                try_with(texts[i], KILN_PREDICT_OPTIONS_(.model = line, .draws = 2));
            if (form >= FROZEN_FIRST)
                assert_close(kiln_draws_find(succeeded(draws), "y")->draws[0], right[form], 1e-3,
                             0);
            else if (draws)
                fail_msg("form %d was accepted on text %d", form, i);
            else
                assert_error_contains(form >= OVER_COUNT ? "follows from how many rows"
                                                         : "the rows of 'x' that is not frozen");
            kiln_draws_destroy(draws);
        }
    }
}

static void accepts_the_first_rows_of_data_that_goes_on(void **state) {
    (void)state;
    const char *longer = "x\n1\n2\n4\n5\n9\n10\n";
    const double right[FORM_COUNT] = {
        [FIRST] = 18, [FIRST_AS_SLICE] = 18, [FIRST_IN_C] = 18, [RUNNING_SUM] = 62};
    for (form = FIRST; form < FROZEN_FIRST; form++) {
        train(line, line_guide, four_rows, 0);
        kiln_draws *draws = try_with(longer, KILN_PREDICT_OPTIONS_(.model = line, .draws = 2));
        if (right[form] != 0)
            assert_close(kiln_draws_find(succeeded(draws), "y")->draws[5], right[form], 1e-3, 0);
        else if (draws)
            fail_msg("form %d was accepted", form);
        kiln_draws_destroy(draws);
    }
}

static void stated_length(void *context) {
    (void)context;
    int64_t n = (int64_t)kiln_item(kiln_input("N"));
    kiln_tensor mean = kiln_mul(kiln_sample("b", kiln_normal(0, 1)), covariate(kiln_input("x"), n));
    KILN_PLATE("rows", n) kiln_observe("y", kiln_normal(mean, 1), kiln_input("y"));
}

static void sees_a_count_that_the_data_states(void **state) {
    (void)state;
    const char *fresh = "{\"N\": 2, \"x\": [5, 6]}";
    form = SHARE_OF_SPAN;
    train(stated_length, line_guide, "{\"N\": 3, \"x\": [1, 2, 3], \"y\": [0, 0, 0]}", 0);
    assert_refused("so on this data it is 0.5", fresh, .model = stated_length);
    form = WITHIN_ROW;
    kiln_draws *draws = predicted(fresh, .model = stated_length);
    assert_drawn(draws, "y", 1, 72, 1);
    kiln_draws_destroy(draws);
}

/* ---- Poststratification ---- */

static void survey(void *context) {
    (void)context;
    kiln_tensor p = kiln_mul(kiln_sample("b", kiln_normal(0, 1)), kiln_input("x"));
    kiln_tensor size = kiln_input("N");
    KILN_PLATE("rows", kiln_rows()) kiln_observe("y", kiln_normal(p, 1), kiln_input("y"));
    kiln_deterministic("overall", kiln_div(kiln_sum(kiln_mul(size, p), 0), kiln_sum(size, 0)));
    kiln_deterministic("plain", kiln_div(kiln_sum(p, 0), (double)kiln_rows()));
    kiln_deterministic("relative", kiln_div(size, kiln_max(size, 0)));
}

static void recorded_statistics_belong_to_the_new_rows(void **state) {
    train(survey, line_guide, "x,N,y\n1,5,0\n2,5,0\n3,5,0\n", 0);
    kiln_draws *draws = predicted("x,N\n0.1,300\n0.4,100\n", .model = survey,
                                  .device = kiln_test_device_of(state)->name);
    assert_drawn(draws, "overall", 0, 0.35, 0);
    assert_drawn(draws, "plain", 0, 0.5, 0);
    assert_drawn(draws, "relative", 1, 1.0 / 3, 0);
    assert_null(kiln_draws_warning(draws, 0));
    kiln_draws_destroy(draws);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_what_other_rows_would_change),
        cmocka_unit_test(accepts_the_first_rows_of_data_that_goes_on),
        cmocka_unit_test(sees_a_count_that_the_data_states),
        KILN_TEST_ON_EACH_DEVICE(recorded_statistics_belong_to_the_new_rows),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
