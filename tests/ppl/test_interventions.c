/* The handlers that rewrite a model: substitute, do, uncondition, lift and scope. */
#include "tests/ppl/tracing.h"

#include <kiln/kiln.h>

MODEL(chain) {
    kiln_tensor a = kiln_sample("a", kiln_normal(0, 1));
    kiln_deterministic("twice", kiln_mul(2, a));
    kiln_observe("y", kiln_normal(kiln_add(a, kiln_param("shift", 0.0)), 1), 5);
}

MODEL(substituted) {
    KILN_SUBSTITUTE("a", 1)
        KILN_SUBSTITUTE("shift", 2) chain(NULL);
}

TEST(substitute_sets_a_latent_or_a_parameter_and_still_scores) {
    kiln_trace *trace = traced(substituted, NULL);
    assert_false(site_of(trace, "a")->observed);
    assert_close(total_of(trace), 2 * LOG_PHI_0 - 0.5 - 2, 1e-14, 0);
    assert_null(kiln_trace_warning(trace, 0));
    kiln_trace_destroy(trace);
}

MODEL(intervened) {
    KILN_DO("b", 0)
        KILN_DO("a", 100)
            KILN_CONDITION("a", 1)
                KILN_DO("a", 3) chain(NULL);
}

TEST(do_changes_what_follows_and_keeps_the_site) {
    kiln_trace *trace = traced(intervened, NULL);
    assert_close(value_of(trace, "a"), 1, 0, 0);
    assert_close(value_of(trace, "twice"), 6, 0, 0);
    assert_close(total_of(trace), 2 * LOG_PHI_0 - 0.5 - 2, 1e-14, 0);
    assert_string_equal(kiln_trace_warning(trace, 0), "KILN_DO met no site named 'b'");
    kiln_trace_destroy(trace);
}

MODEL(batch_of_rows) {
    KILN_PLATE("rows", 100, .batch = 4) {
        kiln_tensor z = kiln_sample("z", kiln_normal(0, 1));
        kiln_tensor w = kiln_sample("w", kiln_normal(0, 1));
        kiln_deterministic("gap", kiln_sub(kiln_add(z, w), kiln_mul(3, kiln_plate_index("rows"))));
    }
}

MODEL(full_size_values) {
    KILN_DO("z", kiln_arange(100))
        KILN_SUBSTITUTE("w", kiln_mul(2, kiln_arange(100))) batch_of_rows(NULL);
}

TEST(a_full_size_value_follows_the_minibatch) {
    open_graph();
    kiln_trace *trace = run_with((kiln_tracer_spec){.subsample = true}, full_size_values);
    double gaps[4];
    evaluate(site_of(trace, "gap")->value, (kiln_point){0}, gaps);
    for (int i = 0; i < 4; i++) assert_close(gaps[i], 0, 0, 0);
    close_graph();
}

MODEL(unconditioned) {
    KILN_UNCONDITION() {
        kiln_observe("y", kiln_normal(100, 1), kiln_vector(0, NAN, 0), .missing = KILN_SKIP);
        KILN_CONDITION("z", kiln_vector(0, 0)) kiln_sample("z", kiln_normal(100, 1));
    }
}

TEST(uncondition_draws_observations_in_their_shape) {
    kiln_trace *trace = traced(unconditioned, NULL);
    double y[3];
    assert_ok(kiln_trace_values(trace, "y", y, 3));
    for (int i = 0; i < 3; i++) assert_close(y[i], 100, 6, 0);
    assert_true(y[0] != y[1] && kiln_site_is_latent(site_of(trace, "y")));
    assert_shape(site_of(trace, "z"), "(2)");
    assert_true(kiln_site_is_latent(site_of(trace, "z")));
    kiln_trace_destroy(trace);
}

MODEL(parameters) {
    kiln_tensor w = kiln_param("w", kiln_full(0.0, 2, 3));
    kiln_deterministic("again", kiln_sub(w, kiln_param("w", kiln_full(0.0, 2, 3))));
    kiln_param("sigma", 1.0, .constraint = kiln_positive());
    KILN_PLATE("groups", 4) kiln_param("level", kiln_full(0.0, 4, 2), .event_rank = 1);
    KILN_BLOCK("fixed") kiln_param("fixed", 7.0);
    KILN_SCOPE("net") kiln_linear("out", kiln_vector(1, 2), 1, .no_bias = true);
}

MODEL(all_lifted) {
    KILN_LIFT(NULL, kiln_normal(-0.1, 1)) parameters(NULL);
}
MODEL(one_lifted) {
    KILN_LIFT("net/out.weight", kiln_normal(0, 1)) parameters(NULL);
}

TEST(lift_makes_parameters_latents) {
    kiln_trace *trace = traced(all_lifted, NULL);
    assert_true(kiln_site_is_latent(site_of(trace, "w")));
    assert_int_equal(site_of(trace, "w")->event_rank, 2);
    assert_shape(site_of(trace, "level"), "(4, 2)");
    assert_int_equal(site_of(trace, "level")->event_rank, 1);
    assert_true(value_of(trace, "sigma") > 0);
    double again[6];
    assert_ok(kiln_trace_values(trace, "again", again, 6));
    for (int i = 0; i < 6; i++) assert_close(again[i], 0, 0, 0);
    assert_string_equal(trace->tracer->parameters->name, "fixed");
    assert_null(trace->tracer->parameters->next);
    kiln_trace_destroy(trace);

    trace = traced(one_lifted, NULL);
    assert_true(kiln_site_is_latent(site_of(trace, "net/out.weight")));
    assert_int_equal(site_of(trace, "w")->kind, KILN_SITE_PARAM);
    kiln_trace_destroy(trace);
}

static void part(kiln_tensor y) {
    kiln_tensor shift = kiln_param("shift", kiln_mean(y, 0));
    kiln_tensor z = kiln_sample("z", kiln_normal(0, 1));
    kiln_linear("layer", kiln_vector(1), 1, .prior = kiln_normal(0, 1));
    kiln_batch_norm("norm", kiln_unsqueeze(y, -1));
    KILN_PLATE("rows", kiln_size(y, 0)) {
        kiln_tensor x = kiln_take(kiln_standardize("x", y), kiln_plate_index("rows"), 0);
        KILN_SCOPE("inner") y = kiln_subsample(y, 0, .plate = "rows");
        kiln_observe("y", kiln_normal(kiln_add(shift, z, x), 1), y);
    }
}

MODEL(two_parts) {
    KILN_CONDITION("a/z", 3)
        KILN_SCOPE("a") part(kiln_vector(1, 3));
    KILN_SCOPE("b")
        KILN_SCOPE("c")
            KILN_CONDITION("z", 4) part(kiln_vector(4, 5, 6));
}

TEST(scope_keeps_two_uses_of_a_function_apart) {
    kiln_trace *trace = traced(two_parts, NULL);
    assert_close(value_of(trace, "a/z"), 3, 0, 0);
    assert_close(value_of(trace, "b/c/z"), 4, 0, 0);
    assert_close(value_of(trace, "a/shift"), 2, 0, 0);
    assert_close(value_of(trace, "b/c/shift"), 5, 0, 0);
    assert_true(value_of(trace, "a/layer.weight") != value_of(trace, "b/c/layer.weight"));
    assert_true(value_of(trace, "a/layer.bias") != value_of(trace, "b/c/layer.bias"));
    assert_string_equal(site_of(trace, "b/c/y")->plates[0]->name, "b/c/rows");
    assert_string_equal(trace->tracer->frozen->name, "a/x.mean");
    assert_null(kiln_trace_warning(trace, 0));
    kiln_trace_destroy(trace);
}

MODEL(scoped_levels) {
    KILN_SCOPE("a")
        KILN_PLATE("town", kiln_levels("town")) kiln_sample("z", kiln_normal(0, 1));
}

TEST(a_plate_named_after_a_column_is_not_scoped) {
    kiln_data *data = kiln_data_create();
    assert_ok(kiln_data_add_text(data, "town", (const char *[]){"Ely", "Bath"}, 2));
    kiln_trace *trace = kiln_trace_create(.model = scoped_levels, .data = data);
    assert_string_equal(site_of(trace, "a/z")->plates[0]->name, "town");
    kiln_trace_destroy(trace);
    kiln_data_destroy(data);
}

MODEL(recurrent) {
    kiln_tensor state = kiln_vector(1);
    KILN_DO("push", kiln_vector(1, 2, 3))
        KILN_SUBSTITUTE("pull", kiln_vector(4, 5, 6))
            KILN_LIFT("rate", kiln_normal(0, 1))
                KILN_SCAN("time", 3, &state) {
                    kiln_tensor push = kiln_sample("push", kiln_normal(0, 1));
                    kiln_deterministic("force",
                                       kiln_mul(push, kiln_sample("pull", kiln_normal(0, 1))));
                    state = kiln_mul(state, kiln_param("rate", 0.0));
                    KILN_MASK(kiln_gt(push, 1))
                        state = kiln_linear("cell", state, 1, .prior = kiln_normal(0, 1));
                }
}

TEST(in_a_scan_values_follow_the_steps_and_weights_do_not) {
    kiln_trace *trace = traced(recurrent, NULL);
    double force[3];
    assert_ok(kiln_trace_values(trace, "force", force, 3));
    for (int t = 0; t < 3; t++) assert_close(force[t], (t + 1) * (t + 4), 0, 0);
    assert_shape(site_of(trace, "rate"), "()");
    assert_shape(site_of(trace, "cell.weight"), "(1, 1)");
    assert_false(kiln_given(site_of(trace, "cell.weight")->mask));
    kiln_trace_destroy(trace);
}

MODEL(wide_value) {
    KILN_DO("a", kiln_vector(1, 2)) chain(NULL);
}
MODEL(unset_value) {
    KILN_SUBSTITUTE("a", (kiln_tensor){0}) chain(NULL);
}
MODEL(done_factor) {
    KILN_DO("f", 1) kiln_factor("f", 0);
}
MODEL(wide_prior) {
    KILN_LIFT("shift", kiln_normal(kiln_vector(1, 2), 1)) chain(NULL);
}
MODEL(unset_prior) {
    KILN_LIFT("shift", (kiln_distribution){0}) chain(NULL);
}
MODEL(reshaped) {
    KILN_LIFT("w", kiln_normal(0, 1)) {
        kiln_param("w", 0.0);
        kiln_param("w", kiln_vector(1, 2));
    }
}
MODEL(empty_scope) {
    KILN_SCOPE("") chain(NULL);
}
MODEL(one_scope_twice) {
    for (int i = 0; i < 2; i++)
        KILN_SCOPE("s") chain(NULL);
}

TEST(mistakes_are_named) {
    assert_refused_and_forgotten(wide_value,
                                 "site 'a': the value of KILN_DO does not fit: a tensor "
                                 "of shape (2) does not broadcast to shape ()");
    assert_refused_and_forgotten(unset_value, "KILN_SUBSTITUTE: the value for 'a' is unset");
    assert_refused_and_forgotten(done_factor, "site 'f' is a factor");
    assert_refused_and_forgotten(wide_prior, "site 'shift': KILN_LIFT's prior has shape (2)");
    assert_refused_and_forgotten(unset_prior, "KILN_LIFT: a distribution is unset");
    assert_refused_and_forgotten(reshaped, "declared with another shape");
    assert_refused_and_forgotten(empty_scope, "KILN_SCOPE needs a name that is not empty");
    assert_refused_and_forgotten(one_scope_twice, "site 's/a' occurs twice");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(substitute_sets_a_latent_or_a_parameter_and_still_scores),
        cmocka_unit_test(do_changes_what_follows_and_keeps_the_site),
        cmocka_unit_test(a_full_size_value_follows_the_minibatch),
        cmocka_unit_test(uncondition_draws_observations_in_their_shape),
        cmocka_unit_test(lift_makes_parameters_latents),
        cmocka_unit_test(scope_keeps_two_uses_of_a_function_apart),
        cmocka_unit_test(a_plate_named_after_a_column_is_not_scoped),
        cmocka_unit_test(in_a_scan_values_follow_the_steps_and_weights_do_not),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
