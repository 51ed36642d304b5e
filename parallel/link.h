/* A team's collectives between processes. In each process, worker 0 alone uses its link. */
#ifndef KILN_PARALLEL_LINK_H
#define KILN_PARALLEL_LINK_H

#include "parallel/packet.h"
#include "parallel/waiting.h"

typedef struct kiln_link kiln_link;

/* Starts MPI if need be, and becomes the watch of the alarm, which it borrows. */
kiln_link *kiln_link_create(kiln_alarm *alarm);
void kiln_link_destroy(kiln_link *link);

/* Starts a run, and raises the alarm if the link cannot be used any more. */
void kiln_link_begin(kiln_link *link);

/* Combines at most KILN_CHUNK_BYTES in place, in the order of processes. */
kiln_status kiln_link_reduce(kiln_link *link, const kiln_call *call, kiln_piece chunk, char *data);

/* Ends a run, once this process's workers are done. Afterwards the alarm is raised, with the same
 * message, in all processes or in none, and no message of this run is under way. */
void kiln_link_settle(kiln_link *link);

#endif
