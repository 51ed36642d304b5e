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
kiln_tensor kiln_truncation_quantile(const kiln_truncation *window, kiln_tensor log_below,
                                     kiln_tensor log_above) {
    kiln_tensor below = kiln_add(log_below, kiln_wide(window->log_kept));
    kiln_tensor above = kiln_add(log_above, kiln_wide(window->log_kept));
    if (!kiln_given(window->log_before)) {
        above = (kiln_tensor){0};
    } else if (!kiln_given(window->log_after)) {
        below = (kiln_tensor){0};
    } else {
        below = kiln_logaddexp(below, window->log_before);
        above = kiln_logaddexp(above, window->log_after);
    }
    return kiln_quantile(window->base, below, above, window->support);
}

/* 0 .. count-1, along an axis before all of the batch's. */
static kiln_tensor leading(const kiln_truncation *window, int64_t count) {
    return kiln_trailing_axes(kiln_wide(kiln_arange(count)), window->rank);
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
static kiln_tensor summed(const kiln_truncation *window, kiln_tensor low, kiln_tensor high,
                          kiln_tensor centre) {
    kiln_constraint values = kiln_integer_interval(low, high);
    int64_t count = kiln_failed() ? 0 : values.type->count(values);
    if (count < 1 || count > MOST_SUMMED) {
        kiln_fail("the moments of a bounded %s are sums, so they need bounds that the data fixes, "
                  "at most %d apart",
                  window->base.density->family->name, MOST_SUMMED);
        return (kiln_tensor){0};
    }
    kiln_tensor x = kiln_add(low, leading(window, count));
    kiln_tensor share = kiln_exp(kiln_sub(kiln_log_prob(window->base, x), window->log_kept));
    kiln_tensor counts = kiln_and(kiln_le(x, high), kiln_ne(share, 0));
    return kiln_sum(kiln_where(counts, kiln_mul(share, deviation(x, centre)), 0.0), 0);
}

static kiln_tensor of_counts(const kiln_truncation *window, kiln_tensor centre) {
    kiln_tensor low = kiln_low_of(window->support), high = kiln_high_of(window->support);
    if (!kiln_always_equals(high, INFINITY)) return summed(window, low, high, centre);
    kiln_tensor first = kiln_low_of(window->base.density->support);
    kiln_tensor whole = kiln_div(whole_moment(window->base, centre), kiln_exp(window->log_kept));
    return kiln_where(kiln_lt(window->log_kept, log(least_subtracted_mass)), NAN,
                      kiln_sub(whole, summed(window, first, kiln_sub(low, 1), centre)));
}

static kiln_tensor of_reals(const kiln_truncation *window, kiln_tensor centre) {
    kiln_tensor t =
        kiln_div(kiln_sub(leading(window, 2 * HALF_NODES + 1), HALF_NODES), STEPS_PER_UNIT);
    kiln_tensor logit = kiln_mul(M_PI, kiln_sinh(t));
    kiln_tensor below = kiln_log_sigmoid(logit), above = kiln_log_sigmoid(kiln_neg(logit));
    kiln_tensor weight =
        kiln_mul(M_PI / STEPS_PER_UNIT, kiln_cosh(t), kiln_exp(kiln_add(below, above)));
    kiln_tensor x = kiln_wide(kiln_truncation_quantile(window, below, above));
    kiln_tensor terms = kiln_mul(weight, deviation(x, centre)), sizes = kiln_abs(terms);
    kiln_tensor is_far = kiln_gt(kiln_abs(logit), -log(least_trusted_tail));
    kiln_tensor doubt = kiln_sum(kiln_where(is_far, sizes, 0.0), 0);
    kiln_tensor moment = kiln_where(kiln_gt(doubt, kiln_mul(most_doubt, kiln_sum(sizes, 0))), NAN,
                                    kiln_sum(terms, 0));

    if (kiln_given(window->support.low) && kiln_given(window->support.high) &&
        !window->base.density->family->mean)
        return moment;
    /* A tail that is left whole has the moment only if the base does. */
    kiln_tensor falls = kiln_isinf(kiln_low_of(window->support)),
                rises = kiln_isinf(kiln_high_of(window->support));
    kiln_tensor endless = kiln_given(centre) ? kiln_scalar(INFINITY)
                                             : kiln_add(kiln_where(falls, -INFINITY, 0.0),
                                                        kiln_where(rises, INFINITY, 0.0));
    kiln_tensor heavy = kiln_not(kiln_isfinite(whole_moment(window->base, centre)));
    return kiln_where(kiln_and(kiln_or(falls, rises), heavy), endless, moment);
}

kiln_tensor kiln_truncation_moment(const kiln_truncation *window, kiln_tensor centre) {
    const kiln_dist *base = window->base.density;
    if (kiln_failed()) return (kiln_tensor){0};
    if (kiln_is_discrete(window->base)) return of_counts(window, centre);
    /* A mixture's quantiles can jump, and a transform can hide that a moment is infinite. */
    if (base->child_count == 0) return of_reals(window, centre);
    kiln_fail("Kiln has no moments for a truncated or censored %s", base->family->name);
    return (kiln_tensor){0};
}
