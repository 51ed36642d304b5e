/* The interface of a constraint, and of its bijection from unconstrained numbers. The calls treat
 * the constraint {0} as the real line. */
#ifndef KILN_PPL_CONSTRAINT_H
#define KILN_PPL_CONSTRAINT_H

#include "tensor/graph.h"

#include <kiln/constraints.h>

typedef struct kiln_constraint_type {
    int event_rank;   /* 0, or 1 for a set of vectors of the constraint's `size` */
    bool discrete;    /* then there is no bijection */
    int lost_size;    /* how much shorter the last axis is when unconstrained */
    const char *rule; /* the words after "must be"; NULL if its bounds say it all */
    /* A truth for each event, over the closed set; the constant 1 where kiln_bounds proves it. */
    kiln_tensor (*contains)(kiln_constraint self, kiln_tensor value);
    kiln_tensor (*forward)(kiln_constraint self, kiln_tensor raw);
    kiln_tensor (*inverse)(kiln_constraint self, kiln_tensor value);
    kiln_tensor (*log_det)(kiln_constraint self, kiln_tensor raw);
} kiln_constraint_type;

kiln_tensor kiln_constrain(kiln_constraint constraint, kiln_tensor raw);
kiln_tensor kiln_unconstrain(kiln_constraint constraint, kiln_tensor value);
/* log |det| of kiln_constrain's Jacobian at `raw`, one number for each of the constraint's events:
 * the shape of `raw`, less the last axis for a simplex. */
kiln_tensor kiln_constrain_log_det(kiln_constraint constraint, kiln_tensor raw);
kiln_shape kiln_unconstrained_shape(kiln_constraint constraint, kiln_shape shape);
kiln_tensor kiln_constraint_contains(kiln_constraint constraint, kiln_tensor value);

bool kiln_constraint_is_discrete(kiln_constraint constraint);
int kiln_constraint_event_rank(kiln_constraint constraint);
/* Whether values of this shape can meet it; if not, records an error. */
bool kiln_constraint_fits(kiln_constraint constraint, kiln_shape shape);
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

#endif
