/* Summaries agree with sorting, however the draws are spread and however many are made at once. */
#include "tests/support/testing.h"

#include "base/table.h"
#include "inference/results/results.h"
#include "inference/results/summary.h"

#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>

enum { KINDS = 7 };

static double draw_of(int64_t element, int64_t draw) {
    double u = (double)(kiln_hash_word((uint64_t)element, (uint64_t)draw) >> 11) * 0x1p-53;
    const double kinds[KINDS] = {u,
                                 tan(M_PI * (u - 0.5)),
                                 floor(3 * u),
                                 1e9 + floor(4 * u) * 0x1p-23,
                                 u < 0.5 ? u : 1e6 + u,
                                 u * 1e-310,
                                 -2.5};
    return kinds[element % KINDS];
}

static void check(int64_t elements, int64_t count, int64_t every) {
    kiln_draws *draws = kiln_draws_create();
    kiln_drawn *drawn = kiln_draws_add(draws, "x", (kiln_shape){1, {elements}}, count);
    kiln_summary *found = calloc((size_t)elements, sizeof *found);
    double *column = kiln_doubles(count);
    assert_true(drawn && found && column);
    for (int64_t i = 0; i < elements * count; i++)
        drawn->draws[i] = draw_of(i % elements, i / elements);
    assert_ok(kiln_drawn_summaries(&drawn->site, 1, elements - 1, found + 1));
    for (int64_t e = elements - 1; e > 0; e -= every) {
        for (int64_t i = 0; i < count; i++) column[i] = draw_of(e, i);
        gsl_sort(column, 1, (size_t)count);
        const double quantiles[] = {found[e].q05, found[e].q50, found[e].q95};
        for (int q = 0; q < 3; q++) {
            double share = (double[]){0.05, 0.5, 0.95}[q];
            assert_close(quantiles[q],
                         gsl_stats_quantile_from_sorted_data(column, 1, (size_t)count, share),
                         1e-320, 1e-15);
        }
        assert_close(found[e].mean, gsl_stats_mean(column, 1, (size_t)count),
                     1e-13 * (column[count - 1] - column[0]) + 1e-318, 1e-14);
    }
    free(column);
    free(found);
    kiln_draws_destroy(draws);
}

static void quantiles_are_those_of_the_sorted_draws(void **state) {
    (void)state;
    for (int64_t count = 1; count < 700; count += 1 + count / 8) check(71, count, 1);
}

/* Enough numbers to be shared among workers. */
static void a_large_site_is_summarised_on_several_threads(void **state) {
    (void)state;
    check(4201, 500, 13);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_are_those_of_the_sorted_draws),
        cmocka_unit_test(a_large_site_is_summarised_on_several_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
