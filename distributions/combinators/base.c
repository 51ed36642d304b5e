/* Checking a combinator's base, and joining supports. */
#include "distributions/combinators/base.h"

const kiln_dist *kiln_base_check(const char *call, kiln_distribution base, int needs) {
    if (kiln_failed()) return NULL;
    const kiln_dist *density = kiln_dist_of(base);
    if (!density) {
        kiln_error_prepend("%s: ", call);
        return NULL;
    }
    const char *name = density->family->name;
    if ((needs & KILN_NEEDS_NUMBERS) && density->event_rank > 0)
        kiln_fail("%s needs a distribution of single numbers, but this %s has event rank %d%s",
                  call, name, density->event_rank,
                  density->core_rank ? "" : "; apply kiln_iid or kiln_to_event afterwards");
    else if ((needs & KILN_NEEDS_CDF) && !kiln_dist_has_cdf(density))
        kiln_fail("%s needs a distribution function, which this %s lacks", call, name);
    else if ((needs & KILN_NEEDS_NO_ATOMS) && density->has_atoms)
        kiln_fail("%s cannot take this %s, which has both a density and point masses; apply it to "
                  "the continuous distribution inside",
                  call, name);
    return kiln_failed() ? NULL : density;
}

kiln_shape kiln_event_shape(const kiln_dist *density) {
    int rank = density->event_rank;
    return kiln_shape_of_sizes(rank, density->shape.sizes + density->shape.rank - rank);
}

kiln_distribution kiln_with_atoms(kiln_distribution distribution) {
    if (!distribution.density || kiln_is_discrete(distribution)) return distribution;
    kiln_dist marked = *distribution.density;
    marked.has_atoms = true;
    return kiln_distribution_keep(&marked);
}

kiln_tensor kiln_low_of(kiln_constraint support) {
    return kiln_given(support.low) ? support.low : kiln_scalar(-INFINITY);
}

kiln_tensor kiln_high_of(kiln_constraint support) {
    return kiln_given(support.high) ? support.high : kiln_scalar(INFINITY);
}

static kiln_constraint join(kiln_constraint a, kiln_constraint b, bool widest) {
    kiln_tensor low = kiln_tighter(kiln_low_of(a), kiln_low_of(b), !widest);
    kiln_tensor high = kiln_tighter(kiln_high_of(a), kiln_high_of(b), widest);
    return kiln_constraint_is_discrete(a) ? kiln_integer_interval(low, high)
                                          : kiln_between(low, high);
}

kiln_constraint kiln_hull(kiln_constraint a, kiln_constraint b) { return join(a, b, true); }
kiln_constraint kiln_overlap(kiln_constraint a, kiln_constraint b) { return join(a, b, false); }

kiln_tensor kiln_without_impossible(kiln_tensor log_prob) {
    return kiln_where(kiln_eq(log_prob, -INFINITY), -INFINITY, log_prob);
}
