/* Prediction that goes on from what was fitted: further steps, further outcomes, further levels. */
#include "tests/inference/predicting.h"

#include <stdio.h>
#include <string.h>

/* ---- A random walk, however it is spelled ---- */

static enum { SUMMED, SUMMED_IID, CARRIED, BY_MATRIX, FAMILY, SCANNED, SPELLING_COUNT } spelling;
static int64_t fitted_steps;

static kiln_tensor walk_of(int64_t n) {
    kiln_tensor steps = {0}, level = kiln_scalar(0), t = kiln_arange(n);
    if (spelling == FAMILY) return kiln_sample("step", kiln_gaussian_random_walk(1, n));
    if (spelling == SCANNED) {
        KILN_SCAN("time", n, &level) level = kiln_sample("step", kiln_normal(level, 1));
        return kiln_history(level);
    }
    if (spelling == SUMMED_IID)
        steps = kiln_sample("step", kiln_iid(kiln_normal(0, 1), n));
    else
        KILN_PLATE("days", n) steps = kiln_sample("step", kiln_normal(0, 1));
    if (spelling == BY_MATRIX)
        return kiln_matmul(kiln_where(kiln_le(t, kiln_unsqueeze(t, 1)), 1.0, 0.0), steps);
    if (spelling != CARRIED) return kiln_cumsum(steps, 0);
    KILN_SCAN("time", n, &level) level = kiln_add(level, kiln_at(steps, kiln_plate_index("time")));
    return kiln_history(level);
}

static void walk(void *context) {
    (void)context;
    kiln_tensor level = kiln_add(walk_of(kiln_rows()), kiln_input("x"));
    KILN_PLATE("days", kiln_rows()) {
        kiln_observe("y", kiln_normal(level, 0.5), kiln_input("y"), .missing = KILN_SKIP);
    }
}

/* The walk falls by 1 at each step. */
static void walk_guide(void *context) {
    (void)context;
    kiln_tensor at = kiln_full(-1.0, fitted_steps);
    pin("step", spelling >= FAMILY ? kiln_cumsum(at, 0) : at);
}

static const char *series_of(int64_t steps, const char *then) {
    static char text[1024];
    int length = snprintf(text, sizeof text, "x,y\n");
    for (int t = 1; t <= steps; t++)
        length += snprintf(text + length, sizeof text - length, "0,%d\n", -t);
    snprintf(text + length, sizeof text - length, "%s", then);
    return text;
}

static void a_walk_goes_on_from_its_fitted_end(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    bool brief = strcmp(device, "reference") != 0;
    for (spelling = SUMMED; spelling < SPELLING_COUNT; spelling += brief ? FAMILY : 1)
        for (fitted_steps = 5; fitted_steps <= (brief ? 5 : 40); fitted_steps += 35) {
            train(walk, walk_guide, series_of(fitted_steps, ""), 0);
            kiln_draws *draws = predicted(series_of(fitted_steps, "0,NA\n10,NA\n"), .model = walk,
                                          .device = device, .keep_observed = fitted_steps == 5);
            assert_drawn(draws, "y", fitted_steps + 1, 10.0 - fitted_steps, 1.5);
            kiln_draws_destroy(draws);
        }
}

static void refuses_data_that_does_not_continue_the_series(void **state) {
    (void)state;
    fitted_steps = 3;
    for (spelling = SUMMED; spelling < SPELLING_COUNT; spelling++) {
        train(walk, walk_guide, series_of(3, ""), 0);
        assert_refused("site 'step' was fitted to a series of 3 steps, but 'x' does not begin",
                       "x\n1\n2\n", .model = walk);
        assert_refused("but 'y' does not begin with those", series_of(2, "0,7\n0,NA\n"),
                       .model = walk, .keep_observed = true);
        kiln_draws *draws = predicted("x\n1\n1\n1\n", .model = walk);
        assert_drawn(draws, "y", 2, -2, 0.5);
        kiln_draws_destroy(draws);
    }
}

static void process(void *context) {
    (void)context;
    kiln_tensor x = kiln_input("x"), apart = kiln_abs(kiln_sub(kiln_unsqueeze(x, 1), x));
    kiln_tensor f = kiln_sample("f", kiln_multivariate_normal(0, kiln_pow(0.8, apart)));
    KILN_PLATE("rows", kiln_rows()) kiln_observe("y", kiln_normal(f, 1), kiln_input("y"));
}

static void process_guide(void *context) {
    (void)context;
    kiln_sample("f", kiln_to_event(kiln_normal(kiln_param("at", kiln_vector(9, 1, 2)), 1e-6), 1));
}

static void a_gaussian_process_goes_on_from_its_fitted_points(void **state) {
    train(process, process_guide, "x,y\n0,0\n1,0\n2,0\n", 0);
    kiln_draws *draws =
        predicted("x\n0\n1\n2\n3\n", .model = process, .device = kiln_test_device_of(state)->name);
    assert_drawn(draws, "f", 0, 9, 0);
    assert_drawn(draws, "f", 3, 1.6, 0.6);
    assert_null(kiln_draws_warning(draws, 0));
    kiln_draws_destroy(draws);
}

/* ---- Outcomes that came after the fit ---- */

typedef struct belief {
    double mean, variance;
} belief;

static belief filtered(belief level, double drift, double noise, double y) {
    double prior = level.variance + drift * drift, gain = prior / (prior + noise * noise);
    return (belief){level.mean + gain * (y - level.mean), (1 - gain) * prior};
}

static void added_outcomes_move_a_walk(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    bool brief = strcmp(device, "reference") != 0;
    fitted_steps = 3;
    belief end = filtered(filtered((belief){-3, 0}, 1, 0.5, -2), 1, 0.5, -1.5);
    for (spelling = SCANNED;; spelling = SUMMED) {
        train(walk, walk_guide, series_of(3, ""), 0);
        kiln_draws *draws = predicted(series_of(3, "0,-2\n0,-1.5\n0,NA\n"), .model = walk,
                                      .device = device, .keep_observed = true, .workers = 2);
        assert_drawn(draws, "y", 4, -1.5, 0);
        assert_drawn(draws, "y", 5, end.mean, sqrt(end.variance + 1.25));
        kiln_draws_destroy(draws);
        if (brief || spelling == SUMMED) break;
    }
    assert_refused("tell too much of site 'step' to be taken in without fitting",
                   series_of(3, "0,9\n0,-9\n0,9\n0,NA\n"), .model = walk, .keep_observed = true);
}

static void slow_level(void *context) {
    (void)context;
    kiln_tensor level = kiln_sample("start", kiln_normal(0, 1));
    KILN_SCAN("time", kiln_rows(), &level) {
        level = kiln_add(level, kiln_sample("move", kiln_normal(0, 0.01)));
        kiln_observe("y", kiln_normal(level, 1), kiln_input("y"), .missing = KILN_SKIP);
    }
}

static void slow_guide(void *context) {
    (void)context;
    kiln_sample("start", kiln_normal(kiln_param("at", 1.0), sqrt(0.5)));
    kiln_sample("move", kiln_normal(kiln_full(0.0, 1), 0.01));
}

/* The fit's 1,000 draws and the prediction's each add their error. */
static void added_outcomes_move_what_was_fitted_too(void **state) {
    (void)state;
    train(slow_level, slow_guide, "y\n2\n", 0);
    kiln_draws *draws = predicted("y\n2\n-1\n-1\nNA\n", .model = slow_level, .keep_observed = true);
    kiln_summary start;
    assert_ok(kiln_drawn_summary(kiln_draws_find(draws, "start"), 0, &start));
    assert_close(start.mean, 0, 4 * 0.5 * sqrt(1.0 / 1000 + 1.0 / 300), 0);
    kiln_draws_destroy(draws);
}

static void regimes(void *context) {
    (void)context;
    kiln_tensor state = kiln_scalar(0), levels = kiln_vector(-2, 2);
    kiln_tensor moves = kiln_reshape(kiln_vector(0.9, 0.1, 0.2, 0.8), 2, 2);
    KILN_SCAN("time", kiln_rows(), &state) {
        state = kiln_sample("state", kiln_categorical(kiln_at(moves, state)));
        kiln_observe("y", kiln_normal(kiln_at(levels, state), 0.5), kiln_input("y"),
                     .missing = KILN_SKIP);
    }
}

static void added_outcomes_move_a_hidden_state(void **state) {
    train(regimes, NULL, "y\n-2\n-2\n", 0);
    kiln_draws *draws = predicted("y\n-2\n-2\n2\nNA\n", .model = regimes, .keep_observed = true,
                                  .device = kiln_test_device_of(state)->name);
    assert_drawn(draws, "state", 3, 0.8, 0.4);
    kiln_draws_destroy(draws);
}

static void two_tests(void *context) {
    (void)context;
    kiln_tensor mean = kiln_sample("b", kiln_normal(0, 1));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor skill = kiln_sample("skill", kiln_normal(mean, 1));
        kiln_observe("u", kiln_normal(skill, 1), kiln_input("u"), .missing = KILN_SKIP);
        kiln_observe("v", kiln_normal(skill, 1), kiln_input("v"), .missing = KILN_SKIP);
    }
}

static void two_tests_guide(void *context) {
    (void)context;
    pin("b", 0);
    KILN_PLATE("rows", 1) pin("skill", kiln_vector(7));
}

static void a_rows_outcomes_tell_of_its_latents(void **state) {
    const char *device = kiln_test_device_of(state)->name, *first = "u,v\n1,NA\n";
    train(two_tests, two_tests_guide, first, 0);
    kiln_draws *draws =
        predicted("u,v\n2,NA\nNA,-2\nNA,NA\n2,NA\n-2,NA\n2,NA\n", .model = two_tests,
                  .device = device, .keep_observed = true, .workers = 2);
    assert_drawn(draws, "v", 0, 1, sqrt(1.5));
    assert_drawn(draws, "u", 1, -1, sqrt(1.5));
    assert_drawn(draws, "u", 2, 0, sqrt(2));
    kiln_draws_destroy(draws);
    draws = predicted(first, .model = two_tests, .keep_observed = true);
    assert_drawn(draws, "v", 0, 7, 1);
    kiln_draws_destroy(draws);
}

/* ---- Unseen levels ---- */

static enum { PLAIN, CENTRED, STANDARDISED, ONE_HOT, BY_COUNT, BY_LAST } coding;

static void groups(void *context) {
    (void)context;
    int64_t levels = kiln_levels("g");
    kiln_tensor g = kiln_codes("g"), a = {0};
    KILN_PLATE("g", levels) a = kiln_sample("a", kiln_normal(0, 2));
    if (coding == BY_COUNT)
        a = kiln_sub(a, kiln_div(kiln_sum(a, 0), (double)levels));
    else if (coding == BY_LAST)
        a = kiln_sub(a, kiln_at(a, levels - 1));
    else if (coding != PLAIN)
        a = kiln_sub(a, kiln_mean(a, 0));
    if (coding == STANDARDISED) a = kiln_div(a, kiln_sqrt(kiln_mean(kiln_square(a), 0)));
    kiln_tensor design = kiln_where(kiln_eq(kiln_unsqueeze(g, 1), kiln_arange(levels)), 1.0, 0.0);
    kiln_tensor mean = coding == ONE_HOT ? kiln_matmul(design, a) : kiln_take(a, g, 0);
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(kiln_deterministic("mean", mean), 1), kiln_input("y"),
                     .missing = KILN_SKIP);
    }
}

static void groups_guide(void *context) {
    (void)context;
    KILN_PLATE("g", 2) pin("a", kiln_vector(5, 1));
}

static const char two_groups[] = "g,y\na,1\nb,-3\nb,-3\n";

static void an_unseen_level_changes_no_known_one(void **state) {
    const char *device = kiln_test_device_of(state)->name, *fresh = "g\na\nnew\n";
    for (coding = CENTRED; coding <= ONE_HOT; coding++) {
        double scale = coding == STANDARDISED ? 0.5 : 1;
        train(groups, groups_guide, two_groups, 0);
        kiln_draws *draws = predicted(fresh, .model = groups, .device = device);
        assert_drawn(draws, "mean", 0, 2 * scale, 0);
        assert_drawn(draws, "mean", 1, -3 * scale, 2 * scale);
        kiln_draws_destroy(draws);
        draws = predicted("g\nnew\n", .model = groups);
        assert_drawn(draws, "mean", 0, -3 * scale, 2 * scale);
        kiln_draws_destroy(draws);
    }
    for (coding = BY_COUNT; coding <= BY_LAST; coding++) {
        train(groups, groups_guide, two_groups, 0);
        assert_refused(coding == BY_LAST ? "the outcomes use the last of those"
                                         : "follows from how many rows or levels",
                       fresh, .model = groups);
    }
}

static void numbered_groups(void *context) {
    (void)context;
    int64_t count = (int64_t)kiln_item(kiln_input("J"));
    kiln_tensor a = {0};
    KILN_PLATE("g", count) a = kiln_sample("a", kiln_normal(0, 2));
    a = kiln_sub(a, coding == BY_COUNT ? kiln_div(kiln_sum(a, 0), (double)count) : kiln_mean(a, 0));
    kiln_observe("y", kiln_normal(kiln_take(a, kiln_index("g"), 0), 1), kiln_input("y"));
}

static void centred_groups_of_an_index_stay_too(void **state) {
    (void)state;
    const char *more = "{\"J\": 3, \"g\": [0, 2], \"y\": [0, 0]}";
    coding = CENTRED;
    train(numbered_groups, groups_guide, "{\"J\": 2, \"g\": [0, 1, 1, 1], \"y\": [0, 0, 0, 0]}", 0);
    kiln_draws *draws = predicted(more, .model = numbered_groups);
    assert_drawn(draws, "y", 0, 2, 1);
    kiln_draws_destroy(draws);
    assert_refused("the outcomes use a summary of those",
                   "{\"J\": 1, \"g\": [0, 0], \"y\": [0, 0]}", .model = numbered_groups);
    coding = BY_COUNT;
    assert_refused("the outcomes use a summary of those", more, .model = numbered_groups);
}

static void outcomes_of_an_unseen_level_tell_of_its_effect(void **state) {
    coding = PLAIN;
    train(groups, groups_guide, two_groups, 0);
    kiln_draws *draws =
        predicted("g,y\nc,2\nd,-1\nd,-1\nc,NA\nd,NA\na,NA\n", .model = groups,
                  .device = kiln_test_device_of(state)->name, .keep_observed = true, .workers = 2);
    assert_drawn(draws, "mean", 3, 1.6, sqrt(0.8));
    assert_drawn(draws, "mean", 4, -8.0 / 9, 2.0 / 3);
    assert_drawn(draws, "mean", 5, 5, 0);
    kiln_draws_destroy(draws);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(a_walk_goes_on_from_its_fitted_end),
        KILN_TEST_ON_EACH_DEVICE(a_gaussian_process_goes_on_from_its_fitted_points),
        cmocka_unit_test(refuses_data_that_does_not_continue_the_series),
        KILN_TEST_ON_EACH_DEVICE(added_outcomes_move_a_walk),
        cmocka_unit_test(added_outcomes_move_what_was_fitted_too),
        KILN_TEST_ON_EACH_DEVICE(added_outcomes_move_a_hidden_state),
        KILN_TEST_ON_EACH_DEVICE(a_rows_outcomes_tell_of_its_latents),
        KILN_TEST_ON_EACH_DEVICE(an_unseen_level_changes_no_known_one),
        cmocka_unit_test(centred_groups_of_an_index_stay_too),
        KILN_TEST_ON_EACH_DEVICE(outcomes_of_an_unseen_level_tell_of_its_effect),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
