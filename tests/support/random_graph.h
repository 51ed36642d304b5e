/* Seeded random programs, for comparing backends and worker counts with the reference. They mix
 * narrow and wide rows, gathers, masks, minibatches, particles, products and plate-wide sums. */
#ifndef KILN_TESTS_SUPPORT_RANDOM_GRAPH_H
#define KILN_TESTS_SUPPORT_RANDOM_GRAPH_H

#include "tensor/program.h"

enum { KILN_RANDOM_TENSORS = 40, KILN_RANDOM_SHAPES = 14 };

typedef struct kiln_random_graph {
    kiln_program_spec spec; /* all but the device, precision and worker */
    kiln_tensor outputs[KILN_RANDOM_TENSORS];
    kiln_update updates[KILN_RANDOM_TENSORS];
} kiln_random_graph;

/* Builds into the current graph. `long_plate` asks for enough rows to fill a GPU. */
void kiln_random_graph_build(kiln_random_graph *random, uint64_t seed, bool long_plate);

/* A program around one large shape, such as a convolution or a factor; seeds take them in turn. */
void kiln_random_shape_build(kiln_random_graph *random, uint64_t seed);

typedef struct kiln_random_shape {
    const char *name;
    const char *on_cpu, *on_gpu; /* words of the schedule that it is meant to get, or NULL */
    bool may_sort;               /* keys at each step; lags and windows must not need that */
} kiln_random_shape;

const kiln_random_shape *kiln_random_shape_of(uint64_t seed);

#endif
