/* Updates that only some steps make, and variables that have the axis of particles. */
#include "tests/support/devices.h"

#include <math.h>
#include <string.h>

enum { SIZE = 50000, PARTICLES = 3 };

static kiln_tensor costly(kiln_tensor x) { return kiln_tanh(kiln_exp(kiln_sin(x))); }

/* Two passes that wait for the condition compute a costly value, and so does a later one that does
 * not wait. That one must not take it from the others. */
static void other_steps_change_nothing_and_miss_nothing(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    kiln_tensor zeros = kiln_full(0.0, SIZE), now = kiln_cast(kiln_step(), KILN_REAL);
    kiln_tensor seldom = kiln_variable("seldom", zeros), always = kiln_variable("always", zeros);
    kiln_tensor wave = kiln_mul(2 * M_PI / SIZE, kiln_arange(SIZE));
    kiln_tensor value = costly(kiln_add(wave, now)), late = now;
    for (int i = 0; i < 3; i++) late = kiln_mean(kiln_square(kiln_add(late, kiln_cos(wave))), 0);
    const kiln_update updates[] = {
        {seldom, kiln_div(value, kiln_max(value, 0)), .when = kiln_eq(kiln_step(), 1)},
        {.variable = always, .value = kiln_div(value, late)}};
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
        assert_close(got[0], step ? tanh(exp(sin(1))) / tanh(M_E) : 0, 1e-6, 0);
        double divisor = step;
        for (int i = 0; i < 3; i++) divisor = divisor * divisor + 0.5;
        assert_ok(kiln_program_read(program, always, got));
        assert_close(got[0], tanh(exp(sin(step))) / divisor, 0, 1e-10);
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
