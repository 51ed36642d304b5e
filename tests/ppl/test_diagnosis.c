/* Finding the site, element and rule behind a log density that is not finite. */
#include "tests/ppl/tracing.h"

#include <stdio.h>
#include <string.h>

typedef struct mistake {
    kiln_model model;
    const char *message;
} mistake;

#define STANDARD kiln_normal(0, 1)

/* ---- Causes ---- */

MODEL(gap) {
    KILN_PLATE("rows", 3) kiln_observe("y", STANDARD, kiln_vector(1, NAN, 3));
}
MODEL(gap_behind_a_masked_one) {
    KILN_PLATE("rows", 3)
        KILN_MASK(kiln_vector(0, 1, 1)) kiln_observe("y", STANDARD, kiln_vector(NAN, 1, NAN));
}
MODEL(bad_scale) {
    KILN_PLATE("rows", 2)
        kiln_observe("y", kiln_to_event(kiln_normal(0, kiln_vector(1, 1, -2.5)), 1),
                     kiln_full(0, 2, 3));
}
MODEL(gap_in_covariate) {
    kiln_observe("y", kiln_bernoulli_logits(kiln_vector(0, NAN)), kiln_vector(0, 1));
}
MODEL(fraction) { kiln_observe("y", kiln_poisson(1), kiln_vector(1, 2.5)); }
MODEL(beyond_bound) { kiln_observe("y", kiln_uniform(0, kiln_vector(5, 2)), kiln_vector(3, 3)); }
MODEL(beyond_constraint) {
    KILN_CONDITION("x", 3) kiln_sample("x", STANDARD, .constraint = kiln_less_than(2));
}
MODEL(off_simplex) { kiln_observe("w", kiln_flat(kiln_simplex(2)), kiln_vector(0.5, 0.7)); }
MODEL(infinite) { kiln_observe("y", STANDARD, INFINITY); }
MODEL(impossible) { kiln_observe("y", kiln_bernoulli(0), 1); }
MODEL(bad_factor) { kiln_factor("f", kiln_vector(0, -INFINITY)); }
MODEL(bad_weight) {
    KILN_PLATE("rows", 2)
        KILN_SCALE(kiln_vector(1, -1)) kiln_factor("f", 1);
}
MODEL(bad_start) {
    kiln_factor("f", kiln_log(kiln_param("w", kiln_vector(1, -1), .constraint = kiln_positive())));
}
MODEL(cause_before_effect) {
    kiln_tensor z = kiln_sample("z", kiln_normal(0, kiln_vector(1, -1)));
    kiln_observe("a", kiln_normal(z, 1), kiln_vector(0, 0));
}
MODEL(overflow) { kiln_factor("f", kiln_vector(1e308, 1e308)); }

static const mistake mistakes[] = {
    {gap, "site 'y' at [1] (row 1 of plate 'rows'): the observed value is missing; leave such rows "
          "out with .missing = KILN_SKIP"},
    {gap_behind_a_masked_one, "site 'y' at [2]"},
    {bad_scale,
     "site 'y' at [0,2] (row 0 of plate 'rows'): Normal's scale is -2.5, but must be positive"},
    {gap_in_covariate,
     "site 'y' at [1]: Bernoulli's logits is nan, but must be a number; look for a missing value"},
    {fraction,
     "the observed value is 2.5, but under Poisson it must be a whole number that is not negative"},
    {beyond_bound,
     "site 'y' at [1]: the observed value is 3, but under Uniform it must be between 0 and 2"},
    {beyond_constraint, "under Normal and its .constraint it must be at most 2"},
    {off_simplex, "numbers that add up to 1"},
    {infinite, "site 'y': the observed value is inf, but under Normal it must be finite"},
    {impossible, "site 'y': the log density is -inf for the value 1 under Bernoulli(probs = 0)"},
    {bad_factor, "site 'f' at [1]: the factor is -inf"},
    {bad_weight,
     "site 'f' at [1] (row 1 of plate 'rows'): its scale must be finite and not negative"},
    {bad_start,
     "parameter 'w' at [1]: its unconstrained value is nan; its initial value must be at least 0"},
    {cause_before_effect, "site 'z' at [1]: Normal's scale is -1"},
    {overflow, "the sum of the log densities overflows"},
};

TEST(each_cause_is_named) {
    for (int i = 0; i < COUNT(mistakes); i++) {
        kiln_trace *trace = traced(mistakes[i].model, NULL);
        double total = 0;
        assert_int_equal(kiln_trace_total(trace, &total), KILN_FAILED);
        assert_false(isfinite(total));
        assert_error_contains(mistakes[i].message);
        kiln_trace_destroy(trace);
    }
}

MODEL(learnt_rates) {
    KILN_PLATE("rows", 8, .batch = 2) {
        kiln_observe("y", kiln_poisson(kiln_param("rate", kiln_full(1, 8))), 0);
    }
}

TEST(the_point_and_the_minibatch_decide_the_row) {
    open_graph();
    const kiln_trace *trace = run_with((kiln_tracer_spec){.subsample = true}, learnt_rates);
    assert_non_null(trace);
    kiln_text why = {0};
    assert_false(kiln_trace_diagnose(trace, (kiln_point){0}, 1, &why));

    const double rates[] = {1, 1, 1, 1, -4, -5, -6, -7};
    kiln_binding binding = {trace->tracer->parameters->variable, rates};
    kiln_point point = {.seed = 3, .step = 9, .bindings = &binding, .binding_count = 1};
    double rows[2];
    evaluate(kiln_plate_rows(site_of(trace, "y")->plates[0]->id), point, rows);
    char expected[80];
    snprintf(expected, sizeof expected, "(row %d of plate 'rows'): Poisson's rate is -%d,",
             (int)rows[1], (int)rows[1]);
    assert_true(kiln_trace_diagnose(trace, point, 1, &why));
    assert_non_null(strstr(kiln_text_string(&why), expected));
    kiln_text_free(&why);
    close_graph();
}

MODEL(signed_scale) { kiln_observe("y", kiln_normal(0, kiln_sample("scale", STANDARD)), 0); }

TEST(every_particle_is_searched) {
    open_graph();
    const kiln_trace *trace = run_with((kiln_tracer_spec){0}, signed_scale);
    kiln_point point = {0};
    for (double scale = -1; scale < 0;) {
        point.seed++;
        evaluate(site_of(trace, "scale")->value, point, &scale);
    }
    kiln_text why = {0};
    assert_false(kiln_trace_diagnose(trace, point, 1, &why));
    assert_true(kiln_trace_diagnose(trace, point, 40, &why));
    assert_non_null(strstr(kiln_text_string(&why), "site 'y': Normal's scale is -"));
    kiln_text_free(&why);
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_cause_is_named),
        cmocka_unit_test(the_point_and_the_minibatch_decide_the_row),
        cmocka_unit_test(every_particle_is_searched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
