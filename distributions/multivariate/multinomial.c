/* Vectors of counts with a given total: the multinomial, and its mixture over a Dirichlet. They are
 * independent Poisson and negative binomial counts given their sum. With means that add up to the
 * total, each of those is near its mode where the vector is, so nothing large cancels. */
#include "distributions/common/vectors.h"

/* The upper bound is the total, with an axis of size 1 for the vector. */
static kiln_tensor contains(kiln_constraint self, kiln_tensor value) {
    kiln_tensor sum = kiln_row_sum(kiln_cast(value, KILN_REAL));
    return kiln_both(kiln_all(kiln_constraint_contains(kiln_counts(), value), 1),
                     kiln_all(kiln_eq(sum, self.high), 1));
}

static const kiln_constraint_type shares = {
    .name = "counts",
    .event_rank = 1,
    .discrete = true,
    .rule = "part of a vector of counts that add up to total_count",
    .contains = contains};

static kiln_distribution make(const kiln_family *family, kiln_tensor first, kiln_tensor second) {
    const kiln_tensor arguments[] = {first, second};
    int vector = family->arguments[1].event_rank;
    kiln_tensor total = arguments[1 - vector];
    kiln_constraint support = {&shares, .size = kiln_event_size(family, arguments, vector)};
    if (kiln_valid(total)) support.high = kiln_unsqueeze(kiln_cast(total, KILN_REAL), -1);
    return kiln_distribution_make(family, arguments, support);
}

/* Any positive mean gives the same ratio, and one of 0 would have no gradient. */
static kiln_tensor mean_total(kiln_tensor total) { return kiln_maximum(kiln_detach(total), 1.0); }

/* ---- Drawing ---- */

/* The first and the second of each pair of weights; an odd one out is paired with 0. */
static void split_pairs(kiln_tensor weights, kiln_tensor *first, kiln_tensor *second) {
    int64_t size = kiln_size(weights, -1);
    kiln_tensor even = kiln_mul(2, kiln_arange((size + 1) / 2)), odd = kiln_add(even, 1);
    *first = kiln_take(weights, even, -1);
    *second =
        kiln_where(kiln_lt(odd, size), kiln_take(weights, kiln_minimum(odd, size - 1), -1), 0.0);
}

/* Shares the total out over pairs of categories, and then each pair's count by a binomial draw: so
 * the graph has log K binomials, and not K. Drawing the smaller side keeps a rare one's digits. */
static kiln_tensor share_out(kiln_tensor total, kiln_tensor weights, const kiln_noise_address *at) {
    int64_t size = kiln_size(weights, -1);
    if (size <= 1) return kiln_add(kiln_unsqueeze(total, -1), kiln_poison(weights));
    kiln_tensor first, second;
    split_pairs(weights, &first, &second);
    kiln_tensor both = kiln_add(first, second), counts = share_out(total, both, at);
    kiln_tensor share =
        kiln_where(kiln_eq(both, 0), 0.0, kiln_div(kiln_minimum(first, second), both));
    kiln_noise_address own = *kiln_noise_axes(at, 1, (size + 1) / 2);
    own.stream = kiln_hash_bytes(own.stream, &size, sizeof size);
    kiln_tensor fewer = kiln_binomial_noise(&own, counts, share);

    kiln_tensor places = kiln_arange(size), pair = kiln_floor_div(places, kiln_integer(2));
    kiln_tensor is_first = kiln_eq(kiln_mod(places, kiln_integer(2)), 0);
    kiln_tensor is_smaller = kiln_eq(is_first, kiln_take(kiln_lt(first, second), pair, -1));
    fewer = kiln_take(fewer, pair, -1);
    return kiln_where(is_smaller, fewer, kiln_sub(kiln_take(counts, pair, -1), fewer));
}

/* ---- Multinomial ---- */

/* The Poisson terms lack total * (sum of probs - 1), which is 0 but has a gradient. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor total = arguments[0], mean = mean_total(total), each = kiln_unsqueeze(mean, -1);
    bool logits = kiln_is_logits(arguments, 1);
    kiln_distribution parts =
        logits ? kiln_poisson_log(kiln_add(kiln_log(each), kiln_log_probs_in(arguments, 1)))
               : kiln_poisson(kiln_mul(each, arguments[1]));
    kiln_tensor ratio = kiln_sub(kiln_sum(kiln_log_prob(parts, value), -1),
                                 kiln_log_prob(kiln_poisson(mean), total));
    if (logits) return ratio;
    return kiln_add(ratio, kiln_mul(mean, kiln_slope_only(kiln_sum(arguments[1], -1))));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return share_out(kiln_detach(arguments[0]), kiln_detach(kiln_probs_in(arguments, 1)), at);
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    return kiln_mul(kiln_unsqueeze(arguments[0], -1), kiln_probs_in(arguments, 1));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    return kiln_mul(mean(arguments), kiln_sub(1, kiln_probs_in(arguments, 1)));
}

#define TOTAL_COUNT                                                                                \
    { "total_count", KILN_RULE_COUNT, .self_checking = false }
#define MULTINOMIAL(argument)                                                                      \
    {                                                                                              \
        .name = "Multinomial", .arguments = {TOTAL_COUNT, argument}, .log_prob = log_prob,         \
        .draw = draw, .mean = mean, .variance = variance                                           \
    }
static const kiln_family by_probs = MULTINOMIAL(KILN_PROBS), by_logits = MULTINOMIAL(KILN_LOGITS);

kiln_distribution(kiln_multinomial)(kiln_tensor total_count, kiln_tensor probs) {
    return make(&by_probs, total_count, kiln_rescaled(probs));
}

kiln_distribution(kiln_multinomial_logits)(kiln_tensor total_count, kiln_tensor logits) {
    return make(&by_logits, total_count, logits);
}

/* ---- Dirichlet-multinomial ---- */

static kiln_tensor mixed_log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor concentration = arguments[0], total = arguments[1];
    kiln_tensor sum = kiln_sum(concentration, -1);
    kiln_tensor odds = kiln_div(mean_total(total), kiln_detach(sum));
    kiln_distribution parts =
        kiln_negative_binomial2(kiln_mul(kiln_unsqueeze(odds, -1), concentration), concentration);
    return kiln_sub(kiln_sum(kiln_log_prob(parts, value), -1),
                    kiln_log_prob(kiln_negative_binomial2(kiln_mul(odds, sum), sum), total));
}

static kiln_tensor mixed_draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    kiln_tensor probs = kiln_draw(at, 0, kiln_dirichlet(kiln_detach(arguments[0])));
    return share_out(arguments[1], probs, at);
}

static kiln_tensor mixed_mean(const kiln_tensor *arguments) {
    kiln_tensor share = kiln_div(arguments[0], kiln_row_sum(arguments[0]));
    return kiln_mul(kiln_unsqueeze(arguments[1], -1), share);
}

static kiln_tensor mixed_variance(const kiln_tensor *arguments) {
    kiln_tensor sum = kiln_row_sum(arguments[0]), total = kiln_unsqueeze(arguments[1], -1);
    return kiln_mul(mixed_mean(arguments), kiln_sub(1, kiln_div(arguments[0], sum)),
                    kiln_div(kiln_add(total, sum), kiln_add(1, sum)));
}

static const kiln_family mixed = {
    .name = "DirichletMultinomial",
    .arguments = {{"concentration", KILN_RULE_POSITIVE, .event_rank = 1}, TOTAL_COUNT},
    .log_prob = mixed_log_prob,
    .draw = mixed_draw,
    .mean = mixed_mean,
    .variance = mixed_variance,
};

kiln_distribution(kiln_dirichlet_multinomial)(kiln_tensor concentration, kiln_tensor total_count) {
    return make(&mixed, concentration, total_count);
}
