/* The nuts command. This program is its own subject: given arguments, it hands them to kiln_main.
 */
#include "tests/support/files.h"

#include <kiln/kiln.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMMON "--data y.csv --device reference "

/* Group a has the one row y = 2, so the posterior of its level is N(1, 1/2). */
static void groups(void *context) {
    (void)context;
    kiln_tensor level = {0};
    KILN_PLATE("g", kiln_levels("g")) {
        level = kiln_sample("level", kiln_normal(0, 1));
    }
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(kiln_take(level, kiln_codes("g"), 0), 1), kiln_input("y"));
    }
}

static const files_outcome *run(const char *arguments) {
    return files_run("/proc/self/exe", arguments);
}

static int set_up(void **state) {
    int status = files_enter_folder(state);
    files_write("y.csv", "g,y\nb,1\na,2\nb,3\n");
    files_write("new.csv", "g\na\n");
    files_write("far.json", "{\"level\": [1e6, -1e6]}");
    return status;
}

static void writes_chains_that_predict_accepts(void **state) {
    (void)state;
    const files_outcome *ran = run("nuts " COMMON "--warmup 200 --out chains");
    assert_exits(ran, 0);
    assert_contains(ran->out, "ess_bulk  r_hat");
    assert_contains(ran->err, "Sampling 4 chains");
    double error = files_summary("chains/summary.csv", "level[a]", "mcse_mean");
    assert_close(files_summary("chains/summary.csv", "level[a]", "mean"), 1, 4 * error, 0);
    assert_close(files_summary("chains/summary.csv", "level[a]", "r_hat"), 1, 0.01, 0);
    assert_true(files_summary("chains/summary.csv", "level[b]", "ess_bulk") > 1000);
    assert_contains(files_read("chains/draws-4.csv"),
                    "\nlp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__,"
                    "level.1,level.2\n");

    assert_exits(run("predict --data new.csv --device reference --fit chains --out new"), 0);
    assert_close(files_summary("new/summary.csv", "y[0]", "mean"), 1,
                 4 * hypot(error, 1 / sqrt(4000)), 0);

    /* No chain of an earlier run is left to be taken for one of this. */
    assert_int_not_equal(
        run("nuts " COMMON "--chains 2 --warmup 50 --draws 50 --out chains")->status, 1);
    assert_true(files_exist("chains/draws-2.csv") && !files_exist("chains/draws-3.csv"));
    assert_exits(run("svi " COMMON "--steps 200 --draws 10 --out chains"), 0);
    assert_true(files_exist("chains/draws-1.csv") && !files_exist("chains/draws-2.csv"));
    assert_exits(run("nuts " COMMON "--fit chains --warmup 100 --quiet"), 0);
}

static void has_the_exit_statuses(void **state) {
    (void)state;
    const files_outcome *ran =
        run("nuts " COMMON "--init far.json --warmup 0 --draws 20 --max-depth 1 --out early");
    assert_exits(ran, 3);
    assert_contains(ran->err, "warning: R-hat is");
    assert_true(files_exist("early/summary.csv"));
    assert_exits(run("nuts " COMMON "--target-accept 1"), 2);
    assert_exits(run("nuts " COMMON "--chains 0"), 2);
    assert_exits(run("nuts " COMMON "--fit early --init far.json"), 2);
    ran = run("nuts " COMMON "--fit early");
    assert_exits(ran, 1);
    assert_contains(ran->err, "the folder of an svi fit");
}

static void an_interrupted_run_leaves_whole_lines(void **state) {
    (void)state;
    char *const words[] = {"test",      "nuts",     "--data", "y.csv",   "--device",
                           "reference", "--chains", "1",      "--draws", "2000000",
                           "--quiet",   "--out",    "cut",    NULL};
    pid_t child = 0;
    int status = 0;
    assert_int_equal(posix_spawn(&child, "/proc/self/exe", NULL, NULL, words, environ), 0);
    for (struct stat facts = {0}; facts.st_size < 4096; stat("cut/draws-1.csv", &facts)) {
        assert_int_equal(waitpid(child, &status, WNOHANG), 0);
        usleep(5000);
    }
    assert_int_equal(kill(child, SIGTERM), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    FILE *file = fopen("cut/draws-1.csv", "r");
    assert_true(file && fseek(file, -1, SEEK_END) == 0 && fgetc(file) == '\n');
    fclose(file);
    assert_false(files_exist("cut/summary.csv"));
}

int main(int argc, char **argv) {
    if (argc > 1) return kiln_main(argc, argv, .model = groups);
    const struct CMUnitTest tests[] = {cmocka_unit_test(writes_chains_that_predict_accepts),
                                       cmocka_unit_test(has_the_exit_statuses),
                                       cmocka_unit_test(an_interrupted_run_leaves_whole_lines)};
    return cmocka_run_group_tests(tests, set_up, files_leave_folder);
}
