/* The graph itself: its lifetime, handles, and the interning of nodes. */
#include "tensor/graph/node.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Lowering recurses once for each op of a chain, and a usual stack holds about this many. */
enum { MAX_DEPTH = 6000 };

static _Thread_local kiln_graph *current;

kiln_graph *kiln_graph_create(void) {
    static atomic_uint generations;
    kiln_graph *graph = calloc(1, sizeof *graph);
    if (!graph) return kiln_fail_memory(), NULL;
    while (!graph->generation) graph->generation = atomic_fetch_add(&generations, 1) + 1;
    return graph;
}

void kiln_graph_destroy(kiln_graph *graph) {
    if (!graph) return;
    if (current == graph) current = NULL;
    kiln_arena_free(&graph->arena);
    free(graph);
}

kiln_graph *kiln_graph_enter(kiln_graph *graph) {
    kiln_graph *previous = current;
    current = graph;
    return previous;
}

kiln_graph *kiln_graph_current(void) { return current; }

static bool tracing(void) {
    if (!current) kiln_fail("tensors exist only while a model or guide is being traced");
    return current != NULL;
}

void *kiln_graph_alloc(size_t bytes) {
    return tracing() ? kiln_arena_alloc(&current->arena, bytes) : NULL;
}

void *kiln_graph_grow(void *items, int count, size_t item_bytes) {
    return tracing() ? kiln_arena_grow(&current->arena, items, (size_t)count, item_bytes) : NULL;
}

const char *kiln_graph_string(const char *string) {
    return tracing() ? kiln_arena_format(&current->arena, "%s", string) : NULL;
}

const char *kiln_graph_format(const char *format, ...) {
    KILN_SCOPED_TEXT text = {0};
    KILN_PASS_FORMAT(kiln_text_vadd, &text);
    const char *kept = kiln_graph_string(kiln_text_string(&text));
    return kept ? kept : "";
}

static bool belongs(const kiln_graph *graph, kiln_tensor t) {
    return graph && t.generation == graph->generation && t.id < graph->node_count;
}

bool kiln_valid(kiln_tensor t) { return belongs(current, t); }

const kiln_node *kiln_node_in(const kiln_graph *graph, kiln_tensor t) {
    if (belongs(graph, t)) return graph->nodes[t.id];
    if (t.generation)
        kiln_fail("a tensor was kept from another trace or thread; build it inside the model");
    else
        kiln_fail("a tensor was used before it was given a value");
    return NULL;
}

const kiln_node *kiln_node_of(kiln_tensor t) {
    return !kiln_failed() && tracing() ? kiln_node_in(current, t) : NULL;
}

kiln_tensor kiln_handle(const kiln_node *node) {
    return (kiln_tensor){node->id, current->generation};
}

static uint64_t hash_node(const kiln_node *node) {
    if (node->op == KILN_OP_VARIABLE) return kiln_hash_string(node->op, node->name);
    int fields[] = {node->op, node->kind, node->axis, node->mean, node->all};
    uint64_t hash = kiln_hash_bytes(0, fields, sizeof fields);
    hash = kiln_hash_bytes(hash, node->shape.sizes, (size_t)node->shape.rank * sizeof(int64_t));
    hash = kiln_hash_bytes(hash, node->map, sizeof node->map);
    hash = kiln_hash_bytes(hash, &node->value, sizeof node->value);
    if (node->op == KILN_OP_LABEL || node->op == KILN_OP_SIZE || node->op == KILN_OP_LOCAL_ROW ||
        node->op == KILN_OP_TIME || node->op == KILN_OP_STACK)
        hash = kiln_hash_string(hash, current->plates[node->plate].name);
    if (node->name) hash = kiln_hash_string(hash, node->name);
    for (int i = 0; i < node->arity; i++) hash = kiln_hash_word(hash, node->in[i]->hash);
    return hash;
}

static bool same_source(const kiln_node *a, const kiln_node *b) {
    if (!a->source.columns || !b->source.columns)
        return a->source.values == b->source.values && a->source.columns == b->source.columns;
    for (int64_t i = 0; i < a->shape.sizes[a->shape.rank - 1]; i++)
        if (a->source.columns[i].values != b->source.columns[i].values) return false;
    return true;
}

/* The table has already matched the hashes, which cover every other field. */
static bool same_node(const void *item, const void *wanted) {
    const kiln_node *a = item, *b = wanted;
    if (a->op != b->op || a->arity != b->arity) return false;
    for (int i = 0; i < a->arity; i++)
        if (a->in[i] != b->in[i]) return false;
    return a->op != KILN_OP_ARRAY || same_source(a, b);
}

static void derive(kiln_node *node) {
    node->contents = 0;
    bool changes = node->op == KILN_OP_VARIABLE || node->op == KILN_OP_STEP ||
                   node->op == KILN_OP_CHOICE || kiln_op_is_draw(node->op);
    node->is_steady = !changes;
    node->is_constant = !changes && node->op != KILN_OP_ARRAY && !node->open.count;
    node->selects_nan = node->op == KILN_OP_WHERE && node->in[2]->op == KILN_OP_CONSTANT &&
                        isnan(node->in[2]->value);
    node->depth = node->initial ? node->initial->depth : 0;
    node->particle_depth = 0;
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) node->labels[axis] = KILN_NO_PLATE;
    for (int i = 0; i < node->arity; i++) {
        const kiln_node *in = node->in[i];
        node->is_steady &= in->is_steady;
        node->is_constant &= in->is_constant;
        node->selects_nan |= in->selects_nan;
        if (in->depth >= node->depth) node->depth = in->depth + 1;
        if (in->particle_depth > node->particle_depth) node->particle_depth = in->particle_depth;
        for (int axis = 0; axis < in->shape.rank; axis++) {
            int own = kiln_node_axis_from(node, i, axis);
            if (own >= 0 && node->labels[own] == KILN_NO_PLATE)
                node->labels[own] = in->labels[axis];
        }
    }
    node->is_data = node->is_steady && !node->open.count;
    if (node->op == KILN_OP_LABEL) node->labels[node->axis] = node->plate;
    if (node->op == KILN_OP_PARTICLES)
        node->labels[0] = KILN_PARTICLE_LABEL - node->particle_depth++;
    if (node->initial && node->initial->op == KILN_OP_PARTICLES)
        node->labels[0] = node->initial->labels[0];
    kiln_node_find_bounds(node);
}

kiln_tensor kiln_intern(kiln_node node) {
    if (kiln_failed() || !tracing()) return KILN_INVALID;
    if (!kiln_shape_check(kiln_ops[node.op].name, node.shape)) return KILN_INVALID;
    node.hash = hash_node(&node);
    const kiln_node *twin = kiln_table_find(&current->interned, node.hash, same_node, &node);
    if (twin) return kiln_handle(twin);
    if (!kiln_node_find_open(&node)) return KILN_INVALID;
    derive(&node);
    if (node.depth > MAX_DEPTH)
        return kiln_fail_tensor(
            "the model chains more than %d operations; write the loop with KILN_SCAN, or "
            "as operations on whole tensors",
            MAX_DEPTH);
    node.id = current->node_count;
    kiln_node *kept = KILN_NEW(&current->arena, kiln_node, 1);
    const kiln_node **nodes =
        kiln_arena_grow(&current->arena, current->nodes, node.id, sizeof(kiln_node *));
    if (!kept || !nodes) return KILN_INVALID;
    *kept = node;
    current->nodes = nodes;
    if (!kiln_table_add(&current->interned, &current->arena, node.hash, kept)) return KILN_INVALID;
    nodes[current->node_count++] = kept;
    return kiln_handle(kept);
}

/* ---- Looking at a tensor. These still answer after an error, for the sake of its message. ---- */

static const kiln_node *peek(kiln_tensor t) {
    static const kiln_node nothing = {.kind = KILN_REAL, .low = -INFINITY, .high = INFINITY};
    return kiln_valid(t) ? current->nodes[t.id] : &nothing;
}

kiln_shape kiln_shape_of(kiln_tensor t) { return peek(t)->shape; }
kiln_kind kiln_kind_of(kiln_tensor t) { return peek(t)->kind; }
bool kiln_is_data(kiln_tensor t) { return peek(t)->is_data; }

uint64_t kiln_tensor_hash(kiln_tensor t) {
    const kiln_node *node = peek(t);
    return node->initial ? kiln_hash_word(node->hash, node->initial->hash) : node->hash;
}

void kiln_bounds(kiln_tensor t, double *low, double *high) {
    *low = peek(t)->low;
    *high = peek(t)->high;
}

int(kiln_rank)(kiln_tensor t) { return kiln_node_of(t) ? peek(t)->shape.rank : 0; }

int64_t(kiln_size)(kiln_tensor t, int axis) {
    const kiln_node *node = kiln_node_of(t);
    if (!node) return 0;
    axis = kiln_axis_within("kiln_size", axis, node->shape.rank, node->shape);
    return axis < 0 ? 0 : node->shape.sizes[axis];
}

kiln_tensor kiln_rewrite(kiln_tensor t, int count, const kiln_tensor *from, const kiln_tensor *to) {
    const kiln_node *root = kiln_node_of(t);
    if (!root) return KILN_INVALID;
    struct {
        const kiln_node *image;
        bool needed;
    } *at = calloc(root->id + 1, sizeof *at);
    if (!at) return kiln_fail_memory(), KILN_INVALID;
    for (int i = 0; i < count; i++) {
        const kiln_node *old = kiln_node_of(from[i]);
        if (old && old->id <= root->id)
            at[old->id].image = kiln_node_of(kiln_cast(to[i], old->kind));
    }
    at[root->id].needed = true;
    for (uint32_t id = root->id + 1; id-- > 0;)
        for (int i = 0; at[id].needed && !at[id].image && i < current->nodes[id]->arity; i++)
            at[current->nodes[id]->in[i]->id].needed = true;
    for (uint32_t id = 0; id <= root->id && !kiln_failed(); id++) {
        if (!at[id].needed || at[id].image) continue;
        kiln_node copy = *current->nodes[id];
        for (int i = kiln_op_is_draw(copy.op) ? KILN_DRAW_ADDRESS : 0; i < copy.arity; i++)
            copy.in[i] = at[copy.in[i]->id].image;
        at[id].image = kiln_node_of(kiln_intern(copy));
    }
    kiln_tensor result = kiln_failed() ? KILN_INVALID : kiln_handle(at[root->id].image);
    free(at);
    return result;
}

void kiln_find_uses(kiln_tensor t, int count, const kiln_tensor *parts, bool *used) {
    const kiln_node *root = kiln_node_of(t);
    if (!root) return;
    KILN_SCOPED bool *reached = kiln_calloc(root->id + 1, sizeof *reached);
    if (!reached) return;
    reached[root->id] = true;
    for (uint32_t id = root->id + 1; id-- > 0;)
        for (int i = 0; reached[id] && i < current->nodes[id]->arity; i++)
            reached[current->nodes[id]->in[i]->id] = true;
    for (int i = 0; i < count; i++) {
        const kiln_node *part = kiln_node_of(parts[i]);
        used[i] |= part && part->id <= root->id && reached[part->id];
    }
}
