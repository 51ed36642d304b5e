/* Predators and prey: a differential equation, solved by the classical Runge-Kutta method. */
#include "bench/posteriors/models.h"

#include <math.h>

enum { STEPS_BETWEEN_OBSERVATIONS = 8 };

static kiln_tensor slope(kiln_tensor theta, kiln_tensor z) {
    kiln_tensor prey = kiln_sub(kiln_at(theta, 0), kiln_mul(kiln_at(theta, 1), kiln_at(z, 1)));
    kiln_tensor predators = kiln_sub(kiln_mul(kiln_at(theta, 3), kiln_at(z, 0)), kiln_at(theta, 2));
    return kiln_mul(z, kiln_stack(prey, predators, 0));
}

static kiln_tensor runge_kutta_step(kiln_tensor theta, kiln_tensor z, kiln_tensor h) {
    kiln_tensor k1 = slope(theta, z);
    kiln_tensor k2 = slope(theta, kiln_add(z, kiln_mul(0.5, h, k1)));
    kiln_tensor k3 = slope(theta, kiln_add(z, kiln_mul(0.5, h, k2)));
    kiln_tensor k4 = slope(theta, kiln_add(z, kiln_mul(h, k3)));
    return kiln_add(z,
                    kiln_mul(kiln_div(h, 6), kiln_add(k1, kiln_mul(2, k2), kiln_mul(2, k3), k4)));
}

/* The populations at each of the times, from `z` at time 0. */
static kiln_tensor solve(kiln_tensor theta, kiln_tensor z, kiln_tensor times) {
    int64_t count = kiln_size(times, 0);
    kiln_tensor before = kiln_concatenate(kiln_vector(0), kiln_slice(times, 0, count - 1, 0), 0);
    kiln_tensor gaps = kiln_unsqueeze(kiln_sub(times, before), -1);
    kiln_tensor widths = kiln_reshape(
        kiln_full(kiln_div(gaps, STEPS_BETWEEN_OBSERVATIONS), count, STEPS_BETWEEN_OBSERVATIONS),
        -1);
    KILN_SCAN("steps", kiln_size(widths, 0), &z) {
        z = runge_kutta_step(theta, z, kiln_at(widths, kiln_plate_index("steps")));
    }
    kiln_tensor path = kiln_reshape(kiln_history(z), count, STEPS_BETWEEN_OBSERVATIONS, 2);
    return kiln_take(path, STEPS_BETWEEN_OBSERVATIONS - 1, 1);
}

void posterior_lotka_volterra(void *context) {
    (void)context;
    kiln_tensor times = kiln_input("ts");
    kiln_distribution rates =
        kiln_normal(kiln_vector(1, 0.05, 1, 0.05), kiln_vector(0.5, 0.05, 0.5, 0.05));
    kiln_tensor theta = kiln_sample("theta", kiln_to_event(kiln_truncated(rates, 0, INFINITY), 1));
    kiln_tensor start = kiln_sample("z_init", kiln_iid(kiln_log_normal(log(10), 1), 2));
    kiln_tensor sigma = kiln_sample("sigma", kiln_iid(kiln_log_normal(-1, 1), 2));
    kiln_observe("y_init", kiln_to_event(kiln_log_normal(kiln_log(start), sigma), 1),
                 kiln_input("y_init"));
    kiln_tensor path = solve(theta, start, times);
    KILN_PLATE("years", kiln_size(times, 0)) {
        kiln_observe("y", kiln_to_event(kiln_log_normal(kiln_log(path), sigma), 1),
                     kiln_input("y"));
    }
}
