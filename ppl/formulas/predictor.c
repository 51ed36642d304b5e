/* A formula's linear predictor: the sites of its coefficients and varying effects, and priors that
 * are scaled to the data. */
#include "ppl/formulas/design.h"

#include <kiln/formulas.h>
#include <kiln/multivariate.h>
#include <string.h>

enum { MOST_VARYING_COLUMNS = 16, ROWS_TO_CENTRE = 20, MOST_JOINT_LEVELS = 128 };
static const double prior_width = 2.5; /* in standard deviations of the outcome and a column */

/* The varying effects of one bar, for one column of groups. */
typedef struct grouping {
    struct grouping *next;
    const kiln_syntax *bar;
    const kiln_coded_column *column;
    const kiln_model_matrix *matrix;
    kiln_tensor intercepts; /* of its levels, once they are sampled; or {0} */
} grouping;

typedef struct taken_name {
    const struct taken_name *next;
    const char *name;
} taken_name;

typedef struct builder {
    kiln_run *run;
    kiln_predictor_options options;
    kiln_tensor sum;
    kiln_tensor intercept;   /* until a grouping has taken it into its totals; else {0} */
    grouping *groupings;     /* those with fewer levels in the fit come first */
    const taken_name *names; /* of the outcome and the sites so far */
} builder;

static kiln_distribution given_or(kiln_distribution given, kiln_distribution otherwise) {
    return given.density ? given : otherwise;
}

static bool is_taken(const builder *b, const char *name) {
    const taken_name *each = KILN_FIND_NAMED(b->names, name);
    return each != NULL;
}

/* A column may be called anything, such as `b` or `sd_g`, so a site gives way to it. */
static const char *site_name(builder *b, const char *name) {
    taken_name *fresh = kiln_graph_alloc(sizeof *fresh);
    while (!kiln_failed() && is_taken(b, name)) name = kiln_graph_format("%s_", name);
    if (!fresh || kiln_failed()) return name;
    *fresh = (taken_name){b->names, name};
    b->names = fresh;
    return name;
}

/* The frozen "mean" or "sd" of the block's numbers. */
static kiln_tensor statistic(const builder *b, const kiln_term_block *block, const char *which) {
    const char *name = kiln_graph_format("term %s", block->label);
    const char *part = kiln_graph_format("%s.%s", name, which);
    if (!kiln_given(kiln_frozen_before(b->run, part))) kiln_standardize(name, block->numbers);
    return kiln_cast(kiln_frozen_before(b->run, part), KILN_REAL);
}

static kiln_tensor spread_of(const builder *b, const kiln_term_block *block) {
    kiln_tensor spread = block->has_numbers ? statistic(b, block, "sd") : kiln_scalar(1);
    return block->width > 1 ? kiln_mean(spread, 0) : spread;
}

/* ---- Coefficients ---- */

static kiln_tensor spreads_of(const builder *b, const kiln_model_matrix *matrix) {
    kiln_tensor spreads[KILN_MOST_TERMS];
    for (int i = 0; i < matrix->block_count; i++) {
        const kiln_term_block *block = &matrix->blocks[i];
        spreads[i] = kiln_expand(spread_of(b, block), (kiln_shape){1, {block->count}});
    }
    return kiln_concatenate_of(matrix->block_count, spreads, 0);
}

/* Terms of numbers alone are centred, so that the intercept's prior is about a typical row, and a
 * column such as the year does not cancel against it in float32. */
static void add_coefficients(builder *b, const kiln_formula *formula) {
    kiln_model_matrix *matrix = kiln_model_matrix_of(b->run, formula, false);
    if (!matrix) return;
    const char *plate = kiln_tracer_find_coded(b->run->tracer, "terms") ? "terms_" : "terms";
    kiln_model_matrix_name(b->run, matrix, plate);
    kiln_tensor width = kiln_mul(prior_width, b->options.scale), coefficients = {0};
    if (matrix->block_count) {
        kiln_distribution prior = kiln_normal(0, kiln_div(width, spreads_of(b, matrix)));
        KILN_PLATE(plate, matrix->names.count, .shard = KILN_NEVER) {
            coefficients = kiln_sample(site_name(b, "b"), given_or(b->options.coefficient, prior));
        }
    }
    kiln_tensor at_means = kiln_scalar(0);
    for (int i = 0; i < matrix->block_count && !kiln_failed(); i++) {
        kiln_term_block block = matrix->blocks[i], means = block;
        if (formula->has_intercept && !kiln_given(block.cell)) {
            means.numbers = kiln_unsqueeze(statistic(b, &block, "mean"), 0);
            block.numbers = kiln_sub(block.numbers, means.numbers);
            at_means = kiln_add(at_means, kiln_sum(kiln_block_product(&means, coefficients), 0));
        }
        b->sum = kiln_add(b->sum, kiln_block_product(&block, coefficients));
    }
    if (!formula->has_intercept || b->options.no_intercept) return;
    kiln_tensor centred =
        kiln_sample(site_name(b, "intercept_at_means"),
                    given_or(b->options.intercept, kiln_normal(b->options.location, width)));
    kiln_deterministic(site_name(b, "intercept"), kiln_sub(centred, at_means));
    b->sum = kiln_add(b->sum, centred);
    b->intercept = centred;
}

/* ---- Varying effects ---- */

typedef struct effect {
    const char *name; /* the group's, and the column's unless that is the intercept */
    const char *label;
    bool is_intercept;
    kiln_tensor column, sd;
} effect;

/* Levels with many rows are known well by themselves, and those with few through their spread. */
static bool is_centred(const builder *b, const char *group, kiln_tensor codes, int64_t levels) {
    if (b->options.centering) return b->options.centering == KILN_CENTERED;
    const char *name = kiln_graph_format("%s.centered", group);
    kiln_tensor kept = kiln_frozen_before(b->run, name);
    if (!kiln_given(kept))
        kept = kiln_frozen(name, (double)(kiln_size(codes, 0) >= ROWS_TO_CENTRE * levels));
    return kiln_item(kept) != 0;
}

static kiln_tensor sample_correlations(builder *b, const char *group, const effect *effects,
                                       int count) {
    kiln_tensor lower = kiln_sample(site_name(b, kiln_graph_format("cholesky_%s", effects[0].name)),
                                    kiln_lkj_cholesky(count, b->options.lkj));
    for (int i = 1; i < count; i++)
        for (int j = 0; j < i; j++)
            kiln_deterministic(site_name(b, kiln_graph_format("cor_%s_%s_%s", group,
                                                              effects[j].label, effects[i].label)),
                               kiln_sum(kiln_mul(kiln_at(lower, i), kiln_at(lower, j)), 0));
    return lower;
}

/* For each level, the intercept of the finest grouping that it lies within; or {0}. The first
 * grouping that has one gets the overall intercept too, as does a coarsest one whose plate is too
 * long for a joint guide. Otherwise that must stay free to trade against the coarser groups. */
static kiln_tensor outer_intercepts(builder *b, const grouping *inner) {
    const grouping *finest = NULL;
    kiln_tensor parents = {0};
    for (const grouping *outer = b->groupings; outer != inner && !kiln_failed();
         outer = outer->next) {
        if (!kiln_given(outer->intercepts) || outer->column->seen == inner->column->seen) continue;
        kiln_tensor found = kiln_parent_levels(b->run, inner->column, outer->column);
        if (kiln_given(found)) finest = outer, parents = found;
    }
    kiln_tensor sum = finest ? kiln_take(finest->intercepts, parents, 0) : (kiln_tensor){0};
    bool long_and_coarsest = inner == b->groupings && inner->column->seen > MOST_JOINT_LEVELS;
    if (!kiln_given(b->intercept) || !(finest || long_and_coarsest)) return sum;
    sum = finest ? kiln_add(sum, b->intercept) : b->intercept;
    b->intercept = (kiln_tensor){0};
    return sum;
}

/* Each effect is normal given the earlier ones. So correlated effects are vectors over the levels,
 * as independent ones are, and can be non-centred or drawn for an unseen level in the same way. */
static void add_effects(builder *b, grouping *g, const effect *effects, int count) {
    const char *group = g->column->name;
    bool correlated = kiln_syntax_is(g->bar, "|") && count > 1;
    kiln_tensor codes = kiln_codes(group), noise[MOST_VARYING_COLUMNS];
    int64_t levels = kiln_levels(group);
    bool centred = is_centred(b, group, codes, levels);
    kiln_tensor lower =
        correlated ? sample_correlations(b, group, effects, count) : (kiln_tensor){0};
    for (int i = 0; i < count && !kiln_failed(); i++) {
        kiln_tensor mean = kiln_scalar(0), sd = effects[i].sd, value = {0};
        if (correlated && i > 0) {
            kiln_tensor row = kiln_mul(sd, kiln_at(lower, i));
            for (int j = 0; j < i; j++) mean = kiln_add(mean, kiln_mul(kiln_at(row, j), noise[j]));
            sd = kiln_at(row, i);
        }
        const char *site = site_name(b, kiln_graph_format("r_%s", effects[i].name));
        /* The rows tell only the sum of nested intercepts. A guide that took them for independent
         * would shrink the outer ones to nothing, so that sum is what is sampled. */
        kiln_tensor outer = centred && effects[i].is_intercept ? outer_intercepts(b, g) : value;
        KILN_PLATE(group, levels) {
            if (kiln_given(outer)) {
                value = kiln_sample(site_name(b, kiln_graph_format("total_%s", group)),
                                    kiln_normal(outer, sd));
                value = kiln_deterministic(site, kiln_sub(value, outer));
                noise[i] = kiln_div(value, sd);
            } else if (centred) {
                value = kiln_sample(site, kiln_normal(mean, sd));
                noise[i] = kiln_div(kiln_sub(value, mean), sd);
            } else {
                noise[i] = kiln_sample(site_name(b, kiln_graph_format("z_%s", effects[i].name)),
                                       kiln_normal(0, 1));
                value = kiln_deterministic(site, kiln_add(mean, kiln_mul(sd, noise[i])));
            }
        }
        if (effects[i].is_intercept)
            g->intercepts = kiln_given(outer) ? kiln_add(outer, value) : value;
        b->sum = kiln_add(b->sum, kiln_mul(kiln_take(value, codes, 0), effects[i].column));
    }
}

static void add_grouping(builder *b, grouping *g) {
    const char *group = g->column->name;
    const kiln_model_matrix *matrix = g->matrix;
    effect effects[MOST_VARYING_COLUMNS];
    int count = 0;
    for (const kiln_term_block *block = matrix->blocks;
         block < matrix->blocks + matrix->block_count; block++)
        for (int64_t i = 0; i < block->count; i++, count++) {
            bool intercept = !kiln_given(block->cell) && !block->has_numbers;
            const char *label = intercept ? "intercept" : matrix->names.labels[count];
            const char *name = intercept ? group : kiln_graph_format("%s_%s", group, label);
            kiln_distribution prior =
                kiln_exponential(kiln_div(spread_of(b, block), b->options.scale));
            kiln_tensor sd =
                kiln_sample(site_name(b, kiln_graph_format("sd_%s", name)),
                            given_or(b->options.sd, prior), .constraint = kiln_positive());
            effects[count] = (effect){name, label, intercept, kiln_block_column(block, i), sd};
        }
    add_effects(b, g, effects, count);
    kiln_syntax_blame(g->bar->right);
}

/* The name of the column that the term's columns make together. */
static const char *group_of(const kiln_formula *groups, uint64_t term) {
    const char *name = NULL;
    for (; term; term &= term - 1) {
        const kiln_syntax *node = groups->variables[__builtin_ctzll(term)];
        const char *column = kiln_column_named_by(node);
        if (!column) return kiln_syntax_fail(node, "only a column can be a group"), NULL;
        name = name ? kiln_graph_format("%s:%s", name, column) : column;
    }
    return name;
}

static bool share_a_column(const kiln_model_matrix *a, const kiln_model_matrix *b) {
    for (int64_t i = 0; i < a->names.count; i++)
        for (int64_t j = 0; j < b->names.count; j++)
            if (strcmp(a->names.labels[i], b->names.labels[j]) == 0) return true;
    return false;
}

static void list_grouping(builder *b, grouping g, const char *group) {
    kiln_levels(group);
    g.column = kiln_tracer_find_coded(b->run->tracer, group);
    grouping *kept = g.column ? kiln_graph_alloc(sizeof *kept) : NULL, **place = &b->groupings;
    if (!kept) return;
    for (const grouping *old = b->groupings; old; old = old->next)
        if (old->column == g.column && share_a_column(old->matrix, g.matrix))
            kiln_syntax_fail(g.bar,
                             "an earlier term already lets one of these vary by '%s'; an "
                             "intercept is left out by 0 +",
                             group);
    while (*place && (*place)->column->seen <= g.column->seen) place = &(*place)->next;
    g.next = *place;
    *kept = g;
    *place = kept;
}

static void add_bar(builder *b, const kiln_syntax *bar) {
    const kiln_formula *terms = kiln_formula_of(bar->left), *groups = kiln_formula_of(bar->right);
    if (!terms || !groups) return;
    if (terms->bars | terms->offsets | groups->bars | groups->offsets)
        kiln_syntax_fail(bar, "varying effects hold only plain terms; put each in parentheses of "
                              "its own: (1 | a) + (1 | b)");
    if (!groups->term_count) kiln_syntax_fail(bar, "a column of groups must follow the bar");
    const kiln_model_matrix *matrix = kiln_model_matrix_of(b->run, terms, true);
    if (!matrix) return;
    if (matrix->names.count < 1 || matrix->names.count > MOST_VARYING_COLUMNS)
        kiln_syntax_fail(bar, "from 1 to %d columns can vary together", MOST_VARYING_COLUMNS);
    for (int i = 0; i < groups->term_count && !kiln_failed(); i++) {
        const char *group = group_of(groups, groups->terms[i]);
        if (group) list_grouping(b, (grouping){.bar = bar, .matrix = matrix}, group);
        kiln_syntax_blame(bar->right);
    }
}

/* ---- The calls ---- */

static kiln_tensor predictor(const char *call, const char *text,
                             const kiln_predictor_options *options, bool only_varying) {
    builder b = {.run = kiln_formula_run(call)};
    if (!b.run || !KILN_READ_KEYWORDS(call, b.options, options)) return (kiln_tensor){0};
    if (!kiln_given(b.options.location)) b.options.location = kiln_scalar(0);
    if (!kiln_given(b.options.scale)) b.options.scale = kiln_scalar(1);
    if (b.options.lkj == 0) b.options.lkj = 2;
    const kiln_syntax *tree = kiln_syntax_parse(text);
    const kiln_formula *formula = kiln_formula_of(tree);
    if (!formula) return (kiln_tensor){0};
    uint64_t others = formula->term_count ? formula->terms[0] : formula->offsets;
    if (only_varying && (others || !formula->bars))
        kiln_syntax_fail(others ? formula->variables[__builtin_ctzll(others)] : formula->tree,
                         "kiln_varying takes only varying effects, such as (1 | g); "
                         "kiln_predictor takes this too");
    if (kiln_syntax_is(tree, "~") && tree->left) site_name(&b, kiln_outcome_name(tree->left));
    b.sum = kiln_scalar(0);
    for (int v = 0; v < formula->variable_count && !kiln_failed(); v++) {
        const kiln_syntax *node = formula->variables[v];
        if (formula->bars >> v & 1) add_bar(&b, node);
        if (formula->offsets >> v & 1) b.sum = kiln_add(b.sum, kiln_expression_value(b.run, node));
    }
    if (!only_varying) add_coefficients(&b, formula);
    for (grouping *g = b.groupings; g && !kiln_failed(); g = g->next) add_grouping(&b, g);
    return kiln_for_all_rows(b.sum);
}

kiln_tensor kiln_predictor_with(const char *formula, const kiln_predictor_options *options) {
    return predictor("kiln_predictor", formula, options, false);
}

kiln_tensor kiln_varying_with(const char *formula, const kiln_predictor_options *options) {
    return predictor("kiln_varying", formula, options, true);
}
