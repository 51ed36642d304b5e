/* Values that prediction knows only in part. A gap is NaN, and is filled with a draw. */
#ifndef KILN_PPL_CORE_IMPUTATION_H
#define KILN_PPL_CORE_IMPUTATION_H

#include "ppl/core/trace.h"

/* t with `size` positions along the axis: cut short, or continued by gaps. */
kiln_tensor kiln_resize_with_gaps(kiln_tensor t, int axis, int64_t size);
/* `known`, with the site's draws in its gaps, given the rest of their events. */
kiln_tensor kiln_fill_gaps(const kiln_site *site, const kiln_noise_address *at, kiln_tensor known);
/* Fails if the data lacks part of an event that the site can only draw whole. */
kiln_status kiln_check_gaps(const kiln_site *site, kiln_tensor known);

#endif
