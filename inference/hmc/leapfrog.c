/* Building the step. With the guide's map g from noise x to latents, the chains' target is
 * p(g(x), data) N(x) / q(g(x)). Its image under g is the posterior whatever the guide, and it is a
 * standard normal if the guide is exact. */
#include "inference/hmc/leapfrog.h"

#include "inference/hmc/warp.h"
#include "inference/runtime/particles.h"
#include "inference/svi/guides/block.h"
#include "inference/svi/objectives/elbo.h"
#include "tensor/addends.h"

#include <math.h>

/* One tensor of the guide's noise. Those that have the axis of chains come first. */
typedef struct part {
    kiln_tensor noise;
    bool joint;
    kiln_tensor position, gradient, fresh;  /* variables: where a chain is, and its next momentum */
    kiln_tensor moving, momentum;           /* variables: within a trajectory */
    kiln_tensor proposal, kicked, slope;    /* this step's position, momentum and gradient */
    kiln_tensor scale, mean, directions[2]; /* variables */
} part;

typedef struct builder {
    kiln_computation *plan;
    int chains, frames, count;
    part *parts;
    kiln_tensor *noises, *own; /* each part's noise, and what stands for it in one chain */
    kiln_tensor control, steps, first, last;
} builder;

#define CONTROL(b, field) kiln_take((b)->control, offsetof(kiln_control, field) / sizeof(double), 0)

/* ---- Tensors with the axis of chains ---- */

/* A value for each chain, ready to broadcast with `like`. */
static kiln_tensor across(kiln_tensor values, kiln_tensor like) {
    while (!kiln_failed() && kiln_rank(values) < kiln_rank(like))
        values = kiln_unsqueeze(values, -1);
    return values;
}

static kiln_tensor chain_totals(kiln_tensor t) {
    t = kiln_cast(t, KILN_WIDE);
    while (!kiln_failed() && kiln_rank(t) > 1) t = kiln_sum(t, -1);
    return t;
}

static kiln_tensor filled(double value, kiln_tensor like) {
    kiln_kind kind = kiln_kind_of(like) == KILN_REAL ? KILN_REAL : KILN_WIDE;
    return kiln_expand(kiln_cast(kiln_scalar(value), kind), kiln_shape_of(like));
}

static kiln_tensor variable(const builder *b, const char *kind, const char *name,
                            kiln_tensor initial) {
    return kiln_computation_add_input(b->plan, kiln_graph_format("%s%s", kind, name), initial);
}

static kiln_tensor chain_variable(const builder *b, const char *kind, const char *name,
                                  kiln_tensor initial) {
    return variable(b, kind, name, kiln_particles(initial, b->chains));
}

/* At every step if `when` is {0}. */
static void update(const builder *b, kiln_tensor when, kiln_tensor variable, kiln_tensor value) {
    kiln_computation *plan = b->plan;
    kiln_computation_add_update(plan, &(kiln_parameter){.batch_plate = KILN_NO_PLATE}, variable,
                                value);
    if (!kiln_failed()) plan->updates[plan->update_count - 1].when = when;
}

static kiln_tensor noise_like(kiln_noise_kind kind, const char *purpose, kiln_tensor like) {
    kiln_noise_address at = {.stream = kiln_hash_string(0, purpose), .shape = kiln_shape_of(like)};
    for (int axis = 0; axis < at.shape.rank; axis++) at.plates[axis] = kiln_label_of(like, axis);
    return kiln_noise(kind, &at, kiln_scalar(0));
}

/* A tensor of the traced model, at every chain's proposal. */
static kiln_tensor at_proposals(const builder *b, kiln_tensor t) {
    return kiln_particles(kiln_rewrite(t, b->count + 1, b->noises, b->own), b->chains);
}

/* ---- The leapfrog ---- */

static void declare(const builder *b, part *p, const char *name) {
    kiln_tensor zeros = filled(0, p->noise);
    p->position = chain_variable(b, KILN_HMC_POSITION, name, p->noise);
    p->gradient = chain_variable(b, KILN_HMC_GRADIENT, name, zeros);
    p->fresh = chain_variable(b, "hmc.fresh.", name, zeros);
    p->moving = chain_variable(b, "hmc.moving.", name, zeros);
    p->momentum = chain_variable(b, "hmc.momentum.", name, zeros);
    p->scale = variable(b, KILN_HMC_SCALE, name, filled(1, p->noise));
    p->mean = variable(b, KILN_HMC_CENTRE, name, zeros);
    kiln_tensor random =
        noise_like(KILN_NOISE_NORMAL, kiln_graph_format("hmc.direction.%s", name), p->noise);
    p->directions[0] = variable(b, "hmc.even.", name, random);
    p->directions[1] = variable(b, "hmc.odd.", name, random);
}

/* A step h drifts for sin h, between two kicks of tan(h / 2). That is as good as the usual
 * leapfrog, and follows a standard normal's orbits exactly, so only the guide's faults limit the
 * step. */
static kiln_tensor drift(const builder *b, const part *p, kiln_tensor position) {
    return kiln_add(position, kiln_mul(across(kiln_sin(b->steps), position), p->scale, p->kicked));
}

static kiln_tensor kick(const builder *b, const part *p, kiln_tensor momentum, double times,
                        kiln_tensor gradient) {
    kiln_tensor time = kiln_mul(times, kiln_tan(kiln_mul(0.5, b->steps)));
    return kiln_add(momentum, kiln_mul(across(time, momentum), p->scale, gradient));
}

/* Returns the log density at each chain's proposal. */
static kiln_tensor leap(builder *b, kiln_tensor log_ratio) {
    kiln_addends target = kiln_addends_from(log_ratio);
    kiln_warp warp = b->frames ? kiln_warp_begin(b->plan, b->frames, b->chains) : (kiln_warp){0};
    for (int i = 0; i < b->count; i++) {
        part *p = &b->parts[i];
        declare(b, p, kiln_graph_format("%d", i));
        p->kicked = kiln_where(b->first, kick(b, p, p->fresh, 1, p->gradient), p->momentum);
        p->proposal = kiln_hold(drift(b, p, kiln_where(b->first, p->position, p->moving)));
        b->own[i] = kiln_own_particle(b->frames ? kiln_warp_part(&warp, i, p->proposal, p->joint)
                                                : p->proposal);
        kiln_addends_add(&target, kiln_total(kiln_mul(-0.5, kiln_square(p->noise))));
    }
    kiln_tensor log_density = at_proposals(b, kiln_addends_sum(&target));
    if (b->frames) log_density = kiln_add(log_density, kiln_cast(warp.log_density, KILN_WIDE));
    for (part *p = b->parts; p < b->parts + b->count; p++) {
        p->slope = kiln_grad(kiln_total(log_density), p->proposal);
        update(b, (kiln_tensor){0}, p->moving, p->proposal);
        update(b, (kiln_tensor){0}, p->momentum, kick(b, p, p->kicked, 2, p->slope));
    }
    return log_density;
}

/* ---- Adaptation ---- */

/* Updates a running mean and variance over the chains, and returns the new variance. No one chain
 * counts as further out than 10 sd, or a gradient from a funnel's neck would never be forgotten. */
static kiln_tensor track(const builder *b, kiln_tensor mean, kiln_tensor variance, kiln_tensor x) {
    kiln_tensor rate = kiln_cast(CONTROL(b, rate), KILN_REAL);
    kiln_tensor reach = kiln_mul(10, kiln_sqrt(variance));
    kiln_tensor off = kiln_clamp(kiln_sub(x, mean), kiln_neg(reach), reach);
    kiln_tensor next =
        kiln_add(variance, kiln_mul(rate, kiln_sub(kiln_mean(kiln_square(off), 0), variance)));
    next = kiln_clamp(next, 1e-16, 1e16);
    update(b, b->last, mean, kiln_add(mean, kiln_mul(rate, kiln_mean(off, 0))));
    update(b, b->last, variance, next);
    return next;
}

/* As in NUTS, the scale squared is the sd of the position over that of the gradient. For a normal
 * target a few points give it exactly. */
static void adapt_scale(const builder *b, const part *p, const char *name, kiln_tensor position,
                        kiln_tensor gradient) {
    kiln_tensor ones = filled(1, p->noise);
    kiln_tensor spread = track(b, p->mean, variable(b, KILN_HMC_SPREAD, name, ones), position);
    kiln_tensor stiffness = track(b, variable(b, KILN_HMC_PULL, name, filled(0, p->noise)),
                                  variable(b, KILN_HMC_STIFFNESS, name, ones), gradient);
    update(b, b->last, p->scale, kiln_sqrt(kiln_sqrt(kiln_div(spread, stiffness))));
}

static kiln_tensor whitened(const part *p, kiln_tensor position) {
    return kiln_div(kiln_sub(position, p->mean), p->scale);
}

static kiln_tensor is_odd(const builder *b) {
    return kiln_eq(kiln_mod(kiln_arange(b->chains), kiln_integer(2)), 1);
}

/* Among many dimensions, a direction that a chain had helped to find would lean towards that very
 * chain. So even chains are measured along what odd ones have found, and odd along even. */
static kiln_tensor direction_for(const builder *b, const part *p) {
    return kiln_where(across(is_odd(b), p->position), p->directions[0], p->directions[1]);
}

/* Oja's rule for the leading principal component. */
static void adapt_directions(const builder *b, const part *p, kiln_tensor position,
                             kiln_tensor along) {
    kiln_tensor rate = kiln_cast(CONTROL(b, rate), KILN_REAL);
    kiln_tensor odd = is_odd(b), halves[] = {kiln_not(odd), odd};
    for (int i = 0; i < 2; i++) {
        kiln_tensor weights = kiln_cast(kiln_where(halves[i], kiln_mul(2, along), 0.0), KILN_REAL);
        kiln_tensor image =
            kiln_mean(kiln_mul(across(weights, position), whitened(p, position)), 0);
        update(b, b->last, p->directions[i],
               kiln_add(p->directions[i], kiln_mul(rate, kiln_sub(image, p->directions[i]))));
    }
}

/* ---- The end of a trajectory ---- */

enum { FIRST_KINETIC, LAST_KINETIC, SQUARED_NORM, BEFORE, AFTER, VELOCITY, SUMS };

/* None of these needs another's result, so they travel with the gradient, in one all-reduce. */
static void sum_over_parts(const builder *b, kiln_tensor sums[SUMS]) {
    kiln_addends all[SUMS];
    for (int i = 0; i < SUMS; i++) all[i] = kiln_addends_from(chain_totals(filled(0, b->steps)));
    for (const part *p = b->parts; p < b->parts + b->count; p++) {
        kiln_tensor last = kick(b, p, p->kicked, 1, p->slope), direction = direction_for(b, p);
        const kiln_tensor terms[SUMS] = {[FIRST_KINETIC] = kiln_mul(0.5, kiln_square(p->fresh)),
                                         [LAST_KINETIC] = kiln_mul(0.5, kiln_square(last)),
                                         [SQUARED_NORM] = kiln_square(direction),
                                         [BEFORE] = kiln_mul(direction, whitened(p, p->position)),
                                         [AFTER] = kiln_mul(direction, whitened(p, p->proposal)),
                                         [VELOCITY] = kiln_mul(direction, last)};
        for (int i = 0; i < SUMS; i++) kiln_addends_add(&all[i], chain_totals(terms[i]));
    }
    for (int i = 0; i < SUMS; i++) sums[i] = kiln_addends_sum(&all[i]);
    kiln_tensor norm = kiln_sqrt(kiln_add(sums[SQUARED_NORM], 1e-30));
    for (int i = BEFORE; i <= VELOCITY; i++) sums[i] = kiln_div(sums[i], norm);
}

static kiln_tensor chosen(kiln_tensor accepted, kiln_tensor proposed, kiln_tensor current) {
    return kiln_where(across(accepted, current), proposed, current);
}

static kiln_tensor deepest_fall(const builder *b, kiln_tensor from, kiln_tensor to) {
    kiln_tensor kept = chain_variable(b, "hmc.fall", "", kiln_total(kiln_scalar(0)));
    kiln_tensor fall = kiln_sub(from, to);
    kiln_tensor deepest =
        kiln_where(kiln_isfinite(fall), kiln_where(b->first, fall, kiln_maximum(fall, kept)),
                   kiln_where(b->first, INFINITY, kept));
    update(b, (kiln_tensor){0}, kept, deepest);
    return deepest;
}

/* Returns which chains accept their proposals. */
static kiln_tensor conclude(const builder *b, kiln_tensor proposed) {
    enum { FIELDS = sizeof(kiln_move) / sizeof(double) };
    kiln_tensor zero = kiln_total(kiln_scalar(0)), sums[SUMS];
    kiln_tensor current = chain_variable(b, "hmc.density", "", zero);
    sum_over_parts(b, sums);
    kiln_tensor energy = kiln_sub(sums[FIRST_KINETIC], current);
    kiln_tensor new_energy = kiln_sub(sums[LAST_KINETIC], proposed);
    kiln_tensor error = kiln_sub(new_energy, energy);
    kiln_tensor chance =
        kiln_particles(noise_like(KILN_NOISE_UNIFORM, "hmc.accept", zero), b->chains);
    kiln_tensor accepted =
        kiln_and(kiln_isfinite(new_energy),
                 kiln_or(kiln_lt(kiln_log(chance), kiln_neg(error)), CONTROL(b, forced)));

    kiln_tensor density = chosen(accepted, proposed, current);
    const kiln_tensor move[FIELDS] = {kiln_cast(accepted, KILN_WIDE),
                                      density,
                                      chosen(accepted, new_energy, energy),
                                      error,
                                      deepest_fall(b, current, proposed),
                                      sums[BEFORE],
                                      sums[AFTER],
                                      sums[VELOCITY]};
    update(b, b->last, current, density);
    update(b, b->last,
           chain_variable(b, KILN_HMC_MOVES, "", kiln_expand(zero, (kiln_shape){1, {FIELDS}})),
           kiln_stack_of(FIELDS, move, -1));
    b->plan->loss = kiln_total(current); /* by which workers see that their copies have parted */

    for (int i = 0; i < b->count; i++) {
        const part *p = &b->parts[i];
        const char *name = kiln_graph_format("%d", i);
        kiln_tensor position = chosen(accepted, p->proposal, p->position);
        kiln_tensor gradient = chosen(accepted, p->slope, p->gradient);
        kiln_tensor fresh =
            noise_like(KILN_NOISE_NORMAL, kiln_graph_format("hmc.momentum.%d", i), p->noise);
        update(b, b->last, p->position, position);
        update(b, b->last, p->gradient, gradient);
        update(b, b->last, p->fresh, kiln_particles(fresh, b->chains));
        adapt_scale(b, p, name, position, gradient);
        adapt_directions(b, p, position, chosen(accepted, sums[AFTER], sums[BEFORE]));
    }
    return accepted;
}

/* A discrete latent is drawn, given the others, with each proposal, and shares its fate. */
static void keep_site(const builder *b, const kiln_site *site, kiln_tensor accepted, bool thinned) {
    kiln_tensor value =
        kiln_kind_of(site->value) == KILN_BOOL ? kiln_cast(site->value, KILN_REAL) : site->value;
    kiln_tensor zeros = filled(0, value);
    kiln_tensor kept = chain_variable(b, KILN_HMC_SITE, site->name, zeros);
    value = chosen(accepted, at_proposals(b, value), kept);
    update(b, b->last, kept, value);
    if (!thinned) return;
    kiln_tensor mean = chain_variable(b, KILN_HMC_MEAN, site->name, zeros);
    kiln_tensor squares = chain_variable(b, KILN_HMC_SQUARES, site->name, zeros);
    kiln_tensor share = kiln_cast(CONTROL(b, share), kiln_kind_of(zeros));
    kiln_tensor off = kiln_sub(value, mean), restarts = kiln_eq(share, 1);
    kiln_tensor growth = kiln_where(kiln_gt(share, 0), kiln_mul(kiln_sub(1, share), off, off), 0.0);
    update(b, b->last, mean, kiln_where(restarts, value, kiln_add(mean, kiln_mul(share, off))));
    update(b, b->last, squares, kiln_where(restarts, 0.0, kiln_add(squares, growth)));
}

/* ---- The whole step ---- */

/* After the noises, the lists have kiln_step() and what it reads without a fit's steps. The guide
 * of chains that jump has one noise for each block. */
static void find_parts(builder *b) {
    const kiln_autoguide *guide = b->plan->svi->automatic;
    kiln_tensor_list list = kiln_autoguide_noises(guide);
    const kiln_tensor *noises = list.items;
    int count = list.count;
    b->parts = kiln_graph_alloc((count + 1) * sizeof *b->parts);
    b->noises = kiln_graph_alloc((count + 1) * sizeof *b->noises);
    b->own = kiln_graph_alloc((count + 1) * sizeof *b->own);
    if (kiln_failed()) return;
    for (int i = 0; i < count; i++)
        if (kiln_shape_count(kiln_shape_of(noises[i])) > 0) {
            b->parts[b->count].noise = b->noises[b->count] = noises[i];
            b->parts[b->count++].joint = b->frames && !guide->blocks[i].site;
        }
    b->noises[b->count] = kiln_step();
    b->own[b->count] = kiln_cast(kiln_scalar(KILN_LATE_STEP), KILN_INT);
}

kiln_status kiln_leapfrog_build(kiln_computation *plan, const kiln_job *job) {
    const kiln_leapfrog_spec *spec = job->request;
    kiln_tensor log_ratio = kiln_neg(kiln_elbo_loss(plan, job, (kiln_elbo_spec){.particles = 1}));
    builder b = {.plan = plan, .chains = spec->settings.count, .frames = spec->frames};
    if (!kiln_failed()) find_parts(&b);
    if (kiln_failed()) return KILN_FAILED;
    kiln_tensor zero = kiln_total(kiln_scalar(0)), step = kiln_cast(kiln_step(), KILN_WIDE);
    b.control =
        variable(&b, KILN_HMC_CONTROL, "",
                 kiln_expand(zero, (kiln_shape){1, {sizeof(kiln_control) / sizeof(double)}}));
    b.steps = chain_variable(&b, KILN_HMC_STEP_SIZES, "", kiln_scalar(0));
    b.first = kiln_eq(step, CONTROL(&b, first));
    b.last = kiln_eq(step, CONTROL(&b, last));
    kiln_tensor accepted = conclude(&b, leap(&b, log_ratio));
    for (int i = 0; i < plan->model->count; i++) {
        const kiln_site *site = plan->model->sites[i];
        if (kiln_site_is_recorded(site) && kiln_shape_count(kiln_site_shape(site)) > 0)
            keep_site(&b, site, accepted,
                      kiln_site_thinning(plan->model, site, &spec->settings, spec->room) > 1);
    }
    return kiln_status_now();
}

int kiln_leapfrog_part_of(const kiln_computation *plan, kiln_tensor noise) {
    KILN_IN_GRAPH(plan->graph);
    builder b = {.plan = (kiln_computation *)plan};
    find_parts(&b);
    int number = 0;
    while (number < b.count && !kiln_same(b.noises[number], noise)) number++;
    return number;
}

bool kiln_leapfrog_moves(const kiln_computation *plan, const kiln_site *site) {
    return kiln_guide_find(plan->svi->automatic, site->name) != NULL;
}
