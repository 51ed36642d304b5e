/* Interning terms, and walking and rewriting graphs of them. */
#include "tensor/terms/ordered.h"
#include "tensor/terms/products.h"

#include <stdlib.h>
#include <string.h>

const char *kiln_type_name(kiln_type type) {
    static const char *const names[] = {"bool", "i32", "i64", "f32", "f64"};
    return names[type];
}

static uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static uint64_t hash_term(const kiln_term *term) {
    uint64_t hash = kiln_hash_word((uint64_t)term->op * 8 + term->type, bits_of(term->value));
    for (int i = 0; i < term->arity; i++) hash = kiln_hash_word(hash, (uint64_t)term->in[i]->id);
    for (int i = 0; i < term->axes.count; i++) hash = kiln_hash_word(hash, term->axes.ids[i]);
    return term->node ? kiln_hash_word(hash, term->node->id) : hash;
}

static bool same_term(const void *item, const void *wanted) {
    const kiln_term *a = item, *b = wanted;
    if (a->op != b->op || a->type != b->type || a->arity != b->arity || a->axis != b->axis ||
        a->node != b->node || a->table != b->table || bits_of(a->value) != bits_of(b->value))
        return false;
    for (int i = 0; i < a->arity; i++)
        if (a->in[i] != b->in[i]) return false;
    for (int i = 0; i < a->dims.rank; i++)
        if (a->dims.axes[i] != b->dims.axes[i]) return false;
    return kiln_axes_equal(a->axes, b->axes) && kiln_axes_equal(a->over, b->over);
}

kiln_term *kiln_term_intern(kiln_terms *terms, kiln_term term) {
    uint64_t hash = hash_term(&term);
    kiln_term *kept = kiln_table_find(&terms->interned, hash, same_term, &term);
    if (kept) return kept;
    bool is_point = term.op == KILN_OP_VARIABLE || term.op == KILN_OP_HOLD;
    term.is_static =
        !is_point && term.op != KILN_OP_STEP && term.op != KILN_OP_PUT && term.op != KILN_OP_NEXT;
    term.is_active = is_point;
    term.is_positional = term.arity ? kiln_op_is_elementwise(term.op) || term.op == KILN_OP_GATHER
                                    : term.op == KILN_OP_CONSTANT || term.op == KILN_OP_IOTA ||
                                          term.op == KILN_OP_SIZE;
    term.was_batched = false;
    term.buffer = NULL;
    term.open = kiln_axes_of(term.op == KILN_OP_CARRY ? term.axis : KILN_NO_AXIS);
    for (int i = 0; i < term.arity; i++) {
        term.is_static &= term.in[i]->is_static;
        term.is_positional &= term.in[i]->is_positional;
        term.is_active |= term.in[i]->is_active;
        term.open = kiln_axes_union(terms, term.open, term.in[i]->open);
    }
    if (term.op == KILN_OP_SCAN) term.open = kiln_axes_without(term.open, term.axis);
    term.is_active &= kiln_type_is_real(term.type) && term.op != KILN_OP_DETACH;
    term.id = terms->count;
    kept = KILN_NEW(&terms->arena, kiln_term, 1);
    *kept = term;
    KILN_PUSH(&terms->arena, terms->all, terms->count, kept);
    kiln_table_add(&terms->interned, &terms->arena, hash, kept);
    return kept;
}

kiln_term *kiln_term_constant(kiln_terms *terms, double value, kiln_type type) {
    return kiln_term_intern(terms,
                            (kiln_term){.op = KILN_OP_CONSTANT, .type = type, .value = value});
}

kiln_term *kiln_term_integer(kiln_terms *terms, int64_t value) {
    return kiln_term_constant(terms, (double)value,
                              value == (int32_t)value ? KILN_TYPE_I32 : KILN_TYPE_I64);
}

kiln_term *kiln_term_step(kiln_terms *terms) {
    return kiln_term_intern(terms, (kiln_term){.op = KILN_OP_STEP, .type = KILN_TYPE_I64});
}

kiln_term *kiln_term_iota(kiln_terms *terms, int axis) {
    if (axis == KILN_NO_AXIS) return kiln_term_constant(terms, 0, KILN_TYPE_I32);
    kiln_type type = terms->axes[axis].size <= INT32_MAX ? KILN_TYPE_I32 : KILN_TYPE_I64;
    return kiln_term_intern(
        terms,
        (kiln_term){.op = KILN_OP_IOTA, .type = type, .axes = kiln_axes_of(axis), .axis = axis});
}

/* A plate's size stays out of the generated source, so that other data reuses the kernels. */
kiln_term *kiln_term_size(kiln_terms *terms, int axis, kiln_type type) {
    if (axis == KILN_NO_AXIS) return kiln_term_constant(terms, 1, type);
    if (terms->axes[axis].label < 0)
        return kiln_term_constant(terms, (double)terms->axes[axis].size, type);
    return kiln_term_intern(terms, (kiln_term){.op = KILN_OP_SIZE, .type = type, .axis = axis});
}

kiln_term *kiln_term_table(kiln_terms *terms, int axis, const int64_t *values, kiln_type type) {
    return kiln_term_intern(
        terms, (kiln_term){
                   .op = KILN_OP_TABLE, .type = type, .axes = kiln_axes_of(axis), .table = values});
}

kiln_term *kiln_term_spread(kiln_terms *terms, kiln_op op, kiln_term *x, kiln_axes axes, int tag) {
    return kiln_term_intern(terms, (kiln_term){.op = op,
                                               .type = x->type,
                                               .arity = 1,
                                               .in = {x},
                                               .axes = kiln_axes_union(terms, axes, x->axes),
                                               .value = tag});
}

bool kiln_term_is(const kiln_term *term, double constant) {
    return term->op == KILN_OP_CONSTANT && term->value == constant;
}

bool kiln_term_is_loaded(const kiln_term *term) {
    return term->op == KILN_OP_ARRAY || term->op == KILN_OP_VARIABLE || term->op == KILN_OP_TABLE;
}

bool kiln_term_is_compact(const kiln_term *term) {
    return term->op == KILN_OP_ARRAY &&
           (kiln_sparse_of(term->node->source) || kiln_dtype_bytes(term->node->source.dtype) < 4);
}

kiln_axes kiln_term_domain(kiln_terms *terms, const kiln_term *term) {
    if (term->op == KILN_OP_SCATTER || term->op == KILN_OP_PUT) return term->over;
    return kiln_axes_union(terms, term->axes, term->over);
}

void kiln_term_list_add(kiln_terms *terms, kiln_term_list *list, kiln_term *term) {
    KILN_PUSH(&terms->arena, list->items, list->count, term);
}

bool kiln_term_list_has(kiln_term_list list, const kiln_term *term) {
    for (int i = 0; i < list.count; i++)
        if (list.items[i] == term) return true;
    return false;
}

kiln_term_list kiln_term_list_without(kiln_terms *terms, kiln_term_list list,
                                      const kiln_term *term) {
    kiln_term_list rest = {0};
    for (int i = 0; i < list.count; i++)
        if (list.items[i] != term) kiln_term_list_add(terms, &rest, list.items[i]);
    return rest;
}

kiln_term_list kiln_terms_reachable(kiln_terms *terms, kiln_term *const *roots, int count) {
    bool *reached = KILN_NEW(&terms->arena, bool, terms->count);
    for (int i = 0; i < count; i++)
        if (roots[i]) reached[roots[i]->id] = true;
    for (int id = terms->count; id-- > 0;)
        for (int i = 0; reached[id] && i < terms->all[id]->arity; i++)
            reached[terms->all[id]->in[i]->id] = true;
    kiln_term_list list = {0};
    for (int id = 0; id < terms->count; id++)
        if (reached[id]) kiln_term_list_add(terms, &list, terms->all[id]);
    return list;
}

int *kiln_count_users(kiln_terms *terms, kiln_term_list list) {
    int *users = KILN_NEW(&terms->arena, int, terms->count);
    for (int k = 0; k < list.count; k++)
        for (int i = 0; i < list.items[k]->arity; i++) users[list.items[k]->in[i]->id]++;
    return users;
}

static kiln_term *with_operands(kiln_terms *terms, const kiln_term *term, kiln_term *const *in) {
    kiln_term copy = *term;
    for (int i = 0; i < copy.arity; i++) copy.in[i] = in[i];
    if (term->op == KILN_OP_LOCAL_ROW) copy.axes = in[0]->axes;
    if (term->op == KILN_OP_ALL_REDUCE) {
        if (in[0]->type > copy.type) copy.type = in[0]->type;
        copy.in[0] = kiln_term_cast(terms, in[0], copy.type);
    }
    return kiln_term_intern(terms, copy);
}

kiln_term *kiln_term_rebuild(kiln_terms *terms, kiln_term *term, kiln_term *const *in) {
    bool same = true;
    for (int i = 0; i < term->arity; i++) same &= in[i] == term->in[i];
    if (same) return term;
    kiln_type wider = in[0]->type > term->type ? in[0]->type : term->type;
    switch (term->op) {
    case KILN_OP_SUM: return kiln_term_sum(terms, in[0], term->over, wider);
    case KILN_OP_MAX: return kiln_term_max(terms, in[0], term->over);
    case KILN_OP_CAST: return kiln_term_cast(terms, in[0], term->type);
    case KILN_OP_HOLD:
    case KILN_OP_NEXT:
    case KILN_OP_COPY:
        return kiln_term_spread(terms, term->op, in[0], term->axes, (int)term->value);
    case KILN_OP_CONTRACT: return kiln_term_contract(terms, in[0], in[1], term->over);
    case KILN_OP_FACTOR:
    case KILN_OP_SUBSTITUTE:
        return kiln_term_triangular_call(terms, term->op, in, term->dims, term->value != 0);
    case KILN_OP_CHOLESKY:
    case KILN_OP_SOLVE:
    case KILN_OP_SCAN:
    case KILN_OP_HISTORY: return kiln_term_rebuild_ordered(terms, term, in);
    case KILN_OP_RECUR:
    case KILN_OP_LOCAL_ROW:
    case KILN_OP_FACTOR_STATUS:
    case KILN_OP_FACTOR_INVERSE:
    case KILN_OP_FIRST:
    case KILN_OP_SORT:
    case KILN_OP_RUN_STARTS:
    case KILN_OP_RUN_SUMS:
    case KILN_OP_PREFIX:
    case KILN_OP_PUT:
    case KILN_OP_ALL_REDUCE: return with_operands(terms, term, in);
    case KILN_OP_GATHER:
    case KILN_OP_SCATTER: {
        kiln_indices at = kiln_indices_with(term, in);
        if (term->op == KILN_OP_GATHER) return kiln_term_gather(terms, in[0], at, term->origin);
        kiln_term scatter = *kiln_term_scatter(terms, in[0], at, term->origin);
        if (scatter.op == KILN_OP_SCATTER) scatter.type = wider; /* it may add up in float64 */
        return kiln_term_cast(terms, kiln_term_intern(terms, scatter), wider);
    }
    default:
        return kiln_op_is_draw(term->op) ? kiln_term_plain(terms, term->op, term->type, in)
                                         : kiln_term_apply(terms, term->op, in);
    }
}

void kiln_terms_rewrite(kiln_terms *terms, kiln_term **roots, int count, kiln_rule *rule,
                        void *context) {
    kiln_term_list list = kiln_terms_reachable(terms, roots, count);
    kiln_term **image = KILN_NEW(&terms->arena, kiln_term *, terms->count);
    for (int k = 0; k < list.count; k++) {
        kiln_term *old = list.items[k], *in[1 + KILN_MAX_AXES] = {0};
        for (int i = 0; i < old->arity; i++) in[i] = image[old->in[i]->id];
        kiln_term *made = rule(terms, old, in, context);
        image[old->id] = made ? made : kiln_term_rebuild(terms, old, in);
    }
    for (int i = 0; i < count; i++)
        if (roots[i]) roots[i] = image[roots[i]->id];
}

void kiln_terms_print(kiln_terms *terms, kiln_term *const *roots, int count, kiln_text *text) {
    kiln_term_list list = kiln_terms_reachable(terms, roots, count);
    for (int k = 0; k < list.count; k++) {
        const kiln_term *term = list.items[k];
        kiln_text_add(text, "t%d: %s[%s] = %s", term->id, kiln_type_name(term->type),
                      kiln_axes_format(terms, term->axes), kiln_ops[term->op].name);
        for (int i = 0; i < term->arity; i++) kiln_text_add(text, " t%d", term->in[i]->id);
        if (term->over.count) kiln_text_add(text, " over %s", kiln_axes_format(terms, term->over));
        if (term->op == KILN_OP_CONSTANT) kiln_text_add(text, " %g", term->value);
        if (term->node) kiln_text_add(text, " %s", term->node->name);
        kiln_text_add(text, "\n");
    }
}

static int by_id(const void *a, const void *b) {
    return (*(kiln_term *const *)a)->id - (*(kiln_term *const *)b)->id;
}

void kiln_terms_sort(kiln_term_list list) {
    if (list.count > 1) qsort(list.items, (size_t)list.count, sizeof(kiln_term *), by_id);
}
