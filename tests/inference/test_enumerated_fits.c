/* Fits of models with discrete latents: against the same summed by hand, and what is refused. */
#include "tests/inference/fitting.h"
#include "tests/ppl/tracing.h"

#include <kiln/kiln.h>

static kiln_tensor toss(const char *name, kiln_tensor logit) {
    return kiln_sample(name, kiln_bernoulli_logits(logit));
}

/* ---- Latents of rows and of groups ---- */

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
        kiln_svi *fit = short_fit(weighted_mixture, &plain, data,
                                  !batch && is_brief(on) ? "reference" : on->name, 3);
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

MODEL(sprinkler) {
    kiln_tensor rain = kiln_sample("rain", kiln_bernoulli(0.2));
    kiln_tensor on = kiln_sample("on", kiln_bernoulli(kiln_where(rain, 0.01, 0.4)));
    kiln_observe(
        "wet", kiln_bernoulli(kiln_where(on, kiln_where(rain, 0.99, 0.9), kiln_mul(rain, 0.8))), 1);
}

TEST(a_model_may_have_only_discrete_latents) {
    enum { DRAWS = 4000 };
    double rainy = 0.2 * (0.01 * 0.99 + 0.99 * 0.8), wet = rainy + 0.8 * 0.4 * 0.9;
    kiln_svi *fit = MUST(kiln_svi_create(.model = sprinkler, .device = "reference"));
    assert_ok(kiln_svi_converge(fit));
    assert_close(kiln_svi_losses(fit)[0], -log(wet), 1e-12, 0);
    kiln_draws *draws = MUST(kiln_svi_draws(fit, DRAWS));
    assert_close(summary_of(draws, "rain", 0).mean, rainy / wet, 4 * 0.5 / sqrt(DRAWS), 0);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

/* A row's true count lies between its observed one and that plus a latent slack. */
static void undercounted(void *batch) {
    KILN_PLATE("rows", 4, .batch = *(const int *)batch) {
        kiln_tensor seen = kiln_subsample(kiln_input("seen"), 0);
        kiln_tensor slack =
            kiln_sample("slack", kiln_binomial(kiln_subsample(kiln_input("most"), 0), 0.4));
        kiln_tensor count =
            kiln_sample("count", kiln_discrete_uniform(seen, kiln_add(seen, slack)));
        kiln_observe("seen", kiln_binomial(count, 0.7), seen);
    }
}

TEST(bounds_may_differ_by_row_and_follow_other_latents) {
    static const double seen[] = {0, 5, 2, 1}, most[] = {3, 0, 1, 2};
    kiln_data *data = with_column(with_column(NULL, "seen", seen, 4), "most", most, 4);
    double expected = 0;
    for (int row = 0; row < 4; row++) {
        double sum = 0;
        for (unsigned slack = 0; slack <= most[row]; slack++)
            for (unsigned more = 0; more <= slack; more++)
                sum += gsl_ran_binomial_pdf(slack, 0.4, most[row]) / (slack + 1) *
                       gsl_ran_binomial_pdf(seen[row], 0.7, seen[row] + more);
        expected -= log(sum);
    }
    for (int batch = 2; batch <= 4; batch += 2) {
        kiln_svi *fit = short_fit(undercounted, &batch, data, "reference", 1);
        assert_close((kiln_svi_losses(fit)[0] + kiln_svi_losses(fit)[1]) / 2, expected, 1e-10, 0);
        kiln_svi_destroy(fit);
    }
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
        KILN_TEST_ON_COMPILED_DEVICES(a_fit_equals_that_of_the_hand_marginalised_model),
        KILN_TEST_ON(a_group_may_span_workers, reference),
        KILN_TEST_ON(a_group_may_span_workers, cuda),
        KILN_TEST_ON_COMPILED_DEVICES(the_rows_are_read_once),
        KILN_TEST_ON(a_chain_equals_the_forward_algorithm, reference),
        KILN_TEST_ON(a_chain_equals_the_forward_algorithm, cuda),
        cmocka_unit_test(logp_sums_out_what_the_point_leaves_out),
        cmocka_unit_test(a_model_may_have_only_discrete_latents),
        cmocka_unit_test(bounds_may_differ_by_row_and_follow_other_latents),
        cmocka_unit_test(what_is_intractable_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
