/* Vectors and matrices in whole fits: passes, workers, guides, starting points and checkpoints. */
#include "tests/inference/fitting.h"
#include "tests/ppl/tracing.h"
#include "tests/support/files.h"

#include <kiln/kiln.h>

enum { K = 3, ROWS = 67, STEPS = 4 };

/* ---- Every family, in a plate ---- */

typedef struct latents {
    kiln_tensor scale, vector, shares, positive, cutpoints, lower, covariance, square;
} latents;

static latents sample_latents(void) {
    latents z = {0};
    z.scale = kiln_sample("scale", kiln_log_normal(0, 0.3));
    z.vector = kiln_sample("vector", kiln_zero_sum_normal(1, K));
    z.shares = kiln_sample("shares", kiln_dirichlet(kiln_full(4.0, K)));
    z.positive =
        kiln_sample("positive", kiln_iid(kiln_gamma(9, 3), K), .constraint = kiln_ordered(K));
    z.cutpoints =
        kiln_sample("cutpoints", kiln_iid(kiln_normal(0, 1), K), .constraint = kiln_ordered(K));
    z.lower = kiln_mul(z.scale, kiln_sample("correlation", kiln_lkj_cholesky(K, 4)));
    z.covariance =
        kiln_sample("covariance", kiln_wishart(9, kiln_cast(kiln_on_diagonal(K), KILN_REAL)));
    z.square = kiln_sample("square", kiln_iid(kiln_normal(0, 1), K, K));
    return z;
}

/* All but the last take one pass; the chain's two scans each need a pass before or after them. */
enum { FUSED = 18, FAMILIES = FUSED + 1 };

/* The outcomes are made from x, so that each is in its support and differs between rows. */
static void observe(int family, const char *name, const latents *z, kiln_tensor x) {
    kiln_tensor each = kiln_unsqueeze(x, -1), eta = kiln_mul(each, z->vector);
    kiln_tensor y = kiln_sin(kiln_mul(each, kiln_vector(3, 5, 7))), shares = kiln_softmax(y, -1);
    kiln_tensor counts = kiln_floor(kiln_mul(9, shares)), total = kiln_sum(counts, -1);
    kiln_tensor place = kiln_floor(kiln_mul(K, x)),
                hot = kiln_eq(kiln_unsqueeze(place, -1), kiln_arange(K));
    kiln_tensor outer =
        kiln_add(kiln_mul(kiln_unsqueeze(y, -1), kiln_unsqueeze(y, -2)), kiln_on_diagonal(K));
    const struct {
        kiln_distribution distribution;
        kiln_tensor value;
    } all[FAMILIES] = {
        {kiln_categorical(z->shares), place},
        {kiln_categorical_logits(eta), place},
        {kiln_ordered_logistic(kiln_mul(x, z->scale), z->cutpoints), place},
        {kiln_one_hot_categorical_logits(eta), hot},
        {kiln_multinomial(total, z->shares), counts},
        {kiln_multinomial_logits(total, eta), counts},
        {kiln_dirichlet_multinomial(z->positive, total), counts},
        {kiln_dirichlet(kiln_exp(eta)), shares},
        {kiln_relaxed_bernoulli_logits(z->scale, x), x},
        {kiln_relaxed_one_hot_categorical_logits(z->scale, eta), shares},
        {kiln_multivariate_normal(eta, z->covariance), y},
        {kiln_multivariate_normal(0, kiln_add(outer, z->covariance)), y},
        {kiln_multivariate_normal_cholesky(eta, z->lower), y},
        {kiln_low_rank_multivariate_normal(eta, kiln_slice(z->square, 0, 2, 1), z->positive), y},
        {kiln_multivariate_student_t(kiln_add(z->scale, 2), eta, z->lower), y},
        {kiln_gaussian_random_walk(z->scale, K), y},
        {kiln_zero_sum_normal(z->scale, K), kiln_sub(shares, 1.0 / K)},
        {kiln_wishart(kiln_add(z->scale, K), z->covariance), outer},
        {kiln_discrete_hmm(z->vector, z->square, kiln_normal(z->cutpoints, z->scale), K), y},
    };
    kiln_observe(name, all[family].distribution, all[family].value);
}

static void one_family(void *family) {
    latents z = sample_latents();
    KILN_PLATE("rows", kiln_rows()) observe(*(const int *)family, "y", &z, kiln_input("x"));
}

static void all_families(void *batch) {
    latents z = sample_latents();
    KILN_PLATE("rows", kiln_rows(), .batch = *(const int *)batch) {
        for (int i = 0; i < FAMILIES; i++)
            observe(i, (const char[]){'y', (char)('a' + i), 0}, &z,
                    kiln_subsample(kiln_input("x"), 0));
        kiln_sample("own shares", kiln_dirichlet(z.positive));
        kiln_sample("own factor", kiln_lkj_cholesky(K, z.scale));
    }
}

static kiln_data *rows(int count) {
    double *x = calloc((size_t)count, sizeof *x);
    assert_non_null(x);
    for (int i = 0; i < count; i++) x[i] = (i * 17 % count + 0.5) / count;
    kiln_data *data = with_column(NULL, "x", x, count);
    free(x);
    return data;
}

/* A GPU's plan needs no GPU. */
TEST(a_plate_takes_one_pass) {
    const char *device = *state;
    kiln_data *data = rows(20000);
    int misses = 0;
    for (int family = 0; family < FAMILIES; family++) {
        kiln_description *description =
            MUST(kiln_describe(.model = one_family, .context = &family, .data = data,
                               .device = device, .workers = 1));
        int passes = description->facts->plate_passes;
        if (passes < 1 || passes > (family < FUSED ? 1 : 7)) {
            print_error("family %d takes %d passes\n", family, passes);
            misses++;
        }
        kiln_description_destroy(description);
    }
    kiln_data_destroy(data);
    assert_int_equal(misses, 0);
}

static kiln_svi *fit_all(const kiln_data *data, const int *batch, const char *device, int workers) {
    kiln_svi *fit = MUST(kiln_svi_create(.model = all_families, .context = (void *)batch,
                                         .data = data, .device = device, .workers = workers,
                                         .precision = 64, .auto_guide = "normal", .rate = 0.01));
    assert_ok(kiln_svi_run(fit, STEPS));
    assert_string_equal(kiln_svi_facts_of(fit)->sharded_plate, "rows");
    return fit;
}

static void compare_workers(const char *device, int batch) {
    kiln_data *data = rows(ROWS);
    kiln_svi *one = fit_all(data, &batch, "reference", 1),
             *three = fit_all(data, &batch, device, 3);
    assert_same_losses(three, one, 1e-11);
    assert_same_values(MUST(kiln_svi_parameters(three)), MUST(kiln_svi_parameters(one)), 1e-8);
    kiln_svi_destroy(one);
    kiln_svi_destroy(three);
    kiln_data_destroy(data);
}

/* The C compiler takes a quarter of a minute over this model, so it waits to be asked. */
TEST(workers_do_not_change_the_answer) {
    const kiln_test_device *on = kiln_test_device_of(state);
    if (on == &kiln_test_cpu && !getenv("KILN_TEST_ALL")) skip();
    compare_workers(on->name, 0);
}

TEST(nor_that_of_a_minibatch) { compare_workers(kiln_test_device_of(state)->name, 20); }

/* ---- Every constraint ---- */

MODEL(constrained) {
    kiln_sample("ordered", kiln_iid(kiln_uniform(-1, 3), 2), .constraint = kiln_ordered(2));
    kiln_sample("zero_sum", kiln_zero_sum_normal(2, 2));
    kiln_sample("shares", kiln_dirichlet(kiln_vector(2, 3)));
    kiln_sample("correlation", kiln_lkj_cholesky(2, 3));
    kiln_sample("factor", kiln_iid(kiln_normal(0, 1), 2, 2), .constraint = kiln_lower_cholesky(2));
    KILN_PLATE("groups", 1)
        kiln_sample("definite",
                    kiln_wishart_cholesky(5, kiln_cast(kiln_on_diagonal(2), KILN_REAL)));
    kiln_param("parameter", kiln_reshape(kiln_vector(4, 1, 1, 2), 2, 2),
               .constraint = kiln_positive_definite(2));
}

static kiln_data *a_point(double corner) {
    kiln_data *point = with_column(NULL, "ordered", (const double[]){0, 2}, 2);
    with_column(point, "zero_sum", (const double[]){1, -1}, 2);
    with_column(point, "shares", (const double[]){0.25, 0.75}, 2);
    assert_ok(
        kiln_data_add(point, "correlation", KILN_F64, ((const double[]){1, 0, 0.6, 0.8}), 2, 2));
    assert_ok(kiln_data_add(point, "factor", KILN_F64, ((const double[]){1, 0, -1, 2}), 2, 2));
    assert_ok(
        kiln_data_add(point, "definite", KILN_F64, ((const double[]){2, 1, 1, corner}), 1, 2, 2));
    return point;
}

TEST(logp_takes_constrained_values) {
    kiln_data *point = a_point(3);
    double log_prob = 0;
    kiln_values *gradient =
        MUST(kiln_logp(&log_prob, .model = constrained, .at = point, .device = "reference"));
    double wishart = log(5) - 2.5 - 5 * M_LN2 - 0.5 * log(M_PI) - lgamma(2.5) - lgamma(2);
    double normals = 5 * LOG_PHI_0 - 3 - 0.25 - M_LN2;
    assert_close(log_prob,
                 -2 * log(4) + log(12 * 0.25 * 0.5625) + log(15.0 / 16 * pow(0.8, 4)) + normals +
                     wishart,
                 1e-12, 0);
    assert_close(elements_of(gradient, "shares")[1], 2 / 0.75, 1e-12, 0);
    assert_close(elements_of(gradient, "correlation")[3], 4 / 0.8, 1e-12, 0);
    assert_close(elements_of(gradient, "definite")[1], -0.2, 1e-12, 0);
    kiln_values_destroy(gradient);
    kiln_data_destroy(point);
}

TEST(each_guide_starts_where_it_is_told_and_resumes) {
    const char *guides[] = {"auto", "normal", "full-rank", "low-rank", "flow", "map"};
    kiln_data *point = a_point(3);
    char *folder = kiln_temp_dir_create(), path[4096];
    snprintf(path, sizeof path, "%s/fit.safetensors", folder);
    for (int i = 0; i < COUNT(guides); i++) {
        kiln_svi *fit =
            MUST(kiln_svi_create(.model = constrained, .init = point, .auto_guide = guides[i],
                                 .rate = 0.01, .device = "reference"));
        kiln_draws *draws = MUST(kiln_svi_draws(fit, 200));
        /* The guides start with a spread of 0.1 or less in each free number. */
        assert_close(summary_of(draws, "ordered", 1).mean, 2, 0.05, 0);
        assert_close(summary_of(draws, "zero_sum", 1).mean, -1, 0.05, 0);
        assert_close(summary_of(draws, "correlation", 2).mean, 0.6, 0.05, 0);
        assert_close(summary_of(draws, "factor", 2).mean, -1, 0.05, 0);
        assert_close(summary_of(draws, "definite", 1).mean, 1, 0.1, 0);
        kiln_draws_destroy(draws);

        assert_ok(kiln_svi_run(fit, STEPS));
        assert_ok(kiln_svi_save(fit, path));
        kiln_svi *resumed = MUST(kiln_svi_load(path, .model = constrained, .device = "reference"));
        assert_ok(kiln_svi_run(fit, STEPS));
        assert_ok(kiln_svi_run(resumed, STEPS));
        assert_same_losses(resumed, fit, 0);
        kiln_values *parameters = MUST(kiln_svi_parameters(resumed));
        assert_close(elements_of(parameters, "parameter")[1], 1, 1e-6, 0);
        kiln_values_destroy(parameters);
        kiln_svi_destroy(resumed);
        kiln_svi_destroy(fit);
    }
    kiln_temp_dir_destroy(folder);
    kiln_data_destroy(point);
}

TEST(a_start_outside_the_set_is_refused) {
    kiln_data *point = a_point(0.25);
    assert_null(kiln_svi_create(.model = constrained, .init = point, .device = "reference"));
    assert_error_contains(
        "the starting value of 'definite'[0] must be part of a symmetric, positive definite");
    kiln_data_destroy(point);
}

/* ---- Handwritten guides, for a posterior that is Dirichlet(5, 2, 9) ---- */

MODEL(counted) {
    kiln_tensor shares = kiln_sample("shares", kiln_dirichlet(kiln_vector(1, 2, 3)));
    kiln_observe("counts", kiln_multinomial(10, shares), kiln_vector(4, 0, 6));
}

MODEL(conjugate_guide) {
    kiln_sample("shares", kiln_dirichlet(kiln_param("fitted", kiln_full(1, K),
                                                    .constraint = kiln_positive())));
}

MODEL(point_guide) {
    kiln_tensor point = kiln_param("fitted", kiln_full(1.0 / K, K), .constraint = kiln_simplex(K));
    kiln_sample("shares", kiln_to_event(kiln_delta(point), 1));
}

static void assert_fitted(kiln_model guide, const double *expected, double relative) {
    kiln_svi *fit = MUST(kiln_svi_create(.model = counted, .guide = guide, .device = "reference"));
    assert_ok(kiln_svi_converge(fit));
    kiln_values *parameters = MUST(kiln_svi_parameters(fit));
    for (int i = 0; i < K; i++)
        assert_close(elements_of(parameters, "fitted")[i], expected[i], 0, relative);
    kiln_values_destroy(parameters);
    kiln_svi_destroy(fit);
}

TEST(a_dirichlet_guide_finds_the_posterior_and_a_delta_its_mode) {
    assert_fitted(conjugate_guide, (const double[]){5, 2, 9}, 0.05);
    assert_fitted(point_guide, (const double[]){4.0 / 13, 1.0 / 13, 8.0 / 13}, 0.01);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        {"a_plate_takes_one_pass on cpu", a_plate_takes_one_pass, .initial_state = "cpu"},
        {"a_plate_takes_one_pass on cuda", a_plate_takes_one_pass, .initial_state = "cuda"},
        KILN_TEST_ON_EACH_DEVICE(workers_do_not_change_the_answer),
        KILN_TEST_ON(nor_that_of_a_minibatch, reference),
        KILN_TEST_ON(nor_that_of_a_minibatch, cuda),
        cmocka_unit_test(logp_takes_constrained_values),
        cmocka_unit_test(each_guide_starts_where_it_is_told_and_resumes),
        cmocka_unit_test(a_start_outside_the_set_is_refused),
        cmocka_unit_test(a_dirichlet_guide_finds_the_posterior_and_a_delta_its_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
