/* A hidden Markov model of many states, whose one program takes the rescaled algorithm or the one
 * in logarithms as its moves become rare, against the forward algorithm in long double. */
#include "tests/inference/fitting.h"

#include <kiln/kiln.h>
#include <string.h>

enum { STATES = 9, STEPS = 12, SERIES = 5, SIZE = 2 };

/* The first series leaves its state at once, at a cost that only logarithms can hold. */
static double observation(int series, int step) {
    return series ? (series * 3 + step / 4) % STATES + 0.1 * (step % 3) : step < 2 ? 0 : STATES - 1;
}

static void model(void *context) {
    (void)context;
    kiln_tensor stay = kiln_sample("stay", kiln_normal(0, 100));
    kiln_tensor log_sd = kiln_sample("width", kiln_normal(0, 100));
    kiln_tensor states = kiln_arange(STATES);
    kiln_tensor logits = kiln_mul(stay, kiln_eq(states, kiln_unsqueeze(states, -1)));
    KILN_PLATE("series", SERIES) {
        kiln_observe("y",
                     kiln_discrete_hmm(kiln_full(0.0, STATES), logits,
                                       kiln_normal(states, kiln_exp(log_sd)), STEPS),
                     kiln_reshape(kiln_input("y"), SERIES, STEPS));
    }
}

static long double log_normal(long double z, long double sd) {
    return -z * z / (2 * sd * sd) - logl(sd * sqrtl(2 * M_PI));
}

static long double expected(long double stay, long double log_sd) {
    long double total = log_normal(stay, 100) + log_normal(log_sd, 100);
    for (int s = 0; s < SERIES; s++) {
        long double belief[STATES], sum = 1;
        for (int k = 0; k < STATES; k++) belief[k] = 1.0L / STATES;
        for (int t = 0; t < STEPS; t++) {
            long double next = 0;
            for (int k = 0; k < STATES; k++) {
                belief[k] = (1 + expm1l(stay) * belief[k] / sum) / (expl(stay) + STATES - 1) *
                            expl(log_normal(observation(s, t) - k, expl(log_sd)));
                next += belief[k];
            }
            total += logl(sum = next);
        }
    }
    return total;
}

static kiln_data *series(void) {
    double y[SERIES * STEPS];
    for (int i = 0; i < SERIES * STEPS; i++) y[i] = observation(i / STEPS, i % STEPS);
    return with_column(NULL, "y", y, SERIES * STEPS);
}

static void both_algorithms_are_exact(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    static const double positions[][SIZE] = {{2, -0.5}, {150, -1}, {30, -1}, {40, -1}, {-1, 0}};
    kiln_data *data = series();
    for (int workers = 1; workers <= 2; workers++) {
        kiln_density *density =
            MUST(kiln_density_create(.model = model, .data = data, .precision = 32,
                                     .workers = workers, .device = on->name));
        for (size_t i = 0; i < sizeof positions / sizeof *positions; i++) {
            const double *u = positions[i], h = 1e-5;
            double log_prob = 0, slopes[SIZE];
            assert_ok(kiln_density_gradient(density, u, &log_prob, slopes));
            assert_close(log_prob, expected(u[0], u[1]), 0, 1e-5);
            assert_close(slopes[0], (expected(u[0] + h, u[1]) - expected(u[0] - h, u[1])) / (2 * h),
                         1e-3, 1e-4);
            assert_close(slopes[1], (expected(u[0], u[1] + h) - expected(u[0], u[1] - h)) / (2 * h),
                         1e-3, 1e-4);
        }
        kiln_density_destroy(density);
    }
    kiln_data_destroy(data);
}

static void each_scan_waits_on_the_condition(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    kiln_data *data = series();
    kiln_description *description =
        MUST(kiln_describe(.model = model, .data = data, .device = on->name));
    int scans = 0;
    for (const char *at = description->text; (at = strstr(at, "scan over")); at++, scans++) {
        const char *line = at;
        while (line[-1] != '\n') line--;
        line += strspn(line, " 0123456789");
        assert_true(!strncmp(line, "if ", 3) || !strncmp(line, "unless ", 7));
    }
    assert_int_equal(scans, 4);
    kiln_description_destroy(description);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(both_algorithms_are_exact),
        KILN_TEST_ON_COMPILED_DEVICES(each_scan_waits_on_the_condition)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
