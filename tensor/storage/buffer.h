/* Buffers: how each term is laid out, if it comes to be stored. Layouts are chosen before fusion,
 * so that the libraries get the ones they need and the cost model sees every stride. */
#ifndef KILN_TENSOR_STORAGE_BUFFER_H
#define KILN_TENSOR_STORAGE_BUFFER_H

#include "tensor/rewrite/rewrite.h"
#include "tensor/terms/layout.h"

typedef enum kiln_region {
    KILN_KEPT,
    KILN_BINDING,   /* freed once the passes that run only once have run */
    KILN_ONE_BLOCK, /* the shared memory of a launch of one block */
    KILN_TILE,      /* a block's shared memory, with its rows of a paired product */
    KILN_TEAM       /* an array within a kernel, of which each team of lanes has its own */
} kiln_region;

/* The sizes of a sparse array's stored form; see bitmaps.c. Any other has no levels. */
typedef struct kiln_bitmaps {
    int levels;
    int64_t nodes, entries;
} kiln_bitmaps;

typedef struct kiln_buffer {
    int number;
    const kiln_term *term; /* NULL for a pass's own tables and partial sums */
    const int64_t *table;  /* what fills it, if it is one of those tables */
    kiln_layout layout;
    kiln_bitmaps bitmaps;
    kiln_axes varying;        /* those whose strides depend on a plate's size */
    struct kiln_buffer *base; /* of a view: whose memory it reads, */
    int64_t start;            /* and from which element */
    /* A variable has two halves, this many bytes apart, and a step reads one and writes the other.
     * So has a stepwise scan's carry, which changes halves at each turn of the scan. */
    int64_t half;
    bool by_turn;
    bool is_streamed; /* it holds two windows of an array's rows; see backends/feed.h */

    kiln_region region;
    int64_t offset; /* in bytes, within its region */
    bool is_used;
    bool is_twin; /* another buffer of the same array fills its memory */
} kiln_buffer;

static inline kiln_buffer *kiln_base_of(kiln_buffer *buffer) {
    return buffer->base ? buffer->base : buffer;
}
static inline int64_t kiln_buffer_bytes(const kiln_buffer *buffer) {
    const kiln_bitmaps *sparse = &buffer->bitmaps;
    int64_t elements = sparse->levels ? sparse->entries + 1 : buffer->layout.count;
    return 8 * sparse->nodes + elements * kiln_element_bytes(&buffer->layout);
}
static inline int64_t kiln_divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t kiln_round_up(int64_t value, int64_t unit) {
    return (value + unit - 1) / unit * unit;
}
/* An affine gather is a view: other strides through its source's memory. */
static inline bool kiln_term_is_view(const kiln_term *term) {
    return term->op == KILN_OP_GATHER && term->buffer && term->buffer->base;
}
static inline kiln_term *kiln_behind_views(kiln_term *term) {
    while (kiln_term_is_view(term)) term = term->in[0];
    return term;
}

enum { KILN_ALIGNMENT = 256 }; /* bytes */

/* ---- buffers.c ---- */

typedef struct kiln_order {
    int count, axes[KILN_MAX_AXES]; /* the last varies fastest */
} kiln_order;

/* The order in which a set of axes is merged into one, where a library needs that. */
kiln_order kiln_merging_order(const kiln_terms *terms, kiln_axes axes);
kiln_order kiln_order_join(kiln_order outer, kiln_order inner);
/* The order that suits kernels, with the `leading` axes outermost. */
kiln_order kiln_usual_order(const kiln_terms *terms, kiln_axes axes, kiln_axes leading);
/* That, or the order that a library has asked of another term with the same axes. Workers on unlike
 * machines may call libraries for different terms, so one that they exchange never follows those.
 */
kiln_order kiln_habitual_order(const kiln_compiler *compiler, const kiln_term *term);
/* If `padded`, wide rows start at a multiple of a pack. */
void kiln_lay_out(const kiln_compiler *compiler, kiln_buffer *buffer, kiln_order order,
                  bool padded);
kiln_buffer *kiln_add_buffer(kiln_compiler *compiler, kiln_type type, int64_t count);
/* Gives the term a buffer. Within a stepwise scan, that holds one step. */
kiln_buffer *kiln_give_buffer(kiln_compiler *compiler, kiln_term *term, kiln_order order,
                              bool padded);
/* The term's buffer, which gets the usual layout if it has none yet. */
kiln_buffer *kiln_buffer_for(kiln_compiler *compiler, kiln_term *term);
bool kiln_becomes_view(const kiln_terms *terms, const kiln_term *term);
/* Whether its stride along the axis is 1, whatever the plates' sizes. */
bool kiln_is_contiguous(const kiln_buffer *buffer, int axis);
bool kiln_same_strides(const kiln_buffer *a, const kiln_buffer *b); /* along the same axes */
int kiln_pack_size(const kiln_terms *terms); /* the reals in a GPU's widest load */

/* ---- bitmaps.c: both take a sparse array's own buffer, once it is laid out ---- */

void kiln_size_bitmaps(kiln_terms *terms, kiln_buffer *buffer);
void kiln_fill_bitmaps(const kiln_terms *terms, const kiln_buffer *buffer, void *to); /* zeroed */

/* ---- matrices.c ---- */

/* A buffer as a library sees it. Strides are in elements. */
typedef struct kiln_matrices {
    const kiln_buffer *buffer;
    int64_t count, rows, columns;
    int64_t stride, leading; /* between matrices; between rows, or columns if `by_columns` */
    bool by_columns;
} kiln_matrices;

/* Those of a contraction's, factor's or solve's operand, or with KILN_RESULT of the term itself. */
enum { KILN_RESULT = -1 };
kiln_matrices kiln_matrices_of(const kiln_terms *terms, const kiln_term *call, int operand);
/* A contraction as c = a b, with the rows of c contiguous. */
typedef struct kiln_product {
    kiln_matrices a, b, c;
} kiln_product;

kiln_product kiln_product_of(const kiln_terms *terms, const kiln_term *contraction);
kiln_product kiln_transposed_product(kiln_product product);
/* The axes that merge into c's matrices, its rows and its columns. */
void kiln_result_orders(const kiln_terms *terms, const kiln_term *contraction,
                        kiln_order orders[3]);
/* How much of the depth cuBLAS takes in each of the products that it adds up; often all. */
int64_t kiln_slice_depth(kiln_product product, kiln_type type);
/* A rule that lays out a call's operands and result, and copies an operand that cannot be. */
kiln_rule kiln_lay_out_call;

/* ---- narrow.c ---- */

/* Gives narrow types to buffers of data, once every view exists. `list` has all the terms. */
void kiln_narrow_arrays(kiln_compiler *compiler, kiln_term_list list);

/* ---- layouts.c ---- */

/* Makes every buffer whose layout its users decide. No term is rewritten after this. */
void kiln_choose_layouts(kiln_compiler *compiler);

#endif
