/* Kiln's floating-point environment. NaN and infinities are ordinary values to it, so a host's
 * traps would kill it, and another rounding mode or flushed subnormals would change its results. */
#ifndef KILN_BASE_FLOAT_ENVIRONMENT_H
#define KILN_BASE_FLOAT_ENVIRONMENT_H

#include <fenv.h>

/* Sets the default environment, and returns the one that it replaces. */
fenv_t kiln_fenv_enter(void);
void kiln_fenv_leave(const fenv_t *host);

/* The first line of each public call that computes outside a model. The default holds until the
 * function returns, and in the threads that it starts. */
#define KILN_DEFAULT_FENV                                                                          \
    const fenv_t host_fenv __attribute__((cleanup(kiln_fenv_leave), unused)) = kiln_fenv_enter()

#endif
