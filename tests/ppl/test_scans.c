/* KILN_SCAN: its sites, carries and histories, and what it refuses. */
#include "tests/ppl/tracing.h"

#include <kiln/scan.h>

static const double series[] = {0.5, 1, -1, 2};
enum { STEPS = COUNT(series) };

static double normal_log_density(double x, double loc) {
    return LOG_PHI_0 - 0.5 * (x - loc) * (x - loc);
}

MODEL(smoothing) {
    kiln_tensor y = kiln_vector_of(STEPS, series), level = kiln_scalar(0), error = {0};
    KILN_SCAN("time", STEPS, &level) {
        kiln_tensor now = kiln_at(y, kiln_plate_index("time"));
        error = kiln_sub(kiln_observe("y", kiln_normal(level, 1), now), level);
        level = kiln_add(level, kiln_mul(0.5, error));
    }
    kiln_deterministic("levels", kiln_history(level));
    kiln_deterministic("errors", kiln_history(error));
    kiln_deterministic("last", level);
}

TEST(a_site_stands_for_all_its_steps) {
    kiln_trace *trace = traced(smoothing, NULL);
    const kiln_site *site = site_of(trace, "y");
    assert_shape(site, "(4)");
    assert_string_equal(site->axes[0]->name, "time");
    double levels[STEPS], errors[STEPS], log_probs[STEPS], level = 0, total = 0;
    assert_ok(kiln_trace_values(trace, "levels", levels, STEPS));
    assert_ok(kiln_trace_values(trace, "errors", errors, STEPS));
    assert_ok(kiln_trace_log_probs(trace, "y", log_probs, STEPS));
    for (int t = 0; t < STEPS; t++) {
        total += normal_log_density(series[t], level);
        assert_close(log_probs[t], normal_log_density(series[t], level), 1e-14, 0);
        assert_close(errors[t], series[t] - level, 1e-14, 0);
        level += 0.5 * (series[t] - level);
        assert_close(levels[t], level, 1e-14, 0);
    }
    assert_close(value_of(trace, "last"), level, 1e-14, 0);
    assert_close(total_of(trace), total, 1e-13, 0);
    kiln_trace_destroy(trace);
}

MODEL(independent) {
    KILN_PLATE("time", STEPS) kiln_sample("y", kiln_normal(0, 1));
}

/* A scan's draws have the addresses of a plate's, so each error is that plate's draw. */
TEST(prediction_feeds_its_draws_back) {
    open_graph();
    kiln_trace *trace = run_with((kiln_tracer_spec){.predict = true}, smoothing);
    require_no_error();
    double y[STEPS], noise[STEPS], level = 0;
    evaluate(site_of(trace, "y")->value, (kiln_point){0}, y);
    evaluate(site_of(run_with((kiln_tracer_spec){0}, independent), "y")->value, (kiln_point){0},
             noise);
    for (int t = 0; t < STEPS; t++) {
        assert_close(y[t], level + noise[t], 1e-14, 0);
        level += 0.5 * noise[t];
    }
    close_graph();
}

MODEL(walks) {
    kiln_tensor place = kiln_full(0.0, 3);
    KILN_SCAN("time", STEPS, &place) {
        KILN_PLATE("walkers", 3) place = kiln_sample("place", kiln_normal(place, 1));
    }
}

MODEL(conditioned_walks) {
    kiln_tensor path =
        kiln_mul(kiln_unsqueeze(kiln_vector_of(STEPS, series), 1), kiln_vector(1, 2, 3));
    KILN_CONDITION("place", path) walks(NULL);
}

TEST(a_handler_may_give_every_step_at_once) {
    kiln_trace *trace = traced(conditioned_walks, NULL);
    assert_shape(site_of(trace, "place"), "(4, 3)");
    double total = 0;
    for (int t = 0; t < STEPS; t++)
        for (int w = 1; w <= 3; w++)
            total += normal_log_density(w * series[t], t ? w * series[t - 1] : 0);
    assert_close(total_of(trace), total, 1e-12, 0);
    kiln_trace_destroy(trace);
}

MODEL(counting) {
    kiln_tensor count = kiln_scalar(0), seen = {0};
    KILN_SCAN("outer", 2, &count) {
        KILN_SCAN("inner", 3, &count) {
            seen = kiln_deterministic("seen", count);
            count = kiln_add(count, 1);
            if (kiln_rank(count) == 0) break;
        }
    }
    kiln_deterministic("again", kiln_history(seen));
    KILN_SCAN("plain", 2) kiln_factor("steps", kiln_plate_index("plain"));
}

TEST(scans_nest_and_need_no_carry) {
    kiln_trace *trace = traced(counting, NULL);
    assert_shape(site_of(trace, "seen"), "(2, 3)");
    double seen[6], again[6];
    assert_ok(kiln_trace_values(trace, "seen", seen, 6));
    assert_ok(kiln_trace_values(trace, "again", again, 6));
    for (int i = 0; i < 6; i++) assert_true(seen[i] == i && again[i] == i);
    assert_close(total_of(trace), 1, 0, 0);
    kiln_trace_destroy(trace);
}

MODEL(unset_carry) {
    kiln_tensor x = {0};
    KILN_SCAN("time", 3, &x) x = kiln_add(x, 1);
}

MODEL(growing_carry) {
    kiln_tensor x = kiln_scalar(0);
    KILN_SCAN("time", 3, &x) x = kiln_add(x, kiln_vector(1, 2));
}

MODEL(leaking) {
    kiln_tensor x = kiln_scalar(0), inside = {0};
    KILN_SCAN("time", 3, &x) inside = kiln_exp(x);
    kiln_factor("late", inside);
}

MODEL(no_history) { kiln_history(kiln_scalar(1)); }

MODEL(within_itself) {
    KILN_SCAN("time", 3)
        KILN_PLATE("time", 3) kiln_factor("x", 0);
}

MODEL(subsampled_steps) {
    KILN_PLATE("time", 3, .batch = 2) kiln_factor("x", 0);
    KILN_SCAN("time", 3) kiln_factor("y", 0);
}

MODEL(item_of_a_step) {
    KILN_SCAN("time", 3) kiln_item(kiln_plate_index("time"));
}

TEST(mistakes_are_named) {
    assert_refused_and_forgotten(unset_carry, "scan 'time': carry 1 has no initial value");
    assert_refused_and_forgotten(growing_carry,
                                 "starts with shape () but ends the block with shape (2)");
    assert_refused_and_forgotten(leaking,
                                 "site 'late' uses a tensor that was made inside scan 'time'");
    assert_refused_and_forgotten(no_history, "kiln_history needs a carry");
    assert_refused_and_forgotten(within_itself, "scan 'time' is already open");
    assert_refused_and_forgotten(subsampled_steps, "steps cannot be subsampled");
    assert_refused_and_forgotten(item_of_a_step, "not known while the model is traced");
}

MODEL(conditioned_walk) {
    kiln_tensor place = kiln_scalar(0);
    KILN_CONDITION("place", kiln_vector_of(STEPS, series))
        KILN_SCAN("time", STEPS, &place) {
            place = kiln_sample("place", kiln_normal(place, 1));
        }
}

static void look(kiln_site *site, void *context) {
    (void)context;
    assert_shape(site, "(4)");
}

TEST(inference_sees_a_series_that_a_handler_gave) {
    open_graph();
    kiln_trace *trace = kiln_tracer_run(
        kiln_tracer_create((kiln_tracer_spec){0}),
        (kiln_run_spec){.model = conditioned_walk, .handler = &(kiln_handler){.before = look}});
    require_no_error();
    assert_close(number_of(kiln_trace_log_joint(trace)), 4 * LOG_PHI_0 - 6.75, 1e-13, 0);
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_site_stands_for_all_its_steps),
        cmocka_unit_test(prediction_feeds_its_draws_back),
        cmocka_unit_test(a_handler_may_give_every_step_at_once),
        cmocka_unit_test(inference_sees_a_series_that_a_handler_gave),
        cmocka_unit_test(scans_nest_and_need_no_carry),
        cmocka_unit_test(mistakes_are_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
