/* The frame of a CPU's kernel. Each thread takes a share of the rows, and moves its accumulators
 * into float64 totals after each block of them. */
#include "tensor/emit/emitter.h"

#include <inttypes.h>

enum { CHUNKS_IN_BLOCK = 16 };

static bool is_scatter(const kiln_split_sum *sum) { return sum->term->op == KILN_OP_SCATTER; }

static void begin_totals(kiln_emitter *e, const kiln_split_sum *sum) {
    int64_t count = sum->term->buffer->layout.count;
    int number = sum->accumulator->number;
    if (sum->scratch_at < 0)
        KILN_LINE(e, "f64 total%d[%" PRId64 "];", number, count);
    else
        KILN_LINE(e, "f64 *restrict total%d = %s;", number, kiln_scratch(e, sum->scratch_at));
    KILN_LINE(e, "for (ix k = 0; k < %" PRId64 "; k++) total%d[k] = %s;", count, number,
              kiln_identity(e, sum->term->op, KILN_TYPE_F64));
}

static void end_totals(kiln_emitter *e, const kiln_split_sum *sum) {
    int64_t count = sum->term->buffer->layout.count;
    KILN_LINE(e, "for (ix k = 0; k < %" PRId64 "; k++) %s[thread * %" PRId64 " + k] = total%d[k];",
              count, kiln_pointer(e, sum->partials ? sum->partials : sum->term->buffer, false),
              count, sum->accumulator->number);
}

static void declare(kiln_emitter *e, const kiln_split_sum *sum) {
    kiln_declare(e, sum->accumulator);
}

static void flush(kiln_emitter *e, const kiln_split_sum *sum) {
    const kiln_statement *s = sum->accumulator;
    const kiln_buffer *buffer = sum->term->buffer;
    KILN_EACH_LOOP(n, s->slots) kiln_open_loop(e, n, 1);
    const char *array = KILN_FORMAT(e, "total%d", s->number);
    kiln_axes kept = kiln_axes_without(
        buffer->layout.axes, is_scatter(sum) ? e->kernel->segments->target : KILN_NO_AXIS);
    const char *offset = kiln_offset(e, buffer, kept), *x = kiln_operand(e, s).text, *lanes = "";
    if (is_scatter(sum)) {
        array = kiln_pointer(e, buffer, false);
        offset =
            KILN_FORMAT(e, "key * %" PRId64 " + %s",
                        kiln_layout_stride(&buffer->layout, e->kernel->segments->target), offset);
    }
    if (kiln_axes_has(kept, s->vector_axis)) {
        lanes = KILN_FORMAT(e, "K_FOR_LANES(0, %" PRId64 " - at%d) ",
                            e->terms->axes[s->vector_axis].local, s->vector_axis);
        offset = KILN_FORMAT(e, "%s + l * %" PRId64, offset,
                             kiln_layout_stride(&buffer->layout, s->vector_axis));
        x = KILN_FORMAT(e, "%s[l]", x);
    } else if (s->is_vector) {
        x = kiln_fold_vector(e, s->term->op, s->type, x);
    }
    kiln_expression total = {KILN_FORMAT(e, "%s[%s]", array, offset), false};
    KILN_LINE(e, "%s%s = %s;", lanes, total.text,
              kiln_combine(e, s->term->op, KILN_TYPE_F64, total, (kiln_expression){x, false}));
    KILN_EACH_LOOP(n, s->slots) kiln_close_loop(e, n);
}

static void each_sum(kiln_emitter *e, bool scatters,
                     void (*action)(kiln_emitter *, const kiln_split_sum *)) {
    for (int i = 0; i < e->kernel->sum_count; i++)
        if (is_scatter(e->kernel->sums[i]) == scatters) action(e, e->kernel->sums[i]);
}

/* The places from `start` to `end`. Vectors keep to multiples of their length. */
static void emit_places(kiln_emitter *e) {
    int at_once = e->kernel->spread.rows_at_once;
    KILN_LINE(e, "for (ix at = start & -%d; at < end; at += %d) {", at_once, at_once);
    kiln_emit_turn(e);
    kiln_line(e, "}");
}

static void emit_chunks(kiln_emitter *e) {
    const kiln_segments *segments = e->kernel->segments;
    const char *chunks = kiln_number(e, "chunks", segments->chunks),
               *starts = kiln_pointer(e, segments->start_buffer, false);
    KILN_LINE(e, "for (ix block = 0; block < %s; block += %d) {", chunks, CHUNKS_IN_BLOCK);
    each_sum(e, false, declare);
    KILN_LINE(e, "for (ix c = block; c < block + %d && c < %s; c++) {", CHUNKS_IN_BLOCK, chunks);
    KILN_LINE(e, "const ix start = %s[c], end = %s[c + 1], key = %s[c];", starts, starts,
              kiln_pointer(e, segments->key_buffer, false));
    each_sum(e, true, declare);
    emit_places(e);
    each_sum(e, true, flush);
    kiln_line(e, "}");
}

void kiln_emit_cpu_walk(kiln_emitter *e) {
    const kiln_kernel *k = e->kernel;
    each_sum(e, false, begin_totals);
    if (k->segments) {
        emit_chunks(e);
    } else {
        const char *share =
            KILN_FORMAT(e, "%s, %s, %d", kiln_place_count(e), kiln_number(e, "threads", k->blocks),
                        k->spread.rows_at_once);
        KILN_LINE(e, "const ix last = k_share(thread + 1, %s);", share);
        KILN_LINE(e, "for (ix start = k_share(thread, %s); start < last; start += %" PRId64 ") {",
                  share, k->block_rows);
        KILN_LINE(e, "const ix end = last - start < %" PRId64 " ? last : start + %" PRId64 ";",
                  k->block_rows, k->block_rows);
        each_sum(e, false, declare);
        emit_places(e);
    }
    each_sum(e, false, flush);
    kiln_line(e, "}");
    each_sum(e, false, end_totals);
}

void kiln_emit_cpu_launch(kiln_emitter *e) {
    const kiln_kernel *k = e->kernel = e->launch->passes[0]->kernel;
    if (k->blocks == 1) kiln_line(e, "thread = 0;"); /* which spares a branch at each store */
    for (int i = 0; i < k->body.stores.count; i++) {
        const kiln_buffer *table = k->body.stores.items[i]->buffer;
        if (k->body.stores.items[i]->op == KILN_OP_SCATTER)
            KILN_LINE(e, "__builtin_memset(%s, 0, %s * %d);", kiln_pointer(e, table, false),
                      kiln_number(e, KILN_FORMAT(e, "m%d", kiln_buffer_number(e, table)),
                                  table->layout.count),
                      kiln_type_bytes(table->layout.type));
    }
    kiln_emit_scope(e, k->top);
    kiln_end_function(e,
                      KILN_FORMAT(e,
                                  "\n%svoid K_KERNEL(const i64 *given, i64 step, i64 thread) {\n",
                                  k->is_barely_optimised ? "K_UNOPTIMISED " : ""),
                      "}\n");
}
