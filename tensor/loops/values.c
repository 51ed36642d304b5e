/* Where each value of a kernel lives. One that outlives its loop is an array of registers, with a
 * slot for each iteration; a load that would need too many is repeated instead. */
#include "tensor/loops/kernel.h"

/* A thread's array of more bytes is not kept in registers, whatever indexes it. */
enum { LARGEST_PRIVATE = 4 * KILN_MOST_SLOTS, SCRATCH_ALIGNMENT = 128 };

static kiln_scope *common_scope(kiln_scope *a, kiln_scope *b) {
    while (a && a != b) {
        if (a->depth > b->depth)
            a = a->parent;
        else
            b = b->parent;
    }
    return b;
}

static void number_scope(kiln_scope *scope, int *next) {
    scope->begin = *next;
    for (int i = 0; i < scope->item_count; i++) {
        kiln_statement *s = scope->items[i].statement;
        if (s) s->mark = s->first_use = s->last_use = (*next)++;
        if (!s || s->inner) number_scope(s ? s->inner : scope->items[i].loop, next);
    }
    scope->end = *next;
}

/* ---- Homes and lifetimes ---- */

typedef void use_visitor(kiln_statement *value, const kiln_statement *user);

static void visit_uses(kiln_statement *s, const kiln_statement *user, use_visitor *visit) {
    if (s->local) s->local->home = common_scope(s->local->home, user->scope);
    if (s->matrix) s->matrix->home = common_scope(s->matrix->home, user->scope);
    for (int i = 0; i < s->in_count; i++) {
        if (s->in[i]->is_inlined)
            visit_uses(s->in[i], user, visit);
        else
            visit(s->in[i], user);
    }
}

static void widen_home(kiln_statement *value, const kiln_statement *user) {
    value->home = common_scope(value->home, user->scope);
}

/* A value lives through the whole of each loop, below its home, that defines or uses it. */
static void lengthen_life(kiln_statement *value, const kiln_statement *user) {
    int first = user->mark, last = user->mark;
    for (const kiln_scope *scope = user->scope; scope != value->home; scope = scope->parent) {
        first = scope->begin;
        last = scope->end - 1;
    }
    if (first < value->first_use) value->first_use = first;
    if (last > value->last_use) value->last_use = last;
}

static bool has_value(const kiln_statement *s) {
    return !s->is_inlined && (s->kind <= KILN_COLLECT || s->kind == KILN_STATE);
}

static void find_slots(const kiln_kernel *k, kiln_statement *s) {
    bool over_rows = s->kind == KILN_ACCUMULATE && s->sum;
    if (over_rows) s->home = k->top;
    s->slots = s->loops & ~s->home->open;
    KILN_EACH_LOOP(n, s->slots)
    if (s->kind == KILN_ACCUMULATE &&
        (!kiln_axes_has(s->term->axes, k->loops[n].axis) || (over_rows && k->loops[n].is_row)))
        s->slots &= ~((kiln_loops)1 << n);
    lengthen_life(s, s);
}

static void find_homes(kiln_kernel *k) {
    number_scope(k->top, &(int){0});
    for (int i = 0; i < k->statement_count; i++)
        visit_uses(k->statements[i], k->statements[i], widen_home);
    for (int i = 0; i < k->statement_count; i++)
        if (has_value(k->statements[i])) find_slots(k, k->statements[i]);
    for (int i = 0; i < k->statement_count; i++)
        visit_uses(k->statements[i], k->statements[i], lengthen_life);
}

/* ---- Registers ---- */

static int64_t registers_of(const kiln_kernel *k, const kiln_statement *s) {
    return kiln_slot_count(k, s->slots) * kiln_type_bytes(s->type) / 4;
}

static int peak_registers(kiln_arena *arena, const kiln_kernel *k) {
    int64_t *changes = KILN_NEW(arena, int64_t, k->statement_count + 1), live = 0, peak = 0;
    for (int i = 0; i < k->statement_count; i++) {
        const kiln_statement *s = k->statements[i];
        if (!has_value(s) || !kiln_is_in_registers(k, s) || (!s->slots && s->home == s->scope))
            continue;
        changes[s->first_use] += registers_of(k, s);
        changes[s->last_use + 1] -= registers_of(k, s);
    }
    for (int i = 0; i < k->statement_count; i++)
        if ((live += changes[i]) > peak) peak = live;
    return (int)peak + KILN_SPARE_REGISTERS;
}

/* A pack is loaded for its first element, and waits for the turns of the others. That matters if
 * each turn has loops of its own, which load many. */
static int waiting_registers(const kiln_compiler *compiler, const kiln_kernel *k) {
    enum { FEWEST_PACKS = 8 };
    int64_t registers = 0;
    for (int i = 0; i < k->statement_count; i++) {
        const kiln_statement *s = k->statements[i];
        int axis = s->kind == KILN_LOAD && s->scope && s->buffer ? kiln_packed_axis(compiler, k, s)
                                                                 : KILN_NO_AXIS;
        kiln_loops inner = 0;
        for (const kiln_scope *scope = s->scope;
             axis != KILN_NO_AXIS && scope->loop >= 0 && k->loops[scope->loop].axis != axis;
             scope = scope->parent)
            inner |= (kiln_loops)1 << scope->loop;
        int64_t packs = kiln_slot_count(k, inner & s->loops);
        if (packs >= FEWEST_PACKS && packs <= KILN_MOST_SLOTS && !(s->slots & ~inner))
            registers += packs * (KILN_PACK_BYTES - kiln_type_bytes(s->type)) / 4;
    }
    return (int)registers;
}

static bool is_loaded_array(const kiln_statement *s) {
    return s->kind == KILN_LOAD && !s->is_inlined && s->slots;
}

/* The largest go first, and of those the ones that would be found in a cache. */
static bool is_repeated_sooner(const kiln_kernel *k, const kiln_statement *a,
                               const kiln_statement *b) {
    return registers_of(k, a) != registers_of(k, b) ? registers_of(k, a) > registers_of(k, b)
                                                    : a->home->depth <= b->home->depth;
}

/* Returns whether the kernel then fits. */
static bool repeat_loads_to_fit(kiln_compiler *compiler, kiln_kernel *k, int limit) {
    k->repeated_registers = 0;
    for (int i = 0; i < k->statement_count; i++) {
        kiln_statement *s = k->statements[i];
        if (s->kind == KILN_LOAD && s->slots)
            s->is_inlined = !compiler->machine.gpu || !kiln_is_in_registers(k, s);
    }
    while (compiler->machine.gpu &&
           (k->registers = peak_registers(&compiler->terms->arena, k)) > limit) {
        kiln_statement *next = NULL;
        for (int i = 0; i < k->statement_count; i++) {
            kiln_statement *s = k->statements[i];
            if (is_loaded_array(s) && (!next || is_repeated_sooner(k, s, next))) next = s;
        }
        if (!next) return false;
        next->is_inlined = true;
        k->repeated_registers += (int)registers_of(k, next);
    }
    return true;
}

static void repeat_loads(kiln_compiler *compiler, kiln_kernel *k) {
    int limit = kiln_register_limit(k);
    if (kiln_is_scan(k) || limit <= KILN_AMPLE_REGISTERS ||
        !repeat_loads_to_fit(compiler, k, KILN_AMPLE_REGISTERS))
        repeat_loads_to_fit(compiler, k, limit);
}

/* Drops what has no code, and the loops that are left empty. */
static void prune(kiln_scope *scope) {
    int kept = 0;
    for (int i = 0; i < scope->item_count; i++) {
        kiln_scope_item item = scope->items[i];
        kiln_statement *s = item.statement;
        if (!s || s->inner) prune(s ? s->inner : item.loop);
        if (s ? !s->is_inlined && s->kind != KILN_SETTLE : item.loop->item_count > 0)
            scope->items[kept++] = item;
    }
    scope->item_count = kept;
}

/* ---- Arrays ---- */

static int64_t claim_scratch(kiln_kernel *k, int64_t bytes) {
    k->scratch_bytes += kiln_round_up(bytes, SCRATCH_ALIGNMENT);
    return k->scratch_bytes - kiln_round_up(bytes, SCRATCH_ALIGNMENT);
}

kiln_local *kiln_add_local(kiln_compiler *compiler, kiln_kernel *k, kiln_axes axes,
                           kiln_type type) {
    kiln_local *local = KILN_NEW(&compiler->terms->arena, kiln_local, 1);
    local->buffer.number = k->local_count;
    local->buffer.layout.type = type;
    local->buffer.region = KILN_TEAM;
    local->axes = axes;
    local->innermost = KILN_NO_AXIS;
    local->parts = 1;
    local->scratch_at = -1;
    KILN_PUSH(&compiler->terms->arena, k->locals, k->local_count, local);
    return local;
}

/* Its contiguous axis is lengthened to a multiple of `padding`. */
static void lay_out_local(const kiln_compiler *compiler, const kiln_kernel *k, kiln_local *local,
                          int padding) {
    kiln_layout *layout = &local->buffer.layout;
    layout->axes = local->axes;
    layout->count = 1;
    kiln_axes inner = kiln_axes_common(local->axes, kiln_axes_of(local->innermost));
    kiln_axes outer = kiln_axes_minus(local->axes, inner);
    for (int i = local->axes.count; i-- > 0;) {
        int axis = i < outer.count ? outer.ids[i] : local->innermost;
        int64_t size = axis == k->row ? k->spread.rows_at_once : compiler->terms->axes[axis].local;
        layout->strides[kiln_axes_find(local->axes, axis)] = layout->count;
        layout->count *= kiln_round_up(size ? size : 1, axis == local->innermost ? padding : 1);
    }
    local->part_stride = layout->count;
    layout->count *= local->parts;
}

static void place_local(kiln_compiler *compiler, kiln_kernel *k, kiln_local *local) {
    bool gpu = compiler->machine.gpu, shared = gpu && k->spread.lanes > 1;
    KILN_EACH_LOOP(n, local->home->open)
    local->axes = kiln_axes_without(local->axes, k->loops[n].axis);
    lay_out_local(compiler, k, local,
                  shared ? kiln_pack_size(compiler->terms)
                  : gpu  ? 1
                         : compiler->machine.lanes);
    int64_t bytes = kiln_buffer_bytes(&local->buffer);
    int64_t for_block = kiln_round_up(bytes * (k->threads / k->spread.lanes), KILN_PACK_BYTES);
    if (shared && k->shared_bytes + for_block <= kiln_shared_limit(k))
        k->shared_bytes += for_block;
    else if (shared || bytes > (gpu ? LARGEST_PRIVATE : KILN_CPU_STACK_ARRAY))
        local->scratch_at = claim_scratch(k, bytes);
    else if (gpu)
        k->registers += (int)bytes / 4;
}

static void place_array(kiln_compiler *compiler, kiln_kernel *k, kiln_statement *s) {
    int64_t bytes = 4 * registers_of(k, s);
    if (!compiler->machine.gpu) {
        bytes = kiln_slot_count(k, s->slots) * 8 * (s->is_vector ? compiler->machine.lanes : 1);
        if (bytes > KILN_CPU_STACK_ARRAY) s->scratch_at = claim_scratch(k, bytes);
    } else if (kiln_is_in_registers(k, s)) {
        k->indexed |= s->slots;
    } else {
        k->local_bytes += bytes;
    }
}

void kiln_place_values(kiln_compiler *compiler, kiln_kernel *k) {
    find_homes(k);
    repeat_loads(compiler, k);
    if (compiler->machine.gpu && !kiln_is_scan(k)) k->registers += waiting_registers(compiler, k);
    prune(k->top);
    for (int i = 0; i < k->local_count; i++) place_local(compiler, k, k->locals[i]);
    for (int i = 0; i < k->statement_count; i++)
        if (has_value(k->statements[i])) place_array(compiler, k, k->statements[i]);
    for (int i = 0; !compiler->machine.gpu && i < k->sum_count; i++) {
        int64_t bytes = 8 * k->sums[i]->term->buffer->layout.count;
        if (bytes > KILN_CPU_STACK_ARRAY && k->sums[i]->term->op != KILN_OP_SCATTER)
            k->sums[i]->scratch_at = claim_scratch(k, bytes);
    }
}
