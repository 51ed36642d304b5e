/* The corners of plans: the signs of a poor one, launches with very many arguments, the times of
 * launches, and masks that pass through library products. */
#include "tensor/schedule/plan.h"
#include "tests/support/devices.h"

#include <kiln/linear_algebra.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int enter_graph(void **state) {
    (void)state;
    kiln_graph_enter(kiln_graph_create());
    return 0;
}

static int leave_graph(void **state) {
    (void)state;
    kiln_graph_destroy(kiln_graph_current());
    return 0;
}

static kiln_tensor waves(int64_t rows, int64_t columns) {
    return kiln_sin(kiln_reshape(kiln_arange(rows * columns), rows, columns));
}

static kiln_program_spec spec_for(kiln_device device, const kiln_tensor *outputs, int count) {
    return (kiln_program_spec){.graph = kiln_graph_current(),
                               .outputs = outputs,
                               .output_count = count,
                               .device = device,
                               .precision = 32};
}

static kiln_program *stepped(const kiln_program_spec *spec) {
    kiln_program *program = kiln_program_create(spec);
    int64_t taken = 0;
    assert_ok(program ? kiln_program_run(program, 1, NULL, &taken) : KILN_FAILED);
    assert_int_equal(taken, 1);
    return program;
}

/* ---- Signs of a poor plan ---- */

typedef struct poor_plan {
    kiln_step_graph graph;
    kiln_program_spec spec;
    kiln_program_facts facts;
} poor_plan;

/* The stages of kiln_plan_build without its rewrites, which leaves the libraries' work to loops. */
static void plan_without_libraries(void *context) {
    poor_plan *p = context;
    kiln_step_lower(&p->graph, &p->spec, KILN_TYPE_F32);
    kiln_plan plan = {
        .compiler = {.graph = &p->graph,
                     .terms = &p->graph.terms,
                     .machine = kiln_gpu_machine(KILN_USUAL_MULTIPROCESSORS, KILN_HOPPER, false)}};
    kiln_choose_layouts(&plan.compiler);
    kiln_form_passes(&plan);
    kiln_form_launches(&plan);
    p->facts = kiln_plan_facts(&plan, KILN_NO_PLATE);
}

static void poor_plans_show_their_signs(void **state) {
    (void)state;
    kiln_tensor a = kiln_variable("points", waves(1100, 64));
    kiln_tensor lower = kiln_cholesky(kiln_matmul(a, kiln_transpose(a, 0, 1)));
    poor_plan p = {.spec = spec_for(kiln_test_cuda.device, &lower, 1)};
    assert_ok(kiln_step_guard(&p.graph, plan_without_libraries, &p));
    kiln_arena_free(&p.graph.terms.arena);
    assert_int_equal(p.facts.missed_products, 1);
    assert_true(p.facts.idle_grids > 0);
    assert_true(p.facts.local_bytes > 1024);

    assert_ok(kiln_program_plan(&p.spec, &p.facts, NULL, NULL));
    assert_int_equal(p.facts.missed_products, 0);
    assert_int_equal(p.facts.idle_grids, 0);
    assert_int_equal(p.facts.local_bytes, 0);
}

/* ---- Launches ---- */

static void a_launch_takes_any_number_of_arguments(void **state) {
    enum { COUNT = KILN_MOST_ARGUMENTS + 20 };
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_tensor sum = kiln_scalar(0);
    for (int i = 1; i <= COUNT; i++) {
        char name[16];
        snprintf(name, sizeof name, "v%d", i);
        sum = kiln_add(sum, kiln_variable(name, kiln_scalar(i)));
    }
    kiln_program_spec spec = spec_for(kiln_test_cuda.device, &sum, 1);
    kiln_text source = {0};
    assert_ok(kiln_program_plan(&spec, NULL, NULL, &source));
    assert_non_null(strstr(kiln_text_string(&source), "#define given k_global"));
    kiln_text_free(&source);

    spec.device = on->device;
    kiln_program *program = stepped(&spec);
    double got = 0;
    assert_ok(kiln_program_read(program, sum, &got));
    assert_close(got, COUNT * (COUNT + 1) / 2.0, 0, 0);
    kiln_program_destroy(program);
}

/* What destroying the program prints. */
static FILE *dumped_launches(kiln_program *program) {
    FILE *file = tmpfile();
    assert_non_null(file);
    int usual = dup(STDERR_FILENO);
    assert_true(usual >= 0 && dup2(fileno(file), STDERR_FILENO) >= 0);
    setenv("KILN_DUMP", "launches", 1);
    kiln_program_destroy(program);
    unsetenv("KILN_DUMP");
    assert_true(dup2(usual, STDERR_FILENO) >= 0);
    close(usual);
    assert_int_equal(fseek(file, 0, SEEK_SET), 0);
    return file;
}

static void each_launch_is_timed(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_tensor a = kiln_variable("a", waves(40, 40));
    kiln_tensor y = kiln_tanh(kiln_matmul(kiln_exp(a), a));
    kiln_program_spec spec = spec_for(on->device, &y, 1);
    kiln_program_facts facts;
    assert_ok(kiln_program_plan(&spec, &facts, NULL, NULL));
    FILE *file = dumped_launches(stepped(&spec));
    int launches = 0, products = 0, totals = 0;
    for (char line[256]; fgets(line, sizeof line, file);) {
        char *time, *rest;
        long number = strtol(line, &time, 10);
        totals += strstr(line, " in all") != NULL;
        if (time == line || *time != ' ') continue;
        assert_int_equal(number, ++launches);
        assert_true(isfinite(strtod(time, &rest)) && rest != time);
        products += strstr(rest, "matrix product of") != NULL;
    }
    fclose(file);
    assert_int_equal(launches, on->device.backend == KILN_CUDA ? facts.launches : facts.passes);
    assert_int_equal(products, 1);
    assert_int_equal(totals, 1);
}

/* ---- Masks through products ---- */

enum { ROWS = 48, WIDTH = 40, SPOILT = 3 };

/* Every third row holds `filling`. The rows are data, or else a variable that is never updated. */
static kiln_tensor rows_with(double filling, bool in_variable) {
    double *values = kiln_graph_alloc(sizeof(double) * ROWS * WIDTH);
    assert_non_null(values);
    for (int i = 0; i < ROWS * WIDTH; i++) values[i] = i / WIDTH % SPOILT ? sin(i) : filling;
    kiln_tensor x =
        kiln_array("x", (kiln_source){values, KILN_F64, NULL}, (kiln_shape){2, {ROWS, WIDTH}});
    return in_variable ? kiln_variable("rows", x) : x;
}

typedef struct results {
    double loss, first[WIDTH * WIDTH], second[WIDTH * WIDTH];
} results;

typedef enum masking { BY_ROW, BY_ROW_AND_CELL, BY_CELL } masking;

/* Two layers, whose loss leaves out those rows, and maybe some cells of the others. */
static void differentiate(kiln_device device, double filling, bool in_variable, masking by,
                          results *got) {
    kiln_graph *outer = kiln_graph_enter(kiln_graph_create());
    kiln_tensor first = kiln_variable("first", kiln_div(waves(WIDTH, WIDTH), WIDTH));
    kiln_tensor second = kiln_variable("second", kiln_cos(waves(WIDTH, WIDTH)));
    kiln_tensor y = kiln_tanh(kiln_matmul(rows_with(filling, in_variable), first));
    kiln_tensor kept = kiln_ne(kiln_mod(kiln_arange(ROWS), kiln_integer(SPOILT)), 0);
    kept = kiln_unsqueeze(kept, 1);
    if (by == BY_ROW_AND_CELL) kept = kiln_and(kept, kiln_gt(waves(ROWS, WIDTH), -0.5));
    if (by == BY_CELL) kept = kiln_gt(kiln_mul(kept, waves(ROWS, WIDTH)), 0);
    kiln_tensor loss = kiln_total(kiln_where(kept, kiln_square(kiln_matmul(y, second)), 0.0));
    kiln_tensor outputs[] = {loss, kiln_grad(loss, first), kiln_grad(loss, second)};
    kiln_program_spec spec = spec_for(device, outputs, 3);
    spec.precision = 64;
    kiln_program_facts facts;
    assert_ok(kiln_program_plan(&spec, &facts, NULL, NULL));
    assert_int_equal(facts.products, 5);
    kiln_program *program = stepped(&spec);
    double *places[] = {&got->loss, got->first, got->second};
    for (int i = 0; i < 3; i++) assert_ok(kiln_program_read(program, outputs[i], places[i]));
    kiln_program_destroy(program);
    kiln_graph_destroy(kiln_graph_current());
    kiln_graph_enter(outer);
}

static void masked_rows_stay_out_of_products(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    for (int form = 0; form < 5; form++) {
        results got, want;
        differentiate(kiln_test_reference.device, 0, false, (masking)(form / 2), &want);
        differentiate(on->device, form == 1 || form == 2 ? NAN : INFINITY, form % 2,
                      (masking)(form / 2), &got);
        assert_close(got.loss, want.loss, 0, 1e-12);
        for (int i = 0; i < WIDTH * WIDTH; i++) {
            assert_close(got.first[i], want.first[i], 1e-9, 1e-9);
            assert_close(got.second[i], want.second[i], 1e-9, 1e-9);
        }
    }
}

/* Counts of words against the logs of their probabilities in each topic, some of which are 0. */
static void unmasked_infinities_reach_the_sum(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_tensor word = kiln_unsqueeze(kiln_arange(WIDTH), 1), topic = kiln_arange(WIDTH);
    kiln_tensor logs = kiln_mul(kiln_variable("scale", kiln_scalar(2)),
                                kiln_log(kiln_where(kiln_eq(word, topic), 0.0, 0.5)));
    kiln_tensor counts = kiln_eq(kiln_reshape(kiln_arange(ROWS), ROWS, 1, 1), word);
    counts = kiln_mul(counts, 3.0);
    kiln_tensor sums = kiln_sum(kiln_where(kiln_eq(counts, 0), 0.0, kiln_mul(counts, logs)), 1);
    kiln_program_spec spec = spec_for(on->device, &sums, 1);
    kiln_program *program = stepped(&spec);
    double got[ROWS][WIDTH];
    assert_ok(kiln_program_read(program, sums, &got[0][0]));
    for (int row = 0; row < ROWS; row++)
        for (int k = 0; k < WIDTH; k++)
            assert_close(got[row][k], row == k ? -INFINITY : row < WIDTH ? -6 * M_LN2 : 0, 0, 1e-6);
    kiln_program_destroy(program);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(poor_plans_show_their_signs),
        KILN_TEST_ON_COMPILED_DEVICES(a_launch_takes_any_number_of_arguments),
        KILN_TEST_ON_COMPILED_DEVICES(each_launch_is_timed),
        KILN_TEST_ON_EACH_DEVICE(unmasked_infinities_reach_the_sum),
        KILN_TEST_ON_EACH_DEVICE(masked_rows_stay_out_of_products),
    };
    return cmocka_run_group_tests(tests, enter_graph, leave_graph);
}
