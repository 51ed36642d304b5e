/* The graph as the layers above tensor/ see it: what they need beyond <kiln/tensor.h>.
 * Calls that take no graph work on this thread's current one. */
#ifndef KILN_TENSOR_GRAPH_H
#define KILN_TENSOR_GRAPH_H

#include "base/error.h"
#include "base/table.h"
#include "base/text.h"
#include "tensor/source.h"

#include <kiln/functions.h>

typedef struct kiln_graph kiln_graph;

kiln_graph *kiln_graph_create(void);
void kiln_graph_destroy(kiln_graph *graph);
/* Makes `graph` (or none, for NULL) current on this thread, and returns the one it replaces. */
kiln_graph *kiln_graph_enter(kiln_graph *graph);
static inline void kiln_graph_leave(kiln_graph *const *outer) { kiln_graph_enter(*outer); }
/* The same until the block ends. */
#define KILN_IN_GRAPH(graph)                                                                       \
    kiln_graph *const outer_graph __attribute__((cleanup(kiln_graph_leave), unused)) =             \
        kiln_graph_enter(graph)
kiln_graph *kiln_graph_current(void);
/* Memory that lives as long as the current graph, zeroed; NULL, with the error, if there is none.
 */
void *kiln_graph_alloc(size_t bytes);
void *kiln_graph_grow(void *items, int count, size_t item_bytes); /* as kiln_arena_grow */
const char *kiln_graph_string(const char *string);
/* Text that lives as long as the current graph; "" on failure. */
const char *kiln_graph_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Records an error, and gives the tensor that every call passes on. */
#define kiln_fail_tensor(...) (kiln_fail(__VA_ARGS__), (kiln_tensor){0})

/* ---- Looking at a tensor ---- */

typedef struct kiln_shape {
    int rank;
    int64_t sizes[KILN_MAX_RANK];
} kiln_shape;

/* A program chooses the width of KILN_REAL; KILN_WIDE is float64 in every program. Integers are
 * as wide as their range needs. Mixed operands take the later kind. */
typedef enum kiln_kind { KILN_BOOL, KILN_INT, KILN_REAL, KILN_WIDE } kiln_kind;

bool kiln_valid(kiln_tensor t); /* records no error */
kiln_shape kiln_shape_of(kiln_tensor t);
kiln_kind kiln_kind_of(kiln_tensor t);
bool kiln_is_data(kiln_tensor t); /* depends on no variable, draw, minibatch or step */
/* Closed bounds on the elements that are not NaN, from the ops alone: [0, inf] for an exp. */
void kiln_bounds(kiln_tensor t, double *low, double *high);
/* Covers structure, names, shapes and constants, but not the values of borrowed arrays. */
uint64_t kiln_tensor_hash(kiln_tensor t);

kiln_shape kiln_shape_of_sizes(int rank, const int64_t *sizes); /* a negative rank counts as 0 */
int64_t kiln_shape_count(kiln_shape shape);
bool kiln_shape_equal(kiln_shape a, kiln_shape b);
bool kiln_shape_broadcast(kiln_shape a, kiln_shape b, kiln_shape *both); /* records no error */
bool kiln_shape_expands(kiln_shape own, kiln_shape to);                  /* by broadcasting */
typedef struct kiln_shape_text {
    char chars[24 * KILN_MAX_RANK];
} kiln_shape_text;
kiln_shape_text kiln_shape_format(kiln_shape shape); /* "(3, 1)", "(3)", "()" */
/* "[2,0]" for a row-major position, and nothing for a scalar. */
void kiln_text_add_position(kiln_text *text, kiln_shape shape, int64_t position);

kiln_tensor kiln_append_axes(kiln_tensor t, int count); /* of size 1 */

/* ---- Leaves ---- */

kiln_tensor kiln_array(const char *name, kiln_source source, kiln_shape shape);
/* The caller has checked that every element is a whole number in 0 .. size-1. */
kiln_tensor kiln_index_array(const char *name, kiln_source source, kiln_shape shape, int64_t size);
kiln_tensor kiln_constant(const double *values, kiln_shape shape); /* copied */

/* State that a program reads and may update; one name is one variable. It has the shape of
 * `initial`, which a program evaluates once, at step 0, with all variables at theirs. */
kiln_tensor kiln_variable(const char *name, kiln_tensor initial);

/* ---- Plates, as the compiler knows them ---- */

enum { KILN_NO_PLATE = -1 };

/* Finds or declares a plate; `batch` equals `size` unless it is subsampled. Returns its number,
 * or KILN_NO_PLATE with an error if the name already has another size or batch. */
int kiln_graph_plate(const char *name, int64_t size, int64_t batch);
void kiln_graph_never_split(int plate); /* not even as a table that the sharded rows index */
const char *kiln_graph_plate_name(const kiln_graph *graph, int plate);
/* The same value, with `axis` marked as the plate's. The axis has the plate's size or its batch.
 * Labels spread to the tensors around this one; they steer sharding and never change a value. */
kiln_tensor kiln_label(kiln_tensor t, int axis, int plate);
int kiln_label_of(kiln_tensor t, int axis); /* a label that reached t from its operands */

/* Three labelled vectors over the plate's batch. A minibatch takes one row from each of `batch`
 * contiguous strata, and kiln_take(t, kiln_plate_rows(p), axis) costs O(batch) for any t. */
kiln_tensor kiln_plate_rows(int plate);    /* this step's rows, as global indices */
kiln_tensor kiln_plate_weights(int plate); /* their strata's sizes; the scalar 1 at full batch */
kiln_tensor kiln_plate_visits(int plate);  /* how often each was taken, this step included */

/* ---- Randomness ---- */

typedef enum kiln_noise_kind {
    KILN_NOISE_UNIFORM,   /* strictly inside (0, 1) */
    KILN_NOISE_NORMAL,    /* standard */
    KILN_NOISE_LOG_GAMMA, /* the log of a Gamma(parameter, 1) draw, with a pathwise gradient */
    KILN_NOISE_POISSON,   /* of rate `parameter` */
    KILN_NOISE_VON_MISES  /* about 0, of concentration `parameter` */
} kiln_noise_kind;

/* With the step and the particle, this fixes every element of a draw. */
typedef struct kiln_noise_address {
    uint64_t stream;           /* a hash of the site's name, and of which of its draws this is */
    kiln_shape shape;          /* of the result */
    int plates[KILN_MAX_RANK]; /* each axis's plate or KILN_NO_PLATE; a batch keeps its rows' ids */
    bool own_seed;             /* use `seed`, not the program's */
    uint64_t seed;
    kiln_tensor step; /* within scans, a scalar that counts their steps; else {0} */
} kiln_noise_address;

/* `parameter` broadcasts to the shape; the kinds that have none ignore it. */
kiln_tensor kiln_noise(kiln_noise_kind kind, const kiln_noise_address *at, kiln_tensor parameter);
/* The successes in `count` trials, each with a probability of at most 1/2. */
kiln_tensor kiln_binomial_noise(const kiln_noise_address *at, kiln_tensor count, kiln_tensor probs);

/* ---- Ops for the library's own use ---- */

kiln_tensor kiln_cast(kiln_tensor t, kiln_kind kind);     /* to KILN_INT only for whole numbers */
kiln_tensor kiln_expand(kiln_tensor t, kiln_shape shape); /* broadcasts */
kiln_tensor kiln_floor_div(kiln_tensor a, kiln_tensor b); /* of integers, a >= 0 and b > 0 */
kiln_tensor kiln_mod(kiln_tensor a, kiln_tensor b);       /* likewise */
/* For each vector along the last axis, the element at its index; the other axes broadcast with
 * those of `index`. An invalid index reads element 0. */
kiln_tensor kiln_pick(kiln_tensor t, kiln_tensor index);
/* The sum of all elements, as a KILN_WIDE scalar: the form in which losses add up. */
kiln_tensor kiln_total(kiln_tensor t);
/* 0 where x is finite, else NaN. Its total is the cheapest test of a whole tensor. */
kiln_tensor kiln_poison(kiln_tensor x);

/* The batching pass: t for `count` independent sets of draws, along a new leading axis.
 * Particle 0 has the draws of t itself. All particles share the step's minibatch. */
kiln_tensor kiln_particles(kiln_tensor t, int64_t count);
/* The other way, for use within that call: each particle's own part of t's leading axis. A variable
 * that starts as some particles has their axis, and so needs no gather for this. */
kiln_tensor kiln_own_particle(kiln_tensor t);

/* The same value, as a point at which a gradient can be taken. */
kiln_tensor kiln_hold(kiln_tensor t);
/* The gradient of a scalar with respect to a variable or a held tensor, in that one's shape.
 * Gradients of one scalar share a single backward sweep. */
kiln_tensor kiln_grad(kiln_tensor scalar, kiln_tensor with_respect_to);

/* t with each tensor of `from` replaced by its partner in `to`, which has the same shape.
 * Draws keep their addresses, even if kiln_step() is replaced. */
kiln_tensor kiln_rewrite(kiln_tensor t, int count, const kiln_tensor *from, const kiln_tensor *to);
/* Sets used[i] if t is computed from parts[i], and leaves the others as they are. */
void kiln_find_uses(kiln_tensor t, int count, const kiln_tensor *parts, bool *used);

/* ---- Evaluating at once, on the reference interpreter ---- */

typedef struct kiln_binding {
    kiln_tensor variable;
    const double *values; /* row-major */
} kiln_binding;

/* {0} is seed 0, step 0, and every variable at its initial value. */
typedef struct kiln_point {
    uint64_t seed;
    int64_t step;
    const kiln_binding *bindings;
    int binding_count;
} kiln_point;

/* Writes each tensor's elements, row-major, to its entry of `values`. */
kiln_status kiln_evaluate(int count, const kiln_tensor *tensors, double *const *values,
                          kiln_point point);
/* The elements of one, which the caller frees; NULL on failure. */
double *kiln_elements_of(kiln_tensor t, kiln_point point);

#endif
