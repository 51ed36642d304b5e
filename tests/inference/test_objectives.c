/* Each estimator of a gradient against the exact one, and what all objectives promise. */
#include "tests/inference/saving.h"
#include "tests/ppl/tracing.h"

#include <gsl/gsl_integration.h>
#include <gsl/gsl_statistics_double.h>
#include <kiln/kiln.h>

enum { STEPS = 100, MOST_PARAMETERS = 8 };

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double chance(int z, double logit) { return sigmoid(z ? logit : -logit); }
static double log_normal(double x, double mean) { return LOG_PHI_0 - (x - mean) * (x - mean) / 2; }

/* ---- Sampling the gradient at one point ---- */

typedef struct estimates {
    double loss[STEPS], gradient[MOST_PARAMETERS][STEPS];
} estimates;

/* The guide has one parameter, "p". The rate keeps it in place while the baselines learn. */
static void estimate(kiln_svi_options options, estimates *found) {
    options.device = "reference";
    options.rate = 1e-14;
    kiln_svi *fit = MUST(kiln_svi_create_with(&options));
    for (int step = 0; step < STEPS; step++) {
        kiln_values *gradient = MUST(kiln_svi_gradient(fit, &found->loss[step]));
        const kiln_value *own = kiln_values_find(gradient, "p");
        for (int i = 0; i < own->element_count; i++) found->gradient[i][step] = own->elements[i];
        kiln_values_destroy(gradient);
        assert_ok(kiln_svi_run(fit, 1));
    }
    kiln_svi_destroy(fit);
}

/* That of the mean of two steps, between which a minibatch of 2 from 3 visits all its rows. */
static double spread(const double *values) {
    double means[STEPS / 2];
    for (int step = 0; step < STEPS; step += 2)
        means[step / 2] = (values[step] + values[step + 1]) / 2;
    return gsl_stats_sd(means, 1, STEPS / 2);
}

/* Within four standard errors, which must be small enough to mean something. */
static void assert_mean(const double *values, double expected) {
    double error = spread(values) / sqrt(STEPS / 2.0);
    assert_true(error < 0.04);
    assert_close(gsl_stats_mean(values, 1, STEPS), expected, 4 * error + 1e-7, 0);
}

static void assert_unbiased(const estimates *found, double (*loss)(const double *p),
                            const double *point, int count) {
    assert_mean(found->loss, loss(point));
    for (int i = 0; i < count; i++) {
        double p[MOST_PARAMETERS];
        memcpy(p, point, count * sizeof *p);
        p[i] += 1e-5;
        double above = loss(p);
        p[i] -= 2e-5;
        assert_mean(found->gradient[i], (above - loss(p)) / 2e-5);
    }
}

/* ---- A minibatch's weights apply once ---- */

MODEL(coins) {
    KILN_PLATE("rows", 5, .batch = 2) kiln_sample("z", kiln_bernoulli(0.25));
}

MODEL(coins_guide) {
    kiln_tensor logit = kiln_param("p", 0.0);
    KILN_PLATE("rows", 5, .batch = 2) kiln_sample("z", kiln_bernoulli_logits(logit));
}

TEST(a_minibatch_scales_the_score_once) {
    static estimates found;
    estimate(KILN_SVI_OPTIONS_(.model = coins, .guide = coins_guide, .objective = "sampled-elbo",
                               .particles = 20),
             &found);
    assert_true(spread(found.gradient[0]) > 1e-3);
    assert_mean(found.gradient[0], 1.373265360835);
    estimate(KILN_SVI_OPTIONS_(.model = coins, .guide = coins_guide), &found);
    assert_close(found.gradient[0][0], 1.373265360835, 1e-12, 0);
}

/* ---- A guide with every kind of draw ---- */

static const double start[] = {0.4, -0.5, 0.3, -0.6, 0.8, 0.2};
static const double outcomes[] = {1.5, -0.3, 0.7};

static kiln_tensor settings(void) { return kiln_param("p", kiln_vector_of(COUNT(start), start)); }

static kiln_tensor of_group(kiln_tensor t) {
    return kiln_take(t, kiln_subsample(kiln_vector(1, 0, 1), 0), 0);
}

MODEL(every_kind) {
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 1)), n = kiln_sample("n", kiln_poisson(2));
    kiln_tensor g = {0};
    kiln_observe("u", kiln_normal(kiln_mul(0.3, n), 1), 1);
    KILN_PLATE("groups", 2) g = kiln_sample("g", kiln_bernoulli(0.3));
    KILN_PLATE("rows", 3, .batch = 2) {
        kiln_tensor z = kiln_sample("z", kiln_bernoulli_logits(m));
        kiln_tensor hidden = kiln_sample("hidden", kiln_bernoulli(0.2));
        kiln_observe("y", kiln_normal(kiln_add(z, of_group(g), kiln_neg(hidden)), 1),
                     kiln_subsample(kiln_vector_of(3, outcomes), 0));
    }
}

/* It leaves "hidden" to be summed out. */
MODEL(every_kind_guide) {
    kiln_tensor p = settings();
    kiln_sample("m", kiln_normal(kiln_at(p, 0), kiln_exp(kiln_at(p, 1))));
    kiln_sample("n", kiln_poisson(kiln_exp(kiln_at(p, 2))));
    kiln_tensor g = {0};
    KILN_PLATE("groups", 2) g = kiln_sample("g", kiln_bernoulli_logits(kiln_at(p, 3)));
    KILN_PLATE("rows", 3, .batch = 2) {
        kiln_sample("z", kiln_bernoulli_logits(
                             kiln_add(kiln_at(p, 4), kiln_mul(kiln_at(p, 5), of_group(g)))));
    }
}

/* Points and weights for the mean of a function of a standard normal. */
enum { NODES = 24 };
static double nodes[NODES], weights[NODES];

static void find_nodes(void) {
    gsl_integration_fixed_workspace *rule =
        gsl_integration_fixed_alloc(gsl_integration_fixed_hermite, NODES, 0, 0.5, 0, 0);
    for (int i = 0; i < NODES; i++) {
        nodes[i] = gsl_integration_fixed_nodes(rule)[i];
        weights[i] = gsl_integration_fixed_weights(rule)[i] * exp(LOG_PHI_0);
    }
    gsl_integration_fixed_free(rule);
}

static double row_loss(const double *p, int row, int g, int z) {
    double q = chance(z, p[4] + p[5] * g), y = outcomes[row];
    double loss =
        log(q) - log(0.8 * exp(log_normal(y, z + g)) + 0.2 * exp(log_normal(y, z + g - 1)));
    for (int i = 0; i < NODES; i++)
        loss -= weights[i] * log(chance(z, p[0] + exp(p[1]) * nodes[i]));
    return q * loss;
}

static double every_kind_loss(const double *p) {
    double loss = (p[0] * p[0] + exp(2 * p[1]) - 1) / 2 - p[1];
    for (unsigned n = 0; n < 30; n++) {
        double q = gsl_ran_poisson_pdf(n, exp(p[2]));
        loss += q * (log(q / gsl_ran_poisson_pdf(n, 2)) - log_normal(1, 0.3 * n));
    }
    for (int g = 0; g < 2; g++) {
        double q = chance(g, p[3]);
        loss += 2 * q * log(q / (g ? 0.3 : 0.7));
        for (int row = 0; row < COUNT(outcomes); row++)
            loss += q * (row_loss(p, row, g, 0) + row_loss(p, row, g, 1));
    }
    return loss;
}

TEST(the_estimators_of_the_elbo_are_unbiased) {
    static estimates exact, sampled;
    kiln_svi_options options =
        KILN_SVI_OPTIONS_(.model = every_kind, .guide = every_kind_guide, .particles = 100);
    estimate(options, &exact);
    assert_unbiased(&exact, every_kind_loss, start, COUNT(start));
    options.objective = "sampled-elbo";
    estimate(options, &sampled);
    assert_unbiased(&sampled, every_kind_loss, start, COUNT(start));
    assert_true(spread(exact.gradient[1]) < spread(sampled.gradient[1]) / 2);
}

/* The prior of a follows from a's own draw, through the guide's b, so it has no formula. */
MODEL(reversed) { kiln_sample("a", kiln_normal(kiln_sample("b", kiln_normal(0, 1)), 1)); }

MODEL(reversed_guide) {
    kiln_tensor p = settings();
    kiln_tensor a = kiln_sample("a", kiln_normal(kiln_at(p, 0), 1));
    kiln_sample("b", kiln_normal(kiln_mul(kiln_at(p, 4), a), 1));
}

static double reversed_loss(const double *p) {
    return (p[0] * p[0] + 1) * (p[4] * p[4] + (1 - p[4]) * (1 - p[4])) / 2;
}

/* Its rows are coupled, so it is sampled even by default. */
MODEL(coupled) {
    kiln_tensor z = {0};
    KILN_PLATE("rows", 2) z = kiln_sample("z", kiln_bernoulli(0.5));
    kiln_factor("both", kiln_square(kiln_sum(z, 0)));
}

MODEL(coupled_guide) {
    kiln_tensor p = settings();
    KILN_PLATE("rows", 2) kiln_sample("z", kiln_bernoulli_logits(kiln_at(p, 0)));
}

static double coupled_loss(const double *p) {
    double q = sigmoid(p[0]);
    return 2 * (q * log(2 * q) + (1 - q) * log(2 - 2 * q)) - 2 * q - 2 * q * q;
}

/* Two steps of two sequences, each step of the guide depending on the one before. */
static void two_chains(kiln_tensor bias, kiln_tensor pull, bool scored) {
    kiln_tensor z = kiln_full(0.0, 2);
    KILN_SCAN("steps", 2, &z)
        KILN_PLATE("rows", 2) {
            z = kiln_sample("z", kiln_bernoulli_logits(kiln_add(bias, kiln_mul(pull, z))));
            if (scored) kiln_observe("y", kiln_normal(z, 1), 1);
        }
}

MODEL(chains) { two_chains(kiln_scalar(-1), kiln_scalar(2), true); }
MODEL(chains_guide) { two_chains(kiln_at(settings(), 0), kiln_at(settings(), 1), false); }

static double chains_loss(const double *p) {
    double loss = 0;
    for (int a = 0; a < 2; a++)
        for (int b = 0; b < 2; b++) {
            double q = chance(a, p[0]) * chance(b, p[0] + p[1] * a);
            loss += q * (log(q / chance(a, -1) / chance(b, 2 * a - 1)) - log_normal(1, a) -
                         log_normal(1, b));
        }
    return 2 * loss;
}

TEST(exact_means_are_used_only_where_they_hold) {
    static estimates found;
    estimate(KILN_SVI_OPTIONS_(.model = reversed, .guide = reversed_guide, .particles = 100),
             &found);
    assert_unbiased(&found, reversed_loss, start, COUNT(start));
    estimate(KILN_SVI_OPTIONS_(.model = coupled, .guide = coupled_guide, .particles = 100), &found);
    assert_unbiased(&found, coupled_loss, start, 1);
    estimate(KILN_SVI_OPTIONS_(.model = chains, .guide = chains_guide, .particles = 100), &found);
    assert_unbiased(&found, chains_loss, start, 2);
}

static kiln_tensor one_hot_toss(kiln_tensor logit) {
    return kiln_sample("z", kiln_one_hot_categorical_logits(kiln_mul(logit, kiln_vector(0, 1))));
}

MODEL(one_hot) {
    KILN_PLATE("rows", 3)
        kiln_factor("gain", kiln_matmul(one_hot_toss(kiln_scalar(0)), kiln_vector(0, 2)));
}

MODEL(one_hot_guide) {
    kiln_tensor p = settings();
    KILN_PLATE("rows", 3) one_hot_toss(kiln_at(p, 0));
}

TEST(an_enumerated_guide_has_an_exact_gradient) {
    static estimates found;
    estimate(KILN_SVI_OPTIONS_(.model = one_hot, .guide = one_hot_guide), &found);
    double q = sigmoid(start[0]);
    for (int step = 0; step < STEPS; step++)
        assert_close(found.gradient[0][step], 3 * q * (1 - q) * (start[0] - 2), 1e-9, 0);
}

/* ---- The variance of a score ---- */

enum { MANY = 400 };

MODEL(costly_coins) {
    KILN_PLATE("rows", MANY) {
        kiln_tensor z = kiln_sample("z", kiln_bernoulli(0.5));
        kiln_factor("cost", kiln_sub(z, kiln_mul(10, kiln_plate_index("rows"))));
    }
}

MODEL(costly_coins_guide) {
    kiln_tensor p = settings();
    KILN_PLATE("rows", MANY) kiln_sample("z", kiln_bernoulli_logits(kiln_at(p, 0)));
}

/* A row's cost differs by 0.6 between its values, so it adds a variance near 0.01. A row that was
 * charged for the others would add 400 times that, and one without its own baseline a million. */
TEST(each_row_is_charged_its_own_cost_less_a_baseline) {
    static estimates found;
    estimate(KILN_SVI_OPTIONS_(.model = costly_coins, .guide = costly_coins_guide,
                               .objective = "sampled-elbo"),
             &found);
    assert_true(gsl_stats_variance(found.gradient[0] + 10, 1, STEPS - 10) < 0.02 * MANY);
}

/* ---- The importance-weighted bound ---- */

static void mixed_row(kiln_tensor p, kiln_tensor y) {
    kiln_tensor z = kiln_sample("z", kiln_bernoulli(0.3)), x = kiln_sample("x", kiln_normal(z, 1));
    kiln_observe("y", kiln_normal(kiln_mul(kiln_at(p, 3), x), 1), y);
}

static void guide_mixed_row(kiln_tensor p) {
    kiln_tensor z = kiln_sample("z", kiln_bernoulli_logits(kiln_at(p, 0)));
    kiln_sample("x", kiln_normal(kiln_mul(kiln_at(p, 2), z), kiln_exp(kiln_at(p, 1))));
}

MODEL(mixed_row_guide) { guide_mixed_row(settings()); }
MODEL(one_row) { mixed_row(settings(), kiln_scalar(outcomes[0])); }

MODEL(three_rows) {
    kiln_tensor p = settings();
    KILN_PLATE("rows", 3, .batch = 2) mixed_row(p, kiln_subsample(kiln_vector_of(3, outcomes), 0));
}

MODEL(three_rows_guide) {
    kiln_tensor p = settings();
    KILN_PLATE("rows", 3, .batch = 2) guide_mixed_row(p);
}

/* With two samples, each a value of z and a node for x. */
static double row_bound_loss(const double *p, double y) {
    double mass[2 * NODES], ratio[2 * NODES], loss = 0;
    for (int i = 0; i < 2 * NODES; i++) {
        int z = i / NODES;
        double noise = nodes[i % NODES], x = p[2] * z + exp(p[1]) * noise;
        mass[i] = chance(z, p[0]) * weights[i % NODES];
        ratio[i] = (z ? 0.3 : 0.7) / chance(z, p[0]) *
                   exp(log_normal(x, z) + log_normal(y, p[3] * x) - log_normal(noise, 0) + p[1]);
    }
    for (int i = 0; i < 2 * NODES; i++)
        for (int j = 0; j < 2 * NODES; j++)
            loss -= mass[i] * mass[j] * log((ratio[i] + ratio[j]) / 2);
    return loss;
}

static double one_row_loss(const double *p) { return row_bound_loss(p, outcomes[0]); }

static double three_rows_loss(const double *p) {
    return one_row_loss(p) + row_bound_loss(p, outcomes[1]) + row_bound_loss(p, outcomes[2]);
}

TEST(the_importance_weighted_gradient_is_unbiased) {
    static estimates found;
    kiln_svi_options options =
        KILN_SVI_OPTIONS_(.model = one_row, .guide = mixed_row_guide, .particles = 100,
                          .objective = "importance-weighted", .importance_samples = 2);
    estimate(options, &found);
    assert_unbiased(&found, one_row_loss, start, 4);
    options.model = three_rows;
    options.guide = three_rows_guide;
    estimate(options, &found);
    assert_unbiased(&found, three_rows_loss, start, 4);
}

MODEL(correlated) {
    kiln_tensor a = kiln_sample("a", kiln_normal(0, 1)), b = kiln_sample("b", kiln_normal(0, 1));
    kiln_observe("y", kiln_normal(kiln_add(a, b), 0.5), 1);
}

/* The best mean-field ELBO is 0.51 below the evidence, with a standard deviation of 0.45 for a. */
TEST(an_automatic_guide_gets_a_tighter_bound) {
    enum { FITTED = 1500, TAIL = 500 };
    kiln_svi *fit = MUST(kiln_svi_create(.model = correlated, .auto_guide = "normal",
                                         .importance_samples = 32, .device = "reference"));
    assert_ok(kiln_svi_run(fit, FITTED));
    const double *tail = kiln_svi_losses(fit) + FITTED - TAIL;
    double gap = gsl_stats_mean(tail, 1, TAIL) + log(gsl_ran_gaussian_pdf(1, 1.5));
    assert_true(gap > -4 * gsl_stats_sd(tail, 1, TAIL) / sqrt(TAIL) && gap < 0.1);
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 1000));
    assert_true(summary_of(draws, "a", 0).sd > 0.6);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

/* ---- Workers, devices and checkpoints ---- */

MODEL(counts) {
    kiln_tensor slope = kiln_param("slope", 0.5);
    KILN_PLATE("rows", kiln_rows(), .batch = 40) {
        kiln_tensor z = kiln_sample("z", kiln_categorical(kiln_vector(0.5, 0.3, 0.2)));
        kiln_tensor mean = kiln_take(kiln_mul(slope, kiln_vector(-1, 0, 2)), z, 0);
        kiln_tensor rate = kiln_exp(kiln_sample("x", kiln_normal(mean, 1)));
        rate = kiln_add(rate, kiln_sample("n", kiln_poisson(1)));
        kiln_observe("y", kiln_poisson(rate), kiln_subsample(kiln_input("y"), 0));
    }
}

MODEL(counts_guide) {
    kiln_tensor rate = kiln_param("rate", 1.0, .constraint = kiln_positive());
    KILN_PLATE("rows", kiln_rows(), .batch = 40) {
        kiln_tensor logits = kiln_param("logits", kiln_full(0.0, kiln_rows(), 3), .event_rank = 1);
        kiln_tensor z = kiln_sample("z", kiln_categorical_logits(logits));
        kiln_sample("x",
                    kiln_normal(kiln_add(z, kiln_param("loc", kiln_full(0.0, kiln_rows()))), 0.5));
        kiln_sample("n", kiln_poisson(rate));
    }
}

static const char *const objectives[] = {"elbo", "sampled-elbo", "importance-weighted"};

static kiln_svi *counts_fit(const kiln_data *data, const char *objective, const char *device,
                            int workers) {
    kiln_svi *fit = MUST(kiln_svi_create(.model = counts, .guide = counts_guide, .data = data,
                                         .objective = objective, .device = device, .precision = 64,
                                         .workers = workers, .rate = 0.02, .particles = 2));
    assert_ok(kiln_svi_run(fit, 12));
    return fit;
}

static void workers_and_checkpoints_change_nothing(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_data *data = count_data();
    for (int i = 0; i < COUNT(objectives); i++) {
        const char *device = is_brief(on) && i != 1 ? "reference" : on->name;
        kiln_svi *expected = counts_fit(data, objectives[i], "reference", 1);
        kiln_svi *fit = counts_fit(data, objectives[i], device, 3);
        assert_string_equal(kiln_svi_facts_of(fit)->sharded_plate, "rows");
        assert_same_losses(fit, expected, 1e-9);
        assert_ok(kiln_svi_save(fit, "half"));
        kiln_svi *resumed = MUST(kiln_svi_load("half", .model = counts, .guide = counts_guide,
                                               .data = data, .device = device, .workers = 3));
        assert_ok(kiln_svi_run(fit, 12));
        assert_ok(kiln_svi_run(resumed, 12));
        assert_ok(kiln_svi_save(fit, "straight"));
        assert_ok(kiln_svi_save(resumed, "resumed"));
        assert_true(same_bytes("straight", "resumed"));
        kiln_svi_destroy(resumed);
        kiln_svi_destroy(fit);
        kiln_svi_destroy(expected);
    }
    assert_null(kiln_svi_load("half", .model = counts, .guide = counts_guide, .data = data,
                              .device = "reference", .objective = "elbo"));
    assert_error_contains("the objective is \"importance-weighted\" there, but \"elbo\" here");
    kiln_data_destroy(data);
}

/* ---- Mistakes ---- */

MODEL(continuous_coins) {
    KILN_PLATE("rows", 5, .batch = 2) kiln_sample("z", kiln_normal(0, 1));
}

MODEL(scaled_guide) {
    KILN_SCALE(0.5) mixed_row_guide(NULL);
}

static void assert_refused(kiln_svi_options options, const char *message) {
    options.device = "reference";
    assert_null(kiln_svi_create_with(&options));
    assert_error_contains(message);
}

TEST(mistakes_are_named) {
    assert_refused(KILN_SVI_OPTIONS_(.model = coins, .objective = "iwae"),
                   "there is no objective 'iwae'; choose elbo, sampled-elbo or");
    assert_refused(KILN_SVI_OPTIONS_(.model = coins, .objective = "elbo", .importance_samples = 4),
                   "only the importance-weighted objective");
    assert_refused(KILN_SVI_OPTIONS_(.model = coins, .importance_samples = 1), "from 2 to");
    assert_refused(
        KILN_SVI_OPTIONS_(.model = every_kind, .guide = every_kind_guide, .importance_samples = 2),
        "a minibatch of plate 'rows' would bias the importance-weighted bound");
    assert_refused(
        KILN_SVI_OPTIONS_(.model = one_row, .guide = scaled_guide, .importance_samples = 2),
        "is inside KILN_SCALE");
    assert_refused(KILN_SVI_OPTIONS_(.model = continuous_coins, .guide = coins_guide),
                   "site 'z' is continuous in the model, but discrete in the guide");
}

int main(void) {
    find_nodes();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_minibatch_scales_the_score_once),
        cmocka_unit_test(the_estimators_of_the_elbo_are_unbiased),
        cmocka_unit_test(exact_means_are_used_only_where_they_hold),
        cmocka_unit_test(an_enumerated_guide_has_an_exact_gradient),
        cmocka_unit_test(each_row_is_charged_its_own_cost_less_a_baseline),
        cmocka_unit_test(the_importance_weighted_gradient_is_unbiased),
        cmocka_unit_test(an_automatic_guide_gets_a_tighter_bound),
        KILN_TEST_ON_COMPILED_DEVICES(workers_and_checkpoints_change_nothing),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
