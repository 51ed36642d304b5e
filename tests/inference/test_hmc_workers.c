/* Workers, processes and devices do not change chains in lockstep. */
#include "inference/svi/fit.h"
#include "tests/inference/lockstep.h"
#include "tests/support/launch.h"

#include <stdio.h>

/* Rounding grows along a chain, so only its first transitions can agree. These tune all there is.
 */
enum { CHAINS = 4, WARMUP = 24, DRAWS = 4, NUMBERS = CHAINS * DRAWS * COUNT_ROWS };
static const double rounding = 1e-6;

static const count_variant with_rows = {.per_row = true};

static kiln_draws *count_chains(const char *device, int workers) {
    kiln_data *data = count_data();
    kiln_svi *fit = count_fit(data, &with_rows, device, workers);
    kiln_hmc *sampler = MUST(
        kiln_hmc_create(.fit = fit, .seed = 7, .chains = CHAINS, .warmup = WARMUP, .draws = DRAWS));
    assert_int_not_equal(kiln_hmc_run(sampler), KILN_FAILED);
    kiln_error_clear();
    if (workers > 1) {
        const kiln_job *job = &sampler->ensemble.job;
        kiln_program_spec spec = kiln_job_spec(job, workers);
        kiln_program_facts facts;
        assert_ok(kiln_program_plan(&spec, &facts, NULL, NULL));
        assert_int_equal(facts.exchanges, 1);
        assert_true(facts.exchange_bytes < 8 * CHAINS * COUNT_ROWS / 2); /* no row's latent */
    }
    kiln_draws *draws = finish_hmc(sampler);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    /* Chains that stood still would agree too. */
    assert_true(draws_of(draws, "slope")[0] != draws_of(draws, "slope")[DRAWS - 1]);
    return draws;
}

static void three_workers_match_one(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_draws *want = count_chains("reference", 1);
    assert_same_chains(count_chains(device, 3), want, rounding);
    kiln_draws_destroy(want);
}

/* ---- Under mpirun, where GPUs add up by NCCL ---- */

static bool cancel_in_last(const kiln_hmc_progress *progress, void *context) {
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
    kiln_draws *got = count_chains(device, 1);
    for (int i = 0; i < NUMBERS; i++)
        assert_close(draws_of(got, "z")[i], want[i], rounding, rounding);
    kiln_draws_destroy(got);

    kiln_data *data = count_data();
    kiln_svi *fit = count_fit(data, &with_rows, device, 1);
    kiln_hmc *sampler =
        MUST(kiln_hmc_create(.fit = fit, .chains = CHAINS, .progress = cancel_in_last));
    assert_int_equal(kiln_hmc_run(sampler), KILN_CANCELLED);
    kiln_hmc_destroy(sampler);
    assert_null(kiln_hmc_create(.fit = fit, .chains = 2 + kiln_process_rank()));
    assert_error_contains("different settings of the sampler");
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    printf("process %d agrees\n", kiln_process_rank());
    return 0;
}

static void processes_match_one_worker(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    if (!launch_available()) skip();
#ifndef KILN_WITH_NCCL
    if (strcmp(device, "cuda") == 0) skip();
#endif
    kiln_draws *want = count_chains("reference", 1);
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
    const struct CMUnitTest tests[] = {KILN_TEST_ON_COMPILED_DEVICES(three_workers_match_one),
                                       KILN_TEST_ON_COMPILED_DEVICES(processes_match_one_worker)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
