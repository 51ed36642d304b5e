/* Workers plan their steps apart, and not always alike, yet must pack an all-reduce alike. */
#include "parallel/team/team.h"
#include "tests/support/devices.h"

enum { ROWS = 3000, GROUPS = 20 };

typedef struct outcome {
    double effect[GROUPS], with_position, without;
} outcome;

/* Under sorted rows a row's position is a table, to which all workers but the first add an offset.
 * That is work on data, so those workers rewrite the sums that use it, and the first does not. */
static kiln_status task(kiln_worker *worker, void *context) {
    outcome *o = context;
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    int32_t ids[ROWS];
    for (int row = 0; row < ROWS; row++) ids[row] = row * 7 % GROUPS;
    int plate = kiln_graph_plate("rows", ROWS, ROWS);
    kiln_tensor group = kiln_index_array("group", (kiln_source){ids, KILN_I32, NULL},
                                         (kiln_shape){1, {ROWS}}, GROUPS);
    kiln_tensor effect = kiln_variable("effect", kiln_full(0.5, GROUPS));
    kiln_tensor own = kiln_label(kiln_take(effect, group, 0), 0, plate);
    kiln_tensor first = kiln_total(
        kiln_mul(own, kiln_add(kiln_plate_rows(plate), kiln_mod(kiln_step(), kiln_integer(2)))));
    kiln_tensor outputs[] = {first, kiln_total(kiln_square(own)), kiln_grad(first, effect)};
    double *into[] = {&o->with_position, &o->without, o->effect};
    kiln_program_spec spec = {.graph = graph,
                              .outputs = outputs,
                              .output_count = 3,
                              .device = worker->device,
                              .precision = 32,
                              .shard = {plate, worker->rank, worker->count, worker->reducer}};
    kiln_program *program = kiln_program_create(&spec);
    kiln_status status = program ? kiln_program_run(program, 1, NULL, NULL) : KILN_FAILED;
    for (int i = 0; i < 3 && status == KILN_OK && worker->rank == 0; i++)
        status = kiln_program_read(program, outputs[i], into[i]);
    status = kiln_worker_quiesce(worker, status);
    kiln_program_destroy(program);
    kiln_graph_destroy(graph);
    return status;
}

static void sums_keep_their_places_and_types(void **state) {
    kiln_placement placement;
    assert_ok(kiln_placement_resolve(kiln_test_device_of(state)->name, 3, NULL, &placement));
    kiln_team *team = kiln_team_create(&placement);
    assert_non_null(team);
    outcome got = {0}, want = {.without = ROWS * 0.25};
    kiln_status status = kiln_team_run(team, task, &got);
    kiln_team_destroy(team);
    assert_ok(status);
    for (int row = 0; row < ROWS; row++) {
        want.effect[row * 7 % GROUPS] += row;
        want.with_position += 0.5 * row;
    }
    assert_close(got.with_position, want.with_position, 0, 1e-6);
    assert_close(got.without, want.without, 0, 1e-6);
    for (int g = 0; g < GROUPS; g++) assert_close(got.effect[g], want.effect[g], 0, 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {KILN_TEST_ON_EACH_DEVICE(sums_keep_their_places_and_types)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
