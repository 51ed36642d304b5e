/* Making gaps in a value, and filling them. */
#include "ppl/core/imputation.h"

#include <math.h>

kiln_tensor kiln_resize_with_gaps(kiln_tensor t, int axis, int64_t size) {
    kiln_shape rest = kiln_shape_of(t);
    if (size <= rest.sizes[axis]) return kiln_slice(t, 0, size, axis);
    rest.sizes[axis] = size - rest.sizes[axis];
    return kiln_concatenate(kiln_cast(t, KILN_REAL), kiln_expand(kiln_scalar(NAN), rest), axis);
}

kiln_tensor kiln_fill_gaps(const kiln_site *site, const kiln_noise_address *at, kiln_tensor known) {
    const kiln_dist *density = site->distribution.density;
    known = kiln_expand(known, kiln_site_shape(site));
    if (!site->constraint.type)
        return kiln_site_label(site, kiln_dist_draw_given(density, at, known));
    kiln_tensor drawn = kiln_dist_draw_within(density, at, site->constraint);
    return kiln_site_label(site, kiln_where(kiln_isnan(known), drawn, known));
}

kiln_status kiln_check_gaps(const kiln_site *site, kiln_tensor known) {
    const kiln_dist *density = site->distribution.density;
    int rank = density->core_rank;
    if (kiln_dist_can_draw_part(density) || !kiln_is_data(known) || kiln_rank(known) < rank)
        return KILN_OK;
    kiln_tensor missing = kiln_isnan(known);
    kiln_tensor uniform = kiln_or(kiln_all(missing, rank), kiln_all(kiln_not(missing), rank));
    kiln_tensor partial = kiln_total(kiln_not(uniform));
    double count = 0, *into = &count;
    if (kiln_evaluate(1, &partial, &into, (kiln_point){0}) != KILN_OK) return KILN_FAILED;
    if (count == 0) return KILN_OK;
    return kiln_fail("%.0f of its events lack only some elements, and %s cannot draw those given "
                     "the others; leave such events blank altogether",
                     count, density->family->name);
}
