/* What the parts of the emitter share. It decides nothing: all is in the loop form.
 *
 * In generated code, `r` is the first of the rows that go at once, of which `lo` to `hi` exist, and
 * `atn` is the position along axis n (of the first lane, in a vector). `okn` says that it is within
 * the axis, and `sm` counts the iterations of loop m. */
#ifndef KILN_TENSOR_EMIT_EMITTER_H
#define KILN_TENSOR_EMIT_EMITTER_H

#include "tensor/emit/emit.h"

typedef struct kiln_expression {
    const char *text;
    bool is_vector;
} kiln_expression;

typedef struct kiln_emitter {
    kiln_plan *plan;
    kiln_terms *terms;
    bool gpu;

    kiln_launch *launch;
    kiln_table names;                   /* the launch's arguments and declarations */
    const char **lines, **declarations; /* the second: of the arguments that the lines use */
    int buffer_count;                   /* that it has named */
    int line_count, declaration_count, depth;

    const kiln_kernel *kernel;
    kiln_loops open;
} kiln_emitter;

#define KILN_FORMAT(e, ...) kiln_arena_format(&(e)->terms->arena, __VA_ARGS__)

/* ---- emitter.c: text and arguments ---- */

/* Indents by the braces that lines start and end with. */
void kiln_line(kiln_emitter *e, const char *line);
#define KILN_LINE(e, ...) kiln_line(e, KILN_FORMAT(e, __VA_ARGS__))
void kiln_guarded_line(kiln_emitter *e, const char *guard, const char *line);
const char *kiln_both_hold(kiln_emitter *e, const char *a, const char *b); /* NULL means always */
/* Sets the launch's source to its declarations and lines, between those texts, in which the
 * function is named K_KERNEL. */
void kiln_end_function(kiln_emitter *e, const char *head, const char *tail);

/* Buffers are numbered as a launch meets them, so that launches that do the same have one source.
 */
int kiln_buffer_number(kiln_emitter *e, const kiln_buffer *buffer);
/* Each returns the name of a value that the launch is given. */
const char *kiln_argument_name(kiln_emitter *e, kiln_kernel_argument argument);
const char *kiln_number(kiln_emitter *e, const char *name, int64_t value);
const char *kiln_pointer(kiln_emitter *e, const kiln_buffer *buffer, bool next);
const char *kiln_first_row(kiln_emitter *e, int axis); /* of this worker's share */
const char *kiln_extent(kiln_emitter *e, int axis);    /* this worker's; a literal if it is fixed */

/* ---- expression.c ---- */

/* Appends those files of tensor/kernels/ beyond the prelude that the program calls. */
void kiln_add_functions(const kiln_emitter *e, kiln_text *source);
const char *kiln_c_type(kiln_type type, bool vector);
const char *kiln_c_bits(kiln_type type); /* the vector of integers that are as wide */
const char *kiln_literal(kiln_emitter *e, double value, kiln_type type);
const char *kiln_as_vector(kiln_emitter *e, kiln_expression x, kiln_type type);
const char *kiln_lane_of(kiln_emitter *e, kiln_expression x); /* lane `l` */
const char *kiln_convert(kiln_emitter *e, kiln_expression x, kiln_type from, kiln_type to);
const char *kiln_select(kiln_emitter *e, const char *mask, const char *yes, const char *no,
                        kiln_type type);
const char *kiln_spell(kiln_emitter *e, kiln_op op, kiln_type type, const kiln_type *types,
                       const kiln_expression *x, bool has_vector_form);
/* Of a maximum if `op` is that, and else of a sum. */
const char *kiln_combine(kiln_emitter *e, kiln_op op, kiln_type type, kiln_expression a,
                         kiln_expression b);
const char *kiln_fold_vector(kiln_emitter *e, kiln_op op, kiln_type type, const char *vector);
const char *kiln_identity(kiln_emitter *e, kiln_op op, kiln_type type);

/* ---- access.c ---- */

const char *kiln_time(kiln_emitter *e); /* of the launch's stepwise scan */
/* Where a buffer's part for that time starts; the whole, if it has no such parts. */
const char *kiln_pointer_at_step(kiln_emitter *e, const kiln_buffer *buffer, bool next);
const char *kiln_position(kiln_emitter *e, int axis);
const char *kiln_stride(kiln_emitter *e, const kiln_buffer *buffer, int axis);
/* The element at the current positions along these axes. */
const char *kiln_offset(kiln_emitter *e, const kiln_buffer *buffer, kiln_axes axes);
/* The condition under which the statement's element exists on these axes, or NULL for always. */
const char *kiln_guard(kiln_emitter *e, const kiln_statement *s, kiln_axes axes);
kiln_expression kiln_load(kiln_emitter *e, const kiln_statement *s);
/* Before a CPU's loop over the rows that go at once: asks for all that it will fetch by index. */
void kiln_prefetch_rows(kiln_emitter *e, const kiln_scope *rows);
void kiln_store(kiln_emitter *e, const kiln_statement *s);
void kiln_scatter(kiln_emitter *e, const kiln_statement *s);
bool kiln_stores_packs(const kiln_emitter *e, const kiln_statement *s);

/* ---- compact.c ---- */

/* One element, or a CPU's vector of those that follow from it. */
typedef struct kiln_access {
    const char *offset;
    const char *in_pack; /* if the offset is that of a GPU's pack: which of its elements */
    bool is_vector;
} kiln_access;

const char *kiln_stored_type(const kiln_buffer *buffer); /* what its pointer points to */
const char *kiln_load_compact(kiln_emitter *e, const kiln_buffer *buffer, kiln_access at);

/* ---- statements.c ---- */

kiln_expression kiln_operand(kiln_emitter *e, const kiln_statement *s);
void kiln_declare(kiln_emitter *e, const kiln_statement *s);
/* `times` is as a scope's `unroll`. */
void kiln_open_loop(kiln_emitter *e, int loop, int times);
void kiln_close_loop(kiln_emitter *e, int loop);
void kiln_emit_scope(kiln_emitter *e, const kiln_scope *scope);
/* An address within the team's scratch memory. */
const char *kiln_scratch(kiln_emitter *e, int64_t at);

/* ---- rows.c ---- */

/* The places that the walk goes over: the rows, with the last axis in whole groups at once. */
const char *kiln_place_count(kiln_emitter *e);
/* One turn of the walk, from the place `at`, which is before `end`. */
void kiln_emit_turn(kiln_emitter *e);
bool kiln_may_be_empty(const kiln_emitter *e, int axis);

/* ---- cpu.c and cuda.c: the frame around a kernel's rows ---- */

void kiln_emit_cpu_launch(kiln_emitter *e);
void kiln_emit_cpu_walk(kiln_emitter *e);
void kiln_emit_cuda_launch(kiln_emitter *e);
void kiln_emit_cuda_walk(kiln_emitter *e);

/* ---- elements.c ---- */

/* Elementwise terms at one place of a product, where the positions `atn` are defined. */
typedef struct kiln_result_element {
    const kiln_body *body;
    const kiln_term *product; /* its value there is named `product` */
    const char *offset;       /* if it is known: in any buffer with the product's strides */
} kiln_result_element;

/* Defines `atn` for each of the axes that merge into that position. */
void kiln_emit_positions(kiln_emitter *e, kiln_order order, const char *merged);
void kiln_emit_element(kiln_emitter *e, const kiln_result_element *at);
const char *kiln_element_value(kiln_emitter *e, const kiln_result_element *at,
                               const kiln_term *term);

/* ---- cuda_products.c ---- */

void kiln_emit_product(kiln_emitter *e, const kiln_pass *pass); /* or the joining of its slices */

/* ---- cuda_paired.c ---- */

void kiln_emit_paired_walk(kiln_emitter *e);

/* ---- cuda_calls.c ---- */

/* A pass that is one call to a function of tensor/kernels/. */
void kiln_emit_cuda_call(kiln_emitter *e, const kiln_pass *pass);
/* A number that belongs to the buffer, as an argument. */
const char *kiln_given(kiln_emitter *e, const char *prefix, const kiln_buffer *buffer,
                       int64_t value);
/* A `k_matrices`, with `count` as the size of the axis that is not summed. */
const char *kiln_matrices_text(kiln_emitter *e, const char *side, const kiln_matrices *m,
                               int64_t count);
/* How many partial results each of the sum's elements has. */
const char *kiln_copies_of(kiln_emitter *e, const kiln_split_sum *sum);

#endif
