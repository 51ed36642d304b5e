/* Sites and plates: shapes, dims, totals, threads, and leaving blocks. */
#include "tests/ppl/tracing.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

MODEL(every_kind) {
    kiln_tensor weight = kiln_param("weight", 2, .constraint = kiln_positive());
    kiln_tensor mean = kiln_sample("mean", kiln_normal(0, 1));
    KILN_PLATE("rows", 2) {
        kiln_observe("y", kiln_normal(mean, weight), kiln_vector(1, 3));
        kiln_factor("bonus", 0.25);
    }
    kiln_deterministic("double", kiln_mul(mean, 2));
}

TEST(records_every_kind_by_name) {
    kiln_trace *trace = traced(every_kind, NULL);
    const char *names[] = {"bonus", "double", "mean", "weight", "y"};
    const kiln_site_kind kinds[] = {KILN_SITE_FACTOR, KILN_SITE_DETERMINISTIC, KILN_SITE_SAMPLE,
                                    KILN_SITE_PARAM, KILN_SITE_SAMPLE};
    assert_int_equal(kiln_trace_count(trace), 5);
    for (int i = 0; i < 5; i++) {
        assert_string_equal(kiln_trace_site(trace, i)->name, names[i]);
        assert_int_equal(kiln_trace_site(trace, i)->kind, kinds[i]);
    }
    assert_null(kiln_trace_site(trace, 5));
    assert_null(kiln_trace_find(trace, "z"));

    double mean = value_of(trace, "mean"), log_probs[2];
    assert_close(value_of(trace, "double"), 2 * mean, 0, 1e-15);
    assert_close(value_of(trace, "weight"), 2, 0, 1e-15);
    assert_ok(kiln_trace_log_probs(trace, "y", log_probs, 2));
    assert_close(log_probs[1], LOG_PHI_0 - log(2) - (3 - mean) * (3 - mean) / 8, 1e-14, 0);
    assert_close(total_of(trace), LOG_PHI_0 - mean * mean / 2 + log_probs[0] + log_probs[1] + 0.5,
                 1e-13, 0);
    assert_string_equal(kiln_trace_table(trace),
                        "site    kind           distribution  batch  event  plates\n"
                        "bonus   factor         -             (2)    ()     rows (dim -1)\n"
                        "double  deterministic  -             ()     ()     -\n"
                        "mean    latent         Normal        ()     ()     -\n"
                        "weight  param          -             ()     ()     -\n"
                        "y       observed       Normal        (2)    ()     rows (dim -1)\n");
    kiln_trace_destroy(trace);
}

TEST(the_seed_fixes_the_draws) {
    double means[3];
    for (int i = 0; i < 3; i++) {
        kiln_trace *trace = kiln_trace_create(.seed = i / 2, .model = every_kind);
        means[i] = value_of(trace, "mean");
        kiln_trace_destroy(trace);
    }
    assert_true(means[0] == means[1] && means[1] != means[2]);
}

typedef struct turn_taker {
    pthread_barrier_t *barrier;
    const char *site;
    int first_turn;
    kiln_trace *trace;
} turn_taker;

static void pass_turns(const turn_taker *self, int turns) {
    for (int i = 0; i < turns; i++) pthread_barrier_wait(self->barrier);
}

/* The threads' turns: one opens, the other opens, the one closes, the other closes. */
MODEL(interleaved) {
    const turn_taker *self = context;
    pass_turns(self, self->first_turn);
    KILN_PLATE("B", 3) {
        pass_turns(self, 2);
        kiln_observe(self->site, kiln_normal(0, 1), kiln_vector(0, 0, 0));
    }
    pass_turns(self, 1 - self->first_turn);
}

static void *trace_in_turns(void *argument) {
    turn_taker *self = argument;
    self->trace = kiln_trace_create(.model = interleaved, .context = self);
    return NULL;
}

TEST(threads_open_the_same_plate) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    turn_taker takers[] = {{&barrier, "a", 0, NULL}, {&barrier, "b", 1, NULL}};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, trace_in_turns, &takers[i]), 0);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(kiln_trace_count(takers[i].trace), 1);
        const kiln_site *site = site_of(takers[i].trace, takers[i].site);
        assert_int_equal(site->plate_count, 1);
        assert_int_equal(site->plates[0]->dim, -1);
        assert_close(total_of(takers[i].trace), -2.756815599614, 1e-12, 0);
        kiln_trace_destroy(takers[i].trace);
    }
    pthread_barrier_destroy(&barrier);
}

MODEL(images_and_tokens) {
    KILN_PLATE("batch", 128) {
        kiln_observe("images", kiln_iid(kiln_normal(0, 1), 3, 41, 266),
                     kiln_full(0.5, 128, 3, 41, 266));
        KILN_PLATE("time", 183, .dim = -2) {
            kiln_observe("tokens", kiln_poisson(2), kiln_full(1, 183, 128));
        }
    }
}

TEST(labels_find_the_plate_on_any_axis) {
    open_graph();
    const kiln_trace *trace = run_with((kiln_tracer_spec){0}, images_and_tokens);
    require_no_error();
    const kiln_site *images = site_of(trace, "images"), *tokens = site_of(trace, "tokens");
    int batch = images->plates[0]->id, time = tokens->plates[1]->id;
    assert_int_equal(images->event_rank, 3);
    assert_int_equal(kiln_label_of(images->value, 0), batch);
    assert_int_equal(kiln_label_of(images->value, 1), KILN_NO_PLATE);
    assert_int_equal(kiln_label_of(images->log_prob, 0), batch);
    assert_int_equal(kiln_label_of(tokens->value, 0), time);
    assert_int_equal(kiln_label_of(tokens->value, 1), batch);
    assert_int_equal(kiln_label_of(tokens->log_prob, 1), batch);
    close_graph();
}

MODEL(nested) {
    kiln_tensor by_column = {0};
    KILN_PLATE("columns", 2) {
        KILN_PLATE("rows", 3) {
            kiln_sample("cell", kiln_iid(kiln_normal(0, 1), 4));
        }
        by_column = kiln_sample("column", kiln_normal(0, 1));
    }
    KILN_PLATE("rows", 3) {
        kiln_sample("row", kiln_normal(0, 1));
    }
    KILN_PLATE("far", 5, .dim = -3) {
        KILN_PLATE("near", 6) {
            kiln_sample("gap", kiln_normal(0, 1));
        }
    }
    KILN_PLATE("empty", 0) {
        kiln_sample("nothing", kiln_normal(0, 1));
    }
    kiln_deterministic("shifted", kiln_add(by_column, 1));
    kiln_observe("free", kiln_normal(0, 1), kiln_vector(1, 2, 3));
}

TEST(dims_are_allocated_and_remembered) {
    kiln_trace *trace = traced(nested, NULL);
    assert_shape(site_of(trace, "cell"), "(3, 2, 4)");
    assert_shape(site_of(trace, "row"), "(3, 1)");
    assert_shape(site_of(trace, "gap"), "(5, 1, 6)");
    assert_shape(site_of(trace, "nothing"), "(0)");
    assert_shape(site_of(trace, "free"), "(3)");
    assert_string_equal(site_of(trace, "cell")->axes[0]->name, "rows");
    assert_null(site_of(trace, "cell")->axes[2]);
    assert_string_equal(site_of(trace, "shifted")->axes[0]->name, "columns");
    assert_null(kiln_trace_warning(trace, 0));
    assert_true(isfinite(total_of(trace)));
    kiln_trace_destroy(trace);
}

MODEL(square) {
    for (int visit = 0; visit < 2; visit++)
        KILN_PLATE("a", 3)
            KILN_PLATE("b", 3, .dim = *(int *)context) {
            }
}

TEST(equal_nested_plates_warn_once_unless_a_dim_is_given) {
    kiln_trace *trace = traced(square, &(int){0});
    assert_non_null(strstr(kiln_trace_warning(trace, 0), "'a' (dim -1) and 'b' (dim -2)"));
    assert_null(kiln_trace_warning(trace, 1));
    kiln_trace_destroy(trace);
    trace = traced(square, &(int){-2});
    assert_null(kiln_trace_warning(trace, 0));
    kiln_trace_destroy(trace);
}

static void leave_by_return(void) {
    KILN_PLATE("returned", 2)
        KILN_SCALE(9) {
            return;
        }
}

MODEL(early_exits) {
    leave_by_return();
    KILN_PLATE("jumped", 3)
        KILN_MASK(0) {
            goto after;
        }
after:
    for (int i = 0; i < 3; i++) {
        KILN_PLATE("broken", 4) {
            break;
        }
        ++*(int *)context;
    }
    kiln_observe("y", kiln_normal(0, 1), 0);
}

TEST(blocks_pop_however_they_are_left) {
    int rounds = 0;
    kiln_trace *trace = traced(early_exits, &rounds);
    assert_int_equal(rounds, 3);
    assert_int_equal(site_of(trace, "y")->plate_count, 0);
    assert_close(total_of(trace), LOG_PHI_0, 1e-15, 0);
    kiln_trace_destroy(trace);
}

MODEL(many_sites) {
    for (int i = 0; i < 1000; i++) {
        char name[16];
        snprintf(name, sizeof name, "s%03d", i * 7 % 1000);
        kiln_factor(name, i);
    }
}

TEST(names_are_copied_and_sorted) {
    kiln_trace *trace = traced(many_sites, NULL);
    assert_int_equal(kiln_trace_count(trace), 1000);
    assert_string_equal(kiln_trace_site(trace, 123)->name, "s123");
    assert_close(total_of(trace), 499500, 0, 0);
    kiln_trace_destroy(trace);
}

MODEL(either_order) {
    for (int i = 0; i < 2; i++) {
        bool first = i == *(int *)context % 2;
        kiln_sample(first ? "a" : "b", kiln_normal(first ? 0 : *(int *)context / 2, 1));
    }
}

TEST(the_hash_sees_the_model_but_not_the_order_of_its_calls) {
    uint64_t hashes[3];
    for (int i = 0; i < 3; i++) {
        kiln_trace *trace = traced(either_order, &i);
        kiln_graph_enter(trace->tracer->graph);
        hashes[i] = kiln_tensor_hash(kiln_trace_log_joint(trace));
        kiln_graph_enter(NULL);
        kiln_trace_destroy(trace);
    }
    assert_true(hashes[0] == hashes[1] && hashes[0] != hashes[2]);
}

MODEL(gaps) {
    kiln_tensor mean = kiln_param("mean", 0.5), y = kiln_vector(1, NAN, 3);
    KILN_PLATE("rows", 3) {
        KILN_MASK(kiln_vector(1, 0, 1)) {
            kiln_observe("masked", kiln_normal(mean, 1), y);
        }
        KILN_MASK(0) {
            kiln_observe("all masked", kiln_normal(mean, 1), y);
        }
        kiln_observe("skipped", kiln_normal(mean, 1), y, .missing = KILN_SKIP);
        kiln_tensor covariate = kiln_vector(1, NAN, 1);
        kiln_observe("covariate", kiln_normal(kiln_mul(mean, covariate), 1), y,
                     .missing = KILN_SKIP);
    }
    kiln_observe("event", kiln_iid(kiln_normal(mean, 1), 3), y, .missing = KILN_SKIP);
}

TEST(masked_gaps_reach_neither_density_nor_gradient) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    const kiln_trace *trace = run_with((kiln_tracer_spec){0}, gaps);
    require_no_error();
    const char *names[] = {"all masked", "masked", "skipped", "covariate", "event"};
    kiln_tensor outputs[2 * COUNT(names)];
    for (int i = 0; i < COUNT(names); i++) {
        outputs[2 * i] = site_of(trace, names[i])->total;
        outputs[2 * i + 1] = kiln_grad(outputs[2 * i], trace->tracer->parameters->leaf);
    }
    kiln_program *program = run_once(on, 64, COUNT(outputs), outputs);
    for (int i = 0; i < COUNT(outputs); i++) {
        double value = NAN;
        assert_ok(kiln_program_read(program, outputs[i], &value));
        assert_close(value, i < 2 ? 0 : i % 2 ? 3 : -5.087877066409, 1e-12, 0);
    }
    kiln_program_destroy(program);
    close_graph();
}

MODEL(narrowed) {
    kiln_sample("capped", kiln_half_normal(1), .constraint = kiln_less_than(2),
                .init = kiln_scalar(0.5));
    kiln_sample("weights", kiln_flat(kiln_simplex(3)));
}

TEST(a_constraint_narrows_without_renormalising) {
    kiln_trace *trace = traced(narrowed, NULL);
    double value = value_of(trace, "capped");
    assert_true(value > 0 && value < 2);
    assert_close(total_of(trace), log(2) + LOG_PHI_0 - value * value / 2, 1e-14, 0);
    assert_true(kiln_site_can_draw(site_of(trace, "capped")));
    assert_false(kiln_site_can_draw(site_of(trace, "weights")));
    assert_int_equal(site_of(trace, "weights")->event_rank, 1);

    kiln_graph_enter(trace->tracer->graph);
    const kiln_site *capped = site_of(trace, "capped");
    assert_close(number_of(kiln_constrain(capped->support, kiln_scalar(0))), 1, 1e-15, 0);
    assert_close(number_of(capped->init), 0.5, 0, 0);
    kiln_graph_enter(NULL);
    kiln_trace_destroy(trace);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_every_kind_by_name),
        cmocka_unit_test(the_seed_fixes_the_draws),
        cmocka_unit_test(threads_open_the_same_plate),
        cmocka_unit_test(labels_find_the_plate_on_any_axis),
        cmocka_unit_test(dims_are_allocated_and_remembered),
        cmocka_unit_test(equal_nested_plates_warn_once_unless_a_dim_is_given),
        cmocka_unit_test(blocks_pop_however_they_are_left),
        cmocka_unit_test(names_are_copied_and_sorted),
        cmocka_unit_test(the_hash_sees_the_model_but_not_the_order_of_its_calls),
        KILN_TEST_ON_EACH_DEVICE(masked_gaps_reach_neither_density_nor_gradient),
        cmocka_unit_test(a_constraint_narrows_without_renormalising),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
