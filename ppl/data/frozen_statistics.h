/* Frozen values, for the parts of the library that compute one only if no fit has. */
#ifndef KILN_PPL_DATA_FROZEN_STATISTICS_H
#define KILN_PPL_DATA_FROZEN_STATISTICS_H

#include "ppl/core/run.h"

/* What a fit or an earlier call has frozen under that name, in the open scopes; or {0}. */
kiln_tensor kiln_frozen_before(const kiln_run *run, const char *name);

#endif
