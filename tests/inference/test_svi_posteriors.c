/* The default fit, in float32, against posteriors and evidences that are known exactly. */
#include "tests/inference/fitting.h"

#include <gsl/gsl_statistics_double.h>

/* An average of 4,000 iterates has a standard error of under 0.025 posterior deviations in a
 * location, and less in a log scale. Most fits here skip the search, which would leave the steps
 * nothing to do. Every bound is 4.5 standard errors. */
static const double jitter = 0.025, errors = 4.5;

static double log_normal_density(double x, double sd) { return log(gsl_ran_gaussian_pdf(x, sd)); }

static void assert_normal(double loc, double scale, double mean, double sd) {
    assert_close(loc, mean, errors * jitter * sd, 0);
    assert_close(scale, sd, 0, errors * jitter);
}

/* The ELBO falls short by the divergence: each jittering parameter adds jitter^2 / 2 times a
 * chi-squared variable. */
static void assert_evidence(kiln_svi *fit, double evidence, int parameters) {
    double elbo = 0, error = 0;
    assert_ok(kiln_svi_elbo(fit, 500, &elbo, &error));
    double shortfall = jitter * jitter / 2 * pow(sqrt(parameters) + errors, 2);
    double rounding = 2e-6 * fabs(evidence);
    assert_true(error < 0.05);
    assert_close(elbo, evidence - shortfall / 2, shortfall / 2 + errors * error + rounding, 0);
}

/* Of `count` values that are N(m, 1) around one m ~ N(0, 1). */
static double shared_mean_evidence(const double *y, int count, int stride) {
    double evidence = 0, sum = 0;
    for (int i = 0; i < count; sum += y[i++ * stride])
        evidence += log_normal_density(y[i * stride] - sum / (i + 1), sqrt(1 + 1.0 / (i + 1)));
    return evidence;
}

static void finds_a_normal_mean(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = one_to_five();
    for (int handwritten = 0; handwritten < 2; handwritten++) {
        kiln_svi *fit =
            MUST(kiln_svi_create(.model = mean_model, .data = data, .device = device,
                                 .plain_start = true, .guide = handwritten ? mean_guide : NULL));
        assert_ok(kiln_svi_converge(fit));
        kiln_values *found = MUST(kiln_svi_parameters(fit));
        assert_normal(*elements_of(found, handwritten ? "loc" : "auto.loc"),
                      *elements_of(found, handwritten ? "scale" : "auto.scale"), 2.5,
                      0.408248290464);
        assert_evidence(fit, shared_mean_evidence((const double[]){1, 2, 3, 4, 5}, 5, 1), 2);
        kiln_values_destroy(found);
        kiln_svi_destroy(fit);
    }
    kiln_data_destroy(data);
}

/* ---- Regression on unscaled, nearly collinear columns ---- */

enum { ROWS = 30, COLUMNS = 3 };
static const double prior_sd = 1000, noise_sd = 20;

static void regression(void *context) {
    (void)context;
    kiln_tensor beta = kiln_sample("beta", kiln_iid(kiln_normal(0, prior_sd), COLUMNS));
    KILN_PLATE("rows", ROWS) {
        kiln_tensor mean = kiln_matmul(kiln_input("x"), beta);
        kiln_observe("y", kiln_normal(mean, noise_sd), kiln_input("y"));
    }
}

/* Bayes' rule row by row. Returns the log evidence. */
static double solve_regression(double x[ROWS][COLUMNS], const double *y, double *mean,
                               double covariance[COLUMNS][COLUMNS]) {
    double evidence = 0;
    for (int j = 0; j < COLUMNS; j++) covariance[j][j] = prior_sd * prior_sd;
    for (int i = 0; i < ROWS; i++) {
        double gain[COLUMNS] = {0}, variance = noise_sd * noise_sd, surprise = y[i];
        for (int j = 0; j < COLUMNS; j++) {
            for (int k = 0; k < COLUMNS; k++) gain[j] += covariance[j][k] * x[i][k];
            variance += x[i][j] * gain[j];
            surprise -= x[i][j] * mean[j];
        }
        evidence += log_normal_density(surprise, sqrt(variance));
        for (int j = 0; j < COLUMNS; j++) {
            mean[j] += gain[j] * surprise / variance;
            for (int k = 0; k < COLUMNS; k++) covariance[j][k] -= gain[j] * gain[k] / variance;
        }
    }
    return evidence;
}

static void finds_a_correlated_regression(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    double x[ROWS][COLUMNS], y[ROWS], mean[COLUMNS] = {0}, covariance[COLUMNS][COLUMNS] = {{0}};
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int i = 0; i < ROWS; i++) {
        x[i][0] = 1;
        x[i][1] = 100 + gsl_ran_gaussian(random, 15);
        x[i][2] = x[i][1] / 50 + gsl_ran_gaussian(random, 0.1);
        y[i] = 500 + 0.6 * x[i][1] - 40 * x[i][2] + gsl_ran_gaussian(random, noise_sd);
    }
    gsl_rng_free(random);
    double evidence = solve_regression(x, y, mean, covariance);
    kiln_data *data = with_column(NULL, "y", y, ROWS);
    assert_ok(kiln_data_add(data, "x", KILN_F64, x, ROWS, COLUMNS));

    kiln_svi *fit = MUST(kiln_svi_create(.model = regression, .data = data, .device = device));
    assert_string_equal(kiln_svi_facts_of(fit)->guide, "full-rank");
    assert_ok(kiln_svi_converge(fit));
    assert_evidence(fit, evidence, 9);
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 0));
    double both = errors * sqrt(jitter * jitter + 1.0 / kiln_draws_count(draws));
    const double *beta = kiln_draws_find(draws, "beta")->draws;
    for (int j = 0; j < COLUMNS; j++) {
        int k = (j + 1) % COLUMNS;
        double sd = sqrt(covariance[j][j]), rho = covariance[j][k] / sd / sqrt(covariance[k][k]);
        assert_close(summary_of(draws, "beta", j).mean, mean[j], both * sd, 0);
        assert_close(summary_of(draws, "beta", j).sd, sd, 0, both);
        assert_close(gsl_stats_correlation(beta + j, COLUMNS, beta + k, COLUMNS, 4000), rho,
                     both * (1 - rho * rho), 0);
    }
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* ---- Many coefficients and an unknown noise ---- */

enum { WIDE_ROWS = 400, WIDE_COLUMNS = 150 };

static void wide_regression(void *context) {
    (void)context;
    kiln_tensor beta = kiln_sample("beta", kiln_iid(kiln_flat(kiln_real()), WIDE_COLUMNS));
    kiln_tensor sigma = kiln_sample("sigma", kiln_flat(kiln_positive()));
    KILN_PLATE("rows", WIDE_ROWS) {
        kiln_observe("y", kiln_normal(kiln_matmul(kiln_input("x"), beta), sigma), kiln_input("y"));
    }
}

static void a_wide_full_rank_guide_is_stable(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    static double x[WIDE_ROWS][WIDE_COLUMNS], y[WIDE_ROWS];
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int i = 0; i < WIDE_ROWS; i++) {
        double common = gsl_ran_gaussian(random, 1);
        y[i] = gsl_ran_gaussian(random, 1);
        for (int j = 0; j < WIDE_COLUMNS; j++) {
            x[i][j] = common + gsl_ran_gaussian(random, 1);
            y[i] += (j % 5 - 2) * x[i][j];
        }
    }
    gsl_rng_free(random);
    kiln_data *data = with_column(NULL, "y", y, WIDE_ROWS);
    assert_ok(kiln_data_add(data, "x", KILN_F64, x, WIDE_ROWS, WIDE_COLUMNS));
    kiln_svi *fit = MUST(kiln_svi_create(.model = wide_regression, .plain_start = true,
                                         .data = data, .device = device));
    assert_ok(kiln_svi_run(fit, 2000));
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    double log_sigma = elements_of(found, "auto.loc")[WIDE_COLUMNS];
    assert_close(log_sigma, 0, errors / sqrt(2 * (WIDE_ROWS - WIDE_COLUMNS)), 0);
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* ---- A start at which the gradient is astronomical ---- */

static void steep_model(void *context) {
    (void)context;
    kiln_tensor slope = kiln_sample("slope", kiln_flat(kiln_real()), .init = kiln_scalar(0.06));
    kiln_observe("count", kiln_poisson_log(kiln_mul(slope, 1000)), 10000);
}

/* exp(1000 slope) is Gamma(10000, 1), whose logarithm is normal to within a skewness of 0.01. */
static void recovers_from_a_steep_start(void **state) {
    kiln_svi *fit = MUST(kiln_svi_create(.model = steep_model, .plain_start = true,
                                         .device = kiln_test_device_of(state)->name));
    assert_ok(kiln_svi_converge(fit));
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    assert_normal(*elements_of(found, "auto.loc"), *elements_of(found, "auto.scale"),
                  log(10000) / 1000, 1e-5);
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
}

/* ---- A latent for each row ---- */

static void rows_model(void *batch) {
    KILN_PLATE("rows", kiln_rows(), .batch = *(const int *)batch) {
        kiln_tensor z = kiln_sample("z", kiln_log_normal(0, 1));
        kiln_observe("y", kiln_normal(kiln_log(z), 0.5), kiln_subsample(kiln_input("y"), 0));
    }
}

static void finds_a_latent_for_each_row(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    enum { COUNT = 11 };
    double y[COUNT], evidence = 0;
    for (int i = 0; i < COUNT; i++) {
        y[i] = 0.5 * i - 2;
        evidence += log_normal_density(y[i], sqrt(1.25));
    }
    kiln_data *data = with_column(NULL, "y", y, COUNT);
    for (int batch = 4; batch <= COUNT; batch += COUNT - 4) {
        kiln_svi *fit =
            MUST(kiln_svi_create(.model = rows_model, .plain_start = true, .context = &batch,
                                 .data = data, .device = device, .auto_guide = "normal"));
        assert_ok(kiln_svi_converge(fit));
        kiln_values *found = MUST(kiln_svi_parameters(fit));
        for (int i = 0; i < COUNT; i++)
            assert_normal(elements_of(found, "auto.z.loc")[i],
                          elements_of(found, "auto.z.scale")[i], 0.8 * y[i], sqrt(0.2));
        assert_evidence(fit, evidence, 2 * COUNT);
        kiln_values_destroy(found);
        kiln_svi_destroy(fit);
    }
    kiln_data_destroy(data);
}

/* ---- Nested plates ---- */

enum { MEMBERS = 4, GROUPS = 3 };

static void nested_model(void *context) {
    (void)context;
    KILN_PLATE("groups", GROUPS) {
        kiln_tensor m = kiln_sample("m", kiln_normal(0, 1));
        KILN_PLATE("members", MEMBERS) {
            kiln_tensor z = kiln_sample("z", kiln_normal(m, 0.6));
            kiln_observe("y", kiln_normal(z, 0.8), kiln_input("y"));
        }
    }
}

static void finds_latents_in_nested_plates(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    const double y[MEMBERS][GROUPS] = {{1, -2, 0.5}, {2, -1, 0}, {0, -3, 1}, {3, -1.5, -0.5}};
    kiln_data *data = MUST(kiln_data_create());
    assert_ok(kiln_data_add(data, "y", KILN_F64, y, MEMBERS, GROUPS));
    kiln_svi *fit = MUST(kiln_svi_create(.model = nested_model, .plain_start = true, .data = data,
                                         .device = device));
    assert_ok(kiln_svi_converge(fit));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 0));
    double evidence = 0, both = errors * sqrt(jitter * jitter + 1.0 / kiln_draws_count(draws));
    for (int g = 0; g < GROUPS; g++) {
        const double *column = (const double *)y + g;
        evidence += shared_mean_evidence(column, MEMBERS, GROUPS);
        double m = gsl_stats_mean(column, GROUPS, MEMBERS) * MEMBERS / (MEMBERS + 1);
        double sd = sqrt(0.36 * 0.64 + 0.64 * 0.64 / (MEMBERS + 1));
        assert_close(summary_of(draws, "m", g).mean, m, both / sqrt(MEMBERS + 1), 0);
        for (int i = 0; i < MEMBERS; i++) {
            kiln_summary z = summary_of(draws, "z", i * GROUPS + g);
            assert_close(z.mean, 0.64 * m + 0.36 * y[i][g], both * sd, 0);
            assert_close(z.sd, sd, 0, both);
        }
    }
    assert_evidence(fit, evidence, 2 * 15 + 7); /* the triangle moves at a lower rate */
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* ---- A bound that is latent ---- */

/* In unconstrained terms, two independent standard normals. */
static void bounded_model(void *context) {
    (void)context;
    kiln_tensor a = kiln_sample("a", kiln_normal(0, 1));
    kiln_tensor b = kiln_sample("b", kiln_flat(kiln_greater_than(a)));
    kiln_tensor gap = kiln_deterministic("gap", kiln_sub(b, a));
    kiln_factor("gap's prior", kiln_log_prob(kiln_log_normal(0, 1), gap));
}

static void follows_a_latent_bound(void **state) {
    kiln_svi *fit = MUST(kiln_svi_create(.model = bounded_model, .plain_start = true,
                                         .device = kiln_test_device_of(state)->name));
    assert_ok(kiln_svi_converge(fit));
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    for (int i = 0; i < 2; i++)
        assert_normal(elements_of(found, "auto.loc")[i], elements_of(found, "auto.scale")[i], 0, 1);
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 1000));
    for (int i = 0; i < 1000; i++) assert_true(kiln_draws_find(draws, "gap")->draws[i] > 0);
    kiln_draws_destroy(draws);
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
}

/* ---- Minibatches ---- */

/* The strata are uneven, and the rate is too small to move anything. */
static void subsampled_gradients_are_unbiased(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    enum { STEPS = 200 };
    const double y[] = {0, 2, -1, 1, 50, 52, 54};
    int batch = 3;
    kiln_data *data = with_column(NULL, "y", y, 7);
    kiln_svi *fit = MUST(kiln_svi_create(.model = mean_model, .context = &batch, .data = data,
                                         .device = device, .auto_guide = "normal", .rate = 1e-30));
    double slopes[STEPS];
    for (int step = 0; step < STEPS; step++) {
        double loss = 0;
        kiln_values *gradient = MUST(kiln_svi_gradient(fit, &loss));
        slopes[step] = *elements_of(gradient, "auto.m.loc");
        kiln_values_destroy(gradient);
        assert_ok(kiln_svi_run(fit, 1));
        assert_close(kiln_svi_losses(fit)[step], loss, 0, 1e-5);
    }
    /* Cycling through the strata only lowers the error below that of independent batches. */
    double sd = gsl_stats_sd(slopes, 1, STEPS);
    assert_true(sd > 2); /* the noise of m alone is 0.8 */
    assert_close(gsl_stats_mean(slopes, 1, STEPS), -158, errors * sd / sqrt(STEPS), 0);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(finds_a_normal_mean),
        KILN_TEST_ON_EACH_DEVICE(finds_a_correlated_regression),
        KILN_TEST_ON_COMPILED_DEVICES(a_wide_full_rank_guide_is_stable),
        KILN_TEST_ON_EACH_DEVICE(recovers_from_a_steep_start),
        KILN_TEST_ON_EACH_DEVICE(finds_a_latent_for_each_row),
        KILN_TEST_ON_EACH_DEVICE(finds_latents_in_nested_plates),
        KILN_TEST_ON_EACH_DEVICE(follows_a_latent_bound),
        KILN_TEST_ON_EACH_DEVICE(subsampled_gradients_are_unbiased)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
