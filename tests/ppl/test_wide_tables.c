/* A matrix of thousands of named columns, which are found by hash and by bisection. */
#include "tests/support/files.h"

#include "base/text.h"

#include <kiln/kiln.h>
#include <stdio.h>

enum { COLUMNS = 3000 };
static char spellings[COLUMNS][8];
static const char *names[COLUMNS];

static void model(void *context) {
    (void)context;
    kiln_tensor matrix = kiln_columns_of(COLUMNS, names), b = kiln_sample("b", kiln_normal(0, 1));
    kiln_deterministic("weighted", kiln_matmul(matrix, kiln_arange(COLUMNS)));
    KILN_PLATE("rows", kiln_rows()) kiln_observe("y", kiln_normal(b, 1), kiln_input("y"));
}

/* The file has the columns backwards and in capitals, and one of them holds ones. */
static kiln_data *table_with(int marked) {
    kiln_text text = {0};
    for (int i = COLUMNS; i-- > 0;) kiln_text_add(&text, "X%d,", i);
    kiln_text_add(&text, "y\n");
    for (int i = 2 * COLUMNS; i-- > 0;)
        kiln_text_add(&text, "%d,%s", i % COLUMNS == marked, i % COLUMNS ? "" : "1\n");
    kiln_data *data = files_read_data("t.csv", kiln_text_string(&text));
    kiln_text_free(&text);
    return data;
}

static void each_name_finds_its_column_in_a_fit_and_after(void **state) {
    (void)state;
    for (int i = 0; i < COLUMNS; i++) {
        snprintf(spellings[i], sizeof spellings[i], "x%d", i);
        names[i] = spellings[i];
    }
    kiln_data *data = table_with(1234), *other = table_with(2999);
    kiln_svi *fit = kiln_svi_create(.model = model, .data = data, .device = "reference");
    kiln_draws *draws = kiln_svi_draws(fit, 2);
    assert_true(draws && kiln_draws_find(draws, "weighted")->draws[0] == 1234);
    kiln_draws *predicted =
        kiln_predict(.model = model, .data = other, .posterior = draws, .device = "reference");
    assert_true(predicted && kiln_draws_find(predicted, "weighted")->draws[1] == 2999);
    assert_null(kiln_predict(.model = model, .data = other, .posterior = draws,
                             .device = "reference", .keep_latents = true));
    assert_error_contains("'x1234'");
    kiln_draws_destroy(predicted);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(other);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_name_finds_its_column_in_a_fit_and_after)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
