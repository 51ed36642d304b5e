/* Design matrices against R's, on the fit's rows and on new ones, and formulas that are refused. */
#include "tests/ppl/tracing.h"
#include "tests/support/files.h"

#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

#define HERE KILN_TEST_SOURCE_DIR "/tests/formulas/"

enum { OLD_ROWS = 12, NEW_ROWS = 3, MOST_COLUMNS = 16 };

typedef struct expected {
    char formula[128], names[MOST_COLUMNS][128];
    double values[MOST_COLUMNS][OLD_ROWS + NEW_ROWS];
    int columns;
} expected;

static void designed(void *formula) {
    kiln_tensor x = kiln_deterministic("x", kiln_design("terms", formula)), b = {0};
    KILN_PLATE("terms", kiln_size(x, 1)) b = kiln_sample("b", kiln_normal(0, 1));
    kiln_deterministic("product", kiln_design_product("terms", b));
}

static void assert_matches(const kiln_draws *draws, const expected *r, int first, int rows) {
    const kiln_drawn_site *x = kiln_draws_find(draws, "x"), *b = kiln_draws_find(draws, "b");
    if (!x || b->element_count != r->columns) fail_msg("%s: %s", r->formula, kiln_error());
    assert_int_equal(x->element_count, rows * r->columns);
    for (int row = 0; row < rows; row++) {
        double product = 0, size = 1;
        for (int j = 0; j < r->columns; j++) {
            char name[160], wanted[160];
            kiln_drawn_name(b, j, name, sizeof name);
            snprintf(wanted, sizeof wanted, "b[%s]", r->names[j]);
            assert_string_equal(name, wanted);
            double value = r->values[j][first + row];
            assert_close(x->draws[row * r->columns + j], value, 1e-12, 1e-9);
            product += value * b->draws[j], size += fabs(value * b->draws[j]);
        }
        assert_close(kiln_draws_find(draws, "product")->draws[row], product, 1e-9 * size, 0);
    }
}

static kiln_draws *fitted(const char *formula, const kiln_data *data) {
    kiln_svi *fit = kiln_svi_create(.model = designed, .context = (void *)formula, .data = data,
                                    .device = "reference", .precision = 64, .rate = 0.01,
                                    .auto_guide = "normal", .plain_start = true);
    kiln_draws *draws = fit ? kiln_svi_draws(fit, 1) : NULL;
    if (!draws) fail_msg("%s: %s", formula, kiln_error());
    kiln_svi_destroy(fit);
    return draws;
}

static kiln_draws *predicted(const char *formula, const kiln_data *data, const kiln_draws *fit) {
    return kiln_predict(.model = designed, .context = (void *)formula, .data = data,
                        .posterior = fit, .device = "reference", .draws = 1);
}

static void check(const expected *r, const kiln_data *old, const kiln_data *later) {
    kiln_draws *fit = fitted(r->formula, old);
    assert_matches(fit, r, 0, OLD_ROWS);
    kiln_draws *prediction = predicted(r->formula, later, fit);
    if (!prediction) fail_msg("%s: %s", r->formula, kiln_error());
    assert_matches(prediction, r, OLD_ROWS, NEW_ROWS);
    kiln_draws_destroy(prediction);
    kiln_draws_destroy(fit);
}

/* tools/make_design_tables.R writes the file: each formula, and then a line for each column. */
TEST(matrices_and_names_are_those_of_r) {
    kiln_data *old = kiln_data_read(HERE "plots.csv"),
              *later = kiln_data_read(HERE "new_plots.csv");
    char *text = strdup(files_read(HERE "design_matrices.txt")), *rest = text;
    int formulas = 0;
    expected r = {0};
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *numbers = strchr(line, '\t');
        if (!numbers) {
            if (r.columns) check(&r, old, later), formulas++;
            r.columns = 0;
            snprintf(r.formula, sizeof r.formula, "%s", line);
            continue;
        }
        assert_true(r.columns < MOST_COLUMNS);
        snprintf(r.names[r.columns], sizeof *r.names, "%.*s", (int)(numbers - line), line);
        for (int i = 0; i < OLD_ROWS + NEW_ROWS; i++)
            r.values[r.columns][i] = strtod(numbers, &numbers);
        r.columns++;
    }
    assert_int_equal(formulas, 49);
    free(text);
    kiln_data_destroy(old);
    kiln_data_destroy(later);
}

TEST(a_fourier_basis_has_sines_and_cosines) {
    kiln_data *data = files_read_data("hours.csv", "hour\n0\n2\n17.5\n");
    expected r = {"0 + fourier(hour, 24, 2)", .columns = 4};
    for (int j = 0; j < 4; j++) {
        int harmonic = j / 2 + 1;
        snprintf(r.names[j], sizeof *r.names, "fourier(hour, 24, 2)%s%d", j % 2 ? "cos" : "sin",
                 harmonic);
        for (int i = 0; i < 3; i++)
            r.values[j][i] =
                (j % 2 ? cos : sin)(files_numbers(data, "hour")[i] * harmonic * M_PI / 12);
    }
    kiln_draws *fit = fitted(r.formula, data);
    assert_matches(fit, &r, 0, 3);
    kiln_draws_destroy(fit);
    kiln_data_destroy(data);
}

TEST(prediction_refuses_other_columns_than_the_fit_had) {
    kiln_data *old = files_read_data("old.csv", "g,x,z\na,1,4\nb,2,3\n");
    kiln_data *later = files_read_data("new.csv", "g,x,z\na,1,4\nc,2,3\n");
    kiln_draws *fit = fitted("g + x + z", old);
    assert_null(predicted("g + x + z", later, fit));
    assert_error_contains("'g' has the label 'c', for which the fit has no coefficient");
    assert_null(predicted("g + z + x", old, fit));
    assert_error_contains("the columns of 'terms' are not those");
    kiln_draws_destroy(fit);
    kiln_data_destroy(old);
    kiln_data_destroy(later);
}

static void assert_refused(const kiln_data *data, const char *formula, const char *message) {
    assert_null(kiln_trace_create(.model = designed, .context = (void *)formula, .data = data));
    assert_error_contains(message);
}

TEST(errors_point_at_their_place) {
    kiln_data *data =
        files_read_data("few.csv", "g,größe,x,typo,one\na,1,1,1,k\nb,2,5,2,k\nb,3,6,3x,k\n");
    static const char *const cases[][3] = {
        {"größe + * x", "expected a column", "\n    größe + * x\n            ^"},
        {"x + (g", "never closed", "\n    x + (g\n        ^"},
        {"x + g)", "closes nothing", "\n         ^"},
        {"x + gg", "'gg'", "\n        ^"},
        {"g + typo", "line 4", "\n        ^"},
        {"x + lg(x)", "lg() is no function", "\n        ^"},
        {"x + 2", "only 0 and 1", "\n        ^"},
        {"bs(x, fd = 3)", "no further argument 'fd'", "\n               ^"},
        {"bs(x, 2)", "from 3 to 200", "\n          ^"},
        {"bs(0 * x)", "two different values", "\n    ^"},
        {"relevel(g, 'c')", "'g' has no label 'c'", "\n               ^"},
        {"x + one", "needs two levels", "\n        ^"},
        {"x + (1 | g)", "kiln_predictor takes it", "\n           ^"},
        {"y ~ x ~ g", "only one '~'", "\n          ^"},
        {"x - x - 1", "no term is left", "^"}};
    for (int i = 0; i < COUNT(cases); i++) {
        assert_refused(data, cases[i][0], cases[i][1]);
        assert_error_contains(cases[i][2]);
    }
    kiln_data_destroy(data);
}

TEST(formulas_past_the_limits_are_refused) {
    kiln_data *data = files_read_data("x.csv", "x\n1\n2\n4\n");
    char text[4200] = "";
    memset(text, '(', 40);
    assert_refused(data, text, "nested over 32 deep");
    memset(text, 'x', 4097);
    assert_refused(data, text, "at most 4096 bytes");
    for (int i = 0, used = 0; i < 65; i++) used += snprintf(text + used, 16, "+x%d", i);
    assert_refused(data, text, "over 64 variables");
    assert_refused(data, "a*b*c*d*e*f*g*h*i", "over 256 terms");
    assert_refused(data, "fourier(x,1,99):fourier(x,2,99):fourier(x,3,99)", "1,000,000 columns");
    for (int i = 0; i < 4096; i++) text[i] = i % 2 ? 'x' : '+'; /* the longest sum */
    text[4096] = '\0';
    kiln_trace *trace = kiln_trace_create(.model = designed, .context = text, .data = data);
    assert_shape(site_of(trace, "x"), "(3, 2)");
    kiln_trace_destroy(trace);
    kiln_data_destroy(data);
}

MODEL(many_operands) {
    kiln_tensor x = kiln_vector(1, 2);
    kiln_deterministic("sum", kiln_add(x, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17,
                                       18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, x));
    kiln_deterministic("nine", kiln_mul(1, 2, 3, 4, 5, 6, 7, 8, 0.5));
    kiln_deterministic("sixteen", kiln_mul(2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3));
}

TEST(sums_and_products_take_32_operands) {
    kiln_trace *trace = traced(many_operands, NULL);
    double sum[2];
    assert_ok(kiln_trace_values(trace, "sum", sum, 2));
    assert_close(sum[1], 499, 0, 0);
    assert_close(value_of(trace, "nine"), 20160, 0, 0);
    assert_close(value_of(trace, "sixteen"), 98304, 0, 0);
    kiln_trace_destroy(trace);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matrices_and_names_are_those_of_r),
        cmocka_unit_test(a_fourier_basis_has_sines_and_cosines),
        cmocka_unit_test(prediction_refuses_other_columns_than_the_fit_had),
        cmocka_unit_test(errors_point_at_their_place),
        cmocka_unit_test(formulas_past_the_limits_are_refused),
        cmocka_unit_test(sums_and_products_take_32_operands)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
