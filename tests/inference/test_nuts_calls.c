/* The sampler's interface: its refusals, starts, cancelling, streaming and huge sites. */
#include "inference/nuts/sampler.h"
#include "tests/inference/sampling.h"
#include "tests/support/files.h"

#include <sys/stat.h>

static kiln_data *five;

#define ON_FIVE(...) kiln_nuts_create(.data = five, .device = "reference", __VA_ARGS__)
#define assert_refused(fragment, ...)                                                              \
    do {                                                                                           \
        assert_null(ON_FIVE(__VA_ARGS__));                                                         \
        assert_error_contains(fragment);                                                           \
    } while (0)

static void refuses_bad_options(void **state) {
    (void)state;
    assert_refused("there is no model", .chains = 1);
    assert_refused("the number of chains is -2", .model = mean_model, .chains = -2);
    assert_refused("the length of the warm-up is -2", .model = mean_model, .warmup = -2);
    assert_refused("the number of draws is", .model = mean_model, .draws = INT64_MAX);
    assert_refused("tree depth is 21", .model = mean_model, .max_depth = 21);
    assert_refused("target acceptance is 1,", .model = mean_model, .target_accept = 1);
    assert_refused("target acceptance is nan", .model = mean_model, .target_accept = NAN);
    assert_refused("no metric 'unit'", .model = mean_model, .metric = "unit");
    assert_refused("both workers and threads", .model = mean_model, .workers = 2, .threads = 2);
    assert_int_equal(kiln_nuts_run(NULL), KILN_FAILED);
    assert_null(kiln_nuts_draws(NULL));
    kiln_nuts_destroy(NULL);
}

typedef enum flaw { NO_LATENT, COUNTS, UNUSED, IMPOSSIBLE, CUSP, WIDE } flaw;

static void flawed(void *context) {
    switch (*(const flaw *)context) {
    case NO_LATENT: kiln_observe("y", kiln_normal(0, 1), kiln_scalar(1)); break;
    case COUNTS: kiln_sample("n", kiln_poisson(3)); break;
    case UNUSED: kiln_sample("free", kiln_flat(kiln_real())); break;
    case IMPOSSIBLE:
        kiln_observe("y", kiln_uniform(0, kiln_sample("top", kiln_uniform(0, 1))), kiln_scalar(2));
        break;
    case CUSP:
        kiln_factor("root", kiln_sqrt(kiln_sample("x", kiln_normal(0, 1), .init = 0.0)));
        break;
    case WIDE: kiln_sample("z", kiln_iid(kiln_normal(0, 1), 70000)); break;
    }
}

static void assert_cannot_start(flaw which, const char *what, const char *why) {
    kiln_nuts *sampler = MUST(ON_FIVE(.model = flawed, .context = &which));
    assert_int_equal(kiln_nuts_run(sampler), KILN_FAILED);
    assert_error_contains(what);
    assert_error_contains(why);
    assert_int_equal(kiln_nuts_run(sampler), KILN_FAILED);
    assert_null(kiln_nuts_draws(sampler));
    kiln_nuts_destroy(sampler);
}

static void refuses_models_that_have_no_posterior(void **state) {
    (void)state;
    assert_refused("nothing to sample", .model = flawed, .context = &(flaw){NO_LATENT});
    assert_refused("site 'n'", .model = flawed, .context = &(flaw){COUNTS});
    assert_refused("at most 2000 dimensions", .model = flawed, .context = &(flaw){WIDE},
                   .metric = "dense", .draws = 1);
    assert_cannot_start(IMPOSSIBLE, "any of 100 random points", "site 'y'");
    assert_cannot_start(CUSP, "cannot start at the given values", "gradient for site 'x'");
}

static void an_improper_posterior_does_not_converge(void **state) {
    (void)state;
    flaw which = UNUSED;
    kiln_nuts *sampler = MUST(
        ON_FIVE(.model = flawed, .context = &which, .warmup = 300, .draws = 200, .max_depth = 4));
    assert_int_equal(kiln_nuts_run(sampler), KILN_NOT_CONVERGED);
    kiln_nuts_destroy(sampler);
}

static void with_parameter(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_log_normal(0, 1));
    kiln_tensor shift = kiln_deterministic("held", kiln_param("shift", 0.5));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(kiln_add(m, shift), 0.01), kiln_input("y"));
    }
}

/* One short step, so the draw is next to the start. */
#define FIRST_DRAWS(...)                                                                           \
    ON_FIVE(.model = with_parameter, .warmup = KILN_ZERO, .draws = 1, .max_depth = 1, __VA_ARGS__)

static void starts_where_it_is_told(void **state) {
    (void)state;
    kiln_nuts *sampler = MUST(FIRST_DRAWS(.seed = 1));
    assert_contains(MUST(kiln_nuts_warning(sampler, 0)), "'shift' has no prior");
    kiln_nuts_destroy(sampler);

    kiln_data *init = with_number(with_number(NULL, "m", 40), "shift", -37);
    kiln_draws *draws = finish(FIRST_DRAWS(.init = init));
    for (int c = 0; c < 4; c++) assert_close(draws_of(draws, "m")[c], 40, 0.1, 0);
    assert_close(draws_of(draws, "held")[0], -37, 0, 0);
    kiln_draws_destroy(draws);
    assert_refused("starting value for 'other'", .model = with_parameter,
                   .init = with_number(init, "other", 1));
    kiln_data_destroy(init);
    init = with_number(NULL, "m", -1);
    assert_refused("starting value of 'm' must be", .model = with_parameter, .init = init);
    kiln_data_destroy(init);
}

static void starts_from_a_fit(void **state) {
    (void)state;
    kiln_data *init = with_number(with_number(NULL, "m", 40), "shift", -37);
    kiln_svi *fit = MUST(kiln_svi_create(.model = with_parameter, .plain_start = true, .data = five,
                                         .device = "reference", .init = init));
    kiln_nuts *sampler = MUST(FIRST_DRAWS(.fit = fit));
    assert_refused("both a fit and starting values", .model = with_parameter, .fit = fit,
                   .init = init);
    assert_refused("no site 'x', so it is of another model", .model = flawed,
                   .context = &(flaw){CUSP}, .fit = fit);
    kiln_svi_destroy(fit);
    kiln_data_destroy(init);
    assert_null(kiln_nuts_warning(sampler, 0));
    kiln_draws *draws = finish(sampler);
    for (int c = 0; c < 4; c++) assert_close(draws_of(draws, "m")[c], 40, 1, 0);
    assert_close(draws_of(draws, "held")[3], -37, 1e-12, 0);
    kiln_draws_destroy(draws);
}

static bool cancel(const kiln_nuts_progress *progress, void *context) {
    (void)progress, (void)context;
    return false;
}

static void cancelling_changes_no_draw(void **state) {
    (void)state;
    kiln_draws *want =
        finish(ON_FIVE(.model = mean_model, .chains = 2, .warmup = 300, .draws = 300));
    kiln_nuts *sampler = MUST(
        ON_FIVE(.model = mean_model, .chains = 2, .warmup = 300, .draws = 300, .progress = cancel));
    assert_int_equal(kiln_nuts_run(sampler), KILN_CANCELLED); /* a round ends with the pilots */
    assert_null(kiln_nuts_draws(sampler));
    assert_error_contains("no draws yet");
    while (kiln_nuts_run(sampler) == KILN_CANCELLED) continue;
    assert_same_chains(finish(sampler), want, 0);
    kiln_draws_destroy(want);
}

static int64_t lines_of_draws(const char *path) {
    FILE *file = MUST(fopen(path, "r"));
    int64_t count = -1; /* the header is none */
    for (char line[1024]; fgets(line, sizeof line, file);) count += line[0] != '#';
    fclose(file);
    return count;
}

static void a_cancelled_run_keeps_what_it_drew(void **state) {
    (void)state;
    kiln_draws *earlier =
        finish(MUST(ON_FIVE(.model = mean_model, .chains = 2, .warmup = 20, .draws = 20)));
    assert_ok(kiln_output_write("out", .draws = earlier));
    kiln_draws_destroy(earlier);
    kiln_nuts *sampler = MUST(ON_FIVE(.model = mean_model, .chains = 1, .warmup = 20,
                                      .draws = 2000000, .progress = cancel, .stream = "out"));
    const kiln_nuts_progress *progress = kiln_nuts_facts_of(sampler)->progress;
    for (int rounds = 0; rounds<2; rounds += progress->draws> 0)
        assert_int_equal(kiln_nuts_run(sampler), KILN_CANCELLED);
    kiln_draws *draws = MUST(kiln_nuts_draws(sampler));
    assert_int_equal(kiln_draws_count(draws), progress->draws);
    assert_int_equal(lines_of_draws("out/unfinished/draws-1.csv"), progress->draws);
    assert_int_equal(lines_of_draws("out/draws-2.csv"), 20);
    assert_ok(kiln_output_write("out", .draws = draws, .sampler = sampler));
    assert_int_equal(lines_of_draws("out/draws-1.csv"), progress->draws);
    assert_false(files_exist("out/unfinished") || files_exist("out/draws-2.csv"));
    kiln_draws_destroy(draws);
    kiln_nuts_destroy(sampler);
}

static void a_stream_that_fails_loses_no_draw(void **state) {
    (void)state;
    files_write("file", "");
    kiln_nuts *sampler =
        MUST(ON_FIVE(.model = mean_model, .warmup = 50, .draws = 20, .stream = "file/out"));
    assert_int_not_equal(kiln_nuts_run(sampler), KILN_FAILED);
    assert_contains(MUST(kiln_nuts_warning(sampler, 0)), "the chains go on");
    kiln_draws *draws = finish(sampler);
    assert_int_equal(kiln_draws_count(draws), 80);
    kiln_draws_destroy(draws);
}

static void with_huge_site(void *context) {
    (void)context;
    kiln_deterministic("copies",
                       kiln_add(kiln_sample("m", kiln_normal(0, 1)), kiln_full(0.0, 100)));
}

static void huge_sites_are_thinned(void **state) {
    (void)state;
    kiln_nuts *sampler = MUST(kiln_nuts_create_within(
        &KILN_OPTIONS_(kiln_nuts_options, .model = with_huge_site, .device = "reference",
                       .chains = 2, .warmup = 50, .draws = 60),
        2700));
    kiln_draws *draws = finish(sampler);
    const kiln_drawn_site *copies = kiln_draws_find(draws, "copies");
    assert_int_equal(copies->draw_count, 24);
    assert_true(warns(draws, "only one in 5 of its draws"));
    for (int64_t i = 0; i < 24; i++)
        assert_close(copies->draws[100 * i + 99], draws_of(draws, "m")[5 * i], 0, 0);
    assert_ok(kiln_output_write("huge", .draws = draws));
    assert_true(files_exist("huge/draws.safetensors") && !files_exist("huge/draws-1.csv"));
    kiln_draws_destroy(draws);
}

static int set_up(void **state) {
    five = one_to_five();
    return files_enter_folder(state);
}

static int tear_down(void **state) {
    kiln_data_destroy(five);
    return files_leave_folder(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(refuses_bad_options),
                                       cmocka_unit_test(refuses_models_that_have_no_posterior),
                                       cmocka_unit_test(an_improper_posterior_does_not_converge),
                                       cmocka_unit_test(starts_where_it_is_told),
                                       cmocka_unit_test(starts_from_a_fit),
                                       cmocka_unit_test(cancelling_changes_no_draw),
                                       cmocka_unit_test(a_cancelled_run_keeps_what_it_drew),
                                       cmocka_unit_test(a_stream_that_fails_loses_no_draw),
                                       cmocka_unit_test(huge_sites_are_thinned)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
