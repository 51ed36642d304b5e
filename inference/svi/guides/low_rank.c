/* The low-rank guide: loc + softplus(scale) * (noise + W more_noise), where the factor W has a few
 * columns. Its density needs only the small matrix I + W'W = C C' (Woodbury's identity). */
#include "inference/svi/guides/block.h"

#include <kiln/linear_algebra.h>
#include <math.h>

/* A step costs the size times the square of the rank. */
enum { MOST_DEFAULT_RANK = 16 };

static int64_t rank_of(const kiln_block *block) {
    double rank = block->rank ? block->rank : fmin(ceil(sqrt(block->size)), MOST_DEFAULT_RANK);
    return (int64_t)fmin(rank, block->size);
}

static void declare(kiln_computation *plan, kiln_block *block) {
    kiln_block_declare_frame(plan, block);
    block->mixing = kiln_block_parameter(plan, block, KILN_GUIDE_SPREAD, "factor",
                                         kiln_full(0.0, block->size, rank_of(block)));
}

static kiln_tensor identity(const kiln_block *block) {
    kiln_tensor at = kiln_arange(rank_of(block));
    return kiln_cast(kiln_eq(at, kiln_unsqueeze(at, 1)), KILN_REAL);
}

/* C, for the factor W. */
static kiln_tensor core_of(const kiln_block *block, kiln_tensor factor) {
    kiln_tensor gram = kiln_matmul(kiln_transpose(factor, 0, 1), factor);
    return kiln_cholesky(kiln_add(identity(block), gram));
}

static kiln_tensor solve(kiln_tensor lower, kiln_tensor vector, bool transposed) {
    return kiln_sum(
        kiln_solve_triangular(lower, kiln_unsqueeze(vector, -1), .transposed = transposed), -1);
}

/* A x for A = I + W (I + C)^-1 W', which is a square root of I + W W'; or A' x. */
static kiln_tensor times_root(const kiln_block *block, kiln_tensor factor, kiln_tensor x) {
    kiln_tensor shifted = kiln_add(identity(block), core_of(block, factor));
    return kiln_add(x, kiln_matmul(factor, solve(shifted, kiln_matmul(x, factor), false)));
}

/* Of loc + scale * standard. */
static kiln_tensor log_density(const kiln_block *block, kiln_tensor standard, kiln_tensor scale,
                               kiln_tensor factor) {
    kiln_tensor core = core_of(block, factor);
    kiln_tensor explained = solve(core, kiln_matmul(standard, factor), false);
    kiln_tensor diagonal = kiln_sum(kiln_mul(core, identity(block)), -1);
    kiln_tensor correction = kiln_sub(kiln_mul(0.5, kiln_square(explained)), kiln_log(diagonal));
    return kiln_add(kiln_total(kiln_normal_log_density(standard, scale)), kiln_total(correction));
}

/* The scale's perturbation leaves the product of scale and factor as it is. */
static void draw(kiln_block *block, kiln_tensor noise) {
    kiln_tensor more = block->noises[1] =
        kiln_block_noise(block, "factor", (kiln_shape){1, {rank_of(block)}});
    kiln_tensor factor = kiln_block_value_of(block, block->mixing);
    kiln_tensor scale = kiln_softplus(kiln_block_value_of(block, block->scale));
    kiln_tensor standard = kiln_add(noise, kiln_matmul(factor, more)), perturbed = standard;
    if (block->whitened) {
        kiln_tensor stretch = kiln_block_perturbation(block, block->scale);
        kiln_tensor tilt = kiln_block_perturbation(block, block->mixing);
        perturbed = kiln_add(standard,
                             times_root(block, factor, kiln_block_perturbation(block, block->loc)),
                             kiln_mul(stretch, noise), kiln_matmul(tilt, more));
        kiln_tensor growth = kiln_add(1.0, stretch);
        kiln_tensor tilted = kiln_div(kiln_add(factor, tilt), kiln_unsqueeze(growth, 1));
        kiln_tensor whole = log_density(block, kiln_add(noise, kiln_matmul(tilted, more)),
                                        kiln_mul(scale, growth), tilted);
        block->score = kiln_sub(whole, log_density(block, perturbed, scale, factor));
    }
    block->log_density = log_density(block, perturbed, scale, factor);
    block->value = kiln_add(kiln_block_value_of(block, block->loc), kiln_mul(scale, perturbed));
}

static void unwhiten(const kiln_block *block, kiln_tensor rate) {
    (void)rate;
    kiln_tensor scale = kiln_block_unwhiten_scale(block);
    kiln_tensor factor = kiln_block_value_of(block, block->mixing);
    block->loc->moved = kiln_sub(block->loc->parameter.value,
                                 kiln_mul(scale, times_root(block, factor, block->loc->move)));
    /* Adam moves every entry by about the rate, and this share keeps a whole row's move at that. */
    double share = KILN_SPREAD_SHARE / sqrt(rank_of(block));
    kiln_tensor shrinkage = kiln_div(scale, kiln_softplus(block->scale->moved));
    block->mixing->moved = kiln_mul(kiln_sub(factor, kiln_mul(share, block->mixing->move)),
                                    kiln_unsqueeze(shrinkage, 1));
}

const kiln_guide_family kiln_guide_low_rank = {.name = "low-rank",
                                               .prefix = "auto.low_rank_",
                                               .most = 1 << 22,
                                               .declare = declare,
                                               .draw = draw,
                                               .unwhiten = unwhiten};
