/* The hidden Markov model with discrete states, which the forward algorithm sums out in a scan. */
#include "distributions/common/vectors.h"
#include "tensor/scan.h"

#include <inttypes.h>

/* Stands for the logarithm of 0, at which a state that cannot be reached would have a NaN for its
 * gradient. A few of them still add up within float32. */
static const double impossible = -1e30;

static kiln_tensor floored(kiln_tensor t) {
    return kiln_where(kiln_lt(t, impossible), impossible, t);
}

/* The parts of the model, as a formula needs them. */
typedef struct chain {
    kiln_tensor initial, transition; /* normalised logarithms */
    kiln_distribution observation;
    int observed_rank; /* of one observation */
    int64_t steps, states;
} chain;

static chain chain_of(const kiln_tensor *arguments) {
    const kiln_dist *density = kiln_dist_holding(arguments);
    return (chain){kiln_log_softmax(arguments[0], -1),
                   kiln_log_softmax(arguments[1], -1),
                   density->children[0],
                   density->core_rank - 1,
                   density->shape.sizes[density->shape.rank - density->core_rank],
                   kiln_size(arguments[0], -1)};
}

/* The present step's part of t, along a time axis that may have size 1. */
static kiln_tensor at_step(const kiln_scan *scan, kiln_tensor t, int axis) {
    return kiln_size(t, axis) == 1 ? kiln_sum(t, axis) : kiln_take(t, kiln_scan_step(scan), axis);
}

/* The logarithms of the states' probabilities after one move. They stay logarithms, since later
 * data may favour a state whose probability has underflowed. */
static kiln_tensor moved(const kiln_scan *scan, kiln_tensor belief, kiln_tensor transition) {
    return kiln_logsumexp(kiln_add(kiln_unsqueeze(belief, -1), at_step(scan, transition, -3)), -2);
}

/* The initial logarithms, for each element of the batch, that of `series` included. */
static kiln_tensor first_belief(const chain *hmm, kiln_tensor series) {
    kiln_shape shape = kiln_shape_of(kiln_add(kiln_add(hmm->initial, kiln_sum(series, -2)),
                                              kiln_sum(kiln_sum(hmm->transition, -3), -2)));
    return kiln_expand(floored(hmm->initial), shape);
}

/* The log density of each step's observation in each state. */
static kiln_tensor evidence_of(const chain *hmm, kiln_tensor value, bool skip_missing) {
    kiln_tensor for_each_state = kiln_unsqueeze(value, -1 - hmm->observed_rank);
    return floored(kiln_dist_log_prob(hmm->observation.density, for_each_state,
                                      (kiln_constraint){0}, skip_missing));
}

/* Each step takes the largest logarithm out of the belief, so that its size and rounding do not
 * grow with time. Any constant would do, so that one needs no gradient. */
static kiln_tensor forward_in_logs(int64_t steps, kiln_tensor first, kiln_tensor transition,
                                   kiln_tensor evidence) {
    kiln_scan *scan = kiln_scan_begin(steps);
    kiln_tensor belief = kiln_scan_carry(scan, first);
    kiln_tensor joint = kiln_add(moved(scan, belief, transition), at_step(scan, evidence, -2));
    kiln_tensor top = kiln_max(kiln_detach(joint), -1);
    kiln_scan_next(scan, belief, floored(kiln_sub(joint, kiln_unsqueeze(top, -1))));
    kiln_scan_end(scan);
    return kiln_add(kiln_sum(kiln_scan_history(scan, top), 0),
                    kiln_logsumexp(kiln_scan_final(scan, belief), -1));
}

/* The same on rescaled probabilities, where a move is a matrix product. `first` is normalised. */
static kiln_tensor forward_rescaled(int64_t steps, kiln_tensor first, kiln_tensor transition,
                                    kiln_tensor evidence) {
    kiln_tensor peaks = kiln_unsqueeze(kiln_max(kiln_detach(evidence), -1), -1);
    kiln_tensor likelihood = kiln_exp(kiln_sub(evidence, peaks));
    kiln_tensor start = kiln_exp(first), moves = kiln_exp(transition);

    kiln_scan *scan = kiln_scan_begin(steps);
    kiln_tensor belief = kiln_scan_carry(scan, start);
    kiln_tensor ahead =
        kiln_sum(kiln_mul(kiln_unsqueeze(belief, -1), at_step(scan, moves, -3)), -2);
    kiln_tensor joint = kiln_mul(ahead, at_step(scan, likelihood, -2));
    kiln_tensor total = kiln_sum(kiln_detach(joint), -1);
    kiln_scan_next(scan, belief, kiln_mul(joint, kiln_unsqueeze(kiln_div(1, total), -1)));
    kiln_scan_end(scan);
    return kiln_add(kiln_sum(kiln_log(kiln_scan_history(scan, total)), 0),
                    kiln_sum(kiln_sum(peaks, -1), -1),
                    kiln_log(kiln_sum(kiln_scan_final(scan, belief), -1)));
}

/* If no move is less likely than p, a state whose probability underflows at 1e-38 can never come to
 * more than 1e-38 / p^2 of the whole. So where one matrix serves all, and has no rare move, the
 * rescaled algorithm is exact. Each run of the program takes only the scan that it needs. */
static kiln_tensor forward(const kiln_tensor *arguments, kiln_tensor value, bool skip_missing) {
    enum { MANY_STATES = 6, LOG_RARE = -34 };
    chain hmm = chain_of(arguments);
    kiln_tensor evidence = evidence_of(&hmm, value, skip_missing), total;
    kiln_tensor first = first_belief(&hmm, evidence), transition = floored(hmm.transition);
    if (hmm.states < MANY_STATES || kiln_size(evidence, -2) != hmm.steps ||
        kiln_shape_count(kiln_shape_of(transition)) != hmm.states * hmm.states) {
        total = forward_in_logs(hmm.steps, first, transition, evidence);
    } else {
        kiln_tensor rarest = kiln_neg(kiln_detach(transition));
        while (kiln_rank(rarest)) rarest = kiln_max(rarest, -1);
        kiln_tensor mixes = kiln_lt(rarest, -LOG_RARE);
        kiln_tensor exact =
            forward_in_logs(hmm.steps, kiln_where(mixes, 0.0, first),
                            kiln_where(mixes, 0.0, transition), kiln_where(mixes, 0.0, evidence));
        total = kiln_where(mixes,
                           forward_rescaled(hmm.steps, kiln_where(mixes, first, 0.0),
                                            kiln_where(mixes, transition, 0.0),
                                            kiln_where(mixes, evidence, 0.0)),
                           exact);
    }
    return kiln_where(kiln_lt(total, impossible / 2), -INFINITY, total);
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    return forward(arguments, value, false);
}

static kiln_tensor log_prob_of_part(const kiln_tensor *arguments, kiln_tensor value) {
    return forward(arguments, value, true);
}

/* ---- Draws ---- */

static kiln_tensor is_state(const chain *hmm, kiln_tensor state) {
    return kiln_eq(kiln_unsqueeze(state, -1), kiln_arange(hmm->states));
}

/* `at` has the batch axes and then time. */
static kiln_tensor draw_states(const chain *hmm, const kiln_noise_address *at) {
    kiln_tensor first = kiln_place_of_share(kiln_exp(hmm->initial),
                                            kiln_uniform_noise(kiln_noise_axes(at, 1, 0), 1));
    kiln_tensor shares = kiln_uniform_noise(at, 0), probs = kiln_exp(hmm->transition);

    kiln_scan *scan = kiln_scan_begin(hmm->steps);
    kiln_tensor state = kiln_scan_carry(scan, first);
    kiln_tensor leaving = kiln_unsqueeze(is_state(hmm, state), -1);
    kiln_tensor row = kiln_sum(kiln_where(leaving, at_step(scan, probs, -3), 0.0), -2);
    kiln_tensor next = kiln_place_of_share(row, kiln_take(shares, kiln_scan_step(scan), -1));
    next = kiln_add(next, kiln_poison(state));
    kiln_scan_next(scan, state, next);
    kiln_scan_end(scan);
    return kiln_over_time(scan, next, 0);
}

/* Given observations the states are still a Markov chain, whose moves are tilted by the likelihood
 * of all that follows. The backward algorithm finds that. */
static chain conditioned(chain hmm, kiln_tensor known) {
    kiln_tensor evidence = evidence_of(&hmm, known, true), transition = floored(hmm.transition);
    kiln_shape shape = kiln_shape_of(first_belief(&hmm, evidence));

    kiln_scan *scan = kiln_scan_begin(hmm.steps);
    kiln_tensor later = kiln_scan_carry(scan, kiln_expand(kiln_scalar(0), shape));
    kiln_tensor ahead = kiln_add(later, at_step(scan, kiln_flip(evidence, -2), -2));
    kiln_tensor moves =
        kiln_add(at_step(scan, kiln_flip(transition, -3), -3), kiln_unsqueeze(ahead, -2));
    kiln_scan_next(scan, later, floored(kiln_log_softmax(kiln_logsumexp(moves, -1), -1)));
    kiln_scan_end(scan);

    hmm.initial =
        kiln_log_softmax(kiln_add(floored(hmm.initial), kiln_scan_final(scan, later)), -1);
    hmm.transition = kiln_log_softmax(kiln_flip(kiln_over_time(scan, moves, 2), -3), -1);
    return hmm;
}

/* Every state emits at every step, and the chain chooses among them. `known` may be {0}. */
static kiln_tensor draw_given(const kiln_tensor *arguments, const kiln_noise_address *at,
                              kiln_tensor known) {
    chain hmm = chain_of(arguments);
    if (kiln_given(known)) {
        hmm = conditioned(hmm, known);
        known = kiln_unsqueeze(known, -1 - hmm.observed_rank);
    }
    int rank = hmm.observed_rank;
    kiln_tensor states = kiln_detach(draw_states(&hmm, kiln_noise_axes(at, rank, 0)));
    const kiln_noise_address *each = kiln_noise_axes(at, rank, hmm.states);
    for (int axis = at->shape.rank - rank; axis < at->shape.rank; axis++)
        each = kiln_noise_axes(each, 0, at->shape.sizes[axis]);
    kiln_tensor emitted = kiln_draw_given(each, 2, hmm.observation, known);
    kiln_tensor chosen = kiln_where(kiln_trailing_axes(is_state(&hmm, states), rank), emitted, 0.0);
    return kiln_add(kiln_sum(chosen, -1 - rank), kiln_trailing_axes(kiln_poison(states), rank));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return draw_given(arguments, at, (kiln_tensor){0});
}

/* ---- Moments ---- */

/* The mean of t, which has a value for each step and state, over the states at each step. */
static kiln_tensor expected(const chain *hmm, kiln_tensor t) {
    kiln_tensor first = first_belief(hmm, kiln_full(0.0, 1, 1)),
                transition = floored(hmm->transition);
    kiln_scan *scan = kiln_scan_begin(hmm->steps);
    kiln_tensor belief = kiln_scan_carry(scan, first);
    kiln_tensor next = floored(kiln_log_softmax(moved(scan, belief, transition), -1));
    kiln_scan_next(scan, belief, next);
    kiln_scan_end(scan);
    kiln_tensor probs =
        kiln_trailing_axes(kiln_exp(kiln_over_time(scan, next, 1)), hmm->observed_rank);
    return kiln_sum(kiln_mul(probs, t), -1 - hmm->observed_rank);
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    chain hmm = chain_of(arguments);
    return expected(&hmm, kiln_distribution_mean(hmm.observation));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    chain hmm = chain_of(arguments);
    kiln_tensor offsets = kiln_sub(kiln_distribution_mean(hmm.observation),
                                   kiln_unsqueeze(mean(arguments), -1 - hmm.observed_rank));
    return expected(&hmm,
                    kiln_add(kiln_distribution_variance(hmm.observation), kiln_square(offsets)));
}

/* ---- Making ---- */

static const kiln_family family = {
    .name = "DiscreteHMM",
    .arguments = {{"initial_logits", KILN_RULE_LOGARITHM, .self_checking = true, .event_rank = 1},
                  {"transition_logits", KILN_RULE_LOGARITHM, .self_checking = true,
                   .event_rank = 3}},
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
};

/* Whether the shape ends in `steps` or 1, and then `count` axes of `states`. */
static bool ends_in_time_and_states(kiln_shape shape, int count, int64_t steps, int64_t states) {
    bool fits = shape.rank >= count;
    for (int i = 1; fits && i <= count; i++) fits = shape.sizes[shape.rank - i] == states;
    int64_t time = fits && shape.rank > count ? shape.sizes[shape.rank - count - 1] : 1;
    return fits && (time == 1 || time == steps);
}

static bool check_shapes(kiln_shape transition, const kiln_dist *observed, int64_t steps,
                         int64_t states) {
    kiln_shape batch = observed->shape;
    batch.rank -= observed->event_rank;
    if (steps < 1)
        kiln_fail("DiscreteHMM needs at least 1 step, not %" PRId64, steps);
    else if (!ends_in_time_and_states(transition, 2, steps, states))
        kiln_fail(
            "DiscreteHMM's transition_logits has shape %s, but needs (K, K) or (..., steps, K, "
            "K), for %" PRId64 " steps and K = %" PRId64 " states",
            kiln_shape_format(transition).chars, steps, states);
    else if (!ends_in_time_and_states(batch, 1, steps, states))
        kiln_fail("DiscreteHMM's observation has batch shape %s, but needs (K) or (..., steps, K), "
                  "for %" PRId64 " steps and K = %" PRId64 " states",
                  kiln_shape_format(batch).chars, steps, states);
    else if (observed->shape.rank == KILN_MAX_RANK)
        kiln_fail("DiscreteHMM's observation can have at most %d axes", KILN_MAX_RANK - 1);
    return !kiln_failed();
}

/* The loosest of the states' bounds. */
static kiln_tensor loosest(const kiln_dist *observed, kiln_tensor bound, bool lower) {
    int axis = -1 - observed->event_rank;
    if (!kiln_given(bound) || kiln_rank(bound) < -axis) return bound;
    return lower ? kiln_min(bound, axis) : kiln_max(bound, axis);
}

kiln_distribution kiln_discrete_hmm(kiln_tensor initial_logits, kiln_tensor transition_logits,
                                    kiln_distribution observation, int64_t steps) {
    kiln_tensor arguments[] = {initial_logits, transition_logits};
    int64_t states = kiln_event_size(&family, arguments, 0);
    const kiln_dist *observed = kiln_dist_of(observation);
    if (!observed || !check_shapes(kiln_shape_of(transition_logits), observed, steps, states))
        return (kiln_distribution){0};
    if (kiln_rank(transition_logits) == 2) arguments[1] = kiln_unsqueeze(transition_logits, 0);

    kiln_shape core = {1, {steps}}, timed = {1, {1}};
    for (int axis = 0; axis < observed->shape.rank; axis++) {
        timed.sizes[timed.rank++] = observed->shape.sizes[axis];
        if (axis >= observed->shape.rank - observed->event_rank)
            core.sizes[core.rank++] = observed->shape.sizes[axis];
    }
    if (observed->shape.rank - observed->event_rank == 1)
        observation = kiln_distribution_expand(observation, timed);
    kiln_constraint support = observed->support;
    support.low = loosest(observed, support.low, true);
    support.high = loosest(observed, support.high, false);
    return kiln_distribution_build((kiln_dist_spec){.family = &family,
                                                    .arguments = arguments,
                                                    .support = support,
                                                    .core = core,
                                                    .children = &observation,
                                                    .child_count = 1,
                                                    .child_axes = 2,
                                                    .log_prob_of_part = log_prob_of_part,
                                                    .draw_given = draw_given});
}
