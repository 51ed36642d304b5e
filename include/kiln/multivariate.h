/* Distributions over categories, vectors and matrices. An argument that is a vector or a matrix
 * lies along its last axes, and any axes before those are batch axes. `probs` are divided by their
 * sum; `logits` are their logarithms plus any constant, and may be minus infinity. */
#ifndef KILN_MULTIVARIATE_H
#define KILN_MULTIVARIATE_H

#include <kiln/distributions.h>

/* One of the numbers 0 .. K-1, for K probabilities or K-1 increasing cutpoints. */
KILN_API kiln_distribution kiln_categorical(kiln_tensor probs);
KILN_API kiln_distribution kiln_categorical_logits(kiln_tensor logits);
KILN_API kiln_distribution kiln_ordered_logistic(kiln_tensor predictor, kiln_tensor cutpoints);

/* Vectors of counts. */
KILN_API kiln_distribution kiln_one_hot_categorical(kiln_tensor probs);
KILN_API kiln_distribution kiln_one_hot_categorical_logits(kiln_tensor logits);
KILN_API kiln_distribution kiln_multinomial(kiln_tensor total_count, kiln_tensor probs);
KILN_API kiln_distribution kiln_multinomial_logits(kiln_tensor total_count, kiln_tensor logits);
KILN_API kiln_distribution kiln_dirichlet_multinomial(kiln_tensor concentration,
                                                      kiln_tensor total_count);

/* Proportions. As the temperature falls to 0, a relaxed one approaches its discrete namesake. */
KILN_API kiln_distribution kiln_dirichlet(kiln_tensor concentration);
KILN_API kiln_distribution kiln_relaxed_bernoulli(kiln_tensor temperature, kiln_tensor probs);
KILN_API kiln_distribution kiln_relaxed_bernoulli_logits(kiln_tensor temperature,
                                                         kiln_tensor logits);
KILN_API kiln_distribution kiln_relaxed_one_hot_categorical(kiln_tensor temperature,
                                                            kiln_tensor probs);
KILN_API kiln_distribution kiln_relaxed_one_hot_categorical_logits(kiln_tensor temperature,
                                                                   kiln_tensor logits);

/* Real vectors. `scale_tril` is the Cholesky factor of the covariance or scale matrix, and a `loc`
 * or `cov_diag` that is a single number stands for a vector of them. */
KILN_API kiln_distribution kiln_multivariate_normal(kiln_tensor loc, kiln_tensor covariance);
KILN_API kiln_distribution kiln_multivariate_normal_cholesky(kiln_tensor loc,
                                                             kiln_tensor scale_tril);
/* The covariance is cov_factor times its transpose, plus cov_diag on the diagonal. */
KILN_API kiln_distribution kiln_low_rank_multivariate_normal(kiln_tensor loc,
                                                             kiln_tensor cov_factor,
                                                             kiln_tensor cov_diag);
KILN_API kiln_distribution kiln_multivariate_student_t(kiln_tensor df, kiln_tensor loc,
                                                       kiln_tensor scale_tril);
/* The position after each of `steps` normal steps from 0. */
KILN_API kiln_distribution kiln_gaussian_random_walk(kiln_tensor scale, int64_t steps);
/* `size` normals of that scale, less their mean. */
KILN_API kiln_distribution kiln_zero_sum_normal(kiln_tensor scale, int64_t size);

/* Matrices: Cholesky factors of correlation matrices, and positive definite ones whose mean is df
 * times the covariance. */
KILN_API kiln_distribution kiln_lkj_cholesky(int64_t size, kiln_tensor concentration);
KILN_API kiln_distribution kiln_wishart(kiln_tensor df, kiln_tensor covariance);
KILN_API kiln_distribution kiln_wishart_cholesky(kiln_tensor df, kiln_tensor scale_tril);

/* All the mass at one point. */
KILN_API kiln_distribution kiln_delta(kiln_tensor point);

/* A series of `steps` observations of a Markov chain over K states, which are summed out. The
 * chain starts from `initial_logits`, shaped (K), and moves before each observation, the first
 * too, by the row of `transition_logits` for the state that it leaves. Those are shaped (K, K) or
 * (steps, K, K), and `observation` has batch shape (K) or (steps, K). Batch axes may go in front
 * of the longer shapes, in which 1 may stand for `steps`. */
KILN_API kiln_distribution kiln_discrete_hmm(kiln_tensor initial_logits,
                                             kiln_tensor transition_logits,
                                             kiln_distribution observation, int64_t steps);

#define kiln_ordered_logistic(predictor, cutpoints)                                                \
    kiln_ordered_logistic(KILN_TENSOR(predictor), cutpoints)
#define kiln_multinomial(total_count, probs) kiln_multinomial(KILN_TENSOR(total_count), probs)
#define kiln_multinomial_logits(total_count, logits)                                               \
    kiln_multinomial_logits(KILN_TENSOR(total_count), logits)
#define kiln_dirichlet_multinomial(concentration, total_count)                                     \
    kiln_dirichlet_multinomial(concentration, KILN_TENSOR(total_count))
#define kiln_relaxed_bernoulli(temperature, probs)                                                 \
    kiln_relaxed_bernoulli(KILN_TENSOR(temperature), KILN_TENSOR(probs))
#define kiln_relaxed_bernoulli_logits(temperature, logits)                                         \
    kiln_relaxed_bernoulli_logits(KILN_TENSOR(temperature), KILN_TENSOR(logits))
#define kiln_relaxed_one_hot_categorical(temperature, probs)                                       \
    kiln_relaxed_one_hot_categorical(KILN_TENSOR(temperature), probs)
#define kiln_relaxed_one_hot_categorical_logits(temperature, logits)                               \
    kiln_relaxed_one_hot_categorical_logits(KILN_TENSOR(temperature), logits)
#define kiln_multivariate_normal(loc, covariance)                                                  \
    kiln_multivariate_normal(KILN_TENSOR(loc), covariance)
#define kiln_multivariate_normal_cholesky(loc, scale_tril)                                         \
    kiln_multivariate_normal_cholesky(KILN_TENSOR(loc), scale_tril)
#define kiln_low_rank_multivariate_normal(loc, cov_factor, cov_diag)                               \
    kiln_low_rank_multivariate_normal(KILN_TENSOR(loc), cov_factor, KILN_TENSOR(cov_diag))
#define kiln_multivariate_student_t(df, loc, scale_tril)                                           \
    kiln_multivariate_student_t(KILN_TENSOR(df), KILN_TENSOR(loc), scale_tril)
#define kiln_gaussian_random_walk(scale, steps) kiln_gaussian_random_walk(KILN_TENSOR(scale), steps)
#define kiln_zero_sum_normal(scale, size) kiln_zero_sum_normal(KILN_TENSOR(scale), size)
#define kiln_lkj_cholesky(size, concentration) kiln_lkj_cholesky(size, KILN_TENSOR(concentration))
#define kiln_wishart(df, covariance) kiln_wishart(KILN_TENSOR(df), covariance)
#define kiln_wishart_cholesky(df, scale_tril) kiln_wishart_cholesky(KILN_TENSOR(df), scale_tril)
#define kiln_delta(point) kiln_delta(KILN_TENSOR(point))

#endif
