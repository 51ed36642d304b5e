/* Distributions. Arguments broadcast against each other to the batch shape, whose elements are
 * independent; the event shape is that of one draw. Names and parameterisations are Pyro's. */
#ifndef KILN_DISTRIBUTIONS_H
#define KILN_DISTRIBUTIONS_H

#include <kiln/constraints.h>

/* An immutable handle, owned by the graph as a tensor is; its fields are private. */
typedef struct kiln_distribution {
    const struct kiln_dist *density;
    kiln_tensor anchor;
} kiln_distribution;

/* Of real numbers. */
KILN_API kiln_distribution kiln_normal(kiln_tensor loc, kiln_tensor scale);
KILN_API kiln_distribution kiln_log_normal(kiln_tensor loc, kiln_tensor scale);
KILN_API kiln_distribution kiln_half_normal(kiln_tensor scale);
KILN_API kiln_distribution kiln_cauchy(kiln_tensor loc, kiln_tensor scale);
KILN_API kiln_distribution kiln_half_cauchy(kiln_tensor scale);
KILN_API kiln_distribution kiln_student_t(kiln_tensor df, kiln_tensor loc, kiln_tensor scale);
KILN_API kiln_distribution kiln_laplace(kiln_tensor loc, kiln_tensor scale);
KILN_API kiln_distribution kiln_logistic(kiln_tensor loc, kiln_tensor scale);
KILN_API kiln_distribution kiln_gumbel(kiln_tensor loc, kiln_tensor scale);
KILN_API kiln_distribution kiln_uniform(kiln_tensor low, kiln_tensor high);
KILN_API kiln_distribution kiln_exponential(kiln_tensor rate);
KILN_API kiln_distribution kiln_gamma(kiln_tensor concentration, kiln_tensor rate);
KILN_API kiln_distribution kiln_inverse_gamma(kiln_tensor concentration, kiln_tensor rate);
KILN_API kiln_distribution kiln_chi2(kiln_tensor df);
KILN_API kiln_distribution kiln_beta(kiln_tensor concentration1, kiln_tensor concentration0);
KILN_API kiln_distribution kiln_weibull(kiln_tensor scale, kiln_tensor concentration);
KILN_API kiln_distribution kiln_pareto(kiln_tensor scale, kiln_tensor alpha);
KILN_API kiln_distribution kiln_kumaraswamy(kiln_tensor concentration1, kiln_tensor concentration0);
KILN_API kiln_distribution kiln_von_mises(kiln_tensor loc, kiln_tensor concentration);
KILN_API kiln_distribution kiln_truncated_normal(kiln_tensor loc, kiln_tensor scale,
                                                 kiln_tensor low, kiln_tensor high);

/* Of whole numbers. */
KILN_API kiln_distribution kiln_bernoulli(kiln_tensor probs);
KILN_API kiln_distribution kiln_bernoulli_logits(kiln_tensor logits);
KILN_API kiln_distribution kiln_binomial(kiln_tensor total_count, kiln_tensor probs);
KILN_API kiln_distribution kiln_binomial_logits(kiln_tensor total_count, kiln_tensor logits);
KILN_API kiln_distribution kiln_poisson(kiln_tensor rate);
KILN_API kiln_distribution kiln_poisson_log(kiln_tensor log_rate);
KILN_API kiln_distribution kiln_geometric(kiln_tensor probs);
KILN_API kiln_distribution kiln_negative_binomial(kiln_tensor total_count, kiln_tensor logits);
KILN_API kiln_distribution kiln_negative_binomial2(kiln_tensor mean, kiln_tensor concentration);
KILN_API kiln_distribution kiln_beta_binomial(kiln_tensor concentration1,
                                              kiln_tensor concentration0, kiln_tensor total_count);
KILN_API kiln_distribution kiln_zero_inflated_poisson(kiln_tensor gate, kiln_tensor rate);
KILN_API kiln_distribution kiln_discrete_uniform(kiln_tensor low, kiln_tensor high);

/* The improper density that is 1 all over the constraint's set. */
KILN_API kiln_distribution kiln_flat(kiln_constraint constraint);

/* Makes the last `rank` batch axes part of the event. */
KILN_API kiln_distribution kiln_to_event(kiln_distribution distribution, int rank);
/* Broadcasts the last batch axes to `sizes` and makes them part of the event.
 * kiln_iid(distribution, size, ...) is the usual spelling. */
KILN_API kiln_distribution kiln_iid_of(kiln_distribution distribution, int rank,
                                       const int64_t *sizes);

/* The log density, summed over the event axes: minus infinity outside the support, and never
 * finite where an argument is invalid. */
KILN_API kiln_tensor kiln_log_prob(kiln_distribution distribution, kiln_tensor value);

/* Each of these is an error for a family that lacks it, and NaN where an argument is invalid. The
 * moments are those of each element, in the shape of a draw. */
KILN_API kiln_tensor kiln_distribution_mean(kiln_distribution distribution);
KILN_API kiln_tensor kiln_distribution_variance(kiln_distribution distribution);
/* For distributions of single numbers: P(X <= value), its logarithm, that of P(X > value), and the
 * least value whose P(X <= value) reaches the probability. */
KILN_API kiln_tensor kiln_cdf(kiln_distribution distribution, kiln_tensor value);
KILN_API kiln_tensor kiln_log_cdf(kiln_distribution distribution, kiln_tensor value);
KILN_API kiln_tensor kiln_log_survival(kiln_distribution distribution, kiln_tensor value);
KILN_API kiln_tensor kiln_icdf(kiln_distribution distribution, kiln_tensor probability);

#define kiln_normal(loc, scale) kiln_normal(KILN_TENSOR(loc), KILN_TENSOR(scale))
#define kiln_log_normal(loc, scale) kiln_log_normal(KILN_TENSOR(loc), KILN_TENSOR(scale))
#define kiln_half_normal(scale) kiln_half_normal(KILN_TENSOR(scale))
#define kiln_cauchy(loc, scale) kiln_cauchy(KILN_TENSOR(loc), KILN_TENSOR(scale))
#define kiln_half_cauchy(scale) kiln_half_cauchy(KILN_TENSOR(scale))
#define kiln_student_t(df, loc, scale)                                                             \
    kiln_student_t(KILN_TENSOR(df), KILN_TENSOR(loc), KILN_TENSOR(scale))
#define kiln_laplace(loc, scale) kiln_laplace(KILN_TENSOR(loc), KILN_TENSOR(scale))
#define kiln_logistic(loc, scale) kiln_logistic(KILN_TENSOR(loc), KILN_TENSOR(scale))
#define kiln_gumbel(loc, scale) kiln_gumbel(KILN_TENSOR(loc), KILN_TENSOR(scale))
#define kiln_uniform(low, high) kiln_uniform(KILN_TENSOR(low), KILN_TENSOR(high))
#define kiln_exponential(rate) kiln_exponential(KILN_TENSOR(rate))
#define kiln_gamma(concentration, rate) kiln_gamma(KILN_TENSOR(concentration), KILN_TENSOR(rate))
#define kiln_inverse_gamma(concentration, rate)                                                    \
    kiln_inverse_gamma(KILN_TENSOR(concentration), KILN_TENSOR(rate))
#define kiln_chi2(df) kiln_chi2(KILN_TENSOR(df))
#define kiln_beta(concentration1, concentration0)                                                  \
    kiln_beta(KILN_TENSOR(concentration1), KILN_TENSOR(concentration0))
#define kiln_weibull(scale, concentration)                                                         \
    kiln_weibull(KILN_TENSOR(scale), KILN_TENSOR(concentration))
#define kiln_pareto(scale, alpha) kiln_pareto(KILN_TENSOR(scale), KILN_TENSOR(alpha))
#define kiln_kumaraswamy(concentration1, concentration0)                                           \
    kiln_kumaraswamy(KILN_TENSOR(concentration1), KILN_TENSOR(concentration0))
#define kiln_von_mises(loc, concentration)                                                         \
    kiln_von_mises(KILN_TENSOR(loc), KILN_TENSOR(concentration))
#define kiln_truncated_normal(loc, scale, low, high)                                               \
    kiln_truncated_normal(KILN_TENSOR(loc), KILN_TENSOR(scale), KILN_TENSOR(low), KILN_TENSOR(high))
#define kiln_bernoulli(probs) kiln_bernoulli(KILN_TENSOR(probs))
#define kiln_bernoulli_logits(logits) kiln_bernoulli_logits(KILN_TENSOR(logits))
#define kiln_binomial(total_count, probs)                                                          \
    kiln_binomial(KILN_TENSOR(total_count), KILN_TENSOR(probs))
#define kiln_binomial_logits(total_count, logits)                                                  \
    kiln_binomial_logits(KILN_TENSOR(total_count), KILN_TENSOR(logits))
#define kiln_poisson(rate) kiln_poisson(KILN_TENSOR(rate))
#define kiln_poisson_log(log_rate) kiln_poisson_log(KILN_TENSOR(log_rate))
#define kiln_geometric(probs) kiln_geometric(KILN_TENSOR(probs))
#define kiln_negative_binomial(total_count, logits)                                                \
    kiln_negative_binomial(KILN_TENSOR(total_count), KILN_TENSOR(logits))
#define kiln_negative_binomial2(mean, concentration)                                               \
    kiln_negative_binomial2(KILN_TENSOR(mean), KILN_TENSOR(concentration))
#define kiln_beta_binomial(concentration1, concentration0, total_count)                            \
    kiln_beta_binomial(KILN_TENSOR(concentration1), KILN_TENSOR(concentration0),                   \
                       KILN_TENSOR(total_count))
#define kiln_zero_inflated_poisson(gate, rate)                                                     \
    kiln_zero_inflated_poisson(KILN_TENSOR(gate), KILN_TENSOR(rate))
#define kiln_discrete_uniform(low, high) kiln_discrete_uniform(KILN_TENSOR(low), KILN_TENSOR(high))
#define kiln_iid(distribution, ...) kiln_iid_of(distribution, KILN_LIST(int64_t, __VA_ARGS__))
#define kiln_log_prob(distribution, value) kiln_log_prob(distribution, KILN_TENSOR(value))
#define kiln_cdf(distribution, value) kiln_cdf(distribution, KILN_TENSOR(value))
#define kiln_log_cdf(distribution, value) kiln_log_cdf(distribution, KILN_TENSOR(value))
#define kiln_log_survival(distribution, value) kiln_log_survival(distribution, KILN_TENSOR(value))
#define kiln_icdf(distribution, probability) kiln_icdf(distribution, KILN_TENSOR(probability))

#endif
