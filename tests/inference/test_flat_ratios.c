/* Pareto k of ratios that are equal, or nearly so: such a row or guide is as reliable as can be. */
#include "tests/inference/sampling.h"

#include "tests/support/files.h"

enum { DRAWS = 1000 };

static double k_of(const double *ratios) {
    double k = NAN;
    assert_ok(kiln_pareto_k(ratios, DRAWS, &k));
    return k;
}

static void ties_are_harmless_unless_a_few_ratios_dwarf_them(void **state) {
    (void)state;
    double ratios[DRAWS] = {0};
    assert_close(k_of(ratios), 0, 0, 0);
    for (int i = 0; i < DRAWS; i++) ratios[i] = i % 3 ? -5 : 2; /* as under a discrete latent */
    assert_close(k_of(ratios), 0, 0, 0);
    ratios[7] = 2.3;
    assert_close(k_of(ratios), 0, 0, 0);
    ratios[7] = 30;
    assert_true(isinf(k_of(ratios)));
}

static void a_heavy_tail_counts_only_if_it_moves_the_weights(void **state) {
    (void)state;
    double ratios[DRAWS];
    for (int i = 0; i < DRAWS; i++) ratios[i] = log1p(1e-12 / pow((i + 0.5) / DRAWS, 2));
    assert_close(k_of(ratios), 0, 0, 0);
    for (int i = 0; i < DRAWS; i++) ratios[i] = log1p(1 / pow((i + 0.5) / DRAWS, 2));
    assert_true(k_of(ratios) > 1);
}

static void through_the_origin(void *context) {
    (void)context;
    kiln_tensor b = kiln_sample("b", kiln_normal(0, 2));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_bernoulli_logits(kiln_mul(b, kiln_input("x"))), kiln_input("y"));
    }
}

static void loo_trusts_a_row_that_no_latent_affects(void **state) {
    (void)state;
    kiln_data *data = with_column(NULL, "x", (const double[]){0, 1, -1, 0.5}, 4);
    with_column(data, "y", (const double[]){1, 1, 0, 0}, 4);
    kiln_draws *draws =
        finish(kiln_nuts_create(.model = through_the_origin, .data = data, .device = "reference",
                                .chains = 1, .warmup = 100, .draws = 200));
    assert_ok(kiln_output_write("fit", .draws = draws));
    kiln_values *loo = MUST(
        kiln_loo(.model = through_the_origin, .data = data, .fit = "fit", .device = "reference"));
    assert_close(elements_of(loo, "pareto_k/y")[0], 0, 0, 0);
    assert_close(elements_of(loo, "elpd_loo/y")[0], -log(2), 1e-12, 0);
    kiln_values_destroy(loo);
    kiln_draws_destroy(draws);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ties_are_harmless_unless_a_few_ratios_dwarf_them),
        cmocka_unit_test(a_heavy_tail_counts_only_if_it_moves_the_weights),
        cmocka_unit_test(loo_trusts_a_row_that_no_latent_affects)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
