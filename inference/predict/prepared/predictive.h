/* The insides of a kiln_predictive. Programs have fixed shapes, so it compiles the model for blocks
 * of rows, with spare levels for the labels that the fit never saw. A call takes its rows through a
 * block at a time. Nothing but the queue for workers changes after creation. */
#ifndef KILN_INFERENCE_PREDICT_PREPARED_PREDICTIVE_H
#define KILN_INFERENCE_PREDICT_PREPARED_PREDICTIVE_H

#include "inference/predict/substitute.h"
#include "tensor/index_faults.h"

#include <kiln/predictive.h>
#include <pthread.h>

enum { KILN_MOST_POSITIONS = 1 << 30 }; /* rows in a call, and levels of a column */

/* The levels of a coded column. */
typedef struct kiln_level_set {
    const char *name;
    kiln_label_list known;
    kiln_label_index *index;
    bool as_text;        /* see kiln_data_labels */
    int64_t width;       /* how many labels the column has in a row */
    int family;          /* sets that share levels, or index one tensor, gain levels together */
    const char *refusal; /* why it cannot gain any; or NULL */
} kiln_level_set;

/* An array that a call's rows must have. */
typedef struct kiln_row_column {
    const char *name;
    kiln_column_use use;
    int64_t base, size; /* of an index; see kiln_index */
    int own, among;     /* of codes: its own set, and that in which it is coded */
    kiln_shape shape;   /* of one row */
    const char *user;   /* a site that needs it */
} kiln_row_column;

/* An array that is the same in every call. */
typedef struct kiln_fixed_array {
    struct kiln_fixed_array *next;
    const char *name;
    double fingerprint;
} kiln_fixed_array;

/* A variable with the block's rows of some columns, one after another. */
typedef struct kiln_block_input {
    struct kiln_block_input *next;
    kiln_tensor variable;
    int count, columns[];
} kiln_block_input;

typedef struct kiln_spare_levels {
    int64_t count;
    kiln_tensor codes, total; /* variables: which unseen level each is; all the call's levels */
} kiln_spare_levels;

/* The model, compiled for one size of block. The lists live in its graph. */
typedef struct kiln_block_program {
    kiln_graph *graph;
    int64_t rows;
    kiln_spare_levels *spares;              /* by set */
    kiln_tensor first_row, row_count, seed; /* variables */
    kiln_block_input *inputs;
    kiln_tensor *outputs; /* the draws of each site, and then of each check */
    const char **rules;   /* of those checks */
    int check_count;
    kiln_program **programs; /* by worker */
} kiln_block_program;

typedef enum kiln_block_kind {
    KILN_FEW_ROWS,
    KILN_MANY_ROWS,
    KILN_MANY_KNOWN_ROWS, /* with no spare levels, whose draws would be wasted */
    KILN_BLOCK_KINDS
} kiln_block_kind;

struct kiln_predictive {
    kiln_arena arena;
    int64_t draw_count, budget; /* the second as for kiln_simulate */
    kiln_draws *empty;    /* a result with no draws, for one row; it has the creation's warnings */
    double *fitted_draws; /* which the blocks borrow, as they do the record that `empty` shares */
    int *row_axes;        /* by site; -1 for one that has none */
    kiln_level_set *sets;
    int set_count;
    kiln_row_column *columns;
    int column_count;
    kiln_fixed_array *fixed;
    kiln_block_program blocks[KILN_BLOCK_KINDS]; /* one with no graph is not needed */

    int workers;
    double **scratch; /* by worker: room for any input or output of a block */
    pthread_mutex_t lock;
    pthread_cond_t freed;
    int *idle, idle_count;
    uint64_t tickets, served; /* how many threads have asked for a worker, and have had one */
};

/* ---- stand_in.c ---- */

/* A table of that many made-up rows, in front of the options' data. NULL on failure. */
kiln_data *kiln_stand_in_table(const kiln_posterior *fit, int64_t rows);
/* The table's own array of exactly that name, or NULL. */
const kiln_data_array *kiln_stand_in_array(const kiln_data *table, const char *name);

/* ---- trace_block.c ---- */

typedef struct kiln_block_trace {
    kiln_posterior posterior; /* the fit's, on the table */
    kiln_data *table;
    kiln_computation plan;
    kiln_replay run;
    kiln_answers answers;
    const kiln_literals *literals;
} kiln_block_trace;

/* Whether a tensor of the trace has an axis of that size. */
bool kiln_block_has_size(const kiln_block_trace *trace, int64_t size);
/* The axis of that size, or -1. */
int kiln_axis_of_size(kiln_shape shape, int64_t size);
/* `spares` is by set, and may be NULL. With a `probe`, which is a trace of other sizes, it fails
 * unless the result serves for any block. Leaves the trace's graph current. Free it either way. */
kiln_status kiln_trace_block(kiln_block_trace *trace, const kiln_predictive *predictive,
                             const kiln_posterior *fit, int64_t rows, const int64_t *spares,
                             const kiln_block_trace *probe);
void kiln_block_trace_free(kiln_block_trace *trace);

/* ---- compile_block.c ---- */

/* Takes over the trace's graph, and adds to the predictive's columns. Returns how many numbers its
 * largest input or output has. */
int64_t kiln_compile_block(kiln_block_program *block, kiln_predictive *predictive,
                           kiln_block_trace *trace, const int64_t *spares,
                           const kiln_placement *placement);
void kiln_block_program_free(kiln_block_program *block, int workers);

/* ---- read_rows.c ---- */

typedef struct kiln_read_column {
    kiln_source source;
    int32_t *codes; /* of codes: the set's for each of the array's own */
} kiln_read_column;

typedef struct kiln_unseen_levels {
    const char **labels;
    int64_t count, first; /* the second numbers them among all sets' */
} kiln_unseen_levels;

/* A call's rows. It borrows from their data set. */
typedef struct kiln_read_rows {
    kiln_arena arena;
    int64_t count;
    kiln_read_column *columns;
    kiln_unseen_levels *unseen; /* by set */
    int64_t unseen_count;
} kiln_read_rows;

/* Free the arena either way. */
kiln_status kiln_read_rows_from(kiln_read_rows *rows, const kiln_predictive *predictive,
                                const kiln_data *data, kiln_warnings *warnings);

#endif
