/* Runs the calling test program again, as several processes under mpirun, on loopback only. */
#ifndef KILN_TESTS_SUPPORT_LAUNCH_H
#define KILN_TESTS_SUPPORT_LAUNCH_H

#include <stdbool.h>

typedef struct launch_result {
    int status;         /* mpirun's exit status; -1 if it did not start, or had to be ended */
    char output[32768]; /* standard output and error of all processes, cut to fit */
} launch_result;

/* False in a build without MPI or mpirun, where the test should skip. */
bool launch_available(void);

/* The role that launch_self gave to this process, or NULL in the original. A test's main starts
 * with `if (launch_role()) return play(launch_role());`. */
const char *launch_role(void);

/* `settings` is NULL or a NULL-ended list of "NAME=value" for the processes' environment. Each
 * process has an NCCL host id of its own, so that real NCCL lets them share one GPU, and
 * KILN_TIMEOUT is 60 unless set here. Gives up after three minutes. */
void launch_self(int processes, const char *role, const char *const *settings,
                 launch_result *result);

#endif
