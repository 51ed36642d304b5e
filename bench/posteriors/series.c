/* The models of time series. */
#include "bench/posteriors/models.h"

void posterior_ark(void *context) {
    (void)context;
    kiln_tensor y = kiln_input("y");
    int64_t order = (int64_t)kiln_item(kiln_input("K")), length = kiln_size(y, 0);
    kiln_tensor mean = kiln_sample("alpha", kiln_normal(0, 10));
    kiln_tensor beta = kiln_sample("beta", kiln_iid(kiln_normal(0, 10), order));
    kiln_tensor sigma = kiln_sample("sigma", kiln_half_cauchy(2.5));
    for (int64_t lag = 1; lag <= order; lag++) {
        kiln_tensor lagged = kiln_slice(y, order - lag, length - lag, 0);
        mean = kiln_add(mean, kiln_mul(kiln_at(beta, lag - 1), lagged));
    }
    KILN_PLATE("time", length - order) {
        kiln_observe("y", kiln_normal(mean, sigma), kiln_slice(y, order, length, 0));
    }
}

void posterior_arma(void *context) {
    (void)context;
    kiln_tensor y = kiln_input("y");
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 10));
    kiln_tensor phi = kiln_sample("phi", kiln_normal(0, 2));
    kiln_tensor theta = kiln_sample("theta", kiln_normal(0, 2));
    kiln_tensor sigma = kiln_sample("sigma", kiln_half_cauchy(2.5));
    kiln_tensor mean = kiln_add(mu, kiln_mul(phi, mu));
    KILN_SCAN("time", kiln_size(y, 0), &mean) {
        kiln_tensor now = kiln_at(y, kiln_plate_index("time"));
        now = kiln_observe("y", kiln_normal(mean, sigma), now);
        mean = kiln_add(mu, kiln_mul(phi, now), kiln_mul(theta, kiln_sub(now, mean)));
    }
}

/* ---- Hidden Markov models of two states ---- */

static kiln_tensor ordered_pair(const char *name, double low, double high) {
    return kiln_sample(name, kiln_to_event(kiln_normal(kiln_vector(low, high), 1), 1),
                       .constraint = kiln_positive_ordered(2));
}

static void observe_two_states(kiln_tensor concentration, kiln_distribution emission,
                               kiln_tensor y) {
    kiln_tensor from_first = kiln_sample("theta1", kiln_dirichlet(kiln_at(concentration, 0)));
    kiln_tensor from_second = kiln_sample("theta2", kiln_dirichlet(kiln_at(concentration, 1)));
    /* The chain moves before its first observation too. An even move makes that state uniform. */
    int64_t steps = kiln_size(y, 0);
    kiln_tensor is_first = kiln_reshape(kiln_eq(kiln_arange(steps), 0), steps, 1, 1);
    kiln_tensor moves = kiln_where(is_first, 0.0, kiln_log(kiln_stack(from_first, from_second, 0)));
    kiln_observe("y", kiln_discrete_hmm(kiln_full(0.0, 2), moves, emission, steps), y);
}

void posterior_hmm_example(void *context) {
    (void)context;
    kiln_distribution emission = kiln_normal(ordered_pair("mu", 3, 10), 1);
    observe_two_states(kiln_full(1.0, 2, 2), emission, kiln_input("y"));
}

void posterior_hmm_drive(void *context) {
    (void)context;
    kiln_tensor rates = kiln_stack(ordered_pair("phi", 0, 3), ordered_pair("lambda", 0, 3), -1);
    observe_two_states(kiln_input("alpha"), kiln_to_event(kiln_exponential(rates), 1),
                       kiln_columns("u", "v"));
}
