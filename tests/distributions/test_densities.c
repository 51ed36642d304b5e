/* Log densities at the edges, in the cases that defeat float32, and with invalid arguments. */
#include "tests/distributions/catalogue.h"

TEST(edges_of_the_support) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    const struct {
        kiln_distribution distribution;
        double value, expected;
    } edges[] = {
        {kiln_poisson(opaque(0)), 0, 0},
        {kiln_poisson(opaque(0)), 1, -INFINITY},
        {kiln_poisson(kiln_exp(opaque(-800))), 2, -1600 - M_LN2},
        {kiln_poisson_log(opaque(-INFINITY)), 0, 0},
        {kiln_poisson(opaque(2)), 0.5, -INFINITY},
        {kiln_poisson(opaque(2)), -1, -INFINITY},
        {kiln_negative_binomial2(opaque(0), opaque(2)), 0, 0},
        {kiln_negative_binomial2(opaque(1), opaque(2)), -3, -INFINITY},
        {kiln_bernoulli(opaque(0)), 0, 0},
        {kiln_bernoulli(opaque(1)), 1, 0},
        {kiln_bernoulli(opaque(1)), 0, -INFINITY},
        {kiln_bernoulli(opaque(0.5)), 2, -INFINITY},
        {kiln_bernoulli_logits(opaque(INFINITY)), 1, 0},
        {kiln_bernoulli_logits(opaque(-900)), 1, -900},
        {kiln_gamma(opaque(1), opaque(2)), 0, M_LN2},
        {kiln_gamma(opaque(3), opaque(2)), 0, -INFINITY},
        {kiln_gamma(opaque(3), opaque(2)), -1, -INFINITY},
        {kiln_beta(opaque(1), opaque(5)), 0, log(5)},
        {kiln_beta(5, 1), 1, log(5)},
        {kiln_beta(opaque(2), opaque(2)), 1.5, -INFINITY},
        {kiln_log_normal(0, 1), 0, -INFINITY},
        {kiln_log_normal(0, 1), -1, -INFINITY},
        {kiln_half_normal(1), -1, -INFINITY},
        {kiln_half_cauchy(1), -1, -INFINITY},
        {kiln_exponential(2), 0, M_LN2},
        {kiln_exponential(2), -1, -INFINITY},
        {kiln_uniform(0, 2), 2, -M_LN2},
        {kiln_uniform(0, 2), 2.5, -INFINITY},
        {kiln_binomial(opaque(50), opaque(0)), 0, 0},
        {kiln_binomial(opaque(50), opaque(1)), 50, 0},
        {kiln_binomial(opaque(50), opaque(1)), 4, -INFINITY},
        {kiln_geometric(opaque(1)), 0, 0},
        {kiln_weibull(opaque(2), opaque(1)), 0, -M_LN2},
        {kiln_kumaraswamy(opaque(2), opaque(1)), 1, M_LN2},
        {kiln_zero_inflated_poisson(opaque(0), opaque(900)), 0, -900},
        {kiln_flat(kiln_positive()), 1e30, 0},
        {kiln_flat(kiln_positive()), -1, -INFINITY},
    };
    kiln_tensor outputs[COUNT(edges)];
    for (int i = 0; i < COUNT(edges); i++)
        outputs[i] = kiln_log_prob(edges[i].distribution, opaque(edges[i].value));
    kiln_program *program = run_once(on, 64, COUNT(edges), outputs);
    for (int i = 0; i < COUNT(edges); i++) {
        double got = NAN;
        assert_ok(kiln_program_read(program, outputs[i], &got));
        if (got != edges[i].expected && !(fabs(got - edges[i].expected) < 1e-12))
            fail_msg("edge %d: %.17g, not %.17g", i, got, edges[i].expected);
    }
    kiln_program_destroy(program);
    close_graph();
}

/* From mpmath. Textbook formulas get few or none of these digits in float32. */
TEST(large_counts_and_shapes_keep_their_digits) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    const struct {
        kiln_distribution distribution;
        double value, expected;
    } cases[] = {
        {kiln_poisson(opaque(1e7)), 1e7, -8.977986367017},
        {kiln_poisson_log(opaque(log(1e7))), 1e7, -8.977986367017},
        {kiln_negative_binomial2(opaque(50), opaque(0x1p30)), 40, -3.839719469692},
        {kiln_negative_binomial2(kiln_exp(opaque(log(50))), opaque(0x1p30)), 40, -3.839719469692},
        {kiln_negative_binomial2(opaque(10), opaque(1e5)), 200, -412.5355998301},
        {kiln_negative_binomial2(kiln_exp(opaque(log(10))), opaque(1e5)), 200, -412.5355998301},
        {kiln_gamma(opaque(1e7), opaque(1e7)), 1, 7.140109283941},
        {kiln_gamma(opaque(3), opaque(1)), -1, -INFINITY},
        {kiln_beta(opaque(1), opaque(5)), 0, 1.609437912434},
    };
    kiln_tensor outputs[COUNT(cases)];
    for (int i = 0; i < COUNT(cases); i++) /* a C number, as a model's observation is data */
        outputs[i] = kiln_log_prob(cases[i].distribution, cases[i].value);
    kiln_program *program = run_once(on, 32, COUNT(cases), outputs);
    for (int i = 0; i < COUNT(cases); i++) {
        double got = NAN;
        assert_ok(kiln_program_read(program, outputs[i], &got));
        assert_close(got, cases[i].expected, 0, 5e-6);
    }
    kiln_program_destroy(program);
    close_graph();
}

/* Returns how many combinations broke the argument's rule. */
static int spoil_argument(const entry *of, int spoilt) {
    const double candidates[] = {NAN, -INFINITY, -2.5, -1, -0.5, 0, 1.5, INFINITY};
    const double values[] = {0, 1, 0.4, 3, 200};
    int broken = 0;
    for (int i = 0; i < COUNT(candidates); i++) {
        kiln_tensor arguments[LONGEST_SET];
        for (int k = 0; k < of->argument_count; k++)
            arguments[k] = opaque(k == spoilt ? candidates[i] : of->sets[0][k]);
        kiln_distribution distribution = of->make(arguments);
        kiln_argument_rule rule = distribution.density->family->arguments[spoilt].rule;
        double given = number_of(distribution.density->arguments[spoilt]);
        if (kiln_rule_holds(rule, given, of->sets[0][0])) continue;
        for (int k = 0; k < COUNT(values); k++, broken++)
            if (isfinite(number_of(kiln_log_prob(distribution, values[k]))) ||
                isfinite(number_of(kiln_log_prob(distribution, opaque(values[k])))))
                print_error("%s is finite at %g with argument %d = %g\n", of->name, values[k],
                            spoilt, candidates[i]),
                    broken = -1000;
    }
    return broken;
}

TEST(invalid_arguments_never_give_a_finite_density) {
    int failures = 0;
    for (const entry *of = catalogue; of < catalogue + ENTRIES; of++) {
        open_graph();
        for (int i = 0; i < of->argument_count; i++) failures += spoil_argument(of, i) <= 0;
        close_graph();
    }
    assert_int_equal(failures, 0);
}

TEST(values_outside_the_support_give_minus_infinity) {
    const double values[] = {-1e9, -200, -3, -1, -0.5, 0.5, 1.5, 200.5, 1e9};
    for (const entry *of = catalogue; of < catalogue + ENTRIES; of++) {
        open_graph();
        kiln_tensor arguments[LONGEST_SET];
        for (int k = 0; k < of->argument_count; k++) arguments[k] = opaque(of->sets[0][k]);
        kiln_distribution distribution = of->make(arguments);
        for (int i = 0; i < COUNT(values); i++) {
            kiln_tensor x = opaque(values[i]);
            double got = number_of(kiln_log_prob(distribution, x));
            bool inside = number_of(kiln_constraint_contains(distribution.density->support, x));
            if (inside ? isnan(got) : got != -INFINITY)
                fail_msg("%s gives %g at %g", of->name, got, values[i]);
        }
        close_graph();
    }
}

TEST(events_are_summed) {
    open_graph();
    kiln_tensor locs = kiln_reshape(kiln_vector(0, 1, 2, 3, 4, 5), 2, 3);
    double rows[2];
    evaluate(kiln_log_prob(kiln_to_event(kiln_normal(locs, 1), 1), kiln_full(0, 3)),
             (kiln_point){0}, rows);
    assert_close(rows[0], 3 * LOG_PHI_0 - 2.5, 1e-14, 0);
    assert_close(rows[1], 3 * LOG_PHI_0 - 25, 1e-14, 0);
    /* This density does not mention its value, and must still count once for each element. */
    kiln_distribution box = kiln_iid(kiln_iid(kiln_uniform(0, 2), 3), 4);
    assert_close(number_of(kiln_log_prob(box, kiln_full(1, 4, 3))), -12 * M_LN2, 1e-14, 0);
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(large_counts_and_shapes_keep_their_digits),
        cmocka_unit_test(values_outside_the_support_give_minus_infinity),
        KILN_TEST_ON_EACH_DEVICE(edges_of_the_support),
        cmocka_unit_test(invalid_arguments_never_give_a_finite_density),
        cmocka_unit_test(events_are_summed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
