/* Groups, dates, named tables and dropped rows, through fits and predictions. */
#include "io/data/data.h"
#include "tests/support/devices.h"
#include "tests/support/files.h"

#include <kiln/kiln.h>

#define MODEL(name) static void name(void *context __attribute__((unused)))
typedef kiln_tensor T;

static kiln_data *data;
static kiln_draws *draws;
static kiln_values *gradient;

static int forget(void **state) {
    (void)state;
    kiln_draws_destroy(draws);
    kiln_values_destroy(gradient);
    kiln_data_destroy(data);
    draws = NULL, data = NULL, gradient = NULL;
    return 0;
}

static void use_table(const char *text) {
    forget(NULL);
    data = files_read_data("t.csv", text);
    assert_non_null(data);
}

static void draw(kiln_model model, const char *fit) {
    draws =
        kiln_predict(.model = model, .data = data, .device = "reference", .draws = 50, .fit = fit);
}

static double drawn(const char *site, int element) {
    if (!draws) fail_msg("%s", kiln_error());
    return kiln_draws_find(draws, site)->draws[element];
}

static void assert_named(const char *site, int element, const char *expected) {
    char name[64];
    assert_non_null(draws);
    kiln_drawn_name(kiln_draws_find(draws, site), element, name, sizeof name);
    assert_string_equal(name, expected);
}

/* ---- Groups from several columns ---- */

MODEL(cells) {
    T level = {0};
    KILN_PLATE("g:month(t)", kiln_levels("g:month(t)")) {
        level = kiln_sample("level", kiln_normal(0, 30));
    }
    kiln_deterministic("gap", kiln_sub(kiln_at(level, kiln_code("g:month(t)", "a:10")),
                                       kiln_at(level, kiln_code("g:month(t)", "a:2"))));
    KILN_PLATE("rows", kiln_rows(), .batch = 2) {
        T mean = kiln_at(level, kiln_subsample(kiln_codes("g:month(t)"), 0));
        kiln_observe("y", kiln_normal(mean, 0.1), kiln_subsample(kiln_input("y"), 0));
    }
}

static void a_stored_fit_keeps_its_groups(void **state) {
    (void)state;
    use_table(
        "g,t,y\nb,2024-02-01,30\na,2024-10-05,20\na,2024-02-09,10\nc,2024-01-01,\n,2024-01-01,5\n");
    assert_int_equal(kiln_data_drop_missing(data, .model = cells), 2);
    kiln_svi *fit = kiln_svi_create(.model = cells, .data = data, .device = "reference");
    assert_non_null(fit);
    assert_ok(kiln_svi_run(fit, 600));
    draws = kiln_svi_draws(fit, 50);
    assert_ok(kiln_output_write("fit", .draws = draws));
    kiln_svi_destroy(fit);
    assert_named("level", 1, "level[a:10]");

    use_table("g,t,y\nb,13 Feb 2025,\n,1 Jan 2025,1\nb,1 Oct 2025,\n");
    assert_int_equal(kiln_data_drop_missing(data, .model = cells, .keep_outcomes = true), 1);
    draw(cells, "fit");
    assert_close(drawn("y", 0), 30, 2, 0);
    assert_close(drawn("gap", 0), 10, 2, 0);
    assert_named("level", 3, "level[b:10]");
    assert_contains(kiln_draws_warning(draws, 0), "1 unseen level ('b:10')");
}

static void groups_keep_their_parts_apart(void **state) {
    (void)state;
    use_table("a,b,n\nx:y,z,7.0\nx,y:z,10\nx,y:z,\n");
    kiln_coding coding;
    assert_ok(kiln_data_codes(kiln_data_find(data, "a:b"), &coding));
    assert_int_equal(coding.levels, 2);
    assert_string_equal(coding.labels[1], "\"x:y\":z");
    assert_ok(kiln_data_labels(kiln_data_find(data, "n:b"), false, &coding));
    assert_string_equal(coding.labels[0], "7:z");
    assert_contains(coding.first_gap, "line 4, column 'n'");
    assert_contains(coding.first_gap, "--drop-missing");
    assert_null(kiln_data_find(data, "a:c"));
    assert_error_contains("has no column 'c'");
}

static void an_unknown_label_is_an_error(void **state) {
    (void)state;
    use_table("g,t,y\nb,2024-02-01,30\na,2024-02-05,20\n");
    draw(cells, NULL);
    assert_null(draws);
    assert_error_contains("has no label 'a:10'; it has 'a:2', 'b:2'");
}

/* ---- Predicted labels ---- */

MODEL(votes) {
    kiln_order_levels("vote", "=left", "centre", "right, far");
    KILN_PLATE("rows", kiln_rows()) {
        T logits = kiln_mul(kiln_unsqueeze(kiln_input("x"), -1), kiln_vector(-1, 0, 1));
        kiln_observe("vote", kiln_categorical_logits(logits), kiln_codes("vote"));
    }
}

static void predictions_are_written_as_labels(void **state) {
    (void)state;
    const char *tables[] = {"x,vote\n50,centre\n-50,centre\n", "x\n50\n-50\n"};
    for (int i = 0; i < 2; i++) {
        use_table(tables[i]);
        draw(votes, NULL);
        assert_ok(kiln_output_write("votes", .draws = draws));
        assert_string_equal(
            files_read("votes/predicted-labels.csv"),
            "name,label,probability\nvote[0],\"right, far\",1\nvote[1],\"'=left\",1\n");
    }
}

MODEL(stars) {
    kiln_observe("stars", kiln_categorical(kiln_vector(0.5, 0.5)), kiln_codes("stars"));
}

static void codes_of_numbers_get_a_warning(void **state) {
    (void)state;
    use_table("stars\n1\n3\n");
    draw(stars, NULL);
    assert_contains(kiln_draws_warning(draws, 0), "0 to 1, which stand for the labels '1' to '3'");
}

/* ---- Outcomes with blanks ---- */

typedef enum blank_use { SKIPPED, BY_INDEX, UNSKIPPED, COMPARED, INDEXING, PREDICTING } blank_use;

static void ballots(void *context) {
    blank_use use = *(const blank_use *)context;
    T share = kiln_sample("share", kiln_dirichlet(kiln_full(1.0, kiln_levels("vote"))));
    T all = use == BY_INDEX ? kiln_index("choice", .base = 1) : kiln_codes("vote");
    KILN_PLATE("rows", kiln_rows(), .batch = 5) {
        T vote = kiln_subsample(all, 0);
        if (use == INDEXING) kiln_at(share, vote);
        if (use == PREDICTING) kiln_observe("z", kiln_normal(kiln_eq(vote, 1), 1), 0.0);
        kiln_observe("vote", kiln_categorical(share), use == COMPARED ? kiln_eq(vote, 1) : vote,
                     .missing = use == UNSKIPPED ? 0 : KILN_SKIP);
    }
}

static const char ballot_table[] =
    "id,vote,choice\n1,red,3\n2,,\n3,red,3\n4,blue,1\n5,,\n6,green,2\n7,red,3\n";

/* The posterior is Dirichlet(2, 2, 4). Counting the blanks as the first label would give 0.4. */
static void a_fit_skips_blank_outcomes(void **state) {
    (void)state;
    for (blank_use use = SKIPPED; use <= BY_INDEX; use++) {
        use_table(ballot_table);
        kiln_svi *fit =
            kiln_svi_create(.model = ballots, .context = &use, .data = data, .device = "reference");
        assert_ok(kiln_svi_run(fit, 1500));
        assert_ok(kiln_svi_save(fit, "ballots.safetensors"));
        draws = kiln_svi_draws(fit, 1000);
        kiln_summary share;
        assert_ok(kiln_drawn_summary(kiln_draws_find(draws, "share"), 0, &share));
        assert_close(share.mean, 0.25, 0.05, 0);
        assert_ok(kiln_output_write("ballots", .draws = draws));
        kiln_svi_destroy(fit);
        kiln_draws_destroy(draws);
        draws = kiln_predict(.model = ballots, .context = &use, .data = data, .device = "reference",
                             .fit = "ballots", .draws = 50, .keep_observed = true);
        assert_close(drawn("vote", 0), 2, 0, 0);
        assert_true(drawn("vote", 1) >= 0 && drawn("vote", 6) == 2);
    }
}

MODEL(ballots_in_turn) {
    T share = kiln_sample("share", kiln_dirichlet(kiln_full(1.0, 3))), count = kiln_scalar(0);
    KILN_SCAN("turns", kiln_rows(), &count) {
        T vote = kiln_at(kiln_codes("vote"), kiln_plate_index("turns"));
        kiln_observe("vote", kiln_categorical(share), vote, .missing = KILN_SKIP);
    }
}

static void blanks_are_refused_unless_an_outcome_skips_them(void **state) {
    (void)state;
    use_table(ballot_table);
    kiln_svi *fit = kiln_svi_create(.model = ballots_in_turn, .data = data, .device = "reference");
    assert_ok(kiln_svi_run(fit, 1));
    kiln_svi_destroy(fit);
    for (blank_use use = UNSKIPPED; use <= PREDICTING; use++) {
        assert_null(kiln_svi_create(.model = ballots, .context = &use, .data = data,
                                    .device = "reference"));
        assert_error_contains("line 3, column 'vote'");
    }
}

MODEL(counted_choices) {
    kiln_observe("choice", kiln_normal(kiln_sample("mu", kiln_normal(0, 1)), 1),
                 kiln_index("choice", .base = 1, .size = 3), .missing = KILN_SKIP);
}

static void an_index_with_blanks_is_still_checked(void **state) {
    (void)state;
    const char *const cases[][2] = {{"id,choice\n1,\n2,4\n", "the index 4 is too large"},
                                    {"id,choice\n1,\n2,0\n", "the index 0 is too small"},
                                    {"id,choice\n1,\n2,1.5\n", "1.5 is not a whole number"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        use_table(cases[i][0]);
        assert_null(kiln_svi_create(.model = counted_choices, .data = data, .device = "reference"));
        assert_error_contains(cases[i][1]);
    }
}

/* ---- The command line ---- */

MODEL(days) { kiln_deterministic("day", kiln_add(kiln_input("t"), kiln_table_rows("more"))); }

static void the_flags_reach_the_data(void **state) {
    (void)state;
    files_write("t.csv", "t,u\n02/01/1970,1\nNA,2\n");
    char *words[] = {"model",     "predict", "--data",         "t.csv",   "--data", "more=t.csv",
                     "--dates",   "dmy",     "--drop-missing", "--draws", "2",      "--device",
                     "reference", "--out",   "days",           "--quiet"};
    assert_int_equal(kiln_main(sizeof words / sizeof *words, words, .model = days), 0);
    assert_close(files_summary("days/summary.csv", "day[0]", "mean"), 3, 0, 0);
    assert_contains(files_read("days/report.html"), "dropped 1 of 2 rows");
}

/* ---- Sums by group ---- */

MODEL(totals) {
    T x = kiln_input("x"), slope = kiln_sample("slope", kiln_normal(0, 1));
    T means = kiln_group_mean(kiln_mul(slope, x), "g");
    kiln_deterministic("means", kiln_div(means, slope));
    kiln_deterministic("sums", kiln_group_sum(kiln_columns("x", "y"), "g"));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(kiln_at(means, kiln_codes("g")), 1), kiln_input("y"));
    }
}

static void sums_and_their_gradients(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    use_table("g,x,y\nb,1,1\na,2,0\nb,5,2\nc,-1,4\na,6,1\n");
    int workers = on == &kiln_test_cpu ? 2 : 1;
    draws = kiln_predict(.model = totals, .data = data, .device = on->name, .workers = workers,
                         .draws = 2);
    const double means[] = {4, 3, -1}, sums[] = {8, 1, 6, 3, -1, 4};
    for (int i = 0; i < 6; i++) {
        assert_close(drawn("means", i), means[i % 3], 1e-5, 0);
        assert_close(drawn("sums", i), sums[i], 0, 0);
    }
    kiln_data *at = files_read_data("at.json", "{\"slope\": 0.5}");
    double density = 0;
    gradient = kiln_logp(&density, .model = totals, .data = data, .at = at, .device = on->name,
                         .workers = workers);
    kiln_data_destroy(at);
    if (!gradient) fail_msg("%s", kiln_error());
    /* The sum of m (y - slope m) over the rows, where m is the group's mean, less the slope. */
    assert_close(kiln_values_find(gradient, "slope")->elements[0], 9 - 0.5 * 51 - 0.5, 1e-9, 0);
    forget(NULL);
}

MODEL(sum_of_a_batch) {
    KILN_PLATE("rows", kiln_rows(), .batch = 2) {
        T sums = kiln_group_sum(kiln_subsample(kiln_input("x"), 0), "g");
        kiln_sample("z", kiln_normal(kiln_sum(sums, 0), 1));
    }
}

static void a_minibatch_has_no_sums(void **state) {
    (void)state;
    use_table("g,x\nb,1\na,2\nb,5\n");
    assert_null(kiln_svi_create(.model = sum_of_a_batch, .data = data, .device = "reference"));
    assert_error_contains("take the sum before kiln_subsample");
}

/* ---- Several tables ---- */

MODEL(joined) {
    kiln_share_levels("plane", "planes.plane");
    T seats = kiln_group_mean(kiln_input("planes.seats"), "planes.plane");
    kiln_deterministic("seats", kiln_at(seats, kiln_codes("plane")));
    kiln_deterministic("rows", kiln_vector(kiln_rows(), kiln_table_rows("planes")));
}

static void a_named_table_is_joined_by_label(void **state) {
    (void)state;
    use_table("plane,seats\nN2,1\nNA,1\nN1,1\n");
    files_write("planes.csv", "plane,seats\nN3,30\nN1,10\nN2,20\n");
    assert_ok(kiln_data_read_as(data, "planes", "planes.csv"));
    assert_int_equal(kiln_data_drop_missing(data, .model = joined), 1);
    draw(joined, NULL);
    assert_true(drawn("seats", 0) == 20 && drawn("seats", 1) == 10);
    assert_true(drawn("rows", 0) == 2 && drawn("rows", 1) == 3);
    assert_int_equal(kiln_data_read_as(data, "planes", "t.csv"), KILN_FAILED);
    assert_error_contains("give each its own name");
}

/* ---- Missing values ---- */

MODEL(plain) {
    kiln_deterministic("x", kiln_add(kiln_input("x"), kiln_input("added")));
    kiln_deterministic("levels", kiln_vector(kiln_levels("g"), kiln_levels("id")));
}

static void only_used_columns_drop_rows(void **state) {
    (void)state;
    use_table("x,g,id,unused,bad\n1.5,a,007,,1\nNA,gone,1,1,2\n\n2,NA,2,1,oops\n3,b,NA,1,3\n4,b,"
              "010,NA,4\n5,c,3,1,5\n");
    const float added[] = {10, 20, 30, 40, 50, NAN};
    assert_ok(kiln_data_borrow(data, "added", KILN_F32, added, 6));
    assert_int_equal(kiln_data_drop_missing(data, .model = plain), 4);
    assert_int_equal(kiln_data_drop_missing(data, .model = plain), 0);
    draw(plain, NULL);
    assert_true(drawn("x", 0) == 11.5 && drawn("x", 1) == 54);
    assert_true(drawn("levels", 0) == 2 && drawn("levels", 1) == 2);
    kiln_coding ids;
    assert_ok(kiln_data_codes(kiln_data_find(data, "id"), &ids));
    assert_string_equal(ids.labels[1], "010");
    assert_contains(kiln_data_locate(kiln_data_find(data, "x"), 1).chars, "line 7");
    kiln_source source;
    assert_int_equal(kiln_data_numbers(kiln_data_find(data, "bad"), &source), KILN_FAILED);
    assert_error_contains("line 5, column 'bad': 'oops'");

    use_table("x,added,g,id\n1,,a,1\n,1,a,1\n");
    assert_int_equal(kiln_data_drop_missing(data, .model = plain), -1);
    assert_error_contains("no row would be left: each lacks a value in 'x', 'added'");
}

/* ---- Dates in float32 ---- */

MODEL(waits) {
    T seconds = kiln_mul(kiln_sub(kiln_input("left"), kiln_input("due")), 86400);
    kiln_deterministic("wait", kiln_add(seconds, kiln_sample("noise", kiln_normal(0, 1e-6))));
}

static void seconds_survive_float32(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    use_table("due,left\n2024-05-01 09:30:00,2024-05-01 09:30:01\n1990-12-31 23:59:58,1991-01-01 "
              "00:00:05\n");
    draws =
        kiln_predict(.model = waits, .data = data, .device = on->name, .precision = 32, .draws = 1);
    assert_close(drawn("wait", 0), 1, 1e-4, 0);
    assert_close(drawn("wait", 1), 7, 1e-4, 0);
    forget(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_stored_fit_keeps_its_groups, forget),
        cmocka_unit_test_teardown(groups_keep_their_parts_apart, forget),
        cmocka_unit_test_teardown(an_unknown_label_is_an_error, forget),
        cmocka_unit_test_teardown(predictions_are_written_as_labels, forget),
        cmocka_unit_test_teardown(codes_of_numbers_get_a_warning, forget),
        cmocka_unit_test_teardown(a_fit_skips_blank_outcomes, forget),
        cmocka_unit_test_teardown(blanks_are_refused_unless_an_outcome_skips_them, forget),
        cmocka_unit_test_teardown(an_index_with_blanks_is_still_checked, forget),
        cmocka_unit_test(the_flags_reach_the_data),
        KILN_TEST_ON_EACH_DEVICE(sums_and_their_gradients),
        cmocka_unit_test_teardown(a_minibatch_has_no_sums, forget),
        cmocka_unit_test_teardown(a_named_table_is_joined_by_label, forget),
        cmocka_unit_test_teardown(only_used_columns_drop_rows, forget),
        KILN_TEST_ON_COMPILED_DEVICES(seconds_survive_float32),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
