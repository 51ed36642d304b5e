/* Building scans, and replacing terms within their bodies. */
#include "tensor/terms/ordered.h"

#include <assert.h>
#include <string.h>

kiln_term *kiln_term_carry(kiln_terms *terms, const kiln_node *node, int tag, int time,
                           kiln_axes axes, kiln_type type) {
    return kiln_term_intern(terms,
                            (kiln_term){.op = KILN_OP_CARRY,
                                        .type = type,
                                        .axes = kiln_axes_union(terms, axes, kiln_axes_of(time)),
                                        .value = tag,
                                        .axis = time,
                                        .node = node});
}

static kiln_term *replaced(kiln_terms *terms, kiln_term *term, int time, kiln_term **image) {
    if (!kiln_axes_has(term->open, time)) return term;
    if (image[term->id]) return image[term->id];
    kiln_term *in[1 + KILN_MAX_AXES] = {0};
    for (int i = 0; i < term->arity; i++) in[i] = replaced(terms, term->in[i], time, image);
    return image[term->id] = kiln_term_rebuild(terms, term, in);
}

void kiln_terms_replace(kiln_terms *terms, kiln_term **roots, int root_count, int time,
                        const kiln_replacement *replacements, int count) {
    kiln_term **image = KILN_NEW(&terms->arena, kiln_term *, terms->count);
    for (int i = count; i-- > 0;) image[replacements[i].from->id] = replacements[i].to;
    for (int i = 0; i < root_count; i++) roots[i] = replaced(terms, roots[i], time, image);
}

/* Returns whether any carry had to be widened. */
static bool widen_carries(kiln_terms *terms, kiln_carry *carries, int count) {
    kiln_replacement *wider = KILN_NEW(&terms->arena, kiln_replacement, count);
    kiln_term **nexts = KILN_NEW(&terms->arena, kiln_term *, count);
    bool changed = false;
    for (int k = 0; k < count; k++) {
        kiln_term *old = carries[k].carry, *values[] = {carries[k].initial, carries[k].next};
        kiln_axes axes = old->axes;
        kiln_type type = old->type;
        for (int i = 0; i < 2; i++) {
            axes = kiln_axes_union(terms, axes, values[i]->axes);
            if (values[i]->type > type) type = values[i]->type;
        }
        carries[k].carry =
            kiln_term_carry(terms, old->node, (int)old->value, old->axis, axes, type);
        wider[k] = (kiln_replacement){old, carries[k].carry};
        nexts[k] = carries[k].next;
        changed |= carries[k].carry != old;
    }
    if (changed) kiln_terms_replace(terms, nexts, count, carries->carry->axis, wider, count);
    for (int k = 0; k < count; k++) carries[k].next = nexts[k];
    return changed;
}

/* The walk passes through inner scans, but stops at what an outer one computes. */
static void find_body(kiln_terms *terms, const kiln_term *scan, kiln_term *term, bool *seen,
                      kiln_term_list *body) {
    kiln_axes inner = kiln_axes_minus(term->open, scan->open);
    if (seen[term->id] || !inner.count) return;
    seen[term->id] = true;
    for (int i = 0; i < term->arity; i++) find_body(terms, scan, term->in[i], seen, body);
    bool lists = term->op == KILN_OP_CARRY || term->op == KILN_OP_RECUR;
    if (!lists && kiln_axes_equal(inner, kiln_axes_of(scan->axis)))
        kiln_term_list_add(terms, body, term);
}

static void find_inside(kiln_terms *terms, kiln_term *term, bool *seen, kiln_scan_parts *parts) {
    if (seen[term->id]) return;
    seen[term->id] = true;
    for (int i = 0; term->open.count && i < term->arity; i++)
        find_inside(terms, term->in[i], seen, parts);
    if (term->open.count)
        kiln_term_list_add(terms, &parts->inside, term);
    else if (term->arity || kiln_term_is_loaded(term))
        kiln_term_list_add(terms, &parts->captured, term);
}

kiln_term *kiln_term_scan(kiln_terms *terms, const kiln_carry *given, int count, bool backward) {
    assert(count > 0);
    kiln_carry *carries = KILN_NEW(&terms->arena, kiln_carry, count);
    memcpy(carries, given, (size_t)count * sizeof *carries);
    while (widen_carries(terms, carries, count)) continue;
    kiln_term *list = NULL;
    for (int k = count; k-- > 0;) {
        kiln_carry *c = &carries[k];
        c->initial = kiln_term_cast(terms, c->initial, c->carry->type);
        c->next = kiln_term_cast(terms, c->next, c->carry->type);
        list = kiln_term_intern(terms, (kiln_term){.op = KILN_OP_RECUR,
                                                   .type = KILN_TYPE_F64,
                                                   .arity = list ? 4 : 3,
                                                   .in = {c->carry, c->initial, c->next, list}});
    }
    kiln_term *scan = kiln_term_intern(terms, (kiln_term){.op = KILN_OP_SCAN,
                                                          .type = KILN_TYPE_F64,
                                                          .arity = 1,
                                                          .in = {list},
                                                          .value = backward,
                                                          .axis = carries->carry->axis,
                                                          .origin = "a scan"});
    if (scan->parts) return scan;
    kiln_scan_parts *parts = KILN_NEW(&terms->arena, kiln_scan_parts, 1);
    *parts = (kiln_scan_parts){.carries = carries, .count = count};
    find_body(terms, scan, list, KILN_NEW(&terms->arena, bool, scan->id), &parts->body);
    find_inside(terms, list, KILN_NEW(&terms->arena, bool, scan->id), parts);
    kiln_terms_sort(parts->body);
    scan->parts = parts;
    return scan;
}

kiln_term *kiln_term_history(kiln_terms *terms, kiln_term *scan, int carry, bool after) {
    const kiln_term *like = scan->parts->carries[carry].carry;
    return kiln_term_intern(terms, (kiln_term){.op = KILN_OP_HISTORY,
                                               .type = like->type,
                                               .axes = like->axes,
                                               .arity = 1,
                                               .in = {scan},
                                               .value = after,
                                               .axis = carry});
}

kiln_term *kiln_term_last(kiln_terms *terms, kiln_term *scan, int carry) {
    kiln_term last = *kiln_term_history(terms, scan, carry, true);
    last.axes = kiln_axes_without(last.axes, scan->axis);
    return kiln_term_intern(terms, last);
}

static kiln_term *rebuild_scan(kiln_terms *terms, const kiln_term *scan, const kiln_term *list) {
    kiln_carry *carries = KILN_NEW(&terms->arena, kiln_carry, scan->parts->count);
    for (int k = 0; k < scan->parts->count; k++, list = list->in[3])
        carries[k] = (kiln_carry){list->in[0], list->in[1], list->in[2]};
    return kiln_term_scan(terms, carries, scan->parts->count, scan->value != 0);
}

kiln_term *kiln_term_rebuild_ordered(kiln_terms *terms, const kiln_term *term,
                                     kiln_term *const *in) {
    switch (term->op) {
    case KILN_OP_CHOLESKY: return kiln_term_cholesky(terms, in[0], term->dims);
    case KILN_OP_SOLVE: return kiln_term_solve(terms, in[0], in[1], term->dims, term->value != 0);
    case KILN_OP_SCAN: return rebuild_scan(terms, term, in[0]);
    default: /* a history */
        if (!kiln_axes_has(term->axes, in[0]->axis))
            return kiln_term_last(terms, in[0], kiln_history_carry(term));
        return kiln_term_history(terms, in[0], kiln_history_carry(term),
                                 kiln_history_is_after(term));
    }
}

kiln_axes kiln_ordered_axes(kiln_terms *terms, const kiln_term *term) {
    if (kiln_op_is_triangular(term->op)) return kiln_axes_of_dims(terms, term->dims);
    return kiln_axes_of(term->op == KILN_OP_SCAN ? term->axis : KILN_NO_AXIS);
}
