/* An index from a latent that leaves its range in a prediction, even where a comparison hides it.
 */
#include "tests/inference/predicting.h"

static kiln_tensor position(void) {
    return kiln_floor(kiln_add(kiln_sample("shift", kiln_uniform(0.25, 0.75)), kiln_input("x")));
}

static kiln_tensor is_high(kiln_tensor at) { return kiln_gt(kiln_at(kiln_vector(0, 0, 9), at), 1); }

static void compares(void *context) {
    (void)context;
    kiln_tensor at = position();
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(is_high(at), 0.001), kiln_input("y"));
    }
}

static void compares_in_a_scan(void *context) {
    (void)context;
    kiln_tensor at = position();
    KILN_SCAN("time", kiln_rows()) {
        kiln_observe("y", kiln_normal(is_high(kiln_at(at, kiln_plate_index("time"))), 0.001),
                     kiln_input("y"));
    }
}

static void guards(void *context) {
    (void)context;
    kiln_tensor at = position();
    kiln_observe("y", kiln_normal(kiln_where(kiln_lt(at, 3), is_high(at), 5), 0.001),
                 kiln_input("y"));
}

static const char within[] = "x,y\n0,0\n2,1\n", beyond[] = "x,y\n2,0\n4,1\n1,0\n";
static const char fault[] =
    "site 'y': kiln_at needs whole numbers from 0 to 2, but got the index 4";

static void is_an_error(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    const kiln_model models[] = {compares_in_a_scan, compares};
    for (int i = 0; i < 2; i++) {
        train(models[i], NULL, within, 0);
        assert_refused(fault, beyond, .model = models[i], .device = on->name);
        kiln_draws *draws = predicted("x\n2\n1\n0\n", .model = models[i], .device = on->name);
        assert_drawn(draws, "y", 0, 1, 0.001);
        kiln_draws_destroy(draws);
    }
    assert_refused(fault, beyond, .model = compares, .device = "reference", .workers = 2);
    kiln_data *rows = data_of(beyond);
    assert_null(
        kiln_log_likelihood(.model = compares, .data = rows, .fit = "fit", .device = "reference"));
    assert_error_contains(fault);
    assert_null(kiln_predict(.model = compares, .data = rows, .device = "reference"));
    assert_error_contains(fault);
    kiln_predictive *predictive =
        kiln_predictive_create(.model = compares, .fit = "fit", .draws = 8, .device = "reference");
    assert_non_null(predictive);
    assert_null(kiln_predictive_draws(predictive, rows));
    assert_error_contains(fault);
    kiln_predictive_destroy(predictive);
    kiln_data_destroy(rows);
}

static void is_none_where_it_is_left_out(void **state) {
    (void)state;
    train(guards, NULL, within, 0);
    kiln_draws *draws = predicted(beyond, .model = guards);
    assert_drawn(draws, "y", 1, 5, 0.001);
    kiln_draws_destroy(draws);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(is_an_error),
        cmocka_unit_test(is_none_where_it_is_left_out),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
