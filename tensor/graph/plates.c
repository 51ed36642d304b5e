/* Plates as the compiler knows them: labels, minibatch rows, and the addresses of draws. */
#include "tensor/graph/node.h"

#include <inttypes.h>
#include <string.h>

enum { KEY_BITS = 52 };

int64_t kiln_seed_key(uint64_t seed) {
    return (int64_t)(kiln_hash_word(1, seed) >> (64 - KEY_BITS));
}

int kiln_graph_plate(const char *name, int64_t size, int64_t batch) {
    const char *kept = kiln_graph_string(name);
    if (!kept) return KILN_NO_PLATE;
    kiln_graph *graph = kiln_graph_current();
    for (int plate = 0; plate < graph->plate_count; plate++) {
        const kiln_graph_plate_entry *known = &graph->plates[plate];
        if (strcmp(known->name, name) != 0) continue;
        if (known->size == size && known->batch == batch) return plate;
        kiln_fail("plate \"%s\" has size %" PRId64 " and batch %" PRId64
                  ", but is entered again with size %" PRId64 " and batch %" PRId64,
                  name, known->size, known->batch, size, batch);
        return KILN_NO_PLATE;
    }
    kiln_graph_plate_entry *plates =
        kiln_arena_grow(&graph->arena, graph->plates, (size_t)graph->plate_count, sizeof *plates);
    if (!plates) return KILN_NO_PLATE;
    graph->plates = plates;
    plates[graph->plate_count] =
        (kiln_graph_plate_entry){.name = kept, .size = size, .batch = batch};
    return graph->plate_count++;
}

void kiln_graph_never_split(int plate) {
    kiln_graph_current()->plates[plate].is_never_split = true;
}

const char *kiln_graph_plate_name(const kiln_graph *graph, int plate) {
    return graph->plates[plate].name;
}

static const kiln_graph_plate_entry *entry(int plate) {
    const kiln_graph *graph = kiln_graph_current();
    if (graph && plate >= 0 && plate < graph->plate_count) return &graph->plates[plate];
    kiln_fail("plate %d was never declared", plate);
    return NULL;
}

kiln_tensor kiln_label(kiln_tensor t, int axis, int plate) {
    const kiln_node *in = kiln_node_of(t);
    const kiln_graph_plate_entry *known = entry(plate);
    if (!in || !known) return KILN_INVALID;
    axis = kiln_axis_within(known->name, axis, in->shape.rank, in->shape);
    if (axis < 0) return KILN_INVALID;
    if (in->shape.sizes[axis] != known->size && in->shape.sizes[axis] != known->batch)
        return kiln_fail_tensor(
            "axis %d of shape %s cannot belong to plate \"%s\" of size %" PRId64, axis,
            kiln_shape_format(in->shape).chars, known->name, known->size);
    if (in->labels[axis] == plate) return t;
    return kiln_intern((kiln_node){.op = KILN_OP_LABEL,
                                   .kind = in->kind,
                                   .shape = in->shape,
                                   .arity = 1,
                                   .in = {in},
                                   .axis = axis,
                                   .plate = plate});
}

int kiln_label_of(kiln_tensor t, int axis) {
    const kiln_node *in = kiln_node_of(t);
    if (!in) return KILN_NO_PLATE;
    axis = kiln_axis_within("a label", axis, in->shape.rank, in->shape);
    return axis >= 0 && in->labels[axis] >= 0 ? in->labels[axis] : KILN_NO_PLATE;
}

const char *kiln_minibatch_on(kiln_tensor t, int axis) {
    int label = kiln_label_of(t, axis);
    const kiln_graph_plate_entry *plate = label < 0 ? NULL : &kiln_graph_current()->plates[label];
    bool is_batch = plate && plate->batch != plate->size && kiln_size(t, axis) == plate->batch;
    return is_batch ? plate->name : NULL;
}

static int64_t stream_key(uint64_t stream) {
    return (int64_t)(kiln_hash_word(2, stream) >> (64 - KEY_BITS));
}

static kiln_tensor draw_key(uint64_t stream, bool own_seed, uint64_t seed) {
    kiln_tensor base = own_seed ? kiln_integer(kiln_seed_key(seed))
                                : kiln_intern((kiln_node){.op = KILN_OP_SEED, .kind = KILN_INT});
    return kiln_add(base, stream_key(stream));
}

static kiln_tensor draw(kiln_op op, kiln_shape shape, const kiln_tensor *operands) {
    kiln_node node = {.op = op,
                      .kind = op == KILN_OP_BITS ? KILN_INT : KILN_REAL,
                      .shape = shape,
                      .arity = kiln_ops[op].arity};
    for (int i = 0; i < node.arity; i++) {
        node.in[i] = kiln_node_of(operands[i]);
        if (!node.in[i]) return KILN_INVALID;
    }
    return kiln_intern(node);
}

/* The first size % batch strata are one row longer than the others. Divisions are done on the
 * two scalar lengths, not for every stratum. */
typedef struct strata {
    kiln_tensor index, start, length, epoch, position;
} strata;

static strata strata_of(int plate, const kiln_graph_plate_entry *known) {
    kiln_tensor size = kiln_intern((kiln_node){
        .op = KILN_OP_SIZE, .kind = KILN_INT, .plate = plate, .value = (double)known->size});
    kiln_tensor batch = kiln_integer(known->batch), step = kiln_step();
    kiln_tensor shorter = kiln_floor_div(size, batch), longer = kiln_add(shorter, 1);
    kiln_tensor extra = kiln_mod(size, batch);
    strata s = {.index = kiln_label(kiln_arange(known->batch), 0, plate)};
    kiln_tensor is_long = kiln_lt(s.index, extra);
    s.start = kiln_add(kiln_mul(s.index, shorter), kiln_where(is_long, s.index, extra));
    s.length = kiln_where(is_long, longer, shorter);
    s.epoch = kiln_where(is_long, kiln_floor_div(step, longer), kiln_floor_div(step, shorter));
    s.position = kiln_where(is_long, kiln_mod(step, longer), kiln_mod(step, shorter));
    return s;
}

static uint64_t rows_stream(const kiln_graph_plate_entry *plate) {
    return kiln_hash_string(3, plate->name);
}

kiln_tensor kiln_plate_rows(int plate) {
    const kiln_graph_plate_entry *known = entry(plate);
    if (!known) return KILN_INVALID;
    if (known->batch == known->size) return kiln_label(kiln_arange(known->size), 0, plate);
    strata s = strata_of(plate, known);
    kiln_tensor key = draw_key(rows_stream(known), false, 0);
    kiln_tensor offset = draw(KILN_OP_BITS, kiln_shape_of(s.index),
                              (kiln_tensor[]){s.index, kiln_integer(0), s.epoch, key});
    const kiln_node *row =
        kiln_node_of(kiln_add(s.start, kiln_mod(kiln_add(offset, s.position), s.length)));
    if (!row) return KILN_INVALID;
    return kiln_intern((kiln_node){.op = KILN_OP_LOCAL_ROW,
                                   .kind = KILN_INT,
                                   .shape = row->shape,
                                   .arity = 1,
                                   .in = {row},
                                   .plate = plate,
                                   .value = (double)known->size});
}

int64_t kiln_stratum_start(const kiln_graph_plate_entry *plate, int64_t stratum) {
    if (!plate->batch) return 0;
    int64_t longer = plate->size % plate->batch;
    return stratum * (plate->size / plate->batch) + (stratum < longer ? stratum : longer);
}

void kiln_stratum_rows(const kiln_graph_plate_entry *plate, int64_t seed_key, int64_t stratum,
                       int64_t step, int64_t count, int64_t *rows) {
    int64_t start = kiln_stratum_start(plate, stratum);
    int64_t length = kiln_stratum_start(plate, stratum + 1) - start;
    if (length == 0) return;
    double key = (double)(seed_key + stream_key(rows_stream(plate)));
    for (int64_t epoch = step / length, position = step % length; count > 0;
         epoch++, position = 0) {
        double offset =
            kiln_ops[KILN_OP_BITS].value((double[]){(double)stratum, 0, (double)epoch, key});
        int64_t at = ((int64_t)offset + position) % length;
        for (; position < length && count > 0; position++, count--) {
            *rows++ = start + at;
            at = at + 1 < length ? at + 1 : 0;
        }
    }
}

kiln_tensor kiln_plate_weights(int plate) {
    const kiln_graph_plate_entry *known = entry(plate);
    if (!known) return KILN_INVALID;
    if (known->batch == known->size) return kiln_scalar(1);
    return kiln_cast(strata_of(plate, known).length, KILN_REAL);
}

kiln_tensor kiln_plate_visits(int plate) {
    const kiln_graph_plate_entry *known = entry(plate);
    if (!known) return KILN_INVALID;
    if (known->batch != known->size) return kiln_add(strata_of(plate, known).epoch, 1);
    return kiln_label(kiln_full(kiln_add(kiln_step(), 1), known->size), 0, plate);
}

/* Each element's row-major position in the tensor that the draw would be without minibatches. */
static kiln_tensor element_index(const kiln_noise_address *at) {
    bool scanned = kiln_valid(at->step);
    kiln_tensor index = scanned ? at->step : kiln_integer(0);
    for (int axis = 0; axis < at->shape.rank; axis++) {
        int64_t size = at->shape.sizes[axis];
        kiln_tensor along = kiln_arange(size);
        if (at->plates[axis] != KILN_NO_PLATE) {
            const kiln_graph_plate_entry *known = entry(at->plates[axis]);
            if (!known) return KILN_INVALID;
            if (size == known->batch) along = kiln_plate_rows(at->plates[axis]);
            if (size == known->size) along = kiln_label(along, 0, at->plates[axis]);
            if (size == known->batch) size = known->size;
        }
        index =
            axis || scanned ? kiln_add(kiln_mul(kiln_unsqueeze(index, -1), size), along) : along;
    }
    return index;
}

static kiln_tensor noise(kiln_op op, const kiln_noise_address *at, const kiln_tensor *parameters) {
    kiln_tensor operands[KILN_MAX_OPERANDS] = {0};
    for (int i = KILN_DRAW_ADDRESS; i < kiln_ops[op].arity && i < KILN_MAX_OPERANDS; i++)
        operands[i] = kiln_expand(kiln_cast(*parameters++, KILN_REAL), at->shape);
    operands[0] = element_index(at);
    operands[1] = kiln_intern((kiln_node){.op = KILN_OP_PARTICLE, .kind = KILN_INT});
    operands[3] = draw_key(at->stream, at->own_seed, at->seed);
    operands[2] = kiln_step();
    return draw(op, at->shape, operands);
}

kiln_tensor kiln_noise(kiln_noise_kind kind, const kiln_noise_address *at, kiln_tensor parameter) {
    static const kiln_op ops[] = {[KILN_NOISE_UNIFORM] = KILN_OP_UNIFORM,
                                  [KILN_NOISE_NORMAL] = KILN_OP_NORMAL,
                                  [KILN_NOISE_LOG_GAMMA] = KILN_OP_LOG_GAMMA,
                                  [KILN_NOISE_POISSON] = KILN_OP_POISSON,
                                  [KILN_NOISE_VON_MISES] = KILN_OP_VON_MISES};
    return noise(ops[kind], at, (kiln_tensor[KILN_MAX_OPERANDS]){parameter});
}

kiln_tensor kiln_binomial_noise(const kiln_noise_address *at, kiln_tensor count,
                                kiln_tensor probs) {
    return noise(KILN_OP_BINOMIAL, at, (kiln_tensor[]){count, probs});
}
