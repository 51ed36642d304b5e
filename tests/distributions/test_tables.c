/* Log densities, their gradients, tails and quantiles against tables of exact values: those of
 * tools/make_density_tables.py, or the folder that KILN_DENSITIES names. An error is
 * |got - want| / max(1, |want|). KILN_TEST_VERBOSE prints the rows that miss. */
#include "tests/distributions/catalogue.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 256, MOST_COLUMNS = 16, MOST_RESULTS = LONGEST_SET + 2 };

typedef struct table {
    int rows, columns;
    char names[MOST_COLUMNS][32];
    double cells[MOST_COLUMNS][MOST_ROWS];
    bool hard[MOST_ROWS];
} table;

static table tables[ENTRIES];

static void read_table(FILE *file, table *t) {
    char line[1024], *rest = NULL;
    assert_non_null(fgets(line, sizeof line, file));
    for (char *name = strtok_r(line, ",\r\n", &rest); name; name = strtok_r(NULL, ",\r\n", &rest)) {
        assert_true(t->columns < MOST_COLUMNS);
        snprintf(t->names[t->columns++], sizeof t->names[0], "%s", name);
    }
    for (; fgets(line, sizeof line, file); t->rows++) {
        assert_true(t->rows < MOST_ROWS);
        rest = line;
        for (int i = 0; i + 1 < t->columns; i++) {
            t->cells[i][t->rows] = strtod(rest, &rest);
            assert_int_equal(*rest++, ',');
        }
        t->hard[t->rows] = strncmp(rest, "hard", 4) == 0;
    }
}

static int read_tables(void **state) {
    (void)state;
    const char *other = getenv("KILN_DENSITIES");
    int found = 0;
    for (int i = 0; i < ENTRIES; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s.csv",
                 other ? other : KILN_TEST_SOURCE_DIR "/tests/distributions/tables",
                 catalogue[i].name);
        FILE *file = fopen(path, "r");
        if (!file) continue;
        read_table(file, &tables[i]);
        fclose(file);
        found++;
    }
    print_message("%d tables\n", found);
    return other ? found == 0 : found != ENTRIES;
}

static const double *column(const table *t, const char *prefix, const char *name) {
    for (int i = 0; i < t->columns; i++)
        if (strncmp(t->names[i], prefix, strlen(prefix)) == 0 &&
            strcmp(t->names[i] + strlen(prefix), name) == 0)
            return t->cells[i];
    return NULL;
}

/* The arguments and then the value, which is data if `observed`, as it is for a likelihood. */
static kiln_distribution inputs_of(int which, bool observed, kiln_tensor *inputs) {
    const entry *of = &catalogue[which];
    const table *t = &tables[which];
    for (int i = 0; i <= of->argument_count; i++)
        inputs[i] = observed && i == of->argument_count
                        ? kiln_array(of->name, (kiln_source){t->cells[i], KILN_F64, NULL},
                                     (kiln_shape){1, {t->rows}})
                        : variable_of(of->name, i, t->rows, t->cells[i]);
    return of->make(inputs);
}

static double error_of(double got, double want) {
    if (got == want) return 0;
    double error = fabs(got - want) / fmax(1, fabs(want));
    return isnan(error) ? INFINITY : error;
}

/* ---- Log densities and gradients ---- */

typedef struct results {
    kiln_tensor tensors[MOST_RESULTS]; /* the log density, and then its gradients */
    const double *wanted[MOST_RESULTS];
    int count;
} results;

static results results_of(int which, bool observed) {
    const table *t = &tables[which];
    int arguments = catalogue[which].argument_count;
    kiln_tensor inputs[LONGEST_SET + 1];
    kiln_distribution distribution = inputs_of(which, observed, inputs);
    results r = {{kiln_log_prob(distribution, inputs[arguments])}, {column(t, "", "log_prob")}, 1};
    for (int i = 0; i < arguments + !observed; i++)
        if ((r.wanted[r.count] = column(t, "d_", t->names[i])))
            r.tensors[r.count++] = kiln_grad(kiln_total(r.tensors[0]), inputs[i]);
    return r;
}

typedef struct tally {
    const char *what;
    double tolerance, least_share;
    int rows, passed;
    double worst;
} tally;

static void count_row(tally *t, double error, const char *name, int row) {
    t->rows++;
    t->passed += error <= t->tolerance;
    t->worst = fmax(t->worst, error);
    if (error > t->tolerance && (t->least_share == 1 || getenv("KILN_TEST_VERBOSE")))
        print_message("%s, line %d, %s: off by %.2g\n", name, row + 2, t->what, error);
}

/* A row's gradient is as good as its worst derivative. */
static void count_table(kiln_program *program, int which, const results *r, tally tallies[2][2]) {
    const table *t = &tables[which];
    double errors[2][MOST_ROWS] = {{0}}, got[MOST_ROWS];
    for (int i = 0; i < r->count; i++) {
        assert_ok(kiln_program_read(program, r->tensors[i], got));
        for (int row = 0; row < t->rows; row++)
            if (!isnan(r->wanted[i][row]))
                errors[i > 0][row] =
                    fmax(errors[i > 0][row], error_of(got[row], r->wanted[i][row]));
    }
    for (int row = 0; row < t->rows; row++)
        for (int kind = 0; kind < (r->count > 1 ? 2 : 1); kind++)
            count_row(&tallies[kind][t->hard[row]], errors[kind][row], catalogue[which].name, row);
}

static void compare(const kiln_test_device *on, int precision, bool observed) {
    bool narrow = precision == 32;
    tally tallies[2][2] = {
        {{.what = "ordinary log densities", narrow ? 1e-5 : 1e-10, 1},
         {.what = "hard log densities", narrow ? 1e-4 : 1e-10, narrow ? 0.95 : 1}},
        {{.what = "ordinary gradients", narrow ? 1e-4 : 1e-8, 1},
         {.what = "hard gradients", narrow ? 1e-3 : 1e-6, narrow ? 0.9 : 0.99}}};
    open_graph();
    results all[ENTRIES];
    kiln_tensor outputs[ENTRIES * MOST_RESULTS];
    int count = 0;
    for (int i = 0; i < ENTRIES; i++) {
        if (!tables[i].rows) continue;
        all[i] = results_of(i, observed);
        for (int k = 0; k < all[i].count; k++) outputs[count++] = all[i].tensors[k];
    }
    kiln_program *program = run_once(on, precision, count, outputs);
    for (int i = 0; i < ENTRIES; i++)
        if (tables[i].rows) count_table(program, i, &all[i], tallies);
    kiln_program_destroy(program);
    close_graph();
    bool met = true;
    for (int i = 0; i < 4; i++) {
        const tally *t = &tallies[i / 2][i % 2];
        print_message("float%d, %s: %d of %d within %g; the worst is %.2g\n", precision, t->what,
                      t->passed, t->rows, t->tolerance, t->worst);
        met &= t->passed >= t->least_share * t->rows;
    }
    assert_true(met);
}

TEST(float64_matches) { compare(kiln_test_device_of(state), 64, false); }
TEST(float32_matches) { compare(kiln_test_device_of(state), 32, false); }

/* Data takes other paths through some formulas. Compiling those too is left to a run by hand. */
TEST(observed_values_match) {
    const kiln_test_device *on = kiln_test_device_of(state);
    if (on->device.backend == KILN_CPU && !getenv("KILN_DENSITIES")) skip();
    compare(on, on->device.backend == KILN_REFERENCE ? 64 : 32, true);
}

/* ---- Second derivatives, tails and quantiles ---- */

static int misses_of(const char *what, int which, const double *got, const double *want,
                     double tolerance) {
    int misses = 0;
    for (int row = 0; row < tables[which].rows; row++) {
        if (isnan(want[row]) || error_of(got[row], want[row]) <= tolerance) continue;
        print_error("%s, line %d, %s: %.17g, not %.17g\n", catalogue[which].name, row + 2, what,
                    got[row], want[row]);
        misses++;
    }
    return misses;
}

static bool has_tails(int which) { return column(&tables[which], "", "log_cdf") != NULL; }

static void compare_tails(const kiln_test_device *on, int precision, double tolerance) {
    if (!has_tails(0)) skip();
    open_graph();
    kiln_tensor outputs[2 * ENTRIES], inputs[LONGEST_SET + 1];
    int count = 0, misses = 0;
    for (int i = 0; i < ENTRIES; i++) {
        if (!has_tails(i)) continue;
        kiln_distribution distribution = inputs_of(i, false, inputs);
        outputs[count++] = kiln_log_cdf(distribution, inputs[catalogue[i].argument_count]);
        outputs[count++] = kiln_log_survival(distribution, inputs[catalogue[i].argument_count]);
    }
    kiln_program *program = run_once(on, precision, count, outputs);
    count = 0;
    for (int i = 0; i < 2 * ENTRIES; i++) {
        if (!has_tails(i / 2)) continue;
        const char *name = i % 2 ? "log_survival" : "log_cdf";
        double got[MOST_ROWS];
        assert_ok(kiln_program_read(program, outputs[count++], got));
        misses += misses_of(name, i / 2, got, column(&tables[i / 2], "", name), tolerance);
    }
    kiln_program_destroy(program);
    close_graph();
    assert_int_equal(misses, 0);
}

TEST(tails_match) {
    const kiln_test_device *on = kiln_test_device_of(state);
    bool reference = on->device.backend == KILN_REFERENCE;
    compare_tails(on, reference ? 64 : 32, reference ? 1e-9 : 1e-4);
}

/* The gradient of t in each real input, at the ordinary rows, against central differences. */
static int misses_of_gradient(const char *what, int which, kiln_tensor t,
                              const kiln_tensor *inputs) {
    const table *of = &tables[which];
    const double h = 1e-6;
    int misses = 0;
    for (int k = 0; k <= catalogue[which].argument_count; k++) {
        if (!column(of, "d_", of->names[k])) continue;
        double got[MOST_ROWS], want[MOST_ROWS], moved[MOST_ROWS], sides[2][MOST_ROWS];
        evaluate(kiln_grad(kiln_total(t), inputs[k]), (kiln_point){0}, got);
        for (int side = 0; side < 2; side++) {
            for (int row = 0; row < of->rows; row++)
                moved[row] = of->cells[k][row] + (side ? h : -h);
            kiln_binding binding = {inputs[k], moved};
            evaluate(t, (kiln_point){.bindings = &binding, .binding_count = 1}, sides[side]);
        }
        for (int row = 0; row < of->rows; row++)
            want[row] = of->hard[row] ? NAN : (sides[1][row] - sides[0][row]) / (2 * h);
        misses += misses_of(what, which, got, want, 1e-5);
    }
    return misses;
}

/* Many densities state their gradients, which must then have the right ones of their own. */
TEST(all_is_differentiable) {
    int misses = 0;
    for (int i = 0; i < ENTRIES; i++) {
        if (!tables[i].rows) continue;
        open_graph();
        kiln_tensor in[LONGEST_SET + 1];
        kiln_distribution distribution = inputs_of(i, false, in);
        kiln_tensor x = in[catalogue[i].argument_count];
        results r = results_of(i, false);
        for (int k = 1; k < r.count; k++)
            misses += misses_of_gradient("second derivative", i, r.tensors[k], in);
        /* Its tails are sums, too long for the hard rows; test_integrals.c has their slope. */
        bool summed = strcmp(catalogue[i].name, "BetaBinomial") == 0;
        if (kiln_dist_has_cdf(distribution.density) && !summed) {
            misses += misses_of_gradient("log_cdf's slope", i, kiln_log_cdf(distribution, x), in);
            misses += misses_of_gradient("log_survival's slope", i,
                                         kiln_log_survival(distribution, x), in);
        }
        if (kiln_dist_has_icdf(distribution.density) && !is_discrete(distribution))
            misses += misses_of_gradient("quantile's slope", i, kiln_icdf(distribution, 0.3), in);
        close_graph();
    }
    assert_int_equal(misses, 0);
}

/* Only where the probability tells the value: not within 1e-4 of 1, where it underflows, or where
 * a count adds next to nothing to it. */
TEST(quantiles_invert_the_tables) {
    int misses = 0;
    for (int i = 0; i < ENTRIES; i++) {
        if (!has_tails(i)) continue;
        const table *t = &tables[i];
        open_graph();
        kiln_tensor inputs[LONGEST_SET + 1];
        kiln_distribution distribution = inputs_of(i, false, inputs);
        const double *log_cdf = column(t, "", "log_cdf"), *x = column(t, "", "x");
        double p[MOST_ROWS], got[MOST_ROWS], want[MOST_ROWS];
        for (int row = 0; row < t->rows; row++)
            p[row] = exp(log_cdf[row] * (is_discrete(distribution) ? 1 + 1e-9 : 1));
        evaluate(kiln_icdf(distribution, variable_of("p", 0, t->rows, p)), (kiln_point){0}, got);
        for (int row = 0; row < t->rows; row++) {
            double unit = x[row] == 0 || is_discrete(distribution) ? 1 : fabs(x[row]);
            got[row] = (got[row] - x[row]) / unit;
            bool flat =
                is_discrete(distribution) && column(t, "", "log_prob")[row] < log_cdf[row] - 14;
            want[row] = log_cdf[row] < -1e-4 && log_cdf[row] > -700 && !flat ? 0 : NAN;
        }
        misses += misses_of("quantile's error", i, got, want, 1e-7);
        close_graph();
    }
    assert_int_equal(misses, 0);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(float64_matches),
        KILN_TEST_ON_COMPILED_DEVICES(float32_matches),
        KILN_TEST_ON_EACH_DEVICE(observed_values_match),
        KILN_TEST_ON_EACH_DEVICE(tails_match),
        cmocka_unit_test(all_is_differentiable),
        cmocka_unit_test(quantiles_invert_the_tables),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, read_tables, NULL);
}
