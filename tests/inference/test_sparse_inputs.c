/* A fit to a sparse file that SciPy or anndata wrote has the losses of a fit to the dense array. */
#include "base/arena.h"
#include "tests/inference/fitting.h"

#include <kiln/layers.h>
#include <kiln/predictive.h>

#define SAVED(name) KILN_TEST_SOURCE_DIR "/tests/io/sparse/" name

enum { ROWS = 12, COLUMNS = 8, STEPS = 10 };

/* The counts are a predictor and the outcome. Without a minibatch, the groups sort the rows. */
static void model(void *batch) {
    kiln_tensor effect = kiln_sample("effect", kiln_iid(kiln_normal(0, 1), 2));
    KILN_PLATE("cells", ROWS, .batch = *(const int *)batch) {
        kiln_tensor counts = kiln_subsample(kiln_input("X"), 0);
        kiln_tensor own = kiln_sample(
            "own", kiln_normal(kiln_take(effect, kiln_subsample(kiln_index("group"), 0), 0), 1));
        kiln_tensor rate =
            kiln_add(kiln_linear("mix", kiln_log1p(counts), COLUMNS), kiln_unsqueeze(own, -1));
        kiln_observe("counts", kiln_to_event(kiln_poisson_log(rate), 1), counts);
    }
}

static void fit(kiln_data *data, const char *device, int workers, int batch, double *losses) {
    static const uint8_t groups[ROWS] = {1, 0, 0, 1, 1, 0, 1, 0, 0, 0, 1, 0};
    assert_ok(kiln_data_borrow(data, "group", KILN_U8, groups, ROWS));
    kiln_svi *fit = MUST(kiln_svi_create(.model = model, .context = &batch, .data = data,
                                         .device = device, .workers = workers, .precision = 64,
                                         .rate = 0.01, .plain_start = true));
    assert_ok(kiln_svi_run(fit, STEPS));
    memcpy(losses, kiln_svi_losses(fit), STEPS * sizeof *losses);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static kiln_data *dense_counts(void) {
    double counts[ROWS][COLUMNS];
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++)
            counts[i][j] = (i * 5 + j * 3) % 4 || i == 2 ? 0 : 1 + i * j % 5 + 300 * (i == 7);
    kiln_data *data = MUST(kiln_data_create());
    assert_ok(kiln_data_add(data, "X", KILN_F64, counts, ROWS, COLUMNS));
    return data;
}

static void compare(const kiln_test_device *on, const char *path) {
    for (int batch = 0; batch <= 6; batch += 6) {
        double want[STEPS], got[STEPS];
        fit(dense_counts(), "reference", 1, batch, want);
        for (int workers = 1; workers <= (on->device.backend == KILN_CUDA ? 1 : 3); workers += 2) {
            kiln_data *data = MUST(kiln_data_create());
            if (kiln_data_read_as(data, "X", path) != KILN_OK &&
                strstr(kiln_error(), "built without it")) {
                kiln_data_destroy(data);
                skip();
            }
            fit(data, on->name, workers, batch, got);
            for (int step = 0; step < STEPS; step++) assert_close(got[step], want[step], 0, 1e-9);
        }
    }
}

static void market_files_fit_alike(void **state) {
    compare(kiln_test_device_of(state), SAVED("coordinates.mtx"));
}
static void npz_files_fit_alike(void **state) {
    compare(kiln_test_device_of(state), SAVED("untidy.npz"));
}
static void anndata_files_fit_alike(void **state) {
    compare(kiln_test_device_of(state), SAVED("cells.h5ad"));
}

/* ---- New rows ---- */

static void regression(void *context) {
    (void)context;
    kiln_tensor slopes = kiln_sample("slopes", kiln_iid(kiln_normal(0, 1), COLUMNS));
    KILN_PLATE("cells", kiln_rows()) {
        kiln_tensor counts = kiln_input("X");
        kiln_observe("y", kiln_normal(kiln_matmul(counts, slopes), 1), kiln_sum(counts, -1));
    }
}

static void genes_must_keep_their_places(void **state) {
    (void)state;
    kiln_data *data = kiln_data_read(SAVED("cells.h5ad"));
    if (!data && strstr(kiln_error(), "built without it")) skip();
    kiln_svi *fit = MUST(kiln_svi_create(.model = regression, .data = data, .device = "reference",
                                         .rate = 0.01, .plain_start = true));
    kiln_draws *posterior = MUST(kiln_svi_draws(fit, 4));
    kiln_predictive *prepared =
        MUST(kiln_predictive_create(.model = regression, .posterior = posterior, .draws = 4,
                                    .device = "reference"));
    static const char *const files[] = {SAVED("10x.h5"), SAVED("renamed.h5"), SAVED("swapped.h5")};
    for (int i = 0; i < 6; i++) {
        kiln_data *rows = MUST(kiln_data_read(files[i / 2]));
        kiln_draws *draws =
            i % 2 ? kiln_predictive_draws(prepared, rows)
                  : kiln_predict(.model = regression, .data = rows, .posterior = posterior,
                                 .draws = 4, .device = "reference");
        if (i / 2 == 2)
            assert_error_contains("'X' has 'D' as column 2, but the fit had it as column 3");
        else
            assert_int_equal(kiln_draws_warning(MUST(draws), 0) != NULL, i / 2);
        kiln_draws_destroy(draws);
        kiln_data_destroy(rows);
    }
    kiln_predictive_destroy(prepared);
    kiln_draws_destroy(posterior);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* ---- Matrices that are too large to be expanded whole ---- */

enum { DOCUMENTS = 2111, WORDS = 2003, FACTORS = 24 };

/* Products with the counts, both ways round; and a sum in which they weigh another product. */
static void topic_model(void *context) {
    (void)context;
    kiln_tensor slopes = kiln_sample("slopes", kiln_iid(kiln_normal(0, 0.1), WORDS));
    kiln_tensor topics = kiln_sample("topics", kiln_iid(kiln_normal(0, 0.1), FACTORS, WORDS));
    KILN_PLATE("documents", DOCUMENTS) {
        kiln_tensor counts = kiln_input("X");
        kiln_tensor mixture = kiln_tanh(kiln_linear("mixture", kiln_log1p(counts), FACTORS));
        kiln_factor("words", kiln_neg(kiln_sum(
                                 kiln_mul(counts, kiln_square(kiln_matmul(mixture, topics))), -1)));
        kiln_observe("y", kiln_normal(kiln_matmul(counts, slopes), 1), kiln_sum(counts, -1));
    }
}

/* The first third of the rows is empty, so one of three workers has no entries. */
static void fit_topics(const char *device, int workers, int gap, bool sparse, double *losses) {
    int64_t indptr[DOCUMENTS + 1] = {0}, count = 0;
    KILN_SCOPED int32_t *indices = kiln_calloc((size_t)DOCUMENTS * WORDS, sizeof *indices);
    KILN_SCOPED float *values = kiln_calloc((size_t)DOCUMENTS * WORDS, sizeof *values);
    for (int row = DOCUMENTS / 3 + 1; row < DOCUMENTS; row++) {
        for (int column = row * 7 % gap; column < WORDS; column += gap + column % 3) {
            values[sparse ? count : row * WORDS + column] = (float)(1 + (row + column) % 4);
            indices[count++] = column;
        }
        indptr[row + 1] = count;
    }
    kiln_data *data = MUST(kiln_data_create());
    assert_ok(sparse
                  ? kiln_data_borrow_csr(
                        data, "X", &(kiln_csr){DOCUMENTS, WORDS, indptr, indices, values, KILN_F32})
                  : kiln_data_borrow(data, "X", KILN_F32, values, DOCUMENTS, WORDS));
    kiln_svi *fit = MUST(kiln_svi_create(.model = topic_model, .data = data, .device = device,
                                         .workers = workers, .precision = 64, .rate = 0.01,
                                         .particles = 1, .plain_start = true));
    assert_ok(kiln_svi_run(fit, 3));
    memcpy(losses, kiln_svi_losses(fit), 3 * sizeof *losses);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static void compare_topics(const kiln_test_device *on, int gap) {
    double want[3], got[3];
    fit_topics(on->name, 1, gap, false, want);
    for (int workers = 1; workers <= (on->device.backend == KILN_CUDA ? 1 : 3); workers += 2) {
        fit_topics(on->name, workers, gap, true, got);
        for (int step = 0; step < 3; step++) assert_close(got[step], want[step], 0, 1e-9);
    }
}

static void sums_over_entries_fit_alike(void **state) {
    compare_topics(kiln_test_device_of(state), 60);
}
static void products_by_tiles_fit_alike(void **state) {
    compare_topics(kiln_test_device_of(state), 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {KILN_TEST_ON_EACH_DEVICE(market_files_fit_alike),
                                       KILN_TEST_ON_COMPILED_DEVICES(npz_files_fit_alike),
                                       KILN_TEST_ON_COMPILED_DEVICES(anndata_files_fit_alike),
                                       cmocka_unit_test(genes_must_keep_their_places),
                                       KILN_TEST_ON_COMPILED_DEVICES(sums_over_entries_fit_alike),
                                       KILN_TEST_ON_COMPILED_DEVICES(products_by_tiles_fit_alike)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
