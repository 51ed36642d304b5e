/* Rows and steps that a mask leaves out reach no gradient, whatever they compute. */
#include "tests/ppl/tracing.h"

#include <kiln/kiln.h>

/* The gradient of a model's log joint in its one parameter, "a". */
static double slope_of(kiln_model model, double padding) {
    open_graph();
    kiln_trace *trace = run_with((kiln_tracer_spec){.context = &padding}, model);
    require_no_error();
    kiln_tensor a = kiln_tracer_parameter(trace->tracer, "a")->variable;
    double slope = number_of(kiln_grad(kiln_trace_log_joint(trace), a));
    close_graph();
    return slope;
}

/* The logarithm of a padding of 0 enters the carry. */
static void ragged_series(void *padding) {
    kiln_tensor a = kiln_param("a", 0.5), level = kiln_scalar(0);
    kiln_tensor y = kiln_log(kiln_vector(M_E, M_E, *(double *)padding, *(double *)padding));
    KILN_SCAN("time", 4, &level) {
        KILN_MASK(kiln_lt(kiln_plate_index("time"), 2)) {
            level = kiln_mul(a, kiln_add(level, kiln_observe("y", kiln_normal(level, 1), y)));
        }
    }
}

TEST(padding_that_is_not_finite_stays_out_of_a_scan) {
    assert_close(slope_of(ragged_series, 0), 0.5, 1e-14, 0);
}

static void observe_first_row(kiln_tensor covariance, double second) {
    kiln_tensor y = kiln_reshape(kiln_vector(2, 0, second, second), 2, 2);
    KILN_PLATE("rows", 2)
        KILN_MASK(kiln_vector(1, 0)) kiln_observe("y", kiln_multivariate_normal(0, covariance), y);
}

static kiln_tensor identity(void) { return kiln_reshape(kiln_vector(1, 0, 0, 1), 2, 2); }

static void padded_vector(void *padding) {
    observe_first_row(kiln_mul(kiln_param("a", 1), identity()), *(double *)padding);
}

static void padded_matrix(void *padding) {
    kiln_tensor size = kiln_reshape(kiln_vector(1, *(double *)padding), 2, 1, 1);
    observe_first_row(kiln_mul(kiln_param("a", 1), size, identity()), 0);
}

TEST(a_masked_vector_or_matrix_stays_out_of_a_solve) {
    assert_close(slope_of(padded_vector, NAN), 1, 1e-14, 0);
    assert_close(slope_of(padded_matrix, NAN), 1, 1e-14, 0);
    assert_close(slope_of(padded_matrix, -1), 1, 1e-14, 0);
}

/* The row's covariate is broadcast over the categories before the mask meets it. */
static void padded_covariate(void *padding) {
    kiln_tensor effect =
        kiln_mul(kiln_param("a", 0), kiln_log(kiln_vector(M_E, *(double *)padding)));
    KILN_PLATE("rows", 2)
        KILN_MASK(kiln_vector(1, 0))
            kiln_observe("y", kiln_categorical_logits(kiln_stack(0, effect, -1)), 1);
}

TEST(a_mask_outlasts_a_sum_within_its_row) {
    assert_close(slope_of(padded_covariate, 0), 0.5, 1e-14, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mask_outlasts_a_sum_within_its_row),
        cmocka_unit_test(padding_that_is_not_finite_stays_out_of_a_scan),
        cmocka_unit_test(a_masked_vector_or_matrix_stays_out_of_a_solve)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
