/* Workers, threads, processes and devices do not change a chain. */
#include "parallel/team/team.h"
#include "tests/inference/sampling.h"
#include "tests/support/launch.h"

#include <stdio.h>

/* Rounding grows along a chain, so only its first transitions can agree. These span two estimates
 * of the metric. */
enum { WARMUP = 40, DRAWS = 5 };
static const double rounding = 1e-6;

static const count_variant with_rows = {.per_row = true};

static kiln_draws *count_chains(const char *device, int workers, const char *metric) {
    kiln_data *data = count_data();
    kiln_nuts *sampler =
        MUST(kiln_nuts_create(.model = count_model, .context = (void *)&with_rows, .data = data,
                              .device = device, .workers = workers, .metric = metric, .seed = 7,
                              .chains = 2, .warmup = WARMUP, .draws = DRAWS, .max_depth = 4));
    const kiln_nuts_facts *facts = kiln_nuts_facts_of(sampler);
    assert_int_equal(facts->workers * facts->processes, workers * kiln_process_count());
    kiln_draws *draws = finish(sampler);
    kiln_data_destroy(data);
    /* Chains that stood still would agree too. */
    assert_true(draws_of(draws, "slope")[0] != draws_of(draws, "slope")[DRAWS - 1]);
    return draws;
}

static void three_workers_match_one(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    const char *const metrics[] = {"low-rank", "diagonal"};
    for (int i = 0; i < 2; i++) {
        kiln_draws *want = count_chains("reference", 1, metrics[i]);
        assert_same_chains(count_chains(device, 1, metrics[i]), want, rounding);
        assert_same_chains(count_chains(device, 3, metrics[i]), want, rounding);
        kiln_draws_destroy(want);
    }
}

/* Few enough coordinates for a dense metric in the first window; the differences pair rows. */
static void few_rows(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 1)), z = {0};
    KILN_PLATE("rows", 2) {
        z = kiln_sample("z", kiln_normal(m, 0.3));
        kiln_observe("y", kiln_normal(z, 1), kiln_vector(1, 2));
    }
    kiln_deterministic("differences", kiln_sub(z, kiln_take(z, kiln_sub(1, kiln_arange(2)), 0)));
}

static kiln_nuts *few_rows_sampler(const char *device, int workers, int threads, int64_t warmup) {
    return MUST(kiln_nuts_create(.model = few_rows, .device = device, .workers = workers,
                                 .threads = threads, .chains = 3, .warmup = warmup,
                                 .draws = DRAWS));
}

static void a_worker_may_have_no_rows(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_draws *want = finish(few_rows_sampler("reference", 1, 0, WARMUP));
    kiln_nuts *sampler = few_rows_sampler(device, 3, 0, WARMUP);
    assert_string_equal(kiln_nuts_facts_of(sampler)->sharded_plate, "rows");
    assert_same_chains(finish(sampler), want, rounding);
    const double *z = draws_of(want, "z");
    assert_close(draws_of(want, "differences")[1], z[1] - z[0], 1e-15, 0);
    kiln_draws_destroy(want);
}

/* With pilots, whose results pass between threads. */
static void threads_change_no_bit(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_draws *want = finish(few_rows_sampler(device, 1, 0, 300));
    kiln_nuts *sampler = few_rows_sampler(device, 0, 2, 300);
    assert_int_equal(kiln_nuts_facts_of(sampler)->threads, 2);
    assert_same_chains(finish(sampler), want, 0);
    assert_true(draws_of(want, "m")[0] != draws_of(want, "m")[DRAWS]);
    kiln_draws_destroy(want);
}

/* ---- Under mpirun, where GPUs add up by NCCL ---- */

enum { NUMBERS = 2 * DRAWS * COUNT_ROWS };

static bool cancel_in_last(const kiln_nuts_progress *progress, void *context) {
    (void)progress, (void)context;
    return kiln_process_rank() + 1 < kiln_process_count();
}

/* The role is a device's name. Outside a test, a failed assertion ends the process. */
static int play(const char *device) {
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    static double want[NUMBERS];
    FILE *file = fopen(MUST(getenv("KILN_TEST_OUTCOME")), "rb");
    assert_true(file && fread(want, sizeof want, 1, file) == 1);
    fclose(file);
    kiln_draws *got = count_chains(device, 1, "low-rank");
    for (int i = 0; i < NUMBERS; i++)
        assert_close(draws_of(got, "z")[i], want[i], rounding, rounding);
    kiln_draws_destroy(got);

    kiln_nuts *sampler = MUST(kiln_nuts_create(.model = few_rows, .device = device, .workers = 1,
                                               .progress = cancel_in_last));
    assert_int_equal(kiln_nuts_run(sampler), KILN_CANCELLED);
    kiln_nuts_destroy(sampler);
    assert_null(kiln_nuts_create(.model = few_rows, .device = device, .workers = 1,
                                 .chains = 1 + kiln_process_rank()));
    assert_error_contains("different settings of the sampler");
    printf("process %d agrees\n", kiln_process_rank());
    return 0;
}

static void processes_match_one_worker(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    if (!launch_available()) skip();
#ifndef KILN_WITH_NCCL
    if (strcmp(device, "cuda") == 0) skip();
#endif
    kiln_draws *want = count_chains(device, 1, "low-rank");
    char *folder = kiln_temp_dir_create(), setting[4096];
    snprintf(setting, sizeof setting, "KILN_TEST_OUTCOME=%s/outcome", folder);
    FILE *file = fopen(strchr(setting, '=') + 1, "wb");
    assert_true(file && fwrite(draws_of(want, "z"), sizeof(double), NUMBERS, file) == NUMBERS);
    assert_int_equal(fclose(file), 0);
    static launch_result result;
    launch_self(3, device, (const char *const[]){setting, NULL}, &result);
    if (result.status != 0) fail_msg("%s", result.output);
    assert_non_null(strstr(result.output, "process 2 agrees"));
    kiln_temp_dir_destroy(folder);
    kiln_draws_destroy(want);
}

int main(void) {
    if (launch_role()) return play(launch_role());
    const struct CMUnitTest tests[] = {KILN_TEST_ON_EACH_DEVICE(three_workers_match_one),
                                       KILN_TEST_ON_EACH_DEVICE(a_worker_may_have_no_rows),
                                       KILN_TEST_ON_EACH_DEVICE(threads_change_no_bit),
                                       KILN_TEST_ON_COMPILED_DEVICES(processes_match_one_worker)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
