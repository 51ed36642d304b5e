/* The regressions: linear, hierarchical and by a Gaussian process. */
#include "bench/posteriors/models.h"

/* Samples "beta" under a flat prior, and returns beta[0] + beta[1] * predictors[0] + ... */
static kiln_tensor flat_linear_mean(int count, const kiln_tensor *predictors) {
    kiln_tensor beta = kiln_sample("beta", kiln_iid(kiln_flat(kiln_real()), count + 1));
    kiln_tensor mean = kiln_at(beta, 0);
    for (int j = 0; j < count; j++)
        mean = kiln_add(mean, kiln_mul(kiln_at(beta, j + 1), predictors[j]));
    return mean;
}

static void observe_normal(kiln_tensor y, kiln_tensor mean, kiln_distribution sigma_prior) {
    kiln_tensor sigma = kiln_sample("sigma", sigma_prior);
    KILN_PLATE("rows", kiln_size(y, 0)) {
        kiln_observe("y", kiln_normal(mean, sigma), y);
    }
}

void posterior_blr(void *context) {
    (void)context;
    kiln_tensor x = kiln_input("X");
    kiln_tensor beta = kiln_sample("beta", kiln_iid(kiln_normal(0, 10), kiln_size(x, 1)));
    observe_normal(kiln_input("y"), kiln_matmul(x, beta), kiln_half_normal(10));
}

void posterior_earnings(void *context) {
    (void)context;
    kiln_tensor height = kiln_input("height"), male = kiln_input("male");
    kiln_tensor mean = flat_linear_mean(3, (kiln_tensor[]){height, male, kiln_mul(height, male)});
    observe_normal(kiln_log(kiln_input("earn")), mean, kiln_flat(kiln_positive()));
}

void posterior_kidiq(void *context) {
    (void)context;
    kiln_tensor school = kiln_input("mom_hs"), iq = kiln_input("mom_iq");
    kiln_tensor mean = flat_linear_mean(3, (kiln_tensor[]){school, iq, kiln_mul(school, iq)});
    observe_normal(kiln_input("kid_score"), mean, kiln_half_cauchy(2.5));
}

void posterior_kilpisjarvi(void *context) {
    (void)context;
    kiln_tensor alpha =
        kiln_sample("alpha", kiln_normal(kiln_input("pmualpha"), kiln_input("psalpha")));
    kiln_tensor beta =
        kiln_sample("beta", kiln_normal(kiln_input("pmubeta"), kiln_input("psbeta")));
    kiln_tensor mean = kiln_add(alpha, kiln_mul(beta, kiln_input("x")));
    observe_normal(kiln_input("y"), mean, kiln_flat(kiln_positive()));
}

void posterior_mesquite(void *context) {
    (void)context;
    const kiln_tensor predictors[] = {kiln_input("diam1"),         kiln_input("diam2"),
                                      kiln_input("canopy_height"), kiln_input("total_height"),
                                      kiln_input("density"),       kiln_input("group")};
    kiln_tensor mean = flat_linear_mean(6, predictors);
    observe_normal(kiln_input("weight"), mean, kiln_flat(kiln_positive()));
}

void posterior_nes(void *context) {
    (void)context;
    kiln_tensor age = kiln_input("age_discrete");
    const kiln_tensor predictors[] = {kiln_input("real_ideo"), kiln_input("race_adj"),
                                      kiln_eq(age, 2),         kiln_eq(age, 3),
                                      kiln_eq(age, 4),         kiln_input("educ1"),
                                      kiln_input("gender"),    kiln_input("income")};
    kiln_tensor mean = flat_linear_mean(8, predictors);
    observe_normal(kiln_input("partyid7"), mean, kiln_flat(kiln_positive()));
}

void posterior_eight_schools(void *context) {
    (void)context;
    kiln_tensor y = kiln_input("y");
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 5));
    kiln_tensor tau = kiln_sample("tau", kiln_half_cauchy(5));
    KILN_PLATE("schools", kiln_size(y, 0)) {
        kiln_tensor eta = kiln_sample("eta", kiln_normal(0, 1));
        kiln_tensor theta = kiln_deterministic("theta", kiln_add(mu, kiln_mul(tau, eta)));
        kiln_observe("y", kiln_normal(theta, kiln_input("sigma")), y);
    }
}

void posterior_gp_poisson(void *context) {
    (void)context;
    kiln_tensor x = kiln_input("x");
    int64_t count = kiln_size(x, 0);
    kiln_tensor rho = kiln_sample("rho", kiln_gamma(25, 4));
    kiln_tensor alpha = kiln_sample("alpha", kiln_half_normal(2));
    kiln_tensor eta = kiln_sample("eta", kiln_iid(kiln_normal(0, 1), count));

    kiln_tensor distance = kiln_div(kiln_sub(kiln_unsqueeze(x, -1), x), rho);
    kiln_tensor correlation = kiln_exp(kiln_mul(-0.5, kiln_square(distance)));
    kiln_tensor diagonal = kiln_eq(kiln_unsqueeze(kiln_arange(count), -1), kiln_arange(count));
    kiln_tensor covariance =
        kiln_add(kiln_mul(kiln_square(alpha), correlation), kiln_mul(1e-10, diagonal));
    kiln_tensor f = kiln_deterministic("f", kiln_matmul(kiln_cholesky(covariance), eta));
    KILN_PLATE("points", count) {
        kiln_observe("k", kiln_poisson_log(f), kiln_input("k"));
    }
}
