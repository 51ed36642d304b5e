/* The data calls of a model, frozen values, and prediction without an outcome. */
#include "tests/ppl/tracing.h"

#include <kiln/data.h>

#include <stdio.h>
#include <string.h>

static int read_table(void **state) {
    char *folder = kiln_temp_dir_create(), path[4096];
    snprintf(path, sizeof path, "%s/homes.csv", folder);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs("x,same,gappy,town,floor\n"
          "1,0.1,2,Ely,2\n"
          "2,0.1,NA,Ayr,1\n"
          "6,0.1,4,Ely,3\n",
          file);
    fclose(file);
    *state = kiln_data_read(path);
    kiln_temp_dir_destroy(folder);
    return *state ? 0 : -1;
}

static int free_table(void **state) {
    kiln_data_destroy(*state);
    return 0;
}

static void assert_values(const kiln_trace *trace, const char *name, int count,
                          const double *expected) {
    double values[9];
    assert_ok(kiln_trace_values(trace, name, values, count));
    for (int i = 0; i < count; i++) {
        if (isnan(expected[i]))
            assert_true(isnan(values[i]));
        else
            assert_close(values[i], expected[i], 1e-14, 0);
    }
}
#define ASSERT_VALUES(trace, name, ...) assert_values(trace, name, KILN_LIST(double, __VA_ARGS__))

MODEL(reads_all) {
    kiln_deterministic("sizes", kiln_vector(kiln_rows(), kiln_levels("town")));
    kiln_deterministic("matrix", kiln_columns("x", "floor"));
    kiln_deterministic("codes", kiln_codes("town"));
    kiln_deterministic("from 1", kiln_index("floor", .base = 1, .size = 3));
    kiln_deterministic("from 0", kiln_index("floor"));
    kiln_deterministic("standard", kiln_standardize("all", kiln_columns("x", "same", "gappy")));
}

TEST(calls_show_the_data) {
    kiln_trace *trace = kiln_trace_create(.model = reads_all, .data = *state);
    require_no_error();
    ASSERT_VALUES(trace, "sizes", 3, 2);
    ASSERT_VALUES(trace, "matrix", 1, 2, 2, 1, 6, 3);
    ASSERT_VALUES(trace, "codes", 1, 0, 1);
    ASSERT_VALUES(trace, "from 1", 1, 0, 2);
    ASSERT_VALUES(trace, "from 0", 2, 1, 3);
    assert_true(kiln_tracer_coded(trace->tracer, "town"));
    assert_false(kiln_tracer_coded(trace->tracer, "floor"));
    double sd = sqrt(14.0 / 3);
    ASSERT_VALUES(trace, "standard", -2 / sd, 0, -1, -1 / sd, 0, NAN, 3 / sd, 0, 1);
    kiln_trace_destroy(trace);
}

MODEL(observes_a_gap) {
    KILN_PLATE("homes", kiln_rows()) {
        kiln_observe("y", kiln_normal(0, 1), kiln_subsample(kiln_input("gappy"), 0));
    }
}

TEST(a_missing_observation_is_traced_to_its_line) {
    kiln_trace *trace = kiln_trace_create(.model = observes_a_gap, .data = *state);
    double total = 0;
    assert_int_equal(kiln_trace_total(trace, &total), KILN_FAILED);
    assert_error_contains("site 'y' at [1] (row 1 of plate 'homes'; ");
    assert_error_contains("homes.csv line 3, column 'gappy'): the observed value is missing");
    kiln_trace_destroy(trace);
}

MODEL(uses_a_gap) {
    kiln_tensor mean = kiln_matmul(kiln_columns("x", "gappy"), kiln_vector(1, 2));
    KILN_PLATE("homes", kiln_rows()) kiln_observe("y", kiln_normal(mean, 1), kiln_input("x"));
}
MODEL(only_reads_a_gap) {
    kiln_deterministic("unused", kiln_input("gappy"));
    kiln_tensor mean = kiln_sqrt(kiln_sub(1, kiln_input("x")));
    KILN_PLATE("homes", kiln_rows()) kiln_observe("y", kiln_normal(mean, 1), kiln_input("x"));
}

TEST(a_missing_covariate_is_traced_to_its_cell) {
    kiln_trace *trace = kiln_trace_create(.model = uses_a_gap, .data = *state);
    double total = 0;
    assert_int_equal(kiln_trace_total(trace, &total), KILN_FAILED);
    assert_error_contains("homes.csv line 3, column 'gappy', which is missing");
    kiln_trace_destroy(trace);

    trace = kiln_trace_create(.model = only_reads_a_gap, .data = *state);
    assert_int_equal(kiln_trace_total(trace, &total), KILN_FAILED);
    assert_error_contains("(row 1 of plate 'homes'; ");
    assert_null(strstr(kiln_error(), "gappy"));
    kiln_trace_destroy(trace);
}

MODEL(standardizes) {
    kiln_standardize("x", kiln_input("x"));
    kiln_deterministic("z", kiln_sum(kiln_standardize("x", kiln_input("x")), 0));
}

static const kiln_trace *run_restored(const kiln_data *data, kiln_shape shape) {
    kiln_tracer *tracer = kiln_tracer_create((kiln_tracer_spec){.data = data});
    assert_non_null(tracer);
    assert_ok(kiln_tracer_restore(tracer, "x.mean", &(double){1}, shape));
    assert_ok(kiln_tracer_restore(tracer, "x.sd", &(double){2}, shape));
    return kiln_tracer_run(tracer, (kiln_run_spec){.model = standardizes});
}

TEST(frozen_values_are_listed_and_can_be_restored) {
    open_graph();
    const kiln_trace *trace = run_with((kiln_tracer_spec){.data = *state}, standardizes);
    assert_non_null(trace);
    const kiln_frozen_value *first = trace->tracer->frozen;
    assert_string_equal(first->name, "x.mean");
    assert_close(number_of(first->value), 3, 1e-15, 0);
    assert_string_equal(first->next->name, "x.sd");
    assert_null(first->next->next);

    trace = run_restored(*state, (kiln_shape){0});
    assert_close(number_of(site_of(trace, "z")->value), 3, 1e-15, 0);
    assert_int_equal(kiln_tracer_restore(trace->tracer, "x.sd", &(double){2}, (kiln_shape){0}),
                     KILN_FAILED);
    assert_error_contains("the frozen value 'x.sd' is restored twice");
    kiln_error_clear();
    assert_null(run_restored(*state, (kiln_shape){1, {1}}));
    assert_error_contains("the frozen value 'x.mean' has shape (), but had (1) in the fit");
    close_graph();
}

MODEL(regression) {
    kiln_tensor price = kiln_input("price"), x = kiln_input("x");
    KILN_PLATE("homes", kiln_rows(), .batch = 2) {
        kiln_tensor mean = kiln_subsample(x, 0);
        kiln_observe("price", kiln_normal(mean, 1e-6), kiln_log(kiln_subsample(price, 0)));
        kiln_observe("sold", kiln_bernoulli(1), kiln_subsample(kiln_codes("sold"), 0));
    }
    kiln_observe("present", kiln_normal(50, 1e-6), kiln_input("gappy"), .missing = KILN_SKIP);
    kiln_observe("unplated", kiln_normal(0, 1), price);
    kiln_deterministic("residual", kiln_sub(price, x));
}

TEST(prediction_draws_outcomes_present_or_not) {
    open_graph();
    const kiln_trace *trace =
        run_with((kiln_tracer_spec){.data = *state, .predict = true}, regression);
    require_no_error();
    const kiln_site *price = site_of(trace, "price");
    assert_true(price->predicted && !price->observed && !kiln_site_is_latent(price));
    assert_close(number_of(kiln_total(price->value)), 9, 1e-4, 0);
    assert_close(number_of(kiln_total(site_of(trace, "sold")->value)), 3, 0, 0);
    assert_close(number_of(kiln_total(site_of(trace, "present")->value)), 150, 1e-4, 0);
    assert_shape(site_of(trace, "unplated"), "(3)");
    assert_string_equal(kiln_trace_warning(trace, 0),
                        "site 'residual' means nothing, since the data lacks 'price'");

    assert_null(run_with((kiln_tracer_spec){.data = *state}, regression));
    assert_error_contains("'price'");
    close_graph();
}

MODEL(absent_covariate) {
    kiln_sample("y", kiln_normal(kiln_sum(kiln_columns("x", "age"), -1), 1));
}
MODEL(improper) { kiln_sample("b", kiln_flat(kiln_real())); }
MODEL(no_columns) { kiln_columns_of(0, NULL); }
MODEL(negative_size) { kiln_index("floor", .size = -1); }
MODEL(small_size) { kiln_index("floor", .size = 3); }
MODEL(frozen_latent) { kiln_frozen("f", kiln_sample("z", kiln_normal(0, 1))); }
MODEL(frozen_twice) {
    for (int i = 0; i < 2; i++) kiln_frozen("f", i);
}
MODEL(no_rows) { kiln_standardize("s", kiln_scalar(1)); }

TEST(mistakes_are_named) {
    const struct {
        kiln_model model;
        const char *message;
    } mistakes[] = {
        {absent_covariate, "'age'"},
        {absent_covariate,
         "without an outcome, and this column is used in Normal's argument 'loc'"},
        {improper, "site 'b': flat has no draws, so it cannot be predicted"},
        {no_columns, "kiln_columns needs at least one name"},
        {negative_size, "kiln_index: 'floor' has the negative .size -1"},
        {small_size, "line 4, column 'floor'"},
        {frozen_latent, "kiln_frozen: 'f' must depend on the data alone"},
        {frozen_twice, "two different values are frozen as 'f'"},
        {no_rows, "kiln_standardize: 's' is a single number"},
    };
    for (int i = 0; i < COUNT(mistakes); i++) {
        open_graph();
        assert_null(
            run_with((kiln_tracer_spec){.data = *state, .predict = true}, mistakes[i].model));
        assert_error_contains(mistakes[i].message);
        close_graph();
    }
}

MODEL(joins) { kiln_columns("three", context); }

TEST(columns_must_be_equally_long_vectors) {
    kiln_data *data = kiln_data_create();
    const double values[4] = {0};
    assert_ok(kiln_data_add(data, "three", KILN_F64, values, 3));
    assert_ok(kiln_data_add(data, "four", KILN_F64, values, 4));
    assert_ok(kiln_data_add(data, "square", KILN_F64, values, 2, 2));
    assert_null(kiln_trace_create(.model = joins, .data = data, .context = "four"));
    assert_error_contains("kiln_columns: 'four' has 4 rows, but 'three' has 3");
    assert_null(kiln_trace_create(.model = joins, .data = data, .context = "square"));
    assert_error_contains("kiln_columns: 'square' has shape (2, 2), but a column has one axis");
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_show_the_data),
        cmocka_unit_test(a_missing_observation_is_traced_to_its_line),
        cmocka_unit_test(a_missing_covariate_is_traced_to_its_cell),
        cmocka_unit_test(frozen_values_are_listed_and_can_be_restored),
        cmocka_unit_test(prediction_draws_outcomes_present_or_not),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(columns_must_be_equally_long_vectors),
    };
    return cmocka_run_group_tests(tests, read_table, free_table);
}
