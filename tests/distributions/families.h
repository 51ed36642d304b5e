/* Every family beside GSL's density and distribution function, with points at which to compare. */
#ifndef KILN_TESTS_DISTRIBUTIONS_FAMILIES_H
#define KILN_TESTS_DISTRIBUTIONS_FAMILIES_H

#include "tests/ppl/tracing.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_randist.h>

enum { POINTS = 3, MOST_ARGUMENTS = 3 };

typedef struct family {
    const char *name;
    kiln_distribution (*make)(const kiln_tensor *a);
    double (*density)(double x, const double *a);
    double (*cdf)(double x, const double *a);
    int argument_count;
    bool discrete;
    double arguments[POINTS][MOST_ARGUMENTS];
    double values[POINTS];
} family;

#define DEFINE(name, distribution, density, cdf)                                                   \
    static kiln_distribution name##_make(const kiln_tensor *a) { return distribution; }            \
    static double name##_density(double x, const double *a) { return density; }                    \
    static double name##_cdf(double x, const double *a) { return cdf; }
#define FAMILY(name) #name, name##_make, name##_density, name##_cdf

DEFINE(normal, kiln_normal(a[0], a[1]), gsl_ran_gaussian_pdf(x - a[0], a[1]),
       gsl_cdf_gaussian_P(x - a[0], a[1]))
DEFINE(log_normal, kiln_log_normal(a[0], a[1]), gsl_ran_lognormal_pdf(x, a[0], a[1]),
       gsl_cdf_lognormal_P(x, a[0], a[1]))
DEFINE(half_normal, kiln_half_normal(a[0]), 2 * gsl_ran_gaussian_pdf(x, a[0]),
       2 * gsl_cdf_gaussian_P(x, a[0]) - 1)
DEFINE(half_cauchy, kiln_half_cauchy(a[0]), 2 * gsl_ran_cauchy_pdf(x, a[0]),
       2 * gsl_cdf_cauchy_P(x, a[0]) - 1)
DEFINE(student_t, kiln_student_t(a[0], a[1], a[2]),
       gsl_ran_tdist_pdf((x - a[1]) / a[2], a[0]) / a[2], gsl_cdf_tdist_P((x - a[1]) / a[2], a[0]))
DEFINE(uniform, kiln_uniform(a[0], a[1]), gsl_ran_flat_pdf(x, a[0], a[1]),
       gsl_cdf_flat_P(x, a[0], a[1]))
DEFINE(exponential, kiln_exponential(a[0]), gsl_ran_exponential_pdf(x, 1 / a[0]),
       gsl_cdf_exponential_P(x, 1 / a[0]))
DEFINE(gamma, kiln_gamma(a[0], a[1]), gsl_ran_gamma_pdf(x, a[0], 1 / a[1]),
       gsl_cdf_gamma_P(x, a[0], 1 / a[1]))
DEFINE(beta, kiln_beta(a[0], a[1]), gsl_ran_beta_pdf(x, a[0], a[1]), gsl_cdf_beta_P(x, a[0], a[1]))
DEFINE(bernoulli, kiln_bernoulli(a[0]), gsl_ran_bernoulli_pdf((unsigned)x, a[0]),
       x < 0   ? 0
       : x < 1 ? 1 - a[0]
               : 1)
DEFINE(bernoulli_logits, kiln_bernoulli_logits(a[0]), gsl_cdf_logistic_P(x == 1 ? a[0] : -a[0], 1),
       x < 0   ? 0
       : x < 1 ? gsl_cdf_logistic_Q(a[0], 1)
               : 1)
DEFINE(poisson, kiln_poisson(a[0]), gsl_ran_poisson_pdf((unsigned)x, a[0]),
       x < 0 ? 0 : gsl_cdf_poisson_P((unsigned)x, a[0]))
DEFINE(poisson_log, kiln_poisson_log(a[0]), gsl_ran_poisson_pdf((unsigned)x, exp(a[0])),
       x < 0 ? 0 : gsl_cdf_poisson_P((unsigned)x, exp(a[0])))
DEFINE(negative_binomial2, kiln_negative_binomial2(a[0], a[1]),
       gsl_ran_negative_binomial_pdf((unsigned)x, a[1] / (a[0] + a[1]), a[1]),
       x < 0 ? 0 : gsl_cdf_negative_binomial_P((unsigned)x, a[1] / (a[0] + a[1]), a[1]))

static const family families[] = {
    {FAMILY(normal), 2, false, {{0.3, 1.7}, {-40, 0.05}, {2, 30}}, {-1.2, -40.1, 250}},
    {FAMILY(log_normal), 2, false, {{0.3, 1.7}, {-4, 0.25}, {2, 3}}, {1.2, 0.02, 250}},
    {FAMILY(half_normal), 1, false, {{1.7}, {0.05}, {30}}, {1.2, 0.3, 0.01}},
    {FAMILY(half_cauchy), 1, false, {{1.7}, {0.05}, {30}}, {1.2, 3000, 0.01}},
    {FAMILY(student_t), 3, false, {{3, 0.5, 2}, {0.7, -4, 0.1}, {25, 1, 9}}, {-1.2, 300, 2}},
    {FAMILY(uniform), 2, false, {{-1, 2}, {3, 3.5}, {-90, -10}}, {0.5, 3.4, -11}},
    {FAMILY(exponential), 1, false, {{1.7}, {0.05}, {30}}, {1.2, 0.3, 4}},
    {FAMILY(gamma), 2, false, {{1, 1.7}, {0.2, 0.05}, {24, 3}}, {1.2, 0.003, 7}},
    {FAMILY(beta), 2, false, {{1, 2.5}, {0.3, 0.6}, {20, 1}}, {0.4, 0.003, 0.9}},
    {FAMILY(bernoulli), 1, true, {{0.3}, {0.02}, {0.9}}, {0, 1, 1}},
    {FAMILY(bernoulli_logits), 1, true, {{0.3}, {-2}, {60}}, {0, 1, 0}},
    {FAMILY(poisson), 1, true, {{3.5}, {0.05}, {45}}, {0, 2, 30}},
    {FAMILY(poisson_log), 1, true, {{1.2}, {-3}, {4}}, {0, 2, 30}},
    {FAMILY(negative_binomial2), 2, true, {{3.5, 2}, {0.4, 15}, {45, 0.6}}, {0, 2, 30}},
};
enum { FAMILIES = COUNT(families) };

/* A variable, so that the backend computes with it and nothing is folded on the way. */
static inline kiln_tensor variable_of(const char *name, int number, int count,
                                      const double *values) {
    kiln_text text = {0};
    kiln_text_add(&text, "%s %d", name, number);
    kiln_tensor variable = kiln_variable(kiln_text_string(&text), kiln_vector_of(count, values));
    kiln_text_free(&text);
    return variable;
}

/* One vector over the points for each argument. */
static inline void argument_variables(const family *of, kiln_tensor *arguments) {
    for (int i = 0; i < of->argument_count; i++) {
        double column[POINTS];
        for (int point = 0; point < POINTS; point++) column[point] = of->arguments[point][i];
        arguments[i] = variable_of(of->name, i, POINTS, column);
    }
}

#endif
