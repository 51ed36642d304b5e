/* What the report shows, that it stays small, and that its predictive check has the right law. */
#include "inference/predict/record_fit.h"
#include "output/output.h"
#include "output/replicates.h"
#include "tests/support/files.h"

#include <kiln/kiln.h>
#include <stdlib.h>

enum { ROWS = 200000, GROUPS = 50 };

static void groups(void *context) {
    (void)context;
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 50)), level = {0};
    KILN_PLATE("g", kiln_levels("g")) {
        level = kiln_sample("level", kiln_normal(mu, 50));
    }
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor mean =
            kiln_add(kiln_take(level, kiln_codes("g"), 0), kiln_sum(kiln_columns("a", "b"), -1));
        kiln_observe("y", kiln_normal(mean, 0.5), kiln_input("y"), .missing = KILN_SKIP);
    }
}

static kiln_data *small_table(void) {
    return files_read_data("small.csv", "g,a,b,y\nelm,0,0,1\noak,0,1,2\nelm,1,0,NA\noak,0,0,3\n");
}

static void assert_shows(const char *path, const char *const *fragments) {
    const char *page = files_read(path);
    for (; *fragments; fragments++) assert_contains(page, *fragments);
    static const char *const absent[] = {"<script", "http:", "https:", "src=", "href=", "nan"};
    for (size_t i = 0; i < sizeof absent / sizeof *absent; i++)
        assert_null(strstr(page, absent[i]));
    assert_true(strlen(page) < 250000);
}
#define SHOWS(path, ...) assert_shows(path, (const char *const[]){__VA_ARGS__, NULL})

static void every_kind_of_run_has_its_sections(void **state) {
    (void)state;
    kiln_data *data = small_table();
#define RUN .model = groups, .data = data, .device = "reference", .seed = 77
    kiln_svi *fit = kiln_svi_create(RUN, .rate = 0.1);
    assert_ok(kiln_svi_run(fit, 50));
    kiln_draws *draws = kiln_svi_draws(fit, 100);
    const char *warnings[] = {"beware", NULL};
    assert_ok(kiln_output_write("fit", .draws = draws, .fit = fit, .command = "./groups svi",
                                .warnings = warnings));
    SHOWS("fit/report.html", "<li>beware", "<h2>Marginals", ">oak<",
          "replicates of 3 of its 4 values", "The second half", "g × 2", "rows × 4",
          "<pre>./groups svi", "seed</th><td>77");
    assert_ok(kiln_report_write("bare.html", .draws = draws));
    SHOWS("bare.html", "There is no check: the report was given no .model", ">oak<");

    kiln_data *fresh = files_read_data("new.csv", "g,a,b\nash,0,0\n");
    for (int i = 0; i < 2; i++) {
        kiln_draws *predicted =
            kiln_predict(.model = groups, .data = i ? fresh : data, .device = "reference",
                         .posterior = draws, .draws = 30);
        assert_ok(kiln_report_write("new.html", .draws = predicted, .model = groups,
                                    .data = i ? fresh : data));
        SHOWS("new.html", i ? "new.csv has no column &#39;y&#39;" : "30 replicates",
              i ? "g × 3" : "g × 2");
        kiln_draws_destroy(predicted);
    }

    kiln_nuts *sampler =
        kiln_nuts_create(RUN, .chains = 2, .warmup = 30, .draws = 30, .max_depth = 4);
    assert_int_not_equal(kiln_nuts_run(sampler), KILN_FAILED);
    kiln_draws *chains = kiln_nuts_draws(sampler);
    assert_ok(kiln_report_write("chains.html", .draws = chains, .sampler = sampler));
    SHOWS("chains.html", "trace c1", "ranks c1", "R-hat", "lp__", "E-BFMI", "replicates of 3",
          "<li>the bulk ESS");
    kiln_draws_destroy(chains);
    kiln_nuts_destroy(sampler);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(fresh);
    kiln_data_destroy(data);
}

/* The levels are set to their true values, so each replicate is its observation plus noise. */
static void a_sample_of_many_rows_is_replicated_cheaply(void **state) {
    (void)state;
    static double g[ROWS], a[ROWS], y[ROWS];
    static float b[ROWS];
    for (int i = 0; i < ROWS; i++)
        y[i] = 10 * (g[i] = i * 7 % GROUPS) + (a[i] = i) + (b[i] = (float)(i % 11));
    kiln_data *data = kiln_data_create();
    kiln_data_borrow(data, "g", KILN_F64, g, ROWS);
    kiln_data_borrow(data, "a", KILN_F64, a, ROWS);
    kiln_data_borrow(data, "b", KILN_F32, b, ROWS);
    kiln_data_borrow(data, "y", KILN_F64, y, ROWS);
    kiln_draws *draws = kiln_draws_create();
    double *levels = kiln_draws_add(draws, "level", (kiln_shape){1, {GROUPS}}, 100)->draws;
    for (int i = 0; i < 100 * GROUPS; i++) levels[i] = 10 * (i % GROUPS);
    kiln_draws_add(draws, "mu", (kiln_shape){0}, 100);
    kiln_run_options options = {
        .model = groups, .data = data, .device = "reference", .precision = 32};
    assert_non_null(draws->training = kiln_training_record(&options, NULL, NULL));

    kiln_trace *trace = kiln_trace_create(.model = groups, .data = data);
    kiln_subject subject = {.given = {.draws = draws, .model = groups, .data = data},
                            .trace = trace};
    kiln_graph *outer = kiln_graph_enter(trace->tracer->graph);
    kiln_replicates r, none;
    double budget = 1e9, little = 50;
    assert_ok(kiln_replicates_make(&subject.given, trace->tracer, kiln_trace_find(trace, "y"),
                                   &budget, &r));
    assert_int_equal(kiln_replicates_make(&subject.given, trace->tracer,
                                          kiln_trace_find(trace, "y"), &little, &none),
                     KILN_FAILED);
    assert_error_contains("it would take too long");
    kiln_graph_enter(outer);
    assert_true(r.sampled && r.size == KILN_MOST_COMPARED && r.observed[r.size - 1] > 0.99 * ROWS);
    assert_true(1e9 - budget < 5.0 * ROWS); /* one pass over the rows would take more */
    double sum = 0, squares = 0, count = (double)r.count * r.size;
    for (int row = 0; row < r.count; row++)
        for (int i = 0; i < r.size; i++) {
            double noise = kiln_replicate(&r, row)[i] - r.observed[i];
            sum += noise;
            squares += noise * noise;
        }
    assert_close(sum / count, 0, 4 * 0.5 / sqrt(count), 0);
    assert_close(sqrt(squares / count), 0.5, 0, 4 / sqrt(2 * count));
    assert_true(kiln_replicate(&r, 0)[0] != kiln_replicate(&r, 1)[0]);
    free(r.observed);
    kiln_trace_destroy(trace);
    kiln_draws_destroy(draws);
    kiln_data_destroy(data);
}

static void walk(void *context) {
    (void)context;
    kiln_tensor y = kiln_input("y"), state = kiln_sample("start", kiln_normal(0, 1));
    KILN_SCAN("time", kiln_rows(), &state) {
        kiln_tensor step = kiln_plate_index("time");
        state = kiln_sample("state", kiln_normal(state, 1));
        KILN_MASK(kiln_lt(0, step)) {
            kiln_observe("y", kiln_normal(state, 1), kiln_take(y, step, 0), .missing = KILN_SKIP);
        }
    }
}

static void a_series_is_checked_where_it_is_observed(void **state) {
    (void)state;
    kiln_data *data = small_table();
    kiln_svi *fit =
        kiln_svi_create(.model = walk, .data = data, .device = "reference", .rate = 0.1);
    kiln_draws *draws = kiln_svi_draws(fit, 20);
    assert_ok(kiln_report_write("walk.html", .draws = draws, .fit = fit));
    SHOWS("walk.html", "replicates of 2 of its 4 values", ">2.5</td>", "time → 4");
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

static void crowded(void *context) {
    (void)context;
    kiln_tensor top = kiln_sample("top", kiln_normal(0, 1)), row = {0}, column = {0};
    kiln_deterministic("endless", kiln_div(top, 0.0));
    KILN_PLATE("rows", 3, .dim = -2) {
        row = kiln_sample("row", kiln_normal(top, 1));
    }
    KILN_PLATE("columns", 4, .dim = -1) {
        column = kiln_sample("column", kiln_normal(top, 1));
    }
    KILN_PLATE("rows", 3, .dim = -2) {
        KILN_PLATE("columns", 4, .dim = -1) {
            kiln_sample("cell", kiln_normal(kiln_add(row, column), 1));
        }
    }
    KILN_PLATE("many", 100000) {
        kiln_sample("z", kiln_normal(top, 1));
    }
    for (int i = 0; i < 200; i++) {
        char name[16];
        snprintf(name, sizeof name, "%c%c%d", 'a' + i % 20, 'a' + i % 3, i);
        kiln_sample(name, kiln_normal(top, 1));
    }
}

static bool overlap(kiln_box a, kiln_box b) {
    return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

static void a_crowded_model_stays_small_and_well_drawn(void **state) {
    (void)state;
    kiln_draws *draws = kiln_predict(.model = crowded, .device = "reference", .draws = 2);
    assert_ok(kiln_report_write("crowded.html", .draws = draws, .model = crowded));
    kiln_draws_destroy(draws);
    const char *page = files_read("crowded.html");
    assert_true(strlen(page) < 150000);
    assert_contains(page, "100,000 elements");
    assert_contains(page, "more sites are left out");
    assert_contains(page, "There is no check: the model has no kiln_observe");

    kiln_trace *trace = kiln_trace_create(.model = crowded);
    kiln_graph *outer = kiln_graph_enter(trace->tracer->graph);
    kiln_site_graph sites = kiln_site_graph_of(trace);
    kiln_graph_enter(outer);
    kiln_diagram diagram, *d = &diagram;
    assert_ok(kiln_diagram_of(&sites, d));
    assert_int_equal(d->plate_count, 3);
    assert_int_equal(d->nodes[4].parents, 1 << 2 | 1 << 3); /* the cell's row and column */
    for (int i = 0; i < d->node_count; i++) {
        const kiln_diagram_node *node = &d->nodes[i];
        for (int j = 0; j < i; j++)
            assert_false(overlap(kiln_node_box(node), kiln_node_box(&d->nodes[j])));
        int around = 0;
        for (int p = 0; p < d->plate_count; p++)
            around += overlap(kiln_node_box(node), d->plates[p].box);
        assert_int_equal(around, node->site->plate_count);
    }
    kiln_trace_destroy(trace);
}

int main(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_run_has_its_sections),
        cmocka_unit_test(a_sample_of_many_rows_is_replicated_cheaply),
        cmocka_unit_test(a_series_is_checked_where_it_is_observed),
        cmocka_unit_test(a_crowded_model_stays_small_and_well_drawn)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
