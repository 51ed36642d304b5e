/* Sums of exponentials, by each of the three ways to add to one. */
#include "inference/results/log_sum.h"
#include "tests/support/testing.h"

#include <math.h>

static void assert_total(const double *terms, int count, double expected) {
    for (int split = 0; split <= count; split++) {
        kiln_log_sum sums[3] = {{0}};
        for (int i = 0; i < count; i++) {
            kiln_log_sum_add(&sums[0], terms[i]);
            kiln_log_sums_add(&sums[1], &terms[i], 1);
        }
        kiln_log_sum_add_all(&sums[2], terms, split);
        kiln_log_sum_add_all(&sums[2], terms + split, count - split);
        for (int way = 0; way < 3; way++) {
            double total = kiln_log_sum_total(sums[way]);
            if (isfinite(expected))
                assert_close(total, expected, 1e-14, 1e-14);
            else
                assert_true(isnan(expected) ? isnan(total) : total == expected);
        }
    }
}

static void adds_terms_of_any_size(void **state) {
    (void)state;
    double terms[301];
    for (int i = 0; i < 301; i++) terms[i] = log(i);
    assert_total(terms, 301, log(150 * 301));
    assert_total((double[]){-1e4, -INFINITY, 1e4, -1e4, 1e4}, 5, 1e4 + M_LN2);
    assert_total((double[]){-2000, -1701, -1699, -3000}, 4, -1699 + log1p(exp(-2)));
}

static void keeps_infinities_and_nans(void **state) {
    (void)state;
    assert_total((double[]){-INFINITY, -INFINITY}, 2, -INFINITY);
    assert_total((double[]){1, INFINITY, INFINITY, 2}, 4, INFINITY);
    assert_total((double[]){NAN, 1, 1e4}, 3, NAN);
    assert_total((double[]){1, NAN, 2, 1e4, -INFINITY}, 5, NAN);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(adds_terms_of_any_size),
                                       cmocka_unit_test(keeps_infinities_and_nans)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
