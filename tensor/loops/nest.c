/* Arranging a kernel's statements into loops. Statements share a loop wherever their needs allow.
 * Loops that no lanes share go outside, so that what outlives a loop is a lane's small part. */
#include "tensor/loops/kernel.h"

typedef struct nester {
    kiln_arena *arena;
    kiln_kernel *kernel;
    int ranks[KILN_MOST_LOOPS]; /* a loop goes outside those of lower rank */
    kiln_loops outranking[KILN_MOST_LOOPS];
    bool gpu;
    int trial;
} nester;

typedef struct statement_list {
    kiln_statement **items;
    int count;
} statement_list;

enum { INNER_ROWS, CONTIGUOUS_LANES, OTHER_LANES, SERIAL, OUTER_ROWS };

/* A GPU's rows go innermost if they are stored in packs, or share what they load. */
static bool takes_rows_last(const nester *n) {
    const kiln_kernel *k = n->kernel;
    for (int i = 0; n->gpu && i < k->body.stores.count; i++) {
        kiln_axes axes = k->body.stores.items[i]->axes;
        if (k->spread.lanes > 1 || (kiln_axes_has(axes, k->row) && axes.count > k->rows.count))
            return true;
    }
    return false;
}

static void rank_loops(nester *n) {
    const kiln_kernel *k = n->kernel;
    for (int i = 0; i < k->loop_count; i++) {
        const kiln_loop *loop = &k->loops[i];
        n->ranks[i] = loop->is_row            ? (takes_rows_last(n) ? INNER_ROWS : OUTER_ROWS)
                      : loop->lanes == 1      ? SERIAL
                      : loop->lane_stride > 1 ? OTHER_LANES
                                              : CONTIGUOUS_LANES;
    }
    for (int i = 0; i < k->loop_count; i++)
        for (int j = 0; j < k->loop_count; j++)
            if (n->ranks[j] > n->ranks[i]) n->outranking[i] |= (kiln_loops)1 << j;
}

/* Whether all that it needs is placed, or has that mark. */
static bool is_ready(const kiln_statement *s, int mark) {
    for (int i = 0; i < s->need_count; i++)
        if (!s->needs[i]->scope && s->needs[i]->mark != mark) return false;
    return !s->scope;
}

static bool can_wait(const kiln_statement *s, bool loads_early) {
    return !s->is_pinned && (s->kind == KILN_COMPUTE || s->kind == KILN_FETCH ||
                             (s->kind == KILN_LOAD && !loads_early));
}

static void keep_needs(statement_list list, int taken, int kept) {
    for (int i = list.count; i-- > 0;)
        for (int j = 0; list.items[i]->mark == kept && j < list.items[i]->need_count; j++)
            if (list.items[i]->needs[j]->mark == taken) list.items[i]->needs[j]->mark = kept;
}

/* Marks, with the trial's number, the statements that the loop would hold now. A value that starts
 * from nothing in the loop, and that nothing there needs, waits for its user's loop. */
static int try_loop(nester *n, statement_list list, const kiln_scope *scope, int loop,
                    bool loads_early) {
    int taken = ++n->trial, kept = ++n->trial, count = 0;
    for (int i = 0; i < list.count; i++) {
        kiln_statement *s = list.items[i];
        if (s->loops >> loop & 1 && !(s->loops & ~scope->open & n->outranking[loop]) &&
            is_ready(s, taken))
            s->mark = taken;
    }
    for (int i = 0; i < list.count; i++)
        if (list.items[i]->mark == taken && !can_wait(list.items[i], loads_early))
            list.items[i]->mark = kept;
    keep_needs(list, taken, kept);
    for (int i = 0; i < list.count; i++) {
        kiln_statement *s = list.items[i];
        int from_here = 0;
        for (int j = 0; s->mark == taken && j < s->need_count; j++)
            from_here += s->needs[j]->mark == kept && s->needs[j]->kind != KILN_LOAD;
        if (from_here) s->mark = kept;
    }
    keep_needs(list, taken, kept);
    for (int i = 0; i < list.count; i++) count += list.items[i]->mark == kept;
    return count;
}

/* What has only inner loops goes first, so that the outer ones, later, can hold more. */
static int choose_loop(nester *n, statement_list list, const kiln_scope *scope, bool loads_early) {
    kiln_loops candidates = 0;
    for (int i = 0; i < list.count; i++)
        if (is_ready(list.items[i], -1)) candidates |= list.items[i]->loops & ~scope->open;
    int best = -1, most = 0;
    KILN_EACH_LOOP(loop, candidates) {
        if (best >= 0 && n->ranks[loop] > n->ranks[best]) continue;
        int count = try_loop(n, list, scope, loop, loads_early);
        if (!count || (best >= 0 && n->ranks[loop] == n->ranks[best] && count <= most)) continue;
        best = loop;
        most = count;
    }
    return best;
}

static kiln_scope *new_scope(nester *n, kiln_scope *parent, int loop) {
    kiln_scope *scope = KILN_NEW(n->arena, kiln_scope, 1);
    *scope = (kiln_scope){.parent = parent, .loop = loop};
    if (parent) scope->depth = parent->depth + 1;
    if (loop >= 0) scope->open = parent->open | (kiln_loops)1 << loop;
    return scope;
}

/* In a launch of one block any store may change what a load finds, for all that its compiler knows,
 * so a load after one waits for memory anew. The stores are therefore gathered at the end. */
static void sink_stores(kiln_scope *scope) {
    enum { MOST_WAITING = 32 };
    for (int i = 0, waiting = 0; i < scope->item_count; i++) {
        kiln_scope_item item = scope->items[i];
        const kiln_statement *s = item.statement;
        if (!s || s->kind > KILN_STORE || waiting == MOST_WAITING) {
            waiting = 0;
        } else if (s->kind == KILN_STORE && !s->local) {
            waiting++;
        } else {
            for (int j = i; j > i - waiting; j--) scope->items[j] = scope->items[j - 1];
            scope->items[i - waiting] = item;
        }
    }
}

static kiln_scope *arrange_owned(nester *n, kiln_statement *owner);

/* Where a team waits for itself at each turn of a loop, it starts its loads at the top. */
static void arrange(nester *n, kiln_scope *scope, statement_list list, bool loads_early) {
    for (;;) {
        int left = 0;
        for (int i = 0; i < list.count; i++) {
            kiln_statement *s = list.items[i];
            if (!(s->loops & ~scope->open) && is_ready(s, -1)) {
                s->scope = s->home = scope;
                KILN_PUSH(n->arena, scope->items, scope->item_count,
                          (kiln_scope_item){.statement = s});
                if (s->kind == KILN_SCAN || s->kind == KILN_ROWS) s->inner = arrange_owned(n, s);
            }
            if (!s->scope) list.items[left++] = s;
        }
        list.count = left;
        int loop = choose_loop(n, list, scope, loads_early);
        if (loop < 0 && n->kernel->spread.one_block) sink_stores(scope);
        if (loop < 0) return;
        statement_list inside = {
            KILN_NEW(n->arena, kiln_statement *, try_loop(n, list, scope, loop, loads_early)), 0};
        for (int i = 0; i < list.count; i++)
            if (list.items[i]->mark == n->trial) inside.items[inside.count++] = list.items[i];
        kiln_scope *inner = new_scope(n, scope, loop);
        KILN_PUSH(n->arena, scope->items, scope->item_count, (kiln_scope_item){.loop = inner});
        arrange(n, inner, inside,
                loads_early || (n->gpu && n->ranks[loop] == SERIAL && n->kernel->spread.lanes > 1));
    }
}

static kiln_scope *arrange_owned(nester *n, kiln_statement *owner) {
    const kiln_kernel *k = n->kernel;
    statement_list list = {KILN_NEW(n->arena, kiln_statement *, k->statement_count), 0};
    for (int i = 0; i < k->statement_count; i++)
        if (k->statements[i]->owner == owner) list.items[list.count++] = k->statements[i];
    kiln_scope *scope = new_scope(n, owner ? owner->scope : NULL, -1);
    arrange(n, scope, list, n->gpu && owner && owner->kind == KILN_SCAN);
    return scope;
}

void kiln_arrange_loops(kiln_compiler *compiler, kiln_kernel *kernel) {
    nester n = {.arena = &compiler->terms->arena, .kernel = kernel, .gpu = compiler->machine.gpu};
    rank_loops(&n);
    kernel->top = arrange_owned(&n, NULL);
}
