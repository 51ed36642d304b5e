/* Which sites a fit, a prediction and a log likelihood return. */
#include "base/text.h"
#include "tests/inference/predicting.h"

#include <string.h>

enum { TOWNS = 120 };

static void towns(void *context) {
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(1)), effect = {0};
    KILN_PLATE("town", kiln_levels("town")) {
        effect =
            kiln_deterministic("r_town", kiln_mul(tau, kiln_sample("z_town", kiln_normal(0, 1))));
        if (context) kiln_deterministic("added later", kiln_exp(effect));
        KILN_BLOCK("hidden") {
            kiln_deterministic("fresh", kiln_sample("hidden", kiln_normal(effect, 1)));
        }
    }
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor mean = kiln_deterministic("f(a, b)", kiln_at(effect, kiln_codes("town")));
        kiln_observe("y", kiln_normal(mean, 1), kiln_input("y"));
        kiln_observe("y2", kiln_normal(mean, 2), kiln_input("y"));
    }
}

static kiln_data *training(void) {
    KILN_SCOPED_TEXT text = {0};
    kiln_text_add(&text, "town,y\n");
    for (int i = 0; i < TOWNS + 10; i++) kiln_text_add(&text, "t%d,%g\n", i % TOWNS, sin(i));
    return data_of(kiln_text_string(&text));
}

/* Destroys the draws. */
static void assert_sites(kiln_draws *draws, const char *expected) {
    KILN_SCOPED_TEXT names = {0};
    for (int i = 0; i < kiln_draws_site_count(succeeded(draws)); i++)
        kiln_text_add(&names, "%s%s", i ? "; " : "", kiln_draws_at(draws, i)->name);
    assert_string_equal(kiln_text_string(&names), expected);
    kiln_draws_destroy(draws);
}

static kiln_draws *fitted(const kiln_data *data, const char *sites) {
    kiln_svi *fit = kiln_svi_create(.model = towns, .data = data, .device = "reference",
                                    .auto_guide = "normal", .plain_start = true, .sites = sites);
    kiln_draws *draws = fit ? kiln_svi_draws(fit, 4) : NULL;
    kiln_svi_destroy(fit);
    return draws;
}

static void predictions_leave_out_large_copies(void **state) {
    (void)state;
    kiln_data *data = training(), *rows = data_of("town,y\nt3,1\nOslo,2\n");
    kiln_draws *posterior = succeeded(fitted(data, NULL));
#define ON_ROWS                                                                                    \
    .model = towns, .data = rows, .posterior = posterior, .device = "reference", .draws = 4
    assert_sites(kiln_predict(ON_ROWS), "f(a, b); fresh; tau; y; y2");
    assert_sites(kiln_predict(ON_ROWS, .context = ""), "added later; f(a, b); fresh; tau; y; y2");
    assert_sites(kiln_predict(ON_ROWS, .sites = "*"), "f(a, b); fresh; r_town; tau; y; y2; z_town");
    assert_sites(kiln_predict(ON_ROWS, .sites = "[rz]_*, f(a, b) ,y"),
                 "f(a, b); r_town; y; z_town");
    assert_sites(kiln_log_likelihood(ON_ROWS, .sites = "y?"), "y2");
    assert_null(kiln_log_likelihood(ON_ROWS, .sites = "y,tau"));
    assert_error_contains("has 'tau', which matches none; choose among 'y', 'y2'");
    assert_sites(kiln_predict(.model = towns, .data = data, .posterior = posterior,
                              .device = "reference", .draws = 4),
                 "f(a, b); fresh; tau; y; y2");
    assert_sites(kiln_predict(.model = towns, .data = rows, .device = "reference", .draws = 4,
                              .sites = "t*"),
                 "tau");
    kiln_draws_destroy(posterior);
    kiln_data_destroy(data);
    kiln_data_destroy(rows);
}

static void fits_keep_the_listed_sites(void **state) {
    (void)state;
    kiln_data *data = data_of("town,y\nBergen,1\nOslo,2\nOslo,0\n");
    assert_null(fitted(data, "tau,y"));
    assert_error_contains("has 'y', which matches none");
    kiln_draws *few = succeeded(fitted(data, "tau,r_*"));
    assert_ok(kiln_output_write("few", .draws = few));
    assert_sites(few, "r_town; tau");
    assert_null(kiln_predict(.model = towns, .data = data, .fit = "few", .device = "reference"));
    assert_error_contains("z_town");

#define CHAIN                                                                                      \
    .model = towns, .data = data, .device = "reference", .chains = 1, .warmup = 10, .draws = 10,   \
    .max_depth = 3
    assert_null(kiln_nuts_create(CHAIN, .sites = "sigma"));
    assert_error_contains("has 'sigma', which matches none");
    kiln_nuts *sampler = kiln_nuts_create(CHAIN, .sites = "z*,tau");
    assert_int_not_equal(kiln_nuts_run(sampler), KILN_FAILED);
    kiln_draws *chain = succeeded(kiln_nuts_draws(sampler));
    assert_ok(kiln_output_write("chain", .draws = chain, .sampler = sampler));
    assert_sites(chain, "tau; z_town");
    assert_sites(kiln_predict(.model = towns, .data = data, .fit = "chain", .device = "reference",
                              .draws = 5, .sites = "y"),
                 "y");
    kiln_nuts_destroy(sampler);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(predictions_leave_out_large_copies),
        cmocka_unit_test(fits_keep_the_listed_sites),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
