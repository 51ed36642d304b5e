/* Tracing a model on a block of rows, and making sure that a row's prediction depends neither on
 * the block's other rows and spare levels, nor on how many those are. */
#include "inference/predict/prepared/predictive.h"

#include "tensor/graph/node.h"

#include <stdlib.h>
#include <string.h>

bool kiln_block_has_size(const kiln_block_trace *trace, int64_t size) {
    const kiln_graph *graph = trace->plan.graph;
    for (uint32_t id = 0; id < graph->node_count; id++)
        if (kiln_axis_of_size(graph->nodes[id]->shape, size) >= 0) return true;
    return false;
}

int kiln_axis_of_size(kiln_shape shape, int64_t size) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.sizes[axis] == size) return axis;
    return -1;
}

/* ---- Tracing ---- */

/* Their labels are empty, as no others are, so they have no order on which a model could rely. */
static kiln_status add_spares(kiln_fitted_column *column, int64_t count) {
    const char **labels = (const char **)realloc(
        (void *)column->labels, (size_t)(column->levels + count + 1) * sizeof *labels);
    if (!labels) return kiln_fail_memory();
    column->labels = labels;
    while (count-- > 0) labels[column->levels++] = "";
    return KILN_OK;
}

static kiln_status meet_table(kiln_posterior *posterior, const kiln_predictive *predictive,
                              const int64_t *spares) {
    if (kiln_posterior_match(posterior) != KILN_OK) return KILN_FAILED;
    for (kiln_fitted_column *each = posterior->columns; each; each = each->next) {
        each->made_up = kiln_stand_in_array(posterior->options.data, each->name) != NULL;
        for (int i = 0; spares && each->use == KILN_AS_CODES && i < predictive->set_count; i++)
            if (strcmp(predictive->sets[i].name, each->name) == 0) add_spares(each, spares[i]);
    }
    return kiln_failed() ? KILN_FAILED : kiln_replay_survey(posterior);
}

static void keep_sites_of_rows(kiln_answers *answers, int64_t rows) {
    int kept = 0;
    for (int i = 0; i < answers->count; i++) {
        if (kiln_axis_of_size(kiln_shape_of(answers->values[i]), rows) < 0) continue;
        answers->sites[kept] = answers->sites[i];
        answers->values[kept++] = answers->values[i];
    }
    answers->count = kept;
    if (kept == 0) kiln_fail("no site has an axis as long as kiln_rows()");
}

/* ---- What a block must not depend on ---- */

static const char *site_of(const kiln_block_trace *trace, int user) {
    return user < 0 ? "kiln_item"
                    : kiln_graph_format("site '%s'", trace->answers.sites[user]->name);
}

static bool inherits_axis(const kiln_node *node, int64_t size) {
    for (int i = 0; i < node->arity && !kiln_node_concatenates(node); i++)
        if (kiln_axis_of_size(node->in[i]->shape, size) >= 0) return true;
    return false;
}

static const kiln_crossing *crossings_along(const kiln_block_trace *trace, int64_t size) {
    const kiln_graph *graph = trace->plan.graph;
    kiln_row_axis *sources = kiln_graph_alloc(graph->node_count * sizeof *sources);
    int count = 0;
    for (uint32_t id = 0; sources && id < graph->node_count; id++) {
        const kiln_node *node = graph->nodes[id];
        int axis = kiln_axis_of_size(node->shape, size);
        if (axis >= 0 && !inherits_axis(node, size))
            sources[count++] = (kiln_row_axis){kiln_handle(node), axis};
    }
    return kiln_find_crossings(sources, count,
                               (kiln_tensor_list){trace->answers.count, trace->answers.values});
}

/* Any level may be looked up by data, but only the fit's may be named, or summarised. */
static bool is_harmless(const kiln_crossing *crossing, int64_t known) {
    if (crossing->order == KILN_GATHERED || crossing->length == known) return true;
    const kiln_node *take = kiln_node_of(crossing->result);
    if (!take || take->op != KILN_OP_TAKE) return false;
    const kiln_node *index = take->in[1];
    if (!index->is_constant) return !index->open.count;
    return index->high < (double)known && kiln_shape_count(index->shape) <= known;
}

static void check_levels(const kiln_block_trace *trace, const kiln_level_set *set, int64_t size) {
    if (kiln_tracer_labels(trace->run.tracer, set->name).count == set->known.count)
        kiln_fail("its levels are those of kiln_order_levels");
    for (const kiln_crossing *each = crossings_along(trace, size); each; each = each->next)
        if (!is_harmless(each, set->known.count))
            kiln_fail("%s combines the levels, so each depends on which others there are",
                      site_of(trace, each->user));
}

/* A block numbers its unseen labels as it meets them, so their codes may only be compared for
 * equality, or index an axis that has the block's levels. */
static void check_codes(const kiln_block_trace *trace, const kiln_block_trace *probe) {
    const kiln_graph *graph = trace->plan.graph;
    KILN_SCOPED bool *has_codes = kiln_calloc(graph->node_count, sizeof *has_codes);
    if (!has_codes) return;
    for (const kiln_coded_column *each = trace->run.tracer->coded; each; each = each->next)
        if (kiln_given(each->array) && each->levels.count > each->seen)
            has_codes[each->array.id] = true;
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const kiln_node *node = graph->nodes[id];
        bool finds_level = (node->op == KILN_OP_TAKE || node->op == KILN_OP_PICK) &&
                           has_codes[node->in[1]->id] &&
                           !kiln_block_has_size(probe, node->in[0]->shape.sizes[node->axis]);
        for (int i = 0; i < (finds_level ? 1 : node->arity) && node->op != KILN_OP_EQ; i++)
            has_codes[id] |= has_codes[node->in[i]->id];
    }
    for (int i = 0; i < trace->answers.count; i++)
        if (has_codes[trace->answers.values[i].id])
            kiln_fail("%s uses the codes as numbers or positions, and that of an unseen label "
                      "depends on which others there are",
                      site_of(trace, i));
}

static bool is_spared_size(const kiln_predictive *predictive, const int64_t *spares, int64_t size) {
    for (int i = 0; spares && i < predictive->set_count; i++)
        if (predictive->sets[i].known.count + spares[i] == size) return true;
    return false;
}

/* A size that the probe lacks follows from the block's. */
static void check_sizes(const kiln_block_trace *trace, const kiln_predictive *predictive,
                        const int64_t *spares, const kiln_block_trace *probe) {
    int64_t rows = trace->posterior.rows;
    for (int i = 0; i < trace->answers.count; i++) {
        kiln_shape shape = kiln_shape_of(trace->answers.values[i]);
        for (int axis = 0; axis < shape.rank; axis++)
            if (axis != kiln_axis_of_size(shape, rows) &&
                !kiln_block_has_size(probe, shape.sizes[axis]))
                kiln_fail("the shape of %s changes with the levels, or with more than its rows",
                          site_of(trace, i));
    }
    const kiln_graph *graph = trace->plan.graph;
    for (uint32_t id = 0; id < graph->node_count; id++) {
        const kiln_node *node = graph->nodes[id];
        if (node->was_item && kiln_axis_of_size(node->shape, rows) >= 0)
            kiln_fail("kiln_put places values by the rows' data");
        for (int axis = 0; kiln_op_is_draw(node->op) && axis < node->shape.rank; axis++) {
            int64_t size = node->shape.sizes[axis];
            if (size != rows && !is_spared_size(predictive, spares, size) &&
                !kiln_block_has_size(probe, size))
                kiln_fail("the model draws along an axis that merges rows or levels with another");
        }
    }
    kiln_literal_change change;
    if (!kiln_failed() && kiln_literals_differ(probe->literals, trace->literals, false, &change))
        kiln_fail("%s uses a number that follows from how many rows or levels there are",
                  site_of(trace, change.user));
}

static void check_block(const kiln_block_trace *trace, const kiln_predictive *predictive,
                        const int64_t *spares, const kiln_block_trace *probe) {
    for (const kiln_declared_plate *each = trace->run.tracer->plates; each; each = each->next)
        if (each->is_scan && !kiln_block_has_size(probe, each->plate.size))
            kiln_fail("scan '%s' has a step for each row or level", each->plate.name);
    const kiln_crossing *crossing = crossings_along(trace, trace->posterior.rows);
    if (crossing) kiln_fail("%s combines several rows", site_of(trace, crossing->user));
    for (int i = 0; spares && i < predictive->set_count; i++)
        if (spares[i])
            check_levels(trace, &predictive->sets[i], predictive->sets[i].known.count + spares[i]);
    check_sizes(trace, predictive, spares, probe);
    check_codes(trace, probe);
}

kiln_status kiln_trace_block(kiln_block_trace *trace, const kiln_predictive *predictive,
                             const kiln_posterior *fit, int64_t rows, const int64_t *spares,
                             const kiln_block_trace *probe) {
    *trace = (kiln_block_trace){.posterior = {.question = fit->question,
                                              .options = fit->options,
                                              .name = fit->name,
                                              .draws = fit->draws,
                                              .training = fit->training,
                                              .rows = rows},
                                .table = kiln_stand_in_table(fit, rows),
                                .plan.graph = kiln_graph_create(),
                                .run.posterior = &trace->posterior};
    trace->posterior.options.data = trace->table;
    if (kiln_failed() || meet_table(&trace->posterior, predictive, spares) != KILN_OK)
        return KILN_FAILED;
    kiln_graph_enter(trace->plan.graph);
    if (kiln_replay_trace(&trace->run, &trace->plan) != KILN_OK) return KILN_FAILED;
    kiln_answers *answers = &trace->answers;
    *answers = kiln_replay_answers(&trace->run);
    if (!fit->options.sites && fit->question == KILN_PREDICT_SITES)
        keep_sites_of_rows(answers, rows);
    trace->literals = kiln_literals_of((kiln_tensor_list){answers->count, answers->values});
    if (probe && !kiln_failed()) check_block(trace, predictive, spares, probe);
    return kiln_status_now();
}

void kiln_block_trace_free(kiln_block_trace *trace) {
    kiln_graph_enter(NULL);
    kiln_graph_destroy(trace->plan.graph);
    kiln_posterior_close(&trace->posterior);
    kiln_data_destroy(trace->table);
}
