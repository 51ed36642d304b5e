/* The CUDA generator: a kernel for each launch. Threads stride over the rows with accumulators in
 * registers, which then go through warp shuffles and shared memory to one float64 row a block. */
#include "tensor/codegen/emitter.h"
#include "tensor/toolchain/embedded.h"

#include <inttypes.h>

static const kiln_statement *sum_of(const kiln_emitter *e, const kiln_accumulator *a) {
    return e->nest.sum_of[a->term->id];
}

static const char *result_of(kiln_emitter *e, const kiln_accumulator *a) {
    return kiln_pointer(e, e->plan->buffer_of[a->term->id], false);
}

static const char *given_number(kiln_emitter *e, char letter, const kiln_buffer *buffer,
                                int64_t value) {
    return kiln_argument_name(
        e, (kiln_argument){.name = KILN_FORMAT(e, "%c%d", letter, buffer->number), .value = value});
}

/* How many partial results each element has, which depends on the grid. */
static const char *copies_of(kiln_emitter *e, const kiln_accumulator *a) {
    return kiln_argument_name(e, (kiln_argument){.name = KILN_FORMAT(e, "w%d", a->partials->number),
                                                 .blocks = &a->pass->blocks,
                                                 .value = a->copies});
}

static bool sums_tiles(const kiln_emitter *e, const kiln_accumulator *a) {
    return e->pass->tiles > 1 && kiln_laned_axis(e->pass, a->term->over) != KILN_NO_AXIS;
}

/* All tiles compute a sum that has nothing to do with their axis; the first writes it. */
static const char *tile_guard(kiln_emitter *e, const kiln_accumulator *a) {
    bool alike = kiln_laned_axis(e->pass, kiln_term_domain(e->terms, a->term)) == KILN_NO_AXIS;
    return e->pass->tiles > 1 && alike ? "blockIdx.y == 0" : "true";
}

static const char *block_number(const kiln_emitter *e, const kiln_accumulator *a) {
    return sums_tiles(e, a) ? "(blockIdx.y * gridDim.x + blockIdx.x)" : "blockIdx.x";
}

static const char *destination(kiln_emitter *e, const kiln_accumulator *a, const char *element) {
    const kiln_buffer *buffer = e->plan->buffer_of[a->term->id];
    if (a->term->op == KILN_OP_SCATTER)
        return KILN_FORMAT(e, "%s[(i64)%s * %" PRId64 " + %s]",
                           a->partials ? kiln_pointer(e, a->partials, false) : result_of(e, a),
                           a->partials ? "c" : "key",
                           kiln_layout_stride(&buffer->layout, e->pass->segments->target), element);
    if (a->stage_at >= 0)
        return KILN_FORMAT(e, "stage[threadIdx.x / 32 * %d + %d + %s]", e->pass->stage_count,
                           a->stage_at, element);
    if (!a->partials) return KILN_FORMAT(e, "%s[%s]", result_of(e, a), element);
    return KILN_FORMAT(e, "%s[(%s) * %s + %s * %d + threadIdx.x / 32]",
                       kiln_pointer(e, a->partials, false), element, copies_of(e, a),
                       block_number(e, a), KILN_WARPS);
}

/* Adds up an accumulator over `span` neighbouring threads, and writes it out. */
static void flush(kiln_emitter *e, const kiln_accumulator *a, int span) {
    const kiln_statement *s = sum_of(e, a);
    bool keeps_lanes = kiln_laned_axis(e->pass, s->slots) != KILN_NO_AXIS;
    bool sums_lanes = !keeps_lanes && kiln_laned_axis(e->pass, s->loops) != KILN_NO_AXIS;
    for (int i = 0; i < s->slots.count; i++) kiln_open_loop(e, s->slots.ids[i]);
    KILN_LINE(e, "const %s y%d = k_across<%d, %d, %d>(%s, k_team_mask<%d>());",
              kiln_c_type(a->term->in[0]->type, false), s->number, a->term->op == KILN_OP_MAX,
              sums_lanes ? 1 : e->pass->lanes, span, kiln_variable_text(e, s), span);
    const char *guard = kiln_guard(e, s->slots);
    KILN_LINE(e, "if (threadIdx.x %% %d < %d && %s && %s) %s = y%d;", span,
              keeps_lanes ? e->pass->lanes : 1, guard ? guard : "true",
              a->stage_at < 0 ? tile_guard(e, a) : "true",
              destination(e, a, kiln_offset(e, e->plan->buffer_of[a->term->id], s->slots)),
              s->number);
    for (int i = s->slots.count; i-- > 0;) kiln_close_loop(e, s->slots.ids[i]);
}

static void unstage(kiln_emitter *e, const kiln_accumulator *a) {
    const char *to = a->partials
                         ? KILN_FORMAT(e, "%s + %s, %s", kiln_pointer(e, a->partials, false),
                                       block_number(e, a), copies_of(e, a))
                         : KILN_FORMAT(e, "%s, 1", result_of(e, a));
    KILN_LINE(e, "if (%s) k_unstage<%d, %d>(stage, %d, %" PRId64 ", %s);", tile_guard(e, a),
              a->term->op == KILN_OP_MAX, e->pass->stage_count, a->stage_at,
              e->plan->buffer_of[a->term->id]->layout.count, to);
}

static void declare_sums(kiln_emitter *e, bool scatters) {
    for (int i = 0; i < e->pass->accumulator_count; i++)
        if ((e->pass->accumulators[i]->term->op == KILN_OP_SCATTER) == scatters)
            kiln_declare(e, sum_of(e, e->pass->accumulators[i]));
}

static void flush_sums(kiln_emitter *e, bool scatters, int span) {
    for (int i = 0; i < e->pass->accumulator_count; i++)
        if ((e->pass->accumulators[i]->term->op == KILN_OP_SCATTER) == scatters)
            flush(e, e->pass->accumulators[i], span);
}

static void emit_rows(kiln_emitter *e, const char *first, const char *stride) {
    int at_once = e->pass->rows_at_once;
    kiln_line(e, "#pragma unroll 1");
    KILN_LINE(e, "for (ix r = %s * %d; r < end; r += %s * %d) {", first, at_once, stride, at_once);
    if (at_once > 1)
        KILN_LINE(e, "const int lo = %s, hi = end - r < %d ? end - r : %d;",
                  e->pass->segments ? "start - r" : "0", at_once, at_once);
    kiln_emit_scope(e, e->nest.row);
    kiln_line(e, "}");
}

static void emit_chunks(kiln_emitter *e) {
    const kiln_pass *pass = e->pass;
    const char *starts = kiln_pointer(e, pass->segments->start_buffer, false);
    const char *chunks =
        kiln_number(e, KILN_FORMAT(e, "chunks%d", pass->row), pass->segments->chunks);
    KILN_LINE(e, "for (ix c = unit / %d; c < %s; c += units / %d) {", pass->team, chunks,
              pass->team);
    KILN_LINE(e, "const ix start = k_load(%s + c), end = k_load(%s + c + 1), key = k_load(%s + c);",
              starts, starts, kiln_pointer(e, pass->segments->key_buffer, false));
    declare_sums(e, true);
    emit_rows(e, KILN_FORMAT(e, "(start / %d + unit %% %d)", pass->rows_at_once, pass->team),
              KILN_FORMAT(e, "%d", pass->team));
    flush_sums(e, true, pass->team * pass->lanes);
    kiln_line(e, "}");
}

/* 32-bit positions save registers and instructions, if no array or stride could outgrow them. */
static bool fits_32_bits(const kiln_emitter *e) {
    const int64_t limit = INT32_MAX - (1 << 26);
    for (int i = 0; i < e->pass->reads.count + e->pass->roots.count; i++) {
        const kiln_term *term = i < e->pass->reads.count
                                    ? e->pass->reads.items[i]
                                    : e->pass->roots.items[i - e->pass->reads.count];
        if (e->plan->buffer_of[term->id]->layout.count > limit) return false;
    }
    return e->pass->row == KILN_NO_AXIS || e->terms->axes[e->pass->row].nominal <= limit;
}

static void emit_loop(kiln_emitter *e) {
    const kiln_pass *pass = e->pass;
    KILN_LINE(e, "typedef %s ix;", fits_32_bits(e) ? "i32" : "i64");
    KILN_LINE(e, "const int thread = %s;",
              pass->one_block ? "threadIdx.x" : "blockIdx.x * 256 + threadIdx.x");
    kiln_emit_scope(e, e->nest.preamble);
    if (pass->row == KILN_NO_AXIS) return;
    KILN_LINE(e, "const int lane = threadIdx.x %% %d;", pass->lanes);
    KILN_LINE(e, "const ix unit = (u32)thread / %d, units = %s / %d;", pass->lanes,
              pass->one_warp    ? "32"
              : pass->one_block ? "256"
                                : "gridDim.x * 256",
              pass->lanes);
    declare_sums(e, false);
    if (pass->segments) {
        emit_chunks(e);
    } else {
        KILN_LINE(e, "const ix end = %s;", kiln_extent(e, pass->row));
        emit_rows(e, "unit", "units");
    }
    flush_sums(e, false, KILN_WARP);
    if (pass->stage_count) kiln_line(e, "__syncthreads();");
    for (int i = 0; i < pass->accumulator_count; i++)
        if (pass->accumulators[i]->stage_at >= 0) unstage(e, pass->accumulators[i]);
}

/* Each sum starts on the threads that the one before it left idle. */
static void emit_finish(kiln_emitter *e, const kiln_pass *pass) {
    const char *busy = "0";
    for (int i = 0; i < pass->accumulator_count; i++) {
        const kiln_accumulator *a = pass->accumulators[i];
        const kiln_buffer *buffer = e->plan->buffer_of[a->term->id];
        const char *partials = kiln_pointer(e, a->partials, false);
        const char *count = given_number(e, 'm', buffer, buffer->layout.count);
        int lanes = kiln_finish_lanes(e->plan, a, pass->one_block);
        if (a->term->op == KILN_OP_SCATTER)
            KILN_LINE(e, "k_finish_chunks<%d, %" PRId64 ">(%s, %s, %s, %s, %s);", lanes,
                      kiln_layout_stride(&buffer->layout, a->pass->segments->target), partials,
                      kiln_pointer(e, a->pass->segments->first_buffer, false), count,
                      result_of(e, a), busy);
        else
            KILN_LINE(e, "k_finish<%d, %d>(%s, %s, %s, %s, %s);", a->term->op == KILN_OP_MAX, lanes,
                      partials, copies_of(e, a), count, result_of(e, a), busy);
        KILN_LINE(e, "const i64 busy%d = %s + (%s * %d + 31) / 32 * 32;", i, busy, count, lanes);
        busy = KILN_FORMAT(e, "busy%d", i);
    }
}

static void emit_keyed(kiln_emitter *e, const kiln_pass *pass) {
    const kiln_accumulator *a = pass->accumulators[0];
    const kiln_buffer *values = e->plan->buffer_of[a->term->in[0]->id],
                      *keys = e->plan->buffer_of[a->term->in[1]->id];
    int64_t width = values->layout.count / keys->layout.count;
    int64_t count =
        kiln_layout_dense(e->terms, values->layout.axes, values->layout.type).count / width;
    KILN_LINE(
        e, "k_scatter_keys<%d>(%s, %s, %s, %" PRId64 ", %s, %s);", a->copies,
        kiln_pointer(e, values, false), kiln_pointer(e, keys, false),
        given_number(e, 'm', keys, count), width, kiln_pointer(e, a->partials, false),
        given_number(e, 'm', a->partials, e->plan->buffer_of[a->term->id]->layout.count / width));
}

static const char *matrix(kiln_emitter *e, const kiln_term *term, int axis, int64_t stride) {
    const kiln_buffer *buffer = e->plan->buffer_of[term->id];
    return KILN_FORMAT(e, "{%s, (int)%s, %s}", kiln_pointer(e, buffer, false),
                       given_number(e, 'l', buffer, stride), kiln_extent(e, axis));
}

static void emit_product(kiln_emitter *e, const kiln_pass *pass) {
    enum { DEPTH_AT_ONCE = 128, MOST_AT_ONCE = 4 };
    const kiln_term *term = pass->roots.items[0];
    const kiln_buffer *result = e->plan->buffer_of[term->id];
    kiln_product p = kiln_oriented_product(e->plan, pass);
    bool a_across, b_along;
    int64_t lda = kiln_leading_dimension(e->plan, p.a, p.m, p.k, &a_across);
    int64_t ldb = kiln_leading_dimension(e->plan, p.b, p.k, p.n, &b_along);
    int64_t at_once = (e->terms->axes[p.k].nominal - 1) / DEPTH_AT_ONCE + 1;
    kiln_line(e, "typedef i32 ix;");
    KILN_LINE(e, "k_product<%d, %d, %d>(%s, %s, %s, %s, %s);", !a_across, b_along,
              at_once < MOST_AT_ONCE ? (int)at_once : MOST_AT_ONCE, matrix(e, p.a, p.m, lda),
              matrix(e, p.b, p.n, ldb), kiln_extent(e, p.k), kiln_pointer(e, result, false),
              given_number(e, 'l', result, kiln_layout_stride(&result->layout, p.m)));
}

static const char *root_value(kiln_emitter *e, int root) {
    const kiln_term *term = e->plan->graph->roots.items[root];
    return KILN_FORMAT(e, "%s[0]", kiln_pointer(e, e->plan->buffer_of[term->id], false));
}

static const char *commits(kiln_emitter *e) {
    return KILN_FORMAT(e, "isfinite(%s)", root_value(e, e->plan->graph->check));
}

static void emit_pass(kiln_emitter *e, const kiln_pass *pass) {
    const char *threads = pass->one_warp ? "threadIdx.x < 32" : "true";
    KILN_LINE(e, "if (%s && %s) {", threads, pass->puts ? commits(e) : "true");
    if (pass->kind == KILN_PASS_FINISH) {
        emit_finish(e, pass);
    } else if (pass->kind == KILN_PASS_PRODUCT) {
        emit_product(e, pass);
    } else if (pass->kind == KILN_PASS_KEYED) {
        emit_keyed(e, pass);
    } else if (pass->kind == KILN_PASS_ORDERED) {
        kiln_emit_ordered(e, pass);
    } else {
        kiln_begin_pass(e, pass);
        emit_loop(e);
    }
    kiln_line(e, "}");
    if (pass->one_block) kiln_line(e, "__syncthreads();");
}

/* A step that fails leaves the counter alone, so the steps queued behind it read the same state,
 * fail alike, and change nothing. */
static void emit_commit(kiln_emitter *e) {
    if (!e->launch->pass_count) kiln_line(e, "__syncthreads();");
    KILN_LINE(e, "if (!%s) return;", commits(e));
    KILN_LINE(e,
              "if (threadIdx.x == 0) ((f64 *)control)[1 + step %% %d] = %s, control[0] = step + 1;",
              KILN_HISTORY, root_value(e, e->plan->graph->loss));
    if (e->launch->repeats) kiln_line(e, "__syncthreads();");
}

static void emit_launch(kiln_emitter *e, int number, kiln_text *source) {
    kiln_launch *launch = &e->plan->launches[number];
    kiln_begin_launch(e, launch);
    kiln_argument_name(e, (kiln_argument){.name = "control_at", .buffer = e->plan->control});
    int stage = 0;
    for (int p = 0; p < launch->pass_count; p++) {
        emit_pass(e, launch->passes[p]);
        if (launch->passes[p]->stage_count > stage) stage = launch->passes[p]->stage_count;
    }
    if (launch->commits) emit_commit(e);
    kiln_write_module_test(number, source);
    kiln_text_add(source,
                  "\nextern \"C\" __global__ void __launch_bounds__(%d) kernel_%d(const "
                  "k_arguments<%d> given) {\n",
                  KILN_BLOCK, number, launch->argument_count + 1);
    if (stage) kiln_text_add(source, "  __shared__ f64 stage[%d];\n", KILN_WARPS * stage);
    kiln_text_add(source, "  i64 *control = k_global<i64>(given.at[0]), step = control[0];\n");
    if (launch->repeats)
        kiln_text_add(source, "  for (i64 last = step + given.at[%d]; step < last; step++) {\n",
                      launch->argument_count);
    kiln_write_lines(e->declarations, e->declaration_count, source);
    kiln_write_lines(e->lines, e->line_count, source);
    kiln_text_add(source, launch->repeats ? "  }\n}\n#endif\n" : "}\n#endif\n");
}

void kiln_emit_cuda(kiln_plan *plan, kiln_text *source) {
    kiln_emitter e = {.plan = plan, .terms = plan->terms, .gpu = true};
    kiln_add_cuda_prelude(source);
    kiln_add_functions(&e, source);
    kiln_add_embedded(source, "cuda_loops.h");
    if (plan->target.tf32) kiln_add_embedded(source, "cuda_product.h");
    for (int l = 0; l < plan->launch_count; l++)
        if (kiln_launch_is_generated(&plan->launches[l])) emit_launch(&e, l, source);
}
