/* Convolution, as a gather of each output's window and a matrix product. The leading axes are never
 * merged with others, so a plate among them can be split. */
#include "ppl/layers/layer.h"

#include <inttypes.h>

enum { MOST_DIMENSIONS = 3 };
/* No product of two settings overflows. */
static const int64_t largest_setting = INT32_MAX;

/* Along one spatial axis. */
typedef struct window {
    int64_t kernel, stride, dilation;
    int64_t before; /* zeros ahead of the input */
    int64_t inputs, outputs;
} window;

typedef struct windows {
    int dimensions;
    window along[MOST_DIMENSIONS];
} windows;

/* One axis's entry of the list, or else the setting for all axes. */
static int64_t setting(const char *keyword, int64_t common, kiln_size_list each, int dimensions,
                       int axis) {
    if (each.count && common) kiln_fail("give .%s or .%ss, not both", keyword, keyword);
    if (each.count && each.count != dimensions)
        kiln_fail(".%ss has %d sizes, but must have %d", keyword, each.count, dimensions);
    int64_t value = each.count ? each.values[axis] : common;
    if (value > largest_setting)
        kiln_fail(".%s is %" PRId64 ", which is too large", keyword, value);
    return value;
}

/* Returns the zeros on both sides together. */
static int64_t pad(window *w, int64_t padding, int64_t reach) {
    if (padding == KILN_SAME && w->stride != 1) kiln_fail("KILN_SAME needs a stride of 1");
    if (padding == KILN_SAME || padding == KILN_CAUSAL) {
        w->before = padding == KILN_SAME ? reach / 2 : reach;
        return reach;
    }
    if (padding < 0 && padding != KILN_ZERO)
        kiln_fail(".padding is %" PRId64 ", but must be a length, KILN_SAME or KILN_CAUSAL",
                  padding);
    w->before = padding > 0 ? padding : 0;
    return 2 * w->before;
}

static window window_along(kiln_tensor x, const kiln_conv_options *given, int dimensions,
                           int axis) {
    window w = {.kernel = setting("kernel", given->kernel, given->kernels, dimensions, axis),
                .stride = setting("stride", given->stride, given->strides, dimensions, axis),
                .dilation =
                    setting("dilation", given->dilation, given->dilations, dimensions, axis),
                .inputs = kiln_size(x, axis - dimensions)};
    int64_t padding = setting("padding", given->padding, given->paddings, dimensions, axis);
    if (!w.stride) w.stride = 1;
    if (!w.dilation) w.dilation = 1;
    if (!kiln_layer_positive(".kernel", w.kernel) || !kiln_layer_positive(".stride", w.stride) ||
        !kiln_layer_positive(".dilation", w.dilation))
        return w;
    int64_t reach = w.dilation * (w.kernel - 1), padded = w.inputs + pad(&w, padding, reach);
    if (padded <= reach)
        kiln_fail("its kernel spans %" PRId64
                  " positions, but axis %d of its input, shaped %s, has "
                  "%" PRId64 " with the padding",
                  reach + 1, axis - dimensions, kiln_shape_format(kiln_shape_of(x)).chars, padded);
    w.outputs = (padded - reach - 1) / w.stride + 1;
    return w;
}

/* t with its last `count` axes regrouped as `sizes`. */
static kiln_tensor regroup(kiln_tensor t, int count, kiln_shape sizes) {
    kiln_shape shape = kiln_shape_of(t);
    if (kiln_failed()) return t;
    shape.rank -= count;
    for (int axis = 0; axis < sizes.rank; axis++) shape.sizes[shape.rank++] = sizes.sizes[axis];
    return kiln_reshape_of(t, shape.rank, shape.sizes);
}

/* (..., channels, spatial axes) to (..., channels, taps of the kernel, output positions). */
static kiln_tensor gather_windows(kiln_tensor x, const windows *all) {
    int64_t taps = 1, outputs = 1, inputs = 1;
    for (int axis = 0; axis < all->dimensions; axis++) {
        taps *= all->along[axis].kernel;
        outputs *= all->along[axis].outputs;
    }
    kiln_tensor tap = kiln_unsqueeze(kiln_arange(taps), 1), output = kiln_arange(outputs);
    kiln_tensor source = kiln_integer(0), inside = {0};
    for (int axis = all->dimensions - 1; axis >= 0; axis--) {
        const window *w = &all->along[axis];
        kiln_tensor kernel = kiln_integer(w->kernel), length = kiln_integer(w->outputs);
        kiln_tensor at = kiln_add(kiln_mul(kiln_mod(output, length), w->stride),
                                  kiln_mul(kiln_mod(tap, kernel), w->dilation), -w->before);
        int64_t last = (w->outputs - 1) * w->stride + (w->kernel - 1) * w->dilation - w->before;
        if (w->before > 0 || last >= w->inputs) {
            kiln_tensor within = kiln_and(kiln_ge(at, 0), kiln_lt(at, w->inputs));
            inside = kiln_given(inside) ? kiln_and(inside, within) : within;
            at = kiln_where(within, at, 0);
        }
        source = kiln_add(source, kiln_mul(at, inputs));
        inputs *= w->inputs;
        tap = kiln_floor_div(tap, kernel);
        output = kiln_floor_div(output, length);
    }
    x = regroup(x, all->dimensions, (kiln_shape){1, {inputs}});
    kiln_tensor taken = kiln_take(x, source, -1);
    return kiln_given(inside) ? kiln_where(inside, taken, 0.0) : taken;
}

static kiln_tensor convolve(kiln_layer layer, int dimensions, kiln_tensor x, int64_t channels,
                            const kiln_conv_options *given) {
    static const char *const layouts[] = {"(..., channels, length)",
                                          "(..., channels, height, width)",
                                          "(..., channels, depth, height, width)"};
    if (!kiln_layer_positive("the number of channels", channels) ||
        !kiln_layer_has_axes(x, dimensions + 1, layouts[dimensions - 1]))
        return x;
    for (int axis = -1 - dimensions; axis < 0; axis++) kiln_layer_has_features(layer, x, axis);
    kiln_affine_spec spec = KILN_AFFINE_SPEC(*given);
    spec.weight.usual = spec.bias.usual = KILN_FAN_IN_UNIFORM;
    spec.weight.shape = (kiln_shape){2 + dimensions, {channels, kiln_size(x, -1 - dimensions)}};
    windows all = {.dimensions = dimensions};
    kiln_shape positions = {.rank = dimensions};
    for (int axis = 0; axis < dimensions; axis++) {
        all.along[axis] = window_along(x, given, dimensions, axis);
        spec.weight.shape.sizes[2 + axis] = all.along[axis].kernel;
        positions.sizes[axis] = all.along[axis].outputs;
    }
    /* Building these checks that their sizes can be counted. */
    kiln_full_of(kiln_scalar(0), positions.rank, positions.sizes);
    kiln_full_of(kiln_scalar(0), spec.weight.shape.rank, spec.weight.shape.sizes);
    if (kiln_failed()) return x;
    int64_t fan_in = kiln_shape_count(spec.weight.shape) / channels;
    spec.bias.shape = (kiln_shape){1, {channels}};
    spec.bias.fan_in = (double)fan_in;

    kiln_tensor weight = kiln_layer_masked(kiln_layer_weight(layer, spec.weight), given->mask);
    /* A tap's channels go side by side, as they lie in the product before. */
    weight = kiln_transpose(kiln_reshape(weight, channels, kiln_size(weight, 1), -1), 1, 2);
    kiln_tensor columns = regroup(kiln_transpose(gather_windows(x, &all), -3, -2), 3,
                                  (kiln_shape){2, {fan_in, kiln_shape_count(positions)}});
    kiln_tensor y = kiln_matmul(kiln_reshape(weight, channels, fan_in), columns);
    return regroup(kiln_layer_add_bias(layer, &spec, y, 1), 1, positions);
}

kiln_tensor kiln_conv_with(const char *name, int dimensions, kiln_tensor x, int64_t channels,
                           const kiln_conv_options *options) {
    static const char *const calls[] = {"kiln_conv1d", "kiln_conv2d", "kiln_conv3d"};
    if (dimensions < 1 || dimensions > MOST_DIMENSIONS)
        return kiln_fail_tensor("a convolution has 1 to %d dimensions, not %d", MOST_DIMENSIONS,
                                dimensions);
    kiln_layer layer = kiln_layer_begin(calls[dimensions - 1], name, x);
    kiln_conv_options given;
    if (!layer.run || !KILN_READ_KEYWORDS(layer.call, given, options)) return (kiln_tensor){0};
    return kiln_layer_end(layer, convolve(layer, dimensions, x, channels, &given));
}
