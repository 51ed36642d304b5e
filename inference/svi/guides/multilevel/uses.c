/* Following latents' levels through the graph's nodes, and differentiating what is affine. */
#include "inference/svi/guides/multilevel/uses.h"

#include "base/scoped.h"
#include "inference/results/results.h"
#include "tensor/graph/node.h"

/* ---- Components ---- */

int64_t kiln_component_count(kiln_by_level t) {
    int64_t levels = kiln_size(t.tensor, t.axis);
    return levels ? kiln_shape_count(kiln_shape_of(t.tensor)) / levels : 0;
}

static kiln_tensor levels_first(kiln_tensor t, int axis) {
    return axis ? kiln_transpose(t, 0, axis) : t;
}

kiln_tensor kiln_component(kiln_by_level t, int index) {
    kiln_tensor flat =
        kiln_reshape(levels_first(t.tensor, t.axis), kiln_size(t.tensor, t.axis), -1);
    return kiln_take(flat, index, 1);
}

kiln_tensor kiln_from_components(kiln_by_level like, const kiln_tensor *components) {
    kiln_shape shape = kiln_shape_of(levels_first(like.tensor, like.axis));
    int count = (int)kiln_component_count(like);
    kiln_tensor flat =
        kiln_expand(kiln_stack_of(count, components, -1), (kiln_shape){2, {shape.sizes[0], count}});
    return levels_first(kiln_reshape_of(flat, shape.rank, shape.sizes), like.axis);
}

/* ---- From the latents forwards ---- */

typedef struct kiln_use {
    bool depends; /* on the latents */
    bool varies;  /* with them or the others */
    bool affine;  /* and not gathered */
    bool gathered, visited;
    bool has_key; /* it is the first gather of the levels */
    int axis; /* along which the levels, or the rows that gathered them, run; -1 once they mix */
} use;

static bool is_linear_in(const kiln_node *node, int operand, const use *of) {
    switch (node->op) {
    case KILN_OP_ADD:
    case KILN_OP_SUB:
    case KILN_OP_NEG:
    case KILN_OP_VIEW:
    case KILN_OP_LABEL:
    case KILN_OP_RESHAPE:
    case KILN_OP_SUM: return true;
    case KILN_OP_CAST: return node->kind >= KILN_REAL;
    case KILN_OP_MUL: return !of[node->in[!operand]->id].varies;
    case KILN_OP_DIV:
    case KILN_OP_TAKE: return operand == 0 && !of[node->in[1]->id].varies;
    case KILN_OP_SOLVE:
    case KILN_OP_WHERE: return operand > 0 && !of[node->in[0]->id].varies;
    default: return false;
    }
}

static bool is_shared(const kiln_node *node, int operand, int axis) {
    const kiln_node *in = node->in[operand];
    for (int own = 0; own < in->shape.rank; own++)
        if (kiln_node_axis_from(node, operand, own) == axis) return false;
    return !in->is_data;
}

static void follow(kiln_uses *uses, const kiln_node *node, int operand) {
    use *own = &uses->of[node->id], in = uses->of[node->in[operand]->id];
    own->varies |= in.varies;
    if (!in.depends) return;
    int axis = in.axis < 0 ? -1 : kiln_node_axis_from(node, operand, in.axis);
    bool gathers = node->op == KILN_OP_TAKE && operand == 0 && in.axis == node->axis;
    if (gathers) axis = node->in[1]->shape.rank ? node->axis : -1;
    own->has_key |= gathers && !in.gathered;
    if (node->op == KILN_OP_CHOLESKY || node->op == KILN_OP_SOLVE)
        axis = axis < node->shape.rank - 2 ? axis : -1;
    if (node->op == KILN_OP_MUL && axis >= 0) uses->scaled |= is_shared(node, !operand, axis);
    bool first = !own->depends;
    own->gathered |= in.gathered || gathers || (!first && own->axis != axis);
    own->affine = (first || own->affine) && in.affine && axis >= 0 && !own->gathered &&
                  !node->open.count && is_linear_in(node, operand, uses->of);
    if (first || axis < 0) own->axis = axis;
    own->depends = true;
}

/* ---- From the sites backwards ---- */

static int64_t length_of(kiln_tensor key) { return kiln_shape_count(kiln_shape_of(key)); }

static void add_key(kiln_uses *uses, kiln_tensor key) {
    for (int i = 0; i < uses->key_count; i++)
        if (kiln_same(uses->keys[i], key)) return;
    if (uses->key_count == KILN_MOST_KEYS) return;
    int at = uses->key_count++;
    for (; at > 0 && length_of(uses->keys[at - 1]) < length_of(key); at--)
        uses->keys[at] = uses->keys[at - 1];
    uses->keys[at] = key;
}

static void find_tables(kiln_uses *uses, const kiln_node *node, kiln_tensor scale) {
    use *own = &uses->of[node->id];
    if (!own->depends || own->visited) return;
    own->visited = true;
    if (own->has_key) add_key(uses, kiln_handle(node->in[1]));
    if (own->affine) {
        if (uses->table_count < KILN_MOST_TABLES)
            uses->tables[uses->table_count] =
                (kiln_effect_table){{kiln_handle(node), own->axis}, scale};
        uses->table_count++;
        return;
    }
    for (int i = 0; i < node->arity; i++) {
        kiln_tensor inner = scale;
        if (node->op == KILN_OP_MUL) {
            const kiln_node *other = node->in[!i];
            if (!other->shape.rank && !other->is_data && !other->open.count &&
                !uses->of[other->id].varies)
                inner = kiln_mul(scale, kiln_handle(other));
        } else if (!is_linear_in(node, i, uses->of)) {
            inner = kiln_scalar(1);
        }
        find_tables(uses, node->in[i], inner);
    }
}

static void read_argument(kiln_uses *uses, kiln_tensor t, int event_rank, bool is_own) {
    const kiln_node *node = kiln_node_of(t);
    if (!node || !uses->of[node->id].depends) return;
    int axis = uses->of[node->id].axis;
    uses->mixed |= axis < 0 || axis >= node->shape.rank - event_rank;
    if (!is_own) find_tables(uses, node, kiln_scalar(1));
}

static void read_site(kiln_uses *uses, const kiln_uses_spec *spec, const kiln_site *site) {
    bool is_own = false;
    for (int i = 0; i < spec->count; i++) is_own |= spec->sites[i] == site;
    if (site->kind == KILN_SITE_FACTOR || site->observed)
        read_argument(uses, site->value, 0, false);
    if (site->kind != KILN_SITE_SAMPLE) return;
    for (const kiln_dist_input *in = kiln_dist_inputs(site->distribution.density); in;
         in = in->next)
        read_argument(uses, in->tensor, in->owner->family->arguments[in->index].event_rank, is_own);
}

kiln_uses kiln_uses_of(kiln_uses_spec spec) {
    const kiln_graph *graph = kiln_graph_current();
    kiln_uses uses = {.node_count = graph->node_count};
    uses.of = kiln_graph_alloc(uses.node_count * sizeof *uses.of);
    if (kiln_failed()) return (kiln_uses){.mixed = true};
    for (int i = 0; i < spec.other_count; i++) uses.of[spec.others[i].id].varies = true;
    for (int i = 0; i < spec.count; i++)
        uses.of[spec.own[i].tensor.id] =
            (use){.depends = true, .varies = true, .affine = true, .axis = spec.own[i].axis};
    for (uint32_t id = 0; id < uses.node_count; id++) {
        const kiln_node *node = graph->nodes[id];
        for (int i = 0; i < node->arity; i++) follow(&uses, node, i);
        /* A scan's carry is a leaf, so what it remembers is not followed. */
        uses.mixed |= node->op == KILN_OP_RECUR && uses.of[id].depends && uses.of[id].axis < 0;
    }
    for (int i = 0; i < spec.trace->count; i++) read_site(&uses, &spec, spec.trace->sites[i]);
    return uses;
}

/* ---- Slopes ---- */

bool kiln_is_affine(const kiln_uses *uses, kiln_by_level t) {
    return !kiln_failed() && uses->of[t.tensor.id].affine && uses->of[t.tensor.id].axis == t.axis;
}

/* A linear op's slope is the same op on its operands' slopes. */
static const kiln_node *slope_of(const kiln_node *node, const kiln_node *const *slopes) {
    kiln_node copy = *node;
    bool any = false;
    for (int i = 0; i < node->arity; i++) any |= slopes[node->in[i]->id] != NULL;
    for (int i = 0; any && i < node->arity; i++) {
        const kiln_node *in = node->in[i];
        if (slopes[in->id])
            copy.in[i] = slopes[in->id];
        else if (node->op == KILN_OP_ADD || node->op == KILN_OP_SUB ||
                 (node->op == KILN_OP_WHERE && i > 0))
            copy.in[i] = kiln_node_of(kiln_expand(kiln_cast(kiln_scalar(0), in->kind), in->shape));
    }
    return any ? kiln_node_of(kiln_intern(copy)) : NULL;
}

kiln_tensor kiln_slope(kiln_tensor t, kiln_by_level latent, int component) {
    kiln_tensor direction[KILN_MOST_TABLES];
    for (int i = 0; i < kiln_component_count(latent); i++)
        direction[i] = kiln_scalar(i == component);
    const kiln_node *seed = kiln_node_of(kiln_from_components(latent, direction));
    if (!seed || latent.tensor.id > t.id) return (kiln_tensor){0};
    const kiln_graph *graph = kiln_graph_current();
    KILN_SCOPED const kiln_node **slopes = kiln_calloc(t.id + 1, sizeof(const kiln_node *));
    KILN_SCOPED bool *needed = kiln_calloc(t.id + 1, sizeof *needed);
    if (!slopes || !needed) return (kiln_tensor){0};
    needed[t.id] = true;
    for (uint32_t id = t.id; id > latent.tensor.id; id--)
        for (int i = 0; needed[id] && i < graph->nodes[id]->arity; i++)
            needed[graph->nodes[id]->in[i]->id] = true;
    slopes[latent.tensor.id] = seed;
    for (uint32_t id = latent.tensor.id + 1; id <= t.id && !kiln_failed(); id++)
        if (needed[id]) slopes[id] = slope_of(graph->nodes[id], slopes);
    return slopes[t.id] && !kiln_failed() ? kiln_handle(slopes[t.id]) : (kiln_tensor){0};
}
