/* Sparse matrices from files and from programs. save_sparse.py wrote the files in sparse/. */
#include "io/data/array.h"
#include "io/sparse/rehearsal.h"
#include "tests/support/files.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SAVED(name) KILN_TEST_SOURCE_DIR "/tests/io/sparse/" name

enum { ROWS = 12, COLUMNS = 8 };

static double count_at(int i, int j) {
    return (i * 5 + j * 3) % 4 || i == 2 ? 0 : 1 + i * j % 5 + 300 * (i == 7);
}

/* Skips the test in a build that lacks the file's library. */
static kiln_data *read_saved(const char *path, const char *name) {
    kiln_data *data = kiln_data_create();
    kiln_status status = kiln_data_read_into(data, path, .name = name);
    if (status != KILN_OK && strstr(kiln_error(), "built without it; install lib")) {
        kiln_data_destroy(data);
        skip();
    }
    assert_ok(status);
    return data;
}

static kiln_source source_of(const kiln_data *data, const char *name, const char *shape) {
    const kiln_data_array *array = kiln_data_find(data, name);
    kiln_source source = {0};
    assert_ok(array ? kiln_data_numbers(array, &source) : KILN_FAILED);
    assert_string_equal(kiln_shape_format(kiln_data_shape(array)).chars, shape);
    return source;
}

static void assert_counts(const kiln_data *data, const char *name, kiln_dtype entries) {
    kiln_source source = source_of(data, name, "(12, 8)");
    assert_int_equal(kiln_sparse_of(source) ? kiln_sparse_of(source)->entries.dtype : 0, entries);
    for (int at = 0; at < ROWS * COLUMNS; at++)
        assert_close(kiln_source_at(source, at), count_at(at / COLUMNS, at % COLUMNS), 0, 0);
}

static void assert_elements(const kiln_data *data, const char *name, const char *shape,
                            int64_t count, const double *values) {
    kiln_source source = source_of(data, name, shape);
    for (int64_t at = 0; at < count; at++)
        if (isnan(values[at]))
            assert_true(isnan(kiln_source_at(source, at)));
        else
            assert_close(kiln_source_at(source, at), values[at], 0, 0);
}
#define assert_begins(data, name, shape, ...)                                                      \
    assert_elements(data, name, shape, KILN_LIST(double, __VA_ARGS__))

static void assert_label(const kiln_data *data, const char *name, int row, const char *label) {
    const kiln_data_array *array = kiln_data_find(data, name);
    kiln_coding coding = {0};
    assert_non_null(array);
    assert_ok(kiln_data_codes(array, &coding));
    assert_string_equal(coding.labels[(int)kiln_source_at(coding.codes, row)], label);
}

static void assert_unusable(const kiln_data *data, const char *name, const char *cause) {
    assert_null(kiln_data_find(data, name));
    assert_error_contains(cause);
    kiln_error_clear();
}

static void assert_each_has_the_counts(int count, const char *const *paths) {
    for (int i = 0; i < count; i++) {
        kiln_data *data = read_saved(paths[i], "X");
        assert_counts(data, "X", KILN_U16);
        kiln_data_destroy(data);
    }
}

/* ---- Matrix Market ---- */

#define BANNER "%%MatrixMarket matrix "

static void market_files_are_read(void **state) {
    (void)state;
    assert_each_has_the_counts(2, (const char *[]){SAVED("coordinates.mtx"), SAVED("array.mtx")});
    static const struct {
        const char *text;
        double values[4];
    } cases[] = {
        {BANNER
         "coordinate real general\r\n%\r\n\r\n2 2 4\r\n2 1 .1\r\n1 2 nan\r\n2\t1 .2\r\n2 2 -3e2",
         {0, NAN, .1 + .2, -300}},
        {BANNER "coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n", {0, 1, 1, 1}},
        {BANNER "coordinate integer skew-symmetric\n2 2 1\n2 1 5\n", {0, -5, 5, 0}},
        {BANNER "array real symmetric\n2 2\n1\n2\n3\n", {1, 2, 2, 3}},
        {BANNER "array real skew-symmetric\n2 2\n4\n", {0, -4, 4, 0}},
        {BANNER "COORDINATE Real general\n2 2 0\n", {0}}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        kiln_data *data = files_read_data("m.mtx", cases[i].text);
        assert_ok(data ? KILN_OK : KILN_FAILED);
        assert_elements(data, "m", "(2, 2)", 4, cases[i].values);
        kiln_data_destroy(data);
    }
}

static void damaged_market_files_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"2 2 0\n", "m.mtx does not begin as a Matrix Market file does"},
        {BANNER "coordinate complex general\n1 1 0\n", "line 1 says 'complex'"},
        {BANNER "coordinate real general\n", "cut short before its sizes"},
        {BANNER "coordinate real general\n2 2 2\n1 1 1\n", "it states 2 entries, but has 1"},
        {BANNER "coordinate real general\n2 2 1\n1 1 1\n2 2 2\n", "line 4 is beyond the 1 entries"},
        {BANNER "coordinate real general\n2 2 1\n0 1 1\n",
         "line 3: the row index 0 is out of the range 1 to 2"},
        {BANNER "coordinate real general\n2 3 1\n1 4 1\n",
         "the column index 4 is out of the range 1 to 3"},
        {BANNER "coordinate real general\n2 2 1\n1 1\n", "line 3 has too few numbers"},
        {BANNER "coordinate integer general\n2 2 1\n1 1 1.5\n", "'1.5' is not a whole number"},
        {BANNER "coordinate real symmetric\n2 3 0\n", "is not square"},
        {BANNER "coordinate real general\n-2 2 0\n", "with a negative size"},
        {BANNER "coordinate real general\n3000000000 2 0\n", "under 2^31 rows"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_null(files_read_data("m.mtx", cases[i][0]));
        assert_error_contains(cases[i][1]);
    }
}

/* ---- SciPy's and NumPy's archives ---- */

static void npz_files_are_read(void **state) {
    (void)state;
    assert_each_has_the_counts(6, (const char *[]){SAVED("csr.npz"), SAVED("csc.npz"),
                                                   SAVED("coo.npz"), SAVED("dia.npz"),
                                                   SAVED("bsr.npz"), SAVED("untidy.npz")});
    kiln_data *data = read_saved(SAVED("arrays.npz"), NULL);
    assert_ok(kiln_data_read_into(data, SAVED("truths.npz")));
    assert_counts(data, "X", 0);
    assert_label(data, "label", 1, "b");
    assert_begins(data, "truths", "(1, 2)", 0, 1);
    kiln_data_destroy(data);
}

static void damaged_npz_files_are_refused(void **state) {
    (void)state;
    kiln_data_destroy(read_saved(SAVED("csc.npz"), NULL));
    assert_null(kiln_data_read(SAVED("lacking.npz")));
    assert_error_contains("its sparse matrix lacks 'indptr'");
    assert_null(kiln_data_read(SAVED("wraps.npz")));
    assert_error_contains("the entries at [0,1] add up to 300, which their type cannot hold");
    for (int cut = 0; cut < 2; cut++) {
        char bytes[4096];
        FILE *from = fopen(SAVED("csc.npz"), "rb"), *to = fopen("bad.npz", "wb");
        assert_true(from && to);
        size_t size = fread(bytes, 1, sizeof bytes, from);
        bytes[200] ^= 1; /* among the indices */
        assert_int_equal(fwrite(bytes, cut ? size / 2 : size, 1, to), 1);
        assert_int_equal(fclose(from) | fclose(to), 0);
        assert_null(kiln_data_read("bad.npz"));
        assert_error_contains(cut ? "bad.npz is damaged, cut short"
                                  : "damaged in its member indices.npy");
    }
}

/* ---- HDF5 ---- */

static void anndata_files_are_read(void **state) {
    (void)state;
    kiln_data *data = read_saved(SAVED("cells.h5ad"), NULL);
    assert_int_equal(kiln_data_row_count(data), ROWS);
    assert_counts(data, "X", KILN_U16);
    assert_counts(data, "layers.counts", KILN_U16);
    assert_counts(data, "dense", 0);
    assert_counts(data, "raw.X", KILN_U16);
    assert_label(data, "batch", 2, "ü");
    assert_label(data, "obs_names", 10, "cell10");
    assert_label(data, "var_names", 7, "H");
    assert_begins(data, "obs.dose", "(12)", 10, 5, NAN, 10);
    assert_begins(data, "age", "(12)", 1, NAN, 3, 1);
    assert_begins(data, "kept", "(12)", 1, 0, 1);
    assert_begins(data, "obs.X", "(12)", 0, 1, 2);
    assert_begins(data, "var.length", "(8)", 0, 0.5, 1);
    assert_ok(kiln_data_read_as(data, "spots", SAVED("10x.h5")));
    assert_counts(data, "spots", KILN_U16);
    assert_label(data, "spots.obs_names", 11, "AC11-1");
    assert_label(data, "spots.var_names", 1, "B");
    kiln_data_destroy(data);
}

static void old_anndata_files_are_read(void **state) {
    (void)state;
    kiln_data *data = read_saved(SAVED("old.h5ad"), NULL);
    assert_counts(data, "raw.X", KILN_U16);
    assert_label(data, "obs_names", 11, "cell11");
    assert_label(data, "kind", 3, "B");
    assert_begins(data, "at", "(12, 2)", 0, 0.5, 1, 0.5);
    kiln_data_destroy(data);
}

static void cells_with_blanks_are_dropped(void **state) {
    (void)state;
    kiln_data *data = read_saved(SAVED("cells.h5ad"), NULL);
    KILN_SCOPED_TEXT names = {0};
    assert_non_null(kiln_data_find(data, "dose"));
    assert_int_equal(kiln_data_drop_blanks(data, &names), 4);
    kiln_source kept = source_of(data, "counts", "(8, 8)");
    for (int at = 0; at < 8 * COLUMNS; at++)
        assert_close(kiln_source_at(kept, at), count_at(at / COLUMNS * 3 / 2, at % COLUMNS), 0, 0);
    assert_begins(data, "var.length", "(8)", 0, 0.5, 1);
    kiln_data_destroy(data);
}

static void damage_matters_only_to_its_array(void **state) {
    (void)state;
    kiln_data *data = read_saved(SAVED("damaged.h5ad"), NULL);
    assert_unusable(data, "X", "damaged.h5ad has no array 'X'");
    assert_unusable(
        data, "far",
        "'layers.far': entry 5 has the column index 8, which is out of range for 8 columns");
    assert_unusable(data, "falling", "the offsets in indptr fall from 4 to 0 at row 3");
    assert_unusable(data, "lacking", "'layers/lacking/indptr' is missing");
    assert_unusable(data, "short", "has 21 values, but 22 indices");
    assert_unusable(data, "taller", "has 13 cells, but 'obs.group' has 12");
    assert_unusable(data, "group",
                    "'obs.group'[2] has the code 2, which is out of range for 2 categories");
    assert_counts(data, "whole", KILN_U16);
    if (kiln_data_find(data, "packed")) /* the machine has the plugin */
        assert_counts(data, "packed", KILN_U16);
    else
        assert_error_contains("is compressed by 'lzf', for which HDF5 has no plugin here");
    kiln_data_destroy(data);
    assert_null(files_read_data("cut.h5ad", "\x89HDF\r\n\x1a\n"));
    assert_error_contains("cut.h5ad is damaged");
}

static void crash(void *context) { (void)context, abort(); }
static void be_killed(void *context) { (void)context, raise(SIGKILL); }
static void finish(void *context) { *(int *)context = 1; }

static void loop(void *context) {
    kiln_rehearsal_allow(0.01);
    while (!*(volatile int *)context) continue;
}

static void a_rehearsal_tells_what_becomes_of_some_work(void **state) {
    (void)state;
    int done = 0;
    for (int ignores_children = 1; ignores_children >= 0; ignores_children--) {
        signal(SIGCHLD, ignores_children ? SIG_IGN : SIG_DFL);
        assert_int_equal(kiln_rehearse(finish, &done), KILN_ENDS);
        assert_int_equal(done, 0);
        assert_int_equal(kiln_rehearse(crash, NULL), KILN_CRASHES);
        assert_int_equal(kiln_rehearse(loop, &done), KILN_LOOPS);
    }
    assert_int_equal(kiln_rehearse(be_killed, NULL), KILN_ENDS);
}

/* Loads every array of the saved file, with one byte changed. */
static void read_damaged(int at, int byte) {
    static char bytes[1 << 16];
    FILE *whole = fopen(SAVED("cells.h5ad"), "rb"), *hurt = fopen("hurt.h5ad", "wb");
    size_t count = fread(bytes, 1, sizeof bytes, whole);
    bytes[at] = (char)byte;
    assert_int_equal(fwrite(bytes, 1, count, hurt), count);
    fclose(whole), fclose(hurt);
    kiln_data *data = kiln_data_read("hurt.h5ad");
    for (int i = 0; data && i < kiln_data_count(data) && !kiln_failed(); i++) {
        const kiln_data_array *array = kiln_data_find(data, kiln_data_at(data, i)->name);
        if (array) kiln_array_load(array);
    }
    kiln_data_destroy(data);
}

/* HDF5 1.10.8 crashes on these: in listing the arrays, and in reading the cells' names. */
static void damage_to_hdf5s_own_structures_is_an_error(void **state) {
    (void)state;
    kiln_data_destroy(read_saved(SAVED("cells.h5ad"), NULL));
    read_damaged(3648, 114);
    assert_error_contains("damaged");
    read_damaged(9949, 79); /* whether this one crashes depends on the version and the heap */
    if (kiln_failed()) assert_error_contains("damaged");
}

/* HDF5 1.10.8 leaks on this file, and would say so. */
static void hdf5_prints_nothing_at_exit(void **state) {
    (void)state;
    kiln_data_destroy(read_saved(SAVED("cells.h5ad"), NULL));
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        if (freopen("said.txt", "w", stderr)) read_damaged(17667, 37);
        exit(0);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_null(strstr(files_read("said.txt"), "HDF5: "));
}

/* ---- From a program ---- */

static void programs_add_compressed_rows(void **state) {
    (void)state;
    int64_t indptr[] = {0, 0, 3};
    int32_t indices[] = {2, 0, 2};
    float values[] = {1, 2.5F, 4};
    kiln_csr matrix = {2, 3, indptr, indices, values, KILN_F32};
    kiln_data *data = kiln_data_create();
    assert_ok(kiln_data_borrow_csr(data, "untidy", &matrix));
    assert_true(indices[0] == 2 && values[0] == 1);
    indices[0] = 0, indices[1] = 1;
    assert_ok(kiln_data_add_csr(data, "copied", &matrix));
    assert_ok(kiln_data_borrow_csr(data, "borrowed", &matrix));
    assert_ptr_equal(kiln_sparse_of(source_of(data, "borrowed", "(2, 3)"))->entries.values, values);
    values[0] = 0, indices[2] = -1;
    assert_begins(data, "untidy", "(2, 3)", 0, 0, 0, 2.5, 0, 5);
    assert_begins(data, "copied", "(2, 3)", 0, 0, 0, 1, 2.5, 4);

    assert_int_equal(kiln_data_add_csr(data, "bad", &matrix), KILN_FAILED);
    assert_error_contains("data 'bad': entry 2 has the column index -1");
    indptr[2] = -3;
    assert_int_equal(kiln_data_add_csr(data, "bad", &matrix), KILN_FAILED);
    assert_error_contains("fall from 0 to -3");
    assert_int_equal(kiln_data_add_csr(data, "bad", &(kiln_csr){.rows = 1}), KILN_FAILED);
    assert_error_contains("is NULL");
    assert_int_equal(kiln_data_count(data), 3);
    kiln_error_clear();
    assert_int_equal(kiln_data_codes(kiln_data_find(data, "copied"), &(kiln_coding){0}),
                     KILN_FAILED);
    assert_error_contains("is a sparse matrix, which has no labels");
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(market_files_are_read),
        cmocka_unit_test(damaged_market_files_are_refused),
        cmocka_unit_test(npz_files_are_read),
        cmocka_unit_test(damaged_npz_files_are_refused),
        cmocka_unit_test(anndata_files_are_read),
        cmocka_unit_test(old_anndata_files_are_read),
        cmocka_unit_test(cells_with_blanks_are_dropped),
        cmocka_unit_test(damage_matters_only_to_its_array),
        cmocka_unit_test(a_rehearsal_tells_what_becomes_of_some_work),
        cmocka_unit_test(damage_to_hdf5s_own_structures_is_an_error),
        cmocka_unit_test(hdf5_prints_nothing_at_exit),
        cmocka_unit_test(programs_add_compressed_rows)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
