/* Processes that share a fit must have the same data. */
#include "tests/inference/fitting.h"

#include "inference/runtime/job.h"
#include "tests/support/launch.h"
#include "tests/support/pages.h"

#include <fcntl.h>
#include <kiln/nuts.h>
#include <kiln/output.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PROCESSES = 3, MAPPED_SHARE = 1 << 16, MAPPED_ROWS = PROCESSES * MAPPED_SHARE };

static bool is_last(void) { return kiln_process_rank() == PROCESSES - 1; }

/* NaN if it is refused. Destroys the data. */
static double logp_of(kiln_model model, kiln_data *data) {
    kiln_data *at = with_number(NULL, "m", 0);
    double log_prob = 0;
    kiln_values *gradient = kiln_logp(&log_prob, .model = model, .data = data, .at = at,
                                      .device = "reference", .workers = 1 + is_last());
    kiln_values_destroy(gradient);
    kiln_data_destroy(at);
    kiln_data_destroy(data);
    return gradient ? log_prob : NAN;
}

static void assert_refused(bool refused, const char *array) {
    assert_true(refused);
    assert_error_contains("the processes have different data");
    assert_error_contains(array);
}

static kiln_data *five(double last) {
    return with_column(NULL, "y", (const double[]){1, 2, 3, 4, last}, 5);
}

static void offset_model(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_normal(kiln_input("offset"), 1));
    KILN_PLATE("rows", 5) {
        kiln_observe("y", kiln_normal(m, 1), kiln_sum(kiln_columns("y", "z"), 1));
    }
}

static kiln_data *offset_data(double offset, double z) {
    return with_number(with_column(five(5), "z", (const double[]){0, 0, 0, 0, z}, 5), "offset",
                       offset);
}

static void compare_arrays(void) {
    const double reversed[] = {5, 4, 3, 2, 1}, right = -33.01363119923;
    assert_close(logp_of(mean_model, five(5)), right, 1e-10, 0);
    kiln_data *data = is_last() ? with_column(NULL, "y", reversed, 5) : five(5);
    assert_refused(!kiln_svi_create(.model = mean_model, .data = data, .device = "reference"),
                   "'y'");
    assert_refused(!kiln_nuts_create(.model = mean_model, .data = data, .device = "reference"),
                   "'y'");
    assert_refused(isnan(logp_of(mean_model, data)), "'y'");
    assert_refused(isnan(logp_of(mean_model, five(5 + 1e-9 * is_last()))), "'y'");
    assert_close(logp_of(offset_model, offset_data(0, 0)), right, 1e-10, 0);
    assert_refused(isnan(logp_of(offset_model, offset_data(is_last(), 0))), "'offset'");
    assert_refused(isnan(logp_of(offset_model, offset_data(0, is_last()))), "worker 3");
}

/* If `frugal`, it must read no more than a sample of the other processes' rows. */
static double logp_of_file(const char *folder, const char *name, bool frugal) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_RDONLY);
    size_t share = MAPPED_SHARE * sizeof(float), bytes = PROCESSES * share;
    char *rows = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    pages_watch(rows, share, PROCESSES, kiln_process_rank(), PROT_READ);
    kiln_data *data = MUST(kiln_data_create()), *at = with_number(NULL, "m", 0);
    assert_ok(kiln_data_borrow(data, "y", KILN_F32, rows, MAPPED_ROWS));
    double log_prob = 0;
    kiln_values *gradient = kiln_logp(&log_prob, .model = mean_model, .data = data, .at = at,
                                      .device = "reference", .workers = 1);
    kiln_values_destroy(gradient);
    kiln_data_destroy(at);
    kiln_data_destroy(data);
    assert_true(pages_touched() < 0.3 || !frugal);
    munmap(rows, bytes);
    return gradient ? log_prob : NAN;
}

static void compare_files(const char *folder) {
    const double right = -(MAPPED_ROWS + 1) * log(2 * M_PI) / 2;
    int rank = kiln_process_rank();
    assert_close(logp_of_file(folder, "zeros", true), right, 0, 1e-10);
    assert_close(logp_of_file(folder, rank ? "copy" : "zeros", rank > 0), right, 0, 1e-10);
    assert_refused(isnan(logp_of_file(folder, rank ? "edited" : "zeros", rank > 0)), "worker 2");
}

static void compare_fits(const char *folder) {
    kiln_data *data = five(5);
    char paths[2][4096];
    for (int i = 0; i < 2; i++) {
        snprintf(paths[i], sizeof paths[i], "%s/fit-%d", folder, i);
        kiln_svi *fit = MUST(
            kiln_svi_create(.model = mean_model, .data = data, .device = "reference", .seed = i));
        kiln_draws *draws = MUST(kiln_svi_draws(fit, 5));
        assert_ok(kiln_processes_agree(kiln_output_write(paths[i], .draws = draws), 0, "folders"));
        kiln_draws_destroy(draws);
        kiln_svi_destroy(fit);
    }
    kiln_draws_destroy(MUST(kiln_log_likelihood(.model = mean_model, .data = data,
                                                .device = "reference", .fit = paths[0])));
    assert_null(kiln_log_likelihood(.model = mean_model, .data = data, .device = "reference",
                                    .fit = paths[is_last()]));
    assert_error_contains("different fits");
    kiln_data_destroy(data);
}

static int play(const char *folder) {
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    compare_arrays();
    compare_files(folder);
    compare_fits(folder);
    printf("process %d is done\n", kiln_process_rank());
    return 0;
}

static void write_zeros(const char *folder, const char *name, float near_the_end) {
    static float rows[MAPPED_ROWS];
    rows[MAPPED_ROWS - 777] = near_the_end;
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "wb");
    assert_true(file && fwrite(rows, sizeof rows, 1, file) == 1);
    assert_int_equal(fclose(file), 0);
}

static void different_data_of_one_shape_is_refused(void **state) {
    (void)state;
    if (!launch_available()) skip();
    char *folder = kiln_temp_dir_create();
    write_zeros(folder, "zeros", 0);
    write_zeros(folder, "copy", 0);
    write_zeros(folder, "edited", 1);
    static launch_result result;
    launch_self(PROCESSES, folder, NULL, &result);
    kiln_temp_dir_destroy(folder);
    if (result.status != 0) fail_msg("%s", result.output);
    assert_non_null(strstr(result.output, "process 2 is done"));
}

int main(void) {
    if (launch_role()) return play(launch_role());
    const struct CMUnitTest tests[] = {cmocka_unit_test(different_data_of_one_shape_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
