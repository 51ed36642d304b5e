/* An affine autoregressive flow (Kingma et al., 2016), followed by the full-rank guide's frame.
 *
 * A layer maps x to exp(a) * x + b, where a[i] and b[i] come from the elements before i, through a
 * masked network with one hidden layer (Germain et al., 2015). Every other layer takes the elements
 * in reverse. The networks' outputs start at zero, so the guide starts as the full-rank one. The
 * density of a given point would need the inverse, so the gradient keeps its score term. */
#include "inference/svi/guides/block.h"

#include <math.h>

enum { LAYERS = 2, LEAST_HIDDEN = 32 };

/* A layer stretches by at most e to this power, so that one odd draw cannot overflow the model. */
static const double most_stretch = 4;
/* The networks' share of the default's rate, before that of their width. */
static const double network_share = 0.5;

/* The outputs' first axis is that of a and b. */
typedef struct layer {
    kiln_trained *input, *bias, *output, *direct;
} layer;

static int64_t hidden_size(const kiln_block *block) {
    return 2 * block->size > LEAST_HIDDEN ? 2 * block->size : LEAST_HIDDEN;
}

static kiln_trained *add_weights(kiln_computation *plan, const kiln_block *block, const char *part,
                                 int number, kiln_shape shape, double sd) {
    const char *name = kiln_graph_format("%s%d", part, number);
    kiln_tensor initial = sd > 0 ? kiln_mul(sd, kiln_block_noise(block, name, shape))
                                 : kiln_expand(kiln_scalar(0), shape);
    return kiln_block_parameter(plan, block, KILN_GUIDE_SPREAD, name, initial);
}

static void declare(kiln_computation *plan, kiln_block *block) {
    kiln_full_rank_declare(plan, block);
    layer *layers = block->details = kiln_graph_alloc(LAYERS * sizeof *layers);
    int64_t size = block->size, hidden = hidden_size(block);
    for (int i = 0; layers && i < LAYERS; i++) {
        layers[i].input =
            add_weights(plan, block, "input", i, (kiln_shape){2, {hidden, size}}, 1 / sqrt(size));
        layers[i].bias = add_weights(plan, block, "bias", i, (kiln_shape){1, {hidden}}, 1);
        layers[i].output =
            add_weights(plan, block, "output", i, (kiln_shape){3, {2, size, hidden}}, 0);
        layers[i].direct =
            add_weights(plan, block, "direct", i, (kiln_shape){3, {2, size, size}}, 0);
    }
}

static kiln_tensor masked_product(kiln_tensor mask, const kiln_trained *weights, kiln_tensor x) {
    return kiln_sum(kiln_mul(kiln_where(mask, weights->parameter.value, 0.0), x), -1);
}

/* Adds the layer's log determinant, element by element, to `log_det`. */
static kiln_tensor pass(const kiln_block *block, int number, kiln_tensor x, kiln_tensor *log_det) {
    const layer *own = (const layer *)block->details + number;
    kiln_tensor place = kiln_arange(block->size);
    if (number % 2) place = kiln_sub(block->size - 1, place);
    /* A hidden unit reads the elements up to its degree, and is read by those after it. */
    kiln_tensor degree = kiln_mod(kiln_arange(hidden_size(block)),
                                  kiln_integer(block->size > 1 ? block->size - 1 : 1));
    kiln_tensor reader = kiln_unsqueeze(place, 1);
    kiln_tensor sums =
        kiln_add(masked_product(kiln_le(place, kiln_unsqueeze(degree, 1)), own->input, x),
                 own->bias->parameter.value);
    /* Centred, or the jitter of all the output weights would add up to one large shift. */
    kiln_tensor hidden = kiln_sub(kiln_softplus(sums), kiln_softplus(own->bias->parameter.value));
    kiln_tensor both = kiln_add(masked_product(kiln_lt(degree, reader), own->output, hidden),
                                masked_product(kiln_lt(place, reader), own->direct, x));
    kiln_tensor stretch =
        kiln_mul(most_stretch, kiln_tanh(kiln_mul(kiln_at(both, 0), 1 / most_stretch)));
    *log_det = kiln_add(*log_det, stretch);
    return kiln_add(kiln_mul(kiln_exp(stretch), x), kiln_at(both, 1));
}

static void draw(kiln_block *block, kiln_tensor noise) {
    kiln_tensor x = noise;
    kiln_tensor log_det =
        block->whitened ? kiln_block_perturbation(block, block->scale) : kiln_scalar(0);
    for (int i = 0; i < LAYERS; i++) x = pass(block, i, x, &log_det);
    kiln_full_rank_place(block, x);
    kiln_tensor scale = kiln_softplus(kiln_block_value_of(block, block->scale));
    block->log_density = kiln_sub(kiln_normal_log_density(noise, scale), log_det);
}

static void unwhiten(const kiln_block *block, kiln_tensor rate) {
    kiln_full_rank_unwhiten(block, rate);
    double share = network_share / sqrt(hidden_size(block) + block->size * block->size);
    for (const layer *own = block->details, *end = own + LAYERS; own < end; own++) {
        kiln_trained *const all[] = {own->input, own->bias, own->output, own->direct};
        for (size_t i = 0; i < sizeof all / sizeof *all; i++)
            all[i]->moved = kiln_sub(all[i]->parameter.value, kiln_mul(share, all[i]->move));
    }
}

const kiln_guide_family kiln_guide_flow = {.name = "flow",
                                           .prefix = "auto.flow_",
                                           .most = 512,
                                           .triangular = true,
                                           .slow = true,
                                           .declare = declare,
                                           .draw = draw,
                                           .unwhiten = unwhiten};
