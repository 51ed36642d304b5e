/* Recurrent layers whose weights outgrow one kernel, so that each step has a matrix product. */
#include "tensor/scan.h"
#include "tests/tensor/expectations.h"

/* Series and width. They give sliced and whole products, and rows with and without padding. */
static const int64_t layers[][2] = {{9, 403}, {16, 400}, {520, 600}};
enum { STEPS = 2 };

/* Series pause at some steps. Gives the moves of the state, and the gradient in its first value. */
static void expect_layer(const int64_t *n, void (*wanted)(const char *, kiln_tensor)) {
    kiln_tensor w = varying(scattered(SHAPE(n[1], n[1]), -0.1, 0.1));
    kiln_tensor first = varying(scattered(SHAPE(n[0], n[1]), -1, 1));
    kiln_tensor heard = varying(scattered(SHAPE(STEPS, n[0], n[1]), -1, 1));
    kiln_tensor is_going = kiln_gt(scattered(SHAPE(STEPS, n[0], 1), -1, 1), -0.5);
    kiln_scan *scan = kiln_scan_begin(STEPS);
    kiln_tensor t = kiln_scan_step(scan), h = kiln_scan_carry(scan, first);
    kiln_tensor next = kiln_tanh(kiln_add(kiln_matmul(h, w), kiln_take(heard, t, 0)));
    next = kiln_where(kiln_take(is_going, t, 0), next, h);
    kiln_scan_next(scan, h, next);
    kiln_scan_end(scan);
    kiln_tensor moves = kiln_sub(kiln_scan_history(scan, next), kiln_scan_history(scan, h));
    wanted("the moves", moves);
    wanted("their slope", kiln_grad(kiln_total(kiln_sin(moves)), first));
}

static void expect_epilogue(const char *label, kiln_tensor t) {
    kiln_program_spec spec = {.graph = kiln_graph_current(),
                              .outputs = &t,
                              .output_count = 1,
                              .device.backend = KILN_CUDA,
                              .precision = 32};
    KILN_SCOPED_TEXT plan = {0};
    assert_ok(kiln_program_plan(&spec, &(kiln_program_facts){0}, &plan, NULL));
    const char *text = kiln_text_string(&plan), *then = strstr(text, ", then ");
    while (then && then > text && then[-1] != '\n') then--;
    if (!then || strncmp(then + strlen("   1  "), "at each step", strlen("at each step")) != 0)
        fail_msg("%s: %s", label, text);
}

static void a_gpu_plans_its_own_products_with_epilogues(void **state) {
    (void)state;
    open_graph();
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++)
        expect_layer(layers[i], expect_epilogue);
}

static void layers_match_the_reference(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++)
        expect_layer(layers[i], expect_as_reference);
    check_expectations(on);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_plans_its_own_products_with_epilogues),
        KILN_TEST_ON_COMPILED_DEVICES(layers_match_the_reference)};
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
