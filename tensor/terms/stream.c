/* Making a minibatch read its data from two windows of steps; see backends/feed.h. */
#include "tensor/terms/step.h"

#include <math.h>

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

/* A window of this size hides the wait at its end, and reads blocks that suit a disk. */
static const double most_window_bytes = 0x1p27;
enum { MOST_WINDOW_STEPS = 4096, WINDOWS_IN_MEMORY = 5 };

/* If the term gathers an array at a minibatch's rows, each at its own place in the batch, those. */
static const kiln_term *rows_read_by(const kiln_terms *terms, const kiln_term *term) {
    for (int i = 1;
         term->op == KILN_OP_GATHER && term->in[0]->op == KILN_OP_ARRAY && i < term->arity; i++) {
        const kiln_term *rows = term->in[i];
        if (rows->op == KILN_OP_LOCAL_ROW && !rows->is_static && rows->axes.count == 1 &&
            rows->axis == term->in[0]->axes.ids[i - 1] &&
            !kiln_is_sparse_columns(term->in[0], rows->axis) &&
            terms->axes[rows->axes.ids[0]].label == terms->axes[rows->axis].label)
            return rows;
    }
    return NULL;
}

static double bytes_of(const kiln_terms *terms, const kiln_term *array) {
    const kiln_sparse *sparse = kiln_sparse_of(array->node->source);
    kiln_dtype dtype = sparse ? sparse->entries.dtype : array->node->source.dtype;
    return kiln_axes_volume(terms, array->axes) * (kiln_term_is_compact(array)
                                                       ? (double)kiln_dtype_bytes(dtype)
                                                       : kiln_type_bytes(array->type));
}

static double bytes_read_at(const kiln_terms *terms, kiln_term_list list, const kiln_term *rows) {
    double bytes = 0;
    for (int k = 0; k < list.count; k++)
        if (rows_read_by(terms, list.items[k]) == rows)
            bytes += bytes_of(terms, list.items[k]->in[0]);
    return bytes;
}

typedef struct streaming {
    const kiln_term *rows;
    int windows;
    kiln_term *place;
} streaming;

static kiln_term *stream_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    const streaming *s = context;
    if (rows_read_by(terms, old) != s->rows) return NULL;
    kiln_term array = *in[0];
    for (int dim = 0; dim < array.dims.rank; dim++)
        if (array.dims.axes[dim] == s->rows->axis) array.dims.axes[dim] = s->windows;
    array.axes = kiln_axes_of_dims(terms, array.dims);
    kiln_indices at = kiln_indices_with(old, in);
    kiln_indices_set(terms, &at, s->windows, s->place);
    return kiln_term_gather(terms, kiln_term_intern(terms, array), at, old->origin);
}

/* By the window's parity, then the stratum, then the step. */
static kiln_term *place_in_windows(kiln_terms *terms, const kiln_streamed_batch *stream) {
    const kiln_axis *batch = &terms->axes[stream->batch];
    kiln_term *step = kiln_term_step(terms), *stratum = kiln_term_iota(terms, stream->batch);
    kiln_term *steps = kiln_term_integer(terms, stream->steps);
    kiln_term *half = F(MOD, F(FLOOR_DIV, step, steps), kiln_term_integer(terms, 2));
    kiln_term *first = F(SUB, F(MUL, half, kiln_term_integer(terms, batch->nominal)),
                         kiln_term_integer(terms, batch->offset));
    return F(
        ADD, F(MUL, stratum, steps),
        kiln_term_cast(terms, F(ADD, F(MUL, first, steps), F(MOD, step, steps)), stratum->type));
}

void kiln_step_stream(kiln_step_graph *step, int64_t memory) {
    kiln_terms *terms = &step->terms;
    kiln_term_list list = kiln_step_terms(step);
    streaming s = {0};
    double most = 0;
    for (int k = 0; k < list.count; k++) {
        double bytes =
            list.items[k]->op == KILN_OP_LOCAL_ROW ? bytes_read_at(terms, list, list.items[k]) : 0;
        if (bytes > most) s.rows = list.items[k], most = bytes;
    }
    if (!s.rows) return;
    kiln_axis rows = terms->axes[s.rows->axis], batch = terms->axes[s.rows->axes.ids[0]];
    double step_bytes = most / (double)rows.nominal * (double)batch.nominal;
    double room = fmin(most_window_bytes, (double)memory / WINDOWS_IN_MEMORY);
    int64_t steps = 1;
    while (steps < MOST_WINDOW_STEPS && 2 * (double)steps * step_bytes <= room) steps *= 2;
    /* It has the plate's size, since it picks from all of the array's rows. */
    s.windows = kiln_axis_add(terms, (kiln_axis){.size = rows.size,
                                                 .local = 2 * steps * batch.nominal,
                                                 .nominal = 2 * steps * batch.nominal,
                                                 .label = rows.label,
                                                 .ordinal = -1,
                                                 .is_batch = true});
    step->stream =
        (kiln_streamed_batch){.steps = steps, .batch = s.rows->axes.ids[0], .windows = s.windows};
    s.place = place_in_windows(terms, &step->stream);
    kiln_step_rewrite(step, stream_rule, &s);
}
