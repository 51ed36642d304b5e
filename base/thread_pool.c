/* Threads that share one worker's passes, or its compiling. */
#include "base/thread_pool.h"

#include "base/error.h"
#include "base/forks.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A yield takes about a microsecond, and gives the core away if another thread needs it. */
enum { YIELDS_BEFORE_SLEEP = 1000 };

typedef struct member {
    pthread_t thread;
    kiln_crew *crew;
    int part;
} member;

struct kiln_crew {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_long posted, finished; /* jobs, and parts of them other than the caller's */
    kiln_crew_job *job;           /* NULL asks the threads to end */
    void *context;
    int count, started;
    unsigned fork_depth;
    member members[];
};

static void await(kiln_crew *crew, atomic_long *counter, long value) {
    for (int i = 0; i < YIELDS_BEFORE_SLEEP; i++) {
        if (atomic_load(counter) >= value) return;
        sched_yield();
    }
    pthread_mutex_lock(&crew->lock);
    while (atomic_load(counter) < value) pthread_cond_wait(&crew->changed, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
}

static void count_up(kiln_crew *crew, atomic_long *counter) {
    atomic_fetch_add(counter, 1);
    pthread_mutex_lock(&crew->lock);
    pthread_cond_broadcast(&crew->changed);
    pthread_mutex_unlock(&crew->lock);
}

static void *serve(void *context) {
    const member *self = context;
    kiln_crew *crew = self->crew;
    for (long job = 1;; job++) {
        await(crew, &crew->posted, job);
        if (!crew->job) return NULL;
        crew->job(crew->context, self->part);
        count_up(crew, &crew->finished);
    }
}

/* Also in a forked child, which has none of the parent's threads. Returns an errno. */
static int start_threads(kiln_crew *crew) {
    pthread_mutex_init(&crew->lock, NULL);
    pthread_cond_init(&crew->changed, NULL);
    atomic_store(&crew->posted, 0);
    atomic_store(&crew->finished, 0);
    crew->fork_depth = kiln_fork_depth();
    for (crew->started = 0; crew->started + 1 < crew->count; crew->started++) {
        member *next = &crew->members[crew->started];
        *next = (member){.crew = crew, .part = crew->started + 1};
        int error = pthread_create(&next->thread, NULL, serve, next);
        if (error) return error;
    }
    return 0;
}

kiln_crew *kiln_crew_create(int count) {
    kiln_crew *crew = calloc(1, sizeof *crew + (size_t)count * sizeof(member));
    if (!crew) return kiln_fail_memory(), NULL;
    crew->count = count;
    int error = start_threads(crew);
    if (!error) return crew;
    kiln_fail("cannot start thread %d of %d: %s; ask for one worker", crew->started + 1, count,
              strerror(error));
    kiln_crew_destroy(crew);
    return NULL;
}

void kiln_crew_destroy(kiln_crew *crew) {
    if (!crew || crew->fork_depth != kiln_fork_depth()) return free(crew);
    crew->job = NULL;
    count_up(crew, &crew->posted);
    for (int i = 0; i < crew->started; i++) pthread_join(crew->members[i].thread, NULL);
    pthread_cond_destroy(&crew->changed);
    pthread_mutex_destroy(&crew->lock);
    free(crew);
}

void kiln_crew_run(kiln_crew *crew, kiln_crew_job *job, void *context) {
    if (crew->fork_depth != kiln_fork_depth()) start_threads(crew);
    crew->job = job;
    crew->context = context;
    count_up(crew, &crew->posted);
    job(context, 0);
    /* Only a child that could not start all its threads has parts left over. */
    for (int part = crew->started + 1; part < crew->count; part++) job(context, part);
    await(crew, &crew->finished, atomic_load(&crew->posted) * crew->started);
}
