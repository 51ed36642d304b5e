/* Collectives in memory, among the threads of one process. */
#ifndef KILN_PARALLEL_TRANSPORT_THREAD_GROUP_H
#define KILN_PARALLEL_TRANSPORT_THREAD_GROUP_H

#include "parallel/transport/process_group.h"

typedef struct kiln_thread_group kiln_thread_group;

/* Borrows the alarm, and the group of processes, which may be NULL. `crowded` says that
 * the threads outnumber the cores, so that spinning would only delay the one that is awaited. */
kiln_thread_group *kiln_thread_group_create(int threads, bool crowded, kiln_alarm *alarm,
                                            kiln_process_group *processes);
void kiln_thread_group_destroy(kiln_thread_group *group);

/* Before a run, while no thread is inside. Messages count workers from `first_rank`. */
void kiln_thread_group_reset(kiln_thread_group *group, int first_rank);

/* Combines the packet in place, in the order of threads and then of processes. A failure has
 * raised the alarm. No thread ever reads another's arrays, so each may leave at any time. */
kiln_status kiln_thread_group_reduce(kiln_thread_group *group, int index,
                                     const kiln_packet *packet);

/* A barrier that leaves out the other processes. A failure has raised the alarm. */
kiln_status kiln_thread_group_meet_threads(kiln_thread_group *group, int index);

/* Says that this thread's task is over, so that one still waiting for it fails at once. */
void kiln_thread_group_leave(kiln_thread_group *group, int index);

#endif
