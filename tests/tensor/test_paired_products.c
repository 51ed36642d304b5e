/* A GPU's one kernel for a shallow product, the pass after it, and the products of its gradients.
 */
#include "tests/support/large_programs.h"

#include <math.h>
#include <stdlib.h>

enum { OUTPUTS = 5 };
typedef enum learned { WEIGHTS = 1, FACTORS = 2, BOTH = 3 } learned;

typedef struct factor_model {
    int rows, depth, width;
    learned learned;
    bool by_column; /* the loss is wanted for each column, as chains want it */
    bool softmax, tf32;
} factor_model;

static kiln_tensor waves(int rows, int columns, double frequency) {
    kiln_tensor at = kiln_reshape(kiln_arange(rows * columns), rows, columns);
    return kiln_sin(kiln_mul(kiln_cast(at, KILN_WIDE), frequency));
}

/* Returns how many outputs there are. */
static int build(factor_model m, const float *data, const uint8_t *y, kiln_tensor *outputs) {
    int rows = kiln_graph_plate("rows", m.rows, m.rows), count = 0;
    kiln_tensor x =
        kiln_array("x", (kiln_source){data, KILN_F32, NULL}, (kiln_shape){2, {m.rows, m.depth}});
    kiln_tensor w = kiln_cast(waves(m.depth, m.width, 1), KILN_REAL);
    if (m.learned & FACTORS) x = kiln_variable("factors", x);
    if (m.learned & WEIGHTS) w = kiln_variable("weights", w);
    kiln_tensor outcomes =
        kiln_array("y", (kiln_source){y, KILN_U8, NULL}, (kiln_shape){2, {m.rows, m.width}});
    kiln_tensor offset = kiln_variable("offset", kiln_sin(kiln_arange(m.width)));
    kiln_tensor row_offset = kiln_variable("row offset", kiln_cast(waves(m.rows, 1, 1), KILN_REAL));
    kiln_tensor eta = kiln_add(kiln_matmul(kiln_label(x, 0, rows), w), offset);
    if (m.learned & FACTORS) eta = kiln_add(eta, row_offset);
    kiln_tensor terms = m.softmax ? kiln_neg(kiln_mul(outcomes, kiln_log_softmax(eta, -1)))
                                  : kiln_sub(kiln_softplus(eta), kiln_mul(outcomes, eta));
    kiln_tensor loss = m.by_column ? kiln_sum(kiln_cast(terms, KILN_WIDE), 0) : kiln_total(terms);
    outputs[count++] = loss;
    outputs[count++] = kiln_grad(kiln_total(loss), offset);
    if (m.learned & WEIGHTS) outputs[count++] = kiln_grad(kiln_total(loss), w);
    if (m.learned & FACTORS) outputs[count++] = kiln_grad(kiln_total(loss), x);
    if (m.learned & FACTORS) outputs[count++] = kiln_grad(kiln_total(loss), row_offset);
    return count;
}

static void check(const kiln_test_device *on, factor_model m) {
    float *x = malloc(sizeof *x * m.rows * m.depth);
    uint8_t *y = malloc((size_t)m.rows * m.width);
    assert_true(x && y);
    for (int i = 0; i < m.rows * m.depth; i++)
        x[i] = 0.2f * (float)(i % 3) + sinf(0.37f * (float)i);
    for (int i = 0; i < m.rows * m.width; i++) y[i] = i % 11 < 3;
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    kiln_tensor outputs[OUTPUTS];
    kiln_program_spec spec = {graph, outputs, build(m, x, y, outputs), .tf32 = m.tf32};
    if (on)
        kiln_test_matches_float64(spec, on, m.tf32 ? 5e-3 : 1e-5);
    else
        assert_int_equal(kiln_test_gpu_plan(spec, "between products", m.learned == BOTH).products,
                         0);
    kiln_graph_destroy(graph);
    free(x), free(y);
}

static const factor_model cases[] = {
    {32771, 64, 64, WEIGHTS, .by_column = true}, {32771, 38, 30, WEIGHTS, .softmax = true},
    {32771, 21, 70, BOTH, .by_column = true},    {32771, 50, 13, BOTH, .softmax = false},
    {4099, 40, 1001, FACTORS, .softmax = false}, {4099, 16, 1000, BOTH, .tf32 = true},
    {4099, 9, 900, BOTH, .softmax = false}};

static void a_factor_model_is_one_kernel(void **state) {
    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) check(NULL, cases[i]);
}

static void it_has_the_accuracy_of_its_type(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) check(on, cases[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_factor_model_is_one_kernel),
                                       KILN_TEST_ON(it_has_the_accuracy_of_its_type, cuda)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
