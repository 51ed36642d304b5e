/* Terms: the form in which a graph is differentiated, partitioned and scheduled. A term is a
 * function of a set of named axes, so there is no broadcasting, reshaping or transposing: operands
 * line up by axis, and a term is constant along every axis that it lacks. Terms are interned and
 * simplified as they are built, and all live in one arena whose escape is set. */
#ifndef KILN_TENSOR_TERMS_TERM_H
#define KILN_TENSOR_TERMS_TERM_H

#include "tensor/graph/node.h"

enum { KILN_NO_AXIS = -1, KILN_MAX_AXES = KILN_MAX_RANK + 4 };

typedef struct kiln_axis {
    int64_t size;          /* over all workers */
    int64_t local, offset; /* this worker's part */
    int64_t nominal;       /* the largest part: workers decide by it, and so decide alike */
    int label;             /* a plate, KILN_NO_PLATE, or particles */
    int ordinal;           /* tells apart unlabelled axes of one size */
    bool is_batch;         /* the minibatch of its plate, not the plate's rows */
    bool sharded;
    bool is_stepwise;     /* its scans launch ordinary passes at each step */
    int laid_out_as;      /* if it is not 0: one more than the axis that this one only renames */
    const int64_t *order; /* if the worker has only some rows: those, counted from `offset` */
    const struct kiln_sorting *sorting; /* if it stores its rows in another order */
} kiln_axis;

/* A set of axes, in increasing order. */
typedef struct kiln_axes {
    int count;
    int ids[KILN_MAX_AXES];
} kiln_axes;

/* The axis that runs along each dimension of a node; one of size 1 has none. */
typedef struct kiln_dims {
    int rank;
    int axes[KILN_MAX_RANK];
} kiln_dims;

typedef enum kiln_type {
    KILN_TYPE_BOOL,
    KILN_TYPE_I32,
    KILN_TYPE_I64,
    KILN_TYPE_F32,
    KILN_TYPE_F64
} kiln_type;

/* A gather reads in[0] at the indices in[1..], one for each axis of in[0]. A scatter is its
 * transpose: for each point of `over` it adds in[0] at the indices in[1..], one for each axis of
 * the result. An index that is its own axis's iota passes that axis through. */
struct kiln_term {
    kiln_op op;
    kiln_type type;
    kiln_axes axes;
    kiln_axes over; /* what a reduction reduces, or a scatter or put loops over */
    int arity;
    kiln_term *in[1 + KILN_MAX_AXES];
    double value; /* a constant; 1 in an all-reduce that takes the maximum; a copy's tag */
    int axis;     /* of an iota, size or minibatch row; an all-reduce's place in its exchange */
    const kiln_node *node; /* of an array, variable or put */
    kiln_dims dims;        /* of an array or variable */
    const int64_t *table;

    /* What follows takes no part in interning. */
    const char *origin; /* the call behind a gather or scatter, for messages */
    int id;             /* operands have lower ones */
    bool is_static;     /* the same at every step */
    bool is_active;     /* a gradient can flow into it */
    bool is_positional; /* it follows from positions and constants alone */
    bool was_batched;
    kiln_axes open; /* the times of the scans whose carries it follows from; see ordered.h */
    const struct kiln_scan_parts *parts; /* of a scan */
    struct kiln_buffer *buffer;          /* where it would be stored, once that is chosen */
};

struct kiln_terms {
    kiln_arena arena;
    const kiln_graph *graph;
    kiln_type real;
    kiln_axis *axes;
    int axis_count;
    kiln_term **all;
    int count;
    kiln_table interned;
};

typedef struct kiln_term_list {
    kiln_term **items;
    int count;
} kiln_term_list;
void kiln_terms_sort(kiln_term_list list); /* by id, so that operands come before their uses */

static inline bool kiln_type_is_real(kiln_type type) { return type >= KILN_TYPE_F32; }
static inline int kiln_type_bytes(kiln_type type) {
    return type == KILN_TYPE_I64 || type == KILN_TYPE_F64 ? 8 : 4;
}
const char *kiln_type_name(kiln_type type);

/* ---- axes.c ---- */

int kiln_axes_find(kiln_axes set, int axis); /* its position, or -1 */
static inline bool kiln_axes_has(kiln_axes set, int axis) { return kiln_axes_find(set, axis) >= 0; }
kiln_axes kiln_axes_of(int axis); /* empty for KILN_NO_AXIS */
kiln_axes kiln_axes_union(kiln_terms *terms, kiln_axes a, kiln_axes b);
kiln_axes kiln_axes_minus(kiln_axes a, kiln_axes b);
kiln_axes kiln_axes_common(kiln_axes a, kiln_axes b);
bool kiln_axes_within(kiln_axes part, kiln_axes whole);
bool kiln_axes_equal(kiln_axes a, kiln_axes b);
kiln_axes kiln_axes_of_dims(kiln_terms *terms, kiln_dims dims);
double kiln_axes_volume(const kiln_terms *terms, kiln_axes set); /* by nominal sizes */

/* The longest of the axes, a plate winning a tie; KILN_NO_AXIS if there are none. */
int kiln_axes_longest(const kiln_terms *terms, kiln_axes set);
kiln_axes kiln_axes_without(kiln_axes set, int axis);

/* The label's axis of that size unless it is taken, else the first free unlabelled one. */
int kiln_axis_choose(kiln_terms *terms, int label, int64_t size, kiln_axes taken);
int kiln_axis_add(kiln_terms *terms, kiln_axis axis);
const char *kiln_axis_name(kiln_terms *terms, int id);
const char *kiln_axes_format(kiln_terms *terms, kiln_axes set);

/* ---- term.c ---- */

kiln_term *kiln_term_intern(kiln_terms *terms, kiln_term term);
kiln_term *kiln_term_constant(kiln_terms *terms, double value, kiln_type type);
kiln_term *kiln_term_integer(kiln_terms *terms, int64_t value); /* of the narrowest type */
kiln_term *kiln_term_step(kiln_terms *terms);
kiln_term *kiln_term_iota(kiln_terms *terms, int axis);
kiln_term *kiln_term_size(kiln_terms *terms, int axis, kiln_type type);
/* Integers along an axis, which the term borrows. */
kiln_term *kiln_term_table(kiln_terms *terms, int axis, const int64_t *values, kiln_type type);
/* An identity op with exactly these axes. Copies with different tags are stored apart. */
kiln_term *kiln_term_spread(kiln_terms *terms, kiln_op op, kiln_term *x, kiln_axes axes, int tag);
bool kiln_term_is(const kiln_term *term, double constant);
bool kiln_term_is_loaded(const kiln_term *term);  /* an array, variable or table */
bool kiln_term_is_compact(const kiln_term *term); /* an array that is stored narrow or sparse */
/* Whether its users may compute the elements that they need, so that it need not be stored. */
static inline bool kiln_term_is_local(const kiln_term *term) {
    return (kiln_op_is_elementwise(term->op) && term->op != KILN_OP_COPY &&
            term->op != KILN_OP_NEXT) ||
           term->op == KILN_OP_GATHER;
}
/* The axes that computing it loops over. */
kiln_axes kiln_term_domain(kiln_terms *terms, const kiln_term *term);
static inline bool kiln_term_reduces(const kiln_term *term, int axis) {
    return kiln_axes_has(term->over, axis) && !kiln_axes_has(term->axes, axis);
}
void kiln_term_list_add(kiln_terms *terms, kiln_term_list *list, kiln_term *term);
bool kiln_term_list_has(kiln_term_list list, const kiln_term *term);
kiln_term_list kiln_term_list_without(kiln_terms *terms, kiln_term_list list,
                                      const kiln_term *term);

/* The roots and all that they use, operands first. Roots may be NULL. */
kiln_term_list kiln_terms_reachable(kiln_terms *terms, kiln_term *const *roots, int count);
/* By id, how many terms of the list have it as an operand. */
int *kiln_count_users(kiln_terms *terms, kiln_term_list list);
/* The same op on other operands, simplified anew. */
kiln_term *kiln_term_rebuild(kiln_terms *terms, kiln_term *term, kiln_term *const *in);
/* Rebuilds the roots in place, bottom up. The rule sees each old term with its new operands, and
 * returns NULL to rebuild it as it is. */
typedef kiln_term *kiln_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context);
void kiln_terms_rewrite(kiln_terms *terms, kiln_term **roots, int count, kiln_rule *rule,
                        void *context);
void kiln_terms_print(kiln_terms *terms, kiln_term *const *roots, int count, kiln_text *text);

/* ---- simplify.c ---- */

/* An elementwise op other than a cast or draw. Mixed operands are converted to the widest. */
kiln_term *kiln_term_apply(kiln_terms *terms, kiln_op op, kiln_term *const *operands);
#define KILN_APPLY(terms, op, ...) kiln_term_apply(terms, op, (kiln_term *[3]){__VA_ARGS__})
kiln_term *kiln_term_cast(kiln_terms *terms, kiln_term *x, kiln_type type);
/* The op as it stands, with the union of its operands' axes. */
kiln_term *kiln_term_plain(kiln_terms *terms, kiln_op op, kiln_type type, kiln_term *const *in);

/* ---- sums.c ---- */

/* Factors that lack the axes move out of the sum. */
kiln_term *kiln_term_sum(kiln_terms *terms, kiln_term *x, kiln_axes over, kiln_type type);
/* Also sums apart the addends that are cheaper alone: the normalisers of a log density. */
kiln_term *kiln_term_sum_apart(kiln_terms *terms, kiln_term *x, kiln_axes over, kiln_type type);
kiln_term *kiln_term_max(kiln_terms *terms, kiln_term *x, kiln_axes over);

/* ---- indexing.c ---- */

/* One index for each of `axes`, in that order. */
typedef struct kiln_indices {
    kiln_axes axes;
    kiln_term *at[KILN_MAX_AXES];
} kiln_indices;

kiln_indices kiln_indices_of(const kiln_term *term); /* a gather or scatter */
kiln_indices kiln_indices_with(const kiln_term *term, kiln_term *const *in); /* other operands */
/* The axes that do not pass through. */
kiln_axes kiln_indices_targets(const kiln_indices *at);
kiln_axes kiln_indices_domain(kiln_terms *terms, const kiln_indices *at);
void kiln_indices_set(kiln_terms *terms, kiln_indices *at, int axis, kiln_term *index);
/* Axes of x that have no index pass through, in both. */
kiln_term *kiln_term_gather(kiln_terms *terms, kiln_term *x, kiln_indices at, const char *origin);
kiln_term *kiln_term_scatter(kiln_terms *terms, kiln_term *x, kiln_indices at, const char *origin);
/* The scatter as a masked sum over every pair of source and target; NULL if an axis is both. */
kiln_term *kiln_term_scatter_densely(kiln_terms *terms, kiln_term *x, kiln_indices at);
/* Writes `value` to the variable: at `row` along the axis, unless that is NULL, and nowhere for a
 * row of -1. */
kiln_term *kiln_term_put(kiln_terms *terms, const kiln_term *variable, kiln_term *value, int axis,
                         kiln_term *row);
/* The index of a gather, scatter or put along an axis that does not pass through; else NULL. */
kiln_term *kiln_index_along(const kiln_term *term, int axis);
/* Returns an index that was read from the data, or escapes if it is out of range. */
int64_t kiln_checked_index(kiln_terms *terms, int64_t index, int64_t size);

/* ---- autodiff.c ---- */

typedef struct kiln_gradients kiln_gradients;
kiln_gradients *kiln_differentiate(kiln_terms *terms, kiln_term *scalar);
kiln_term *kiln_gradient_of(kiln_terms *terms, const kiln_gradients *gradients, kiln_term *x);

/* ---- passes.c ---- */

/* The batching pass: every draw in x, and all that follows from one, gains the axis. */
kiln_term *kiln_term_batch(kiln_terms *terms, kiln_term *x, int axis);
/* Replaces each root by the same computation in float64. */
void kiln_terms_widen(kiln_terms *terms, kiln_term **roots, int count);

#endif
