/* Turning SIGINT and SIGTERM into a request to stop, while there is a fit to save first. */
#ifndef KILN_CLI_SIGNALS_H
#define KILN_CLI_SIGNALS_H

#include <signal.h>

typedef struct kiln_signals {
    struct sigaction before[2];
} kiln_signals;

/* A signal that the process ignores stays ignored. A second SIGINT, a second or more after the
 * first, ends the process at once. */
kiln_signals kiln_signals_catch(void);
void kiln_signals_release(const kiln_signals *signals);
/* The first signal since the latest kiln_signals_catch, or 0. */
int kiln_signal_caught(void);

#endif
