/* Pushing handlers, and those that record, replay, seed, hide and weigh sites. */
#include "ppl/handlers/handler.h"

#include <math.h>
#include <string.h>

int kiln_hook_push(kiln_run *run, kiln_hook before, const void *state, size_t bytes) {
    void *context = kiln_failed() ? NULL : kiln_graph_alloc(bytes);
    if (!context) return 0;
    memcpy(context, state, bytes);
    return kiln_run_push(run, (kiln_frame){.handler = {.before = before, .context = context}});
}

static void warn_if_unmet(void *context) {
    const kiln_target *target = context;
    if (target->name && !target->met)
        kiln_tracer_warn(target->run->tracer, "%s met no site named '%s'", target->handler,
                         target->name);
}

int kiln_target_push(kiln_hook before, const kiln_target *state, size_t bytes) {
    int block = state->run ? kiln_hook_push(state->run, before, state, bytes) : 0;
    if (!block) return 0;
    kiln_frame *frame = state->run->top;
    frame->leave = warn_if_unmet;
    kiln_target *kept = frame->handler.context;
    if (kept->name) kept->name = kiln_graph_string(kept->name);
    return block;
}

bool kiln_target_meets(kiln_target *target, const kiln_site *site) {
    bool meets = !target->name || strcmp(site->name, target->name) == 0;
    target->met |= meets;
    return meets;
}

static bool is_scored(const kiln_site *site) {
    return site->kind == KILN_SITE_SAMPLE || site->kind == KILN_SITE_FACTOR;
}

int kiln_handler_enter(const kiln_handler *handler, size_t struct_size) {
    kiln_run *run = kiln_run_current("KILN_HANDLER");
    if (!handler) kiln_fail("KILN_HANDLER needs a handler, not NULL");
    kiln_frame frame = {0};
    if (!run || !handler ||
        !kiln_read_keywords("KILN_HANDLER", &frame.handler, sizeof frame.handler, handler,
                            struct_size))
        return 0;
    return kiln_run_push(run, frame);
}

int kiln_trace_enter(kiln_trace **trace) {
    kiln_run *run = kiln_run_current("KILN_TRACE");
    if (!trace) {
        kiln_fail("KILN_TRACE needs the address of a kiln_trace pointer, not NULL");
        return 0;
    }
    *trace = run ? kiln_trace_begin(run->tracer) : NULL;
    if (!*trace) return 0;
    return kiln_run_push(run,
                         (kiln_frame){.handler = {.after = kiln_trace_record, .context = *trace}});
}

/* ---- Replay ---- */

/* A trace of another graph gives its numbers, not its tensors. */
static kiln_tensor import_value(const kiln_trace *trace, const kiln_site *recorded) {
    kiln_shape shape = kiln_site_shape(recorded);
    int64_t count = kiln_shape_count(shape);
    KILN_SCOPED double *values = kiln_doubles(count);
    if (!values || kiln_trace_values(trace, recorded->name, values, count) != KILN_OK)
        return (kiln_tensor){0};
    return kiln_constant(values, shape);
}

/* Equal shapes can hide unequal meanings: the rows of two plates, or a row and an event. */
static void check_same_plates(const kiln_site *site, const kiln_site *recorded) {
    if (!kiln_shape_equal(kiln_site_shape(site), kiln_site_shape(recorded))) return;
    for (int axis = 0; axis < site->rank; axis++) {
        const kiln_plate *here = site->axes[axis], *there = recorded->axes[axis];
        bool subsampled =
            (here && here->batch < here->size) || (there && there->batch < there->size);
        if (here == there || !subsampled) continue;
        kiln_fail(
            "site '%s' must be inside the subsampled plate '%s' both here and in the guide or "
            "trace that it replays",
            site->name, here && here->batch < here->size ? here->name : there->name);
    }
}

static void replay(kiln_site *site, void *context) {
    const kiln_trace *trace = *(const kiln_trace **)context;
    const kiln_site *recorded = kiln_trace_find(trace, site->name);
    if (!kiln_site_is_latent(site) || !recorded || recorded->kind != KILN_SITE_SAMPLE) return;
    if (kiln_given(site->value)) {
        const kiln_run *run = kiln_run_current("KILN_REPLAY");
        if (run && run->trace->replayed == trace)
            kiln_fail("the guide samples site '%s', to which the model gives a value of its own, "
                      "as by KILN_SUBSTITUTE; take it out of the guide",
                      site->name);
        return;
    }
    if (trace->tracer->graph != kiln_graph_current()) {
        site->value = import_value(trace, recorded);
        return;
    }
    check_same_plates(site, recorded);
    site->value = recorded->value;
}

int kiln_replay_enter(const kiln_trace *trace) {
    kiln_run *run = kiln_run_current("KILN_REPLAY");
    if (!trace) kiln_fail("KILN_REPLAY needs a trace, not NULL");
    return run ? kiln_hook_push(run, replay, &trace, sizeof trace) : 0;
}

/* ---- Seed ---- */

static void set_seed(kiln_site *site, void *context) {
    if (site->own_seed) return;
    site->own_seed = true;
    site->seed = *(const uint64_t *)context;
}

bool kiln_frame_seeds(const kiln_frame *frame, uint64_t *seed) {
    if (frame->handler.before == set_seed) *seed = *(const uint64_t *)frame->handler.context;
    return frame->handler.before == set_seed;
}

int kiln_seed_enter(uint64_t seed) {
    kiln_run *run = kiln_run_current("KILN_SEED");
    return run ? kiln_hook_push(run, set_seed, &seed, sizeof seed) : 0;
}

/* ---- Block ---- */

typedef struct name_list {
    int count;
    const char **names;
} name_list;

static bool is_listed(const name_list *list, const char *name) {
    for (int i = 0; i < list->count; i++)
        if (strcmp(name, list->names[i]) == 0) return true;
    return list->count == 0;
}

static void hide(kiln_site *site, void *context) { site->hidden |= is_listed(context, site->name); }

bool kiln_frame_hides(const kiln_frame *frame, const char *name) {
    return frame->handler.before == hide && is_listed(frame->handler.context, name);
}

int kiln_block_enter(int count, const char *const *sites) {
    kiln_run *run = kiln_run_current("KILN_BLOCK");
    if (count < 0 || (count > 0 && !sites)) kiln_fail("KILN_BLOCK needs a list of names");
    if (!run || kiln_failed()) return 0;
    name_list list = {count, kiln_graph_alloc(((size_t)count + 1) * sizeof *list.names)};
    for (int i = 0; list.names && sites && i < count; i++)
        if (kiln_run_naming("KILN_BLOCK", sites[i])) list.names[i] = kiln_graph_string(sites[i]);
    return kiln_hook_push(run, hide, &list, sizeof list);
}

/* ---- Scale and mask ---- */

static void apply_scale(kiln_site *site, void *context) {
    if (!is_scored(site)) return;
    kiln_tensor scale = *(const kiln_tensor *)context;
    site->scale = kiln_given(site->scale) ? kiln_mul(site->scale, scale) : scale;
    kiln_error_prepend("site '%s': its scales do not fit together: ", site->name);
}

int kiln_scale_enter(kiln_tensor scale) {
    kiln_run *run = kiln_run_current("KILN_SCALE");
    if (!run) return 0;
    double low = 0, high = 0;
    kiln_bounds(scale, &low, &high);
    if (high < 0) kiln_fail("KILN_SCALE needs a scale that is not negative");
    /* NaN makes a negative element stop the fit, whose diagnosis then names it. */
    if (low < 0) scale = kiln_add(scale, kiln_where(kiln_ge(scale, 0), 0.0, NAN));
    return kiln_hook_push(run, apply_scale, &scale, sizeof scale);
}

static void apply_mask(kiln_site *site, void *context) {
    if (!is_scored(site)) return;
    kiln_tensor mask = *(const kiln_tensor *)context;
    site->mask = kiln_given(site->mask) ? kiln_and(site->mask, mask) : mask;
    kiln_error_prepend("site '%s': its masks do not fit together: ", site->name);
}

bool kiln_frame_weighs(const kiln_frame *frame) {
    return frame->handler.before == apply_scale || frame->handler.before == apply_mask;
}

kiln_tensor kiln_frame_mask(const kiln_frame *frame) {
    bool masks = frame->handler.before == apply_mask;
    return masks ? *(const kiln_tensor *)frame->handler.context : (kiln_tensor){0};
}

int kiln_mask_enter(kiln_tensor mask) {
    kiln_run *run = kiln_run_current("KILN_MASK");
    if (!run) return 0;
    if (kiln_kind_of(mask) != KILN_BOOL) mask = kiln_ne(mask, 0);
    return kiln_hook_push(run, apply_mask, &mask, sizeof mask);
}
