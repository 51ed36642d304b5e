/* The pool's threads, and how they wait for tasks and for one another. */
#include "base/thread_pool.h"

#include "base/cores.h"
#include "base/forks.h"
#include "base/waiting.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* A yield takes about a microsecond, and gives the core away if another thread needs it. */
enum { YIELDS_BEFORE_SLEEP = 1000 };
/* Workers run the user's model, which may count on a main thread's usual stack. */
enum { LEAST_STACK_BYTES = 8 << 20 };
/* About a millisecond of copying, which dwarfs the start of a thread. */
enum { ELEMENTS_A_PART = 1 << 20 };

typedef struct thread {
    pthread_t id;
    kiln_thread_pool *pool;
    long served; /* how many tasks were posted before it started */
} thread;

struct kiln_thread_pool {
    pthread_mutex_t lock;
    pthread_cond_t has_task, is_idle;
    atomic_long posted;
    atomic_int busy;
    kiln_thread_task *task; /* NULL asks the threads to end */
    void (*watch)(void *watcher);
    void *context, *watcher;
    int count, started; /* both include the caller */
    unsigned fork_depth;
    thread threads[];
};

static void *serve(void *argument) {
    const thread *self = argument;
    kiln_thread_pool *pool = self->pool;
    for (long served = self->served;; served++) {
        for (int i = 0; i < YIELDS_BEFORE_SLEEP && pool->posted == served; i++) sched_yield();
        if (pool->posted == served) {
            pthread_mutex_lock(&pool->lock);
            while (pool->posted == served) pthread_cond_wait(&pool->has_task, &pool->lock);
            pthread_mutex_unlock(&pool->lock);
        }
        if (!pool->task) return NULL;
        pool->task(pool->context, (int)(self - pool->threads));
        if (--pool->busy == 0) kiln_condition_wake(&pool->is_idle, &pool->lock);
    }
}

static void post(kiln_thread_pool *pool, kiln_thread_task *task, void *context) {
    pool->task = task;
    pool->context = context;
    pool->busy = pool->started - 1;
    pool->posted++;
    if (pool->started > 1) kiln_condition_wake(&pool->has_task, &pool->lock);
}

/* Returns an errno. */
static int start_threads(kiln_thread_pool *pool) {
    if (pool->started == 0 || pool->fork_depth != kiln_fork_depth()) {
        pthread_mutex_init(&pool->lock, NULL);
        kiln_condition_init(&pool->has_task);
        kiln_condition_init(&pool->is_idle);
        pool->fork_depth = kiln_fork_depth();
        pool->started = 1;
    }
    pthread_attr_t attributes;
    size_t stack_bytes = 0;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &stack_bytes);
    if (stack_bytes < LEAST_STACK_BYTES) pthread_attr_setstacksize(&attributes, LEAST_STACK_BYTES);
    int error = 0;
    for (; !error && pool->started < pool->count; pool->started += !error) {
        thread *next = &pool->threads[pool->started];
        *next = (thread){.pool = pool, .served = pool->posted};
        error = pthread_create(&next->id, &attributes, serve, next);
    }
    pthread_attr_destroy(&attributes);
    return error;
}

kiln_status kiln_thread_pool_start(kiln_thread_pool *pool) {
    int error = start_threads(pool);
    if (!error) return KILN_OK;
    return kiln_fail_as(KILN_ERROR_WORKER,
                        "cannot start thread %d of %d: %s; ask for fewer workers", pool->started,
                        pool->count, strerror(error));
}

static kiln_thread_pool *allocate(int count) {
    kiln_thread_pool *pool = calloc(1, sizeof *pool + (size_t)count * sizeof(thread));
    if (pool) pool->count = count;
    return pool;
}

kiln_thread_pool *kiln_thread_pool_create(int count) {
    kiln_thread_pool *pool = allocate(count);
    if (!pool) return kiln_fail_memory(), NULL;
    if (kiln_thread_pool_start(pool) == KILN_OK) return pool;
    kiln_thread_pool_destroy(pool);
    return NULL;
}

void kiln_thread_pool_destroy(kiln_thread_pool *pool) {
    if (pool && pool->fork_depth == kiln_fork_depth()) {
        post(pool, NULL, NULL);
        for (int i = 1; i < pool->started; i++) pthread_join(pool->threads[i].id, NULL);
        pthread_cond_destroy(&pool->has_task);
        pthread_cond_destroy(&pool->is_idle);
        pthread_mutex_destroy(&pool->lock);
    }
    free(pool);
}

void kiln_thread_pool_watch(kiln_thread_pool *pool, void (*watch)(void *watcher), void *watcher) {
    pool->watch = watch;
    pool->watcher = watcher;
}

void kiln_thread_pool_run(kiln_thread_pool *pool, kiln_thread_task *task, void *context) {
    if (pool->fork_depth != kiln_fork_depth()) start_threads(pool);
    post(pool, task, context);
    task(context, 0);
    for (int index = pool->started; index < pool->count; index++) task(context, index);
    for (int i = 0; i < YIELDS_BEFORE_SLEEP && pool->busy > 0; i++) sched_yield();
    while (pool->busy > 0) {
        pthread_mutex_lock(&pool->lock);
        if (pool->busy > 0) kiln_condition_wait_briefly(&pool->is_idle, &pool->lock);
        pthread_mutex_unlock(&pool->lock);
        if (pool->busy > 0 && pool->watch) pool->watch(pool->watcher);
    }
}

int kiln_parts_for(int64_t elements) {
    int64_t useful = elements / ELEMENTS_A_PART;
    int cores = useful > 1 ? kiln_usable_cores() : 1;
    return useful > 1 && useful < cores ? (int)useful : cores;
}

void kiln_run_parts(int count, kiln_thread_task *task, void *context) {
    kiln_thread_pool *pool = count > 1 ? allocate(count) : NULL;
    for (int index = 0; !pool && index < count; index++) task(context, index);
    if (!pool) return;
    start_threads(pool);
    kiln_thread_pool_run(pool, task, context);
    kiln_thread_pool_destroy(pool);
}
