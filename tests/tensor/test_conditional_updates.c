/* Updates that only some steps make, and variables that have the axis of particles. */
#include "tests/support/devices.h"

#include <math.h>
#include <string.h>

enum { SIZE = 5000, PARTICLES = 3 };

static kiln_tensor costly(kiln_tensor x) { return kiln_tanh(kiln_exp(kiln_sin(x))); }

/* Two passes that wait for the condition compute a costly value, and so does a later one that does
 * not wait. That one must not take it from the others. */
static void other_steps_change_nothing_and_miss_nothing(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    kiln_tensor zeros = kiln_full(0.0, SIZE), now = kiln_cast(kiln_step(), KILN_REAL);
    kiln_tensor seldom = kiln_variable("seldom", zeros), always = kiln_variable("always", zeros);
    kiln_tensor value = costly(kiln_add(kiln_variable("x", zeros), now));
    kiln_tensor spread = kiln_add(kiln_variable("y", zeros), now);
    for (int i = 0; i < 3; i++) spread = kiln_add(spread, kiln_flip(kiln_square(spread), 0));
    const kiln_update updates[] = {
        {seldom, kiln_mul(value, kiln_flip(kiln_abs(value), 0)), .when = kiln_eq(kiln_step(), 1)},
        {.variable = always, .value = kiln_div(value, kiln_add(1, spread))}};
    kiln_program_spec spec = {graph, .updates = updates, .update_count = 2, .device = on->device,
                              .precision = 64};
    KILN_SCOPED_TEXT schedule = {0};
    assert_ok(kiln_program_plan(&spec, NULL, &schedule, NULL));
    assert_non_null(strstr(schedule.chars, "if t"));

    kiln_program *program = kiln_program_create(&spec);
    static double got[SIZE];
    for (int step = 0; step < 4; step++) {
        assert_ok(program ? kiln_program_run(program, 1, NULL, NULL) : KILN_FAILED);
        assert_ok(kiln_program_read(program, seldom, got));
        assert_close(got[SIZE - 1], step ? pow(tanh(exp(sin(1))), 2) : 0, 1e-12, 0);
        double wide = step;
        for (int i = 0; i < 3; i++) wide += wide * wide;
        assert_ok(kiln_program_read(program, always, got));
        assert_close(got[SIZE - 1], tanh(exp(sin(step))) / (1 + wide), 0, 1e-12);
    }
    kiln_program_destroy(program);
    kiln_graph_destroy(graph);
}

static void each_particle_reads_its_own_part(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    kiln_tensor x = kiln_variable("x", kiln_particles(kiln_full(0.0, PARTICLES), PARTICLES));
    kiln_tensor sums = kiln_particles(kiln_sum(kiln_square(kiln_own_particle(x)), 0), PARTICLES);
    kiln_program *program = kiln_program_create(
        &(kiln_program_spec){graph, &sums, 1, .device = on->device, .precision = 64});
    double got[PARTICLES];
    assert_ok(program ? kiln_program_write(program, x, (double[]){1, 2, 3, 4, 5, 6, 7, 8, 9})
                      : KILN_FAILED);
    assert_ok(kiln_program_run(program, 1, NULL, NULL));
    assert_ok(kiln_program_read(program, sums, got));
    assert_memory_equal(got, ((double[]){14, 77, 194}), sizeof got);
    kiln_program_destroy(program);
    kiln_graph_destroy(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(other_steps_change_nothing_and_miss_nothing),
        KILN_TEST_ON_EACH_DEVICE(each_particle_reads_its_own_part)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
