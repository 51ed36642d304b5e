/* Pieces of the formulas of distributions over single numbers, accurate in float32. */
#ifndef KILN_DISTRIBUTIONS_COMMON_FORMULAS_H
#define KILN_DISTRIBUTIONS_COMMON_FORMULAS_H

#include "distributions/common/common.h"
#include "tensor/special.h"

/* (value - loc) / scale and its inverse, where loc and scale are the first two of `arguments`. */
kiln_tensor kiln_z_score(const kiln_tensor *arguments, kiln_tensor value);
kiln_tensor kiln_from_z_score(const kiln_tensor *arguments, kiln_tensor z);
/* |z|, with the derivatives of z itself at 0, for formulas that are smooth there. */
kiln_tensor kiln_folded(kiln_tensor z);

/* log1p((z / unit)^2), without overflow. */
kiln_tensor kiln_log1p_square(kiln_tensor z, kiln_tensor unit);
kiln_tensor kiln_log_quotient(kiln_tensor a,
                              kiln_tensor b); /* accurate near 1, and without overflow */
kiln_tensor kiln_log_smaller(kiln_tensor p, kiln_tensor rest); /* log p, given also 1 - p */
kiln_tensor kiln_log_cdf_of_hazard(kiln_tensor log_hazard);    /* log(1 - exp(-hazard)) */

/* The log density `inside`, but where log_gap is minus infinity the limit of one that goes as
 * gap^(shape - 1), which is `level` if the shape is 1. */
kiln_tensor kiln_with_edge(kiln_tensor inside, kiln_tensor log_gap, kiln_tensor shape,
                           kiln_tensor level);

/* ---- Large counts and shapes, in Loader's saddle-point form ---- */

/* a log(m / a) + a - m. With -stirling(a) it is the log of m^a exp(-m) / Gamma(a). */
kiln_tensor kiln_gamma_term(kiln_tensor a, kiln_tensor m, kiln_tensor log_m);
/* The log mass `term` of a count, with the slope -excess / mean in its mean, which for a count of 0
 * is -at_zero. */
kiln_tensor kiln_with_mean_slope(kiln_tensor term, kiln_tensor mean, kiln_tensor count,
                                 kiln_tensor excess, kiln_tensor at_zero);
/* log(count!) - count log(count) + count */
kiln_tensor kiln_factorial_term(kiln_tensor count);
/* That from KILN_LARGE_COUNT, and log(count!) below it. */
kiln_tensor kiln_factorial_by_size(kiln_tensor count);

/* a log(t p / a) + b log(t q / b), where t = a + b and p + q = 1. */
typedef struct kiln_binomial_term {
    kiln_tensor value;            /* detached; its derivative in log(p / q) is -excess */
    kiln_tensor slope_a, slope_b; /* its derivatives in a and b */
} kiln_binomial_term;

/* The excess is t p - a, or b p - a q, which the caller forms as well as it can. */
kiln_binomial_term kiln_binomial_term_of(kiln_tensor a, kiln_tensor b, kiln_tensor excess,
                                         kiln_tensor log_p, kiln_tensor log_q);

/* ---- Distribution functions ---- */

/* Defines a family's two logarithms from its function for the logit of P(X <= value). */
#define KILN_TAILS(logit, log_cdf, log_survival)                                                   \
    static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {                  \
        return kiln_as_wide_as(value, kiln_log_sigmoid(logit(arguments, value)));                  \
    }                                                                                              \
    static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {             \
        return kiln_as_wide_as(value, kiln_log_sigmoid(kiln_neg(logit(arguments, value))));        \
    }

#endif
