/* Fits in other processes: under mpirun, and afresh with one seed. */
#include "tests/inference/fitting.h"

#include "parallel/team.h"
#include "tests/support/launch.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static const count_variant variant = {true, 17};

/* Covers the bits of the losses, parameters and draws. */
static uint64_t fingerprint(kiln_svi *fit) {
    uint64_t hash = kiln_hash_bytes(0, kiln_svi_losses(fit), COMPARED_STEPS * sizeof(double));
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 3));
    hash = kiln_hash_bytes(hash, elements_of(found, "auto.z.loc"), COUNT_ROWS * sizeof(double));
    hash =
        kiln_hash_bytes(hash, kiln_draws_find(draws, "z")->draws, 3 * COUNT_ROWS * sizeof(double));
    kiln_draws_destroy(draws);
    kiln_values_destroy(found);
    return hash;
}

/* ---- The roles of the new processes ---- */

typedef struct outcome {
    double losses[COMPARED_STEPS], locs[COUNT_ROWS], last_draw[COUNT_ROWS];
} outcome;

static outcome outcome_on(const char *device, int workers, int processes) {
    kiln_data *data = count_data();
    kiln_svi *fit = count_fit(data, &variant, device, workers);
    assert_int_equal(kiln_svi_facts_of(fit)->exchanges, workers * processes > 1);
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 3));
    outcome got;
    memcpy(got.losses, kiln_svi_losses(fit), sizeof got.losses);
    memcpy(got.locs, elements_of(found, "auto.z.loc"), sizeof got.locs);
    memcpy(got.last_draw, kiln_draws_find(draws, "z")->draws + 2 * COUNT_ROWS, sizeof got.locs);
    kiln_draws_destroy(draws);
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    return got;
}

static void match_one_worker(const char *device, const char *path) {
    outcome want, got = outcome_on(device, 1, kiln_process_count());
    FILE *file = fopen(path, "rb");
    assert_true(file && fread(&want, sizeof want, 1, file) == 1);
    fclose(file);
    for (int i = 0; i < COMPARED_STEPS; i++) assert_close(got.losses[i], want.losses[i], 0, 1e-9);
    for (int i = 0; i < COUNT_ROWS; i++) {
        assert_close(got.locs[i], want.locs[i], 1e-8, 0);
        assert_close(got.last_draw[i], want.last_draw[i], 1e-8, 0);
    }
}

static bool cancel(const kiln_progress *progress, void *context) {
    (void)progress, (void)context;
    return false;
}

static void stop_together(const char *device) {
    bool last = kiln_process_rank() == kiln_process_count() - 1;
    kiln_data *data = one_to_five();
    assert_null(kiln_svi_create(.model = mean_model, .data = data, .device = device, .seed = last));
    assert_error_contains("different models, data shapes or settings");
    assert_null(kiln_svi_create(.model = mean_model, .data = last ? NULL : data, .device = device));
    assert_error_contains("data");

    kiln_svi *fit = MUST(kiln_svi_create(.model = mean_model, .data = data, .device = device,
                                         .workers = 1, .progress = last ? cancel : NULL));
    assert_int_equal(kiln_svi_run(fit, 1000), KILN_CANCELLED);
    assert_int_equal(kiln_svi_steps(fit), 1);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);

    data = with_column(NULL, "y", (const double[]){1, 2, 3, NAN, 5}, 5);
    fit = MUST(kiln_svi_create(.model = mean_model, .data = data, .device = device, .workers = 1));
    assert_int_equal(kiln_svi_run(fit, 10), KILN_FAILED);
    assert_error_contains("site 'y'");
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* The role is a device's name. Outside a test, a failed assertion ends the process. */
static int play(const char *device) {
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    match_one_worker(device, getenv("KILN_TEST_OUTCOME"));
    stop_together(device);
    printf("process %d agrees\n", kiln_process_rank());
    return 0;
}

static uint64_t fingerprint_on(const char *device) {
    kiln_data *data = count_data();
    kiln_svi *fit = count_fit(data, &variant, device, 3);
    uint64_t hash = fingerprint(fit);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    return hash;
}

/* ---- The tests ---- */

static void processes_match_one_worker(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    if (!launch_available()) skip();
#ifndef KILN_WITH_NCCL
    if (strcmp(device, "cuda") == 0) skip();
#endif
    outcome want = outcome_on(device, 1, 1);
    char *folder = kiln_temp_dir_create(), setting[4096];
    snprintf(setting, sizeof setting, "KILN_TEST_OUTCOME=%s/outcome", folder);
    FILE *file = fopen(strchr(setting, '=') + 1, "wb");
    assert_true(file && fwrite(&want, sizeof want, 1, file) == 1);
    assert_int_equal(fclose(file), 0);
    for (int processes = 2; processes <= 3; processes++) {
        static launch_result result;
        launch_self(processes, device, (const char *const[]){setting, NULL}, &result);
        if (result.status != 0) fail_msg("%d processes: %s", processes, result.output);
        assert_non_null(strstr(result.output, processes == 2 ? "1 agrees" : "2 agrees"));
    }
    kiln_temp_dir_destroy(folder);
}

static void one_seed_gives_the_same_bits_in_new_processes(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    char expected[32];
    snprintf(expected, sizeof expected, "%llu", (unsigned long long)fingerprint_on(device));
    char *const arguments[] = {"test", (char *)device, expected, NULL};
    for (int i = 0; i < 10; i++) {
        pid_t child = 0;
        int status = -1;
        assert_int_equal(posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, environ), 0);
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
}

int main(int argc, char **argv) {
    if (launch_role()) return play(launch_role());
    if (argc == 3) return fingerprint_on(argv[1]) != strtoull(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(processes_match_one_worker),
        KILN_TEST_ON_EACH_DEVICE(one_seed_gives_the_same_bits_in_new_processes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
