/* Sparse updates in the compiler; see tensor/lookups.h. */
#ifndef KILN_TENSOR_TABLES_SPARSE_H
#define KILN_TENSOR_TABLES_SPARSE_H

#include "tensor/lookups.h"
#include "tensor/terms/step.h"

/* How a step uses the terms that run along one axis. */
typedef struct kiln_table_use {
    int axis;
    kiln_term_list keys;     /* none if some use needs all of the table */
    int64_t key_count;       /* their elements */
    bool is_summed;          /* in the loss */
    const unsigned *sources; /* of each term, by id */
} kiln_table_use;

/* ---- uses.c ---- */

kiln_table_use kiln_table_use_of(kiln_step_graph *step, int axis);
/* Whether each row of a term that runs along the table follows from no other row, and no key. */
bool kiln_is_by_row(const kiln_table_use *use, const kiln_term *term);

/* ---- chances.c ---- */

/* For each of the table's rows, the chance that a step's keys name it, in the current graph's
 * memory. NULL unless the keys are data at the rows of one minibatch. */
double *kiln_chances_of_keys(kiln_terms *terms, const kiln_table_use *use);

/* ---- sparse.c ---- */

/* Rewrites a lowered step so that it touches only the rows that it visits. */
void kiln_visit_lookups(kiln_step_graph *step, const kiln_lookup *lookups, bool on_gpu);

#endif
