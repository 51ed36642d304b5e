/* The levels of coded columns, as a model sees them. */
#ifndef KILN_PPL_CORE_LEVELS_H
#define KILN_PPL_CORE_LEVELS_H

#include "io/labels/labels.h"
#include "ppl/core/columns.h"
#include "tensor/graph/order.h"

typedef enum kiln_level_order {
    KILN_UNSTATED,
    KILN_AS_SORTED, /* the model vouches for the order that the labels sort in */
    KILN_AS_STATED
} kiln_level_order;

typedef struct kiln_coded_column {
    struct kiln_coded_column *next;
    const char *name;
    kiln_label_list levels;
    int64_t seen; /* those of a fit come first; without one, all */
    kiln_level_order order;
    kiln_tensor codes; /* what the model got, if it has asked */
    kiln_tensor array; /* the leaf in that */
    const char *blank; /* a message that names its first blank cell, or NULL */
    bool counted;      /* by kiln_levels */
    bool shared;
    bool is_response; /* of a formula */
    /* The first of the columns that kiln_share_levels joined it with, which may be itself. */
    struct kiln_coded_column *first;
    /* A column by whose levels it has indexed a tensor, or NULL. */
    const struct kiln_coded_column *host;
    struct kiln_indexed_axis *axes; /* that have an element for each of its levels */
} kiln_coded_column;

/* A plate whose positions have labels that are no column's levels, as a design's columns do. */
typedef struct kiln_labelled_plate {
    const struct kiln_labelled_plate *next;
    const char *name;
    kiln_label_list labels;
} kiln_labelled_plate;

/* ---- levels.c ---- */

const kiln_labelled_plate *kiln_tracer_labelled_plate(const kiln_tracer *tracer, const char *name);
kiln_coded_column *kiln_tracer_find_coded(const kiln_tracer *tracer, const char *name);
/* The same, added if need be; NULL on failure. */
kiln_coded_column *kiln_tracer_add_coded(kiln_tracer *tracer, const char *name);
/* The labels of a coded column, in the order of their codes, or the names of a design's columns;
 * none for another name. */
kiln_label_list kiln_tracer_labels(const kiln_tracer *tracer, const char *name);
int64_t kiln_level_count(const kiln_tracer *tracer, const kiln_coded_column *column);
/* How the column's array is read; {0} for no column. */
kiln_reading kiln_reading_of(const kiln_tracer *tracer, const kiln_coded_column *column);
/* The column's elements, as codes of its levels. With `gaps`, a missing label is NaN. Sets its
 * `array`, whose name ends in `what`. */
kiln_tensor kiln_code_array(kiln_tracer *tracer, kiln_coded_column *column, const char *what,
                            bool gaps);
/* Adds the labels as files keep them: each followed by a NUL. */
void kiln_text_add_labels(kiln_text *text, kiln_label_list list);
/* For each of the `wanted` labels its code among `known`, or -1; in the graph's memory. */
int32_t *kiln_recoding(kiln_label_list known, kiln_label_list wanted);

/* ---- code_uses.c ---- */

/* Makes a column's codes index another column's levels by their labels. */
kiln_index_hook kiln_level_alignment(kiln_tracer *tracer);
/* Fails if the run depends on an order that its labels, or its rows, do not have. */
void kiln_check_order(const kiln_trace *trace);

#endif
