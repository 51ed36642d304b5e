/* Distributions as the library sees them: what it needs beyond <kiln/family.h>. */
#ifndef KILN_PPL_DISTRIBUTION_DISTRIBUTION_H
#define KILN_PPL_DISTRIBUTION_DISTRIBUTION_H

#include "ppl/distribution/constraint.h"
#include "ppl/distribution/rules.h"

/* A draw of the elements that are missing in `known`, given the others, for which it may give
 * anything. `known` broadcasts to the address's shape. */
typedef kiln_tensor kiln_conditional_draw(const kiln_tensor *arguments,
                                          const kiln_noise_address *at, kiln_tensor known);

/* What a kiln_distribution points to. Its axes are the batch's, then those that kiln_to_event or
 * kiln_iid made part of the event, then the family's own event: its core. The arguments' batch axes
 * line up with the axes before the core, which are called outer. */
typedef struct kiln_dist {
    /* Real, and not broadcast. First, so that the pointer which formulas get is also this one. */
    kiln_tensor arguments[KILN_MAX_ARGUMENTS];
    const kiln_family *family;
    int argument_count;
    int child_count, child_axes;
    const kiln_distribution *children;
    const void *details;
    kiln_tensor (*log_prob_of_part)(const kiln_tensor *arguments, kiln_tensor value);
    kiln_conditional_draw *draw_given;
    kiln_constraint support;
    kiln_shape shape;
    int event_rank, core_rank;
    bool has_atoms;       /* it is continuous, but some single values have a mass */
    bool reparameterized; /* the family is, and so are all children */
} kiln_dist;

/* ---- Making (distribution.c) ---- */

typedef struct kiln_dist_spec {
    const kiln_family *family;
    const kiln_tensor *arguments;
    kiln_constraint support; /* unless the family gives it */
    /* The core's shape, where the rule for kiln_family's event_rank does not give it. The
     * constructor then checks the sizes of the arguments' events itself. */
    kiln_shape core;
    /* Distributions inside this one; the list is copied. Their batch axes are its outer axes and
     * then `child_axes` more: 1 for the components of a mixture. */
    const kiln_distribution *children;
    int child_count, child_axes;
    const void *details; /* for the formulas; it holds no tensor, and lasts as long as the graph */
    /* The log density of the elements that are not missing, with the check of their support.
     * Without it KILN_SKIP leaves out only a core that is missing altogether. */
    kiln_tensor (*log_prob_of_part)(const kiln_tensor *arguments, kiln_tensor value);
    kiln_conditional_draw *draw_given; /* without it, only a whole core can be imputed */
} kiln_dist_spec;

kiln_distribution kiln_distribution_build(kiln_dist_spec spec);
/* The same from three of those fields. */
kiln_distribution kiln_distribution_make(const kiln_family *family, const kiln_tensor *arguments,
                                         kiln_constraint support);
/* A handle to a copy of `density`. */
kiln_distribution kiln_distribution_keep(const kiln_dist *density);
/* The same distribution over a larger batch; `shape` includes the event axes. */
kiln_distribution kiln_distribution_expand(kiln_distribution distribution, kiln_shape shape);
/* NULL, with an error, for an invalid or stale handle. */
const kiln_dist *kiln_dist_of(kiln_distribution distribution);
/* For a formula that needs more than its arguments: the density whose list it was called with. */
const kiln_dist *kiln_dist_holding(const kiln_tensor *arguments);

/* ---- Densities (distribution.c) ---- */

/* kiln_log_prob, to which missing elements add nothing if `skip_missing` is set, and which is
 * minus infinity outside `narrowed` (or {0}) too. */
kiln_tensor kiln_dist_log_prob(const kiln_dist *density, kiln_tensor value,
                               kiln_constraint narrowed, bool skip_missing);
/* t, and NaN where an argument is invalid. It has `rank` axes after the outer ones. */
kiln_tensor kiln_dist_checked(const kiln_dist *density, kiln_tensor t, int rank);
/* What the named formula returned, broadcast to `shape`; an error if it does not fit. */
kiln_tensor kiln_dist_result(const kiln_dist *density, const char *formula, kiln_tensor t,
                             kiln_shape shape);

/* How many values one event can take, or 0 if they cannot be listed. Where the bounds differ over
 * the batch it is the largest number, and the surplus values have no mass. */
int64_t kiln_dist_value_count(const kiln_dist *density);
/* The values numbered `k`, integers that broadcast against the batch axes. */
kiln_tensor kiln_dist_value(const kiln_dist *density, kiln_tensor k);

/* ---- Draws (draws.c) ---- */

/* Whether it has draws that lie in `narrowed`, which may be {0}. */
bool kiln_dist_can_draw(const kiln_dist *density, kiln_constraint narrowed);
/* NaN where an argument is invalid. The density's shape must broadcast to the address's. */
kiln_tensor kiln_dist_draw(const kiln_dist *density, const kiln_noise_address *at);
/* Draws that also lie in `narrowed`, by rejection; NaN where that is too unlikely. */
kiln_tensor kiln_dist_draw_within(const kiln_dist *density, const kiln_noise_address *at,
                                  kiln_constraint narrowed);
/* Whether it can draw part of an event, given the rest. */
bool kiln_dist_can_draw_part(const kiln_dist *density);
/* `known`, with its missing elements drawn given the others. Where that cannot be done they stay
 * missing. With {0} for `known` it is kiln_dist_draw. */
kiln_tensor kiln_dist_draw_given(const kiln_dist *density, const kiln_noise_address *at,
                                 kiln_tensor known);
/* The same for a distribution inside another, as kiln_draw. */
kiln_tensor kiln_draw_given(const kiln_noise_address *at, int part, kiln_distribution distribution,
                            kiln_tensor known);

/* ---- Distribution functions (functions.c) ---- */

bool kiln_dist_has_cdf(const kiln_dist *density); /* and so its logarithm and survival */
bool kiln_dist_has_icdf(const kiln_dist *density);

/* ---- Looking inside (parts.c) ---- */

/* An argument of a density or of one inside it. */
typedef struct kiln_dist_input {
    const kiln_dist *owner;
    int index;
    kiln_tensor tensor;
    int inner_rank; /* how many axes it has after the outermost density's outer ones */
    const struct kiln_dist_input *next;
} kiln_dist_input;

const kiln_dist_input *kiln_dist_inputs(const kiln_dist *density);
/* Of one family, with the same shape, arguments, support and children. */
bool kiln_dist_same(const kiln_dist *a, const kiln_dist *b);

/* The distribution of shape `leading` and then its own, with `change` applied to every tensor that
 * it holds. `change` returns a tensor of the same shape, or with the axes of `leading` in front;
 * those are then lined up here. Expand it first if its batch has fewer axes than is wanted. */
kiln_distribution kiln_distribution_map(kiln_distribution distribution, kiln_shape leading,
                                        kiln_tensor (*change)(kiln_tensor, void *context),
                                        void *context);

/* For a family that is `location_scale`: the same with loc 0 and scale 1, and the maps from its
 * values and back. */
kiln_distribution kiln_dist_standard(const kiln_dist *density);
kiln_tensor kiln_dist_from_standard(const kiln_dist *density, kiln_tensor standard);
kiln_tensor kiln_dist_to_standard(const kiln_dist *density, kiln_tensor value);

int kiln_dist_argument(const kiln_dist *density, const char *name); /* its position, or -1 */

#endif
