/* Lifting parameters to latents. This happens before a parameter is declared, so that a fit never
 * holds a lifted one; the handlers inside the block already see a sample. */
#include "ppl/handlers/handler.h"

/* A parameter may be declared again, but a sample occurs once. */
typedef struct lifted {
    struct lifted *next;
    const char *name;
    kiln_shape shape;
    kiln_tensor value;
} lifted;

typedef struct lift {
    kiln_target target;
    kiln_distribution prior;
    lifted *done;
} lift;

/* It only marks the frame. */
static void lifts(kiln_site *site, void *context) { (void)site, (void)context; }

int kiln_lift_enter(const char *parameter, kiln_distribution prior) {
    const char *handler = "KILN_LIFT";
    kiln_run *run = parameter ? kiln_run_naming(handler, parameter) : kiln_run_current(handler);
    if (run && !kiln_dist_of(prior)) kiln_error_prepend("%s: ", handler);
    lift state = {.target = {run, handler, parameter, false}, .prior = prior};
    return kiln_target_push(lifts, &state.target, sizeof state);
}

static lift *find_lift(const kiln_run *run, const char *name) {
    kiln_site seen = {.name = name};
    for (const kiln_frame *frame = run->top; frame; frame = frame->outer) {
        if (kiln_frame_hides(frame, seen.name)) break;
        if (frame->handler.before == lifts && kiln_target_meets(frame->handler.context, &seen))
            return frame->handler.context;
        seen.name = kiln_frame_rename(frame, seen.name);
    }
    return NULL;
}

/* The prior over the parameter's event. Outside plates, that is all of it. */
static kiln_distribution prior_for(kiln_distribution prior, kiln_shape shape, int event_rank) {
    const kiln_dist *density = prior.density;
    bool fits = kiln_shape_expands(density->shape, shape);
    for (int i = 1; fits && i <= density->event_rank; i++)
        fits = density->shape.sizes[density->shape.rank - i] == shape.sizes[shape.rank - i];
    if (!fits) {
        kiln_fail("KILN_LIFT's prior has shape %s, which does not broadcast to the parameter's %s",
                  kiln_shape_format(density->shape).chars, kiln_shape_format(shape).chars);
        return (kiln_distribution){0};
    }
    int added = event_rank - density->event_rank;
    return added > 0 ? kiln_iid_of(prior, added, shape.sizes + shape.rank - event_rank) : prior;
}

bool kiln_is_bounded(kiln_distribution prior) {
    kiln_constraint support = prior.density->support;
    return kiln_given(support.low) || kiln_given(support.high) ||
           kiln_constraint_event_rank(support) > 0;
}

kiln_tensor kiln_sample_once(kiln_run *run, const char *name, kiln_distribution prior,
                             kiln_constraint constraint, kiln_tensor init) {
    struct kiln_model_scan *scan = run->scan;
    run->scan = NULL;
    kiln_tensor value = kiln_sample(name, prior, .constraint = constraint, .init = init);
    run->scan = scan;
    return value;
}

static kiln_tensor sample_instead(const lift *by, const kiln_site *site, kiln_tensor initial,
                                  kiln_param_options given) {
    kiln_shape shape = kiln_shape_of(initial);
    int event_rank = site->plate_count ? given.event_rank : shape.rank;
    kiln_distribution prior = prior_for(by->prior, shape, event_rank);
    kiln_error_prepend("site '%s': ", site->name);
    if (!prior.density) return (kiln_tensor){0};
    /* The initial value meets the parameter's constraint, but may not meet a bounded prior's. */
    if (kiln_is_bounded(prior)) initial = (kiln_tensor){0};
    return kiln_sample_once(by->target.run, site->name, prior, given.constraint, initial);
}

bool kiln_parameter_lift(kiln_run *run, const kiln_site *site, kiln_tensor initial,
                         kiln_param_options given, kiln_tensor *value) {
    lift *by = find_lift(run, site->name);
    if (!by) return false;
    const char *name = kiln_scoped_name(run->top, site->name);
    kiln_shape shape = kiln_shape_of(initial);
    lifted *known = KILN_FIND_NAMED(by->done, name);
    if (!known && (known = kiln_graph_alloc(sizeof *known))) {
        kiln_tensor drawn = sample_instead(by, site, initial, given);
        *known = (lifted){by->done, name, shape, drawn};
        by->done = known;
    }
    if (known && !kiln_shape_equal(known->shape, shape))
        kiln_fail("site '%s': a parameter of this name was declared with another shape", name);
    *value = known && !kiln_failed() ? known->value : (kiln_tensor){0};
    return true;
}
