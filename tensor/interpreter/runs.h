/* Interpreting a static term a run of rows at a time, so that it needs little memory however long
 * the data is:
 *
 *     for (kiln_runs run = kiln_runs_of(terms, term, axis); kiln_next_run(&run);) ...
 *
 * The loop must reach its end, and its body must leave the terms' arena alone. */
#ifndef KILN_TENSOR_INTERPRETER_RUNS_H
#define KILN_TENSOR_INTERPRETER_RUNS_H

#include "tensor/interpreter/interpret.h"

typedef struct kiln_runs {
    int64_t first, count; /* of the run's rows */
    const double *values; /* at those; of a reduction over the rows, their part of it */
    kiln_layout layout;

    kiln_terms *terms;
    kiln_term *term;
    int axis;
    int64_t longest;
    kiln_arena before;
} kiln_runs;

/* The term has no draws, and no worker has been given a share of its axes yet. */
kiln_runs kiln_runs_of(kiln_terms *terms, kiln_term *term, int axis);
bool kiln_next_run(kiln_runs *runs);

#endif
