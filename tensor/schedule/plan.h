/* A plan: a step graph cut into passes, with the storage between them and each pass's place on
 * the machine. It lives in the graph's arena. */
#ifndef KILN_TENSOR_SCHEDULE_PLAN_H
#define KILN_TENSOR_SCHEDULE_PLAN_H

#include "tensor/backends/transfer.h"
#include "tensor/terms/step.h"

enum {
    KILN_WARP = 32,
    KILN_BLOCK = 256,
    KILN_WARPS = KILN_BLOCK / KILN_WARP,
    KILN_WIDE_AXIS = 16, /* from this length, an axis within a row is contiguous and gets lanes */
    KILN_HISTORY = 4096  /* the losses that a GPU keeps between two waits of the host */
};

typedef struct kiln_target {
    bool gpu;
    int lanes;           /* of a CPU's vectors */
    int threads;         /* that share a CPU worker's large passes */
    int multiprocessors; /* of a GPU */
    bool tf32;           /* it has TF32 tensor cores, and products may use them */
    int64_t seed_key;
} kiln_target;

/* Binding memory is freed once the passes that run only once have run. */
typedef enum kiln_region { KILN_KEPT, KILN_BINDING, KILN_ON_CHIP } kiln_region;

typedef struct kiln_buffer {
    int number;
    const kiln_term *term; /* NULL for a pass's own tables and partial sums */
    const int64_t *table;  /* what fills it, if it is one of those tables */
    kiln_layout layout;
    kiln_axes varying; /* those whose strides depend on a plate's size */
    kiln_region region;
    int64_t offset; /* in bytes, within its region */
    int64_t half;   /* a double-buffered variable is `half` bytes further on at odd steps */
    bool exchanged;
} kiln_buffer;

/* Rows sorted by a key, and cut into chunks that each hold one key. */
typedef struct kiln_segments {
    int axis, target;
    kiln_term *key;
    int64_t chunks, most_chunks;           /* the second: of any one group */
    const int64_t *starts, *keys, *firsts; /* by chunk, by chunk, and by group */
    kiln_buffer *start_buffer, *key_buffer, *first_buffer;
} kiln_segments;

/* A root that adds up over a pass's rows. Its blocks or threads may leave partial sums. */
typedef struct kiln_accumulator {
    kiln_term *term;
    struct kiln_pass *pass;
    kiln_buffer *partials;
    int copies;   /* of each element that one column of blocks writes */
    int stage_at; /* its place in the block's shared memory, or -1 */
} kiln_accumulator;

typedef enum kiln_pass_kind {
    KILN_PASS_LOOP,
    KILN_PASS_PRODUCT,
    KILN_PASS_EXCHANGE,
    KILN_PASS_ORDERED, /* a scan, a Cholesky factor or a triangular solve */
    KILN_PASS_KEYED,   /* a GPU's scatter by keys that change at each step */
    KILN_PASS_FINISH   /* adds up a GPU's partial sums */
} kiln_pass_kind;

typedef struct kiln_pass {
    kiln_pass_kind kind;
    bool once; /* runs when the data is bound */
    bool puts; /* runs last, and only if the step commits */
    int row;
    kiln_term_list roots;       /* what it stores */
    kiln_term_list body;        /* what it computes, roots included, operands first */
    kiln_term_list reads;       /* what it loads */
    const kiln_term *waits_for; /* what kept it out of the previous pass over its rows */
    kiln_segments *segments;
    kiln_accumulator **accumulators;
    int accumulator_count;

    /* No term has two laned axes. On a CPU the lanes are a vector's, and run along the rows in
     * terms that have none; on a GPU they are threads that share a row. */
    kiln_axes laned, packed; /* the second: laned, and loaded 16 bytes at a time */
    int lanes;
    int rows_at_once; /* by a thread, or in a vector */
    int team;         /* how many groups of lanes share a chunk */
    int tiles;        /* into which blocks cut the one laned axis */
    bool unrolled, one_block, one_warp;
    bool generated; /* it is a kernel of ours, not a call to a library or the reducer */
    int blocks; /* on a GPU at most, as the runtime lowers it to what is resident; on a CPU, threads
                 */
    int stage_count;

    kiln_axes units;  /* of an ordered pass: the axes along which its work is independent */
    bool cooperative; /* a GPU's block shares each unit */
    bool by_lapack;   /* a CPU gives each unit's matrix to OpenBLAS */

    kiln_buffer wide, narrow; /* the two arrays of an exchange */
} kiln_pass;

/* A value that a kernel gets when it is launched: an address, a multiple of a grid, or a number. */
typedef struct kiln_argument {
    const char *name;
    const kiln_buffer *buffer;
    const int *blocks;
    int64_t value;
} kiln_argument;

/* A generated function, or one call to a library. Only a GPU puts several passes into one. */
typedef struct kiln_launch {
    kiln_pass **passes;
    int pass_count;
    bool once, one_block;
    bool commits; /* the step's last */
    bool repeats; /* the step's only one, so it takes many steps */
    kiln_argument *arguments;
    int argument_count;
} kiln_launch;

static inline bool kiln_launch_is_generated(const kiln_launch *launch) {
    return !launch->pass_count || launch->passes[0]->generated;
}

typedef struct kiln_plan {
    kiln_step_graph *graph;
    kiln_terms *terms;
    kiln_target target;
    kiln_segments **segments;
    kiln_pass **passes;
    kiln_buffer **buffers, **buffer_of; /* the second: by term id */
    kiln_launch *launches;
    int segments_count, pass_count, buffer_count, launch_count;
    kiln_buffer *control; /* on a GPU: the step, then the ring of losses */
    kiln_buffer *scratch; /* on a CPU: arrays too large for the stack */
    int scratch_each;     /* how many of its elements are one thread's */
    int64_t region_bytes[2];
} kiln_plan;

/* ---- plan.c ---- */

/* Schedules a lowered, sharded graph and appends its source. The arena's escape must be set. */
void kiln_plan_build(kiln_plan *plan, kiln_step_graph *graph, kiln_target target,
                     kiln_text *source);
kiln_program_facts kiln_plan_facts(const kiln_plan *plan, int plate);
void kiln_plan_describe(const kiln_plan *plan, kiln_text *text);

/* ---- The stages, in order ---- */

void kiln_drop_slopes(kiln_plan *plan);                  /* rewrites.c */
void kiln_choose_scatters(kiln_plan *plan);              /* scatters.c; before partitioning */
void kiln_unmask_products(kiln_plan *plan);              /* rewrites.c; before partitioning */
void kiln_hoist_statics(kiln_plan *plan);                /* rewrites.c */
void kiln_lower_scatters(kiln_plan *plan);               /* scatters.c */
void kiln_form_passes(kiln_plan *plan);                  /* passes.c */
void kiln_lay_out_buffers(kiln_plan *plan);              /* buffers.c */
void kiln_map_pass(kiln_plan *plan, kiln_pass *pass);    /* mapping.c */
void kiln_map_ordered(kiln_plan *plan, kiln_pass *pass); /* ordered.c */
void kiln_form_launches(kiln_plan *plan);                /* launches.c */
void kiln_place_buffers(kiln_plan *plan);                /* buffers.c */

/* ---- Shared between the stages ---- */

/* Sorts the rows by `keys`, which it overwrites, and returns each position's row. */
const int64_t *kiln_sort_rows(kiln_plan *plan, kiln_segments *segments, int64_t *keys);
kiln_segments *kiln_segments_of(const kiln_plan *plan, const kiln_term *scatter);
kiln_buffer *kiln_add_buffer(kiln_plan *plan, kiln_type type, int64_t count, bool once);
/* A rough count of the operations behind one element, back to what is loaded; at most `cap`. */
int kiln_term_weight(const kiln_term *term, const bool *stored, int cap);
/* Whether the root adds up over the rows of its pass. */
bool kiln_accumulates(const kiln_pass *pass, const kiln_term *term);
const kiln_term *kiln_ordered_term(const kiln_pass *pass); /* its scan, factor or solve */
/* A product pass's operands, in the order that makes the result's rows contiguous. */
kiln_product kiln_oriented_product(const kiln_plan *plan, const kiln_pass *pass);
/* The leading dimension of a matrix, which is `transposed` if its rows are not contiguous. */
int64_t kiln_leading_dimension(const kiln_plan *plan, const kiln_term *matrix, int rows,
                               int columns, bool *transposed);
int kiln_pack_size(const kiln_plan *plan); /* the reals in 16 bytes */
/* How many iterations a thread, or a CPU, spends on an axis within a row. */
int64_t kiln_local_extent(const kiln_plan *plan, const kiln_pass *pass, int axis);
/* How many threads add up one element in a finish. */
int kiln_finish_lanes(const kiln_plan *plan, const kiln_accumulator *accumulator, bool one_block);

#endif
