/* The Dirichlet distribution. */
#include "distributions/common/vectors.h"

/* Independent gammas with a common rate are Dirichlet given their sum. With the rate that makes
 * the sum's mean 1, each is near its mode where the Dirichlet is, so nothing large cancels. The
 * last addend restores the usual gradient off the simplex. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor concentration = arguments[0], total = kiln_sum(concentration, -1);
    kiln_tensor rate = kiln_detach(total);
    kiln_tensor parts = kiln_log_prob(kiln_gamma(concentration, kiln_unsqueeze(rate, -1)), value);
    return kiln_add(kiln_sum(parts, -1), kiln_neg(kiln_log_prob(kiln_gamma(total, rate), 1.0)),
                    kiln_mul(rate, kiln_slope_only(kiln_sum(value, -1))));
}

/* From the logarithms of the gamma draws, all of which may underflow. */
static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_positive_shares(kiln_log_gamma_noise(at, 0, arguments[0]));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    return kiln_div(arguments[0], kiln_row_sum(arguments[0]));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_tensor share = mean(arguments);
    return kiln_div(kiln_mul(share, kiln_sub(1, share)), kiln_add(kiln_row_sum(arguments[0]), 1));
}

static const kiln_family family = {
    .name = "Dirichlet",
    .arguments = {{"concentration", KILN_RULE_POSITIVE, .event_rank = 1}},
    .reparameterized = true,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
};

kiln_distribution kiln_dirichlet(kiln_tensor concentration) {
    return kiln_distribution_make(&family, &concentration,
                                  kiln_simplex(kiln_event_size(&family, &concentration, 0)));
}
