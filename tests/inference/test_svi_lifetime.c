/* Creating fits again and again, and from inside a worker. */
#include "tests/inference/fitting.h"

#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

/* A sanitizer holds on to freed memory, and finds leaks by itself. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { ROUNDS = 40, MEASURES = 0 };
#else
enum { ROUNDS = 1000, MEASURES = 1 };
#endif

typedef struct footprint {
    int64_t heap, resident, mappings;
} footprint;

static footprint measure(void) {
    struct mallinfo2 heap = mallinfo2();
    footprint now = {.heap = (int64_t)(heap.uordblks + heap.hblkhd)};
    char line[256] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    assert_true(file && fgets(line, sizeof line, file));
    now.resident = strtoll(line + strcspn(line, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
    fclose(file);
    file = fopen("/proc/self/maps", "r");
    assert_non_null(file);
    for (int c; (c = fgetc(file)) != EOF;) now.mappings += c == '\n';
    fclose(file);
    return now;
}

static void batched_model(void *context) {
    (void)context;
    kiln_tensor weight = kiln_param("weight", 1.0);
    KILN_PLATE("rows", kiln_rows(), .batch = 2) {
        kiln_factor("score", kiln_mul(weight, kiln_subsample(kiln_input("y"), 0)));
    }
}

/* Each pair of rows has a loss of its own, so equal losses mean equal batches. */
static void a_fit_made_anew_is_the_same_and_leaves_nothing(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_data *data = with_column(NULL, "y", (const double[]){1, 2, 4, 8, 16, 32}, 6);
    double first = 0;
    footprint warm = {0};
    for (int round = 0; round < ROUNDS; round++) {
        kiln_svi *fit =
            MUST(kiln_svi_create(.model = batched_model, .rate = 0.1, .data = data,
                                 .device = on->name, .workers = round % 20 == 19 ? 2 : 1));
        assert_ok(kiln_svi_run(fit, 1));
        if (round == 0) first = *kiln_svi_losses(fit);
        assert_close(*kiln_svi_losses(fit), first, 0, 1e-5);
        kiln_svi_destroy(fit);
        if (round == ROUNDS / 5) warm = measure();
    }
    footprint last = measure();
    kiln_data_destroy(data);
    if (!MEASURES) return;
    /* A GPU's driver grows pools of its own. */
    int64_t slack = on->device.backend == KILN_CUDA ? 64 : 1;
    assert_in_range(last.heap, 1, warm.heap + slack * (64 << 10));
    assert_in_range(last.resident, 1, warm.resident + slack * (2 << 20));
    assert_in_range(last.mappings, 1, warm.mappings + 64);
}

/* Only the second worker's thread starts a fit. */
static void nesting_model(void *device) {
    if (gettid() != getpid())
        kiln_svi_destroy(kiln_svi_create(.model = mean_guide, .device = device, .workers = 2));
    mean_model(NULL);
}

static void a_worker_cannot_start_a_fit(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = one_to_five();
    assert_null(kiln_svi_create(.model = nesting_model, .context = (void *)device, .data = data,
                                .device = device, .workers = 2));
    assert_error_contains("cannot start inside a model or a worker");
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(a_fit_made_anew_is_the_same_and_leaves_nothing),
        KILN_TEST_ON_EACH_DEVICE(a_worker_cannot_start_a_fit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
