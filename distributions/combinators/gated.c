/* Zero-inflated and hurdle distributions. Either way, a value other than 0 has the base's
 * probability times one weight, and 0 has what is left. */
#include "distributions/combinators/base.h"

typedef struct gating {
    bool hurdle; /* of a discrete base; for a continuous one the two are the same */
} gating;

static const gating inflating = {false}, hurdling = {true};

static bool is_hurdle(const kiln_tensor *arguments) {
    return ((const gating *)kiln_dist_holding(arguments)->details)->hurdle;
}

static bool has_logits(const kiln_tensor *arguments) {
    return kiln_dist_holding(arguments)->family->arguments[0].rule != KILN_RULE_PROBABILITY;
}

static kiln_tensor log_gate(const kiln_tensor *arguments) {
    return has_logits(arguments) ? kiln_log_sigmoid(arguments[0]) : kiln_log(arguments[0]);
}

static kiln_tensor log_base_zero(const kiln_tensor *arguments) {
    return kiln_without_impossible(kiln_log_prob(kiln_base_of(arguments), 0.0));
}

static kiln_tensor log_weight(const kiln_tensor *arguments) {
    kiln_tensor minus = kiln_neg(arguments[0]);
    kiln_tensor open = has_logits(arguments) ? kiln_log_sigmoid(minus) : kiln_log1p(minus);
    return is_hurdle(arguments) ? kiln_sub(open, kiln_log1mexp(log_base_zero(arguments))) : open;
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_distribution base = kiln_base_of(arguments);
    kiln_tensor other = kiln_add(log_weight(arguments), kiln_log_prob(base, value));
    kiln_tensor zero = log_gate(arguments);
    /* Where the value is 0, `other` is already the base's share of it. */
    if (kiln_is_discrete(base) && !is_hurdle(arguments))
        zero = kiln_logaddexp(zero, kiln_without_impossible(other));
    else
        zero = kiln_dist_checked(base.density, zero, 0);
    return kiln_where(kiln_eq(value, 0), zero, other);
}

static kiln_tensor draw_not_zero(kiln_distribution base, const kiln_noise_address *at) {
    if (kiln_dist_has_cdf(base.density)) return kiln_draw(at, 0, kiln_truncated(base, 1, INFINITY));
    return kiln_dist_draw_within(base.density, at, kiln_integer_interval(1, INFINITY));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_distribution base = kiln_base_of(arguments);
    kiln_distribution gate =
        has_logits(arguments) ? kiln_bernoulli_logits(arguments[0]) : kiln_bernoulli(arguments[0]);
    kiln_tensor other = is_hurdle(arguments) ? draw_not_zero(base, at) : kiln_draw(at, 0, base);
    return kiln_where(kiln_draw(at, 1, gate), 0.0, other);
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    return kiln_mul(kiln_exp(log_weight(arguments)),
                    kiln_distribution_mean(kiln_base_of(arguments)));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_distribution base = kiln_base_of(arguments);
    kiln_tensor logarithm = log_weight(arguments);
    kiln_tensor shift = kiln_mul(kiln_expm1(logarithm), kiln_square(kiln_distribution_mean(base)));
    return kiln_mul(kiln_exp(logarithm), kiln_sub(kiln_distribution_variance(base), shift));
}

/* The log probability of the tail that leads away from 0, which is the base's, weighted. */
static kiln_tensor log_outer_tail(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_distribution base = kiln_base_of(arguments);
    kiln_tensor tail = kiln_log_survival(base, value);
    if (!kiln_always_within(kiln_low_of(base.density->support), 0, INFINITY))
        tail = kiln_where(kiln_lt(value, 0), kiln_log_cdf(base, value), tail);
    else
        tail = kiln_where(kiln_lt(value, 0), -INFINITY, tail);
    return kiln_minimum(kiln_add(log_weight(arguments), tail), 0);
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor tail = log_outer_tail(arguments, value);
    return kiln_where(kiln_lt(value, 0), tail, kiln_log1mexp(tail));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor tail = log_outer_tail(arguments, value);
    return kiln_where(kiln_lt(value, 0), kiln_log1mexp(tail), tail);
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_distribution base = kiln_base_of(arguments);
    kiln_tensor lower = kiln_sub(kiln_log(probability), log_weight(arguments));
    kiln_tensor upper = kiln_sub(kiln_log1p(kiln_neg(probability)), log_weight(arguments));
    kiln_tensor positive = kiln_lt(upper, kiln_log_survival(base, 0.0));
    kiln_tensor negative = kiln_le(lower, kiln_log_cdf(base, kiln_is_discrete(base) ? -1.0 : 0.0));
    kiln_tensor other =
        kiln_quantile(base, kiln_where(positive, kiln_log1mexp(upper), lower),
                      kiln_where(positive, upper, kiln_log1mexp(lower)), base.density->support);
    return kiln_where(kiln_or(positive, negative), other, 0.0);
}

#define GATED(title, ...)                                                                          \
    {                                                                                              \
        .name = (title), .arguments = {{__VA_ARGS__}}, .log_prob = log_prob, .draw = draw,         \
        .mean = mean, .variance = variance, .log_cdf = log_cdf, .log_survival = log_survival,      \
        .icdf = icdf                                                                               \
    }
#define BY_PROBS .name = "gate", .rule = KILN_RULE_PROBABILITY
#define BY_LOGITS .name = "gate_logits", .rule = KILN_RULE_NUMBER
static const kiln_family inflated = GATED("ZeroInflated", BY_PROBS);
static const kiln_family inflated_by_logits = GATED("ZeroInflated", BY_LOGITS);
static const kiln_family hurdle = GATED("Hurdle", BY_PROBS);
static const kiln_family hurdle_by_logits = GATED("Hurdle", BY_LOGITS);

static kiln_distribution gated(const char *call, const kiln_family *family, kiln_distribution base,
                               kiln_tensor gate) {
    const kiln_dist *density =
        kiln_base_check(call, base, KILN_NEEDS_NUMBERS | KILN_NEEDS_NO_ATOMS);
    if (!density) return (kiln_distribution){0};
    bool is_hurdling = kiln_is_discrete(base) && (family == &hurdle || family == &hurdle_by_logits);
    if (is_hurdling && !kiln_always_within(kiln_low_of(density->support), 0, INFINITY))
        kiln_fail("%s needs counts, but this %s may be negative", call, density->family->name);
    kiln_constraint zero = kiln_between(kiln_scalar(0), kiln_scalar(0));
    return kiln_with_atoms(
        kiln_distribution_build((kiln_dist_spec){.family = family,
                                                 .arguments = &gate,
                                                 .support = kiln_hull(density->support, zero),
                                                 .children = &base,
                                                 .child_count = 1,
                                                 .details = is_hurdling ? &hurdling : &inflating}));
}

kiln_distribution(kiln_zero_inflated)(kiln_distribution base, kiln_tensor gate) {
    return gated("kiln_zero_inflated", &inflated, base, gate);
}

kiln_distribution(kiln_zero_inflated_logits)(kiln_distribution base, kiln_tensor gate_logits) {
    return gated("kiln_zero_inflated_logits", &inflated_by_logits, base, gate_logits);
}

kiln_distribution(kiln_hurdle)(kiln_distribution base, kiln_tensor gate) {
    return gated("kiln_hurdle", &hurdle, base, gate);
}

kiln_distribution(kiln_hurdle_logits)(kiln_distribution base, kiln_tensor gate_logits) {
    return gated("kiln_hurdle_logits", &hurdle_by_logits, base, gate_logits);
}
