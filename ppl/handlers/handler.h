/* What Kiln's own handlers share: their state and their targets. */
#ifndef KILN_PPL_HANDLERS_HANDLER_H
#define KILN_PPL_HANDLERS_HANDLER_H

#include "ppl/core/run.h"

typedef void (*kiln_hook)(kiln_site *site, void *context);

/* Pushes a `before` hook whose context is a copy of `state`. Returns the number for kiln_leave. */
int kiln_hook_push(kiln_run *run, kiln_hook before, const void *state, size_t bytes);

/* The first member of the state of a handler that acts on a site by name. */
typedef struct kiln_target {
    kiln_run *run;
    const char *handler; /* as the user spells it */
    const char *name;    /* NULL for every site */
    bool met;
} kiln_target;

/* The same for such a state. It copies the name, and warns if the block ends without meeting it. */
int kiln_target_push(kiln_hook before, const kiln_target *state, size_t bytes);
bool kiln_target_meets(kiln_target *target, const kiln_site *site);

#endif
