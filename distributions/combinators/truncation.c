/* The quantiles and moments of a distribution between two bounds. Moments are sums over whole
 * numbers, or integrals of the quantile function. */
#include "distributions/combinators/truncation.h"

/* The tanh-sinh rule, which leaves out a probability of 1e-100 at each end. */
enum { STEPS_PER_UNIT = 24, HALF_NODES = 5 * STEPS_PER_UNIT };
enum { MOST_SUMMED = 1 << 20 };
/* Quantiles further out in a heavy tail fall short, so only a small share may come from there. */
static const double least_trusted_tail = 1e-15, most_doubt = 1e-4;
/* A difference from the base's moment keeps six digits down to this mass. */
static const double least_subtracted_mass = 1e-9;

/* With one bound, the tail that it cuts off from is all that the search has to compute. */
kiln_tensor kiln_truncation_quantile(const kiln_truncation *truncation, kiln_tensor log_below,
                                     kiln_tensor log_above) {
    kiln_tensor below = kiln_add(log_below, kiln_wide(truncation->log_kept));
    kiln_tensor above = kiln_add(log_above, kiln_wide(truncation->log_kept));
    if (!kiln_given(truncation->log_before)) {
        above = (kiln_tensor){0};
    } else if (!kiln_given(truncation->log_after)) {
        below = (kiln_tensor){0};
    } else {
        below = kiln_logaddexp(below, truncation->log_before);
        above = kiln_logaddexp(above, truncation->log_after);
    }
    return kiln_quantile(truncation->base, below, above, truncation->support);
}

/* 0 .. count-1, along an axis before all of the batch's. */
static kiln_tensor leading(const kiln_truncation *truncation, int64_t count) {
    return kiln_trailing_axes(kiln_wide(kiln_arange(count)), truncation->rank);
}

static kiln_tensor deviation(kiln_tensor x, kiln_tensor centre) {
    return kiln_given(centre) ? kiln_square(kiln_sub(x, centre)) : x;
}

/* The same moment of the whole base. */
static kiln_tensor whole_moment(kiln_distribution base, kiln_tensor centre) {
    kiln_tensor moment = deviation(kiln_distribution_mean(base), centre);
    return kiln_given(centre) ? kiln_add(kiln_distribution_variance(base), moment) : moment;
}

/* What the whole numbers from `low` to `high` add to the moment. */
static kiln_tensor summed(const kiln_truncation *truncation, kiln_tensor low, kiln_tensor high,
                          kiln_tensor centre) {
    kiln_constraint values = kiln_integer_interval(low, high);
    int64_t count = kiln_failed() ? 0 : values.type->count(values);
    if (count < 1 || count > MOST_SUMMED)
        return kiln_fail_tensor(
            "the moments of a bounded %s are sums, so they need bounds that the data fixes, "
            "at most %d apart",
            truncation->base.density->family->name, MOST_SUMMED);
    kiln_tensor x = kiln_add(low, leading(truncation, count));
    kiln_tensor share =
        kiln_exp(kiln_sub(kiln_log_prob(truncation->base, x), truncation->log_kept));
    kiln_tensor counts = kiln_and(kiln_le(x, high), kiln_ne(share, 0));
    return kiln_sum(kiln_where(counts, kiln_mul(share, deviation(x, centre)), 0.0), 0);
}

static kiln_tensor of_counts(const kiln_truncation *truncation, kiln_tensor centre) {
    kiln_tensor low = kiln_low_of(truncation->support), high = kiln_high_of(truncation->support);
    if (!kiln_always_equals(high, INFINITY)) return summed(truncation, low, high, centre);
    kiln_tensor first = kiln_low_of(truncation->base.density->support);
    kiln_tensor whole =
        kiln_div(whole_moment(truncation->base, centre), kiln_exp(truncation->log_kept));
    return kiln_where(kiln_lt(truncation->log_kept, log(least_subtracted_mass)), NAN,
                      kiln_sub(whole, summed(truncation, first, kiln_sub(low, 1), centre)));
}

static kiln_tensor of_reals(const kiln_truncation *truncation, kiln_tensor centre) {
    kiln_tensor t =
        kiln_div(kiln_sub(leading(truncation, 2 * HALF_NODES + 1), HALF_NODES), STEPS_PER_UNIT);
    kiln_tensor logit = kiln_mul(M_PI, kiln_sinh(t));
    kiln_tensor below = kiln_log_sigmoid(logit), above = kiln_log_sigmoid(kiln_neg(logit));
    kiln_tensor weight =
        kiln_mul(M_PI / STEPS_PER_UNIT, kiln_cosh(t), kiln_exp(kiln_add(below, above)));
    kiln_tensor x = kiln_wide(kiln_truncation_quantile(truncation, below, above));
    kiln_tensor terms = kiln_mul(weight, deviation(x, centre)), sizes = kiln_abs(terms);
    kiln_tensor is_far = kiln_gt(kiln_abs(logit), -log(least_trusted_tail));
    kiln_tensor doubt = kiln_sum(kiln_where(is_far, sizes, 0.0), 0);
    kiln_tensor moment = kiln_where(kiln_gt(doubt, kiln_mul(most_doubt, kiln_sum(sizes, 0))), NAN,
                                    kiln_sum(terms, 0));

    if (kiln_given(truncation->support.low) && kiln_given(truncation->support.high) &&
        !truncation->base.density->family->mean)
        return moment;
    /* A tail that is left whole has the moment only if the base does. */
    kiln_tensor falls = kiln_isinf(kiln_low_of(truncation->support)),
                rises = kiln_isinf(kiln_high_of(truncation->support));
    kiln_tensor endless = kiln_given(centre) ? kiln_scalar(INFINITY)
                                             : kiln_add(kiln_where(falls, -INFINITY, 0.0),
                                                        kiln_where(rises, INFINITY, 0.0));
    kiln_tensor heavy = kiln_not(kiln_isfinite(whole_moment(truncation->base, centre)));
    return kiln_where(kiln_and(kiln_or(falls, rises), heavy), endless, moment);
}

kiln_tensor kiln_truncation_moment(const kiln_truncation *truncation, kiln_tensor centre) {
    const kiln_dist *base = truncation->base.density;
    if (kiln_failed()) return (kiln_tensor){0};
    if (kiln_is_discrete(truncation->base)) return of_counts(truncation, centre);
    /* A mixture's quantiles can jump, and a transform can hide that a moment is infinite. */
    if (base->child_count == 0) return of_reals(truncation, centre);
    return kiln_fail_tensor("Kiln has no moments for a truncated or censored %s",
                            base->family->name);
}
