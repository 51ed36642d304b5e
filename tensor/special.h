/* Elementwise calls from which the library builds accurate densities and distribution functions. */
#ifndef KILN_TENSOR_SPECIAL_H
#define KILN_TENSOR_SPECIAL_H

#include "tensor/graph.h"

/* `value`, with `slope` added to its derivative in x. A formula whose automatic gradient would
 * cancel is detached, and then given a slope in each of its inputs. */
kiln_tensor kiln_with_slope(kiln_tensor value, kiln_tensor x, kiln_tensor slope);

/* Whether t is an exponential, so that kiln_log(t) is exact and costs nothing. */
bool kiln_is_exp(kiln_tensor t);
bool kiln_is_softplus(kiln_tensor t);
/* Whether a factor of t has a tail that underflows, where kiln_log(t) is still finite. */
bool kiln_may_underflow(kiln_tensor t);

/* The nearest positive normal number, and the nearest number below 1. The logarithms of an
 * exponential or a sigmoid are still those of the exact value. */
kiln_tensor kiln_keep_positive(kiln_tensor x);
kiln_tensor kiln_keep_below_one(kiln_tensor x);

/* ---- The parts of Stirling's formula ---- */

enum { KILN_LARGE_COUNT = 64 };

/* lgamma(a) - a log a + a, for a > 0, and its derivative. Both are cheaper from 1. */
kiln_tensor kiln_stirling(kiln_tensor a);
kiln_tensor kiln_stirling_slope(kiln_tensor a);
kiln_tensor kiln_stirling_from_one(kiln_tensor a);
kiln_tensor kiln_stirling_slope_from_one(kiln_tensor a);
/* log(ratio), given also excess = ratio - 1. */
kiln_tensor kiln_log_ratio(kiln_tensor ratio, kiln_tensor excess);
/* excess - count log_ratio, where log_ratio is log1p(excess / count) but may be rough. */
kiln_tensor kiln_deviance(kiln_tensor count, kiln_tensor excess, kiln_tensor log_ratio);
/* The deviance of a Poisson or negative binomial count from KILN_LARGE_COUNT, and 0 below that.
 * They have no gradient. */
kiln_tensor kiln_poisson_deviance(kiln_tensor count, kiln_tensor log_mean);
kiln_tensor kiln_dispersed_deviance(kiln_tensor count, kiln_tensor mean, kiln_tensor shape);

/* ---- In float64, whatever the program's precision ---- */

kiln_tensor kiln_wide(kiln_tensor t);
/* The result in the program's precision, unless x is wide itself. */
kiln_tensor kiln_as_wide_as(kiln_tensor x, kiln_tensor result);
/* The logit of the distribution function of Gamma(a, 1), and of Beta(a, b), and their inverses. */
kiln_tensor kiln_gamma_logit(kiln_tensor a, kiln_tensor log_x);
kiln_tensor kiln_gamma_log_quantile(kiln_tensor a, kiln_tensor logit);
kiln_tensor kiln_beta_logit(kiln_tensor a, kiln_tensor b, kiln_tensor logit_x);
kiln_tensor kiln_beta_logit_quantile(kiln_tensor a, kiln_tensor b, kiln_tensor logit);
/* Their arguments: infinite at the ends, where the gradient is 0. */
kiln_tensor kiln_wide_log(kiln_tensor x);
kiln_tensor kiln_wide_logit(kiln_tensor p);
kiln_tensor kiln_scaled_bessel(int order, kiln_tensor x); /* exp(-|x|) I(x), of order 0 or 1 */

#endif
