/* Every command and exit status. This program is its own subject: given arguments, it hands them to
 * kiln_main with the model that KILN_TEST_MODEL names. */
#include "tests/support/files.h"
#include "tests/support/launch.h"

#include <fcntl.h>
#include <kiln/kiln.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* With y = 1 to 5, the posterior is N(2.5, 1/6). */
static void one_mean(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 1));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(m, 1), kiln_input("y"));
    }
}

static void one_mean_guide(void *context) {
    (void)context;
    kiln_sample("m", kiln_normal(kiln_param("loc", 7.0), 0.001));
}

static void groups(void *context) {
    (void)context;
    kiln_sample("w", kiln_iid(kiln_normal(0, 1), 2, 3));
    kiln_tensor level = {0};
    KILN_PLATE("g", kiln_levels("g")) {
        level = kiln_sample("level", kiln_normal(0, 1));
    }
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(kiln_take(level, kiln_codes("g"), 0), 1), kiln_input("y"));
    }
}

static void no_latents(void *context) {
    (void)context;
    kiln_observe("y", kiln_normal(kiln_param("m", 0.0), 1), kiln_input("y"));
}

static void wide(void *context) {
    (void)context;
    KILN_PLATE("cells", 3000) {
        kiln_sample("z", kiln_normal(0, 1));
    }
}

static int play(int argc, char **argv) {
    const char *name = getenv("KILN_TEST_MODEL");
    switch (name ? name[0] : 0) {
    case 'g': return kiln_main(argc, argv, .model = groups);
    case 'n': return kiln_main(argc, argv, .model = no_latents);
    case 'w': return kiln_main(argc, argv, .model = wide);
    case 'h': return kiln_main(argc, argv, .model = one_mean, .guide = one_mean_guide);
    default: return kiln_main(argc, argv, .model = one_mean, .about = "One mean.");
    }
}

/* Under mpirun the role holds the arguments. `{}` stands for a file named after the process. */
static int play_role(const char *role) {
    char line[512], own[32], *words[32] = {"model"}, *rest = NULL;
    int count = 1;
    snprintf(line, sizeof line, "%s", role);
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    snprintf(own, sizeof own, "rank%s.csv", rank ? rank : "");
    for (char *word = strtok_r(line, " ", &rest); word && count < 31;
         word = strtok_r(NULL, " ", &rest)) {
        words[count++] = strcmp(word, "{}") == 0 ? own : word;
    }
    return play(count, words);
}

static const files_outcome *run(const char *model, const char *arguments) {
    setenv("KILN_TEST_MODEL", model, 1);
    return files_run("/proc/self/exe", arguments);
}

static int count_of(const char *text, const char *fragment) {
    int count = 0;
    for (; (text = strstr(text, fragment)); text++) count++;
    return count;
}

static int set_up(void **state) {
    int status = files_enter_folder(state);
    files_write("y.csv", "g,y\nb,1\n\"a, \"\"x\"\"\",2\nb,3\nb,4\nb,5\n");
    files_write("zero.json", "{\"m\": 0}");
    return status;
}

static void prints_help_and_version(void **state) {
    (void)state;
    const files_outcome *ran = run("mean", "--help");
    assert_exits(ran, 0);
    assert_contains(ran->out, "One mean.");
    assert_contains(ran->out, "--at FILE");
    assert_string_equal(ran->err, "");
    ran = run("mean", "svi -h");
    assert_contains(ran->out, "--steps N");
    assert_null(strstr(ran->out, "--at FILE"));
    ran = run("mean", "--version");
    assert_exits(ran, 0);
    assert_string_equal(ran->out, "kiln " KILN_VERSION "\n");
}

static void wrong_usage_exits_with_2(void **state) {
    (void)state;
    const char *cases[][2] = {
        {"--quiet", "no command"},
        {"fit", "unknown command 'fit'"},
        {"svi y.csv", "unexpected argument 'y.csv'"},
        {"svi --step 1", "unknown option '--step'"},
        {"svi --steps", "--steps needs a value"},
        {"svi --out --quiet", "--out needs a value"},
        {"svi --steps -1", "not '-1'"},
        {"svi --steps=1.5", "not '1.5'"},
        {"svi --workers 0", "from 1 to"},
        {"svi --seed 18446744073709551616", "--seed needs a whole number"},
        {"svi --rate 0", "a positive number"},
        {"svi --precision 16", "32|64"},
        {"svi --optimizer sgd --square-decay 0.9", "sgd has no square decay"},
        {"svi --schedule cosine", "needs its number of decay steps"},
        {"svi --guide norm", "no automatic guide 'norm'"},
        {"svi --device tpu", "tpu"},
        {"svi --quiet=1", "takes no value"},
        {"svi --steps 1 --max-steps 2", "cannot both"},
        {"predict --steps 1", "--steps does not apply to predict"},
        {"logp", "--at FILE"},
        {"loo", "loo needs a posterior: --fit DIR"},
        {"loglik --fit a --keep-latents", "--keep-latents does not apply to loglik"},
        {"predict --keep-observed", "--keep-observed needs a posterior"},
        {"predict --fit . --out ./", "whose draws it would replace"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const files_outcome *ran = run("mean", cases[i][0]);
        assert_exits(ran, 2);
        assert_memory_equal(ran->err, "error: ", 7);
        assert_contains(ran->err, cases[i][1]);
        assert_string_equal(ran->out, "");
    }
}

static void svi_fits_and_writes(void **state) {
    (void)state;
    const files_outcome *ran = run("mean", "svi --data y.csv --device cpu --out fit");
    assert_exits(ran, 0);
    assert_memory_equal(ran->out, "name ", 5);
    assert_int_equal(count_of(ran->out, "\n"), 2);
    assert_contains(ran->err, "Converged after");
    assert_null(strchr(ran->err, '\r'));
    double sd = sqrt(1.0 / 6), mean = files_summary("fit/summary.csv", "m", "mean");
    assert_close(mean, 2.5, 0.2 * sd, 0);
    assert_close(files_summary("fit/summary.csv", "m", "sd"), sd, 0, 0.15);
    assert_contains(files_read("fit/summary.csv"), "name,mean,sd,q05,q50,q95\nm,");
    assert_contains(files_read("fit/loss.csv"), "step,loss\n1,");
    assert_int_equal(files_count("fit"), 8 + !kiln_netcdf_missing());

    kiln_data *draws = kiln_data_read("fit/draws-1.csv");
    const double *m = files_numbers(draws, "m");
    assert_int_equal(count_of(files_read("fit/draws-1.csv"), "\n"), 1 + 4000);
    double sum = 0;
    for (int i = 0; i < 4000; i++) sum += m[i];
    assert_close(sum / 4000, mean, 1e-9, 0);
    kiln_data_destroy(draws);
}

/* The last loss of a short fit with these further flags. */
static double last_loss(const char *flags) {
    char arguments[256];
    snprintf(arguments, sizeof arguments,
             "svi --data y.csv --device reference --steps 20 --draws 7 --quiet --out short %s",
             flags);
    const files_outcome *ran = run("mean", arguments);
    assert_exits(ran, 0);
    assert_int_equal(count_of(ran->err, "\n"), count_of(ran->err, "warning: "));
    assert_int_equal(count_of(files_read("short/loss.csv"), "\n"), 1 + 20);
    assert_int_equal(count_of(files_read("short/draws-1.csv"), "\n"), 1 + 7);
    kiln_data *losses = kiln_data_read("short/loss.csv");
    double loss = files_numbers(losses, "loss")[19];
    kiln_data_destroy(losses);
    return loss;
}

static void flags_reach_the_fit(void **state) {
    (void)state;
    files_write("far.json", "{\"m\": 100}");
    double plain = last_loss("");
    assert_true(last_loss("--seed 0") == plain);
    assert_close(last_loss("--workers 3"), plain, 0, 1e-9);
    assert_true(last_loss("--seed 1") != plain);
    assert_true(last_loss("--rate 1e-4") != plain);
    assert_true(last_loss("--particles 3") != plain);
    assert_true(last_loss("--plain-start") != plain);
    double adam = last_loss("--rate 0.1");
    assert_true(last_loss("--optimizer adamw --rate 0.1 --weight-decay 0") == adam);
    assert_true(last_loss("--rates auto.*=0.1 --rate 0.2") == adam);
    assert_true(last_loss("--rate 0.1 --schedule linear") != adam);
    assert_true(last_loss("--rate 0.1 --warm-start short") != adam);
    assert_true(last_loss("--rate 1e-4 --init far.json") > 20000);
    const files_outcome *ran = run("mean", "svi --data y.csv --device cpu --steps 1 --workers 2 "
                                           "--precision 64 --guide normal --tf32");
    assert_contains(ran->err, "a normal guide on cpu, with 2 workers, in float64");
}

static void uses_the_programs_guide(void **state) {
    (void)state;
    const files_outcome *ran = run(
        "handwritten", "svi --data y.csv --device reference --steps 0 --guide normal --out own");
    assert_exits(ran, 0);
    assert_contains(ran->err, "warning: --guide is ignored");
    assert_close(files_summary("own/summary.csv", "m", "mean"), 7, 0.001, 0);
}

static void not_converging_exits_with_3(void **state) {
    (void)state;
    const files_outcome *ran =
        run("mean", "svi --data y.csv --device reference --max-steps 5 --quiet --out early");
    assert_exits(ran, 3);
    assert_int_equal(count_of(ran->err, "warning: "), 1 + count_of(ran->err, "Pareto k is"));
    assert_true(files_exist("early/summary.csv"));
}

static void failure_exits_with_1_and_keeps_old_results(void **state) {
    (void)state;
    assert_exits(run("mean", "svi --data y.csv --device reference --steps 2 --draws 5 --out kept"),
                 0);
    double earlier = files_summary("kept/summary.csv", "m", "mean");
    files_write("gap.csv", "x,y\n1,1\n2,NA\n");
    const char *cases[][2] = {
        {"svi --out kept", "there is no data"},
        {"svi --out kept --data absent.csv", "cannot open absent.csv"},
        {"svi --out kept --data gap.csv", "gap.csv line 3, column 'y'"},
        {"svi --out y.csv/fit --data absent.csv", "y.csv/fit: Not a directory"},
        {"logp --data y.csv --at y.csv", "'m'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const files_outcome *ran = run("mean", cases[i][0]);
        assert_exits(ran, 1);
        assert_int_equal(count_of(ran->err, "error: "), 1);
        assert_contains(ran->err, cases[i][1]);
        assert_string_equal(ran->out, "");
    }

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = 8000, .rlim_max = usual.rlim_max});
    const files_outcome *ran =
        run("mean", "svi --data y.csv --device reference --steps 1 --out kept");
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_exits(ran, 1);
    assert_contains(ran->err, "error: cannot write kept/draws-1.csv");
    assert_contains(ran->out, "\nm ");
    assert_true(files_summary("kept/summary.csv", "m", "mean") == earlier);
    assert_true(files_exist("kept/unfinished/fit.safetensors"));
    assert_int_equal(files_count("kept"), 9 + !kiln_netcdf_missing());

    ran = run("mean", "svi --data y.csv --device reference --steps 3 --resume --out kept");
    assert_exits(ran, 0);
    assert_contains(ran->err, "Resuming after step 1");
    assert_true(files_exist("kept/fit.safetensors") && !files_exist("kept/unfinished"));
}

static void a_fit_without_latents_says_so(void **state) {
    (void)state;
    const files_outcome *ran = run("none", "svi --data y.csv --device reference --steps 2");
    assert_exits(ran, 0);
    assert_contains(ran->out, "no latents to summarise");
}

static void predict_draws_every_site(void **state) {
    (void)state;
    const files_outcome *ran =
        run("groups", "predict --data y.csv --device cpu --draws 2000 --out prior");
    assert_exits(ran, 0);
    assert_contains(ran->err, "These draws are from the prior");
    assert_contains(files_read("prior/summary.csv"), "\n\"level[a, \"\"x\"\"]\",");
    assert_contains(files_read("prior/draws-1.csv"), "level.1,level.2,w.1.1,w.2.1,w.1.2,");
    double tolerance = 4 / sqrt(2 * 2000); /* four standard errors of a sample's sd */
    assert_close(files_summary("prior/summary.csv", "w[1,2]", "sd"), 1, 0, tolerance);
    assert_close(files_summary("prior/summary.csv", "y[4]", "sd"), sqrt(2), 0, tolerance);
}

static void a_fit_predicts_and_is_scored(void **state) {
    (void)state;
    assert_exits(
        run("groups", "svi --data y.csv --device reference --steps 200 --draws 400 --out first"),
        0);
    files_write("new.csv", "g\nb\nc\n");
    const files_outcome *ran = run(
        "groups", "predict --fit first --data new.csv --device reference --draws 400 --out second");
    assert_exits(ran, 0);
    assert_contains(ran->err, "warning: 'g' has 1 unseen level ('c')");
    assert_close(files_summary("second/summary.csv", "level[b]", "mean"),
                 files_summary("first/summary.csv", "level[b]", "mean"), 1e-12, 0);
    assert_close(files_summary("second/summary.csv", "y[1]", "sd"), sqrt(2), 0, 4 / sqrt(2 * 400));

    ran = run("groups", "loo --fit first --data y.csv --device reference --out first");
    assert_exits(ran, 0);
    assert_contains(ran->out, "elpd_loo ");
    assert_contains(files_read("first/loo.csv"), "name,elpd_loo,p_loo,pareto_k,observed\ny[0],-");
    assert_int_equal(count_of(files_read("first/loo.csv"), "\n"), 1 + 5);
    assert_exits(run("groups", "loglik --fit first --data y.csv --device reference --out third"),
                 0);
    assert_true(files_summary("third/summary.csv", "y[4]", "mean") >
                files_summary("first/loo.csv", "y[4]", "elpd_loo"));
}

static void large_results_stay_readable(void **state) {
    (void)state;
    const files_outcome *ran = run("wide", "predict --device cpu --draws 2000 --out large");
    assert_exits(ran, 0);
    assert_contains(ran->out, "... and 2995 more of z");
    assert_true(count_of(ran->out, "\n") < 10);
    assert_int_equal(count_of(files_read("large/summary.csv"), "\n"), 1 + 3000);
    assert_contains(files_read("large/draws.safetensors") + 8, "\"shape\":[2000,3000]");
    assert_false(files_exist("large/draws-1.csv"));
}

static void logp_prints_json(void **state) {
    (void)state;
    const files_outcome *ran = run("mean", "logp --data y.csv --at zero.json --device cpu");
    assert_exits(ran, 0);
    assert_string_equal(ran->err, "");
    const char *start = "{\"log_prob\": ";
    assert_memory_equal(ran->out, start, strlen(start));
    char *rest = NULL;
    assert_close(strtod(ran->out + strlen(start), &rest), -33.01363119923, 1e-10, 0);
    assert_string_equal(rest, ", \"gradient\": {\"m\": 15}}\n");

    files_write("point.json", "{\"w\": [[1, 2, 3], [4, 5, 6]], \"level\": [0, 0]}");
    ran = run("groups", "logp --data y.csv --at point.json --device reference");
    assert_contains(ran->out, "{\"level\": [2, 13], \"w\": [[-1, -2, -3], [-4, -5, -6]]}");
}

static void a_file_of_one_array_takes_a_name(void **state) {
    (void)state;
    FILE *file = fopen("labels-idx1-ubyte", "wb");
    assert_non_null(file);
    fwrite("\0\0\x08\1\0\0\0\3\1\2\3", 1, 11, file);
    assert_int_equal(fclose(file), 0);
    assert_exits(run("one_mean", "describe --data y=labels-idx1-ubyte"), 0);
    files_write("year=2.csv", "y\n1\n");
    assert_exits(run("one_mean", "describe --data year=2.csv"), 0);
}

static void describe_prints_a_table_or_a_graph(void **state) {
    (void)state;
    const files_outcome *ran = run("groups", "describe --data y.csv --device cpu");
    assert_exits(ran, 0);
    assert_contains(ran->out, "level");
    assert_contains(ran->out, "rows");
    assert_null(strstr(ran->out, "digraph"));
    assert_contains(run("groups", "describe --data y.csv --dot")->out, "digraph");
}

/* Runs the command in this process, with one of its streams sent elsewhere. */
static int play_redirected(const char *arguments, int stream, int descriptor) {
    unsetenv("KILN_TEST_MODEL");
    fflush(NULL);
    int usual = dup(stream);
    assert_true(usual >= 0 && descriptor >= 0 && dup2(descriptor, stream) == stream);
    int status = play_role(arguments);
    dup2(usual, stream);
    close(usual);
    close(descriptor);
    clearerr(stdout);
    return status;
}

static void a_full_standard_output_is_a_failure(void **state) {
    (void)state;
    assert_int_equal(play_redirected("--version", STDOUT_FILENO, open("/dev/full", O_WRONLY)), 1);
    assert_error_contains("standard output: No space left");
}

static void a_terminal_gets_a_bar(void **state) {
    (void)state;
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    if (terminal < 0) skip();
    assert_true(grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    setenv("TERM", "xterm", 1);
    int screen = open(ptsname(terminal), O_WRONLY | O_NOCTTY);
    const char *arguments = "svi --data y.csv --device reference --steps 50";
    assert_int_equal(play_redirected(arguments, STDERR_FILENO, screen), 0);
    char shown[4096] = "";
    size_t length = 0;
    for (ssize_t got = 0; (got = read(terminal, shown + length, sizeof shown - 1 - length)) > 0;) {
        length += (size_t)got;
    }
    close(terminal);
    assert_contains(shown, "\r[############] step 50");
}

static void only_the_first_process_speaks(void **state) {
    (void)state;
    if (!launch_available()) skip();
    static launch_result result;
    unsetenv("KILN_TEST_MODEL");
    launch_self(2, "svi --data y.csv --device reference --steps 20 --out mpi", NULL, &result);
    assert_int_equal(result.status, 0);
    assert_int_equal(count_of(result.output, "with 2 workers"), 1);
    assert_int_equal(count_of(result.output, "q95"), 1);
    assert_int_equal(files_count("mpi"), 8 + !kiln_netcdf_missing());

    files_write("rank0.csv", "y\n1\n");
    launch_self(2, "svi --data {} --device reference", NULL, &result);
    assert_int_equal(result.status, 1);
    assert_int_equal(count_of(result.output, "cannot open rank1.csv"), 1);
}

int main(int argc, char **argv) {
    if (launch_role()) return play_role(launch_role());
    if (argc > 1) return play(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prints_help_and_version),
        cmocka_unit_test(wrong_usage_exits_with_2),
        cmocka_unit_test(svi_fits_and_writes),
        cmocka_unit_test(flags_reach_the_fit),
        cmocka_unit_test(uses_the_programs_guide),
        cmocka_unit_test(not_converging_exits_with_3),
        cmocka_unit_test(failure_exits_with_1_and_keeps_old_results),
        cmocka_unit_test(a_fit_without_latents_says_so),
        cmocka_unit_test(predict_draws_every_site),
        cmocka_unit_test(a_fit_predicts_and_is_scored),
        cmocka_unit_test(large_results_stay_readable),
        cmocka_unit_test(logp_prints_json),
        cmocka_unit_test(a_file_of_one_array_takes_a_name),
        cmocka_unit_test(describe_prints_a_table_or_a_graph),
        cmocka_unit_test(a_full_standard_output_is_a_failure),
        cmocka_unit_test(a_terminal_gets_a_bar),
        cmocka_unit_test(only_the_first_process_speaks),
    };
    return cmocka_run_group_tests(tests, set_up, files_leave_folder);
}
