/* Finding a model's groupings: which latents are effects, their priors, and how they nest. */
#include "inference/svi/guides/multilevel/multilevel.h"

#include "inference/model/latents.h"
#include "inference/svi/guides/multilevel/nesting.h"

#include <math.h>
#include <string.h>

enum {
    MOST_GLOBALS = 256, /* a step takes two draws for each */
    MOST_GROUPINGS = 16,
    LONGEST_VECTOR = 200, /* outside plates, that may be global */
    MOST_REGRESSORS = 100,
    LEVELS_FOR_EACH_ROW = 8 /* of a minibatch, beyond which a step would mostly idle */
};
/* Of rows times regressors, and of effects times regressors. */
static const double most_row_work = 2e8, most_slopes = 3e8;

static kiln_tensor surveyed_value(const kiln_site *site) {
    return kiln_latent_batch(site, kiln_site_label(site, kiln_surveyed_variable(site)), -1);
}

static int64_t wanted_batch(const kiln_tracer *tracer, const kiln_plate *plate) {
    return kiln_tracer_plate(tracer, plate->name)->wanted_batch;
}

static bool is_subsampled(const kiln_tracer *tracer, const kiln_plate *plate) {
    return plate && wanted_batch(tracer, plate) < plate->size;
}

static void measure(kiln_multilevel *model, const kiln_tracer *tracer) {
    const kiln_trace *survey = model->guide->survey;
    for (int i = 0; i < survey->count; i++) {
        const kiln_site *site = survey->sites[i];
        if (site->kind != KILN_SITE_SAMPLE && site->kind != KILN_SITE_FACTOR) continue;
        double step = 1, whole = 1;
        for (int axis = 0; axis < site->rank; axis++) {
            const kiln_plate *plate = site->axes[axis];
            step *= (double)(plate ? wanted_batch(tracer, plate) : site->sizes[axis]);
            whole *= (double)(plate ? plate->size : site->sizes[axis]);
        }
        if (site->observed || site->kind == KILN_SITE_FACTOR) model->step_size += step;
        model->whole_size += whole;
    }
}

/* ---- Effects and globals ---- */

/* The longest axis over which the site's density is a product; -1 if it has none. */
static int axis_of_levels(const kiln_guide_latent *own) {
    const kiln_site *site = own->surveyed;
    int best = -1;
    for (int axis = 0; axis < site->rank - site->distribution.density->core_rank; axis++)
        if (own->shape.sizes[axis] > (best < 0 ? 1 : own->shape.sizes[best])) best = axis;
    return best;
}

static bool has_normal_prior(const kiln_site *site) {
    const char *name = site->distribution.density->family->name;
    return !site->constraint.type &&
           (strcmp(name, "Normal") == 0 || strcmp(name, "LogNormal") == 0 ||
            strcmp(name, "MultivariateNormal") == 0);
}

/* Why the latent cannot be a grouping's, or NULL. */
static const char *obstacle_to_grouping(const kiln_guide_latent *own, const kiln_tracer *tracer,
                                        int axis) {
    const kiln_site *site = own->surveyed;
    if (axis < 0) return "is one draw of a long vector";
    if (own->count > KILN_MOST_COMPONENTS * own->shape.sizes[axis])
        return "has too many elements for each level";
    for (int other = 0; other < site->rank; other++)
        if (other != axis && is_subsampled(tracer, site->axes[other]))
            return "lies in a subsampled plate beside that of its levels";
    return NULL;
}

static bool share_levels(const kiln_grouping *a, const kiln_grouping *b) {
    if (a->levels != b->levels || a->size + b->size > KILN_MOST_COMPONENTS) return false;
    if (a->plate && a->plate == b->plate) return true;
    return a->uses.key_count && b->uses.key_count && kiln_same(a->uses.keys[0], b->uses.keys[0]);
}

/* Keeps the groupings in order of their levels, and else in the model's. */
static const char *add_effect(kiln_multilevel *model, kiln_grouping alone) {
    alone.members[0]->family = &kiln_guide_multilevel;
    for (kiln_grouping *g = model->groupings; g < model->groupings + model->count; g++) {
        if (!share_levels(g, &alone)) continue;
        g->members[g->member_count] = alone.members[0];
        g->surveyed[g->member_count++] = alone.surveyed[0];
        g->size += alone.size;
        return NULL;
    }
    if (model->count == MOST_GROUPINGS) return "makes too many groupings";
    int at = model->count++;
    for (; at > 0 && model->groupings[at - 1].levels > alone.levels; at--)
        model->groupings[at] = model->groupings[at - 1];
    model->groupings[at] = alone;
    return NULL;
}

/* A short latent is better off among the globals, unless its prior has a funnel to follow. */
static const char *classify(kiln_multilevel *model, const kiln_tracer *tracer,
                            kiln_guide_latent *own) {
    const kiln_site *site = own->surveyed;
    if (kiln_given(site->mask)) return "is masked";
    if (site->axes[0] && site->axes[0]->dim == 0) return "lies in a scan";
    bool is_long = kiln_has_rows(tracer, site->axes) || own->count > LONGEST_VECTOR;
    int axis = axis_of_levels(own);
    const char *obstacle = obstacle_to_grouping(own, tracer, axis);
    own->family = &kiln_guide_full_rank;
    if (obstacle || !(is_long || has_normal_prior(site))) return is_long ? obstacle : NULL;
    kiln_grouping alone = {.member_count = 1,
                           .size = (int)(own->count / own->shape.sizes[axis]),
                           .members = {own},
                           .surveyed = {{surveyed_value(site), axis}},
                           .plate = site->axes[axis],
                           .levels = own->shape.sizes[axis]};
    alone.uses = kiln_uses_of((kiln_uses_spec){
        .trace = model->guide->survey, .count = 1, .own = alone.surveyed, .sites = &site});
    if (alone.uses.mixed) return is_long ? "is summed or multiplied across its levels" : NULL;
    return is_long || alone.uses.scaled || kiln_site_has_latent_prior(site)
               ? add_effect(model, alone)
               : NULL;
}

/* ---- Priors and effects ---- */

/* The uses of a grouping, where slopes must be free of the groupings from `first` on. */
static kiln_uses uses_of(const kiln_multilevel *model, const kiln_grouping *g, int first) {
    const kiln_site *sites[KILN_MOST_COMPONENTS];
    kiln_tensor others[MOST_GROUPINGS * KILN_MOST_COMPONENTS];
    kiln_uses_spec spec = {model->guide->survey, g->member_count, 0, g->surveyed, sites, others};
    for (int m = 0; m < g->member_count; m++) sites[m] = g->members[m]->surveyed;
    for (const kiln_grouping *h = model->groupings + first; h < model->groupings + model->count;
         h++)
        for (int m = 0; m < h->member_count; m++)
            others[spec.other_count++] = h->surveyed[m].tensor;
    return kiln_uses_of(spec);
}

/* Fills the rows from `row` on with the slopes of t's components, times `scale`. */
static void add_slopes(const kiln_grouping *g, kiln_by_level t, kiln_tensor scale,
                       kiln_matrix *into, int row) {
    for (int m = 0, column = 0; m < g->member_count; m++)
        for (int c = 0; c < kiln_component_count(g->surveyed[m]); c++, column++) {
            kiln_by_level slope = {kiln_slope(t.tensor, g->surveyed[m], c), t.axis};
            for (int i = 0; kiln_given(slope.tensor) && i < kiln_component_count(t); i++)
                into->at[row + i][column] = kiln_mul(scale, kiln_component(slope, i));
        }
}

static bool uses_finer(const kiln_multilevel *model, const kiln_grouping *g, kiln_tensor t) {
    bool used = false;
    for (g++; g < model->groupings + model->count; g++)
        for (int m = 0; m < g->member_count; m++)
            kiln_find_uses(t, 1, &g->surveyed[m].tensor, &used);
    return used;
}

/* Any prior that is not normal, given the values that are drawn before it, is left to the message.
 */
static void find_prior(const kiln_multilevel *model, kiln_grouping *g) {
    kiln_by_level standard[KILN_MOST_COMPONENTS] = {0};
    for (int m = 0; m < g->member_count; m++) {
        const kiln_site *site = g->members[m]->surveyed;
        if (has_normal_prior(site))
            standard[m] = (kiln_by_level){
                kiln_dist_to_standard(site->distribution.density, g->surveyed[m].tensor),
                g->surveyed[m].axis};
    }
    kiln_uses uses = uses_of(model, g, model->count);
    g->standardizer = kiln_matrix_zeros(g->size, g->size);
    g->residual = kiln_matrix_zeros(g->size, 1);
    for (int m = 0, row = 0; m < g->member_count; m++) {
        int count = (int)kiln_component_count(g->surveyed[m]);
        if (kiln_given(standard[m].tensor) && kiln_is_affine(&uses, standard[m]) &&
            !uses_finer(model, g, standard[m].tensor)) {
            add_slopes(g, standard[m], kiln_scalar(1), &g->standardizer, row);
            for (int i = 0; i < count; i++) {
                g->residual.at[row + i][0] = kiln_component(standard[m], i);
                g->has_prior[row + i] = true;
            }
        }
        row += count;
    }
}

/* Unless the model reads as many effects as there are components, they are the latents themselves.
 */
static void find_effects(const kiln_multilevel *model, kiln_grouping *g) {
    g->uses = uses_of(model, g, 0);
    g->loadings = kiln_matrix_identity(g->size);
    int64_t count = 0;
    for (int i = 0; i < g->uses.table_count && i < KILN_MOST_TABLES; i++)
        count += kiln_component_count(g->uses.tables[i].values);
    if (count != g->size || g->uses.table_count > g->size) return;
    g->loadings = kiln_matrix_zeros(g->size, g->size);
    for (int i = 0, row = 0; i < g->uses.table_count; i++) {
        const kiln_effect_table *table = &g->uses.tables[i];
        add_slopes(g, table->values, table->scale, &g->loadings, row);
        row += (int)kiln_component_count(table->values);
    }
}

/* ---- Nesting ---- */

/* Returns whether the child is exactly nested. If it is even roughly so, it gets the parent. */
static bool nest(kiln_grouping *child, const kiln_grouping *outer) {
    kiln_parent parent = {.grouping = outer};
    bool found = child->plate && child->plate == outer->plate, exact = found;
    for (int i = 0; !found && i < outer->uses.key_count; i++) {
        kiln_tensor key = kiln_whole_key(outer->uses.keys[i]);
        kiln_tensor own = child->uses.key_count ? kiln_whole_key(child->uses.keys[0]) : key;
        if (!kiln_given(key) || !kiln_given(own)) continue;
        if (child->uses.key_count && kiln_shape_equal(kiln_shape_of(key), kiln_shape_of(own)))
            parent.key = kiln_majority_parents(own, key, child->levels, &exact);
        else if (kiln_shape_equal(kiln_shape_of(key), (kiln_shape){1, {child->levels}}))
            parent.key = key, exact = true;
        found = kiln_given(parent.key);
    }
    if (found) child->parents[child->parent_count++] = parent;
    return exact;
}

/* A grouping that crosses a finer one gives it all its levels to follow, while they are few and
 * need not be split among the workers. */
static void link_to_finer(kiln_multilevel *model, const kiln_tracer *tracer, kiln_grouping *g) {
    kiln_grouping *end = model->groupings + model->count;
    bool nested = true;
    for (kiln_grouping *child = g + 1; child < end; child++) nested &= nest(child, g);
    g->width = model->width;
    if (g + 1 == end || is_subsampled(tracer, g->plate)) return;
    int64_t all = g->levels * g->size;
    bool few =
        (double)(model->width + all) <= fmin(MOST_REGRESSORS, most_row_work / model->whole_size);
    bool split = g->plate && g->plate->shard == KILN_ALWAYS;
    g->regressors = few && !nested && !split ? KILN_ALL_LEVELS : KILN_MEANS;
    model->width += g->regressors == KILN_MEANS ? g->size : all;
    for (kiln_grouping *child = g + 1; g->regressors == KILN_ALL_LEVELS && child < end; child++)
        if (child->parent_count && child->parents[child->parent_count - 1].grouping == g)
            child->parent_count--;
}

/* ---- The whole ---- */

static const char *obstacle_of_size(const kiln_multilevel *model, const kiln_tracer *tracer) {
    bool batched = false;
    for (const kiln_declared_plate *each = tracer->plates; each; each = each->next)
        batched |= is_subsampled(tracer, &each->plate);
    double effects = 0;
    bool read = false;
    for (const kiln_grouping *g = model->groupings; g < model->groupings + model->count; g++) {
        effects += (double)g->levels * g->size;
        read |= g->uses.table_count > 0;
        if (batched && !is_subsampled(tracer, g->plate) &&
            (double)g->levels > LEVELS_FOR_EACH_ROW * model->step_size)
            return "its minibatches are much shorter than its tables of effects";
    }
    if (!read) return "it has no effects in groups";
    if (!model->width) return "it has no global latent";
    if (model->width > MOST_GLOBALS || effects * (double)model->width > most_slopes)
        return "it has too many global latents";
    return NULL;
}

static const char *find_groupings(kiln_multilevel *model, const kiln_tracer *tracer) {
    const kiln_autoguide *guide = model->guide;
    if (tracer->parameters) return "it has parameters";
    if (guide->survey->enumeration) return "it has discrete latents";
    if (guide->bounds) return "it has angles, or latents that the data bounds";
    measure(model, tracer);
    for (int i = 0; i < guide->survey->count && !kiln_failed(); i++) {
        const kiln_site *site = guide->survey->sequence[i];
        kiln_guide_latent *own = kiln_guide_find(guide, site->name);
        if (!own) continue;
        const char *obstacle = own->count ? classify(model, tracer, own) : "is empty";
        if (obstacle) return kiln_graph_format("site '%s' %s", site->name, obstacle);
        model->surveyed[own - guide->latents] = surveyed_value(site);
        if (own->family == &kiln_guide_full_rank) model->width += own->count;
    }
    return obstacle_of_size(model, tracer);
}

kiln_multilevel *kiln_multilevel_find(kiln_autoguide *guide, const kiln_tracer *tracer,
                                      const char **obstacle) {
    kiln_multilevel *model = kiln_graph_alloc(sizeof *model);
    if (!model) return NULL;
    *model =
        (kiln_multilevel){.guide = guide,
                          .groupings = kiln_graph_alloc(MOST_GROUPINGS * sizeof(kiln_grouping)),
                          .surveyed = kiln_graph_alloc((guide->count + 1) * sizeof(kiln_tensor))};
    if (kiln_failed() || (*obstacle = find_groupings(model, tracer))) {
        for (int i = 0; i < guide->count; i++) guide->latents[i].family = NULL;
        return NULL;
    }
    for (kiln_grouping *g = model->groupings; g < model->groupings + model->count; g++) {
        g->parents = kiln_graph_alloc(model->count * sizeof *g->parents);
        find_prior(model, g);
        find_effects(model, g);
    }
    for (int i = 0; i < model->count && !kiln_failed(); i++)
        link_to_finer(model, tracer, &model->groupings[i]);
    return kiln_failed() ? NULL : model;
}
