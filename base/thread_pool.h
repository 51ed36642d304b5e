/* Threads that share one worker's passes, or its compiling. A step forks and joins dozens of times,
 * so between jobs they spin for a moment before they sleep. */
#ifndef KILN_BASE_THREAD_POOL_H
#define KILN_BASE_THREAD_POOL_H

typedef struct kiln_crew kiln_crew;
typedef void kiln_crew_job(void *context, int part);

/* `count` includes the caller. NULL, with an error, on failure. */
kiln_crew *kiln_crew_create(int count);
void kiln_crew_destroy(kiln_crew *crew);
/* Runs parts 0 to count - 1, the first on the caller, and returns when all have ended. */
void kiln_crew_run(kiln_crew *crew, kiln_crew_job *job, void *context);

#endif
