/* Prediction from a fit: each of its rules, with its message. */
#include "tests/inference/predicting.h"

#include "inference/predict/posterior.h"
#include "inference/predict/simulate.h"

#include <sys/stat.h>
#include <unistd.h>

/* ---- Levels, frozen values and latents of rows, in one model ---- */

static const char towns_data[] = "town,x,y\nb,1,0\nd,1,0\nb,5,0\nf,5,0\n"; /* x is 3 +- 2 */
static const char other_towns[] = "x,town\n7,f\n3,a\n3,b\n3,a\n3,e\n";

static void towns(void *context) {
    (void)context;
    kiln_tensor x = kiln_standardize("x", kiln_input("x")), level = {0};
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 100));
    KILN_PLATE("town", kiln_levels("town")) {
        level = kiln_sample("level", kiln_normal(mu, 3));
    }
    KILN_PLATE("rows", kiln_rows(), .batch = 2) {
        kiln_tensor mean = kiln_subsample(kiln_add(kiln_take(level, kiln_codes("town"), 0), x), 0);
        kiln_tensor own = kiln_sample("own", kiln_normal(0, 4));
        kiln_observe("y", kiln_normal(kiln_add(kiln_deterministic("mean", mean), own), 3),
                     kiln_subsample(kiln_input("y"), 0));
    }
}

static void towns_guide(void *context) {
    (void)context;
    pin("mu", 50);
    KILN_PLATE("town", 3) {
        pin("level", kiln_vector(10, 20, 30));
    }
    KILN_PLATE("rows", 4, .batch = 2) {
        pin("own", kiln_vector(-1, -2, -3, -4));
    }
}

static void follows_the_rules_on_new_data(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    train(towns, towns_guide, towns_data, 0);
    kiln_draws *draws = predicted(other_towns, .model = towns, .device = device, .workers = 3);
    assert_warns(draws,
                 "'town' has 2 unseen levels ('a', 'e'), whose effects are drawn from their prior");
    assert_null(kiln_draws_warning(draws, 1));
    assert_drawn(draws, "mean", 0, 30 + 2, 0);
    assert_drawn(draws, "mean", 2, 10, 0);
    assert_drawn(draws, "mean", 4, 50, 3);
    assert_drawn(draws, "own", 0, 0, 4);
    assert_drawn(draws, "y", 0, 32, 5);
    const double *mean = kiln_draws_find(draws, "mean")->draws;
    assert_true(mean[1] == mean[3] && mean[1] != mean[4]);
    char name[32];
    kiln_drawn_name(kiln_draws_find(draws, "level"), 4, name, sizeof name);
    assert_string_equal(name, "level[e]");

    kiln_draws *alone = predicted(other_towns, .model = towns, .workers = 1);
    const double *a = kiln_draws_find(alone, "y")->draws, *b = kiln_draws_find(draws, "y")->draws;
    for (int i = 0; i < 5 * 1000; i++) assert_close(b[i], a[i], 1e-3, 0);
    kiln_draws_destroy(alone);
    kiln_draws_destroy(draws);
}

static void redraws_rows_unless_asked_not_to(void **state) {
    (void)state;
    train(towns, towns_guide, towns_data, 0);
    const char *as_many = "town,x,y\nb,1,NA\nd,1,\nb,5,0\nf,6,0\n";
    kiln_draws *draws = predicted(as_many, .model = towns);
    assert_drawn(draws, "own", 3, 0, 4);
    assert_null(kiln_draws_warning(draws, 0));
    kiln_draws_destroy(draws);
    draws = predicted(towns_data, .model = towns);
    assert_drawn(draws, "own", 3, 0, 4);
    assert_warns(draws, "site 'own' belongs to the rows, so it is redrawn");
    kiln_draws_destroy(draws);
    draws = predicted("town,x\nb,1\nd,1\nb,5\nf,5\n", .model = towns, .keep_latents = true,
                      .workers = 3);
    assert_drawn(draws, "y", 3, 30 + 1 - 4, 3);
    kiln_draws_destroy(draws);
    assert_refused("only on the training data, but 'x' has changed", as_many, .model = towns,
                   .keep_latents = true);

    draws = predicted(as_many, .model = towns, .keep_observed = true);
    assert_drawn(draws, "y", 1, 19, 5);
    assert_drawn(draws, "y", 2, 0, 0);
    kiln_draws_destroy(draws);
    assert_refused("of site 'y' cannot be kept: data.csv has no column 'y'", other_towns,
                   .model = towns, .keep_observed = true);
}

static void needs_every_column_but_the_outcome(void **state) {
    (void)state;
    train(towns, towns_guide, towns_data, 0);
    assert_refused("data.csv has no column 'x'", "town\nb\n", .model = towns);
    assert_error_contains("prediction can only do without an outcome");
    assert_refused("data.csv has no column 'town'", "x\n1\n", .model = towns);
    assert_refused("line 3, column 'town': the label is missing", "x,town\n1,b\n1,NA\n",
                   .model = towns);
}

static void matches_numbers_by_value(void **state) {
    (void)state;
    train(towns, towns_guide, "town,x,y\n9,1,0\n10,1,0\n9,5,0\n9007199254740993,5,0\n", 0);
    kiln_draws *draws = predicted("x,town\n3,10.0\n3,9007199254740992\n3,z\n3,9\n", .model = towns);
    assert_drawn(draws, "mean", 0, 20, 0);
    assert_drawn(draws, "mean", 3, 10, 0);
    assert_warns(draws, "2 unseen levels ('9007199254740992', 'z')");
    kiln_draws_destroy(draws);
}

static void regions(void *context) {
    (void)context;
    kiln_tensor area = kiln_take(kiln_input("area"), kiln_codes("g"), 0);
    kiln_observe("y", kiln_normal(kiln_mul(kiln_sample("b", kiln_normal(0, 1)), area), 1),
                 kiln_input("y"));
}

static void says_how_to_order_arrays_of_levels(void **state) {
    (void)state;
    train(regions, NULL, "{\"g\": [2, 2, 3], \"y\": [0, 0, 0], \"area\": [20, 30]}", 0);
    kiln_draws *draws =
        predicted("{\"g\": [1, 3], \"area\": [20, 30, 10]}", .model = regions, .draws = 2);
    assert_contains(kiln_draws_warning(draws, 1), "if 'area' has an element for each level of 'g'");
    kiln_draws_destroy(draws);
}

static void classes(void *context) {
    (void)context;
    kiln_tensor logits = kiln_sample("logits", kiln_iid(kiln_normal(0, 1), kiln_levels("kind")));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("kind", kiln_categorical_logits(logits), kiln_codes("kind"));
    }
}

static void an_outcome_keeps_its_classes(void **state) {
    (void)state;
    train(classes, NULL, "id,kind\n1,cat\n2,dog\n", 0);
    const char *texts[] = {"id\n1\n", "id,kind\n1,\n", "id,kind\n1,dog\n", "id,kind\n1,unknown\n"};
    for (int i = 0; i < 4; i++) {
        kiln_draws *draws = predicted(texts[i], .model = classes);
        assert_int_equal(kiln_draws_find(draws, "logits")->element_count, 2);
        assert_null(kiln_draws_warning(draws, 0));
        kiln_draws_destroy(draws);
    }
    assert_refused("the outcome 'kind' has the label 'unknown', which the fit never saw", texts[3],
                   .model = classes, .keep_observed = true);
}

/* ---- Statistics ---- */

static enum { FROZEN, BARE, ITEM, START, OF_LATENT, SUM_OF_LATENT, OF_OUTCOME, ALONG_ROW } centring;

static void centred(void *context) {
    (void)context;
    kiln_tensor x = kiln_input("x"), y = kiln_input("y"), mean = kiln_mean(x, 0);
    kiln_tensor spread = centring == OF_OUTCOME ? kiln_add(kiln_max(y, 0), 1) : kiln_scalar(1);
    kiln_tensor b = kiln_sample("b", kiln_normal(0, spread), .init = mean), centre = kiln_scalar(2);
    if (centring == FROZEN) centre = kiln_scalar(kiln_item(kiln_frozen("centre", mean)));
    if (centring == BARE) centre = mean;
    if (centring == ITEM) centre = kiln_scalar(kiln_item(mean));
    if (centring == OF_LATENT) centre = kiln_mean(kiln_mul(b, x), 0);
    if (centring == SUM_OF_LATENT) centre = kiln_sum(kiln_mul(b, x), 0);
    if (centring == ALONG_ROW) x = kiln_mean(kiln_columns("x", "x"), 1);
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(kiln_mul(b, kiln_sub(x, centre)), 1e-6), y);
    }
}

static void centred_guide(void *context) {
    (void)context;
    pin("b", 2);
}

static void refuses_statistics_that_are_not_frozen(void **state) {
    (void)state;
    const char *refusals[ALONG_ROW + 1] = {
        [BARE] = "site 'y' uses a statistic of the rows of 'x' that is not frozen",
        [ITEM] = "kiln_item uses a statistic of the rows of 'x' that is not frozen",
        [OF_LATENT] = "site 'y' uses a mean over the rows of 'x'",
        [OF_OUTCOME] = "site 'b' uses a statistic of the rows of 'y' that is not frozen"};
    const char *fresh = "x,y\n10,1\n30,1\n";
    for (centring = FROZEN; centring <= ALONG_ROW; centring++) {
        train(centred, centred_guide, "x,y\n1,0\n3,0\n", 0);
        kiln_draws_destroy(predicted("x,y\n1,0\n3,0\n", .model = centred, .draws = 2));
        if (refusals[centring]) {
            assert_refused(refusals[centring], fresh, .model = centred);
            continue;
        }
        kiln_draws *draws = predicted(fresh, .model = centred);
        if (centring == SUM_OF_LATENT)
            assert_warns(draws, "depends on which others are predicted with it");
        else
            assert_drawn(draws, "y", 0, 2 * (10 - 2), 0);
        kiln_draws_destroy(draws);
    }
}

/* ---- Effects that are not in a plate of levels ---- */

static enum { IID, FLAT, SIMPLEX, PARAMETER, INDEXED, FEATURES } effects;

static void grouped(void *context) {
    (void)context;
    bool coded = effects < INDEXED;
    int64_t size = coded ? kiln_levels("g") : (int64_t)kiln_item(kiln_input("J"));
    kiln_distribution prior =
        kiln_iid(effects == FLAT ? kiln_flat(kiln_real()) : kiln_normal(5, 2), size);
    if (effects == SIMPLEX) prior = kiln_dirichlet(kiln_full(1.0, size));
    kiln_tensor effect =
        effects == PARAMETER ? kiln_param("e", kiln_full(0.0, size)) : kiln_sample("e", prior);
    kiln_tensor mean = kiln_sum(effect, 0);
    if (effects != FEATURES)
        mean = kiln_take(effect, coded ? kiln_codes("g") : kiln_index("g", .base = 1), 0);
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(mean, 1e-6), kiln_input("y"));
    }
}

static void grouped_guide(void *context) {
    (void)context;
    kiln_sample("e", kiln_to_event(kiln_normal(kiln_param("at", kiln_vector(-1, -2)), 1e-6), 1));
}

static void draws_unseen_effects_or_says_why_not(void **state) {
    (void)state;
    const char *refusals[] = {
        [FLAT] = "site 'e' has no proper prior to draw an unseen level's effect",
        [SIMPLEX] = "its elements are not independent",
        [PARAMETER] = "a parameter has no prior for new rows or unseen levels",
        [FEATURES] = "site 'e' has shape (3), but had (2) in the fit"};
    const char *fresh = "{\"J\": 3, \"g\": [3, 2, 2, 2]}";
    for (effects = IID; effects <= FEATURES; effects++) {
        train(grouped, refusals[effects] ? NULL : grouped_guide,
              "{\"J\": 2, \"g\": [1, 2, 1], \"y\": [0, 0, 0]}", 0);
        if (refusals[effects]) {
            assert_refused(refusals[effects],
                           effects == FEATURES ? "{\"J\": 3, \"y\": [0]}" : fresh,
                           .model = grouped);
            continue;
        }
        kiln_draws *draws = predicted(fresh, .model = grouped);
        assert_drawn(draws, "y", 0, 5, 2);
        assert_drawn(draws, "y", 1, -2, 0);
        assert_warns(draws, effects == IID ? "1 unseen level ('3')" : "1 unseen ones");
        kiln_draws_destroy(draws);
    }
}

/* ---- Parameters, and draws in memory ---- */

static void network(void *context) {
    (void)context;
    kiln_tensor scale = kiln_param("scale", 2.0, .constraint = kiln_positive());
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor hidden = kiln_batch_norm("norm", kiln_linear("first", kiln_columns("x"), 3));
        kiln_tensor mean = kiln_sum(kiln_dropout("drop", kiln_tanh(hidden), 0.2), -1);
        kiln_observe("y", kiln_normal(kiln_deterministic("mean", mean), scale), kiln_input("y"));
    }
}

static void takes_weights_from_the_fit(void **state) {
    (void)state;
    kiln_data *data = data_of("x,y\n1,-1\n2,0\n3,1\n4,2\n");
    kiln_svi *fit =
        kiln_svi_create(.model = network, .data = data, .device = "reference", .rate = 0.1);
    assert_ok(kiln_svi_run(fit, 30));
    kiln_draws *posterior = succeeded(kiln_svi_draws(fit, 10));
    kiln_values *parameters = kiln_svi_parameters(fit);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    assert_ok(kiln_output_write("fit", .draws = posterior));

    data = data_of("x\n4\n");
    kiln_draws *draws = succeeded(kiln_predict(.model = network, .data = data,
                                               .posterior = posterior, .device = "reference"));
    double mean = kiln_draws_find(posterior, "mean")->draws[3];
    assert_drawn(draws, "mean", 0, mean, 0);
    assert_drawn(draws, "y", 0, mean, kiln_values_find(parameters, "scale")->elements[0]);
    kiln_draws *from_files = predicted("x\n4\n", .model = network);
    assert_memory_equal(kiln_draws_find(from_files, "y")->draws, kiln_draws_find(draws, "y")->draws,
                        1000 * sizeof(double));
    assert_null(kiln_predict(.model = network, .data = data, .posterior = draws));
    assert_error_contains("not those of a prediction");
    kiln_draws_destroy(from_files);
    kiln_draws_destroy(draws);
    kiln_draws_destroy(posterior);
    kiln_values_destroy(parameters);
    kiln_data_destroy(data);
}

/* ---- Scans ---- */

static void series(void *context) {
    (void)context;
    int64_t length = (int64_t)kiln_item(kiln_input("T"));
    kiln_tensor rho = kiln_sample("rho", kiln_normal(0, 1)), y = kiln_input("y"), shocks = {0};
    kiln_tensor last = kiln_scalar(8), level = kiln_scalar(0), walk = kiln_scalar(0);
    KILN_PLATE("time", length) {
        shocks = kiln_sample("shock", kiln_normal(0, 3));
    }
    KILN_SCAN("time", length, &last, &level, &walk) {
        kiln_tensor step = kiln_plate_index("time");
        level = kiln_sample("level", kiln_normal(level, 2));
        walk = kiln_deterministic("walk", kiln_add(walk, kiln_at(shocks, step)));
        last = kiln_observe("y", kiln_normal(kiln_mul(rho, last), 1), y);
        kiln_observe("z", kiln_normal(level, 1e-6), kiln_at(y, step));
    }
}

static void series_guide(void *context) {
    (void)context;
    pin("rho", 0.5);
    KILN_PLATE("time", 3) {
        pin("shock", kiln_vector(1, 2, 3));
        pin("level", kiln_vector(10, 20, 30));
    }
}

static void a_scan_forecasts(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    train(series, series_guide, "{\"T\": 3, \"y\": [0, 0, 40]}", 0);
    kiln_draws *draws = predicted("{\"T\": 5}", .model = series, .device = device);
    assert_null(kiln_draws_warning(draws, 0));
    assert_drawn(draws, "y", 1, 2, sqrt(1.25)); /* from the simulated y[0] */
    assert_drawn(draws, "level", 2, 30, 0);
    assert_drawn(draws, "z", 4, 30, 2 * sqrt(2));
    assert_drawn(draws, "walk", 2, 6, 0);
    assert_drawn(draws, "walk", 4, 6, 3 * sqrt(2));
    kiln_draws_destroy(draws);

    draws = predicted("{\"T\": 5, \"y\": [0, 0, 40]}", .model = series, .device = device,
                      .keep_observed = true);
    assert_drawn(draws, "y", 2, 40, 0);
    assert_drawn(draws, "y", 4, 10, sqrt(1.25));
    assert_drawn(draws, "z", 3, 30, 2);
    kiln_draws_destroy(draws);
    draws = predicted("{\"T\": 2, \"y\": [7, 7]}", .model = series);
    assert_warns(draws, "this predicts the training series");
    assert_drawn(draws, "z", 1, 20, 0);
    kiln_draws_destroy(draws);
}

/* ---- Chains, and discrete latents ---- */

static void mixture(void *context) {
    (void)context;
    kiln_tensor gap = kiln_sample(
        "gap", kiln_normal(kiln_param("centre", 1.0, .constraint = kiln_positive()), 1e-4));
    kiln_tensor shift = kiln_frozen("shift", kiln_mean(kiln_input("x"), 0));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor z = kiln_sample("z", kiln_bernoulli(0.25));
        kiln_observe("y", kiln_normal(kiln_where(z, kiln_add(shift, gap), shift), 1),
                     kiln_input("y"));
    }
}

static void predicts_and_scores_from_chains(void **state) {
    (void)state;
    const char *text = "x,y\n1,2\n3,22\n"; /* the components are at 2 and 22 */
    kiln_data *data = data_of(text), *init = data_of("{\"centre\": 20, \"gap\": 20}");
    kiln_nuts *sampler = kiln_nuts_create(.model = mixture, .data = data, .init = init, .chains = 2,
                                          .warmup = 50, .draws = 50, .device = "reference");
    if (!sampler || kiln_nuts_run(sampler) == KILN_FAILED) fail_msg("%s", kiln_error());
    kiln_draws *draws = succeeded(kiln_nuts_draws(sampler));
    kiln_nuts_destroy(sampler);
    assert_ok(kiln_output_write("fit", .draws = draws));
    kiln_draws_destroy(draws);

    draws = predicted("x\n100\n", .model = mixture);
    assert_drawn(draws, "y", 0, 2 + 20 * 0.25, sqrt(1 + 400 * 0.25 * 0.75));
    kiln_draws_destroy(draws);
    draws = predicted(text, .model = mixture, .keep_latents = true);
    assert_drawn(draws, "z", 1, 1, 0);
    assert_drawn(draws, "y", 1, 22, 1);
    kiln_draws_destroy(draws);
    draws = succeeded(
        kiln_log_likelihood(.model = mixture, .data = data, .fit = "fit", .device = "reference"));
    assert_int_equal(kiln_draws_count(draws), 100);
    assert_drawn(draws, "y", 0, log(0.75 / sqrt(2 * M_PI)), 0);
    assert_drawn(draws, "y", 1, log(0.25 / sqrt(2 * M_PI)), 0);
    kiln_draws_destroy(draws);
    kiln_data_destroy(data);
    kiln_data_destroy(init);
}

/* ---- Folders ---- */

static void matrix(void *context) {
    (void)context;
    kiln_sample("w.1", kiln_iid(kiln_normal(0, 1), 2, 2));
}

static void reads_the_chains_of_another_program(void **state) {
    (void)state;
    mkdir("stan", 0700);
    const char *header =
        "# model = m\r\nlp__,w.1.1.1,\"w.1.2.1\",w.1.1.2,w.1.2.2\r\n# Adaptation\r\n";
    const char *rows[][2] = {{"0,1,2,3\n", "draws-2.csv line 4 does not have the header's 5 cells"},
                             {"0,1,x,3,4\n", "line 4, column 'w.1.2.1': 'x' is not a number"},
                             {"0,5,6,7,8\r\n\r\n# Elapsed\r\n", NULL}};
    char text[256];
    snprintf(text, sizeof text, "%s0,1,2,3,4\n", header);
    files_write("stan/draws-1.csv", text);
    for (int i = 0; i < 3; i++) {
        snprintf(text, sizeof text, "%s%s", header, rows[i][0]);
        files_write("stan/draws-2.csv", text);
        if (rows[i][1]) assert_refused(rows[i][1], "x\n1\n", .model = matrix, .fit = "stan");
    }
    kiln_draws *draws = predicted("x\n1\n", .model = matrix, .fit = "stan", .draws = 3);
    const double expected[] = {1, 3, 2, 4, 5, 7, 6, 8, 1, 3, 2, 4};
    assert_memory_equal(kiln_draws_find(draws, "w.1")->draws, expected, sizeof expected);
    assert_warns(draws, "stan has no training.safetensors");
    assert_contains(kiln_draws_warning(draws, 1), "only 2 draws of its latents");
    kiln_draws_destroy(draws);
    files_write("stan/draws-2.csv", "w.1.1.1\n1\n");
    assert_refused("each of the 4 elements of 'w.1'", "x\n1\n", .model = matrix, .fit = "stan");
}

static void refuses_what_is_not_its_fit(void **state) {
    (void)state;
    train(towns, towns_guide, towns_data, 0);
    assert_refused("cannot open the fit nowhere", towns_data, .model = towns, .fit = "nowhere");
    assert_refused("give the folder", towns_data, .model = towns, .fit = "fit/summary.csv");
    assert_refused(". has no draws-1.csv", towns_data, .model = towns, .fit = ".");
    assert_refused("fit is of another model: it has no latent site 'w.1'", towns_data,
                   .model = matrix);
    assert_refused("fit is of another model: it has no parameter", towns_data, .model = network);
    files_write("fit/draws-1.csv", "mu\n1\n");
    assert_refused("fit has no draws of the latent site 'level'", towns_data, .model = towns);
    FILE *file = fopen("fit/training.safetensors", "r+");
    assert_non_null(file);
    assert_true(fseek(file, -6, SEEK_END) == 0 && fputc('?', file) != EOF && fclose(file) == 0);
    assert_refused("training.safetensors is damaged", towns_data, .model = towns);
}

static void summarises_more_draws_than_it_keeps(void **state) {
    (void)state;
    train(towns, towns_guide, towns_data, 0);
    kiln_data *data = data_of(other_towns);
    kiln_predict_options options =
        KILN_PREDICT_OPTIONS_(.model = towns, .data = data, .fit = "fit", .device = "reference");
    kiln_posterior posterior;
    int64_t count = 0;
    assert_ok(kiln_posterior_open(&posterior, &options, KILN_PREDICT_SITES, &count));
    kiln_draws *few = succeeded(kiln_posterior_draws(&posterior, 900, 200));
    kiln_draws *all = succeeded(kiln_posterior_draws(&posterior, 900, KILN_DRAW_BUDGET));
    assert_true(kiln_draws_find(few, "y")->draw_count < 10);
    kiln_summary streamed, whole;
    assert_ok(kiln_drawn_summary(kiln_draws_find(few, "y"), 4, &streamed));
    assert_ok(kiln_drawn_summary(kiln_draws_find(all, "y"), 4, &whole));
    assert_close(streamed.mean, whole.mean, 0, 1e-12);
    assert_close(streamed.sd, whole.sd, 0, 1e-12);
    kiln_draws_destroy(few);
    kiln_draws_destroy(all);
    kiln_posterior_close(&posterior);
    kiln_data_destroy(data);
}

static void scores_with_more_draws_than_it_keeps(void **state) {
    (void)state;
    train(towns, towns_guide, towns_data, 0);
    kiln_data *data = data_of(towns_data);
    kiln_predict_options options =
        KILN_PREDICT_OPTIONS_(.model = towns, .data = data, .fit = "fit", .device = "reference");
    kiln_posterior posterior;
    int64_t count = 0;
    assert_ok(kiln_posterior_open(&posterior, &options, KILN_PREDICT_LIKELIHOOD, &count));
    kiln_draws *few = succeeded(kiln_posterior_draws(&posterior, 900, 20));
    kiln_draws *all = succeeded(kiln_posterior_draws(&posterior, 900, KILN_DRAW_BUDGET));
    const kiln_drawn_site *scores = kiln_draws_find(all, "y");
    double expected = 0;
    for (int64_t i = 0; i < scores->element_count; i++) {
        long double sum = 0;
        for (int draw = 0; draw < 900; draw++)
            sum += expl(scores->draws[draw * scores->element_count + i]);
        expected += (double)logl(sum / 900);
    }
    assert_true(kiln_draws_find(few, "y")->draw_count < 10);
    assert_close(kiln_drawn_lppd(kiln_draws_find(few, "y")), expected, 0, 1e-12);
    assert_close(kiln_drawn_lppd(scores), expected, 0, 1e-12);
    kiln_draws_destroy(few);
    kiln_draws_destroy(all);
    kiln_posterior_close(&posterior);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(follows_the_rules_on_new_data),
        cmocka_unit_test(redraws_rows_unless_asked_not_to),
        cmocka_unit_test(needs_every_column_but_the_outcome),
        cmocka_unit_test(matches_numbers_by_value),
        cmocka_unit_test(an_outcome_keeps_its_classes),
        cmocka_unit_test(says_how_to_order_arrays_of_levels),
        cmocka_unit_test(refuses_statistics_that_are_not_frozen),
        cmocka_unit_test(draws_unseen_effects_or_says_why_not),
        cmocka_unit_test(takes_weights_from_the_fit),
        KILN_TEST_ON_EACH_DEVICE(a_scan_forecasts),
        cmocka_unit_test(predicts_and_scores_from_chains),
        cmocka_unit_test(reads_the_chains_of_another_program),
        cmocka_unit_test(refuses_what_is_not_its_fit),
        cmocka_unit_test(summarises_more_draws_than_it_keeps),
        cmocka_unit_test(scores_with_more_draws_than_it_keeps),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
