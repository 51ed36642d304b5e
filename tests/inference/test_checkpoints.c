/* Saving and loading fits: across workers, devices and processes, and files that are refused. */
#include "tests/inference/saving.h"

#include "io/binary/crc32.h"
#include "parallel/team/team.h"
#include "tests/support/launch.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

/* ---- Going on ---- */

static void a_new_process_goes_on_with_the_same_bits(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    save_after(NULL, 20, "straight", device, 4);
    save_after(NULL, 10, "half", device, 4);
    assert_exits(files_run("/proc/self/exe", device), 0);
    assert_true(same_bytes("resumed", "straight"));
    save_after(NULL, 9, "odd", device, 4); /* state is double-buffered by the step's parity */
    save_after("odd", 11, "resumed", device, 4);
    assert_true(same_bytes("resumed", "straight"));
}

static void workers_and_devices_share_one_layout(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    save_after(NULL, 20, "straight", "reference", 1);
    for (int workers = 1; workers <= 4; workers += 3) {
        save_after(NULL, 10, "half", device, workers);
        save_after("half", 0, "again", device, 5 - workers);
        assert_same_checkpoint("again", "half");
        save_after("half", 10, "resumed", device, 5 - workers);
        assert_same_checkpoint("resumed", "straight");
    }
    save_after("half", 10, "resumed", "reference", 3);
    assert_same_checkpoint("resumed", "straight");
}

static int play(const char *role) {
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    const char *device = getenv("KILN_TEST_DEVICE");
    if (strcmp(role, "begin") == 0) {
        save_after(NULL, 20, "straight", device, 1);
        save_after(NULL, 10, "half", device, 1);
        return 0;
    }
    save_after("half", 10, "resumed", device, 1);
    save_after("half-of-one", 10, "spread", device, 1);

    kiln_data *data = one_to_five();
    kiln_svi *fit = MUST(kiln_svi_create(.model = mean_model, .data = data, .device = "reference"));
    assert_int_equal(kiln_svi_save(fit, "half/file"), KILN_FAILED);
    assert_error_contains("Not a directory");
    kiln_svi_destroy(fit);
    assert_null(kiln_svi_load(kiln_process_rank() ? "half" : "straight", .model = mean_model));
    assert_error_contains("different checkpoints");
    kiln_data_destroy(data);

    fit = MUST(kiln_svi_create(.model = mean_guide, .device = "reference")); /* it has no plate */
    if (kiln_process_rank() == 0) usleep(100000);
    assert_ok(kiln_svi_save(fit, device));
    kiln_svi_destroy(MUST(kiln_svi_load(device, .model = mean_guide, .device = "reference")));
    kiln_svi_destroy(fit);
    return 0;
}

static void three_processes_save_and_go_on(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    if (!launch_available()) skip();
#ifndef KILN_WITH_NCCL
    if (strcmp(device, "cuda") == 0) skip();
#endif
    static launch_result result;
    char setting[64];
    snprintf(setting, sizeof setting, "KILN_TEST_DEVICE=%s", device);
    save_after(NULL, 10, "half-of-one", device, 1);
    for (int i = 0; i < 2; i++) {
        launch_self(3, i ? "go on" : "begin", (const char *const[]){setting, NULL}, &result);
        if (result.status != 0) fail_msg("%s", result.output);
    }
    assert_true(same_bytes("resumed", "straight"));
    assert_same_checkpoint("spread", "straight");
    save_after("half", 10, "gathered", device, 1);
    assert_same_checkpoint("gathered", "straight");
}

#define MEAN(data_) .model = mean_model, .data = (data_), .device = "reference"

static void the_stopping_rule_goes_on_where_it_was(void **state) {
    (void)state;
    kiln_data *data = one_to_five();
    for (int plain = 0; plain < 2; plain++) {
        kiln_svi *whole = MUST(kiln_svi_create(MEAN(data), .guide = plain ? mean_guide : NULL,
                                               .rate = 0.05 * plain, .particles = 2, .seed = 3));
        assert_ok(kiln_svi_run(whole, 901));
        assert_ok(kiln_svi_save(whole, "in/a/folder/part"));
        assert_ok(kiln_svi_converge(whole));
        assert_ok(kiln_svi_save(whole, "whole"));
        kiln_svi *fit =
            MUST(kiln_svi_load("in/a/folder/part", MEAN(data), .guide = plain ? mean_guide : NULL));
        assert_ok(kiln_svi_converge(fit));
        assert_ok(kiln_svi_save(fit, "resumed"));
        assert_true(same_bytes("resumed", "whole"));
        kiln_svi_destroy(fit);
        kiln_svi_destroy(whole);
    }
    kiln_svi *done = MUST(kiln_svi_load("whole", MEAN(data), .guide = mean_guide));
    kiln_svi *slower = MUST(kiln_svi_load("whole", MEAN(data), .guide = mean_guide, .rate = 0.01));
    int64_t steps = kiln_svi_steps(done);
    assert_ok(kiln_svi_converge(done));
    assert_ok(kiln_svi_converge(slower));
    assert_int_equal(kiln_svi_steps(done), steps);
    assert_true(kiln_svi_steps(slower) > steps);
    kiln_svi_destroy(done);
    kiln_svi_destroy(slower);
    kiln_data_destroy(data);
}

/* ---- Other models and data. Version 1's fixture is of this model, so it must not change. ---- */

typedef struct survey {
    double prior_sd, shift;
    bool extra;
} survey;

static void survey_model(void *context) {
    const survey *variant = context;
    kiln_tensor x = kiln_standardize("x", kiln_input("x")), level = {0};
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, variant->prior_sd));
    kiln_tensor sd = kiln_param("sd", 1.0, .constraint = kiln_positive());
    if (variant->extra) kiln_sample("extra", kiln_normal(0, 1));
    KILN_PLATE("town", kiln_levels("town")) {
        level = kiln_sample("level", kiln_normal(0, 1));
    }
    KILN_PLATE("rows", kiln_rows(), .batch = 2) {
        kiln_tensor mean = kiln_add(kiln_take(level, kiln_subsample(kiln_codes("town"), 0), 0),
                                    kiln_mul(slope, kiln_subsample(x, 0)), variant->shift);
        kiln_tensor z = kiln_sample("z", kiln_normal(mean, 0.5));
        kiln_observe("y", kiln_normal(z, sd), kiln_subsample(kiln_input("y"), 0));
    }
}

#define FIXTURE KILN_TEST_SOURCE_DIR "/tests/inference/version_1.safetensors"
#define TABLE "town,x,y\nElm,1,2\nOak,2,1\nElm,4,5\nAsh,7,6\n"
static const survey usual = {.prior_sd = 2};

static kiln_svi_options survey_options(const survey *variant, const kiln_data *data) {
    return KILN_SVI_OPTIONS_(.model = survey_model, .context = (void *)variant, .data = data,
                             .device = "reference");
}

static void version_1_still_loads(void **state) {
    kiln_data *data = MUST(files_read_data("survey.csv", TABLE));
    kiln_svi_options options = survey_options(&usual, data);
    options.device = kiln_test_device_of(state)->name;
    kiln_svi *fit = MUST(kiln_svi_load_with(FIXTURE, &options));
    assert_int_equal(kiln_svi_steps(fit), 25);
    assert_close(kiln_svi_losses(fit)[24], 25.458573607109322, 0, 0);
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    assert_close(elements_of(found, "auto.loc")[3], 0.0002657631458887716, 0, 1e-14);
    assert_close(elements_of(found, "auto.z.loc")[2], 0.02993491870434873, 0, 1e-14);
    assert_close(*elements_of(found, "sd"), 2.185461057535166, 0, 1e-14);
    assert_ok(kiln_svi_run(fit, 5));
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static void assert_refused(const char *table, survey variant, kiln_svi_options given,
                           const char *fragment) {
    kiln_data *data = MUST(files_read_data("survey.csv", table));
    kiln_svi_options options = survey_options(&variant, data);
    options.auto_guide = given.auto_guide;
    options.rate = given.rate;
    options.seed = given.seed;
    assert_null(kiln_svi_load_with(FIXTURE, &options));
    assert_error_contains("cannot resume from " FIXTURE);
    assert_error_contains(fragment);
    kiln_data_destroy(data);
}

static void another_fit_is_refused_with_the_difference(void **state) {
    (void)state;
    const kiln_svi_options same = {0};
    assert_refused(TABLE, (survey){.prior_sd = 2, .extra = true}, same, "'extra' is absent there");
    assert_refused(TABLE, (survey){.prior_sd = 3}, same, "(0, 2) shape ()\" there, but \"latent");
    assert_refused(TABLE "Ash,1,1\n", usual, same, "'rows' is \"size 4 batch 2\" there, but");
    assert_refused("town,x,y\nElm,1,2\nOak,2,1\nElm,4,5\nYew,7,6\n", usual, same,
                   "the levels of 'town' have 'Ash' there, where they have 'Elm' here");
    assert_refused(TABLE, usual, (kiln_svi_options){.auto_guide = "normal"},
                   "the guide is \"full-rank\" there, but \"normal\" here");
    assert_refused(TABLE, usual, (kiln_svi_options){.rate = 0.1}, "another optimizer");
    assert_refused(TABLE, usual, (kiln_svi_options){.seed = 4}, "its seed is 11, not 4");
}

static void assert_warns_and_goes_on(const char *table, survey variant, const char *fragment) {
    kiln_data *data = MUST(files_read_data("survey.csv", table));
    kiln_svi_options options = survey_options(&variant, data);
    kiln_svi *fit = MUST(kiln_svi_load_with("converged", &options));
    assert_contains(MUST(kiln_svi_warning(fit, 0)), fragment);
    assert_null(kiln_svi_warning(fit, 1));
    int64_t steps = kiln_svi_steps(fit);
    assert_ok(kiln_svi_converge(fit));
    assert_true(kiln_svi_steps(fit) > steps);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static void changed_formulas_or_statistics_get_a_warning(void **state) {
    (void)state;
    kiln_data *data = MUST(files_read_data("survey.csv", TABLE));
    kiln_svi_options options = survey_options(&usual, data);
    options.rate = 0.05;
    kiln_svi *fit = MUST(kiln_svi_create_with(&options));
    assert_ok(kiln_svi_converge(fit));
    assert_ok(kiln_svi_save(fit, "converged"));
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    assert_warns_and_goes_on(TABLE, (survey){.prior_sd = 2, .shift = 1}, "other formulas");
    assert_warns_and_goes_on("town,x,y\nElm,3,2\nOak,2,1\nElm,4,5\nAsh,7,6\n", usual,
                             "'x.mean' is not as it was");
}

/* ---- Bad files and full disks ---- */

static void assert_bytes_refused(const char *bytes, size_t size, const char *fragment) {
    remove("bad");
    FILE *file = fopen("bad", "wb");
    assert_true(file && fwrite(bytes, 1, size, file) == size);
    assert_int_equal(fclose(file), 0);
    kiln_data *data = MUST(files_read_data("survey.csv", TABLE));
    kiln_svi_options options = survey_options(&usual, data);
    assert_null(kiln_svi_load_with("bad", &options));
    assert_error_contains(fragment);
    kiln_data_destroy(data);
}

/* Overwrites some of the fixture's header, and mends the checksum. */
static void assert_edit_refused(kiln_mapping good, const char *from, const char *to,
                                const char *fragment) {
    char *bytes = memcpy(MUST(malloc(good.size)), good.bytes, good.size);
    memcpy(MUST(memmem(bytes, good.size, from, strlen(from))), to, strlen(from));
    uint32_t checksum = kiln_crc32(0, bytes, good.size - sizeof checksum);
    memcpy(bytes + good.size - sizeof checksum, &checksum, sizeof checksum);
    assert_bytes_refused(bytes, good.size, fragment);
    free(bytes);
}

static void damaged_and_newer_files_are_refused(void **state) {
    (void)state;
    kiln_mapping good = {0};
    assert_ok(kiln_mapping_open(FIXTURE, &good));
    char *bytes = memcpy(MUST(malloc(good.size)), good.bytes, good.size);
    assert_bytes_refused(bytes, 0, "bad is empty");
    for (size_t at = 1; at < good.size; at += 1 + at / 16) {
        assert_bytes_refused(bytes, at, "bad is cut short");
        bytes[at] ^= 4;
        assert_bytes_refused(bytes, good.size, "bad ");
        bytes[at] ^= 4;
    }
    bytes[good.size - 100] ^= 1;
    assert_bytes_refused(bytes, good.size, "do not match its checksum");
    assert_edit_refused(good, "version\":\"1", "version\":\"2", "format version 2, but");
    assert_edit_refused(good, "kiln-fit", "anything", "not the checkpoint of a Kiln fit");
    assert_edit_refused(good, "\"25\"", "\"26\"", "lacks a loss for each step");
    assert_edit_refused(good, "next_review", "last_review", "no valid schedule");
    assert_edit_refused(good, "first.sd", "third.sd", "no real array 'optimizer/adam.first.sd'");
    assert_null(kiln_svi_load("absent", .model = mean_model));
    assert_error_contains("cannot open absent");
    free(bytes);
    kiln_mapping_close(&good);
}

static void a_full_disk_keeps_the_checkpoint_and_the_fit(void **state) {
    (void)state;
    kiln_data *data = one_to_five();
    kiln_svi *fit =
        MUST(kiln_svi_create(MEAN(data), .checkpoint = "full/fit", .checkpoint_seconds = 1e-9));
    assert_ok(kiln_svi_run(fit, 3));
    assert_ok(kiln_svi_save(fit, "before"));
    assert_true(same_bytes("full/fit", "before"));

    struct rlimit usual_limit;
    getrlimit(RLIMIT_FSIZE, &usual_limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = 500, .rlim_max = usual_limit.rlim_max});
    kiln_status ran = kiln_svi_run(fit, 4), saved = kiln_svi_save(fit, "full/fit");
    setrlimit(RLIMIT_FSIZE, &usual_limit);
    assert_int_equal(ran, KILN_OK);
    assert_int_equal(saved, KILN_FAILED);
    assert_error_contains("cannot write full/fit: File too large");
    assert_contains(MUST(kiln_svi_warning(fit, 0)), "File too large; the fit goes on");
    assert_null(kiln_svi_warning(fit, 1));
    assert_true(same_bytes("full/fit", "before"));
    assert_int_equal(files_count("full"), 1);

    assert_ok(kiln_svi_save(fit, "full/fit"));
    kiln_svi *loaded = MUST(kiln_svi_load("full/fit", MEAN(data)));
    assert_int_equal(kiln_svi_steps(loaded), 7);
    kiln_svi_destroy(loaded);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

int main(int argc, char **argv) {
    if (launch_role()) return play(launch_role());
    if (argc == 2) return save_after("half", 10, "resumed", argv[1], 4), 0;
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(a_new_process_goes_on_with_the_same_bits),
        KILN_TEST_ON_EACH_DEVICE(workers_and_devices_share_one_layout),
        KILN_TEST_ON_COMPILED_DEVICES(three_processes_save_and_go_on),
        cmocka_unit_test(the_stopping_rule_goes_on_where_it_was),
        KILN_TEST_ON(version_1_still_loads, reference),
        cmocka_unit_test(another_fit_is_refused_with_the_difference),
        cmocka_unit_test(changed_formulas_or_statistics_get_a_warning),
        cmocka_unit_test(damaged_and_newer_files_are_refused),
        cmocka_unit_test(a_full_disk_keeps_the_checkpoint_and_the_fit)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
