/* An amortised guide on new rows: its draws, and the held-out density, for a linear normal model.
 * With z ~ N(m, 1) and x_j ~ N(w_j z, 1), z given x is normal with precision 1 + |w|^2. */
#include "base/text.h"
#include "tests/inference/predicting.h"

static const double w[] = {2, -1}, m = 0.5, precision = 6;
static double widening = 1; /* of the guide's sd, beyond the posterior's */

static void model(void *context) {
    (void)context;
    kiln_tensor mean = kiln_sample("m", kiln_normal(0, 1));
    KILN_PLATE("rows", kiln_rows(), .batch = 2) {
        kiln_tensor z = kiln_sample("z", kiln_normal(mean, 1));
        KILN_SCALE(3) {
            kiln_observe("a", kiln_normal(kiln_mul(w[0], z), 1),
                         kiln_subsample(kiln_input("a"), 0));
        }
        kiln_observe("b", kiln_normal(kiln_mul(w[1], z), 1), kiln_subsample(kiln_input("b"), 0));
    }
}

/* It centres by a statistic of its own, and has a layer that only training may use. */
static void guide(void *context) {
    (void)context;
    kiln_tensor mean = pin("m", m), a = kiln_input("a");
    kiln_tensor centre = kiln_frozen("centre", kiln_mean(a, 0)),
                weight = kiln_param("weight", w[0]);
    KILN_PLATE("rows", kiln_rows(), .batch = 2) {
        kiln_tensor off = kiln_dropout("dropout", kiln_sub(kiln_subsample(a, 0), centre), 0.5);
        kiln_tensor sum =
            kiln_add(mean, kiln_mul(weight, kiln_add(kiln_deterministic("off", off), centre)),
                     kiln_mul(w[1], kiln_subsample(kiln_input("b"), 0)));
        kiln_sample("z", kiln_normal(kiln_div(sum, precision), widening / sqrt(precision)));
    }
}

static void row_by_row(void *context) {
    (void)context;
    pin("m", m);
    kiln_tensor loc = kiln_param("loc", kiln_full(50.0, kiln_rows()));
    KILN_PLATE("rows", kiln_rows(), .batch = 2) {
        kiln_sample("z", kiln_normal(kiln_subsample(loc, 0), 1));
    }
}

static const char training[] = "a,b\n1,0\n2,1\n6,-1\n"; /* a's mean is 3 */

static double a_of(int row) { return 6 * sin(row); }
static double b_of(int row) { return -3 * sin(row) + cos(3 * row); }

static kiln_data *new_rows(int count) {
    KILN_SCOPED_TEXT text = {0};
    kiln_text_add(&text, "a,b\n");
    for (int i = 0; i < count; i++) kiln_text_add(&text, "%.17g,%.17g\n", a_of(i), b_of(i));
    return data_of(kiln_text_string(&text));
}

static double log_density(int row) {
    double a = a_of(row) - w[0] * m, b = b_of(row) - w[1] * m, along = w[0] * a + w[1] * b;
    return -log(2 * M_PI) - log(precision) / 2 - (a * a + b * b - along * along / precision) / 2;
}

static void encodes_new_rows(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    enum { ROWS = 150 }; /* more than a block */
    train(model, guide, training, 0);
    kiln_data *rows = new_rows(ROWS);
    kiln_draws *draws =
        succeeded(kiln_encode(.guide = guide, .data = rows, .fit = "fit", .device = on->name));
    assert_int_equal(kiln_draws_site_count(draws), 3);
    assert_drawn(draws, "m", 0, m, 0);
    for (int i = 0; i < ROWS; i++) {
        assert_drawn(draws, "z", i, (m + w[0] * a_of(i) + w[1] * b_of(i)) / precision,
                     1 / sqrt(precision));
        assert_drawn(draws, "off", i, a_of(i) - 3, 0);
    }
    kiln_draws_destroy(draws);
    kiln_data_destroy(rows);
}

static kiln_draws *scored(kiln_model with, int count, const char *device) {
    kiln_data *rows = new_rows(count);
    kiln_draws *draws = kiln_log_likelihood(.model = model, .guide = with, .data = rows,
                                            .fit = "fit", .device = device);
    kiln_data_destroy(rows);
    return succeeded(draws);
}

/* From the exact posterior every weight is the density. As many rows as the fit had are no harm. */
static void integrates_out_the_rows_latents(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    train(model, guide, training, 0);
    kiln_draws *draws = scored(guide, 3, on->name);
    assert_null(kiln_draws_warning(draws, 0));
    assert_int_equal(kiln_draws_site_count(draws), 1);
    for (int i = 0; i < 3; i++) assert_drawn(draws, "a+b", i, log_density(i), 0);
    kiln_draws_destroy(draws);
}

/* A weight's squared coefficient of variation is s^2 / sqrt(2 s^2 - 1) - 1, for s times the sd. */
static void corrects_a_guide_that_is_too_wide(void **state) {
    (void)state;
    enum { ROWS = 20 };
    train(model, guide, training, 0);
    widening = 2;
    kiln_draws *draws = scored(guide, ROWS, "reference");
    widening = 1;
    double exact = 0;
    for (int i = 0; i < ROWS; i++) exact += log_density(i);
    assert_close(kiln_drawn_lppd(kiln_draws_find(draws, "a+b")), exact,
                 4 * sqrt(ROWS * (4 / sqrt(7) - 1) / 1000), 0);
    kiln_draws_destroy(draws);
}

static void leaves_other_guides_alone(void **state) {
    (void)state;
    train(model, row_by_row, training, 0);
    for (int count = 3; count <= 4; count++) {
        kiln_draws *draws = scored(row_by_row, count, "reference");
        assert_warns(draws, "the guide does not serve for new rows");
        assert_non_null(kiln_draws_find(draws, "a"));
        kiln_draws_destroy(draws);
    }
    kiln_data *rows = new_rows(3);
    assert_null(kiln_encode(.guide = row_by_row, .data = rows, .fit = "fit"));
    assert_error_contains("parameter 'loc'");
    assert_null(kiln_encode(.model = model, .data = rows, .fit = "fit"));
    assert_error_contains("only a handwritten guide");
    kiln_data_destroy(rows);
}

static void leaves_the_plate(void *context) {
    (void)context;
    kiln_tensor z = {0};
    KILN_PLATE("rows", kiln_rows()) {
        z = kiln_sample("z", kiln_normal(m, 1));
        kiln_observe("a", kiln_normal(z, 1), kiln_input("a"));
    }
    kiln_observe("b", kiln_normal(z, 1), kiln_input("b"));
}

static void tempers_a_mixture(void *context) {
    (void)context;
    KILN_PLATE("rows", kiln_rows()) {
        kiln_sample("z", kiln_normal(kiln_input("b"), 1));
        KILN_SCALE(3) {
            kiln_tensor which = kiln_sample("which", kiln_bernoulli(0.5));
            kiln_observe("a", kiln_normal(which, 1), kiln_input("a"));
        }
    }
}

static void follows_b(void *context) {
    (void)context;
    kiln_tensor sd = kiln_param("sd", 1.0);
    KILN_PLATE("rows", kiln_rows()) {
        kiln_sample("z", kiln_normal(kiln_input("b"), sd));
    }
}

static kiln_draws *scored_by_b(kiln_model of) {
    train(of, follows_b, training, 0);
    kiln_data *rows = new_rows(2);
    kiln_draws *draws = kiln_log_likelihood(.model = of, .guide = follows_b, .data = rows,
                                            .fit = "fit", .device = "reference");
    kiln_data_destroy(rows);
    return succeeded(draws);
}

/* Scored at the guide's draws, which have seen it, b would look better predicted than it is. */
static void weighs_every_outcome_or_none(void **state) {
    (void)state;
    kiln_draws *draws = scored_by_b(leaves_the_plate);
    assert_warns(draws, "site 'b' uses 'z', but is not in its plate 'rows'");
    kiln_draws_destroy(draws);
}

static void leaves_scales_out_of_sums(void **state) {
    (void)state;
    kiln_draws *draws = scored_by_b(tempers_a_mixture);
    assert_drawn(draws, "a", 0, log((1 + exp(-0.5)) / 2) - log(2 * M_PI) / 2, 0);
    kiln_draws_destroy(draws);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(encodes_new_rows),
        KILN_TEST_ON_EACH_DEVICE(integrates_out_the_rows_latents),
        cmocka_unit_test(corrects_a_guide_that_is_too_wide),
        cmocka_unit_test(weighs_every_outcome_or_none),
        cmocka_unit_test(leaves_scales_out_of_sums),
        cmocka_unit_test(leaves_other_guides_alone),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
