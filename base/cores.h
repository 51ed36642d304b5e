/* How many cores this process may use. */
#ifndef KILN_BASE_CORES_H
#define KILN_BASE_CORES_H

enum { KILN_MAX_WORKERS = 1024 }; /* in one process */

/* At least 1: the affinity mask and the CPU quota, less the other local processes' shares. */
int kiln_usable_cores(void);

/* The tightest quota of this process's control groups, in whole cores, or 0 for none. /proc and
 * /sys are looked for under `root`, which is normally "". */
int kiln_cgroup_cores(const char *root);

#endif
