/* Every distribution over single numbers, by the name of its table, with arguments at which to draw
 * from it: two ordinary sets, and then two extreme ones. */
#ifndef KILN_TESTS_DISTRIBUTIONS_CATALOGUE_H
#define KILN_TESTS_DISTRIBUTIONS_CATALOGUE_H

#include "tests/ppl/tracing.h"

enum { SETS = 4, ORDINARY_SETS = 2, LONGEST_SET = 4 };

/* clang-format off */
#define CATALOGUE(X) \
    X(Normal, 2, kiln_normal(a[0], a[1]), {0.3, 1.7}, {-40, 0.05}, {0, 1e-28}, {1e6, 1e25}) \
    X(LogNormal, 2, kiln_log_normal(a[0], a[1]), {0.3, 0.5}, {-4, 0.25}, {0, 1e4}, {60, 0.01}) \
    X(HalfNormal, 1, kiln_half_normal(a[0]), {1.7}, {0.05}, {1e-28}, {1e28}) \
    X(Cauchy, 2, kiln_cauchy(a[0], a[1]), {0.3, 1.7}, {-40, 0.05}, {0, 1e-25}, {5, 1e25}) \
    X(HalfCauchy, 1, kiln_half_cauchy(a[0]), {1.7}, {0.05}, {1e-25}, {1e25}) \
    X(StudentT, 3, kiln_student_t(a[0], a[1], a[2]), \
      {9, 0.5, 2}, {25, -4, 0.1}, {0.001, 1, 3}, {1e11, 0, 1}) \
    X(Laplace, 2, kiln_laplace(a[0], a[1]), {0.3, 1.7}, {-40, 0.05}, {0, 1e-28}, {5, 1e28}) \
    X(Logistic, 2, kiln_logistic(a[0], a[1]), {0.3, 1.7}, {-40, 0.05}, {0, 1e-28}, {5, 1e28}) \
    X(Gumbel, 2, kiln_gumbel(a[0], a[1]), {0.3, 1.7}, {-40, 0.05}, {0, 1e-28}, {5, 1e28}) \
    X(Uniform, 2, kiln_uniform(a[0], a[1]), {-1, 2}, {-90, -10}, {0, 1e-25}, {-3e38, 3e38}) \
    X(Exponential, 1, kiln_exponential(a[0]), {1.7}, {0.05}, {1e-25}, {1e25}) \
    X(Gamma, 2, kiln_gamma(a[0], a[1]), {0.6, 1.7}, {24, 3}, {0.001, 1}, {1e7, 1e7}) \
    X(InverseGamma, 2, kiln_inverse_gamma(a[0], a[1]), {9, 1.7}, {24, 3}, {0.001, 0.001}, {1e7, 2}) \
    X(Chi2, 1, kiln_chi2(a[0]), {1}, {7.5}, {0.004}, {1e6}) \
    X(Beta, 2, kiln_beta(a[0], a[1]), {1, 2.5}, {0.3, 0.6}, {0.001, 0.002}, {1e6, 3e6}) \
    X(Weibull, 2, kiln_weibull(a[0], a[1]), {2, 1.5}, {0.3, 0.8}, {1, 0.005}, {3, 1e4}) \
    X(Pareto, 2, kiln_pareto(a[0], a[1]), {2, 9}, {0.3, 20}, {2, 0.01}, {1e20, 1e4}) \
    X(Kumaraswamy, 2, kiln_kumaraswamy(a[0], a[1]), {2, 5}, {0.5, 0.6}, {0.002, 0.01}, {5, 1e7}) \
    X(VonMises, 2, kiln_von_mises(a[0], a[1]), {0.5, 2}, {-9, 0.4}, {1, 0}, {2, 1e5}) \
    X(TruncatedNormal, 4, kiln_truncated_normal(a[0], a[1], a[2], a[3]), \
      {1, 2, -1, 4}, {0, 1, 1.5, INFINITY}, {0, 1, -200, -150}, {3, 1e6, 0, 1}) \
    X(Bernoulli_probs, 1, kiln_bernoulli(a[0]), {0.3}, {0.9}, {0}, {1}) \
    X(Bernoulli_logits, 1, kiln_bernoulli_logits(a[0]), {0.3}, {-2}, {90}, {-1e4}) \
    X(Binomial_probs, 2, kiln_binomial(a[0], a[1]), {12, 0.3}, {45, 0.75}, {1e7, 0.4}, {9, 1}) \
    X(Binomial_logits, 2, kiln_binomial_logits(a[0], a[1]), {20, 0}, {300, -2}, {1e7, 15}, {0, 1}) \
    X(Poisson, 1, kiln_poisson(a[0]), {3.5}, {45}, {2000}, {1e7}) \
    X(Poisson_log, 1, kiln_poisson_log(a[0]), {1.2}, {4}, {-80}, {14}) \
    X(Geometric, 1, kiln_geometric(a[0]), {0.3}, {0.9}, {1e-9}, {1}) \
    X(NegativeBinomial, 2, kiln_negative_binomial(a[0], a[1]), \
      {3.5, 0.5}, {20, -1}, {0.01, 9}, {1e7, -14}) \
    X(NegativeBinomial2, 2, kiln_negative_binomial2(a[0], a[1]), \
      {3.5, 2}, {45, 0.6}, {50, 0x1p30}, {1e7, 1e5}) \
    X(NegativeBinomial2_log, 2, kiln_negative_binomial2(kiln_exp(a[0]), a[1]), \
      {1, 2}, {-1, 15}, {5, 0.01}, {12, 300}) \
    X(BetaBinomial, 3, kiln_beta_binomial(a[0], a[1], a[2]), \
      {2, 3, 12}, {0.5, 0.7, 80}, {1e-4, 2e-4, 30}, {1e6, 2e6, 3000}) \
    X(ZeroInflatedPoisson, 2, kiln_zero_inflated_poisson(a[0], a[1]), \
      {0.3, 2}, {0.8, 30}, {1, 5}, {0.01, 1e6}) \
    X(DiscreteUniform, 2, kiln_discrete_uniform(a[0], a[1]), {1, 6}, {-20, 3}, {4, 4}, {0, 1e7})

#define CONSTRUCTOR(name, count, distribution, ...) \
    static kiln_distribution make_##name(const kiln_tensor *a) { return distribution; }
#define ENTRY(name, count, distribution, ...) {#name, make_##name, count, {__VA_ARGS__}},
/* clang-format on */

typedef struct entry {
    const char *name;
    kiln_distribution (*make)(const kiln_tensor *a);
    int argument_count;
    double sets[SETS][LONGEST_SET];
} entry;

CATALOGUE(CONSTRUCTOR)
static const entry catalogue[] = {CATALOGUE(ENTRY)};
enum { ENTRIES = COUNT(catalogue) };

/* A variable, so that the backend computes with it and nothing is folded on the way. */
static inline kiln_tensor variable_of(const char *name, int number, int count,
                                      const double *values) {
    kiln_text text = {0};
    kiln_text_add(&text, "%s %d", name, number);
    kiln_tensor variable = kiln_variable(kiln_text_string(&text), kiln_vector_of(count, values));
    kiln_text_free(&text);
    return variable;
}

/* A number that the graph cannot see through. */
static inline kiln_tensor opaque(double number) {
    static int made;
    return kiln_at(variable_of("opaque", made++, 1, &number), 0);
}

static inline bool is_discrete(kiln_distribution distribution) {
    return kiln_constraint_is_discrete(distribution.density->support);
}

#endif
