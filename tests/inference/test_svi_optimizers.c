/* The published optimizers against their formulas, their schedules, and rates by name. */
#include "tests/inference/resuming.h"

#define create(...) kiln_svi_create(.device = "reference", __VA_ARGS__)

static double value_of(kiln_svi *fit, const char *name) {
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    double value = *elements_of(found, name);
    kiln_values_destroy(found);
    return value;
}

/* ---- Steps ---- */

/* The loss's slope is 4 (w - 6). */
static void bowl(void *context) {
    (void)context;
    kiln_observe("y", kiln_normal(kiln_param("w", 1.0), 0.5), 6);
}

typedef struct textbook {
    double w, first, second;
} textbook;

/* The options are spelled out, where the fit may take its defaults. */
static void textbook_step(textbook *t, const kiln_svi_options *o, int step) {
    double g = 4 * (t->w - 6);
    if (o->clip) g = fmax(-o->clip, fmin(g, o->clip));
    if (strcmp(o->optimizer, "adamw") == 0)
        t->w *= 1 - o->rate * o->weight_decay;
    else
        g += o->weight_decay * t->w;
    if (strstr(o->optimizer, "adam")) {
        t->first = o->momentum * t->first + (1 - o->momentum) * g;
        t->second = o->square_decay * t->second + (1 - o->square_decay) * g * g;
        t->w -= o->rate * t->first / (1 - pow(o->momentum, step)) /
                (sqrt(t->second / (1 - pow(o->square_decay, step))) + 1e-8);
        return;
    }
    if (strcmp(o->optimizer, "rmsprop") == 0) {
        t->second = o->square_decay * t->second + (1 - o->square_decay) * g * g;
        g /= sqrt(t->second) + 1e-8;
    }
    if (strcmp(o->optimizer, "adagrad") == 0) g /= sqrt(t->second += g * g) + 1e-10;
    t->first = o->momentum * t->first + g;
    t->w -= o->rate * t->first;
}

#define SETTINGS(name, r, m, s, w, c)                                                              \
    {                                                                                              \
        .optimizer = (name), .rate = (r), .momentum = (m), .square_decay = (s),                    \
        .weight_decay = (w), .clip = (c)                                                           \
    }

static void steps_follow_the_published_formulas(void **state) {
    (void)state;
    static const kiln_svi_options pairs[][2] = {
        {{.optimizer = "adam"}, SETTINGS("adam", 0.01, 0.9, 0.999, 0, 0)},
        {{.rate = 0.5, .momentum = KILN_ZERO, .square_decay = 0.7, .weight_decay = 2},
         SETTINGS("adam", 0.5, 0, 0.7, 2, 0)},
        {{.optimizer = "adamw", .rate = 0.5}, SETTINGS("adamw", 0.5, 0.9, 0.999, 0.01, 0)},
        {{.optimizer = "clipped-adam", .rate = 0.5},
         SETTINGS("clipped-adam", 0.5, 0.9, 0.999, 0, 10)},
        {{.optimizer = "sgd"}, SETTINGS("sgd", 1e-4, 0.9, 0, 0, 0)},
        {{.optimizer = "sgd", .rate = 0.1, .momentum = KILN_ZERO, .clip = 5},
         SETTINGS("sgd", 0.1, 0, 0, 0, 5)},
        {{.optimizer = "rmsprop"}, SETTINGS("rmsprop", 0.01, 0, 0.99, 0, 0)},
        {{.optimizer = "rmsprop", .momentum = 0.5}, SETTINGS("rmsprop", 0.01, 0.5, 0.99, 0, 0)},
        {{.optimizer = "adagrad"}, SETTINGS("adagrad", 0.1, 0, 0, 0, 0)}};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        kiln_svi_options options = pairs[i][0];
        options.struct_size = sizeof options;
        options.model = bowl;
        kiln_svi *fit = fit_for(options, "reference", 1, 0);
        textbook expected = {.w = 1};
        for (int step = 1; step <= 15; step++) {
            assert_ok(kiln_svi_run(fit, 1));
            textbook_step(&expected, &pairs[i][1], step);
            assert_close(value_of(fit, "w"), expected.w, 1e-12, 0);
        }
        kiln_svi_destroy(fit);
    }
}

static void assert_optimizer_shards_and_resumes(const char *optimizer, const char *device) {
    kiln_data *data = count_data();
    count_variant variant = {.per_row = true, .batch = 17};
    bool has_momentum = strcmp(optimizer, "adagrad") != 0;
    assert_shards_and_resumes(
        KILN_SVI_OPTIONS_(.model = count_model, .context = &variant, .data = data,
                          .optimizer = optimizer, .momentum = 0.5 * has_momentum,
                          .weight_decay = 0.1, .rates = "auto.z.*=0.003", .schedule = "cosine",
                          .warmup_steps = 4, .decay_steps = 16, .final_rate = KILN_ZERO),
        device);
    kiln_data_destroy(data);
}

static void every_optimizer_shards_and_resumes(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    static const char *const names[] = {"adam", "adamw",   "clipped-adam",
                                        "sgd",  "rmsprop", "adagrad"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        assert_optimizer_shards_and_resumes(names[i], device);
}

static void a_compiled_optimizer_shards_and_resumes(void **state) {
    (void)state;
    assert_optimizer_shards_and_resumes("rmsprop", "cpu");
}

/* ---- Rates ---- */

/* Under plain SGD, each parameter rises by its rate in every step. */
static void slopes(void *context) {
    (void)context;
    kiln_factor("rise",
                kiln_add(kiln_param("w", 0.0), kiln_param("net.a", 0.0), kiln_param("net.b", 0.0)));
}

#define SGD .model = slopes, .optimizer = "sgd", .momentum = KILN_ZERO

static void schedules_give_their_rates(void **state) {
    (void)state;
    static const struct {
        const char *name;
        double rates[8];
    } cases[] = {{"linear", {8, 16, 16, 12.25, 8.5, 4.75, 1, 1}},
                 {"cosine", {8, 16, 16, 13.80330085890, 8.5, 3.19669914110, 1, 1}},
                 {"exponential", {8, 16, 16, 8, 4, 2, 1, 1}}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        kiln_svi *fit = MUST(create(SGD, .rate = 16, .schedule = cases[i].name, .warmup_steps = 2,
                                    .decay_steps = 4, .final_rate = 1));
        for (int step = 0; step < 8; step++) {
            double before = value_of(fit, "w");
            assert_ok(kiln_svi_run(fit, 1));
            assert_close(value_of(fit, "w") - before, cases[i].rates[step], 1e-9, 0);
        }
        kiln_svi_destroy(fit);
    }
}

static void convergence_waits_for_the_schedule(void **state) {
    (void)state;
    kiln_svi *constant = MUST(create(.model = bowl, .rate = 0.1));
    kiln_svi *dropping = MUST(create(.model = bowl, .rate = 0.1, .schedule = "plateau"));
    kiln_svi *timed =
        MUST(create(.model = bowl, .rate = 0.1, .schedule = "linear", .decay_steps = 3000));
    kiln_svi *const fits[] = {constant, dropping, timed};
    for (int i = 0; i < 3; i++) assert_ok(kiln_svi_converge(fits[i]));
    assert_true(kiln_svi_steps(constant) < 1000 && kiln_svi_steps(timed) > 3000);
    assert_true(kiln_svi_steps(dropping) >= kiln_svi_steps(constant) + 3 * 400);
    for (int i = 0; i < 3; i++) kiln_svi_destroy(fits[i]);
}

static void parameters_may_have_rates_of_their_own(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(SGD, .rate = 2, .rates = "net.b=0, net.*=0.5", .warmup_steps = 2));
    assert_ok(kiln_svi_run(fit, 2));
    assert_close(value_of(fit, "w"), 3, 1e-12, 0);
    assert_close(value_of(fit, "net.a"), 0.75, 1e-12, 0);
    assert_close(value_of(fit, "net.b"), 0, 0, 0);
    kiln_svi_destroy(fit);
}

static void a_resumed_fit_may_change_its_schedule_but_not_its_optimizer(void **state) {
    (void)state;
    kiln_svi *fit =
        MUST(create(SGD, .rate = 2, .schedule = "linear", .decay_steps = 1, .final_rate = 1));
    assert_ok(kiln_svi_run(fit, 2));
    assert_ok(kiln_svi_save(fit, "sgd"));
    kiln_svi_destroy(fit);
    fit =
        MUST(kiln_svi_load("sgd", .model = slopes, .device = "reference", .schedule = "constant"));
    assert_ok(kiln_svi_run(fit, 1));
    assert_close(value_of(fit, "w"), 5, 1e-12, 0);
    kiln_svi_destroy(fit);
    assert_null(kiln_svi_load("sgd", .model = slopes, .device = "reference", .optimizer = "adam"));
    assert_error_contains("\"sgd\" there, but \"adam\" here");
}

#define assert_refused(fragment, ...)                                                              \
    do {                                                                                           \
        assert_null(create(.model = slopes, __VA_ARGS__));                                         \
        assert_error_contains(fragment);                                                           \
    } while (0)

static void bad_settings_name_their_cause(void **state) {
    (void)state;
    assert_refused("no optimizer 'lion'", .optimizer = "lion");
    assert_refused("adagrad has no momentum", .optimizer = "adagrad", .momentum = 0.9);
    assert_refused("momentum is 1, but", .momentum = 1);
    assert_refused("clip is nan", .clip = NAN);
    assert_refused("no schedule 'step'", .schedule = "step");
    assert_refused("needs its number of decay steps", .schedule = "cosine");
    assert_refused("need a linear, cosine or exponential", .decay_steps = 5);
    assert_refused("cannot end at a learning rate of 0", .schedule = "exponential",
                   .decay_steps = 5, .final_rate = KILN_ZERO);
    assert_refused("neither can be negative", .warmup_steps = -3);
    assert_refused("'w=fast'", .rates = "w=fast");
    assert_refused("'0.1'; write PARAMETER=RATE", .rates = "0.1");
    assert_refused("'v', which matches none of the parameters: net.a net.b w", .rates = "v=1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_follow_the_published_formulas),
        KILN_TEST_ON(every_optimizer_shards_and_resumes, reference),
        KILN_TEST_ON(every_optimizer_shards_and_resumes, cuda),
        cmocka_unit_test(a_compiled_optimizer_shards_and_resumes),
        cmocka_unit_test(schedules_give_their_rates),
        cmocka_unit_test(convergence_waits_for_the_schedule),
        cmocka_unit_test(parameters_may_have_rates_of_their_own),
        cmocka_unit_test(a_resumed_fit_may_change_its_schedule_but_not_its_optimizer),
        cmocka_unit_test(bad_settings_name_their_cause)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
