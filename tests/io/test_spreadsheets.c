/* What spreadsheets and reports do to a table: signs, separators, totals, quotes and comments. */
#include "io/data/data.h"
#include "tests/support/files.h"

#include <math.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static void assert_reads(const char *text, int rows, double sum) {
    kiln_data *data = files_read_data("t.csv", text);
    if (!data) fail_msg("%s", kiln_error());
    const double *y = files_numbers(data, "y");
    assert_int_equal(kiln_data_size(data, "y", 0), rows);
    for (int i = 0; i < rows; i++) sum -= y[i];
    if (!(fabs(sum) < 1e-9)) fail_msg("the sum is off by %g in\n%s", sum, text);
    kiln_data_destroy(data);
}

static void assert_refused(const char *text, const char *message) {
    kiln_data *data = files_read_data("t.csv", text);
    const kiln_data_array *array = data ? kiln_data_find(data, "y") : NULL;
    kiln_source source;
    if (array && kiln_data_numbers(array, &source) == KILN_OK) fail_msg("accepted %s", text);
    assert_error_contains(message);
    kiln_data_destroy(data);
}

static void an_accounting_dash_is_zero(void **state) {
    (void)state;
    assert_reads("g,y\na, 10.00 \nb, -   \n", 2, 10);
    assert_reads("y;g\n\" -   \";a\n (2,50);b\n -   ;c\n", 3, -2.5);
    assert_refused("g,y\na, 10 \nb, - \n", "line 3, column 'y': '-' is ambiguous");
    kiln_data *data = files_read_data("t.csv", "g, y\na, 10\nb, -\n");
    assert_true(isnan(files_numbers(data, "y")[1]));
    kiln_data_destroy(data);
}

static void typeset_signs_are_read(void **state) {
    (void)state;
    assert_reads("g,y\na,−1.03\nb,2\n", 2, 0.97);
    assert_reads("y\n–2e1\n-1\n", 2, -21);
    assert_reads("g,y\na,(1.03)\nb,2\n", 2, 0.97);
    assert_refused("g,y\nslope,-0.5\nits error,(0.1)\n", "'(0.1)' is ambiguous");
    assert_refused("g,y\na,(-1)\n", "is not a number");
    assert_refused("g;y\na;(1,234)\n", "'(1,234)' is ambiguous");
}

static void a_mark_that_may_separate_thousands_is_not_guessed(void **state) {
    (void)state;
    assert_refused("g\ty\na\t950\nb\t1.200\nc\t12.500\n",
                   "line 3, column 'y': '1.200' is ambiguous");
    assert_refused("y\n12\n3.456\n", "'3.456' is ambiguous");
    assert_refused("x,y\n5,40\n1,7.250\n", "'7.250' is ambiguous");
    assert_refused("section\ty\n1.5\t40\n2\t7.250\n", "'7.250' is ambiguous");
    assert_reads("x,y\n0.5,40\n1,7.250\n", 2, 47.25);
    assert_reads("g\ty\na\t1500\nb\t1.200\n", 2, 1501.2);
    assert_reads("x\ty\n0.5\t2\n1\t1.125\n", 2, 3.125);
    assert_reads("g,y\na,2\nb,1.125\n", 2, 3.125);

    kiln_data *data = files_read_data("t.csv", "g\ty\na\t1.200\nb\t12.500\n");
    kiln_text warning = {0};
    kiln_data_doubt_numbers(kiln_data_find(data, "y"), &warning);
    assert_contains(kiln_text_string(&warning), "line 2, column 'y': '1.200' is read as a decimal");
    kiln_text_free(&warning);
    kiln_data_destroy(data);
}

static void a_list_does_not_make_another_columns_comma_decimal(void **state) {
    (void)state;
    assert_refused("ticked,y\n\"1,2\",\"1,234\"\n3,980\n", "'1,234' is ambiguous");
    assert_refused("ticked\ty\n4,7\t12,500\n", "'12,500' is ambiguous");
}

static void a_row_of_totals_is_left_out(void **state) {
    (void)state;
    assert_reads("g,y\na,1\nb,2\nc,4\nTotal,7\n", 3, 7);
    assert_reads("y,rate,g\n600,0.1,a\n700,0.3,b\n,,\n\"1,300\",0.2,Grand total:\n\n", 2, 1300);
    assert_reads("y;n\n2020;1,33\n2021;1,33\n2022;1,33\nSumme;4,00\n", 3, 6063);
    assert_reads("firm,y\nShell,5\nBP,3\nTotal,4\n", 3, 12);
    assert_reads("firm,y\nTotal,1\nBP,2\nTotal,3\n", 3, 6);
    assert_reads("g,y\na,1\nb,2\nc,3\n", 3, 6);
}

static void exact_ids_and_lone_labels_are_levels(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int levels;
    } cases[] = {{"g\n1.2345e+11\n5e+11\n", 2},
                 {"g\n1.234567e+13\n12345670000001\n", 2},
                 {"g\na;b\nc\n", 2},
                 {"g\na;b\nc;d\ne\n", 3},
                 {"g\nx\n\"y\"\nx,z\nx|z\n", 4}};
    kiln_coding coding;
    for (size_t i = 0; i < COUNT(cases); i++) {
        kiln_data *data = files_read_data("t.csv", cases[i].text);
        if (!data || !kiln_data_find(data, "g")) fail_msg("%s", kiln_error());
        assert_ok(kiln_data_codes(kiln_data_find(data, "g"), &coding));
        assert_int_equal(coding.levels, cases[i].levels);
        kiln_data_destroy(data);
    }
    kiln_data *data = files_read_data("t.csv", "g\n1.2345e+11\n1.23457e+11\n");
    assert_int_equal(kiln_data_codes(kiln_data_find(data, "g"), &coding), KILN_FAILED);
    assert_error_contains("'1.23457e+11' is an id that has lost");
    kiln_data_destroy(data);
}

static void stray_quotes_swallow_no_rows(void **state) {
    (void)state;
    assert_refused("g\ty\n\"big\t1\nmid\t2\nsmall\"\t3\n",
                   "line 2 opens a quote that line 4 closes");
    assert_refused("y\tnote\n1\tsame\n2\t\"\n3\t\"\n", "line 3 opens a quote that line 4 closes");
    assert_refused("y,note\n1,\"\n2,x\n3,\"\n", "line 2 opens a quote that line 4 closes");
    assert_reads("y\tnote\n1\t\"two\nlines\"\n2\tx\n", 2, 3);
    assert_reads("y,note\n1,\"Elm St\nLeeds, UK\"\n2,x\n", 2, 3);
}

static void any_number_of_comments_may_precede_the_header(void **state) {
    (void)state;
    static const char *const starts[] = {"# a remark, number ", "#key=", "Remark "};
    for (size_t i = 0; i < COUNT(starts); i++) {
        kiln_text text = {0};
        for (int line = 0; line < (i == 1 ? 60000 : 500); line++)
            kiln_text_add(&text, "%s%d\n", starts[i], line);
        kiln_text_add(&text, "g,y\n#1,1\n# 2,2\n");
        if (i < 2) assert_reads(kiln_text_string(&text), 2, 3);
        if (i == 2) assert_refused(kiln_text_string(&text), "among the first 200 lines");
        kiln_text_free(&text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_accounting_dash_is_zero),
        cmocka_unit_test(typeset_signs_are_read),
        cmocka_unit_test(a_mark_that_may_separate_thousands_is_not_guessed),
        cmocka_unit_test(a_list_does_not_make_another_columns_comma_decimal),
        cmocka_unit_test(a_row_of_totals_is_left_out),
        cmocka_unit_test(exact_ids_and_lone_labels_are_levels),
        cmocka_unit_test(stray_quotes_swallow_no_rows),
        cmocka_unit_test(any_number_of_comments_may_precede_the_header),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
