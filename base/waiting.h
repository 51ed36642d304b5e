/* Deadlines, polling that backs off, and the alarm that ends every wait of a team. */
#ifndef KILN_BASE_WAITING_H
#define KILN_BASE_WAITING_H

#include "base/clock.h"
#include "base/error.h"

#include <pthread.h>
#include <stdatomic.h>

/* KILN_TIMEOUT in seconds, or the default. After an error *seconds holds the default. */
kiln_status kiln_timeout_read(double *seconds);

/* The error of a missed deadline; the format says what did not happen. */
kiln_status kiln_fail_late(double timeout, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* One polling loop. Starts as {0}, and reads no clock until the first pause. */
typedef struct kiln_backoff {
    double start, waited;
} kiln_backoff;

/* Spins at first, then yields, then sleeps for a small part of the time waited so far. */
void kiln_backoff_pause(kiln_backoff *backoff);

/* The first failure of a run in this process, and a condition for workers that sleep. */
typedef struct kiln_alarm {
    atomic_bool raised;
    double timeout;
    /* Looks for failures in other processes. Only worker 0 calls it; may be NULL. */
    void (*watch)(void *watcher);
    void *watcher;
    pthread_mutex_t lock;
    pthread_cond_t wakeup;
    int source;   /* the failed worker's index, or KILN_ELSEWHERE */
    bool symptom; /* a failure in another process would explain this one */
    kiln_saved_error error;
} kiln_alarm;

enum { KILN_ELSEWHERE = -1 };

void kiln_alarm_init(kiln_alarm *alarm, double timeout);
void kiln_alarm_free(kiln_alarm *alarm);

/* Records this thread's error, unless another source came first, and returns KILN_FAILED. The
 * first source may raise it again, with the context that its message has gained. */
kiln_status kiln_alarm_raise(kiln_alarm *alarm, int source);
kiln_status kiln_alarm_raise_symptom(kiln_alarm *alarm, int source);

static inline bool kiln_alarm_raised(kiln_alarm *alarm) { return atomic_load(&alarm->raised); }

/* For slow paths: worker 0 also listens to the other processes. */
bool kiln_alarm_poll(kiln_alarm *alarm, int index);

/* The error of a worker that gives up because of the alarm. */
kiln_status kiln_fail_stopped(void);

void kiln_condition_init(pthread_cond_t *condition);
/* With the lock held: sleeps until woken, but briefly enough to keep deadlines. */
void kiln_condition_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock);
/* Without the lock: wakes all that sleep. */
void kiln_condition_wake(pthread_cond_t *condition, pthread_mutex_t *lock);

#endif
