/* A team's collectives between processes. In each process, worker 0 alone uses its group. */
#ifndef KILN_PARALLEL_TRANSPORT_PROCESS_GROUP_H
#define KILN_PARALLEL_TRANSPORT_PROCESS_GROUP_H

#include "base/waiting.h"
#include "parallel/transport/packet.h"

typedef struct kiln_process_group kiln_process_group;

/* Starts MPI if need be, and becomes the watch of the alarm, which it borrows. */
kiln_process_group *kiln_process_group_create(kiln_alarm *alarm);
void kiln_process_group_destroy(kiln_process_group *group);

/* Starts a run, and raises the alarm if the group cannot be used any more. */
void kiln_process_group_begin(kiln_process_group *group);

/* Combines at most KILN_CHUNK_BYTES in place, in the order of processes. */
kiln_status kiln_process_group_reduce(kiln_process_group *group, const kiln_call *call,
                                      kiln_byte_range chunk, char *data);

/* Ends a run, once this process's workers are done. Afterwards the alarm is raised, with the same
 * message, in all processes or in none, and no message of this run is under way. */
void kiln_process_group_end(kiln_process_group *group);

#endif
