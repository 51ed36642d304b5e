/* The categorical distribution, whose value is a place or a vector with a 1 at that place. */
#include "distributions/common/vectors.h"

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor given = arguments[0];
    /* One logarithm for each row, unless all rows share a table of them. */
    if (!kiln_is_logits(arguments, 0) && kiln_rank(given) > 1)
        return kiln_log(kiln_pick(given, value));
    return kiln_pick(kiln_log_probs_in(arguments, 0), value);
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    return kiln_place_of_share(kiln_detach(kiln_probs_in(arguments, 0)), probability);
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    return kiln_mean_place(kiln_probs_in(arguments, 0));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    return kiln_variance_of_place(kiln_probs_in(arguments, 0));
}

static kiln_tensor is_up_to(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_le(kiln_arange(kiln_size(arguments[0], -1)), kiln_unsqueeze(value, -1));
}

static kiln_tensor log_mass(const kiln_tensor *arguments, kiln_tensor chosen, kiln_tensor value) {
    kiln_tensor given = arguments[0];
    kiln_tensor mass =
        kiln_is_logits(arguments, 0)
            ? kiln_logsumexp(kiln_where(chosen, kiln_log_softmax(given, -1), -INFINITY), -1)
            : kiln_log(kiln_sum(kiln_where(chosen, given, 0.0), -1));
    return kiln_where(kiln_isnan(value), NAN, mass);
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return log_mass(arguments, is_up_to(arguments, value), value);
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return log_mass(arguments, kiln_not(is_up_to(arguments, value)), value);
}

#define CATEGORICAL(argument)                                                                      \
    {                                                                                              \
        .name = "Categorical", .arguments = {argument}, .log_prob = log_prob, .mean = mean,        \
        .variance = variance, .log_cdf = log_cdf, .log_survival = log_survival, .icdf = icdf       \
    }
static const kiln_family by_probs = CATEGORICAL(KILN_PROBS), by_logits = CATEGORICAL(KILN_LOGITS);

static kiln_distribution categorical(const kiln_family *family, kiln_tensor given) {
    int64_t size = kiln_event_size(family, &given, 0);
    return kiln_distribution_make(family, &given, kiln_integer_interval(0, size - 1));
}

kiln_distribution kiln_categorical(kiln_tensor probs) {
    return categorical(&by_probs, kiln_rescaled(probs));
}

kiln_distribution kiln_categorical_logits(kiln_tensor logits) {
    return categorical(&by_logits, logits);
}

/* ---- As a vector ---- */

static kiln_tensor is_one_hot(kiln_constraint self, kiln_tensor value) {
    (void)self;
    return kiln_both(kiln_all(kiln_constraint_contains(kiln_binary(), value), 1),
                     kiln_eq(kiln_sum(kiln_cast(value, KILN_REAL), -1), 1));
}

static int64_t one_hot_count(kiln_constraint self) { return self.size; }

static kiln_tensor one_hot(kiln_constraint self, kiln_tensor place) {
    return kiln_where(kiln_eq(kiln_unsqueeze(place, -1), kiln_arange(self.size)), 1.0, 0.0);
}

static const kiln_constraint_type one_hot_vectors = {.name = "one-hot",
                                                     .event_rank = 1,
                                                     .discrete = true,
                                                     .rule = "part of a vector of 0s with one 1",
                                                     .contains = is_one_hot,
                                                     .count = one_hot_count,
                                                     .value = one_hot};

static kiln_tensor log_prob_of_vector(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor given = arguments[0], hot = kiln_ne(value, 0);
    if (kiln_is_logits(arguments, 0))
        return kiln_sum(kiln_where(hot, kiln_log_softmax(given, -1), 0.0), -1);
    return kiln_log(kiln_sum(kiln_where(hot, given, 0.0), -1));
}

static kiln_tensor draw_vector(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor place = icdf(arguments, kiln_uniform_noise(kiln_noise_axes(at, 1, 0), 0));
    kiln_tensor vector = one_hot(kiln_dist_holding(arguments)->support, place);
    return kiln_where(kiln_unsqueeze(kiln_isnan(place), -1), NAN, vector);
}

static kiln_tensor mean_vector(const kiln_tensor *arguments) { return kiln_probs_in(arguments, 0); }

static kiln_tensor variance_vector(const kiln_tensor *arguments) {
    kiln_tensor probs = kiln_probs_in(arguments, 0);
    return kiln_mul(probs, kiln_sub(1, probs));
}

#define ONE_HOT(argument)                                                                          \
    {                                                                                              \
        .name = "OneHotCategorical", .arguments = {argument}, .log_prob = log_prob_of_vector,      \
        .draw = draw_vector, .mean = mean_vector, .variance = variance_vector                      \
    }
static const kiln_family hot_by_probs = ONE_HOT(KILN_PROBS), hot_by_logits = ONE_HOT(KILN_LOGITS);

static kiln_distribution one_hot_categorical(const kiln_family *family, kiln_tensor given) {
    kiln_constraint support = {&one_hot_vectors, .size = kiln_event_size(family, &given, 0)};
    return kiln_distribution_make(family, &given, support);
}

kiln_distribution kiln_one_hot_categorical(kiln_tensor probs) {
    return one_hot_categorical(&hot_by_probs, kiln_rescaled(probs));
}

kiln_distribution kiln_one_hot_categorical_logits(kiln_tensor logits) {
    return one_hot_categorical(&hot_by_logits, logits);
}
