/* Persistent threads that run one job at a time, each with its own index. */
#include "base/threads.h"

#include <stdlib.h>
#include <string.h>

typedef struct thread {
    pthread_t id;
    kiln_threads *pool;
    int index;
} thread;

/* The alarm's lock covers everything that changes. */
struct kiln_threads {
    kiln_alarm *alarm;
    pthread_cond_t posted;
    uint64_t round;
    kiln_thread_task job; /* NULL asks the threads to end */
    void *context;
    int count, started, busy;
    thread threads[];
};

static void *serve(void *argument) {
    const thread *self = argument;
    kiln_threads *pool = self->pool;
    pthread_mutex_t *lock = &pool->alarm->lock;
    pthread_mutex_lock(lock);
    for (uint64_t served = 0;; served++) {
        while (pool->round == served) pthread_cond_wait(&pool->posted, lock);
        if (!pool->job) break;
        pthread_mutex_unlock(lock);
        pool->job(pool->context, self->index);
        pthread_mutex_lock(lock);
        if (--pool->busy == 0) pthread_cond_broadcast(&pool->alarm->bell);
    }
    pthread_mutex_unlock(lock);
    return NULL;
}

static void post(kiln_threads *pool, kiln_thread_task job, void *context) {
    pthread_mutex_lock(&pool->alarm->lock);
    pool->job = job;
    pool->context = context;
    pool->busy = pool->started;
    pool->round++;
    pthread_mutex_unlock(&pool->alarm->lock);
    pthread_cond_broadcast(&pool->posted);
}

static int start(thread *self) {
    /* Workers run the user's model, which may count on a main thread's usual stack. */
    enum { LEAST_STACK_BYTES = 8 << 20 };
    pthread_attr_t attributes;
    size_t stack_bytes = 0;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &stack_bytes);
    if (stack_bytes < LEAST_STACK_BYTES) pthread_attr_setstacksize(&attributes, LEAST_STACK_BYTES);
    int error = pthread_create(&self->id, &attributes, serve, self);
    pthread_attr_destroy(&attributes);
    return error;
}

kiln_status kiln_threads_restart(kiln_threads *threads) {
    pthread_cond_init(&threads->posted, NULL);
    threads->round = 0;
    for (threads->started = 0; threads->started + 1 < threads->count; threads->started++) {
        int index = threads->started + 1;
        threads->threads[index] = (thread){.pool = threads, .index = index};
        int error = start(&threads->threads[index]);
        if (error)
            return kiln_fail("cannot start worker %d of %d: %s; ask for fewer workers", index,
                             threads->count, strerror(error));
    }
    return KILN_OK;
}

kiln_threads *kiln_threads_create(int count, kiln_alarm *alarm) {
    kiln_threads *pool = calloc(1, sizeof *pool + (size_t)count * sizeof(thread));
    if (!pool) {
        kiln_fail_memory();
        return NULL;
    }
    pool->alarm = alarm;
    pool->count = count;
    if (kiln_threads_restart(pool) == KILN_OK) return pool;
    kiln_threads_destroy(pool);
    return NULL;
}

void kiln_threads_stop(kiln_threads *threads) {
    post(threads, NULL, NULL);
    for (int i = 1; i <= threads->started; i++) pthread_join(threads->threads[i].id, NULL);
    pthread_cond_destroy(&threads->posted);
}

void kiln_threads_destroy(kiln_threads *threads) {
    if (threads) kiln_threads_stop(threads);
    free(threads);
}

void kiln_threads_run(kiln_threads *threads, kiln_thread_task job, void *context, bool watching) {
    post(threads, job, context);
    job(context, 0);
    for (bool busy = true; busy;) {
        pthread_mutex_lock(&threads->alarm->lock);
        if (threads->busy > 0) kiln_alarm_doze(threads->alarm);
        busy = threads->busy > 0;
        pthread_mutex_unlock(&threads->alarm->lock);
        if (busy && watching) kiln_alarm_poll(threads->alarm, 0);
    }
}
