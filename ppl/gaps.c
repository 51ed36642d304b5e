/* Making gaps in a value, and filling them. */
#include "ppl/gaps.h"

#include <math.h>

kiln_tensor kiln_resize_with_gaps(kiln_tensor t, int axis, int64_t size) {
    kiln_shape rest = kiln_shape_of(t);
    if (size <= rest.sizes[axis]) return kiln_slice(t, 0, size, axis);
    rest.sizes[axis] = size - rest.sizes[axis];
    return kiln_concatenate(kiln_cast(t, KILN_REAL), kiln_expand(kiln_scalar(NAN), rest), axis);
}

kiln_tensor kiln_fill_gaps(const kiln_site *site, kiln_tensor known, kiln_tensor drawn) {
    known = kiln_expand(known, kiln_site_shape(site));
    kiln_tensor missing = kiln_isnan(known);
    for (int axis = site->rank - site->distribution.density->core_rank; axis < site->rank; axis++)
        missing = kiln_unsqueeze(kiln_gt(kiln_sum(missing, axis), 0), axis);
    return kiln_site_label(site, kiln_where(missing, drawn, known));
}
