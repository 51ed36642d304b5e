/* Pareto k and LOO against ArviZ, and what the check of a guide makes of good and bad ones. */
#include "tests/inference/arviz_values.h"
#include "tests/support/devices.h"
#include "tests/support/files.h"

#include <kiln/kiln.h>
#include <math.h>

static double logistic(int i, int stream) {
    double u = fmod((i + 1) * (sqrt(5) - 1) / 2 + stream * sqrt(2), 1);
    return log(u / (1 - u));
}

static void k_matches_arviz(void **state) {
    (void)state;
    static double ratios[4000];
    double k = 0;
    for (size_t row = 0; row < sizeof arviz_tails / sizeof *arviz_tails; row++) {
        const double *known = arviz_tails[row];
        for (int i = 0; i < known[0]; i++) ratios[i] = known[1] * logistic(i, 0);
        assert_ok(kiln_pareto_k(ratios, (int64_t)known[0], &k));
        assert_close(k, known[2], 1e-9, 1e-9);
    }
    assert_int_equal(kiln_pareto_k(ratios, 24, &k), KILN_FAILED);
    assert_error_contains("at least 25 draws");
    ratios[3] = NAN;
    assert_int_equal(kiln_pareto_k(ratios, 100, &k), KILN_FAILED);
    assert_error_contains("log ratio 3 is nan");
}

/* The posterior of each z is N(0, 1), and the guide's is N(loc, scale). */
typedef struct pair {
    double loc, scale;
    int64_t size, batch;
} pair;

static void standard(void *context) {
    const pair *p = context;
    KILN_PLATE("cells", p->size, .batch = p->batch) {
        kiln_sample("z", kiln_normal(0, 1));
    }
}

static void fixed_guide(void *context) {
    const pair *p = context;
    KILN_PLATE("cells", p->size, .batch = p->batch) {
        kiln_sample("z", kiln_normal(kiln_param("loc", kiln_full(p->loc, p->size)), p->scale));
    }
}

static kiln_values *checked(pair p, const char *device, int workers, int64_t count) {
    kiln_svi *fit = kiln_svi_create(.model = standard, .guide = fixed_guide, .context = &p,
                                    .device = device, .workers = workers);
    kiln_values *result = kiln_svi_check(fit, count);
    if (!result) fail_msg("%s", kiln_error());
    kiln_svi_destroy(fit);
    return result;
}

static void warns_of_bad_guides_alone(void **state) {
    (void)state;
    const struct {
        pair guide;
        int64_t count;
        const char *warning;
    } cases[] = {
        {{0, 1, 2, 0}, 0, NULL},
        {{0.2, 1.2, 2, 0}, 0, NULL},
        {{0, 0.2, 3, 0}, 0, "the guide misses part of the posterior"},
        {{1.1, 1.1, 1, 0}, 0, "move the mean of z[0] by 1.0 sd"},
        {{0.2, 1, 1000, 10}, 200, "Over 1000 latents even small errors add up"},
        {{0, 1, 1000000, 10}, 0, "the guide is unchecked"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        kiln_values *result = checked(cases[i].guide, "reference", 1, cases[i].count);
        const char *warning = kiln_values_warning(result, 0);
        assert_contains(warning ? warning : "none", cases[i].warning ? cases[i].warning : "none");
        kiln_values_destroy(result);
    }
}

/* With scale 1 a log ratio is N(-d/2, d), for d = size * loc^2, over all rows. */
static void ratios_cover_all_rows_on_any_workers(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    pair p = {0.5, 1, 8, 3};
    kiln_values *one = checked(p, "reference", 1, 1000), *three = checked(p, device, 3, 1000);
    const double *a = kiln_values_find(one, "log_ratios")->elements;
    const double *b = kiln_values_find(three, "log_ratios")->elements;
    double mean = 0, k = 0;
    for (int i = 0; i < 1000; i++) {
        assert_close(b[i], a[i], 1e-4, 0);
        mean += a[i] / 1000;
    }
    assert_close(mean, -1, 4 * sqrt(2.0 / 1000), 0);
    assert_ok(kiln_pareto_k(b, 1000, &k));
    assert_close(kiln_values_find(three, "pareto_k")->elements[0], k, 0, 0);
    kiln_values_destroy(one);
    kiln_values_destroy(three);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(k_matches_arviz),
        cmocka_unit_test(warns_of_bad_guides_alone),
        KILN_TEST_ON_EACH_DEVICE(ratios_cover_all_rows_on_any_workers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
