/* The families that take one latent at a time: independent normals, and points. */
#include "inference/svi/guides/block.h"

/* ---- loc + softplus(scale) * noise ---- */

static void draw_normal(kiln_block *block, kiln_tensor noise) {
    kiln_tensor perturbed = noise;
    if (block->whitened) {
        kiln_tensor stretch = kiln_block_perturbation(block, block->scale);
        perturbed =
            kiln_add(noise, kiln_block_perturbation(block, block->loc), kiln_mul(stretch, noise));
        block->score = kiln_sub(kiln_mul(noise, kiln_sub(perturbed, noise)), stretch);
    }
    kiln_tensor scale = kiln_softplus(kiln_block_value_of(block, block->scale));
    block->log_density = kiln_normal_log_density(perturbed, scale);
    block->value = kiln_add(kiln_block_value_of(block, block->loc), kiln_mul(scale, perturbed));
}

static void unwhiten_normal(const kiln_block *block, kiln_tensor rate) {
    (void)rate;
    kiln_tensor scale = kiln_block_unwhiten_scale(block);
    block->loc->moved = kiln_sub(block->loc->parameter.value, kiln_mul(scale, block->loc->move));
}

const kiln_guide_family kiln_guide_normal = {.name = "normal",
                                             .declare = kiln_block_declare_frame,
                                             .draw = draw_normal,
                                             .unwhiten = unwhiten_normal};

/* ---- loc ---- */

static void declare_point(kiln_computation *plan, kiln_block *block) {
    block->whitened = false;
    block->loc = kiln_block_parameter(plan, block, KILN_GUIDE_POINT, "loc", block->loc_start);
}

static void draw_point(kiln_block *block, kiln_tensor noise) {
    (void)noise;
    block->value = kiln_block_value_of(block, block->loc);
}

const kiln_guide_family kiln_guide_map = {
    .name = "map", .seeks_mode = true, .declare = declare_point, .draw = draw_point};
const kiln_guide_family kiln_guide_point = {
    .name = "point", .seeks_mode = true, .declare = declare_point, .draw = draw_point};
