/* What a fit and a sampler tell of their options, and checking options without a model. */
#include "tests/inference/fitting.h"

#include "tests/support/files.h"

#include <kiln/nuts.h>

static void one_mean(void *context) {
    (void)context;
    kiln_tensor mean = kiln_sample("mean", kiln_normal(0, 1));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(mean, 1), kiln_input("y"));
    }
}

static void options_are_checked_without_a_model(void **state) {
    (void)state;
    kiln_svi_options options = KILN_SVI_OPTIONS_(.optimizer = "sgd", .auto_guide = "normal");
    assert_ok(kiln_svi_options_check(&options));
    options.square_decay = 0.5;
    assert_int_equal(kiln_svi_options_check(&options), KILN_FAILED);
    assert_non_null(strstr(kiln_error(), "sgd has no square decay"));
    options = KILN_SVI_OPTIONS_(.objective = "elbo", .importance_samples = 4);
    assert_int_equal(kiln_svi_options_check(&options), KILN_FAILED);
    assert_non_null(strstr(kiln_error(), "importance samples"));
}

static void a_loaded_fit_has_its_checkpoints_options(void **state) {
    (void)state;
    kiln_data *data = files_read_data("a.csv", "y\n1\n2\n"),
              *other = files_read_data("b.csv", "y\n1\n3\n");
    kiln_svi *fit = MUST(kiln_svi_create(.model = one_mean, .data = data, .device = "reference",
                                         .optimizer = "adagrad", .seed = 7));
    assert_ok(kiln_svi_save(fit, "saved"));
    kiln_svi_destroy(fit);
    for (int changed = 0; changed < 2; changed++) {
        fit = MUST(kiln_svi_load("saved", .model = one_mean, .data = changed ? other : data,
                                 .device = "reference"));
        const kiln_svi_options *options = kiln_svi_options_of(fit);
        assert_string_equal(options->optimizer, "adagrad");
        assert_true(options->rate == 0.1 && options->seed == 7 && options->max_steps == 200000);
        assert_int_equal(kiln_svi_facts_of(fit)->data_changed, changed);
        kiln_svi_destroy(fit);
    }
    kiln_data_destroy(data);
    kiln_data_destroy(other);
}

static void a_sampler_tells_its_model_and_its_stream(void **state) {
    (void)state;
    kiln_data *data = files_read_data("a.csv", "y\n1\n2\n");
    kiln_nuts *sampler = MUST(kiln_nuts_create(.model = one_mean, .data = data,
                                               .device = "reference", .stream = "chains"));
    assert_true(kiln_nuts_options_of(sampler)->model == one_mean);
    assert_ptr_equal(kiln_nuts_options_of(sampler)->data, data);
    assert_string_equal(kiln_nuts_facts_of(sampler)->stream, "chains");
    kiln_nuts_destroy(sampler);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(options_are_checked_without_a_model),
                                       cmocka_unit_test(a_loaded_fit_has_its_checkpoints_options),
                                       cmocka_unit_test(a_sampler_tells_its_model_and_its_stream)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
