/* Where the default starts, how it ends, and starts from an earlier fit. */
#include "tests/inference/resuming.h"

#include <gsl/gsl_statistics_double.h>
#include <kiln/combinators.h>
#include <kiln/multivariate.h>

#define create(...) kiln_svi_create(.device = "reference", __VA_ARGS__)

static double element_of(kiln_svi *fit, const char *name, int element) {
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    double value = elements_of(found, name)[element];
    kiln_values_destroy(found);
    return value;
}

/* ---- The search ---- */

static void far_ridge(void *context) {
    (void)context;
    kiln_tensor a = kiln_sample("a", kiln_normal(1e6, 1e4));
    kiln_sample("b", kiln_normal(kiln_mul(1e-8, a), 1e-8));
}

static void a_normal_posterior_is_found_before_the_first_step(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(.model = far_ridge, .plain_start = true));
    assert_close(element_of(fit, "auto.loc", 0), 0, 0, 0);
    kiln_svi_destroy(fit);
    fit = MUST(create(.model = far_ridge, .rate = 0.1));
    assert_close(element_of(fit, "auto.loc", 0), 0, 0, 0);
    kiln_svi_destroy(fit);
    kiln_data *init = with_number(with_number(NULL, "a", 1), "b", 1);
    fit = MUST(create(.model = far_ridge, .init = init));
    double elbo = 0;
    assert_ok(kiln_svi_elbo(fit, 100, &elbo, NULL));
    assert_close(elbo, 0, 1e-4, 0);
    assert_int_equal(kiln_svi_steps(fit), 0);
    kiln_svi_destroy(fit);
    kiln_data_destroy(init);
}

enum { GROUPS = 150 };

/* With one row in each group, the joint density has no mode: it grows as tau goes to 0. */
static void centred(void *context) {
    (void)context;
    kiln_tensor mu = kiln_sample("mu", kiln_flat(kiln_real()));
    kiln_tensor tau = kiln_sample("tau", kiln_flat(kiln_positive()));
    KILN_PLATE("groups", GROUPS) {
        kiln_observe("y", kiln_normal(kiln_sample("level", kiln_normal(mu, tau)), 100),
                     kiln_input("y"));
    }
}

static void a_centred_hierarchy_does_not_collapse(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    double y[GROUPS];
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int i = 0; i < GROUPS; i++) y[i] = 5000 + gsl_ran_gaussian(random, 140);
    gsl_rng_free(random);
    double tau = sqrt(gsl_stats_variance(y, 1, GROUPS) - 100 * 100);
    kiln_data *data = with_column(NULL, "y", y, GROUPS);
    kiln_svi *fits[2];
    for (int i = 0; i < 2; i++) {
        fits[i] = MUST(kiln_svi_create(.model = centred, .data = data, .device = device,
                                       .workers = 1 + 2 * i));
        assert_close(element_of(fits[i], "auto.loc", 0), gsl_stats_mean(y, 1, GROUPS), 1, 0);
        assert_close(exp(element_of(fits[i], "auto.loc", 1)), tau, 0, 0.03);
    }
    assert_same_values(MUST(kiln_svi_parameters(fits[0])), MUST(kiln_svi_parameters(fits[1])), 0);
    for (int i = 0; i < 2; i++) kiln_svi_destroy(fits[i]);
    kiln_data_destroy(data);
}

static void a_point_guide_is_told_that_there_is_no_mode(void **state) {
    (void)state;
    double y[GROUPS];
    for (int i = 0; i < GROUPS; i++) y[i] = 5000 + i % 3;
    kiln_data *data = with_column(NULL, "y", y, GROUPS),
              *init = with_column(NULL, "level", y, GROUPS);
    with_number(with_number(init, "mu", 5000), "tau", 1);
    assert_null(create(.model = centred, .data = data, .init = init, .auto_guide = "map"));
    assert_error_contains("with --guide map,level=normal");
    kiln_data_destroy(init);
    kiln_data_destroy(data);
}

static void many_counts(void *context) {
    (void)context;
    kiln_tensor rate = kiln_sample("rate", kiln_exponential(1));
    KILN_PLATE("rows", 3000000) {
        kiln_observe("y", kiln_poisson(rate), kiln_mod(kiln_plate_index("rows"), kiln_integer(5)));
        kiln_tensor shift = kiln_mul(1e-9, kiln_plate_index("rows"));
        kiln_factor("costly", kiln_mul(1e-12, kiln_exp(kiln_mul(shift, kiln_log(rate)))));
    }
}

/* The rate's posterior is Gamma(6,000,001, 3,000,001), to which the factor makes no difference. */
static void a_large_model_is_searched_by_all_workers(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_svi *fit = MUST(kiln_svi_create(.model = many_counts, .device = device, .workers = 3));
    double sd = 1 / sqrt(6e6);
    assert_close(element_of(fit, "auto.loc", 0), log(2), 0.1 * sd, 0);
    assert_close(element_of(fit, "auto.scale", 0), sd, 0, 0.05);
    kiln_svi_destroy(fit);
}

static void undefined_at_zero(void *context) {
    (void)context;
    kiln_tensor x = kiln_sample("x", kiln_normal(0, 10));
    kiln_observe("y", kiln_normal(kiln_log(kiln_sub(x, 1)), 0.01), 2);
}

static void a_start_that_is_not_finite_is_retried(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(.model = undefined_at_zero));
    assert_ok(kiln_svi_run(fit, 10));
    assert_close(element_of(fit, "auto.loc", 0), 1 + exp(2), 0.1, 0);
    kiln_svi_destroy(fit);
}

/* The mode near the origin is the higher, but holds a hundredth of the mass. */
static void spike_and_hill(void *context) {
    (void)context;
    kiln_tensor x = kiln_sample("x", kiln_normal(0, 30));
    kiln_factor("modes",
                kiln_logaddexp(kiln_add(log(0.01), kiln_log_prob(kiln_normal(0.001, 0.001), x)),
                               kiln_log_prob(kiln_normal(20, 1), x)));
}

static void the_mode_with_more_mass_wins_unless_one_is_given(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(.model = spike_and_hill));
    assert_close(element_of(fit, "auto.loc", 0), 20, 0.1, 0);
    assert_null(kiln_svi_warning(fit, 0));
    kiln_svi_destroy(fit);
    kiln_data *init = with_number(NULL, "x", 0.002);
    fit = MUST(create(.model = spike_and_hill, .init = init));
    assert_close(element_of(fit, "auto.loc", 0), 0.001, 1e-4, 0);
    kiln_svi_destroy(fit);
    kiln_data_destroy(init);
}

static void two_clusters(void *context) {
    (void)context;
    kiln_tensor loc = kiln_sample("loc", kiln_iid(kiln_normal(0, 1000), 2));
    KILN_PLATE("rows", 6) {
        kiln_tensor z = kiln_sample("z", kiln_bernoulli(0.5));
        kiln_observe("y", kiln_normal(kiln_where(z, kiln_at(loc, 0), kiln_at(loc, 1)), 10),
                     kiln_vector(495, 500, 505, 690, 700, 710));
    }
}

static void a_mixtures_symmetry_is_broken(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 3; seed++) {
        kiln_svi *fit = MUST(create(.model = two_clusters, .seed = seed));
        double a = element_of(fit, "auto.loc", 0), b = element_of(fit, "auto.loc", 1);
        assert_close(fmin(a, b), 500, 0.1, 0);
        assert_close(fmax(a, b), 700, 0.1, 0);
        const char *warning = kiln_svi_warning(fit, 0); /* if a start found the other labelling */
        if (warning || seed == 1) assert_contains(MUST(warning), "in 'loc' can be swapped");
        assert_null(kiln_svi_warning(fit, 1));
        kiln_svi_destroy(fit);
    }
}

static void either_root(void *context) {
    (void)context;
    kiln_observe("y", kiln_normal(kiln_square(kiln_sample("x", kiln_normal(0.5, 3))), 1), 16);
}

static void a_mode_of_similar_mass_gets_a_warning(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(.model = either_root));
    assert_contains(MUST(kiln_svi_warning(fit, 0)), "several modes: one with roughly 156% of");
    assert_contains(kiln_svi_warning(fit, 0), "far off in 'x'");
    kiln_svi_destroy(fit);
}

static void opposite_roots(void *context) {
    (void)context;
    kiln_tensor a = kiln_sample("a", kiln_normal(0, 3)), b = kiln_sample("b", kiln_normal(0, 3));
    kiln_observe("square", kiln_normal(kiln_square(a), 0.1), 4.0);
    kiln_observe("sum", kiln_normal(kiln_add(a, b), 0.1), 0.0);
}

/* The modes (2, -2) and (-2, 2) look like a mixture's, but the choice between them matters. */
static void swapped_values_need_not_be_harmless(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(.model = opposite_roots));
    assert_contains(MUST(kiln_svi_warning(fit, 0)), "several modes");
    kiln_svi_destroy(fit);
}

static void with_minor_mode(void *context) {
    const double *share = context;
    kiln_sample("x", kiln_mixture(kiln_categorical(kiln_vector(1 - *share, *share)),
                                  kiln_normal(kiln_vector(-1, 1), 0.05)));
}

/* A share of 0.02 at 40 deviations makes the sd six times as large, and one of 0.00001 adds under
 * 1%. */
static void a_minor_mode_gets_a_warning_if_it_would_widen_the_posterior(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(.model = with_minor_mode, .context = &(double){0.02}));
    assert_contains(MUST(kiln_svi_warning(fit, 0)), "roughly 2% of");
    kiln_svi_destroy(fit);
    fit = MUST(create(.model = with_minor_mode, .context = &(double){1e-5}));
    assert_null(kiln_svi_warning(fit, 0));
    kiln_svi_destroy(fit);
}

/* ---- Precision ---- */

static void timestamp(void *context) {
    (void)context;
    kiln_sample("t", kiln_normal(1.7e9, 10));
}

static void a_posterior_too_narrow_for_float32_gets_float64(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_svi *fit = MUST(kiln_svi_create(.model = timestamp, .device = device));
    assert_int_equal(kiln_svi_facts_of(fit)->precision, 64);
    assert_ok(kiln_svi_converge(fit));
    assert_close(element_of(fit, "auto.loc", 0), 1.7e9, 0.5, 0);
    assert_close(element_of(fit, "auto.scale", 0), 10, 0.5, 0);
    kiln_svi_destroy(fit);
    fit = MUST(kiln_svi_create(.model = timestamp, .device = device, .precision = 32));
    assert_contains(MUST(kiln_svi_warning(fit, 0)), "'t' is too narrow for float32");
    kiln_svi_destroy(fit);
}

/* From the sixth step on, an intermediate value is beyond float32. */
static void growing(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 1));
    kiln_tensor large = kiln_exp(kiln_add(m, kiln_where(kiln_lt(kiln_step(), 5), 0.0, 100.0)));
    kiln_factor("one", kiln_div(large, kiln_add(large, 2)));
}

static void a_step_beyond_float32_goes_on_in_float64(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_svi *fit = MUST(kiln_svi_create(.model = growing, .device = device, .plain_start = true));
    assert_ok(kiln_svi_run(fit, 5));
    assert_int_equal(kiln_svi_facts_of(fit)->precision, 32);
    assert_ok(kiln_svi_save(fit, "narrow"));
    kiln_svi *resumed = MUST(kiln_svi_load("narrow", .model = growing, .device = device));
    kiln_svi *strict =
        MUST(kiln_svi_load("narrow", .model = growing, .device = device, .precision = 32));
    assert_ok(kiln_svi_run(fit, 5));
    assert_ok(kiln_svi_run(resumed, 5));
    assert_int_equal(kiln_svi_facts_of(fit)->precision, 64);
    assert_int_equal(kiln_svi_steps(fit), 10);
    assert_same_losses(resumed, fit, 0);
    assert_int_equal(kiln_svi_run(strict, 5), KILN_FAILED);
    assert_error_contains("overflows float32");
    kiln_svi_destroy(strict);
    kiln_svi_destroy(resumed);
    kiln_svi_destroy(fit);
}

/* ---- Averages ---- */

/* A minibatch's gradient has 30 times the noise of the draws. The bounds are what the stopping rule
 * tolerates, and the iterate's own jitter is several times as large. */
static void minibatches_give_the_posteriors_mean_and_spread(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    enum { ROWS = 40000 };
    static double y[ROWS];
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int i = 0; i < ROWS; i++) y[i] = 3 + gsl_ran_gaussian(random, 1);
    gsl_rng_free(random);
    int batch = 40;
    kiln_data *data = with_column(NULL, "y", y, ROWS);
    kiln_svi *fit = MUST(kiln_svi_create(.model = mean_model, .context = &batch, .data = data,
                                         .device = device, .plain_start = true));
    assert_ok(kiln_svi_converge(fit));
    double sd = 1 / sqrt(ROWS + 1);
    assert_close(element_of(fit, "auto.loc", 0), gsl_stats_mean(y, 1, ROWS) * ROWS / (ROWS + 1),
                 0.15 * sd, 0);
    assert_close(element_of(fit, "auto.scale", 0), sd, 0, 0.05);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* The guide follows the mean exactly, so the loss stays level. */
static void wandering(void *context) {
    (void)context;
    kiln_sample("m", kiln_normal(kiln_mul(2e-4, kiln_step()), 1));
}

static void a_drifting_guide_has_not_converged(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(.model = wandering, .max_steps = 12000));
    assert_int_equal(kiln_svi_converge(fit), KILN_NOT_CONVERGED);
    kiln_svi_destroy(fit);
}

static void an_average_resumes_in_either_half(void **state) {
    (void)state;
    kiln_svi *whole = MUST(create(.model = spike_and_hill));
    assert_ok(kiln_svi_converge(whole));
    assert_ok(kiln_svi_save(whole, "whole"));
    kiln_svi *fit = MUST(create(.model = spike_and_hill));
    for (int left = 3000; left > 0; left -= 2000) {
        assert_ok(kiln_svi_run(fit, kiln_svi_steps(whole) - left - kiln_svi_steps(fit)));
        assert_ok(kiln_svi_save(fit, "part"));
        kiln_svi_destroy(fit);
        fit = MUST(kiln_svi_load("part", .model = spike_and_hill, .device = "reference"));
    }
    assert_ok(kiln_svi_converge(fit));
    assert_ok(kiln_svi_save(fit, "parts"));
    assert_true(same_bytes("parts", "whole"));
    kiln_svi_destroy(fit);
    kiln_svi_destroy(whole);
}

/* ---- Warm starts ---- */

static void towns(void *extra) {
    kiln_tensor sd = kiln_param("sd", 1.0, .constraint = kiln_positive()), level = {0};
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 10));
    if (extra) kiln_sample("extra", kiln_normal(0, 1));
    KILN_PLATE("town", kiln_levels("town")) {
        level = kiln_sample("level", kiln_normal(mu, 3));
    }
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(kiln_take(level, kiln_codes("town"), 0), sd),
                     kiln_input("y"));
    }
}

static void a_warm_start_copies_what_two_fits_share(void **state) {
    (void)state;
    kiln_data *old = MUST(files_read_data("old.csv", "town,y\nElm,2\nOak,7\nElm,3\nOak,9\n"));
    kiln_data *grown = MUST(files_read_data("new.csv", "town,y\nElm,2\nAsh,1\nOak,7\n"));
    kiln_svi *first = MUST(create(.model = towns, .data = old));
    assert_ok(kiln_svi_run(first, 20));
    assert_ok(kiln_svi_save(first, "earlier/fit.safetensors"));

    kiln_svi *fit =
        MUST(create(.model = towns, .data = old, .warm_start = "earlier", .optimizer = "sgd"));
    assert_int_equal(kiln_svi_steps(fit), 0);
    assert_null(kiln_svi_warning(fit, 0));
    assert_same_values(MUST(kiln_svi_parameters(fit)), MUST(kiln_svi_parameters(first)), 0);
    kiln_svi_destroy(fit);

    fit = MUST(create(.model = towns, .context = "", .data = grown, .auto_guide = "normal",
                      .warm_start = "earlier/fit.safetensors"));
    assert_contains(MUST(kiln_svi_warning(fit, 0)), "start afresh: 'extra'");
    assert_close(element_of(fit, "auto.level.loc", 0), 0, 0, 0);
    for (int town = 0; town < 2; town++) {
        assert_close(element_of(fit, "auto.level.loc", town + 1),
                     element_of(first, "auto.loc", town), 0, 0);
        assert_close(element_of(fit, "auto.level.scale", town + 1),
                     element_of(first, "auto.scale", town), 0, 0);
    }
    assert_close(element_of(fit, "auto.mu.loc", 0), element_of(first, "auto.loc", 2), 0, 0);
    assert_close(element_of(fit, "sd", 0), element_of(first, "sd", 0), 0, 0);
    assert_ok(kiln_svi_run(fit, 1));
    kiln_svi_destroy(fit);

    assert_null(create(.model = timestamp, .warm_start = "earlier"));
    assert_error_contains("none of this fit's latents or parameters");
    assert_null(create(.model = timestamp, .warm_start = "absent"));
    assert_error_contains("cannot open absent");
    kiln_svi_destroy(first);
    kiln_data_destroy(grown);
    kiln_data_destroy(old);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_normal_posterior_is_found_before_the_first_step),
        KILN_TEST_ON_COMPILED_DEVICES(a_centred_hierarchy_does_not_collapse),
        cmocka_unit_test(a_point_guide_is_told_that_there_is_no_mode),
        KILN_TEST_ON_COMPILED_DEVICES(a_large_model_is_searched_by_all_workers),
        cmocka_unit_test(a_start_that_is_not_finite_is_retried),
        cmocka_unit_test(the_mode_with_more_mass_wins_unless_one_is_given),
        cmocka_unit_test(a_mixtures_symmetry_is_broken),
        cmocka_unit_test(a_mode_of_similar_mass_gets_a_warning),
        cmocka_unit_test(swapped_values_need_not_be_harmless),
        cmocka_unit_test(a_minor_mode_gets_a_warning_if_it_would_widen_the_posterior),
        KILN_TEST_ON_COMPILED_DEVICES(a_posterior_too_narrow_for_float32_gets_float64),
        KILN_TEST_ON_COMPILED_DEVICES(a_step_beyond_float32_goes_on_in_float64),
        KILN_TEST_ON_COMPILED_DEVICES(minibatches_give_the_posteriors_mean_and_spread),
        cmocka_unit_test(a_drifting_guide_has_not_converged),
        cmocka_unit_test(an_average_resumes_in_either_half),
        cmocka_unit_test(a_warm_start_copies_what_two_fits_share)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
