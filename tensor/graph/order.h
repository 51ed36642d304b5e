/* Whether a graph depends on the order of a column's codes, or on that of its rows. */
#ifndef KILN_TENSOR_GRAPH_ORDER_H
#define KILN_TENSOR_GRAPH_ORDER_H

#include "tensor/graph.h"

/* What a run has built in the current graph. It lives in that graph's memory. */
typedef struct kiln_survey kiln_survey;

kiln_survey *kiln_survey_create(void); /* NULL on failure */
/* Add all of these before any question. How an opaque tensor was made is of no account. A result is
 * a log density if it is `scored`, and else a value that is only recorded. */
void kiln_survey_add_opaque(kiln_survey *survey, kiln_tensor t);
void kiln_survey_add_result(kiln_survey *survey, kiln_tensor t, const char *name, bool scored);

/* These return the name of a result that does so, or NULL. */
/* Computes with the codes, which run up to levels - 1, or asks which is larger. */
const char *kiln_survey_computes_with(kiln_survey *survey, kiln_tensor codes, int64_t levels);
/* Indexes a sequence by them: a running sum, a scan, a trend, or a vector whose lags are scored. */
const char *kiln_survey_indexes_sequence(kiln_survey *survey, kiln_tensor codes);
/* Pairs the first axis of one of the arrays with a sequence, or picks from it by position. Sets
 * *which to that array's place in the list. */
const char *kiln_survey_uses_row_order(kiln_survey *survey, const kiln_tensor *arrays, int count,
                                       int *which);
/* Compares two tensors of codes, chooses between them, or picks from one vector by both. */
const char *kiln_survey_mixes(kiln_survey *survey, kiln_tensor codes, kiln_tensor other);

/* An axis among whose elements codes choose without a take: as a categorical's value does, or by
 * being compared with an arange. */
typedef struct kiln_selection {
    uint32_t next; /* where the search goes on; starts as 0 */
    const char *result;
    kiln_tensor table; /* {0} for an arange */
    int axis;
    int64_t size;
} kiln_selection;
bool kiln_survey_next_selection(kiln_survey *survey, kiln_tensor codes, kiln_selection *found);

/* The tensor whose elements t only selects, moves or converts; or {0}. */
kiln_tensor kiln_shown_by(kiln_tensor t);

/* Sees each index before it is checked against an axis of `size` elements, and may replace it.
 * `table` is {0} if it is a constant. Each thread has its own hook. */
typedef struct kiln_index_hook {
    kiln_tensor (*call)(void *context, kiln_tensor index, kiln_tensor table, int axis,
                        int64_t size);
    void *context;
    bool defers; /* the data is made up, so an index that it puts out of range is left to the run */
} kiln_index_hook;
kiln_index_hook kiln_index_hook_set(kiln_index_hook next); /* returns the one it replaces */

#endif
