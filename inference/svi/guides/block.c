/* The parameters, noise and whitened steps that all families of guide share. */
#include "inference/svi/guides/block.h"

#include "inference/model/latents.h"
#include "tensor/special.h"

#include <math.h>

static const double log_root_two_pi = 0.9189385332046728;

static const char *name_of(const kiln_block *block, const char *part) {
    return block->site ? kiln_graph_format("auto.%s.%s", block->site->name, part)
                       : kiln_graph_format("%s%s", block->family->prefix, part);
}

kiln_trained *kiln_block_parameter(kiln_computation *plan, const kiln_block *block,
                                   kiln_parameter_role role, const char *part,
                                   kiln_tensor initial) {
    const kiln_site *site = block->site;
    kiln_parameter made = {
        .name = name_of(block, part), .batch_plate = KILN_NO_PLATE, .trained = true};
    made.leaf = made.variable = kiln_variable(made.name, initial);
    made.constrained = site ? kiln_site_label(site, made.variable) : made.variable;
    for (int axis = 0; site && axis < site->rank; axis++) {
        const kiln_plate *plate = made.axes[axis] = site->axes[axis];
        if (!plate || plate->batch == plate->size || made.batch_plate != KILN_NO_PLATE) continue;
        made.batch_plate = plate->id;
        made.batch_axis = axis;
        made.leaf = kiln_hold(kiln_take(made.constrained, kiln_plate_rows(plate->id), axis));
    }
    made.value = site ? kiln_site_label(site, made.leaf) : made.leaf;
    kiln_trained *trained = kiln_computation_add_parameter(plan, &made);
    if (trained) trained->role = role;
    return trained;
}

void kiln_block_declare_frame(kiln_computation *plan, kiln_block *block) {
    block->loc = kiln_block_parameter(plan, block, KILN_GUIDE_LOCATION, "loc", block->loc_start);
    block->scale =
        kiln_block_parameter(plan, block, KILN_GUIDE_SPREAD, "scale", block->scale_start);
    if (block->scale)
        block->scale->parameter.constrained = kiln_softplus(block->scale->parameter.constrained);
}

kiln_tensor kiln_block_noise(const kiln_block *block, const char *part, kiln_shape shape) {
    kiln_noise_address at = {.stream = kiln_hash_string(0, name_of(block, part)), .shape = shape};
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) at.plates[axis] = KILN_NO_PLATE;
    return kiln_noise(KILN_NOISE_NORMAL, &at, kiln_scalar(0));
}

/* A parameter's leaf follows one subsampled plate, and a latent may lie in more. */
static kiln_tensor over_batch(const kiln_block *block, const kiln_trained *trained, kiln_tensor t) {
    const kiln_parameter *parameter = &trained->parameter;
    int taken = parameter->batch_plate == KILN_NO_PLATE ? -1 : parameter->batch_axis;
    return block->site ? kiln_latent_batch(block->site, t, taken) : t;
}

kiln_tensor kiln_block_value_of(const kiln_block *block, const kiln_trained *trained) {
    kiln_tensor value = trained->parameter.value;
    return over_batch(block, trained, block->whitened ? kiln_detach(value) : value);
}

kiln_tensor kiln_block_perturbation(const kiln_block *block, const kiln_trained *trained) {
    kiln_tensor value = trained->parameter.value;
    return over_batch(block, trained, kiln_sub(value, kiln_detach(value)));
}

/* The move is one of the scale's logarithm, which is about the variable itself while the scale is
 * small, and its ratio to the scale once that is large. */
kiln_tensor kiln_block_unwhiten_scale(const kiln_block *block) {
    kiln_trained *trained = block->scale;
    kiln_tensor variable = trained->parameter.value, scale = kiln_softplus(kiln_detach(variable));
    trained->moved =
        kiln_sub(variable, kiln_mul(KILN_SPREAD_SHARE, trained->move, kiln_maximum(scale, 1.0)));
    return scale;
}

double kiln_scale_of(double variable) { return fmax(variable, 0) + log1p(exp(-fabs(variable))); }
double kiln_scale_variable(double scale) { return scale + log(-expm1(-scale)); }

kiln_tensor kiln_normal_log_density(kiln_tensor noise, kiln_tensor scale) {
    /* A floor is cheaper than the tail of log(softplus), which took 4% of a step of local latents.
     */
    kiln_tensor log_scale = kiln_log(kiln_keep_positive(scale));
    return kiln_add(kiln_mul(-0.5, kiln_square(noise)), kiln_neg(log_scale), -log_root_two_pi);
}
