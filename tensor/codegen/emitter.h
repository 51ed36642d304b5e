/* What the C and CUDA generators share: all that happens within a row.
 *
 * In generated code, `r` is the first of the rows that go at once, of which `lo` to `hi` exist.
 * For axis n, `sn` counts a thread's or CPU's iterations, `in` is the position along the axis
 * (of the first lane, in a vector), and `okn` says that it is within the axis. */
#ifndef KILN_TENSOR_CODEGEN_EMITTER_H
#define KILN_TENSOR_CODEGEN_EMITTER_H

#include "tensor/codegen/emit.h"
#include "tensor/codegen/nest.h"

typedef struct kiln_value {
    const char *text;
    bool is_vector;
} kiln_value;

typedef struct kiln_emitter {
    kiln_plan *plan;
    kiln_terms *terms;
    bool gpu;
    int64_t scratch_bytes;

    kiln_launch *launch;
    const char **lines, **declarations; /* the second: of the arguments that the lines use */
    int line_count, declaration_count, depth;

    const kiln_pass *pass;
    kiln_nest nest;
    const kiln_scope *scope;
    int vector_axis; /* of the statement being written */
    struct kiln_loaded {
        const kiln_scope *scope;
        kiln_value value;
    } * loaded; /* by term id, twice: as a scalar and as a vector */
    int temporaries;
    struct kiln_locals *locals; /* in an ordered pass, which has no nest */
} kiln_emitter;

#define KILN_FORMAT(e, ...) kiln_arena_format(&(e)->terms->arena, __VA_ARGS__)

/* ---- emitter.c: text and arguments ---- */

void kiln_begin_launch(kiln_emitter *e, kiln_launch *launch);
void kiln_begin_pass(kiln_emitter *e, const kiln_pass *pass);
/* Indents by the braces that lines start and end with. */
void kiln_line(kiln_emitter *e, const char *line);
#define KILN_LINE(e, ...) kiln_line(e, KILN_FORMAT(e, __VA_ARGS__))
/* Opens the condition that puts a kernel into its module; `#endif` closes it. */
void kiln_write_module_test(int launch, kiln_text *source);
void kiln_write_lines(const char *const *lines, int count, kiln_text *source);

/* Each returns the name of a value that the launch is given. */
const char *kiln_argument_name(kiln_emitter *e, kiln_argument argument);
const char *kiln_number(kiln_emitter *e, const char *name, int64_t value);
const char *kiln_pointer(kiln_emitter *e, const kiln_buffer *buffer, bool next);
const char *kiln_scratch(kiln_emitter *e, int64_t bytes); /* a CPU thread's own; as f64 * */
const char *kiln_first_row(kiln_emitter *e, int axis);    /* of this worker's share */
const char *kiln_extent(kiln_emitter *e, int axis); /* this worker's; a literal if it is fixed */

/* ---- expression.c ---- */

/* Appends those files of tensor/kernels/ beyond the prelude that the program calls. */
void kiln_add_functions(const kiln_emitter *e, kiln_text *source);
const char *kiln_c_type(kiln_type type, bool vector);
const char *kiln_literal(kiln_emitter *e, double value, kiln_type type);
const char *kiln_as_vector(kiln_emitter *e, kiln_value x, kiln_type type);
const char *kiln_lane_of(kiln_emitter *e, kiln_value x); /* lane `l` */
const char *kiln_convert(kiln_emitter *e, kiln_value x, kiln_type from, kiln_type to);
const char *kiln_select(kiln_emitter *e, const char *mask, const char *yes, const char *no,
                        kiln_type type);
const char *kiln_spell(kiln_emitter *e, kiln_op op, kiln_type type, const kiln_type *types,
                       const kiln_value *x);

/* ---- access.c ---- */

const char *kiln_position(kiln_emitter *e, int axis);
/* The element at the current positions, or at `indices` where those are given. */
const char *kiln_offset(kiln_emitter *e, const kiln_buffer *buffer, kiln_axes axes);
kiln_value kiln_load(kiln_emitter *e, const kiln_buffer *buffer, const kiln_term *gather,
                     bool vector);
void kiln_store(kiln_emitter *e, const kiln_statement *s, kiln_value x);
void kiln_store_indexed(kiln_emitter *e, const kiln_term *term, kiln_value x);
/* The condition under which a statement's element exists on these axes, or NULL for always. */
const char *kiln_guard(kiln_emitter *e, kiln_axes axes);

/* ---- body.c ---- */

kiln_value kiln_operand(kiln_emitter *e, const kiln_term *term);
kiln_value kiln_leaf_value(kiln_emitter *e, const kiln_term *term); /* or a stored term's */
const char *kiln_variable_text(kiln_emitter *e, const kiln_statement *s);
void kiln_declare(kiln_emitter *e, const kiln_statement *s);
void kiln_open_loop(kiln_emitter *e, int axis);
void kiln_close_loop(kiln_emitter *e, int axis);
void kiln_emit_scope(kiln_emitter *e, const kiln_scope *scope);
const char *kiln_combine(kiln_emitter *e, kiln_op op, kiln_type type, kiln_value a, kiln_value b);
const char *kiln_fold_vector(kiln_emitter *e, kiln_op op, kiln_type type, const char *vector);

/* ---- ordered.c ---- */

void kiln_emit_ordered(kiln_emitter *e, const kiln_pass *pass);

#endif
