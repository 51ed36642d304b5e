/* Multi-head attention (Vaswani et al., 2017). */
#include "ppl/layers/layer.h"

#include <inttypes.h>
#include <math.h>

/* (..., length, width) to (..., heads, length, width / heads). */
static kiln_tensor split_heads(kiln_tensor t, int64_t heads) {
    kiln_shape shape = kiln_shape_of(kiln_unsqueeze(t, -2));
    if (kiln_failed()) return t;
    shape.sizes[shape.rank - 2] = heads;
    shape.sizes[shape.rank - 1] /= heads;
    return kiln_transpose(kiln_reshape_of(t, shape.rank, shape.sizes), -3, -2);
}

static kiln_tensor join_heads(kiln_tensor t) {
    t = kiln_transpose(t, -3, -2);
    kiln_shape shape = kiln_shape_of(t);
    if (kiln_failed()) return t;
    shape.sizes[shape.rank - 2] *= shape.sizes[shape.rank - 1];
    return kiln_reshape_of(t, shape.rank - 1, shape.sizes);
}

/* Queries and sources are different axes of one length. Without the hold, the compiler computes a
 * projection, and the layers before it, once for each; a block's step took 1.7 times as long. */
static kiln_tensor project(kiln_layer layer, const char *part, kiln_tensor x, int64_t width,
                           kiln_affine_spec spec) {
    layer.name = kiln_layer_part(layer, part);
    return kiln_hold(kiln_layer_linear(layer, x, width, spec, (kiln_tensor){0}));
}

/* Where each query may look, for scores shaped (..., heads, length, sources); {0} if anywhere. */
static kiln_tensor allowed_pairs(const kiln_attention_options *given, kiln_shape scores) {
    int64_t length = scores.sizes[scores.rank - 2], sources = scores.sizes[scores.rank - 1];
    kiln_tensor allowed = {0};
    if (kiln_given(given->mask)) {
        kiln_shape one_head = scores;
        one_head.rank--;
        one_head.sizes[one_head.rank - 2] = length;
        one_head.sizes[one_head.rank - 1] = sources;
        kiln_layer_fits(".mask", given->mask, one_head);
        allowed = kiln_ne(given->mask, 0);
        if (kiln_rank(allowed) > 2) allowed = kiln_unsqueeze(allowed, -3);
    }
    if (!given->causal) return allowed;
    kiln_tensor earlier = kiln_le(kiln_arange(sources), kiln_unsqueeze(kiln_arange(length), 1));
    return kiln_given(allowed) ? kiln_and(allowed, earlier) : earlier;
}

/* A query that may look nowhere gets zeros. Any other's sum is at least 1, from its largest. */
static kiln_tensor softmax_within(kiln_tensor scores, kiln_tensor allowed) {
    bool masked = kiln_given(allowed);
    kiln_tensor seen = masked ? kiln_where(allowed, scores, -INFINITY) : scores;
    kiln_tensor largest = kiln_unsqueeze(kiln_max(kiln_detach(seen), -1), -1);
    kiln_tensor shares = kiln_exp(kiln_sub(scores, largest));
    if (masked) shares = kiln_where(allowed, shares, 0.0);
    kiln_tensor sum = kiln_unsqueeze(kiln_sum(shares, -1), -1);
    if (masked) sum = kiln_add(sum, kiln_eq(sum, 0));
    return kiln_mul(shares, kiln_div(1, sum));
}

static bool check_inputs(kiln_tensor query, kiln_tensor key, kiln_tensor value, int64_t heads) {
    if (!kiln_layer_positive("the number of heads", heads) ||
        !kiln_layer_has_axes(query, 2, "(..., length, width)") ||
        !kiln_layer_has_axes(key, 2, "(..., sources, width)") ||
        !kiln_layer_has_axes(value, 2, "(..., sources, width)"))
        return false;
    if (kiln_size(query, -1) % heads != 0)
        kiln_fail("its input's width, %" PRId64 ", is not a multiple of its %" PRId64 " heads",
                  kiln_size(query, -1), heads);
    if (kiln_size(key, -2) != kiln_size(value, -2))
        kiln_fail("its key has shape %s and its value %s, but they must have as many sources",
                  kiln_shape_format(kiln_shape_of(key)).chars,
                  kiln_shape_format(kiln_shape_of(value)).chars);
    return !kiln_failed();
}

static kiln_tensor attend(kiln_layer layer, kiln_tensor query, int64_t heads,
                          const kiln_attention_options *given) {
    kiln_tensor key = kiln_given(given->key) ? given->key : query;
    kiln_tensor value = kiln_given(given->value) ? given->value : key;
    if (!check_inputs(query, key, value, heads)) return query;
    int64_t width = kiln_size(query, -1), head_width = width / heads;

    /* PyTorch starts three projections of equal widths as one matrix, three times as tall. */
    kiln_affine_spec inward = KILN_AFFINE_SPEC(*given), outward = inward;
    inward.weight.usual = KILN_GLOROT_UNIFORM;
    outward.weight.usual = KILN_FAN_IN_UNIFORM;
    if (kiln_size(key, -1) == width && kiln_size(value, -1) == width)
        inward.weight.fan_out = 3 * (double)width;
    query = kiln_mul(project(layer, "query", query, width, inward), 1 / sqrt((double)head_width));
    key = split_heads(project(layer, "key", key, width, inward), heads);
    value = split_heads(project(layer, "value", value, width, inward), heads);

    kiln_tensor scores = kiln_matmul(split_heads(query, heads), kiln_transpose(key, -2, -1));
    if (kiln_failed()) return query;
    kiln_tensor shares = softmax_within(scores, allowed_pairs(given, kiln_shape_of(scores)));
    shares = kiln_layer_dropout(layer, shares, given->dropout, given->mode);
    return project(layer, "output", join_heads(kiln_matmul(shares, value)), width, outward);
}

kiln_tensor kiln_attention_with(const char *name, kiln_tensor query, int64_t heads,
                                const kiln_attention_options *options) {
    kiln_layer layer = kiln_layer_begin("kiln_attention", name, query);
    kiln_attention_options given;
    if (!layer.run || !KILN_READ_KEYWORDS(layer.call, given, options)) return (kiln_tensor){0};
    return kiln_layer_end(layer, attend(layer, query, heads, &given));
}
