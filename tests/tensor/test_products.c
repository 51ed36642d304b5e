/* Matrix products that are too large to fuse, in every orientation that a layer's value and its
 * two gradients take, with and without TF32. */
#include "tests/support/devices.h"

enum { RESULTS = 3 };

/* Multiples of 1/8 up to 1: TF32 holds them exactly, and float32 all their sums of products. */
static kiln_tensor exact_matrix(const char *name, int64_t rows, int64_t columns) {
    double *values = kiln_graph_alloc((size_t)(rows * columns) * sizeof *values);
    assert_non_null(values);
    for (int64_t i = 0; i < rows * columns; i++)
        values[i] = (double)((int64_t)(kiln_hash_string((uint64_t)i, name) % 17) - 8) / 8;
    return kiln_variable(name, kiln_constant(values, (kiln_shape){2, {rows, columns}}));
}

static void compare(kiln_device device, bool tf32, int64_t m, int64_t n, int64_t k) {
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    kiln_tensor a = exact_matrix("a", m, k), b = exact_matrix("b", k, n), c = kiln_matmul(a, b);
    kiln_tensor loss = kiln_total(kiln_mul(c, exact_matrix("weights", m, n)));
    kiln_tensor outputs[RESULTS] = {c, kiln_grad(loss, a), kiln_grad(loss, b)};
    kiln_program_spec spec = {.graph = graph,
                              .outputs = outputs,
                              .output_count = RESULTS,
                              .device = device,
                              .precision = 32,
                              .tf32 = tf32,
                              .threads = 1 + (int)(k % 3)};
    kiln_program_facts facts;
    assert_ok(kiln_program_plan(&spec, &facts, NULL, NULL));
    assert_int_equal(facts.products, RESULTS);
    kiln_program *program = kiln_program_create(&spec);
    assert_ok(program ? kiln_program_run(program, 1, NULL, NULL) : KILN_FAILED);
    for (int i = 0; i < RESULTS; i++) {
        int64_t count = kiln_shape_count(kiln_shape_of(outputs[i]));
        double *got = kiln_graph_alloc((size_t)count * sizeof *got);
        double *want = kiln_graph_alloc((size_t)count * sizeof *want);
        assert_ok(kiln_program_read(program, outputs[i], got));
        assert_ok(kiln_evaluate(1, &outputs[i], &want, (kiln_point){0}));
        for (int64_t j = 0; j < count; j++) assert_close(got[j], want[j], 0, 0);
    }
    kiln_program_destroy(program);
    kiln_graph_destroy(graph);
}

static void products_are_exact(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    static const int64_t sizes[][3] = {{67, 50, 33}, {9, 130, 601}, {141, 37, 290}, {40, 36, 1280}};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        for (int tf32 = 0; tf32 <= (on->device.backend == KILN_CUDA); tf32++)
            compare(on->device, tf32, sizes[i][0], sizes[i][1], sizes[i][2]);
}

int main(void) {
    const struct CMUnitTest tests[] = {KILN_TEST_ON_COMPILED_DEVICES(products_are_exact)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
