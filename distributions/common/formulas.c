/* The pieces of formulas that formulas.h declares. */
#include "distributions/common/formulas.h"

kiln_tensor kiln_z_score(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_div(kiln_sub(value, arguments[0]), arguments[1]);
}

kiln_tensor kiln_from_z_score(const kiln_tensor *arguments, kiln_tensor z) {
    return kiln_add(arguments[0], kiln_mul(arguments[1], z));
}

kiln_tensor kiln_folded(kiln_tensor z) { return kiln_where(kiln_lt(z, 0), kiln_neg(z), z); }

kiln_tensor kiln_log1p_square(kiln_tensor z, kiln_tensor unit) {
    kiln_tensor w = kiln_div(z, unit), huge = kiln_gt(kiln_abs(w), 0x1p56);
    kiln_tensor logarithm = kiln_log1p(kiln_where(huge, kiln_abs(z), kiln_square(w)));
    kiln_tensor value =
        kiln_where(huge, kiln_mul(2, kiln_sub(logarithm, kiln_log(unit))), logarithm);
    kiln_tensor half_slope =
        kiln_div(kiln_where(huge, 1.0, w), kiln_where(huge, w, kiln_add(1, kiln_square(w))));
    return kiln_with_slope(kiln_detach(value), w, kiln_mul(2, half_slope));
}

kiln_tensor kiln_log_quotient(kiln_tensor a, kiln_tensor b) {
    kiln_tensor rough = kiln_sub(kiln_log(a), kiln_log(b));
    kiln_tensor fine = kiln_detach(kiln_log_ratio(kiln_div(a, b), kiln_div(kiln_sub(a, b), b)));
    kiln_tensor value = kiln_where(kiln_lt(kiln_abs(rough), 80), fine, kiln_detach(rough));
    return kiln_with_slope(value, rough, kiln_scalar(1));
}

kiln_tensor kiln_log_smaller(kiln_tensor p, kiln_tensor rest) {
    return kiln_where(kiln_lt(p, 0.5), kiln_log(p), kiln_log1p(kiln_neg(rest)));
}

kiln_tensor kiln_log_cdf_of_hazard(kiln_tensor log_hazard) {
    return kiln_where(kiln_lt(log_hazard, -40), log_hazard,
                      kiln_log1mexp(kiln_neg(kiln_exp(kiln_minimum(log_hazard, 7)))));
}

kiln_tensor kiln_with_edge(kiln_tensor inside, kiln_tensor log_gap, kiln_tensor shape,
                           kiln_tensor level) {
    kiln_tensor limit =
        kiln_where(kiln_eq(shape, 1), level, kiln_detach(kiln_mul(kiln_sub(1, shape), INFINITY)));
    return kiln_where(kiln_eq(log_gap, -INFINITY), limit, inside);
}

/* log1p(excess / a). Near zero, where the rough one has few digits, the deviance holds it. */
static kiln_tensor refined_log(kiln_tensor a, kiln_tensor excess, kiln_tensor rough) {
    kiln_tensor fine = kiln_div(kiln_sub(excess, kiln_deviance(a, excess, rough)), a);
    return kiln_where(kiln_lt(kiln_abs(rough), 0.5), fine, rough);
}

kiln_tensor kiln_gamma_term(kiln_tensor a, kiln_tensor m, kiln_tensor log_m) {
    kiln_tensor excess = kiln_sub(m, a), rough = kiln_sub(log_m, kiln_log(a));
    kiln_tensor value = kiln_detach(kiln_neg(kiln_deviance(a, excess, rough)));
    return kiln_with_slope(kiln_with_slope(value, log_m, kiln_neg(excess)), a,
                           refined_log(a, excess, rough));
}

/* The compiler sums addends apart only where it sees a logarithm among them, so these two functions
 * return one as an addend of its own. */
/* Where the mean has underflowed, only the slope in its logarithm is finite. */
kiln_tensor kiln_with_mean_slope(kiln_tensor term, kiln_tensor mean, kiln_tensor count,
                                 kiln_tensor excess, kiln_tensor at_zero) {
    if (kiln_is_softplus(mean)) /* which is never truly 0, and so needs no cases */
        return kiln_with_slope(term, kiln_log(mean), kiln_neg(excess));
    kiln_tensor none = kiln_eq(count, 0);
    if (!kiln_may_underflow(mean))
        return kiln_with_slope(term, mean,
                               kiln_neg(kiln_where(none, at_zero, kiln_div(excess, mean))));
    term = kiln_with_slope(term, kiln_where(none, 0.0, kiln_log(mean)), kiln_neg(excess));
    return kiln_with_slope(term, kiln_where(none, mean, 0.0), kiln_neg(at_zero));
}

kiln_tensor kiln_factorial_term(kiln_tensor count) {
    kiln_tensor none = kiln_eq(count, 0);
    return kiln_add(kiln_where(none, 0.0, kiln_stirling_from_one(count)),
                    kiln_where(none, 0.0, kiln_log(count)));
}

kiln_tensor kiln_factorial_by_size(kiln_tensor count) {
    kiln_tensor large = kiln_ge(count, KILN_LARGE_COUNT);
    return kiln_add(kiln_where(large, kiln_factorial_term(count), 0.0),
                    kiln_where(large, 0.0, kiln_lgamma(kiln_add(count, 1))));
}

kiln_binomial_term kiln_binomial_term_of(kiln_tensor a, kiln_tensor b, kiln_tensor excess,
                                         kiln_tensor log_p, kiln_tensor log_q) {
    kiln_tensor log_total = kiln_log(kiln_add(a, b)), lack = kiln_neg(excess);
    kiln_tensor rough_a = kiln_add(kiln_sub(log_total, kiln_log(a)), log_p);
    kiln_tensor rough_b = kiln_add(kiln_sub(log_total, kiln_log(b)), log_q);
    return (kiln_binomial_term){
        .value = kiln_detach(
            kiln_neg(kiln_add(kiln_deviance(a, excess, rough_a), kiln_deviance(b, lack, rough_b)))),
        .slope_a = refined_log(a, excess, rough_a),
        .slope_b = refined_log(b, lack, rough_b)};
}
