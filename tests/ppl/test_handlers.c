/* The handlers that come with Kiln, and a user's own. */
#include "tests/ppl/tracing.h"

#include <stdio.h>
#include <string.h>

MODEL(scaled_and_masked) {
    KILN_PLATE("rows", 3)
        KILN_SCALE(2)
            KILN_MASK(kiln_vector(1, 1, 0)) {
                KILN_SCALE(kiln_vector(1, 10, 100))
                    KILN_MASK(kiln_vector(0, 1, 1)) {
                        kiln_observe("y", kiln_normal(0, 1), 0);
                    }
                kiln_factor("f", 1);
            }
}

TEST(scales_multiply_and_masks_intersect) {
    kiln_trace *trace = traced(scaled_and_masked, NULL);
    double log_probs[3];
    assert_ok(kiln_trace_log_probs(trace, "y", log_probs, 3));
    for (int i = 0; i < 3; i++) assert_close(log_probs[i], i == 1 ? LOG_PHI_0 : 0, 1e-15, 0);
    assert_close(total_of(trace), 20 * LOG_PHI_0 + 4, 1e-13, 0);
    kiln_trace_destroy(trace);
}

MODEL(chain) {
    kiln_tensor a = kiln_sample("a", kiln_normal(0, 1));
    kiln_sample("b", kiln_normal(a, 1));
}

MODEL(conditioned) {
    KILN_CONDITION("a", 1)
        KILN_CONDITION("b", 3)
            KILN_CONDITION("c", 0) {
                chain(NULL);
            }
}

TEST(condition_observes_and_reports_a_name_it_never_met) {
    kiln_trace *trace = traced(conditioned, NULL);
    assert_true(site_of(trace, "a")->observed);
    assert_close(total_of(trace), 2 * LOG_PHI_0 - 0.5 - 2, 1e-14, 0);
    assert_string_equal(kiln_trace_warning(trace, 0), "KILN_CONDITION met no site named 'c'");
    assert_null(kiln_trace_warning(trace, 1));
    kiln_trace_destroy(trace);
}

MODEL(replays_a_guide) {
    kiln_trace *guide = NULL;
    KILN_BLOCK()
        KILN_TRACE(&guide) {
            kiln_sample("a", kiln_normal(100, 1e-9));
            kiln_sample("y", kiln_normal(100, 1));
        }
    *(int *)context = kiln_trace_count(guide);
    KILN_REPLAY(guide) {
        chain(NULL);
        kiln_observe("y", kiln_normal(0, 1), 5);
    }
}

TEST(replay_takes_latents_and_leaves_observations) {
    int guide_sites = 0;
    kiln_trace *trace = traced(replays_a_guide, &guide_sites);
    assert_int_equal(guide_sites, 2);
    assert_close(value_of(trace, "a"), 100, 1e-7, 0);
    assert_false(site_of(trace, "a")->observed);
    assert_close(value_of(trace, "b"), 100, 6, 0);
    assert_close(value_of(trace, "y"), 5, 0, 0);
    kiln_trace_destroy(trace);
}

MODEL(replays_its_context) {
    KILN_REPLAY(context) {
        chain(NULL);
    }
}

TEST(replay_reads_a_trace_of_another_run) {
    kiln_trace *first = kiln_trace_create(.model = chain, .seed = 5);
    kiln_trace *second = traced(replays_its_context, first);
    assert_close(value_of(second, "b"), value_of(first, "b"), 0, 0);
    assert_close(total_of(second), total_of(first), 1e-14, 0);
    kiln_trace_destroy(first);
    kiln_trace_destroy(second);
}

MODEL(seeded) {
    KILN_SEED(8)
        KILN_SEED(5) {
            chain(NULL);
        }
    kiln_sample("c", kiln_normal(0, 1));
}

TEST(the_innermost_seed_replaces_the_runs) {
    kiln_trace *plain = kiln_trace_create(.model = chain, .seed = 5);
    kiln_trace *one = kiln_trace_create(.model = seeded, .seed = 1);
    kiln_trace *two = kiln_trace_create(.model = seeded, .seed = 2);
    assert_close(value_of(one, "b"), value_of(plain, "b"), 0, 0);
    assert_close(value_of(two, "b"), value_of(plain, "b"), 0, 0);
    assert_true(value_of(one, "c") != value_of(two, "c"));
    kiln_trace_destroy(plain);
    kiln_trace_destroy(one);
    kiln_trace_destroy(two);
}

MODEL(blocked) {
    KILN_BLOCK("a", "fixed") {
        kiln_tensor first = kiln_sample("a", kiln_normal(0, 1));
        kiln_deterministic("gap", kiln_sub(first, kiln_sample("a", kiln_normal(0, 1))));
        kiln_param("fixed", 1);
        kiln_param("learnt", 1);
    }
}

TEST(block_hides_sites_and_their_draws_stay_independent) {
    kiln_trace *trace = traced(blocked, NULL);
    assert_int_equal(kiln_trace_count(trace), 2);
    assert_true(value_of(trace, "gap") != 0);
    assert_close(total_of(trace), 0, 0, 0);
    assert_false(kiln_tracer_parameter(trace->tracer, "fixed")->trained);
    assert_true(kiln_tracer_parameter(trace->tracer, "learnt")->trained);
    kiln_trace_destroy(trace);
}

typedef struct logger {
    kiln_text *log;
    const char *name;
} logger;

static void log_hook(kiln_site *site, void *context) {
    const logger *self = context;
    kiln_text_add(self->log, "%s%s ", self->name, kiln_valid(site->log_prob) ? " after" : "");
}

MODEL(logged) {
    logger outer = {context, "outer"}, inner = {context, "inner"};
    kiln_handler first = {.before = log_hook, .after = log_hook, .context = &outer};
    KILN_HANDLER(&first)
        KILN_HANDLER(&(kiln_handler){log_hook, log_hook, &inner}) {
            kiln_sample("a", kiln_normal(0, 1));
        }
}

TEST(hooks_run_outwards_and_then_back) {
    kiln_text log = {0};
    kiln_trace_destroy(traced(logged, &log));
    assert_string_equal(kiln_text_string(&log), "inner outer outer after inner after ");
    kiln_text_free(&log);
}

static void rename_and_widen(kiln_site *site, void *context) {
    snprintf(context, 16, "my/%s", site->name);
    site->name = context;
    site->distribution = kiln_normal(0, 2);
}

static void zero_value(kiln_site *site, void *context) {
    (void)context;
    site->value = kiln_scalar(0);
}

MODEL(rewritten) {
    char name[16];
    kiln_handler mine = {.before = rename_and_widen, .after = zero_value, .context = name};
    KILN_HANDLER(&mine) {
        chain(NULL);
    }
}

TEST(a_users_handler_changes_name_distribution_and_value) {
    kiln_trace *trace = traced(rewritten, NULL);
    assert_close(value_of(trace, "my/a"), 0, 0, 0);
    assert_close(value_of(trace, "my/b"), 0, 0, 0);
    assert_close(total_of(trace), 2 * (LOG_PHI_0 - log(2)), 1e-14, 0);
    kiln_trace_destroy(trace);
}

static void draw_through_a_standard(kiln_site *site, void *context) {
    (void)context;
    if (strcmp(site->name, "a") != 0) return;
    site->value = kiln_add(10, kiln_sample("a_standard", kiln_normal(0, 1)));
    site->hidden = true;
}

MODEL(reparameterised) {
    KILN_HANDLER(&(kiln_handler){.before = draw_through_a_standard}) {
        kiln_deterministic("seen", kiln_sample("a", kiln_normal(10, 1)));
    }
}

TEST(a_hook_can_make_sites) {
    kiln_trace *trace = traced(reparameterised, NULL);
    assert_null(kiln_trace_find(trace, "a"));
    assert_close(value_of(trace, "seen"), 10 + value_of(trace, "a_standard"), 1e-14, 0);
    kiln_trace_destroy(trace);
}

MODEL(traces_inside) {
    KILN_PLATE("rows", 2) {
        kiln_trace *inner = traced(chain, NULL);
        *(int *)context = site_of(inner, "a")->plate_count;
        kiln_trace_destroy(inner);
        kiln_sample("a", kiln_normal(0, 1));
    }
}

TEST(a_trace_made_inside_a_model_has_its_own_stack) {
    int inner_plates = -1;
    kiln_trace *trace = traced(traces_inside, &inner_plates);
    assert_int_equal(inner_plates, 0);
    assert_int_equal(kiln_trace_count(trace), 1);
    assert_shape(site_of(trace, "a"), "(2)");
    kiln_trace_destroy(trace);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scales_multiply_and_masks_intersect),
        cmocka_unit_test(condition_observes_and_reports_a_name_it_never_met),
        cmocka_unit_test(replay_takes_latents_and_leaves_observations),
        cmocka_unit_test(replay_reads_a_trace_of_another_run),
        cmocka_unit_test(the_innermost_seed_replaces_the_runs),
        cmocka_unit_test(block_hides_sites_and_their_draws_stay_independent),
        cmocka_unit_test(hooks_run_outwards_and_then_back),
        cmocka_unit_test(a_users_handler_changes_name_distribution_and_value),
        cmocka_unit_test(a_hook_can_make_sites),
        cmocka_unit_test(a_trace_made_inside_a_model_has_its_own_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
