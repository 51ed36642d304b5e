/* The scVI example, run as a user runs it, finds the three types of cell in its data. */
#include "tests/support/devices.h"
#include "tests/support/files.h"

#include <math.h>
#include <stdio.h>

enum { CELLS = 600, TYPES = 3, LATENTS = 10 };

/* Cell i is of type i % 3. */
static int count_nearest_to_own_type(const double *z) {
    double centres[TYPES][LATENTS] = {0};
    for (int at = 0; at < CELLS * LATENTS; at++)
        centres[at / LATENTS % TYPES][at % LATENTS] += z[at] * TYPES / CELLS;
    int right = 0;
    for (int cell = 0; cell < CELLS; cell++) {
        double distances[TYPES] = {0};
        for (int at = 0; at < TYPES * LATENTS; at++)
            distances[at / LATENTS] +=
                pow(z[cell * LATENTS + at % LATENTS] - centres[at / LATENTS][at % LATENTS], 2);
        right += distances[cell % TYPES] == fmin(distances[0], fmin(distances[1], distances[2]));
    }
    return right;
}

static void the_embedding_separates_the_types(void **state) {
    char arguments[1024];
    snprintf(arguments, sizeof arguments,
             "svi --data " KILN_TEST_SOURCE_DIR
             "/examples/data/cells.h5ad --steps 100 --rate 0.005 "
             "--draws 20 --check-draws 25 --workers 1 --device %s --out fit",
             kiln_test_device_of(state)->name);
    const files_outcome *ran = files_run(KILN_TEST_BINARY_DIR "/examples/scvi", arguments);
    if (strstr(ran->err, "needs HDF5, and this Kiln was built without it")) skip();
    assert_exits(ran, 0);
    kiln_data *summary = kiln_data_read("fit/summary.csv");
    assert_int_equal(kiln_data_size(summary, "mean", 0), CELLS * LATENTS);
    assert_in_range(count_nearest_to_own_type(files_numbers(summary, "mean")), CELLS * 95 / 100,
                    CELLS);
    kiln_data_destroy(summary);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(the_embedding_separates_the_types)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
