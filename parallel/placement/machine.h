/* This process's share of its machine. */
#ifndef KILN_PARALLEL_PLACEMENT_MACHINE_H
#define KILN_PARALLEL_PLACEMENT_MACHINE_H

#include "tensor/program.h"

/* A hash of the machine's name and boot id, as in NCCL: containers often share a name. */
uint64_t kiln_host_identity(void);

/* Among this job's processes on this machine. */
int kiln_process_local_rank(void);
int kiln_process_local_count(void);

/* At least 1: the affinity mask and the CPU quota, less the other local processes' shares. */
int kiln_usable_cores(void);

/* The tightest quota of this process's control groups, in whole cores, or 0 for none. /proc and
 * /sys are looked for under `root`, which is normally "". */
int kiln_cgroup_cores(const char *root);

/* A step's length in arithmetic operations, of which a core does a few in a nanosecond. */
double kiln_step_cost(const kiln_work *work, int workers, int processes);
/* How many of `cores` each of `processes` should use. */
int kiln_useful_workers(const kiln_work *work, int cores, int processes);
/* Above 1 if one worker with this many threads would beat sharding. */
int kiln_useful_threads(const kiln_work *work, int cores);

#endif
