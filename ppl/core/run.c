/* Each thread's stack of handlers, and the way of a site through it. */
#include "base/unicode.h"
#include "ppl/core/index_faults.h"
#include "ppl/core/levels.h"
#include "ppl/core/outcomes.h"
#include "ppl/core/scan.h"
#include "ppl/core/source_line.h"

#include <string.h>

/* Both limits keep the recursion of visit() far from the end of a thread's stack. */
enum { MAX_BLOCKS = 256, MAX_SENDING = 16 };

static _Thread_local kiln_run *current;

bool kiln_run_active(void) { return current != NULL; }

kiln_run *kiln_run_current(const char *call) {
    if (!current) kiln_fail("%s can only be used inside a model or guide that Kiln runs", call);
    return kiln_failed() ? NULL : current;
}

kiln_run *kiln_run_naming(const char *call, const char *name) {
    kiln_run *run = kiln_run_current(call);
    if (!name || !name[0])
        kiln_fail("%s needs a name that is not empty", call);
    else if (!kiln_utf8_is_valid(name, strlen(name))) /* no saved fit could give it back */
        kiln_fail("%s needs a name in UTF-8; save the program's source in that encoding", call);
    return kiln_failed() ? NULL : run;
}

kiln_run *kiln_run_for_site(const char *call, const char *name) {
    if (current && kiln_failed() && name && !current->error_placed) {
        const char *error = kiln_error();
        if (strncmp(error, "site '", 6) != 0 && strncmp(error, "plate", 5) != 0)
            kiln_error_prepend("at or before site '%s': ", name);
        current->error_placed = true;
    }
    return kiln_run_naming(call, name);
}

int kiln_run_push(kiln_run *run, kiln_frame frame) {
    frame.outer = run->top;
    frame.depth = run->top ? run->top->depth + 1 : 1;
    if (frame.depth > MAX_BLOCKS) {
        kiln_fail("more than %d plates and handlers are open at once", MAX_BLOCKS);
        return 0;
    }
    kiln_frame *kept = kiln_graph_alloc(sizeof *kept);
    if (!kept) return 0;
    *kept = frame;
    run->top = kept;
    return frame.depth;
}

void kiln_leave(const int *block) {
    if (!current || !block || *block <= 0) return;
    while (current->top && current->top->depth >= *block) {
        const kiln_frame *frame = current->top;
        current->top = frame->outer;
        if (frame->leave && !kiln_failed()) frame->leave(frame->handler.context);
    }
}

int kiln_run_plates(const kiln_run *run, const kiln_declared_plate *plates[KILN_MAX_RANK]) {
    /* Open plates have distinct dims, so there are at most KILN_MAX_RANK. */
    int count = 0;
    for (const kiln_frame *frame = run->top; frame; frame = frame->outer) {
        if (!frame->plate) continue;
        for (int i = count++; i > 0; i--) plates[i] = plates[i - 1];
        plates[0] = frame->plate;
    }
    return count;
}

kiln_site *kiln_run_site(kiln_run *run, kiln_site_kind kind, const char *name) {
    kiln_site *site = kiln_graph_alloc(sizeof *site);
    if (!site) return NULL;
    site->kind = kind;
    site->name = kiln_graph_string(name);
    site->scale = kiln_scalar(1);
    const kiln_declared_plate *open[KILN_MAX_RANK];
    site->plate_count = kiln_run_plates(run, open);
    for (int i = 0; i < site->plate_count; i++) site->plates[i] = &open[i]->plate;
    return kiln_failed() ? NULL : site;
}

static bool scored_alike(const kiln_site *a, const kiln_site *b) {
    return kiln_same(a->value, b->value) && kiln_same(a->scale, b->scale) &&
           kiln_same(a->mask, b->mask) && a->distribution.density == b->distribution.density;
}

static void call_before(const kiln_handler *handler, kiln_site *site) {
    const char *name = site->name;
    handler->before(site, handler->context);
    if (site->name == name) return;
    /* The hook's string may be gone by the next site. */
    const char *copy = site->name && site->name[0] ? kiln_graph_string(site->name) : NULL;
    if (!copy) kiln_fail("a handler left site '%s' without a name", name);
    kiln_run_naming("a handler that renames a site", copy);
    site->name = copy ? copy : name;
}

static void visit(kiln_run *run, const kiln_frame *frame, kiln_site *site) {
    if (!frame || site->hidden) {
        kiln_site_draw_and_score(run, site);
        return;
    }
    bool all_steps = frame->sees_all_steps && run->scan && site->kind != KILN_SITE_PARAM;
    if (frame->handler.before && all_steps)
        kiln_call_with_all_steps(run, &frame->handler, site);
    else if (frame->handler.before)
        call_before(&frame->handler, site);
    if (!kiln_failed()) visit(run, frame->outer, site);
    if (kiln_failed() || !frame->handler.after || all_steps) return;

    const kiln_site scored = *site;
    frame->handler.after(site, frame->handler.context);
    site->name = scored.name; /* traces have filed the site under it */
    if (!kiln_failed() && !scored_alike(site, &scored)) kiln_site_draw_and_score(run, site);
}

static kiln_tensor send_from(kiln_run *run, const kiln_frame *frame, kiln_site *site) {
    if (run->sending == MAX_SENDING)
        kiln_fail("site '%s': handlers keep making sites from inside their hooks", site->name);
    if (kiln_failed() || !kiln_site_resolve(run, site)) return (kiln_tensor){0};
    run->sending++;
    visit(run, frame, site);
    run->sending--;
    if (!kiln_failed()) kiln_scan_note_site(run, site);
    if (kiln_failed()) return (kiln_tensor){0};
    return kiln_given(site->intervention) ? kiln_at_step(run, site->intervention, site->rank)
                                          : site->value;
}

kiln_tensor kiln_run_send(kiln_run *run, kiln_site *site) { return send_from(run, run->top, site); }

kiln_tensor kiln_run_send_beyond(kiln_run *run, const void *context, kiln_site *site) {
    const kiln_frame *frame = run->top;
    while (frame && frame->handler.context != context) frame = frame->outer;
    return send_from(run, frame ? frame->outer : NULL, site);
}

static void run_under_handlers(kiln_run *run, kiln_run_spec spec) {
    run->trace->replayed = spec.replay;
    kiln_run_push(run,
                  (kiln_frame){.handler = {.after = kiln_trace_record, .context = run->trace}});
    if (spec.handler) kiln_handler_enter(spec.handler, sizeof *spec.handler);
    if (spec.replay) kiln_replay_enter(spec.replay);
    if (kiln_failed()) return;
    for (kiln_frame *frame = run->top; frame->outer; frame = frame->outer)
        frame->sees_all_steps = true;
    kiln_source_line outer = kiln_source_line_swap((kiln_source_line){0});
    spec.model(spec.context ? spec.context : run->tracer->spec.context);
    kiln_error_add_line(kiln_source_line_swap(outer));
    const int outermost = 1;
    kiln_leave(&outermost);
    if (!kiln_failed()) kiln_refuse_index_faults(run->trace);
}

kiln_trace *kiln_tracer_run(kiln_tracer *tracer, kiln_run_spec run) {
    if (!run.model) kiln_fail("no model was given; set .model");
    if (!tracer || kiln_failed()) return NULL;
    KILN_IN_GRAPH(tracer->graph);
    kiln_run *outer_run = current;
    kiln_run state = {.tracer = tracer, .trace = kiln_trace_begin(tracer)};
    current = &state;
    kiln_index_hook outer_hook = kiln_index_hook_set(kiln_level_alignment(tracer));
    const kiln_column_read *earlier = tracer->reads;
    if (state.trace) run_under_handlers(&state, run);
    kiln_index_hook_set(outer_hook);
    if (state.trace) kiln_check_blanks(state.trace, earlier);
    if (state.trace) kiln_check_order(state.trace);
    current = outer_run;
    return kiln_failed() ? NULL : state.trace;
}

void kiln_abort(const char *message) {
    kiln_note_line_(NULL, 0); /* the message is the model's own */
    kiln_fail("%s", message && *message ? message : "the model called kiln_abort");
}
