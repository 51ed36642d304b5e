/* This process's share of its machine. */
#ifndef KILN_PARALLEL_PLACEMENT_MACHINE_H
#define KILN_PARALLEL_PLACEMENT_MACHINE_H

#include "base/cores.h"
#include "tensor/program.h"

/* A hash of the machine's name and boot id, as in NCCL: containers often share a name. */
uint64_t kiln_host_identity(void);

/* A step's length in arithmetic operations, of which a core does a few in a nanosecond. */
double kiln_step_cost(const kiln_work *work, int workers, int processes);
/* How many of `cores` each of `processes` should use. */
int kiln_useful_workers(const kiln_work *work, int cores, int processes);
/* Above 1 if one worker with this many threads would beat sharding. */
int kiln_useful_threads(const kiln_work *work, int cores);

#endif
