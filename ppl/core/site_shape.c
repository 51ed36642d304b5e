/* The shape of a site: how its distribution, value and plates must fit together. */
#include "ppl/core/scan.h"

#include <inttypes.h>
#include <string.h>

kiln_shape kiln_site_shape(const kiln_site *site) {
    return kiln_shape_of_sizes(site->rank, site->sizes);
}

kiln_shape kiln_site_whole_shape(const kiln_site *site) {
    kiln_shape shape = kiln_site_shape(site);
    for (int axis = 0; axis < shape.rank; axis++)
        if (site->axes[axis]) shape.sizes[axis] = site->axes[axis]->size;
    return shape;
}

kiln_shape kiln_site_batch_shape(const kiln_site *site) {
    return kiln_shape_of_sizes(site->rank - site->event_rank, site->sizes);
}

/* The size of an axis counted from the right, as broadcasting sees it. */
static int64_t size_at(kiln_shape shape, int dim) {
    return shape.rank + dim >= 0 ? shape.sizes[shape.rank + dim] : 1;
}

static const kiln_plate *plate_at(const kiln_site *site, int dim) {
    for (int i = 0; i < site->plate_count; i++)
        if (site->plates[i]->dim == dim) return site->plates[i];
    return NULL;
}

static int plate_depth(const kiln_site *site) {
    int depth = 0;
    for (int i = 0; i < site->plate_count; i++)
        if (-site->plates[i]->dim > depth) depth = -site->plates[i]->dim;
    return depth;
}

bool kiln_site_shape_error(const kiln_run *run, const kiln_site *site, const char *format, ...) {
    if (kiln_failed()) return false;
    KILN_SCOPED_TEXT text = {0};
    KILN_PASS_FORMAT(kiln_text_vadd, &text);
    if (run->trace->count > 0) {
        kiln_text_add(&text, "\nthe sites so far:\n");
        kiln_trace_describe(run->trace, &text);
        if (!text.failed) text.chars[--text.length] = '\0';
    }
    kiln_fail("site '%s': %s", site->name, kiln_text_string(&text));
    return false;
}

static const char *advice_on_undeclared(const kiln_site *site, kiln_shape batch, int dim) {
    /* A column of the plate's rows, as a layer with one output gives. */
    const kiln_plate *last = plate_at(site, -1);
    if (dim == -2 && last && size_at(batch, -1) == 1 && size_at(batch, -2) == last->batch)
        return "drop the last axis with kiln_squeeze(t, -1), or open a plate for this one";
    return site->kind == KILN_SITE_FACTOR ? "open a plate for it, or sum over it"
                                          : "open a plate for it, or use kiln_to_event or kiln_iid";
}

/* Broadcasts `batch` over the open plates into the site's batch axes, of which there are at least
 * `least_rank`. `owner` says whose shape it is. */
static bool spread_over_plates(const kiln_run *run, kiln_site *site, const char *owner,
                               kiln_shape batch, int least_rank) {
    int rank = batch.rank > least_rank ? batch.rank : least_rank;
    if (plate_depth(site) > rank) rank = plate_depth(site);
    if (rank + site->event_rank > KILN_MAX_RANK)
        return kiln_site_shape_error(run, site,
                                     "its plates and event need %d axes, but %d is the "
                                     "limit",
                                     rank + site->event_rank, KILN_MAX_RANK);
    site->rank = rank + site->event_rank;
    memset(site->axes, 0, sizeof site->axes);
    for (int dim = -1; dim >= -rank; dim--) {
        const kiln_plate *plate = plate_at(site, dim);
        int64_t size = size_at(batch, dim);
        if (plate && size != 1 && size != plate->batch)
            return kiln_site_shape_error(
                run, site, "%s has batch shape %s, but plate '%s' needs %" PRId64 " at dim %d%s",
                owner, kiln_shape_format(batch).chars, plate->name, plate->batch, dim,
                size == plate->size ? "; pass full-size tensors through kiln_subsample" : "");
        if (!plate && size != 1 && site->plate_count > 0)
            return kiln_site_shape_error(
                run, site, "%s has batch shape %s, but no plate declares dim %d; %s", owner,
                kiln_shape_format(batch).chars, dim, advice_on_undeclared(site, batch, dim));
        site->sizes[rank + dim] = plate ? plate->batch : size;
        site->axes[rank + dim] = plate;
    }
    return true;
}

static bool equal_but_for_leading_ones(kiln_shape a, kiln_shape b) {
    for (int dim = -1; dim >= -KILN_MAX_RANK; dim--)
        if (size_at(a, dim) != size_at(b, dim)) return false;
    return true;
}

static bool lacks_subsampling(const kiln_site *site, kiln_shape value) {
    for (int i = 0; i < site->plate_count; i++) {
        const kiln_plate *plate = site->plates[i];
        if (plate->batch < plate->size &&
            size_at(value, plate->dim - site->event_rank) == plate->size)
            return true;
    }
    return false;
}

static bool check_value(const kiln_run *run, const kiln_site *site) {
    kiln_shape value = kiln_shape_of(site->value), wanted = kiln_site_shape(site);
    if (kiln_shape_equal(value, wanted)) return true;
    if (site->observed && (value.rank == 0 || equal_but_for_leading_ones(value, wanted)))
        return true;
    const char *advice = "";
    if (site->observed)
        advice = lacks_subsampling(site, value) ? "; pass it through kiln_subsample"
                                                : "; an observed array is never broadcast";
    return kiln_site_shape_error(
        run, site,
        "the %s value has shape %s, but the distribution%s has "
        "shape %s%s",
        site->observed ? "observed" : "replayed or supplied", kiln_shape_format(value).chars,
        site->plate_count ? ", in its plates," : "", kiln_shape_format(wanted).chars, advice);
}

/* `t` may be smaller than `shape`, but must not enlarge it. */
static bool check_within(const kiln_run *run, const kiln_site *site, const char *what,
                         kiln_tensor t, kiln_shape shape) {
    if (!kiln_given(t)) return true;
    kiln_shape own = kiln_shape_of(t);
    if (kiln_shape_expands(own, shape)) return true;
    return kiln_site_shape_error(run, site, "%s has shape %s, which does not broadcast to %s", what,
                                 kiln_shape_format(own).chars, kiln_shape_format(shape).chars);
}

static bool resolve_support(const kiln_run *run, kiln_site *site, const kiln_dist *density) {
    if (site->constraint.type && kiln_constraint_is_discrete(density->support))
        kiln_fail("%s is discrete, so it takes no .constraint", density->family->name);
    else if (kiln_constraint_is_discrete(site->constraint))
        kiln_fail("%s is continuous, so its .constraint cannot be discrete", density->family->name);
    else if (kiln_constraint_event_rank(site->constraint) > site->event_rank)
        kiln_fail("its .constraint is on %s, but the distribution's event is a %s; use "
                  "kiln_iid or kiln_to_event",
                  kiln_constraint_event_rank(site->constraint) == 1 ? "vectors" : "matrices",
                  site->event_rank ? "vector" : "number");
    else if (kiln_constraint_fits(site->constraint, kiln_site_shape(site)))
        site->support = kiln_constraint_narrow(density->support, site->constraint);
    if (kiln_failed()) {
        kiln_error_prepend("site '%s': ", site->name);
        return false;
    }
    /* The model's .init was checked before any handler gave a value, and is theirs from then on. */
    if (kiln_given(site->value)) return true;
    /* A starting point covers all rows, not a minibatch. */
    return check_within(run, site, "its .init", site->init, kiln_site_whole_shape(site));
}

/* Within a scan, what is given for all the steps stands for this one. */
static void take_steps(const kiln_run *run, kiln_site *site, const kiln_dist *density) {
    int rank = density->shape.rank - density->event_rank;
    if (plate_depth(site) > rank) rank = plate_depth(site);
    if (!kiln_given(site->value))
        site->init = kiln_at_step(run, site->init, rank + density->event_rank);
    site->value = kiln_at_step(run, site->value, rank + density->event_rank);
    site->mask = kiln_at_step(run, site->mask, rank);
    site->scale = kiln_at_step(run, site->scale, rank);
}

static bool resolve_sample(const kiln_run *run, kiln_site *site) {
    const kiln_dist *density = kiln_dist_of(site->distribution);
    if (density) take_steps(run, site, density);
    kiln_shape value = kiln_given(site->value) ? kiln_shape_of(site->value) : (kiln_shape){0};
    if (!density || kiln_failed()) {
        kiln_error_prepend("site '%s': ", site->name);
        return false;
    }
    int event_rank = site->event_rank = density->event_rank;
    kiln_shape batch = kiln_shape_of_sizes(density->shape.rank - event_rank, density->shape.sizes);
    const int64_t *event = density->shape.sizes + batch.rank;
    kiln_shape observed =
        kiln_shape_of_sizes(site->observed ? value.rank - event_rank : 0, value.sizes);
    kiln_shape both;
    /* Outside plates, observations may be many draws from one distribution. */
    if (site->plate_count == 0 && kiln_shape_broadcast(batch, observed, &both)) batch = both;
    int least_rank = kiln_shape_count(observed) > 0 && observed.sizes[0] == 1 ? observed.rank : 0;
    if (!spread_over_plates(run, site, "the distribution", batch, least_rank)) return false;
    memcpy(site->sizes + site->rank - event_rank, event, (size_t)event_rank * sizeof *event);
    if (kiln_given(site->value) && !check_value(run, site)) return false;
    return resolve_support(run, site, density);
}

static const kiln_plate *plate_numbered(const kiln_tracer *tracer, int id) {
    for (const kiln_declared_plate *declared = tracer->plates; declared; declared = declared->next)
        if (declared->plate.id == id) return &declared->plate;
    return NULL;
}

/* A recorded value has no stated event, so its labels say which axes are plates'. Failing that,
 * its first axes are taken for the open plates' if the sizes agree. */
static void resolve_deterministic(const kiln_run *run, kiln_site *site, kiln_shape shape) {
    site->rank = shape.rank;
    memcpy(site->sizes, shape.sizes, sizeof site->sizes);
    memset(site->axes, 0, sizeof site->axes);
    bool labelled = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        site->axes[axis] = plate_numbered(run->tracer, kiln_label_of(site->value, axis));
        labelled |= site->axes[axis] != NULL;
    }
    int depth = plate_depth(site);
    if (labelled || shape.rank < depth) return;
    for (int i = 0; i < site->plate_count; i++) {
        int axis = depth + site->plates[i]->dim;
        if (shape.sizes[axis] == site->plates[i]->batch) site->axes[axis] = site->plates[i];
    }
}

static bool resolve_value(const kiln_run *run, kiln_site *site) {
    kiln_shape shape = kiln_shape_of(site->value);
    if (kiln_failed()) {
        kiln_error_prepend("site '%s': ", site->name);
        return false;
    }
    if (site->kind == KILN_SITE_FACTOR)
        return spread_over_plates(run, site, "the log density", shape, 0);
    if (site->kind == KILN_SITE_DETERMINISTIC) resolve_deterministic(run, site, shape);
    return check_value(run, site); /* a handler may have replaced a parameter's */
}

/* A minibatch's axis must meet its plate's, or its rows would be scored without their weights.
 * The last axis of t lines up with the site's axis `end` - 1. */
static bool check_batched_axes(const kiln_run *run, const kiln_site *site, kiln_tensor t, int end) {
    int rank = kiln_given(t) ? kiln_rank(t) : 0;
    for (int axis = 0; axis < rank; axis++) {
        const kiln_plate *plate = plate_numbered(run->tracer, kiln_label_of(t, axis));
        int own_axis = end - rank + axis;
        if (!plate || plate->batch == plate->size || kiln_size(t, axis) != plate->batch) continue;
        if (own_axis >= 0 && own_axis < site->rank && site->axes[own_axis] == plate) continue;
        return kiln_site_shape_error(run, site,
                                     "it uses a minibatch of plate '%s', so it must be inside that "
                                     "plate, with the rows at dim %d of its batch axes",
                                     plate->name, plate->dim);
    }
    return true;
}

bool kiln_site_resolve(const kiln_run *run, kiln_site *site) {
    bool fits =
        site->kind == KILN_SITE_SAMPLE ? resolve_sample(run, site) : resolve_value(run, site);
    if (!fits || site->kind == KILN_SITE_PARAM || site->kind == KILN_SITE_DETERMINISTIC)
        return fits;
    const kiln_dist *density = site->distribution.density;
    const kiln_dist_input *in = site->kind == KILN_SITE_SAMPLE ? kiln_dist_inputs(density) : NULL;
    for (; in; in = in->next)
        if (!check_batched_axes(run, site, in->tensor,
                                site->rank - density->core_rank + in->inner_rank))
            return false;
    kiln_shape batch = kiln_site_batch_shape(site);
    return check_batched_axes(run, site, site->value, site->rank) &&
           check_within(run, site, "its mask", site->mask, batch) &&
           check_within(run, site, "its scale", site->scale, batch);
}
