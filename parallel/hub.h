/* Collectives in memory, among the threads of one process. */
#ifndef KILN_PARALLEL_HUB_H
#define KILN_PARALLEL_HUB_H

#include "parallel/link.h"

typedef struct kiln_hub kiln_hub;

/* Borrows the alarm, and the link to the other processes, which may be NULL. `crowded` says that
 * the threads outnumber the cores, so that spinning would only delay the one that is awaited. */
kiln_hub *kiln_hub_create(int threads, bool crowded, kiln_alarm *alarm, kiln_link *link);
void kiln_hub_destroy(kiln_hub *hub);

/* Before a run, while no thread is inside. Messages count workers from `first_rank`. */
void kiln_hub_reset(kiln_hub *hub, int first_rank);

/* Combines the packet in place, in the order of threads and then of processes. A failure has
 * raised the alarm. No thread ever reads another's arrays, so each may leave at any time. */
kiln_status kiln_hub_reduce(kiln_hub *hub, int index, const kiln_packet *packet);

/* A barrier that leaves out the other processes. A failure has raised the alarm. */
kiln_status kiln_hub_meet_threads(kiln_hub *hub, int index);

/* Says that this thread's task is over, so that one still waiting for it fails at once. */
void kiln_hub_leave(kiln_hub *hub, int index);

#endif
