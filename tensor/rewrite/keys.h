/* What the terms and the kernels agree on about sorted keys. */
#ifndef KILN_TENSOR_REWRITE_KEYS_H
#define KILN_TENSOR_REWRITE_KEYS_H

#include "tensor/rewrite/rewrite.h"

/* The low bits of a sorted entry, which hold its position among `count`. */
static inline int kiln_position_bits(int64_t count) {
    return 64 - __builtin_clzll((uint64_t)count | 1);
}

#endif
