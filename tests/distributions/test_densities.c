/* Log densities and their gradients against GSL, at the edges, and with invalid arguments. */
#include "tests/distributions/families.h"

#include <string.h>

/* The derivative of GSL's log density in an argument, or for `argument_count` in the value. */
static double slope(const family *of, int point, int input) {
    double inputs[MOST_ARGUMENTS + 1];
    memcpy(inputs, of->arguments[point], sizeof of->arguments[point]);
    inputs[of->argument_count] = of->values[point];
    double centre = inputs[input], step = 1e-4 * fmin(fabs(centre), 1), sum = 0;
    const double offsets[] = {-2, -1, 1, 2}, weights[] = {1, -8, 8, -1};
    for (int i = 0; i < 4; i++) {
        inputs[input] = centre + offsets[i] * step;
        sum += weights[i] * log(of->density(inputs[of->argument_count], inputs));
    }
    return sum / (12 * step);
}

static int differentiable_inputs(const family *of) { return of->argument_count + !of->discrete; }

/* For each family: the log density, then its gradient in each input. */
static int build(kiln_tensor *outputs) {
    int count = 0;
    for (const family *of = families; of < families + FAMILIES; of++) {
        kiln_tensor inputs[MOST_ARGUMENTS + 1];
        argument_variables(of, inputs);
        inputs[of->argument_count] = variable_of(of->name, -1, POINTS, of->values);
        kiln_tensor log_prob = kiln_log_prob(of->make(inputs), inputs[of->argument_count]);
        outputs[count++] = log_prob;
        for (int i = 0; i < differentiable_inputs(of); i++)
            outputs[count++] = kiln_grad(kiln_total(log_prob), inputs[i]);
    }
    return count;
}

static void compare(const kiln_test_device *on, int precision, double value_tolerance,
                    double slope_tolerance) {
    open_graph();
    kiln_tensor outputs[FAMILIES * (MOST_ARGUMENTS + 2)], *next = outputs;
    kiln_program *program = run_once(on, precision, build(outputs), outputs);
    for (const family *of = families; of < families + FAMILIES; of++) {
        for (int input = -1; input < differentiable_inputs(of); input++) {
            double got[POINTS], tolerance = input < 0 ? value_tolerance : slope_tolerance;
            assert_ok(kiln_program_read(program, *next++, got));
            for (int point = 0; point < POINTS; point++) {
                double want = input < 0 ? log(of->density(of->values[point], of->arguments[point]))
                                        : slope(of, point, input);
                if (!(fabs(got[point] - want) <= tolerance * fmax(1, fabs(want))))
                    fail_msg("%s, input %d, point %d: %.17g, not %.17g", of->name, input, point,
                             got[point], want);
            }
        }
    }
    kiln_program_destroy(program);
    close_graph();
}

TEST(match_gsl_in_float64) { compare(kiln_test_device_of(state), 64, 1e-11, 1e-7); }

/* The inputs themselves are rounded, and a point 800 scales from 0 magnifies that. */
TEST(match_gsl_in_float32) { compare(kiln_test_device_of(state), 32, 1e-4, 2e-4); }

/* A number that the graph cannot see through. */
static kiln_tensor opaque(double number) {
    static int made;
    return kiln_at(variable_of("opaque", made++, 1, &number), 0);
}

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

/* Returns how many combinations broke the argument's rule. */
static int spoil_argument(const family *of, int spoilt) {
    const double candidates[] = {NAN, -INFINITY, -2.5, -1, -0.5, 0, 1.5, INFINITY};
    const double values[] = {0, 1, of->values[0]};
    int broken = 0;
    for (int i = 0; i < COUNT(candidates); i++) {
        kiln_tensor arguments[MOST_ARGUMENTS];
        for (int k = 0; k < of->argument_count; k++)
            arguments[k] = opaque(k == spoilt ? candidates[i] : of->arguments[0][k]);
        kiln_distribution distribution = of->make(arguments);
        kiln_argument_rule rule = distribution.density->family->arguments[spoilt].rule;
        if (kiln_rule_holds(rule, candidates[i], of->arguments[0][0])) continue;
        for (int k = 0; k < COUNT(values); k++, broken++)
            if (isfinite(number_of(kiln_log_prob(distribution, values[k]))) ||
                isfinite(number_of(kiln_log_prob(distribution, opaque(values[k])))))
                fail_msg("%s is finite at %g with argument %d = %g", of->name, values[k], spoilt,
                         candidates[i]);
    }
    return broken;
}

TEST(invalid_arguments_never_give_a_finite_density) {
    for (const family *of = families; of < families + FAMILIES; of++) {
        open_graph();
        for (int i = 0; i < of->argument_count; i++) assert_true(spoil_argument(of, i) > 0);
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
        KILN_TEST_ON_EACH_DEVICE(match_gsl_in_float64),
        KILN_TEST_ON_COMPILED_DEVICES(match_gsl_in_float32),
        KILN_TEST_ON_EACH_DEVICE(edges_of_the_support),
        cmocka_unit_test(invalid_arguments_never_give_a_finite_density),
        cmocka_unit_test(events_are_summed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
