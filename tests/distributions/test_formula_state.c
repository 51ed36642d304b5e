/* The formulas of a user's family or bijection reach its state. */
#include "tests/support/testing.h"

#include <kiln/kiln.h>
#include <math.h>

static double number_in(const kiln_tensor *arguments) {
    return *(const double *)kiln_formula_state(arguments);
}

/* An exponential with the argument as its rate, which starts at the state's number. */
static kiln_constraint shifted_support(const kiln_tensor *arguments) {
    return kiln_greater_than(number_in(arguments));
}

static kiln_tensor shifted_log_prob(const kiln_tensor *arguments, kiln_tensor x) {
    return kiln_log_prob(kiln_exponential(arguments[0]), kiln_sub(x, number_in(arguments)));
}

static kiln_tensor stretch(const kiln_tensor *arguments, kiln_tensor x) {
    return kiln_mul(x, number_in(arguments));
}

static kiln_tensor shrink(const kiln_tensor *arguments, kiln_tensor y) {
    return kiln_div(y, number_in(arguments));
}

static kiln_tensor stretch_log_det(const kiln_tensor *arguments, kiln_tensor x) {
    (void)x;
    return kiln_scalar(log(number_in(arguments)));
}

static kiln_tensor stateless_log_prob(const kiln_tensor *arguments, kiln_tensor x) {
    return kiln_mul(x, kiln_formula_state(arguments) ? NAN : -1);
}

static const double one = 1, three = 3;
#define SHIFTED(by)                                                                                \
    {                                                                                              \
        .name = "Shifted", .arguments = {{.name = "rate", .rule = KILN_RULE_POSITIVE}},            \
        .support_of = shifted_support, .log_prob = shifted_log_prob, .state = &(by)                \
    }
static const kiln_family from_one = SHIFTED(one), from_three = SHIFTED(three);
static const kiln_family released = {
    .name = "Released", .support = kiln_positive, .log_prob = stateless_log_prob, .state = &one};

static void model(void *context) {
    (void)context;
    kiln_bijection tripled = {.name = "Stretch",
                              .forward = stretch,
                              .inverse = shrink,
                              .log_det = stretch_log_det,
                              .state = &three};
    kiln_observe("a", kiln_distribution_of(&from_one, 2), 4);
    kiln_observe("b", kiln_distribution_of(&from_three, 2), 4);
    kiln_observe(
        "c", kiln_transformed(kiln_distribution_of(&from_one, 2), kiln_transform_of(&tripled)), 6);
    /* The descriptor of 0.1.0 ends before the state. */
    kiln_observe("d", kiln_distribution_from(&released, offsetof(kiln_family, state), 0, NULL), 5);
}

static void each_descriptor_has_its_own_state(void **state) {
    (void)state;
    kiln_trace *trace = kiln_trace_create(.model = model);
    assert_non_null(trace);
    const char *sites[] = {"a", "b", "c", "d"};
    const double expected[] = {log(2) - 6, log(2) - 2, log(2) - 2 - log(3), -5};
    for (int i = 0; i < 4; i++) {
        double log_prob = 0;
        assert_ok(kiln_trace_log_probs(trace, sites[i], &log_prob, 1));
        assert_close(log_prob, expected[i], 1e-14, 0);
    }
    kiln_trace_destroy(trace);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_descriptor_has_its_own_state)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
