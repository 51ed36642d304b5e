/* Normal guides with any covariance: loc + softplus(scale) * ((I + lower) noise), where `lower` is
 * strictly lower triangular. The full-rank guide trains all three. The Laplace guide trains `loc`
 * as a point, and the host sets the others from the curvature there. */
#include "inference/svi/guides/block.h"

#include <math.h>

/* The most that a row of `lower` moves in a step, summed over its entries. Their jitter feeds the
 * noise of their gradients: a regression on 150 columns diverged at 0.6, and not at 0.18. */
static const double most_shear = 0.1;

static kiln_tensor strictly_lower(kiln_tensor square) {
    kiln_tensor at = kiln_arange(kiln_size(square, 0));
    return kiln_where(kiln_lt(at, kiln_unsqueeze(at, 1)), square, 0.0);
}

static kiln_tensor times_lower(kiln_tensor square, kiln_tensor vector) {
    return kiln_matmul(strictly_lower(square), vector);
}

void kiln_full_rank_declare(kiln_computation *plan, kiln_block *block) {
    kiln_block_declare_frame(plan, block);
    block->mixing = kiln_block_parameter(plan, block, KILN_GUIDE_SPREAD, "lower",
                                         kiln_full(0.0, block->size, block->size));
}

kiln_tensor kiln_full_rank_place(kiln_block *block, kiln_tensor standard) {
    if (block->whitened)
        standard = kiln_add(standard, kiln_block_perturbation(block, block->loc),
                            kiln_mul(kiln_block_perturbation(block, block->scale), standard),
                            times_lower(kiln_block_perturbation(block, block->mixing), standard));
    kiln_tensor scale = kiln_softplus(kiln_block_value_of(block, block->scale));
    kiln_tensor mixed =
        kiln_add(standard, times_lower(kiln_block_value_of(block, block->mixing), standard));
    block->value = kiln_add(kiln_block_value_of(block, block->loc), kiln_mul(scale, mixed));
    return standard;
}

static void draw(kiln_block *block, kiln_tensor noise) {
    kiln_tensor perturbed = kiln_full_rank_place(block, noise);
    block->log_density =
        kiln_normal_log_density(perturbed, kiln_softplus(kiln_block_value_of(block, block->scale)));
    if (block->whitened)
        block->score = kiln_sub(kiln_mul(noise, kiln_sub(perturbed, noise)),
                                kiln_block_perturbation(block, block->scale));
}

/* The Cholesky factor L = diag(scale) (I + lower) becomes L (diag(growth) - shear). */
void kiln_full_rank_unwhiten(const kiln_block *block, kiln_tensor rate) {
    kiln_tensor scale = kiln_block_unwhiten_scale(block), lower = block->mixing->parameter.value;
    kiln_tensor shift = kiln_add(block->loc->move, times_lower(lower, block->loc->move));
    block->loc->moved = kiln_sub(block->loc->parameter.value, kiln_mul(scale, shift));

    /* Adam moves every entry by about the rate, so a share of 1 / sqrt(dimension) keeps the whole
     * matrix's move at that. */
    double size = block->size;
    kiln_tensor share =
        kiln_minimum(KILN_SPREAD_SHARE / sqrt(size), kiln_div(most_shear / size, rate));
    kiln_tensor shear = kiln_mul(share, strictly_lower(block->mixing->move));
    kiln_tensor growth = kiln_div(kiln_softplus(block->scale->moved), scale);
    kiln_tensor product =
        kiln_sub(kiln_mul(lower, growth), kiln_add(shear, kiln_matmul(lower, shear)));
    block->mixing->moved = strictly_lower(kiln_div(product, kiln_unsqueeze(growth, 1)));
}

const kiln_guide_family kiln_guide_full_rank = {.name = "full-rank",
                                                .prefix = "auto.",
                                                .most = 4096,
                                                .triangular = true,
                                                .declare = kiln_full_rank_declare,
                                                .draw = draw,
                                                .unwhiten = kiln_full_rank_unwhiten};

static void declare_laplace(kiln_computation *plan, kiln_block *block) {
    block->whitened = false;
    kiln_full_rank_declare(plan, block);
    if (kiln_failed()) return;
    block->loc->role = KILN_GUIDE_POINT;
    block->scale->parameter.trained = block->mixing->parameter.trained = false;
}

static void draw_laplace(kiln_block *block, kiln_tensor noise) {
    if (block->training)
        block->value = block->loc->parameter.value;
    else
        draw(block, noise);
}

const kiln_guide_family kiln_guide_laplace = {.name = "laplace",
                                              .prefix = "auto.laplace_",
                                              .most = 1024,
                                              .triangular = true,
                                              .seeks_mode = true,
                                              .declare = declare_laplace,
                                              .draw = draw_laplace};
