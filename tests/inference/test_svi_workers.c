/* Workers do not change the answer, and fail together. */
#include "tests/inference/fitting.h"

#include "tests/parallel/double_nccl.h"

#include <dlfcn.h>

static const count_variant variants[] = {
    {0}, {.batch = 17}, {.per_row = true}, {.per_row = true, .batch = 17}};

static void losses_agree_across_workers_and_devices(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = count_data();
    for (int v = 0; v < 4; v++) {
        kiln_svi *oracle = count_fit(data, &variants[v], "reference", 1);
        kiln_svi *on_cpu = count_fit(data, &variants[v], "cpu", 1);
        assert_true(kiln_svi_losses(oracle)[COMPARED_STEPS - 1] != kiln_svi_losses(oracle)[0]);
        for (const int *workers = (const int[]){1, 2, 3, 8, 0}; *workers; workers++) {
            kiln_svi *fit = count_fit(data, &variants[v], device, *workers);
            const kiln_svi_facts *facts = kiln_svi_facts_of(fit);
            assert_int_equal(facts->workers, *workers);
            assert_string_equal(facts->sharded_plate, "rows");
            /* A Newton step may sum over split levels what the first all-reduce gave them. */
            assert_in_range(facts->exchanges, *workers > 1, 2 * (*workers > 1));
            assert_same_losses(fit, oracle, 1e-9);
            assert_same_losses(fit, on_cpu, 1e-9);
            assert_same_values(MUST(kiln_svi_parameters(fit)), MUST(kiln_svi_parameters(oracle)),
                               1e-8);
            kiln_svi_destroy(fit);
        }
        kiln_svi_destroy(on_cpu);
        kiln_svi_destroy(oracle);
    }
    kiln_data_destroy(data);
}

static void results_agree_across_workers(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = count_data();
    kiln_svi *fits[] = {count_fit(data, &variants[3], "reference", 1),
                        count_fit(data, &variants[3], device, 3)};
    kiln_draws *draws[] = {MUST(kiln_svi_draws(fits[0], 300)), MUST(kiln_svi_draws(fits[1], 260))};
    for (int i = 0; i < kiln_draws_site_count(draws[0]); i++) {
        const kiln_drawn_site *want = kiln_draws_at(draws[0], i), *got = kiln_draws_at(draws[1], i);
        for (int64_t at = 0; at < 260 * want->element_count; at++)
            assert_close(got->draws[at], want->draws[at], 1e-8, 1e-8);
    }
    assert_same_values(MUST(kiln_svi_gradient(fits[1], NULL)),
                       MUST(kiln_svi_gradient(fits[0], NULL)), 1e-7);
    for (int i = 0; i < 2; i++) {
        kiln_draws_destroy(draws[i]);
        kiln_svi_destroy(fits[i]);
    }
    kiln_data_destroy(data);
}

static void ten_normals(void *context) {
    (void)context;
    KILN_PLATE("rows", 10) {
        kiln_sample("x", kiln_normal(0, 1));
    }
}

static void prior_draws_keep_their_rows(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_draws *one = MUST(kiln_predict(.model = ten_normals, .device = device, .workers = 1));
    kiln_draws *two = MUST(kiln_predict(.model = ten_normals, .device = device, .workers = 2));
    const kiln_drawn_site *want = kiln_draws_find(one, "x"), *got = kiln_draws_find(two, "x");
    assert_null(kiln_draws_warning(two, 0));
    assert_int_equal(got->element_count, 10);
    assert_memory_equal(got->draws, want->draws, 10 * 1000 * sizeof(double));
    for (int row = 0; row < 10; row++) {
        assert_true(row == 0 || got->draws[row] != got->draws[row - 1]);
        assert_close(summary_of(two, "x", row).sd, 1, 4.5 / sqrt(2 * 1000), 0);
    }
    kiln_draws_destroy(one);
    kiln_draws_destroy(two);
}

static void the_prior_counts_once_and_shards_may_be_empty(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = one_to_five(), *at = with_number(NULL, "m", 0);
    for (int workers = 1; workers <= 8; workers *= 2) {
        double log_prob = 0;
        kiln_values *gradient = MUST(kiln_logp(&log_prob, .model = mean_model, .data = data,
                                               .at = at, .device = device, .workers = workers));
        assert_null(kiln_values_warning(gradient, 0));
        assert_close(log_prob, -33.01363119923, 1e-10, 0);
        assert_close(*elements_of(gradient, "m"), 15, 1e-12, 0);
        kiln_values_destroy(gradient);
    }
    kiln_data_destroy(at);
    kiln_data_destroy(data);
}

/* ---- The sharded axis in different positions ---- */

static void captions(void *context) {
    (void)context;
    kiln_tensor w = kiln_sample("w", kiln_normal(0, 1));
    KILN_PLATE("batch", 128) {
        kiln_tensor images = kiln_input("images");
        kiln_tensor brightness = kiln_mean(kiln_mean(kiln_mean(images, -1), -1), -1);
        KILN_PLATE("time", 183, .dim = -2) {
            kiln_observe("tokens", kiln_normal(kiln_mul(w, brightness), 1), kiln_input("tokens"));
        }
    }
}

static kiln_data *caption_data(int64_t token_rows, int64_t token_columns) {
    enum { PIXELS = 3 * 41 * 266 };
    uint8_t *bytes = malloc(128 * PIXELS);
    assert_non_null(bytes);
    for (int i = 0; i < 128 * PIXELS; i++) bytes[i] = (i / PIXELS + i % 3) % 7;
    kiln_data *data = MUST(kiln_data_create());
    assert_ok(kiln_data_add(data, "images", KILN_U8, bytes, 128, 3, 41, 266));
    assert_ok(
        kiln_data_add(data, "tokens", KILN_U8, bytes + PIXELS / 2, token_rows, token_columns));
    free(bytes);
    return data;
}

static void arrays_split_along_their_plate(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = caption_data(183, 128);
    kiln_svi *fits[2];
    for (int i = 0; i < 2; i++) {
        fits[i] = MUST(kiln_svi_create(.model = captions, .data = data, .device = device,
                                       .workers = i + 1, .precision = 64, .plain_start = true));
        assert_ok(kiln_svi_run(fits[i], 2));
    }
    assert_string_equal(kiln_svi_facts_of(fits[1])->sharded_plate, "batch");
    assert_same_losses(fits[1], fits[0], 1e-9);
    for (int i = 0; i < 2; i++) kiln_svi_destroy(fits[i]);
    kiln_data_destroy(data);

    data = caption_data(128, 183);
    assert_null(kiln_svi_create(.model = captions, .data = data, .device = device));
    assert_error_contains("(128, 183)");
    assert_error_contains("(183, 128)");
    kiln_data_destroy(data);
}

/* ---- Choosing the plate ---- */

typedef struct two_plates {
    kiln_sharding small, large;
    bool lagged; /* the large plate's rows use each other */
} two_plates;

static void two_plate_model(void *context) {
    const two_plates *marks = context;
    KILN_PLATE("small", 3, .shard = marks->small) {
        kiln_sample("a", kiln_normal(0, 1));
    }
    kiln_tensor b = {0};
    KILN_PLATE("large", 200, .shard = marks->large) {
        b = kiln_sample("b", kiln_normal(0, 1));
    }
    if (!marks->lagged) return;
    kiln_tensor steps = kiln_sub(kiln_slice(b, 1, 200, 0), kiln_slice(b, 0, 199, 0));
    kiln_factor("smooth", kiln_neg(kiln_sum(kiln_square(steps), 0)));
}

static kiln_svi *two_plate_fit(two_plates marks) {
    return kiln_svi_create(.model = two_plate_model, .context = &marks, .device = "reference",
                           .workers = 2, .auto_guide = "normal", .plain_start = true);
}

static void assert_sharded(two_plates marks, const char *plate) {
    kiln_svi *fit = MUST(two_plate_fit(marks));
    assert_string_equal(kiln_svi_facts_of(fit)->sharded_plate, plate);
    assert_null(kiln_svi_warning(fit, 0));
    kiln_svi_destroy(fit);
}

static void the_marked_or_largest_plate_is_sharded(void **state) {
    (void)state;
    assert_sharded((two_plates){0}, "large");
    assert_sharded((two_plates){.small = KILN_ALWAYS}, "small");
    assert_sharded((two_plates){.large = KILN_NEVER}, "small");
    assert_sharded((two_plates){.lagged = true}, "small");

    assert_null(two_plate_fit((two_plates){.large = KILN_ALWAYS, .lagged = true}));
    assert_error_contains("plate 'large' cannot be split");
    assert_error_contains("slice");
    assert_null(two_plate_fit((two_plates){KILN_ALWAYS, KILN_ALWAYS, false}));
    assert_error_contains("only one plate");

    kiln_svi *fit = MUST(two_plate_fit((two_plates){.small = KILN_NEVER, .lagged = true}));
    assert_int_equal(kiln_svi_facts_of(fit)->workers, 1);
    assert_non_null(strstr(kiln_svi_warning(fit, 0), "one worker, since plate 'large'"));
    assert_ok(kiln_svi_run(fit, 2));
    kiln_svi_destroy(fit);
}

static void impure_model(void *runs) {
    kiln_sample("m", kiln_normal(__atomic_add_fetch((int *)runs, 1, __ATOMIC_SEQ_CST), 1));
    ten_normals(NULL);
}

static void workers_with_different_models_are_refused(void **state) {
    (void)state;
    int runs = 0;
    assert_null(kiln_svi_create(.model = impure_model, .context = &runs, .device = "reference",
                                .workers = 2));
    assert_error_contains("different models");
}

/* ---- Refused steps ---- */

static void assert_refused_twice(kiln_svi *fit, const char *const *fragments) {
    kiln_values *before = MUST(kiln_svi_parameters(fit));
    int64_t steps = kiln_svi_steps(fit);
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_int_equal(kiln_svi_run(fit, 5), KILN_FAILED);
        for (const char *const *each = fragments; *each; each++) assert_error_contains(*each);
        assert_int_equal(kiln_svi_steps(fit), steps);
    }
    assert_same_values(MUST(kiln_svi_parameters(fit)), before, 0);
    kiln_svi_destroy(fit);
}

static void a_missing_observation_stops_all_workers(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = with_column(NULL, "y", (const double[]){1, 2, 3, NAN, 5}, 5);
    assert_refused_twice(
        MUST(kiln_svi_create(.model = mean_model, .data = data, .device = device, .workers = 3)),
        (const char *const[]){"step 1 was refused", "site 'y'", "[3]", NULL});
    kiln_data_destroy(data);
}

static void root_model(void *context) {
    (void)context;
    kiln_tensor w = kiln_param("w", 0.0), fine = kiln_param("fine", 0.5);
    KILN_PLATE("rows", 3) {
        kiln_observe("y", kiln_normal(kiln_add(kiln_sqrt(w), fine), 1), kiln_full(1.0, 3));
    }
}

static void an_infinite_gradient_stops_all_workers(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    assert_refused_twice(MUST(kiln_svi_create(.model = root_model, .device = device, .workers = 3)),
                         (const char *const[]){"gradient of parameter 'w' is -inf", NULL});
}

/* The last row's scale reaches 0 in the fourth step. */
static void expiring_model(void *context) {
    (void)context;
    KILN_PLATE("rows", 6) {
        kiln_sample("z", kiln_normal(1, kiln_sub(8.0, kiln_add(kiln_arange(6), kiln_step()))));
    }
}

static void steps_before_a_fault_are_kept(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_svi *fits[2];
    for (int i = 0; i < 2; i++)
        fits[i] = MUST(kiln_svi_create(.model = expiring_model, .device = device, .workers = 2,
                                       .auto_guide = "normal"));
    assert_ok(kiln_svi_run(fits[0], 3));
    assert_int_equal(kiln_svi_run(fits[1], 100), KILN_FAILED);
    assert_same_losses(fits[1], fits[0], 0);
    assert_same_values(MUST(kiln_svi_parameters(fits[1])), MUST(kiln_svi_parameters(fits[0])), 0);
    assert_refused_twice(fits[1], (const char *const[]){"step 4", "site 'z'", "scale", NULL});
    kiln_svi_destroy(fits[0]);
}

/* ---- NCCL between threads ---- */

static void threads_on_one_gpu_keep_the_rules_of_nccl(void **state) {
    (void)state;
    kiln_test_require_gpu();
    static const char path[] = KILN_TEST_BINARY_DIR "/double_nccl.so";
    void *library = dlopen(path, RTLD_NOW);
    assert_non_null(library);
    const double_controls *nccl = dlsym(library, "double_nccl");
    if (!nccl) skip(); /* built without NCCL */
    nccl->reset(23003, NULL);
    setenv("KILN_NCCL_LIBRARY", path, 1);
    setenv("KILN_COLLECTIVE", "nccl", 1);
    kiln_data *data = count_data();
    kiln_svi *oracle = count_fit(data, &variants[3], "reference", 1);
    kiln_svi *fit = count_fit(data, &variants[3], "cuda:0", 3);
    assert_same_losses(fit, oracle, 1e-9);
    assert_true(nccl->counts().sums >= COMPARED_STEPS);
    kiln_svi_destroy(fit);
    kiln_svi_destroy(oracle);
    kiln_data_destroy(data);
    assert_string_equal(nccl->violation(), "");
    assert_int_equal(nccl->counts().alive, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(losses_agree_across_workers_and_devices),
        KILN_TEST_ON_EACH_DEVICE(results_agree_across_workers),
        KILN_TEST_ON_EACH_DEVICE(prior_draws_keep_their_rows),
        KILN_TEST_ON_EACH_DEVICE(the_prior_counts_once_and_shards_may_be_empty),
        KILN_TEST_ON_EACH_DEVICE(arrays_split_along_their_plate),
        cmocka_unit_test(the_marked_or_largest_plate_is_sharded),
        cmocka_unit_test(workers_with_different_models_are_refused),
        KILN_TEST_ON_EACH_DEVICE(a_missing_observation_stops_all_workers),
        KILN_TEST_ON_EACH_DEVICE(an_infinite_gradient_stops_all_workers),
        KILN_TEST_ON_EACH_DEVICE(steps_before_a_fault_are_kept),
        /* Last, since it changes the environment. */
        cmocka_unit_test(threads_on_one_gpu_keep_the_rules_of_nccl)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
