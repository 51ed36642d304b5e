/* The ordered logistic distribution: how many cutpoints lie below the predictor plus logistic
 * noise. */
#include "distributions/common/vectors.h"

/* log(sigmoid(b) - sigmoid(a)) is log sigmoid(b) + log sigmoid(-a) + log(1 - exp(a - b)), in which
 * nothing cancels, and the last term does not depend on the predictor. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor predictor = arguments[0], cutpoints = arguments[1];
    int64_t count = kiln_size(cutpoints, -1);
    kiln_tensor above = kiln_sub(predictor, kiln_pick(cutpoints, value));
    kiln_tensor below = kiln_sub(kiln_pick(cutpoints, kiln_sub(value, 1)), predictor);
    kiln_tensor lowest = kiln_le(value, 0), highest = kiln_ge(value, count);
    kiln_tensor tails = kiln_add(kiln_where(highest, 0.0, kiln_softplus(above)),
                                 kiln_where(lowest, 0.0, kiln_softplus(below)));
    kiln_tensor gaps = kiln_where(kiln_eq(kiln_arange(count), 0), 1.0,
                                  kiln_sub(cutpoints, kiln_shift_right(cutpoints)));
    kiln_tensor log_width =
        kiln_pick(kiln_log_of_weights(kiln_neg(kiln_expm1(kiln_neg(gaps)))), value);
    return kiln_sub(kiln_where(kiln_or(lowest, highest), 0.0, log_width), tails);
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor predictor = kiln_add(arguments[0], kiln_poison(value));
    return kiln_neg(kiln_softplus(kiln_sub(predictor, kiln_pick(arguments[1], value))));
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor predictor = kiln_add(arguments[0], kiln_poison(value));
    return kiln_neg(kiln_softplus(kiln_sub(kiln_pick(arguments[1], value), predictor)));
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor noise = kiln_sub(kiln_log(probability), kiln_log1p(kiln_neg(probability)));
    kiln_tensor level = kiln_add(arguments[0], noise);
    kiln_tensor passed = kiln_where(kiln_lt(arguments[1], kiln_unsqueeze(level, -1)), 1.0, 0.0);
    return kiln_where(kiln_isnan(level), NAN, kiln_sum(passed, -1));
}

static kiln_tensor probs(const kiln_tensor *arguments) {
    const kiln_tensor each[] = {kiln_unsqueeze(arguments[0], -1), kiln_unsqueeze(arguments[1], -2)};
    kiln_tensor places = kiln_arange(kiln_size(arguments[1], -1) + 1);
    return kiln_exp(log_prob(each, kiln_cast(places, KILN_REAL)));
}

static kiln_tensor mean(const kiln_tensor *arguments) { return kiln_mean_place(probs(arguments)); }

static kiln_tensor variance(const kiln_tensor *arguments) {
    return kiln_variance_of_place(probs(arguments));
}

static const kiln_family family = {
    .name = "OrderedLogistic",
    .arguments = {{"predictor", KILN_RULE_NUMBER, .self_checking = true},
                  {"cutpoints", KILN_RULE_ORDERED, .event_rank = 1}},
    KILN_DENSITY_AND_MOMENTS,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_ordered_logistic)(kiln_tensor predictor, kiln_tensor cutpoints) {
    const kiln_tensor arguments[] = {predictor, cutpoints};
    int64_t count = kiln_event_size(&family, arguments, 1);
    return kiln_distribution_make(&family, arguments, kiln_integer_interval(0, count));
}
