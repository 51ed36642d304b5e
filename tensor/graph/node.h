/* The graph's nodes: NumPy-shaped tensors, interned, as the model built them. */
#ifndef KILN_TENSOR_GRAPH_NODE_H
#define KILN_TENSOR_GRAPH_NODE_H

#include "base/table.h"
#include "tensor/graph.h"
#include "tensor/op.h"

/* An axis's label is a plate's number, KILN_NO_PLATE, or this less the depth of its particles. */
enum { KILN_PARTICLE_LABEL = -2 };
/* A choice's hidden axis has this, less the id of its node. */
enum { KILN_CHOICE_LABEL = -65536 };

enum { KILN_MAX_SCANS = 4 };

/* The plates of some scans. */
typedef struct kiln_scans {
    int count, plates[KILN_MAX_SCANS];
} kiln_scans;

typedef struct kiln_node {
    kiln_op op;
    kiln_kind kind;
    kiln_shape shape;
    int arity;
    const struct kiln_node *in[KILN_MAX_OPERANDS];
    double value;           /* a constant; the size that an index was checked against */
    int axis;               /* of a reduction, take or label */
    int plate;              /* of a label, size, minibatch row or scan */
    bool mean;              /* a sum that is divided by its count */
    bool all;               /* a sum over every axis */
    int map[KILN_MAX_RANK]; /* a view: the operand's axis behind each of its own, or -1 */
    const char *name;       /* of an array or variable; the call that made a take */
    kiln_source source;
    const struct kiln_node *initial; /* of a variable */

    /* What follows is derived from the above. */
    uint32_t id;
    uint64_t hash;
    int depth, particle_depth;
    bool is_data, is_constant; /* the second: no array either */
    bool is_steady;            /* data, but for the steps of the scans in which it is open */
    bool selects_nan;          /* it or an ancestor does, as a read by an unknown index would */
    kiln_scans open;
    double low, high;
    int labels[KILN_MAX_RANK];
    unsigned contents; /* of an array: see kiln_array_contents; 0 until it is read */
    bool is_simplex;   /* see tensor/simplex.h */
    bool was_item;     /* kiln_item has read it, so the model uses it outside the graph */
    /* If it is the result of kiln_cumsum, whichever ops spell that: its argument and axis. */
    const struct kiln_node *summands;
    int summed_axis;
} kiln_node;

typedef struct kiln_graph_plate_entry {
    const char *name;
    int64_t size, batch;
    bool is_scanned, is_never_split;
} kiln_graph_plate_entry;

/* A stratum's first row; the plate's size for one past the last. */
int64_t kiln_stratum_start(const kiln_graph_plate_entry *plate, int64_t stratum);
/* The stratum's element of kiln_plate_rows at `count` steps, from `step` on. */
void kiln_stratum_rows(const kiln_graph_plate_entry *plate, int64_t seed_key, int64_t stratum,
                       int64_t step, int64_t count, int64_t *rows);

struct kiln_graph {
    kiln_arena arena;
    uint32_t generation;
    const kiln_node **nodes; /* operands come before their users */
    uint32_t node_count;
    kiln_table interned;
    kiln_graph_plate_entry *plates;
    int plate_count;
    int scan_depth; /* how many are being built */
};

/* NULL after any error, and with a new one for a stale or unset handle. */
const kiln_node *kiln_node_of(kiln_tensor t);
const kiln_node *kiln_node_in(const kiln_graph *graph, kiln_tensor t);
kiln_tensor kiln_handle(const kiln_node *node);
/* Adds the node, or finds its twin. Its operands must be valid. */
kiln_tensor kiln_intern(kiln_node node);

/* For an axis of one operand, the axis of `node` that runs along it, or -1. */
int kiln_node_axis_from(const kiln_node *node, int operand, int axis);
bool kiln_node_concatenates(const kiln_node *node); /* it is a take that kiln_concatenate made */
const kiln_node *kiln_node_unlabelled(const kiln_node *node); /* and uncast */
const char *kiln_minibatch_on(kiln_tensor t, int axis); /* its plate's name, or NULL for none */
void kiln_node_find_bounds(kiln_node *node);
bool kiln_node_find_open(kiln_node *node); /* false, with an error, if there are too many */

/* Counts a negative axis from the end; -1, with an error that names `call`, if out of range. */
int kiln_axis_within(const char *call, int axis, int rank, kiln_shape shape);
/* Checks the rank, the signs and that the count is representable. */
bool kiln_shape_check(const char *call, kiln_shape shape);
bool kiln_shape_from(const char *call, int rank, const int64_t *sizes, kiln_shape *shape);

/* Broadcasts the operands, and converts them as the op's row says. */
kiln_tensor kiln_elementwise(kiln_op op, const kiln_tensor *operands);
#define KILN_ELEMENTWISE(op, ...) kiln_elementwise(op, (const kiln_tensor[3]){__VA_ARGS__})

/* The seed as draws see it: mixed, and small enough for a double to hold it plus a stream. */
int64_t kiln_seed_key(uint64_t seed);

#define KILN_INVALID ((kiln_tensor){0})

#endif
