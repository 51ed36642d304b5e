/* A layer's weights and state, which are declared as if no plate were open. */
#include "ppl/layers/layer.h"

/* A weight with a prior. A site occurs once, so a layer's later calls find its value here. */
typedef struct kiln_latent_weight {
    struct kiln_latent_weight *next;
    const char *name;
    const kiln_dist *prior;
    kiln_tensor value;
    const kiln_frame *within; /* the innermost block that saw it */
} kiln_latent_weight;

/* ---- Stepping out of the plates ---- */

/* A scale or a mask that was opened inside a plate or a scan is about its rows or steps. */
static bool is_about_rows(const kiln_frame *frame) {
    if (!frame->plate && !frame->scan && !kiln_frame_weighs(frame)) return false;
    while (frame && !frame->plate && !frame->scan) frame = frame->outer;
    return frame != NULL;
}

/* Gives the run a copy of its stack without those blocks, and returns the stack to restore. */
static kiln_frame *leave_plates(kiln_run *run) {
    kiln_frame *stack = run->top, *copy = NULL, **end = &copy;
    for (const kiln_frame *frame = stack; frame; frame = frame->outer) {
        if (is_about_rows(frame)) continue;
        kiln_frame *kept = kiln_graph_alloc(sizeof *kept);
        if (!kept) return stack;
        *kept = *frame;
        kept->outer = NULL;
        *end = kept;
        end = &kept->outer;
    }
    run->top = copy;
    return stack;
}

kiln_state kiln_layer_state(kiln_layer layer, const char *part, kiln_tensor initial) {
    if (kiln_failed()) return (kiln_state){0};
    kiln_frame *stack = leave_plates(layer.run);
    kiln_state state = kiln_state_declare(kiln_layer_part(layer, part), initial);
    layer.run->top = stack;
    return state;
}

/* ---- Weights with priors ---- */

/* One that a block hid lasts only as long as that block, like any other hidden draw. */
static const kiln_latent_weight *find_latent(const kiln_run *run, const char *name) {
    const kiln_latent_weight *latent = KILN_FIND_NAMED(run->latent_weights, name);
    if (!latent || kiln_trace_find(run->trace, name)) return latent;
    for (const kiln_frame *frame = run->top; frame; frame = frame->outer)
        if (frame == latent->within) return latent;
    return NULL;
}

/* The prior of the whole weight, as one event. */
static kiln_distribution whole_prior(const kiln_weight_spec *spec) {
    const kiln_dist *density = kiln_dist_of(spec->prior);
    if (!density) return (kiln_distribution){0};
    if (!kiln_shape_expands(density->shape, spec->shape)) {
        kiln_fail("a prior of shape %s does not broadcast to its weights' shape %s",
                  kiln_shape_format(density->shape).chars, kiln_shape_format(spec->shape).chars);
        return (kiln_distribution){0};
    }
    int batch_rank = spec->shape.rank - density->event_rank;
    return batch_rank ? kiln_iid_of(spec->prior, batch_rank, spec->shape.sizes) : spec->prior;
}

static kiln_tensor latent_weight(kiln_run *run, const char *name, const kiln_weight_spec *spec,
                                 kiln_tensor start) {
    kiln_distribution prior = whole_prior(spec);
    if (!prior.density) return (kiln_tensor){0};
    const char *scoped = kiln_scoped_name(run->top, name);
    const kiln_latent_weight *known = find_latent(run, scoped);
    if (known) {
        if (!kiln_dist_same(known->prior, prior.density))
            kiln_fail("'%s' was declared before with another shape or prior", name);
        return known->value;
    }
    kiln_latent_weight *latent = kiln_graph_alloc(sizeof *latent);
    if (!latent) return (kiln_tensor){0};
    *latent = (kiln_latent_weight){.name = scoped, .prior = prior.density, .within = run->top};
    while (latent->within && is_about_rows(latent->within)) latent->within = latent->within->outer;

    /* The layer's own start may lie outside a bounded support. */
    if (kiln_is_bounded(prior) && !kiln_given(spec->init) && !spec->initializer)
        start = (kiln_tensor){0};
    kiln_frame *stack = leave_plates(run);
    latent->value = kiln_sample_once(run, name, prior, (kiln_constraint){0}, start);
    run->top = stack;
    latent->next = run->latent_weights;
    run->latent_weights = latent;
    return latent->value;
}

/* ---- Either kind ---- */

kiln_tensor kiln_layer_weight(kiln_layer layer, kiln_weight_spec spec) {
    const char *name = kiln_layer_part(layer, spec.part);
    kiln_tensor start = kiln_layer_start(layer, name, &spec);
    if (kiln_failed()) return (kiln_tensor){0};
    if (spec.prior.density) return latent_weight(layer.run, name, &spec, start);
    kiln_frame *stack = leave_plates(layer.run);
    kiln_tensor value = kiln_param(name, start, .event_rank = spec.shape.rank);
    layer.run->top = stack;
    return value;
}

kiln_tensor kiln_layer_masked(kiln_tensor weight, kiln_tensor mask) {
    if (!kiln_given(mask)) return weight;
    if (kiln_layer_fits(".mask", mask, kiln_shape_of(weight)) && !kiln_is_data(mask))
        kiln_fail(".mask must be fixed, but depends on a latent, a parameter or the step");
    return kiln_mul(weight, mask);
}

kiln_tensor kiln_layer_add_bias(kiln_layer layer, const kiln_affine_spec *spec, kiln_tensor y,
                                int trailing) {
    if (spec->no_bias) {
        if (kiln_given(spec->bias.init) || spec->bias.prior.density)
            kiln_fail("it has no bias, so it takes neither .bias_init nor .bias_prior");
        return y;
    }
    return kiln_add(y, kiln_append_axes(kiln_layer_weight(layer, spec->bias), trailing));
}

kiln_tensor kiln_weights_with(const char *name, kiln_size_list sizes,
                              const kiln_weights_options *options) {
    kiln_layer layer = {kiln_run_for_site("kiln_weights", name), "kiln_weights", name};
    kiln_weights_options given;
    if (!layer.run || !KILN_READ_KEYWORDS(layer.call, given, options)) return (kiln_tensor){0};
    sizes = kiln_sizes_of(sizes.count, sizes.values);
    kiln_weight_spec spec = {.shape.rank = sizes.count,
                             .initializer = given.initializer,
                             .init = given.init,
                             .prior = given.prior,
                             .usual = KILN_FAN_IN_UNIFORM};
    for (int axis = 0; axis < sizes.count; axis++)
        if (kiln_layer_positive("a size", sizes.values[axis]))
            spec.shape.sizes[axis] = sizes.values[axis];
    return kiln_layer_end(layer, kiln_layer_weight(layer, spec));
}
