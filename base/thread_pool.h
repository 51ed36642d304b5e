/* Persistent threads that run one task at a time, each with its own index: a team's workers, or
 * the parts of one worker's pass. A step forks and joins dozens of times, so between tasks they
 * spin for a moment before they sleep. */
#ifndef KILN_BASE_THREAD_POOL_H
#define KILN_BASE_THREAD_POOL_H

#include <kiln/base.h>

typedef struct kiln_thread_pool kiln_thread_pool;
typedef void kiln_thread_task(void *context, int index);

/* `count` includes the caller. NULL, with an error, on failure. */
kiln_thread_pool *kiln_thread_pool_create(int count);
void kiln_thread_pool_destroy(kiln_thread_pool *pool);
/* Runs indices 0 to count - 1, the first on the caller, and returns when all have ended. There is
 * no deadline, as a running task cannot be abandoned: its own waits must have one. */
void kiln_thread_pool_run(kiln_thread_pool *pool, kiln_thread_task *task, void *context);
/* From now on a caller that has to wait calls `watch`, unless that is NULL, every 20 ms. */
void kiln_thread_pool_watch(kiln_thread_pool *pool, void (*watch)(void *watcher), void *watcher);
/* A forked child has none of the threads. A run starts them again, and takes on itself the indices
 * of any that will not start; call this first if the tasks wait for one another. */
kiln_status kiln_thread_pool_start(kiln_thread_pool *pool);

/* For one pass over an array: the threads that so many elements repay, and a call of the task for
 * each of them. It cannot fail, since the caller takes the part of a thread that will not start. */
int kiln_parts_for(int64_t elements);
void kiln_run_parts(int count, kiln_thread_task *task, void *context);

#endif
