/* Comparing models by their folders' loo.csv. tests/clients/ holds the same to ArviZ. */
#include "tests/cli/one_mean.h"

#include "inference/predict/stacking.h"

#include <stdlib.h>
#include <sys/stat.h>

static void write_scores(const char *folder, const char *text) {
    char path[64];
    mkdir(folder, 0777);
    snprintf(path, sizeof path, "%s/loo.csv", folder);
    files_write(path, text);
}

#define OLD_HEADER "name,elpd_loo,p_loo,pareto_k\n"
#define HEADER "name,elpd_loo,p_loo,pareto_k,observed\n"

static void differences_come_from_the_pairs_of_rows(void **state) {
    (void)state;
    write_scores("worse", HEADER "y[0],-2,0.5,0.1,1\ny[1],-5,0.25,0.9,2\ny[2],-2,0,0.1,3\n");
    write_scores("better", HEADER "z[0],-1,0,0.1,1\nz[1],-1,0,0.1,2\nz[2],-1,0,0.1,3.0000001\n");
    kiln_values *table = kiln_compare((const char *[]){"worse", "better"}, 2);
    assert_non_null(table);
    static const char *const names[] = {"rank",      "elpd_loo", "se",    "p_loo",
                                        "elpd_diff", "dse",      "weight"};
    const double expected[2][7] = {{1, -9, sqrt(6), 0.75, 6, sqrt(6), 0}, {0, -3, 0, 0, 0, 0, 1}};
    for (int i = 0; i < 14; i++)
        assert_close(kiln_values_find(table, names[i % 7])->elements[i / 7], expected[i / 7][i % 7],
                     1e-8, 0);
    assert_contains(kiln_values_warning(table, 0), "1 of the 3 observations in worse");
    assert_null(kiln_values_warning(table, 1));
    kiln_values_destroy(table);

    const files_outcome *ran = run("compare worse better");
    assert_exits(ran, 0);
    assert_contains(ran->out, "1.000  better\n      -9.00        2.45        0.75        6.00");
}

static void stacking_finds_the_best_mixture(void **state) {
    (void)state;
    /* Where each row rules out all models but one, the weights are the shares of the rows. */
    const double no = -INFINITY, a[] = {-900, -1, -2, no, no}, b[] = {no, no, no, 700, no};
    double weights[3];
    assert_ok(kiln_stacking_weights((const double *[]){a, b, a}, 3, 5, weights));
    for (int i = 0; i < 3; i++) assert_close(weights[i], i == 1 ? 0.25 : 0.375, 1e-5, 0);

    /* log(1 + 3w) + log(3 - 2w) is largest at 7/12. */
    const double c[] = {log(4), 0}, d[] = {0, log(3)};
    assert_ok(kiln_stacking_weights((const double *[]){c, d}, 2, 2, weights));
    assert_close(weights[0], 7.0 / 12, 1e-7, 0);
}

static void fits_of_other_observations_are_refused(void **state) {
    (void)state;
    write_tables();
    assert_exits(run("svi --data one.csv --steps 5 --draws 100 --out one"), 0);
    assert_exits(run("svi --data six.csv --steps 5 --draws 100 --out six"), 0);
    assert_refused("compare one six", "there is no one/loo.csv; write it with loo --fit one");
    assert_exits(run("loo --data one.csv --fit one --out one"), 0);
    assert_exits(run("loo --data six.csv --fit six --out six"), 0);
    assert_exits(run("compare one one"), 0);
    assert_refused("compare one six", "y[0] is 0 in one, and y[0] is 5 in the other");
    write_scores("short", HEADER "y[0],-1,0,0,0\n");
    assert_refused("compare one one short", "one has 4 and the other 1");
    write_scores("broken", HEADER "y[0],nan,0,0,0\n");
    assert_refused("compare short broken", "line 2, column 'elpd_loo' is not a log density");
    assert_exits(run("compare one"), 2);
}

static void scores_of_the_first_release_are_matched_by_name(void **state) {
    (void)state;
    write_scores("old", OLD_HEADER "y[0],-1,0,0\ny[2],-2,0,0\n");
    write_scores("new", HEADER "y[0],-1,0,0,7\ny[2],-3,0,0,8\n");
    write_scores("other", OLD_HEADER "y[0],-1,0,0\ny[1],-2,0,0\n");
    const files_outcome *ran = run("compare old new");
    assert_exits(ran, 0);
    assert_contains(ran->err, "by their names alone");
    assert_refused("compare old other", "one has y[2] where the other has y[1]");
}

int main(int argc, char **argv) {
    if (argc > 1) return kiln_main(argc, argv, .model = one_mean);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(differences_come_from_the_pairs_of_rows),
        cmocka_unit_test(stacking_finds_the_best_mixture),
        cmocka_unit_test(fits_of_other_observations_are_refused),
        cmocka_unit_test(scores_of_the_first_release_are_matched_by_name),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
