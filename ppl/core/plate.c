/* Plates: their declaration, the allocation of dims, and minibatches of data. */
#include "ppl/core/scan.h"

#include <inttypes.h>
#include <string.h>

typedef struct open_plates {
    int count;
    const kiln_declared_plate *at[KILN_MAX_RANK];
} open_plates;

static open_plates plates_of(const kiln_run *run) {
    open_plates open;
    open.count = kiln_run_plates(run, open.at);
    return open;
}

static const kiln_declared_plate *open_at_dim(const open_plates *open, int dim) {
    for (int i = 0; i < open->count; i++)
        if (open->at[i]->plate.dim == dim) return open->at[i];
    return NULL;
}

static const kiln_declared_plate *open_named(const open_plates *open, const char *name) {
    for (int i = 0; i < open->count; i++)
        if (strcmp(open->at[i]->plate.name, name) == 0) return open->at[i];
    return NULL;
}

static kiln_status check_options(const char *name, int64_t size, kiln_plate_options options) {
    if (size < 0) return kiln_fail("plate '%s' has the negative size %" PRId64, name, size);
    if (options.batch < 0)
        return kiln_fail("plate '%s' has the negative .batch %" PRId64, name, options.batch);
    if (options.dim > 0 || options.dim < -KILN_MAX_RANK)
        return kiln_fail("plate '%s' has .dim = %d; dims count from the right, from -1 to -%d",
                         name, options.dim, KILN_MAX_RANK);
    if (options.shard && options.shard != KILN_ALWAYS && options.shard != KILN_NEVER)
        return kiln_fail("plate '%s': .shard must be KILN_ALWAYS or KILN_NEVER", name);
    return KILN_OK;
}

/* An option that is left out takes the value of the first declaration. */
static kiln_status check_again(const kiln_declared_plate *first, int64_t size,
                               kiln_plate_options options) {
    const kiln_plate *plate = &first->plate;
    if (size != plate->size)
        return kiln_fail("plate '%s' has size %" PRId64 " here but had %" PRId64
                         " before; one name means one size, in model and guide",
                         plate->name, size, plate->size);
    if (options.batch && options.batch != first->wanted_batch)
        return kiln_fail("plate '%s' has a batch of %" PRId64 " here but had %" PRId64
                         " before; give it the same .batch everywhere, in model and guide",
                         plate->name, options.batch, first->wanted_batch);
    if (options.dim && plate->dim && options.dim != plate->dim)
        return kiln_fail("plate '%s' has dim %d here but had %d before; give it the same .dim "
                         "everywhere, in model and guide",
                         plate->name, options.dim, plate->dim);
    if (options.shard && plate->shard && options.shard != plate->shard)
        return kiln_fail("plate '%s' has both .shard = KILN_ALWAYS and .shard = KILN_NEVER",
                         plate->name);
    return KILN_OK;
}

static kiln_status give_dim(kiln_plate *plate, const open_plates *open, int dim) {
    if (dim == 0)
        for (dim = -1; open_at_dim(open, dim);) dim--;
    if (dim < -KILN_MAX_RANK)
        return kiln_fail("plate '%s' is nested too deeply: at most %d can be open", plate->name,
                         KILN_MAX_RANK);
    plate->dim = dim;
    return KILN_OK;
}

static kiln_declared_plate *declare(kiln_tracer *tracer, const char *name, int64_t size,
                                    kiln_plate_options options) {
    kiln_declared_plate *declared = kiln_graph_alloc(sizeof *declared);
    if (!declared) return NULL;
    declared->wanted_batch = options.batch ? options.batch : size;
    int64_t batch = tracer->spec.subsample ? declared->wanted_batch : size;
    if (batch < tracer->spec.least_batch)
        batch = size < tracer->spec.least_batch ? size : tracer->spec.least_batch;
    declared->plate = (kiln_plate){.name = kiln_graph_string(name),
                                   .size = size,
                                   .batch = batch,
                                   .id = kiln_graph_plate(name, size, batch)};
    if (kiln_failed()) return NULL;

    kiln_declared_plate **place = &tracer->plates;
    while (*place && strcmp((*place)->plate.name, name) < 0) place = &(*place)->next;
    declared->next = *place;
    *place = declared;
    return declared;
}

static kiln_status check_nesting(kiln_tracer *tracer, const open_plates *open,
                                 const kiln_declared_plate *inner) {
    const kiln_plate *plate = &inner->plate;
    const kiln_declared_plate *rival = open_at_dim(open, plate->dim);
    if (rival)
        return kiln_fail("plates '%s' and '%s' both have dim %d; give one of them another .dim "
                         "wherever it is entered",
                         rival->plate.name, plate->name, plate->dim);
    for (int i = 0; i < open->count; i++) {
        const kiln_plate *outer = &open->at[i]->plate;
        bool alike = outer->size == plate->size || outer->batch == plate->batch;
        if (!alike || plate->batch <= 1 || inner->explicit_dim || open->at[i]->explicit_dim)
            continue;
        kiln_tracer_warn(tracer,
                         "nested plates '%s' (dim %d) and '%s' (dim %d) are equally long, so "
                         "transposed data would go unnoticed; state their .dim",
                         outer->name, outer->dim, plate->name, plate->dim);
    }
    return KILN_OK;
}

static kiln_status wish_to_shard(const kiln_tracer *tracer, kiln_plate *plate, kiln_sharding wish) {
    for (const kiln_declared_plate *other = tracer->plates; other; other = other->next)
        if (wish == KILN_ALWAYS && other->plate.shard == KILN_ALWAYS && &other->plate != plate)
            return kiln_fail("plates '%s' and '%s' both have .shard = KILN_ALWAYS, but a fit "
                             "splits only one plate",
                             other->plate.name, plate->name);
    if (wish) plate->shard = wish;
    if (wish == KILN_NEVER) kiln_graph_never_split(plate->id);
    return KILN_OK;
}

static kiln_status check_closed(const kiln_run *run, const char *name) {
    open_plates open = plates_of(run);
    if (open_named(&open, name))
        return kiln_fail("plate '%s' is already open; a plate cannot be nested in itself", name);
    for (const kiln_model_scan *scan = run->scan; scan; scan = scan->outer)
        if (strcmp(scan->plate->name, name) == 0)
            return kiln_fail("scan '%s' is already open; give the inner block another name", name);
    return KILN_OK;
}

const kiln_plate *kiln_declare_steps(kiln_run *run, const char *name, int64_t length) {
    name = kiln_scoped_plate_name(run, run->top, name);
    if (length < 0) kiln_fail("scan '%s' has the negative length %" PRId64, name, length);
    if (kiln_failed() || check_closed(run, name) != KILN_OK) return NULL;
    kiln_declared_plate *declared = kiln_tracer_plate(run->tracer, name);
    if (!declared) declared = declare(run->tracer, name, length, (kiln_plate_options){0});
    if (!declared || check_again(declared, length, (kiln_plate_options){0}) != KILN_OK) return NULL;
    if (declared->wanted_batch < length)
        kiln_fail("scan '%s' has the name of a plate with a .batch, but steps cannot be subsampled",
                  name);
    declared->plate.shard = KILN_NEVER;
    declared->is_scan = true;
    return kiln_failed() ? NULL : &declared->plate;
}

int kiln_plate_enter(const char *name, int64_t size, const kiln_plate_options *options) {
    kiln_run *run = kiln_run_naming("KILN_PLATE", name);
    kiln_plate_options given;
    if (!run || !KILN_READ_KEYWORDS("KILN_PLATE", given, options)) return 0;
    name = kiln_scoped_plate_name(run, run->top, name);
    if (check_options(name, size, given) != KILN_OK) return 0;
    if (given.batch > size) given.batch = size;

    open_plates open = plates_of(run);
    if (check_closed(run, name) != KILN_OK) return 0;
    kiln_declared_plate *declared = kiln_tracer_plate(run->tracer, name);
    if (declared && check_again(declared, size, given) != KILN_OK) return 0;
    if (!declared) declared = declare(run->tracer, name, size, given);
    if (!declared) return 0;
    if (!declared->plate.dim && give_dim(&declared->plate, &open, given.dim) != KILN_OK) return 0;
    declared->explicit_dim |= given.dim != 0;
    if (wish_to_shard(run->tracer, &declared->plate, given.shard) != KILN_OK) return 0;
    if (check_nesting(run->tracer, &open, declared) != KILN_OK) return 0;
    return kiln_run_push(run, (kiln_frame){.plate = declared});
}

/* The plate may have been entered in this scope, or in any around it. */
static const kiln_plate *require_open(const kiln_run *run, const char *call, const char *name) {
    for (const kiln_frame *frame = run->top; frame; frame = frame->outer)
        if (frame->plate &&
            strcmp(frame->plate->plate.name, kiln_scoped_plate_name(run, frame, name)) == 0)
            return &frame->plate->plate;
    kiln_fail("%s: no plate '%s' is open here", call, name);
    return NULL;
}

kiln_tensor kiln_plate_index(const char *name) {
    kiln_run *run = kiln_run_naming("kiln_plate_index", name);
    if (!run) return (kiln_tensor){0};
    for (const kiln_frame *frame = run->top; frame; frame = frame->outer)
        if (frame->scan &&
            strcmp(frame->scan->plate->name, kiln_scoped_plate_name(run, frame, name)) == 0)
            return kiln_scan_step(frame->scan->scan);
    const kiln_plate *plate = require_open(run, "kiln_plate_index", name);
    return plate ? kiln_plate_rows(plate->id) : (kiln_tensor){0};
}

/* The plate that kiln_subsample means when it is not told. It goes by the batch that the model
 * asks for, so that runs which do not subsample find the same mistakes. NULL without an error if
 * several plates are open and none is subsampled. */
static const kiln_plate *implied_plate(const open_plates *open) {
    if (open->count == 0) kiln_fail("kiln_subsample must be called inside a KILN_PLATE");
    const kiln_plate *found = NULL;
    for (int i = 0; i < open->count; i++) {
        const kiln_plate *plate = &open->at[i]->plate;
        if (open->count > 1 && open->at[i]->wanted_batch == plate->size) continue;
        if (found) {
            kiln_fail("kiln_subsample: plates '%s' and '%s' are both subsampled; choose one with "
                      ".plate",
                      found->name, plate->name);
            return NULL;
        }
        found = plate;
    }
    return found;
}

kiln_tensor kiln_subsample_with(kiln_tensor t, int axis, const kiln_subsample_options *options) {
    kiln_run *run = kiln_run_current("kiln_subsample");
    kiln_subsample_options given;
    if (!run || !KILN_READ_KEYWORDS("kiln_subsample", given, options)) return (kiln_tensor){0};
    open_plates open = plates_of(run);
    const kiln_plate *plate =
        given.plate ? require_open(run, "kiln_subsample", given.plate) : implied_plate(&open);
    kiln_shape shape = kiln_shape_of(t);
    if (kiln_failed()) return (kiln_tensor){0};
    if (!plate) return t;

    int at = axis < 0 ? axis + shape.rank : axis;
    if (at < 0 || at >= shape.rank || shape.sizes[at] != plate->size) {
        if (kiln_absent_in(run->tracer, t)) return t; /* its true shape is unknown */
        kiln_fail("kiln_subsample: axis %d of a tensor shaped %s must have the full size of plate "
                  "'%s', %" PRId64,
                  axis, kiln_shape_format(shape).chars, plate->name, plate->size);
        return (kiln_tensor){0};
    }
    kiln_tensor rows = kiln_label(t, at, plate->id);
    if (plate->batch < plate->size) rows = kiln_take(rows, kiln_plate_rows(plate->id), at);
    return kiln_origin_pass(run->tracer, t, rows);
}
