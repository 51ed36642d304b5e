/* Truncated and censored distributions: the mass beyond two bounds is dropped, or piled on them. */
#include "distributions/combinators/truncation.h"

enum { LOW, HIGH };

static bool has_low(const kiln_tensor *arguments) {
    return !kiln_always_equals(arguments[LOW], -INFINITY);
}

static bool has_high(const kiln_tensor *arguments) {
    return !kiln_always_equals(arguments[HIGH], INFINITY);
}

/* The largest value that is less than x, as far as the distribution function can tell. */
static kiln_tensor just_below(kiln_distribution base, kiln_tensor x) {
    return kiln_is_discrete(base) ? kiln_sub(x, 1) : x;
}

static kiln_tensor within_bounds(const kiln_tensor *arguments, kiln_tensor x) {
    return kiln_where(kiln_lt(x, arguments[LOW]), arguments[LOW],
                      kiln_where(kiln_gt(x, arguments[HIGH]), arguments[HIGH], x));
}

static kiln_tensor low_is_less(const kiln_tensor *arguments) {
    return kiln_lt(arguments[LOW], arguments[HIGH]);
}

/* ---- Truncated ---- */

static kiln_tensor log_difference(kiln_tensor larger, kiln_tensor smaller) {
    kiln_tensor rest = kiln_add(larger, kiln_log1mexp(kiln_minimum(kiln_sub(smaller, larger), 0)));
    return kiln_where(kiln_eq(smaller, -INFINITY), larger, rest);
}

/* log P(after < X <= last), from the tail in which that does not cancel. {0} is no bound. */
static kiln_tensor log_mass(kiln_distribution base, kiln_tensor after, kiln_tensor last) {
    if (!kiln_given(after)) return kiln_given(last) ? kiln_log_cdf(base, last) : kiln_scalar(0);
    if (!kiln_given(last)) return kiln_log_survival(base, after);
    kiln_tensor below = kiln_log_cdf(base, after);
    return kiln_where(
        kiln_lt(below, -M_LN2), log_difference(kiln_log_cdf(base, last), below),
        log_difference(kiln_log_survival(base, after), kiln_log_survival(base, last)));
}

static kiln_tensor start_of(const kiln_tensor *arguments) {
    return has_low(arguments) ? just_below(kiln_base_of(arguments), arguments[LOW])
                              : (kiln_tensor){0};
}

static kiln_tensor end_of(const kiln_tensor *arguments) {
    return has_high(arguments) ? arguments[HIGH] : (kiln_tensor){0};
}

static kiln_tensor log_kept(const kiln_tensor *arguments) {
    return log_mass(kiln_base_of(arguments), start_of(arguments), end_of(arguments));
}

static kiln_tensor truncated_log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_sub(kiln_log_prob(kiln_base_of(arguments), value), log_kept(arguments));
}

/* A log distribution function's value beyond each bound, and `inside` between them. */
static kiln_tensor by_side(const kiln_tensor *arguments, kiln_tensor value, double below,
                           kiln_tensor inside, double above) {
    return kiln_where(kiln_lt(value, arguments[LOW]), below,
                      kiln_where(kiln_ge(value, arguments[HIGH]), above, inside));
}

static kiln_tensor truncated_log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor mass = log_mass(kiln_base_of(arguments), start_of(arguments), value);
    return by_side(arguments, value, -INFINITY, kiln_sub(mass, log_kept(arguments)), 0);
}

static kiln_tensor truncated_log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor mass = log_mass(kiln_base_of(arguments), value, end_of(arguments));
    return by_side(arguments, value, 0, kiln_sub(mass, log_kept(arguments)), -INFINITY);
}

static kiln_truncation window_of(const kiln_tensor *arguments) {
    const kiln_dist *self = kiln_dist_holding(arguments);
    kiln_truncation truncation = {.base = kiln_base_of(arguments),
                                  .support = self->support,
                                  .rank = self->shape.rank,
                                  .log_kept = log_kept(arguments)};
    if (has_low(arguments))
        truncation.log_before = kiln_log_cdf(truncation.base, start_of(arguments));
    if (has_high(arguments))
        truncation.log_after = kiln_log_survival(truncation.base, arguments[HIGH]);
    return truncation;
}

static kiln_tensor truncated_icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_truncation truncation = window_of(arguments);
    probability = kiln_wide(probability);
    return within_bounds(arguments, kiln_truncation_quantile(&truncation, kiln_log(probability),
                                                             kiln_log1p(kiln_neg(probability))));
}

static kiln_tensor widened(kiln_tensor t, void *unused) {
    (void)unused;
    return kiln_wide(t);
}

/* The arguments of the same distribution in float64, or NULL. */
static const kiln_tensor *in_float64(const kiln_tensor *arguments) {
    kiln_distribution self = kiln_distribution_keep(kiln_dist_holding(arguments));
    self = kiln_distribution_map(self, (kiln_shape){0}, widened, NULL);
    return self.density ? self.density->arguments : NULL;
}

/* Adds a bound's share of a censored moment. One that is infinite has no mass. */
static kiln_tensor with_pile(kiln_tensor moment, kiln_tensor log_mass, kiln_tensor bound,
                             kiln_tensor centre) {
    if (!kiln_given(log_mass)) return moment;
    if (kiln_given(centre)) bound = kiln_square(kiln_sub(bound, centre));
    return kiln_add(
        moment, kiln_where(kiln_eq(log_mass, -INFINITY), 0.0, kiln_mul(kiln_exp(log_mass), bound)));
}

static kiln_tensor moment(const kiln_tensor *arguments, bool piled, kiln_tensor centre) {
    arguments = in_float64(arguments);
    if (!arguments) return (kiln_tensor){0};
    kiln_truncation truncation = window_of(arguments);
    kiln_tensor within = kiln_truncation_moment(&truncation, centre);
    if (!piled) return within;
    within = kiln_mul(kiln_exp(truncation.log_kept), within);
    return with_pile(with_pile(within, truncation.log_before, arguments[LOW], centre),
                     truncation.log_after, arguments[HIGH], centre);
}

static kiln_tensor truncated_mean(const kiln_tensor *arguments) {
    return moment(arguments, false, (kiln_tensor){0});
}

static kiln_tensor truncated_variance(const kiln_tensor *arguments) {
    return moment(arguments, false, truncated_mean(arguments));
}

static kiln_tensor leaves_some_values(const kiln_tensor *arguments) {
    return kiln_lt(just_below(kiln_base_of(arguments), arguments[LOW]), arguments[HIGH]);
}

static const kiln_family truncated = {
    .name = "Truncated",
    .arguments = {{.name = "low"},
                  {.name = "high", .test = leaves_some_values, .must_be = "greater than its low"}},
    .reparameterized = true,
    .log_prob = truncated_log_prob,
    .mean = truncated_mean,
    .variance = truncated_variance,
    .log_cdf = truncated_log_cdf,
    .log_survival = truncated_log_survival,
    .icdf = truncated_icdf};

/* ---- Censored ---- */

static kiln_tensor censored_log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_distribution base = kiln_base_of(arguments);
    kiln_tensor low = arguments[LOW], high = arguments[HIGH], sum = kiln_log_prob(base, value);
    if (has_low(arguments)) sum = kiln_where(kiln_le(value, low), kiln_log_cdf(base, low), sum);
    if (!has_high(arguments)) return sum;
    return kiln_where(kiln_ge(value, high), kiln_log_survival(base, just_below(base, high)), sum);
}

static kiln_tensor censored_draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return within_bounds(arguments, kiln_draw(at, 0, kiln_base_of(arguments)));
}

static kiln_tensor censored_log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return by_side(arguments, value, -INFINITY, kiln_log_cdf(kiln_base_of(arguments), value), 0);
}

static kiln_tensor censored_log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor inside = kiln_log_survival(kiln_base_of(arguments), value);
    return by_side(arguments, value, 0, inside, -INFINITY);
}

static kiln_tensor censored_icdf(const kiln_tensor *arguments, kiln_tensor p) {
    return within_bounds(arguments, kiln_quantile_at(kiln_base_of(arguments), p));
}

static kiln_tensor censored_mean(const kiln_tensor *arguments) {
    return moment(arguments, true, (kiln_tensor){0});
}

static kiln_tensor censored_variance(const kiln_tensor *arguments) {
    return moment(arguments, true, censored_mean(arguments));
}

static const kiln_family censored = {
    .name = "Censored",
    .arguments = {{.name = "low"},
                  {.name = "high", .test = low_is_less, .must_be = "greater than its low"}},
    .log_prob = censored_log_prob,
    .draw = censored_draw,
    .mean = censored_mean,
    .variance = censored_variance,
    .log_cdf = censored_log_cdf,
    .log_survival = censored_log_survival,
    .icdf = censored_icdf};

/* ---- Either ---- */

static kiln_distribution bounded(const char *call, const kiln_family *family,
                                 kiln_distribution base, kiln_tensor low, kiln_tensor high) {
    const kiln_dist *density =
        kiln_base_check(call, base, KILN_NEEDS_NUMBERS | KILN_NEEDS_CDF | KILN_NEEDS_NO_ATOMS);
    if (!density) return (kiln_distribution){0};
    bool discrete = kiln_is_discrete(base);
    if (discrete && !kiln_always_equals(low, -INFINITY)) low = kiln_ceil(low);
    if (discrete && !kiln_always_equals(high, INFINITY)) high = kiln_floor(high);
    kiln_constraint cut = discrete ? kiln_integer_interval(low, high) : kiln_between(low, high);
    kiln_constraint own = density->support;
    if (kiln_always_at_most(kiln_high_of(cut), just_below(base, kiln_low_of(own))) ||
        kiln_always_at_most(kiln_high_of(own), just_below(base, kiln_low_of(cut))))
        kiln_fail("%s: the bounds leave nothing of the support of %s", call, density->family->name);
    return kiln_distribution_build((kiln_dist_spec){.family = family,
                                                    .arguments = (kiln_tensor[]){low, high},
                                                    .support = kiln_overlap(own, cut),
                                                    .children = &base,
                                                    .child_count = 1});
}

kiln_distribution(kiln_truncated)(kiln_distribution base, kiln_tensor low, kiln_tensor high) {
    return bounded("kiln_truncated", &truncated, base, low, high);
}

kiln_distribution(kiln_censored)(kiln_distribution base, kiln_tensor low, kiln_tensor high) {
    return kiln_with_atoms(bounded("kiln_censored", &censored, base, low, high));
}
