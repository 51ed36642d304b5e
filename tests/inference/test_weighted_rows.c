/* KILN_SCALE as a weight for each row: a weight of 0 drops its row, and LOO undoes the weight. */
#include "tests/inference/predicting.h"

#include "inference/predict/posterior.h"

#include <gsl/gsl_cdf.h>
#include <sys/stat.h>

static void counts(void *context) {
    (void)context;
    kiln_tensor rate = kiln_sample("rate", kiln_flat(kiln_real()));
    KILN_PLATE("rows", kiln_rows()) {
        KILN_SCALE(kiln_input("w")) {
            kiln_observe("y", kiln_poisson(kiln_mul(rate, kiln_input("x"))), kiln_input("y"));
        }
    }
}

static void classes(void *context) {
    (void)context;
    kiln_tensor rate = kiln_sample("rate", kiln_flat(kiln_real()));
    KILN_PLATE("rows", kiln_rows()) {
        KILN_SCALE(kiln_input("w")) {
            kiln_tensor z = kiln_sample("z", kiln_bernoulli(0.3));
            kiln_tensor mean = kiln_mul(kiln_mul(rate, kiln_input("x")), kiln_add(z, 1));
            kiln_observe("y", kiln_poisson(mean), kiln_input("y"));
        }
    }
}

static double log_density(kiln_model model, const char *device, const char *text, double *slope) {
    kiln_data *data = data_of(text), *at = files_read_data("at.json", "{\"rate\": 1.5}");
    double log_prob = 0;
    kiln_values *gradient =
        kiln_logp(&log_prob, .model = model, .data = data, .at = at, .device = device);
    if (!gradient) fail_msg("%s", kiln_error());
    *slope = kiln_values_find(gradient, "rate")->elements[0];
    kiln_values_destroy(gradient);
    kiln_data_destroy(at);
    kiln_data_destroy(data);
    return log_prob;
}

/* The dropped rows are impossible, invalid and missing. */
static void a_weight_of_zero_drops_its_row(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    const char *table = "y,x,w\n4,2,3\n1,0,0\n1,-1,0\nNA,1,0\n";
    double slope = 0, alone = 0;
    assert_close(log_density(counts, device, table, &slope), 3 * (4 * log(3) - 3 - log(24)), 1e-9,
                 0);
    assert_close(slope, 3 * (4 / 1.5 - 2), 1e-9, 0);
    assert_close(log_density(classes, device, table, &slope),
                 log_density(classes, "reference", "y,x,w\n4,2,3\n", &alone), 1e-9, 0);
    assert_close(slope, alone, 1e-9, 0);
}

static void line(void *context) {
    (void)context;
    kiln_tensor rate = kiln_sample("rate", kiln_flat(kiln_real()));
    KILN_PLATE("rows", kiln_rows()) {
        KILN_SCALE(kiln_input("w")) {
            kiln_observe("y", kiln_bernoulli_logits(kiln_mul(rate, kiln_input("x"))),
                         kiln_input("y"));
        }
    }
}

/* Only the first table can do without a mask on the formula. */
static void a_dropped_row_may_hold_any_placeholder(void **state) {
    const char *const tables[] = {"y,x,w\n1,2,3\n-99,999,0\n", "y,x,w\n1,2,3\n0,1.7e308,0\n"};
    for (int i = 0; i < 2; i++) {
        double slope = 0;
        assert_close(log_density(line, kiln_test_device_of(state)->name, tables[i], &slope),
                     -3 * log1p(exp(-3)), 1e-9, 0);
        assert_close(slope, 6 / (1 + exp(3)), 1e-9, 0);
    }
}

static void means(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 1));
    KILN_PLATE("rows", kiln_rows()) {
        KILN_SCALE(kiln_input("w")) {
            kiln_observe("y", kiln_normal(m, 1), kiln_input("y"));
        }
    }
    kiln_observe("plain", kiln_normal(m, 1), kiln_scalar(1));
}

static void count_reports(const kiln_progress *progress, void *last) {
    assert_true(progress->step > ((kiln_progress *)last)->step);
    *(kiln_progress *)last = *progress;
}

/* The draws are the quantiles of the exact posterior, whose precision is 2 plus the weights. */
static void loo_leaves_out_a_row_with_its_weight(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    enum { DRAWS = 4000, ROWS = 5 };
    const double y[ROWS] = {0.5, 1.4, 3, 0.1, 0.9}, w[ROWS] = {6, 2.5, 0, 0.3, 1};
    double precision = 2, sum = 1;
    for (int i = 0; i < ROWS; i++) precision += w[i], sum += w[i] * y[i];
    mkdir("exact", 0700);
    FILE *file = fopen("exact/draws-1.csv", "w");
    assert_non_null(file);
    fputs("m\n", file);
    for (int i = 0; i < DRAWS; i++)
        fprintf(file, "%.17g\n",
                sum / precision +
                    gsl_cdf_ugaussian_Pinv((i * 1237 % DRAWS + 0.5) / DRAWS) / sqrt(precision));
    fclose(file);
    kiln_data *data = data_of("y,w\n0.5,6\n1.4,2.5\n3,0\n0.1,0.3\n0.9,1\nNA,0\n");
    kiln_predict_options options =
        KILN_PREDICT_OPTIONS_(.model = means, .data = data, .fit = "exact", .device = device);
    kiln_progress last = {0};
    for (int passes = 0; passes < 2; passes++) {
        options.progress = passes ? NULL : count_reports;
        options.progress_context = &last;
        kiln_values *loo = passes ? kiln_loo_within(&options, 800) : kiln_loo_with(&options);
        if (!loo) fail_msg("%s", kiln_error());
        for (int i = 0; i < ROWS; i++) {
            double rest = precision - w[i], off = y[i] - (sum - w[i] * y[i]) / rest,
                   variance = 1 + 1 / rest;
            assert_close(kiln_values_find(loo, "elpd_loo/y")->elements[i],
                         -0.5 * (off * off / variance + log(2 * M_PI * variance)), 0.01, 0);
        }
        assert_close(kiln_values_find(loo, "observations")->elements[0], ROWS + 1, 0, 0);
        kiln_values_destroy(loo);
    }
    assert_true(last.step == 2 * DRAWS && last.last_step == last.step);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(a_weight_of_zero_drops_its_row),
        KILN_TEST_ON_EACH_DEVICE(a_dropped_row_may_hold_any_placeholder),
        KILN_TEST_ON_EACH_DEVICE(loo_leaves_out_a_row_with_its_weight)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
