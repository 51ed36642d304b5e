/* Latents that are the ends of an observation's support. */
#include "tests/inference/sampling.h"

#include "inference/model/implied_bounds.h"
#include "inference/model/latents.h"
#include "tests/support/files.h"

static void unknown_top(void *context) {
    (void)context;
    kiln_tensor top = kiln_sample("top", kiln_log_normal(4, 2));
    KILN_PLATE("rows", 5) {
        kiln_observe("y", kiln_uniform(0, top), kiln_vector(12, 48, 95, 230, 170));
    }
}

/* The posterior's mean is 281.566 and its deviation about 65. */
static void a_guide_stays_above_the_largest_value(void **state) {
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = unknown_top, .device = kiln_test_device_of(state)->name));
    assert_ok(kiln_svi_converge(fit));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 4000));
    assert_close(summary_of(draws, "top", 0).mean, 281.566, 0.25 * 65, 0);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

static void a_start_on_the_bound_is_accepted(void **state) {
    (void)state;
    kiln_data *init = with_number(NULL, "top", 230);
    kiln_draws *draws =
        finish(kiln_nuts_create(.model = unknown_top, .device = "reference", .init = init,
                                .chains = 1, .warmup = 200, .draws = 200));
    assert_false(warns(draws, "divergent"));
    kiln_draws_destroy(draws);
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = unknown_top, .device = "reference", .init = init));
    assert_ok(kiln_svi_run(fit, 10));
    kiln_svi_destroy(fit);
    kiln_data_destroy(init);
}

/* Each group's middle is uniform on (499.9, 500.2) or (-2, -0.5); the third group has no rows. The
 * masked row and the missing one say nothing. */
static void windows(void *context) {
    (void)context;
    kiln_tensor middle = {0};
    KILN_PLATE("groups", 3) {
        middle = kiln_sample("middle", kiln_uniform(-1000, 1000));
    }
    KILN_PLATE("rows", 6) {
        kiln_tensor own = kiln_at(middle, kiln_vector(0, 1, 0, 1, 1, 0));
        KILN_MASK(kiln_vector(1, 1, 1, 1, 0, 1)) {
            kiln_observe("y", kiln_uniform(kiln_sub(own, 1), kiln_add(own, 1)),
                         kiln_vector(499.2, -1.5, 500.9, -1, 999, NAN), .missing = KILN_SKIP);
        }
    }
}

static void each_group_has_the_bounds_of_its_own_rows(void **state) {
    kiln_draws *draws = finish(kiln_nuts_create(.model = windows, .chains = 2,
                                                .device = kiln_test_device_of(state)->name));
    assert_moments(draws, "middle", 0, 500.05, 0.3 / sqrt(12));
    assert_moments(draws, "middle", 1, -1.25, 1.5 / sqrt(12));
    assert_moments(draws, "middle", 2, 0, 2000 / sqrt(12));
    assert_false(warns(draws, "divergent"));
    kiln_draws_destroy(draws);
}

typedef enum variant { PLAIN, FAR_FROM_PRIOR, CURVED, WEIGHTLESS, IN_MINIBATCHES } variant;

static void varied(void *context) {
    variant which = *(const variant *)context;
    kiln_tensor top = kiln_sample("top", kiln_normal(which == FAR_FROM_PRIOR ? 50 : 3, 2));
    KILN_PLATE("rows", 3, .batch = which == IN_MINIBATCHES ? 2 : 0) {
        KILN_SCALE(which == WEIGHTLESS ? 0 : 2) {
            kiln_observe("y", kiln_uniform(0, which == CURVED ? kiln_square(top) : top),
                         kiln_subsample(kiln_vector(1, 4, 2), 0));
        }
    }
}

static void only_a_sure_and_near_bound_is_implied(void **state) {
    (void)state;
    for (variant which = PLAIN; which <= IN_MINIBATCHES; which++) {
        kiln_graph *graph = MUST(kiln_graph_create()), *outer = kiln_graph_enter(graph);
        kiln_tracer *tracer = MUST(kiln_tracer_create((kiln_tracer_spec){.context = &which}));
        const kiln_constraint *bounds =
            kiln_implied_bounds(MUST(kiln_latents_survey(tracer, varied, NULL)));
        assert_false(kiln_failed());
        assert_true(which == PLAIN ? bounds && kiln_always_equals(bounds[0].low, 4) : !bounds);
        kiln_graph_enter(outer);
        kiln_graph_destroy(graph);
    }
}

static void unknown_floor(void *context) {
    (void)context;
    kiln_tensor low = kiln_sample("low", kiln_normal(0, 1));
    KILN_PLATE("rows", 3) {
        kiln_observe("y", kiln_uniform(low, 20), kiln_vector(3.2, 9, 15));
    }
}

/* Gives the fourth draw of the first site, and the loss after five more steps. */
static void go_on_from(const char *path, kiln_model model, double *draw, double *loss) {
    kiln_svi *fit = MUST(kiln_svi_load(path, .model = model, .device = "reference"));
    assert_null(kiln_svi_warning(fit, 0));
    assert_ok(kiln_svi_save(fit, "again.safetensors"));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 4));
    *draw = kiln_draws_at(draws, 0)->draws[3];
    assert_ok(kiln_svi_run(fit, 5));
    *loss = kiln_svi_losses(fit)[kiln_svi_steps(fit) - 1];
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

/* Kiln 0.1.0 wrote the files, with Adam and with a Laplace guide, and gave these numbers. */
static void older_checkpoints_keep_their_supports(void **state) {
    (void)state;
    const struct {
        const char *path;
        kiln_model model;
        double draw, loss;
    } fits[] = {{KILN_TEST_SOURCE_DIR "/tests/inference/top_0.1.0.safetensors", unknown_top,
                 921.45279253253648, 35.483934951785116},
                {KILN_TEST_SOURCE_DIR "/tests/inference/floor_0.1.0.safetensors", unknown_floor,
                 -1.163651432057657, 9.8947999072628257}};
    for (int i = 0; i < 2; i++)
        for (int again = 0; again < 2; again++) {
            double draw = NAN, loss = NAN;
            go_on_from(again ? "again.safetensors" : fits[i].path, fits[i].model, &draw, &loss);
            assert_close(draw, fits[i].draw, 0, 1e-9);
            assert_close(loss, fits[i].loss, 0, 1e-9);
        }
}

static kiln_summary summary_and_destroy(kiln_svi *fit, const char *site) {
    kiln_draws *draws = MUST(kiln_svi_draws(MUST(fit), 1000));
    kiln_summary summary = summary_of(draws, site, 0);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    return summary;
}

/* The two guides agree in their medians, and to first order in their widths. A median of 1,000
 * draws has a standard error of 0.04 standard deviations. */
static void a_warm_start_from_an_older_checkpoint_is_at_its_point(void **state) {
    (void)state;
    const struct {
        const char *path, *site;
        kiln_model model;
    } fits[] = {
        {KILN_TEST_SOURCE_DIR "/tests/inference/top_0.1.0.safetensors", "top", unknown_top},
        {KILN_TEST_SOURCE_DIR "/tests/inference/floor_0.1.0.safetensors", "low", unknown_floor}};
    for (int i = 0; i < 2; i++) {
        kiln_svi_options options = KILN_SVI_OPTIONS_(.model = fits[i].model, .device = "reference");
        kiln_summary before =
            summary_and_destroy(kiln_svi_load_with(fits[i].path, &options), fits[i].site);
        options.warm_start = fits[i].path;
        kiln_summary after = summary_and_destroy(kiln_svi_create_with(&options), fits[i].site);
        assert_close(after.q50, before.q50, 0.2 * before.sd, 0);
        assert_close(after.sd, before.sd, 0, 0.2);
    }
}

static void a_new_checkpoint_keeps_its_bounds(void **state) {
    (void)state;
    kiln_svi *fit = MUST(kiln_svi_create(.model = unknown_top, .device = "reference"));
    assert_ok(kiln_svi_save(fit, "new.safetensors"));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 4));
    assert_ok(kiln_svi_run(fit, 5));
    double draw = NAN, loss = NAN;
    go_on_from("new.safetensors", unknown_top, &draw, &loss);
    assert_close(draw, kiln_draws_at(draws, 0)->draws[3], 0, 0);
    assert_close(loss, kiln_svi_losses(fit)[4], 0, 0);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(a_guide_stays_above_the_largest_value),
        cmocka_unit_test(a_start_on_the_bound_is_accepted),
        KILN_TEST_ON_COMPILED_DEVICES(each_group_has_the_bounds_of_its_own_rows),
        cmocka_unit_test(only_a_sure_and_near_bound_is_implied),
        cmocka_unit_test(older_checkpoints_keep_their_supports),
        cmocka_unit_test(a_warm_start_from_an_older_checkpoint_is_at_its_point),
        cmocka_unit_test(a_new_checkpoint_keeps_its_bounds)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
