/* The Gaussian random walk, which starts from 0. */
#include "distributions/common/vectors.h"
#include "tensor/scan.h"

#include <inttypes.h>
#include <math.h>

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_distribution step = kiln_normal(0, kiln_unsqueeze(arguments[0], -1));
    return kiln_sum(kiln_log_prob(step, kiln_sub(value, kiln_shift_right(value))), -1);
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_mul(kiln_unsqueeze(arguments[0], -1), kiln_cumsum(kiln_normal_noise(at, 0), -1));
}

/* At each step, t at the latest step so far that is present, or else `first`. */
static kiln_tensor latest(kiln_tensor t, kiln_tensor present, double first) {
    kiln_scan *scan = kiln_scan_begin(kiln_size(t, -1));
    kiln_tensor step = kiln_scan_step(scan), now = kiln_take(t, step, -1);
    kiln_tensor held = kiln_scan_carry(scan, kiln_expand(kiln_scalar(first), kiln_shape_of(now)));
    kiln_tensor next = kiln_where(kiln_take(present, step, -1), now, held);
    kiln_scan_next(scan, held, next);
    kiln_scan_end(scan);
    return kiln_over_time(scan, next, 0);
}

static kiln_tensor soonest(kiln_tensor t, kiln_tensor present, double last) {
    return kiln_flip(latest(kiln_flip(t, -1), kiln_flip(present, -1), last), -1);
}

/* A Brownian bridge: a free walk, plus its misses at the known steps, joined by straight lines. */
static kiln_tensor draw_given(const kiln_tensor *arguments, const kiln_noise_address *at,
                              kiln_tensor known) {
    kiln_tensor present = kiln_not(kiln_isnan(known)), free = draw(arguments, at);
    kiln_tensor miss = kiln_where(present, kiln_sub(known, free), 0.0);
    kiln_tensor step = kiln_expand(kiln_arange(kiln_size(known, -1)), kiln_shape_of(known));
    kiln_tensor from = latest(step, present, -1), to = soonest(step, present, INFINITY);
    kiln_tensor before = latest(miss, present, 0), after = soonest(miss, present, 0);
    kiln_tensor share = kiln_div(kiln_sub(step, from), kiln_sub(to, from));
    return kiln_add(free, before, kiln_mul(share, kiln_sub(after, before)));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    return kiln_unsqueeze(kiln_poison(kiln_detach(arguments[0])), -1);
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    kiln_shape shape = kiln_dist_holding(arguments)->shape;
    kiln_tensor steps = kiln_add(kiln_arange(shape.sizes[shape.rank - 1]), 1);
    return kiln_mul(kiln_unsqueeze(kiln_square(arguments[0]), -1), steps);
}

static const kiln_family family = {
    .name = "GaussianRandomWalk",
    .arguments = {{"scale", KILN_RULE_POSITIVE, .self_checking = true}},
    .reparameterized = true,
    .location_scale = true,
    .support = kiln_real,
    KILN_DENSITY_AND_MOMENTS,
    .draw = draw,
};

kiln_distribution(kiln_gaussian_random_walk)(kiln_tensor scale, int64_t steps) {
    if (steps < 1) kiln_fail("GaussianRandomWalk needs at least 1 step, not %" PRId64, steps);
    return kiln_distribution_build((kiln_dist_spec){
        .family = &family, .arguments = &scale, .core = {1, {steps}}, .draw_given = draw_given});
}
