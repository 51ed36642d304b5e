/* The C generator: a function for each pass, which takes its rows a vector at a time and moves
 * its accumulators into float64 totals after each block of rows. */
#include "tensor/codegen/emitter.h"
#include "tensor/toolchain/embedded.h"

#include <inttypes.h>
#include <math.h>

enum {
    MOST_ADDITIONS = 8192,
    LONGEST_BLOCK = 4096,
    CHUNKS_IN_BLOCK = 16,
    LARGEST_TOTAL_ON_STACK = 2048,
    LONGEST_OPTIMISED = 5000 /* lines of scalar code; GCC's time grows with their square */
};

static const kiln_statement *sum_of(const kiln_emitter *e, int i) {
    return e->nest.sum_of[e->pass->accumulators[i]->term->id];
}

static bool is_scatter(const kiln_statement *s) { return s->term->op == KILN_OP_SCATTER; }

static const char *element_count(kiln_emitter *e, const kiln_buffer *buffer) {
    return kiln_number(e, KILN_FORMAT(e, "m%d", buffer->number), buffer->layout.count);
}

static void begin_totals(kiln_emitter *e) {
    for (int i = 0; i < e->pass->roots.count; i++) {
        const kiln_term *term = e->pass->roots.items[i];
        if (!kiln_accumulates(e->pass, term)) continue;
        const kiln_buffer *buffer = e->plan->buffer_of[term->id];
        int number = e->nest.sum_of[term->id]->number;
        int64_t count = buffer->layout.count;
        if (term->op == KILN_OP_SCATTER) {
            KILN_LINE(e, "__builtin_memset(%s, 0, %s * %d);", kiln_pointer(e, buffer, false),
                      element_count(e, buffer), kiln_type_bytes(term->type));
            continue;
        }
        if (count <= LARGEST_TOTAL_ON_STACK) {
            KILN_LINE(e, "f64 total%d[%" PRId64 "];", number, count);
        } else {
            KILN_LINE(e, "f64 *restrict total%d = %s;", number, kiln_scratch(e, 8 * count));
        }
        KILN_LINE(e, "for (ix k = 0; k < %" PRId64 "; k++) total%d[k] = %s;", count, number,
                  term->op == KILN_OP_MAX ? "-K_INF" : "0");
    }
}

static void end_totals(kiln_emitter *e) {
    for (int i = 0; i < e->pass->accumulator_count; i++) {
        const kiln_statement *s = sum_of(e, i);
        const kiln_buffer *buffer = e->plan->buffer_of[s->term->id],
                          *partials = e->pass->accumulators[i]->partials;
        if (is_scatter(s)) continue;
        KILN_LINE(e,
                  "for (ix k = 0; k < %" PRId64 "; k++) %s[thread * %" PRId64 " + k] = total%d[k];",
                  buffer->layout.count, kiln_pointer(e, partials ? partials : buffer, false),
                  buffer->layout.count, s->number);
    }
}

static void flush(kiln_emitter *e, const kiln_statement *s) {
    const kiln_buffer *buffer = e->plan->buffer_of[s->term->id];
    for (int i = 0; i < s->slots.count; i++) kiln_open_loop(e, s->slots.ids[i]);
    const char *array = KILN_FORMAT(e, "total%d", s->number),
               *offset = kiln_offset(e, buffer, s->slots);
    if (is_scatter(s)) {
        array = kiln_pointer(e, buffer, false);
        offset =
            KILN_FORMAT(e, "key * %" PRId64 " + %s",
                        kiln_layout_stride(&buffer->layout, e->pass->segments->target), offset);
    }
    const char *x = kiln_variable_text(e, s), *lanes = "";
    int laned = kiln_laned_axis(e->pass, s->slots);
    if (laned != KILN_NO_AXIS) {
        lanes = KILN_FORMAT(e, "K_FOR_LANES(0, %" PRId64 " - i%d) ", e->terms->axes[laned].local,
                            laned);
        offset =
            KILN_FORMAT(e, "%s + l * %" PRId64, offset, kiln_layout_stride(&buffer->layout, laned));
        x = KILN_FORMAT(e, "%s[l]", x);
    } else if (s->is_vector) {
        x = kiln_fold_vector(e, s->term->op, s->term->in[0]->type, x);
    }
    kiln_value total = {KILN_FORMAT(e, "%s[%s]", array, offset), false};
    KILN_LINE(e, "%s%s = %s;", lanes, total.text,
              kiln_combine(e, s->term->op, KILN_TYPE_F64, total, (kiln_value){x, false}));
    for (int i = 0; i < s->slots.count; i++) kiln_close_loop(e, s->slots.ids[i]);
}

static void each_sum(kiln_emitter *e, bool scatters,
                     void (*action)(kiln_emitter *, const kiln_statement *)) {
    for (int i = 0; i < e->pass->accumulator_count; i++)
        if (is_scatter(sum_of(e, i)) == scatters) action(e, sum_of(e, i));
}

/* Few enough that no lane of an accumulator takes more additions than float32 can bear. */
static int64_t block_rows(kiln_emitter *e) {
    double each_row = 1;
    for (int i = 0; i < e->pass->accumulator_count; i++)
        each_row = fmax(
            each_row,
            kiln_axes_volume(e->terms, kiln_axes_without(sum_of(e, i)->term->over, e->pass->row)));
    int64_t rows = LONGEST_BLOCK;
    while (rows > e->pass->lanes &&
           (double)rows * each_row > (double)MOST_ADDITIONS * e->pass->lanes)
        rows /= 2;
    return rows;
}

/* The rows from `start` to `end`. Vectors keep to multiples of their length. */
static void emit_rows(kiln_emitter *e) {
    if (e->pass->lanes == 1) {
        kiln_line(e, "for (ix r = start; r < end; r++) {");
    } else {
        kiln_line(e, "for (ix r = start & -K_LANES; r < end; r += K_LANES) {");
        kiln_line(e, e->pass->segments ? "const int lo = r < start ? start - r : 0;"
                                       : "const int lo = 0;");
        kiln_line(e, "const int hi = end - r < K_LANES ? end - r : K_LANES;");
        KILN_LINE(e, "const vbool ok%d = k_lanes_between(lo, hi);", e->pass->row);
    }
    kiln_emit_scope(e, e->nest.row);
    kiln_line(e, "}");
}

static void emit_chunks(kiln_emitter *e) {
    const kiln_segments *segments = e->pass->segments;
    const char *chunks = kiln_number(e, "chunks", segments->chunks),
               *starts = kiln_pointer(e, segments->start_buffer, false);
    KILN_LINE(e, "for (ix block = 0; block < %s; block += %d) {", chunks, CHUNKS_IN_BLOCK);
    each_sum(e, false, kiln_declare);
    KILN_LINE(e, "for (ix c = block; c < block + %d && c < %s; c++) {", CHUNKS_IN_BLOCK, chunks);
    KILN_LINE(e, "const ix start = %s[c], end = %s[c + 1], key = %s[c];", starts, starts,
              kiln_pointer(e, segments->key_buffer, false));
    each_sum(e, true, kiln_declare);
    emit_rows(e);
    each_sum(e, true, flush);
    kiln_line(e, "}");
}

static void emit_pass(kiln_emitter *e, const kiln_pass *pass) {
    if (pass->kind == KILN_PASS_ORDERED) return kiln_emit_ordered(e, pass);
    kiln_begin_pass(e, pass);
    kiln_emit_scope(e, e->nest.preamble);
    if (e->pass->row == KILN_NO_AXIS) return;
    begin_totals(e);
    if (e->pass->segments) {
        emit_chunks(e);
    } else {
        const char *rows = kiln_extent(e, e->pass->row);
        const char *threads = kiln_number(e, "threads", e->pass->blocks);
        int64_t block = block_rows(e);
        KILN_LINE(e, "const ix last = k_share(%s, thread + 1, %s);", rows, threads);
        KILN_LINE(e,
                  "for (ix start = k_share(%s, thread, %s); start < last; start += %" PRId64 ") {",
                  rows, threads, block);
        KILN_LINE(e, "const ix end = last - start < %" PRId64 " ? last : start + %" PRId64 ";",
                  block, block);
        each_sum(e, false, kiln_declare);
        emit_rows(e);
    }
    each_sum(e, false, flush);
    kiln_line(e, "}");
    end_totals(e);
}

void kiln_emit_cpu(kiln_plan *plan, kiln_text *source) {
    kiln_emitter e = {.plan = plan, .terms = plan->terms};
    plan->scratch = kiln_add_buffer(plan, KILN_TYPE_F64, 0, false);
    kiln_add_cpu_prelude(source, 8 * kiln_type_bytes(plan->terms->real), plan->target.lanes);
    kiln_add_functions(&e, source);
    kiln_add_embedded(source, "cpu_loops.h");
    for (int l = 0; l < plan->launch_count; l++) {
        if (!kiln_launch_is_generated(&plan->launches[l])) continue;
        kiln_begin_launch(&e, &plan->launches[l]);
        emit_pass(&e, plan->launches[l].passes[0]);
        kiln_write_module_test(l, source);
        bool plain = e.pass->kind == KILN_PASS_LOOP && e.pass->row == KILN_NO_AXIS &&
                     e.line_count > LONGEST_OPTIMISED;
        kiln_text_add(source, "\n%svoid kernel_%d(const i64 *given, i64 step, i64 thread) {\n",
                      plain ? "K_UNOPTIMISED " : "", l);
        kiln_write_lines(e.declarations, e.declaration_count, source);
        kiln_write_lines(e.lines, e.line_count, source);
        kiln_text_add(source, "}\n#endif\n");
    }
    plan->scratch_each = (int)(e.scratch_bytes / 8);
    plan->scratch->layout.count = e.scratch_bytes / 8 * plan->target.threads;
}
