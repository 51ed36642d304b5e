/* The rules about indices, levels, infinities and names, as a user meets them: with a file, in a
 * fit. test_plate_errors.c and test_site_errors.c hold the rules about shapes and sites. */
#include "tests/inference/fitting.h"
#include "tests/ppl/tracing.h"

#include <stdio.h>

#define STANDARD kiln_normal(0, 1)

static int read_table(void **state) {
    char *folder = kiln_temp_dir_create(), path[4096];
    snprintf(path, sizeof path, "%s/t.csv", folder);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs("negative,fraction,large,numbers,words,limits,gap,empty\n"
          "0,0,0,10,10,inf,1,1\n"
          "-1,1,1,9,9,-inf,NA,2\n"
          "1,0.5,3,-2.5,a,1,3,\n",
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

static kiln_tensor effects(void) { return kiln_sample("effect", kiln_iid(STANDARD, 3)); }

static void takes(void *column) { kiln_take(effects(), kiln_input(column), 0); }
static void puts_at(void *column) { kiln_put(effects(), kiln_input(column), 0); }
static void indexes(void *column) { kiln_index(column, .size = 3); }
static void observes(void *column) {
    kiln_tensor mu = kiln_sample("mu", STANDARD);
    KILN_PLATE("rows", kiln_rows()) kiln_observe("y", kiln_normal(mu, 1), kiln_input(column));
}
MODEL(from_the_end) { kiln_at(effects(), -1); }
MODEL(item_of_a_latent) { kiln_item(kiln_sample("mu", STANDARD)); }
MODEL(one_name_twice) { kiln_deterministic("effect", effects()); }

MODEL(rows_of_three) {
    KILN_PLATE("rows", 3, .batch = 2, .dim = -1) kiln_sample("z", STANDARD);
}
MODEL(rows_of_four) {
    KILN_PLATE("rows", 4) kiln_sample("z", STANDARD);
}
MODEL(rows_at_two) {
    KILN_PLATE("rows", 3, .batch = 2, .dim = -2) kiln_sample("z", STANDARD);
}
MODEL(rows_unbatched) {
    KILN_PLATE("rows", 3) kiln_sample("z", STANDARD);
}

static const struct {
    kiln_model model, guide;
    const char *column, *message;
} mistakes[] = {
    {takes, NULL, "negative",
     "the index -1 (element 1) of \"negative\" is not a whole number from 0 to 2"},
    {takes, NULL, "fraction", "the index 0.5 (element 2) of \"fraction\""},
    {takes, NULL, "large", "the index 3 (element 2) of \"large\""},
    {takes, NULL, "gap", "(element 1) of \"gap\""},
    {puts_at, NULL, "large", "kiln_put: the index 3"},
    {from_the_end, NULL, NULL, "kiln_at: the index -1 is not a whole number from 0 to 2"},
    {indexes, NULL, "negative", "line 3, column 'negative'"},
    {indexes, NULL, "fraction", "line 4, column 'fraction'"},
    {indexes, NULL, "large", "line 4, column 'large'"},
    {observes, NULL, "gap", "t.csv line 3, column 'gap'): the observed value is missing"},
    {observes, NULL, "empty", "t.csv line 4, column 'empty'): the observed value is missing"},
    {item_of_a_latent, NULL, NULL, "kiln_item: the value depends on a sample"},
    {one_name_twice, NULL, NULL, "site 'effect' occurs twice"},
    {rows_of_three, rows_of_four, NULL, "plate 'rows' has size 3 here but had 4"},
    {rows_of_three, rows_at_two, NULL, "plate 'rows' has dim -1 here but had -2"},
    {rows_of_three, rows_unbatched, NULL, "plate 'rows' has a batch of 2 here but had 3"},
};

static kiln_status one_step(const kiln_data *data, kiln_model model, kiln_model guide,
                            const char *column) {
    kiln_svi *fit = kiln_svi_create(.model = model, .guide = guide, .context = (void *)column,
                                    .data = data, .device = "reference", .rate = 0.01);
    kiln_status status = fit ? kiln_svi_run(fit, 1) : KILN_FAILED;
    kiln_svi_destroy(fit);
    return status;
}

static void each_mistake_is_named_and_the_next_fit_works(void **state) {
    for (int i = 0; i < COUNT(mistakes); i++) {
        assert_int_equal(one_step(*state, mistakes[i].model, mistakes[i].guide, mistakes[i].column),
                         KILN_FAILED);
        assert_error_contains(mistakes[i].message);
        assert_ok(one_step(*state, observes, NULL, "large"));
    }
}

MODEL(records) {
    kiln_deterministic("numbers", kiln_codes("numbers"));
    kiln_deterministic("words", kiln_codes("words"));
    kiln_deterministic("limits", kiln_add(kiln_input("limits"), kiln_param("w", 0.0)));
    kiln_sample("z", STANDARD);
}

static void levels_are_sorted_and_infinities_are_numbers(void **state) {
    kiln_svi *fit = MUST(
        kiln_svi_create(.model = records, .rate = 0.01, .data = *state, .device = "reference"));
    assert_ok(kiln_svi_run(fit, 2));
    kiln_svi_destroy(fit);
    kiln_draws *draws =
        MUST(kiln_predict(.model = records, .data = *state, .device = "reference", .draws = 2));
    const char *const names[] = {"numbers", "words", "limits"};
    const double wanted[][3] = {{2, 1, 0}, {0, 1, 2}, {INFINITY, -INFINITY, 1}};
    for (int i = 0; i < 3; i++)
        for (int row = 0; row < 3; row++)
            assert_close(summary_of(draws, names[i], row).q50, wanted[i][row], 0, 0);
    kiln_draws_destroy(draws);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mistake_is_named_and_the_next_fit_works),
        cmocka_unit_test(levels_are_sorted_and_infinities_are_numbers),
    };
    return cmocka_run_group_tests(tests, read_table, free_table);
}
