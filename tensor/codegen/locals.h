/* What the parts of an ordered pass's generator share. Within a unit and a step, each open term is
 * a local array over its other axes, or is computed where its one user needs it. `in` is the
 * position along axis n, and a CPU's vectors run along the pass's rows. */
#ifndef KILN_TENSOR_CODEGEN_LOCALS_H
#define KILN_TENSOR_CODEGEN_LOCALS_H

#include "tensor/codegen/emitter.h"
#include "tensor/terms/ordered.h"

typedef struct kiln_local {
    const char *name; /* NULL if there is none */
    kiln_type type;
    bool is_vector;
    int rank, axes[KILN_MAX_AXES]; /* the last varies fastest */
} kiln_local;

typedef struct kiln_locals {
    kiln_local *of;       /* by term id */
    kiln_axes fixed;      /* the units, and the steps of the scans being written */
    kiln_buffer *scratch; /* a GPU block's arrays, of which each block has `scratch_count` */
    int64_t scratch_count;
} kiln_locals;

/* ---- locals.c ---- */

/* An array for a term of these axes, with `innermost` varying fastest. */
kiln_local kiln_declare_local(kiln_emitter *e, kiln_axes axes, kiln_type type, kiln_dims innermost);
/* The element at the current positions, but with `axis`, unless there is none, at `position`. */
const char *kiln_element(kiln_emitter *e, const kiln_local *local, int axis, const char *position);
kiln_value kiln_local_value(kiln_emitter *e, const kiln_local *local);
/* The term's value at the current positions, as a name. */
kiln_value kiln_ordered_operand(kiln_emitter *e, const kiln_term *term);
void kiln_assign(kiln_emitter *e, const kiln_local *local, kiln_value x);
/* The element that a gather or scatter names, in lane `l` if it sets *by_lane. */
const char *kiln_indexed_element(kiln_emitter *e, const kiln_local *local, const kiln_term *term,
                                 bool *by_lane);

/* Loops over the axes that are not fixed. A block shares them, and waits at their end. */
void kiln_begin_each(kiln_emitter *e, kiln_axes axes);
void kiln_end_each(kiln_emitter *e, kiln_axes axes);
/* The same loops, run whole by every thread. */
void kiln_begin_serial(kiln_emitter *e, kiln_axes axes);
void kiln_end_serial(kiln_emitter *e, kiln_axes axes);
void kiln_wait(kiln_emitter *e); /* for the block's other threads, if they share the unit */
void kiln_fill_local(kiln_emitter *e, const kiln_local *local, kiln_axes axes, const kiln_term *x);

/* ---- triangular.c ---- */

kiln_local kiln_emit_triangular(kiln_emitter *e, const kiln_term *term);

#endif
