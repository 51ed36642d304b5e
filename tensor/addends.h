/* A sum of any number of tensors. A single chain of additions would be as deep as they are many,
 * and the graph's depth is limited. */
#ifndef KILN_TENSOR_ADDENDS_H
#define KILN_TENSOR_ADDENDS_H

#include "tensor/graph.h"

/* The first run is a plain chain, whose hash checkpoints hold. */
enum { KILN_ADDENDS_IN_A_RUN = 1024 };

typedef struct kiln_addends {
    kiln_tensor run, earlier; /* the sums of the latest addends, and of the runs before */
    int64_t count;
} kiln_addends;

static inline kiln_addends kiln_addends_from(kiln_tensor first) {
    return (kiln_addends){.run = first};
}

static inline kiln_tensor kiln_addends_sum(const kiln_addends *sum) {
    return sum->count <= KILN_ADDENDS_IN_A_RUN ? sum->run : kiln_add(sum->earlier, sum->run);
}

static inline void kiln_addends_add(kiln_addends *sum, kiln_tensor t) {
    bool full = sum->count > 0 && sum->count % KILN_ADDENDS_IN_A_RUN == 0;
    if (full) sum->earlier = kiln_addends_sum(sum);
    sum->run = full ? t : kiln_add(sum->run, t);
    sum->count++;
}

#endif
