/* Building scans. A carry is a node over its initial value; RECUR nodes list the carries with their
 * next values, and HISTORY and STACK nodes close a tensor over that list. */
#include "tensor/scan.h"

#include "tensor/graph/node.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct carried {
    struct carried *earlier;
    kiln_tensor carry, initial, next;
} carried;

struct kiln_scan {
    int plate, count;
    int64_t length;
    const char *name;
    carried *latest;
    const kiln_node *list; /* once it has ended, if it has carries */
    bool ended;
};

kiln_scan *kiln_scan_begin_over(int plate) {
    kiln_scan *scan = kiln_failed() ? NULL : kiln_graph_alloc(sizeof *scan);
    if (!scan) return NULL;
    kiln_graph *graph = kiln_graph_current();
    graph->plates[plate].is_scanned = true;
    graph->scan_depth++;
    *scan = (kiln_scan){
        .plate = plate, .length = graph->plates[plate].size, .name = graph->plates[plate].name};
    return scan;
}

/* Scans of one length share their axis, unless one is within the other. */
kiln_scan *kiln_scan_begin(int64_t length) {
    const kiln_graph *graph = kiln_graph_current();
    char name[64];
    snprintf(name, sizeof name, "%" PRId64 " steps at depth %d", length,
             graph ? graph->scan_depth : 0);
    return kiln_scan_begin_over(kiln_graph_plate(name, length, length));
}

kiln_tensor kiln_scan_step(const kiln_scan *scan) {
    if (!scan) return KILN_INVALID;
    return kiln_intern((kiln_node){
        .op = KILN_OP_TIME, .kind = KILN_INT, .plate = scan->plate, .value = (double)scan->length});
}

static bool has(kiln_scans set, int plate) {
    for (int i = 0; i < set.count; i++)
        if (set.plates[i] == plate) return true;
    return false;
}

static bool add_open(kiln_node *node, int plate) {
    if (has(node->open, plate)) return true;
    if (node->open.count == KILN_MAX_SCANS)
        return kiln_fail("scans can be nested only %d deep", KILN_MAX_SCANS) == KILN_OK;
    node->open.plates[node->open.count++] = plate;
    return true;
}

bool kiln_node_find_open(kiln_node *node) {
    bool closes = node->op == KILN_OP_STACK || node->op == KILN_OP_HISTORY;
    node->open = (kiln_scans){0};
    for (int i = 0; i < node->arity; i++)
        for (int j = 0; j < node->in[i]->open.count; j++) {
            int plate = node->in[i]->open.plates[j];
            if (!(closes && plate == node->plate) && !add_open(node, plate)) return false;
        }
    return (node->op != KILN_OP_TIME && node->op != KILN_OP_CARRY) || add_open(node, node->plate);
}

int kiln_open_in(kiln_tensor t, int count, const int *but) {
    const kiln_node *node = kiln_valid(t) ? kiln_node_in(kiln_graph_current(), t) : NULL;
    for (int i = 0, j; node && i < node->open.count; i++) {
        for (j = 0; j < count && but[j] != node->open.plates[i];) j++;
        if (j == count) return node->open.plates[i];
    }
    return KILN_NO_PLATE;
}

bool kiln_scan_varies(const kiln_scan *scan, kiln_tensor t) {
    return scan && kiln_valid(t) && has(kiln_node_in(kiln_graph_current(), t)->open, scan->plate);
}

bool kiln_scan_carries(const kiln_scan *scan, kiln_tensor t) {
    bool used = false;
    for (const carried *c = kiln_scan_varies(scan, t) ? scan->latest : NULL; c && !used;
         c = c->earlier)
        kiln_find_uses(t, 1, &c->carry, &used);
    return used;
}

kiln_tensor kiln_scan_carry(kiln_scan *scan, kiln_tensor initial) {
    if (kiln_kind_of(initial) != KILN_WIDE) initial = kiln_cast(initial, KILN_REAL);
    const kiln_node *start = kiln_node_of(initial);
    carried *added = scan && start ? kiln_graph_alloc(sizeof *added) : NULL;
    if (!added) return KILN_INVALID;
    kiln_tensor carry = kiln_intern((kiln_node){.op = KILN_OP_CARRY,
                                                .kind = start->kind,
                                                .shape = start->shape,
                                                .arity = 1,
                                                .in = {start},
                                                .plate = scan->plate,
                                                .value = scan->count++,
                                                .name = scan->name});
    *added = (carried){scan->latest, carry, initial, carry};
    scan->latest = added;
    return carry;
}

static carried *carried_as(const kiln_scan *scan, kiln_tensor carry) {
    carried *c = scan && kiln_node_of(carry) ? scan->latest : NULL;
    while (c && c->carry.id != carry.id) c = c->earlier;
    if (!c) kiln_fail("a tensor is not a carry of this scan");
    return c;
}

void kiln_scan_next(kiln_scan *scan, kiln_tensor carry, kiln_tensor next) {
    carried *c = carried_as(scan, carry);
    if (c) c->next = kiln_expand(kiln_cast(next, kiln_kind_of(carry)), kiln_shape_of(carry));
}

void kiln_scan_end(kiln_scan *scan) {
    if (!scan) return;
    kiln_graph_current()->scan_depth--;
    scan->ended = true;
    for (const carried *c = scan->latest; c; c = c->earlier) {
        const kiln_node *carry = kiln_node_of(c->carry), *next = kiln_node_of(c->next);
        if (!carry || !next) return;
        scan->list = kiln_node_of(kiln_intern((kiln_node){.op = KILN_OP_RECUR,
                                                          .kind = carry->kind,
                                                          .shape = carry->shape,
                                                          .arity = scan->list ? 3 : 2,
                                                          .in = {carry, next, scan->list}}));
    }
}

static kiln_tensor close_over(const kiln_scan *scan, kiln_op op, kiln_tensor t) {
    const kiln_node *in = kiln_node_of(t), *wider = kiln_node_of(kiln_unsqueeze(t, 0));
    if (!in || !wider) return KILN_INVALID;
    kiln_node node = {.op = op,
                      .kind = in->kind,
                      .shape = wider->shape,
                      .arity = scan->list ? 2 : 1,
                      .in = {in, scan->list},
                      .plate = scan->plate};
    node.shape.sizes[0] = scan->length;
    return kiln_intern(node);
}

kiln_tensor kiln_scan_history(const kiln_scan *scan, kiln_tensor t) {
    if (!scan || !kiln_node_of(t)) return KILN_INVALID;
    for (const carried *c = scan->ended ? scan->latest : NULL; c; c = c->earlier)
        if (c->next.id == t.id && kiln_scan_varies(scan, t))
            return close_over(scan, KILN_OP_HISTORY, c->carry);
    return close_over(scan, KILN_OP_STACK, t);
}

kiln_tensor kiln_over_time(const kiln_scan *scan, kiln_tensor t, int inner) {
    t = kiln_scan_history(scan, t);
    for (int axis = 0; axis < kiln_rank(t) - 1 - inner; axis++)
        t = kiln_transpose(t, axis, axis + 1);
    return t;
}

kiln_tensor kiln_scan_final(const kiln_scan *scan, kiln_tensor carry) {
    const carried *c = carried_as(scan, carry);
    if (!c) return KILN_INVALID;
    if (!scan->length) return c->initial;
    return kiln_take(close_over(scan, KILN_OP_HISTORY, carry), scan->length - 1, 0);
}
