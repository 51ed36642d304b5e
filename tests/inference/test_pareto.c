/* Pareto k and LOO against ArviZ, and what the check of a guide makes of good and bad ones. */
#include "tests/inference/arviz_values.h"
#include "tests/inference/predicting.h"

#include "inference/predict/posterior.h"

#include <sys/stat.h>

static double logistic(int i, int stream) {
    double u = fmod((i + 1) * (sqrt(5) - 1) / 2 + stream * sqrt(2), 1);
    return log(u / (1 - u));
}

static void k_matches_arviz(void **state) {
    (void)state;
    static double ratios[4000];
    double k = 0;
    for (size_t row = 0; row < sizeof arviz_tails / sizeof *arviz_tails; row++) {
        const double *known = arviz_tails[row];
        for (int i = 0; i < known[0]; i++) ratios[i] = known[1] * logistic(i, 0);
        assert_ok(kiln_pareto_k(ratios, (int64_t)known[0], &k));
        assert_close(k, known[2], 1e-9, 1e-9);
    }
    assert_int_equal(kiln_pareto_k(ratios, 24, &k), KILN_FAILED);
    assert_error_contains("at least 25 draws");
    ratios[3] = NAN;
    assert_int_equal(kiln_pareto_k(ratios, 100, &k), KILN_FAILED);
    assert_error_contains("log ratio 3 is nan");
}

static void normal_rows(void *context) {
    kiln_tensor mean = kiln_sample("mean", kiln_normal(0, 1));
    kiln_tensor sd = kiln_sample("sd", kiln_half_normal(1));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(mean, sd), kiln_input("y"),
                     .missing = context ? 0 : KILN_SKIP);
    }
}

/* The script's draws as two chains, and its observations with a missing one after them. */
static kiln_data *write_chains(void) {
    mkdir("chains", 0700);
    for (int chain = 0; chain < 2; chain++) {
        FILE *file = fopen(chain ? "chains/draws-2.csv" : "chains/draws-1.csv", "w");
        assert_non_null(file);
        fputs("mean,sd\n", file);
        for (int i = 500 * chain; i < 500 * (chain + 1); i++)
            fprintf(file, "%.17g,%.17g\n", 0.3 * logistic(i, 1), exp(0.1 * logistic(i, 2)));
        fclose(file);
    }
    double y[7] = {[6] = NAN};
    memcpy(y, arviz_y, sizeof arviz_y);
    kiln_data *data = kiln_data_create();
    assert_ok(kiln_data_add(data, "y", KILN_F64, y, 7));
    return data;
}

static double at(const kiln_values *values, const char *name, int element) {
    return kiln_values_find(values, name)->elements[element];
}

static void loo_matches_arviz(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = write_chains();
    kiln_predict_options options =
        KILN_PREDICT_OPTIONS_(.model = normal_rows, .data = data, .fit = "chains", .device = device,
                              .precision = 64, .workers = 3);
    for (int64_t budget = 200; budget <= 20000; budget *= 100) { /* several passes, then one */
        kiln_values *loo = kiln_loo_within(&options, budget);
        if (!loo) fail_msg("%s", kiln_error());
        for (int i = 0; i < 6; i++) {
            assert_close(at(loo, "elpd_loo/y", i), arviz_elpd[i], 1e-9, 0);
            assert_close(at(loo, "pareto_k/y", i), arviz_k[i], 1e-9, 0);
        }
        assert_close(at(loo, "elpd_loo", 0), arviz_total.elpd_loo, 1e-9, 0);
        assert_close(at(loo, "se", 0), arviz_total.se, 1e-9, 0);
        assert_close(at(loo, "p_loo", 0), arviz_total.p_loo, 1e-9, 0);
        assert_close(at(loo, "observations", 0), 6, 0, 0);
        assert_contains(kiln_values_warning(loo, 1),
                        "above 0.67 for 6 of 6 observations, and 5.93 for y[5]");
        kiln_values_destroy(loo);
    }
    kiln_draws *table = succeeded(kiln_log_likelihood_with(&options));
    double sd = exp(0.1 * logistic(777, 2)), z = (arviz_y[2] - 0.3 * logistic(777, 1)) / sd;
    assert_close(kiln_draws_find(table, "y")->draws[777 * 7 + 2],
                 -z * z / 2 - log(sd * sqrt(2 * M_PI)), 1e-12, 0);
    kiln_draws_destroy(table);
    kiln_data_destroy(data);
}

static void loo_refuses_what_it_cannot_score(void **state) {
    (void)state;
    kiln_data *data = write_chains();
    assert_null(kiln_loo(.model = normal_rows, .data = data, .fit = "chains", .context = data,
                         .device = "reference"));
    assert_error_contains("missing");
    assert_null(kiln_loo(.model = normal_rows, .data = data, .fit = "chains", .draws = 2000));
    assert_error_contains("2000 are asked for and chains holds 1000");
    assert_null(kiln_loo(.model = normal_rows, .data = data));
    assert_error_contains("there is no posterior");
    train(normal_rows, NULL, "y\n1\n2\n", 0);
    assert_null(kiln_loo(.model = normal_rows, .data = data, .fit = "fit"));
    assert_error_contains("LOO needs the training data, but 'y' has changed");
    kiln_data_destroy(data);
}

/* The posterior of each z is N(0, 1), and the guide's is N(loc, scale). */
typedef struct pair {
    double loc, scale;
    int64_t size, batch;
} pair;

static void standard(void *context) {
    const pair *p = context;
    KILN_PLATE("cells", p->size, .batch = p->batch) {
        kiln_sample("z", kiln_normal(0, 1));
    }
}

static void fixed_guide(void *context) {
    const pair *p = context;
    KILN_PLATE("cells", p->size, .batch = p->batch) {
        kiln_sample("z", kiln_normal(kiln_param("loc", kiln_full(p->loc, p->size)), p->scale));
    }
}

static kiln_values *checked(pair p, const char *device, int workers, int64_t count) {
    kiln_svi *fit = kiln_svi_create(.model = standard, .guide = fixed_guide, .context = &p,
                                    .device = device, .workers = workers);
    kiln_values *result = kiln_svi_check(fit, count);
    if (!result) fail_msg("%s", kiln_error());
    kiln_svi_destroy(fit);
    return result;
}

static void warns_of_bad_guides_alone(void **state) {
    (void)state;
    const struct {
        pair guide;
        int64_t count;
        const char *warning;
    } cases[] = {
        {{0, 1, 2, 0}, 0, NULL},
        {{0.2, 1.2, 2, 0}, 0, NULL},
        {{0, 0.2, 3, 0}, 0, "the guide misses part of the posterior"},
        {{1.1, 1.1, 1, 0}, 0, "move the mean of z[0] by 1.0 sd"},
        {{0.2, 1, 1000, 10}, 200, "Over 1000 latents even small errors add up"},
        {{0, 1, 1000000, 10}, 0, "the guide is unchecked"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        kiln_values *result = checked(cases[i].guide, "reference", 1, cases[i].count);
        const char *warning = kiln_values_warning(result, 0);
        assert_contains(warning ? warning : "none", cases[i].warning ? cases[i].warning : "none");
        kiln_values_destroy(result);
    }
}

/* The posterior is Gamma(5, 21), whose logarithm has a heavier tail than any normal guide. */
static void waiting_times(void *context) {
    (void)context;
    kiln_tensor rate = kiln_sample("rate", kiln_exponential(1));
    kiln_observe("y", kiln_exponential(rate), kiln_vector(2, 4, 6, 8));
}

static void a_large_k_of_nearly_equal_weights_passes(void **state) {
    (void)state;
    kiln_svi *fit = kiln_svi_create(.model = waiting_times, .device = "reference");
    assert_ok(kiln_svi_converge(fit));
    kiln_values *result = kiln_svi_check(fit, 0);
    assert_true(at(result, "pareto_k", 0) > 0.7 && at(result, "moved", 0) < 0.1);
    assert_null(kiln_values_warning(result, 0));
    kiln_values_destroy(result);
    kiln_svi_destroy(fit);
}

/* With scale 1 a log ratio is N(-d/2, d), for d = size * loc^2, over all rows. */
static void ratios_cover_all_rows_on_any_workers(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    pair p = {0.5, 1, 8, 3};
    kiln_values *one = checked(p, "reference", 1, 1000), *three = checked(p, device, 3, 1000);
    const double *a = kiln_values_find(one, "log_ratios")->elements;
    const double *b = kiln_values_find(three, "log_ratios")->elements;
    double mean = 0, k = 0;
    for (int i = 0; i < 1000; i++) {
        assert_close(b[i], a[i], 1e-4, 0);
        mean += a[i] / 1000;
    }
    assert_close(mean, -1, 4 * sqrt(2.0 / 1000), 0);
    assert_ok(kiln_pareto_k(b, 1000, &k));
    assert_close(kiln_values_find(three, "pareto_k")->elements[0], k, 0, 0);
    kiln_values_destroy(one);
    kiln_values_destroy(three);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(k_matches_arviz),
        KILN_TEST_ON_EACH_DEVICE(loo_matches_arviz),
        cmocka_unit_test(loo_refuses_what_it_cannot_score),
        cmocka_unit_test(a_large_k_of_nearly_equal_weights_passes),
        cmocka_unit_test(warns_of_bad_guides_alone),
        KILN_TEST_ON_EACH_DEVICE(ratios_cover_all_rows_on_any_workers),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
