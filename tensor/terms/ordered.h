/* Terms that are computed in order along an axis: scans, Cholesky factors and triangular solves.
 *
 * A scan's carries are leaves that have its time axis. A term that follows from one is open: it
 * stands for one step at a time, and only the scan computes it. All else in the body is closed,
 * and is computed for all steps at once, before the scan or from its histories after it. */
#ifndef KILN_TENSOR_TERMS_ORDERED_H
#define KILN_TENSOR_TERMS_ORDERED_H

#include "tensor/terms/term.h"

typedef struct kiln_carry {
    kiln_term *carry, *initial, *next;
} kiln_carry;

/* A scan term's `axis` is its time, and its `value` is 1 if it starts from the last step. */
typedef struct kiln_scan_parts {
    kiln_carry *carries;
    int count;
    kiln_term_list body;     /* what each step computes, operands first; not the carries */
    kiln_term_list inside;   /* every open term, those of inner scans included */
    kiln_term_list captured; /* the closed terms that those read from storage */
} kiln_scan_parts;

static inline bool kiln_op_is_triangular(kiln_op op) {
    return op == KILN_OP_CHOLESKY || op == KILN_OP_SOLVE;
}

/* ---- scans.c ---- */

/* A carry leaf. `tag` tells apart those of one node. */
kiln_term *kiln_term_carry(kiln_terms *terms, const kiln_node *node, int tag, int time,
                           kiln_axes axes, kiln_type type);
/* Each carry is widened to the axes and type of its initial and next values. */
kiln_term *kiln_term_scan(kiln_terms *terms, const kiln_carry *given, int count, bool backward);
/* What a carry holds before, or after, each step. */
kiln_term *kiln_term_history(kiln_terms *terms, kiln_term *scan, int carry, bool after);
/* A history that keeps only what the last step leaves; for a stepwise scan that has no gradient. */
kiln_term *kiln_term_last(kiln_terms *terms, kiln_term *scan, int carry);
static inline int kiln_history_carry(const kiln_term *history) { return history->axis; }
static inline bool kiln_history_is_after(const kiln_term *history) { return history->value != 0; }

typedef struct kiln_replacement {
    kiln_term *from, *to;
} kiln_replacement;

/* Replaces terms that are open in `time`, wherever the roots use them in that scan's body. The
 * first replacement that matches wins. */
void kiln_terms_replace(kiln_terms *terms, kiln_term **roots, int root_count, int time,
                        const kiln_replacement *replacements, int count);
kiln_term *kiln_term_rebuild_ordered(kiln_terms *terms, const kiln_term *term,
                                     kiln_term *const *in);
/* The axes that it goes through in order; none for any other op. */
kiln_axes kiln_ordered_axes(kiln_terms *terms, const kiln_term *term);

/* ---- triangular.c ---- */

/* In both, `dims` holds the matrix's row and column axes. A solve's right-hand side and result run
 * along the row axis, and its `value` is 1 if it is transposed. */
kiln_term *kiln_term_cholesky(kiln_terms *terms, kiln_term *a, kiln_dims dims);
kiln_term *kiln_term_solve(kiln_terms *terms, kiln_term *lower, kiln_term *b, kiln_dims dims,
                           bool transposed);
/* A library's factor of in[0], or its solve of in[1] by in[0]. The last operand has all the
 * result's axes. */
kiln_term *kiln_term_triangular_call(kiln_terms *terms, kiln_op op, kiln_term *const *in,
                                     kiln_dims dims, bool transposed);
/* Whether it is a factor by a GPU's own kernel, which can make the inverse too. */
static inline bool kiln_factor_is_tiled(const kiln_term *term) {
    return term->op == KILN_OP_FACTOR && term->value != 0;
}
/* x with the matrix's row axis renamed to `rows`, and its column axis to `columns`. */
kiln_term *kiln_term_renamed(kiln_terms *terms, kiln_term *x, kiln_dims from, int rows,
                             int columns);
/* What y, whose gradient is g, passes to an operand, as a function of *axes. Where `used` is
 * false, g is 0 and the matrices may hold anything. */
kiln_term *kiln_triangular_derivative(kiln_terms *terms, kiln_term *y, kiln_term *g,
                                      kiln_term *used, int operand, kiln_axes *axes);

#endif
