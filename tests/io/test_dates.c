/* Dates and times, as numbers, as codes and in parts. */
#include "io/data/data.h"
#include "io/labels/labels.h"
#include "tests/support/files.h"

#include <math.h>
#include <stdio.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static kiln_data *data;

static int forget(void **state) {
    (void)state;
    kiln_data_destroy(data);
    data = NULL;
    return 0;
}

/* The cells of the column t, on lines of their own. */
static void read_column(const char *cells, const char *dates) {
    char text[512];
    snprintf(text, sizeof text, "t\n%s\n", cells);
    files_write("t.csv", text);
    forget(NULL);
    data = kiln_data_create();
    assert_ok(kiln_data_read_into(data, "t.csv", .dates = dates));
}

static void assert_refused(const char *cells, const char *name, const char *message) {
    read_column(cells, NULL);
    const kiln_data_array *array = kiln_data_find(data, name);
    kiln_source source;
    assert_true(!array || kiln_data_numbers(array, &source) == KILN_FAILED);
    assert_error_contains(message);
}

static void each_form_gives_the_same_days(void **state) {
    (void)state;
    const char *const forms[] = {"2024-02-29\n2023-09-01",
                                 "2024/2/29\n2023/9/1",
                                 "29/02/2024\n01/09/2023",
                                 "2/29/2024\n9/1/2023",
                                 "29.02.2024\n1.9.2023",
                                 "2/29/24\n9/1/23",
                                 "29-Feb-24\n01-Sep-23",
                                 "29FEB2024\n01SEP2023",
                                 "29th of February 2024\n1 Sept 2023",
                                 "\"Thursday, February 29, 2024\"\n\"Sep 1, 2023\"",
                                 "2024-02-29 00:00:00\n2023-09-01",
                                 "2024-02-29T00:00Z\n2023-08-31T19:30:00-04:30"};
    for (size_t i = 0; i < COUNT(forms); i++) {
        read_column(forms[i], NULL);
        const double *days = files_numbers(data, "t");
        if (days[0] != 19782 || days[1] != 19601)
            fail_msg("%s gives %g and %g", forms[i], days[0], days[1]);
    }
}

static void clocks_are_fractions_of_a_day(void **state) {
    (void)state;
    read_column("1970-01-01 12:00:01 AM\nNA\n1970-01-02 1:30 pm\n1969-12-31T23:59:59.25\nNaT",
                NULL);
    const double *days = files_numbers(data, "t");
    assert_close(days[0] * 86400, 1, 1e-9, 0);
    assert_close(days[2] * 24, 37.5, 1e-9, 0);
    assert_close(days[3] * 86400, -0.75, 1e-9, 0);
    assert_true(isnan(days[1]) && isnan(days[4]));
    assert_int_equal(kiln_data_first_missing(kiln_data_find(data, "t")), 1);
}

/* So many that the reader stops looking for repeats, which then come. */
static void long_columns_of_times(void **state) {
    (void)state;
    enum { ROWS = 90000, DISTINCT = 80000 };
    FILE *file = fopen("long.csv", "w");
    assert_non_null(file);
    fputs("t\n", file);
    for (int row = 0; row < ROWS; row++)
        fprintf(file, "1970-01-01 %02d:%02d:%02d\n", row % DISTINCT / 3600,
                row % DISTINCT / 60 % 60, row % DISTINCT % 60);
    fclose(file);
    data = kiln_data_read("long.csv");
    const double *days = files_numbers(data, "t");
    for (int row = 0; row < ROWS; row++) assert_close(days[row] * 86400, row % DISTINCT, 1e-9, 0);
    kiln_coding coding;
    assert_ok(kiln_data_codes(kiln_data_find(data, "t"), &coding));
    assert_int_equal(coding.levels, DISTINCT);
    assert_refused("2024-01-31 23:59:59\n2024-01-31 25:00:00", "t", "25:00:00' is not a date");
}

static void doubtful_columns_name_the_cause(void **state) {
    (void)state;
    assert_refused("01/01/2024\n01/02/2024", "t", "line 3, column 't': '01/02/2024' is ambiguous");
    assert_error_contains("--dates dmy");
    assert_refused("01/01/2024\n01/02/2024", "month(t)", "--dates dmy");
    assert_refused("2023-01-31\n2023-02-29", "t", "line 3, column 't': '2023-02-29' is not a date");
    assert_refused("31/01/2024\n01/31/2024", "t", "'01/31/2024' is not a date in the form");
    assert_refused("2024-01-31\nsoon", "t", "'soon' is not a date");
    assert_refused("2024-01-31 09:30Z\n2024-01-31 09:31", "t", "only some have a time zone");
    assert_refused("2009-10\n2010-11", "t", "is not a number");
    assert_refused("12:30\n12:45", "t", "is not a number");
    assert_refused("1.2.10\n1.3.10", "t", "is not a number");
    assert_refused("3\n4", "year(t)", "does not hold dates");
    assert_refused("3\n4", "year(u)", "has no column 'u'");
}

static void a_stated_order_settles_numbers_and_codes(void **state) {
    (void)state;
    const char *cells = "01/02/2024\n02/01/2024";
    read_column(cells, "mdy");
    assert_close(files_numbers(data, "t")[0], 19724, 0, 0);
    read_column(cells, "dmy");
    kiln_coding coding;
    assert_ok(kiln_data_codes(kiln_data_find(data, "t"), &coding));
    assert_string_equal(coding.labels[0], "02/01/2024");
    assert_close(files_numbers(data, "t")[0], 19754, 0, 0);
    assert_int_equal(kiln_data_read_into(data, "t.csv", .dates = "day"), KILN_FAILED);
    assert_error_contains("dmy, mdy and ymd");
}

static void parts_follow_the_clock_as_written(void **state) {
    (void)state;
    read_column("2023-12-31T23:30:00-05:00\n2024-01-01T03:00:00Z", NULL);
    const struct {
        const char *name;
        double first, second;
    } parts[] = {{"year(t)", 2023, 2024}, {"month(t)", 12, 1}, {"day(t)", 31, 1},
                 {"weekday(t)", 7, 1},    {"hour(t)", 23, 3},  {"date(t)", 19722, 19723}};
    for (size_t i = 0; i < COUNT(parts); i++) {
        assert_close(files_numbers(data, parts[i].name)[0], parts[i].first, 0, 0);
        assert_close(files_numbers(data, parts[i].name)[1], parts[i].second, 0, 0);
    }
    kiln_coding coding;
    assert_ok(kiln_data_codes(kiln_data_find(data, "t"), &coding));
    assert_string_equal(coding.labels[0], "2024-01-01T03:00:00Z");
    read_column("20240229\n20230901", NULL);
    assert_ok(kiln_data_codes(kiln_data_find(data, "date(t)"), &coding));
    assert_string_equal(coding.labels[1], "2024-02-29");
    read_column("9:30 PM\n06:15", NULL);
    assert_close(files_numbers(data, "hour(t)")[0], 21, 0, 0);
}

static void levels_are_found_in_another_form(void **state) {
    (void)state;
    const char *known[] = {"2024-01-31", "2024-02-01"}, *wanted[] = {"1/2/2024", "13/2/2024"};
    int32_t codes[2];
    assert_ok(kiln_labels_match((kiln_label_list){known, 2}, (kiln_label_list){wanted, 2}, codes));
    assert_true(codes[0] == 1 && codes[1] == -1);
    assert_ok(kiln_labels_match((kiln_label_list){known, 2}, (kiln_label_list){wanted, 1}, codes));
    assert_int_equal(codes[0], -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(each_form_gives_the_same_days, forget),
        cmocka_unit_test_teardown(clocks_are_fractions_of_a_day, forget),
        cmocka_unit_test_teardown(long_columns_of_times, forget),
        cmocka_unit_test_teardown(doubtful_columns_name_the_cause, forget),
        cmocka_unit_test_teardown(a_stated_order_settles_numbers_and_codes, forget),
        cmocka_unit_test(levels_are_found_in_another_form),
        cmocka_unit_test_teardown(parts_follow_the_clock_as_written, forget),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
