/* Each family of automatic guide, and lists that mix them. */
#include "tests/inference/resuming.h"

#include "inference/runtime/job.h"
#include "inference/svi/fit.h"
#include "inference/svi/guides/autoguide.h"
#include "inference/svi/guides/block.h"
#include "inference/svi/objectives/elbo.h"

#include <gsl/gsl_statistics_double.h>
#include <kiln/multivariate.h>

#define create(...) kiln_svi_create(.device = "reference", __VA_ARGS__)

static const double errors = 4.5;

/* ---- Workers and checkpoints ---- */

static void six_sites(void *context) {
    (void)context;
    kiln_tensor a = kiln_sample("a", kiln_iid(kiln_normal(0, 1), 2));
    kiln_tensor b = kiln_sample("b", kiln_iid(kiln_normal(0, 1), 3));
    kiln_tensor c = kiln_sample("c", kiln_iid(kiln_gamma(3, 2), 2));
    kiln_tensor d = kiln_sample("d", kiln_iid(kiln_normal(0, 1), 2));
    kiln_tensor sd = kiln_sample("e", kiln_gamma(4, 4));
    kiln_tensor mean = kiln_add(kiln_sum(kiln_mul(a, c), 0), kiln_sum(b, 0), kiln_at(d, 0));
    KILN_PLATE("rows", kiln_rows(), .batch = 3) {
        kiln_tensor z = kiln_sample("z", kiln_normal(0, 0.3));
        kiln_observe("y", kiln_normal(kiln_add(mean, z), sd), kiln_subsample(kiln_input("y"), 0));
    }
}

/* With every start given, the search makes a single descent, which the interpreter can afford. */
static void assert_guide_shards_and_resumes(const char *guide, const char *device, double rate) {
    static const double ones[] = {1, 1.1, 0.9, 1, 1};
    kiln_data *data = one_to_five(), *init = with_number(NULL, "e", 1);
    for (const char *name = "abcdz"; *name; name++)
        with_column(init, (char[]){*name, 0}, ones, *name == 'z' ? 5 : *name == 'b' ? 3 : 2);
    assert_shards_and_resumes(KILN_SVI_OPTIONS_(.model = six_sites, .data = data, .init = init,
                                                .auto_guide = guide, .rate = rate),
                              device);
    kiln_data_destroy(init);
    kiln_data_destroy(data);
}

static void every_guide_shards_and_resumes(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    static const char *const guides[] = {"normal", "full-rank", "low-rank",
                                         "flow",   "laplace",   "map"};
    for (size_t i = 0; i < sizeof guides / sizeof *guides; i++) {
        assert_guide_shards_and_resumes(guides[i], device, 0);
        assert_guide_shards_and_resumes(guides[i], device, 0.01);
    }
}

/* The CPU is spared the flow, which takes long to compile, and runs there in a test of its own. */
static void a_list_of_all_guides_shards_and_resumes(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    const char *list = "c=flow, a=full-rank, b=low-rank, d=laplace, e=map, normal";
    assert_guide_shards_and_resumes(strcmp(device, "cpu") ? list : strchr(list, ' '), device, 0);
}

/* Without minibatches these start at their optimum, where their gradients are little but rounding.
 */
static void a_guide_at_rest_does_not_magnify_rounding(void **state) {
    (void)state;
    kiln_data *data = one_to_five();
    for (int point = 0; point < 2; point++) {
        kiln_svi_options options = KILN_SVI_OPTIONS_(.model = mean_model, .data = data,
                                                     .auto_guide = point ? "map" : "auto");
        kiln_svi *one = fit_for(options, "reference", 1, 1000);
        kiln_svi *three = fit_for(options, "reference", 3, 1000);
        assert_same_losses(three, one, 1e-10);
        assert_close(kiln_svi_losses(one)[999], kiln_svi_losses(one)[0], 1e-6, 0);
        kiln_svi_destroy(one);
        kiln_svi_destroy(three);
    }
    kiln_data_destroy(data);
}

/* ---- Known posteriors ---- */

/* Each element has variance 0.25 + loading^2, and the evidence is 1. */
static void one_factor(void *context) {
    (void)context;
    kiln_sample("x", kiln_low_rank_multivariate_normal(kiln_vector(1, 2, 3, 4),
                                                       kiln_unsqueeze(kiln_vector(2, -1, 3, 1), 1),
                                                       kiln_full(0.25, 4)));
}

static void assert_elbo(kiln_svi *fit, double low, double high) {
    double elbo = 0, error = 0;
    assert_ok(kiln_svi_elbo(fit, 2000, &elbo, &error));
    assert_close(elbo, (low + high) / 2, (high - low) / 2 + errors * error, 0);
}

static void a_low_rank_guide_finds_a_factor(void **state) {
    (void)state;
    for (int plain = 0; plain < 2; plain++) {
        kiln_svi *fit = MUST(create(.model = one_factor, .auto_guide = "low-rank", .rank = 2,
                                    .rate = 0.03 * plain, .schedule = plain ? "plateau" : NULL));
        assert_ok(kiln_svi_converge(fit));
        assert_elbo(fit, plain ? -0.1 : -0.01, 0);
        kiln_draws *draws = MUST(kiln_svi_draws(fit, 0));
        assert_close(summary_of(draws, "x", 2).sd, sqrt(9.25), 0, 0.1);
        kiln_draws_destroy(draws);
        kiln_svi_destroy(fit);
    }
}

/* A curved funnel, whose evidence is 1. Over five seeds the flow fell short by 0.05 to 0.075. */
static void funnel(void *context) {
    (void)context;
    kiln_tensor v = kiln_sample("v", kiln_normal(0, 1));
    kiln_sample("x",
                kiln_normal(kiln_mul(2, kiln_tanh(kiln_mul(2, v))), kiln_exp(kiln_mul(0.7, v))));
}

static void a_flow_follows_a_funnel(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_svi *flow = MUST(
        kiln_svi_create(.model = funnel, .auto_guide = "flow", .particles = 16, .device = device));
    assert_ok(kiln_svi_converge(flow));
    assert_elbo(flow, -0.15, 0);
    kiln_svi_destroy(flow);
    kiln_svi *normal = MUST(create(.model = funnel));
    assert_ok(kiln_svi_converge(normal));
    assert_elbo(normal, -1, -0.25);
    kiln_svi_destroy(normal);
}

static void gamma_and_pair(void *context) {
    (void)context;
    kiln_sample("rate", kiln_gamma(3, 2));
    kiln_tensor a = kiln_sample("u", kiln_normal(500, 100));
    kiln_sample("v", kiln_normal(kiln_mul(0.01, a), 0.001));
}

/* The density of Gamma(3, 2) peaks at 1. That of its logarithm peaks at log 1.5, with curvature 3.
 */
static void map_and_laplace_find_their_modes(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(.model = gamma_and_pair, .auto_guide = "map"));
    assert_ok(kiln_svi_converge(fit));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 10));
    assert_close(summary_of(draws, "rate", 0).mean, 1, 1e-3, 0);
    assert_close(summary_of(draws, "rate", 0).sd, 0, 1e-12, 0);
    assert_close(summary_of(draws, "u", 0).mean, 500, 0.1, 0);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);

    fit = MUST(create(.model = gamma_and_pair, .auto_guide = "laplace"));
    assert_ok(kiln_svi_converge(fit));
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    const double loc[] = {log(1.5), 500, 5}, scale[] = {1 / sqrt(3), 100, 0.001};
    for (int i = 0; i < 3; i++) {
        assert_close(elements_of(found, "auto.laplace_loc")[i], loc[i], 0, 1e-3);
        assert_close(elements_of(found, "auto.laplace_scale")[i], scale[i], 0, 1e-3);
    }
    assert_close(elements_of(found, "auto.laplace_lower")[2 * 3 + 1], 1000, 0, 1e-3);
    draws = MUST(kiln_svi_draws(fit, 0));
    assert_null(kiln_draws_warning(draws, 0));
    assert_close(summary_of(draws, "v", 0).sd, 1, 0, errors / sqrt(2 * 4000));
    kiln_draws_destroy(draws);
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
}

static void valley(void *context) {
    (void)context;
    kiln_tensor x = kiln_sample("x", kiln_normal(0, 3));
    kiln_observe("y", kiln_normal(kiln_square(x), 1), 4);
}

static void a_laplace_guide_off_its_mode_says_so(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(.model = valley, .auto_guide = "laplace", .rate = 0.01));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 10));
    assert_contains(MUST(kiln_draws_warning(draws, 0)), "not at a mode");
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

/* ---- Sticking the landing ---- */

enum { GRADIENT_DRAWS = 200, MOST_ELEMENTS = 16 };

/* The mean and deviation of one element of a parameter's whitened gradient, where the parameters
 * have the given values. With `score`, the gradient keeps its score term. */
static kiln_summary gradient_at(kiln_svi_options options, const double (*values)[MOST_ELEMENTS],
                                int parameter, int element, bool score) {
    assert_ok(kiln_svi_options_validate(&options));
    kiln_computation plan = {.graph = MUST(kiln_graph_create())};
    kiln_graph_enter(plan.graph);
    kiln_tensor loss = kiln_elbo_loss(
        &plan, &(kiln_job){.options = kiln_svi_run_options(&options), .settings = &options},
        (kiln_elbo_spec){.whitened = true, .particles = 1});
    assert_ok(kiln_status_now());
    if (score) loss = kiln_add(loss, kiln_autoguide_score(plan.svi->automatic));
    kiln_binding bindings[3];
    for (int i = 0; i < plan.parameter_count; i++)
        bindings[i] = (kiln_binding){plan.parameters[i]->parameter.variable, values[i]};
    kiln_tensor gradients = kiln_particles(
        kiln_grad(loss, plan.parameters[parameter]->parameter.variable), GRADIENT_DRAWS);
    size_t width = (size_t)kiln_shape_count(kiln_shape_of(gradients)) / GRADIENT_DRAWS;
    double *all = MUST(calloc(GRADIENT_DRAWS * width, sizeof *all));
    assert_ok(
        kiln_evaluate(1, &gradients, &all, (kiln_point){1, 0, bindings, plan.parameter_count}));
    kiln_summary found = {.mean = gsl_stats_mean(all + element, width, GRADIENT_DRAWS),
                          .sd = gsl_stats_sd(all + element, width, GRADIENT_DRAWS)};
    free(all);
    kiln_graph_enter(NULL);
    kiln_graph_destroy(plan.graph);
    return found;
}

static void assert_lands(kiln_svi_options options, const double (*optimum)[MOST_ELEMENTS],
                         int parameters, int element) {
    for (int i = 0; i < parameters; i++) {
        kiln_summary stuck = gradient_at(options, optimum, i, i < 2 ? 0 : element, false);
        assert_close(stuck.mean, 0, 1e-12, 0);
        assert_close(stuck.sd, 0, 1e-12, 0);
        kiln_summary noisy = gradient_at(options, optimum, i, i < 2 ? 0 : element, true);
        assert_true(noisy.sd > 0.1);
        assert_close(noisy.mean, 0, errors * noisy.sd / sqrt(GRADIENT_DRAWS), 0);
    }
}

static void chained_pair(void *context) {
    (void)context;
    kiln_tensor a = kiln_sample("a", kiln_normal(0, 1));
    kiln_observe("y", kiln_normal(kiln_sample("b", kiln_normal(a, 1)), 1), 3);
}

static void gradients_have_no_variance_at_a_conjugate_optimum(void **state) {
    (void)state;
    kiln_data *data = one_to_five();
    kiln_svi_options normal = {.model = mean_model, .data = data, .auto_guide = "normal"};
    assert_lands(normal, (const double[][MOST_ELEMENTS]){{2.5}, {kiln_scale_variable(1 / sqrt(6))}},
                 2, 0);

    /* The posterior covariance is ((2, 1), (1, 2)) / 3. */
    double first = kiln_scale_variable(sqrt(2.0 / 3)), second = kiln_scale_variable(sqrt(0.5));
    assert_lands((kiln_svi_options){.model = chained_pair},
                 (const double[][MOST_ELEMENTS]){{1, 2}, {first, second}, {0, 0, 1 / sqrt(3)}}, 3,
                 2);

    double half = kiln_scale_variable(0.5);
    assert_lands(
        (kiln_svi_options){.model = one_factor, .auto_guide = "low-rank", .rank = 1},
        (const double[][MOST_ELEMENTS]){{1, 2, 3, 4}, {half, half, half, half}, {4, -2, 6, 2}}, 3,
        1);

    /* At N(2, 1) the loss's slopes are -3 in the location and 6 - 1 in the log scale. */
    const double off[][MOST_ELEMENTS] = {{2}, {kiln_scale_variable(1)}};
    for (int i = 0; i < 2; i++) {
        kiln_summary slope = gradient_at(normal, off, i, 0, false);
        assert_close(slope.mean, i ? 5 : -3, errors * slope.sd / sqrt(GRADIENT_DRAWS), 0);
    }
    kiln_data_destroy(data);
}

/* ---- Minibatches ---- */

/* Each row's latent is observed almost exactly, so a row that the guide and the model did not share
 * would put its location at another's value. */
static void tight_rows(void *context) {
    (void)context;
    KILN_PLATE("rows", 5, .batch = 2) {
        kiln_observe("y", kiln_normal(kiln_sample("z", kiln_normal(0, 100)), 0.1),
                     kiln_subsample(kiln_input("y"), 0));
    }
}

static void only_the_minibatchs_rows_move(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = one_to_five();
    kiln_svi *fit = MUST(
        kiln_svi_create(.model = tight_rows, .data = data, .device = device, .plain_start = true));
    kiln_values *before = MUST(kiln_svi_parameters(fit));
    for (int step = 0; step < 6; step++) {
        kiln_values *gradient = MUST(kiln_svi_gradient(fit, NULL));
        assert_ok(kiln_svi_run(fit, 1));
        kiln_values *after = MUST(kiln_svi_parameters(fit));
        int visited = 0;
        for (int row = 0; row < 5; row++) {
            bool in_batch = elements_of(gradient, "auto.z.loc")[row] != 0;
            visited += in_batch;
            assert_int_equal(elements_of(after, "auto.z.loc")[row] !=
                                 elements_of(before, "auto.z.loc")[row],
                             in_batch);
            if (!in_batch)
                assert_close(elements_of(after, "auto.z.scale")[row],
                             elements_of(before, "auto.z.scale")[row], 0, 0);
        }
        assert_int_equal(visited, 2);
        kiln_values_destroy(gradient);
        kiln_values_destroy(before);
        before = after;
    }
    kiln_values_destroy(before);
    assert_ok(kiln_svi_converge(fit));
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    for (int row = 0; row < 5; row++)
        assert_close(elements_of(found, "auto.z.loc")[row], row + 1, 0.01, 0);
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static void unvisited_rows_get_a_warning(void **state) {
    (void)state;
    kiln_data *data = one_to_five();
    kiln_svi *fit = MUST(create(.model = tight_rows, .data = data, .rate = 0.1));
    static const char *const expected[] = {"visited 3 of the 5 rows of plate 'rows'",
                                           "visited 1 of", NULL};
    for (int step = 0; step < 3; step++) {
        assert_ok(kiln_svi_run(fit, 1));
        kiln_draws *draws = MUST(kiln_svi_draws(fit, 2));
        kiln_values *found = MUST(kiln_svi_parameters(fit));
        int unmoved = 0;
        for (int row = 0; row < 5; row++) unmoved += elements_of(found, "auto.z.loc")[row] == 0;
        assert_int_equal(unmoved, step == 2 ? 0 : 3 - 2 * step);
        if (expected[step])
            assert_contains(MUST(kiln_draws_warning(draws, 0)), expected[step]);
        else
            assert_null(kiln_draws_warning(draws, 0));
        kiln_values_destroy(found);
        kiln_draws_destroy(draws);
    }
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* ---- Lists ---- */

static void a_list_gives_each_site_its_family(void **state) {
    (void)state;
    kiln_data *data = one_to_five();
    char list[] = "b=map,[a-c]=low-rank";
    kiln_svi *fit = MUST(create(.model = six_sites, .data = data, .auto_guide = list, .rate = 0.1));
    memset(list, 0, sizeof list);
    assert_string_equal(kiln_svi_facts_of(fit)->guide, "mixed");
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    assert_int_equal(MUST(kiln_values_find(found, "auto.low_rank_loc"))->element_count, 4);
    assert_int_equal(MUST(kiln_values_find(found, "auto.loc"))->element_count, 3);
    assert_non_null(kiln_values_find(found, "auto.z.scale"));
    assert_null(kiln_values_find(found, "auto.b.scale"));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 10));
    assert_true(summary_of(draws, "b", 0).sd == 0 && summary_of(draws, "a", 0).sd > 0);
    kiln_draws_destroy(draws);
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);

    static const char *const faults[][2] = {{"normal,map", "two families"},
                                            {"a=auto", "'auto' for a named site"},
                                            {"y=map", "names 'y', which is no continuous latent"},
                                            {"z=flow", "'z' lies in a subsampled plate"},
                                            {"a=,map", "entry 'a='"},
                                            {"map,", "entry ''"}};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        assert_null(create(.model = six_sites, .data = data, .auto_guide = faults[i][0]));
        assert_error_contains(faults[i][1]);
    }
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON(every_guide_shards_and_resumes, reference),
        KILN_TEST_ON(every_guide_shards_and_resumes, cuda),
        KILN_TEST_ON_EACH_DEVICE(a_list_of_all_guides_shards_and_resumes),
        cmocka_unit_test(a_guide_at_rest_does_not_magnify_rounding),
        cmocka_unit_test(a_low_rank_guide_finds_a_factor),
        KILN_TEST_ON_COMPILED_DEVICES(a_flow_follows_a_funnel),
        cmocka_unit_test(map_and_laplace_find_their_modes),
        cmocka_unit_test(a_laplace_guide_off_its_mode_says_so),
        cmocka_unit_test(gradients_have_no_variance_at_a_conjugate_optimum),
        KILN_TEST_ON_EACH_DEVICE(only_the_minibatchs_rows_move),
        cmocka_unit_test(unvisited_rows_get_a_warning),
        cmocka_unit_test(a_list_gives_each_site_its_family)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
