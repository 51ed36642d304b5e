/* Each family of kiln-regression recovers the line that made its outcome, whatever the columns are
 * called. */
#include "tests/support/files.h"

#include <gsl/gsl_randist.h>
#include <math.h>
#include <stdio.h>

#define REGRESSION KILN_TEST_BINARY_DIR "/examples/kiln-regression"

enum { ROWS = 400, TRIALS = 6 };
static const double intercept = 0.3, slope = 0.5;

/* The outcomes bear the names of the program's own sites. */
static void write_table(void) {
    gsl_rng *r = gsl_rng_alloc(gsl_rng_mt19937);
    FILE *file = fopen("t.csv", "w");
    assert_true(r && file);
    fputs("x,b,nu,sigma,shape,intercept,counts,vote,k,share,cutpoints\n", file);
    for (int i = 0; i < ROWS; i++) {
        double x = gsl_ran_gaussian(r, 1), eta = intercept + slope * x, p = 1 / (1 + exp(-eta));
        fprintf(file, "%g,%g,", x, eta + gsl_ran_gaussian(r, 0.7));
        fprintf(file, "%g,", eta + 0.7 * gsl_ran_tdist(r, 4));
        fprintf(file, "%g,", gsl_ran_lognormal(r, eta, 0.7));
        fprintf(file, "%g,", gsl_ran_gamma(r, 3, exp(eta) / 3));
        fprintf(file, "%u,", gsl_ran_poisson(r, exp(eta)));
        fprintf(file, "%u,", gsl_ran_negative_binomial(r, 2 / (2 + exp(eta)), 2));
        fprintf(file, "%u,", gsl_ran_bernoulli(r, p));
        fprintf(file, "%u,", gsl_ran_binomial(r, p, TRIALS));
        fprintf(file, "%.12g,", gsl_ran_beta(r, 9 * p, 9 * (1 - p)));
        double mood = slope * x + gsl_ran_logistic(r, 1);
        fprintf(file, "%d\n", (mood > -1) + (mood > 0.5));
    }
    fclose(file);
    gsl_rng_free(r);
}

static void assert_recovered(const char *name, double truth, double most_sd) {
    double sd = files_summary("fit/summary.csv", name, "sd");
    assert_true(sd < most_sd);
    assert_close(files_summary("fit/summary.csv", name, "mean"), truth, 3.5 * sd, 0);
}

static void every_family_recovers_its_line(void **state) {
    (void)state;
    if (!files_exist(REGRESSION)) skip();
    static const struct {
        const char *outcome, *family, *slope, *intercept, *other;
        double value;
    } cases[] = {{"b", "gaussian", "b_[x]", "intercept", "sigma", 0.7},
                 {"nu", "student", "b[x]", "intercept", "sigma", 0.7},
                 {"sigma", "lognormal", "b[x]", "intercept", "sigma_", 0.7},
                 {"shape", "gamma", "b[x]", "intercept", "shape_", 3},
                 {"intercept", "poisson", "b[x]", "intercept_", NULL, 0},
                 {"counts", "negbinomial", "b[x]", "intercept", "shape", 2},
                 {"vote", "bernoulli", "b[x]", "intercept", NULL, 0},
                 {"cbind(k,6-k)", "binomial", "b[x]", "intercept", NULL, 0},
                 {"share", "beta", "b[x]", "intercept", "shape", 9},
                 {"factor(cutpoints)", "ordinal", "b[x]", NULL, "cutpoints_[0]", -1}};
    write_table();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char arguments[256];
        snprintf(arguments, sizeof arguments,
                 "svi %s~x --family %s --data t.csv --out fit --device reference --workers 1 "
                 "--guide laplace --draws 400",
                 cases[i].outcome, cases[i].family);
        assert_exits(files_run(REGRESSION, arguments), 0);
        assert_recovered(cases[i].slope, slope, 0.15);
        if (cases[i].intercept) assert_recovered(cases[i].intercept, intercept, 0.15);
        if (cases[i].other)
            assert_recovered(cases[i].other, cases[i].value, fabs(cases[i].value) / 3);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_family_recovers_its_line)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
