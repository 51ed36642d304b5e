/* The multilevel guide against exact answers: normal models of each structure, and the calibration
 * of a logistic one. KILN_TEST_REPLICATIONS sets the length of the second. */
#include "tests/inference/fitting.h"
#include "tests/support/files.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_linalg.h>
#include <kiln/diagnostics.h>

/* y = mu + beta x + a[inner] + slope[inner] x + b[outer] + noise, where the scale of a is tau. */
typedef struct design {
    int rows, inner, outer; /* the last may be 0 */
    bool nested, slopes, centred, known;
    int batch;
} design;

enum { MOST_ROWS = 2000 };
static const double noise_sd = 0.7, true_tau = 0.8, slope_sd = 0.5, outer_sd = 0.6,
                    correlation = 0.6;

typedef struct sample {
    double x[MOST_ROWS], y[MOST_ROWS], inner[MOST_ROWS], outer[MOST_ROWS];
} sample;

static kiln_tensor gathered(kiln_tensor effects, const char *column, const design *d) {
    int64_t size = strcmp(column, "inner") == 0 ? d->inner : d->outer;
    return kiln_take(effects, kiln_subsample(kiln_index(column, .size = size), 0), 0);
}

static void normal_model(void *context) {
    const design *d = context;
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 3)),
                beta = kiln_sample("beta", kiln_normal(0, 3));
    kiln_tensor tau = d->known ? kiln_scalar(true_tau) : kiln_sample("tau", kiln_log_normal(0, 1));
    kiln_tensor a = {0}, slope = {0}, b = {0};
    KILN_PLATE("inner", d->inner) {
        kiln_tensor z = d->centred ? kiln_div(kiln_sample("a", kiln_normal(0, tau)), tau)
                                   : kiln_sample("z", kiln_normal(0, 1));
        a = d->centred ? kiln_mul(z, tau) : kiln_deterministic("a", kiln_mul(z, tau));
        if (d->slopes)
            slope =
                kiln_sample("slope", kiln_normal(kiln_mul(slope_sd * correlation, z),
                                                 slope_sd * sqrt(1 - correlation * correlation)));
    }
    if (d->outer)
        KILN_PLATE("outer", d->outer) b = kiln_sample("b", kiln_normal(0, outer_sd));
    KILN_PLATE("rows", kiln_rows(), .batch = d->batch) {
        kiln_tensor x = kiln_subsample(kiln_input("x"), 0);
        kiln_tensor mean = kiln_add(mu, kiln_mul(beta, x), gathered(a, "inner", d));
        if (d->slopes) mean = kiln_add(mean, kiln_mul(x, gathered(slope, "inner", d)));
        if (d->outer) mean = kiln_add(mean, gathered(b, "outer", d));
        kiln_observe("y", kiln_normal(mean, noise_sd), kiln_subsample(kiln_input("y"), 0));
    }
}

/* A longer design's rows begin with a shorter one's, but for those of its further levels. */
static kiln_data *simulate(const design *d, sample *s) {
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    double a[MOST_ROWS], slope[MOST_ROWS], b[MOST_ROWS];
    for (int j = 0; j < MOST_ROWS; j++) {
        a[j] = gsl_ran_gaussian(random, true_tau);
        slope[j] = d->slopes ? gsl_ran_gaussian(random, slope_sd) : 0;
        b[j] = d->outer ? gsl_ran_gaussian(random, outer_sd) : 0;
    }
    for (int i = 0; i < d->rows; i++) {
        int inner = i / (d->rows / d->inner) % d->inner,
            outer = (int)(gsl_rng_uniform(random) * d->outer);
        if (d->nested) outer = inner % d->outer;
        s->inner[i] = inner, s->outer[i] = outer;
        s->x[i] = 1 + inner % 3 + gsl_ran_gaussian(random, 1);
        s->y[i] = 2 + (slope[inner] - 0.5) * s->x[i] + a[inner] + b[outer] +
                  gsl_ran_gaussian(random, noise_sd);
    }
    gsl_rng_free(random);
    kiln_data *data = with_column(with_column(NULL, "x", s->x, d->rows), "y", s->y, d->rows);
    return with_column(with_column(data, "inner", s->inner, d->rows), "outer", s->outer, d->rows);
}

/* ---- The exact posterior ---- */

enum { MU, BETA, FIRST_EFFECT, TAU, WATCHED };
static const char *const watched_names[WATCHED] = {"mu", "beta", "a", "tau"};

typedef struct moments {
    double mean[WATCHED], square[WATCHED], log_evidence;
} moments;

/* The latents are mu, beta, a, the slopes' own noises and b; all have independent priors. */
static moments given_tau(const design *d, const sample *s, double tau) {
    int slopes = 2 + d->inner, outers = slopes + d->slopes * d->inner, size = outers + d->outer;
    gsl_matrix *precision = gsl_matrix_calloc(size, size);
    gsl_vector *shift = gsl_vector_calloc(size), *solved = gsl_vector_alloc(size);
    moments found = {.mean[TAU] = tau, .square[TAU] = tau * tau};
    for (int j = 0; j < size; j++) {
        double sd = j < 2        ? 3
                    : j < slopes ? tau
                    : j < outers ? slope_sd * sqrt(1 - correlation * correlation)
                                 : outer_sd;
        gsl_matrix_set(precision, j, j, 1 / (sd * sd));
        found.log_evidence -= log(sd);
    }
    for (int i = 0; i < d->rows; i++) {
        int inner = (int)s->inner[i];
        const int at[] = {0, 1, 2 + inner, d->slopes ? slopes + inner : 0,
                          d->outer ? outers + (int)s->outer[i] : 0};
        const double by[] = {1, s->x[i], 1 + d->slopes * s->x[i] * slope_sd * correlation / tau,
                             d->slopes * s->x[i], d->outer > 0};
        for (int p = 0; p < 5; p++) {
            *gsl_vector_ptr(shift, at[p]) += by[p] * s->y[i] / (noise_sd * noise_sd);
            for (int q = 0; q < 5; q++)
                *gsl_matrix_ptr(precision, at[p], at[q]) += by[p] * by[q] / (noise_sd * noise_sd);
        }
        found.log_evidence +=
            log(gsl_ran_gaussian_pdf(0, noise_sd)) - pow(s->y[i] / noise_sd, 2) / 2;
    }
    gsl_linalg_cholesky_decomp1(precision);
    gsl_linalg_cholesky_solve(precision, shift, solved);
    for (int j = 0; j < size; j++)
        found.log_evidence += gsl_vector_get(shift, j) * gsl_vector_get(solved, j) / 2 -
                              log(gsl_matrix_get(precision, j, j));
    for (int j = 0; j < TAU; j++) {
        found.mean[j] = gsl_vector_get(solved, j);
        gsl_vector_set_basis(shift, j);
        gsl_linalg_cholesky_svx(precision, shift);
        found.square[j] = gsl_vector_get(shift, j) + found.mean[j] * found.mean[j];
    }
    gsl_matrix_free(precision);
    gsl_vector_free(shift);
    gsl_vector_free(solved);
    return found;
}

/* By the trapezoid rule in log tau, whose step is under two of its standard deviations. */
static moments exact(const design *d, const sample *s) {
    moments sum = {0};
    double total = 0, usual = given_tau(d, s, true_tau).log_evidence;
    for (int i = -6; i <= 6; i++) {
        double log_tau = log(true_tau) + 0.09 * i;
        moments at = given_tau(d, s, exp(log_tau));
        double weight = exp(at.log_evidence - usual - log_tau * log_tau / 2);
        total += weight;
        for (int j = 0; j < WATCHED; j++)
            sum.mean[j] += weight * at.mean[j], sum.square[j] += weight * at.square[j];
    }
    for (int j = 0; j < WATCHED; j++) sum.mean[j] /= total, sum.square[j] /= total;
    return sum;
}

#define create(d, ...)                                                                             \
    kiln_svi_create(.model = normal_model, .context = (void *)(d), .plain_start = true, __VA_ARGS__)

/* 4,000 draws err by 0.016 sd in a mean and by 1% in an sd, and the stopping rule by thrice that.
 */
static void assert_exact(const design *d, const char *device, int workers) {
    sample s;
    kiln_data *data = simulate(d, &s);
    kiln_svi *fit = MUST(create(d, .data = data, .device = device, .workers = workers));
    assert_string_equal(kiln_svi_facts_of(fit)->guide, "multilevel");
    assert_ok(kiln_svi_converge(fit));
    assert_in_range(kiln_svi_steps(fit), 1, d->batch ? 300 * d->rows / d->batch : 200);
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 4000));
    moments truth = exact(d, &s);
    for (int j = 0; j < WATCHED; j++) {
        double sd = sqrt(truth.square[j] - truth.mean[j] * truth.mean[j]);
        kiln_summary found = summary_of(draws, watched_names[j], 0);
        assert_close(found.mean, truth.mean[j], 0.2 * sd, 0);
        assert_close(found.sd, sd, 0, 0.15);
    }
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* ---- Normal models ---- */

static const design one_factor = {.rows = 1500, .inner = 300, .known = true, .centred = true};

static void with_known_scales_the_elbo_is_the_evidence(void **state) {
    (void)state;
    const design d = {.rows = 390, .inner = 130, .known = true, .centred = true};
    sample s;
    kiln_data *data = simulate(&d, &s);
    kiln_svi *fit = MUST(create(&d, .data = data, .device = "reference"));
    assert_ok(kiln_svi_converge(fit));
    double elbo = NAN, error = NAN;
    assert_ok(kiln_svi_elbo(fit, 100, &elbo, &error));
    assert_close(elbo, given_tau(&d, &s, true_tau).log_evidence, 0.02, 0);
    assert_close(error, 0, 0.005, 0);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static void crossed_factors_with_few_rows_each(void **state) {
    assert_exact(&(design){.rows = 600, .inner = 150, .outer = 110},
                 kiln_test_device_of(state)->name, 1);
}

static void a_small_crossed_factor_on_two_workers(void **state) {
    (void)state;
    assert_exact(&(design){.rows = 600, .inner = 150, .outer = 6}, "cpu", 2);
}

static void correlated_slopes_within_a_nesting(void **state) {
    assert_exact(&(design){.rows = 600, .inner = 100, .outer = 25, .nested = true, .slopes = true},
                 kiln_test_device_of(state)->name, 1);
}

static void minibatches_of_rows(void **state) {
    assert_exact(&(design){.rows = 1500, .inner = 150, .batch = 300},
                 kiln_test_device_of(state)->name, 1);
}

/* ---- Checks, starts and stops ---- */

static void the_check_tells_a_good_guide_from_a_narrow_one(void **state) {
    (void)state;
    sample s;
    kiln_data *data = simulate(&one_factor, &s);
    for (int good = 0; good < 2; good++) {
        kiln_svi *fit = MUST(create(&one_factor, .data = data, .device = "cpu", .workers = 1,
                                    .auto_guide = good ? "multilevel" : "unstructured"));
        assert_ok(kiln_svi_converge(fit));
        kiln_values *check = MUST(kiln_svi_check(fit, 0));
        assert_int_equal(*elements_of(check, "passed"), good);
        if (!good) assert_contains(MUST(kiln_values_warning(check, 0)), "too small");
        kiln_values_destroy(check);
        kiln_svi_destroy(fit);
    }
    kiln_data_destroy(data);
}

static void a_warm_start_keeps_its_gains_when_levels_are_added(void **state) {
    (void)state;
    design grown = one_factor;
    grown.rows += 45, grown.inner += 9;
    sample s, more;
    kiln_data *data = simulate(&one_factor, &s), *more_data = simulate(&grown, &more);
    kiln_svi *first = MUST(create(&one_factor, .data = data, .device = "cpu", .workers = 1));
    assert_ok(kiln_svi_converge(first));
    kiln_svi *fit =
        MUST(create(&grown, .data = more_data, .device = "cpu", .workers = 1, .warm_fit = first));
    assert_null(create(&grown, .data = more_data, .device = "reference", .warm_fit = first,
                       .warm_start = "fit"));
    assert_error_contains("both .warm_start and .warm_fit");
    int64_t cold = kiln_svi_steps(first);
    kiln_svi_destroy(first);
    assert_ok(kiln_svi_converge(fit));
    assert_null(kiln_svi_warning(fit, 0));
    assert_in_range(kiln_svi_steps(fit), 1, cold / 2);
    assert_close(kiln_svi_losses(fit)[kiln_svi_steps(fit) - 1],
                 -given_tau(&grown, &more, true_tau).log_evidence, 0.05, 0);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    kiln_data_destroy(more_data);
}

static void a_fit_that_stops_short_blames_its_minibatches(void **state) {
    (void)state;
    for (int batch = 0; batch <= 10; batch += 10) {
        const design d = {.rows = 40, .inner = 4, .batch = batch};
        sample s;
        kiln_data *data = simulate(&d, &s);
        kiln_svi *fit = MUST(create(&d, .data = data, .device = "reference", .max_steps = 2));
        assert_int_equal(kiln_svi_converge(fit), KILN_NOT_CONVERGED);
        assert_int_equal(strstr(MUST(kiln_svi_warning(fit, 0)), "leave out .batch") != NULL,
                         batch > 0);
        kiln_svi_destroy(fit);
        kiln_data_destroy(data);
    }
}

static void a_fit_that_stops_short_names_what_moves_and_resumes_exactly(void **state) {
    (void)state;
    sample s;
    kiln_data *data = simulate(&one_factor, &s);
    kiln_svi *fit =
        MUST(create(&one_factor, .data = data, .device = "cpu", .workers = 1, .max_steps = 9));
    assert_int_equal(kiln_svi_converge(fit), KILN_NOT_CONVERGED);
    assert_contains(MUST(kiln_svi_warning(fit, 0)), "still moving are ");
    assert_contains(kiln_svi_warning(fit, 0), "'a'");
    assert_ok(kiln_svi_save(fit, "short.safetensors"));
    kiln_svi *again = MUST(kiln_svi_load("short.safetensors", .model = normal_model,
                                         .context = (void *)&one_factor, .data = data,
                                         .device = "cpu", .workers = 1));
    assert_ok(kiln_svi_run(fit, 20));
    assert_ok(kiln_svi_run(again, 20));
    assert_memory_equal(kiln_svi_losses(fit), kiln_svi_losses(again), 29 * sizeof(double));
    kiln_svi_destroy(again);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

enum { PRICES = 6000, TOWNS = 200 };

static void prices(void *context) {
    (void)context;
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 1e4)), u = {0};
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(1e3)),
                sigma = kiln_sample("sigma", kiln_half_normal(1e3));
    KILN_PLATE("towns", TOWNS) u = kiln_sample("u", kiln_normal(0, tau));
    KILN_PLATE("rows", PRICES) {
        kiln_tensor mean = kiln_add(mu, kiln_take(u, kiln_index("town", .size = TOWNS), 0));
        kiln_observe("y", kiln_normal(mean, sigma), kiln_input("y"));
    }
}

/* With the search, and without. The limits are four standard errors. */
static void data_in_large_units_is_fitted(void **state) {
    (void)state;
    static double town[PRICES], y[PRICES];
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    double level = 0;
    for (int i = 0; i < PRICES; i++) {
        int own = i / (PRICES / TOWNS);
        if (i % (PRICES / TOWNS) == 0) level = 2000 + gsl_ran_gaussian(random, 100);
        town[i] = own, y[i] = level + gsl_ran_gaussian(random, 300);
    }
    gsl_rng_free(random);
    kiln_data *data = with_column(with_column(NULL, "y", y, PRICES), "town", town, PRICES);
    for (int plain = 0; plain < 2; plain++) {
        kiln_svi *fit =
            MUST(kiln_svi_create(.model = prices, .data = data, .device = "cpu", .workers = 1,
                                 .plain_start = plain, .max_steps = plain ? 300 : 60));
        assert_ok(kiln_svi_converge(fit));
        kiln_draws *draws = MUST(kiln_svi_draws(fit, 200));
        assert_close(summary_of(draws, "mu", 0).mean, 2000, 32, 0);
        assert_close(summary_of(draws, "tau", 0).mean, 100, 26, 0);
        assert_close(summary_of(draws, "sigma", 0).mean, 300, 11, 0);
        kiln_draws_destroy(draws);
        kiln_svi_destroy(fit);
    }
    kiln_data_destroy(data);
}

static void reported_slices(void *context) {
    (void)context;
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(1)), mean = kiln_scalar(0);
    for (int i = 0; i < 2; i++) {
        kiln_tensor u = {0};
        KILN_SCOPE(i ? "inner" : "outer") {
            KILN_PLATE("levels", i ? 150 : 110) u = kiln_sample("u", kiln_normal(0, tau));
            kiln_deterministic("first", kiln_slice(u, 0, 5, 0));
        }
        mean = kiln_add(mean, kiln_take(u, kiln_index(i ? "inner" : "outer"), 0));
    }
    KILN_PLATE("rows", kiln_rows()) kiln_observe("y", kiln_normal(mean, 1), kiln_input("y"));
}

static void what_a_model_only_records_nests_nothing(void **state) {
    (void)state;
    sample s;
    kiln_data *data = simulate(&(design){.rows = 600, .inner = 150, .outer = 110}, &s);
    kiln_svi *fit = MUST(kiln_svi_create(.model = reported_slices, .data = data,
                                         .device = "reference", .plain_start = true));
    kiln_values *parameters = MUST(kiln_svi_parameters(fit));
    assert_non_null(kiln_values_find(parameters, "auto.inner/u.slopes.0"));
    assert_null(kiln_values_find(parameters, "auto.inner/u.slope.0.outer/u.0"));
    kiln_values_destroy(parameters);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static void mixed_levels(void *context) {
    (void)context;
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(1)), u = {0};
    KILN_PLATE("levels", 200) u = kiln_sample("u", kiln_normal(0, tau));
    kiln_observe("y", kiln_normal(kiln_sum(u, 0), 1), kiln_scalar(3));
}

static void a_model_that_does_not_suit_is_told_why(void **state) {
    (void)state;
    assert_null(
        kiln_svi_create(.model = mixed_levels, .device = "reference", .auto_guide = "multilevel"));
    assert_error_contains("site 'u' is summed or multiplied across its levels");
    kiln_description *made = MUST(kiln_describe(.model = mixed_levels));
    assert_string_equal(made->facts->guide, "full-rank");
    kiln_description_destroy(made);
}

/* ---- Calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018) ---- */

enum { GROUPS = 1000, ROWS = 5 * GROUPS, RANKED = 3, RANKS = 100 };

static void logistic_model(void *context) {
    (void)context;
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 1)),
                beta = kiln_sample("beta", kiln_normal(0, 0.5));
    kiln_tensor tau = kiln_sample("tau", kiln_log_normal(0, 0.3)), u = {0};
    KILN_PLATE("groups", GROUPS) u = kiln_sample("u", kiln_normal(mu, tau));
    KILN_PLATE("rows", ROWS) {
        kiln_tensor own = kiln_take(u, kiln_index("group", .size = GROUPS), 0);
        kiln_observe("y", kiln_bernoulli_logits(kiln_add(own, kiln_mul(beta, kiln_input("x")))),
                     kiln_input("y"));
    }
}

/* Each true value's rank among the draws, as a standard normal's quantile. */
static void replicate(gsl_rng *random, double scores[RANKED]) {
    static const char *const names[RANKED] = {"mu", "beta", "tau"};
    static double group[ROWS], x[ROWS], y[ROWS];
    double truth[RANKED] = {gsl_ran_gaussian(random, 1)}, u = 0, level = 0;
    truth[1] = gsl_ran_gaussian(random, 0.5);
    truth[2] = gsl_ran_lognormal(random, 0, 0.3);
    for (int i = 0; i < ROWS; i++) {
        int own = i / (ROWS / GROUPS);
        if (i % (ROWS / GROUPS) == 0) {
            u = truth[0] + gsl_ran_gaussian(random, truth[2]);
            level = gsl_ran_gaussian(random, 1);
        }
        group[i] = own;
        x[i] = level + gsl_ran_gaussian(random, 0.5);
        y[i] = gsl_ran_bernoulli(random, 1 / (1 + exp(-u - truth[1] * x[i])));
    }
    kiln_data *data = with_column(with_column(with_column(NULL, "x", x, ROWS), "y", y, ROWS),
                                  "group", group, ROWS);
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = logistic_model, .data = data, .device = "cpu", .workers = 1,
                             .seed = gsl_rng_get(random), .sites = "mu,beta,tau"));
    assert_ok(kiln_svi_converge(fit));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, RANKS - 1));
    for (int j = 0; j < RANKED; j++) {
        int rank = 0;
        for (int i = 0; i < RANKS - 1; i++)
            rank += kiln_draws_find(draws, names[j])->draws[i] < truth[j];
        scores[j] = gsl_cdf_ugaussian_Pinv((rank + 0.5) / RANKS);
    }
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* The scores' sum shows a bias, and their squares' a wrong spread. Each test has the level 0.001.
 */
static void a_logistic_regression_with_many_groups_is_calibrated(void **state) {
    (void)state;
    const char *asked = getenv("KILN_TEST_REPLICATIONS");
    long count = asked ? strtol(asked, NULL, 10) : 12;
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    double sums[RANKED] = {0}, squares[RANKED] = {0}, scores[RANKED];
    for (long i = 0; i < count; i++) {
        replicate(random, scores);
        for (int j = 0; j < RANKED; j++) sums[j] += scores[j], squares[j] += scores[j] * scores[j];
    }
    gsl_rng_free(random);
    for (int j = 0; j < RANKED; j++) {
        if (asked)
            print_message("mean %.3f, root mean square %.3f\n", sums[j] / (double)count,
                          sqrt(squares[j] / (double)count));
        assert_close(gsl_cdf_ugaussian_P(sums[j] / sqrt((double)count)), 0.5, 0.4995, 0);
        assert_close(gsl_cdf_chisq_P(squares[j], (double)count), 0.5, 0.4995, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_known_scales_the_elbo_is_the_evidence),
        KILN_TEST_ON_COMPILED_DEVICES(crossed_factors_with_few_rows_each),
        cmocka_unit_test(a_small_crossed_factor_on_two_workers),
        KILN_TEST_ON_COMPILED_DEVICES(correlated_slopes_within_a_nesting),
        KILN_TEST_ON_COMPILED_DEVICES(minibatches_of_rows),
        cmocka_unit_test(the_check_tells_a_good_guide_from_a_narrow_one),
        cmocka_unit_test(a_warm_start_keeps_its_gains_when_levels_are_added),
        cmocka_unit_test(a_fit_that_stops_short_blames_its_minibatches),
        cmocka_unit_test(a_fit_that_stops_short_names_what_moves_and_resumes_exactly),
        cmocka_unit_test(data_in_large_units_is_fitted),
        cmocka_unit_test(what_a_model_only_records_nests_nothing),
        cmocka_unit_test(a_model_that_does_not_suit_is_told_why),
        cmocka_unit_test(a_logistic_regression_with_many_groups_is_calibrated),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
