/* The generators' text, and the arguments that it names. */
#include "tensor/codegen/emitter.h"

#include <inttypes.h>
#include <string.h>

enum { LONGEST_FIXED_AXIS = 1024 };

void kiln_begin_launch(kiln_emitter *e, kiln_launch *launch) {
    e->launch = launch;
    e->lines = e->declarations = NULL;
    e->line_count = e->declaration_count = 0;
    e->depth = 1;
}

void kiln_begin_pass(kiln_emitter *e, const kiln_pass *pass) {
    e->pass = pass;
    e->nest = kiln_build_nest(e->plan, pass);
    e->scope = e->nest.preamble;
    e->vector_axis = KILN_NO_AXIS;
    e->loaded = KILN_NEW(&e->terms->arena, struct kiln_loaded, 2 * e->terms->count);
    e->temporaries = 0;
}

void kiln_line(kiln_emitter *e, const char *line) {
    e->depth -= line[0] == '}';
    const char *indented = KILN_FORMAT(e, "%*s%s", line[0] == '#' ? 0 : 2 * e->depth, "", line);
    KILN_PUSH(&e->terms->arena, e->lines, e->line_count, indented);
    e->depth += line[strlen(line) - 1] == '{';
}

void kiln_write_module_test(int launch, kiln_text *source) {
    kiln_text_add(source, "\n#if !defined(K_PARTS) || %d %% K_PARTS == K_PART", launch);
}

void kiln_write_lines(const char *const *lines, int count, kiln_text *source) {
    for (int i = 0; i < count; i++) kiln_text_add(source, "%s\n", lines[i]);
}

static void declare(kiln_emitter *e, const char *line) {
    for (int i = 0; i < e->declaration_count; i++)
        if (strcmp(e->declarations[i], line) == 0) return;
    KILN_PUSH(&e->terms->arena, e->declarations, e->declaration_count, line);
}

static const char *slot(kiln_emitter *e, kiln_argument argument) {
    kiln_launch *launch = e->launch;
    int at = 0;
    while (at < launch->argument_count && strcmp(launch->arguments[at].name, argument.name) != 0)
        at++;
    if (at == launch->argument_count)
        KILN_PUSH(&e->terms->arena, launch->arguments, launch->argument_count, argument);
    return KILN_FORMAT(e, e->gpu ? "given.at[%d]" : "given[%d]", at);
}

const char *kiln_argument_name(kiln_emitter *e, kiln_argument argument) {
    declare(e, KILN_FORMAT(e, "  const i64 %s = %s;", argument.name, slot(e, argument)));
    return argument.name;
}

const char *kiln_number(kiln_emitter *e, const char *name, int64_t value) {
    const char *given = kiln_argument_name(e, (kiln_argument){.name = name, .value = value});
    return e->gpu ? KILN_FORMAT(e, "(ix)%s", given) : given;
}

const char *kiln_pointer(kiln_emitter *e, const kiln_buffer *buffer, bool next) {
    const char *name = KILN_FORMAT(e, "%c%d", next ? 'c' : 'b', buffer->number);
    const char *type = kiln_c_type(buffer->layout.type, false);
    if (buffer->region == KILN_ON_CHIP) {
        declare(e, KILN_FORMAT(e, "  __shared__ %s %s[%" PRId64 "];", type, name,
                               buffer->layout.count + 1));
        return name;
    }
    const char *address =
        slot(e, (kiln_argument){KILN_FORMAT(e, "b%d", buffer->number), buffer, NULL, 0});
    if (buffer->half && !e->launch->once) {
        const char *odd = slot(
            e, (kiln_argument){KILN_FORMAT(e, "c%d", buffer->number), buffer, NULL, buffer->half});
        address =
            KILN_FORMAT(e, "(step & 1 ? %s : %s)", next ? address : odd, next ? odd : address);
    }
    declare(
        e, KILN_FORMAT(e, e->gpu ? "  %s *%s = k_global<%s>(%s);" : "  %s *restrict %s = (%s *)%s;",
                       type, name, type, address));
    return name;
}

const char *kiln_scratch(kiln_emitter *e, int64_t bytes) {
    int64_t at = e->scratch_bytes / 8;
    e->scratch_bytes += (bytes + 127) / 128 * 128;
    const char *each = kiln_argument_name(
        e, (kiln_argument){.name = "scratch_each", .blocks = &e->plan->scratch_each, .value = 1});
    return KILN_FORMAT(e, "(%s + thread * %s + %" PRId64 ")",
                       kiln_pointer(e, e->plan->scratch, false), each, at);
}

const char *kiln_first_row(kiln_emitter *e, int axis) {
    const kiln_axis *a = &e->terms->axes[axis];
    return a->sharded ? kiln_argument_name(e, (kiln_argument){.name = KILN_FORMAT(e, "o%d", axis),
                                                              .value = a->offset})
                      : "0";
}

const char *kiln_extent(kiln_emitter *e, int axis) {
    const kiln_axis *a = &e->terms->axes[axis];
    if (a->label < 0 && !a->sharded && a->size <= LONGEST_FIXED_AXIS)
        return KILN_FORMAT(e, "%" PRId64, a->local);
    return kiln_number(e, KILN_FORMAT(e, "n%d", axis), a->local);
}
