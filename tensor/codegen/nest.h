/* The loops within one row of a pass. Statements that share an axis share a loop wherever their
 * dependencies allow; a value that outlives its loop becomes a small array. */
#ifndef KILN_TENSOR_CODEGEN_NEST_H
#define KILN_TENSOR_CODEGEN_NEST_H

#include "tensor/schedule/plan.h"

typedef enum kiln_statement_kind {
    KILN_COMPUTE,
    KILN_ACCUMULATE, /* one addend of a reduction or scatter */
    KILN_CONCLUDE,   /* a row's own reduction, once its loops have ended */
    KILN_STORE
} kiln_statement_kind;

typedef struct kiln_statement {
    kiln_statement_kind kind;
    const kiln_term *term;
    int number;
    kiln_axes loops; /* the row axis here is the loop over the rows that go at once */
    int vector_axis; /* on a CPU, the axis that its vectors run along, if any */
    bool is_vector;  /* whether its value is one */
    struct kiln_statement *needs[1 + KILN_MAX_AXES];
    int need_count;
    struct kiln_scope *scope; /* where it runs */
    struct kiln_scope *home;  /* where its value is declared; NULL for the pass's accumulators */
    kiln_axes slots;          /* the dimensions of that value's array */
} kiln_statement;

typedef struct kiln_scope {
    struct kiln_scope *parent;
    int axis;       /* of its loop */
    kiln_axes open; /* its own and its ancestors' */
    struct kiln_item {
        kiln_statement *statement;
        struct kiln_scope *loop;
    } * items;
    int item_count;
} kiln_scope;

typedef struct kiln_nest {
    kiln_scope *preamble; /* scalars, before the rows */
    kiln_scope *row;
    kiln_statement **statements;
    int statement_count;
    kiln_statement **value_of, **sum_of; /* by term id: what defines it, and what accumulates it */
} kiln_nest;

kiln_nest kiln_build_nest(kiln_plan *plan, const kiln_pass *pass);
/* The laned axis among these, or KILN_NO_AXIS. */
int kiln_laned_axis(const kiln_pass *pass, kiln_axes axes);

#endif
