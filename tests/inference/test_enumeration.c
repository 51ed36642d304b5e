/* Summing out discrete latents, against a sum over all their joint values one by one. */
#include "inference/model/enumerate.h"
#include "tests/inference/fitting.h"
#include "tests/ppl/tracing.h"

#include <kiln/kiln.h>
#include <stdio.h>

/* ---- Small models, each with the variable t ---- */

static kiln_tensor t(void) { return kiln_variable("t", kiln_scalar(0.3)); }
static kiln_tensor three_means(void) { return kiln_mul(t(), kiln_vector(-4, 1, 5)); }
static kiln_tensor three_rows(void) { return kiln_vector(-1.2, 0.4, 2); }

static kiln_tensor toss(const char *name, kiln_tensor logit) {
    return kiln_sample(name, kiln_bernoulli_logits(logit));
}

MODEL(mixture) {
    KILN_PLATE("three", 3) {
        kiln_tensor z = kiln_sample("z", kiln_categorical(kiln_softmax(three_means(), -1)));
        kiln_observe("y", kiln_normal(kiln_take(three_means(), z, 0), 1), three_rows());
    }
}

MODEL(dependent_sites_under_a_global_one) {
    kiln_tensor g = toss("g", t());
    KILN_PLATE("three", 3) {
        kiln_tensor a = toss("a", kiln_sub(g, t())), b = toss("b", kiln_mul(a, three_rows()));
        kiln_observe("y", kiln_normal(kiln_add(a, kiln_mul(b, t()), g), 1), three_rows());
    }
}

MODEL(nested_plates) {
    KILN_PLATE("two", 2, .dim = -1) {
        kiln_tensor outer = toss("outer", t());
        KILN_PLATE("inner", 3, .dim = -2) {
            kiln_tensor inner = toss("inner", kiln_sub(outer, 0.5));
            kiln_tensor y = kiln_reshape(kiln_vector(0.1, 2, -1, 1.5, 0.3, 0.9), 3, 2);
            kiln_observe("y", kiln_normal(kiln_add(inner, kiln_mul(outer, t())), 0.7), y);
        }
    }
}

MODEL(rows_that_name_their_group) {
    kiln_tensor group = kiln_vector(2, 0, 2, 0), a = {0}, b = {0};
    KILN_PLATE("three", 3) a = toss("a", t()), b = toss("b", a);
    KILN_PLATE("four", 4) {
        kiln_tensor own = toss("own", kiln_take(a, group, 0));
        kiln_tensor mean = kiln_add(own, kiln_take(kiln_mul(b, t()), group, 0));
        kiln_observe("y", kiln_normal(mean, 0.5), kiln_vector(1, 0, 1.4, 0.5));
    }
}

MODEL(groups_of_groups) {
    kiln_tensor school = {0}, room = {0};
    KILN_PLATE("two", 2) school = toss("school", t());
    KILN_PLATE("three", 3) room = toss("room", kiln_take(school, kiln_vector(1, 1, 0), 0));
    KILN_PLATE("four", 4) {
        kiln_tensor mean = kiln_mul(t(), kiln_take(room, kiln_vector(2, 0, 1, 0), 0));
        kiln_observe("y", kiln_normal(mean, 0.5), kiln_vector(1, 0, 1.4, 0.5));
    }
}

MODEL(selected_columns) {
    kiln_tensor chosen = kiln_sample("chosen", kiln_iid(kiln_bernoulli(0.4), 3)), other = {0};
    KILN_PLATE("two", 2) other = kiln_sample("other", kiln_categorical_logits(three_means()));
    kiln_tensor mean = kiln_add(kiln_matmul(chosen, three_means()), kiln_sum(other, 0));
    KILN_PLATE("three", 3) kiln_observe("y", kiln_normal(mean, 1), three_rows());
}

MODEL(impossible_values) {
    KILN_PLATE("three", 3) {
        kiln_tensor present = toss("present", t());
        kiln_observe("y", kiln_poisson(kiln_mul(present, kiln_exp(t()))), kiln_vector(0, 3, 0));
    }
}

MODEL(branches_by_mask_and_scale) {
    KILN_PLATE("three", 3) {
        kiln_tensor z = toss("z", t());
        KILN_MASK(z) kiln_observe("wide", kiln_normal(t(), 3), three_rows());
        KILN_SCALE(kiln_sub(1, z)) kiln_observe("narrow", kiln_normal(t(), 1), three_rows());
        KILN_SCALE(0.5) kiln_observe("tempered", kiln_normal(z, 1), three_rows());
    }
}

MODEL(chain) {
    kiln_tensor state = kiln_scalar(0);
    for (int step = 0; step < 6; step++) {
        char name[16];
        snprintf(name, sizeof name, "z%d", step);
        state = toss(name, kiln_sub(kiln_mul(state, 2), t()));
        name[0] = 'y';
        kiln_observe(name, kiln_normal(state, 0.8), sin(step));
    }
}

static kiln_tensor at_step(kiln_tensor series) {
    return kiln_at(series, kiln_plate_index("steps"));
}

MODEL(hidden_markov) {
    kiln_tensor moves = kiln_mul(kiln_unsqueeze(kiln_vector(1, -1, 0.5), 1), three_means());
    kiln_tensor state = kiln_scalar(1);
    KILN_SCAN("steps", 4, &state) {
        state = kiln_sample("z", kiln_categorical_logits(kiln_at(moves, state)));
        kiln_observe("y", kiln_normal(kiln_at(three_means(), state), 1),
                     at_step(kiln_vector(1, -1, 0.2, 2)));
    }
}

/* Two sequences, each with a kind, a chain that cannot leave state 1, and a continuous carry. */
MODEL(sequences) {
    kiln_tensor kind = {0}, state = kiln_full(0.0, 2), level = kiln_full(0.5, 2);
    KILN_PLATE("two", 2) kind = toss("kind", t());
    KILN_SCAN("steps", 4, &state, &level)
        KILN_PLATE("two", 2) {
            kiln_tensor y = at_step(kiln_reshape(kiln_vector(0, 1, 0.3, 0, 2, 1, 1, 1.5), 4, 2));
            kiln_tensor before = state;
            state = kiln_sample(
                "z", kiln_bernoulli(kiln_where(state, 1.0, kiln_sigmoid(kiln_sub(t(), kind)))));
            kiln_observe("y", kiln_normal(kiln_add(state, kiln_mul(before, level)), 1), y);
            level = kiln_add(kiln_mul(t(), level), y);
        }
}

MODEL(coupled_chains_with_outliers) {
    kiln_tensor a = kiln_scalar(0), shift = t();
    KILN_SCAN("short", 3, &a, &shift) {
        kiln_tensor b = toss("b", kiln_sub(shift, a)), outlier = toss("outlier", kiln_neg(a));
        a = toss("a", kiln_add(a, b, -1));
        shift = kiln_mul(b, t(), 4);
        kiln_tensor y = kiln_at(three_rows(), kiln_plate_index("short"));
        kiln_observe("y", kiln_normal(kiln_sub(a, b), kiln_where(outlier, 3, 1)), y);
    }
}

MODEL(steps_that_are_not_carried) {
    kiln_tensor g = toss("g", t()), level = kiln_scalar(0);
    KILN_SCAN("steps", 4, &level) {
        level = kiln_add(kiln_mul(level, t()), g);
        kiln_observe("y", kiln_normal(kiln_add(level, toss("z", level)), 1),
                     at_step(kiln_vector(1, -1, 0.2, 2)));
    }
}

MODEL(small_crossed_plates) {
    kiln_tensor row = {0}, column = {0};
    KILN_PLATE("across", 4, .dim = -1) column = toss("column", t());
    KILN_PLATE("down", 3, .dim = -2) row = toss("row", kiln_scalar(0));
    KILN_PLATE("across", 4)
        KILN_PLATE("down", 3) {
            kiln_tensor y = kiln_sin(kiln_reshape(kiln_arange(12), 3, 4));
            kiln_observe("y", kiln_normal(kiln_sub(kiln_mul(row, column), t()), 0.6), y);
        }
}

MODEL(odd_shapes) {
    kiln_tensor kind = {0};
    KILN_PLATE("none", 0) kiln_observe("nothing", kiln_normal(toss("absent", t()), 1), 0);
    KILN_PLATE("two", 2) kind = toss("kind", kiln_sample("only", kiln_categorical(kiln_vector(1))));
    KILN_PLATE("across", 4, .dim = -1)
        KILN_PLATE("down", 3, .dim = -2) {
            kiln_tensor own = kiln_take(kind, kiln_unsqueeze(kiln_vector(1, 0, 1), 1), 0);
            kiln_observe("y", kiln_normal(kiln_mul(own, t(), kiln_arange(4)), 2), 1);
        }
}

MODEL(topics) {
    kiln_tensor mix = kiln_softmax(kiln_reshape(kiln_mul(t(), kiln_vector(1, 4, 2, -3)), 2, 2), -1);
    kiln_tensor words =
        kiln_softmax(kiln_mul(kiln_unsqueeze(kiln_vector(1, -1), 1), three_means()), -1);
    KILN_PLATE("four", 4) {
        kiln_tensor z =
            kiln_sample("z", kiln_categorical(kiln_take(mix, kiln_vector(0, 1, 1, 0), 0)));
        kiln_observe("word", kiln_categorical(kiln_take(words, z, 0)), kiln_vector(2, 0, 1, 2));
    }
}

/* The first few are enough for the CPU, whose compiler is slow. */
static const kiln_model models[] = {impossible_values,
                                    rows_that_name_their_group,
                                    sequences,
                                    mixture,
                                    dependent_sites_under_a_global_one,
                                    nested_plates,
                                    groups_of_groups,
                                    selected_columns,
                                    branches_by_mask_and_scale,
                                    chain,
                                    topics,
                                    hidden_markov,
                                    coupled_chains_with_outliers,
                                    steps_that_are_not_carried,
                                    odd_shapes,
                                    small_crossed_plates};

/* ---- The oracle ---- */

enum { MOST_SITES = 8, MOST_ELEMENTS = 12, MOST_CASES = 1024 };

typedef struct oracle {
    kiln_binding bindings[MOST_SITES];
    const char *names[MOST_SITES];
    int first[MOST_SITES + 1], site_count;
    int64_t counts[MOST_ELEMENTS];
    double numbers[MOST_ELEMENTS];
    int cases;
    double chances[MOST_CASES], log_sum, gradient;
} oracle;

static void pin(kiln_site *site, void *context) {
    oracle *o = context;
    if (!kiln_site_is_latent(site)) return;
    int at = o->site_count++, first = o->first[at];
    kiln_shape shape = kiln_site_shape(site);
    o->first[at + 1] = first + (int)kiln_shape_count(shape);
    for (int i = first; i < o->first[at + 1]; i++) o->counts[i] = kiln_site_value_count(site);
    site->value = kiln_variable(site->name, kiln_expand(kiln_scalar(0), shape));
    o->names[at] = site->name;
    o->bindings[at] = (kiln_binding){site->value, o->numbers + first};
}

static kiln_tensor slope_of(const kiln_trace *trace) {
    return kiln_grad(kiln_trace_log_joint(trace), t());
}

static void sum_one_by_one(kiln_model model, oracle *o) {
    open_graph();
    *o = (oracle){.cases = 1};
    kiln_handler handler = {.before = pin, .context = o};
    kiln_trace *trace = MUST(kiln_tracer_run(kiln_tracer_create((kiln_tracer_spec){0}),
                                             (kiln_run_spec){.model = model, .handler = &handler}));
    int elements = o->first[o->site_count];
    for (int i = 0; i < elements; i++) o->cases *= (int)o->counts[i];
    assert_true(o->cases <= MOST_CASES);
    kiln_tensor wanted[] = {kiln_trace_log_joint(trace), slope_of(trace)};
    double sum = 0;
    for (int c = 0; c < o->cases; c++) {
        for (int i = 0, rest = c; i < elements; rest /= (int)o->counts[i++])
            o->numbers[i] = (double)(rest % o->counts[i]);
        double log_joint = 0, slope = 0;
        kiln_point point = {.bindings = o->bindings, .binding_count = o->site_count};
        assert_ok(kiln_evaluate(2, wanted, (double *[]){&log_joint, &slope}, point));
        sum += o->chances[c] = exp(log_joint);
        if (o->chances[c] > 0) o->gradient += o->chances[c] * slope;
    }
    for (int c = 0; c < o->cases; c++) o->chances[c] /= sum;
    o->log_sum = log(sum);
    o->gradient /= sum;
}

static kiln_trace *enumerated(kiln_model model) {
    return kiln_run_enumerating(kiln_tracer_create((kiln_tracer_spec){.subsample = true}),
                                (kiln_run_spec){.model = model});
}

static void sums_and_gradients_are_exact(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    static oracle exact[COUNT(models)];
    int count = is_brief(on) ? 3 : COUNT(models);
    for (int m = 0; m < count; m++) {
        if (exact[m].cases) continue;
        sum_one_by_one(models[m], &exact[m]);
        close_graph();
    }
    open_graph();
    kiln_tensor outputs[2 * COUNT(models)];
    for (int m = 0; m < count; m++) {
        const kiln_trace *trace = MUST(enumerated(models[m]));
        outputs[2 * m] = kiln_trace_log_joint(trace);
        outputs[2 * m + 1] = slope_of(trace);
    }
    bool compiled = on->device.backend != KILN_REFERENCE;
    kiln_program *program = run_once(on, compiled ? 32 : 64, 2 * count, outputs);
    for (int i = 0; i < 2 * count; i++) {
        double value = 0;
        assert_ok(kiln_program_read(program, outputs[i], &value));
        assert_close(value, i % 2 ? exact[i / 2].gradient : exact[i / 2].log_sum,
                     compiled ? 2e-5 : 1e-12, 0);
    }
    kiln_program_destroy(program);
    close_graph();
}

/* By chi-square over the joint values, the rare ones pooled, to five of its standard deviations. */
static void assert_frequencies(const oracle *o, const int *cases, int draws) {
    int seen[MOST_CASES] = {0}, cells = 0;
    for (int i = 0; i < draws; i++) seen[cases[i]]++;
    double statistic = 0, expected = 0, found = 0;
    for (int c = 0; c < o->cases; c++) {
        if (o->chances[c] == 0) assert_int_equal(seen[c], 0);
        expected += draws * o->chances[c];
        found += seen[c];
        if (expected < 20) continue;
        statistic += (found - expected) * (found - expected) / expected;
        cells++;
        expected = found = 0;
    }
    assert_true(cells >= 3);
    assert_true(statistic < cells + 5 * sqrt(2 * cells));
}

TEST(draws_follow_the_joint_conditional) {
    enum { DRAWS = 3000 };
    static oracle o;
    static double values[DRAWS * MOST_ELEMENTS];
    for (int m = 0; m < COUNT(models); m++) {
        sum_one_by_one(models[m], &o);
        const kiln_trace *trace = MUST(enumerated(models[m]));
        int cases[DRAWS] = {0};
        for (int s = o.site_count; s-- > 0;) {
            const kiln_site *site = site_of(trace, o.names[s]);
            assert_true(site->enumerated);
            evaluate(kiln_particles(site->value, DRAWS), (kiln_point){.seed = 3}, values);
            int width = o.first[s + 1] - o.first[s];
            for (int d = 0; d < DRAWS; d++)
                for (int i = width; i-- > 0;)
                    cases[d] =
                        cases[d] * (int)o.counts[o.first[s] + i] + (int)values[d * width + i];
        }
        assert_frequencies(&o, cases, DRAWS);
        close_graph();
    }
}

MODEL(one_hot_mixture) {
    KILN_PLATE("three", 3) {
        kiln_tensor z = kiln_sample("z", kiln_one_hot_categorical_logits(three_means()));
        kiln_observe("y", kiln_normal(kiln_matmul(z, three_means()), 1), three_rows());
    }
}

TEST(a_one_hot_latent_is_summed_like_its_place) {
    open_graph();
    assert_close(number_of(kiln_trace_log_joint(MUST(enumerated(one_hot_mixture)))),
                 number_of(kiln_trace_log_joint(MUST(enumerated(mixture)))), 1e-12, 0);
    close_graph();
}

TEST(a_row_is_scored_with_its_latent_summed_out) {
    open_graph();
    const kiln_trace *trace = MUST(enumerated(impossible_values));
    double found[3], present = 1 / (1 + exp(-0.3)), rate = exp(0.3);
    evaluate(kiln_pointwise_log_prob(trace, site_of(trace, "y")), (kiln_point){0}, found);
    assert_close(found[0], log(1 - present + present * exp(-rate)), 1e-12, 0);
    assert_close(found[1], log(present * gsl_ran_poisson_pdf(3, rate)), 1e-12, 0);
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(sums_and_gradients_are_exact),
        cmocka_unit_test(draws_follow_the_joint_conditional),
        cmocka_unit_test(a_one_hot_latent_is_summed_like_its_place),
        cmocka_unit_test(a_row_is_scored_with_its_latent_summed_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
