/* The start and end of a layer's call, and the checks of its arguments. */
#include "ppl/layers/layer.h"

#include <inttypes.h>

kiln_size_list kiln_sizes_of(int count, const int64_t *values) {
    kiln_size_list list = {0};
    if (count < 0 || count > KILN_MAX_RANK || (count > 0 && !values)) {
        kiln_fail("kiln_sizes needs a list of at most %d sizes", KILN_MAX_RANK);
        return list;
    }
    for (; list.count < count; list.count++) list.values[list.count] = values[list.count];
    return list;
}

kiln_layer kiln_layer_begin(const char *call, const char *name, kiln_tensor input) {
    kiln_layer layer = {kiln_run_for_site(call, name), call, name};
    if (layer.run && !kiln_valid(input))
        kiln_fail("its input is unset, or kept from another trace");
    return layer;
}

kiln_tensor kiln_layer_end(kiln_layer layer, kiln_tensor output) {
    if (!kiln_failed()) return output;
    if (layer.run) {
        kiln_error_prepend("%s '%s': ", layer.call, layer.name);
        layer.run->error_placed = true;
    }
    return (kiln_tensor){0};
}

const char *kiln_layer_part(kiln_layer layer, const char *part) {
    return kiln_graph_format("%s%s%s", layer.name, part ? "." : "", part ? part : "");
}

bool kiln_layer_trains(kiln_layer layer, kiln_layer_mode mode) {
    if (mode && mode != KILN_TRAINING && mode != KILN_EVALUATING)
        kiln_fail(".mode must be KILN_TRAINING, KILN_EVALUATING or left out");
    return mode ? mode == KILN_TRAINING : layer.run->tracer->spec.training;
}

bool kiln_layer_positive(const char *what, int64_t value) {
    if (value < 1) kiln_fail("%s is %" PRId64 ", but must be at least 1", what, value);
    return !kiln_failed();
}

bool kiln_layer_fits(const char *what, kiln_tensor t, kiln_shape shape) {
    kiln_shape own = kiln_shape_of(t);
    if (!kiln_valid(t)) kiln_fail("%s was kept from another trace", what);
    if (!kiln_shape_expands(own, shape))
        kiln_fail("%s has shape %s, which does not broadcast to %s", what,
                  kiln_shape_format(own).chars, kiln_shape_format(shape).chars);
    return !kiln_failed();
}

bool kiln_layer_has_axes(kiln_tensor x, int rank, const char *layout) {
    if (kiln_rank(x) < rank)
        kiln_fail("its input has shape %s, but must be %s",
                  kiln_shape_format(kiln_shape_of(x)).chars, layout);
    return !kiln_failed();
}

bool kiln_layer_has_features(kiln_layer layer, kiln_tensor x, int axis) {
    kiln_shape_text shape = kiln_shape_format(kiln_shape_of(x));
    if (kiln_size(x, axis) == 0)
        kiln_fail("its input has shape %s, with nothing along axis %d", shape.chars, axis);
    int label = kiln_label_of(x, axis);
    for (const kiln_declared_plate *each = layer.run->tracer->plates; each; each = each->next)
        if (each->plate.id == label && each->wanted_batch < each->plate.size)
            kiln_fail("axis %d of its input, shaped %s, must hold features, but holds the rows of "
                      "the subsampled plate '%s'; use kiln_unsqueeze or kiln_transpose",
                      axis, shape.chars, each->plate.name);
    return !kiln_failed();
}

kiln_noise_address kiln_layer_address(kiln_layer layer, const char *name, kiln_shape shape) {
    name = kiln_scoped_name(layer.run->top, name);
    /* A stream apart from that of a latent with the same name. */
    kiln_noise_address at = {.stream = kiln_hash_string(kiln_hash_string(0, "layer"), name),
                             .shape = shape};
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) at.plates[axis] = KILN_NO_PLATE;
    for (const kiln_frame *frame = layer.run->top; frame && !at.own_seed; frame = frame->outer)
        at.own_seed = kiln_frame_seeds(frame, &at.seed);
    return at;
}
