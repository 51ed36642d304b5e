/* Persistent threads that run one job at a time, each with its own index. */
#ifndef KILN_BASE_THREADS_H
#define KILN_BASE_THREADS_H

#include "base/waiting.h"

typedef struct kiln_threads kiln_threads;
typedef void (*kiln_thread_task)(void *context, int index);

/* Starts count - 1 threads, since the caller of a run is number 0. Borrows the alarm. */
kiln_threads *kiln_threads_create(int count, kiln_alarm *alarm);
/* In a forked child, which has none of them: starts them anew. */
kiln_status kiln_threads_restart(kiln_threads *threads);
/* Ends those that have started. */
void kiln_threads_stop(kiln_threads *threads);
void kiln_threads_destroy(kiln_threads *threads);

/* Returns when all are done; meanwhile the caller keeps the alarm's watch, if `watching`. There is
 * no deadline, as a running job cannot be abandoned: the job's own waits must have one. */
void kiln_threads_run(kiln_threads *threads, kiln_thread_task job, void *context, bool watching);

#endif
