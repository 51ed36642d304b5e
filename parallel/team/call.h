/* What a public call does whatever it computes: it refuses to nest, and its processes agree. */
#ifndef KILN_PARALLEL_TEAM_CALL_H
#define KILN_PARALLEL_TEAM_CALL_H

#include <kiln/base.h>

/* Begins a public call: refuses one from inside a model, else clears the thread's error. */
kiln_status kiln_begin_call(void);

/* Fails in all processes, with one message, if `status` is a failure in one or the hashes differ.
 * `what` is as for kiln_worker_agree. */
kiln_status kiln_processes_agree(kiln_status status, uint64_t hash, const char *what);

#endif
