/* Lowering a program's spec: its outputs, updates and the initial values of its variables. */
#include "tensor/terms/step.h"

#include "tensor/terms/accuracy.h"
#include "tensor/terms/local_rewrite.h"
#include "tensor/terms/lower.h"

kiln_status kiln_step_guard(kiln_step_graph *step, void (*work)(void *), void *context) {
    jmp_buf escape;
    if (setjmp(escape)) {
        step->terms.arena.escape = NULL;
        return KILN_FAILED;
    }
    step->terms.arena.escape = &escape;
    work(context);
    step->terms.arena.escape = NULL;
    return KILN_OK;
}

void kiln_step_rewrite(kiln_step_graph *step, kiln_rule *rule, void *context) {
    kiln_terms_rewrite(&step->terms, step->roots.items, step->roots.count, rule, context);
}

kiln_term_list kiln_step_terms(kiln_step_graph *step) {
    return kiln_terms_reachable(&step->terms, step->roots.items, step->roots.count);
}

const kiln_slot *kiln_step_slot(const kiln_step_graph *step, const kiln_node *variable) {
    int place = variable->id < step->node_count ? step->slot_of[variable->id] : 0;
    return place ? &step->slots[place - 1] : NULL;
}

const kiln_step_output *kiln_step_output_of(const kiln_step_graph *step, const kiln_node *node) {
    int place = node->id < step->node_count ? step->output_of[node->id] : 0;
    return place ? &step->outputs[place - 1] : NULL;
}

static const kiln_node *node_of(kiln_step_graph *step, kiln_tensor t) {
    const kiln_node *node = kiln_node_in(step->terms.graph, t);
    if (!node) kiln_arena_escape(&step->terms.arena);
    if (node->open.count) kiln_refuse_open(&step->terms, node->open.plates[0]);
    return node;
}

static const kiln_node *variable_of(kiln_step_graph *step, const kiln_update *update) {
    const kiln_node *node = node_of(step, update->variable);
    while (node->op == KILN_OP_LABEL) node = node->in[0];
    if (node->op == KILN_OP_VARIABLE) return node;
    kiln_fail("only a variable can be updated");
    kiln_arena_escape(&step->terms.arena);
}

/* Each root is a copy with a tag of its own, and so gets storage of its own. */
static int add_root(kiln_step_graph *step, kiln_term *x, kiln_axes axes) {
    int root = step->roots.count;
    if (x->op != KILN_OP_PUT && x->op != KILN_OP_NEXT)
        x = kiln_term_spread(&step->terms, KILN_OP_COPY, x, axes, root + 1);
    kiln_term_list_add(&step->terms, &step->roots, x);
    return root;
}

static kiln_slot *slot_for(kiln_step_graph *step, kiln_term *variable) {
    int *place = &step->slot_of[variable->node->id];
    if (!*place) {
        kiln_slot slot = {variable, KILN_NO_ROOT, KILN_NO_ROOT};
        KILN_PUSH(&step->terms.arena, step->slots, step->slot_count, slot);
        *place = step->slot_count;
    }
    return &step->slots[*place - 1];
}

static void check_update_shape(kiln_step_graph *step, const kiln_update *update) {
    const kiln_node *variable = variable_of(step, update), *value = node_of(step, update->value);
    kiln_shape shape = variable->shape;
    if (update->rows_only)
        shape.sizes[update->axis < 0 ? update->axis + shape.rank : update->axis] =
            step->terms.graph->plates[update->plate].batch;
    if (kiln_shape_equal(shape, value->shape)) return;
    kiln_fail("\"%s\" is updated with shape %s in place of %s", variable->name,
              kiln_shape_format(value->shape).chars, kiln_shape_format(shape).chars);
    kiln_arena_escape(&step->terms.arena);
}

/* New values are staged, since the put runs after the step's last read. `value` has the axes
 * `over`. A `row`, if there is one, is staged too, and indexes the variable's axis `whole`. */
static kiln_term *put_into(kiln_terms *terms, kiln_term *variable, kiln_term *value, kiln_axes over,
                           int whole, kiln_term *row) {
    value = kiln_term_cast(terms, value, variable->type);
    value = kiln_term_spread(terms, KILN_OP_COPY, value, over, 0);
    if (row) row = kiln_term_spread(terms, KILN_OP_COPY, row, row->axes, 0);
    return kiln_term_put(terms, variable, value, whole, row);
}

static kiln_term *lower_rows(kiln_step_graph *step, kiln_lowering *lowering,
                             const kiln_update *update, kiln_term *variable, kiln_tensor rows) {
    kiln_terms *terms = &step->terms;
    kiln_dims dims = variable->dims;
    int dim = update->axis < 0 ? update->axis + dims.rank : update->axis, whole = dims.axes[dim];
    dims.axes[dim] = kiln_axis_choose(terms, update->plate,
                                      terms->graph->plates[update->plate].batch, (kiln_axes){0});
    kiln_term *row = kiln_lower(lowering, node_of(step, rows), (kiln_dims){1, {dims.axes[dim]}});
    kiln_term *value = kiln_lower(lowering, node_of(step, update->value), dims);
    return put_into(terms, variable, value, kiln_axes_of_dims(terms, dims), whole, row);
}

/* A put that would write what is there already is skipped; see schedule/conditions.c. */
static kiln_term *lower_conditional(kiln_step_graph *step, kiln_lowering *lowering,
                                    const kiln_update *update, kiln_term *variable) {
    kiln_terms *terms = &step->terms;
    kiln_term *when = kiln_lower(lowering, node_of(step, update->when), (kiln_dims){0});
    kiln_term *value = kiln_lower(lowering, node_of(step, update->value), variable->dims);
    value = KILN_APPLY(terms, KILN_OP_WHERE, when, kiln_term_cast(terms, value, variable->type),
                       variable);
    return put_into(terms, variable, value, variable->axes, KILN_NO_AXIS, NULL);
}

static bool is_partial(const kiln_graph *graph, const kiln_update *update) {
    return update->rows_only &&
           graph->plates[update->plate].batch != graph->plates[update->plate].size;
}

static void lower_update(kiln_step_graph *step, kiln_lowering *lowering, const kiln_update *update,
                         kiln_tensor rows) {
    kiln_terms *terms = &step->terms;
    const kiln_node *node = variable_of(step, update);
    kiln_term *variable = kiln_lower(lowering, node, kiln_own_dims(lowering, node)), *next;
    if (is_partial(terms->graph, update)) {
        next = lower_rows(step, lowering, update, variable, rows);
    } else if (update->when.generation) {
        next = lower_conditional(step, lowering, update, variable);
    } else {
        next = kiln_lower(lowering, node_of(step, update->value), variable->dims);
        next = kiln_term_spread(terms, KILN_OP_NEXT, kiln_term_cast(terms, next, variable->type),
                                variable->axes, step->roots.count + 1);
    }
    int root = add_root(step, next, variable->axes);
    slot_for(step, variable)->next = root;
}

/* At the start, the step is 0 and each variable is its own initial value. */
static kiln_term *initial_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *lowering) {
    (void)in;
    if (old->op == KILN_OP_STEP) return kiln_term_constant(terms, 0, old->type);
    if (old->op != KILN_OP_VARIABLE) return NULL;
    if (old->node->initial->open.count) kiln_refuse_open(terms, old->node->initial->open.plates[0]);
    kiln_term *initial = kiln_lower(lowering, old->node->initial, old->dims);
    return kiln_term_rewrite(terms, initial, initial_rule, lowering);
}

/* Once every gradient is taken, what steered them goes. */
static kiln_term *strip_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)context;
    if (old->op == KILN_OP_PARTICLE) return kiln_term_constant(terms, 0, old->type);
    return old->op == KILN_OP_HOLD || old->op == KILN_OP_DETACH ? in[0] : NULL;
}

/* What labels must agree on besides the spec's own tensors: a variable has the axes of its
 * update. Both are built in the graph, which is why this runs with the graph entered. */
static kiln_labels label_spec(kiln_step_graph *step, const kiln_program_spec *spec,
                              kiln_tensor *rows) {
    kiln_terms *terms = &step->terms;
    kiln_tensor *tensors =
        KILN_NEW(&terms->arena, kiln_tensor, spec->output_count + spec->update_count + 3);
    int count = 0;
    for (int i = 0; i < spec->update_count; i++) check_update_shape(step, &spec->updates[i]);
    kiln_graph *previous = kiln_graph_enter(spec->graph);
    for (int i = 0; i < spec->update_count; i++) {
        const kiln_update *update = &spec->updates[i];
        kiln_tensor old = update->variable;
        if (update->rows_only) {
            rows[i] = kiln_plate_rows(update->plate);
            old = kiln_take(kiln_label(old, update->axis, update->plate), rows[i], update->axis);
        }
        tensors[count++] = kiln_add(old, update->value);
    }
    kiln_graph_enter(previous);
    for (int i = 0; i < spec->output_count; i++) tensors[count++] = spec->outputs[i];
    if (spec->loss.generation) tensors[count++] = spec->loss;
    if (spec->check.generation) tensors[count++] = spec->check;
    if (spec->labelled.generation) tensors[count++] = spec->labelled;
    const kiln_node **nodes = KILN_NEW(&terms->arena, const kiln_node *, count);
    for (int i = 0; i < count; i++) nodes[i] = node_of(step, tensors[i]);
    return kiln_spread_labels(terms, nodes, count);
}

static kiln_term *lower_scalar(kiln_step_graph *step, kiln_lowering *lowering, kiln_tensor t) {
    if (!t.generation) return kiln_term_constant(&step->terms, 0, KILN_TYPE_F64);
    const kiln_node *node = node_of(step, t);
    if (kiln_shape_count(node->shape) != 1) {
        kiln_fail("a loss or check has shape %s, not one element",
                  kiln_shape_format(node->shape).chars);
        kiln_arena_escape(&step->terms.arena);
    }
    return kiln_term_cast(&step->terms, kiln_lower(lowering, node, kiln_own_dims(lowering, node)),
                          KILN_TYPE_F64);
}

void kiln_step_lower(kiln_step_graph *step, const kiln_program_spec *spec, kiln_type real) {
    kiln_terms *terms = &step->terms;
    terms->graph = spec->graph;
    terms->real = real;
    kiln_tensor *rows = KILN_NEW(&terms->arena, kiln_tensor, spec->update_count);
    kiln_lowering lowering = {.terms = terms, .labels = label_spec(step, spec, rows)};
    lowering.products = KILN_NEW(&terms->arena, const struct kiln_place *, spec->graph->node_count);
    step->node_count = (size_t)spec->graph->node_count;
    step->slot_of = KILN_NEW(&terms->arena, int, step->node_count);
    step->output_of = KILN_NEW(&terms->arena, int, step->node_count);

    kiln_term *loss = lower_scalar(step, &lowering, spec->loss);
    kiln_term *check =
        KILN_APPLY(terms, KILN_OP_ADD, loss, lower_scalar(step, &lowering, spec->check));
    step->loss = add_root(step, loss, loss->axes);
    step->check = add_root(step, check, check->axes);
    step->outputs = KILN_NEW(&terms->arena, kiln_step_output, spec->output_count);
    for (int i = 0; i < spec->output_count; i++) {
        kiln_step_output *output = &step->outputs[step->output_count++];
        output->node = node_of(step, spec->outputs[i]);
        step->output_of[output->node->id] = step->output_count;
        output->dims = kiln_own_dims(&lowering, output->node);
        output->root =
            add_root(step, kiln_lower(&lowering, output->node, output->dims), (kiln_axes){0});
    }
    for (int i = 0; i < spec->update_count; i++)
        lower_update(step, &lowering, &spec->updates[i], rows[i]);

    kiln_term_list used = kiln_step_terms(step);
    for (int i = 0; i < used.count; i++)
        if (used.items[i]->op == KILN_OP_VARIABLE) slot_for(step, used.items[i]);
    for (int i = 0; i < step->slot_count; i++) {
        kiln_term *variable = step->slots[i].variable;
        step->slots[i].initial =
            add_root(step, initial_rule(terms, variable, NULL, &lowering), variable->axes);
    }
    kiln_step_rewrite(step, strip_rule, NULL);
    kiln_step_keep_offsets(step);
}
