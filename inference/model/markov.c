/* Finding Markov chains in a model's scans, the forward algorithm, and backward sampling. */
#include "inference/model/markov.h"

#include "tensor/choices.h"
#include "tensor/scan.h"

#include <math.h>

/* ---- Finding them ---- */

/* The axis of the innermost scan that carries the variable, or -1. */
static int carried_axis(const kiln_discrete *variable, kiln_tensor_list values) {
    const kiln_site *site = variable->site;
    for (int axis = site->rank - site->event_rank; axis-- > 0;)
        if (site->axes[axis] && site->sizes[axis] > 1 &&
            kiln_is_carried(variable->number, site->axes[axis]->id, values))
            return axis;
    return -1;
}

static bool can_join(const kiln_discrete *chain, const kiln_discrete *variable, int axis) {
    kiln_shape batch = kiln_site_batch_shape(chain->site);
    bool alike = kiln_given(chain->earlier) && chain->time_axis == axis &&
                 kiln_shape_equal(kiln_site_batch_shape(variable->site), batch) &&
                 kiln_shape_equal(kiln_shape_of(variable->number), batch) &&
                 kiln_shape_equal(kiln_shape_of(chain->number), batch);
    for (int i = 0; alike && i < batch.rank; i++)
        alike = chain->site->axes[i] == variable->site->axes[i];
    return alike;
}

/* Until the chain is complete, `earlier` only marks it as one. */
static int join_chain(kiln_discrete *merged, int *count, const kiln_discrete *variable) {
    int at = 0, axis = variable->time_axis;
    while (at < *count && (axis < 0 || !can_join(&merged[at], variable, axis))) at++;
    if (at < *count) {
        if ((double)merged[at].count * (double)variable->count > KILN_MOST_JOINT_VALUES)
            kiln_fail("sites '%s' and '%s' cannot be summed out: one scan carries both, and its "
                      "state has more than %d values",
                      merged[at].site->name, variable->site->name, KILN_MOST_JOINT_VALUES);
        else
            merged[at].count *= variable->count;
        return at;
    }
    merged[at] = *variable;
    if (axis >= 0) merged[at].earlier = variable->number;
    return (*count)++;
}

static void complete_chain(kiln_discrete *chain) {
    kiln_shape shape = kiln_shape_of(chain->number);
    chain->number = kiln_stand_in(chain->site, "state", shape, chain->count);
    chain->earlier = kiln_stand_in(chain->site, "earlier state", shape, chain->count);
    chain->earlier_steps = kiln_maximum(kiln_sub(kiln_arange(shape.sizes[chain->time_axis]), 1), 0);
}

int kiln_find_chains(kiln_discrete *variables, int variable_count, kiln_potential *potentials,
                     int count, kiln_discrete *merged) {
    kiln_tensor *values = kiln_graph_alloc(count * sizeof *values);
    int merged_count = 0;
    int64_t *places = kiln_graph_alloc(variable_count * sizeof *places);
    if (!values || !places) return 0;
    for (int i = 0; i < count; i++) values[i] = potentials[i].value;
    for (int i = 0; i < variable_count; i++) {
        variables[i].time_axis = carried_axis(&variables[i], (kiln_tensor_list){count, values});
        variables[i].home = join_chain(merged, &merged_count, &variables[i]);
        places[i] = merged[variables[i].home].count / variables[i].count;
    }
    for (int i = 0; i < merged_count; i++)
        if (kiln_given(merged[i].earlier)) complete_chain(&merged[i]);
    for (int i = 0; i < variable_count && !kiln_failed(); i++) {
        kiln_discrete *own = &variables[i], *home = &merged[variables[i].home];
        own->drawn = home->number;
        if (home->count != own->count)
            own->drawn = kiln_mod(kiln_floor_div(home->number, kiln_integer(places[i])),
                                  kiln_integer(own->count));
        for (int j = 0; j < count && kiln_given(home->earlier); j++)
            values[j] = kiln_rewrite(values[j], 1, &own->number, &own->drawn);
    }
    for (const kiln_discrete *each = merged; each < merged + merged_count; each++)
        if (kiln_given(each->earlier))
            kiln_lag_carries((kiln_lag){each->site->axes[each->time_axis]->id, each->number,
                                        each->earlier, each->earlier_steps},
                             count, values);
    for (int i = 0; i < count; i++) potentials[i].value = values[i];
    return kiln_failed() ? 0 : merged_count;
}

/* ---- Summing and drawing ---- */

/* For each step, time first: the log probabilities of its state given the steps so far, by the
 * choice `before`, and what the step adds to the logarithm of the sum. */
typedef struct filtered {
    kiln_tensor states, gains;
} filtered;

static filtered filter(kiln_markov_chain chain) {
    kiln_scan *scan = kiln_scan_begin_over(chain.plate);
    kiln_tensor own = kiln_take(chain.score, kiln_scan_step(scan), chain.axis);
    /* The first step does not read the state before it, whose values must then weigh 1 in all. */
    kiln_tensor uniform = kiln_expand(kiln_scalar(-log((double)chain.choices)), kiln_shape_of(own));
    kiln_tensor state = kiln_scan_carry(scan, uniform);
    kiln_tensor joint = kiln_possible_sum(2, (kiln_tensor[]){state, own});
    kiln_tensor reached = kiln_choice_logsumexp(joint, chain.before);
    reached = kiln_possible_sum(1, &reached);
    kiln_tensor gain = kiln_choice_logsumexp(reached, chain.now);
    kiln_tensor next = kiln_sub(reached, kiln_where(kiln_eq(gain, -INFINITY), 0.0, gain));
    next = kiln_choice_at(next, chain.now, chain.before);
    kiln_scan_next(scan, state, next);
    kiln_scan_end(scan);
    return (filtered){kiln_scan_history(scan, next), kiln_scan_history(scan, gain)};
}

kiln_tensor kiln_markov_chain_log_sum(kiln_markov_chain chain) {
    kiln_tensor gains = kiln_label(filter(chain).gains, 0, chain.plate);
    return kiln_unsqueeze(kiln_sum(gains, 0), chain.axis);
}

kiln_tensor kiln_markov_chain_draw(kiln_markov_chain chain, kiln_tensor noise) {
    int64_t last = kiln_size(chain.score, chain.axis) - 1;
    kiln_tensor states = filter(chain).states;
    kiln_scan *scan = kiln_scan_begin(last + 1);
    kiln_tensor taken = kiln_scan_step(scan), step = kiln_sub(last, taken);
    kiln_tensor onward = kiln_take(chain.score, kiln_minimum(kiln_add(step, 1), last), chain.axis);
    kiln_tensor later = kiln_scan_carry(scan, kiln_expand(kiln_scalar(0), kiln_shape_of(onward)));
    onward = kiln_where(kiln_eq(taken, 0), 0.0, kiln_choice_at(onward, chain.now, later));
    kiln_tensor score = kiln_possible_sum(2, (kiln_tensor[]){kiln_at(states, step), onward});
    kiln_tensor chosen =
        kiln_best_choice(kiln_add(score, kiln_take(noise, step, chain.axis)), chain.before);
    kiln_scan_next(scan, later, chosen);
    kiln_scan_end(scan);
    kiln_tensor path =
        kiln_take(kiln_scan_history(scan, chosen), kiln_sub(last, kiln_arange(last + 1)), 0);
    for (int axis = 0; axis < chain.axis; axis++) path = kiln_transpose(path, axis, axis + 1);
    return kiln_minimum(kiln_maximum(path, 0), chain.choices - 1); /* for its bounds */
}
