/* Buffers share memory where they can, and only where that changes no result. */
#include "tensor/backends/compiled.h"
#include "tensor/scan.h"
#include "tests/tensor/expectations.h"

#include <kiln/kiln.h>

static kiln_tensor weights(int64_t rows, int64_t columns) {
    return varying(scattered(SHAPE(rows, columns), -0.125, 0.125));
}

static kiln_program_spec spec_for(kiln_backend_kind backend, const kiln_tensor *outputs,
                                  int count) {
    return (kiln_program_spec){.graph = kiln_graph_current(),
                               .outputs = outputs,
                               .output_count = count,
                               .device.backend = backend,
                               .precision = 32};
}

/* The memory of the plan, in float32 arrays of that many elements. */
static double arrays_held(kiln_backend_kind backend, kiln_tensor output, int64_t elements) {
    kiln_program_spec spec = spec_for(backend, &output, 1);
    kiln_program_facts facts;
    assert_ok(kiln_program_plan(&spec, &facts, NULL, NULL));
    return (double)facts.memory_bytes / 4 / (double)elements;
}

#define assert_below(value, limit)                                                                 \
    do {                                                                                           \
        double found = value;                                                                      \
        if (!(found < (limit))) fail_msg("%s is %g", #value, found);                               \
    } while (0)

/* ---- A GPU's streams ---- */

static void a_chain_of_small_temporaries_shares_memory(void **state) {
    (void)state;
    open_graph();
    enum { ROWS = 1024, WIDTH = 64, LAYERS = 20 };
    kiln_tensor h = scattered(SHAPE(ROWS, WIDTH), -1, 1), w = weights(WIDTH, WIDTH);
    for (int i = 0; i < LAYERS; i++) h = kiln_tanh(kiln_matmul(h, w));
    assert_below(arrays_held(KILN_CUDA, kiln_total(h), ROWS * WIDTH), 5);
}

enum { MOST_LAUNCHES = 256 };
static bool follows[MOST_LAUNCHES][MOST_LAUNCHES];

/* The edges of the graph that a GPU replays, and all paths along them. */
static void find_order(const kiln_plan *plan) {
    assert_in_range(plan->launch_count, 1, MOST_LAUNCHES);
    memset(follows, 0, sizeof follows);
    for (int l = 0; l < plan->launch_count; l++) {
        const kiln_launch *launch = &plan->launches[l];
        for (int i = 0; i < launch->after_count; i++) follows[l][launch->after[i]] = true;
        for (int k = l; k-- > 0;) {
            const kiln_launch *other = &plan->launches[k];
            follows[l][k] |= other->stream == launch->stream || other->once ||
                             kiln_launch_joins(other) || kiln_launch_joins(launch);
            for (int j = 0; follows[l][k] && j < k; j++) follows[l][j] |= follows[k][j];
        }
    }
}

static const kiln_buffer *buffer_given(const kiln_launch *launch, int argument) {
    const kiln_buffer *buffer = launch->arguments[argument].buffer;
    if (buffer && buffer->base) buffer = buffer->base;
    return buffer && buffer->region == KILN_KEPT ? buffer : NULL;
}

static bool share_memory(const kiln_launch *x, const kiln_launch *y) {
    for (int i = 0; i < x->argument_count * y->argument_count; i++) {
        const kiln_buffer *a = buffer_given(x, i / y->argument_count),
                          *b = buffer_given(y, i % y->argument_count);
        if (a && b && a != b && a->offset < b->offset + kiln_buffer_bytes(b) &&
            b->offset < a->offset + kiln_buffer_bytes(a))
            return true;
    }
    return false;
}

static void lower(void *context) {
    kiln_program *program = context;
    kiln_step_lower(&program->graph, &program->spec, KILN_TYPE_F32);
}

/* Two towers, one of small and one of large temporaries, and the gradients of their weights. */
static void launches_that_may_overlap_share_nothing(void **state) {
    (void)state;
    open_graph();
    enum { WIDTH = 64, LAYERS = 12 };
    kiln_tensor towers[] = {scattered(SHAPE(600, WIDTH), -1, 1),
                            scattered(SHAPE(5000, WIDTH), -1, 1)},
                slopes[LAYERS];
    for (int i = 0; i < LAYERS; i++) {
        slopes[i] = weights(WIDTH, WIDTH);
        towers[i % 2] = kiln_tanh(kiln_matmul(towers[i % 2], slopes[i]));
    }
    kiln_tensor loss = kiln_add(kiln_total(towers[0]), kiln_total(towers[1]));
    for (int i = 0; i < LAYERS; i++) slopes[i] = kiln_grad(loss, slopes[i]);
    kiln_program program = {.spec = spec_for(KILN_CUDA, slopes, LAYERS)};
    kiln_compiled compiled = {0};
    assert_ok(kiln_step_guard(&program.graph, lower, &program));
    assert_ok(kiln_compiled_plan(&compiled, &program,
                                 kiln_gpu_machine(KILN_USUAL_MULTIPROCESSORS, KILN_HOPPER, false)));
    const kiln_plan *plan = &compiled.plan;
    find_order(plan);
    int pairs[2][2] = {{0}}; /* by whether they are in order, and whether they share */
    for (int l = 0; l < plan->launch_count; l++)
        for (int k = 0; k <= l; k++)
            pairs[follows[l][k]][share_memory(&plan->launches[k], &plan->launches[l])]++;
    int launches = plan->launch_count;
    kiln_text_free(&compiled.prelude);
    kiln_arena_free(&program.graph.terms.arena);
    assert_int_equal(pairs[false][true], 0);
    assert_true(pairs[false][false] > 2 * launches && pairs[true][true] > launches);
}

/* ---- Scans ---- */

/* The gradient in the decay, of the last states or of all. It needs both of the carry's histories.
 */
static kiln_tensor slope_of_recurrence(int64_t steps, int64_t series, bool of_last) {
    kiln_tensor decay = varying(scattered(SHAPE(series), 0.5, 1));
    kiln_scan *scan = kiln_scan_begin(steps);
    kiln_tensor h = kiln_scan_carry(scan, kiln_full(0.5, series));
    kiln_tensor next = kiln_cos(kiln_mul(h, decay));
    kiln_scan_next(scan, h, next);
    kiln_scan_end(scan);
    kiln_tensor states = of_last ? kiln_scan_final(scan, h) : kiln_scan_history(scan, next);
    return kiln_grad(kiln_total(kiln_sin(states)), decay);
}

/* From both histories. If it is wide, the scan goes step by step. */
static kiln_tensor moves_of_network(int64_t steps, int64_t series, int64_t width) {
    kiln_tensor w = weights(width, width);
    kiln_scan *scan = kiln_scan_begin(steps);
    kiln_tensor h = kiln_scan_carry(scan, scattered(SHAPE(series, width), -1, 1));
    kiln_tensor next = kiln_tanh(kiln_matmul(h, w));
    kiln_scan_next(scan, h, next);
    kiln_scan_end(scan);
    return kiln_sub(kiln_scan_history(scan, next), kiln_scan_history(scan, h));
}

static void scans_store_nothing_twice(void **state) {
    (void)state;
    open_graph();
    enum { STEPS = 100, SERIES = 20000 };
    kiln_tensor slope = slope_of_recurrence(STEPS, SERIES, true);
    kiln_tensor moved = kiln_total(kiln_square(moves_of_network(STEPS, SERIES / 4, 4)));
    for (kiln_backend_kind backend = KILN_CPU; backend <= KILN_CUDA; backend++) {
        assert_below(arrays_held(backend, moved, STEPS * SERIES), 1.5);
        assert_below(arrays_held(backend, slope, STEPS * SERIES), 3.5);
    }
}

static void joined_histories_keep_their_values(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    expect_as_reference("of the last", slope_of_recurrence(9, 2001, true));
    expect_as_reference("of all", slope_of_recurrence(7, 3000, false));
    expect_as_reference("step by step", moves_of_network(3, 64, 96));
    check_expectations(on);
}

/* ---- Windows ---- */

enum { SIGNALS = 4, LENGTH = 256, TAPS = 17, CHANNELS = 16 };

/* The gradient in the filter that a stack of circular convolutions share. */
static kiln_tensor slope_of_convolutions(int layers) {
    kiln_tensor filter = weights(TAPS * CHANNELS, CHANNELS);
    kiln_tensor h = varying(scattered(SHAPE(SIGNALS, LENGTH, CHANNELS), -1, 1));
    kiln_tensor at = kiln_mod(kiln_add(kiln_unsqueeze(kiln_arange(LENGTH), 1), kiln_arange(TAPS)),
                              kiln_integer(LENGTH));
    for (int i = 0; i < layers; i++)
        h = kiln_tanh(kiln_matmul(kiln_reshape(kiln_take(h, at, 1), SIGNALS, LENGTH, -1), filter));
    return kiln_grad(kiln_div(kiln_total(kiln_square(h)), LENGTH), filter);
}

static void a_deep_network_keeps_few_layers_of_windows(void **state) {
    (void)state;
    open_graph();
    enum { LAYERS = 8 };
    kiln_tensor slope = slope_of_convolutions(LAYERS);
    for (kiln_backend_kind backend = KILN_CPU; backend <= KILN_CUDA; backend++)
        assert_below(arrays_held(backend, slope, SIGNALS * LENGTH * TAPS * CHANNELS), LAYERS - 1);
}

static void windows_that_are_gathered_again_keep_their_values(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    expect_as_reference("the filter's slope", slope_of_convolutions(3));
    check_expectations(on);
}

/* Rows of a table overlap as windows do, and here one pass both gathers them and sums by key. */
static void embedded_rows_keep_their_values(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    enum { ROWS = 4200, LEVELS = 40, WIDTH = 64 };
    kiln_tensor table = varying(scattered(SHAPE(LEVELS, WIDTH), -1, 1)), w = weights(WIDTH, WIDTH);
    kiln_tensor rows = kiln_take(table, group_ids(ROWS, LEVELS, 7), 0);
    kiln_tensor layer = kiln_tanh(kiln_matmul(rows, w));
    kiln_tensor deep = kiln_square(kiln_tanh(kiln_matmul(layer, weights(WIDTH, WIDTH))));
    kiln_tensor shallow = kiln_sin(kiln_mul(rows, scattered(SHAPE(ROWS, 1), -1, 1)));
    expect_as_reference("the layer's slope", kiln_grad(kiln_div(kiln_total(deep), ROWS), w));
    expect_as_reference("the table's slope", kiln_grad(kiln_div(kiln_total(shallow), ROWS), table));
    check_expectations(on);
}

/* ---- Conditions ---- */

/* A hidden Markov model takes matrix products unless some move is very rare, and else logarithms.
 */
static kiln_tensor slope_of_chain(int64_t series, int64_t steps, int64_t states, double staying) {
    kiln_tensor each = kiln_arange(states), loc = varying(kiln_div(each, (double)states));
    kiln_tensor logits =
        kiln_mul(varying(kiln_scalar(staying)), kiln_eq(each, kiln_unsqueeze(each, -1)));
    kiln_distribution chain =
        kiln_discrete_hmm(kiln_full(0.0, states), logits, kiln_normal(loc, 1), steps);
    kiln_tensor loss = kiln_mean(kiln_log_prob(chain, scattered(SHAPE(series, steps), 0, 1)), 0);
    return kiln_grad(loss, loc);
}

static void two_sides_of_a_condition_share_memory(void **state) {
    (void)state;
    open_graph();
    enum { SERIES = 1000, STEPS = 100, STATES = 40 };
    kiln_tensor slope = slope_of_chain(SERIES, STEPS, STATES, 1);
    assert_below(arrays_held(KILN_CUDA, slope, SERIES * STEPS * STATES), 6.5);
}

static void a_product_that_is_not_needed_overwrites_nothing(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    expect_as_reference("rare moves", slope_of_chain(50, 10, 40, 50));
    expect_as_reference("common moves", slope_of_chain(50, 10, 40, 1));
    check_expectations(on);
}

/* Threads share the rows of a wide sum, whose result lies within that of the other side. */
static void a_sum_that_is_not_needed_overwrites_nothing(void **state) {
    (void)state;
    open_graph();
    enum { ROWS = 12000, WIDTH = 9000, STEPS = 40 };
    kiln_tensor is_first = kiln_eq(kiln_step(), 0), x = varying(scattered(SHAPE(WIDTH), 0, 1));
    kiln_tensor rows = kiln_label(varying(scattered(SHAPE(ROWS, 1), 0, 1)), 0,
                                  kiln_graph_plate("rows", ROWS, ROWS));
    kiln_tensor first = kiln_cumsum(varying(scattered(SHAPE(STEPS, WIDTH), 0, 1)), 0);
    kiln_tensor chosen = kiln_where(is_first, first, kiln_sum(kiln_maximum(rows, x), 0));
    expect_values("at the first step", chosen, STEPS * WIDTH, evaluated(first));
    kiln_program_spec spec = spec_for(KILN_CPU, &chosen, 1);
    spec.threads = 2, spec.precision = 64;
    kiln_program *program = kiln_program_create(&spec);
    assert_ok(program ? kiln_program_run(program, 1, NULL, NULL) : KILN_FAILED);
    int wrong = count_mismatches(program, 0, false);
    kiln_program_destroy(program);
    assert_int_equal(wrong, 0);
}

/* ---- Arrays ---- */

/* Each plate sorts its rows by its own groups. */
static void an_array_on_two_plates_has_the_order_of_each(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    enum { ROWS = 6000, GROUPS = 50 };
    kiln_tensor y = scattered(SHAPE(ROWS), -1, 1), scale = varying(kiln_scalar(1));
    for (int i = 0; i < 2; i++) {
        int plate = kiln_graph_plate(fresh_name(), ROWS, ROWS);
        kiln_tensor effects = varying(scattered(SHAPE(GROUPS), -1, 1));
        kiln_tensor groups = kiln_label(group_ids(ROWS, GROUPS, 7 + 4 * i), 0, plate);
        kiln_tensor errors = kiln_sub(kiln_label(y, 0, plate), kiln_take(effects, groups, 0));
        expect_as_reference("a slope", kiln_grad(kiln_mean(kiln_cos(errors), 0), effects));
    }
    expect_as_reference("on neither", kiln_take(kiln_mul(scale, y), group_ids(9, ROWS, 501), 0));
    check_expectations(on);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_of_small_temporaries_shares_memory),
        cmocka_unit_test(launches_that_may_overlap_share_nothing),
        cmocka_unit_test(scans_store_nothing_twice),
        KILN_TEST_ON_COMPILED_DEVICES(joined_histories_keep_their_values),
        cmocka_unit_test(a_deep_network_keeps_few_layers_of_windows),
        KILN_TEST_ON_COMPILED_DEVICES(windows_that_are_gathered_again_keep_their_values),
        KILN_TEST_ON_COMPILED_DEVICES(embedded_rows_keep_their_values),
        cmocka_unit_test(two_sides_of_a_condition_share_memory),
        KILN_TEST_ON_COMPILED_DEVICES(a_product_that_is_not_needed_overwrites_nothing),
        cmocka_unit_test(a_sum_that_is_not_needed_overwrites_nothing),
        KILN_TEST_ON_COMPILED_DEVICES(an_array_on_two_plates_has_the_order_of_each)};
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
