/* Draws from any distribution: their addresses, draws of part of an event, and draws within a
 * narrower set. */
#include "ppl/distribution/distribution.h"

#include <inttypes.h>
#include <math.h>

const kiln_noise_address *kiln_noise_axes(const kiln_noise_address *at, int dropped, int64_t size) {
    int rank = at->shape.rank - dropped;
    if (dropped < 0 || rank < 0 || size < 0 || rank + (size > 0) > KILN_MAX_RANK)
        kiln_fail("kiln_noise_axes: shape %s cannot lose %d axes and gain one of size %" PRId64,
                  kiln_shape_format(at->shape).chars, dropped, size);
    kiln_noise_address *own = kiln_failed() ? NULL : kiln_graph_alloc(sizeof *own);
    if (!own) return at;
    *own = *at;
    own->shape.rank = rank;
    for (int axis = rank; axis < KILN_MAX_RANK; axis++) own->plates[axis] = KILN_NO_PLATE;
    if (size > 0) own->shape.sizes[own->shape.rank++] = size;
    return own;
}

kiln_tensor kiln_dist_draw(const kiln_dist *density, const kiln_noise_address *at) {
    const kiln_family *family = density->family;
    kiln_tensor draw =
        family->draw
            ? family->draw(density->arguments, at)
            : family->icdf(density->arguments, kiln_noise(KILN_NOISE_UNIFORM, at, kiln_scalar(0)));
    draw = kiln_dist_result(density, "draw", draw, at->shape);
    return kiln_dist_checked(density, draw, density->core_rank);
}

bool kiln_dist_can_draw_part(const kiln_dist *density) {
    if (density->core_rank == 0) return true;
    for (int i = 0; i < density->child_count; i++)
        if (!kiln_dist_can_draw_part(density->children[i].density)) return false;
    return density->draw_given != NULL;
}

kiln_tensor kiln_dist_draw_given(const kiln_dist *density, const kiln_noise_address *at,
                                 kiln_tensor known) {
    if (!kiln_given(known)) return kiln_dist_draw(density, at);
    int rank = density->core_rank;
    known = kiln_cast(known, KILN_REAL);
    kiln_tensor missing = kiln_isnan(known);
    if (!density->draw_given || !kiln_dist_can_draw_part(density))
        return kiln_where(kiln_trailing_axes(kiln_all(missing, rank), rank),
                          kiln_dist_draw(density, at), known);
    kiln_tensor draw = kiln_dist_result(
        density, "draw", density->draw_given(density->arguments, at, known), at->shape);
    return kiln_where(missing, kiln_dist_checked(density, draw, rank), known);
}

kiln_tensor kiln_draw(const kiln_noise_address *at, int part, kiln_distribution distribution) {
    return kiln_draw_given(at, part, distribution, (kiln_tensor){0});
}

kiln_tensor kiln_draw_given(const kiln_noise_address *at, int part, kiln_distribution distribution,
                            kiln_tensor known) {
    const kiln_dist *density = kiln_dist_of(distribution);
    if (!density) return (kiln_tensor){0};
    if (!kiln_dist_can_draw(density, (kiln_constraint){0}))
        kiln_fail("%s has no draws", density->family->name);
    else if (!kiln_shape_expands(density->shape, at->shape))
        kiln_fail("kiln_draw: %s has shape %s, which does not broadcast to the address's %s",
                  density->family->name, kiln_shape_format(density->shape).chars,
                  kiln_shape_format(at->shape).chars);
    if (kiln_failed()) return (kiln_tensor){0};
    /* The parts that its sampler numbers must differ from those of the caller's. */
    kiln_noise_address own = *at;
    own.stream = kiln_hash_bytes(kiln_hash_string(at->stream, "draw"), &part, sizeof part);
    return kiln_dist_draw_given(density, &own, known);
}

/* ---- Within a narrower set ---- */

/* With half the mass inside, 5e-20 of the draws find no candidate; with a tenth, one in 850. About
 * a sixth of all triples are in order, and too few of any longer vectors. */
enum { CANDIDATES = 64, LONGEST_ORDERED_BY_CHANCE = 3 };

/* Whether the elements along the last axis are independent and alike. */
static bool is_exchangeable(const kiln_dist *density) {
    for (const kiln_dist_input *in = kiln_dist_inputs(density); in; in = in->next) {
        int axis = kiln_rank(in->tensor) - in->inner_rank - 1;
        if (axis >= 0 && kiln_size(in->tensor, axis) != 1) return false;
    }
    return density->core_rank == 0;
}

static bool is_ordered(kiln_constraint set) { return set.type && set.type->ordered; }

bool kiln_dist_can_draw(const kiln_dist *density, kiln_constraint narrowed) {
    if (!density->family->draw && !density->family->icdf) return false;
    for (int i = 0; i < density->child_count; i++)
        if (!kiln_dist_can_draw(density->children[i].density, (kiln_constraint){0})) return false;
    if (kiln_constraint_event_rank(narrowed) == 0 || narrowed.type == density->support.type)
        return true;
    /* Rejection cannot hit a set of lower dimension, such as a simplex among vectors. */
    return is_ordered(narrowed) &&
           (narrowed.size <= LONGEST_ORDERED_BY_CHANCE || is_exchangeable(density));
}

/* Each element goes to the place that its count of smaller ones gives. A NaN spoils them all. */
static kiln_tensor sorted(kiln_tensor t) {
    int64_t size = kiln_size(t, -1);
    kiln_tensor own = kiln_unsqueeze(t, -1), other = kiln_unsqueeze(t, -2);
    kiln_tensor before =
        kiln_where(kiln_below_diagonal(size), kiln_le(other, own), kiln_lt(other, own));
    kiln_tensor place = kiln_unsqueeze(kiln_sum(before, -1), -1);
    kiln_tensor chosen = kiln_or(kiln_eq(place, kiln_arange(size)), kiln_isnan(own));
    return kiln_sum(kiln_where(chosen, own, 0.0), -2);
}

/* The first of many candidates that lies in the set, or NaN. */
static kiln_tensor first_within(const kiln_dist *density, const kiln_noise_address *at,
                                kiln_constraint set) {
    if (at->shape.rank == KILN_MAX_RANK)
        return kiln_fail_tensor("a value with a .constraint can have at most %d axes",
                                KILN_MAX_RANK - 1);
    kiln_noise_address many = *at;
    many.shape.rank++;
    many.shape.sizes[0] = CANDIDATES;
    many.plates[0] = KILN_NO_PLATE;
    for (int axis = 0; axis < at->shape.rank; axis++) {
        many.shape.sizes[axis + 1] = at->shape.sizes[axis];
        many.plates[axis + 1] = at->plates[axis];
    }
    kiln_tensor order = kiln_trailing_axes(kiln_arange(CANDIDATES), at->shape.rank);
    kiln_tensor candidates = kiln_dist_draw(density, &many);
    int set_rank = kiln_constraint_event_rank(set);
    int joint_rank = set_rank > density->core_rank ? set_rank : density->core_rank;
    kiln_tensor inside = kiln_all(kiln_constraint_contains(set, candidates), joint_rank - set_rank);
    inside = kiln_trailing_axes(inside, joint_rank);
    kiln_tensor first = kiln_min(kiln_where(inside, order, CANDIDATES), 0);
    kiln_tensor chosen = kiln_sum(kiln_where(kiln_eq(order, first), candidates, 0.0), 0);
    return kiln_where(kiln_lt(first, CANDIDATES), chosen, NAN);
}

kiln_tensor kiln_dist_draw_within(const kiln_dist *density, const kiln_noise_address *at,
                                  kiln_constraint narrowed) {
    if (is_ordered(narrowed) && is_exchangeable(density)) {
        kiln_constraint each = kiln_real();
        each.low = narrowed.low;
        each.high = narrowed.high;
        return sorted(kiln_dist_draw_within(density, at, each));
    }
    kiln_tensor draw = kiln_dist_draw(density, at);
    bool inside = (kiln_constraint_event_rank(narrowed) > 0 && !is_ordered(narrowed)) ||
                  kiln_same(kiln_constraint_contains(narrowed, draw), kiln_truth());
    return inside ? draw : first_within(density, at, narrowed);
}
