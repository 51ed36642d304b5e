/* Placing a team's barriers: between a write to one of its arrays and a read of it, and between a
 * read and the next write. Each goes as far out of the loops as it can. */
#include "tensor/loops/kernel.h"

typedef bool access_visitor(kiln_local *local, const kiln_statement *by, bool writes);

static bool visit_statement(const kiln_statement *s, const kiln_statement *by,
                            access_visitor *visit) {
    bool found = s->matrix && visit(s->matrix, by, false);
    for (int i = 0; i < s->in_count; i++)
        if (s->in[i]->is_inlined) found |= visit_statement(s->in[i], by, visit);
    if (s->local && s->kind != KILN_STORE) found |= visit(s->local, by, false);
    if (s->local && s->kind >= KILN_STORE) found |= visit(s->local, by, true);
    return found;
}

static kiln_scope *scope_of(kiln_scope_item item) {
    return item.statement ? item.statement->inner : item.loop;
}

/* One statement's accesses to an array never conflict: they are one lane's, or it waits itself. */
static bool conflicts(kiln_local *local, const kiln_statement *by, bool writes) {
    const kiln_statement *other = writes ? local->reader : local->writer;
    return other && other != by;
}

static bool note(kiln_local *local, const kiln_statement *by, bool writes) {
    *(writes ? &local->writer : &local->reader) = by;
    return false;
}

/* Whether the item conflicts with what came before it, ahead of any barrier of its own. */
static bool has_conflict(kiln_scope_item item, bool *waited) {
    const kiln_scope *scope = scope_of(item);
    if (!scope) return visit_statement(item.statement, item.statement, conflicts);
    for (int i = 0; i < scope->item_count && !*waited; i++) {
        *waited = scope->items[i].after_barrier;
        if (!*waited && has_conflict(scope->items[i], waited)) return true;
    }
    return false;
}

/* A loop is gone through twice, for what one iteration leaves to the next. */
static void place_in(kiln_kernel *kernel, kiln_scope *scope) {
    for (int i = 0; i < scope->item_count; i++) {
        kiln_scope_item *item = &scope->items[i];
        item->after_barrier = item->after_barrier || has_conflict(*item, &(bool){false});
        for (int j = 0; item->after_barrier && j < kernel->local_count; j++)
            kernel->locals[j]->writer = kernel->locals[j]->reader = NULL;
        for (int pass = 0; scope_of(*item) && pass < 2; pass++) place_in(kernel, scope_of(*item));
        if (!scope_of(*item)) visit_statement(item->statement, item->statement, note);
    }
}

void kiln_place_barriers(kiln_kernel *kernel) {
    if (kernel->local_count && kernel->spread.lanes > 1) place_in(kernel, kernel->top);
}
