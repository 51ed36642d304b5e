/* Moments, distribution functions and quantiles of any distribution. */
#include "ppl/distribution/distribution.h"

#include <kiln/functions.h>
#include <math.h>

/* ---- Moments ---- */

static kiln_tensor lacks(const kiln_dist *density, const char *call, const char *what) {
    return kiln_fail_tensor("%s: %s has no %s", call, density->family->name, what);
}

static kiln_tensor moment(const kiln_dist *density, const char *name,
                          kiln_tensor (*formula)(const kiln_tensor *)) {
    kiln_tensor t = kiln_cast(formula(density->arguments), KILN_REAL);
    t = kiln_dist_result(density, name, t, density->shape);
    return kiln_dist_checked(density, t, density->core_rank);
}

kiln_tensor kiln_distribution_mean(kiln_distribution distribution) {
    const kiln_dist *density = kiln_dist_of(distribution);
    if (!density) return (kiln_tensor){0};
    if (!density->family->mean) return lacks(density, "kiln_distribution_mean", "mean");
    return moment(density, "mean", density->family->mean);
}

kiln_tensor kiln_distribution_variance(kiln_distribution distribution) {
    const kiln_dist *density = kiln_dist_of(distribution);
    if (!density) return (kiln_tensor){0};
    if (!density->family->variance) return lacks(density, "kiln_distribution_variance", "variance");
    return moment(density, "variance", density->family->variance);
}

/* ---- Distribution functions ---- */

bool kiln_dist_has_cdf(const kiln_dist *density) {
    const kiln_family *family = density->family;
    for (int i = 0; i < density->child_count; i++)
        if (!kiln_dist_has_cdf(density->children[i].density)) return false;
    return family->cdf || family->log_cdf || family->log_survival;
}

bool kiln_dist_has_icdf(const kiln_dist *density) {
    for (int i = 0; i < density->child_count; i++)
        if (!kiln_dist_has_icdf(density->children[i].density)) return false;
    return density->family->icdf != NULL;
}

static kiln_tensor cdf_within(const kiln_dist *density, kiln_tensor value) {
    const kiln_family *family = density->family;
    if (family->cdf) return family->cdf(density->arguments, value);
    if (family->log_cdf) return kiln_exp(family->log_cdf(density->arguments, value));
    return kiln_neg(kiln_expm1(family->log_survival(density->arguments, value)));
}

static kiln_tensor log_cdf_within(const kiln_dist *density, kiln_tensor value) {
    const kiln_family *family = density->family;
    if (family->log_cdf) return family->log_cdf(density->arguments, value);
    if (family->cdf) return kiln_log(family->cdf(density->arguments, value));
    return kiln_log1mexp(family->log_survival(density->arguments, value));
}

static kiln_tensor log_survival_within(const kiln_dist *density, kiln_tensor value) {
    const kiln_family *family = density->family;
    if (family->log_survival) return family->log_survival(density->arguments, value);
    if (family->log_cdf) return kiln_log1mexp(family->log_cdf(density->arguments, value));
    return kiln_log1p(kiln_neg(family->cdf(density->arguments, value)));
}

typedef struct function {
    const char *call;
    kiln_tensor (*within)(const kiln_dist *density, kiln_tensor value);
    double below, above; /* its values on either side of the support */
} function;

/* A point at which every formula is finite, to stand in for those outside the support. */
static kiln_tensor inner_point(kiln_constraint support) {
    bool has_low = kiln_given(support.low), has_high = kiln_given(support.high);
    if (has_low && kiln_constraint_is_discrete(support)) return support.low;
    if (has_low && has_high) return kiln_mul(0.5, kiln_add(support.low, support.high));
    if (has_low) return kiln_add(support.low, 1, kiln_abs(support.low));
    return has_high ? kiln_sub(support.high, kiln_add(1, kiln_abs(support.high))) : kiln_scalar(0);
}

static kiln_tensor everywhere(const kiln_dist *density, const function *f, kiln_tensor value) {
    bool discrete = kiln_constraint_is_discrete(density->support);
    if (discrete) value = kiln_floor(value);
    /* One that holds others may have mass on a bound, and leaves the ends to them. */
    if (density->child_count > 0) return f->within(density, value);
    kiln_tensor low = density->support.low, high = density->support.high;
    kiln_tensor below = !kiln_given(low) ? kiln_eq(value, -INFINITY)
                        : discrete       ? kiln_lt(value, low)
                                         : kiln_le(value, low);
    kiln_tensor above = kiln_ge(value, kiln_given(high) ? high : kiln_scalar(INFINITY));
    value = kiln_where(kiln_or(below, above), kiln_detach(inner_point(density->support)), value);
    return kiln_where(below, f->below, kiln_where(above, f->above, f->within(density, value)));
}

/* The shape of the result; false, with an error, if the call does not apply. */
static bool applies(const kiln_dist *density, const char *call, kiln_tensor at, kiln_shape *shape) {
    if (density->event_rank > 0)
        kiln_fail("%s needs a distribution of single numbers, but this %s has event rank %d", call,
                  density->family->name, density->event_rank);
    else if (!kiln_shape_broadcast(kiln_shape_of(at), density->shape, shape))
        kiln_fail("%s: a value shaped %s does not fit %s, shaped %s", call,
                  kiln_shape_format(kiln_shape_of(at)).chars, density->family->name,
                  kiln_shape_format(density->shape).chars);
    return !kiln_failed();
}

static kiln_tensor evaluate(kiln_distribution distribution, function f, kiln_tensor value) {
    const kiln_dist *density = kiln_dist_of(distribution);
    kiln_shape shape = {0};
    if (!density || !applies(density, f.call, value, &shape)) return (kiln_tensor){0};
    const kiln_family *family = density->family;
    if (!family->cdf && !family->log_cdf && !family->log_survival)
        return lacks(density, f.call, "distribution function");
    if (kiln_kind_of(value) < KILN_REAL) value = kiln_cast(value, KILN_REAL);
    kiln_tensor t = kiln_dist_result(density, "cdf", everywhere(density, &f, value), shape);
    return kiln_dist_checked(density, t, 0);
}

kiln_tensor(kiln_cdf)(kiln_distribution distribution, kiln_tensor value) {
    return evaluate(distribution, (function){"kiln_cdf", cdf_within, 0, 1}, value);
}

kiln_tensor(kiln_log_cdf)(kiln_distribution distribution, kiln_tensor value) {
    return evaluate(distribution, (function){"kiln_log_cdf", log_cdf_within, -INFINITY, 0}, value);
}

kiln_tensor(kiln_log_survival)(kiln_distribution distribution, kiln_tensor value) {
    return evaluate(distribution,
                    (function){"kiln_log_survival", log_survival_within, 0, -INFINITY}, value);
}

kiln_tensor(kiln_icdf)(kiln_distribution distribution, kiln_tensor probability) {
    const kiln_dist *density = kiln_dist_of(distribution);
    kiln_shape shape = {0};
    if (!density || !applies(density, "kiln_icdf", probability, &shape)) return (kiln_tensor){0};
    if (!density->family->icdf) return lacks(density, "kiln_icdf", "inverse distribution function");
    if (kiln_kind_of(probability) < KILN_REAL) probability = kiln_cast(probability, KILN_REAL);
    kiln_tensor t = density->family->icdf(density->arguments, probability);
    if (!kiln_always_within(probability, 0, 1))
        t = kiln_where(kiln_and(kiln_ge(probability, 0), kiln_le(probability, 1)), t, NAN);
    return kiln_dist_checked(density, kiln_dist_result(density, "icdf", t, shape), 0);
}
