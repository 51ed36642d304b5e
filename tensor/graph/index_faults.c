/* The calls of tensor/index_faults.h. Each node gets a shadow that broadcasts to its shape: the bad
 * index that an element follows from, or minus infinity. A node that no such read reaches has none.
 */
#include "tensor/index_faults.h"

#include "tensor/choices.h"
#include "tensor/graph/node.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct mark {
    bool needed, reads_latent, reads_carry;
    kiln_tensor shadow;
} mark;

typedef struct search {
    kiln_index_kind kind;
    const kiln_node *only; /* the one read to follow, or NULL for all */
    mark *marks;
    uint32_t count;
    bool shadows_carries; /* then scans are run on shadows, and the true carries are unknown */
    bool reaches_carry, reaches_comparison;
} search;

static bool exists(kiln_tensor shadow) { return shadow.generation != 0; }
static kiln_tensor no_fault(void) { return kiln_cast(kiln_scalar(-INFINITY), KILN_WIDE); }
static kiln_tensor or_none(kiln_tensor shadow) { return exists(shadow) ? shadow : no_fault(); }
static kiln_tensor is_fault(kiln_tensor shadow) { return kiln_lt(-INFINITY, or_none(shadow)); }

static kiln_tensor shadow_of(const search *s, const kiln_node *node) {
    return s->marks[node->id].shadow;
}

static kiln_tensor either(kiln_tensor a, kiln_tensor b) {
    return !exists(a) ? b : !exists(b) ? a : kiln_maximum(a, b);
}

static kiln_tensor anywhere(kiln_tensor shadow) {
    while (exists(shadow) && kiln_rank(shadow) > 0) shadow = kiln_max(shadow, -1);
    return shadow;
}

/* ---- The reads ---- */

static const kiln_node *taken_by(const kiln_node *read) {
    const kiln_node *taken = read->in[1]->op == KILN_OP_CAST ? read->in[1]->in[0] : read->in[1];
    return taken->op == KILN_OP_TAKE ? taken : NULL;
}

/* A distribution tests its whole-number arguments in the same way, but takes nothing by them. */
static bool reads_element(const kiln_node *read) {
    return read->open.count || read->in[1]->op == KILN_OP_CONSTANT || taken_by(read);
}

/* The test `index < size` of what kiln_take and kiln_put make of an unknown index, or NULL. */
static const kiln_node *range_test(const kiln_node *node) {
    if (node->op != KILN_OP_WHERE || node->in[2]->op != KILN_OP_CONSTANT ||
        !isnan(node->in[2]->value) || !reads_element(node))
        return NULL;
    const kiln_node *valid = node->in[0];
    while (valid->op == KILN_OP_VIEW) valid = valid->in[0];
    if (valid->op != KILN_OP_AND || valid->in[0]->op != KILN_OP_AND ||
        valid->in[1]->op != KILN_OP_EQ)
        return NULL;
    const kiln_node *test = valid->in[0]->in[1];
    return test->op == KILN_OP_LT && test->in[1]->op == KILN_OP_CONSTANT ? test : NULL;
}

static const char *call_of(const kiln_node *read) {
    return taken_by(read) ? taken_by(read)->name : "kiln_put";
}

static bool is_fixed(const search *s, const kiln_node *node) {
    return !s->marks[node->id].reads_latent && !s->marks[node->id].reads_carry;
}

static bool is_followed(const search *s, const kiln_node *node) {
    const kiln_node *test = range_test(node);
    return test && (s->only == node || !s->only) &&
           (node->open.count && is_fixed(s, test)) == (s->kind == KILN_FIXED_INDICES);
}

/* An index that is NaN is missing data, and stays that. */
static kiln_tensor bad_index(const kiln_node *read) {
    kiln_shape shape = read->in[0]->shape;
    kiln_tensor index = kiln_cast(kiln_handle(range_test(read)->in[0]), KILN_WIDE);
    index = kiln_reshape_of(index, shape.rank, shape.sizes);
    return kiln_where(kiln_or(kiln_handle(read->in[0]), kiln_isnan(index)), no_fault(), index);
}

/* ---- What leaves a read out ---- */

static bool is_known(const search *s, const kiln_node *node) {
    return s->kind == KILN_RUNNING_INDICES || is_fixed(s, node);
}

/* Where a condition can be `wanted`. A latent one can be either, and one on a carry is trusted to
 * leave the read out, as a flag for the first step does. */
static kiln_tensor can_be(const search *s, const kiln_node *node, bool wanted, int depth) {
    kiln_tensor truth = kiln_cast(kiln_handle(node), KILN_BOOL);
    if (is_known(s, node)) return wanted ? truth : kiln_not(truth);
    if (depth && node->op == KILN_OP_NOT) return can_be(s, node->in[0], !wanted, depth - 1);
    if (depth && node->op == KILN_OP_CAST) return can_be(s, node->in[0], wanted, depth - 1);
    if (!depth || (node->op != KILN_OP_AND && node->op != KILN_OP_OR))
        return kiln_cast(kiln_scalar(!s->marks[node->id].reads_carry), KILN_BOOL);
    kiln_tensor a = can_be(s, node->in[0], wanted, depth - 1);
    kiln_tensor b = can_be(s, node->in[1], wanted, depth - 1);
    return (node->op == KILN_OP_AND) == wanted ? kiln_and(a, b) : kiln_or(a, b);
}

/* The operand's faults, where `other` can have the value that lets them through. */
static kiln_tensor let_through(const search *s, const kiln_node *operand, const kiln_node *other,
                               bool value) {
    enum { DEEPEST = 8 };
    kiln_tensor shadow = shadow_of(s, operand);
    if (!exists(shadow)) return shadow;
    kiln_tensor open = kiln_or(can_be(s, other, value, DEEPEST), is_fault(shadow_of(s, other)));
    return kiln_where(open, shadow, no_fault());
}

static bool is_switch(const search *s, const kiln_node *factor) {
    return is_known(s, factor) || (factor->op == KILN_OP_CAST && factor->in[0]->kind == KILN_BOOL);
}

static kiln_tensor of_elementwise(search *s, const kiln_node *node) {
    kiln_tensor shadow = is_followed(s, node) ? bad_index(node) : KILN_INVALID;
    bool is_logic = node->op == KILN_OP_AND || node->op == KILN_OP_OR;
    for (int i = 0; i < node->arity && node->op != KILN_OP_ISNAN; i++) {
        kiln_tensor own = shadow_of(s, node->in[i]);
        s->reaches_comparison |= exists(own) && node->kind == KILN_BOOL;
        if (node->op == KILN_OP_WHERE && i > 0)
            own = let_through(s, node->in[i], node->in[0], i == 1);
        else if (is_logic || (node->op == KILN_OP_MUL && is_switch(s, node->in[!i])))
            own = let_through(s, node->in[i], node->in[!i], node->op != KILN_OP_OR);
        shadow = either(shadow, own);
    }
    return shadow;
}

/* ---- Ops across axes ---- */

static const kiln_node *whole_shadow(const search *s, const kiln_node *node) {
    return kiln_node_of(kiln_expand(or_none(shadow_of(s, node)), node->shape));
}

/* The same op on the shadows of the first `count` operands. */
static kiln_tensor on_shadows(const search *s, kiln_node copy, int count) {
    copy.kind = KILN_WIDE;
    for (int i = 0; i < count; i++) copy.in[i] = whole_shadow(s, copy.in[i]);
    return kiln_intern(copy);
}

static kiln_tensor of_take(const search *s, const kiln_node *node) {
    kiln_tensor of_index = shadow_of(s, node->in[1]);
    for (int axis = node->axis + 1; exists(of_index) && axis < node->in[0]->shape.rank; axis++)
        of_index = kiln_unsqueeze(of_index, -1);
    if (!exists(shadow_of(s, node->in[0]))) return of_index;
    kiln_node copy = *node;
    if (!is_known(s, node->in[1]))
        copy.in[1] = kiln_node_of(kiln_expand(kiln_integer(0), node->in[1]->shape));
    return either(of_index, on_shadows(s, copy, 1));
}

static kiln_tensor of_scan(search *s, const kiln_node *node) {
    kiln_node copy = *node;
    if (node->op == KILN_OP_CARRY) copy.name = "an index's faults";
    if (node->op == KILN_OP_CARRY || node->op == KILN_OP_RECUR)
        s->reaches_carry |= exists(shadow_of(s, node->in[node->op == KILN_OP_RECUR]));
    if (node->op == KILN_OP_STACK && !exists(shadow_of(s, node->in[0]))) return KILN_INVALID;
    if (s->shadows_carries) return on_shadows(s, copy, node->arity);
    return node->op == KILN_OP_STACK ? on_shadows(s, copy, 1) : KILN_INVALID;
}

static kiln_tensor find_shadow(search *s, const kiln_node *node) {
    if (kiln_op_is_elementwise(node->op)) return of_elementwise(s, node);
    if (!node->arity) return KILN_INVALID;
    bool reached = exists(shadow_of(s, node->in[0]));
    switch (node->op) {
    case KILN_OP_CARRY:
    case KILN_OP_RECUR:
    case KILN_OP_HISTORY:
    case KILN_OP_STACK: return of_scan(s, node);
    case KILN_OP_TAKE:
    case KILN_OP_PICK: return of_take(s, node);
    case KILN_OP_VIEW:
    case KILN_OP_RESHAPE:
    case KILN_OP_LABEL: return reached ? on_shadows(s, *node, 1) : KILN_INVALID;
    case KILN_OP_CHOICE_SUM:
    case KILN_OP_CHOICE_MAX:
        if (!reached) return KILN_INVALID;
        return kiln_choice_max(shadow_of(s, node->in[0]), kiln_handle(node->in[1]));
    case KILN_OP_SUM:
    case KILN_OP_MAX:
        if (!reached || node->all) return anywhere(shadow_of(s, node->in[0]));
        return kiln_max(kiln_expand(shadow_of(s, node->in[0]), node->in[0]->shape), node->axis);
    default:
        return either(anywhere(shadow_of(s, node->in[0])),
                      node->arity > 1 ? anywhere(shadow_of(s, node->in[1])) : KILN_INVALID);
    }
}

/* ---- Searching ---- */

static const kiln_node *node_at(uint32_t id) { return kiln_graph_current()->nodes[id]; }

static void mark_sources(mark *marks, const kiln_node *node) {
    mark *own = &marks[node->id];
    own->reads_latent = node->op == KILN_OP_VARIABLE || node->op == KILN_OP_CHOICE ||
                        (kiln_op_is_draw(node->op) && node->op != KILN_OP_BITS);
    own->reads_carry = node->op == KILN_OP_CARRY;
    for (int i = 0; i < node->arity; i++) {
        own->reads_latent |= marks[node->in[i]->id].reads_latent;
        own->reads_carry |= marks[node->in[i]->id].reads_carry;
    }
}

/* False if there is nothing to follow; else the caller frees the marks. */
static bool begin(search *s, int count, const kiln_tensor *tensors) {
    bool may_read = false; /* which spares a model of many sites a search for each */
    for (int i = 0; i < count; i++)
        may_read |= kiln_valid(tensors[i]) && node_at(tensors[i].id)->selects_nan;
    if (kiln_failed() || !may_read) return false;
    s->count = kiln_graph_current()->node_count;
    uint32_t first = 0;
    while (first < s->count && !range_test(node_at(first))) first++;
    if (first == s->count) return false;
    s->marks = calloc(s->count, sizeof *s->marks);
    if (!s->marks) return kiln_fail_memory(), false;
    for (int i = 0; i < count; i++) s->marks[tensors[i].id].needed |= kiln_valid(tensors[i]);
    for (uint32_t id = s->count; id-- > 0;)
        for (int i = 0; s->marks[id].needed && i < node_at(id)->arity; i++)
            s->marks[node_at(id)->in[i]->id].needed = true;
    for (uint32_t id = 0; id < s->count; id++)
        if (s->marks[id].needed) mark_sources(s->marks, node_at(id));
    return true;
}

static void cast_shadows(search *s) {
    for (uint32_t id = 0; id < s->count && !kiln_failed(); id++)
        if (s->marks[id].needed) s->marks[id].shadow = find_shadow(s, node_at(id));
    if (s->kind == KILN_RUNNING_INDICES || !s->reaches_carry || s->shadows_carries) return;
    s->shadows_carries = true;
    cast_shadows(s);
}

/* A bad index that t uses, or minus infinity. */
static double fault_in(const search *s, kiln_tensor t, kiln_point point) {
    double index = -INFINITY, *into = &index;
    if (!kiln_valid(t) || kiln_failed()) return index;
    kiln_tensor shadow = anywhere(s->marks[t.id].shadow);
    if (exists(shadow)) kiln_evaluate(1, &shadow, &into, point);
    return index;
}

static void blame(search *s, kiln_tensor t, kiln_point point, kiln_text *why) {
    for (uint32_t id = 0; id < s->count; id++) {
        const kiln_node *read = s->only = node_at(id);
        if (!s->marks[id].needed || !is_followed(s, read)) continue;
        cast_shadows(s);
        double index = fault_in(s, t, point);
        if (index == -INFINITY) continue;
        kiln_text_add(why, "%s: ", call_of(read));
        if (read->open.count)
            kiln_text_add(why, "at some step of scan '%s' ",
                          kiln_graph_plate_name(kiln_graph_current(), read->open.plates[0]));
        kiln_text_add(why,
                      "the index %.15g is not a whole number from 0 to %.15g; leave such %s out "
                      "with KILN_MASK or kiln_where",
                      index, range_test(read)->in[1]->value - 1,
                      read->open.count ? "steps" : "elements");
        return;
    }
}

int kiln_find_index_fault(kiln_index_kind kind, int count, const kiln_tensor *tensors,
                          kiln_point point, kiln_text *why) {
    search s = {.kind = kind};
    if (!begin(&s, count, tensors)) return -1;
    cast_shadows(&s);
    int at = 0;
    while (at < count && fault_in(&s, tensors[at], point) == -INFINITY) at++;
    if (at < count) blame(&s, tensors[at], point, why);
    free(s.marks);
    return at < count ? at : -1;
}

static kiln_tensor running_shadow(kiln_tensor t, bool *reaches_comparison) {
    search s = {.kind = KILN_RUNNING_INDICES};
    if (!kiln_valid(t) || !begin(&s, 1, &t)) return KILN_INVALID;
    cast_shadows(&s);
    kiln_tensor shadow = s.marks[t.id].shadow;
    *reaches_comparison = s.reaches_comparison;
    free(s.marks);
    return shadow;
}

bool kiln_hides_index_fault(kiln_tensor t) {
    bool compares = false;
    return exists(running_shadow(t, &compares)) && compares;
}

kiln_tensor kiln_index_poison(kiln_tensor t) {
    kiln_tensor shadow = running_shadow(t, &(bool){false});
    return exists(shadow) ? kiln_where(is_fault(shadow), NAN, 0.0) : shadow;
}

/* ---- Checks ---- */

void kiln_index_check_add(kiln_index_check **checks, kiln_tensor faults, const char *call,
                          int64_t size) {
    kiln_tensor fault = anywhere(faults);
    for (; *checks; checks = &(*checks)->next)
        if ((*checks)->fault.id == fault.id) return;
    const char *rule =
        kiln_graph_format("%s needs whole numbers from 0 to %" PRId64, call, size - 1);
    *checks = kiln_failed() ? NULL : kiln_graph_alloc(sizeof **checks);
    if (*checks) **checks = (kiln_index_check){.fault = fault, .rule = rule};
}

void kiln_check_drawn_indices(kiln_index_check **checks, kiln_tensor t) {
    search s = {.kind = KILN_RUNNING_INDICES};
    if (!kiln_valid(t) || !begin(&s, 1, &t)) return;
    for (uint32_t id = 0; id < s.count && !kiln_failed(); id++) {
        const kiln_node *read = s.only = node_at(id);
        if (!s.marks[id].needed || !is_followed(&s, read)) continue;
        cast_shadows(&s);
        kiln_tensor shadow = s.marks[t.id].shadow;
        if (exists(shadow) && kiln_shape_count(kiln_shape_of(shadow)) > 0)
            kiln_index_check_add(checks, shadow, call_of(read),
                                 (int64_t)range_test(read)->in[1]->value);
    }
    free(s.marks);
}

kiln_status kiln_index_check_judge(const char *rule, const double *faults, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (faults[i] != -INFINITY)
            return kiln_fail("%s, but got the index %.15g; keep it in range, or leave its element "
                             "out with KILN_MASK or kiln_where",
                             rule, faults[i]);
    return KILN_OK;
}
