/* Kiln's floating-point environment. */
#include "base/float_environment.h"

fenv_t kiln_fenv_enter(void) {
    fenv_t host;
    fegetenv(&host);
    fesetenv(FE_DFL_ENV);
    return host;
}

void kiln_fenv_leave(const fenv_t *host) { fesetenv(host); }
