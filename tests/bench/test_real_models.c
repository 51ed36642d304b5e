/* The benchmark's real models step as the reference backend does, and their cases mean what they
 * say. */
#include "bench/real/real.h"
#include "tests/support/devices.h"

#include <math.h>
#include <stdio.h>

static void models_match_the_reference(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    for (int i = 0; bench_real_model_at(i); i++) {
        char text[64];
        snprintf(text, sizeof text, "%s:tiny:workers=1", bench_real_model_at(i)->name);
        bench_real c;
        assert_true(bench_real_parse(text, &c) && bench_real_generate(&c));
        kiln_svi_options options = bench_real_options(&c, on->name);
        bench_check check;
        if (!bench_fit_check(text, &options, &check)) fail_msg("%s does not", text);
        bench_real_destroy(&c);
    }
}

static const double *elements_of(const kiln_values *values, const char *prefix, const char *site,
                                 const char *suffix) {
    char name[64];
    snprintf(name, sizeof name, "%s%s%s", prefix, site, suffix);
    const kiln_value *value = kiln_values_find(values, name);
    assert_non_null(value);
    return value->elements;
}

static double normal_log_density(double x, double loc, double scale) {
    return -0.5 * pow((x - loc) / scale, 2) - log(scale * sqrt(2 * M_PI));
}

/* What a peer is given must be enough: this one is the model's formula, written out. */
static void a_snapshot_determines_its_loss(void **state) {
    (void)state;
    bench_real c;
    bench_snapshot snapshot;
    assert_true(bench_real_parse("bpmf:ratings=12:batch=3:users=1:films=1:rank=1", &c));
    assert_true(bench_real_generate(&c) && bench_real_snapshot(&c, "reference", &snapshot));
    const char *sites[] = {"mean", "noise", "tastes", "traits"};
    const double prior_scales[] = {5, 1, 0.5, 0.5};
    double drawn[4], loss = 0;
    for (int i = 0; i < 4; i++) {
        drawn[i] = *elements_of(snapshot.gradient, BENCH_DRAWN, sites[i], "");
        double loc = *elements_of(snapshot.parameters, "auto.", sites[i], ".loc");
        double scale = *elements_of(snapshot.parameters, "auto.", sites[i], ".scale");
        loss += normal_log_density(i == 1 ? log(drawn[i]) : drawn[i], loc, scale) -
                normal_log_density(drawn[i], 0, prior_scales[i]);
    }
    loss -= log(2 * drawn[1]); /* the noise's prior is half a normal, and its guide a log-normal */
    const double *rows = elements_of(snapshot.gradient, BENCH_DRAWN, "rows", "");
    const float *ratings = c.arrays.each[2].values;
    for (int i = 0; i < 3; i++) {
        double mean = drawn[0] + drawn[2] * drawn[3];
        loss -= 12.0 / 3 * normal_log_density(ratings[(int)rows[i]], mean, drawn[1]);
    }
    assert_close(snapshot.loss, loss, 0, 1e-12);
    bench_snapshot_destroy(&snapshot);
    bench_real_destroy(&c);
}

static void cases_set_and_scale_their_sizes(void **state) {
    (void)state;
    bench_real c;
    assert_true(bench_real_parse("bpmf:users=7:scale=0.002", &c));
    const int64_t expected[] = {50000, 7, 200, 32, 16384}; /* scaled, set, least, and two fixed */
    assert_memory_equal(c.sizes, expected, sizeof expected);
    assert_true(bench_real_blank(&c));
    assert_int_equal(kiln_data_size(c.arrays.data, "rating", 0), 50000);
    bench_real_destroy(&c);
    const char *wrong[] = {"bpm", "bpmf:genes=3", "bpmf:rank=0", "bpmf:rank=2.5", "bpmf:scale"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        assert_false(bench_real_parse(wrong[i], &c));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(models_match_the_reference),
        cmocka_unit_test(a_snapshot_determines_its_loss),
        cmocka_unit_test(cases_set_and_scale_their_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
