/* What a program promises on each backend: commits, its step, transfers, plans and workers. */
#include "parallel/team/team.h"
#include "tests/tensor/expectations.h"

#include <stdlib.h>

enum { ROWS = 1003, GROUPS = 37, BATCH = 10 };

static kiln_program *created(kiln_program_spec spec, kiln_device device) {
    spec.graph = kiln_graph_current();
    spec.device = device;
    spec.precision = 32;
    kiln_program *program = kiln_program_create(&spec);
    assert_ok(program ? KILN_OK : KILN_FAILED);
    return program;
}

static int64_t steps_taken(kiln_program *program, int64_t steps, double *losses) {
    int64_t taken = -1;
    assert_ok(kiln_program_run(program, steps, losses, &taken));
    return taken;
}

static double *value_in(kiln_program *program, kiln_tensor t) {
    double *values = doubles(count_of(t));
    assert_ok(kiln_program_read(program, t, values));
    return values;
}

/* ---- Counters, whose values are exact: each step adds 1 to two dense variables and to the rows of
 * its minibatch. The check is not finite in the step at which `count` equals `limit`. ---- */

typedef struct counters {
    kiln_tensor count, limit, dense, visits, rows, outputs[2];
    kiln_update updates[3];
    kiln_program *program;
} counters;

static void start_counters(counters *c, kiln_device device, int64_t rows) {
    open_graph();
    int plate = kiln_graph_plate("rows", rows, BATCH);
    c->count = kiln_variable("count", kiln_scalar(0));
    c->limit = kiln_variable("limit", kiln_scalar(-1));
    c->dense = kiln_variable("dense", kiln_arange(rows));
    c->visits = kiln_variable("visits", kiln_full(0, 2, rows));
    c->outputs[0] = c->rows = kiln_plate_rows(plate);
    c->outputs[1] = kiln_step();
    kiln_tensor batch = kiln_take(kiln_label(c->visits, 1, plate), c->rows, 1);
    c->updates[0] = (kiln_update){.variable = c->count, .value = kiln_add(c->count, 1)};
    c->updates[1] = (kiln_update){.variable = c->dense, .value = kiln_add(c->dense, 1)};
    c->updates[2] = (kiln_update){c->visits, kiln_add(batch, 1), true, .plate = plate, .axis = 1};
    c->program = created((kiln_program_spec){.outputs = c->outputs,
                                             .output_count = 2,
                                             .updates = c->updates,
                                             .update_count = 3,
                                             .loss = kiln_mul(c->count, 10),
                                             .check = kiln_div(1, kiln_sub(c->count, c->limit))},
                         device);
}

static void assert_counted(counters *c, double steps) {
    double *dense = value_in(c->program, c->dense), *visits = value_in(c->program, c->visits);
    double total = 0;
    assert_close(*value_in(c->program, c->count), steps, 0, 0);
    for (int64_t i = 0; i < count_of(c->dense); i++)
        assert_close(dense[i], (double)i + steps, 0, 0);
    for (int64_t i = 0; i < count_of(c->visits); i++) total += visits[i];
    assert_close(total, 2 * BATCH * steps, 0, 0);
}

/* A GPU takes small steps in one kernel and larger ones in several, so both sizes are tried. */
static void a_failed_step_changes_nothing(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    for (int64_t rows = 43; rows < 50000; rows *= 1000) {
        counters c;
        double losses[100];
        start_counters(&c, on->device, rows);
        for (int limit = 3, done = 0; limit <= 6; done = limit, limit += 3) { /* odd, then even */
            assert_ok(kiln_program_write(c.program, c.limit, &(double){limit}));
            assert_int_equal(steps_taken(c.program, 100, losses), 3);
            for (int i = 0; i < 3; i++) assert_close(losses[i], 10 * (done + i), 0, 0);
            assert_counted(&c, limit);
            assert_int_equal(steps_taken(c.program, 100, losses), 0);
            assert_counted(&c, limit);
            assert_int_equal(kiln_program_step(c.program), limit);
            assert_close(*value_in(c.program, c.outputs[1]), limit, 0, 0);
        }
        kiln_program_destroy(c.program);
    }
}

static void setting_the_step_keeps_the_variables(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    const int64_t steps[] = {7, 8, 2, 2, 5000000001, 0};
    counters c;
    start_counters(&c, on->device, 43);
    for (int i = 0; i < 6; i++) {
        assert_ok(kiln_program_set_step(c.program, steps[i]));
        assert_counted(&c, i);
        assert_int_equal(steps_taken(c.program, 1, NULL), 1);
        assert_int_equal(kiln_program_step(c.program), steps[i] + 1);
        assert_close(*value_in(c.program, c.outputs[1]), (double)steps[i], 0, 0);
        assert_counted(&c, i + 1);
    }
    kiln_program_destroy(c.program);
}

static void a_long_run_keeps_every_loss(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    enum { STEPS = 5000 }; /* more than a GPU holds between two waits */
    counters c;
    start_counters(&c, on->device, 43);
    double *losses = doubles(STEPS);
    assert_int_equal(steps_taken(c.program, 0, losses), 0);
    assert_int_equal(steps_taken(c.program, STEPS, losses), STEPS);
    for (int i = 0; i < STEPS; i++) assert_close(losses[i], 10 * i, 0, 0);
    assert_counted(&c, STEPS);
    kiln_program_destroy(c.program);
}

/* The first three strata have five rows, and the others four. */
static void only_the_minibatch_is_updated(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    counters c;
    start_counters(&c, on->device, 43);
    double want[43] = {0};
    for (int step = 0; step < 20; step++) {
        assert_int_equal(steps_taken(c.program, 1, NULL), 1);
        double *rows = value_in(c.program, c.rows), *visits = value_in(c.program, c.visits);
        for (int i = 0; i < BATCH; i++) {
            assert_true(rows[i] >= 0 && rows[i] < 43);
            want[(int)rows[i]]++;
        }
        for (int i = 0; i < 2 * 43; i++) assert_close(visits[i], want[i % 43], 0, 0);
    }
    for (int i = 0; i < 43; i++) assert_close(want[i], i < 15 ? 4 : 5, 0, 0);
    kiln_program_destroy(c.program);
}

/* ---- A regression with an effect for each group and one for each row ---- */

typedef struct regression {
    kiln_tensor slope, groups, own, noise;
    kiln_update updates[3];
    kiln_program_spec spec;
} regression;

typedef kiln_tensor transform(kiln_tensor);

static void build_regression(regression *r, int64_t rows, transform *alter) {
    int plate = kiln_graph_plate("rows", rows, rows);
    int32_t *ids = kiln_graph_alloc((size_t)rows * sizeof *ids);
    float *values = kiln_graph_alloc((size_t)rows * sizeof *values);
    for (int64_t i = 0; i < rows; i++) ids[i] = i * 5 % GROUPS, values[i] = (float)(i % 17) / 16;
    kiln_tensor x = kiln_array("x", (kiln_source){values, KILN_F32, NULL}, SHAPE(rows));
    kiln_tensor g = kiln_index_array("g", (kiln_source){ids, KILN_I32, NULL}, SHAPE(rows), GROUPS);
    r->slope = kiln_variable("slope", kiln_scalar(0.5));
    r->groups = kiln_variable("groups", kiln_full(0, GROUPS));
    r->own = kiln_variable("own", kiln_full(0, rows));
    r->noise = kiln_noise(KILN_NOISE_NORMAL,
                          &(kiln_noise_address){.shape = SHAPE(rows), .plates = {plate}}, x);
    kiln_tensor eta = kiln_add(kiln_mul(r->slope, x), kiln_at(r->groups, g), r->own, r->noise);
    if (alter) eta = alter(kiln_label(eta, 0, plate));
    kiln_tensor loss = kiln_total(kiln_label(kiln_softplus(eta), 0, plate));
    kiln_tensor variables[] = {r->slope, r->groups, r->own};
    for (int i = 0; i < 3; i++) {
        kiln_tensor change = kiln_mul(0x1p-10, kiln_grad(loss, variables[i]));
        r->updates[i] =
            (kiln_update){.variable = variables[i], .value = kiln_sub(variables[i], change)};
    }
    r->spec = (kiln_program_spec){.graph = kiln_graph_current(),
                                  .outputs = &r->noise,
                                  .output_count = 1,
                                  .updates = r->updates,
                                  .update_count = 3,
                                  .loss = loss,
                                  .precision = 32,
                                  .seed = 11,
                                  .shard = {.plate = plate, .workers = 1}};
}

typedef struct outcome {
    double before[ROWS], after[ROWS], noise[ROWS], groups[GROUPS], losses[2];
    int split_count;
} outcome;

static double written(int row) { return (double)row / 1024; }

static kiln_status write_step_and_read(kiln_worker *worker, kiln_program *program,
                                       const regression *r, outcome *o) {
    double values[ROWS];
    for (int i = 0; i < ROWS; i++) values[i] = written(i);
    if (kiln_program_write(program, r->own, values) ||
        kiln_program_read(program, r->own, o->before) ||
        kiln_program_run(program, 2, worker->rank ? NULL : o->losses, NULL) ||
        kiln_program_read(program, r->own, o->after) ||
        kiln_program_read(program, r->noise, o->noise))
        return KILN_FAILED;
    if (worker->rank) return KILN_OK;
    o->split_count =
        kiln_program_is_split(program, r->own) + kiln_program_is_split(program, r->groups);
    return kiln_program_read(program, r->groups, o->groups);
}

static kiln_status regression_task(kiln_worker *worker, void *context) {
    kiln_graph *graph = kiln_graph_create(), *previous = kiln_graph_enter(graph);
    regression r;
    build_regression(&r, ROWS, NULL);
    r.spec.device = worker->device;
    r.spec.shard = (kiln_shard){r.spec.shard.plate, worker->rank, worker->count, worker->reducer};
    kiln_program *program = kiln_program_create(&r.spec);
    kiln_status status = program ? write_step_and_read(worker, program, &r, context) : KILN_FAILED;
    status = kiln_worker_quiesce(worker, status);
    kiln_program_destroy(program);
    kiln_graph_destroy(graph);
    kiln_graph_enter(previous);
    return status;
}

static void run_regression(const char *device, int workers, outcome *o) {
    kiln_placement placement;
    memset(o, 0, sizeof *o);
    assert_ok(kiln_placement_resolve(device, workers, NULL, &placement));
    kiln_team *team = kiln_team_create(&placement);
    assert_non_null(team);
    kiln_status status = kiln_team_run(team, regression_task, o);
    kiln_team_destroy(team);
    assert_ok(status);
}

static void sorted_and_split_rows_keep_the_models_order(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    static outcome want, got;
    run_regression("reference", 1, &want);
    for (int workers = 1; workers <= 3; workers += 2) {
        run_regression(on->name, workers, &got);
        assert_int_equal(got.split_count, workers > 1);
        for (int i = 0; i < ROWS; i++) {
            assert_close(got.before[i], written(i), 0, 0);
            assert_true(got.after[i] < got.before[i]);
            assert_close(got.after[i], want.after[i], 1e-6, 0);
            assert_close(got.noise[i], want.noise[i], 1e-5, 1e-5);
        }
        for (int i = 0; i < GROUPS; i++) assert_close(got.groups[i], want.groups[i], 1e-6, 0);
        for (int i = 0; i < 2; i++) assert_close(got.losses[i], want.losses[i], 0, 1e-5);
    }
}

static void a_second_run_gives_the_same_bits(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    static outcome first, second;
    for (int workers = 1; workers <= 3; workers += 2) {
        run_regression(on->name, workers, &first);
        run_regression(on->name, workers, &second);
        assert_true(first.losses[1] > 0);
        assert_memory_equal(&first, &second, sizeof first);
    }
}

/* ---- Plans, which need no device ---- */

static kiln_program_facts planned(kiln_backend_kind backend, int64_t rows, int workers,
                                  transform *alter, kiln_text *schedule, kiln_text *source) {
    open_graph();
    regression r;
    build_regression(&r, rows, alter);
    r.spec.device.backend = backend;
    r.spec.shard.workers = workers;
    kiln_program_facts facts;
    assert_ok(kiln_program_plan(&r.spec, &facts, schedule, source));
    return facts;
}

static kiln_tensor centred(kiln_tensor t) { return kiln_sub(t, kiln_mean(t, 0)); }
static kiln_tensor rescaled(kiln_tensor t) { return kiln_mul(t, kiln_detach(kiln_mean(t, 0))); }

static void only_a_sum_over_the_plate_adds_a_pass(void **state) {
    (void)state;
    /* A mean adds one pass, and so does its gradient, which is another sum over the plate. */
    transform *models[] = {NULL, rescaled, centred};
    for (kiln_backend_kind backend = KILN_CPU; backend <= KILN_CUDA; backend++)
        for (int sums = 0; sums < 3; sums++)
            for (int workers = 1; workers <= 4; workers += 3) {
                kiln_text schedule = {0};
                kiln_program_facts facts =
                    planned(backend, 100000, workers, models[sums], &schedule, NULL);
                assert_int_equal(facts.plate_passes, 1 + sums);
                assert_int_equal(facts.exchanges, workers > 1 ? 1 + sums : 0);
                assert_int_equal(facts.products, 0);
                if (!sums) assert_non_null(strstr(kiln_text_string(&schedule), "sorted by"));
                /* The loss, and the gradients of the slope and the groups, in float64; an array
                 * starts at a multiple of 16 bytes. */
                if (!sums && workers > 1)
                    assert_in_range(facts.exchange_bytes, 8 * (2 + GROUPS), 8 * (3 + GROUPS));
                kiln_text_free(&schedule);
            }
}

static void assert_same_text(const char *a, const char *b) {
    size_t at = 0, line = 0;
    for (; a[at] && a[at] == b[at]; at++)
        if (a[at] == '\n') line = at + 1;
    if (a[at] != b[at]) fail_msg("one has\n%.300s\nand the other\n%.300s", a + line, b + line);
}

static void assert_same_source(int64_t rows, int64_t other_rows, transform *alter) {
    for (kiln_backend_kind backend = KILN_CPU; backend <= KILN_CUDA; backend++) {
        kiln_text first = {0}, second = {0};
        planned(backend, rows, 1, alter, NULL, &first);
        planned(backend, other_rows, 1, alter, NULL, &second);
        assert_true(first.length > 0);
        assert_same_text(kiln_text_string(&first), kiln_text_string(&second));
        kiln_text_free(&first);
        kiln_text_free(&second);
    }
}

static kiln_tensor ungrouped(kiln_tensor t) {
    kiln_tensor groups = kiln_variable("groups", kiln_full(0, GROUPS));
    return kiln_rewrite(t, 1, &groups, (kiln_tensor[]){kiln_full(0, GROUPS)});
}

static void the_source_does_not_depend_on_the_row_count(void **state) {
    (void)state;
    /* The cost model may choose otherwise while the rows do not fill the device many times over. */
    assert_same_source(4000000, 5300007, ungrouped);
    assert_same_source(1100000, 1300007, NULL);
    assert_same_source(1100000, 1300007, centred);
}

static kiln_tensor reversed(kiln_tensor t) {
    return kiln_at(t, kiln_sub(kiln_size(t, 0) - 1, kiln_arange(kiln_size(t, 0))));
}
static kiln_tensor less_the_first(kiln_tensor t) { return kiln_sub(t, kiln_slice(t, 0, 1, 0)); }
static kiln_tensor less_a_block_mean(kiln_tensor t) {
    return kiln_sub(t, kiln_max(kiln_mean(kiln_reshape(t, 10, -1), 0), 0));
}
static kiln_tensor paired(kiln_tensor t) { return kiln_max(kiln_mul(kiln_unsqueeze(t, 1), t), 1); }

static void the_op_that_prevents_a_split_is_named(void **state) {
    (void)state;
    const struct {
        transform *alter;
        const char *why;
    } cases[] = {{centred, ""},
                 {reversed, "kiln_at reads across its rows"},
                 {less_the_first, "kiln_slice reads across its rows"},
                 {less_a_block_mean, "kiln_reshape reads across its rows"},
                 {paired, "pairing the rows with each other reads across its rows"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        open_graph();
        regression r;
        kiln_text why = {0};
        build_regression(&r, 100, cases[i].alter);
        assert_int_equal(kiln_program_splits(&r.spec, r.spec.shard.plate, &why), i == 0);
        assert_string_equal(kiln_text_string(&why), cases[i].why);
        kiln_text_free(&why);
        if (i == 0) continue;
        r.spec.shard.workers = 2;
        assert_null(kiln_program_create(&r.spec));
        assert_error_contains("plate \"rows\" cannot be split among workers");
        assert_error_contains(cases[i].why);
    }
}

/* ---- Mistakes ---- */

static void assert_spec_refused(kiln_program_spec spec, const char *message) {
    spec.graph = kiln_graph_current();
    assert_null(kiln_program_create(&spec));
    assert_error_contains(message);
    kiln_error_clear();
}

static void a_wrong_spec_is_refused(void **state) {
    (void)state;
    open_graph();
    kiln_tensor w = kiln_variable("w", kiln_vector(1, 2)), other = kiln_exp(w);
    kiln_update backwards = {.variable = other, .value = w};
    kiln_update misshapen = {.variable = w, .value = kiln_scalar(1)};
    assert_spec_refused((kiln_program_spec){.updates = &backwards, .update_count = 1},
                        "only a variable can be updated");
    assert_spec_refused((kiln_program_spec){.updates = &misshapen, .update_count = 1},
                        "\"w\" is updated with shape () in place of (2)");
    assert_spec_refused((kiln_program_spec){.loss = w}, "has shape (2), not one element");
    kiln_program *program =
        created((kiln_program_spec){.loss = kiln_total(w)}, kiln_test_reference.device);
    assert_true(kiln_program_holds(program, w));
    assert_int_equal(kiln_program_read(program, other, (double[2]){0}), KILN_FAILED);
    assert_error_contains("neither a variable nor an output");
    kiln_program_destroy(program);
}

static void without_a_compiler_the_cpu_warns_and_interprets(void **state) {
    (void)state;
    counters with, without;
    start_counters(&with, kiln_test_cpu.device, 43);
    assert_null(kiln_program_warning(with.program));
    kiln_program_destroy(with.program);
    setenv("KILN_CC", "kiln-test-no-such-compiler", 1); /* this test runs last */
    start_counters(&without, kiln_test_cpu.device, 43);
    const char *warning = kiln_program_warning(without.program);
    assert_true(warning && strstr(warning, "no C compiler") && strstr(warning, "KILN_CC"));
    assert_int_equal(steps_taken(without.program, 3, NULL), 3);
    assert_counted(&without, 3);
    kiln_program_destroy(without.program);
}

static int functions_for_layers(int layers) {
    open_graph();
    kiln_tensor x = varying(kiln_full(0.5, 512, 256));
    for (int i = 0; i < layers; i++)
        x = kiln_tanh(kiln_matmul(x, varying(kiln_full(0.5, 256, 256))));
    kiln_program_spec spec = {.graph = kiln_graph_current(),
                              .outputs = &x,
                              .output_count = 1,
                              .device = {.backend = KILN_CUDA},
                              .precision = 32};
    KILN_SCOPED_TEXT source = {0};
    assert_ok(kiln_program_plan(&spec, NULL, NULL, &source));
    int count = 0;
    for (const char *at = source.chars; (at = strstr(at + 1, "#define K_KERNEL"));) count++;
    return count;
}

static void like_layers_are_compiled_once(void **state) {
    (void)state;
    assert_in_range(functions_for_layers(9), 2, functions_for_layers(3));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(a_failed_step_changes_nothing),
        KILN_TEST_ON_EACH_DEVICE(setting_the_step_keeps_the_variables),
        KILN_TEST_ON_EACH_DEVICE(a_long_run_keeps_every_loss),
        KILN_TEST_ON_EACH_DEVICE(only_the_minibatch_is_updated),
        KILN_TEST_ON_EACH_DEVICE(sorted_and_split_rows_keep_the_models_order),
        KILN_TEST_ON_EACH_DEVICE(a_second_run_gives_the_same_bits),
        cmocka_unit_test(like_layers_are_compiled_once),
        cmocka_unit_test(only_a_sum_over_the_plate_adds_a_pass),
        cmocka_unit_test(the_source_does_not_depend_on_the_row_count),
        cmocka_unit_test(the_op_that_prevents_a_split_is_named),
        cmocka_unit_test(a_wrong_spec_is_refused),
        cmocka_unit_test(without_a_compiler_the_cpu_warns_and_interprets),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
