/* Tables and JSON, as people save them: the right values, or a refusal that names the cause. */
#include "io/data/data.h"
#include "tests/support/files.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct refusal {
    const char *text, *message;
} refusal;

/* The file is refused, or else the numbers of its array y are. */
static void assert_refused(const char *path, const refusal *cases, size_t count) {
    for (size_t i = 0; i < count; i++) {
        kiln_data *data = files_read_data(path, cases[i].text);
        const kiln_data_array *array = data ? kiln_data_find(data, "y") : NULL;
        kiln_source source;
        if (array && kiln_data_numbers(array, &source) == KILN_OK) {
            fail_msg("accepted %s", cases[i].text);
        }
        assert_error_contains(cases[i].message);
        kiln_data_destroy(data);
    }
}

static void assert_label(const kiln_data *data, const char *name, int row, const char *label) {
    kiln_coding coding;
    assert_ok(kiln_data_codes(kiln_data_find(data, name), &coding));
    assert_string_equal(coding.labels[((const int32_t *)coding.codes.values)[row]], label);
}

static void reads_one_table_in_many_dialects(void **state) {
    (void)state;
    const char *dialects[] = {
        "g,y\na b,1.5\nc,-2\n",
        "g,y\na b,1.5\nc,-2",
        "\357\273\277g,y\r\na b,1.5\r\nc,-2\r\n",
        "g,y\ra b,1.5\rc,-2\r",
        "\n\ng,y\n\na b,1.5\n  \n,\nc,-2\n\n\n",
        " g , y \n a b , 1.5 \n\tc\t,\t-2\n",
        "g,\ty\na b,\t1.5\nc,\t-2\n",
        "\"g\",\"y\"\n\"a b\", \"1.5\" \n\"c\",\"-2\"\n",
        "g\ty\na b\t15e-1\nc\t-2.0\n",
        "g;y\na b;+1.5\nc;-2\n",
        "g;y;size, cm\na b;1,5;1\nc;-2;2\n",
        "A title\ng,y\na b,1.5\nc,-2\n",
        "Radon, by county, 2024\ng,y\na b,1.5\nc,-2\n",
        "Radon, 2024\ng,y\na b,1.5\nc,-2\n",
        "Radon, by county\n\ng,y\na b,1.5\nc,-2\n",
        "Radon, by county\ng;y\na b;1,5\nc;-2\n",
        "Radon, by county\ng,y\na b,1.5\nc,-2\n",
        "Title,\n,\ng,y\na b,1.5\nc,-2\n",
        "Title,Radon\nYear,2024\n\ng,y,z\na b,1.5,1\nc,-2,2\n",
        "Title,,,\ng,y,2023,2024\na b,1.5,1,2\nc,-2,3,4\n",
        "# one, two\n# three\ng,y\na b,1.5\nc,-2\n",
        "# g,y\na b,1.5\nc,-2\n",
        "g,y,\na b,1.5,a note\nc,-2,\n",
        "g,y\na b,1.5,\nc,-2,\n",
        "g,y,\na b,1.5\nc,-2\n",
        "G,Y\r\r\na b,1.5\r\r\nc,-2\r\r\n",
        "g,y\n\302\240a b\302\240,1.5\302\240\n\"\",\"\"\nc,-2\n",
        "g,y\na b,\"1,5\"\nc,-2\n",
        "g|y\na b|1.5\nc|-2\n",
        "\"g\",\"y\"\n\"1\",\"a b\",1.5\n\"2\",\"c\",-2\n",
        "g\ty\n1\ta b\t1.5\n2\tc\t-2\n",
        "g,y,note\na b,1.5,\"5\" disk\nc,-2,\"a \\\"b\\\"\"\n",
        "sep=|\ng|y\na b|1.5\nc|-2\n",
        ",g,y,,note,note\n0,a b,1.5,,5\" disk,\n1,c,-2,,\"two\nlines\",1e999\n",
    };
    for (size_t i = 0; i < COUNT(dialects); i++) {
        kiln_data *data = files_read_data("t.csv", dialects[i]);
        const double *y = files_numbers(data, "y");
        int64_t rows = 0;
        assert_ok(kiln_data_rows(data, &rows));
        assert_true(rows == 2 && y[0] == 1.5 && y[1] == -2);
        assert_label(data, "g", 0, "a b");
        assert_label(data, "g", 1, "c");
        kiln_data_destroy(data);
    }
}

static void reads_missing_infinite_and_true_cells(void **state) {
    (void)state;
    kiln_data *data = files_read_data("t.csv", "x,y\n1,-inf\n2,\n3,NA\n4,TRUE\n5,false\n");
    const double *y = files_numbers(data, "y");
    assert_true(y[0] == -INFINITY && isnan(y[1]) && isnan(y[2]) && y[3] == 1 && y[4] == 0);
    assert_int_equal(kiln_data_first_missing(kiln_data_find(data, "y")), 1);
    assert_int_equal(kiln_data_first_missing(kiln_data_find(data, "x")), -1);
    kiln_data_destroy(data);
}

static void a_blank_line_in_one_column_is_missing(void **state) {
    (void)state;
    kiln_data *data = files_read_data("t.csv", "y\n1\n\n3\n\n\n");
    const double *y = files_numbers(data, "y");
    assert_int_equal(kiln_data_shape(kiln_data_find(data, "y")).sizes[0], 3);
    assert_true(y[0] == 1 && isnan(y[1]) && y[2] == 3);
    kiln_data_destroy(data);
}

static void reads_tables_of_one_column(void **state) {
    (void)state;
    const char *tables[] = {"y\n1,5\n2\n", "y\n1,5\n2,0\n", "A title\n\ny\n1.5\n2\n",
                            "y\r\r\n1.5\r\r\n2\r\r\n", "y,\n1.5,\n2,\n"};
    for (size_t i = 0; i < COUNT(tables); i++) {
        kiln_data *data = files_read_data("t.csv", tables[i]);
        const double *y = files_numbers(data, "y");
        assert_int_equal(kiln_data_shape(kiln_data_find(data, "y")).sizes[0], 2);
        assert_true(y[0] == 1.5 && y[1] == 2);
        kiln_data_destroy(data);
    }
}

static void a_first_row_without_numbers_is_not_the_header(void **state) {
    (void)state;
    const char *tables[] = {"g,y\n\na,\nb,1\n", "g,y\n\na,None\nb,1\n", "g,y,\na,-,note\nb,1,\n"};
    for (size_t i = 0; i < COUNT(tables); i++) {
        kiln_data *data = files_read_data("t.csv", tables[i]);
        assert_true(isnan(files_numbers(data, "y")[0]) && files_numbers(data, "y")[1] == 1);
        kiln_data_destroy(data);
    }
}

static void reads_the_usual_words(void **state) {
    (void)state;
    kiln_data *data = files_read_data(
        "t.csv", "gap,flag,g\nN/A,Yes,None\n#N/A,no,Na\nnull,T,-\nNone,f,Nan\n.,WAHR,?\n\\N,0,x\n");
    for (int row = 0; row < 6; row++) {
        assert_true(isnan(files_numbers(data, "gap")[row]));
        assert_true(files_numbers(data, "flag")[row] == 1 - row % 2);
    }
    assert_label(data, "g", 0, "None");
    assert_label(data, "g", 1, "Na");
    assert_label(data, "flag", 2, "T");
    kiln_data_destroy(data);
}

static void an_exact_name_comes_before_another_case(void **state) {
    (void)state;
    kiln_data *data = files_read_data("t.csv", "X,x,Age,AGE,HÖHE,county\n1,2,3,4,5,6\n");
    assert_true(files_numbers(data, "X")[0] == 1 && files_numbers(data, "x")[0] == 2);
    assert_true(kiln_data_has(data, "höhe") && files_numbers(data, "höhe")[0] == 5);
    assert_null(kiln_data_find(data, "age"));
    assert_error_contains("t.csv line 1 has both 'Age' and 'AGE'");
    kiln_error_clear();
    assert_null(kiln_data_find(data, "Countey"));
    assert_error_contains("did you mean 'county'?");
    kiln_data_destroy(data);
}

static void unquotes_labels_and_counts_their_lines(void **state) {
    (void)state;
    kiln_data *data = files_read_data("t.csv", "g,y\r\n\"a,\"\"b\"\"\",1\r\n\r\n\"c\nd\",2\r\ne,3");
    assert_label(data, "g", 0, "a,\"b\"");
    assert_label(data, "g", 1, "c\nd");
    assert_string_equal(kiln_data_locate(kiln_data_find(data, "y"), 2).chars,
                        "t.csv line 6, column 'y'");
    kiln_data_destroy(data);
}

static void an_unclear_mark_follows_the_file(void **state) {
    (void)state;
    const char *tables[] = {"x;y\n0,5;1,250\n", "x;y\n0.5;1.250\n", "x\ty\n1\t1.250\n"};
    for (size_t i = 0; i < COUNT(tables); i++) {
        kiln_data *data = files_read_data("t.csv", tables[i]);
        assert_true(files_numbers(data, "y")[0] == 1.25);
        kiln_data_destroy(data);
    }
}

static void refuses_bad_tables(void **state) {
    (void)state;
    const refusal cases[] = {
        {"", "t.csv is empty"},
        {"x,y\n\n", "a header but no rows"},
        {"x,y\n1,2\n3\n", "t.csv line 3 has 1 cell, but the header on line 1 calls for 2"},
        {"x,y\n1,2,5\n", "line 2 has 3 cells"},
        {"x,y\n1,2\n3", "the file may be cut short"},
        {"x,y\n1,2,5\n2,3,5\n", "line 2 has 3 cells"},
        {"x,y,z\n1,2,\n1,2,5,\n", "line 3 has 4 cells"},
        {"x,y\n\"a,1\n\"b\",2\n", "line 2, column 1: a quote is closed only on a later line"},
        {"x,y\n1,2\n\nx,y\n3,4\n", "line 4, column 'y': 'y' is not a number, but the header"},
        {"x,y\n1,2\n\nx,y,z\n3,4,5\n", "line 4 has 3 cells"},
        {"1,2\n3,4\n", "if line 1 is data, put a line of names above it"},
        {"x y\n1 2\n", "spaces do not split cells"},
        {"x,y\n1,12%\n", "without its percent signs"},
        {"x,y\n1,$5\n", "without its currency signs"},
        {"x,y\n1,#DIV/0!\n", "a spreadsheet's error"},
        {"x,y\n1,2024-15-01\n", "a date"},
        {"x;y\n1;1.234,5\n", "no thousands separator"},
        {"x,y\n0.5,\"1,5\"\n", "this file has decimal points"},
        {"x;y\n1;35.000\n2;980\n", "line 2, column 'y': '35.000' is ambiguous"},
        {"x,y\n1,0.4\n2,T\n", "line 3, column 'y': 'T' is ambiguous"},
        {"x,y\n1,2\n3,\"4\n5,6\n", "line 3, column 2: a quote is never closed"},
        {"x,y\n3,\"1\"2\n", "line 2, column 'y': text follows the closing quote"},
        {"x,y\n1,2\n\n3,low\n", "t.csv line 4, column 'y': 'low' is not a number"},
        {"x,y\n1,\"1,234\"\n", "'1,234' is ambiguous"},
        {"x,y\n1,1e999\n", "'1e999' is not a number"},
        {"x;y\n1;1,234\n", "line 2, column 'y': '1,234' is ambiguous"},
        {"x;y\n0,5;1.234\n", "'1.234' is ambiguous"},
        {"x;y\n1;0,5\n2;0.5\n", "line 3, column 'y': '0.5' has another decimal mark"},
        {"x;y,z\n1;2,5\n", "both commas and semicolons"},
        {"y,y\n1,2\n", "t.csv has 'y' twice"},
        {"Y,Y\n1,2\n", "t.csv has 'y' twice"},
        {"a,b\n1,2\n", "no column 'y'; it has 'a', 'b'"},
        {"\xff\xfey", "line 1 is not text in UTF-16LE"},
        {"\x1f\x8b", "gzip data ends too early"},
        {"PK\x03\x04", "a workbook or a zip archive"},
        {"<!DOCTYPE html>\n", "a web page"},
    };
    assert_refused("t.csv", cases, COUNT(cases));
    assert_null(kiln_data_read("absent.csv"));
    assert_error_contains("cannot open absent.csv: No such file");
    assert_null(kiln_data_read("."));
    assert_error_contains("Is a directory");
    assert_null(kiln_data_read("/proc/self/exe"));
    assert_error_contains("NUL byte");
}

static void reads_stan_json(void **state) {
    (void)state;
    kiln_data *data = files_read_data(
        "t.json", "{\"N\": 2, \"w\": [[1, 2, 3], [4, 5, 6.5e0]], \"none\": [[], []],\n"
                  " \"odd\": [\"-Inf\", Infinity, NaN, null, true], \"unused\": [[1], {}],\n"
                  " \"id\": [123456789012345678901234567891, 1.50], \"g\": [\"caf\\u00e9\", "
                  "\"b\"], \"z\":-1}\n");
    const double *w = files_numbers(data, "w"), *odd = files_numbers(data, "odd");
    assert_true(files_numbers(data, "N")[0] == 2 && w[2] == 3 && w[5] == 6.5);
    assert_true(files_numbers(data, "z")[0] == -1);
    assert_true(odd[0] == -INFINITY && odd[1] == INFINITY && isnan(odd[2]) && isnan(odd[3]));
    assert_true(odd[4] == 1);
    assert_int_equal(kiln_data_shape(kiln_data_find(data, "N")).rank, 0);
    kiln_shape wide = kiln_data_shape(kiln_data_find(data, "w"));
    kiln_shape empty = kiln_data_shape(kiln_data_find(data, "none"));
    assert_true(wide.rank == 2 && wide.sizes[0] == 2 && wide.sizes[1] == 3);
    assert_true(empty.rank == 2 && empty.sizes[0] == 2 && empty.sizes[1] == 0);
    assert_label(data, "id", 0, "123456789012345678901234567891");
    assert_label(data, "id", 1, "1.50");
    assert_label(data, "g", 0, "caf\xc3\xa9");
    kiln_data_destroy(data);
}

static void reads_json_longer_than_a_window(void **state) {
    (void)state;
    enum { LENGTH = 150000 };
    kiln_text text = {0};
    for (int i = 0; i < LENGTH; i++) kiln_text_add(&text, "%s-%de-1", i ? "," : "{\"y\":[", i);
    kiln_text_add(&text, "]}");
    kiln_data *data = files_read_data("t.json", kiln_text_string(&text));
    const double *y = files_numbers(data, "y");
    for (int i = 0; i < LENGTH; i++) assert_true(y[i] == -i / 10.0);
    kiln_data_destroy(data);
    kiln_text_free(&text);
}

static void refuses_bad_json(void **state) {
    (void)state;
    const refusal cases[] = {
        {"", "expected one object"},
        {"[{\"y\": 1}]", "save a list of rows as CSV"},
        {"{\"y\": [1, 2", "the file ends too early"},
        {"{\"y\": [1,\n  2 3]}", "t.json line 2, column 5"},
        {"{y: 1}", "a name in double quotes"},
        {"{\"y\": 1} {\"y\": 2}", "text follows the object"},
        {"{\"y\": 1, \"y\": 2}", "has 'y' twice"},
        {"{\n\"y\": [[1, 2], [3]]}", "t.json line 2: 'y' is ragged"},
        {"{\"y\": [1, [2]]}", "is ragged"},
        {"{\"y\": {\"a\": 1}}", "holds an object"},
        {"{\"y\": [[[[[[[[[1]]]]]]]]]}", "more than 8 axes"},
        {"{\"y\": [1, 2,]}", "column 13 is not valid JSON data: a value is missing"},
        {"{\"y\": 1,}", "a member is missing"},
        {"{\"y\": [1,05]}", "expected a number"},
        {"{\"y\": [\"1,5\"]}", "'1,5' is not a number"},
        {"{\"y\": 1 // one\n}", "JSON has no comments"},
        {"{'y': 1}", "only double quotes"},
        {"{\"y\": \"C:\\data\"}", "write a backslash as two"},
        {"{\"y\": [[], [1]]}", "is ragged"},
        {"{\"y\": [[1], 2]}", "is ragged"},
        {"{\"y\": [[], [[]]]}", "is ragged"},
        {"{\"Y\": 1}", "did you mean 'Y'?"},
        {"{\"y\": [[1, 2], [\"x\", 4]]}", "t.json, 'y'[1,0]: 'x' is not a number"},
    };
    assert_refused("t.json", cases, COUNT(cases));
}

static void joins_files(void **state) {
    (void)state;
    kiln_data *data = files_read_data("a.csv", "id,y\n1,5\n2,6\n");
    files_write("b.json", "{\"prior\": [1, 2, 3], \"id\": 7}");
    files_write("bad.csv", "u,v\n1\n");
    files_write("c.csv", "u\n1\n");
    assert_int_equal(kiln_data_read_into(data, "bad.csv"), KILN_FAILED);
    assert_false(kiln_data_has(data, "u"));
    assert_ok(kiln_data_read_into(data, "b.json"));
    int64_t rows = 0;
    assert_ok(kiln_data_rows(data, &rows));
    assert_true(rows == 2 && files_numbers(data, "prior")[2] == 3);
    assert_null(kiln_data_find(data, "id"));
    assert_error_contains("'id' is in both a.csv and b.json");
    assert_ok(kiln_data_read_into(data, "c.csv"));
    assert_int_equal(kiln_data_rows(data, &rows), KILN_FAILED);
    assert_error_contains("a.csv, 'id' has 2 rows and c.csv, 'u' has 1");
    kiln_data_destroy(data);
}

/* Sanitizers give this its force. */
static void damaged_files_are_read_or_refused(void **state) {
    (void)state;
    const char *samples[] = {"g,y\r\n\"a,\"\"b\",1.5\n\nc,NA\n", "y\n1\n\n2e3\n",
                             "g;y\n007;1,5\n7;2\n",
                             "{\"y\": [[1, 2.5], [null, \"inf\"]], \"g\": [\"a\"]}"};
    const char alphabet[] = ",;\t\"\r\n .-e01[]{}:";
    unsigned short seed[3] = {1, 2, 3};
    for (int trial = 0; trial < 4000; trial++) {
        char text[64];
        long length = snprintf(text, sizeof text, "%s", samples[trial % 4]);
        for (int edits = 1 + trial % 3; edits > 0; edits--) {
            text[nrand48(seed) % length] = alphabet[nrand48(seed) % sizeof alphabet];
        }
        kiln_data *data = files_read_data("t.txt", text);
        if (!data) assert_error_contains("t.txt");
        for (int64_t i = 0; i < kiln_data_count(data); i++) {
            const kiln_data_array *array = kiln_data_at(data, i);
            kiln_source source;
            kiln_coding coding;
            int64_t size = 0;
            kiln_error_clear();
            if (kiln_data_indices(array, 0, &size, &source) != KILN_OK)
                assert_error_contains("t.txt");
            kiln_error_clear();
            if (kiln_data_codes(array, &coding) != KILN_OK) assert_error_contains("t.txt");
        }
        kiln_data_destroy(data);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_one_table_in_many_dialects),
        cmocka_unit_test(reads_missing_infinite_and_true_cells),
        cmocka_unit_test(a_blank_line_in_one_column_is_missing),
        cmocka_unit_test(reads_tables_of_one_column),
        cmocka_unit_test(a_first_row_without_numbers_is_not_the_header),
        cmocka_unit_test(reads_the_usual_words),
        cmocka_unit_test(an_exact_name_comes_before_another_case),
        cmocka_unit_test(unquotes_labels_and_counts_their_lines),
        cmocka_unit_test(an_unclear_mark_follows_the_file),
        cmocka_unit_test(refuses_bad_tables),
        cmocka_unit_test(reads_stan_json),
        cmocka_unit_test(reads_json_longer_than_a_window),
        cmocka_unit_test(refuses_bad_json),
        cmocka_unit_test(joins_files),
        cmocka_unit_test(damaged_files_are_read_or_refused),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
