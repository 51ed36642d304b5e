/* What layers declare: global weights, priors, seeded starts, state, dropout, and their errors. */
#include "tests/inference/fitting.h"

#include <gsl/gsl_statistics_double.h>
#include <kiln/layers.h>

/* Defines a model that needs no context. */
#define MODEL(name, ...)                                                                           \
    static void name(void *context) {                                                              \
        (void)context;                                                                             \
        __VA_ARGS__;                                                                               \
    }

static kiln_tensor ramp(int64_t rows) { return kiln_unsqueeze(kiln_arange(rows), 1); }

static double only_value(const kiln_trace *trace, const char *name) {
    double value = NAN;
    assert_ok(kiln_trace_values(trace, name, &value, 1));
    return value;
}

static double first_parameter(kiln_svi *fit, const char *name) {
    kiln_values *parameters = MUST(kiln_svi_parameters(fit));
    double value = *elements_of(parameters, name);
    kiln_values_destroy(parameters);
    return value;
}

/* ---- Priors ---- */

static void line(void *context) {
    (void)context;
    KILN_PLATE("rows", 5) {
        kiln_tensor x = kiln_unsqueeze(kiln_input("y"), 1);
        KILN_SCALE(3)
            KILN_MASK(kiln_lt(kiln_plate_index("rows"), 2)) {
                for (int use = 0; use < 2; use++)
                    x = kiln_linear("line", x, 1, .prior = kiln_normal(0, 2),
                                    .bias_prior = kiln_exponential(1));
                kiln_factor("score", kiln_sum(x, 1));
            }
    }
}

static void a_prior_counts_once_whatever_the_rows_do(void **state) {
    (void)state;
    kiln_data *data = one_to_five(), *at = with_number(NULL, "line.weight", 2);
    with_number(at, "line.bias", 0.5);
    for (int workers = 1; workers <= 3; workers += 2) {
        double log_prob = 0;
        kiln_values *gradient = MUST(kiln_logp(&log_prob, .model = line, .data = data, .at = at,
                                               .device = "reference", .workers = workers));
        /* The score is 3 (w w y + w b + b), summed over y = 1, 2. */
        assert_close(log_prob, 45 - 0.5 - log(2 * sqrt(2 * M_PI)) - 0.5, 1e-12, 0);
        assert_close(*elements_of(gradient, "line.weight"), 39 - 0.5, 1e-12, 0);
        assert_close(*elements_of(gradient, "line.bias"), 18 - 1, 1e-12, 0);
        kiln_values_destroy(gradient);
    }
    /* The bias's usual start may be negative, where its prior has no mass. */
    for (int seed = 0; seed < 4; seed++) {
        kiln_svi *fit =
            MUST(kiln_svi_create(.model = line, .data = data, .device = "reference", .seed = seed));
        assert_ok(kiln_svi_run(fit, 1));
        kiln_svi_destroy(fit);
    }
    kiln_data_destroy(at);
    kiln_data_destroy(data);
}

static void bayesian_mean(void *context) {
    (void)context;
    KILN_PLATE("rows", 5) {
        kiln_tensor mean =
            kiln_linear("m", kiln_full(1.0, 5, 1), 1, .no_bias = true, .prior = kiln_normal(0, 1));
        kiln_observe("y", kiln_normal(kiln_sum(mean, 1), 1), kiln_input("y"));
    }
}

static void a_weight_with_a_prior_gets_its_posterior(void **state) {
    (void)state;
    kiln_data *data = one_to_five();
    kiln_svi *fit = MUST(
        kiln_svi_create(.model = bayesian_mean, .data = data, .device = "reference", .workers = 1));
    assert_ok(kiln_svi_converge(fit));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 4000));
    /* Five standard errors of the draws are 0.032 and 0.023, and the fit has some error too. */
    assert_close(summary_of(draws, "m.weight", 0).mean, 2.5, 0.05, 0);
    assert_close(summary_of(draws, "m.weight", 0).sd, 1 / sqrt(6), 0.04, 0);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static void handled(void *context) {
    (void)context;
    kiln_distribution prior = kiln_normal(0, 1);
    KILN_PLATE("rows", 4)
        KILN_CONDITION("fixed", 7) {
            kiln_weights("fixed", kiln_sizes(1), .prior = prior);
        }
    KILN_BLOCK("hidden") {
        kiln_tensor first = {0};
        KILN_PLATE("rows", 4) {
            first = kiln_weights("hidden", kiln_sizes(1), .prior = prior);
        }
        kiln_deterministic("gap",
                           kiln_sub(first, kiln_weights("hidden", kiln_sizes(1), .prior = prior)));
    }
}

static void other_handlers_still_see_the_weights(void **state) {
    (void)state;
    kiln_trace *trace = MUST(kiln_trace_create(.model = handled));
    assert_true(only_value(trace, "fixed") == 7);
    assert_int_equal(kiln_trace_find(trace, "fixed")->plate_count, 0);
    assert_null(kiln_trace_find(trace, "hidden"));
    assert_true(only_value(trace, "gap") == 0);
    kiln_trace_destroy(trace);
}

/* ---- Starts ---- */

enum { OUT = 40, IN = 100, WEIGHTS = OUT * IN };

static void starts(void *context) {
    (void)context;
    static const char *const names[] = {"1", "2", "3", "4", "5", "6"};
    for (int i = 0; i < 6; i++)
        kiln_weights(names[i], kiln_sizes(OUT, IN / 4, 4), .initializer = KILN_FAN_IN_UNIFORM + i);
    kiln_linear("linear", kiln_full(0, 25), WEIGHTS);
    kiln_conv2d("conv", kiln_full(0, IN / 4, 2, 2), OUT, .kernel = 2);
    kiln_embedding("table", 0, OUT, IN);
    kiln_attention("look", kiln_full(0, 1, 64), 2);
    KILN_SEED(5) {
        kiln_weights("seeded", kiln_sizes(1));
    }
    kiln_weights("free", kiln_sizes(1));
    kiln_weights("other", kiln_sizes(1));
}

static void assert_spread(const kiln_trace *trace, const char *name, int count, double variance,
                          bool uniform) {
    double values[64 * 64], low, high;
    assert_ok(kiln_trace_values(trace, name, values, count));
    assert_close(gsl_stats_mean(values, 1, count), 0, 4 * sqrt(variance / count), 0);
    assert_close(gsl_stats_variance(values, 1, count), variance, 0, 4 * sqrt(2.0 / count));
    gsl_stats_minmax(&low, &high, values, 1, count);
    assert_int_equal(fmax(-low, high) <= sqrt(3 * variance), uniform);
}

static void starts_have_their_spread_and_follow_the_seed(void **state) {
    (void)state;
    kiln_trace *trace = MUST(kiln_trace_create(.model = starts, .seed = 1));
    assert_spread(trace, "1", WEIGHTS, 1.0 / (3 * IN), true);
    assert_spread(trace, "2", WEIGHTS, 2.0 / (IN + 4 * OUT), true);
    assert_spread(trace, "3", WEIGHTS, 2.0 / (IN + 4 * OUT), false);
    assert_spread(trace, "4", WEIGHTS, 2.0 / IN, true);
    assert_spread(trace, "5", WEIGHTS, 2.0 / IN, false);
    assert_spread(trace, "6", WEIGHTS, 1, false);
    assert_spread(trace, "linear.bias", WEIGHTS, 1.0 / (3 * 25), true);
    assert_spread(trace, "conv.weight", WEIGHTS, 1.0 / (3 * IN), true);
    assert_spread(trace, "table.weight", WEIGHTS, 1, false);
    assert_spread(trace, "look.key.weight", 64 * 64, 2.0 / (4 * 64), true);
    assert_spread(trace, "look.output.weight", 64 * 64, 1.0 / (3 * 64), true);

    kiln_trace *again = MUST(kiln_trace_create(.model = starts, .seed = 1));
    kiln_trace *other = MUST(kiln_trace_create(.model = starts, .seed = 2));
    assert_true(only_value(trace, "free") == only_value(again, "free"));
    assert_true(only_value(trace, "free") != only_value(other, "free"));
    assert_true(only_value(trace, "free") != only_value(trace, "other"));
    assert_true(only_value(trace, "seeded") == only_value(other, "seeded"));
    kiln_trace_destroy(other);
    kiln_trace_destroy(again);
    kiln_trace_destroy(trace);
}

/* ---- Running statistics ---- */

/* The rows 0, 1, 2 have mean 1 and unbiased variance 1; twice them, 2 and 4. The third step fails.
 */
static void normed(void *context) {
    (void)context;
    kiln_tensor z = kiln_sample("z", kiln_normal(0, 1)), x = kiln_mul(2, ramp(3));
    KILN_PLATE("rows", 3) {
        kiln_deterministic("out", kiln_batch_norm("norm", x, .momentum = 0.5, .no_affine = true));
        KILN_BLOCK() {
            kiln_batch_norm("blocked", x);
        }
        kiln_batch_norm("unseen", x, .mask = kiln_lt(x, 1));
        kiln_batch_norm("drawn", kiln_add(x, z), .momentum = 1);
    }
    kiln_factor("fuse", kiln_where(kiln_lt(kiln_step(), 2), 0.0, NAN));
}

static void statistics_commit_with_the_step_and_serve_draws(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_svi *fit = MUST(kiln_svi_create(.model = normed, .device = device, .workers = 2,
                                         .auto_guide = "normal", .rate = 1e-9, .particles = 400));
    assert_int_equal(kiln_svi_run(fit, 5), KILN_FAILED);
    assert_int_equal(kiln_svi_steps(fit), 2);
    assert_close(first_parameter(fit, "norm.running_mean"), 1.5, 1e-6, 0);
    assert_close(first_parameter(fit, "norm.running_var"), 3.25, 1e-6, 0);
    assert_true(first_parameter(fit, "blocked.running_mean") == 0);
    assert_true(first_parameter(fit, "unseen.running_var") == 1);
    /* The guide's deviation is 0.1, so that of the particles' mean is 0.005. */
    assert_close(first_parameter(fit, "drawn.running_mean"), 2, 0.02, 0);
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 2));
    assert_close(summary_of(draws, "out", 2).mean, (4 - 1.5) / sqrt(3.25 + 1e-5), 1e-6, 0);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

MODEL(norm_in_guide, kiln_batch_norm("norm", ramp(3), .momentum = 0.5))
MODEL(norm_in_model, kiln_batch_norm("norm", kiln_mul(4, ramp(3)), .momentum = 0.5))
MODEL(norm_of_nan, kiln_batch_norm("norm", kiln_sqrt(kiln_sub(ramp(3), 1))))

static void guide_and_model_update_in_turn(void **state) {
    (void)state;
    kiln_svi *fit = MUST(
        kiln_svi_create(.model = norm_in_model, .guide = norm_in_guide, .device = "reference"));
    assert_ok(kiln_svi_run(fit, 1));
    assert_close(first_parameter(fit, "norm.running_mean"), (0.5 + 4) / 2, 1e-12, 0);
    kiln_svi_destroy(fit);
}

static void statistics_that_are_not_finite_refuse_the_step(void **state) {
    (void)state;
    kiln_svi *fit = MUST(kiln_svi_create(.model = norm_of_nan, .device = "reference"));
    assert_int_equal(kiln_svi_run(fit, 1), KILN_FAILED);
    assert_error_contains("'norm.running_mean'[0] is nan");
    assert_true(first_parameter(fit, "norm.running_mean") == 0);
    kiln_svi_destroy(fit);
}

/* ---- Dropout and masks ---- */

enum { DROPPED = 4000 };

static void dropping(void *context) {
    (void)context;
    kiln_tensor twice = kiln_param("twice", kiln_full(1.0, DROPPED));
    kiln_tensor once = kiln_dropout("drop", kiln_param("once", kiln_full(1.0, DROPPED)), 0.2);
    twice = kiln_dropout("drop", kiln_dropout("drop", twice, 0.2), 0.2);
    kiln_factor("sum", kiln_neg(kiln_add(once, twice)));
    kiln_deterministic("usual", kiln_mean(kiln_eq(once, 0), 0));
    kiln_tensor forced =
        kiln_dropout("forced", kiln_full(1.0, DROPPED), 0.2, .mode = KILN_TRAINING);
    kiln_deterministic("forced", kiln_mean(kiln_eq(forced, 0), 0));
}

static void assert_kept(const double *slopes, double share) {
    int kept = 0;
    for (int i = 0; i < DROPPED; i++) {
        if (slopes[i] != 0) assert_close(slopes[i], 1 / share, 1e-12, 0);
        kept += slopes[i] != 0;
    }
    assert_close((double)kept / DROPPED, share, 4 * sqrt(share * (1 - share) / DROPPED), 0);
}

static void dropout_trains_with_fresh_noise(void **state) {
    (void)state;
    kiln_svi *fit = MUST(kiln_svi_create(.model = dropping, .device = "reference", .rate = 1e-9));
    kiln_values *first = MUST(kiln_svi_gradient(fit, NULL));
    assert_ok(kiln_svi_run(fit, 1));
    kiln_values *second = MUST(kiln_svi_gradient(fit, NULL));
    assert_kept(elements_of(first, "once"), 0.8);
    assert_kept(elements_of(first, "twice"), 0.8 * 0.8);
    assert_memory_not_equal(elements_of(first, "once"), elements_of(second, "once"),
                            DROPPED * sizeof(double));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 4));
    assert_true(summary_of(draws, "usual", 0).mean == 0);
    assert_close(summary_of(draws, "forced", 0).mean, 0.2, 4 * sqrt(0.16 / DROPPED / 4), 0);
    assert_true(summary_of(draws, "forced", 0).sd > 0);
    kiln_draws_destroy(draws);
    kiln_values_destroy(second);
    kiln_values_destroy(first);
    kiln_svi_destroy(fit);
}

/* The third position is padding: it may look nowhere, and its scores would overflow. */
static void padded(void *context) {
    (void)context;
    kiln_tensor x = kiln_unsqueeze(kiln_vector(1, 2, 1e4), 1), real = kiln_lt(x, 3);
    kiln_tensor y = kiln_attention("look", x, 1, .init = 1, .no_bias = true,
                                   .mask = kiln_and(real, kiln_transpose(real, 0, 1)));
    kiln_factor("sum", kiln_neg(y));
}

static void a_query_that_may_look_nowhere_gets_zeros(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_svi *fit = MUST(kiln_svi_create(.model = padded, .device = device, .particles = 2));
    assert_ok(kiln_svi_run(fit, 2));
    assert_close(kiln_svi_losses(fit)[0], 2 + 1 / (1 + exp(-1)) + 1 / (1 + exp(-2)), 1e-5, 0);
    kiln_svi_destroy(fit);
}

/* ---- Mistakes ---- */

static void mistake(void *which) {
    kiln_tensor x = kiln_full(1.0, 2, 3, 4), none = {0};
    kiln_distribution prior = kiln_normal(0, 1);
    /* clang-format off */
    switch (*(const int *)which) {
    case 0: kiln_linear("l", none, 2); break;
    case 1: kiln_linear("l", x, 0); break;
    case 2: kiln_linear("l", kiln_scalar(1), 2); break;
    case 3: kiln_linear("l", kiln_linear("l", x, 2), 2); break;
    case 4: kiln_linear("l", x, 2, .init = kiln_vector(1, 2)); break;
    case 5: kiln_linear("l", x, 2, .prior = kiln_normal(kiln_full(0, 3, 1), 1)); break;
    case 6: kiln_linear("l", x, 2, .no_bias = true, .bias_prior = prior); break;
    case 7: kiln_linear("l", x, 2, .mask = kiln_param("p", 1.0)); break;
    case 8: kiln_linear("l", x, 2, .initializer = 99); break;
    case 9: kiln_linear("l", kiln_linear("l", x, 4, .prior = prior), 4, .prior = kiln_normal(0, 2)); break;
    case 10: KILN_PLATE("p", 4, .batch = 2) { kiln_linear("l", kiln_subsample(x, 2), 2); } break;
    case 11: kiln_embedding("e", kiln_vector(0, 5), 5, 2); break;
    case 12: kiln_conv1d("c", x, 2); break;
    case 13: kiln_conv1d("c", x, 2, .kernel = 3, .dilation = 2); break;
    case 14: kiln_conv3d("c", x, 2, .kernel = 1); break;
    case 15: kiln_conv2d("c", x, 2, .kernels = kiln_sizes(1)); break;
    case 16: kiln_conv1d("c", x, 2, .kernel = 1, .stride = 2, .padding = KILN_SAME); break;
    case 17: kiln_conv1d("c", x, 2, .kernel = 1, .padding = -7); break;
    case 18: kiln_conv3d("c", kiln_unsqueeze(x, 0), 2, .kernel = 1, .padding = INT32_MAX); break;
    case 19: kiln_batch_norm("b", kiln_full(1.0, 1, 3), .mode = KILN_TRAINING); break;
    case 20: kiln_batch_norm("b", x, .momentum = 2); break;
    case 21: kiln_layer_norm("n", x, .rank = 4); break;
    case 22: kiln_layer_norm("n", x, .no_affine = true, .prior = prior); break;
    case 23: kiln_dropout("d", x, 1); break;
    case 24: kiln_attention("a", x, 3); break;
    case 25: kiln_attention("a", x, 2, .mask = kiln_vector(1, 1)); break;
    case 26: kiln_attention("a", x, 2, .value = kiln_full(1.0, 2, 5, 4)); break;
    case 27: kiln_weights("w", kiln_sizes(2, -1)); break;
    default: kiln_linear("", x, 2); break;
    }
    /* clang-format on */
}

static void mistakes_name_the_layer_and_the_cause(void **state) {
    (void)state;
    static const char *const messages[] = {
        "kiln_linear 'l': its input is unset",
        "kiln_linear 'l': the number of outputs is 0",
        "its input has shape (), but must be (..., features)",
        "'l.weight': a parameter of this name was declared with another shape",
        "the starting value has shape (2), which does not broadcast to (2, 4)",
        "a prior of shape (3, 1) does not broadcast to its weights' shape (2, 4)",
        "it has no bias",
        ".mask must be fixed",
        ".initializer is 99",
        "'l.weight' was declared before with another shape or prior",
        "holds the rows of the subsampled plate 'p'",
        "the index 5 (element 1)",
        "kiln_conv1d 'c': .kernel is 0",
        "its kernel spans 5 positions, but axis -1 of its input, shaped (2, 3, 4), has 4",
        "must be (..., channels, depth, height, width)",
        ".kernels has 1 sizes, but must have 2",
        "KILN_SAME needs a stride of 1",
        ".padding is -7",
        "kiln_conv3d 'c': ",
        "kiln_batch_norm 'b': training needs at least 2 values for each channel",
        ".momentum is 2",
        "kiln_layer_norm 'n': its input has shape (2, 3, 4)",
        "it has .no_affine",
        "kiln_dropout 'd': the probability of dropping is 1",
        "width, 4, is not a multiple of its 3 heads",
        ".mask has shape (2), which does not broadcast to (2, 3, 3)",
        "must have as many sources",
        "kiln_weights 'w': a size is -1",
        "kiln_linear needs a name"};
    for (int which = 0; which < (int)(sizeof messages / sizeof *messages); which++) {
        assert_null(kiln_trace_create(.model = mistake, .context = &which));
        assert_error_contains(messages[which]);
    }
    kiln_error_clear();
    kiln_dropout("d", (kiln_tensor){0}, 0.5);
    assert_error_contains("kiln_dropout can only be used inside a model");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prior_counts_once_whatever_the_rows_do),
        cmocka_unit_test(a_weight_with_a_prior_gets_its_posterior),
        cmocka_unit_test(other_handlers_still_see_the_weights),
        cmocka_unit_test(starts_have_their_spread_and_follow_the_seed),
        KILN_TEST_ON_EACH_DEVICE(statistics_commit_with_the_step_and_serve_draws),
        cmocka_unit_test(guide_and_model_update_in_turn),
        cmocka_unit_test(statistics_that_are_not_finite_refuse_the_step),
        cmocka_unit_test(dropout_trains_with_fresh_noise),
        KILN_TEST_ON_EACH_DEVICE(a_query_that_may_look_nowhere_gets_zeros),
        cmocka_unit_test(mistakes_name_the_layer_and_the_cause)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
