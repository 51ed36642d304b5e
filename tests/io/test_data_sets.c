/* Arrays that a program adds, and the codes and indices derived from any array. */
#include "io/data/data.h"
#include "tests/support/files.h"

#include <pthread.h>

/* `labels` lists the levels, each followed by a bar. */
static void assert_coding(const kiln_data *data, const char *name, const char *labels,
                          const int32_t *codes) {
    const kiln_data_array *array = kiln_data_find(data, name);
    kiln_coding coding;
    assert_ok(kiln_data_codes(array, &coding));
    kiln_text joined = {0};
    for (int64_t i = 0; i < coding.levels; i++) kiln_text_add(&joined, "%s|", coding.labels[i]);
    assert_string_equal(kiln_text_string(&joined), labels);
    kiln_text_free(&joined);
    size_t count = (size_t)kiln_shape_count(kiln_data_shape(array));
    assert_memory_equal(coding.codes.values, codes, count * sizeof *codes);
}

static void copies_or_borrows_any_rank(void **state) {
    (void)state;
    double values[] = {1, 2, 3, 4, 5, 6};
    kiln_data *data = kiln_data_create();
    assert_ok(kiln_data_add(data, "matrix", KILN_F64, values, 2, 3));
    assert_ok(kiln_data_add(data, "scalar", KILN_F64, &values[4]));
    assert_ok(kiln_data_borrow(data, "vector", KILN_F64, values, 2));
    values[5] = 0;
    assert_true(files_numbers(data, "matrix")[5] == 6 && files_numbers(data, "scalar")[0] == 5);
    assert_ptr_equal(files_numbers(data, "vector"), values);
    assert_int_equal(kiln_data_shape(kiln_data_find(data, "scalar")).rank, 0);
    assert_string_equal(kiln_data_locate(kiln_data_find(data, "matrix"), 5).chars,
                        "data 'matrix'[1,2]");
    assert_true(kiln_data_size(data, "matrix", 0) == 2 && kiln_data_size(data, "matrix", -1) == 3);
    assert_int_equal(kiln_data_size(data, "matrix", 2), -1);
    assert_error_contains("has the shape (2, 3), and so no axis 2");
    int64_t rows = 0;
    assert_ok(kiln_data_rows(data, &rows));
    assert_int_equal(rows, 2);
    assert_ok(kiln_data_add(data, "empty", KILN_F32, NULL, 0));
    assert_null(kiln_data_find(data, "matirx"));
    assert_error_contains("did you mean 'matrix'?");
    kiln_data_destroy(data);
}

static void refuses_bad_arrays(void **state) {
    (void)state;
    double x = 0;
    kiln_data *data = kiln_data_create();
    assert_ok(kiln_data_add(data, "x", KILN_F64, &x));
    assert_int_equal(kiln_data_add(data, "x", KILN_F64, &x), KILN_FAILED);
    assert_error_contains("already has 'x'");
    assert_int_equal(kiln_data_add(data, "y", KILN_F64, &x, -1), KILN_FAILED);
    assert_error_contains("negative size -1");
    assert_int_equal(kiln_data_add(data, "y", KILN_F64, &x, INT64_MAX, 2), KILN_FAILED);
    assert_error_contains("more elements than memory");
    assert_int_equal(kiln_data_add(data, "y", KILN_F64, &x, 1, 1, 1, 1, 1, 1, 1, 1, 1),
                     KILN_FAILED);
    assert_error_contains("9 axes");
    assert_int_equal(kiln_data_add(data, "y", KILN_F64, NULL, 1), KILN_FAILED);
    assert_error_contains("values are NULL");
    assert_int_equal(kiln_data_add(data, "y", (kiln_dtype)0, &x), KILN_FAILED);
    assert_error_contains("not an element type");
    assert_int_equal(kiln_data_add(NULL, "y", KILN_F64, &x), KILN_FAILED);
    assert_int_equal(kiln_data_count(data), 1);
    kiln_data_destroy(data);
}

static void sorts_levels_by_value_or_by_bytes(void **state) {
    (void)state;
    kiln_data *data = files_read_data("t.csv", "number,text,id,zip\n"
                                               "10,10,12345678901234567891,0210\n"
                                               "9.50,9,12345678901234567890,1000\n"
                                               "-1,b,12345678901234567891,0009\n"
                                               "9.5,B,2,0210\n");
    assert_coding(data, "number", "-1|9.50|10|", (int32_t[]){2, 1, 0, 1});
    assert_coding(data, "text", "10|9|B|b|", (int32_t[]){0, 1, 3, 2});
    assert_coding(data, "id", "2|12345678901234567890|12345678901234567891|",
                  (int32_t[]){2, 1, 2, 0});
    assert_coding(data, "zip", "0009|0210|1000|", (int32_t[]){1, 2, 0, 1});

    const float floats[] = {0.1F, -0.0F, 0, 16777216};
    const int64_t longs[] = {INT64_MAX, INT64_MAX - 1};
    const char *words[] = {"pear", "apple", "pear"};
    assert_ok(kiln_data_add(data, "floats", KILN_F32, floats, 4));
    assert_ok(kiln_data_add(data, "longs", KILN_I64, longs, 2));
    assert_ok(kiln_data_add_text(data, "words", words, 3));
    assert_coding(data, "floats", "-0|0.1|16777216|", (int32_t[]){1, 0, 0, 2});
    assert_coding(data, "longs", "9223372036854775806|9223372036854775807|", (int32_t[]){1, 0});
    assert_coding(data, "words", "apple|pear|", (int32_t[]){1, 0, 1});
    kiln_data_destroy(data);
}

static void refuses_missing_and_ambiguous_labels(void **state) {
    (void)state;
    kiln_data *data =
        files_read_data("t.csv", "g,id,n,card\na,7,1,1e+15\nNA,007,None,1.23457E+15\n");
    kiln_coding coding;
    assert_int_equal(kiln_data_codes(kiln_data_find(data, "g"), &coding), KILN_FAILED);
    assert_error_contains("t.csv line 3, column 'g': the label is missing");
    kiln_error_clear();
    assert_int_equal(kiln_data_codes(kiln_data_find(data, "id"), &coding), KILN_FAILED);
    assert_error_contains("'007' may or may not be the same level as '7'");
    kiln_error_clear();
    assert_int_equal(kiln_data_codes(kiln_data_find(data, "n"), &coding), KILN_FAILED);
    assert_error_contains("line 3, column 'n': the label is missing (None)");
    kiln_error_clear();
    assert_int_equal(kiln_data_codes(kiln_data_find(data, "card"), &coding), KILN_FAILED);
    assert_error_contains("'1.23457E+15' is an id that has lost its last digits");
    kiln_data_destroy(data);
}

static void assert_bad_index(const kiln_data *data, const char *name, int64_t base, int64_t size,
                             const char *message) {
    kiln_error_clear();
    kiln_source source;
    assert_int_equal(kiln_data_indices(kiln_data_find(data, name), base, &size, &source),
                     KILN_FAILED);
    assert_error_contains(message);
}

static void checks_indices(void **state) {
    (void)state;
    kiln_data *data = files_read_data("t.csv", "i,half,gap,far\n3,1,1,1\n1,1.5,NA,5000000000\n");
    kiln_source source;
    int64_t size = 0;
    assert_ok(kiln_data_indices(kiln_data_find(data, "i"), 1, &size, &source));
    assert_true(size == 3 && source.dtype == KILN_I32);
    assert_memory_equal(source.values, ((int32_t[]){2, 0}), 2 * sizeof(int32_t));
    size = 0;
    assert_ok(kiln_data_indices(kiln_data_find(data, "far"), 1, &size, &source));
    assert_true(source.dtype == KILN_I64 && ((const int64_t *)source.values)[1] == 4999999999);

    assert_bad_index(data, "i", 0, 3, "line 2, column 'i': the index 3 is too large");
    assert_bad_index(data, "i", 2, 0, "line 3, column 'i': the index 1 is too small");
    assert_bad_index(data, "half", 0, 0, "the index 1.5 is not a whole number");
    assert_bad_index(data, "gap", 0, 0, "line 3, column 'gap': the index is missing");
    const int32_t negative[] = {0, -1};
    assert_ok(kiln_data_add(data, "negative", KILN_I32, negative, 2));
    assert_bad_index(data, "negative", 0, 0, "data 'negative'[1]: the index -1 is negative");
    kiln_data_destroy(data);
}

/* Threads share a column as long as this. */
static void checks_every_part_of_a_long_index(void **state) {
    (void)state;
    enum { COUNT = (1 << 21) + 77 };
    static int32_t whole[COUNT];
    static float halves[COUNT];
    whole[5] = 3, whole[COUNT - 1] = 9;
    halves[1000] = 0.5F, halves[COUNT - 9] = 1.5F;
    kiln_data *data = kiln_data_create();
    assert_ok(kiln_data_borrow(data, "whole", KILN_I32, whole, COUNT));
    assert_ok(kiln_data_borrow(data, "halves", KILN_F32, halves, COUNT));
    int64_t size = 0;
    assert_ok(kiln_data_indices(kiln_data_find(data, "whole"), 0, &size, &(kiln_source){0}));
    assert_int_equal(size, 10);
    assert_bad_index(data, "halves", 0, 0, "[1000]: the index 0.5 is not a whole number");
    kiln_data_destroy(data);
}

typedef struct derivation {
    const kiln_data_array *array;
    kiln_coding coding;
    kiln_source indices;
    int64_t size, missing;
} derivation;

static void *derive(void *context) {
    derivation *d = context;
    kiln_data_codes(d->array, &d->coding);
    kiln_data_indices(d->array, 1, &d->size, &d->indices);
    d->missing = kiln_data_first_missing(d->array);
    return NULL;
}

static void threads_share_what_is_derived(void **state) {
    (void)state;
    enum { THREADS = 6, ROWS = 50000, LEVELS = 4999 };
    static double values[ROWS];
    for (int row = 0; row < ROWS; row++) values[row] = 1 + row * 31 % LEVELS;
    kiln_data *data = kiln_data_create();
    assert_ok(kiln_data_borrow(data, "g", KILN_F64, values, ROWS));
    derivation results[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        results[i] = (derivation){.array = kiln_data_find(data, "g")};
        assert_int_equal(pthread_create(&threads[i], NULL, derive, &results[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (derivation *d = results; d < results + THREADS; d++) {
        assert_true(d->coding.levels == LEVELS && d->size == LEVELS && d->missing == -1);
        assert_ptr_equal(d->coding.codes.values, results[0].coding.codes.values);
        assert_ptr_equal(d->indices.values, results[0].indices.values);
    }
    /* Every value from 1 occurs, so codes and indices must coincide. */
    assert_memory_equal(results[0].coding.codes.values, results[0].indices.values,
                        ROWS * sizeof(int32_t));
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_or_borrows_any_rank),
        cmocka_unit_test(refuses_bad_arrays),
        cmocka_unit_test(sorts_levels_by_value_or_by_bytes),
        cmocka_unit_test(refuses_missing_and_ambiguous_labels),
        cmocka_unit_test(checks_indices),
        cmocka_unit_test(checks_every_part_of_a_long_index),
        cmocka_unit_test(threads_share_what_is_derived),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
