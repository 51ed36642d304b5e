/* Sparse updates, as the layers above tensor/ see them. A lookup is a table of variables that a
 * loss reads only at the few keys that each step names. A program that is given one computes and
 * updates only those rows of whatever runs along the table.
 *
 * If the loss also sums over the table, as a prior does, a row that the step visits counts for one
 * over its chance of a visit, so that loss and gradients stay unbiased. Its own update then sees an
 * unbiased estimate of its whole gradient. Rows that no key ever names are visited in turn. */
#ifndef KILN_TENSOR_LOOKUPS_H
#define KILN_TENSOR_LOOKUPS_H

#include "tensor/graph.h"

typedef struct kiln_lookup_variable {
    kiln_tensor variable;
    int axis; /* that runs along the table */
} kiln_lookup_variable;

typedef struct kiln_lookup {
    struct kiln_lookup *next;
    const char *name; /* of the table's plate, or else of its first variable */
    kiln_lookup_variable *variables;
    int variable_count;
    /* For each row, the share of the steps that visit it; {0} unless the keys are data. A program
     * that has to update the whole table after all reads it as 1. */
    kiln_tensor chances;
    double interval; /* the steps between two visits, averaged over those rows that get any */

    int64_t visits;         /* in a step */
    int plate;              /* of the table's size, with those as its batch */
    const int64_t *unnamed; /* those rows, in `turns` lists of `unnamed_at_once` */
    int64_t turns, unnamed_at_once;
} kiln_lookup;

typedef struct kiln_lookup_criteria {
    int64_t least_rows;
    double least_ratio; /* of those to a step's keys */
    bool needs_chances;
} kiln_lookup_criteria;

/* The loss's lookups, in the current graph's memory. NULL if there are none, or with an error. */
kiln_lookup *kiln_find_lookups(kiln_tensor loss, kiln_lookup_criteria criteria);

/* The chances of a variable's rows, shaped to broadcast with it; {0} if no lookup has any. */
kiln_tensor kiln_visit_chances(const kiln_lookup *lookups, kiln_tensor variable);

#endif
