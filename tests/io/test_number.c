/* Numbers are read as strtod reads them, and written so that they read back. */
#include "base/number.h"
#include "tests/support/testing.h"

#include <gsl/gsl_rng.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TRIALS = 50000 };

static bool reads(const char *text, double *value) {
    return kiln_number_read(text, strlen(text), '.', value);
}

static void assert_reads_as_strtod(const char *text) {
    double value = NAN, expected = strtod(text, NULL);
    if (!reads(text, &value) || value != expected || !signbit(value) != !signbit(expected)) {
        fail_msg("%s was read as %a, not %a", text, value, expected);
    }
}

/* Alternately any finite double, and one of everyday size. */
static double random_double(gsl_rng *rng, int trial) {
    int exponent = trial % 2 ? (int)gsl_rng_uniform_int(rng, 2090) - 1074
                             : (int)gsl_rng_uniform_int(rng, 120) - 60;
    double fraction = gsl_rng_uniform(rng) + 0x1p-32 * gsl_rng_uniform(rng);
    return ldexp(trial % 3 ? 1 + fraction : -1 - fraction, exponent);
}

static void reads_every_form(void **state) {
    (void)state;
    const char *forms[] = {"0",
                           "-0",
                           "+1",
                           ".5",
                           "5.",
                           "1e3",
                           "1E-3",
                           "007",
                           "inf",
                           "-Infinity",
                           "1e-400",
                           "4.9e-324",
                           "1.7976931348623157e308",
                           "9007199254740993",
                           "18446744073709551616",
                           "9007199254740993.0000000000000000000001",
                           "0.000000000000000000000000012345",
                           "0e999999999999"};
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) assert_reads_as_strtod(forms[i]);

    char tie_broken_far_out[2000];
    snprintf(tie_broken_far_out, sizeof tie_broken_far_out, "9007199254740993.%01900d", 1);
    assert_reads_as_strtod(tie_broken_far_out);
}

static void refuses_other_text(void **state) {
    (void)state;
    const char *forms[] = {"",    "-",    ".",     "e5",    "1e", "1e+",  "1.2.3",
                           "1,5", "0x10", "1 000", "1e999", "5%", "info", "--1"};
    double value;
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) assert_false(reads(forms[i], &value));
}

static void rounds_as_strtod_does(void **state) {
    (void)state;
    gsl_rng *rng = gsl_rng_alloc(gsl_rng_mt19937);
    for (int trial = 0; trial < TRIALS; trial++) {
        char text[64];
        snprintf(text, sizeof text, "%.*g", 1 + trial % 23, random_double(rng, trial));
        assert_reads_as_strtod(text);
        /* Next to the midpoint of two doubles, where rounding twice would go wrong. */
        double low = random_double(rng, 0);
        snprintf(text, sizeof text, "%.19Lg", ((long double)low + nextafter(low, 0)) / 2);
        assert_reads_as_strtod(text);
    }
    gsl_rng_free(rng);
}

static void writes_what_reads_back(void **state) {
    (void)state;
    gsl_rng *rng = gsl_rng_alloc(gsl_rng_mt19937);
    for (int trial = 0; trial < TRIALS; trial++) {
        double value = random_double(rng, trial);
        assert_true(strtod(kiln_number_exact(value).chars, NULL) == value);
        char expected[64];
        snprintf(expected, sizeof expected, "%.*g", 1 + trial % 17, value);
        assert_string_equal(kiln_number_rounded(value, 1 + trial % 17).chars, expected);
    }
    gsl_rng_free(rng);
    const char *short_forms[] = {"0",      "-0",    "0.1",  "1000", "3.258096",
                                 "1e+300", "1e-07", "-inf", "nan"};
    for (size_t i = 0; i < sizeof short_forms / sizeof *short_forms; i++) {
        assert_string_equal(kiln_number_exact(strtod(short_forms[i], NULL)).chars, short_forms[i]);
    }
}

static void compares_exactly(void **state) {
    (void)state;
    const char *ascending[] = {"-inf",
                               "-1e3",
                               "-2.5",
                               "-0.0",
                               "1e-400",
                               "0.1",
                               "0.10000000000000000001",
                               "12345678901234567890",
                               "12345678901234567891",
                               "inf"};
    int count = sizeof ascending / sizeof *ascending;
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < count; j++) {
            assert_int_equal(kiln_number_compare(ascending[i], ascending[j]), (i > j) - (i < j));
        }
    }
    assert_int_equal(kiln_number_compare("1.50", "15e-1"), 0);
    assert_int_equal(kiln_number_compare("-0", "0.00"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_form),      cmocka_unit_test(refuses_other_text),
        cmocka_unit_test(rounds_as_strtod_does), cmocka_unit_test(writes_what_reads_back),
        cmocka_unit_test(compares_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
