/* From the trace of a block to a program for each worker, whose variables are the block's rows. */
#include "inference/predict/prepared/predictive.h"

#include "ppl/core/index_faults.h"
#include "tensor/graph/blocks.h"
#include "tensor/graph/node.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct compiling {
    kiln_block_program *block;
    kiln_predictive *predictive;
    const kiln_block_trace *trace;
    int input_count;
    int64_t largest; /* input or output */
} compiling;

static kiln_tensor variable(const char *name, kiln_shape shape) {
    return kiln_variable(kiln_graph_format("auto.block.%s", name),
                         kiln_expand(kiln_cast(kiln_scalar(0), KILN_WIDE), shape));
}

/* ---- Which column an array holds ---- */

static int set_named(const kiln_predictive *predictive, const char *name) {
    int at = 0;
    while (at < predictive->set_count && strcmp(predictive->sets[at].name, name) != 0) at++;
    return at;
}

static kiln_row_column numbers_at(const kiln_data *table, const void *values) {
    for (int64_t i = 0; i < kiln_data_count(table) && !kiln_failed(); i++) {
        const kiln_data_array *array = kiln_data_at(table, i);
        kiln_source numbers;
        if (kiln_data_numbers(array, &numbers) == KILN_OK && numbers.values == values)
            return (kiln_row_column){kiln_data_name(array), .use = KILN_AS_NUMBERS};
        if (kiln_last_error_kind() != KILN_ERROR_MEMORY) kiln_error_clear(); /* it holds labels */
    }
    return (kiln_row_column){0};
}

static kiln_row_column integers_in(const compiling *c, const kiln_node *leaf) {
    const kiln_tracer *tracer = c->trace->run.tracer;
    for (const kiln_column_read *read = tracer->reads; read; read = read->next)
        if (read->use == KILN_AS_INDEX && kiln_same(read->tensor, kiln_handle(leaf)) &&
            kiln_stand_in_array(c->trace->table, read->name))
            return (kiln_row_column){read->name, KILN_AS_INDEX, .base = read->base,
                                     .size = read->size};
    for (const kiln_coded_column *own = tracer->coded; own; own = own->next)
        for (const kiln_coded_column *host = tracer->coded; host; host = host->next)
            if (kiln_stand_in_array(c->trace->table, own->name) &&
                strcmp(leaf->name, kiln_graph_format("%s (%s)", own->name,
                                                     own == host ? "codes" : host->name)) == 0)
                return (kiln_row_column){own->name, KILN_AS_CODES,
                                         .own = set_named(c->predictive, own->name),
                                         .among = set_named(c->predictive, host->first->name)};
    return (kiln_row_column){0};
}

static const char *user_of(const kiln_answers *answers, const kiln_node *leaf) {
    bool used = false;
    int at = 0;
    while (!used && at < answers->count)
        kiln_find_uses(answers->values[at++], 1, (kiln_tensor[]){kiln_handle(leaf)}, &used);
    return answers->sites[at - 1]->name;
}

/* Returns its number. */
static int add_column(const compiling *c, kiln_row_column column, const kiln_node *leaf) {
    kiln_predictive *p = c->predictive;
    for (int i = 0; i < p->column_count; i++) {
        const kiln_row_column *other = &p->columns[i];
        if (other->use == column.use && other->base == column.base && other->size == column.size &&
            other->among == column.among && strcmp(other->name, column.name) == 0)
            return i;
    }
    column.shape = kiln_data_shape(kiln_stand_in_array(c->trace->table, column.name));
    column.shape.sizes[0] = 1;
    column.name = kiln_arena_format(&p->arena, "%s", column.name);
    column.user = kiln_arena_format(&p->arena, "%s", user_of(&c->trace->answers, leaf));
    kiln_row_column *grown =
        kiln_arena_grow(&p->arena, p->columns, (size_t)p->column_count, sizeof *grown);
    if (kiln_failed()) return 0;
    p->columns = grown;
    grown[p->column_count] = column;
    return p->column_count++;
}

static kiln_tensor input_for(void *context, const kiln_node *leaf) {
    compiling *c = context;
    int count = leaf->source.columns ? (int)leaf->shape.sizes[1] : 1;
    bool has_rows = kiln_axis_of_size(leaf->shape, c->block->rows) >= 0;
    if (!has_rows && leaf->shape.rank > 0) return KILN_INVALID;
    kiln_block_input *input = kiln_graph_alloc(sizeof *input + (size_t)count * sizeof(int));
    kiln_row_column column = {0};
    for (int i = 0; i < count && !kiln_failed(); i++) {
        kiln_source source = leaf->source.columns ? leaf->source.columns[i] : leaf->source;
        column = leaf->kind == KILN_INT ? integers_in(c, leaf)
                                        : numbers_at(c->trace->table, source.values);
        if (has_rows != (column.name != NULL))
            kiln_fail("site '%s' uses '%s', which changes with the rows but is no column of theirs",
                      user_of(&c->trace->answers, leaf), leaf->name);
        else if (has_rows)
            input->columns[input->count++] = add_column(c, column, leaf);
    }
    if (!has_rows || kiln_failed()) return KILN_INVALID;
    kiln_shape shape =
        leaf->source.columns ? (kiln_shape){2, {count, c->block->rows}} : leaf->shape;
    input->variable = variable(kiln_graph_format("input %d", c->input_count++), shape);
    input->next = c->block->inputs;
    c->block->inputs = input;
    c->largest = (int64_t)fmax((double)c->largest, (double)kiln_shape_count(leaf->shape));
    if (leaf->source.columns) return kiln_transpose(input->variable, 0, 1);
    if (column.use == KILN_AS_NUMBERS) return input->variable;
    if (column.use == KILN_AS_INDEX) return kiln_as_index(input->variable, KILN_MOST_POSITIONS);
    return kiln_as_index(input->variable, c->predictive->sets[column.among].known.count +
                                              c->block->spares[column.among].count);
}

/* ---- The outputs ---- */

static kiln_block_axis axis_of_rows(kiln_block_program *block) {
    block->first_row = variable("first row", (kiln_shape){0});
    block->row_count = variable("rows", (kiln_shape){0});
    return (kiln_block_axis){
        block->rows,
        kiln_add(kiln_arange(block->rows), kiln_as_index(block->first_row, KILN_MOST_POSITIONS)),
        kiln_as_index(block->row_count, KILN_MOST_POSITIONS + 1), false};
}

static kiln_block_axis axis_of_levels(const kiln_level_set *set, kiln_spare_levels *spares) {
    int64_t known = set->known.count;
    spares->codes =
        variable(kiln_graph_format("unseen %s", set->name), (kiln_shape){1, {spares->count}});
    spares->total = variable(kiln_graph_format("levels %s", set->name), (kiln_shape){0});
    return (kiln_block_axis){
        known + spares->count,
        kiln_concatenate(kiln_arange(known), kiln_as_index(spares->codes, KILN_MOST_POSITIONS), 0),
        kiln_as_index(spares->total, KILN_MOST_POSITIONS + 1), true};
}

/* The sites' values and the checks' faults, each for one draw. Returns how many. */
static int list_outputs(compiling *c) {
    kiln_block_program *block = c->block;
    const kiln_predictive *p = c->predictive;
    const kiln_answers *answers = &c->trace->answers;
    kiln_block_axis *axes = kiln_graph_alloc(((size_t)p->set_count + 1) * sizeof *axes);
    kiln_index_check *drawn =
                         kiln_site_index_checks(answers->count, answers->sites, answers->values),
                     *fed = NULL;
    int count = answers->count, axis_count = 0;
    for (const kiln_index_check *each = drawn; each; each = each->next) count++;
    size_t most = (size_t)count + block->graph->node_count;
    block->outputs = kiln_graph_alloc(most * sizeof *block->outputs);
    block->rules = (const char **)kiln_graph_alloc(most * sizeof *block->rules);
    if (kiln_failed()) return 0;
    axes[axis_count++] = axis_of_rows(block);
    for (int i = 0; i < p->set_count; i++)
        if (block->spares[i].count)
            axes[axis_count++] = axis_of_levels(&p->sets[i], &block->spares[i]);
    block->seed = variable("seed", (kiln_shape){0});
    memcpy(block->outputs, answers->values, (size_t)answers->count * sizeof *block->outputs);
    kiln_tensor *faults = block->outputs + answers->count;
    for (; drawn; drawn = drawn->next) {
        faults[block->check_count] = drawn->fault;
        block->rules[block->check_count++] = drawn->rule;
    }
    kiln_row_block generic = {
        axis_count,      axes,      kiln_as_index(block->seed, INT64_C(1) << 52),
        kiln_particle(), input_for, c};
    kiln_row_block_rewrite(&generic, count, block->outputs, &fed);
    for (; fed; fed = fed->next) {
        faults[block->check_count] = fed->fault;
        block->rules[block->check_count++] = fed->rule;
    }
    return answers->count + block->check_count;
}

static void create_programs(kiln_block_program *block, int outputs, int precision,
                            const kiln_placement *placement) {
    kiln_program_spec spec = {.graph = block->graph,
                              .outputs = block->outputs,
                              .output_count = outputs,
                              .precision = precision};
    for (int i = 0; i < placement->workers && !kiln_failed(); i++) {
        spec.device = kiln_placement_device(placement, i);
        bool is_first = i == 0 || i < placement->gpu_count;
        block->programs[i] =
            is_first ? kiln_program_create(&spec)
                     : kiln_program_clone(
                           block->programs[placement->gpu_count ? i % placement->gpu_count : 0]);
    }
}

int64_t kiln_compile_block(kiln_block_program *block, kiln_predictive *predictive,
                           kiln_block_trace *trace, const int64_t *spares,
                           const kiln_placement *placement) {
    *block = (kiln_block_program){
        .graph = trace->plan.graph,
        .rows = trace->posterior.rows,
        .spares = kiln_graph_alloc(((size_t)predictive->set_count + 1) * sizeof *block->spares),
        .programs = (kiln_program **)kiln_graph_alloc((size_t)placement->workers * sizeof(void *))};
    trace->plan.graph = NULL;
    if (kiln_failed()) return 0;
    for (int i = 0; spares && i < predictive->set_count; i++) block->spares[i].count = spares[i];
    compiling c = {block, predictive, trace, .largest = 1};
    int count = list_outputs(&c);
    if (!predictive->fitted_draws)
        predictive->fitted_draws = kiln_replay_copy_draws(&trace->run, predictive->draw_count);
    kiln_replay_on_draws(&trace->run, predictive->fitted_draws, predictive->draw_count, count,
                         block->outputs);
    for (int i = 0; i < count; i++)
        c.largest = (int64_t)fmax((double)c.largest,
                                  (double)kiln_shape_count(kiln_shape_of(block->outputs[i])));
    for (int i = 0; i < predictive->set_count; i++)
        if (block->spares[i].count > c.largest) c.largest = block->spares[i].count;
    create_programs(block, count, trace->posterior.options.precision, placement);
    return c.largest;
}

void kiln_block_program_free(kiln_block_program *block, int workers) {
    while (block->programs && workers-- > 0) kiln_program_destroy(block->programs[workers]);
    kiln_graph_destroy(block->graph);
}
