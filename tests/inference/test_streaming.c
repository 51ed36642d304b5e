/* A fit whose rows do not fit on its device takes the same steps as one whose rows do. */
#include "tests/inference/ratings.h"

/* An epoch is 40 or 41 steps, so that windows begin within epochs, and strata differ in length. */
enum { ROWS = 40900, BATCH = 1000, STEPS = 90, WIDTH = 20 };

static const ratings usual = {.rows = ROWS, .users = 50, .films = 30, .batch = BATCH};

/* With a statistic of all the rows, bytes, and a matrix whose rows run along its second axis. */
static void wide_model(void *context) {
    (void)context;
    kiln_tensor x = kiln_input("x"), w = kiln_sample("w", kiln_iid(kiln_normal(0, 1), WIDTH));
    kiln_tensor centred = kiln_sub(x, kiln_mean(x, 0));
    KILN_PLATE("rows", ROWS, .batch = BATCH) {
        kiln_tensor mean = kiln_add(kiln_subsample(centred, 0),
                                    kiln_matmul(column_at_rows("pixels"), kiln_mul(w, 0.01)),
                                    kiln_sum(kiln_subsample(kiln_input("across"), 1), 0));
        kiln_observe("y", kiln_normal(mean, 1), column_at_rows("y"));
    }
}

static kiln_data *wide_data(void) {
    static uint8_t pixels[ROWS * WIDTH];
    static float across[2 * ROWS];
    for (int i = 0; i < ROWS * WIDTH; i++) pixels[i] = (uint8_t)(i * 7919U >> 5);
    for (int i = 0; i < 2 * ROWS; i++) across[i] = sinf((float)i);
    kiln_data *data = ratings_data(&usual);
    assert_ok(kiln_data_add(data, "pixels", KILN_U8, pixels, ROWS, WIDTH));
    assert_ok(kiln_data_add(data, "across", KILN_F32, across, 2, ROWS));
    return data;
}

static int lift_limit(void **state) {
    (void)state;
    return unsetenv("KILN_DEVICE_MB");
}

static void takes_the_resident_steps(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = wide_data();
    for (int wide = 0; wide < 2; wide++) {
        kiln_svi_options options = ratings_options(wide ? wide_model : ratings_model, &usual, data);
        lift_limit(NULL);
        kiln_svi *resident = fit_for(options, "reference", 1, STEPS);
        assert_int_equal(kiln_svi_facts_of(resident)->streamed_steps, 0);
        setenv("KILN_DEVICE_MB", wide ? "0.8" : "0.6", 1);
        kiln_svi *streamed = fit_for(options, device, 1 + wide, 7);
        assert_ok(kiln_svi_run(streamed, STEPS - 7));
        assert_in_range(kiln_svi_facts_of(streamed)->streamed_steps, 2, 16);
        assert_true(kiln_svi_facts_of(streamed)->memory_bytes < (wide ? 0.8 : 0.6) * 0x1p20);
        double elbos[2];
        assert_ok(kiln_svi_elbo(resident, 2, &elbos[0], NULL));
        assert_ok(kiln_svi_elbo(streamed, 2, &elbos[1], NULL));
        assert_close(elbos[1], elbos[0], 0, 1e-9);
        assert_same_fit(streamed, resident, 1e-10);
        kiln_svi_destroy(resident);
    }
    kiln_data_destroy(data);
}

static void resumes_within_a_window(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = ratings_data(&usual);
    setenv("KILN_DEVICE_MB", "0.6", 1);
    kiln_svi_options options = ratings_options(ratings_model, &usual, data);
    kiln_svi *straight = fit_for(options, device, 1, 13);
    assert_ok(kiln_svi_save(straight, "early"));
    assert_ok(kiln_svi_run(straight, 40));
    assert_ok(kiln_svi_save(straight, "straight"));
    options.device = device;
    options.workers = 1;
    kiln_svi *resumed = MUST(kiln_svi_load_with("early", &options));
    assert_true(kiln_svi_facts_of(resumed)->streamed_steps > 1);
    assert_ok(kiln_svi_run(resumed, 40));
    assert_ok(kiln_svi_save(resumed, "resumed"));
    assert_true(same_bytes("resumed", "straight"));
    kiln_svi_destroy(resumed);
    kiln_svi_destroy(straight);
    kiln_data_destroy(data);
}

/* Later windows' rows must not stand in for those of the step that failed. */
static void stops_at_a_bad_row(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    static double y[ROWS];
    y[ROWS / 2] = 1e200;
    kiln_data *data = with_column(NULL, "y", y, ROWS);
    int64_t steps[2];
    setenv("KILN_DEVICE_MB", "0.2", 1);
    for (int i = 0; i < 2; i++) {
        kiln_svi_options options = ratings_options(mean_model, NULL, data);
        options.context = &(int){BATCH};
        kiln_svi *fit = fit_for(options, i ? device : "reference", 1, 0);
        assert_int_equal(kiln_svi_facts_of(fit)->streamed_steps > 0, i);
        assert_int_equal(kiln_svi_run(fit, STEPS), KILN_FAILED);
        steps[i] = kiln_svi_steps(fit);
        kiln_svi_destroy(fit);
    }
    assert_int_equal(steps[1], steps[0]);
    kiln_data_destroy(data);
}

static void says_so(void **state) {
    (void)state;
    kiln_data *data = ratings_data(&usual);
    kiln_svi_options options = ratings_options(ratings_model, &usual, data);
    options.device = "cpu";
    options.workers = 1;
    for (int fits = 0; fits < 2; fits++) {
        setenv("KILN_DEVICE_MB", fits ? "10" : "0.6", 1);
        kiln_description *description = MUST(kiln_describe_with(&options));
        assert_int_equal(strstr(description->text, "streamed") == NULL, fits);
        kiln_description_destroy(description);
    }
    setenv("KILN_DEVICE_MB", "4 GB", 1);
    assert_null(kiln_describe_with(&options));
    assert_error_contains("KILN_DEVICE_MB is '4 GB'");
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {KILN_TEST_ON_COMPILED_DEVICES(takes_the_resident_steps),
                                       KILN_TEST_ON_COMPILED_DEVICES(resumes_within_a_window),
                                       KILN_TEST_ON_COMPILED_DEVICES(stops_at_a_bad_row),
                                       cmocka_unit_test(says_so)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
