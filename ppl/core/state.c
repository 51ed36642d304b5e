/* Recording in a trace the changes of state that a step is to make. */
#include "ppl/core/state.h"

#include "ppl/core/run.h"

kiln_tensor kiln_state_after(const kiln_trace *trace, const kiln_parameter *parameter) {
    for (; trace; trace = trace->replayed)
        for (const kiln_state_change *each = trace->changes; each; each = each->earlier)
            if (kiln_same(each->parameter->variable, parameter->variable)) return each->value;
    return (kiln_tensor){0};
}

kiln_state kiln_state_declare(const char *name, kiln_tensor initial) {
    kiln_run *run = kiln_run_for_site("state", name);
    kiln_site *site = run ? kiln_run_site(run, KILN_SITE_PARAM, name) : NULL;
    if (!site) return (kiln_state){0};
    kiln_param_options options = {.event_rank = kiln_rank(initial)};
    kiln_state state = {.value = kiln_parameter_send(run, site, initial, options, true)};
    if (kiln_failed()) return (kiln_state){0};
    state.parameter = kiln_tracer_parameter(run->tracer, kiln_scoped_name(run->top, name));
    state.hidden = site->hidden;
    state.pending = kiln_state_after(run->trace, state.parameter);
    if (!kiln_given(state.pending)) state.pending = state.value;
    return state;
}

void kiln_state_set(kiln_state state, kiln_tensor value) {
    kiln_run *run = kiln_run_current("state");
    if (!run || state.hidden) return;
    value = kiln_expand(kiln_detach(value), kiln_shape_of(state.value));
    kiln_state_change *change = kiln_graph_alloc(sizeof *change);
    if (!change || kiln_failed()) return;
    *change =
        (kiln_state_change){run->trace->changes, state.parameter, kiln_cast(value, KILN_REAL)};
    run->trace->changes = change;
}
