/* Deadlines, polling that backs off, and the alarm that ends every wait of a team. */
#include "base/waiting.h"

#include "base/number.h"
#include "base/text.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Long enough for one worker to compile, or to write results, while the others wait. */
static const double default_timeout = 600;

kiln_status kiln_timeout_read(double *seconds) {
    *seconds = default_timeout;
    const char *setting = getenv("KILN_TIMEOUT");
    if (!setting || !*setting) return KILN_OK;
    double value = 0;
    if (!kiln_number_read(setting, strlen(setting), '.', &value) || value <= 0)
        return kiln_fail("KILN_TIMEOUT is '%.40s'; give a positive number of seconds", setting);
    *seconds = value;
    return KILN_OK;
}

kiln_status kiln_fail_late(double timeout, const char *format, ...) {
    char what[256];
    KILN_PASS_FORMAT(vsnprintf, what, sizeof what);
    bool whole = timeout == floor(timeout);
    return kiln_fail_as(KILN_ERROR_WORKER,
                        "%s within %.0f %s; if it is only slow, raise KILN_TIMEOUT", what,
                        whole ? timeout : 1e3 * timeout, whole ? "s" : "ms");
}

void kiln_backoff_pause(kiln_backoff *backoff) {
    double now = kiln_clock_seconds();
    if (backoff->start == 0) backoff->start = now;
    backoff->waited = now - backoff->start;
    if (backoff->waited < 5e-6) return;
    if (backoff->waited < 1e-3) {
        sched_yield();
        return;
    }
    /* Oversleeping then adds at most a sixteenth to the wait. */
    struct timespec nap = {.tv_nsec = (long)(1e9 * fmin(backoff->waited / 16, 1e-3))};
    nanosleep(&nap, NULL);
}

void kiln_alarm_init(kiln_alarm *alarm, double timeout) {
    atomic_init(&alarm->raised, false);
    alarm->timeout = timeout;
    alarm->watch = NULL;
    pthread_mutex_init(&alarm->lock, NULL);
    kiln_condition_init(&alarm->wakeup);
}

void kiln_alarm_free(kiln_alarm *alarm) {
    pthread_cond_destroy(&alarm->wakeup);
    pthread_mutex_destroy(&alarm->lock);
}

static kiln_status raise_alarm(kiln_alarm *alarm, int source, bool symptom) {
    pthread_mutex_lock(&alarm->lock);
    if (!kiln_alarm_raised(alarm)) alarm->symptom = symptom;
    if (!kiln_alarm_raised(alarm) ||
        (alarm->source == source && strstr(kiln_error(), alarm->error.message))) {
        alarm->source = source;
        kiln_error_save(&alarm->error);
        atomic_store(&alarm->raised, true);
    }
    pthread_cond_broadcast(&alarm->wakeup);
    pthread_mutex_unlock(&alarm->lock);
    return KILN_FAILED;
}

kiln_status kiln_alarm_raise(kiln_alarm *alarm, int source) {
    return raise_alarm(alarm, source, false);
}

kiln_status kiln_alarm_raise_symptom(kiln_alarm *alarm, int source) {
    return raise_alarm(alarm, source, true);
}

bool kiln_alarm_poll(kiln_alarm *alarm, int index) {
    if (index == 0 && alarm->watch) alarm->watch(alarm->watcher);
    return kiln_alarm_raised(alarm);
}

kiln_status kiln_fail_stopped(void) {
    return kiln_fail_as(KILN_ERROR_WORKER, "stopped because another worker failed");
}

void kiln_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void kiln_condition_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock) {
    enum { WAIT_NANOSECONDS = 20000000, SECOND = 1000000000 };
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += WAIT_NANOSECONDS;
    until.tv_sec += until.tv_nsec / SECOND;
    until.tv_nsec %= SECOND;
    pthread_cond_timedwait(condition, lock, &until);
}

void kiln_condition_wake(pthread_cond_t *condition, pthread_mutex_t *lock) {
    /* Passing through the lock orders this after a sleeper's last look at its condition. */
    pthread_mutex_lock(lock);
    pthread_mutex_unlock(lock);
    pthread_cond_broadcast(condition);
}
