/* What the host gives to cpu_product.h. */
#ifndef KILN_KERNELS_CPU_PRODUCT_CALL_H
#define KILN_KERNELS_CPU_PRODUCT_CALL_H

/* The most that is packed at once: a block of b, and a band of the rows of a. */
enum {
    K_BLOCK_DEPTH = 384,
    K_BLOCK_BYTES = 384 << 10,
    K_BAND = 48,
    K_WORKSPACE_BYTES = K_BLOCK_BYTES + K_BAND * K_BLOCK_DEPTH * 8
};

/* c = a b. Strides are in elements, and one of each matrix's two is 1. Loads may run up to a vector
 * past an operand's end. The workspace starts at a whole vector. */
typedef struct k_product_call {
    const void *a, *b;
    void *c, *workspace;
    __INT64_TYPE__ rows, columns, depth;
    __INT64_TYPE__ a_down, a_across, b_down, b_across, c_down;
} k_product_call;

typedef void k_product_function(const k_product_call *call);

#endif
