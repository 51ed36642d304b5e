/* The message of each mistake with sites, handlers, distributions and traces. */
#include "tests/ppl/tracing.h"

typedef struct mistake {
    kiln_model model;
    const char *message;
} mistake;

#define STANDARD kiln_normal(0, 1)

static void drop_name(kiln_site *site, void *context) {
    (void)context;
    site->name = NULL;
}

static void recur(kiln_site *site, void *context) {
    (void)context;
    kiln_factor(site->name, 0);
}

/* ---- Sites ---- */

MODEL(twice) {
    for (int i = 0; i < 2; i++) kiln_sample("x", STANDARD);
}
MODEL(param_and_sample) { kiln_sample("x", kiln_normal(kiln_param("x", 0), 1)); }
MODEL(in_latin_1) { kiln_sample("caf\xe9", kiln_normal(0, 1)); }
MODEL(nameless) { kiln_sample("", STANDARD); }
MODEL(no_distribution) { kiln_sample("x", (kiln_distribution){0}); }
MODEL(no_observation) { kiln_observe("y", STANDARD, (kiln_tensor){0}); }
MODEL(no_record) { kiln_deterministic("d", (kiln_tensor){0}); }
MODEL(odd_missing) { kiln_observe("y", STANDARD, 0, .missing = 9); }
MODEL(sizeless_options) { kiln_sample_with("x", STANDARD, &(kiln_sample_options){0}); }
MODEL(newer_options) {
    struct {
        kiln_plate_options known;
        int64_t later;
    } options = {{.struct_size = sizeof options}, 1};
    kiln_plate_enter("p", 1, &options.known);
}
MODEL(redeclared) {
    kiln_param("w", 1);
    kiln_param("w", 1, .constraint = kiln_positive());
}
MODEL(bad_start) { kiln_param("w", 0, .constraint = kiln_positive()); }
MODEL(deep_event) { kiln_param("w", 0, .event_rank = 1); }

/* ---- Distributions and constraints ---- */

MODEL(negative_scale) { kiln_sample("x", kiln_normal(0, -1)); }
MODEL(reversed_uniform) { kiln_sample("x", kiln_uniform(2, 1)); }
MODEL(unset_argument) { kiln_normal((kiln_tensor){0}, 1); }
MODEL(clashing_arguments) { kiln_normal(kiln_vector(1, 2), kiln_vector(1, 2, 3)); }
MODEL(too_much_event) { kiln_to_event(STANDARD, 1); }
MODEL(clashing_iid) { kiln_iid(kiln_normal(kiln_vector(1, 2), 1), 3); }
MODEL(endless_iid) { kiln_iid(STANDARD, 1, 1, 1, 1, 1, 1, 1, 1, 1); }
MODEL(clashing_value) { kiln_log_prob(kiln_iid(STANDARD, 3), kiln_vector(1, 2)); }
MODEL(reversed_interval) { kiln_interval(2, 1); }
MODEL(clashing_bounds) { kiln_interval(kiln_vector(1, 2), kiln_vector(3, 4, 5)); }
MODEL(empty_simplex) { kiln_simplex(0); }
MODEL(constrained_count) { kiln_sample("x", kiln_poisson(1), .constraint = kiln_positive()); }
MODEL(scalar_simplex) { kiln_sample("x", STANDARD, .constraint = kiln_simplex(2)); }
MODEL(short_simplex) { kiln_param("w", kiln_vector(0.5, 0.5), .constraint = kiln_simplex(3)); }
MODEL(wide_bound) { kiln_sample("x", STANDARD, .constraint = kiln_less_than(kiln_vector(1, 2))); }
MODEL(nothing_left) { kiln_sample("x", kiln_exponential(1), .constraint = kiln_less_than(-1)); }
MODEL(deep_constrained) {
    kiln_sample("x", kiln_iid(STANDARD, 1, 1, 1, 1, 1, 1, 1, 1), .constraint = kiln_positive());
}
MODEL(free_count) {
    kiln_distribution counts = kiln_poisson(1);
    kiln_constrain(counts.density->support, kiln_scalar(0));
}

/* ---- Handlers ---- */

MODEL(no_handler) {
    KILN_HANDLER(NULL) {
    }
}
MODEL(no_trace) {
    KILN_TRACE(NULL) {
    }
}
MODEL(no_replay) {
    KILN_REPLAY(NULL) {
    }
}
MODEL(no_names) { kiln_block_enter(1, NULL); }
MODEL(no_condition) {
    KILN_CONDITION("x", (kiln_tensor){0}) {
    }
}
MODEL(conditioned_param) {
    KILN_CONDITION("w", 1) kiln_param("w", 0);
}
MODEL(negative_weight) {
    KILN_SCALE(-1) {
    }
}
MODEL(clashing_scales) {
    KILN_SCALE(kiln_vector(1, 2))
        KILN_SCALE(kiln_vector(1, 2, 3)) kiln_factor("f", 0);
}
MODEL(clashing_masks) {
    KILN_MASK(kiln_vector(1, 0))
        KILN_MASK(kiln_vector(1, 0, 1)) kiln_factor("f", 0);
}
MODEL(name_dropped) {
    KILN_HANDLER(&(kiln_handler){.before = drop_name}) kiln_factor("f", 0);
}
MODEL(endless_hook) {
    KILN_HANDLER(&(kiln_handler){.before = recur}) kiln_factor("f", 0);
}
MODEL(endless_blocks) {
    for (int i = 0; i < 300; i++) kiln_seed_enter(1);
}

static const mistake mistakes[] = {
    {twice, "site 'x' occurs twice"},
    {param_and_sample, "site 'x' occurs twice"},
    {in_latin_1, "kiln_sample needs a name in UTF-8"},
    {nameless, "kiln_sample needs a name that is not empty"},
    {no_distribution, "site 'x': a distribution is unset"},
    {no_observation, "site 'y': the observed value is unset"},
    {no_record, "site 'd': "},
    {odd_missing, "site 'y': .missing must be KILN_SKIP"},
    {sizeless_options, "kiln_sample: set the options' struct_size"},
    {newer_options, "KILN_PLATE: an option is newer than this library"},
    {redeclared, "site 'w': a parameter of this name was declared with another shape, constraint"},
    {bad_start, "site 'w': the initial value must be at least 0, and not on the boundary"},
    {deep_event, "site 'w': .event_rank is 1, but the initial value has shape ()"},
    {negative_scale, "site 'x': Normal's scale is -1, but must be positive"},
    {reversed_uniform,
     "Uniform's high is 1, but must be finite and greater than the argument before it"},
    {unset_argument, "Normal's loc is unset"},
    {clashing_arguments, "Normal's scale has shape (3), which does not broadcast with (2)"},
    {too_much_event, "kiln_to_event: Normal has batch shape (), so 1 axes cannot join"},
    {clashing_iid, "kiln_iid: Normal has batch shape (2), whose last axes do not broadcast to (3)"},
    {endless_iid, "a value has at most 8 axes"},
    {clashing_value, "a value shaped (2) does not fit Normal, shaped (3) with event rank 1"},
    {reversed_interval, "the lower bound must be less than the upper"},
    {clashing_bounds, "bounds shaped (2) and (3) do not broadcast"},
    {empty_simplex, "kiln_simplex needs a size of at least 1, not 0"},
    {constrained_count, "site 'x': Poisson is discrete, so it takes no .constraint"},
    {scalar_simplex, "its .constraint is on vectors, but the distribution's event is a number"},
    {short_simplex, "site 'w': the constraint is on vectors of 3, but the value has shape (2)"},
    {wide_bound, "the constraint has a bound shaped (2), but the value has shape ()"},
    {nothing_left, "site 'x': its .constraint leaves nothing"},
    {deep_constrained, "site 'x': a value with a .constraint can have at most 7 axes"},
    {free_count, "is discrete, and has no unconstrained form"},
    {no_handler, "KILN_HANDLER needs a handler"},
    {no_trace, "KILN_TRACE needs the address"},
    {no_replay, "KILN_REPLAY needs a trace"},
    {no_names, "KILN_BLOCK needs a list of names"},
    {no_condition, "the value for 'x' is unset"},
    {conditioned_param, "site 'w' is not a sample"},
    {negative_weight, "KILN_SCALE needs a scale that is not negative"},
    {clashing_scales, "site 'f': its scales do not fit together"},
    {clashing_masks, "site 'f': its masks do not fit together"},
    {name_dropped, "a handler left site 'f' without a name"},
    {endless_hook, "handlers keep making sites"},
    {endless_blocks, "more than 256 plates and handlers"},
};

TEST(each_mistake_is_named_and_the_next_model_works) {
    for (int i = 0; i < COUNT(mistakes); i++)
        assert_refused_and_forgotten(mistakes[i].model, mistakes[i].message);
}

MODEL(goes_on) {
    kiln_sample("first", kiln_gamma(-1, 1));
    KILN_PLATE("p", -1) {
        *(int64_t *)context = kiln_size(kiln_sample("x", kiln_iid(STANDARD, 2)), 0);
    }
    kiln_trace_destroy(kiln_trace_create(.model = five_zeros));
    kiln_observe("y", STANDARD, kiln_standardize("y", kiln_input("y")));
}

TEST(the_first_error_survives_all_later_calls) {
    int64_t size = -1;
    assert_null(kiln_trace_create(.model = goes_on, .context = &size));
    assert_string_equal(
        kiln_error(),
        "at or before site 'first': Gamma's concentration is -1, but must be positive and finite");
    assert_int_equal(size, 0);
}

MODEL(keeps_its_distribution) {
    kiln_distribution *kept = context;
    if (!kept->density) *kept = STANDARD;
    kiln_sample("x", *kept);
}

TEST(handles_die_with_their_trace) {
    kiln_distribution kept = {0};
    kiln_trace_destroy(traced(keeps_its_distribution, &kept));
    assert_null(kiln_trace_create(.model = keeps_its_distribution, .context = &kept));
    assert_error_contains("site 'x': a distribution is unset, or kept from another trace");
}

TEST(calls_outside_a_model_are_refused) {
    kiln_error_clear();
    KILN_PLATE("p", 2) {
    }
    assert_error_contains("KILN_PLATE can only be used inside a model");
    kiln_error_clear();
    assert_false(kiln_valid(kiln_sample("x", kiln_beta(1, 1))));
    assert_true(kiln_failed());
    assert_null(kiln_trace_create(.seed = 1));
    assert_error_contains("no model was given");
}

MODEL(recorded_only) { kiln_deterministic("d", 1); }

TEST(reading_a_trace_checks_its_arguments) {
    kiln_trace *trace = traced(five_zeros, NULL);
    double values[5];
    assert_int_equal(kiln_trace_values(trace, "z", values, 5), KILN_FAILED);
    assert_error_contains("the trace has no site 'z'");
    assert_int_equal(kiln_trace_values(trace, "x", values, 4), KILN_FAILED);
    assert_error_contains("site 'x' gives 5 numbers, shaped (5), not 4");
    assert_int_equal(kiln_trace_total(trace, NULL), KILN_FAILED);
    assert_error_contains("needs somewhere to write");
    assert_int_equal(kiln_trace_total(NULL, values), KILN_FAILED);
    assert_error_contains("needs a trace from kiln_trace_create");
    kiln_trace_destroy(trace);

    trace = traced(recorded_only, NULL);
    assert_int_equal(kiln_trace_log_probs(trace, "d", values, 1), KILN_FAILED);
    assert_error_contains("site 'd' has no log probability");
    kiln_trace_destroy(trace);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mistake_is_named_and_the_next_model_works),
        cmocka_unit_test(the_first_error_survives_all_later_calls),
        cmocka_unit_test(handles_die_with_their_trace),
        cmocka_unit_test(calls_outside_a_model_are_refused),
        cmocka_unit_test(reading_a_trace_checks_its_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
