/* The loop form: a kernel as loops and statements, with every choice made.
 *
 * A kernel walks its *rows*, a set of axes, and gives each row to a *team* of lanes: the threads of
 * a warp or a block, or the elements of a CPU's vector. Every other axis is a loop within the row,
 * which the lanes may share. A value stays in registers if its users run in the same loops, and
 * else goes through one of the team's arrays, in shared memory or on the stack. */
#ifndef KILN_TENSOR_LOOPS_KERNEL_H
#define KILN_TENSOR_LOOPS_KERNEL_H

#include "tensor/storage/buffer.h"

/* That a scalar has this truth value; it always holds if `test` is NULL. */
typedef struct kiln_condition {
    kiln_term *test;
    bool value;
} kiln_condition;

static inline bool kiln_conditions_equal(kiln_condition a, kiln_condition b) {
    return a.test == b.test && a.value == b.value;
}

/* What a kernel computes. */
typedef struct kiln_body {
    kiln_term_list terms;     /* by increasing id */
    kiln_term_list stores;    /* those of them that other passes need */
    kiln_term_list reads;     /* what it loads; for a view, that is the source */
    kiln_axes fixed;          /* the time of a stepwise scan around it, which a launch is given */
    kiln_condition condition; /* without which nothing needs its results */
    bool once;                /* it runs when the data is bound */
} kiln_body;

/* How a body is spread over the machine. */
typedef struct kiln_spread {
    kiln_order rows;
    kiln_axes laned;  /* the axes within a row that the lanes share */
    int lanes;        /* of a team */
    int rows_at_once; /* neighbours along the last of `rows`, in one thread or one vector */
    int tiled, tiles; /* an axis in a row that blocks share, or KILN_NO_AXIS; and how many do */
    int tile_width;   /* if it is not 0, a block walks tiles of KILN_TILE_ROWS by so many columns */
    bool one_block;   /* it can share a launch with other such kernels */
    bool by_kept;     /* a sum with several laned axes gives all lanes to one that it keeps */
} kiln_spread;

/* One way to go along an axis. At iteration s, with s = q * pack + e, the position is
 * ((tile * trips + q) * lanes + the lane's number / lane_stride % lanes) * pack + e. */
typedef struct kiln_loop {
    int axis;
    int lanes, lane_stride, pack;
    int64_t trips;
    bool is_tiled;
    bool is_row;    /* over the rows that go at once */
    bool has_spare; /* some positions lie past the axis's end */
} kiln_loop;

enum { KILN_MOST_LOOPS = 64 };
typedef uint64_t kiln_loops; /* a set of a kernel's loops, by their numbers */
/* NOLINTBEGIN(bugprone-macro-parentheses): `n` is declared. */
#define KILN_EACH_LOOP(n, set)                                                                     \
    for (int n = 0; n < KILN_MOST_LOOPS && (set) >> n; n++)                                        \
        if ((set) >> n & 1)
/* NOLINTEND(bugprone-macro-parentheses) */

typedef enum kiln_statement_kind {
    KILN_LOAD,       /* from a buffer, or a leaf's value */
    KILN_COMPUTE,    /* an elementwise op */
    KILN_FETCH,      /* from a buffer, at the indices `in` */
    KILN_ACCUMULATE, /* one addend of a sum, a maximum or a segment */
    KILN_FOLD,       /* an accumulator, across lanes, once its loops have ended */
    KILN_COLLECT,    /* the warps' parts of a sum */
    KILN_STORE,
    KILN_SCATTER, /* adds in[0] to a buffer at the other operands, or for a put writes it there */
    KILN_STATE,   /* a scan's carry, which holds in[0] at first */
    KILN_ADVANCE, /* sets the state in[0] to in[1] */
    KILN_MATRIX,  /* a factor, or a solve by `matrix`, in place */
    KILN_SETTLE,  /* no code: it ends the loops that write an array, before those that read it */
    KILN_SCAN,    /* the loop over time */
    KILN_ROWS     /* the walk over the rows */
} kiln_statement_kind;

/* An array of a team's own. */
typedef struct kiln_local {
    kiln_buffer buffer;
    kiln_axes axes; /* those that it may need; the layout has those that it does */
    int innermost;  /* the axis to make contiguous */
    int parts;      /* copies of it, one for each warp, `part_stride` elements apart */
    int64_t part_stride;
    struct kiln_scope *home;
    int64_t scratch_at; /* its place in the team's scratch memory, or -1 if it is on the chip */
    const struct kiln_statement *writer,
        *reader; /* since the last barrier, while they are placed */
} kiln_local;

typedef struct kiln_statement {
    kiln_statement_kind kind;
    const kiln_term *term;
    kiln_type type;
    int number;
    kiln_loops loops;
    int vector_axis;                     /* on a CPU, the axis that its vectors run along, if any */
    bool is_vector;                      /* whether its value is one */
    struct kiln_statement *owner;        /* the scan or walk that it is in, if any */
    struct kiln_statement **in, **needs; /* the second: all that must come first */
    int in_count, need_count;

    kiln_buffer *buffer;
    kiln_local *local, *matrix; /* the first: if that is the buffer */
    int lanes_from, lanes_to;   /* of a fold: the bits of the lanes' numbers that it sums over */
    int writer_period,
        writers; /* a lane stores if its number modulo the first is below the second */
    struct kiln_split_sum *sum; /* of an accumulator or a store that leaves partial sums */
    bool is_inlined;            /* it is spelled where it is used, and has no place of its own */
    bool is_pinned;             /* a user runs in other loops */

    struct kiln_scope *scope, *inner; /* where it runs; of a scan or walk, what it runs */
    struct kiln_scope *home;          /* where its value is declared */
    kiln_loops slots;                 /* the dimensions of that value's array */
    int64_t scratch_at;               /* of that array, as for a local one */
    int mark, first_use, last_use;
} kiln_statement;

typedef struct kiln_scope_item {
    kiln_statement *statement;
    struct kiln_scope *loop;
    bool after_barrier;
} kiln_scope_item;

typedef struct kiln_scope {
    struct kiln_scope *parent;
    int loop;        /* its number, or -1 */
    kiln_loops open; /* its own and its ancestors' */
    int unroll;      /* iterations written out at once; 0 for all of them */
    kiln_scope_item *items;
    int item_count, depth;
    int begin, end; /* among the statements, in the order that they run */
} kiln_scope;

/* A stored sum that several blocks, threads or tiles add to. */
typedef struct kiln_split_sum {
    const kiln_term *term;
    /* NULL if each row has its own, and only tiles share it; of a paired product, the walk. */
    kiln_statement *accumulator;
    kiln_local *stage;     /* where a block's warps meet, or NULL */
    kiln_buffer *partials; /* or NULL, if the kernel writes the result itself */
    kiln_type type;        /* of those */
    bool by_warp;          /* with no stage, each warp leaves a copy */
    int copies;            /* of each element, from one column of blocks; 0 without partials */
    bool by_element;       /* an element's copies lie side by side */
    int64_t scratch_at;    /* of a CPU thread's totals */
    struct kiln_kernel *kernel;
} kiln_split_sum;

/* What one lane does in one run of a scope. */
typedef struct kiln_tally {
    double instructions;
    double code;   /* the instructions that are written out */
    double lines;  /* that its warp takes from the first-level cache */
    double bytes;  /* that its team fetches from further away */
    double stalls; /* waits for memory that nothing in the lane overlaps */
    double barriers;
    double depth; /* of loads that wait for loads, and have yet to count as stalls */
} kiln_tally;

typedef struct kiln_kernel {
    kiln_body body;
    kiln_spread spread;
    bool on_gpu;
    kiln_axes rows;
    int row; /* the last of them, or KILN_NO_AXIS */
    kiln_segments *segments;
    bool has_empty_rows; /* it runs once even where a worker has none, for results that lack them */

    kiln_loop loops[KILN_MOST_LOOPS];
    kiln_statement **statements, *walk;
    kiln_scope *top;
    kiln_local **locals;
    kiln_split_sum **sums;
    int loop_count, statement_count, local_count, sum_count;
    kiln_loops indexed; /* those that index an array in registers, and so are unrolled */

    int threads; /* of a block */
    int blocks;  /* at most, as the runtime lowers it to what is resident; on a CPU, its threads */
    double block_turns; /* of a GPU's blocks, all together */
    int chunk_teams;    /* how many share a segment's chunk */
    int64_t block_rows; /* on a CPU, how many go by before the sums move to float64 */
    int64_t shared_bytes, scratch_bytes; /* of a block; of a team */
    int64_t local_bytes;                 /* of a GPU thread's arrays that fit in no registers */
    kiln_buffer *scratch;
    int registers;
    int repeated_registers;     /* that would hold what it loads again */
    bool is_barely_optimised;   /* a CPU's, whose code is long and runs once a step */
    kiln_tally setup, row_work; /* outside the walk, and in one turn of it */
    double memory_bytes;        /* that it must read and write, each once */
    double time;                /* an estimate, with its launch */
} kiln_kernel;

static inline int64_t kiln_loop_extent(const kiln_loop *loop) { return loop->trips * loop->pack; }

static inline bool kiln_is_scan(const kiln_kernel *kernel) {
    return kernel->body.stores.items[0]->op == KILN_OP_HISTORY;
}

/* ---- search.c ---- */

/* The spread with the least estimated time, which it returns; INFINITY if one kernel cannot compute
 * the body. It leaves nothing in the arena. */
double kiln_choose_spread(kiln_compiler *compiler, const kiln_body *body, kiln_spread *best);
/* A spread for work within the tiles of a product, if the body allows one. */
bool kiln_spread_over_tiles(kiln_compiler *compiler, const kiln_body *body, int rows, int columns,
                            kiln_spread *spread);
/* The kernel for either choice, with its scratch memory and partial sums. */
kiln_kernel *kiln_build_kernel(kiln_compiler *compiler, const kiln_body *body, kiln_spread spread);

/* ---- The stages of one kernel, in order ---- */

bool kiln_make_statements(kiln_compiler *compiler, kiln_kernel *kernel); /* statements.c */
void kiln_arrange_loops(kiln_compiler *compiler, kiln_kernel *kernel);   /* nest.c */
void kiln_place_values(kiln_compiler *compiler, kiln_kernel *kernel);    /* values.c */
void kiln_place_barriers(kiln_kernel *kernel);                           /* barriers.c */
void kiln_tally_work(kiln_compiler *compiler, kiln_kernel *kernel);      /* work.c */
void kiln_size_grid(kiln_compiler *compiler, kiln_kernel *kernel);       /* grid.c */
void kiln_estimate_time(kiln_compiler *compiler, kiln_kernel *kernel);   /* cost.c */

/* ---- Shared between them ---- */

int kiln_body_find(const kiln_body *body, const kiln_term *term); /* its place, or -1 */
int64_t kiln_slot_count(const kiln_kernel *kernel, kiln_loops loops);
bool kiln_is_in_registers(const kiln_kernel *kernel, const kiln_statement *s); /* of a GPU */
/* The loop among these that goes along the axis, or NULL. */
const kiln_loop *kiln_loop_along(const kiln_kernel *kernel, kiln_loops loops, int axis);
/* One that the lanes share, or NULL. */
const kiln_loop *kiln_laned_loop(const kiln_kernel *kernel, kiln_loops loops);
kiln_local *kiln_add_local(kiln_compiler *compiler, kiln_kernel *kernel, kiln_axes axes,
                           kiln_type type);
/* The axis along which a GPU thread moves a pack of the statement's buffer, or KILN_NO_AXIS. */
int kiln_packed_axis(const kiln_compiler *compiler, const kiln_kernel *kernel,
                     const kiln_statement *s);
/* A GPU's team that has much to compute, or waits for itself at each turn of a loop, would also
 * wait for memory. So a load may prefetch for a later turn: so many positions on along an axis, and
 * along the rows, that many for each team. */
typedef struct kiln_prefetch {
    int axis, positions; /* the first is KILN_NO_AXIS for none */
} kiln_prefetch;
kiln_prefetch kiln_prefetch_for(const kiln_compiler *compiler, const kiln_kernel *kernel,
                                const kiln_statement *s);
/* Whether a CPU has a vector form for the op; if not, it goes lane by lane. */
bool kiln_has_vector_form(const kiln_terms *terms, const kiln_statement *s);
double kiln_row_count(const kiln_terms *terms, const kiln_kernel *kernel);  /* of turns of a team */
double kiln_team_count(const kiln_terms *terms, const kiln_kernel *kernel); /* that have work */
double kiln_flush_instructions(const kiln_kernel *kernel); /* for a lane's sums over the rows */
int64_t kiln_partial_count(const kiln_split_sum *sum);     /* of elements */
int kiln_register_limit(const kiln_kernel *kernel);
int64_t kiln_shared_limit(const kiln_kernel *kernel); /* in bytes */
int kiln_resident_blocks(const kiln_kernel *kernel);  /* on one multiprocessor */

#endif
