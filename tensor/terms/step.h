/* A program's spec as terms: what a step computes, and the passes that share it among workers. */
#ifndef KILN_TENSOR_TERMS_STEP_H
#define KILN_TENSOR_TERMS_STEP_H

#include "tensor/program.h"
#include "tensor/terms/term.h"

/* Slots and outputs name their terms by position in `roots`, so that passes can replace them. */
enum { KILN_NO_ROOT = -1 };

typedef struct kiln_slot {
    kiln_term *variable;
    int initial; /* a copy with all the variable's axes */
    int next;    /* a next, a put, or KILN_NO_ROOT */
} kiln_slot;

typedef struct kiln_step_output {
    const kiln_node *node;
    kiln_dims dims;
    int root; /* a copy, which may lack some of the axes */
} kiln_step_output;

/* How a minibatch's data is streamed; see backends/feed.h. */
typedef struct kiln_streamed_batch {
    int64_t steps;      /* in a window; 0 if nothing is streamed */
    int batch, windows; /* the minibatch's axis, and that of the streamed arrays' rows */
} kiln_streamed_batch;

typedef struct kiln_step_graph {
    kiln_terms terms;
    kiln_term_list roots;
    kiln_slot *slots;
    kiln_step_output *outputs;
    int slot_count, output_count;
    int *slot_of, *output_of; /* by a node's id: one more than its place, or 0 */
    size_t node_count;        /* of those two; the graph may grow later */
    int loss, check;          /* float64 scalars; the step commits if the second is finite */
    int visited_tables;       /* those of the spec's lookups that are updated sparsely */
    kiln_streamed_batch stream;
} kiln_step_graph;

/* Calls `work` with the arena's escape set. */
kiln_status kiln_step_guard(kiln_step_graph *step, void (*work)(void *), void *context);
void kiln_step_lower(kiln_step_graph *step, const kiln_program_spec *spec, kiln_type real);
void kiln_step_rewrite(kiln_step_graph *step, kiln_rule *rule, void *context);
kiln_term_list kiln_step_terms(kiln_step_graph *step);
const kiln_slot *kiln_step_slot(const kiln_step_graph *step, const kiln_node *variable);
const kiln_step_output *kiln_step_output_of(const kiln_step_graph *step, const kiln_node *node);

/* ---- partition.c ---- */

/* Whether the term pairs different positions of the axis. */
bool kiln_term_crosses(kiln_terms *terms, const kiln_term *term, int axis);
/* A term that does, or NULL. */
const kiln_term *kiln_step_crossing(kiln_step_graph *step, int axis);
/* NULL if the plate can be split, else what prevents it. */
const char *kiln_step_obstacle(kiln_step_graph *step, int plate);
/* Gives the plate's axes this worker's share. */
void kiln_step_shard(kiln_step_graph *step, kiln_shard shard);
/* Follows each reduction across workers by an all-reduce. */
void kiln_step_partition(kiln_step_graph *step);
/* `table` is an axis that is split with the plate, or KILN_NO_AXIS. */
kiln_work kiln_step_work(kiln_step_graph *step, int plate, int table);

/* For each term, by id, the number of all-reduces on the longest path to it. Those of one level,
 * kind and staticness travel together. */
int *kiln_exchange_levels(kiln_terms *terms, kiln_term_list list);

/* ---- reorder.c ---- */

/* A sparse matrix is packed with its columns in order, so no step that has one may move those. */
bool kiln_is_sparse_columns(const kiln_term *term, int axis);
bool kiln_step_may_reorder(kiln_step_graph *step, int axis);
/* Gives the worker only those `local` rows of the axis. The step borrows the list. */
void kiln_step_reorder(kiln_step_graph *step, int axis, const int64_t *from);
/* Moves the axis's rows to their sorted positions, and puts `sorted` in the place of `key`. */
void kiln_step_sort(kiln_step_graph *step, int axis, const struct kiln_sorting *sorting,
                    kiln_term *key, kiln_term *sorted);
/* The rows of `from` that a table names by their place in the worker's share. */
kiln_term *kiln_term_rows(kiln_terms *terms, kiln_term *table, int from);

/* ---- stream.c ---- */

/* Streams the data of the minibatch that has the most, for a device with so many bytes. */
void kiln_step_stream(kiln_step_graph *step, int64_t memory);

#endif
