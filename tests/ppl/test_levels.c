/* Codes mean no more than their labels do: an order must be real or stated, and columns that name
 * one group share its levels. Rows that a model takes in order must all be there. */
#include "ppl/core/levels.h"
#include "ppl/core/trace.h"
#include "tests/support/files.h"

#include <kiln/kiln.h>
#include <math.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MODEL(name) static void name(void *context __attribute__((unused)))
typedef kiln_tensor T;

static kiln_data *data;
static kiln_trace *trace;

static int forget(void **state) {
    (void)state;
    kiln_trace_destroy(trace);
    kiln_data_destroy(data);
    trace = NULL, data = NULL;
    return 0;
}

static bool traces(kiln_model model, const char *table) {
    forget(NULL);
    data = files_read_data("t.csv", table);
    assert_non_null(data);
    trace = kiln_trace_create(.model = model, .data = data);
    return trace != NULL;
}

static void assert_traces(kiln_model model, const char *table) {
    if (!traces(model, table)) fail_msg("%s in\n%s", kiln_error(), table);
}

static void assert_refuses(kiln_model model, const char *table, const char *message) {
    if (traces(model, table)) fail_msg("accepted\n%s", table);
    assert_error_contains(message);
}

/* That the site "seen" has these three values. */
static void assert_seen(double a, double b, double c) {
    double values[3], *into = values;
    T seen = kiln_trace_find(trace, "seen")->value;
    kiln_graph *outer = kiln_graph_enter(trace->tracer->graph);
    assert_int_equal(kiln_shape_count(kiln_shape_of(seen)), 3);
    assert_ok(kiln_evaluate(1, &seen, &into, (kiln_point){0}));
    kiln_graph_enter(outer);
    if (values[0] != a || values[1] != b || values[2] != c)
        fail_msg("saw %g, %g, %g", values[0], values[1], values[2]);
}

static void observe_around(T mean) {
    KILN_PLATE("rows", kiln_rows()) kiln_observe("y", kiln_normal(mean, 1), kiln_input("y"));
}

static T effects(const char *name, const char *plate, const char *column) {
    T made = {0};
    KILN_PLATE(plate, kiln_levels(column)) made = kiln_sample(name, kiln_normal(0, 1));
    return made;
}

/* ---- Order ---- */

MODEL(ordinal) {
    T cutpoints = kiln_sample("c", kiln_iid(kiln_normal(0, 3), 2), .constraint = kiln_ordered(2));
    KILN_PLATE("rows", kiln_rows())
        kiln_observe("g", kiln_ordered_logistic(kiln_input("y"), cutpoints), kiln_codes("g"));
    kiln_deterministic("seen", kiln_codes("g"));
}
MODEL(slope) { observe_around(kiln_mul(kiln_sample("b", kiln_normal(0, 1)), kiln_codes("g"))); }
MODEL(threshold) { observe_around(kiln_where(kiln_gt(kiln_codes("g"), 0), 1.0, 0.0)); }
MODEL(counted) {
    KILN_PLATE("rows", kiln_rows()) kiln_observe("g", kiln_poisson(1), kiln_codes("g"));
}
MODEL(summed_walk) {
    T walk = kiln_concatenate(kiln_vector(0), kiln_cumsum(effects("z", "g", "g"), 0), 0);
    observe_around(kiln_take(walk, kiln_codes("g"), 0));
}
MODEL(whole_walk) {
    T walk = kiln_sample("w", kiln_gaussian_random_walk(1, kiln_levels("g")));
    observe_around(kiln_take(walk, kiln_codes("g"), 0));
    kiln_deterministic("seen", kiln_codes("g"));
}
MODEL(penalised_walk) {
    T w = effects("w", "g", "g");
    int64_t n = kiln_levels("g");
    T steps = kiln_sub(kiln_slice(w, 1, n, 0), kiln_slice(w, 0, n - 1, 0));
    kiln_factor("smooth", kiln_neg(kiln_sum(kiln_square(steps), 0)));
    observe_around(kiln_take(kiln_mul(2, w), kiln_codes("g"), 0));
}
MODEL(scanned_walk) {
    T now = kiln_scalar(0);
    KILN_SCAN("g", kiln_levels("g"), &now) now = kiln_sample("step", kiln_normal(now, 1));
    observe_around(kiln_take(kiln_history(now), kiln_codes("g"), 0));
}

static const kiln_model ordering[] = {ordinal,     slope,      threshold,      counted,
                                      summed_walk, whole_walk, penalised_walk, scanned_walk};

static void labels_with_no_order_are_not_given_one(void **state) {
    (void)state;
    const char *tables[] = {"g,y\nlow,1\nmedium,2\nhigh,3\n", "g,y\nweek1,1\nweek2,2\nweek10,3\n",
                            "g,y\nQ4 2023,1\nQ1 2024,2\nQ2 2024,3\n",
                            "g,y\n01/02/2024,1\n02/01/2024,2\n03/03/2024,3\n"};
    for (size_t i = 0; i < COUNT(ordering); i++)
        for (size_t j = 0; j < COUNT(tables); j++)
            assert_refuses(ordering[i], tables[j], "kiln_order_levels(\"g\", ");
}

static void a_real_order_or_two_levels_will_do(void **state) {
    (void)state;
    const char *tables[] = {"g,y\n10,1\n9,2\n-1,3\n", "g,y\n2023Q4,1\n2024Q1,2\n2024Q2,3\n",
                            "g,y\n18-24,1\n25-64,2\n65+,3\n", "g,y\nf,1\nm,2\nf,3\n"};
    for (size_t i = 0; i < COUNT(ordering); i++)
        for (size_t j = 0; j < COUNT(tables); j++) assert_traces(ordering[i], tables[j]);
}

static void dates_are_coded_in_order_of_time(void **state) {
    (void)state;
    const char *tables[] = {"g,y\n31/01/2024,1\n01/02/2024,2\n15/12/2023,3\n",
                            "g,y\n1/31/24 9:30,1\n1/31/24 10:00,2\n12/31/23 23:00,3\n",
                            "g,y\nJan 2024,1\nFeb 2024,2\nDec 2023,3\n",
                            "g,y\n2024-1-9,1\n2024-1-10,2\n2023-12-31,3\n",
                            "g,y\n2024-01-09,1\n2024-01-10,2\n2023-12-31,3\n"};
    for (size_t i = 0; i < COUNT(tables); i++) {
        assert_traces(whole_walk, tables[i]);
        assert_seen(1, 2, 0);
    }
}

MODEL(stated) {
    kiln_order_levels("g", "low", "medium", "high");
    ordinal(NULL);
}
MODEL(vouched) {
    kiln_order_levels("g");
    ordinal(NULL);
}
MODEL(stated_late) {
    kiln_levels("g");
    stated(NULL);
}
MODEL(stated_twice) { kiln_order_levels("g", "low", "high", "low"); }

static void an_order_can_be_stated(void **state) {
    (void)state;
    assert_traces(stated, "g,y\nhigh,1\nlow,2\nmedium,3\n");
    assert_seen(2, 0, 1);
    assert_traces(stated, "g,y\nhigh,1\nlow,2\nhigh,3\n");
    assert_seen(2, 0, 2);
    assert_traces(vouched, "g,y\nC,1\nA,2\nB,3\n");
    assert_seen(2, 0, 1);
    assert_refuses(stated, "g,y\nhigh,1\nLow,2\n",
                   "line 3, column 'g': the label 'Low' is not among");
    assert_refuses(stated_late, "g,y\nhigh,1\nlow,2\n", "must come before the first use of 'g'");
    assert_refuses(stated_twice, "g,y\nhigh,1\nlow,2\n", "the label 'low' twice");
}

MODEL(unordered_uses) {
    int64_t n = kiln_levels("g");
    T g = kiln_codes("g"), a = effects("a", "g", "g");
    T rest = kiln_sample("rest", kiln_iid(kiln_normal(0, 1), 2 * n));
    T cell = kiln_add(kiln_mul(g, 2), kiln_codes("h"));
    T tables[] = {a,
                  kiln_sample("zero_sum", kiln_zero_sum_normal(1, n)),
                  kiln_sample("shares", kiln_dirichlet(kiln_full(1.0, n))),
                  kiln_concatenate(kiln_vector(0), kiln_slice(rest, 0, n - 1, 0), 0),
                  kiln_where(kiln_eq(kiln_arange(n), 0), 0.0, a),
                  kiln_param("p", kiln_full(1.0 / (double)n, n), .constraint = kiln_simplex(n)),
                  kiln_sample("joint", kiln_multivariate_normal_cholesky(
                                           kiln_full(0.0, n),
                                           kiln_sample("lower", kiln_lkj_cholesky(n, 2))))};
    T mean =
        kiln_add(kiln_take(rest, cell, 0), kiln_where(kiln_eq(g, 1), 1.0, 0.0),
                 kiln_sum(kiln_where(kiln_eq(kiln_unsqueeze(g, -1), kiln_arange(n)), a, 0.0), -1));
    for (size_t i = 0; i < COUNT(tables); i++) mean = kiln_add(mean, kiln_take(tables[i], g, 0));
    observe_around(mean);
    KILN_PLATE("rows", kiln_rows()) kiln_observe("class", kiln_categorical_logits(a), g);
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("mixed",
                     kiln_mixture(kiln_categorical(kiln_vector(0.5, 0.5)),
                                  kiln_categorical_logits(a), kiln_categorical(tables[2])),
                     g, .missing = KILN_SKIP);
        kiln_factor("own", kiln_log_prob(kiln_categorical(tables[2]), g));
        kiln_deterministic("embedded", kiln_sum(kiln_embedding("e", g, n, 2), -1));
    }
    KILN_SCAN("t", kiln_rows())
        kiln_observe(
            "stepwise",
            kiln_categorical_logits(kiln_add(a, kiln_at(a, kiln_at(g, kiln_plate_index("t"))))), g);
    kiln_deterministic("contrasts", kiln_sub(kiln_slice(a, 1, n, 0), kiln_at(a, 0)));
    kiln_deterministic("cell", cell);
}

static void indexing_needs_no_order(void **state) {
    (void)state;
    assert_traces(unordered_uses, "g,h,y\noak,n,1\nelm,s,2\nfir,s,3\nash,n,4\n");
}

/* ---- Shared levels ---- */

static void play(const char *plate, bool away_first) {
    T a = kiln_add(kiln_mul(0, effects("a", plate, "home")),
                   kiln_mul(10, kiln_detach(kiln_vector(1, 2, 3))));
    T away = away_first ? kiln_take(a, kiln_codes("away"), 0) : (T){0};
    kiln_take(a, kiln_codes("home"), 0);
    kiln_deterministic("seen", away_first ? away : kiln_take(a, kiln_codes("away"), 0));
}
MODEL(league) { play("home", false); }
MODEL(league_of_teams) { play("teams", true); }
MODEL(shared_league) {
    kiln_share_levels("home", "away");
    play("teams", true);
}
MODEL(winners) { kiln_deterministic("seen", kiln_eq(kiln_codes("home"), kiln_codes("away"))); }
MODEL(shared_winners) {
    kiln_share_levels("home", "away");
    winners(NULL);
}

MODEL(chosen) {
    T a = effects("a", "home", "home");
    KILN_PLATE("rows", kiln_rows())
        kiln_observe("away", kiln_categorical_logits(a), kiln_codes("away"));
}
MODEL(one_hot) {
    T is_away = kiln_eq(kiln_unsqueeze(kiln_codes("away"), -1), kiln_arange(kiln_levels("home")));
    kiln_deterministic("seen",
                       kiln_sum(kiln_where(is_away, effects("a", "teams", "home"), 0.0), -1));
}

static void a_second_column_indexes_by_label(void **state) {
    (void)state;
    const kiln_model models[] = {league, league_of_teams, shared_league};
    for (size_t i = 0; i < COUNT(models); i++) {
        assert_traces(models[i], "home,away\na,c\nb,c\nc,b\n");
        assert_seen(30, 30, 20);
        assert_traces(models[i], "home,away\n5,10.0\n10,7\n7,7\n");
        assert_seen(30, 20, 20);
    }
}

static void labels_outside_the_first_column_need_shared_levels(void **state) {
    (void)state;
    const char *wider = "home,away\nb,a\nc,b\nc,c\n", *other = "home,away\na,b\nb,c\nc,d\n";
    assert_refuses(league, other,
                   "'home' has no label 'd'; give them one set of levels, with "
                   "kiln_share_levels(\"home\", \"away\")");
    assert_refuses(league_of_teams, other, "kiln_share_levels");
    assert_refuses(league_of_teams, "home,away\nb,a\nc,b\nd,c\nd,d\n", "kiln_share_levels");
    assert_refuses(chosen, "home,away\na,c\nb,c\nc,b\n", "kiln_share_levels");
    assert_refuses(one_hot, "home,away\na,c\nb,c\nc,b\n", "kiln_share_levels");
    assert_traces(chosen, "home,away\na,c\nb,a\nc,b\n");
    assert_traces(shared_league, wider);
    assert_seen(10, 20, 30);
    assert_refuses(winners, wider, "kiln_share_levels");
    assert_traces(shared_winners, wider);
    assert_seen(0, 0, 1);
}

/* ---- Doubtful labels ---- */

MODEL(grouped) { observe_around(kiln_take(effects("a", "g", "g"), kiln_codes("g"), 0)); }

static void labels_that_may_be_one_or_two_get_a_warning(void **state) {
    (void)state;
    const char *cases[][2] = {{"g,y\n1.1,1\n1.10,2\n", "'1.1' and '1.10', which are one number"},
                              {"g,y\nElm,1\nelm,2\n", "'Elm' and 'elm', which are two levels"},
                              {"g,y\nNew York,1\nNew  York,2\n", "which are two levels"},
                              {"g,y\nAB,1\nＡＢ,2\n", "which are two levels"},
                              {"g,y\nltd,1\nltd.,2\n", "which are two levels"},
                              {"g,y\nZoe\314\210,1\nZo\303\253,2\n", "which are two levels"},
                              {"g,y\na,1\nb,2\nTotal,3\n", "line 4 totals the rows above it"},
                              {"g,y\nZoe,1\nZo\303\253,2\n", NULL}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_traces(grouped, cases[i][0]);
        const kiln_warning *warning = trace->tracer->warnings;
        assert_true(!warning == !cases[i][1]);
        if (warning) assert_contains(warning->text, cases[i][1]);
    }
}

static void na_in_quotes_is_a_label(void **state) {
    (void)state;
    assert_traces(grouped, "g,y\n\"EU\",1\n\"NA\",2\n\"NA\",3\n");
    assert_string_equal(kiln_tracer_labels(trace->tracer, "g").labels[1], "NA");
    assert_traces(grouped, "g,y\n\"NA\",1\nZA,2\n");
    assert_refuses(grouped, "g,y\nZA,1\n\"NA\",2\nNA,3\n",
                   "line 4, column 'g': the label is missing");
    assert_refuses(grouped, "g,y\n\"1\",1\n\"NA\",2\n", "line 3, column 'g': the label is missing");
}

/* ---- Rows ---- */

MODEL(lagged) {
    T y = kiln_input("y");
    int64_t n = kiln_rows();
    KILN_PLATE("later", n - 1)
        kiln_observe("y", kiln_normal(kiln_slice(y, 0, n - 1, 0), 1), kiln_slice(y, 1, n, 0));
}
MODEL(trend) { observe_around(kiln_mul(0.5, kiln_arange(kiln_rows()))); }
MODEL(row_walk) { observe_around(kiln_sample("w", kiln_gaussian_random_walk(1, kiln_rows()))); }
MODEL(running) { observe_around(kiln_cumsum(kiln_input("x"), 0)); }
MODEL(filtered) {
    KILN_SCAN("t", kiln_rows()) kiln_observe("y", kiln_normal(0, 1), kiln_input("y"));
}
MODEL(regression) {
    T b = kiln_sample("b", kiln_normal(0, 1)), x = kiln_standardize("x", kiln_input("x"));
    T walk = kiln_sample("w", kiln_gaussian_random_walk(1, kiln_levels("x")));
    KILN_PLATE("rows", kiln_rows(), .batch = 2) {
        T mean = kiln_add(kiln_mul(b, kiln_take(x, kiln_plate_index("rows"), 0)),
                          kiln_take(walk, kiln_subsample(kiln_codes("x"), 0), 0),
                          kiln_sample("own", kiln_normal(0, 1)));
        kiln_observe("y", kiln_normal(mean, 1), kiln_subsample(kiln_input("y"), 0));
    }
}

static void a_row_of_empty_cells_is_refused_where_order_matters(void **state) {
    (void)state;
    const kiln_model models[] = {lagged, trend, row_walk, running, filtered};
    for (size_t i = 0; i < COUNT(models); i++) {
        assert_refuses(models[i], "x,y\n1,1\n,\n2,2\n3,4\n", "t.csv line 3 has only empty cells");
        assert_refuses(models[i], "x;y\n1;1\n2;2\n\n\"\";\"\"\n3;4\n",
                       "line 5 has only empty cells");
        assert_traces(models[i], "x,y\n,\n1,1\n\n2,2\n3,4\n,\n");
    }
    assert_traces(regression, "x,y\n1,1\n,\n2,2\n3,4\n");
}

int main(void) {
#define CASE(name) cmocka_unit_test_teardown(name, forget)
    const struct CMUnitTest tests[] = {
        CASE(labels_with_no_order_are_not_given_one),
        CASE(a_real_order_or_two_levels_will_do),
        CASE(dates_are_coded_in_order_of_time),
        CASE(an_order_can_be_stated),
        CASE(indexing_needs_no_order),
        CASE(a_second_column_indexes_by_label),
        CASE(labels_outside_the_first_column_need_shared_levels),
        CASE(labels_that_may_be_one_or_two_get_a_warning),
        CASE(na_in_quotes_is_a_label),
        CASE(a_row_of_empty_cells_is_refused_where_order_matters),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
