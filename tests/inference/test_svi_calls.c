/* The calls of a fit: the optimizer's exact steps, options, mistakes, progress and concurrency.
 * None of this depends on a backend, so most of it runs on the one that compiles nothing. */
#include "tests/inference/fitting.h"

#include "inference/svi/optimizers/optimizer.h"
#include "inference/svi/stopping.h"

#include <kiln/scan.h>
#include <pthread.h>

#define create(...) kiln_svi_create(.device = "reference", __VA_ARGS__)

/* ---- Adam ---- */

typedef struct textbook {
    double value, first, second;
    int steps;
} textbook;

static void textbook_step(textbook *adam, double gradient) {
    adam->first = 0.9 * adam->first + 0.1 * gradient;
    adam->second = 0.999 * adam->second + 0.001 * gradient * gradient;
    adam->steps++;
    adam->value -= 0.05 * adam->first / (1 - pow(0.9, adam->steps)) /
                   (sqrt(adam->second / (1 - pow(0.999, adam->steps))) + 1e-8);
}

static void row_parameters(void *context) {
    (void)context;
    kiln_tensor shared = kiln_param("shared", 0.0);
    KILN_PLATE("rows", 5, .batch = 2) {
        kiln_tensor own = kiln_param("own", kiln_full(0.0, 5));
        kiln_observe("y", kiln_normal(kiln_add(shared, own), 1),
                     kiln_subsample(kiln_input("y"), 0));
    }
}

static void a_rate_gives_plain_adam_on_the_visited_rows(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = one_to_five();
    kiln_svi *fit = MUST(kiln_svi_create(.model = row_parameters, .data = data, .device = device,
                                         .precision = 64, .rate = 0.05));
    textbook shared = {0}, own[5] = {{0}};
    for (int step = 0; step < 12; step++) {
        kiln_values *gradient = MUST(kiln_svi_gradient(fit, NULL));
        assert_ok(kiln_svi_run(fit, 1));
        kiln_values *found = MUST(kiln_svi_parameters(fit));
        textbook_step(&shared, *elements_of(gradient, "shared"));
        assert_close(*elements_of(found, "shared"), shared.value, 1e-12, 0);
        int visited = 0;
        for (int row = 0; row < 5; row++) {
            double slope = elements_of(gradient, "own")[row];
            if (slope != 0) textbook_step(&own[row], slope);
            visited += slope != 0;
            assert_close(elements_of(found, "own")[row], own[row].value, 1e-12, 0);
        }
        assert_int_equal(visited, 2);
        kiln_values_destroy(found);
        kiln_values_destroy(gradient);
    }
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* At loc 0 and scale 1 the loss has mean 27.5 + 2.5 + 5 log sqrt(2 pi), and the variance of
 * 2.5 e^2 - 15 e for a standard normal e, which is 237.5. */
static void particles_average_independent_draws(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    enum { STEPS = 400, PARTICLES = 16 };
    kiln_data *data = one_to_five();
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = mean_model, .guide = mean_guide, .data = data, .workers = 2,
                             .device = device, .particles = PARTICLES, .rate = 1e-30));
    assert_ok(kiln_svi_run(fit, STEPS));
    double mean = 30 + 2.5 * log(2 * M_PI), variance = 237.5 / PARTICLES, sum = 0, squares = 0;
    for (int step = 0; step < STEPS; step++) {
        sum += kiln_svi_losses(fit)[step] - mean;
        squares += pow(kiln_svi_losses(fit)[step] - mean, 2);
    }
    assert_close(sum / STEPS, 0, 4.5 * sqrt(variance / STEPS), 0);
    assert_close(squares / STEPS, variance, 0, 4.5 * sqrt(2.1 / STEPS));
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* ---- The schedule ---- */

static void the_rate_drops_only_on_plateaus(void **state) {
    (void)state;
    enum { STEPS = 20000, SLOPE_END = 3000 };
    static double losses[STEPS];
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int i = 0; i < STEPS; i++)
        losses[i] = 0.01 * fmax(0, SLOPE_END - i) + gsl_ran_gaussian(random, 1) + 1e6 * !(i % 97);
    gsl_rng_free(random);
    kiln_stopping schedule = kiln_stopping_make((kiln_stopping_config){
        KILN_FIRST_RATE, .drops = true, .averages = true, .patience = 1, .epoch = 1});
    assert_ok(kiln_stopping_review(&schedule, losses, SLOPE_END, true));
    assert_true(schedule.rate == KILN_FIRST_RATE && !schedule.converged);
    assert_ok(kiln_stopping_review(&schedule, losses, STEPS / 2, false));
    assert_true(!schedule.converged && schedule.average_from > SLOPE_END);
    assert_ok(kiln_stopping_review(&schedule, losses, STEPS, true));
    assert_true(schedule.converged);
    assert_close(schedule.rate, KILN_FIRST_RATE / 27, 0, 1e-12);
}

static void worsening_model(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 1));
    kiln_tensor age = kiln_add(kiln_step(), kiln_detach(m)); /* no schedule of steps alone */
    kiln_factor("drift", kiln_mul(-0.1, kiln_minimum(age, 1000)));
}

static void settling_above_the_best_loss_gets_a_warning(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(.model = worsening_model));
    assert_ok(kiln_svi_converge(fit));
    assert_non_null(strstr(MUST(kiln_svi_warning(fit, 0)), "may have diverged"));
    kiln_svi_destroy(fit);
}

static bool go_on(const kiln_progress *progress, void *latest) {
    assert_true(progress->step > ((kiln_progress *)latest)->step && isfinite(progress->loss));
    *(kiln_progress *)latest = *progress;
    return true;
}

static void calls_and_reports_do_not_change_the_fit(void **state) {
    (void)state;
    kiln_data *data = one_to_five();
    kiln_progress latest = {0};
    kiln_svi *straight = MUST(create(.model = mean_model, .data = data));
    kiln_svi *broken = MUST(
        create(.model = mean_model, .data = data, .progress = go_on, .progress_context = &latest));
    assert_ok(kiln_svi_converge(straight));
    for (int i = 0; i < 7; i++) assert_ok(kiln_svi_run(broken, 311));
    assert_int_equal(latest.last_step, 7 * 311);
    kiln_draws_destroy(MUST(kiln_svi_draws(broken, 5)));
    assert_ok(kiln_svi_converge(broken));
    assert_int_equal(latest.step, kiln_svi_steps(straight));
    assert_same_losses(broken, straight, 0);
    assert_null(kiln_svi_warning(straight, 0));
    kiln_svi_destroy(broken);
    kiln_svi_destroy(straight);
    kiln_data_destroy(data);
}

static bool cancel_once(const kiln_progress *progress, void *calls) {
    (void)progress;
    return ++*(int *)calls > 1;
}

static void a_cancelled_or_unconverged_fit_can_go_on(void **state) {
    (void)state;
    kiln_data *data = one_to_five();
    int calls = 0;
    kiln_svi *fit = MUST(create(.model = mean_model, .data = data, .progress = cancel_once,
                                .progress_context = &calls, .max_steps = 300));
    assert_int_equal(kiln_svi_run(fit, INT64_MAX), KILN_CANCELLED);
    assert_int_equal(kiln_svi_steps(fit), 1);
    assert_null(kiln_svi_warning(fit, 0));
    assert_int_equal(kiln_svi_converge(fit), KILN_NOT_CONVERGED);
    assert_int_equal(kiln_svi_steps(fit), 300);
    assert_non_null(strstr(kiln_svi_warning(fit, 0), "not converged after 300 steps"));
    assert_ok(kiln_svi_run(fit, 1));
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* ---- Several fits at once ---- */

typedef struct errand {
    const char *device;
    const kiln_data *data;
    uint64_t seed;
    kiln_svi *fit;
} errand;

static void *run_errand(void *context) {
    errand *own = context;
    own->fit = kiln_svi_create(.model = mean_model, .data = own->data, .device = own->device,
                               .workers = 2, .seed = own->seed);
    kiln_svi_run(own->fit, 100);
    return NULL;
}

static void fits_run_side_by_side(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = one_to_five();
    errand errands[3];
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        errands[i] = (errand){device, data, i, NULL};
        assert_int_equal(pthread_create(&threads[i], NULL, run_errand, &errands[i]), 0);
    }
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 3; i++) {
        errand alone = errands[i];
        run_errand(&alone);
        assert_int_equal(kiln_svi_steps(alone.fit), 100);
        assert_same_losses(errands[i].fit, alone.fit, 0);
        kiln_svi_destroy(alone.fit);
    }
    assert_true(kiln_svi_losses(errands[0].fit)[0] != kiln_svi_losses(errands[1].fit)[0]);
    for (int i = 0; i < 3; i++) kiln_svi_destroy(errands[i].fit);
    kiln_data_destroy(data);
}

static void nesting_model(void *context) {
    kiln_svi_destroy(create(.model = mean_guide));
    mean_guide(context);
}

static void a_fit_cannot_start_inside_another(void **state) {
    (void)state;
    assert_null(create(.model = nesting_model));
    assert_error_contains("cannot start inside a model or a worker");
}

/* ---- Guides ---- */

static void a_and_b(void *context) {
    (void)context;
    kiln_sample("a", kiln_iid(kiln_normal(0, 1), 3));
    kiln_sample("b", kiln_normal(0, 1));
    kiln_observe("y", kiln_normal(0, 1), 0.5);
}

static void with_b_fixed(void *context) {
    KILN_SUBSTITUTE("b", 1) a_and_b(context);
}

static void faulty_guide(void *context) {
    const char *fault = context;
    kiln_tensor loc = kiln_param(strcmp(fault, "reserved") ? "loc" : "adam.rate", 0.0);
    kiln_sample("a", kiln_iid(kiln_normal(loc, 1), strcmp(fault, "short") ? 3 : 2));
    if (!strcmp(fault, "discrete"))
        kiln_sample("b", kiln_poisson(1));
    else if (!strcmp(fault, "flat"))
        kiln_sample("b", kiln_flat(kiln_real()));
    else if (strcmp(fault, "missing") != 0)
        kiln_sample("b", kiln_normal(0, 1));
    if (!strcmp(fault, "c") || !strcmp(fault, "y")) kiln_sample(fault, kiln_normal(0, 1));
}

static void a_guide_must_match_its_model(void **state) {
    (void)state;
    static const char *const faults[][4] = {{"missing", "'b'", "not in the guide", ""},
                                            {"short", "'a'", "(2)", "(3)"},
                                            {"c", "'c'", "which the model does not", ""},
                                            {"y", "'y'", "which the model observes", ""},
                                            {"discrete", "'b'", "discrete in the guide", ""},
                                            {"flat", "'b'", "no normalised density", ""},
                                            {"reserved", "'adam.rate'", "another name", ""}};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        assert_null(create(.model = a_and_b, .guide = faulty_guide, .context = (void *)*faults[i]));
        for (int j = 1; j < 4; j++) assert_error_contains(faults[i][j]);
    }
    kiln_svi_destroy(MUST(create(.model = a_and_b, .guide = faulty_guide, .context = "none")));
    assert_null(create(.model = with_b_fixed, .guide = faulty_guide, .context = "none"));
    assert_error_contains("the guide samples site 'b', to which the model gives a value");
}

static void led_by_a_carry(void *masked) {
    kiln_tensor level = kiln_scalar(0);
    KILN_SCAN("time", 3, &level)
        KILN_MASK(masked ? kiln_lt(level, 1) : kiln_scalar(1)) {
            level =
                kiln_sample("z", kiln_normal(level, 1), .init = masked ? kiln_scalar(0) : level);
        }
}

static void a_guide_cannot_follow_a_carry(void **state) {
    (void)state;
    assert_null(create(.model = led_by_a_carry));
    assert_error_contains("site 'z': its .init follows from a scan's carry");
    assert_null(create(.model = led_by_a_carry, .context = "masked"));
    assert_error_contains("site 'z': its mask follows from a scan's carry");
}

static void sized_model(void *context) {
    const int *sizes = context;
    kiln_sample("wide", kiln_iid(kiln_normal(0, 1), sizes[0]));
    KILN_PLATE("plate", sizes[1]) {
        kiln_sample("each", kiln_normal(0, 1));
    }
}

static void assert_joined(const char *guide, int wide, int plate, int joined, const char *name) {
    kiln_svi *fit = MUST(create(.model = sized_model, .context = (int[]){wide, plate},
                                .auto_guide = guide, .plain_start = true));
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    const kiln_value *loc = kiln_values_find(found, "auto.loc");
    assert_int_equal(loc ? loc->element_count : 0, joined);
    assert_string_equal(kiln_svi_facts_of(fit)->guide, name);
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
}

static void the_automatic_guide_joins_what_it_can_afford(void **state) {
    (void)state;
    assert_joined("auto", 2, 128, 130, "full-rank");
    assert_joined("auto", 2, 129, 2, "full-rank");
    assert_joined("auto", 100, 101, 100, "full-rank");
    assert_joined("auto", 201, 1, 0, "low-rank");
    assert_joined("full-rank", 201, 1, 202, "full-rank");
    assert_joined("normal", 2, 1, 0, "normal");
}

static void masked_latents(void *context) {
    (void)context;
    KILN_PLATE("rows", 2)
        KILN_MASK(kiln_vector(1, 0)) {
            kiln_sample("z", kiln_normal(3, 1));
        }
}

static void a_masked_latent_stays_where_it_started(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(.model = masked_latents));
    assert_ok(kiln_svi_run(fit, 300));
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    assert_true(elements_of(found, "auto.z.scale")[0] > 0.5);
    assert_close(elements_of(found, "auto.z.scale")[1], 0.1, 1e-12, 0);
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
}

/* ---- Starting values and options ---- */

static void started_model(void *context) {
    (void)context;
    kiln_param("p", 1.0, .constraint = kiln_positive());
    kiln_tensor a = kiln_sample("a", kiln_normal(0, 1), .init = kiln_scalar(2));
    kiln_sample("b", kiln_flat(kiln_greater_than(a)));
}

static void assert_start_refused(kiln_data *init, const char *fragment) {
    assert_null(create(.model = started_model, .init = init));
    assert_error_contains(fragment);
    kiln_data_destroy(init);
}

static void starting_values_are_constrained_and_checked(void **state) {
    (void)state;
    kiln_data *init = with_number(with_number(NULL, "b", 7), "p", 3);
    kiln_svi *fit = MUST(create(.model = started_model, .init = init, .plain_start = true));
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    assert_close(*elements_of(found, "p"), 3, 1e-12, 0);
    assert_close(elements_of(found, "auto.loc")[0], 2, 1e-12, 0);
    assert_close(elements_of(found, "auto.loc")[1], log(5), 1e-12, 0);
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
    kiln_data_destroy(init);

    assert_start_refused(with_number(NULL, "b", 1), "starting value of 'b' must be");
    assert_start_refused(with_number(NULL, "p", 0), "starting value of 'p' must be at least 0");
    assert_start_refused(with_number(NULL, "q", 1), "'q', which is neither");
    assert_start_refused(with_column(NULL, "a", (const double[]){1, 2}, 2), "has shape (2)");
}

static void empty_model(void *context) { (void)context; }

static void discrete_model(void *context) {
    (void)context;
    kiln_sample("count", kiln_poisson(2));
}

#define assert_refused(fragment, ...)                                                              \
    do {                                                                                           \
        assert_null(kiln_svi_create(__VA_ARGS__));                                                 \
        assert_error_contains(fragment);                                                           \
    } while (0)

static void bad_options_name_their_cause(void **state) {
    (void)state;
    assert_refused("no model", .seed = 1);
    assert_refused("nothing to fit", .model = empty_model);
    assert_refused("'count' is a discrete latent", .model = discrete_model);
    assert_refused("32 or 64", .model = a_and_b, .precision = 16);
    assert_refused("workers is -2", .model = a_and_b, .workers = -2);
    assert_refused("particles is -2", .model = a_and_b, .particles = -2);
    assert_refused("rate is nan", .model = a_and_b, .rate = NAN);
    assert_refused("tpu", .model = a_and_b, .device = "tpu");
    assert_refused("no automatic guide 'flaw'", .model = a_and_b, .auto_guide = "flaw");
    assert_refused("leave one out", .model = a_and_b, .guide = a_and_b, .auto_guide = "normal");
    assert_int_equal(kiln_svi_run(NULL, 1), KILN_FAILED);

    struct {
        kiln_svi_options known;
        int64_t later;
    } newer = {{.struct_size = sizeof newer, .model = a_and_b, .device = "reference"}, 1};
    assert_null(kiln_svi_create_with(&newer.known));
    assert_error_contains("newer than this library");
    newer.later = 0;
    kiln_svi *fit = MUST(kiln_svi_create_with(&newer.known));
    assert_int_equal(kiln_svi_run(fit, -1), KILN_FAILED);
    kiln_svi_destroy(fit);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(a_rate_gives_plain_adam_on_the_visited_rows),
        KILN_TEST_ON_EACH_DEVICE(particles_average_independent_draws),
        cmocka_unit_test(the_rate_drops_only_on_plateaus),
        cmocka_unit_test(settling_above_the_best_loss_gets_a_warning),
        cmocka_unit_test(calls_and_reports_do_not_change_the_fit),
        cmocka_unit_test(a_cancelled_or_unconverged_fit_can_go_on),
        KILN_TEST_ON_EACH_DEVICE(fits_run_side_by_side),
        cmocka_unit_test(a_fit_cannot_start_inside_another),
        cmocka_unit_test(a_guide_must_match_its_model),
        cmocka_unit_test(a_guide_cannot_follow_a_carry),
        cmocka_unit_test(the_automatic_guide_joins_what_it_can_afford),
        cmocka_unit_test(a_masked_latent_stays_where_it_started),
        cmocka_unit_test(starting_values_are_constrained_and_checked),
        cmocka_unit_test(bad_options_name_their_cause)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
