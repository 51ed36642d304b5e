/* Text is UTF-8 unless a byte-order mark or the caller says otherwise, and nothing is guessed. */
#include "io/data/data.h"
#include "tests/support/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static void assert_last_label(const char *encoding, const char *label) {
    kiln_data *data = kiln_data_create();
    assert_ok(kiln_data_read_into(data, "t.csv", .encoding = encoding));
    kiln_coding coding;
    assert_ok(kiln_data_codes(kiln_data_find(data, "g"), &coding));
    int64_t rows = kiln_data_size(data, "g", 0);
    assert_string_equal(coding.labels[((const int32_t *)coding.codes.values)[rows - 1]], label);
    kiln_data_destroy(data);
}

static void another_encoding_is_refused_until_it_is_named(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"y,g\n1,a\n2,\314\356\361\352\342\340\n", "cp1251", "Москва"},
        {"y,g\n1,a\n2,\223\214\213\236\225\134\n", "CP932", "東京表"},
        {"y,g\n1,a\n2,\320a", "cp1258", "Đa"},
        {"y,g\n1,a\n2,caf\351", "latin1", "café"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_null(files_read_data("t.csv", cases[i][0]));
        assert_error_contains("t.csv line 3 is not text in UTF-8");
        assert_error_contains("--encoding");
        assert_last_label(cases[i][1], cases[i][2]);
    }
    assert_null(files_read_data("t.json", "{\"y\": 1,\n\"g\": [\"caf\351\"]}"));
    assert_error_contains("t.json line 2 is not text in UTF-8");
}

static void a_byte_order_mark_comes_before_the_name(void **state) {
    (void)state;
    files_write("t.csv", "\357\273\277g\nZoë\n");
    assert_last_label("cp1252", "Zoë");
}

static void bad_bytes_and_bad_names_are_errors(void **state) {
    (void)state;
    kiln_data *data = kiln_data_create();
    files_write("t.csv", "g\na\nb\n\201\n");
    assert_int_equal(kiln_data_read_into(data, "t.csv", .encoding = "cp1252"), KILN_FAILED);
    assert_error_contains("t.csv line 4 is not text in cp1252");
    assert_int_equal(kiln_data_read_into(data, "t.csv", .encoding = "klingon"), KILN_FAILED);
    assert_error_contains("'klingon' is not an encoding");
    assert_int_equal(kiln_data_read_into(data, "t.csv", .encoding = "UTF-8//IGNORE"), KILN_FAILED);
    assert_int_equal(kiln_data_add_text(data, "g", (const char *[]){"a", "\351"}, 2), KILN_FAILED);
    assert_error_contains("data 'g'[1] is not text in UTF-8");
    kiln_data_destroy(data);
}

/* The rows are 9 and 5 bytes long, so characters lie across the edges of the reader's buffers. */
static void long_files_decode_to_their_end(void **state) {
    (void)state;
    enum { ROWS = 150000 };
    static const char *const ways[][2] = {{"東京ab\n", NULL}, {"\223\214\213\236\n", "CP932"}};
    for (int way = 0; way < 2; way++) {
        kiln_text text = {0};
        for (int row = 0; row < ROWS; row++) kiln_text_add(&text, "%s", row ? ways[way][0] : "g\n");
        files_write("t.csv", kiln_text_string(&text));
        assert_last_label(ways[way][1], way ? "東京" : "東京ab");
        kiln_text_add(&text, "\377\n");
        files_write("t.csv", kiln_text_string(&text));
        kiln_data *data = kiln_data_create();
        assert_int_equal(kiln_data_read_into(data, "t.csv", .encoding = ways[way][1]), KILN_FAILED);
        assert_error_contains("line 150001 is not text");
        kiln_data_destroy(data);
        kiln_text_free(&text);
    }
}

static void bad_bytes_are_found_at_any_place_in_a_block(void **state) {
    (void)state;
    static const char *const good[] = {"a", "é", "東", "😀"};
    static const char *const bad[] = {"\200", "\303", "\300\200", "\355\240\200",
                                      "\364\220\200\200"};
    for (int rows = 40; rows < 300; rows++) {
        kiln_text text = {0};
        for (int row = 0; row < rows; row++)
            kiln_text_add(&text, "%s\n", row ? good[rows % 4] : "g");
        files_write("t.csv", kiln_text_string(&text));
        assert_last_label(NULL, good[rows % 4]);
        kiln_text_add(&text, "%s\n%300s\n", bad[rows % 5], "a");
        assert_null(files_read_data("t.csv", kiln_text_string(&text)));
        char message[64];
        snprintf(message, sizeof message, "line %d is not text in UTF-8", rows + 1);
        assert_error_contains(message);
        kiln_text_free(&text);
    }
}

static void a_dash_is_standard_input(void **state) {
    (void)state;
    files_write("t.csv", "y\n4\n5\n");
    int before = dup(STDIN_FILENO), file = open("t.csv", O_RDONLY);
    assert_true(before >= 0 && file >= 0 && dup2(file, STDIN_FILENO) == STDIN_FILENO);
    kiln_data *data = kiln_data_read("-");
    assert_true(files_numbers(data, "y")[1] == 5);
    assert_null(kiln_data_read("-"));
    assert_error_contains("standard input is empty");
    assert_int_equal(dup2(before, STDIN_FILENO), STDIN_FILENO);
    close(before);
    close(file);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_encoding_is_refused_until_it_is_named),
        cmocka_unit_test(a_byte_order_mark_comes_before_the_name),
        cmocka_unit_test(bad_bytes_and_bad_names_are_errors),
        cmocka_unit_test(long_files_decode_to_their_end),
        cmocka_unit_test(bad_bytes_are_found_at_any_place_in_a_block),
        cmocka_unit_test(a_dash_is_standard_input),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
