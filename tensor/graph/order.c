/* Following codes, and axes whose order matters, forward to the results that depend on them. */
#include "tensor/graph/order.h"

#include "tensor/graph/node.h"

/* What an axis runs along. A lag is known only from a slice of the vector, and slices also cut a
 * vector into unrelated parts, so LAGGED does not pass through them as SEQUENCE does. */
enum { SEQUENCE = 1, LAGGED = 2 };
typedef enum holding { NOTHING, CODES, NUMBERS } holding; /* the last are computed from codes */

typedef struct mark {
    const char *result; /* one that uses the node; NULL if none does */
    bool opaque, scored, is_result;
    bool positional; /* made of constants, aranges and the steps of scans alone */
    uint8_t order[KILN_MAX_RANK];
    int rows[KILN_MAX_RANK]; /* one more than the array whose rows run along each axis, or 0 */
    holding holds[2];
} mark;

struct kiln_survey {
    const kiln_node *const *nodes;
    uint32_t count;
    mark *marks;
    bool complete;
};

kiln_survey *kiln_survey_create(void) {
    const kiln_graph *graph = kiln_graph_current();
    kiln_survey *survey = kiln_graph_alloc(sizeof *survey);
    mark *marks = survey ? kiln_graph_alloc((graph->node_count + 1) * sizeof *marks) : NULL;
    if (!marks) return NULL;
    *survey = (kiln_survey){graph->nodes, graph->node_count, marks, false};
    return survey;
}

void kiln_survey_add_opaque(kiln_survey *survey, kiln_tensor t) {
    if (kiln_valid(t) && !kiln_is_data(t)) survey->marks[t.id].opaque = true;
}

void kiln_survey_add_result(kiln_survey *survey, kiln_tensor t, const char *name, bool scored) {
    if (!kiln_valid(t)) return;
    mark *own = &survey->marks[t.id];
    own->result = name;
    own->is_result = true;
    own->scored |= scored;
}

static bool only_shows(const kiln_node *node) {
    switch (node->op) {
    case KILN_OP_LABEL:
    case KILN_OP_VIEW:
    case KILN_OP_RESHAPE:
    case KILN_OP_CAST:
    case KILN_OP_DETACH:
    case KILN_OP_TAKE:
    case KILN_OP_PICK: return true;
    default: return false;
    }
}

kiln_tensor kiln_shown_by(kiln_tensor t) {
    const kiln_node *node = kiln_node_of(t);
    return node && only_shows(node) ? kiln_handle(node->in[0]) : KILN_INVALID;
}

/* ---- Axes ---- */

const kiln_node *kiln_node_unlabelled(const kiln_node *node) {
    while (node->op == KILN_OP_LABEL || node->op == KILN_OP_CAST) node = node->in[0];
    return node;
}

static bool is_index(const kiln_node *node, int operand) {
    return operand == 1 && (node->op == KILN_OP_TAKE || node->op == KILN_OP_PICK);
}

/* Whether a take gives the axis whole, or its minibatch, or joins it to another. */
static bool keeps_axis(const kiln_node *take) {
    const kiln_node *index = kiln_node_unlabelled(take->in[1]);
    return index->op == KILN_OP_LOCAL_ROW || kiln_node_concatenates(take) ||
           (index->op == KILN_OP_IOTA &&
            index->shape.sizes[0] == take->in[0]->shape.sizes[take->axis]);
}

/* A constant scalar names one element, wherever the others are. */
static bool names_element(const kiln_node *index) {
    return index->is_constant && index->shape.rank == 0;
}

static bool slides(const kiln_survey *survey, const kiln_node *node) {
    return node->op == KILN_OP_TAKE && survey->marks[node->in[1]->id].positional &&
           !names_element(node->in[1]) && !keeps_axis(node);
}

/* The axis of `node` that an operand's axis goes on as, slices included; or -1. */
static int axis_after(const kiln_survey *survey, const kiln_node *node, int operand, int axis) {
    bool is_taken = node->op == KILN_OP_TAKE && operand == 0 && axis == node->axis;
    if (!is_taken) return kiln_node_axis_from(node, operand, axis);
    return node->in[1]->shape.rank == 1 && (keeps_axis(node) || slides(survey, node)) ? axis : -1;
}

static void mark_uses(kiln_survey *survey) {
    for (uint32_t id = survey->count; id-- > 0;) {
        const kiln_node *node = survey->nodes[id];
        const mark *own = &survey->marks[id];
        for (int i = 0; own->result && !own->opaque && i < node->arity; i++) {
            mark *operand = &survey->marks[node->in[i]->id];
            if (!operand->result || (own->scored && !operand->scored))
                operand->result = own->result;
            operand->scored |= own->scored;
        }
    }
}

static void mark_positions_and_lags(kiln_survey *survey) {
    for (uint32_t id = 0; id < survey->count; id++) {
        const kiln_node *node = survey->nodes[id];
        mark *own = &survey->marks[id];
        own->positional = node->is_constant || node->op == KILN_OP_TIME ||
                          (node->arity > 0 && kiln_op_is_elementwise(node->op) && node->is_steady);
        for (int i = 0; i < node->arity && !node->is_constant; i++)
            own->positional &= survey->marks[node->in[i]->id].positional;
        if (!own->scored || own->opaque || !slides(survey, node)) continue;
        for (const kiln_node *in = node->in[0];; in = in->in[0]) {
            survey->marks[in->id].order[node->axis] |= LAGGED;
            if (in->op != KILN_OP_LABEL) break;
        }
    }
}

/* Positions that are compared with each other make the masks of triangles and of joins. */
static bool passes_order(const kiln_survey *survey, const kiln_node *node, int operand) {
    bool masks = node->kind == KILN_BOOL && survey->marks[node->id].positional;
    return !is_index(node, operand) && !masks && node->op != KILN_OP_EQ &&
           node->op != KILN_OP_POISON && !kiln_op_is_draw(node->op);
}

static void mark_order(kiln_survey *survey, const kiln_node *node) {
    mark *own = &survey->marks[node->id];
    const kiln_graph_plate_entry *plates = kiln_graph_current()->plates;
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (node->labels[axis] >= 0 && plates[node->labels[axis]].is_scanned)
            own->order[axis] |= SEQUENCE;
    if (own->opaque) return;
    if (node->summands) own->order[node->summed_axis] |= SEQUENCE;
    if (node->op == KILN_OP_IOTA || node->op == KILN_OP_LOCAL_ROW || node->op == KILN_OP_HISTORY ||
        node->op == KILN_OP_STACK)
        own->order[0] |= SEQUENCE;
    for (int i = 0; i < node->arity; i++) {
        for (int axis = 0; passes_order(survey, node, i) && axis < node->in[i]->shape.rank;
             axis++) {
            int to = axis_after(survey, node, i, axis);
            int passed = slides(survey, node) && axis == node->axis ? SEQUENCE : SEQUENCE | LAGGED;
            if (to >= 0) own->order[to] |= survey->marks[node->in[i]->id].order[axis] & passed;
        }
    }
}

static void complete(kiln_survey *survey) {
    if (survey->complete) return;
    survey->complete = true;
    mark_uses(survey);
    mark_positions_and_lags(survey);
    for (uint32_t id = 0; id < survey->count; id++) mark_order(survey, survey->nodes[id]);
}

/* Passes the operands' rows on. Returns one more than the array whose order matters here, or 0. */
static int carry_rows(kiln_survey *survey, const kiln_node *node) {
    mark *own = &survey->marks[node->id];
    for (int i = 0; i < node->arity && !own->opaque; i++) {
        for (int axis = 0; axis < node->in[i]->shape.rank; axis++) {
            int rows = survey->marks[node->in[i]->id].rows[axis];
            int to = rows ? axis_after(survey, node, i, axis) : -1;
            if (to >= 0) own->rows[to] = rows;
            if (rows && node->op == KILN_OP_TAKE && i == 0 && axis == node->axis &&
                !keeps_axis(node) && !names_element(node->in[1]))
                return rows;
        }
    }
    if (node->summands && !own->rows[node->summed_axis])
        own->rows[node->summed_axis] = survey->marks[node->summands->id].rows[node->summed_axis];
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (own->rows[axis] && own->order[axis]) return own->rows[axis];
    return 0;
}

const char *kiln_survey_uses_row_order(kiln_survey *survey, const kiln_tensor *arrays, int count,
                                       int *which) {
    complete(survey);
    for (int i = 0; i < count; i++) survey->marks[arrays[i].id].rows[0] = i + 1;
    for (uint32_t id = 0; id < survey->count; id++) {
        if (!survey->marks[id].result) continue;
        *which = carry_rows(survey, survey->nodes[id]) - 1;
        if (*which >= 0) return survey->marks[id].result;
    }
    return NULL;
}

/* ---- Codes ---- */

static holding held(const kiln_survey *survey, const kiln_node *node, int slot) {
    return survey->marks[node->id].holds[slot];
}

/* A comparison that every code answers alike, such as a check of the support, tells no order. */
static bool tells_codes_apart(const kiln_node *node, int operand, double last) {
    const kiln_node *other = node->in[!operand];
    bool strict_below = (node->op == KILN_OP_LT) == (operand == 1);
    bool all_above = strict_below ? other->high < 0 : other->high <= 0;
    bool all_below = strict_below ? other->low >= last : other->low > last;
    return !all_above && !all_below;
}

static holding passed_on(const kiln_node *node, int operand, holding given, double last) {
    if (!given || is_index(node, operand)) return NOTHING;
    if (only_shows(node)) return given;
    switch (node->op) {
    case KILN_OP_EQ:
    case KILN_OP_ISNAN:
    case KILN_OP_POISON: return NOTHING;
    /* Numbers are compared to check an index that was computed from codes. */
    case KILN_OP_LT:
    case KILN_OP_LE:
        return given == CODES && tells_codes_apart(node, operand, last) ? NUMBERS : NOTHING;
    case KILN_OP_WHERE: return operand == 0 ? NUMBERS : given;
    case KILN_OP_FLOOR:
    case KILN_OP_STACK: return given;
    case KILN_OP_CARRY:
    case KILN_OP_RECUR: return given == NUMBERS ? NUMBERS : NOTHING;
    default: return NUMBERS;
    }
}

static void follow_codes(kiln_survey *survey, kiln_tensor codes, int64_t levels, int slot) {
    complete(survey);
    for (uint32_t id = 0; id < survey->count; id++) {
        const kiln_node *node = survey->nodes[id];
        holding most = id == codes.id ? CODES : NOTHING;
        for (int i = 0; id > codes.id && !survey->marks[id].opaque && i < node->arity; i++) {
            holding one = passed_on(node, i, held(survey, node->in[i], slot), (double)levels - 1);
            if (one > most) most = one;
        }
        survey->marks[id].holds[slot] = most;
    }
}

/* Codes may be recorded, and so may the whole numbers that join several columns into a group. */
const char *kiln_survey_computes_with(kiln_survey *survey, kiln_tensor codes, int64_t levels) {
    follow_codes(survey, codes, levels, 0);
    for (uint32_t id = 0; id < survey->count; id++) {
        const mark *own = &survey->marks[id];
        if (own->is_result && own->holds[0] == NUMBERS && survey->nodes[id]->kind != KILN_INT)
            return own->result;
    }
    return NULL;
}

const char *kiln_survey_indexes_sequence(kiln_survey *survey, kiln_tensor codes) {
    follow_codes(survey, codes, 0, 0);
    for (uint32_t id = 0; id < survey->count; id++) {
        const kiln_node *node = survey->nodes[id];
        if (survey->marks[id].result && node->op == KILN_OP_TAKE &&
            held(survey, node->in[1], 0) == CODES &&
            survey->marks[node->in[0]->id].order[node->axis])
            return survey->marks[id].result;
    }
    return NULL;
}

static bool are_both(const kiln_survey *survey, const kiln_node *a, const kiln_node *b) {
    return (held(survey, a, 0) == CODES && held(survey, b, 1) == CODES) ||
           (held(survey, a, 1) == CODES && held(survey, b, 0) == CODES);
}

static bool shares_vector(const kiln_survey *survey, const kiln_node *pick) {
    if (pick->in[0]->is_data || held(survey, pick->in[1], 0) != CODES) return false;
    for (uint32_t id = pick->in[0]->id; id < survey->count; id++) {
        const kiln_node *other = survey->nodes[id];
        if (other->op == KILN_OP_PICK && other->in[0] == pick->in[0] &&
            are_both(survey, pick->in[1], other->in[1]))
            return true;
    }
    return false;
}

const char *kiln_survey_mixes(kiln_survey *survey, kiln_tensor codes, kiln_tensor other) {
    follow_codes(survey, codes, 0, 0);
    follow_codes(survey, other, 0, 1);
    for (uint32_t id = 0; id < survey->count; id++) {
        const kiln_node *node = survey->nodes[id];
        bool compares = node->op == KILN_OP_EQ || node->op == KILN_OP_LT ||
                        node->op == KILN_OP_LE || node->op == KILN_OP_SUB;
        if (survey->marks[id].result &&
            (compares                    ? are_both(survey, node->in[0], node->in[1])
             : node->op == KILN_OP_WHERE ? are_both(survey, node->in[1], node->in[2])
                                         : node->op == KILN_OP_PICK && shares_vector(survey, node)))
            return survey->marks[id].result;
    }
    return NULL;
}

bool kiln_survey_next_selection(kiln_survey *survey, kiln_tensor codes, kiln_selection *found) {
    if (found->next == 0) follow_codes(survey, codes, 0, 0);
    while (found->next < survey->count) {
        const kiln_node *node = survey->nodes[found->next++];
        *found = (kiln_selection){found->next, survey->marks[node->id].result, .axis = node->axis};
        if (!found->result || (node->op != KILN_OP_PICK && node->op != KILN_OP_EQ)) continue;
        int other = held(survey, node->in[1], 0) == CODES ? 0 : 1;
        const kiln_node *among = node->in[other];
        if (held(survey, node->in[!other], 0) != CODES) continue;
        if (node->op == KILN_OP_PICK && other == 0) {
            found->table = kiln_handle(among);
        } else {
            while (among->op == KILN_OP_VIEW || among != kiln_node_unlabelled(among))
                among = among->in[0];
            if (node->op != KILN_OP_EQ || among->op != KILN_OP_IOTA) continue;
        }
        found->size = among->shape.sizes[found->axis];
        return true;
    }
    return false;
}
