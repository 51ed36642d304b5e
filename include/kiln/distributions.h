/* Distributions. Arguments broadcast against each other to the batch shape, whose elements are
 * independent; the event shape is that of one draw. Names and parameterisations are Pyro's. */
#ifndef KILN_DISTRIBUTIONS_H
#define KILN_DISTRIBUTIONS_H

#include <kiln/constraints.h>

/* An immutable handle, owned by the graph as a tensor is; its fields are private. */
typedef struct kiln_distribution {
    const struct kiln_density *density;
    kiln_tensor anchor;
} kiln_distribution;

KILN_API kiln_distribution kiln_normal(kiln_tensor loc, kiln_tensor scale);
KILN_API kiln_distribution kiln_log_normal(kiln_tensor loc, kiln_tensor scale);
KILN_API kiln_distribution kiln_half_normal(kiln_tensor scale);
KILN_API kiln_distribution kiln_half_cauchy(kiln_tensor scale);
KILN_API kiln_distribution kiln_student_t(kiln_tensor df, kiln_tensor loc, kiln_tensor scale);
KILN_API kiln_distribution kiln_uniform(kiln_tensor low, kiln_tensor high);
KILN_API kiln_distribution kiln_exponential(kiln_tensor rate);
KILN_API kiln_distribution kiln_gamma(kiln_tensor concentration, kiln_tensor rate);
KILN_API kiln_distribution kiln_beta(kiln_tensor concentration1, kiln_tensor concentration0);
KILN_API kiln_distribution kiln_bernoulli(kiln_tensor probs);
KILN_API kiln_distribution kiln_bernoulli_logits(kiln_tensor logits);
KILN_API kiln_distribution kiln_poisson(kiln_tensor rate);
KILN_API kiln_distribution kiln_poisson_log(kiln_tensor log_rate);
KILN_API kiln_distribution kiln_negative_binomial2(kiln_tensor mean, kiln_tensor concentration);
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

#define kiln_normal(loc, scale) kiln_normal(KILN_LIFT(loc), KILN_LIFT(scale))
#define kiln_log_normal(loc, scale) kiln_log_normal(KILN_LIFT(loc), KILN_LIFT(scale))
#define kiln_half_normal(scale) kiln_half_normal(KILN_LIFT(scale))
#define kiln_half_cauchy(scale) kiln_half_cauchy(KILN_LIFT(scale))
#define kiln_student_t(df, loc, scale)                                                             \
    kiln_student_t(KILN_LIFT(df), KILN_LIFT(loc), KILN_LIFT(scale))
#define kiln_uniform(low, high) kiln_uniform(KILN_LIFT(low), KILN_LIFT(high))
#define kiln_exponential(rate) kiln_exponential(KILN_LIFT(rate))
#define kiln_gamma(concentration, rate) kiln_gamma(KILN_LIFT(concentration), KILN_LIFT(rate))
#define kiln_beta(concentration1, concentration0)                                                  \
    kiln_beta(KILN_LIFT(concentration1), KILN_LIFT(concentration0))
#define kiln_bernoulli(probs) kiln_bernoulli(KILN_LIFT(probs))
#define kiln_bernoulli_logits(logits) kiln_bernoulli_logits(KILN_LIFT(logits))
#define kiln_poisson(rate) kiln_poisson(KILN_LIFT(rate))
#define kiln_poisson_log(log_rate) kiln_poisson_log(KILN_LIFT(log_rate))
#define kiln_negative_binomial2(mean, concentration)                                               \
    kiln_negative_binomial2(KILN_LIFT(mean), KILN_LIFT(concentration))
#define kiln_iid(distribution, ...) kiln_iid_of(distribution, KILN_LIST(int64_t, __VA_ARGS__))
#define kiln_log_prob(distribution, value) kiln_log_prob(distribution, KILN_LIFT(value))
#define kiln_cdf(distribution, value) kiln_cdf(distribution, KILN_LIFT(value))
#define kiln_log_cdf(distribution, value) kiln_log_cdf(distribution, KILN_LIFT(value))
#define kiln_log_survival(distribution, value) kiln_log_survival(distribution, KILN_LIFT(value))
#define kiln_icdf(distribution, probability) kiln_icdf(distribution, KILN_LIFT(probability))

#endif
