/* Summing out discrete latents, against a sum over all their joint values one by one. */
#include "inference/enumerate.h"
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
        char name[8];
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

static const kiln_model models[] = {mixture,
                                    dependent_sites_under_a_global_one,
                                    nested_plates,
                                    rows_that_name_their_group,
                                    groups_of_groups,
                                    selected_columns,
                                    impossible_values,
                                    branches_by_mask_and_scale,
                                    chain,
                                    topics,
                                    hidden_markov,
                                    sequences,
                                    coupled_chains_with_outliers,
                                    steps_that_are_not_carried};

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
    for (int m = 0; m < COUNT(models); m++) {
        if (exact[m].cases) continue;
        sum_one_by_one(models[m], &exact[m]);
        close_graph();
    }
    open_graph();
    kiln_tensor outputs[2 * COUNT(models)];
    for (int m = 0; m < COUNT(models); m++) {
        const kiln_trace *trace = MUST(enumerated(models[m]));
        outputs[2 * m] = kiln_trace_log_joint(trace);
        outputs[2 * m + 1] = slope_of(trace);
    }
    bool compiled = on->device.backend != KILN_REFERENCE;
    kiln_program *program = run_once(on, compiled ? 32 : 64, COUNT(outputs), outputs);
    for (int i = 0; i < COUNT(outputs); i++) {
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
    assert_true(cells >= 4);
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

TEST(a_row_is_scored_with_its_latent_summed_out) {
    open_graph();
    const kiln_trace *trace = MUST(enumerated(impossible_values));
    double found[3], present = 1 / (1 + exp(-0.3)), rate = exp(0.3);
    evaluate(kiln_pointwise_log_prob(trace, site_of(trace, "y")), (kiln_point){0}, found);
    assert_close(found[0], log(1 - present + present * exp(-rate)), 1e-12, 0);
    assert_close(found[1], log(present * gsl_ran_poisson_pdf(3, rate)), 1e-12, 0);
    close_graph();
}

/* ---- Fits, against a model that is summed by hand ---- */

typedef struct variant {
    bool by_hand;
    int batch;
} variant;

/* Rows have weights, and those with a count of 0 are masked, with a missing outcome. */
static void weighted_mixture(void *context) {
    const variant *is = context;
    kiln_tensor logits = kiln_sample("logits", kiln_iid(kiln_normal(0, 1), 3));
    kiln_tensor means = kiln_sample("means", kiln_iid(kiln_normal(kiln_vector(-1, 0, 1), 1), 3));
    KILN_PLATE("rows", kiln_rows(), .batch = is->batch) {
        kiln_tensor weight = kiln_subsample(kiln_input("y"), 0), kept = kiln_gt(weight, 0);
        kiln_tensor x = kiln_where(kept, kiln_subsample(kiln_input("x"), 0), NAN);
        KILN_SCALE(weight)
            KILN_MASK(kept) {
                if (is->by_hand) {
                    x = kiln_unsqueeze(kiln_where(kept, x, 0), 1);
                    kiln_tensor each = kiln_log_prob(kiln_normal(means, 0.5), x);
                    kiln_factor("x",
                                kiln_logsumexp(kiln_add(each, kiln_log_softmax(logits, 0)), 1));
                } else {
                    kiln_tensor z = kiln_sample("z", kiln_categorical_logits(logits));
                    kiln_observe("x", kiln_normal(kiln_take(means, z, 0), 0.5), x);
                }
            }
    }
}

static kiln_svi *short_fit(kiln_model model, const void *context, const kiln_data *data,
                           const char *device, int workers) {
    kiln_svi *fit = MUST(kiln_svi_create(.model = model, .context = (void *)context, .data = data,
                                         .device = device, .workers = workers, .precision = 64,
                                         .rate = 0.02, .auto_guide = "normal"));
    assert_ok(kiln_svi_run(fit, 20));
    return fit;
}

static void a_fit_equals_that_of_the_hand_marginalised_model(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_data *data = count_data();
    for (int batch = 0; batch <= 17; batch += 17) {
        variant by_hand = {true, batch}, plain = {false, batch};
        kiln_svi *expected = short_fit(weighted_mixture, &by_hand, data, "reference", 1);
        kiln_svi *fit = short_fit(weighted_mixture, &plain, data, on->name, 3);
        assert_same_losses(fit, expected, 1e-10);
        assert_int_equal(kiln_svi_facts_of(fit)->workers, 3);
        assert_int_equal(kiln_svi_facts_of(fit)->exchanges, 1);
        kiln_svi_destroy(fit);
        kiln_svi_destroy(expected);
    }
    kiln_data_destroy(data);
}

MODEL(classes_of_groups) {
    kiln_tensor rates = kiln_sample("rates", kiln_iid(kiln_normal(kiln_vector(0, 1), 1), 2)),
                z = {0};
    KILN_PLATE("group", kiln_levels("group")) z = kiln_sample("z", kiln_bernoulli(0.5));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor own = kiln_take(z, kiln_codes("group"), 0);
        kiln_observe("y", kiln_poisson_log(kiln_take(rates, own, 0)), kiln_input("y"));
    }
}

static void a_group_may_span_workers(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_data *data = count_data();
    kiln_svi *expected = short_fit(classes_of_groups, NULL, data, "reference", 1);
    kiln_svi *fit = short_fit(classes_of_groups, NULL, data, on->name, 3);
    assert_string_equal(kiln_svi_facts_of(fit)->sharded_plate, "rows");
    assert_same_losses(fit, expected, 1e-10);
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 50)), *wanted = MUST(kiln_svi_draws(expected, 50));
    assert_memory_equal(kiln_draws_find(draws, "z")->draws, kiln_draws_find(wanted, "z")->draws,
                        sizeof(double[50][4]));
    kiln_draws_destroy(draws);
    kiln_draws_destroy(wanted);
    kiln_svi_destroy(fit);
    kiln_svi_destroy(expected);
    kiln_data_destroy(data);
}

MODEL(two_choices_for_each_row) {
    kiln_tensor mix = kiln_sample("mix", kiln_dirichlet(kiln_full(1.0, 5)));
    kiln_tensor means = kiln_sample("means", kiln_iid(kiln_normal(0, 1), 5));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor z = kiln_sample("z", kiln_categorical(mix));
        kiln_tensor outlier = toss("outlier", kiln_add(kiln_input("x"), kiln_take(means, z, 0)));
        kiln_observe("y", kiln_normal(kiln_take(means, z, 0), kiln_where(outlier, 5, 1)),
                     kiln_input("y"));
    }
}

static void the_rows_are_read_once(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    enum { ROWS = 100000 };
    static const double zeros[ROWS];
    kiln_data *data = with_column(with_column(NULL, "x", zeros, ROWS), "y", zeros, ROWS);
    const struct {
        kiln_model model;
        variant is;
    } cases[] = {{weighted_mixture, {false, 0}},
                 {weighted_mixture, {false, ROWS / 4}},
                 {two_choices_for_each_row, {0}}};
    for (int i = 0; i < COUNT(cases); i++) {
        kiln_description *plan =
            MUST(kiln_describe(.model = cases[i].model, .context = (void *)&cases[i].is,
                               .data = data, .device = on->name, .workers = 1));
        assert_int_equal(plan->facts->plate_passes, 1);
        assert_non_null(strstr(plan->text, "enumerated"));
        kiln_description_destroy(plan);
    }
    kiln_data_destroy(data);
}

TEST(logp_sums_out_what_the_point_leaves_out) {
    kiln_data *data = count_data(), *at = with_column(NULL, "rates", (double[]){0.1, 0.9}, 2);
    double summed = 0, sum = 0;
    kiln_values_destroy(MUST(kiln_logp(&summed, .model = classes_of_groups, .data = data, .at = at,
                                       .device = "reference")));
    for (int c = 0; c < 16; c++) {
        kiln_data *whole = with_column(NULL, "rates", (double[]){0.1, 0.9}, 2);
        with_column(whole, "z", (double[]){c & 1, c >> 1 & 1, c >> 2 & 1, c >> 3}, 4);
        double one = 0;
        kiln_values_destroy(MUST(kiln_logp(&one, .model = classes_of_groups, .data = data,
                                           .at = whole, .device = "reference")));
        sum += exp(one - summed);
        kiln_data_destroy(whole);
    }
    assert_close(sum, 1, 1e-10, 0);
    kiln_data_destroy(at);
    kiln_data_destroy(data);
}

/* ---- Chains in a fit ---- */

enum { SEQUENCES = 7, LENGTH = 9 };

static void regimes(void *context) {
    const variant *is = context;
    kiln_tensor moves = kiln_sample("moves", kiln_iid(kiln_normal(0, 1), 2, 2));
    kiln_tensor means = kiln_sample("means", kiln_iid(kiln_normal(kiln_vector(0, 2), 1), 2));
    kiln_tensor y =
        kiln_reshape(kiln_slice(kiln_input("y"), 0, SEQUENCES * LENGTH, 0), SEQUENCES, LENGTH);
    KILN_PLATE("sequences", SEQUENCES, .batch = is->batch, .shard = KILN_ALWAYS) {
        y = kiln_subsample(y, 0);
        kiln_tensor state = kiln_full(0.0, kiln_size(y, 0));
        if (is->by_hand) {
            kiln_tensor logs = kiln_log_softmax(moves, -1), paths = kiln_at(logs, 0);
            for (int step = 0; step < LENGTH; step++) {
                if (step) paths = kiln_logsumexp(kiln_add(kiln_unsqueeze(paths, -1), logs), -2);
                paths = kiln_add(
                    paths, kiln_log_prob(kiln_normal(means, 1), kiln_slice(y, step, step + 1, 1)));
            }
            kiln_factor("y", kiln_logsumexp(paths, -1));
            break;
        }
        KILN_SCAN("steps", LENGTH, &state) {
            state = kiln_sample("z", kiln_categorical_logits(kiln_take(moves, state, 0)));
            kiln_observe("y", kiln_normal(kiln_take(means, state, 0), 1),
                         kiln_take(y, kiln_plate_index("steps"), 1));
        }
    }
}

static void a_chain_equals_the_forward_algorithm(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_data *data = count_data();
    kiln_svi *expected = short_fit(regimes, &(variant){true, 5}, data, "reference", 1);
    const variant scanned = {false, 5};
    kiln_svi *alone = short_fit(regimes, &scanned, data, "reference", 1);
    kiln_svi *fit = short_fit(regimes, &scanned, data, on->name, 3);
    assert_same_losses(fit, expected, 1e-10);
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 50)), *wanted = MUST(kiln_svi_draws(alone, 50));
    assert_memory_equal(kiln_draws_find(draws, "z")->draws, kiln_draws_find(wanted, "z")->draws,
                        sizeof(double[50][LENGTH][SEQUENCES]));
    kiln_draws_destroy(draws);
    kiln_draws_destroy(wanted);
    kiln_svi_destroy(fit);
    kiln_svi_destroy(alone);
    kiln_svi_destroy(expected);
    kiln_data_destroy(data);
}

/* ---- What cannot be summed ---- */

MODEL(crossed) {
    kiln_tensor row = {0}, column = {0};
    KILN_PLATE("rows", 20, .dim = -2) row = toss("row", kiln_scalar(0));
    KILN_PLATE("columns", 30, .dim = -1) column = toss("column", kiln_scalar(0));
    KILN_PLATE("rows", 20)
        KILN_PLATE("columns", 30) {
            kiln_observe("y", kiln_normal(kiln_mul(row, column), 1), 0);
        }
}

MODEL(counted) {
    kiln_tensor z = {0};
    KILN_PLATE("rows", 13) z = toss("z", kiln_scalar(0));
    kiln_observe("y", kiln_normal(kiln_sum(z, 0), 1), 0);
}

MODEL(running_count) {
    kiln_tensor count = kiln_scalar(0);
    KILN_SCAN("steps", 20, &count) count = kiln_add(count, toss("z", count));
}

MODEL(above_a_minibatch) {
    kiln_tensor z = toss("z", kiln_scalar(0));
    KILN_PLATE("rows", 10, .batch = 2) kiln_observe("y", kiln_normal(z, 1), 0);
}

MODEL(bounding_a_latent) {
    kiln_sample("x", kiln_uniform(0, kiln_add(toss("z", kiln_scalar(0)), 1)));
}

MODEL(unbounded) { kiln_observe("y", kiln_normal(kiln_sample("n", kiln_poisson(3)), 1), 0); }

MODEL(with_a_missing_outcome) {
    kiln_sample("m", kiln_normal(0, 1));
    KILN_PLATE("rows", 3) {
        kiln_tensor z = toss("z", kiln_scalar(0));
        kiln_observe("y", kiln_poisson(z), kiln_vector(4, NAN, 0));
    }
}

TEST(what_is_intractable_is_refused_with_its_cause) {
    const struct {
        kiln_model model;
        const char *message;
    } cases[] = {
        {crossed, "sites 'column' and 'row' cannot be summed out: site 'y' ties"},
        {counted, "site 'z' cannot be summed out: site 'y' couples its elements, by a sum"},
        {running_count, "by a scan's carry that remembers more than the last step"},
        {above_a_minibatch, "several rows of plate 'rows' depend on one of its elements"},
        {bounding_a_latent, "the support of the continuous latent 'x' depends on it"},
        {unbounded, "site 'n' is a discrete latent with no last value"},
        {with_a_missing_outcome, "site 'y' at [1] (row 1 of plate 'rows'): the observed value is"}};
    for (int i = 0; i < COUNT(cases); i++) {
        kiln_svi *fit = kiln_svi_create(.model = cases[i].model, .device = "reference");
        assert_true(!fit || kiln_svi_run(fit, 1) == KILN_FAILED);
        assert_error_contains(cases[i].message);
        kiln_svi_destroy(fit);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(sums_and_gradients_are_exact),
        cmocka_unit_test(draws_follow_the_joint_conditional),
        cmocka_unit_test(a_row_is_scored_with_its_latent_summed_out),
        KILN_TEST_ON_COMPILED_DEVICES(a_fit_equals_that_of_the_hand_marginalised_model),
        KILN_TEST_ON_COMPILED_DEVICES(a_group_may_span_workers),
        KILN_TEST_ON_COMPILED_DEVICES(the_rows_are_read_once),
        KILN_TEST_ON_COMPILED_DEVICES(a_chain_equals_the_forward_algorithm),
        cmocka_unit_test(logp_sums_out_what_the_point_leaves_out),
        cmocka_unit_test(what_is_intractable_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
