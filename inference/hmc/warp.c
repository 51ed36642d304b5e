/* Building the warp. Only the joint part decides the shares, so they need no sum over workers. */
#include "inference/hmc/warp.h"

static kiln_tensor input(const kiln_warp *warp, const char *name, double value, kiln_shape shape) {
    return kiln_computation_add_input(warp->plan, name, kiln_expand(kiln_scalar(value), shape));
}

kiln_warp kiln_warp_begin(kiln_computation *plan, int frames, int chains) {
    kiln_warp warp = {plan, .frames = frames};
    kiln_tensor chosen = input(&warp, KILN_HMC_FRAMES, 0, (kiln_shape){1, {chains}});
    warp.chosen =
        kiln_clamp(kiln_cast(chosen, KILN_INT), kiln_integer(0), kiln_integer(frames - 1));
    return warp;
}

/* Each matrix times its vector. */
static kiln_tensor times(kiln_tensor matrices, kiln_tensor vectors) {
    return kiln_sum(kiln_mul(matrices, kiln_unsqueeze(vectors, -2)), -1);
}

static kiln_tensor half_square(kiln_tensor vectors) {
    return kiln_mul(0.5, kiln_sum(kiln_square(vectors), -1));
}

kiln_tensor kiln_warp_part(kiln_warp *warp, int part, kiln_tensor positions, bool joint) {
    kiln_shape shape = kiln_shape_of(positions), each = {1, {warp->frames}};
    shape.sizes[0] = warp->frames;
    kiln_tensor shifts = input(warp, kiln_graph_format(KILN_HMC_SHIFTS "%d", part), 0, shape);
    if (joint) shape.sizes[shape.rank++] = shape.sizes[1];
    kiln_tensor slopes = input(warp, kiln_graph_format(KILN_HMC_SLOPES "%d", part), 1, shape);
    kiln_tensor slope = kiln_take(slopes, warp->chosen, 0);
    kiln_tensor y = kiln_add(kiln_take(shifts, warp->chosen, 0),
                             joint ? times(slope, positions) : kiln_mul(slope, positions));
    if (!joint) return y;
    kiln_tensor in_each =
        times(input(warp, KILN_HMC_INVERSES, 0, shape), kiln_sub(kiln_unsqueeze(y, 1), shifts));
    kiln_tensor terms = kiln_sub(input(warp, KILN_HMC_HEIGHTS, 0, each), half_square(in_each));
    kiln_tensor volume = kiln_take(input(warp, KILN_HMC_VOLUMES, 0, each), warp->chosen, 0);
    warp->log_density =
        kiln_sub(kiln_sub(volume, half_square(positions)), kiln_logsumexp(terms, 1));
    return y;
}
