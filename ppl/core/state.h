/* State: values, such as running statistics, that a fit's step replaces without a gradient.
 * To a fit it is a parameter that is not trained, so it is read, started and kept like one. */
#ifndef KILN_PPL_CORE_STATE_H
#define KILN_PPL_CORE_STATE_H

#include "ppl/core/tracer.h"

typedef struct kiln_state {
    const kiln_parameter *parameter; /* NULL after an error */
    kiln_tensor value;               /* as the step began */
    kiln_tensor pending;             /* after the changes asked for so far */
    bool hidden;                     /* by KILN_BLOCK, so that a change does nothing */
} kiln_state;

/* A trace's list of these is newest first. */
typedef struct kiln_state_change {
    const struct kiln_state_change *earlier;
    const kiln_parameter *parameter;
    kiln_tensor value;
} kiln_state_change;

/* Declares the state, as a parameter site. Call it where no plate is open. */
kiln_state kiln_state_declare(const char *name, kiln_tensor initial);
/* Asks for it to be `value`, broadcast to its shape, once this step commits. */
void kiln_state_set(kiln_state state, kiln_tensor value);

/* What a run, and before it the run that it replays, left the state at; {0} if unchanged. */
kiln_tensor kiln_state_after(const kiln_trace *trace, const kiln_parameter *parameter);

#endif
