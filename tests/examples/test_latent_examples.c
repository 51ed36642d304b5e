/* The examples with discrete latents and crossed effects, run as a user runs them. */
#include "tests/support/devices.h"
#include "tests/support/files.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

static int set_up(void **state) {
    return files_enter_folder(state) || symlink(KILN_TEST_SOURCE_DIR "/examples/data", "data");
}

static const files_outcome *run(const char *example, const char *command, void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    char program[1024], arguments[256];
    snprintf(program, sizeof program, KILN_TEST_BINARY_DIR "/examples/%s", example);
    if (!files_exist(program)) skip(); /* the build left the examples out */
    snprintf(arguments, sizeof arguments, "%s --device %s --workers 1 --draws 1000", command,
             on->name);
    const files_outcome *ran = files_run(program, arguments);
    assert_exits(ran, 0);
    return ran;
}

static double fitted(const char *name, const char *column) {
    return files_summary("fit/summary.csv", name, column);
}

static void assert_recovers(const char *name, double truth, double largest_sd) {
    assert_true(fitted(name, "sd") < largest_sd);
    assert_close(fitted(name, "mean"), truth, 4 * fitted(name, "sd"), 0);
}

static void the_mixture_finds_its_classes(void **state) {
    run("mixture", "svi --data data/fish.csv --out fit", state);
    assert_recovers("mean[0]", 12, 0.2);
    assert_recovers("mean[1]", 19, 0.4);
    assert_recovers("mean[2]", 27, 0.4);
    assert_recovers("sd[0]", 1.5, 0.15);
    assert_recovers("share[2]", 0.2, 0.03);
    kiln_data *data = kiln_data_read("data/fish.csv");
    const double *lengths = files_numbers(data, "length");
    for (int fish = 0; fish < 20; fish++) {
        char name[32];
        snprintf(name, sizeof name, "age[%d]", fish);
        if (fabs(lengths[fish] - 15) > 1 && fabs(lengths[fish] - 23.5) > 1)
            assert_close(fitted(name, "q50"), (lengths[fish] > 15) + (lengths[fish] > 23.5), 0, 0);
    }
    kiln_data_destroy(data);
}

/* The one topic that gives the word about its true chance, 0.15, while the others give it little.
 */
static int topic_of(const char *word) {
    int found = -1;
    for (int topic = 0; topic < 3; topic++) {
        char name[32];
        snprintf(name, sizeof name, "chance[%s,%d]", word, topic);
        if (fitted(name, "mean") < 0.03) continue;
        assert_recovers(name, 0.15, 0.03);
        assert_int_equal(found, -1);
        found = topic;
    }
    assert_true(found >= 0);
    return found;
}

static void the_topics_sort_the_words(void **state) {
    run("topics", "svi --data data/words.csv --out fit --guide normal --plain-start --steps 3000",
        state);
    int baking = topic_of("oven"), sport = topic_of("goal"), space = topic_of("comet");
    assert_true(baking != sport && sport != space && space != baking);
    assert_int_equal(topic_of("flour"), baking);
    assert_int_equal(topic_of("coach"), sport);
    assert_int_equal(topic_of("moon"), space);
}

/* The standard deviation of 1,000 draws has a standard error of 2.2%. */
static void an_unseen_id_adds_its_population_to_the_uncertainty(void **state) {
    run("crossed_effects", "svi --data data/tastings.csv --out fit --plain-start", state);
    assert_recovers("typical", 6, 0.3);
    assert_recovers("taster_sd", 0.5, 0.1);
    assert_recovers("wine_sd", 0.8, 0.2);
    assert_recovers("noise", 0.6, 0.03);
    const files_outcome *ran =
        run("crossed_effects", "predict --fit fit --data data/new_tastings.csv --out new", state);
    assert_non_null(strstr(ran->err, "T99"));
    assert_non_null(strstr(ran->err, "W99"));
    double known = fitted("typical", "mean") + fitted("generosity[T01]", "mean") +
                   fitted("quality[W01]", "mean");
    assert_close(files_summary("new/summary.csv", "score[0]", "mean"), known, 4 * 0.7 / sqrt(1000),
                 0);
    double noise = fitted("noise", "mean"), taster = fitted("taster_sd", "mean"),
           wine = fitted("wine_sd", "mean");
    const double spreads[] = {noise, hypot(noise, taster), hypot(noise, wine),
                              hypot(hypot(noise, taster), wine)};
    for (int row = 0; row < 4; row++) {
        char name[32];
        snprintf(name, sizeof name, "score[%d]", row);
        /* The uncertainty of the known effects adds about 0.2 in quadrature. */
        assert_close(files_summary("new/summary.csv", name, "sd"), hypot(spreads[row], 0.2), 0,
                     0.09);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(the_mixture_finds_its_classes),
        KILN_TEST_ON_COMPILED_DEVICES(the_topics_sort_the_words),
        KILN_TEST_ON_COMPILED_DEVICES(an_unseen_id_adds_its_population_to_the_uncertainty),
    };
    return cmocka_run_group_tests(tests, set_up, files_leave_folder);
}
