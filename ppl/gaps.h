/* Values that prediction knows only in part. A gap is NaN, and is filled with a draw. */
#ifndef KILN_PPL_GAPS_H
#define KILN_PPL_GAPS_H

#include "ppl/trace.h"

/* t with `size` positions along the axis: cut short, or continued by gaps. */
kiln_tensor kiln_resize_with_gaps(kiln_tensor t, int axis, int64_t size);
/* `known`, and `drawn` in its gaps. Elements that are drawn jointly are replaced together. */
kiln_tensor kiln_fill_gaps(const kiln_site *site, kiln_tensor known, kiln_tensor drawn);

#endif
