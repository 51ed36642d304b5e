/* What keeps terms right where floating point would not: in tails, at zeros, and at large offsets.
 */
#ifndef KILN_TENSOR_TERMS_ACCURACY_H
#define KILN_TENSOR_TERMS_ACCURACY_H

#include "tensor/terms/step.h"

/* ---- simplify.c ---- */

/* A draw that was kept from rounding to 0 or 1, as the exponential or sigmoid behind it; else x. */
kiln_term *kiln_term_unrounded(kiln_term *x);
/* Whether x is 0, or NaN if a check has failed; and which addend of x is that, or -1. */
bool kiln_term_is_check(const kiln_term *x);
int kiln_term_find_check(const kiln_term *x);
/* If x sums a vector whose elements are 0 but at one position, that position; else NULL. The
 * vector is x->in[0]->in[1]. */
kiln_term *kiln_term_picked_at(const kiln_term *x);

/* ---- logarithms.c ---- */

/* KILN_OP_LOG or KILN_OP_LOG1P, without first rounding a probability to 0 or 1. */
kiln_term *kiln_term_logarithm(kiln_terms *terms, kiln_op op, kiln_term *x);

/* ---- extremes.c ---- */

typedef struct kiln_extremes kiln_extremes;
kiln_extremes *kiln_extremes_create(kiln_terms *terms);
/* Whether data, a constant or a distance of zero can make an element of x infinite. */
bool kiln_may_be_infinite(kiln_extremes *extremes, const kiln_term *x);
/* Whether x follows from a root, logarithm or such of a number that may be outside its domain. */
bool kiln_may_be_undefined(kiln_extremes *extremes, const kiln_term *x);
/* Whether the variables can move an element of x through that value, which is 0 or -1. */
bool kiln_may_cross(kiln_extremes *extremes, const kiln_term *x, double value);

/* ---- autodiff.c ---- */

/* Some of a choice's values may be impossible, and what is computed from those may be anything. */
bool kiln_term_has_choice(const kiln_terms *terms, const kiln_term *x);

/* ---- passes.c ---- */

/* The term in float64, given its operands in float64. */
kiln_term *kiln_term_widened(kiln_terms *terms, kiln_term *term, kiln_term **in);

/* ---- offsets.c ---- */

/* In a float32 step, moves to float64 the differences of data that float32 would lose. */
void kiln_step_keep_offsets(kiln_step_graph *step);

#endif
