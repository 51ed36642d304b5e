/* Noticing a fork. */
#include "base/forks.h"

#include <pthread.h>

static unsigned depth; /* changes only while its process has one thread */

static void note_fork(void) { depth++; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

unsigned kiln_fork_depth(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return depth;
}
