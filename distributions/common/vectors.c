/* What the distributions and constraints over categories, vectors and matrices share. */
#include "distributions/common/vectors.h"

#include "tensor/simplex.h"

#include <inttypes.h>

kiln_constraint kiln_sized_set(const char *call, const kiln_constraint_type *type, int64_t size) {
    if (size < 1) kiln_fail("%s needs a size of at least 1, not %" PRId64, call, size);
    return (kiln_constraint){.type = type, .size = size < 1 ? 1 : size};
}

int64_t kiln_event_size(const kiln_family *family, const kiln_tensor *arguments, int index) {
    const kiln_argument *argument = &family->arguments[index];
    if (!kiln_valid(arguments[index])) return 1; /* which making the distribution reports */
    kiln_shape shape = kiln_shape_of(arguments[index]);
    if (shape.rank >= argument->event_rank && shape.sizes[shape.rank - 1] > 0)
        return shape.sizes[shape.rank - 1];
    kiln_fail("%s's %s has shape %s, but must be a %s that is not empty", family->name,
              argument->name, kiln_shape_format(shape).chars,
              argument->event_rank == 1 ? "vector" : "matrix");
    return 1;
}

kiln_tensor kiln_spread_to_vector(kiln_tensor t, int64_t size) {
    if (!kiln_valid(t)) return t; /* which making the distribution reports */
    kiln_shape shape = kiln_rank(t) > 0 ? kiln_shape_of(t) : (kiln_shape){1, {1}};
    if (shape.sizes[shape.rank - 1] != 1) return t;
    shape.sizes[shape.rank - 1] = size;
    return kiln_expand(t, shape);
}

kiln_tensor kiln_row_sum(kiln_tensor t) { return kiln_unsqueeze(kiln_sum(t, -1), -1); }

kiln_tensor kiln_shift_right(kiln_tensor t) {
    kiln_shape first = kiln_shape_of(t);
    if (first.rank == 0) return (kiln_tensor){0}; /* after an error */
    int64_t size = first.sizes[first.rank - 1];
    first.sizes[first.rank - 1] = 1;
    return kiln_concatenate(kiln_expand(kiln_scalar(0), first), kiln_slice(t, 0, size - 1, -1), -1);
}

kiln_tensor kiln_log_of_weights(kiln_tensor weights) {
    kiln_tensor logs = kiln_log(weights);
    return kiln_where(kiln_eq(logs, -INFINITY), -INFINITY, logs);
}

kiln_tensor kiln_positive_shares(kiln_tensor logits) {
    return kiln_keep_positive(kiln_exp(kiln_log_softmax(logits, -1)));
}

kiln_tensor kiln_slope_only(kiln_tensor t) {
    return kiln_is_data(t) ? kiln_scalar(0) : kiln_sub(t, kiln_detach(t));
}

/* ---- Categories ---- */

/* Weights that make no sense stay as they are, for the check of the argument to name them. */
static kiln_tensor over_their_sum(kiln_tensor weights) {
    if (kiln_is_marked_simplex(weights)) return weights;
    weights = kiln_kind_of(weights) < KILN_REAL ? kiln_cast(weights, KILN_REAL) : weights;
    kiln_tensor sum = kiln_sum(weights, -1);
    kiln_tensor valid = kiln_both(kiln_and(kiln_gt(sum, 0), kiln_lt(sum, INFINITY)),
                                  kiln_all(kiln_at_most(kiln_scalar(0), weights), 1));
    sum = kiln_unsqueeze(kiln_where(valid, sum, 1.0), -1);
    /* An exponential's logarithm is exact where it underflows, and must stay so. */
    return kiln_is_exp(weights) ? kiln_exp(kiln_sub(kiln_log(weights), kiln_log(sum)))
                                : kiln_div(weights, sum);
}

kiln_tensor kiln_rescaled(kiln_tensor probs) {
    bool is_vector = kiln_valid(probs) && kiln_rank(probs) > 0;
    return is_vector ? kiln_for_each_vector(probs, over_their_sum) : probs;
}

kiln_tensor kiln_place_of_share(kiln_tensor weights, kiln_tensor share) {
    kiln_tensor places = kiln_cast(kiln_arange(kiln_size(weights, -1)), KILN_REAL);
    kiln_tensor goal = kiln_unsqueeze(kiln_mul(share, kiln_sum(weights, -1)), -1);
    kiln_tensor short_of =
        kiln_sum(kiln_where(kiln_lt(kiln_cumsum(weights, -1), goal), 1.0, 0.0), -1);
    /* The two sums may round apart, which must not carry the place past the last weight. */
    kiln_tensor last = kiln_max(kiln_where(kiln_gt(weights, 0), places, 0.0), -1);
    return kiln_where(kiln_isnan(kiln_sum(weights, -1)), NAN, kiln_minimum(short_of, last));
}

kiln_tensor kiln_mean_place(kiln_tensor probs) {
    return kiln_sum(kiln_mul(probs, kiln_arange(kiln_size(probs, -1))), -1);
}

kiln_tensor kiln_variance_of_place(kiln_tensor probs) {
    kiln_tensor places = kiln_arange(kiln_size(probs, -1));
    kiln_tensor offsets = kiln_sub(places, kiln_unsqueeze(kiln_mean_place(probs), -1));
    return kiln_sum(kiln_mul(probs, kiln_square(offsets)), -1);
}

bool kiln_is_logits(const kiln_tensor *arguments, int index) {
    return kiln_dist_holding(arguments)->family->arguments[index].rule == KILN_RULE_LOGARITHM;
}

kiln_tensor kiln_probs_in(const kiln_tensor *arguments, int index) {
    kiln_tensor given = arguments[index];
    return kiln_is_logits(arguments, index) ? kiln_exp(kiln_log_softmax(given, -1)) : given;
}

kiln_tensor kiln_log_probs_in(const kiln_tensor *arguments, int index) {
    kiln_tensor given = arguments[index];
    return kiln_is_logits(arguments, index) ? kiln_log_softmax(given, -1)
                                            : kiln_log_of_weights(given);
}
