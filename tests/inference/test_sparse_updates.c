/* A step that touches only the rows that its keys name has the objective of one that touches all.
 */
#include "tests/inference/ratings.h"

#include "tensor/lookups.h"

#include <gsl/gsl_statistics_double.h>

static kiln_svi_options sparse_options(kiln_model model, const ratings *of, const kiln_data *data) {
    kiln_svi_options options = ratings_options(model, of, data);
    options.sparse_updates = true;
    return options;
}

/* ---- Bias ---- */

typedef struct estimates {
    kiln_tensor table, scale, loss;
} estimates;

/* A prior's sum over the table, and a likelihood by one or two columns, at a fixed point. */
static estimates loss_of(const kiln_data *data, const ratings *of, bool rivals) {
    int plate = kiln_graph_plate("rows", of->rows, of->batch);
    estimates e = {.table = kiln_variable("table", kiln_cos(kiln_arange(of->users))),
                   .scale = kiln_variable("scale", kiln_scalar(1.5))};
    kiln_tensor lead = kiln_scalar(1);
    for (int i = 0; i <= rivals; i++) {
        kiln_source keys = {files_numbers(data, i ? "rival" : "user"), KILN_F64, NULL};
        kiln_tensor all = kiln_index_array("keys", keys, (kiln_shape){1, {of->rows}}, of->users);
        all = kiln_take(kiln_label(all, 0, plate), kiln_plate_rows(plate), 0);
        lead = kiln_sub(kiln_take(kiln_mul(e.scale, e.table), all, 0), lead);
    }
    e.loss = kiln_add(kiln_total(kiln_mul(kiln_plate_weights(plate), kiln_square(lead))),
                      kiln_mul(e.scale, kiln_total(kiln_exp(e.table))));
    return e;
}

/* The difference from the dense step on the same rows has a mean of 0, for the loss and for every
 * gradient. Steps are taken a long way apart, to be independent. Sorted rows fill whole strata. */
static void loss_and_gradients_are_unbiased(void **state) {
    (void)state;
    enum { USERS = 40, DRAWS = 3000, OUTPUTS = USERS + 2, STRIDE = 101 };
    static double gaps[DRAWS][OUTPUTS];
    for (int variant = 0; variant < 3; variant++) {
        const ratings of = {
            .rows = 70, .users = USERS, .films = 2, .batch = 4, .sorted = variant == 1};
        kiln_data *data = ratings_data(&of);
        kiln_graph *graph = kiln_graph_create();
        kiln_graph_enter(graph);
        estimates e = loss_of(data, &of, variant == 2);
        kiln_tensor outputs[] = {e.loss, kiln_grad(e.loss, e.scale), kiln_grad(e.loss, e.table)};
        kiln_program_spec spec = {
            .graph = graph, .outputs = outputs, .output_count = 3, .loss = e.loss};
        memset(gaps, 0, sizeof gaps);
        for (int sparse = 0; sparse < 2; sparse++) {
            spec.lookups =
                sparse ? MUST(kiln_find_lookups(e.loss, (kiln_lookup_criteria){0})) : NULL;
            kiln_program *program = MUST(kiln_program_create(&spec));
            for (int draw = 0; draw < DRAWS; draw++) {
                double values[OUTPUTS];
                assert_ok(kiln_program_set_step(program, (int64_t)STRIDE * draw));
                assert_ok(kiln_program_run(program, 1, NULL, NULL));
                for (int i = 0; i < 3; i++)
                    assert_ok(kiln_program_read(program, outputs[i], values + i));
                for (int i = 0; i < OUTPUTS; i++) gaps[draw][i] += sparse ? values[i] : -values[i];
            }
            kiln_program_destroy(program);
        }
        assert_true(gsl_stats_sd(gaps[0], OUTPUTS, DRAWS) > 1);
        for (int i = 0; i < OUTPUTS; i++)
            assert_close(gsl_stats_mean(gaps[0] + i, OUTPUTS, DRAWS), 0,
                         1e-9 + 4 * gsl_stats_sd(gaps[0] + i, OUTPUTS, DRAWS) / sqrt(DRAWS), 0);
        kiln_graph_destroy(graph);
        kiln_data_destroy(data);
    }
}

/* ---- Steps ---- */

enum { WIDTH = 3 };

/* Words, of which each row has two, in an embedding that has no plate and no prior. */
static void embedding_model(void *context) {
    const ratings *of = context;
    kiln_tensor start = kiln_reshape(kiln_sin(kiln_arange(of->users * WIDTH)), of->users, WIDTH);
    kiln_tensor table = kiln_param("table", start);
    kiln_tensor words = kiln_stack(kiln_input("user"), kiln_input("rival"), -1);
    KILN_PLATE("rows", of->rows, .batch = of->batch) {
        kiln_tensor found = kiln_take(table, kiln_subsample(words, 0), 0);
        kiln_observe("y", kiln_normal(kiln_sum(kiln_square(kiln_sum(found, -2)), -1), 1),
                     column_at_rows("y"));
    }
}

/* Plain gradient descent leaves a row without a gradient alone anyway. */
static void an_embedding_gets_its_exact_gradient(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    const ratings of = {.rows = 900, .users = 300, .films = 2, .batch = 37};
    kiln_data *data = ratings_data(&of);
    kiln_svi_options options = ratings_options(embedding_model, &of, data);
    options.optimizer = "sgd";
    options.momentum = KILN_ZERO;
    options.rate = 1e-4;
    kiln_svi *dense = fit_for(options, "reference", 1, 20);
    options.sparse_updates = true;
    kiln_svi *sparse = fit_for(options, device, 1, 20);
    assert_int_equal(kiln_svi_facts_of(dense)->sparse_tables, 0);
    assert_int_equal(kiln_svi_facts_of(sparse)->sparse_tables, 1);
    assert_same_fit(sparse, dense, 1e-12);
    kiln_svi_destroy(dense);
    kiln_data_destroy(data);
}

static void a_step_changes_only_visited_rows(void **state) {
    (void)state;
    const ratings of = {.rows = 4000, .users = 500, .films = 2, .batch = 16};
    kiln_data *data = ratings_data(&of);
    kiln_svi *fit = fit_for(sparse_options(ratings_model, &of, data), "reference", 1, 30);
    kiln_values *before = MUST(kiln_svi_parameters(fit));
    double next = 0;
    kiln_values_destroy(MUST(kiln_svi_gradient(fit, &next)));
    assert_ok(kiln_svi_run(fit, 1));
    assert_close(kiln_svi_losses(fit)[30], next, 0, 1e-12);
    kiln_values *after = MUST(kiln_svi_parameters(fit));
    int changed = 0;
    for (int i = 0; i < of.users; i++)
        changed +=
            elements_of(before, "auto.by_user.loc")[i] != elements_of(after, "auto.by_user.loc")[i];
    assert_in_range(changed, of.batch / 2, of.batch + of.batch / 4 + 1);
    kiln_values_destroy(before);
    kiln_values_destroy(after);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* The checkpoint remembers the option. Both of the ratings' tables are sparse. */
static void workers_and_checkpoints_change_nothing(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    const ratings of = {.rows = 1000, .users = 400, .films = 150, .batch = 50};
    kiln_data *data = ratings_data(&of);
    assert_shards_and_resumes(sparse_options(ratings_model, &of, data), device);
    kiln_svi *oracle = fit_for(sparse_options(rivals_model, &of, data), "reference", 1, 20);
    assert_int_equal(kiln_svi_facts_of(oracle)->sparse_tables, 1);
    assert_same_fit(fit_for(sparse_options(rivals_model, &of, data), device, 1, 20), oracle, 1e-10);
    kiln_svi_destroy(oracle);
    kiln_data_destroy(data);
}

/* ---- Choosing ---- */

/* An estimate of the mean would bias the rows' likelihood. */
static void centred_model(void *context) {
    const ratings *of = context;
    kiln_tensor effects = user_effects(of);
    KILN_PLATE("rows", of->rows, .batch = of->batch) {
        kiln_tensor mean = kiln_sub(looked_up(effects, "user"), kiln_mean(effects, 0));
        kiln_observe("y", kiln_normal(mean, 1), column_at_rows("y"));
    }
}

static void walk_model(void *context) {
    const ratings *of = context;
    kiln_tensor walk = kiln_cumsum(user_effects(of), 0);
    KILN_PLATE("rows", of->rows, .batch = of->batch) {
        kiln_observe("y", kiln_normal(looked_up(walk, "user"), 1), column_at_rows("y"));
    }
}

/* Only its longer side can be visited. */
static void grid_model(void *context) {
    const ratings *of = context;
    kiln_tensor grid = kiln_param("grid", kiln_full(0, of->users, of->films));
    KILN_PLATE("rows", of->rows, .batch = of->batch) {
        kiln_tensor film = kiln_subsample(kiln_index("film", .size = of->films), 0);
        kiln_observe("y", kiln_normal(kiln_pick(looked_up(grid, "user"), film), 1),
                     column_at_rows("y"));
    }
}

static int sparse_tables(kiln_svi_options options, bool warns) {
    kiln_description *description = MUST(kiln_describe_with(&options));
    int count = description->facts->sparse_tables;
    assert_int_equal(strstr(description->text, "sparse updates") != NULL, count > 0);
    assert_int_equal(description->warnings[0] != NULL, warns);
    kiln_description_destroy(description);
    return count;
}

static void only_tables_that_allow_it_and_pay(void **state) {
    (void)state;
    const ratings large = {.rows = 3000, .users = 20000, .films = 150, .batch = 50},
                  whole = {.rows = 3000, .users = 20000, .films = 150};
    kiln_data *data = ratings_data(&large);
    kiln_svi_options options = ratings_options(ratings_model, &large, data);
    assert_int_equal(sparse_tables(options, false), 0);
    options.rate = 0;
    options.auto_guide = NULL;
    assert_int_equal(sparse_tables(options, false), 1);
    options.sparse_updates = KILN_NEVER;
    assert_int_equal(sparse_tables(options, false), 0);
    assert_int_equal(sparse_tables(sparse_options(ratings_model, &large, data), false), 2);
    assert_int_equal(sparse_tables(sparse_options(grid_model, &large, data), false), 1);
    assert_int_equal(sparse_tables(sparse_options(ratings_model, &whole, data), true), 0);
    assert_int_equal(sparse_tables(sparse_options(centred_model, &large, data), true), 0);
    assert_int_equal(sparse_tables(sparse_options(walk_model, &large, data), true), 0);
    kiln_data_destroy(data);
}

/* ---- The answer ---- */

static void known_scales_model(void *context) {
    const ratings *of = context;
    kiln_tensor effects = {0};
    KILN_PLATE("users", of->users) {
        effects = kiln_sample("by_user", kiln_normal(0.5, 1));
    }
    KILN_PLATE("rows", of->rows, .batch = of->batch) {
        kiln_observe("y", kiln_normal(looked_up(effects, "user"), 0.7), column_at_rows("y"));
    }
}

/* Each user's posterior is normal. It is the prior for those with no rating, and rests on a hundred
 * for the first. The stopping rule allows errors of a tenth of a standard deviation. */
static void reaches_the_exact_posterior(void **state) {
    enum { USERS = 600 };
    const char *device = kiln_test_device_of(state)->name;
    const ratings of = {.rows = 2400, .users = USERS, .films = 2, .batch = 40};
    kiln_data *data = ratings_data(&of);
    double counts[USERS] = {0}, sums[USERS] = {0}, shifts = 0, stretches = 0;
    for (int i = 0; i < of.rows; i++) {
        counts[(int)files_numbers(data, "user")[i]]++;
        sums[(int)files_numbers(data, "user")[i]] += files_numbers(data, "y")[i];
    }
    kiln_svi_options options = sparse_options(known_scales_model, &of, data);
    options.rate = 0;
    options.precision = 32;
    options.plain_start = true;
    kiln_svi *fit = fit_for(options, device, 1, 0);
    assert_ok(kiln_svi_converge(fit));
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    for (int i = 0; i < USERS; i++) {
        double precision = 1 + counts[i] / 0.49, mean = (0.5 + sums[i] / 0.49) / precision;
        double shift = (elements_of(found, "auto.by_user.loc")[i] - mean) * sqrt(precision);
        double stretch = log(elements_of(found, "auto.by_user.scale")[i] * sqrt(precision));
        assert_true(fabs(shift) < 0.4 && fabs(stretch) < 0.2);
        shifts += shift * shift / USERS;
        stretches += stretch * stretch / USERS;
    }
    assert_true(sqrt(shifts) < 0.1 && sqrt(stretches) < 0.05);
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loss_and_gradients_are_unbiased),
        KILN_TEST_ON_EACH_DEVICE(an_embedding_gets_its_exact_gradient),
        cmocka_unit_test(a_step_changes_only_visited_rows),
        KILN_TEST_ON_EACH_DEVICE(workers_and_checkpoints_change_nothing),
        cmocka_unit_test(only_tables_that_allow_it_and_pay),
        KILN_TEST_ON_COMPILED_DEVICES(reaches_the_exact_posterior)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
