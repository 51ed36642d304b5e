/* An index from a latent that leaves its range, even where a comparison hides it. */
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
    train(guards, NULL, beyond, 2);
    kiln_draws *draws = predicted(beyond, .model = guards);
    assert_drawn(draws, "y", 1, 5, 0.001);
    kiln_draws_destroy(draws);
}

static void chooses(void *context) {
    (void)context;
    kiln_tensor at = position();
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor more = kiln_sample("more", kiln_bernoulli(1e-9));
        kiln_observe("y", kiln_normal(is_high(kiln_add(at, more)), 1), kiln_input("y"));
    }
}

static void is_an_error_in_a_sum_over_values(void **state) {
    (void)state;
    train(chooses, NULL, "x,y\n0,0\n1,1\n", 0);
    kiln_data *rows = data_of(within);
    assert_null(
        kiln_log_likelihood(.model = chooses, .data = rows, .fit = "fit", .device = "reference"));
    assert_error_contains("site 'y': kiln_at needs whole numbers from 0 to 2, but got the index 3");
    kiln_data_destroy(rows);
}

static void stops_a_fit(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_data *rows = data_of(beyond);
    kiln_svi *fit =
        kiln_svi_create(.model = compares, .data = rows, .device = on->name, .plain_start = true);
    assert_true(!fit || kiln_svi_run(fit, 1) != KILN_OK);
    assert_error_contains("site 'y': kiln_at: the index 4 is not a whole number from 0 to 2");
    kiln_svi_destroy(fit);
    kiln_data_destroy(rows);
}

/* About a sixth of the draws are below 0. */
static void wanders(void *context) {
    (void)context;
    kiln_tensor at = kiln_floor(kiln_minimum(kiln_sample("at", kiln_normal(0, 1)), 2));
    kiln_observe("y", kiln_normal(kiln_deterministic("high", is_high(at)), 1), kiln_input("y"));
}

static void near_the_edge(void *context) {
    (void)context;
    kiln_sample("at", kiln_normal(kiln_param("loc", 0.5), 0.5));
}

static void shows_in_a_fits_draws_and_stops_loo(void **state) {
    (void)state;
    train(wanders, near_the_edge, within, 0);
    kiln_data *rows = data_of(within);
    assert_null(kiln_loo(.model = wanders, .data = rows, .fit = "fit", .device = "reference"));
    assert_error_contains("site 'y': kiln_at needs whole numbers from 0 to 2, but got the index -");
    kiln_svi *fit = kiln_svi_create(.model = wanders, .guide = near_the_edge, .data = rows,
                                    .device = "reference");
    kiln_draws *draws = succeeded(kiln_svi_draws(fit, 100));
    const double *at = kiln_draws_find(draws, "at")->draws;
    int faults = 0;
    for (int i = 0; i < 100; faults += at[i++] < 0)
        assert_int_equal(isnan(kiln_draws_find(draws, "high")->draws[i]) != 0, at[i] < 0);
    assert_true(faults > 0);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(rows);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(is_an_error),
        KILN_TEST_ON_EACH_DEVICE(stops_a_fit),
        cmocka_unit_test(is_an_error_in_a_sum_over_values),
        cmocka_unit_test(shows_in_a_fits_draws_and_stops_loo),
        cmocka_unit_test(is_none_where_it_is_left_out),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
