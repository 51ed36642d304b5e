/* A plan: a step cut into passes, grouped into launches, with every buffer in its place. It lives
 * in the terms' arena. */
#ifndef KILN_TENSOR_SCHEDULE_PLAN_H
#define KILN_TENSOR_SCHEDULE_PLAN_H

#include "tensor/loops/kernel.h"

enum { KILN_HISTORY = 4096 }; /* the losses that a GPU keeps between two waits of the host */

enum { KILN_STREAMS = 4 };

typedef enum kiln_pass_kind {
    KILN_PASS_KERNEL,
    KILN_PASS_PRODUCT,
    KILN_PASS_FACTOR,
    KILN_PASS_SOLVE,
    KILN_PASS_EXCHANGE,
    KILN_PASS_FIRST, /* only on a CPU, by a hash table */
    /* Only on a GPU; see kernels/cuda_loops.h, cuda_keys.h and cuda_prefix.h. */
    KILN_PASS_FINISH,
    KILN_PASS_JOIN_SLICES,
    KILN_PASS_SORT,
    KILN_PASS_MERGE,
    KILN_PASS_RUN_STARTS,
    KILN_PASS_RUN_SUMS,
    KILN_PASS_RUN_CARRY,
    KILN_PASS_PREFIX,
    KILN_PASS_PREFIX_SPANS
} kiln_pass_kind;

/* How a GPU takes a product. */
typedef struct kiln_tiling {
    enum { KILN_BY_LIBRARY, KILN_BY_TF32, KILN_BY_SPLITTING } method;
    int blocks, tiles, threads, resident, shared_bytes; /* as of a launch */
    /* The rest: see kernels/cuda_split_product.h. */
    bool turned; /* it computes the transpose, b' a' */
    int columns, runs, slices;
    int64_t slice; /* of the depth */
} kiln_tiling;

typedef struct kiln_pass {
    kiln_pass_kind kind;
    kiln_body body;
    bool puts;             /* it runs last, and only if the step commits */
    const kiln_term *scan; /* the stepwise scan that runs it at each step, if any */
    kiln_kernel *kernel;
    struct kiln_pairing *pairing; /* if the kernel is two products and the pass between them */
    bool after_barrier;           /* it needs an earlier pass of its launch */

    kiln_split_sum **sums; /* that a finish adds up */
    int sum_count;
    int64_t span; /* of the runs that a merge or a carry joins; of a block's steps in a prefix */
    kiln_buffer *from, *to; /* besides its terms: sorted keys, a hash table, a product's slices or a
                               factor's state */
    kiln_tiling tiling;
    kiln_body epilogue;       /* of a product, if it has terms; see epilogues.c */
    kiln_buffer wide, narrow; /* the two arrays of an exchange */
} kiln_pass;

/* A product with an epilogue is itself stored only if another pass needs it. */
static inline kiln_term_list kiln_pass_stores(const kiln_pass *pass) {
    return pass->epilogue.terms.count ? pass->epilogue.stores : pass->body.stores;
}
static inline bool kiln_pass_calls_library(const kiln_pass *pass) {
    return pass->kind >= KILN_PASS_PRODUCT && pass->kind <= KILN_PASS_SOLVE;
}

/* A value that a kernel gets when it is launched: an address, a multiple of a grid, or a number. */
typedef struct kiln_kernel_argument {
    const char *name;
    const kiln_buffer *buffer;
    bool second_half; /* of that buffer */
    bool is_time;     /* of its stepwise scan */
    const int *blocks;
    int64_t value;
} kiln_kernel_argument;

/* A generated function, or a call to a library. Only a GPU puts several passes into one. */
typedef struct kiln_launch {
    kiln_pass **passes;
    int pass_count;
    const kiln_term *scan;
    bool once, one_block;
    bool generated;
    bool commits; /* a GPU's last of the step */
    bool repeats; /* the step's only one, so it takes many steps */
    int *blocks, tiles, threads;
    int resident;     /* blocks on a multiprocessor that its compiler must leave room for, or 0 */
    int shared_bytes; /* beyond those that its source declares */
    int stream;
    int *after, after_count; /* the earlier launches that it must wait for */
    int ended[KILN_STREAMS]; /* it starts after each stream's launches before this one have ended */
    kiln_kernel_argument *arguments;
    int argument_count;
    int function;       /* the first launch that does the same, whose function it shares */
    const char *source; /* of that function, if this is that launch; else empty */
} kiln_launch;

typedef struct kiln_plan {
    kiln_compiler compiler;
    kiln_pass **passes;
    kiln_launch *launches;
    int pass_count, launch_count;
    kiln_buffer *control;                  /* on a GPU: the step, then the ring of losses */
    kiln_buffer *workspaces[KILN_STREAMS]; /* of those that call cuBLAS */
    int64_t region_bytes[2];
} kiln_plan;

/* ---- plan.c ---- */

/* Plans a lowered, sharded graph. The arena's escape must be set. */
void kiln_plan_build(kiln_plan *plan, kiln_step_graph *graph, kiln_machine machine,
                     int64_t seed_key);
kiln_program_facts kiln_plan_facts(const kiln_plan *plan, int plate);
int kiln_launches_in_step(const kiln_plan *plan); /* a stepwise scan's at each of its turns */

/* ---- describe.c ---- */

void kiln_plan_describe(const kiln_plan *plan, kiln_text *text);
void kiln_pass_describe(const kiln_plan *plan, const kiln_pass *pass, kiln_text *text);

/* ---- The stages after the rewrites and the layouts, in order ---- */

void kiln_form_passes(kiln_plan *plan);          /* passes.c */
void kiln_add_epilogues(kiln_plan *plan);        /* epilogues.c */
void kiln_gather_windows_again(kiln_plan *plan); /* windows.c */
void kiln_form_launches(kiln_plan *plan);        /* launches.c */
void kiln_place_buffers(kiln_plan *plan);        /* memory.c */

/* ---- passes.c ---- */

/* The one pass that needs the term; -1 if there are several, or the program does. */
int kiln_only_reader(const kiln_plan *plan, const kiln_term *term);
void kiln_remove_pass(kiln_plan *plan, int place);
/* Whether it is a kernel, within that scan or none, of which parts can be done elsewhere. */
bool kiln_can_part_pass(const kiln_pass *pass, const kiln_term *scan);
/* The part of the body that makes these stores, if it can read the terms `made`, and has the
 * value of `known`. */
kiln_body kiln_part_of_body(kiln_terms *terms, const kiln_body *body, kiln_term_list stores,
                            kiln_term_list made, const kiln_term *known);

/* ---- launches.c ---- */

/* How many threads add up one element in a finish. */
int kiln_finish_lanes(const kiln_plan *plan, const kiln_split_sum *sum, bool one_block);

/* How many series a block of a prefix takes. */
int kiln_prefix_width(const kiln_terms *terms, const kiln_term *prefix);

/* How many share a pack of the result, where a product's slices are added up. */
int kiln_join_lanes(const kiln_pass *pass);

/* ---- products.c ---- */

kiln_tiling kiln_choose_tiling(const kiln_compiler *compiler, const kiln_term *contraction);

/* ---- streams.c ---- */

void kiln_choose_streams(kiln_plan *plan);
/* Whether it waits for every launch before it, and every later one for it. */
bool kiln_launch_joins(const kiln_launch *launch);

#endif
