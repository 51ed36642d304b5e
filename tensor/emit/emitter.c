/* The emitter's text, and the arguments that it names. */
#include "tensor/emit/emitter.h"

#include "tensor/toolchain/embedded.h"

#include <inttypes.h>
#include <string.h>

enum { LONGEST_FIXED_AXIS = 1024 };

/* ---- Text ---- */

void kiln_line(kiln_emitter *e, const char *line) {
    e->depth -= line[0] == '}';
    const char *indented = KILN_FORMAT(e, "%*s%s", line[0] == '#' ? 0 : 2 * e->depth, "", line);
    KILN_PUSH(&e->terms->arena, e->lines, e->line_count, indented);
    e->depth += line[strlen(line) - 1] == '{';
}

void kiln_guarded_line(kiln_emitter *e, const char *guard, const char *line) {
    kiln_line(e, guard ? KILN_FORMAT(e, "if (%s) %s", guard, line) : line);
}

const char *kiln_both_hold(kiln_emitter *e, const char *a, const char *b) {
    return a && b ? KILN_FORMAT(e, "%s && %s", a, b) : a ? a : b;
}

static char *add_lines(char *at, const char *const *lines, int count) {
    for (int i = 0; i < count; i++) at = stpcpy(stpcpy(at, lines[i]), "\n");
    return at;
}

void kiln_end_function(kiln_emitter *e, const char *head, const char *tail) {
    size_t length = strlen(head) + strlen(tail) + 1;
    for (int i = 0; i < e->declaration_count; i++) length += strlen(e->declarations[i]) + 1;
    for (int i = 0; i < e->line_count; i++) length += strlen(e->lines[i]) + 1;
    char *source = KILN_NEW(&e->terms->arena, char, length), *at = stpcpy(source, head);
    at = add_lines(add_lines(at, e->declarations, e->declaration_count), e->lines, e->line_count);
    stpcpy(at, tail);
    e->launch->source = source;
}

/* ---- Arguments ---- */

typedef struct name {
    const char *text;
    int slot;
} name;

static bool same_name(const void *item, const void *text) {
    return strcmp(((const name *)item)->text, text) == 0;
}

/* Its slot is -1 if the launch has not met it before. */
static name *find_name(kiln_emitter *e, const char *text) {
    uint64_t hash = kiln_hash_string(0, text);
    name *found = kiln_table_find(&e->names, hash, same_name, text);
    if (found) return found;
    found = KILN_NEW(&e->terms->arena, name, 1);
    *found = (name){text, -1};
    kiln_table_add(&e->names, &e->terms->arena, hash, found);
    return found;
}

int kiln_buffer_number(kiln_emitter *e, const kiln_buffer *buffer) {
    name *known = find_name(e, KILN_FORMAT(e, "buffer %d", buffer->number));
    if (known->slot < 0) known->slot = e->buffer_count++;
    return known->slot;
}

static void declare(kiln_emitter *e, const char *line) {
    name *known = find_name(e, line);
    if (known->slot < 0)
        known->slot = KILN_PUSH(&e->terms->arena, e->declarations, e->declaration_count, line);
}

static const char *slot(kiln_emitter *e, kiln_kernel_argument argument) {
    kiln_launch *launch = e->launch;
    name *known = find_name(e, argument.name);
    if (known->slot < 0)
        known->slot =
            KILN_PUSH(&e->terms->arena, launch->arguments, launch->argument_count, argument);
    return KILN_FORMAT(e, "given[%d]", known->slot);
}

const char *kiln_argument_name(kiln_emitter *e, kiln_kernel_argument argument) {
    declare(e, KILN_FORMAT(e, "  const i64 %s = %s;", argument.name, slot(e, argument)));
    return argument.name;
}

const char *kiln_number(kiln_emitter *e, const char *name, int64_t value) {
    const char *given = kiln_argument_name(e, (kiln_kernel_argument){.name = name, .value = value});
    return e->gpu ? KILN_FORMAT(e, "(ix)%s", given) : given;
}

static const char *address(kiln_emitter *e, const kiln_buffer *buffer, bool second_half) {
    return slot(e, (kiln_kernel_argument){.name = KILN_FORMAT(e, "%c%d", second_half ? 'c' : 'b',
                                                              kiln_buffer_number(e, buffer)),
                                          .buffer = buffer,
                                          .second_half = second_half});
}

/* The host changes a carry's halves, and a kernel those of a variable. */
const char *kiln_pointer(kiln_emitter *e, const kiln_buffer *buffer, bool next) {
    if (buffer->region == KILN_TILE) return "tile";
    if (buffer->region == KILN_TEAM) return KILN_FORMAT(e, "a%d", buffer->number);
    const kiln_buffer *base = buffer->base ? buffer->base : buffer;
    const char *name = KILN_FORMAT(e, "%c%d", next ? 'c' : 'b', kiln_buffer_number(e, buffer));
    const char *type = kiln_stored_type(buffer), *at;
    if (base->region == KILN_ONE_BLOCK) {
        declare(e, KILN_FORMAT(e, "  __shared__ %s b%d[%" PRId64 "];", type,
                               kiln_buffer_number(e, base), base->layout.count + 1));
        return KILN_FORMAT(e, "(b%d + %" PRId64 ")", kiln_buffer_number(e, base), buffer->start);
    }
    at = address(e, buffer, next);
    if (base->half && !base->by_turn && !e->launch->once)
        at = KILN_FORMAT(e, "(step & 1 ? %s : %s)", address(e, buffer, !next), at);
    declare(
        e, KILN_FORMAT(e, e->gpu ? "  %s *%s = k_global<%s>(%s);" : "  %s *restrict %s = (%s *)%s;",
                       type, name, type, at));
    return name;
}

const char *kiln_first_row(kiln_emitter *e, int axis) {
    const kiln_axis *a = &e->terms->axes[axis];
    return a->sharded
               ? kiln_argument_name(e, (kiln_kernel_argument){.name = KILN_FORMAT(e, "o%d", axis),
                                                              .value = a->offset})
               : "0";
}

const char *kiln_extent(kiln_emitter *e, int axis) {
    const kiln_axis *a = &e->terms->axes[axis];
    if (a->label < 0 && !a->sharded && a->size <= LONGEST_FIXED_AXIS)
        return KILN_FORMAT(e, "%" PRId64, a->local);
    return kiln_number(e, KILN_FORMAT(e, "n%d", axis), a->local);
}

/* ---- The whole plan ---- */

static bool has_pass(const kiln_plan *plan, kiln_pass_kind kind) {
    for (int l = 0; l < plan->launch_count; l++)
        for (int p = 0; plan->launches[l].generated && p < plan->launches[l].pass_count; p++)
            if (plan->launches[l].passes[p]->kind == kind) return true;
    return false;
}

static bool has_pairing(const kiln_plan *plan) {
    for (int p = 0; p < plan->pass_count; p++)
        if (plan->passes[p]->pairing) return true;
    return false;
}

static bool has_compact_array(const kiln_compiler *compiler) {
    for (int i = 0; i < compiler->buffer_count; i++)
        if (compiler->buffers[i]->layout.dtype) return true;
    return false;
}

void kiln_emit(kiln_plan *plan, kiln_text *prelude) {
    const kiln_machine *machine = &plan->compiler.machine;
    const kiln_emitter fresh = {
        .plan = plan, .terms = plan->compiler.terms, .gpu = machine->gpu, .depth = 1};
    if (machine->gpu)
        kiln_add_cuda_prelude(prelude);
    else
        kiln_add_cpu_prelude(prelude, 8 * kiln_type_bytes(fresh.terms->real), machine->lanes);
    kiln_add_functions(&fresh, prelude);
    kiln_add_embedded(prelude, machine->gpu ? "cuda_loops.h" : "cpu_loops.h");
    kiln_add_embedded(prelude, "triangular.h");
    if (has_compact_array(&plan->compiler)) kiln_add_embedded(prelude, "compact.h");
    if (has_pass(plan, KILN_PASS_PRODUCT) && machine->tf32)
        kiln_add_embedded(prelude, "cuda_product.h");
    if (has_pass(plan, KILN_PASS_PRODUCT) && machine->split_product_rate > 0)
        kiln_add_embedded(prelude, "cuda_split_product.h");
    if (has_pass(plan, KILN_PASS_FACTOR)) kiln_add_embedded(prelude, "cuda_cholesky.h");
    if (has_pairing(plan)) kiln_add_embedded(prelude, "cuda_paired.h");
    if (has_pass(plan, KILN_PASS_PREFIX)) kiln_add_embedded(prelude, "cuda_prefix.h");
    if (has_pass(plan, KILN_PASS_SORT)) kiln_add_embedded(prelude, "cuda_keys.h");
    kiln_emitter sources = fresh;
    for (int l = 0; l < plan->launch_count; l++) {
        kiln_emitter e = fresh;
        e.launch = &plan->launches[l];
        if (!e.launch->generated) continue;
        (e.gpu ? kiln_emit_cuda_launch : kiln_emit_cpu_launch)(&e);
        name *first = find_name(&sources, e.launch->source);
        if (first->slot < 0) first->slot = l;
        e.launch->function = first->slot;
        e.launch->source = first->slot < l
                               ? ""
                               : KILN_FORMAT(&e, "\n#undef K_KERNEL\n#define K_KERNEL kernel_%d%s",
                                             l, e.launch->source);
    }
    if (prelude->failed) kiln_arena_escape(&fresh.terms->arena);
}
