/* The handler of SIGINT and SIGTERM. */
#include "cli/signals.h"

#include "base/clock.h"

#include <stdatomic.h>

/* One request can arrive twice in a moment: from a wrapper, and through the process group. */
enum { ECHO_MILLISECONDS = 1000 };
static const int handled[] = {SIGINT, SIGTERM};

/* A handler has no other place to keep them. */
static atomic_int caught;
static atomic_llong caught_at;

static void note(int number) {
    long long now = (long long)(1000 * kiln_clock_seconds()), first = 0;
    if (atomic_compare_exchange_strong(&caught_at, &first, now)) {
        caught = number;
    } else if (number == SIGINT && now - first >= ECHO_MILLISECONDS) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

kiln_signals kiln_signals_catch(void) {
    kiln_signals signals;
    struct sigaction action = {.sa_handler = note, .sa_flags = SA_RESTART};
    caught = 0;
    caught_at = 0;
    for (int i = 0; i < 2; i++) {
        sigaction(handled[i], NULL, &signals.before[i]);
        if (signals.before[i].sa_handler != SIG_IGN) sigaction(handled[i], &action, NULL);
    }
    return signals;
}

void kiln_signals_release(const kiln_signals *signals) {
    for (int i = 0; i < 2; i++) sigaction(handled[i], &signals->before[i], NULL);
}

int kiln_signal_caught(void) { return caught; }
