/* The multilevel guide's parameters, and its map from noise to latents. */
#include "inference/svi/guides/multilevel/multilevel.h"

#include "inference/model/latents.h"

#include <math.h>

/* With this the skew leaves the mean where it was: it is the mean of sqrt(1 + noise^2). */
static const double mean_hypotenuse = 1.3545;

/* An effect's own block only reports its location and scale, which are also where it starts. */
const kiln_guide_family kiln_guide_multilevel = {.name = "multilevel",
                                                 .declare = kiln_block_declare_frame};

static kiln_tensor value_of(const kiln_trained *trained) {
    return trained ? trained->parameter.value : (kiln_tensor){0};
}

/* ---- Parts of a grouping ---- */

static bool is_batched(const kiln_grouping *g) { return g->plate && g->plate->batch < g->levels; }

kiln_tensor kiln_level_weights(const kiln_grouping *g) {
    return is_batched(g) ? kiln_plate_weights(g->plate->id) : kiln_scalar(1);
}

kiln_matrix kiln_message_precision(const kiln_grouping *g) {
    kiln_matrix precision = {.rows = g->size, .columns = g->size};
    for (int i = 0; i < g->size; i++)
        for (int j = 0; j <= i; j++)
            precision.at[i][j] = precision.at[j][i] = value_of(g->precision[i][j]);
    return precision;
}

/* The rows see the mean of the effects that is weighted by the precisions. */
static kiln_tensor shares_of(kiln_tensor precisions) {
    const double least = 1e-20;
    kiln_tensor weights = kiln_add(precisions, least);
    return kiln_div(weights, kiln_sum(weights, 0));
}

kiln_tensor kiln_mean_effect(kiln_tensor effects, kiln_tensor precisions) {
    return kiln_sum(kiln_mul(shares_of(precisions), effects), 0);
}

kiln_matrix kiln_common_mode(const kiln_grouping *g) {
    kiln_matrix mode = {.rows = g->size, .columns = 1};
    for (int i = 0; i < g->size; i++)
        mode.at[i][0] = kiln_sqrt(shares_of(value_of(g->precision[i][i])));
    return mode;
}

kiln_tensor kiln_at_parents(const kiln_grouping *child, const kiln_parent *parent, kiln_tensor t) {
    if (!kiln_given(parent->key)) return t;
    kiln_tensor key = parent->key;
    if (child->plate) key = kiln_label(key, 0, child->plate->id);
    if (is_batched(child)) key = kiln_take(key, kiln_plate_rows(child->plate->id), 0);
    return kiln_take(t, key, -1);
}

kiln_tensor kiln_bounded_globals(const kiln_multilevel *model) {
    const kiln_autoguide *guide = model->guide;
    double *flags = kiln_graph_alloc(model->globals->size * sizeof *flags);
    for (const kiln_guide_latent *own = guide->latents;
         flags && own < guide->latents + guide->count; own++) {
        kiln_tensor free = model->surveyed[own - guide->latents];
        for (int64_t i = 0; own->block == model->globals && i < own->count; i++)
            flags[own->offset + i] = !kiln_same(kiln_constrain(own->surveyed->support, free), free);
    }
    return kiln_vector_of(flags ? model->globals->size : 0, flags);
}

/* From the survey's values to those that are given, by latent. */
static kiln_matrix at_values(const kiln_multilevel *model, kiln_matrix a,
                             const kiln_tensor *values) {
    for (int i = 0; i < a.rows; i++)
        for (int j = 0; j < a.columns; j++)
            a.at[i][j] = kiln_rewrite(a.at[i][j], model->guide->count, model->surveyed, values);
    return a;
}

static void set_globals(const kiln_multilevel *model, kiln_tensor globals, kiln_tensor *values) {
    for (int i = 0; values && i < model->guide->count; i++) {
        const kiln_guide_latent *own = &model->guide->latents[i];
        kiln_shape shape = kiln_shape_of(model->surveyed[i]);
        values[i] =
            own->block != model->globals
                ? kiln_expand(kiln_scalar(0), shape)
                : kiln_reshape_of(kiln_slice(globals, own->offset, own->offset + own->count, 0),
                                  shape.rank, shape.sizes);
    }
}

/* ---- Parameters ---- */

/* Named after the grouping's first latent. A tensor with an element for each level, or a row, lies
 * in the grouping's plate. */
static kiln_trained *declare(kiln_computation *plan, const kiln_grouping *g, const char *part,
                             kiln_tensor initial, bool by_level) {
    kiln_site levels = {
        .name = g->members[0]->surveyed->name, .rank = by_level, .axes = {g->plate}};
    if (by_level && !kiln_rank(initial)) initial = kiln_full(initial, g->levels);
    return kiln_block_parameter(plan, &(kiln_block){.site = &levels}, KILN_GUIDE_SPREAD, part,
                                kiln_site_label(&levels, initial));
}

/* The message that alone would give the effects the blocks' locations and scales. That of a
 * subsampled plate starts apart from the globals, since the survey has only its minibatch. */
static void find_first_message(const kiln_multilevel *model, kiln_grouping *g) {
    const double least_variance = 1e-12;
    kiln_matrix loc = {.rows = g->size, .columns = 1},
                variance = kiln_matrix_zeros(g->size, g->size);
    for (int m = 0, k = 0; m < g->member_count; m++) {
        const kiln_block *block = g->members[m]->block;
        kiln_by_level locs = {block->loc->parameter.constrained, g->surveyed[m].axis};
        kiln_by_level scales = {block->scale->parameter.constrained, locs.axis};
        for (int c = 0; c < kiln_component_count(locs); c++, k++) {
            loc.at[k][0] = kiln_component(locs, c);
            variance.at[k][k] = kiln_square(kiln_component(scales, c));
        }
    }
    kiln_tensor *values = kiln_graph_alloc(model->guide->count * sizeof *values);
    set_globals(model, value_of(model->globals->loc), values);
    kiln_matrix loadings = is_batched(g) || !values ? kiln_matrix_identity(g->size)
                                                    : at_values(model, g->loadings, values);
    variance = kiln_matrix_sandwich(loadings, variance);
    g->first_precision = kiln_matrix_zeros(g->size, g->size);
    for (int k = 0; k < g->size; k++)
        g->first_precision.at[k][k] = kiln_div(1.0, kiln_add(variance.at[k][k], least_variance));
    g->first_shift = kiln_matrix_times(g->first_precision, kiln_matrix_times(loadings, loc));
}

static void declare_message(kiln_computation *plan, const kiln_multilevel *model,
                            kiln_grouping *g) {
    kiln_tensor zero = kiln_scalar(0);
    find_first_message(model, g);
    g->weight = declare(plan, g, "weight", kiln_full(zero, model->globals->size), false);
    for (int k = 0; k < g->size; k++) {
        for (int l = 0; l <= k; l++)
            g->precision[k][l] = declare(plan, g, kiln_graph_format("precision.%d.%d", k, l),
                                         g->first_precision.at[k][l], true);
        g->shift[k] =
            declare(plan, g, kiln_graph_format("shift.%d", k), g->first_shift.at[k][0], true);
        g->slopes[k] = declare(plan, g, kiln_graph_format("slopes.%d", k),
                               kiln_full(zero, g->levels, g->width), true);
        for (kiln_parent *p = g->parents; p < g->parents + g->parent_count; p++)
            for (int l = 0; l < p->grouping->size; l++)
                p->slopes[k][l] =
                    declare(plan, g,
                            kiln_graph_format("slope.%d.%s.%d", k,
                                              p->grouping->members[0]->surveyed->name, l),
                            zero, true);
        if (g->regressors)
            g->common_share[k] =
                declare(plan, g, kiln_graph_format("common_share.%d", k), kiln_scalar(1), false);
        g->misfit[k] = declare(plan, g, kiln_graph_format("misfit.%d", k), zero, true);
    }
}

/* ---- The map ---- */

/* A scale with few groups under it is skewed, and it stretches the intercept above them. */
static void place_globals(const kiln_multilevel *model, kiln_multilevel_draw *draw) {
    kiln_tensor noise = draw->noise, skew = value_of(model->skew);
    kiln_tensor hypotenuse = kiln_sqrt(kiln_add(1.0, kiln_square(noise)));
    kiln_tensor growth = kiln_exp(kiln_matmul(value_of(model->stretch), noise));
    kiln_tensor skewed = kiln_add(noise, kiln_mul(skew, kiln_sub(hypotenuse, mean_hypotenuse)));
    kiln_tensor slope =
        kiln_mul(growth, kiln_add(1.0, kiln_mul(skew, kiln_div(noise, hypotenuse))));
    kiln_block frame = *model->globals;
    kiln_full_rank_place(&frame, kiln_mul(growth, skewed));
    draw->x = draw->globals = frame.value;
    draw->log_density = kiln_total(
        kiln_normal_log_density(noise, kiln_mul(slope, kiln_softplus(value_of(frame.scale)))));
    set_globals(model, draw->globals, draw->values);
}

static kiln_matrix message_shift(const kiln_multilevel *model, const kiln_grouping *g,
                                 const kiln_multilevel_draw *draw) {
    kiln_matrix shift = {.rows = g->size, .columns = 1};
    for (int k = 0; k < g->size; k++) {
        kiln_tensor sum =
            kiln_add(value_of(g->shift[k]), kiln_matmul(value_of(g->slopes[k]), draw->x));
        for (const kiln_parent *p = g->parents; p < g->parents + g->parent_count; p++) {
            const kiln_matrix *effects = &draw->groupings[p->grouping - model->groupings].effects;
            for (int l = 0; l < effects->rows; l++)
                sum = kiln_add(sum, kiln_mul(value_of(p->slopes[k][l]),
                                             kiln_at_parents(g, p, effects->at[l][0])));
        }
        shift.at[k][0] = sum;
    }
    return shift;
}

/* Returns the noise with its common modes widened, and adds its density and the factor's. */
static kiln_matrix widen_noise(const kiln_grouping *g, kiln_conditional *own,
                               kiln_matrix prior_factor, kiln_tensor *log_density) {
    kiln_matrix noise = own->noise, mode = g->regressors ? kiln_common_mode(g) : noise;
    own->reliability = own->common_reliability = own->common_precision = noise;
    for (int k = 0; k < g->size; k++) {
        kiln_tensor z = noise.at[k][0], pivot = own->factor.at[k][k], n = mode.at[k][0];
        kiln_tensor prior_share = kiln_square(kiln_div(prior_factor.at[k][k], pivot));
        kiln_tensor density = kiln_normal_log_density(z, kiln_div(1.0, pivot));
        *log_density = kiln_add(*log_density, kiln_total(kiln_mul(kiln_level_weights(g), density)));
        own->reliability.at[k][0] = kiln_sub(1.0, prior_share);
        if (!g->regressors) continue;
        kiln_tensor common = kiln_minimum(kiln_sum(kiln_mul(kiln_square(n), prior_share), 0), 1.0);
        kiln_tensor reliability = own->common_reliability.at[k][0] = kiln_sub(1.0, common);
        kiln_tensor precision = own->common_precision.at[k][0] =
            kiln_add(common, kiln_mul(reliability, value_of(g->common_share[k])));
        kiln_tensor more = kiln_sub(kiln_div(1.0, kiln_sqrt(precision)), 1.0);
        noise.at[k][0] = kiln_add(z, kiln_mul(kiln_mul(more, kiln_sum(kiln_mul(n, z), 0)), n));
        *log_density = kiln_add(*log_density, kiln_mul(0.5, kiln_log(precision)));
    }
    return noise;
}

static void place_grouping(const kiln_multilevel *model, const kiln_grouping *g,
                           kiln_multilevel_draw *draw) {
    kiln_conditional *own = &draw->groupings[g - model->groupings];
    kiln_matrix zeros = kiln_matrix_zeros(g->size, g->size);
    kiln_matrix from_prior =
        kiln_matrix_transposed(at_values(model, g->standardizer, draw->values));
    kiln_matrix prior = kiln_matrix_sandwich(from_prior, kiln_matrix_identity(g->size));
    kiln_matrix prior_factor = kiln_matrix_cholesky(prior, zeros), least = zeros;
    /* Past two components a message may be indefinite, but never by this much of the prior. */
    for (int k = 2; k < g->size; k++)
        least.at[k][k] = kiln_mul(0.25, kiln_square(prior_factor.at[k][k]));

    own->loadings = at_values(model, g->loadings, draw->values);
    kiln_matrix from_message = kiln_matrix_transposed(own->loadings);
    kiln_tensor weight = kiln_exp(kiln_matmul(value_of(g->weight), draw->noise));
    own->factor = kiln_matrix_cholesky(
        kiln_matrix_plus(prior, weight,
                         kiln_matrix_sandwich(from_message, kiln_message_precision(g))),
        least);
    kiln_matrix shift = kiln_matrix_plus(
        kiln_matrix_zeros(g->size, 1), kiln_scalar(-1),
        kiln_matrix_times(from_prior, at_values(model, g->residual, draw->values)));
    shift = kiln_matrix_plus(shift, weight,
                             kiln_matrix_times(from_message, message_shift(model, g, draw)));

    kiln_matrix inverse = kiln_matrix_inverse_of_lower(own->factor);
    kiln_matrix noise = widen_noise(g, own, prior_factor, &draw->log_density);
    own->value = kiln_matrix_times(
        kiln_matrix_transposed(inverse),
        kiln_matrix_plus(kiln_matrix_times(inverse, shift), kiln_scalar(1), noise));
    own->effects = kiln_matrix_times(own->loadings, own->value);
}

/* Makes the grouping's values known to the finer ones. */
static void pass_on(const kiln_multilevel *model, const kiln_grouping *g,
                    kiln_multilevel_draw *draw) {
    const kiln_conditional *own = &draw->groupings[g - model->groupings];
    const kiln_matrix row = kiln_matrix_transposed(own->value);
    for (int m = 0, k = 0; m < g->member_count; m++) {
        draw->values[g->members[m] - model->guide->latents] =
            kiln_from_components(g->surveyed[m], &row.at[0][k]);
        k += (int)kiln_component_count(g->surveyed[m]);
    }
    for (int k = 0; g->regressors && k < g->size; k++) {
        kiln_tensor part = own->effects.at[k][0];
        if (g->regressors == KILN_MEANS)
            part = kiln_unsqueeze(kiln_mean_effect(part, value_of(g->precision[k][k])), 0);
        draw->x = kiln_concatenate(draw->x, part, 0);
    }
}

kiln_multilevel_draw kiln_multilevel_blank(const kiln_multilevel *model) {
    kiln_multilevel_draw draw = {
        .noise = kiln_full(0.0, model->globals->size),
        .groupings = kiln_graph_alloc(model->count * sizeof *draw.groupings),
        .values = kiln_graph_alloc(model->guide->count * sizeof *draw.values)};
    for (int i = 0; draw.groupings && i < model->count; i++) {
        const kiln_grouping *g = &model->groupings[i];
        kiln_matrix *noise = &draw.groupings[i].noise;
        *noise = (kiln_matrix){.rows = g->size, .columns = 1};
        for (int k = 0; k < g->size; k++)
            noise->at[k][0] = kiln_full(0.0, g->plate ? g->plate->batch : g->levels);
    }
    return draw;
}

void kiln_multilevel_place(const kiln_multilevel *model, kiln_multilevel_draw *draw) {
    place_globals(model, draw);
    for (int i = 0; i < model->count && !kiln_failed(); i++) {
        place_grouping(model, &model->groupings[i], draw);
        pass_on(model, &model->groupings[i], draw);
    }
}

void kiln_multilevel_supply(kiln_computation *plan, kiln_multilevel *model, int particles) {
    kiln_autoguide *guide = model->guide;
    kiln_block *globals = guide->blocks;
    while (globals->site) globals++;
    model->globals = globals;
    globals->whitened = false;
    model->skew = kiln_block_parameter(plan, globals, KILN_GUIDE_SPREAD, "skew",
                                       kiln_full(0.0, globals->size));
    model->stretch = kiln_block_parameter(plan, globals, KILN_GUIDE_SPREAD, "stretch",
                                          kiln_full(0.0, globals->size, globals->size));
    for (int i = 0; i < model->count && !kiln_failed(); i++)
        declare_message(plan, model, &model->groupings[i]);

    kiln_multilevel_draw *draw = &model->drawn;
    *draw = kiln_multilevel_blank(model);
    if (kiln_failed()) return;
    draw->noise = globals->noises[0];
    for (int i = 0; i < model->count; i++) {
        const kiln_grouping *g = &model->groupings[i];
        for (int m = 0, k = 0; m < g->member_count; m++) {
            kiln_noise_address at =
                kiln_site_address(g->members[m]->surveyed, kiln_shape_of(g->surveyed[m].tensor));
            kiln_by_level noise = {kiln_noise(KILN_NOISE_NORMAL, &at, kiln_scalar(0)),
                                   g->surveyed[m].axis};
            g->members[m]->block->noises[0] = noise.tensor;
            for (int c = 0; c < kiln_component_count(noise); c++)
                draw->groupings[i].noise.at[k++][0] = kiln_component(noise, c);
        }
    }
    if (plan->tracer->spec.training) kiln_multilevel_probe(model, draw, particles);
    kiln_multilevel_place(model, draw);
    for (int i = 0; i < guide->count; i++) guide->latents[i].block->value = draw->values[i];
    globals->value = draw->globals;
    globals->log_density = draw->log_density;
}
