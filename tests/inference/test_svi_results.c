/* Draws, their names and summaries, prediction, log densities and descriptions. */
#include "tests/inference/fitting.h"

#include "inference/predict/simulate.h"
#include "inference/svi/fit.h"

static void assert_name(const kiln_draws *draws, const char *site, int element, const char *want) {
    char name[32], cut[4];
    const kiln_drawn_site *drawn = kiln_draws_find(draws, site);
    assert_int_equal(kiln_drawn_name(drawn, element, name, sizeof name), strlen(want));
    assert_string_equal(name, want);
    assert_int_equal(kiln_drawn_name(drawn, element, cut, sizeof cut), strlen(want));
    assert_true(strlen(cut) < sizeof cut && strncmp(cut, want, sizeof cut - 1) == 0);
}

static void counties(void *context) {
    (void)context;
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 1)), level = {0};
    kiln_sample("w", kiln_iid(kiln_normal(0, 1), 3, 2));
    KILN_PLATE("county", kiln_levels("county")) {
        level = kiln_deterministic("level", kiln_add(mu, kiln_sample("raw", kiln_normal(0, 1))));
    }
    /* The plate bears a column's name, but not a coded one's. */
    KILN_PLATE("y", kiln_rows(), .batch = 2) {
        kiln_tensor mean = kiln_take(level, kiln_subsample(kiln_codes("county"), 0), 0);
        kiln_observe("out\"come", kiln_normal(mean, 2), kiln_subsample(kiln_input("y"), 0));
    }
}

static kiln_data *county_data(void) {
    kiln_data *data = with_column(NULL, "y", (const double[]){0.5, 1.5, 2.5}, 3);
    assert_ok(kiln_data_add_text(data, "county", (const char *[]){"Cook", "Aitkin", "Cook"}, 3));
    return data;
}

static void prediction_draws_and_names_every_site(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = county_data();
    kiln_draws *draws = MUST(kiln_predict(.model = counties, .data = data, .device = device));
    kiln_data_destroy(data);
    assert_int_equal(kiln_draws_site_count(draws), 5);
    assert_int_equal(kiln_draws_count(draws), 1000);
    assert_name(draws, "mu", 0, "mu");
    assert_name(draws, "w", 5, "w[2,1]");
    assert_name(draws, "raw", 1, "raw[Cook]");
    assert_name(draws, "level", 0, "level[Aitkin]");
    assert_name(draws, "out\"come", 2, "out\"come[2]");
    kiln_summary outcome = summary_of(draws, "out\"come", 2);
    assert_close(outcome.mean, 0, 4.5 * sqrt(6.0 / 1000), 0);
    assert_close(outcome.sd, sqrt(6), 0, 4.5 / sqrt(2000));
    kiln_draws_destroy(draws);
}

static void summaries_are_exact(void **state) {
    (void)state;
    kiln_draws *draws = MUST(kiln_draws_create());
    kiln_drawn *drawn = MUST(kiln_draws_add(draws, "x", (kiln_shape){1, {3}}, 5));
    const double values[5][3] = {{3, 1, 1}, {1, INFINITY, 1}, {5, 1, NAN}, {2, 1, 1}, {4, 1, 1}};
    memcpy(drawn->draws, values, sizeof values);
    kiln_summary plain = summary_of(draws, "x", 0), infinite = summary_of(draws, "x", 1);
    const double got[] = {plain.mean, plain.sd, plain.q05, plain.q50, plain.q95};
    const double want[] = {3, sqrt(2.5), 1.2, 3, 4.8};
    for (int i = 0; i < 5; i++) assert_close(got[i], want[i], 1e-14, 0);
    assert_true(infinite.mean == INFINITY && infinite.q50 == 1 && infinite.q95 == INFINITY);
    assert_true(isnan(summary_of(draws, "x", 2).q05));
    assert_int_equal(kiln_drawn_summary(&drawn->site, 3, &plain), KILN_FAILED);
    kiln_draws_destroy(draws);
}

static void huge_sites_keep_fewer_draws_of_the_same_values(void **state) {
    (void)state;
    kiln_data *data = count_data();
    static const count_variant variant = {.per_row = true};
    kiln_svi *fit = count_fit(data, &variant, "reference", 2);
    kiln_draws *all = MUST(kiln_svi_draws(fit, 600));
    kiln_draws *some = MUST(kiln_svi_draws_within(fit, 600, 300 * COUNT_ROWS));
    assert_null(kiln_draws_warning(all, 0));
    assert_non_null(strstr(kiln_draws_warning(some, 0), "only 300 of its 600 draws"));
    assert_int_equal(kiln_draws_count(some), 300);
    for (int i = 0; i < kiln_draws_site_count(all); i++) {
        const kiln_drawn_site *site = kiln_draws_at(some, i);
        assert_int_equal(site->draw_count, strcmp(site->name, "z") ? 600 : 300);
        assert_memory_equal(site->draws, kiln_draws_at(all, i)->draws,
                            site->draw_count * site->element_count * sizeof(double));
    }
    kiln_draws_destroy(some);
    kiln_draws_destroy(all);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static void clocked_model(void *context) {
    (void)context;
    kiln_deterministic("clock", kiln_step());
    kiln_deterministic("root", kiln_sqrt(kiln_sample("x", kiln_normal(0, 1))));
}

static void draws_see_the_step_of_their_fit_and_never_repeat(void **state) {
    (void)state;
    kiln_svi *fit = MUST(kiln_svi_create(.model = clocked_model, .device = "reference"));
    assert_ok(kiln_svi_run(fit, 3));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 600));
    const double *x = kiln_draws_find(draws, "x")->draws;
    for (int i = 0; i < 600; i++) {
        assert_true(kiln_draws_find(draws, "clock")->draws[i] == 3);
        for (int j = 0; j < i; j++) assert_true(x[i] != x[j]);
    }
    assert_non_null(strstr(kiln_draws_warning(draws, 0), "site 'root' are NaN"));
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
}

/* ---- Log densities ---- */

static void waiting_model(void *context) {
    (void)context;
    kiln_sample("count", kiln_poisson(kiln_sample("rate", kiln_exponential(2))));
}

static void assert_point_refused(kiln_data *at, const char *fragment) {
    assert_null(kiln_logp(NULL, .model = waiting_model, .at = at, .device = "reference"));
    assert_error_contains(fragment);
    kiln_data_destroy(at);
}

static void logp_has_no_jacobian_and_checks_its_point(void **state) {
    (void)state;
    kiln_data *at = with_number(with_number(NULL, "rate", 0.5), "count", 3);
    double log_prob = 0;
    kiln_values *gradient =
        MUST(kiln_logp(&log_prob, .model = waiting_model, .at = at, .device = "reference"));
    assert_close(log_prob, log(2) - 1 + log(gsl_ran_poisson_pdf(3, 0.5)), 1e-12, 0);
    assert_int_equal(kiln_values_count(gradient), 1);
    assert_close(*elements_of(gradient, "rate"), 3, 1e-12, 0);
    kiln_values_destroy(gradient);

    assert_point_refused(with_number(at, "other", 1), "'other', which is not a latent");
    assert_point_refused(with_number(NULL, "rate", 1), "no value for the latent site 'count'");
    assert_point_refused(with_number(with_number(NULL, "rate", -1), "count", 3), "site 'rate'");
}

/* ---- Descriptions ---- */

static void assert_holds(const char *text, const char *fragment) {
    if (!strstr(text, fragment)) fail_msg("no '%s' in:\n%s", fragment, text);
}

static void a_description_has_sites_plates_and_direct_arrows(void **state) {
    (void)state;
    kiln_data *data = county_data();
    kiln_description *made = MUST(kiln_describe(.model = counties, .data = data, .device = "cpu"));
    kiln_data_destroy(data);
    assert_holds(made->text, "level");
    assert_holds(made->text, "y: size 3, dim -1, batch 2");
    assert_holds(made->text, "guide: full-rank");
    assert_holds(made->text, "all-reduces in a step on several workers");
    assert_holds(made->dot, "label=\"out\\\"come\\n");
    assert_holds(made->dot, "label=\"county (2)\"");
    /* mu -> level, raw -> level, level -> outcome, and no others. */
    assert_holds(made->dot, "\n  site0 -> site3;\n  site2 -> site3;\n  site3 -> site4;\n}");
    assert_null(strstr(made->dot, "site0 -> site4"));
    assert_null(made->warnings[0]);
    kiln_description_destroy(made);
}

static void latents_of_rows_add_no_pass_and_nothing_to_the_exchange(void **state) {
    (void)state;
    kiln_data *data = count_data();
    int64_t bytes[2];
    for (int per_row = 0; per_row < 2; per_row++) {
        kiln_description *made = MUST(kiln_describe(.model = count_model,
                                                    .context = &(count_variant){.per_row = per_row},
                                                    .auto_guide = "unstructured", .data = data,
                                                    .device = "cpu", .workers = 4));
        assert_string_equal(made->facts->sharded_plate, "rows");
        assert_int_equal(made->facts->plate_passes, 1);
        assert_int_equal(made->facts->exchanges, 1);
        bytes[per_row] = made->facts->exchange_bytes;
        kiln_description_destroy(made);
    }
    /* A few more sums, such as the guide's density and the fault flag, but none for each row. */
    assert_in_range(bytes[1], 8, bytes[0] + 8 * sizeof(double));
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(prediction_draws_and_names_every_site),
        cmocka_unit_test(summaries_are_exact),
        cmocka_unit_test(huge_sites_keep_fewer_draws_of_the_same_values),
        cmocka_unit_test(draws_see_the_step_of_their_fit_and_never_repeat),
        cmocka_unit_test(logp_has_no_jacobian_and_checks_its_point),
        cmocka_unit_test(a_description_has_sites_plates_and_direct_arrows),
        cmocka_unit_test(latents_of_rows_add_no_pass_and_nothing_to_the_exchange)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
