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
