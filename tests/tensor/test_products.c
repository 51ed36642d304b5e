/* Matrix products that are too large to fuse, in every orientation that a layer's value and its
 * two gradients take, with and without TF32. */
#include "tests/support/devices.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { RESULTS = 3 };

/* Multiples of 1/8 up to 1: TF32 holds them exactly, and float32 all their sums of products. */
static kiln_tensor exact_matrix(const char *name, int64_t rows, int64_t columns) {
    double *values = kiln_graph_alloc((size_t)(rows * columns) * sizeof *values);
    assert_non_null(values);
    for (int64_t i = 0; i < rows * columns; i++)
        values[i] = (double)((int64_t)(kiln_hash_string((uint64_t)i, name) % 17) - 8) / 8;
    return kiln_variable(name, kiln_constant(values, (kiln_shape){2, {rows, columns}}));
}

static kiln_program_spec spec_of(kiln_graph *graph, kiln_tensor *outputs, int count,
                                 kiln_device device, bool tf32) {
    return (kiln_program_spec){.graph = graph,
                               .outputs = outputs,
                               .output_count = count,
                               .device = device,
                               .precision = 32,
                               .tf32 = tf32};
}

static void assert_exact(const kiln_program_spec *spec) {
    kiln_program *program = kiln_program_create(spec);
    assert_ok(program ? kiln_program_run(program, 1, NULL, NULL) : KILN_FAILED);
    for (int i = 0; i < spec->output_count; i++) {
        int64_t count = kiln_shape_count(kiln_shape_of(spec->outputs[i]));
        double *got = kiln_graph_alloc((size_t)count * sizeof *got);
        double *want = kiln_graph_alloc((size_t)count * sizeof *want);
        assert_ok(kiln_program_read(program, spec->outputs[i], got));
        assert_ok(kiln_evaluate(1, &spec->outputs[i], &want, (kiln_point){0}));
        for (int64_t j = 0; j < count; j++) assert_close(got[j], want[j], 0, 0);
    }
    kiln_program_destroy(program);
}

static void assert_plans(const kiln_program_spec *spec, const char *words) {
    KILN_SCOPED_TEXT schedule = {0};
    assert_ok(kiln_program_plan(spec, &(kiln_program_facts){0}, &schedule, NULL));
    if (!strstr(kiln_text_string(&schedule), words)) fail_msg("%s", kiln_text_string(&schedule));
}

static void compare(kiln_device device, bool tf32, int64_t m, int64_t n, int64_t k) {
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    kiln_tensor a = exact_matrix("a", m, k), b = exact_matrix("b", k, n), c = kiln_matmul(a, b);
    kiln_tensor loss = kiln_total(kiln_mul(c, exact_matrix("weights", m, n)));
    kiln_tensor outputs[RESULTS] = {c, kiln_grad(loss, a), kiln_grad(loss, b)};
    kiln_program_spec spec = spec_of(graph, outputs, RESULTS, device, tf32);
    spec.threads = 1 + (int)(k % 3);
    kiln_program_facts facts;
    assert_ok(kiln_program_plan(&spec, &facts, NULL, NULL));
    assert_int_equal(facts.products, RESULTS);
    assert_exact(&spec);
    kiln_graph_destroy(graph);
}

static void products_are_exact(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    static const int64_t sizes[][3] = {{67, 50, 33}, {9, 130, 601}, {141, 37, 290}, {40, 36, 1280}};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        for (int tf32 = 0; tf32 <= (on->device.backend == KILN_CUDA); tf32++)
            compare(on->device, tf32, sizes[i][0], sizes[i][1], sizes[i][2]);
}

static void two_sums_in_turn_are_one_product(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    enum { ROWS = 70, COLUMNS = 40, OUTER = 5, INNER = 12 };
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    kiln_tensor a = kiln_variable(
        "left", kiln_reshape(exact_matrix("a", ROWS, OUTER * INNER), ROWS, 1, OUTER, INNER));
    kiln_tensor b = kiln_variable(
        "right", kiln_reshape(exact_matrix("b", COLUMNS, OUTER * INNER), COLUMNS, OUTER, INNER));
    kiln_tensor c = kiln_sum(kiln_sum(kiln_mul(a, b), -1), -1);
    kiln_program_spec spec = spec_of(graph, &c, 1, on->device, false);
    assert_plans(&spec, "over 5, 12");
    assert_exact(&spec);
    kiln_graph_destroy(graph);
}

/* ---- Epilogues ---- */

/* Series, steps, width and depth. They give whole and sliced products, turned or not. */
static const int64_t layers[][4] = {
    {13, 15, 51, 33}, {3, 5, 131, 601}, {40, 60, 132, 136}, {2, 10, 3000, 70}};

/* A layer with a bias and a rectifier, over series that end at a length which is looked up. Its
 * results have sums of their own, and one output needs the bare product. */
static void make_layer(const int64_t *n, kiln_tensor outputs[RESULTS]) {
    kiln_tensor x = kiln_reshape(exact_matrix("x", n[0] * n[1], n[3]), n[0], n[1], n[3]);
    kiln_tensor product = kiln_matmul(kiln_variable("stack", x), exact_matrix("w", n[3], n[2]));
    kiln_tensor h = kiln_maximum(kiln_add(product, exact_matrix("bias", 1, n[2])), 0);
    kiln_tensor kind = kiln_gt(exact_matrix("kind", n[0], 1), 0);
    kiln_tensor length =
        kiln_take(kiln_vector(1, 2, 40, 3, 4, 5, 6, 7, 8, 9), kiln_mul(kind, 2), 0);
    kiln_tensor is_going = kiln_unsqueeze(kiln_lt(kiln_arange(n[1]), length), -1);
    outputs[0] = kiln_where(is_going, h, 0);
    outputs[1] = n[1] % 2 ? product : h;
    outputs[2] = kiln_sum(h, 1);
}

static void a_gpu_plans_epilogues(void **state) {
    (void)state;
    for (size_t i = 0; i < 2 * sizeof layers / sizeof *layers; i++) {
        kiln_graph *graph = kiln_graph_create();
        kiln_graph_enter(graph);
        kiln_tensor outputs[RESULTS];
        make_layer(layers[i / 2], outputs);
        kiln_program_spec spec =
            spec_of(graph, outputs, RESULTS, (kiln_device){.backend = KILN_CUDA}, i % 2);
        assert_plans(&spec, ", then ");
        kiln_graph_destroy(graph);
    }
}

static void epilogues_are_exact(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++)
        for (int tf32 = 0; tf32 <= (on->device.backend == KILN_CUDA); tf32++) {
            kiln_graph *graph = kiln_graph_create();
            kiln_graph_enter(graph);
            kiln_tensor outputs[RESULTS];
            make_layer(layers[i], outputs);
            kiln_program_spec spec = spec_of(graph, outputs, RESULTS, on->device, tf32);
            assert_exact(&spec);
            kiln_graph_destroy(graph);
        }
}

/* ---- A stack of small matrices, as in a mixture of multivariate normals ---- */

static kiln_program_spec stack_spec(kiln_graph *graph, kiln_tensor outputs[RESULTS],
                                    kiln_device device) {
    enum { ROWS = 9001, STACK = 9, SIZE = 13 };
    kiln_tensor x = kiln_reshape(exact_matrix("x", ROWS, SIZE), ROWS, 1, 1, SIZE);
    kiln_tensor loc = exact_matrix("loc", STACK, SIZE),
                weights = exact_matrix("weights", ROWS, STACK);
    kiln_tensor w = kiln_variable(
        "w", kiln_reshape(exact_matrix("flat", STACK, SIZE * SIZE), STACK, SIZE, SIZE));
    kiln_tensor z = kiln_sum(kiln_mul(w, kiln_sub(x, kiln_unsqueeze(loc, -2))), -1);
    outputs[0] = kiln_sum(kiln_abs(z), -1);
    kiln_tensor loss = kiln_total(kiln_mul(outputs[0], weights));
    outputs[1] = kiln_grad(loss, w);
    outputs[2] = kiln_grad(loss, loc);
    return spec_of(graph, outputs, RESULTS, device, false);
}

static void a_gpu_plans_blocks_for_each_matrix(void **state) {
    (void)state;
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    kiln_tensor outputs[RESULTS];
    kiln_program_spec spec = stack_spec(graph, outputs, (kiln_device){.backend = KILN_CUDA});
    assert_plans(&spec, "blocks for each of");
    kiln_graph_destroy(graph);
}

static void blocks_share_a_stack_of_matrices(void **state) {
    kiln_device device = kiln_test_device_of(state)->device;
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    kiln_tensor outputs[RESULTS];
    kiln_program_spec spec = stack_spec(graph, outputs, device);
    assert_exact(&spec);
    kiln_graph_destroy(graph);
}

/* ---- Digits ---- */

/* All of float32's digits, and one sign, so that sums rounded towards zero would show. */
static double *positive_values(uint64_t seed, int64_t count) {
    double *values = kiln_graph_alloc((size_t)count * sizeof *values);
    assert_non_null(values);
    for (int64_t i = 0; i < count; i++)
        values[i] = 0.5 + ldexp((double)(kiln_hash_bytes(seed, &i, sizeof i) % (1 << 23)), -24);
    return values;
}

/* One row of a has an infinity, which meets a zero in one column of b. */
static void check_digits(kiln_device device, int64_t stack, int64_t m, int64_t n, int64_t k) {
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    double *a = positive_values(1, stack * m * k), *b = positive_values(2, stack * k * n);
    a[2 * k - 1] = -INFINITY;
    b[k * n - 1] = 0;
    kiln_tensor c =
        kiln_matmul(kiln_variable("a", kiln_constant(a, (kiln_shape){3, {stack, m, k}})),
                    kiln_variable("b", kiln_constant(b, (kiln_shape){3, {stack, k, n}})));
    kiln_program *program = kiln_program_create(&(kiln_program_spec){
        .graph = graph, .outputs = &c, .output_count = 1, .device = device, .precision = 32});
    double *got = kiln_graph_alloc((size_t)(stack * m * n) * sizeof *got);
    assert_ok(program ? kiln_program_run(program, 1, NULL, NULL) : KILN_FAILED);
    assert_ok(kiln_program_read(program, c, got));
    assert_true(got[n] == -INFINITY && isnan(got[2 * n - 1]));
    for (int64_t at = stack * m * n - 1; at >= 2 * n; at -= 1 + at / 500) {
        double want = 0;
        for (int64_t i = 0; i < k; i++)
            want += a[at / n * k + i] * b[(at / (m * n) * k + i) * n + at % n];
        assert_close(got[at], want, 0, want * FLT_EPSILON * (4 + sqrt((double)k) / 2));
    }
    kiln_program_destroy(program);
    kiln_graph_destroy(graph);
}

static void products_keep_their_digits_and_infinities(void **state) {
    static const int64_t sizes[][4] = {
        {1, 700, 130, 35}, {1, 20, 3000, 70}, {5, 67, 48, 100}, {1, 64, 64, 9001}};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        check_digits(kiln_test_device_of(state)->device, sizes[i][0], sizes[i][1], sizes[i][2],
                     sizes[i][3]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(products_are_exact),
        KILN_TEST_ON_COMPILED_DEVICES(two_sums_in_turn_are_one_product),
        cmocka_unit_test(a_gpu_plans_epilogues),
        KILN_TEST_ON_COMPILED_DEVICES(epilogues_are_exact),
        cmocka_unit_test(a_gpu_plans_blocks_for_each_matrix),
        KILN_TEST_ON_COMPILED_DEVICES(blocks_share_a_stack_of_matrices),
        KILN_TEST_ON_COMPILED_DEVICES(products_keep_their_digits_and_infinities)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
