/* What exact sums over discrete values need from the graph: hidden axes, and knowing which elements
 * of one tensor the elements of another are computed from. */
#ifndef KILN_TENSOR_CHOICES_H
#define KILN_TENSOR_CHOICES_H

#include "tensor/graph.h"

/* ---- Hidden axes ---- */

/* An integer scalar that takes all the values 0 .. count-1 at once, along an axis that no shape
 * shows. All that is computed from it has that axis too, until one of the calls below removes it,
 * which must happen before a program's outputs. One name is one choice. */
kiln_tensor kiln_choice(const char *name, int64_t count);
/* These keep the shape of t. */
kiln_tensor kiln_choice_sum(kiln_tensor t, kiln_tensor choice);
kiln_tensor kiln_choice_max(kiln_tensor t, kiln_tensor choice);
kiln_tensor kiln_choice_logsumexp(kiln_tensor t, kiln_tensor choice);
/* t where the choice has that value, which broadcasts to it and may be another choice. */
kiln_tensor kiln_choice_at(kiln_tensor t, kiln_tensor choice, kiln_tensor value);
/* The value, as a real, for which t is greatest. NaN counts as the greatest of all. */
kiln_tensor kiln_best_choice(kiln_tensor t, kiln_tensor choice);

/* As kiln_bounds, but it reads the data that t is computed from, to find how many values a choice
 * needs. It covers every minibatch, and every step of a scan. */
void kiln_bounds_given_data(kiln_tensor t, double *low, double *high);

/* ---- Dependence, element by element ---- */

/* How a tensor depends on one axis of a source. Unless it is mixed, the elements at position i of
 * the tensor's `axis` depend only on the source's position i, or index[i] if there is an index. */
typedef struct kiln_axis_dependence {
    int axis; /* -1 if it is mixed, or the source's axis has size 1 */
    kiln_tensor index;
    const char *mixed_by; /* the op that makes an element depend on several positions, or NULL */
    bool at_step;         /* within a scan: in place of an axis, the position is that scan's step */
    int scan;
} kiln_axis_dependence;

typedef struct kiln_dependence {
    bool used;
    kiln_axis_dependence along[KILN_MAX_RANK]; /* for each axis of the source */
} kiln_dependence;

typedef struct kiln_tensor_list {
    int count;
    const kiln_tensor *items;
} kiln_tensor_list;

/* Fills one entry of `reach` for each target. The `inputs` count as leaves that vary: dependence
 * does not pass through one, and an index that is computed from one mixes. */
void kiln_find_dependence(kiln_tensor source, kiln_tensor_list inputs, kiln_tensor_list targets,
                          kiln_dependence *reach);
/* Whether two indices of threads, each of which may be {0}, are one. */
bool kiln_same_index(kiln_tensor a, kiln_tensor b);

/* For each element of the source, the sum of the elements of t that depend on it. `shape` is the
 * leading part of the source's, with 1 for any axis to ignore, and the result broadcasts to it. */
kiln_tensor kiln_dependence_collect(kiln_tensor t, const kiln_dependence *reach, kiln_shape shape);
/* The other way: t has such a shape, and no mixed axis. The result lines up with the target, whose
 * rank is given. */
kiln_tensor kiln_dependence_spread(kiln_tensor t, const kiln_dependence *reach, int rank);

/* ---- Scans ---- */

/* For a scan's history: the tensor within the body. `depth` gets the number of axes that it lacks,
 * which is 0 for any other tensor. */
kiln_tensor kiln_one_step(kiln_tensor t, int *depth);
/* Whether the plate is a scan's, and the targets use a carry whose next value uses the source. */
bool kiln_is_carried(kiln_tensor source, int plate, kiln_tensor_list targets);

typedef struct kiln_lag {
    int plate;
    kiln_tensor source, twin;
    kiln_tensor earlier_steps; /* 0, 0, 1, 2, ... */
} kiln_lag;

/* Rewrites the targets so that each such carry is its initial value at first, and later its next
 * value as computed from the twin, taken at the earlier steps. */
void kiln_lag_carries(kiln_lag lag, int count, kiln_tensor *targets);

#endif
