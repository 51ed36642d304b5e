/* What a run may replace in --out, what it says of a fit that it reads, and which checkpoint
 * --resume takes. Given arguments, this program is its own subject. */
#include "tests/cli/one_mean.h"

#include "inference/svi/checkpoint/checkpoint.h"

#include <stdlib.h>
#include <sys/stat.h>

#define SVI "svi --steps 50 --draws 100 --check-draws 25 "
#define NUTS "nuts --chains 1 --warmup 100 --draws 400 "
#define ENDLESS "svi --steps 1e12 --checkpoint-every 0.001 "

/* The draws of `many` are too many for a CSV file. */
static void with_large_site(void *context) {
    one_mean(context);
    kiln_sample("many", kiln_iid(kiln_normal(0, 1), 30));
}

static void copy(const char *from, const char *to) {
    char arguments[900];
    snprintf(arguments, sizeof arguments, "-R %s %s", from, to);
    assert_exits(files_run("/bin/cp", arguments), 0);
}

static void assert_same(const char *a, const char *b) {
    char arguments[256];
    snprintf(arguments, sizeof arguments, "-r %s %s", a, b);
    assert_exits(files_run("/usr/bin/diff", arguments), 0);
}

static double predicted_mean(const char *fit) {
    char arguments[256];
    snprintf(arguments, sizeof arguments, "predict --data one.csv --draws 200 --fit %s --out new",
             fit);
    assert_exits(run(arguments), 0);
    return files_summary("new/summary.csv", "m", "mean");
}

static int64_t saved_step(const char *path) {
    kiln_sealed_file saved = {.path = path};
    uint64_t step = 0;
    assert_ok(kiln_sealed_open(&saved, KILN_CHECKPOINT_FORMAT));
    assert_ok(kiln_sealed_whole(&saved, "step", INT64_MAX, &step));
    kiln_sealed_close(&saved);
    return (int64_t)step;
}

static int set_up(void **state) {
    int status = files_enter_folder(state);
    write_tables();
    return status;
}

/* ---- Replacing ---- */

static void one_kind_of_run_does_not_replace_another(void **state) {
    (void)state;
    assert_exits(run(SVI "--data one.csv --out fit"), 0);
    copy("fit", "fit_before");
    assert_refused("predict --data one.csv --out fit", "fit holds a fit");
    assert_exits(run(SVI "--data six.csv --out other"), 0);
    assert_refused("loglik --data six.csv --fit other --out fit", "fit holds a fit");
    assert_refused("loo --data six.csv --fit other --out fit", "another fit");
    kiln_data *data = kiln_data_read("one.csv");
    kiln_draws *prior = kiln_predict(.model = one_mean, .data = data, .device = "reference");
    assert_int_equal(kiln_output_write("fit", .draws = prior), KILN_FAILED);
    assert_error_contains("fit holds a fit");
    assert_same("fit", "fit_before");

    assert_ok(kiln_output_write("prior", .draws = prior));
    assert_refused(SVI "--data one.csv --out prior", "prior holds predictions");
    assert_exits(run("predict --data one.csv --fit fit --out prior"), 0);
    kiln_draws_destroy(prior);
    kiln_data_destroy(data);
}

static void an_input_is_never_replaced(void **state) {
    (void)state;
    mkdir("own", 0700);
    files_write("own/summary.csv", "y\n1\n2\n");
    assert_refused(SVI "--data own/summary.csv --out own", "own/summary.csv is an input");
    assert_string_equal(files_read("own/summary.csv"), "y\n1\n2\n");

    /* Even one that Kiln wrote, under another spelling of its path. */
    assert_exits(run("predict --data one.csv --draws 5 --out simulated"), 0);
    assert_int_equal(symlink("simulated/draws-1.csv", "link.csv"), 0);
    assert_refused("predict --data link.csv --out simulated/.", "draws-1.csv is an input");

    kiln_data *data = kiln_data_read("own/summary.csv");
    kiln_svi *fit = kiln_svi_create(.model = one_mean, .data = data, .device = "reference");
    assert_int_equal(kiln_svi_save(fit, "own/summary.csv"), KILN_FAILED);
    assert_error_contains("not one of Kiln's checkpoints");
    assert_int_equal(kiln_report_write("own/summary.csv", .fit = fit), KILN_FAILED);
    assert_error_contains("not one of Kiln's reports");
    assert_int_equal(kiln_output_write("own", .fit = fit), KILN_FAILED);
    assert_string_equal(files_read("own/summary.csv"), "y\n1\n2\n");
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static void a_users_files_stay_and_are_not_read(void **state) {
    (void)state;
    mkdir("shared", 0700);
    files_write("shared/loo.csv", "mine");
    files_write("shared/draws-2.csv", "m\n1000\n");
    mkdir("shared/unfinished", 0700);
    files_write("shared/unfinished/draws-1.csv", "mine too");
    for (int i = 0; i < 2; i++) assert_exits(run(NUTS "--data one.csv --out shared"), 0);
    assert_close(predicted_mean("shared"), 1, 0.2, 0);
    assert_refused("nuts --data one.csv --out shared", "draws-2.csv, which Kiln did not write");
    assert_refused("loo --data one.csv --fit shared --out shared", "loo.csv, which Kiln did not");
    assert_string_equal(files_read("shared/loo.csv"), "mine");
    assert_string_equal(files_read("shared/draws-2.csv"), "m\n1000\n");
    assert_string_equal(files_read("shared/unfinished/draws-1.csv"), "mine too");

    files_write("shared/summary.csv", "name,mean,sd,q05,q50,q95,my notes\n");
    assert_refused(NUTS "--data one.csv --out shared", "has been changed since Kiln wrote it");
}

static void a_new_fit_takes_the_old_ones_scores_away(void **state) {
    (void)state;
    assert_exits(run(SVI "--data one.csv --out scored"), 0);
    for (int i = 0; i < 2; i++)
        assert_exits(run("loo --data one.csv --fit scored --out scored"), 0);
    assert_exits(run(NUTS "--data one.csv --fit scored --out scored"), 0);
    assert_true(files_exist("scored/fit.safetensors")); /* its input */
    assert_false(files_exist("scored/loo.csv") || files_exist("scored/loss.csv"));
}

static void a_second_run_at_once_is_refused(void **state) {
    (void)state;
    pid_t first = start(ENDLESS "--data one.csv --out busy");
    await_file(first, "busy/fit.safetensors");
    const files_outcome *ran = run(NUTS "--data six.csv --out busy");
    stop(first, SIGKILL);
    assert_exits(ran, 1);
    assert_contains(ran->err, "another run is writing");
    assert_refused("predict --data one.csv --out busy", "busy holds a fit");
    assert_exits(run(NUTS "--data six.csv --out busy"), 0);
}

/* ---- Reading a fit that went wrong ---- */

static void predict_and_loo_say_how_a_fit_ended(void **state) {
    (void)state;
    assert_exits(run("svi --data one.csv --max-steps 5 --draws 100 --out early"), 3);
    assert_contains(run("predict --data one.csv --fit early")->err, "did not converge");
    assert_contains(run("loo --data one.csv --fit early --out early")->err, "did not converge");
    assert_contains(run("loglik --data one.csv --fit early")->err, "did not converge");
    files_write("far.json", "{\"m\": 1e6}");
    assert_exits(
        run("nuts --data one.csv --init far.json --warmup 0 --draws 20 --max-depth 1 --out early"),
        3);
    assert_contains(run("predict --data one.csv --fit early")->err, "did not converge");
    assert_exits(run(NUTS "--data one.csv --out early"), 0);
    assert_null(strstr(run("predict --data one.csv --draws 9 --fit early")->err, "warning"));

    pid_t child = start("nuts --data six.csv --chains 1 --warmup 100 --draws 1000000 --out early");
    await_file(child, "early/unfinished/draws-1.csv");
    stop(child, SIGTERM);
    assert_contains(run("predict --data one.csv --fit early")->err, "a later run");
    assert_contains(run("predict --data one.csv --fit early/unfinished")->err, "was interrupted");
    assert_close(predicted_mean("early"), 1, 0.2, 0);
}

static void an_interruption_keeps_large_sites(void **state) {
    (void)state;
    setenv("KILN_TEST_MODEL", "large", 1);
    pid_t child = start("nuts --data six.csv --chains 1 --warmup 50 --draws 200000 --out large");
    await_file(child, "large/draws-1.csv");
    stop(child, SIGINT);
    const files_outcome *ran = run("predict --data six.csv --draws 50 --fit large");
    unsetenv("KILN_TEST_MODEL");
    assert_null(strstr(files_read("large/draws-1.csv"), "many.1"));
    assert_exits(ran, 0);
    int64_t rows = -1; /* the header is none */
    for (const char *at = files_read("large/draws-1.csv"); *at; at = strchr(at, '\n') + 1)
        rows += *at != '#';
    kiln_data *binary = kiln_data_read("large/draws.safetensors");
    assert_int_equal(kiln_data_size(binary, "many", 0), rows);
    kiln_data_destroy(binary);
    assert_contains(ran->err, "was interrupted");
    assert_contains(ran->out, "many[0]");
}

/* ---- Resuming ---- */

static void resuming_on_other_data_fits_that_data(void **state) {
    (void)state;
    assert_exits(run("svi --data one.csv --out moved"), 0);
    const files_outcome *ran = run("svi --data six.csv --resume --out moved");
    assert_exits(ran, 0);
    assert_contains(ran->err, "'y' is not as it was");
    assert_close(files_summary("moved/summary.csv", "m", "mean"), 6 / 1.0025, 0.1, 0);
    assert_null(strstr(run("svi --data six.csv --resume --out moved")->err, "not as it was"));

    kiln_data *data = kiln_data_read("one.csv");
    kiln_svi *fit = kiln_svi_load("moved/fit.safetensors", .model = one_mean, .data = data,
                                  .device = "reference");
    assert_ok(kiln_svi_converge(fit));
    kiln_draws *draws = kiln_svi_draws(fit, 0);
    kiln_summary summary;
    assert_ok(kiln_drawn_summary(kiln_draws_find(draws, "m"), 0, &summary));
    assert_close(summary.mean, 1 / 1.0025, 0.1, 0);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);

    /* One cell, by less than float32 can tell; and no step is left of those that were asked for. */
    assert_exits(run(SVI "--data one.csv --out moved"), 0);
    files_write("near.csv", "y\n0\n1\n2.00000001\n1\n");
    assert_contains(run(SVI "--data near.csv --resume --out moved")->err, "Took 50 steps");
}

static void repeating_a_fit_keeps_the_further_checkpoint(void **state) {
    (void)state;
    assert_exits(run("svi --data one.csv --steps 3000 --draws 9 --out long"), 0);
    assert_exits(run(SVI "--data one.csv --out short"), 0);
    assert_exits(run(SVI "--data one.csv --seed 1 --out seeded"), 0);
    mkdir("twice", 0700);
    copy("long/fit.safetensors", "twice");
    pid_t child = start(ENDLESS "--data one.csv --out twice");
    await_file(child, "twice/unfinished/fit.safetensors");
    stop(child, SIGINT);
    assert_int_equal(saved_step("twice/fit.safetensors"), 3000);
    copy("short/fit.safetensors", "twice/unfinished");
    copy("twice", "thrice");
    assert_contains(run("svi --data one.csv --resume --steps 3001 --out twice")->err,
                    "Resuming after step 3000");
    assert_false(files_exist("twice/unfinished"));

    /* A fit with other settings is another fit, and the latest is the one meant. */
    mkdir("thrice/unfinished-2", 0700);
    copy("seeded/fit.safetensors", "thrice/unfinished-2");
    assert_contains(run("svi --data one.csv --resume --steps 3001 --out thrice")->err,
                    "Resuming after step 50");
    assert_int_equal(saved_step("thrice/fit.safetensors"), 3001);
}

static void a_fit_killed_before_its_first_save_is_not_resumed(void **state) {
    (void)state;
    assert_exits(run(SVI "--data one.csv --out stale"), 0);
    assert_refused(SVI "--data absent.csv --out stale", "absent.csv");
    assert_exits(run(SVI "--data one.csv --resume --out stale"), 0);
    pid_t child = start("svi --steps 1e12 --data one.csv --seed 7 --out stale");
    await_file(child, "stale/unfinished");
    stop(child, SIGKILL);
    assert_refused("svi --data one.csv --resume --out stale", "before its first checkpoint");
    assert_exits(run(SVI "--data one.csv --out stale"), 0);
    assert_exits(run(SVI "--data one.csv --resume --out stale"), 0);
}

/* ---- Folders of Kiln 0.1.0 ---- */

static void older_folders_open_and_are_told_apart(void **state) {
    (void)state;
    copy(KILN_TEST_SOURCE_DIR "/tests/cli/folders_0.1.0", "old");
    assert_exits(run("predict --data one.csv --draws 30 --fit old/svi --out old/predict"), 0);
    assert_close(files_summary("old/predict/summary.csv", "m", "mean"),
                 files_summary("old/svi/summary.csv", "m", "mean"), 1e-12, 0);
    assert_close(predicted_mean("old/nuts"), files_summary("old/nuts/summary.csv", "m", "mean"),
                 1e-12, 0);
    assert_contains(run("loo --data one.csv --fit old/nuts --out old/nuts")->err,
                    "did not converge");
    copy("old/svi/loo.csv", "scores.csv");
    assert_exits(run("loo --data one.csv --fit old/svi --out old/svi"), 0);
    assert_close(files_summary("old/svi/loo.csv", "y[0]", "elpd_loo"),
                 files_summary("scores.csv", "y[0]", "elpd_loo"), 1e-9, 0);
    assert_refused("predict --data one.csv --out old/loglik", "holds log likelihoods");
    assert_exits(run("loglik --data one.csv --fit old/svi --out old/loglik"), 0);

    copy(KILN_TEST_SOURCE_DIR "/tests/cli/folders_0.1.0", "again");
    copy("again/svi", "again/moved");
    assert_refused("predict --data one.csv --out again/nuts", "holds a fit");
    assert_refused(SVI "--data one.csv --out again/predict", "holds predictions");
    const files_outcome *ran = run("svi --data one.csv --resume --steps 70 --out again/svi");
    assert_contains(ran->err, "Took 10 more steps");
    assert_null(strstr(ran->err, "not as it was"));
    assert_exits(run("svi --data six.csv --resume --out again/moved"), 0);
    assert_close(files_summary("again/moved/summary.csv", "m", "mean"), 6 / 1.0025, 0.1, 0);
    copy("again/nuts/draws-1.csv", "again/nuts/draws-3.csv");
    assert_exits(run(SVI "--data one.csv --out again/nuts"), 0);
    assert_true(files_exist("again/nuts/draws-3.csv") && !files_exist("again/nuts/draws-2.csv"));
}

int main(int argc, char **argv) {
    if (argc > 1) {
        signal(SIGINT, SIG_DFL); /* which a shell's background job ignores */
        return kiln_main(argc, argv,
                         .model = getenv("KILN_TEST_MODEL") ? with_large_site : one_mean);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_kind_of_run_does_not_replace_another),
        cmocka_unit_test(an_input_is_never_replaced),
        cmocka_unit_test(a_users_files_stay_and_are_not_read),
        cmocka_unit_test(a_new_fit_takes_the_old_ones_scores_away),
        cmocka_unit_test(a_second_run_at_once_is_refused),
        cmocka_unit_test(predict_and_loo_say_how_a_fit_ended),
        cmocka_unit_test(an_interruption_keeps_large_sites),
        cmocka_unit_test(resuming_on_other_data_fits_that_data),
        cmocka_unit_test(repeating_a_fit_keeps_the_further_checkpoint),
        cmocka_unit_test(a_fit_killed_before_its_first_save_is_not_resumed),
        cmocka_unit_test(older_folders_open_and_are_told_apart)};
    return cmocka_run_group_tests(tests, set_up, files_leave_folder);
}
