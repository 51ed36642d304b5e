/* Subsampled plates: their rows and weights, and the parameters and latents inside them. */
#include "tests/ppl/tracing.h"

static const kiln_tracer_spec subsampling = {.subsample = true};

MODEL(rows_model) {
    KILN_PLATE("rows", 7, .batch = 3) {
        kiln_tensor y = kiln_subsample(kiln_vector(0, 10, 20, 30, 40, 50, 60), 0);
        kiln_deterministic("index", kiln_plate_index("rows"));
        kiln_deterministic("y", y);
        kiln_sample("z", kiln_normal(0, 1));
        KILN_SCALE(2) {
            kiln_factor("f", y);
        }
    }
}

TEST(only_a_run_that_asks_subsamples) {
    kiln_trace *trace = traced(rows_model, NULL);
    assert_shape(site_of(trace, "z"), "(7)");
    double index[7];
    assert_ok(kiln_trace_values(trace, "index", index, 7));
    for (int i = 0; i < 7; i++) assert_close(index[i], i, 0, 0);
    kiln_trace_destroy(trace);
}

TEST(data_and_draws_follow_the_rows) {
    kiln_trace *full = traced(rows_model, NULL);
    double all_draws[7], index[3], y[3], draws[3];
    assert_ok(kiln_trace_values(full, "z", all_draws, 7));
    kiln_trace_destroy(full);

    open_graph();
    const kiln_trace *trace = run_with(subsampling, rows_model);
    evaluate(site_of(trace, "index")->value, (kiln_point){0}, index);
    evaluate(site_of(trace, "y")->value, (kiln_point){0}, y);
    evaluate(site_of(trace, "z")->value, (kiln_point){0}, draws);
    for (int i = 0; i < 3; i++) {
        assert_close(y[i], 10 * index[i], 0, 0);
        assert_close(draws[i], all_draws[(int)index[i]], 0, 0);
    }
    close_graph();
}

TEST(weighted_totals_are_unbiased) {
    enum { STEPS = 600 };
    open_graph();
    const kiln_trace *trace = run_with(subsampling, rows_model);
    double sum = 0, squares = 0;
    for (int step = 0; step < STEPS; step++) {
        double total = 0;
        evaluate(site_of(trace, "f")->total, (kiln_point){.seed = (uint64_t)step, .step = step},
                 &total);
        sum += total;
        squares += total * total;
    }
    double mean = sum / STEPS, error = sqrt((squares / STEPS - mean * mean) / STEPS);
    assert_true(error > 0);
    assert_close(mean, 2 * 210, 4 * error, 0);
    close_graph();
}

MODEL(two_plates) {
    KILN_PLATE("columns", 4, .batch = 2)
        KILN_PLATE("rows", 9, .batch = 3) {
            kiln_tensor cells = kiln_subsample(kiln_full(1, 9, 4), 0, .plate = "rows");
            kiln_factor("cells", kiln_subsample(cells, -1, .plate = "columns"));
        }
}

TEST(nested_weights_multiply) {
    open_graph();
    const kiln_trace *trace = run_with(subsampling, two_plates);
    require_no_error();
    assert_shape(site_of(trace, "cells"), "(3, 2)");
    assert_close(number_of(kiln_trace_log_joint(trace)), 36, 1e-12, 0);
    close_graph();
}

MODEL(rows_guide) {
    kiln_tensor shift = kiln_param("shift", 0);
    KILN_PLATE("rows", 7, .batch = 3) {
        kiln_tensor start = kiln_vector(1, 2, 3, 4, 5, 6, 7);
        kiln_tensor scale =
            kiln_param("scale", start, .constraint = kiln_greater_than(kiln_sub(start, 0.5)));
        kiln_param("pair", kiln_full(0.5, 7, 2), .constraint = kiln_simplex(2));
        kiln_sample("z", kiln_normal(shift, scale));
    }
}

TEST(parameters_in_the_plate_hold_the_batchs_rows) {
    open_graph();
    const kiln_trace *guide = run_with(subsampling, rows_guide);
    require_no_error();
    const kiln_parameter *shift = kiln_tracer_parameter(guide->tracer, "shift");
    const kiln_parameter *scale = kiln_tracer_parameter(guide->tracer, "scale");
    const kiln_parameter *pair = kiln_tracer_parameter(guide->tracer, "pair");
    int plate = site_of(guide, "z")->plates[0]->id;
    assert_int_equal(shift->batch_plate, KILN_NO_PLATE);
    assert_true(kiln_same(shift->leaf, shift->variable));
    assert_int_equal(scale->batch_plate, plate);
    assert_int_equal(scale->batch_axis, 0);
    assert_int_equal(kiln_label_of(scale->constrained, 0), plate);
    assert_true(kiln_shape_equal(kiln_shape_of(pair->variable), (kiln_shape){2, {7, 1}}));
    assert_shape(site_of(guide, "pair"), "(3, 2)");

    double rows[3], values[3], slopes[3];
    evaluate(kiln_plate_rows(plate), (kiln_point){0}, rows);
    evaluate(scale->value, (kiln_point){0}, values);
    evaluate(kiln_grad(kiln_total(scale->value), scale->leaf), (kiln_point){0}, slopes);
    for (int i = 0; i < 3; i++) {
        assert_close(values[i], rows[i] + 1, 1e-14, 0);
        assert_close(slopes[i], 0.5, 1e-14, 0);
    }
    close_graph();
}

MODEL(inherits_the_batch) {
    kiln_param("shift", 5);
    kiln_param("shift", 6);
    KILN_PLATE("rows", 7) {
        kiln_sample("z", kiln_normal(0, 1));
    }
}

TEST(model_and_guide_share_plates_and_parameters) {
    open_graph();
    const kiln_trace *guide = run_with(subsampling, rows_guide);
    assert_non_null(guide);
    const kiln_trace *model = kiln_tracer_run(
        guide->tracer, (kiln_run_spec){.model = inherits_the_batch, .replay = guide});
    require_no_error();
    assert_ptr_equal(site_of(model, "z")->plates[0], site_of(guide, "z")->plates[0]);
    assert_close(number_of(site_of(model, "shift")->value), 0, 0, 0);
    kiln_tensor gap = kiln_sub(site_of(model, "z")->value, site_of(guide, "z")->value);
    assert_close(number_of(kiln_total(kiln_abs(gap))), 0, 0, 0);
    close_graph();
}

MODEL(oversized_batch) {
    KILN_PLATE("rows", 3, .batch = 100, .shard = KILN_NEVER) {
        kiln_factor("f", 1);
    }
}

TEST(a_batch_beyond_the_size_takes_all_rows) {
    open_graph();
    const kiln_trace *trace = run_with(subsampling, oversized_batch);
    assert_shape(site_of(trace, "f"), "(3)");
    assert_int_equal(site_of(trace, "f")->plates[0]->shard, KILN_NEVER);
    assert_close(number_of(kiln_trace_log_joint(trace)), 3, 0, 0);
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_run_that_asks_subsamples),
        cmocka_unit_test(data_and_draws_follow_the_rows),
        cmocka_unit_test(weighted_totals_are_unbiased),
        cmocka_unit_test(nested_weights_multiply),
        cmocka_unit_test(parameters_in_the_plate_hold_the_batchs_rows),
        cmocka_unit_test(model_and_guide_share_plates_and_parameters),
        cmocka_unit_test(a_batch_beyond_the_size_takes_all_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
