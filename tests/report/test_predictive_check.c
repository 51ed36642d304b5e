/* The report's predictive check passes a true model and marks a false one, with censoring and with
 * more rows than it replicates. */
#include "tests/support/files.h"

#include <gsl/gsl_randist.h>
#include <gsl/gsl_statistics_double.h>
#include <kiln/kiln.h>
#include <math.h>
#include <stdlib.h>

enum { FEW = 800, MANY = 60000 };

/* The model's latent is its factor, which this guide all but fixes. */
static void pinned(void *factor) {
    kiln_sample("factor", kiln_normal(kiln_param("at", *(double *)factor), 1e-6));
}

static void write_report(kiln_model model, const kiln_data *data, double factor) {
    kiln_svi *fit =
        kiln_svi_create(.model = model, .guide = pinned, .context = &factor, .data = data,
                        .device = "reference", .rate = 0.1, .plain_start = true);
    kiln_draws *draws = fit ? kiln_svi_draws(fit, 50) : NULL;
    assert_ok(draws ? kiln_report_write("report.html", .draws = draws, .fit = fit) : KILN_FAILED);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

typedef struct table_row {
    double seen, low, high;
    bool marked;
} table_row;

static table_row row_of(const char *statistic) {
    char start[32], *rest = NULL;
    snprintf(start, sizeof start, "<tr><td>%s</td><td", statistic);
    const char *at = strstr(files_read("report.html"), start);
    assert_non_null(at);
    at += strlen(start);
    table_row row = {.marked = *at != '>', .seen = strtod(strchr(at, '>') + 1, &rest)};
    row.low = strtod(rest + strlen("</td><td>"), &rest);
    row.high = strtod(rest + strlen(" to "), NULL);
    return row;
}

/* The band is 3.3 standard errors wide, so this allows 3.3 of them from its middle. */
static void assert_fits(const char *statistic) {
    table_row row = row_of(statistic);
    assert_false(row.marked);
    assert_close(row.seen, (row.low + row.high) / 2, row.high - row.low, 0);
}

static kiln_data *table_of(const double *x, const double *y, int64_t rows) {
    kiln_data *data = kiln_data_create();
    assert_ok(kiln_data_add(data, "x", KILN_F64, x, rows));
    assert_ok(kiln_data_add(data, "y", KILN_F64, y, rows));
    return data;
}

/* ---- Censoring. x is 1 for a row whose value was seen. ---- */

static void survival(void *context) {
    (void)context;
    kiln_tensor factor = kiln_sample("factor", kiln_normal(1, 1)), y = kiln_input("y");
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor until = kiln_where(kiln_input("x"), INFINITY, y);
        kiln_observe("y", kiln_censored(kiln_weibull(factor, 1.5), -INFINITY, until), y);
    }
}

static void detection(void *context) {
    (void)context;
    kiln_tensor factor = kiln_sample("factor", kiln_normal(1, 1)), y = kiln_input("y");
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor limit = kiln_where(kiln_input("x"), -INFINITY, y);
        kiln_observe("y", kiln_censored(kiln_normal(factor, 1), limit, INFINITY), y);
    }
}

static void replicates_are_censored_as_the_data_was(void **state) {
    (void)state;
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int left = 0; left < 2; left++) {
        double seen[FEW], y[FEW];
        for (int i = 0; i < FEW; i++) {
            double value = left ? 1 + gsl_ran_ugaussian(random) : gsl_ran_weibull(random, 1, 1.5);
            double bound = left ? 0.5 * (1 + i % 2) : gsl_ran_flat(random, 0, 2);
            seen[i] = left ? value > bound : value < bound;
            y[i] = seen[i] != 0 ? value : bound;
        }
        kiln_data *data = table_of(seen, y, FEW);
        write_report(left ? detection : survival, data, 1);
        assert_fits("mean");
        assert_fits("sd");
        assert_false(row_of("least").marked || row_of("largest").marked);
        write_report(left ? detection : survival, data, 0.6);
        assert_true(row_of("mean").marked);
        kiln_data_destroy(data);
    }
    gsl_rng_free(random);
}

/* ---- Many rows ---- */

static void regression(void *context) {
    (void)context;
    kiln_tensor factor = kiln_sample("factor", kiln_normal(1, 1));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(kiln_input("x"), factor), kiln_input("y"));
    }
}

/* One row in 3,000 is far out, so a sample seldom has one: first by chance, then as x predicts. */
static void statistics_are_of_all_the_rows(void **state) {
    (void)state;
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    static double x[MANY], y[MANY];
    for (int predicted = 0; predicted < 2; predicted++) {
        for (int i = 0; i < MANY; i++) {
            double far = i % 3000 == 7 ? 30 : 0;
            x[i] = predicted ? far : 0;
            y[i] = far + gsl_ran_ugaussian(random);
        }
        kiln_data *data = table_of(x, y, MANY);
        double sd = gsl_stats_sd(y, 1, MANY);
        write_report(regression, data, predicted ? 1 : sd);
        table_row row = row_of("sd");
        assert_close(row.seen, sd, 0.006, 0);
        assert_true(!row.marked && row.low <= row.seen && row.seen <= row.high);
        assert_fits("mean");
        assert_contains(files_read("report.html"), "largest <small>in the sample");
        write_report(regression, data, 1.5);
        assert_true(row_of("sd").marked);
        kiln_data_destroy(data);
    }
    gsl_rng_free(random);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(replicates_are_censored_as_the_data_was),
                                       cmocka_unit_test(statistics_are_of_all_the_rows)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
