/* The public density: its values, its maps, a user's chains, and workers and processes. */
#include "tests/inference/fitting.h"

#include "parallel/team/team.h"
#include "tests/support/launch.h"

#include <kiln/kiln.h>
#include <stdio.h>

/* ---- Without data ---- */

static void counted(void *context) {
    (void)context;
    kiln_tensor rate = kiln_sample("rate", kiln_gamma(2, 1));
    kiln_observe("count", kiln_poisson(rate), 3);
}

static void it_has_the_jacobian_and_the_constants(void **state) {
    kiln_density *d =
        MUST(kiln_density_create(.model = counted, .device = kiln_test_device_of(state)->name));
    assert_int_equal(kiln_density_dimension(d), 1);
    double u = 0.3, log_prob = 0, gradient = 0;
    assert_ok(kiln_density_gradient(d, &u, &log_prob, &gradient));
    assert_close(log_prob, 5 * u - 2 * exp(u) - log(6), 1e-13, 0);
    assert_close(gradient, 5 - 2 * exp(u), 1e-13, 0);
    u = 1000;
    assert_ok(kiln_density_gradient(d, &u, &log_prob, NULL));
    assert_false(isfinite(log_prob));
    assert_int_equal(kiln_density_check(d, &u), KILN_FAILED);
    u = 0;
    assert_ok(kiln_density_gradient(d, &u, NULL, &gradient));
    assert_close(gradient, 3, 1e-13, 0);
    kiln_density_destroy(d);
}

/* ---- Groups, rows, a simplex, an angle and a discrete latent ---- */

enum { ROWS = 13, SIZE = 2 + 3 + 1 + 2 + ROWS };

static void varied(void *context) {
    (void)context;
    kiln_tensor angle = kiln_sample("angle", kiln_uniform(-M_PI, M_PI));
    kiln_tensor scale = kiln_sample("scale", kiln_half_normal(1));
    kiln_tensor shares = kiln_sample("shares", kiln_dirichlet(kiln_vector(1, 2, 3)));
    kiln_tensor group = kiln_codes("group"), effect = {0};
    KILN_PLATE("group", 3) effect = kiln_sample("effect", kiln_normal(kiln_sin(angle), scale));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor z = kiln_sample("z", kiln_normal(kiln_take(effect, group, 0), 1));
        kiln_tensor kind = kiln_sample("kind", kiln_categorical(shares));
        kiln_deterministic("twice", kiln_mul(2, z));
        kiln_observe("y", kiln_normal(kiln_add(z, kind), scale), kiln_input("y"));
    }
}

static kiln_data *varied_data(void) {
    static const char *const names[] = {"ash", "elm", "oak"};
    const char *groups[ROWS];
    double y[ROWS];
    for (int i = 0; i < ROWS; i++) groups[i] = names[i % 5 % 3], y[i] = cos(i);
    kiln_data *data = with_column(NULL, "y", y, ROWS);
    assert_ok(kiln_data_add_text(data, "group", groups, ROWS));
    return data;
}

/* The angle's point is on the unit circle, where kiln_density_unconstrain puts it. */
static void some_position(double *u, int number) {
    for (int i = 0; i < SIZE; i++) u[i] = sin(3 * i + number);
    u[0] = cos(1 + number) - 1;
    u[1] = sin(1 + number);
}

static void the_gradient_matches_finite_differences(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_data *data = varied_data();
    kiln_density *d = MUST(kiln_density_create(.model = varied, .data = data, .device = on->name));
    assert_int_equal(kiln_density_dimension(d), SIZE);
    double u[SIZE], gradient[SIZE], above = 0, below = 0;
    some_position(u, 0);
    assert_ok(kiln_density_gradient(d, u, NULL, gradient));
    for (int i = 0; i < SIZE; i++) {
        some_position(u, 0);
        u[i] += 1e-5;
        assert_ok(kiln_density_gradient(d, u, &above, NULL));
        u[i] -= 2e-5;
        assert_ok(kiln_density_gradient(d, u, &below, NULL));
        assert_close(gradient[i], (above - below) / 2e-5, 1e-6, 1e-6);
    }
    kiln_density_destroy(d);
    kiln_data_destroy(data);
}

static void values_make_a_round_trip_and_coordinates_have_names(void **state) {
    (void)state;
    kiln_data *data = varied_data(), *values = MUST(kiln_data_create());
    kiln_density *d =
        MUST(kiln_density_create(.model = varied, .data = data, .device = "reference"));
    double u[SIZE], back[SIZE];
    some_position(u, 1);
    kiln_values *sites = MUST(kiln_density_constrain(d, u));
    assert_close(*elements_of(sites, "angle"), 2, 1e-12, 0);
    assert_close(*elements_of(sites, "scale"), exp(u[5]), 1e-12, 0);
    assert_close(elements_of(sites, "twice")[ROWS - 1], 2 * u[SIZE - 1], 1e-12, 0);
    for (int i = 0; i < kiln_values_count(sites); i++) {
        const kiln_value *v = kiln_values_at(sites, i);
        assert_ok(kiln_data_add_of(values, v->name, KILN_F64, v->elements, v->rank, v->sizes));
    }
    assert_ok(kiln_density_unconstrain(d, values, back));
    for (int i = 0; i < SIZE; i++) assert_close(back[i], u[i], 1e-12, 0);
    const char *const names[SIZE + 1] = {[1] = "angle[1]",  [3] = "effect[elm]", [5] = "scale",
                                         [7] = "shares[1]", [8] = "z[0]",        [SIZE] = ""};
    for (int i = 0; i <= SIZE; i++) {
        char name[32];
        if (!names[i]) continue;
        assert_int_equal(kiln_density_name(d, i, name, sizeof name), strlen(names[i]));
        assert_string_equal(name, names[i]);
    }
    kiln_values_destroy(sites);
    kiln_density_destroy(d);
    kiln_data_destroy(values);
    kiln_data_destroy(data);
}

/* ---- Workers and processes ---- */

typedef struct outcome {
    double log_prob, gradient[SIZE], kinds[ROWS], drawn[6 * ROWS], lp[6];
} outcome;

static outcome outcome_on(const char *device, int workers) {
    kiln_data *data = varied_data();
    kiln_density *d = MUST(
        kiln_density_create(.model = varied, .data = data, .device = device, .workers = workers));
    assert_null(kiln_density_warning(d, 0)); /* as that it uses only one */
    double u[6 * SIZE];
    for (int i = 0; i < 6; i++) some_position(u + i * SIZE, i);
    outcome got;
    kiln_values *sites = MUST(kiln_density_constrain(d, u));
    kiln_draws *draws = MUST(kiln_density_draws(d, u, 2, 3));
    assert_ok(kiln_density_gradient(d, u, &got.log_prob, got.gradient));
    memcpy(got.kinds, elements_of(sites, "kind"), sizeof got.kinds);
    memcpy(got.drawn, kiln_draws_find(draws, "twice")->draws, sizeof got.drawn);
    memcpy(got.lp, kiln_draws_find(kiln_draws_sampler(draws), "lp__")->draws, sizeof got.lp);
    for (int i = 0; i < 6 * ROWS; i++)
        assert_close(got.drawn[i], 2 * u[i / ROWS * SIZE + SIZE - ROWS + i % ROWS], 1e-12, 0);
    assert_close(got.lp[0], got.log_prob, 0, 0);
    u[0] += kiln_process_rank();
    if (kiln_process_count() > 1) {
        assert_int_equal(kiln_density_gradient(d, u, NULL, NULL), KILN_FAILED);
        assert_error_contains("different positions");
    }
    kiln_values_destroy(sites);
    kiln_draws_destroy(draws);
    kiln_density_destroy(d);
    kiln_data_destroy(data);
    return got;
}

static void assert_same(const outcome *got, const outcome *want) {
    assert_close(got->log_prob, want->log_prob, 0, 1e-11);
    for (int i = 0; i < SIZE; i++) assert_close(got->gradient[i], want->gradient[i], 1e-10, 0);
    for (int i = 0; i < ROWS; i++) assert_close(got->kinds[i], want->kinds[i], 0, 0);
    for (int i = 0; i < 6; i++) assert_close(got->lp[i], want->lp[i], 0, 1e-11);
}

static void workers_match_one(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    outcome want = outcome_on("reference", 1), got = outcome_on(device, 3);
    assert_same(&got, &want);
}

static void processes_match_one(void **state) {
    (void)state;
    if (!launch_available()) skip();
    outcome want = outcome_on("reference", 1);
    char *folder = kiln_temp_dir_create(), setting[4096];
    snprintf(setting, sizeof setting, "KILN_TEST_OUTCOME=%s/outcome", folder);
    FILE *file = fopen(strchr(setting, '=') + 1, "wb");
    assert_true(file && fwrite(&want, sizeof want, 1, file) == 1);
    assert_int_equal(fclose(file), 0);
    static launch_result result;
    launch_self(2, "reference", (const char *const[]){setting, NULL}, &result);
    if (result.status != 0) fail_msg("%s", result.output);
    assert_non_null(strstr(result.output, "1 agrees"));
    kiln_temp_dir_destroy(folder);
}

static int play(const char *device) {
    outcome want, got = outcome_on(device, 2);
    const char *path = getenv("KILN_TEST_OUTCOME");
    FILE *file = path ? fopen(path, "rb") : NULL;
    assert_true(file && fread(&want, sizeof want, 1, file) == 1);
    fclose(file);
    assert_same(&got, &want);
    printf("process %d agrees\n", kiln_process_rank());
    return 0;
}

/* ---- A user's chains ---- */

static void shifted(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 1)), shift = kiln_param("shift", 0.0);
    KILN_PLATE("rows", kiln_rows())
        kiln_observe("y", kiln_normal(kiln_add(m, shift), 1), kiln_input("y"));
}

static void chains_are_diagnosed_and_predicted_from(void **state) {
    (void)state;
    enum { DRAWS = 1000 };
    kiln_data *data = with_column(NULL, "y", (const double[]){11, 12, 13}, 3);
    kiln_data *held = with_number(NULL, "shift", 10);
    kiln_density *d = MUST(kiln_density_create(.model = shifted, .data = data, .parameters = held,
                                               .device = "reference"));
    double u[DRAWS], gradient = 1;
    assert_ok(kiln_density_gradient(d, (const double[]){1.5}, NULL, &gradient));
    assert_close(gradient, 0, 1e-12, 0);
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int i = 0; i < DRAWS; i++) u[i] = 1.5 + gsl_ran_gaussian(random, 0.5);
    gsl_rng_free(random);
    kiln_draws *draws = MUST(kiln_density_draws(d, u, 2, DRAWS / 2));
    assert_null(kiln_draws_warning(draws, 0));
    assert_int_equal(kiln_draws_chain_count(draws), 2);
    kiln_draws *predicted = MUST(
        kiln_predict(.model = shifted, .data = data, .posterior = draws, .device = "reference"));
    assert_close(summary_of(predicted, "y", 0).mean, 11.5, 4 * sqrt(1.25 / DRAWS), 0);
    for (int i = 0; i < DRAWS / 2; i++) u[i] += 3;
    kiln_draws *apart = MUST(kiln_density_draws(d, u, 2, DRAWS / 2));
    assert_non_null(strstr(MUST(kiln_draws_warning(apart, 0)), "R-hat"));
    kiln_draws_destroy(apart);
    kiln_draws_destroy(predicted);
    kiln_draws_destroy(draws);
    kiln_density_destroy(d);
    kiln_data_destroy(held);
    kiln_data_destroy(data);
}

/* ---- Bad input ---- */

static void bounded(void *context) {
    (void)context;
    kiln_observe("y", kiln_uniform(0, kiln_sample("top", kiln_gamma(2, 1))), 3);
}

#define assert_refused(failed, fragment) (assert_true(failed), assert_error_contains(fragment))

static void bad_input_is_refused(void **state) {
    (void)state;
    kiln_data *low = with_number(NULL, "top", 2), *negative = with_number(NULL, "top", -1);
    double u[] = {0, NAN};
    assert_null(kiln_density_create(.device = "reference"));
    assert_int_equal(kiln_density_gradient(NULL, u, NULL, NULL), KILN_FAILED);
    assert_error_contains("there is no model");
    assert_refused(!kiln_density_create(.model = bounded, .precision = 16), "32 or 64");
    assert_refused(!kiln_density_create(.model = bounded, .device = "tpu"), "tpu");
    assert_refused(!kiln_density_create(.model = bounded, .parameters = low, .device = "reference"),
                   "'top', which is no kiln_param");
    kiln_density *d = MUST(kiln_density_create(.model = bounded, .device = "reference"));
    assert_refused(kiln_density_gradient(d, NULL, NULL, NULL) == KILN_FAILED, "no position");
    assert_refused(kiln_density_unconstrain(d, NULL, u) == KILN_FAILED, "latent site 'top'");
    assert_refused(kiln_density_unconstrain(d, negative, u) == KILN_FAILED, "'top' must be");
    assert_refused(kiln_density_unconstrain(d, low, u) == KILN_FAILED, "the data allow");
    assert_refused(!kiln_density_draws(d, u, 0, 1), "must be positive");
    assert_refused(!kiln_density_draws(d, u, 2, INT64_MAX), "at most");
    assert_refused(!kiln_density_draws(d, u, 2, 1), "draw 1 of chain 2");
    assert_error_contains("coordinate top");
    assert_ok(kiln_density_check(d, u));
    kiln_density_destroy(d);
    kiln_data_destroy(low);
    kiln_data_destroy(negative);
}

int main(void) {
    if (launch_role()) return play(launch_role());
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(it_has_the_jacobian_and_the_constants),
        KILN_TEST_ON_EACH_DEVICE(the_gradient_matches_finite_differences),
        cmocka_unit_test(values_make_a_round_trip_and_coordinates_have_names),
        KILN_TEST_ON_EACH_DEVICE(workers_match_one),
        cmocka_unit_test(processes_match_one),
        cmocka_unit_test(chains_are_diagnosed_and_predicted_from),
        cmocka_unit_test(bad_input_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
