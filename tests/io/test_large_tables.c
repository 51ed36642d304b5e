/* Tables of many windows, which several workers store: every value, spelling and line, and the
 * limits. */
#include "io/data/data.h"
#include "tests/support/files.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

enum { ROWS = 40000, STYLES = 8, CELL_BYTES = 64 };

/* Each row's number in a style is its own, so that no two spellings become one level. */
static void spell(int style, int row, char cell[CELL_BYTES]) {
    unsigned short seed[3] = {(unsigned short)row, (unsigned short)(row * 7),
                              (unsigned short)style};
    double u = (row + erand48(seed)) / ROWS, sign = nrand48(seed) % 2 ? 1 : -1;
    double spread = sign * pow(10, 24 * u - 12);
    switch (style) {
    case 0: snprintf(cell, CELL_BYTES, "%d", row - 100); break;
    case 1: snprintf(cell, CELL_BYTES, "%.*f", 1 + row % 14, sign * (row + 0.5 * u)); break;
    case 2: snprintf(cell, CELL_BYTES, "%.17g", spread); break;
    case 3: snprintf(cell, CELL_BYTES, "%.18e", sign * pow(10, 120 * u - 110)); break;
    case 4: snprintf(cell, CELL_BYTES, "%" PRIu64, UINT64_C(9999999999999980000) + row); break;
    case 5: snprintf(cell, CELL_BYTES, "%.*f", 20 + row % 14, fabs(spread)); break;
    case 6: snprintf(cell, CELL_BYTES, "%" PRId64, (INT64_C(1) << 53) + row - 9); break;
    default: snprintf(cell, CELL_BYTES, row % 2 ? "%06d" : "+%d.", row); break;
    }
}

static void spell_note(int row, const char *quote, char cell[CELL_BYTES]) {
    snprintf(cell, CELL_BYTES, row % 3 ? "note %d" : "a,\n%d %s", row % 1000, quote);
}

/* Returns the line of the last row. `late` is a number but in that row. */
static int write_table(const char *path, const char *line_end) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "0th,1st,2nd,3rd,4th,5th,6th,7th,late,note%s", line_end);
    int line = 2;
    char cell[CELL_BYTES];
    for (int row = 0; row < ROWS; row++) {
        if (row % 77 == 0) line += fputs(line_end, file) >= 0;
        for (int style = 0; style < STYLES; style++)
            spell(style, row, cell), fprintf(file, "%s,", cell);
        spell(2, row, cell);
        fprintf(file, "%s,", row < ROWS - 1 ? cell : "oops");
        spell_note(row, "\"\"", cell);
        fprintf(file, "\"%s\"%s", cell, line_end);
        if (row < ROWS - 1) line += 1 + (row % 3 == 0);
    }
    assert_int_equal(fclose(file), 0);
    return line;
}

static const char *label_at(const kiln_data_array *array, int row) {
    kiln_coding coding;
    assert_ok(kiln_data_codes(array, &coding));
    return coding.labels[((const int32_t *)coding.codes.values)[row]];
}

static void every_value_spelling_and_line_is_kept(void **state) {
    (void)state;
    const char *line_ends[] = {"\n", "\r\n", "\r"};
    for (int i = 0; i < 3; i++) {
        char cell[CELL_BYTES];
        int last_line = write_table("t.csv", line_ends[i]);
        kiln_data *data = kiln_data_read("t.csv");
        assert_ok(data ? KILN_OK : KILN_FAILED);
        for (int style = 0; style < STYLES && i == 0; style++) {
            const kiln_data_array *array = kiln_data_at(data, style);
            const double *values = files_numbers(data, kiln_data_name(array));
            for (int row = 0; row < ROWS; row++) {
                spell(style, row, cell);
                if (values[row] != strtod(cell, NULL)) fail_msg("%s is %.17g", cell, values[row]);
                assert_string_equal(label_at(array, row), cell);
            }
        }
        const kiln_data_array *late = kiln_data_find(data, "late"),
                              *note = kiln_data_find(data, "note");
        for (int row = 0; row < ROWS - 1; row++) {
            spell(2, row, cell);
            assert_string_equal(label_at(late, row), cell);
            spell_note(row, "\"", cell);
            assert_string_equal(label_at(note, row), cell);
        }
        kiln_source source;
        assert_int_equal(kiln_data_numbers(late, &source), KILN_FAILED);
        snprintf(cell, sizeof cell, "line %d, column 'late': 'oops'", last_line);
        assert_error_contains(cell);
        kiln_data_destroy(data);
    }
}

/* The reader stops looking for repeats in such a column, and must find them later. */
static void labels_that_repeat_late_are_one_level(void **state) {
    (void)state;
    enum { DISTINCT = 700000, REPEATS = 1000 };
    FILE *file = fopen("t.csv", "w");
    assert_non_null(file);
    fputs("id\n", file);
    for (int row = 0; row < DISTINCT + REPEATS; row++) fprintf(file, "u%06d\n", row % DISTINCT);
    assert_int_equal(fclose(file), 0);
    kiln_data *data = kiln_data_read("t.csv");
    kiln_coding coding = {0};
    assert_ok(data ? kiln_data_codes(kiln_data_at(data, 0), &coding) : KILN_FAILED);
    assert_int_equal(coding.levels, DISTINCT);
    for (int row = 0; row < DISTINCT + REPEATS; row++)
        assert_int_equal(((const int32_t *)coding.codes.values)[row], row % DISTINCT);
    kiln_data_destroy(data);
}

/* One clear cell, however late, settles the marks of its column. */
static void a_late_cell_settles_the_marks(void **state) {
    (void)state;
    kiln_text text = {0};
    kiln_text_add(&text, "clear;unclear\n");
    for (int row = 0; row < 1000; row++)
        kiln_text_add(&text, "%d,250;\"1.%03d\"\n", row < 900, row);
    kiln_data *data = files_read_data("t.csv", kiln_text_string(&text));
    assert_true(files_numbers(data, "clear")[1] == 1.25);
    kiln_source source;
    assert_int_equal(kiln_data_numbers(kiln_data_find(data, "unclear"), &source), KILN_FAILED);
    assert_error_contains("line 2, column 'unclear': '1.000' is ambiguous");
    kiln_data_destroy(data);
    kiln_text_free(&text);
}

/* The file is `start`, and then `piece` over and over. */
static void write_repeated(const char *path, const char *start, const char *piece, long count) {
    kiln_text block = {0};
    enum { PIECES = 1 << 14 };
    for (int i = 0; i < PIECES; i++) kiln_text_add(&block, "%s", piece);
    gzFile file = gzopen(path, strstr(path, ".gz") ? "w9R" : "wT");
    assert_non_null(file);
    gzputs(file, start);
    for (long i = 0; i < count; i += PIECES) gzwrite(file, block.chars, (unsigned)block.length);
    assert_int_equal(gzclose(file), Z_OK);
    kiln_text_free(&block);
}

static void assert_refused(const char *path, const char *message) {
    assert_null(kiln_data_read(path));
    assert_error_contains(message);
    assert_int_equal(unlink(path), 0);
}

static void refuses_what_is_past_the_limits(void **state) {
    (void)state;
    write_repeated("bomb.npy.gz", "", " ", 100L << 20);
    assert_refused("bomb.npy.gz", "unpacks to more than 64 MiB plus 200 times its size");
    write_repeated("long.csv", "y\n1\n2", "2222", 17L << 20);
    assert_refused("long.csv", "line 3 is longer than 64 MiB");
    write_repeated("wide.csv", "y", ",x", 1L << 20);
    assert_refused("wide.csv", "has 1048577 columns, but the limit is 1048576");
    write_repeated("deep.json", "{\"unused\": ", "[", 1L << 20);
    assert_refused("deep.json", "column 140 is not valid JSON data: it is nested more than 128");
    assert_null(kiln_data_read("/dev/zero"));
    assert_error_contains("line 1 holds a NUL byte");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_value_spelling_and_line_is_kept),
                                       cmocka_unit_test(labels_that_repeat_late_are_one_level),
                                       cmocka_unit_test(a_late_cell_settles_the_marks),
                                       cmocka_unit_test(refuses_what_is_past_the_limits)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
