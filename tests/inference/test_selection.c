/* Selecting and sorting agree with GSL's sort, whatever the ties and the order. */
#include "tests/support/testing.h"

#include "base/selection.h"
#include "base/table.h"

#include <gsl/gsl_sort_double.h>
#include <math.h>

enum { MOST = 600, PATTERNS = 7 };

static double value_at(int pattern, int64_t i, int64_t count) {
    double u = (double)(kiln_hash_word((uint64_t)count, (uint64_t)i) >> 11) * 0x1p-53;
    const double values[PATTERNS] = {u,
                                     floor(2 * u),
                                     (double)-i,
                                     (double)(i % 7),
                                     INFINITY,
                                     u < 0.3   ? -INFINITY
                                     : u < 0.7 ? INFINITY
                                               : u,
                                     floor(3 * u) * 0x1p-1074};
    return values[pattern];
}

static void ranks_are_those_of_the_sorted_values(void **state) {
    (void)state;
    double sorted[MOST], values[MOST];
    for (int64_t count = 1; count < MOST; count += 1 + count / 4)
        for (int pattern = 0; pattern < PATTERNS; pattern++) {
            for (int64_t i = 0; i < count; i++) sorted[i] = values[i] = value_at(pattern, i, count);
            gsl_sort(sorted, 1, (size_t)count);
            kiln_sort_numbers(values, count);
            assert_memory_equal(values, sorted, (size_t)count * sizeof *values);
            for (int64_t rank = count - 1; rank >= 0; rank -= 1 + count / 9) {
                for (int64_t i = 0; i < count; i++) values[i] = value_at(pattern, i, count);
                assert_true(kiln_select_rank(values, count, rank) == sorted[rank]);
                for (int64_t i = 0; i < count; i++)
                    assert_true(i < rank ? values[i] <= sorted[rank] : values[i] >= sorted[rank]);
            }
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(ranks_are_those_of_the_sorted_values)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
