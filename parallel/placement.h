/* Placement on a machine that is described, not probed. */
#ifndef KILN_PARALLEL_PLACEMENT_H
#define KILN_PARALLEL_PLACEMENT_H

#include "parallel/team.h"

/* kiln_placement_resolve, for a process that sees `visible_gpus`. */
kiln_status kiln_placement_among(int visible_gpus, const char *device, int workers,
                                 const kiln_work *work, kiln_placement *placement);

#endif
