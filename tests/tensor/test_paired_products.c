/* A GPU's one kernel for two products of a tall matrix and the pass between them. */
#include "tests/support/devices.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 32771 };

typedef struct regression {
    int depth, width;
    bool by_column; /* the loss is wanted for each column, as chains want it */
} regression;

/* The outputs are the loss, and the gradients of the weights and of each column's offset. */
static void check(const kiln_test_device *on, regression of) {
    float *x = malloc(sizeof *x * ROWS * of.depth);
    static uint8_t y[ROWS];
    assert_non_null(x);
    for (int i = 0; i < ROWS * of.depth; i++) x[i] = sinf(0.37f * (float)i);
    for (int i = 0; i < ROWS; i++) y[i] = i % 3 == 0;
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    kiln_tensor matrix = kiln_label(
        kiln_array("x", (kiln_source){x, KILN_F32, NULL}, (kiln_shape){2, {ROWS, of.depth}}), 0,
        kiln_graph_plate("rows", ROWS, ROWS));
    kiln_tensor outcomes =
        kiln_array("y", (kiln_source){y, KILN_U8, NULL}, (kiln_shape){2, {ROWS, 1}});
    kiln_tensor w = kiln_variable(
        "w", kiln_cos(kiln_reshape(kiln_arange(of.depth * of.width), of.depth, of.width)));
    kiln_tensor offset = kiln_variable("offset", kiln_sin(kiln_arange(of.width)));
    kiln_tensor eta = kiln_add(kiln_matmul(matrix, w), offset);
    kiln_tensor terms = kiln_sub(kiln_softplus(eta), kiln_mul(outcomes, eta));
    kiln_tensor loss = of.by_column ? kiln_sum(kiln_cast(terms, KILN_WIDE), 0) : kiln_total(terms);
    const kiln_tensor outputs[] = {loss, kiln_grad(kiln_total(loss), w),
                                   kiln_grad(kiln_total(loss), offset)};
    kiln_program_spec spec = {graph, outputs, 3, .device = {.backend = KILN_CUDA}, .precision = 32};
    KILN_SCOPED_TEXT schedule = {0};
    kiln_program_facts facts;
    assert_ok(kiln_program_plan(&spec, &facts, &schedule, NULL));
    assert_non_null(strstr(schedule.chars, "between two products"));
    assert_int_equal(facts.products, 0);

    static double results[2][3][64 * 80];
    for (int side = 0; on && side < 2; side++) {
        spec.device = side ? on->device : kiln_test_cpu.device;
        spec.precision = side ? 32 : 64;
        kiln_program *program = kiln_program_create(&spec);
        assert_ok(program ? kiln_program_run(program, 1, NULL, NULL) : KILN_FAILED);
        for (int i = 0; i < 3; i++)
            assert_ok(kiln_program_read(program, outputs[i], results[side][i]));
        kiln_program_destroy(program);
    }
    /* With operands rounded to TF32, the errors would be far larger. */
    for (int i = 0; on && i < 3; i++)
        for (int64_t at = 0; at < kiln_shape_count(kiln_shape_of(outputs[i])); at++)
            assert_close(results[1][i][at], results[0][i][at], 1e-6 * ROWS, 2e-6);
    kiln_graph_destroy(graph);
    free(x);
}

static const regression cases[] = {{64, 64, true}, {38, 30, false}, {21, 70, true}};

static void a_regression_of_many_columns_is_one_kernel(void **state) {
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) check(NULL, cases[i]);
}

static void it_has_the_accuracy_of_float32(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) check(on, cases[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_regression_of_many_columns_is_one_kernel),
                                       KILN_TEST_ON(it_has_the_accuracy_of_float32, cuda)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
