/* The hmc command, and svi's --refine. Given arguments, this program hands them to kiln_main. */
#include "tests/cli/one_mean.h"

#include <math.h>
#include <string.h>

#define SHORT "--data one.csv --chains 4 --warmup 60 "

static int set_up(void **state) {
    int status = files_enter_folder(state);
    write_tables();
    return status;
}

static void assert_exact(const char *summary) {
    assert_close(files_summary(summary, "m", "mean"), 400.0 / 401,
                 4 * files_summary(summary, "m", "mcse_mean"), 0);
    assert_close(files_summary(summary, "m", "sd"), sqrt(100.0 / 401), 0,
                 4 / sqrt(2 * files_summary(summary, "m", "ess_tail")));
    assert_close(files_summary(summary, "m", "r_hat_nested"), 1, 0.02, 0);
}

static void writes_chains_that_predict_and_loo_accept(void **state) {
    (void)state;
    assert_exits(run("svi --data one.csv --steps 3 --draws 10 --out rough"), 0);
    const files_outcome *ran = run("hmc " SHORT "--fit rough --draws 200 --out chains");
    assert_exits(ran, 0);
    assert_contains(ran->err, "Sampling 4 chains");
    assert_exact("chains/summary.csv");
    assert_contains(files_read("chains/draws-4.csv"), "# engine = static\n");
    assert_contains(files_read("chains/report.html"), "hmc");

    assert_exits(run("predict --data six.csv --fit chains --out new"), 0);
    assert_close(files_summary("new/summary.csv", "y[0]", "mean"), 1, 4 * sqrt(1.5 / 800), 0);
    assert_exits(run("loo --data one.csv --fit chains --out chains"), 0);
    assert_true(files_exist("chains/loo.csv"));
    assert_refused("hmc " SHORT "--fit chains", "the folder of an svi fit");
    assert_exits(run("hmc --data one.csv --chains 1"), 2);
}

static void refines_a_fit_of_given_steps_only_if_told_to(void **state) {
    (void)state;
    const files_outcome *ran = run("svi --data one.csv --steps 3 --out fit");
    assert_exits(ran, 0);
    assert_false(files_exist("fit/draws-2.csv"));
    ran = run("svi --data one.csv --steps 3 --refine always --out fit");
    assert_exits(ran, 0);
    assert_contains(ran->err, "with hmc, whose draws are the ones reported");
    assert_exact("fit/summary.csv");
    assert_true(files_exist("fit/draws-8.csv") && files_exist("fit/fit.safetensors"));
    assert_exits(run("svi --data one.csv --refine often"), 2);
    assert_refused("svi --data one.csv --guide map --refine always", "this fit's is a point");
}

static void an_interrupted_run_keeps_its_draws(void **state) {
    (void)state;
    assert_exits(run("svi --data one.csv --steps 3 --draws 10 --out early"), 0);
    pid_t child = start("hmc " SHORT "--fit early --draws 200000 --out cut");
    await_file(child, "cut/draws-4.csv");
    int status = stop(child, SIGINT);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    assert_contains(files_read("background.txt"), "draws, which are in cut");
    const char *draws = files_read("cut/draws-4.csv");
    assert_int_equal(draws[strlen(draws) - 1], '\n');
    assert_false(files_exist("cut/summary.csv"));
}

int main(int argc, char **argv) {
    if (argc > 1) return kiln_main(argc, argv, .model = one_mean);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_chains_that_predict_and_loo_accept),
        cmocka_unit_test(refines_a_fit_of_given_steps_only_if_told_to),
        cmocka_unit_test(an_interrupted_run_keeps_its_draws)};
    return cmocka_run_group_tests(tests, set_up, files_leave_folder);
}
