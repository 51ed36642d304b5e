/* Fits in other processes: under mpirun, and afresh with one seed. */
#include "tests/inference/fitting.h"

#include "parallel/team/team.h"
#include "tests/support/launch.h"
#include "tests/support/pages.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const count_variant variant = {.per_row = true, .batch = 17, .searched = true};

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
    bool is_split = workers * processes > 1; /* a Newton step may take two all-reduces */
    assert_in_range(kiln_svi_facts_of(fit)->exchanges, is_split, 2 * is_split);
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

static bool is_last(void) { return kiln_process_rank() == kiln_process_count() - 1; }

static void assert_different(const kiln_svi *fit) {
    assert_null(fit);
    assert_error_contains("different models, data shapes or settings");
}

static void shifted_model(void *context) {
    mean_model(context);
    kiln_factor("shift", kiln_scalar(is_last()));
}

static void refuse_differences(const char *device) {
    kiln_data *data = one_to_five();
    kiln_data *fewer = with_column(NULL, "y", (const double[]){1, 2, 3, 4}, 4);
    assert_different(
        kiln_svi_create(.model = mean_model, .data = data, .device = device, .seed = is_last()));
    assert_different(kiln_svi_create(.model = shifted_model, .data = data, .device = device));
    assert_different(
        kiln_svi_create(.model = mean_model, .data = is_last() ? fewer : data, .device = device));
    assert_null(
        kiln_svi_create(.model = mean_model, .data = is_last() ? NULL : data, .device = device));
    assert_error_contains("there is no data");
    kiln_data_destroy(fewer);
    kiln_data_destroy(data);
}

static void count_the_prior_once(const char *device) {
    kiln_data *data = one_to_five(), *at = with_number(NULL, "m", 0);
    double log_prob = 0;
    kiln_values *gradient = MUST(kiln_logp(&log_prob, .model = mean_model, .data = data, .at = at,
                                           .device = device, .workers = 1));
    assert_close(log_prob, -33.01363119923, 1e-10, 0);
    assert_close(*elements_of(gradient, "m"), 15, 1e-12, 0);
    kiln_values_destroy(gradient);
    kiln_data_destroy(at);
    kiln_data_destroy(data);
}

static void root_model(void *context) {
    (void)context;
    kiln_tensor w = kiln_param("w", 0.0), fine = kiln_param("fine", 0.5);
    KILN_PLATE("rows", 3) {
        kiln_observe("y", kiln_normal(kiln_add(kiln_sqrt(w), fine), 1), kiln_full(1.0, 3));
    }
}

/* Destroys the fit. */
static void assert_step_refused(kiln_svi *fit, const char *what, const char *where) {
    kiln_values *before = MUST(kiln_svi_parameters(fit));
    assert_int_equal(kiln_svi_run(fit, 10), KILN_FAILED);
    assert_error_contains(what);
    assert_error_contains(where);
    assert_int_equal(kiln_svi_steps(fit), 0);
    assert_same_values(MUST(kiln_svi_parameters(fit)), before, 0);
    kiln_svi_destroy(fit);
}

static void stop_together(const char *device) {
    kiln_data *data = one_to_five();
    kiln_svi *fit = MUST(kiln_svi_create(.model = mean_model, .data = data, .device = device,
                                         .workers = 1, .progress = is_last() ? cancel : NULL));
    assert_int_equal(kiln_svi_run(fit, 1000), KILN_CANCELLED);
    assert_int_equal(kiln_svi_steps(fit), 1);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);

    data = with_column(NULL, "y", (const double[]){1, 2, 3, NAN, 5}, 5);
    fit = MUST(kiln_svi_create(.model = mean_model, .data = data, .device = device, .workers = 1));
    assert_step_refused(fit, "site 'y'", "[3]");
    kiln_data_destroy(data);
    fit = MUST(kiln_svi_create(.model = root_model, .device = device, .workers = 1));
    assert_step_refused(fit, "gradient of parameter 'w'", "-inf");
}

static void standardized_model(void *batch) {
    kiln_tensor x = kiln_standardize("x", kiln_input("x"));
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 1));
    kiln_deterministic("share",
                       kiln_div(slope, kiln_frozen("total", kiln_sum(kiln_input("y"), 0))));
    KILN_PLATE("rows", kiln_rows(), .batch = *(const int *)batch) {
        kiln_observe("y", kiln_poisson_log(kiln_mul(slope, kiln_subsample(x, 0))),
                     kiln_subsample(kiln_input("y"), 0));
    }
}

/* Of the others' rows a process reads only a sample, but for process 0, which compares them. A
 * search would read them all, since each process makes its own when the model is this small. */
static void touch_only_own_rows(const char *device, int batch) {
    int64_t share = 64 * sysconf(_SC_PAGESIZE), own = share / sizeof(float);
    int64_t bytes = share * kiln_process_count(), rows = own * kiln_process_count();
    float *column = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int64_t i = 0; i < rows; i++) column[i] = i % 3;
    bool first = kiln_process_rank() == 0;
    pages_watch(column, share, kiln_process_count(), kiln_process_rank(), PROT_READ | PROT_WRITE);
    kiln_data *data = MUST(kiln_data_create());
    assert_ok(kiln_data_borrow(data, "x", KILN_F32, column, rows));
    assert_ok(kiln_data_borrow(data, "y", KILN_F32, column, rows));
    char path[4096];
    snprintf(path, sizeof path, "%s.fit", getenv("KILN_TEST_OUTCOME"));
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = standardized_model, .context = &batch, .data = data,
                             .device = device, .workers = 1, .plain_start = true));
    assert_ok(kiln_svi_run(fit, 3));
    assert_ok(kiln_svi_save(fit, path));
    /* Draws take a bounded sample of all rows for their fingerprint, but compute nothing from it.
     */
    assert_true(pages_touched() < 0.3 || first);
    for (int64_t i = 0; i < rows; i++)
        if (!first && i / own != kiln_process_rank()) column[i] = NAN;
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 2));
    assert_true(isfinite(summary_of(draws, "share", 0).mean));
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    munmap(column, bytes);
}

/* The role is a device's name. Outside a test, a failed assertion ends the process. */
static int play(const char *device) {
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    match_one_worker(device, getenv("KILN_TEST_OUTCOME"));
    if (kiln_process_count() == 3) {
        refuse_differences(device);
        count_the_prior_once(device);
        stop_together(device);
        touch_only_own_rows(device, 0);
        touch_only_own_rows(device, 48);
    }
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
