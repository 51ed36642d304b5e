/* A program holds a folder for its run, and writes to it, by the public calls alone. */
#include "tests/support/files.h"

#include <kiln/kiln.h>

static void by_group(void *context) {
    (void)context;
    kiln_tensor level = {0};
    KILN_PLATE("group", kiln_levels("group")) level = kiln_sample("level", kiln_normal(0, 5));
    KILN_PLATE("rows", kiln_rows())
        kiln_observe("y", kiln_normal(kiln_take(level, kiln_codes("group"), 0), 1),
                     kiln_input("y"));
}

#define MODEL .model = by_group, .data = data, .device = "reference"

static void a_held_folder_gets_the_fit_and_its_scores(void **state) {
    (void)state;
    kiln_data *data = files_read_data("rows.csv", "group,y\nb,1\na,2\nb,1.5\n");
    assert_int_equal(kiln_data_row_count(data), 3);
    kiln_destination *to = kiln_destination_create("fit", .saves = true, .data = data);
    assert_non_null(to);
    assert_null(kiln_destination_create("fit"));
    assert_contains(kiln_error(), "another");

    kiln_svi *fit = kiln_svi_create(MODEL, .auto_guide = "normal", .plain_start = true);
    assert_ok(kiln_svi_run(fit, 20));
    assert_ok(kiln_svi_save(fit, kiln_destination_checkpoint(to)));
    kiln_draws *draws = kiln_svi_draws(fit, 50),
               *predicted = kiln_predict(MODEL, .posterior = draws, .draws = 5);
    assert_string_equal(kiln_drawn_labels(kiln_draws_find(draws, "level"), 0)[1], "b");
    assert_null(kiln_drawn_labels(kiln_draws_find(draws, "level"), 1));
    assert_true(kiln_drawn_is_predicted(kiln_draws_find(predicted, "y")));
    assert_false(kiln_drawn_is_predicted(kiln_draws_find(draws, "level")));
    assert_int_equal(kiln_destination_write(to, .draws = predicted), KILN_FAILED);
    assert_contains(kiln_error(), ".kind");
    assert_ok(kiln_destination_write(to, .draws = draws, .fit = fit));
    kiln_destination_destroy(to);
    assert_true(files_exist("fit/fit.safetensors") && files_exist("fit/loss.csv"));

    kiln_values *loo = kiln_loo(MODEL, .fit = "fit");
    assert_int_equal(kiln_output_write("scores", .loo = loo, .draws = draws), KILN_FAILED);
    assert_ok(kiln_output_write("scores", .loo = loo));
    assert_contains(files_read("scores/loo.csv"), "\ny[2],");
    kiln_values_destroy(loo);
    kiln_draws_destroy(predicted);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_held_folder_gets_the_fit_and_its_scores)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
