/* Models of thousands of scalar sites, which are wide and not deep. */
#include "tests/inference/fitting.h"

#include "inference/svi/fit.h"
#include "tensor/graph/node.h"

#include <kiln/kiln.h>
#include <stdio.h>

/* Each x has the posterior N(y / 2, 1 / 2), for y = 0 to 6 in turn. */
static void pairs(void *count) {
    for (int i = 0; i < *(const int *)count; i++) {
        char name[32];
        snprintf(name, sizeof name, "x%04d", i);
        kiln_tensor x = kiln_sample(name, kiln_normal(0, 1));
        name[0] = 'y';
        kiln_observe(name, kiln_normal(x, 1), i % 7);
    }
}

static void seven_thousand_sites_are_no_chain(void **state) {
    (void)state;
    int count = 3500;
    kiln_svi_options options = {.model = pairs, .context = &count};
    assert_ok(kiln_svi_options_validate(&options));
    kiln_computation plan = {.graph = MUST(kiln_graph_create())};
    kiln_graph *outer = kiln_graph_enter(plan.graph);
    kiln_tensor loss = kiln_svi_step_loss(
        &plan, &(kiln_job){.options = kiln_svi_run_options(&options), .settings = &options}, true);
    assert_true(MUST(kiln_node_of(loss))->depth < 1200);
    /* With every latent at 0, whatever its draw. */
    kiln_tensor *values = MUST(kiln_graph_alloc(2 * (size_t)count * sizeof *values));
    for (int i = 0; i < count; i++) {
        values[i] = plan.model->sites[i]->value;
        values[count + i] = kiln_scalar(0);
    }
    double joint =
        kiln_item(kiln_rewrite(kiln_trace_log_joint(plan.model), count, values, values + count));
    assert_close(joint, -count * (log(2 * M_PI) + 13.0 / 2), 0, 1e-12);
    kiln_graph_enter(outer);
    kiln_graph_destroy(plan.graph);
}

static void the_start_finds_each_of_many_sites(void **state) {
    (void)state;
    int count = 210;
    kiln_svi *fit = MUST(kiln_svi_create(.model = pairs, .context = &count, .device = "reference"));
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    for (int i = 0; i < count; i++) {
        assert_close(elements_of(found, "auto.low_rank_loc")[i], i % 7 / 2.0, 1e-3, 0);
        assert_close(elements_of(found, "auto.low_rank_scale")[i], M_SQRT1_2, 1e-3, 0);
    }
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
}

/* Chains would have sums for each site, and compiling those takes gigabytes. */
static void importance_weights_check_many_sites(void **state) {
    (void)state;
    int count = 210;
    kiln_svi *fit = MUST(kiln_svi_create(.model = pairs, .context = &count, .device = "reference"));
    kiln_values *check = MUST(kiln_svi_check(fit, 0));
    assert_true(elements_of(check, "moved")[0] < 0.1);
    kiln_values_destroy(check);
    kiln_svi_destroy(fit);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(seven_thousand_sites_are_no_chain),
                                       cmocka_unit_test(the_start_finds_each_of_many_sites),
                                       cmocka_unit_test(importance_weights_check_many_sites)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
