/* Posteriors with several modes: the search finds them, and chains give each its mass. */
#include "tests/inference/lockstep.h"
#include "tests/support/launch.h"

#include <stdio.h>

/* ---- Two curved ridges, which reach to within two of their own sds of each other ---- */

static void product(void *context) {
    (void)context;
    kiln_tensor a = kiln_sample("a", kiln_normal(0.5, 3)),
                b = kiln_sample("b", kiln_normal(0.5, 3));
    kiln_observe("product", kiln_normal(kiln_mul(a, b), 0.3), -4.0);
    kiln_tensor level = kiln_param("level", kiln_scalar(0));
    kiln_observe("reading", kiln_normal(kiln_deterministic("held", level), 1), 3.0);
}

/* By quadrature, with b integrated out. */
static double moment_of_a(int power) {
    double sum = 0, total = 0;
    for (int i = -2000; i <= 2000; i++) {
        double a = i / 100.0, variance = 9 * a * a + 0.09;
        double weight =
            exp(-pow(a - 0.5, 2) / 18 - pow(0.5 * a + 4, 2) / (2 * variance)) / sqrt(variance);
        sum += weight * pow(a, power);
        total += weight;
    }
    return sum / total;
}

static void a_default_fit_and_its_checkpoint_give_both_ridges(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_svi *fit = MUST(kiln_svi_create(.model = product, .device = device));
    assert_non_null(strstr(MUST(kiln_svi_warning(fit, 0)), "several modes"));
    kiln_draws *draws = MUST(kiln_svi_refine(fit));
    double mean = moment_of_a(1);
    assert_moments(draws, "a", 0, mean, sqrt(moment_of_a(2) - mean * mean));
    assert_close(draws_of(draws, "held")[0], 3, 0.05, 0);

    char *folder = kiln_temp_dir_create(), path[4096];
    snprintf(path, sizeof path, "%s/fit.safetensors", folder);
    assert_ok(kiln_svi_save(fit, path));
    kiln_svi *loaded = MUST(kiln_svi_load(path, .model = product, .device = device));
    assert_same_chains(MUST(kiln_svi_refine(loaded)), draws, 0);
    kiln_temp_dir_destroy(folder);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(loaded);
    kiln_svi_destroy(fit);
}

/* ---- Unlike modes, two of which overlap. An angle and the rows' latents follow them. ---- */

enum { MODES = 4, ROWS = 6 };
static const double masses[MODES] = {0.6, 0.25, 0.14, 0.01}, centres[MODES] = {-3, 2, 3.6, 9},
                    widths[MODES] = {0.05, 0.2, 0.4, 0.3};

static void unlike_modes(void *context) {
    (void)context;
#define ALL(of) kiln_vector((of)[0], (of)[1], (of)[2], (of)[3])
    kiln_tensor x = kiln_sample(
        "x", kiln_mixture(kiln_categorical(ALL(masses)), kiln_normal(ALL(centres), ALL(widths))));
    kiln_tensor phase = kiln_sample("phase", kiln_uniform(-M_PI, M_PI));
    kiln_factor("turned", kiln_mul(20, kiln_cos(kiln_sub(phase, kiln_mul(0.6, x)))));
    kiln_deterministic("right", kiln_where(kiln_gt(x, 0), 1.0, 0.0));
    KILN_PLATE("rows", ROWS, .shard = KILN_ALWAYS) {
        kiln_sample("z", kiln_normal(x, kiln_sqrt(kiln_add(1, kiln_square(x)))));
    }
}

static void unlike_modes_get_their_masses(void **state) {
    kiln_draws *draws = finish_hmc(
        kiln_hmc_create(.model = unlike_modes, .device = kiln_test_device_of(state)->name));
    double mean = 0, square = 0;
    for (int k = 0; k < MODES; k++) {
        mean += masses[k] * centres[k];
        square += masses[k] * (pow(centres[k], 2) + pow(widths[k], 2));
    }
    assert_moments(draws, "x", 0, mean, sqrt(square - mean * mean));
    assert_moments(draws, "z", ROWS - 1, mean, sqrt(1 + 2 * square - mean * mean));
    assert_close(summary_of(draws, "right", 0).mean, 1 - masses[0],
                 4 * kiln_drawn_diagnostics(kiln_draws_find(draws, "right"), 0)->mcse_mean, 0);
    assert_false(warns(draws, "R-hat") || warns(draws, "ESS"));
    kiln_draws_destroy(draws);
}

/* Rounding grows along a chain, so only its first transitions can agree. */
static kiln_draws *first_jumps(const char *device, int workers) {
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = unlike_modes, .device = device, .workers = workers));
    kiln_draws *draws =
        finish_hmc(kiln_hmc_create(.fit = fit, .chains = 8, .warmup = KILN_ZERO, .draws = 8));
    kiln_error_clear();
    kiln_svi_destroy(fit);
    const double *right = draws_of(draws, "right");
    int jumps = 0;
    for (int i = 1; i < 64; i++) jumps += i % 8 && right[i] != right[i - 1];
    assert_true(jumps > 4);
    return draws;
}

static void three_workers_jump_as_one_does(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_draws *want = first_jumps("cpu", 1);
    assert_same_chains(first_jumps(on->name, 3), want, 1e-6);
    kiln_draws_destroy(want);
}

/* The role is the last draw of one worker. Outside a test, a failed assertion ends the process. */
static int play(const char *last) {
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    kiln_draws *got = first_jumps("cpu", 1);
    assert_close(draws_of(got, "z")[64 * ROWS - 1], strtod(last, NULL), 1e-6, 1e-6);
    kiln_draws_destroy(got);
    return 0;
}

static void so_do_three_processes(void **state) {
    (void)state;
    if (!launch_available()) skip();
    kiln_draws *want = first_jumps("cpu", 1);
    char last[32];
    snprintf(last, sizeof last, "%.17g", draws_of(want, "z")[64 * ROWS - 1]);
    kiln_draws_destroy(want);
    static launch_result result;
    launch_self(3, last, (const char *const[]){NULL}, &result);
    if (result.status != 0) fail_msg("%s", result.output);
}

/* ---- A light mode that gives most of the variance ---- */

static void light_and_far(void *context) {
    (void)context;
    kiln_sample("x", kiln_mixture(kiln_categorical(kiln_vector(0.998, 0.002)),
                                  kiln_normal(kiln_vector(-1, 1), 0.02)));
}

static bool sampler_warns(const kiln_hmc *sampler, const char *fragment) {
    for (int i = 0; kiln_hmc_warning(sampler, i); i++)
        if (strstr(kiln_hmc_warning(sampler, i), fragment)) return true;
    return false;
}

static void a_light_mode_gets_more_draws_or_a_warning(void **state) {
    (void)state;
    kiln_svi *fit = MUST(kiln_svi_create(.model = light_and_far, .device = "cpu"));
    for (int64_t length = 0; length <= 200; length += 200) {
        kiln_hmc *sampler = MUST(kiln_hmc_create(.fit = fit, .draws = length));
        assert_int_not_equal(kiln_hmc_run(sampler), KILN_FAILED);
        kiln_error_clear();
        assert_int_equal(sampler_warns(sampler, "too seldom"), length > 0);
        kiln_draws *draws = finish_hmc(sampler);
        if (!length) assert_moments(draws, "x", 0, -0.996, sqrt(4 * 0.998 * 0.002 + 0.0004));
        kiln_draws_destroy(draws);
    }
    kiln_svi_destroy(fit);
}

/* ---- Finding modes ---- */

/* The frequency's basin is a five-hundredth of its prior. */
static void sinusoid(void *context) {
    (void)context;
    kiln_tensor frequency = kiln_sample("frequency", kiln_uniform(0, 30));
    kiln_tensor times = kiln_mul(100, kiln_square(kiln_sin(kiln_arange(40))));
    kiln_observe("y", kiln_to_event(kiln_normal(kiln_sin(kiln_mul(frequency, times)), 0.5), 1),
                 kiln_sin(kiln_mul(7.3, times)));
}

static void a_narrow_basin_is_found(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 5; seed++) {
        kiln_svi *fit = MUST(kiln_svi_create(.model = sinusoid, .device = "cpu", .seed = seed));
        kiln_values *guide = MUST(kiln_svi_parameters(fit));
        assert_close(30 / (1 + exp(-elements_of(guide, "auto.loc")[0])), 7.3, 0.002, 0);
        kiln_values_destroy(guide);
        kiln_svi_destroy(fit);
    }
}

/* So costly that only a few starts are made. */
static void one_factor(void *context) {
    (void)context;
    kiln_tensor loadings = kiln_sample("loadings", kiln_iid(kiln_normal(0, 1), 3));
    kiln_tensor scores = kiln_unsqueeze(kiln_mul(1.4, kiln_sin(kiln_arange(600))), -1);
    KILN_PLATE("rows", 600) {
        kiln_tensor z = kiln_unsqueeze(kiln_sample("z", kiln_normal(0, 1)), -1);
        kiln_observe("y", kiln_to_event(kiln_normal(kiln_mul(z, loadings), 1), 1),
                     kiln_mul(scores, kiln_vector(2, -2, 1)));
    }
}

static void a_mirror_image_is_found_and_is_no_relabelling(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++) {
        kiln_svi *fit = MUST(kiln_svi_create(.model = one_factor, .device = "cpu", .seed = seed));
        assert_int_equal(fit->atlas.count, 2);
        kiln_svi_destroy(fit);
    }
}

static void comb(void *context) {
    (void)context;
    kiln_factor("teeth", kiln_mul(9, kiln_cos(kiln_sample("x", kiln_normal(0, 100)))));
}

static void too_many_modes_get_a_warning(void **state) {
    (void)state;
    kiln_hmc *sampler = MUST(kiln_hmc_create(.model = comb, .device = "reference", .chains = 2,
                                             .warmup = KILN_ZERO, .draws = 8));
    assert_int_not_equal(kiln_hmc_run(sampler), KILN_FAILED);
    kiln_error_clear();
    assert_true(sampler_warns(sampler, "cannot jump to all"));
    kiln_hmc_destroy(sampler);
}

/* Either outer cluster can have a component to itself. */
static void three_clusters(void *ordered) {
    kiln_tensor loc = kiln_sample("loc", kiln_iid(kiln_normal(0, 10), 2),
                                  .constraint = ordered ? kiln_ordered(2) : kiln_real());
    kiln_tensor sd = kiln_sample("sd", kiln_iid(kiln_log_normal(0, 1), 2));
    KILN_PLATE("rows", 9) {
        kiln_observe("y",
                     kiln_mixture(kiln_categorical(kiln_vector(0.5, 0.5)), kiln_normal(loc, sd)),
                     kiln_vector(-5.2, -5, -4.7, 0.1, 0.4, 0.5, 5.7, 6, 6.4));
    }
}

static void only_a_mixture_whose_labels_are_settled_gets_jumps(void **state) {
    for (int ordered = 0; ordered < 2; ordered++) {
        kiln_svi *fit = MUST(kiln_svi_create(.model = three_clusters,
                                             .context = ordered ? state : NULL, .device = "cpu"));
        assert_int_equal(fit->atlas.count > 1, ordered);
        assert_non_null(
            strstr(MUST(kiln_svi_warning(fit, 0)), ordered ? "jump between" : "too narrow"));
        kiln_svi_destroy(fit);
    }
}

int main(void) {
    if (launch_role()) return play(launch_role());
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(a_default_fit_and_its_checkpoint_give_both_ridges),
        KILN_TEST_ON_COMPILED_DEVICES(unlike_modes_get_their_masses),
        KILN_TEST_ON_COMPILED_DEVICES(three_workers_jump_as_one_does),
        cmocka_unit_test(so_do_three_processes),
        cmocka_unit_test(a_light_mode_gets_more_draws_or_a_warning),
        cmocka_unit_test(a_narrow_basin_is_found),
        cmocka_unit_test(a_mirror_image_is_found_and_is_no_relabelling),
        cmocka_unit_test(only_a_mixture_whose_labels_are_settled_gets_jumps),
        cmocka_unit_test(too_many_modes_get_a_warning)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
