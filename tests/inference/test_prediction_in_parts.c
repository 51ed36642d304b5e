/* Over random models: predicting the training rows shuffled, or in parts, gives what predicting
 * them whole does. A model that holds a statistic that is not frozen may be refused instead, and no
 * other. KILN_TEST_GRAPHS=100:50 tries 50 models from seed 100. */
#include "tests/inference/predicting.h"

#include <gsl/gsl_randist.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 12, DRAWS = 4, MODELS = 60, DEPTH = 3 };

typedef struct recipe {
    unsigned long seed;
    bool unfrozen;  /* it may hold such statistics */
    bool has_loose; /* a result: it does */
} recipe;

/* ---- Models ---- */

typedef struct builder {
    recipe *recipe;
    gsl_rng *random;
    int names;
    char name[16];
} builder;

static int choose(builder *b, int count) {
    return (int)gsl_rng_uniform_int(b->random, (unsigned long)count);
}

static const char *fresh_name(builder *b) {
    snprintf(b->name, sizeof b->name, "v%d", b->names++);
    return b->name;
}

static kiln_tensor column(builder *b) { return kiln_input(choose(b, 2) ? "x" : "w"); }

static kiln_tensor statistic(builder *b) {
    kiln_tensor x = column(b), other = column(b);
    int64_t n = kiln_rows();
    switch (choose(b, 9)) {
    case 0: return kiln_mean(x, 0);
    case 1: return kiln_min(kiln_mul(x, other), 0);
    case 2: return kiln_at(x, 0);
    case 3: return kiln_at(x, n - 1);
    case 4:
        return kiln_mean(
            kiln_reshape(kiln_stack_of(2, (kiln_tensor[]){x, other}, choose(b, 2)), -1), 0);
    case 5: return kiln_at(kiln_cumsum(x, 0), n - 1);
    case 6: return kiln_logsumexp(kiln_concatenate(x, other, 0), 0);
    case 7: return kiln_mean(kiln_arange(n), 0);
    default: return kiln_scalar(1 / (double)n);
    }
}

static kiln_tensor feature(builder *b) {
    kiln_tensor x = column(b);
    if (choose(b, 3) == 0) return kiln_standardize(fresh_name(b), x);
    kiln_tensor centre = statistic(b);
    bool loose = b->recipe->unfrozen && choose(b, 2);
    b->recipe->has_loose |= loose;
    if (!loose) centre = kiln_frozen(fresh_name(b), centre);
    if (choose(b, 4) == 0) centre = kiln_scalar(kiln_item(centre));
    return kiln_sub(x, centre);
}

static kiln_tensor group_effect(builder *b) {
    const char *group = choose(b, 2) ? "town" : "year";
    kiln_tensor effect =
        kiln_sample(fresh_name(b), kiln_iid(kiln_normal(0, 1), kiln_levels(group)));
    if (choose(b, 2)) effect = kiln_sub(effect, kiln_mean(effect, 0));
    if (choose(b, 3) == 0) effect = kiln_cumsum(effect, 0);
    return kiln_take(effect, kiln_codes(group), 0);
}

/* A value for each row. */
static kiln_tensor formula(builder *b, int depth) {
    if (depth == 0) return choose(b, 3) ? feature(b) : group_effect(b);
    kiln_tensor left = formula(b, depth - 1), right = formula(b, choose(b, depth));
    kiln_tensor pair = kiln_stack_of(2, (kiln_tensor[]){left, right}, 1);
    switch (choose(b, 6)) {
    case 0: return kiln_add(kiln_mul(kiln_sample(fresh_name(b), kiln_normal(0, 1)), left), right);
    case 1: return kiln_mul(kiln_tanh(left), right);
    case 2: return kiln_where(kiln_gt(left, 0.123), right, left);
    case 3: return kiln_logsumexp(kiln_reshape(kiln_sin(kiln_reshape(pair, -1)), -1, 2), 1);
    case 4: return kiln_sum(kiln_linear(fresh_name(b), pair, 3), 1);
    default: return kiln_mean(kiln_batch_norm(fresh_name(b), pair), 1);
    }
}

static void random_model(void *context) {
    builder b = {.recipe = context, .random = gsl_rng_alloc(gsl_rng_mt19937)};
    gsl_rng_set(b.random, b.recipe->seed);
    kiln_tensor mean =
        kiln_add(kiln_sample("base", kiln_normal(0, 1)), formula(&b, choose(&b, DEPTH + 1)));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(kiln_deterministic("mean", mean), 1), kiln_input("y"));
    }
    gsl_rng_free(b.random);
}

/* ---- Data ---- */

typedef struct table {
    char lines[ROWS][64];
} table;

static table random_table(gsl_rng *random) {
    table made;
    for (int row = 0; row < ROWS; row++) {
        double x = gsl_ran_gaussian(random, 2), w = gsl_ran_gaussian(random, 1);
        int town = 1 + (int)gsl_rng_uniform_int(random, 4);
        snprintf(made.lines[row], sizeof made.lines[row], "%.3f,%.3f,t%d,%lu,0.5\n", x, w, town,
                 8 + gsl_rng_uniform_int(random, 3));
    }
    return made;
}

static kiln_data *rows_of(const table *all, const int *rows, int count) {
    char text[sizeof *all + 32];
    int length = snprintf(text, sizeof text, "x,w,town,year,y\n");
    for (int i = 0; i < count; i++)
        length += snprintf(text + length, sizeof text - length, "%s", all->lines[rows[i]]);
    return data_of(text);
}

/* ---- The property ---- */

typedef struct trial {
    recipe recipe;
    table all;
    const char *device;
    kiln_draws *posterior, *whole;
} trial;

static kiln_draws *predict_rows(trial *t, const int *rows, int count) {
    kiln_data *data = rows_of(&t->all, rows, count);
    kiln_draws *draws =
        kiln_predict(.model = random_model, .context = &t->recipe, .data = data,
                     .posterior = t->posterior, .draws = DRAWS, .device = t->device);
    kiln_data_destroy(data);
    return draws;
}

/* Returns whether it was refused. */
static bool check_part(trial *t, const int *rows, int count) {
    kiln_draws *part = predict_rows(t, rows, count);
    if (!part) {
        if (!t->recipe.has_loose) fail_msg("seed %lu: %s", t->recipe.seed, kiln_error());
        assert_error_contains("frozen");
        return true;
    }
    const double *own = kiln_draws_find(part, "mean")->draws;
    const double *whole = kiln_draws_find(t->whole, "mean")->draws;
    for (int draw = 0; draw < DRAWS; draw++)
        for (int i = 0; i < count; i++) {
            double got = own[draw * count + i], expected = whole[draw * ROWS + rows[i]];
            if (!(fabs(got - expected) <= 1e-4 * (1 + fabs(expected))))
                fail_msg("seed %lu: row %d is %g among %d rows, and %g among all", t->recipe.seed,
                         rows[i], got, count, expected);
        }
    kiln_draws_destroy(part);
    return false;
}

static int check_model(unsigned long seed, const char *device) {
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    gsl_rng_set(random, ~seed);
    trial t = {
        .recipe = {seed, .unfrozen = seed % 2 == 0}, .all = random_table(random), .device = device};
    int rows[ROWS];
    for (int row = 0; row < ROWS; row++) rows[row] = row;
    kiln_data *data = rows_of(&t.all, rows, ROWS);
    kiln_svi *fit = kiln_svi_create(.model = random_model, .context = &t.recipe, .data = data,
                                    .auto_guide = "normal", .rate = 0.1, .device = "reference");
    if (!fit || kiln_svi_run(fit, 2) != KILN_OK) fail_msg("seed %lu: %s", seed, kiln_error());
    t.posterior = succeeded(kiln_svi_draws(fit, DRAWS));
    t.whole = succeeded(predict_rows(&t, rows, ROWS));

    int cut = 1 + (int)gsl_rng_uniform_int(random, ROWS - 1);
    int refusals = check_part(&t, rows, cut) + check_part(&t, rows + cut, ROWS - cut);
    gsl_ran_shuffle(random, rows, ROWS, sizeof *rows);
    refusals += check_part(&t, rows, ROWS) + check_part(&t, rows, 1) + check_part(&t, rows + 1, 2);

    kiln_draws_destroy(t.whole);
    kiln_draws_destroy(t.posterior);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    gsl_rng_free(random);
    return refusals;
}

static void parts_and_shuffles_match_the_whole(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    unsigned long first = 1, count = on->device.backend == KILN_REFERENCE ? MODELS : 2;
    char *rest = getenv("KILN_TEST_GRAPHS");
    if (rest) {
        first = strtoul(rest, &rest, 10);
        count = *rest ? strtoul(rest + 1, NULL, 10) : 1;
    }
    int refusals = 0;
    for (unsigned long seed = first; seed < first + count; seed++)
        refusals += check_model(seed, on->name);
    if (count >= MODELS) assert_true(refusals > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(parts_and_shuffles_match_the_whole)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
