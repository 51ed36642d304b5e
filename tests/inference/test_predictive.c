/* The prepared predictor gives what kiln_predict gives, or says why it cannot. */
#include "base/text.h"
#include "inference/predict/prepared/predictive.h"
#include "tests/inference/predicting.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static atomic_int runs; /* of `homes` */

static void homes(void *context) {
    (void)context;
    runs++;
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(1)), z = {0};
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 1));
    KILN_PLATE("town", kiln_levels("town")) {
        z = kiln_sample("z", kiln_normal(0, 1));
    }
    kiln_tensor level = kiln_at(kiln_mul(tau, kiln_sub(z, kiln_mean(z, 0))), kiln_codes("town"));
    kiln_tensor x = kiln_standardize("x", kiln_input("x"));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor mean = kiln_deterministic("mean", kiln_add(level, kiln_mul(slope, x)));
        kiln_tensor noise = kiln_sample("noise", kiln_half_normal(1));
        kiln_observe("y", kiln_normal(mean, noise), kiln_input("y"));
    }
}

/* Towns from `towns` on are not in the fit. x is a timestamp, which float32 cannot hold. */
static kiln_data *table_of(int rows, int towns) {
    KILN_SCOPED_TEXT text = {0};
    kiln_text_add(&text, "town,guest,kind,day,x,k,y\n");
    for (int i = 0; i < rows; i++)
        kiln_text_add(&text, "t%d,t%d,%s,2024-03-%02d,%.1f,%d,%g\n", i * 7 % towns,
                      (i * 3 + 1) % towns, i % 3 ? "flat" : "house", 1 + i % 28,
                      1.7e9 + i % 40 * 2.5, 1 + i % 4, sin(i));
    return data_of(kiln_text_string(&text));
}

static kiln_draws *fit_of(kiln_model model) {
    kiln_data *data = table_of(40, 5);
    kiln_svi *fit = kiln_svi_create(.model = model, .data = data, .device = "reference",
                                    .auto_guide = "normal", .rate = 0.05, .plain_start = true);
    kiln_draws *draws = fit && kiln_svi_run(fit, 5) == KILN_OK ? kiln_svi_draws(fit, 300) : NULL;
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    return succeeded(draws);
}

static kiln_predictive *prepared(kiln_predict_options options) {
    kiln_predictive *predictive = kiln_predictive_create_with(&options);
    if (!predictive) fail_msg("%s", kiln_error());
    return predictive;
}

static void assert_same(const kiln_draws *got, const kiln_draws *expected, double tolerance) {
    assert_true(kiln_draws_site_count(got) > 0);
    for (int i = 0; i < kiln_draws_site_count(got); i++) {
        const kiln_drawn_site *a = kiln_draws_at(got, i), *b = kiln_draws_find(expected, a->name);
        assert_non_null(b);
        assert_memory_equal(a->sizes, b->sizes, (size_t)a->rank * sizeof *a->sizes);
        assert_int_equal(a->draw_count, b->draw_count);
        for (int64_t k = 0; k < a->draw_count * a->element_count; k++)
            assert_close(a->draws[k], b->draws[k], tolerance, tolerance);
    }
}

static void assert_as_predict(kiln_predictive *predictive, kiln_predict_options options, int rows,
                              int towns) {
    kiln_data *data = table_of(rows, towns);
    double tolerance = strcmp(options.device, "reference") == 0 ? 1e-7 : 2e-4;
    options.data = data;
    options.seed = (uint64_t)rows;
    options.device = "reference";
    kiln_draws *got = succeeded(kiln_predictive_draws(predictive, data, .seed = options.seed));
    kiln_draws *expected = succeeded(kiln_predict_with(&options));
    assert_same(got, expected, tolerance);
    if (towns > 5 && rows > 1) assert_warns(got, "unseen level");
    kiln_draws_destroy(got);
    kiln_draws_destroy(expected);
    kiln_data_destroy(data);
}

/* More draws than one chunk of kiln_predict's, and more rows than one block. */
static void matches_predict(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_draws *posterior = fit_of(homes);
    kiln_predict_options options =
        KILN_PREDICT_OPTIONS_(.model = homes, .posterior = posterior, .draws = 260,
                              .device = on->name, .workers = 2);
    kiln_predictive *predictive = prepared(options);
    assert_as_predict(predictive, options, 1, 5);
    assert_as_predict(predictive, options, 11, 9);
    int many = on->device.backend == KILN_CUDA ? 4200 : 300;
    assert_as_predict(predictive, options, many, 5);
    assert_as_predict(predictive, options, many, 200);
    kiln_predictive_destroy(predictive);
    kiln_draws_destroy(posterior);
}

static void summarises_more_draws_than_it_keeps(void **state) {
    (void)state;
    enum { ROWS = 30 };
    kiln_draws *posterior = fit_of(homes);
    kiln_predictive *predictive =
        prepared(KILN_PREDICT_OPTIONS_(.model = homes, .posterior = posterior, .sites = "y",
                                       .device = "reference"));
    kiln_data *data = table_of(ROWS, 8);
    kiln_draws *all = succeeded(kiln_predictive_draws(predictive, data));
    predictive->budget = INT64_C(5) * ROWS;
    kiln_draws *few = succeeded(kiln_predictive_draws(predictive, data));
    assert_int_equal(kiln_draws_count(few), 5);
    assert_memory_equal(kiln_draws_at(few, 0)->draws, kiln_draws_at(all, 0)->draws,
                        sizeof(double[5][ROWS]));
    for (int i = 0; i < ROWS; i++) {
        kiln_summary got, expected;
        assert_ok(kiln_drawn_summary(kiln_draws_at(few, 0), i, &got));
        assert_ok(kiln_drawn_summary(kiln_draws_at(all, 0), i, &expected));
        assert_close(got.mean, expected.mean, 1e-9, 0);
        assert_close(got.sd, expected.sd, 1e-9, 0);
    }
    kiln_draws_destroy(all);
    kiln_draws_destroy(few);
    kiln_data_destroy(data);
    kiln_predictive_destroy(predictive);
    kiln_draws_destroy(posterior);
}

static void formula(void *context) {
    (void)context;
    kiln_tensor mean = kiln_predictor("y ~ kind + scale(x) + bs(day, df = 4) + (1 + k | town) + (1 "
                                      "| weekday(day)) + (1 | town:kind)");
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(mean, 1), kiln_input("y"));
    }
}

static void games(void *context) {
    (void)context;
    kiln_share_levels("town", "guest");
    kiln_tensor skill =
        kiln_sample("skill", kiln_iid(kiln_iid(kiln_normal(0, 1), kiln_levels("town")), 2));
    kiln_tensor lead = kiln_sub(kiln_at(kiln_at(skill, 0), kiln_codes("town")),
                                kiln_at(kiln_at(skill, 1), kiln_codes("guest")));
    kiln_deterministic("at home", kiln_eq(kiln_codes("town"), kiln_codes("guest")));
    kiln_observe("y", kiln_student_t(4, lead, 1), kiln_input("y"));
}

static void visits(void *context) {
    (void)context;
    kiln_tensor skill = {0}, season = kiln_sample("season", kiln_iid(kiln_normal(0, 1), 4));
    KILN_PLATE("town", kiln_levels("town")) {
        skill = kiln_sample("skill", kiln_normal(0, 1));
    }
    kiln_tensor w = kiln_sample("w", kiln_iid(kiln_normal(0, 1), 2));
    KILN_PLATE("rows", kiln_rows(), .batch = 8) {
        kiln_tensor row = kiln_plate_index("rows");
        kiln_tensor mean =
            kiln_add(kiln_at(skill, kiln_subsample(kiln_codes("guest"), 0)),
                     kiln_at(season, kiln_at(kiln_index("k", .base = 1), row)), kiln_mul(row, 0.01),
                     kiln_mul(kiln_matmul(kiln_subsample(kiln_columns("k", "day"), 0), w), 1e-5));
        kiln_observe(
            "kind", kiln_categorical_logits(kiln_mul(kiln_unsqueeze(mean, -1), kiln_vector(1, -1))),
            kiln_subsample(kiln_codes("kind"), 0));
    }
    kiln_codes("town");
}

static void takes_formulas_dates_and_shared_levels(void **state) {
    (void)state;
    const kiln_model models[] = {formula, games, visits};
    for (int i = 0; i < 3; i++) {
        kiln_draws *posterior = fit_of(models[i]);
        kiln_predict_options options =
            KILN_PREDICT_OPTIONS_(.model = models[i], .posterior = posterior, .draws = 400,
                                  .device = "reference");
        kiln_predictive *predictive = prepared(options);
        assert_as_predict(predictive, options, 3, 5);
        assert_as_predict(predictive, options, 13, 11);
        assert_as_predict(predictive, options, 170, 31);
        kiln_predictive_destroy(predictive);
        kiln_draws_destroy(posterior);
    }
}

typedef struct client {
    kiln_predictive *predictive;
    kiln_data *rows;
    kiln_draws *last;
} client;

static void *ask(void *context) {
    client *c = context;
    for (int i = 0; i < 20; i++) {
        kiln_draws_destroy(c->last);
        c->last = kiln_predictive_draws(c->predictive, c->rows);
    }
    return NULL;
}

static void serves_threads_without_tracing(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    enum { CLIENTS = 4 };
    kiln_draws *posterior = fit_of(homes);
    kiln_predictive *predictive =
        prepared(KILN_PREDICT_OPTIONS_(.model = homes, .posterior = posterior, .draws = 260,
                                       .device = on->name, .workers = 3));
    kiln_draws_destroy(posterior);
    int traced = runs;
    client clients[CLIENTS];
    pthread_t threads[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        clients[i] = (client){predictive, table_of(i ? 5 * i : 2100, 3 + 2 * i), NULL};
    for (int i = 0; i < CLIENTS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, ask, &clients[i]), 0);
    for (int i = 0; i < CLIENTS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < CLIENTS; i++) {
        kiln_draws *alone = succeeded(kiln_predictive_draws(predictive, clients[i].rows));
        assert_same(clients[i].last, alone, 0);
        kiln_draws_destroy(alone);
        kiln_draws_destroy(clients[i].last);
        kiln_data_destroy(clients[i].rows);
    }
    assert_int_equal(runs, traced);
    kiln_predictive_destroy(predictive);
}

static void assert_rows_refused(kiln_predictive *predictive, const char *text,
                                const char *fragment) {
    kiln_data *data = data_of(text);
    assert_null(kiln_predictive_draws(predictive, data));
    assert_error_contains(fragment);
    kiln_data_destroy(data);
}

static void lookups(void *context) {
    (void)context;
    kiln_tensor shares = kiln_sample("shares", kiln_dirichlet(kiln_full(1.0, kiln_levels("town"))));
    kiln_tensor season = kiln_sample("season", kiln_iid(kiln_normal(0, 1), 4));
    kiln_tensor mean = kiln_add(kiln_at(shares, kiln_codes("town")),
                                kiln_at(season, kiln_sub(kiln_input("k"), 1)));
    kiln_deterministic("total", kiln_sum(mean, 0));
    kiln_deterministic("share", kiln_div(mean, kiln_sum(mean, 0)));
    kiln_deterministic("scaled", kiln_div(mean, kiln_rows()));
    kiln_deterministic("first season", kiln_at(season, 0));
    kiln_observe("y", kiln_normal(mean, 1), kiln_input("y"));
}

static void refuses_what_it_would_get_wrong(void **state) {
    (void)state;
    kiln_draws *posterior = fit_of(lookups);
    kiln_predict_options options = KILN_PREDICT_OPTIONS_(.model = lookups, .posterior = posterior,
                                                         .draws = 20, .device = "reference");
    static const char *const cases[][2] = {
        {"total", "site 'total' combines several rows"},
        {"y,share", "site 'share' combines several rows"},
        {"scaled", "site 'scaled' uses a number that follows from how many"},
        {"why", "'why', which matches none"}};
    for (int i = 0; i < 4; i++) {
        options.sites = cases[i][0];
        assert_null(kiln_predictive_create_with(&options));
        assert_error_contains(cases[i][1]);
    }
    options.sites = "y,first*";
    kiln_predictive *predictive = prepared(options);
    assert_rows_refused(predictive, "town,k\nt1,1\nOslo,1\n",
                        "line 3, column 'town': the fit never saw the label 'Oslo'");
    assert_rows_refused(predictive, "town,k\nt1,1\nt1,5\n", "from 0 to 3, but got the index 4");
    assert_rows_refused(predictive, "town,k\nt1,1.5\n", "but got the index 0.5");
    assert_rows_refused(predictive, "town,k\nt1,1\n,2\n", "line 3");
    assert_rows_refused(predictive, "town,q\nt1,1\n", "site 'y' needs it");
    assert_rows_refused(predictive, "{\"town\": [\"t1\"], \"k\": [1, 2]}", "but the rows need");
    assert_as_predict(predictive, options, 9, 5);
    kiln_data *none = kiln_data_create();
    assert_ok(kiln_data_add_text(none, "town", NULL, 0));
    assert_ok(kiln_data_add(none, "k", KILN_F64, NULL, 0));
    kiln_draws *empty = succeeded(kiln_predictive_draws(predictive, none));
    assert_int_equal(kiln_draws_find(empty, "y")->element_count, 0);
    assert_true(kiln_draws_find(empty, "first season")->draws[0] ==
                kiln_draws_find(posterior, "season")->draws[0]);
    kiln_draws_destroy(empty);
    kiln_data_destroy(none);
    kiln_predictive_destroy(predictive);
    kiln_draws_destroy(posterior);
}

static void smoothing(void *context) {
    (void)context;
    kiln_tensor rate = kiln_sample("rate", kiln_beta(2, 2)), level = kiln_scalar(0);
    KILN_SCAN("time", kiln_rows(), &level) {
        level = kiln_mul(rate, kiln_observe("y", kiln_normal(level, 1), kiln_input("y")));
    }
}

static void counts_rows(void *context) {
    (void)context;
    kiln_tensor each = kiln_full(kiln_sample("each", kiln_normal(0, 1)), kiln_rows());
    kiln_observe("y", kiln_normal(kiln_sub(kiln_input("k"), kiln_sum(each, 0)), 1),
                 kiln_input("y"));
}

static void refuses_rows_that_meet_without_data(void **state) {
    (void)state;
    for (int i = 0; i < 2; i++) {
        kiln_model model = i ? counts_rows : smoothing;
        kiln_draws *posterior = fit_of(model);
        assert_null(kiln_predictive_create(.model = model, .posterior = posterior));
        assert_error_contains(i ? "site 'y' combines several rows"
                                : "scan 'time' has a step for each row");
        kiln_draws_destroy(posterior);
    }
}

static void stan_style(void *context) {
    (void)context;
    kiln_tensor effect = kiln_sample("effect", kiln_normal(kiln_input("u"), 1));
    KILN_PLATE("rows", (int64_t)kiln_item(kiln_input("N"))) {
        kiln_observe("y", kiln_normal(kiln_at(effect, kiln_index("g", .base = 1)), 1),
                     kiln_input("y"));
    }
}

static void keeps_arrays_that_are_not_rows(void **state) {
    (void)state;
    train(stan_style, NULL, "{\"N\": 4, \"u\": [5, 9], \"g\": [1, 2, 2, 1], \"y\": [5, 9, 8, 6]}",
          5);
    static const char rows[] = "{\"N\": 3, \"u\": [5, 9], \"g\": [2, 1, 2], \"y\": [0, 0, 0]}";
    kiln_data *fixed = data_of("{\"u\": [5, 9]}");
    kiln_predictive *predictive =
        prepared(KILN_PREDICT_OPTIONS_(.model = stan_style, .data = fixed, .fit = "fit",
                                       .device = "reference"));
    kiln_data_destroy(fixed);
    kiln_data *data = data_of(rows);
    kiln_draws *got = succeeded(kiln_predictive_draws(predictive, data)),
               *expected = predicted(rows, .model = stan_style);
    assert_same(got, expected, 1e-9);
    assert_rows_refused(predictive, "{\"u\": [5, 8], \"g\": [1]}",
                        "'u' is no column of the fit's rows");
    assert_rows_refused(predictive, "{\"g\": [3]}", "but got the index 2");
    kiln_draws_destroy(got);
    kiln_draws_destroy(expected);
    kiln_data_destroy(data);
    kiln_predictive_destroy(predictive);
}

/* Small arrays become literals, so only large ones show memory that is gone. */
static void many_groups(void *context) {
    (void)context;
    kiln_tensor u = kiln_input("u"), effect = kiln_sample("effect", kiln_normal(u, 1));
    KILN_PLATE("rows", kiln_size(kiln_input("y"), 0)) {
        kiln_observe("y", kiln_normal(kiln_at(kiln_add(effect, u), kiln_index("g")), 1),
                     kiln_input("y"));
    }
}

static kiln_data *groups_and_rows(int rows) {
    double u[150], g[200];
    for (int i = 0; i < 200; i++) g[i] = i * 7 % 150, u[i % 150] = sin(i % 150);
    kiln_data *data = kiln_data_create();
    assert_ok(kiln_data_add(data, "u", KILN_F64, u, 150));
    assert_ok(kiln_data_add(data, "g", KILN_F64, g, rows));
    assert_ok(kiln_data_add(data, "y", KILN_F64, g, rows));
    return data;
}

static void borrows_nothing(void **state) {
    (void)state;
    kiln_data *data = groups_and_rows(200), *rows = groups_and_rows(9);
    kiln_svi *fit = kiln_svi_create(.model = many_groups, .data = data, .device = "reference",
                                    .auto_guide = "normal", .plain_start = true);
    kiln_draws *posterior = succeeded(kiln_svi_draws(fit, 8));
    kiln_predict_options options =
        KILN_PREDICT_OPTIONS_(.model = many_groups, .data = data, .posterior = posterior,
                              .draws = 8, .device = "reference");
    kiln_predictive *predictive = prepared(options);
    options.data = rows;
    kiln_draws *expected = succeeded(kiln_predict_with(&options));
    kiln_draws_destroy(posterior);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    kiln_draws *got = succeeded(kiln_predictive_draws(predictive, rows));
    assert_same(got, expected, 1e-9);
    kiln_draws_destroy(got);
    kiln_draws_destroy(expected);
    kiln_data_destroy(rows);
    kiln_predictive_destroy(predictive);
}

static void by_year(void *context) {
    (void)context;
    kiln_tensor w = kiln_sample("w", kiln_iid(kiln_normal(0, 1), 3));
    kiln_tensor mean = kiln_add(kiln_at(w, kiln_sub(kiln_input("year"), 2020)),
                                kiln_index("month", .base = 6, .size = 3));
    kiln_observe("y", kiln_normal(mean, 1), kiln_input("y"));
}

static void takes_indices_from_any_base(void **state) {
    (void)state;
    train(by_year, NULL, "year,month,y\n2020,6,1\n2021,8,2\n2022,7,3\n", 5);
    kiln_predictive *predictive =
        prepared(KILN_PREDICT_OPTIONS_(.model = by_year, .fit = "fit", .device = "reference"));
    static const char text[] = "year,month\n2022,8\n2020,6\n";
    kiln_data *rows = data_of(text);
    kiln_draws *got = succeeded(kiln_predictive_draws(predictive, rows)),
               *expected = predicted(text, .model = by_year);
    assert_same(got, expected, 1e-9);
    assert_rows_refused(predictive, "year,month\n2023,6\n", "from 0 to 2, but got the index 3");
    assert_rows_refused(predictive, "year,month\n2020,9\n", "the index 9 is too large");
    kiln_draws_destroy(got);
    kiln_draws_destroy(expected);
    kiln_data_destroy(rows);
    kiln_predictive_destroy(predictive);
}

static void uses_codes(void *context) {
    (void)context;
    kiln_tensor town = kiln_codes("town"), slope = kiln_sample("slope", kiln_normal(0, 1));
    kiln_tensor usual = kiln_frozen("usual", kiln_group_mean(kiln_input("k"), "kind"));
    kiln_deterministic("code", town);
    kiln_deterministic("listed", kiln_at(kiln_mul(slope, kiln_arange(500)), town));
    kiln_deterministic("trend", kiln_mul(slope, kiln_codes("day")));
    kiln_observe("y", kiln_normal(kiln_mul(slope, kiln_at(usual, kiln_codes("kind"))), 1),
                 kiln_input("y"));
}

static void refuses_unseen_labels_whose_codes_count(void **state) {
    (void)state;
    kiln_draws *posterior = fit_of(uses_codes);
    static const char *const sites[] = {"y,code", "listed", "trend"};
    for (int i = 0; i < 3; i++) {
        kiln_predict_options options =
            KILN_PREDICT_OPTIONS_(.model = uses_codes, .posterior = posterior, .draws = 4,
                                  .sites = sites[i], .device = "reference");
        kiln_predictive *predictive = prepared(options);
        assert_as_predict(predictive, options, 7, 5);
        assert_rows_refused(predictive, "town,kind,day\nt9,flat,2024-04-01\n",
                            "of an unseen label depends on which others there are");
        kiln_predictive_destroy(predictive);
    }
    kiln_draws_destroy(posterior);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(matches_predict),
        KILN_TEST_ON_COMPILED_DEVICES(serves_threads_without_tracing),
        cmocka_unit_test(summarises_more_draws_than_it_keeps),
        cmocka_unit_test(takes_formulas_dates_and_shared_levels),
        cmocka_unit_test(refuses_what_it_would_get_wrong),
        cmocka_unit_test(refuses_rows_that_meet_without_data),
        cmocka_unit_test(borrows_nothing),
        cmocka_unit_test(takes_indices_from_any_base),
        cmocka_unit_test(refuses_unseen_labels_whose_codes_count),
        cmocka_unit_test(keeps_arrays_that_are_not_rows),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
