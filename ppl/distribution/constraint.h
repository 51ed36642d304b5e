/* The interface of a constraint, and of its bijection from unconstrained numbers. The calls treat
 * the constraint {0} as the real line. */
#ifndef KILN_PPL_DISTRIBUTION_CONSTRAINT_H
#define KILN_PPL_DISTRIBUTION_CONSTRAINT_H

#include "tensor/graph.h"

#include <kiln/constraints.h>

typedef struct kiln_constraint_type {
    const char *name; /* tells a checkpoint a set of vectors or matrices from the simplex */
    int event_rank;   /* 1 for vectors and 2 for square matrices, of the constraint's `size` */
    bool discrete;    /* then there is no bijection */
    bool ordered;     /* increasing vectors; the only set of vectors that takes bounds */
    bool shares;      /* the simplex */
    const char *rule; /* the words after "must be"; NULL if its bounds say it all */
    /* A truth for each event, over the closed set; the constant 1 where kiln_bounds proves it. */
    kiln_tensor (*contains)(kiln_constraint self, kiln_tensor value);
    /* Unconstrained, a vector or a matrix is a vector of this length; NULL if it is `size`. */
    int64_t (*free_size)(int64_t size);
    kiln_tensor (*forward)(kiln_constraint self, kiln_tensor raw);
    kiln_tensor (*inverse)(kiln_constraint self, kiln_tensor value);
    kiln_tensor (*log_det)(kiln_constraint self, kiln_tensor raw);
    /* Of a discrete set that may be finite: see kiln_dist_value_count. */
    int64_t (*count)(kiln_constraint self);
    kiln_tensor (*value)(kiln_constraint self, kiln_tensor k);
} kiln_constraint_type;

/* kiln_interval, which leaves it to its caller to refuse bounds in the wrong order. */
kiln_constraint kiln_between(kiln_tensor low, kiln_tensor high);

kiln_tensor kiln_constrain(kiln_constraint constraint, kiln_tensor raw);
kiln_tensor kiln_unconstrain(kiln_constraint constraint, kiln_tensor value);
/* log |det| of kiln_constrain's Jacobian at `raw`, one number for each of the constraint's events:
 * the shape of `raw`, less the last axis for a set of vectors or matrices. */
kiln_tensor kiln_constrain_log_det(kiln_constraint constraint, kiln_tensor raw);
kiln_shape kiln_unconstrained_shape(kiln_constraint constraint, kiln_shape shape);
kiln_tensor kiln_constraint_contains(kiln_constraint constraint, kiln_tensor value);
/* For each element, whether it is within the constraint's bounds. */
kiln_tensor kiln_within_bounds(kiln_constraint constraint, kiln_tensor value);

bool kiln_constraint_is_discrete(kiln_constraint constraint);
int kiln_constraint_event_rank(kiln_constraint constraint);
/* Whether values of this shape can meet it; if not, records an error. */
bool kiln_constraint_fits(kiln_constraint constraint, kiln_shape shape);
/* The larger of two lower bounds, or the smaller of two upper ones; either may be {0}. It is one of
 * the two itself where that is known, so that an infinite constant stays one. */
kiln_tensor kiln_tighter(kiln_tensor a, kiln_tensor b, bool lower_bound);
/* The part of `support` that also meets `constraint`. */
kiln_constraint kiln_constraint_narrow(kiln_constraint support, kiln_constraint constraint);
/* The words after "must be", given one element's bounds: "at least 0", "between 0 and 1". */
void kiln_constraint_describe_at(kiln_constraint constraint, double low, double high,
                                 kiln_text *text);
/* The same for all elements; a bound that is not a constant is called "its bound". */
void kiln_constraint_describe(kiln_constraint constraint, kiln_text *text);

/* Whether an optional tensor was set. Unlike kiln_valid it is true of a stale handle, so that
 * using it reports the mistake. */
static inline bool kiln_given(kiln_tensor t) { return t.id != 0 || t.generation != 0; }
static inline bool kiln_same(kiln_tensor a, kiln_tensor b) {
    return a.id == b.id && a.generation == b.generation;
}

/* What kiln_bounds proves of all the elements that are not NaN. */
bool kiln_always_at_most(kiln_tensor a, kiln_tensor b);
bool kiln_always_equals(kiln_tensor t, double number);
bool kiln_always_within(kiln_tensor t, double low, double high);

/* Truths that are the constant 1 where kiln_bounds proves them. */
kiln_tensor kiln_truth(void);
kiln_tensor kiln_at_most(kiln_tensor a, kiln_tensor b);
kiln_tensor kiln_both(kiln_tensor a, kiln_tensor b);

/* ---- Vectors and matrices, along the last axes (sets.c) ---- */

/* For sums and symmetry: wide enough for float32, and for numbers written with five digits. */
#define KILN_SET_TOLERANCE 1e-4

/* t with `count` more axes of size 1, unless it has none and so broadcasts anyway. */
kiln_tensor kiln_trailing_axes(kiln_tensor t, int count);
kiln_tensor kiln_all(kiln_tensor truths, int count); /* over the last `count` axes */
kiln_tensor kiln_on_diagonal(int64_t size);          /* a square matrix of truths */
kiln_tensor kiln_below_diagonal(int64_t size);
kiln_tensor kiln_diagonal_of(kiln_tensor matrix);
kiln_tensor kiln_times_vector(kiln_tensor matrix, kiln_tensor vector);
kiln_tensor kiln_solve_vector(kiln_tensor lower, kiln_tensor vector); /* x: lower x = vector */

kiln_tensor kiln_is_whole(kiln_tensor t); /* for each element */
/* For each element, whether a and b differ by at most the tolerance times `scale`. */
kiln_tensor kiln_is_near(kiln_tensor a, kiln_tensor b, kiln_tensor scale);
kiln_tensor kiln_is_simplex(kiln_tensor t);
kiln_tensor kiln_is_ordered(kiln_tensor t);
kiln_tensor kiln_is_lower_cholesky(kiln_tensor t);
kiln_tensor kiln_is_positive_definite(kiln_tensor t);

#endif
