/* Non-centring, and the handlers that rewrite a model together in fits on several workers. */
#include "tests/inference/fitting.h"
#include "tests/ppl/tracing.h"

#include <kiln/kiln.h>

typedef struct trial {
    kiln_distribution (*make)(void);
    double centered;
    double value;    /* of each element of the site, when the new latent is 0.5 */
    double log_prob; /* of each element of that latent */
} trial;

static kiln_distribution normal(void) { return kiln_normal(3, 4); }
static kiln_distribution normals(void) { return kiln_iid(kiln_normal(3, 4), 2); }
static kiln_distribution half_normal(void) { return kiln_half_normal(4); }
static kiln_distribution log_normals(void) { return kiln_iid(kiln_log_normal(3, 4), 2); }
static kiln_distribution scaled_uniform(void) {
    return kiln_transformed(kiln_uniform(0, 2), kiln_affine_transform(3, 4));
}

static kiln_distribution correlated(void) {
    return kiln_multivariate_normal(kiln_vector(0, 3),
                                    kiln_reshape(kiln_vector(4, 2, 2, 10), 2, 2));
}

static void at_one_half(void *context) {
    const trial *tried = context;
    KILN_SCOPE("s")
        KILN_SUBSTITUTE("x_decentered", 0.5)
            KILN_REPARAM("x", .centered = tried->centered)
                KILN_PLATE("rows", 3)
                    KILN_SCALE(10) kiln_sample("x", tried->make());
}

TEST(the_site_becomes_a_function_of_a_freer_latent) {
    const double standard = LOG_PHI_0 - 0.125;
    const trial trials[] = {{normal, 0, 5, standard},
                            {normal, 1, 0.5, LOG_PHI_0 - log(4) - 0.5 * pow(2.5 / 4, 2)},
                            {normals, 0.5, 1, standard - M_LN2},
                            {half_normal, 0, 2, standard + M_LN2},
                            {log_normals, 0, exp(5), standard},
                            {correlated, 0, 5, standard},
                            {scaled_uniform, 0, 5, -M_LN2}};
    for (const trial *each = trials; each < trials + COUNT(trials); each++) {
        kiln_trace *trace = traced(at_one_half, (void *)each);
        const kiln_site *site = site_of(trace, "s/x");
        assert_int_equal(site->kind, KILN_SITE_DETERMINISTIC);
        assert_string_equal(site->axes[0]->name, "s/rows");
        int64_t count = kiln_shape_count(kiln_site_shape(site));
        double values[6];
        assert_ok(kiln_trace_values(trace, "s/x", values, count));
        assert_close(values[count - 1], each->value, 0, 1e-14);
        assert_close(total_of(trace), 10 * (double)count * each->log_prob, 0, 1e-14);
        kiln_trace_destroy(trace);
    }
}

MODEL(walk) {
    kiln_tensor z = kiln_scalar(0);
    KILN_SUBSTITUTE("z_decentered", kiln_vector(1, 2, 3))
        KILN_REPARAM("z")
            KILN_SCAN("time", 3, &z) z = kiln_sample("z", kiln_normal(z, 2));
}

TEST(a_walk_in_a_scan_is_rebuilt_from_its_steps) {
    kiln_trace *trace = traced(walk, NULL);
    double z[3];
    assert_ok(kiln_trace_values(trace, "z", z, 3));
    for (int t = 0; t < 3; t++) assert_close(z[t], (t + 1) * (t + 2), 0, 0);
    assert_close(total_of(trace), 3 * LOG_PHI_0 - 7, 1e-14, 0);
    kiln_trace_destroy(trace);
}

MODEL(started) {
    KILN_REPARAM("x")
        KILN_REPARAM("y") {
            kiln_sample("x", kiln_log_normal(3, 4), .init = exp(11));
            kiln_observe("y", kiln_normal(3, 4), 3);
        }
    kiln_sample("whole", kiln_normal(0, 1), .init = -3);
    kiln_sample("zero", kiln_normal(0, 1), .constraint = kiln_real(), .init = 0);
}

TEST(a_start_carries_over_and_an_observation_is_left_alone) {
    open_graph();
    kiln_trace *trace = run_with((kiln_tracer_spec){0}, started);
    assert_close(number_of(site_of(trace, "x_decentered")->init), 2, 1e-14, 0);
    assert_close(number_of(site_of(trace, "whole")->init), -3, 0, 0);
    assert_close(number_of(site_of(trace, "zero")->init), 0, 0, 0);
    assert_true(site_of(trace, "y")->observed);
    close_graph();
}

MODEL(no_scale) {
    KILN_REPARAM("x") kiln_sample("x", kiln_beta(1, 2));
}
MODEL(narrowed) {
    KILN_REPARAM("x") kiln_sample("x", normal(), .constraint = kiln_positive());
}
MODEL(no_sample) {
    KILN_REPARAM("x") kiln_param("x", 0.0);
}
MODEL(too_wide) {
    KILN_REPARAM("x", .centered = kiln_vector(1, 0.5)) kiln_sample("x", normal());
}

TEST(mistakes_are_named) {
    assert_refused_and_forgotten(no_scale, "site 'x': KILN_REPARAM cannot change it: Beta has no "
                                           "location or scale to take out");
    assert_refused_and_forgotten(narrowed, "it has a .constraint");
    assert_refused_and_forgotten(no_sample, "it is not a sample");
    assert_refused_and_forgotten(too_wide, ".centered has shape (2)");
}

/* ---- On several workers ---- */

enum { ROWS = 131 };

static void rows(void *batch) {
    kiln_tensor mu = kiln_param("mu", 0.0), tau = kiln_sample("tau", kiln_half_normal(1));
    KILN_PLATE("rows", ROWS, .batch = *(const int *)batch, .shard = KILN_ALWAYS) {
        kiln_tensor y = kiln_subsample(kiln_input("y"), 0);
        kiln_tensor dose = kiln_sample("dose", kiln_normal(0, 1));
        kiln_tensor gain = kiln_sample("gain", kiln_normal(0, 1));
        kiln_tensor z = kiln_sample("z", kiln_normal(kiln_add(mu, kiln_mul(dose, gain)), tau));
        kiln_observe("x", kiln_normal(z, 1), y);
        kiln_observe("y", kiln_zero_inflated(kiln_poisson_log(z), 0.1), y);
    }
}

static void rewritten(void *batch) {
    kiln_tensor x = kiln_input("x");
    kiln_tensor centered = kiln_param("c", 0.5, .constraint = kiln_unit_interval());
    KILN_DO("m/dose", x)
        KILN_SUBSTITUTE("m/gain", 0.5)
            KILN_LIFT("m/mu", kiln_normal(0, 1))
                KILN_REPARAM("m/z", .centered = centered)
                    KILN_SCOPE("m") rows(batch);
    KILN_UNCONDITION()
        KILN_PLATE("m/rows", ROWS) kiln_observe("unseen", kiln_normal(0, 1), kiln_subsample(x, 0));
}

static void workers_do_not_change_a_rewritten_fit(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_data *data = count_data();
    for (int batch = 0; batch <= 20; batch += 20) {
        kiln_svi *fits[2];
        for (int i = 0; i < 2; i++) {
            fits[i] = MUST(kiln_svi_create(.model = rewritten, .context = &batch, .data = data,
                                           .device = on->name, .workers = i ? 3 : 1,
                                           .precision = 64, .rate = 0.01, .seed = 1));
            assert_ok(kiln_svi_run(fits[i], 20));
        }
        assert_int_equal(kiln_svi_facts_of(fits[1])->workers, 3);
        assert_same_losses(fits[1], fits[0], 1e-11);
        for (int i = 0; i < 2; i++) kiln_svi_destroy(fits[i]);
    }
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_site_becomes_a_function_of_a_freer_latent),
        cmocka_unit_test(a_start_carries_over_and_an_observation_is_left_alone),
        cmocka_unit_test(a_walk_in_a_scan_is_rebuilt_from_its_steps),
        cmocka_unit_test(mistakes_are_named),
        KILN_TEST_ON(workers_do_not_change_a_rewritten_fit, reference),
        KILN_TEST_ON(workers_do_not_change_a_rewritten_fit, cuda),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
