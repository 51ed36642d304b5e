/* Every backend, precision and worker count against one worker of the reference backend, on
 * seeded random graphs. KILN_TEST_GRAPHS=first:count runs others than the usual. CTest runs each
 * case by name, so a new one needs a line in cmake/Tests.cmake. */
#include "parallel/team/team.h"
#include "tensor/toolchain/cuda_compiler.h"
#include "tests/support/devices.h"
#include "tests/support/random_graph.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS = 3, RESULTS = 2 * KILN_RANDOM_TENSORS };

typedef enum family { MIXED, LONG_PLATE, LARGE_SHAPE } family;

typedef struct trial {
    uint64_t seed;
    family family;
    int precision;
    double losses[STEPS];
    double *results[RESULTS]; /* the outputs, then the variables */
    int64_t counts[RESULTS];
} trial;

static kiln_graph *build(kiln_random_graph *random, uint64_t seed, family of) {
    kiln_graph *graph = kiln_graph_create();
    kiln_graph_enter(graph);
    if (of == LARGE_SHAPE)
        kiln_random_shape_build(random, seed);
    else
        kiln_random_graph_build(random, seed, of == LONG_PLATE);
    return graph;
}

static kiln_status read_results(kiln_worker *worker, trial *t, const kiln_program_spec *spec,
                                kiln_program *program) {
    kiln_status status = KILN_OK;
    for (int i = 0; i < spec->output_count + spec->update_count && status == KILN_OK; i++) {
        kiln_tensor tensor = i < spec->output_count
                                 ? spec->outputs[i]
                                 : spec->updates[i - spec->output_count].variable;
        if (worker->rank == 0) {
            t->counts[i] = kiln_shape_count(kiln_shape_of(tensor));
            t->results[i] = calloc((size_t)t->counts[i] + 1, sizeof(double));
        }
        status = kiln_worker_barrier(worker);
        if (status == KILN_OK && (worker->rank == 0 || kiln_program_is_split(program, tensor)))
            status = kiln_program_read(program, tensor, t->results[i]);
    }
    return status;
}

static kiln_status run_worker(kiln_worker *worker, void *context) {
    trial *t = context;
    kiln_random_graph random;
    kiln_graph *graph = build(&random, t->seed, t->family);
    kiln_program_spec *spec = &random.spec;
    spec->device = worker->device;
    spec->precision = t->precision;
    spec->threads = t->seed % 4 == 1 ? 3 : 1;
    int plate =
        kiln_program_splits(spec, spec->shard.plate, NULL) ? spec->shard.plate : KILN_NO_PLATE;
    spec->shard = (kiln_shard){plate, worker->rank, worker->count, worker->reducer};
    kiln_program *program = kiln_program_create(spec);
    int64_t taken = 0;
    kiln_status status =
        program ? kiln_program_run(program, STEPS, worker->rank ? NULL : t->losses, &taken)
                : KILN_FAILED;
    if (status == KILN_OK)
        status =
            taken == STEPS ? read_results(worker, t, spec, program) : kiln_fail("a step failed");
    status = kiln_worker_quiesce(worker, status);
    kiln_program_destroy(program);
    kiln_graph_destroy(graph);
    return status;
}

static void run_trial(trial *t, const char *device, int workers) {
    kiln_placement placement;
    kiln_error_clear();
    assert_ok(kiln_placement_resolve(device, workers, NULL, &placement));
    kiln_team *team = kiln_team_create(&placement);
    assert_non_null(team);
    kiln_status status = kiln_team_run(team, run_worker, t);
    kiln_team_destroy(team);
    if (status != KILN_OK) print_error("graph %d on %d workers\n", (int)t->seed, workers);
    assert_ok(status);
}

/* Errors are measured against each tensor's largest element, or a loss-sized one if it is tiny. */
static bool agree(const trial *got, const trial *want) {
    double tolerance = got->precision == 64 ? 1e-10 : 2e-4;
    for (int step = 0; step < STEPS; step++)
        if (!(fabs(got->losses[step] - want->losses[step]) <=
              tolerance * fmax(0.01, want->losses[step]))) {
            print_error("loss %d is %.17g, not %.17g\n", step, got->losses[step],
                        want->losses[step]);
            return false;
        }
    for (int i = 0; i < RESULTS; i++) {
        double scale = 0.01 / (double)(want->counts[i] + 1);
        for (int64_t j = 0; j < want->counts[i]; j++)
            scale = fmax(scale, fabs(want->results[i][j]));
        for (int64_t j = 0; j < want->counts[i]; j++)
            if (!(fabs(got->results[i][j] - want->results[i][j]) <= tolerance * scale)) {
                print_error("result %d[%d] is %.17g, not %.17g\n", i, (int)j, got->results[i][j],
                            want->results[i][j]);
                return false;
            }
    }
    return true;
}

static void choose_graphs(long *first, long *count) {
    char *rest = getenv("KILN_TEST_GRAPHS");
    if (!rest) return;
    *first = strtol(rest, &rest, 10);
    *count = *rest ? strtol(rest + 1, NULL, 10) : 1;
}

static void compare(const kiln_test_device *on, long first, long count, family of) {
    static const int worker_counts[] = {1, 1, 3, 1, 2, 1, 9};
    int failures = 0;
    choose_graphs(&first, &count);
    for (long seed = first; seed < first + count; seed++) {
        bool reference = on->device.backend == KILN_REFERENCE;
        int workers = reference ? 2 + (int)(seed % 8) : worker_counts[seed % 7];
        trial want = {.seed = (uint64_t)seed, .family = of, .precision = 64}, got = want;
        if (!reference && seed % 2) got.precision = 32;
        run_trial(&want, "reference", 1);
        run_trial(&got, on->name, workers);
        if (!agree(&got, &want)) {
            print_error("in graph %ld, on %d workers in float%d\n", seed, workers, got.precision);
            failures++;
        }
        for (int i = 0; i < RESULTS; i++) free(want.results[i]), free(got.results[i]);
    }
    assert_int_equal(failures, 0);
}

static void matches_the_reference(void **state) {
    compare(kiln_test_device_of(state), 0, 24, MIXED);
}
static void matches_on_long_plates(void **state) {
    compare(kiln_test_device_of(state), 0, 2, LONG_PLATE);
}
static void matches_on_large_shapes(void **state) {
    compare(kiln_test_device_of(state), 0, KILN_RANDOM_SHAPES, LARGE_SHAPE);
}

static void large_shapes_get_their_plans(void **state) {
    (void)state;
    long first = 0, count = KILN_RANDOM_SHAPES;
    int failures = 0;
    choose_graphs(&first, &count);
    for (long seed = first; seed < first + count; seed++) {
        const kiln_random_shape *shape = kiln_random_shape_of((uint64_t)seed);
        kiln_random_graph random;
        kiln_graph *graph = build(&random, (uint64_t)seed, LARGE_SHAPE);
        random.spec.precision = seed % 2 ? 32 : 64;
        for (int gpu = 0; gpu < 2; gpu++) {
            const char *words = gpu ? shape->on_gpu : shape->on_cpu;
            kiln_text schedule = {0};
            random.spec.device.backend = gpu ? KILN_CUDA : KILN_CPU;
            assert_ok(kiln_program_plan(&random.spec, NULL, &schedule, NULL));
            const char *text = kiln_text_string(&schedule);
            bool sorts = strstr(text, "sort keys") != NULL;
            if ((words && !strstr(text, words)) || (sorts && !shape->may_sort)) {
                fprintf(stderr, "graph %ld (%s) has another plan:\n%s", seed, shape->name, text);
                failures++;
            }
            kiln_text_free(&schedule);
        }
        kiln_graph_destroy(graph);
    }
    assert_int_equal(failures, 0);
}

static void kernels_compile_with_nvrtc(void **state) {
    (void)state;
    if (!kiln_cuda_compiler_found()) skip();
    long first = 0, count = 5;
    choose_graphs(&first, &count);
    for (long seed = first; seed < first + count; seed++) {
        kiln_random_graph random;
        kiln_graph *graph = build(&random, (uint64_t)seed, seed % 5 == 4 ? LONG_PLATE : MIXED);
        random.spec.device.backend = KILN_CUDA;
        random.spec.precision = seed % 2 ? 32 : 64;
        kiln_text source = {0};
        kiln_blob cubin = {0};
        assert_ok(kiln_program_plan(&random.spec, NULL, NULL, &source));
        assert_ok(kiln_cuda_compile(kiln_text_string(&source), 90, &cubin));
        kiln_blob_free(&cubin);
        kiln_text_free(&source);
        kiln_graph_destroy(graph);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(matches_the_reference),
        KILN_TEST_ON_COMPILED_DEVICES(matches_on_long_plates),
        KILN_TEST_ON_EACH_DEVICE(matches_on_large_shapes),
        cmocka_unit_test(large_shapes_get_their_plans),
        cmocka_unit_test(kernels_compile_with_nvrtc),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
