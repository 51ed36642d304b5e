/* The rewrite of blocks.h, node by node. */
#include "tensor/graph/blocks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct image {
    bool needed;
    bool varies;                  /* from block to block, though the node is data */
    const kiln_node *same, *wide; /* in the node's kind, and for real data in float64 too */
} image;

typedef struct rewriting {
    const kiln_row_block *block;
    image *images;
    kiln_index_check **checks;
} rewriting;

static const kiln_block_axis *axis_of_size(const kiln_row_block *block, int64_t size) {
    for (int i = 0; i < block->axis_count; i++)
        if (block->axes[i].size == size) return &block->axes[i];
    return NULL;
}

static const kiln_node *exact(const rewriting *r, const kiln_node *node) {
    const image *own = &r->images[node->id];
    return own->wide ? own->wide : own->same;
}

/* ---- Indices ---- */

static const kiln_node *checked(const rewriting *r, const kiln_node *take) {
    const kiln_node *index = take->in[1];
    int64_t size = take->in[0]->shape.sizes[take->axis];
    index = exact(r, index->op == KILN_OP_CAST && index->value > 0 ? index->in[0] : index);
    if (index->kind <= KILN_INT && index->low >= 0 && index->high < (double)size)
        return kiln_node_of(kiln_cast(kiln_handle(index), KILN_INT));
    kiln_tensor t = kiln_handle(index), valid = kiln_is_index(t, size);
    kiln_tensor faults = kiln_where(valid, -INFINITY, kiln_cast(t, KILN_WIDE));
    kiln_index_check_add(r->checks, faults, take->name, size);
    return kiln_node_of(kiln_as_index(kiln_where(valid, t, 0), size));
}

/* As a minibatch's rows do, this makes lowering compute the operand at the indices alone. */
static const kiln_node *sparse(const kiln_node *take, const kiln_node *index) {
    int64_t size = take->in[0]->shape.sizes[take->axis];
    int plate = take->in[0]->labels[take->axis];
    if (plate < 0)
        plate =
            kiln_graph_plate(kiln_graph_format("auto.sparse %lld", (long long)size), size, size);
    return kiln_node_of(kiln_intern((kiln_node){.op = KILN_OP_LOCAL_ROW,
                                                .kind = KILN_INT,
                                                .shape = index->shape,
                                                .arity = 1,
                                                .in = {index},
                                                .plate = plate,
                                                .value = (double)size}));
}

static const kiln_node *index_for(const rewriting *r, const kiln_node *take) {
    const kiln_node *index = take->in[1];
    const kiln_block_axis *along = axis_of_size(r->block, take->in[0]->shape.sizes[take->axis]);
    if (index->is_constant && (along || kiln_node_concatenates(take))) return index;
    const image *own = &r->images[index->id];
    index = own->varies && index->is_steady ? checked(r, take) : own->same;
    return index && along && along->is_sparse ? sparse(take, index) : index;
}

/* An element's number is made of its positions and the axes' sizes, and of nothing else. */
static void readdress(const rewriting *r, kiln_node *draw, const kiln_node *element) {
    kiln_tensor from[2 * KILN_MAX_RANK], to[2 * KILN_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < draw->shape.rank; axis++) {
        const kiln_block_axis *along = axis_of_size(r->block, draw->shape.sizes[axis]);
        if (!along) continue;
        from[count] = kiln_arange(along->size);
        to[count++] = along->positions;
        from[count] = kiln_integer(along->size);
        to[count++] = along->length;
    }
    draw->in[0] = kiln_node_of(kiln_rewrite(kiln_handle(element), count, from, to));
    draw->in[1] = kiln_node_of(r->block->draw);
    draw->in[2] = kiln_node_of(kiln_integer(0));
}

/* ---- Nodes ---- */

static void *copy_of(const void *items, int64_t count, size_t size) {
    void *copy = kiln_graph_alloc((size_t)count * size);
    return copy && items ? memcpy(copy, items, (size_t)count * size) : copy;
}

/* The source's `count` elements, in the graph's memory. */
static kiln_source owned(kiln_source source, int64_t count, int64_t columns) {
    const kiln_sparse *matrix = kiln_sparse_of(source);
    if (source.columns) {
        kiln_source *list = copy_of(source.columns, columns, sizeof *list);
        for (int64_t i = 0; list && i < columns; i++) list[i] = owned(list[i], count / columns, 0);
        source.columns = list;
    } else if (matrix) {
        int64_t entries = matrix->starts[matrix->rows];
        kiln_sparse copy = {matrix->rows, matrix->columns,
                            copy_of(matrix->starts, matrix->rows + 1, sizeof *matrix->starts),
                            copy_of(matrix->indices, entries, sizeof *matrix->indices),
                            owned(matrix->entries, entries, 0)};
        source.values = copy_of(&copy, 1, sizeof copy);
    } else {
        source.values = copy_of(source.values, count, kiln_dtype_bytes(source.dtype));
    }
    return source;
}

static kiln_tensor replacement(const rewriting *r, const kiln_node *node) {
    const kiln_row_block *block = r->block;
    if (node->op == KILN_OP_ARRAY && block->input) return block->input(block->context, node);
    if (node->op == KILN_OP_SEED) return block->seed;
    const kiln_block_axis *along =
        node->op == KILN_OP_IOTA ? axis_of_size(block, node->shape.sizes[0]) : NULL;
    return along ? along->positions : KILN_INVALID;
}

static kiln_tensor widened(const rewriting *r, const kiln_node *node, kiln_node copy) {
    if (copy.kind == KILN_REAL) copy.kind = KILN_WIDE;
    for (int i = 0; i < node->arity; i++)
        if (node->in[i]->kind == KILN_REAL && copy.in[i]->kind == KILN_REAL)
            copy.in[i] = kiln_node_of(kiln_cast(kiln_handle(exact(r, node->in[i])), KILN_WIDE));
    return kiln_failed() ? KILN_INVALID : kiln_intern(copy);
}

/* Float32 holds a timestamp only to minutes, so what it is compared with joins it in float64. */
static bool takes_difference(kiln_op op) {
    return op == KILN_OP_ADD || op == KILN_OP_SUB || op == KILN_OP_EQ || op == KILN_OP_LT ||
           op == KILN_OP_LE;
}

static void find_image(const rewriting *r, const kiln_node *node) {
    image *own = &r->images[node->id];
    kiln_tensor found = replacement(r, node), wide = found;
    bool inputs = own->varies = kiln_valid(found);
    if (!inputs) {
        kiln_node copy = *node;
        for (int i = 0; i < node->arity; i++) {
            copy.in[i] = r->images[node->in[i]->id].same;
            inputs |= r->images[node->in[i]->id].varies;
        }
        if (node->op == KILN_OP_TAKE || node->op == KILN_OP_PICK) copy.in[1] = index_for(r, node);
        if (node->op == KILN_OP_ARRAY && r->block->input)
            copy.source = owned(node->source, kiln_shape_count(node->shape), node->shape.sizes[1]);
        if (kiln_op_is_draw(node->op)) readdress(r, &copy, node->in[0]);
        if (kiln_failed()) return;
        own->varies = inputs && node->is_steady;
        bool widens = inputs && (node->is_data || takes_difference(node->op));
        bool has_twin = r->block->input && node->is_data && node->op != KILN_OP_STACK &&
                        node->op != KILN_OP_HISTORY && node->op != KILN_OP_RECUR;
        if (has_twin || (widens && !node->is_data)) wide = widened(r, node, copy);
        found = widens && kiln_valid(wide) ? wide : kiln_intern(copy);
    }
    own->same = kiln_node_of(kiln_cast(found, node->kind));
    if (node->is_data && node->kind == KILN_REAL && kiln_valid(wide))
        own->wide = kiln_node_of(wide);
}

kiln_status kiln_row_block_rewrite(const kiln_row_block *block, int count, kiln_tensor *tensors,
                                   kiln_index_check **checks) {
    if (kiln_failed()) return KILN_FAILED;
    const kiln_graph *graph = kiln_graph_current();
    uint32_t nodes = graph->node_count;
    rewriting r = {block, calloc(nodes, sizeof *r.images), checks};
    if (!r.images) return kiln_fail_memory();
    for (int i = 0; i < count; i++) r.images[tensors[i].id].needed = true;
    for (uint32_t id = nodes; id-- > 0;)
        for (int i = 0; r.images[id].needed && i < graph->nodes[id]->arity; i++)
            r.images[graph->nodes[id]->in[i]->id].needed = true;
    for (uint32_t id = 0; id < nodes && !kiln_failed(); id++)
        if (r.images[id].needed) find_image(&r, graph->nodes[id]);
    for (int i = 0; i < count && !kiln_failed(); i++)
        tensors[i] = kiln_handle(r.images[tensors[i].id].same);
    free(r.images);
    return kiln_status_now();
}
