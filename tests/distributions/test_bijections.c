/* Bijections: their ranges, their inverses, and log determinants against numerical Jacobians. */
#include "tests/ppl/tracing.h"

#include <gsl/gsl_linalg.h>

#include <string.h>

enum { SIZE = 6, CONSTRAINTS = 16, MOST_ELEMENTS = 16 };
static const double start[SIZE] = {-1.3, 0, 0.4, 2.5, -0.2, 1};

static void list_constraints(kiln_constraint *constraints) {
    kiln_tensor bound = kiln_variable("bound", kiln_vector(-2, 0.5, 1, 7, 0, 3));
    kiln_tensor one_bound = kiln_variable("one bound", kiln_scalar(-2));
    const kiln_constraint all[CONSTRAINTS] = {
        {0},
        kiln_real(),
        kiln_positive(),
        kiln_unit_interval(),
        kiln_greater_than(bound),
        kiln_less_than(3),
        kiln_interval(bound, 9),
        kiln_simplex(SIZE + 1),
        kiln_zero_sum(SIZE + 1),
        kiln_ordered(SIZE),
        kiln_positive_ordered(SIZE),
        kiln_constraint_narrow(kiln_less_than(one_bound), kiln_ordered(SIZE)),
        kiln_constraint_narrow(kiln_interval(one_bound, 5), kiln_ordered(SIZE)),
        kiln_corr_cholesky(4),
        kiln_lower_cholesky(3),
        kiln_positive_definite(3)};
    memcpy(constraints, all, sizeof all);
}

/* Whether the element is one of those by which volume in the set is measured. */
static bool is_coordinate(kiln_constraint set, int element) {
    if (kiln_constraint_event_rank(set) < 2)
        return set.type != kiln_simplex(1).type || element < SIZE;
    int64_t row = element / set.size, column = element % set.size;
    return column < row || (column == row && set.type != kiln_corr_cholesky(1).type);
}

/* Half the log determinant of J'J, which also serves where there are more coordinates than SIZE. */
static double numerical_log_det(kiln_constraint set, kiln_tensor raw) {
    const double step = 1e-5;
    kiln_tensor value = kiln_constrain(set, raw);
    double slopes[SIZE][MOST_ELEMENTS] = {0}, products[SIZE][SIZE] = {0};
    for (int column = 0; column < SIZE; column++) {
        double moved[SIZE], images[2][MOST_ELEMENTS] = {0};
        kiln_binding binding = {raw, moved};
        for (int side = 0; side < 2; side++) {
            memcpy(moved, start, sizeof moved);
            moved[column] += side ? step : -step;
            evaluate(value, (kiln_point){.bindings = &binding, .binding_count = 1}, images[side]);
        }
        for (int i = 0; i < MOST_ELEMENTS; i++)
            if (is_coordinate(set, i))
                slopes[column][i] = (images[1][i] - images[0][i]) / (2 * step);
    }
    for (int i = 0; i < SIZE * SIZE; i++)
        for (int k = 0; k < MOST_ELEMENTS; k++)
            products[i / SIZE][i % SIZE] += slopes[i / SIZE][k] * slopes[i % SIZE][k];
    size_t order[SIZE];
    gsl_permutation permutation = {SIZE, order};
    gsl_matrix_view matrix = gsl_matrix_view_array(&products[0][0], SIZE, SIZE);
    int sign = 0;
    gsl_linalg_LU_decomp(&matrix.matrix, &permutation, &sign);
    return gsl_linalg_LU_lndet(&matrix.matrix) / 2;
}

TEST(bijections_invert_and_have_their_jacobians) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    kiln_constraint constraints[CONSTRAINTS];
    list_constraints(constraints);
    kiln_tensor raw = kiln_variable("raw", kiln_vector_of(SIZE, start)), outputs[3 * CONSTRAINTS];
    kiln_tensor batch = kiln_stack(kiln_neg(raw), raw, 0);
    for (int i = 0; i < CONSTRAINTS; i++) {
        kiln_tensor value = kiln_constrain(constraints[i], batch);
        kiln_shape unconstrained = kiln_unconstrained_shape(constraints[i], kiln_shape_of(value));
        assert_true(kiln_shape_equal(unconstrained, kiln_shape_of(batch)));
        outputs[3 * i] = kiln_total(kiln_at(kiln_constrain_log_det(constraints[i], batch), 1));
        outputs[3 * i + 1] =
            kiln_total(kiln_abs(kiln_sub(kiln_unconstrain(constraints[i], value), batch)));
        outputs[3 * i + 2] = kiln_total(kiln_not(kiln_constraint_contains(constraints[i], value)));
    }
    kiln_program *program = run_once(on, 64, COUNT(outputs), outputs);
    for (int i = 0; i < CONSTRAINTS; i++) {
        double got[3];
        for (int k = 0; k < 3; k++)
            assert_ok(kiln_program_read(program, outputs[3 * i + k], &got[k]));
        assert_close(got[0], numerical_log_det(constraints[i], raw), 1e-8, 0);
        assert_close(got[1], 0, 1e-12, 0);
        assert_close(got[2], 0, 0, 0);
    }
    kiln_program_destroy(program);
    close_graph();
}

TEST(rounding_never_leaves_an_interval) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    kiln_tensor raw = kiln_variable("raw", kiln_vector(-200, -40, 40, 200));
    /* In float32, -1e6 + (0.1 + 1e6) is 0.125. */
    kiln_constraint interval = kiln_interval(-1e6, 0.1);
    const kiln_tensor outputs[] = {kiln_constrain(interval, raw),
                                   kiln_constrain_log_det(interval, raw)};
    kiln_program *program = run_once(on, 32, 2, outputs);
    double values[4], log_dets[4];
    assert_ok(kiln_program_read(program, outputs[0], values));
    assert_ok(kiln_program_read(program, outputs[1], log_dets));
    for (int i = 0; i < 4; i++) assert_true(values[i] >= -1e6 && values[i] <= (float)0.1);
    assert_close(log_dets[3], log(1e6) - 200, 1e-4, 0);
    kiln_program_destroy(program);
    close_graph();
}

TEST(latent_bounds_get_gradients) {
    open_graph();
    kiln_tensor high = kiln_variable("high", kiln_scalar(3)), raw = kiln_scalar(log(3));
    kiln_constraint interval = kiln_interval(1, high);
    assert_close(number_of(kiln_grad(kiln_total(kiln_constrain(interval, raw)), high)), 0.75, 1e-15,
                 0);
    assert_close(number_of(kiln_grad(kiln_total(kiln_constrain_log_det(interval, raw)), high)), 0.5,
                 1e-15, 0);
    close_graph();
}

TEST(degenerate_sets) {
    open_graph();
    kiln_tensor nothing = kiln_full(0.0, 0);
    assert_close(number_of(kiln_constrain(kiln_simplex(1), nothing)), 1, 0, 0);
    assert_close(number_of(kiln_constrain_log_det(kiln_simplex(1), nothing)), 0, 0, 0);
    assert_close(number_of(kiln_constrain(kiln_corr_cholesky(1), nothing)), 1, 0, 0);
    assert_close(number_of(kiln_constrain_log_det(kiln_corr_cholesky(1), nothing)), 0, 0, 0);
    assert_int_equal(kiln_size(kiln_unconstrain(kiln_corr_cholesky(1), kiln_full(1, 1, 1)), 0), 0);
    assert_true(isnan(number_of(kiln_unconstrain(kiln_corr_cholesky(2), kiln_full(1, 2, 2)))));
    assert_true(isnan(number_of(kiln_unconstrain(kiln_zero_sum(2), kiln_vector(1, 1)))));
    assert_true(isnan(number_of(kiln_unconstrain(kiln_simplex(2), kiln_vector(1, 1)))));
    assert_close(number_of(kiln_constrain(kiln_interval(1, INFINITY), kiln_scalar(0))), 2, 0, 0);
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(bijections_invert_and_have_their_jacobians),
        KILN_TEST_ON_COMPILED_DEVICES(rounding_never_leaves_an_interval),
        cmocka_unit_test(latent_bounds_get_gradients),
        cmocka_unit_test(degenerate_sets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
