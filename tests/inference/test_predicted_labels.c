/* Labels keep the meaning that they had in training, whatever others come with them later. */
#include "io/data/data.h"
#include "tests/support/files.h"

#include <kiln/kiln.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MODEL(name) static void name(void *context __attribute__((unused)))
typedef kiln_tensor T;

static void train(kiln_model model, const char *table) {
    kiln_data *data = files_read_data("train.csv", table);
    kiln_svi *fit =
        kiln_svi_create(.model = model, .data = data, .device = "reference", .auto_guide = "map");
    if (!fit) fail_msg("%s", kiln_error());
    assert_ok(kiln_svi_run(fit, 300));
    kiln_draws *draws = kiln_svi_draws(fit, 4);
    assert_ok(kiln_output_write("fit", .fit = fit, .draws = draws));
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* The mean of each element of the site "mean", and any first warning. False if it is refused. */
static double means[4];
static char warning[256];
static bool predicts(kiln_model model, const char *table) {
    kiln_data *data = files_read_data("new.csv", table);
    kiln_draws *draws =
        kiln_predict(.model = model, .data = data, .fit = "fit", .draws = 4, .device = "reference");
    const kiln_drawn_site *site = draws ? kiln_draws_find(draws, "mean") : NULL;
    for (int i = 0; site && i < site->element_count; i++) means[i] = site->draws[i];
    const char *first = draws ? kiln_draws_warning(draws, 0) : NULL;
    snprintf(warning, sizeof warning, "%s", first ? first : "");
    kiln_draws_destroy(draws);
    kiln_data_destroy(data);
    return site != NULL;
}

static void assert_predicts(kiln_model model, const char *table, double first, double second) {
    if (!predicts(model, table)) fail_msg("%s", kiln_error());
    if (!(fabs(means[0] - first) < 0.1 && fabs(means[1] - second) < 0.1))
        fail_msg("predicted %g and %g", means[0], means[1]);
}

static void observe_around(T mean) {
    KILN_PLATE("rows", kiln_rows())
        kiln_observe("y", kiln_normal(kiln_deterministic("mean", mean), 0.1), kiln_input("y"));
}

static T effects(const char *column) {
    T made = {0};
    KILN_PLATE(column, kiln_levels(column)) made = kiln_sample("a", kiln_normal(0, 5));
    return made;
}

MODEL(grouped) { observe_around(kiln_take(effects("g"), kiln_codes("g"), 0)); }

static void labels_are_matched_as_training_told_them_apart(void **state) {
    (void)state;
    train(grouped, "g,y\n250.1,-3\n250.10,0\nV10,3\n");
    assert_predicts(grouped, "g\n250.1\n250.10\n", -3, 0);
    train(grouped, "g,y\n7,1\n007,2\nNone,3\n\"NA\",4\nV1,5\n");
    assert_predicts(grouped, "g\n007\n7\n", 2, 1);
    assert_predicts(grouped, "g\nNone\n7\n\"NA\"\n", 3, 1);
    train(grouped, "g,y\n1,1\n2,2\n");
    assert_predicts(grouped, "g\n2.0\n1\nother\n", 2, 1);
}

MODEL(slope) { observe_around(kiln_mul(kiln_sample("b", kiln_normal(0, 5)), kiln_codes("g"))); }
MODEL(stated_slope) {
    kiln_order_levels("g", "low", "medium", "high");
    slope(NULL);
}

static void an_unseen_label_is_no_number(void **state) {
    (void)state;
    train(slope, "g,y\nfemale,0\nmale,2\n");
    assert_predicts(slope, "g\nmale\nmale\n", 2, 2);
    assert_false(predicts(slope, "g\nmale\nother\n"));
    assert_error_contains("its unseen labels, such as 'other', have no place");
    assert_false(predicts(stated_slope, "g\nlow\n"));
    assert_error_contains("fit again");
    train(slope, "g,y\n10,0\n20,1\n40,2\n");
    assert_predicts(slope, "g\n50\n20\n", 3, 1);
    assert_false(predicts(slope, "g\n30\n20\n"));
    assert_error_contains("such as '30'");
    train(stated_slope, "g,y\nhigh,2\nlow,0\n");
    assert_predicts(stated_slope, "g\nmedium\nhigh\n", 1, 2);
    assert_string_equal(warning, "");
}

MODEL(league) {
    T a = effects("home");
    observe_around(
        kiln_sub(kiln_take(a, kiln_codes("home"), 0), kiln_take(a, kiln_codes("away"), 0)));
}
MODEL(shared_league) {
    kiln_share_levels("home", "away");
    league(NULL);
}

static void columns_of_one_group_stay_so(void **state) {
    (void)state;
    train(league, "home,away,y\na,b,1\nb,c,2\nc,b,-2\n");
    assert_predicts(league, "home,away\nc,a\na,c\n", -3, 3);
    assert_string_equal(warning, "");
    assert_predicts(league, "home,away\nc,a\nb,b\na,new\n", -3, 0);
    assert_contains(warning, "'home' has 1 unseen level ('new')");
    train(shared_league, "home,away,y\nb,a,1\nb,c,2\n");
    assert_false(isnan(files_summary("fit/summary.csv", "a[c]", "mean")));
    assert_predicts(shared_league, "home,away\nc,a\nnew,new\nb,newer\n", -1, 0);
}

MODEL(recorded) {
    T a = effects("g");
    kiln_observe("y", kiln_normal(kiln_at(a, 0), 1), kiln_input("y"));
    kiln_deterministic("mean", kiln_take(a, kiln_codes("g"), 0));
}

static void a_missing_label_is_named_and_never_the_first_level(void **state) {
    (void)state;
    train(recorded, "g,y\nEU,1\nZA,2\n");
    assert_false(predicts(recorded, "g\nEU\nNA\n"));
    assert_error_contains("new.csv line 3, column 'g': the label is missing (NA)");
    assert_true(predicts(recorded, "y\n1\n2\n") && isnan(means[0]));
    assert_contains(warning, "the data lacks 'g'");
}

/* A view of the data codes its dates as Kiln 0.1.0 did, and so writes such a checkpoint. */
static void a_checkpoint_with_dates_in_byte_order_goes_on(void **state) {
    (void)state;
    kiln_data *data = files_read_data("t.csv", "g,y\n31/01/2024,1\n01/02/2024,5\n13/02/2024,9\n");
    kiln_data *view = kiln_data_view_dates_as_text(data);
    kiln_svi *old = kiln_svi_create(.model = grouped, .data = view, .device = "reference");
    assert_ok(kiln_svi_run(old, 20));
    assert_ok(kiln_svi_save(old, "old.safetensors"));
    kiln_svi *fit =
        kiln_svi_load("old.safetensors", .model = grouped, .data = data, .device = "reference");
    if (!fit) fail_msg("%s", kiln_error());
    assert_ok(kiln_svi_run(old, 5));
    assert_ok(kiln_svi_run(fit, 5));
    assert_true(kiln_svi_losses(fit)[24] == kiln_svi_losses(old)[24]);
    kiln_svi_destroy(fit);
    kiln_svi_destroy(old);
    free(view);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_are_matched_as_training_told_them_apart),
        cmocka_unit_test(an_unseen_label_is_no_number),
        cmocka_unit_test(columns_of_one_group_stay_so),
        cmocka_unit_test(a_missing_label_is_named_and_never_the_first_level),
        cmocka_unit_test(a_checkpoint_with_dates_in_byte_order_goes_on),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
