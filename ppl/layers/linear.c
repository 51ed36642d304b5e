/* The linear layer, and the embedding, which is one for inputs that are indices. */
#include "ppl/layers/layer.h"

kiln_tensor kiln_layer_linear(kiln_layer layer, kiln_tensor x, int64_t outputs,
                              kiln_affine_spec spec, kiln_tensor mask) {
    if (!kiln_layer_positive("the number of outputs", outputs) ||
        !kiln_layer_has_axes(x, 1, "(..., features)") || !kiln_layer_has_features(layer, x, -1))
        return (kiln_tensor){0};
    int64_t inputs = kiln_size(x, -1);
    spec.weight.shape = (kiln_shape){2, {outputs, inputs}};
    spec.bias.shape = (kiln_shape){1, {outputs}};
    spec.bias.fan_in = (double)inputs;
    kiln_tensor weight = kiln_layer_masked(kiln_layer_weight(layer, spec.weight), mask);
    return kiln_layer_add_bias(layer, &spec, kiln_matmul(x, kiln_transpose(weight, 0, 1)), 0);
}

kiln_tensor kiln_linear_with(const char *name, kiln_tensor x, int64_t outputs,
                             const kiln_linear_options *options) {
    kiln_layer layer = kiln_layer_begin("kiln_linear", name, x);
    kiln_linear_options given;
    if (!layer.run || !KILN_READ_KEYWORDS(layer.call, given, options)) return (kiln_tensor){0};
    kiln_affine_spec spec = KILN_AFFINE_SPEC(given);
    spec.weight.usual = spec.bias.usual = KILN_FAN_IN_UNIFORM;
    return kiln_layer_end(layer, kiln_layer_linear(layer, x, outputs, spec, given.mask));
}

kiln_tensor kiln_embedding_with(const char *name, kiln_tensor index, int64_t count, int64_t width,
                                const kiln_weights_options *options) {
    kiln_layer layer = kiln_layer_begin("kiln_embedding", name, index);
    kiln_weights_options given;
    if (!layer.run || !KILN_READ_KEYWORDS(layer.call, given, options)) return (kiln_tensor){0};
    if (!kiln_layer_positive("the count", count) || !kiln_layer_positive("the width", width))
        return kiln_layer_end(layer, index);
    kiln_weight_spec spec = {.part = "weight",
                             .shape = {2, {count, width}},
                             .initializer = given.initializer,
                             .init = given.init,
                             .prior = given.prior,
                             .usual = KILN_STANDARD_NORMAL};
    return kiln_layer_end(layer, kiln_take(kiln_layer_weight(layer, spec), index, 0));
}
