/* Batch norm (Ioffe and Szegedy, 2015) and layer norm (Ba, Kiros and Hinton, 2016). A mean over a
 * sharded plate is already one over all its workers, so nothing here knows about them. */
#include "ppl/layers/layer.h"

#include "base/number.h"
#include "ppl/core/scan.h"

static const double usual_epsilon = 1e-5, usual_momentum = 0.1;

static double setting(const char *keyword, double given, double usual, double most) {
    if (given == KILN_ZERO) return 0;
    if (!(given >= 0 && given <= most))
        kiln_fail("%s is %s, but must be from 0 to %s", keyword,
                  kiln_number_rounded(given, 6).chars, kiln_number_rounded(most, 6).chars);
    return given > 0 ? given : usual;
}

static kiln_tensor inverse_deviation(kiln_tensor variance, double epsilon) {
    return kiln_div(1, kiln_sqrt(kiln_add(variance, epsilon)));
}

/* The weights have that shape, and come before the last `trailing` axes of y. */
static kiln_tensor scale_and_shift(kiln_layer layer, kiln_affine_spec spec, bool no_affine,
                                   kiln_tensor y, int trailing) {
    if (no_affine) {
        if (spec.weight.initializer || kiln_given(spec.weight.init) || spec.weight.prior.density)
            kiln_fail("it has .no_affine, so it takes no .initializer, .init or .prior");
        spec.no_bias = true;
    } else {
        spec.weight.constant = 1;
        spec.bias.shape = spec.weight.shape;
        y = kiln_mul(y, kiln_append_axes(kiln_layer_weight(layer, spec.weight), trailing));
    }
    return kiln_layer_add_bias(layer, &spec, y, trailing);
}

/* ---- Batch norm ---- */

typedef struct statistics {
    kiln_tensor mean, variance; /* for each channel */
    kiln_tensor count;          /* of the elements behind them */
} statistics;

static kiln_tensor sum_by_channel(kiln_tensor t, int channel_axis, kiln_tensor mask) {
    if (kiln_given(mask)) t = kiln_where(mask, t, 0.0);
    for (int axis = kiln_rank(t) - 1; axis >= 0; axis--)
        if (axis != channel_axis) t = kiln_sum(t, axis);
    return t;
}

/* The axis of x, from `first` on, that runs along an axis of a KILN_MASK; or -1. */
static int partner_of(kiln_tensor mask, int axis, kiln_tensor x, int first, int channel_axis) {
    int label = kiln_label_of(mask, axis), found = -1;
    for (int own = kiln_rank(x); own-- > first;) {
        if (own == channel_axis || kiln_size(x, own) != kiln_size(mask, axis)) continue;
        int other = kiln_label_of(x, own);
        if (label != KILN_NO_PLATE && label == other) return own;
        if (label == KILN_NO_PLATE || other == KILN_NO_PLATE) found = own;
    }
    return found;
}

/* A KILN_MASK has the batch axes of sites, which x has in the same order among its own. Along any
 * that x lacks, a row counts if one element does. {0} if the mask says nothing of x's rows. */
static kiln_tensor lined_up(kiln_tensor mask, kiln_tensor x, int channel_axis) {
    int placed = 0;
    while (placed < kiln_rank(mask) && !kiln_failed()) {
        int own =
            kiln_size(mask, placed) > 1 ? partner_of(mask, placed, x, placed, channel_axis) : -1;
        if (own < 0) mask = kiln_gt(kiln_sum(mask, placed), 0);
        for (; placed < own; placed++) mask = kiln_unsqueeze(mask, placed);
        placed += own >= 0;
    }
    return placed ? kiln_append_axes(mask, kiln_rank(x) - placed) : (kiln_tensor){0};
}

/* `mask`, which may be {0}, and those of the open KILN_MASKs. */
static kiln_tensor with_open_masks(const kiln_run *run, kiln_tensor mask, kiln_tensor x,
                                   int channel_axis) {
    int depth = 0;
    for (const kiln_frame *frame = run->top; frame; frame = frame->outer)
        if (frame->plate && -frame->plate->plate.dim > depth) depth = -frame->plate->plate.dim;
    for (const kiln_frame *frame = run->top; frame; frame = frame->outer) {
        kiln_tensor open = kiln_frame_mask(frame);
        if (kiln_given(open)) open = lined_up(kiln_at_step(run, open, depth), x, channel_axis);
        if (kiln_given(open)) mask = kiln_given(mask) ? kiln_and(mask, open) : open;
    }
    return mask;
}

static void note_statistic(kiln_tracer *tracer, kiln_tensor value) {
    kiln_batch_statistic *noted = kiln_graph_alloc(sizeof *noted);
    if (!noted) return;
    *noted = (kiln_batch_statistic){tracer->batch_statistics, value};
    tracer->batch_statistics = noted;
}

/* The variance takes a second pass: the mean square less the squared mean would cancel. */
static statistics statistics_of(kiln_tensor x, int channel_axis, kiln_tensor mask) {
    kiln_shape shape = kiln_shape_of(x);
    int64_t elements = kiln_shape_count(shape) / shape.sizes[channel_axis];
    if (elements < 2)
        kiln_fail("training needs at least 2 values for each channel, but its input has shape %s; "
                  "use a larger batch, or .mode = KILN_EVALUATING",
                  kiln_shape_format(shape).chars);
    statistics batch = {.count = kiln_scalar((double)elements)};
    if (kiln_given(mask))
        batch.count = sum_by_channel(kiln_expand(kiln_scalar(1), shape), channel_axis, mask);
    kiln_tensor divisor = kiln_maximum(batch.count, 1.0);
    batch.mean = kiln_div(sum_by_channel(x, channel_axis, mask), divisor);
    kiln_tensor centred = kiln_sub(x, kiln_append_axes(batch.mean, shape.rank - 1 - channel_axis));
    batch.variance = kiln_div(sum_by_channel(kiln_square(centred), channel_axis, mask), divisor);
    return batch;
}

/* A mask may leave a channel too few values, and then it keeps its statistics. */
static void follow(kiln_state running, kiln_tensor latest, kiln_tensor count, double momentum) {
    kiln_tensor moved =
        kiln_add(running.pending, kiln_mul(momentum, kiln_sub(latest, running.pending)));
    kiln_state_set(running, kiln_where(kiln_gt(count, 1), moved, running.pending));
}

static kiln_tensor batch_norm(kiln_layer layer, kiln_tensor x, kiln_batch_norm_options given) {
    double epsilon = setting(".epsilon", given.epsilon, usual_epsilon, 1);
    double momentum = setting(".momentum", given.momentum, usual_momentum, 1);
    int axis = given.channels_last ? kiln_rank(x) - 1 : 1, trailing = kiln_rank(x) - 1 - axis;
    const char *layout = given.channels_last ? "(rows, ..., channels)" : "(rows, channels, ...)";
    if (!kiln_layer_has_axes(x, 2, layout) || !kiln_layer_has_features(layer, x, axis) ||
        (kiln_given(given.mask) && !kiln_layer_fits(".mask", given.mask, kiln_shape_of(x))))
        return x;
    x = kiln_cast(x, KILN_REAL);
    int64_t channels = kiln_size(x, axis);
    kiln_state mean = kiln_layer_state(layer, "running_mean", kiln_full(0.0, channels));
    kiln_state variance = kiln_layer_state(layer, "running_var", kiln_full(1.0, channels));
    statistics used = {.mean = mean.value, .variance = variance.value};
    if (kiln_layer_trains(layer, given.mode) && !kiln_failed()) {
        used = statistics_of(x, axis, with_open_masks(layer.run, given.mask, x, axis));
        if (!layer.run->scan) {
            note_statistic(layer.run->tracer, used.mean);
            note_statistic(layer.run->tracer, used.variance);
        }
        kiln_tensor unbiasing = kiln_div(used.count, kiln_maximum(kiln_sub(used.count, 1), 1.0));
        follow(mean, used.mean, used.count, momentum);
        follow(variance, kiln_mul(used.variance, unbiasing), used.count, momentum);
    }
    kiln_tensor y = kiln_mul(kiln_sub(x, kiln_append_axes(used.mean, trailing)),
                             kiln_append_axes(inverse_deviation(used.variance, epsilon), trailing));
    kiln_affine_spec spec = KILN_AFFINE_SPEC(given);
    spec.weight.shape = (kiln_shape){1, {channels}};
    return scale_and_shift(layer, spec, given.no_affine, y, trailing);
}

kiln_tensor kiln_batch_norm_with(const char *name, kiln_tensor x,
                                 const kiln_batch_norm_options *options) {
    kiln_layer layer = kiln_layer_begin("kiln_batch_norm", name, x);
    kiln_batch_norm_options given;
    if (!layer.run || !KILN_READ_KEYWORDS(layer.call, given, options)) return (kiln_tensor){0};
    return kiln_layer_end(layer, batch_norm(layer, x, given));
}

/* ---- Layer norm ---- */

static kiln_tensor mean_of_last(kiln_tensor t, int rank) {
    for (int i = 0; i < rank; i++) t = kiln_mean(t, -1);
    return kiln_append_axes(t, rank);
}

static kiln_tensor layer_norm(kiln_layer layer, kiln_tensor x, kiln_layer_norm_options given) {
    double epsilon = setting(".epsilon", given.epsilon, usual_epsilon, 1);
    int rank = given.rank ? given.rank : 1;
    if (!kiln_layer_positive(".rank", rank) ||
        !kiln_layer_has_axes(x, rank, "(..., features), with .rank axes of features"))
        return x;
    kiln_affine_spec spec = KILN_AFFINE_SPEC(given);
    for (int axis = -rank; axis < 0 && kiln_layer_has_features(layer, x, axis); axis++)
        spec.weight.shape.sizes[spec.weight.shape.rank++] = kiln_size(x, axis);
    kiln_tensor centred = kiln_sub(x, mean_of_last(x, rank));
    kiln_tensor variance = mean_of_last(kiln_square(centred), rank);
    kiln_tensor y = kiln_mul(centred, inverse_deviation(variance, epsilon));
    return scale_and_shift(layer, spec, given.no_affine, y, 0);
}

kiln_tensor kiln_layer_norm_with(const char *name, kiln_tensor x,
                                 const kiln_layer_norm_options *options) {
    kiln_layer layer = kiln_layer_begin("kiln_layer_norm", name, x);
    kiln_layer_norm_options given;
    if (!layer.run || !KILN_READ_KEYWORDS(layer.call, given, options)) return (kiln_tensor){0};
    return kiln_layer_end(layer, layer_norm(layer, x, given));
}
