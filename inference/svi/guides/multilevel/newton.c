/* The multilevel guide's steps. In the guide's noise, log q - log p has a gradient and a curvature
 * that vanish at an exact fit. A step measures both, and takes the learning rate's share of them
 * into the guide's precisions and shifts: a natural-gradient step, which is a damped Newton's. */
#include "inference/svi/guides/multilevel/probes.h"

#include <kiln/linear_algebra.h>
#include <math.h>

/* A latent with bounds has no units, so its step can be limited. */
static const double longest_bounded_move = 1;
/* Far from the optimum jitter does no harm, and steps are no longer than the guide is wide. */
static const double far_haste = 1.8;
static const double most_skew = 0.6, most_stretch = 0.5, steepest_near = 3;
/* A bounded global is remote if its optimum is so many of its standard deviations away, and so far
 * in its own logarithm. */
static const double remote_sds = 30, remote_distance = 0.1, remote_haste = 2;
static const double least_common_share = 1e-7;

enum { PAIRS_FOR_A_SHAPE = 24 }; /* with fewer, third moments are noisy and are taken in slowly */

typedef struct step {
    const kiln_multilevel *model;
    kiln_centre centre;
    int64_t count; /* of directions */
    double epoch;
    kiln_tensor rate, trust;
    kiln_tensor within_reach; /* no global is remote */
    kiln_tensor haste;        /* of the precisions' changes */
} step;

static kiln_tensor clamp(kiln_tensor t, kiln_tensor low, kiln_tensor high) {
    return kiln_minimum(kiln_maximum(t, low), high);
}

static kiln_tensor within(kiln_tensor t, double limit) {
    return clamp(t, kiln_scalar(-limit), kiln_scalar(limit));
}

static kiln_tensor turned(kiln_tensor t) { return kiln_transpose(t, 0, 1); }
static kiln_tensor row_of(kiln_tensor table, int64_t row) { return kiln_take(table, row, 0); }

/* The probed table of a gradient, whose mean counts as far as it is trusted. */
static kiln_tensor trusted(const step *s, kiln_tensor probed) {
    kiln_tensor is_mean = kiln_unsqueeze(kiln_eq(kiln_arange(s->count + 1), s->count), 1);
    return kiln_mul(kiln_where(is_mean, s->trust, 1.0), probed);
}

static kiln_tensor add_to(kiln_trained *trained, kiln_tensor change) {
    return trained->moved = kiln_add(trained->parameter.value, change);
}

static kiln_tensor scale_variable(kiln_tensor scale) {
    return kiln_add(scale, kiln_log(kiln_neg(kiln_expm1(kiln_neg(scale)))));
}

/* The guide draws crossed groupings as if independent, and a skewed effect as if normal. That loses
 * evidence, and so biases the scales. To second order (Plefka, 1982), the loss grows with the log
 * of a level's reliability by half the variance of its gradient. A level's `misfit` is that
 * variance over its reliability, and the objective gets the evidence back. */
kiln_tensor kiln_multilevel_loss(kiln_multilevel *model, kiln_tensor log_ratio) {
    model->objective = log_ratio;
    for (int i = 0; i < model->count && !kiln_failed(); i++) {
        const kiln_grouping *g = &model->groupings[i];
        for (int k = 0; k < g->size; k++) {
            kiln_tensor lost = kiln_mul(0.5, kiln_level_weights(g), g->misfit[k]->parameter.value,
                                        model->drawn.groupings[i].reliability.at[k][0]);
            model->objective = kiln_sub(model->objective, kiln_total(lost));
        }
    }
    kiln_tensor losses = kiln_particles(log_ratio, 2 * model->pairs), loss = kiln_mean(losses, 0);
    model->loss_error = kiln_sqrt(
        kiln_div(kiln_mean(kiln_square(kiln_sub(losses, loss)), 0), (double)model->pairs));
    return loss;
}

/* ---- The globals ---- */

static kiln_tensor centred(kiln_tensor by_particle) {
    return kiln_sub(by_particle, kiln_mean(by_particle, 0));
}

/* The mean over the particles of a b'. */
static kiln_tensor moment(kiln_tensor a, kiln_tensor b) {
    return kiln_mul(kiln_matmul(turned(a), b), 1.0 / (double)(kiln_size(a, 0) - 2));
}

/* The lower triangular U with U U' = (I + change)^-1. A term of second order keeps that positive
 * (Lin, Schmidt and Khan, 2020), once the change is scaled to a diagonal of at most 1. */
static kiln_tensor inverse_root(kiln_tensor change) {
    kiln_tensor identity = kiln_cast(kiln_on_diagonal(kiln_size(change, 0)), KILN_WIDE);
    change = kiln_cast(change, KILN_WIDE);
    kiln_tensor unit = kiln_sqrt(kiln_maximum(kiln_abs(kiln_diagonal_of(change)), 1.0));
    kiln_tensor x = kiln_div(change, kiln_mul(unit, kiln_unsqueeze(unit, 1)));
    kiln_tensor precision = kiln_add(identity, x, kiln_mul(0.3, kiln_matmul(x, x)));
    kiln_tensor flipped = kiln_cholesky(kiln_flip(kiln_flip(precision, 0), 1));
    kiln_tensor inverse = kiln_solve_triangular(flipped, identity, .transposed = true);
    return kiln_cast(kiln_div(kiln_flip(kiln_flip(inverse, 0), 1), kiln_unsqueeze(unit, 1)),
                     KILN_REAL);
}

/* `rest` is what the mean and the curvature leave of each particle's gradient. A bent guide adds
 * its gradient times the bend to the curvature, so it stays straight until it is `near` the
 * optimum. */
static void move_shape(const step *s, kiln_tensor near, kiln_tensor noise, kiln_tensor rest) {
    const kiln_multilevel *model = s->model;
    kiln_tensor rate =
        kiln_div(s->rate, kiln_add(2.0, kiln_mul(2.0, kiln_mean(kiln_square(rest), 0))));
    rate = kiln_mul(rate, fmin(1, (double)model->pairs / PAIRS_FOR_A_SHAPE));
    kiln_tensor skew = kiln_mean(kiln_mul(rest, kiln_sub(kiln_square(noise), 1.0)), 0);
    model->skew->moved =
        kiln_mul(near, within(add_to(model->skew, kiln_mul(-0.6, rate, skew)), most_skew));
    kiln_tensor bounded = kiln_bounded_globals(model);
    kiln_tensor stretch = kiln_mul(kiln_unsqueeze(kiln_mul(-0.5, rate, kiln_sub(1.0, bounded)), 1),
                                   bounded, moment(kiln_mul(rest, noise), noise));
    model->stretch->moved = kiln_mul(near, within(add_to(model->stretch, stretch), most_stretch));
}

/* Whether each pair of globals may correlate. A remote one, such as a noise scale that starts in
 * the wrong units, moves by itself: its vast gradient would turn any error in a correlation into a
 * wild move of the others. */
static kiln_tensor coupled(kiln_tensor remote) {
    return kiln_or(kiln_on_diagonal(kiln_size(remote, 0)),
                   kiln_not(kiln_or(remote, kiln_unsqueeze(remote, 1))));
}

static kiln_tensor limited(const step *s, kiln_tensor move, kiln_tensor remote) {
    kiln_tensor lengths = kiln_mul(kiln_abs(move), kiln_bounded_globals(s->model));
    kiln_tensor longest = kiln_max(kiln_where(remote, 0.0, lengths), 0);
    return kiln_where(remote, within(kiln_mul(remote_haste, move), longest_bounded_move),
                      kiln_div(move, kiln_maximum(kiln_div(longest, longest_bounded_move), 1.0)));
}

/* Also finds how far the optimum is. */
static void move_globals(step *s) {
    const kiln_multilevel *model = s->model;
    const kiln_block *block = model->globals;
    kiln_tensor gradient = kiln_grad(model->objective, model->drawn.noise);
    kiln_tensor probed = kiln_probed(model, gradient), mean = row_of(probed, s->count),
                curvature = kiln_slice(probed, 0, block->size, 0);
    kiln_tensor scale = kiln_softplus(block->scale->parameter.value);
    kiln_tensor steepness = kiln_div(kiln_abs(mean), sqrt(s->epoch));
    kiln_tensor remote =
        kiln_and(kiln_gt(kiln_mul(steepness, kiln_bounded_globals(model)), remote_sds),
                 kiln_gt(kiln_mul(kiln_abs(mean), scale), remote_distance));
    kiln_tensor near = kiln_lt(kiln_max(steepness, 0), steepest_near);
    s->within_reach = kiln_eq(kiln_max(remote, 0), 0);
    s->haste = kiln_where(near, 1.0, far_haste);
    /* One pair's curvature is noisy where the density is far from normal. Stein's identity takes
     * what it got wrong from all the particles. */
    kiln_tensor noise = kiln_particles(model->drawn.noise, 2 * model->pairs);
    kiln_tensor rest = kiln_sub(centred(kiln_particles(gradient, 2 * model->pairs)),
                                kiln_matmul(centred(noise), curvature));
    kiln_tensor missed = moment(noise, rest);
    curvature =
        kiln_where(coupled(remote), kiln_add(curvature, kiln_mul(s->within_reach, missed)), 0.0);
    move_shape(s, near, noise, kiln_sub(rest, kiln_matmul(centred(noise), missed)));

    kiln_tensor root =
        inverse_root(kiln_mul(0.5, s->rate, s->haste, kiln_add(curvature, turned(curvature))));
    kiln_tensor mixing = kiln_where(kiln_below_diagonal(block->size),
                                    block->mixing->parameter.value, kiln_on_diagonal(block->size));
    kiln_tensor growth = kiln_diagonal_of(root);
    mixing = kiln_matmul(mixing, root);
    kiln_tensor move = kiln_mul(s->rate, scale, kiln_matmul(mixing, kiln_matmul(mean, root)));
    add_to(block->loc, kiln_neg(limited(s, move, remote)));
    block->scale->moved = scale_variable(kiln_mul(scale, growth));
    block->mixing->moved = kiln_where(kiln_and(kiln_below_diagonal(block->size), coupled(remote)),
                                      kiln_div(mixing, kiln_unsqueeze(growth, 1)), 0.0);
}

/* ---- A grouping ---- */

typedef struct grouping_step {
    const step *all;
    const kiln_grouping *g;
    const kiln_conditional *at, *drawn;
    double visits; /* of each level, in an epoch */
    kiln_tensor rate;
    kiln_matrix gradient; /* in the noise, as probed tables */
    kiln_matrix growth;   /* the Cholesky factor of the new precision, in the noise */
} grouping_step;

static kiln_tensor level_gradient(const grouping_step *own, int component) {
    return kiln_div(kiln_grad(own->all->model->objective, own->drawn->noise.at[component][0]),
                    kiln_level_weights(own->g));
}

/* Takes a gradient in the noise to one in the effects: loadings^-T factor. */
static kiln_matrix to_effects(const kiln_conditional *at) {
    int size = at->factor.rows;
    kiln_matrix square = kiln_matrix_sandwich(at->loadings, kiln_matrix_identity(size));
    kiln_matrix half =
        kiln_matrix_inverse_of_lower(kiln_matrix_cholesky(square, kiln_matrix_zeros(size, size)));
    return kiln_matrix_times(kiln_matrix_transposed(half),
                             kiln_matrix_times(kiln_matrix_times(half, at->loadings), at->factor));
}

static kiln_matrix probed_effects(const step *s, const kiln_grouping *g) {
    kiln_matrix effects = s->centre.at.groupings[g - s->model->groupings].effects;
    const kiln_matrix *shifted = &s->centre.shifted.groupings[g - s->model->groupings].effects;
    for (int k = 0; k < g->size; k++)
        effects.at[k][0] = kiln_probed_at_centre(s->model, effects.at[k][0], shifted->at[k][0]);
    return effects;
}

static kiln_tensor along_signs(const step *s, kiln_tensor table, const kiln_grouping *g,
                               int component) {
    return row_of(table, kiln_signs_direction(s->model, g, component));
}

/* Returns the change. A message stays positive, since it must serve however wide the prior is. */
static kiln_matrix move_precision(grouping_step *own) {
    const kiln_grouping *g = own->g;
    kiln_matrix identity = kiln_matrix_identity(g->size), curvature = identity;
    for (int k = 0; k < g->size; k++)
        for (int l = 0; l < g->size; l++)
            curvature.at[k][l] =
                kiln_mul(along_signs(own->all, own->gradient.at[k][0], g, l), kiln_signs(g, l));
    curvature = kiln_matrix_plus(curvature, kiln_scalar(1), kiln_matrix_transposed(curvature));
    kiln_tensor rate = kiln_mul(own->rate, own->all->haste);
    own->growth = kiln_matrix_cholesky(kiln_matrix_plus(identity, kiln_mul(0.5, rate), curvature),
                                       kiln_matrix_plus(identity, kiln_neg(rate), identity));
    kiln_matrix change = kiln_matrix_sandwich(
        to_effects(own->at),
        kiln_matrix_plus(kiln_matrix_sandwich(own->growth, identity), kiln_scalar(-1), identity));
    for (int k = 0; k < g->size; k++)
        for (int l = k; l >= 0; l--) {
            kiln_trained *entry = g->precision[k][l];
            kiln_tensor moved = add_to(entry, change.at[k][l]);
            kiln_tensor most = l == k ? moved
                                      : kiln_mul(kiln_sqrt(g->precision[k][k]->moved),
                                                 kiln_sqrt(g->precision[l][l]->moved));
            entry->moved = l == k ? kiln_maximum(moved, 0.0) : clamp(moved, kiln_neg(most), most);
            change.at[k][l] = change.at[l][k] = kiln_sub(entry->moved, entry->parameter.value);
        }
    return change;
}

/* Returns the gradient with its common modes scaled to their new widths. */
static kiln_matrix move_common_shares(const grouping_step *own) {
    const kiln_grouping *g = own->g;
    kiln_matrix gradient = own->gradient;
    for (int k = 0; g->regressors && k < g->size; k++) {
        kiln_tensor mode = kiln_common_mode(g).at[k][0];
        kiln_tensor common = kiln_matmul(gradient.at[k][0], mode);
        kiln_tensor curvature = row_of(common, kiln_common_direction(own->all->model, g, k));
        /* What the levels' own precisions gain is not the mode's to gain again. */
        kiln_tensor growth = kiln_div(
            kiln_add(1.0, kiln_mul(own->rate, own->all->haste, kiln_maximum(curvature, -1.0))),
            kiln_sum(kiln_square(kiln_mul(mode, own->growth.at[k][k])), 0));
        kiln_tensor before = own->at->common_precision.at[k][0];
        kiln_tensor change = kiln_div(kiln_mul(before, kiln_sub(growth, 1.0)),
                                      kiln_maximum(own->at->common_reliability.at[k][0], 0.1));
        g->common_share[k]->moved = clamp(add_to(g->common_share[k], change),
                                          kiln_scalar(least_common_share), kiln_scalar(2));
        kiln_tensor more = kiln_sub(kiln_div(1.0, kiln_mul(kiln_sqrt(before), growth)), 1.0);
        gradient.at[k][0] =
            kiln_add(gradient.at[k][0], kiln_mul(kiln_unsqueeze(kiln_mul(more, common), 1), mode));
    }
    return gradient;
}

/* These two fit a part of the shift to `rest`, the change that it needs along each direction. */
static kiln_matrix move_parent_slopes(const grouping_step *own, const kiln_parent *parent,
                                      kiln_matrix rest) {
    const step *s = own->all;
    const kiln_grouping *outer = parent->grouping;
    kiln_matrix inverse = to_effects(&s->centre.at.groupings[outer - s->model->groupings]);
    kiln_matrix effects = probed_effects(s, outer),
                wanted = kiln_matrix_zeros(rest.rows, outer->size);
    for (int l = 0; l < outer->size; l++) {
        effects.at[l][0] = kiln_at_parents(own->g, parent, effects.at[l][0]);
        for (int m = 0; m < outer->size; m++)
            inverse.at[m][l] =
                kiln_at_parents(own->g, parent, kiln_mul(kiln_signs(outer, l), inverse.at[m][l]));
        for (int k = 0; k < rest.rows; k++)
            wanted.at[k][l] = along_signs(s, rest.at[k][0], outer, l);
    }
    kiln_matrix change = kiln_matrix_times(wanted, kiln_matrix_transposed(inverse));
    for (int k = 0; k < change.rows; k++)
        for (int l = 0; l < change.columns; l++) add_to(parent->slopes[k][l], change.at[k][l]);
    return kiln_matrix_plus(rest, kiln_scalar(-1), kiln_matrix_times(change, effects));
}

/* How far g's x moves only because new precisions weigh the coarser effects otherwise. Unless the
 * shifts made up for it, all of g's levels would follow that noise together. */
static kiln_tensor reweighting(const step *s, const kiln_grouping *g) {
    kiln_tensor moves = kiln_full(0.0, g->width);
    for (const kiln_grouping *outer = s->model->groupings; outer < g; outer++)
        for (int k = 0; outer->regressors == KILN_MEANS && k < outer->size; k++) {
            kiln_tensor effects =
                s->centre.at.groupings[outer - s->model->groupings].effects.at[k][0];
            const kiln_trained *precision = outer->precision[k][k];
            kiln_tensor move = kiln_sub(kiln_mean_effect(effects, precision->moved),
                                        kiln_mean_effect(effects, precision->parameter.value));
            moves = kiln_where(kiln_eq(kiln_arange(g->width), outer->width + k), move, moves);
        }
    return moves;
}

static void move_slopes(const grouping_step *own, kiln_matrix rest) {
    const double rounding = 1e-13, tiny = 1e-100;
    const step *s = own->all;
    const kiln_grouping *g = own->g;
    kiln_tensor x = kiln_slice(kiln_probed_at_centre(s->model, s->centre.at.x, s->centre.shifted.x),
                               0, g->width, 1);
    /* By least squares, since rounding can hide a narrow latent's move. */
    kiln_tensor used = kiln_unsqueeze(kiln_lt(kiln_arange(s->count + 1), g->width), 1);
    kiln_tensor moves = kiln_cast(kiln_where(used, x, 0.0), KILN_WIDE);
    kiln_tensor gram = kiln_matmul(turned(moves), moves);
    kiln_tensor ridge = kiln_add(kiln_mul(rounding, gram), kiln_cast(kiln_scalar(tiny), KILN_WIDE));
    kiln_tensor lower =
        kiln_cholesky(kiln_where(kiln_on_diagonal(g->width), kiln_add(gram, ridge), gram));
    kiln_tensor solver = kiln_solve_triangular(lower, kiln_solve_triangular(lower, turned(moves)),
                                               .transposed = true);
    for (int k = 0; k < g->size; k++) {
        kiln_tensor change =
            kiln_matmul(turned(rest.at[k][0]), turned(kiln_cast(solver, KILN_REAL)));
        kiln_tensor taken_up =
            kiln_add(kiln_matmul(change, row_of(x, s->count)),
                     kiln_matmul(add_to(g->slopes[k], change), reweighting(s, g)));
        add_to(g->shift[k], kiln_sub(row_of(rest.at[k][0], s->count), taken_up));
    }
}

/* A global that scales the message's precision shows in a gradient that follows the levels' noise.
 */
static void move_weight(const grouping_step *own) {
    const kiln_multilevel *model = own->all->model;
    const kiln_grouping *g = own->g;
    kiln_tensor signal = kiln_scalar(0), size = kiln_scalar(1), steepness = kiln_scalar(0);
    for (int k = 0; k < g->size; k++) {
        kiln_tensor noise = own->drawn->noise.at[k][0], reliability = own->at->reliability.at[k][0];
        signal =
            kiln_add(signal, kiln_sum(kiln_mul(level_gradient(own, k), noise, reliability), 0));
        steepness = kiln_add(
            steepness, kiln_mean(kiln_square(row_of(own->gradient.at[k][0], own->all->count)), 0));
        size = kiln_add(
            size,
            kiln_sum(kiln_add(kiln_square(reliability), kiln_square(own->gradient.at[k][0])), 1));
    }
    kiln_tensor slopes = kiln_div(kiln_sum(kiln_probed(model, kiln_unsqueeze(signal, 0)), 1), size);
    add_to(g->weight, kiln_mul(own->all->rate, kiln_slice(slopes, 0, model->globals->size, 0)));
    /* Unlike a global's own slopes, these stay however narrow it gets, so wrong ones could shrink
     * it without end. The levels' gradients make them wrong until those are small. */
    kiln_tensor near = kiln_lt(steepness, steepest_near * steepest_near * own->visits * g->size);
    g->weight->moved = kiln_mul(own->all->within_reach, near, g->weight->moved);
}

static void move_misfits(const grouping_step *own) {
    /* Against quadrature on binary rows this removes most of the bias, and more overshoots. */
    const double skew_share = 0.6;
    const step *s = own->all;
    const kiln_grouping *g = own->g;
    kiln_tensor row = kiln_unsqueeze(kiln_arange(s->count + 1), 1);
    int64_t first = kiln_signs_direction(s->model, g, 0);
    int64_t end = kiln_signs_direction(s->model, s->model->groupings + s->model->count, 0);
    kiln_tensor others = kiln_or(kiln_and(kiln_ge(row, s->model->width), kiln_lt(row, first)),
                                 kiln_and(kiln_ge(row, first + g->size), kiln_lt(row, end)));
    for (int k = 0; k < g->size; k++) {
        kiln_tensor crossed =
            kiln_sum(kiln_where(others, kiln_square(own->gradient.at[k][0]), 0.0), 0);
        kiln_tensor all = kiln_particles(level_gradient(own, k), 2 * s->model->pairs);
        all = kiln_mean(kiln_square(centred(all)), 0);
        /* A minibatch's noise hides all but the part that the other groupings' probes show. */
        kiln_tensor variance =
            own->visits > 1 ? kiln_div(crossed, own->visits)
                            : kiln_add(crossed, kiln_mul(skew_share, kiln_sub(all, crossed)));
        kiln_tensor measured =
            kiln_div(variance, kiln_maximum(own->at->reliability.at[k][0], 1e-3));
        kiln_trained *misfit = g->misfit[k];
        kiln_tensor change = kiln_mul(0.5, own->rate, kiln_sub(measured, misfit->parameter.value));
        misfit->moved = kiln_minimum(add_to(misfit, change), 1.0);
    }
}

/* The scale counts the levels' own noise and all that x passes on to them. */
static void report(const grouping_step *own) {
    const step *s = own->all;
    const kiln_grouping *g = own->g;
    kiln_matrix inverse = kiln_matrix_inverse_of_lower(own->at->factor);
    kiln_matrix variance =
        kiln_matrix_sandwich(kiln_matrix_transposed(inverse), kiln_matrix_identity(g->size));
    kiln_tensor locs[KILN_MOST_COMPONENTS], scales[KILN_MOST_COMPONENTS];
    kiln_tensor coarser = kiln_unsqueeze(kiln_lt(kiln_arange(s->count + 1), g->width), 1);
    for (int k = 0; k < g->size; k++) {
        locs[k] = own->at->value.at[k][0];
        kiln_tensor moves = kiln_probed_at_centre(
            s->model, locs[k], s->centre.shifted.groupings[g - s->model->groupings].value.at[k][0]);
        kiln_tensor passed = kiln_sum(kiln_where(coarser, kiln_square(moves), 0.0), 0);
        scales[k] = scale_variable(kiln_sqrt(kiln_add(variance.at[k][k], passed)));
    }
    for (int m = 0, k = 0; m < g->member_count; m++) {
        g->members[m]->block->loc->moved = kiln_from_components(g->surveyed[m], locs + k);
        g->members[m]->block->scale->moved = kiln_from_components(g->surveyed[m], scales + k);
        k += (int)kiln_component_count(g->surveyed[m]);
    }
}

static void move_grouping(const step *s, const kiln_grouping *g) {
    const kiln_multilevel *model = s->model;
    double epoch = g->plate ? (double)g->levels / (double)g->plate->batch : 1;
    grouping_step own = {.all = s,
                         .g = g,
                         .at = &s->centre.at.groupings[g - model->groupings],
                         .drawn = &model->drawn.groupings[g - model->groupings],
                         .visits = s->epoch / epoch,
                         .rate = kiln_mul(s->rate, epoch)};
    own.gradient = own.drawn->noise;
    for (int k = 0; k < g->size; k++)
        own.gradient.at[k][0] = trusted(s, kiln_probed(model, level_gradient(&own, k)));
    /* The message's gradient, precision v - shift, is to change by the rate times the model's. */
    kiln_matrix rest = kiln_matrix_times(move_precision(&own), probed_effects(s, g));
    rest = kiln_matrix_plus(rest, kiln_neg(own.rate),
                            kiln_matrix_times(to_effects(own.at), move_common_shares(&own)));
    for (int i = g->parent_count; i-- > 0;) rest = move_parent_slopes(&own, &g->parents[i], rest);
    move_slopes(&own, rest);
    move_weight(&own);
    move_misfits(&own);
    report(&own);
}

/* Minibatches share a step's rate between them, so that an epoch does what one step would. */
void kiln_multilevel_propose(kiln_computation *plan, kiln_tensor trust) {
    const kiln_multilevel *model = kiln_multilevel_of(plan);
    if (!model) return;
    double epoch = kiln_computation_epoch(plan);
    step s = {model,
              kiln_centre_of(model),
              kiln_direction_count(model),
              epoch,
              .rate = kiln_div(plan->host_scalar, epoch),
              .trust = trust};
    move_globals(&s);
    for (int i = 0; i < model->count && !kiln_failed(); i++)
        move_grouping(&s, &model->groupings[i]);
    for (int i = 0; i < plan->parameter_count; i++) plan->parameters[i]->guard = kiln_scalar(0);
}
