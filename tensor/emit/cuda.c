/* The frame of a GPU's kernel. Teams stride over the rows with accumulators in registers, which
 * then go through warp shuffles and shared memory to one partial sum for each block. */
#include "tensor/emit/emitter.h"

#include <inttypes.h>

static bool is_scatter(const kiln_split_sum *sum) { return sum->term->op == KILN_OP_SCATTER; }

/* ---- Sums over the rows ---- */

/* All tiles compute a sum that has nothing to do with their axis; the first writes it. */
static const char *tile_guard(kiln_emitter *e, const kiln_split_sum *sum) {
    const kiln_spread *spread = &e->kernel->spread;
    bool alike = !kiln_axes_has(kiln_term_domain(e->terms, sum->term), spread->tiled);
    return spread->tiles > 1 && alike ? "blockIdx.y == 0" : NULL;
}

/* Where this block's or warp's copy starts, and how far apart its elements are. */
static const char *copy_start(kiln_emitter *e, const kiln_split_sum *sum, const char **stride) {
    const kiln_kernel *k = e->kernel;
    const kiln_buffer *buffer = sum->term->buffer;
    *stride = sum->partials && sum->by_element ? kiln_copies_of(e, sum) : "1";
    if (!sum->partials) return kiln_pointer(e, buffer, false);
    bool sums_tiles = k->spread.tiles > 1 && kiln_axes_has(sum->term->over, k->spread.tiled);
    const char *copy =
        sums_tiles ? "((i64)blockIdx.y * gridDim.x + blockIdx.x)" : "(i64)blockIdx.x";
    if (sum->by_warp)
        copy = KILN_FORMAT(e, "(%s * %d + threadIdx.x / 32)", copy, k->threads / KILN_WARP);
    const char *each =
        sum->by_element ? "1"
                        : kiln_argument_name(
                              e, (kiln_kernel_argument){
                                     .name = KILN_FORMAT(e, "m%d", kiln_buffer_number(e, buffer)),
                                     .value = buffer->layout.count});
    return KILN_FORMAT(e, "(%s + %s * %s)", kiln_pointer(e, sum->partials, false), copy, each);
}

static const char *destination(kiln_emitter *e, const kiln_split_sum *sum) {
    const kiln_buffer *buffer = sum->term->buffer;
    kiln_axes kept = buffer->layout.axes;
    if (is_scatter(sum)) {
        int target = e->kernel->segments->target;
        return KILN_FORMAT(e, "%s[(i64)%s * %" PRId64 " + %s]",
                           kiln_pointer(e, sum->partials ? sum->partials : buffer, false),
                           sum->partials ? "c" : "key", kiln_layout_stride(&buffer->layout, target),
                           kiln_offset(e, buffer, kiln_axes_without(kept, target)));
    }
    if (sum->stage)
        return KILN_FORMAT(e, "%s[threadIdx.x / 32 * %" PRId64 " + %s]",
                           kiln_pointer(e, &sum->stage->buffer, false), sum->stage->part_stride,
                           kiln_offset(e, &sum->stage->buffer, kept));
    const char *stride, *start = copy_start(e, sum, &stride);
    return KILN_FORMAT(e, "%s[(%s) * %s]", start, kiln_offset(e, buffer, kept), stride);
}

/* Adds up an accumulator over `span` neighbouring threads, and writes it out. Where the lanes share
 * none of its loops, each has the whole of its team's sum, and only one may count. */
static void flush(kiln_emitter *e, const kiln_split_sum *sum, int span) {
    const kiln_kernel *k = e->kernel;
    const kiln_statement *s = sum->accumulator;
    bool keeps_lanes = kiln_laned_loop(k, s->slots), uses_lanes = kiln_laned_loop(k, s->loops);
    int lanes = k->spread.lanes < KILN_WARP ? k->spread.lanes : KILN_WARP;
    KILN_EACH_LOOP(n, s->slots) kiln_open_loop(e, n, !(k->indexed >> n & 1));
    const char *x = kiln_operand(e, s).text;
    if (!uses_lanes && k->spread.lanes > KILN_WARP)
        x = KILN_FORMAT(e, "lane < 32 ? %s : %s", x, kiln_identity(e, s->term->op, s->type));
    KILN_LINE(e, "const %s y%d = k_across<%d, %d, %d>(%s, k_team_mask<%d>());",
              kiln_c_type(s->type, false), s->number, s->term->op == KILN_OP_MAX,
              uses_lanes && !keeps_lanes ? 1 : lanes, span, x, span);
    const char *guard =
        kiln_both_hold(e, KILN_FORMAT(e, "threadIdx.x %% %d < %d", span, keeps_lanes ? lanes : 1),
                       kiln_guard(e, s, sum->term->axes));
    kiln_guarded_line(e, kiln_both_hold(e, guard, sum->stage ? NULL : tile_guard(e, sum)),
                      KILN_FORMAT(e, "%s = y%d;", destination(e, sum), s->number));
    KILN_EACH_LOOP(n, s->slots) kiln_close_loop(e, n);
}

/* Each sum starts on the threads that the one before it left idle. */
static void unstage(kiln_emitter *e, const kiln_split_sum *sum, int64_t first_thread) {
    const kiln_layout *layout = &sum->stage->buffer.layout;
    const kiln_loop *tiled =
        kiln_loop_along(e->kernel, sum->accumulator->slots, e->kernel->spread.tiled);
    const char *stride, *start = copy_start(e, sum, &stride), *tile = "0, 0, 0";
    if (tiled)
        tile = KILN_FORMAT(
            e, "%" PRId64 ", %" PRId64 ", %" PRId64, kiln_loop_extent(tiled) * tiled->lanes,
            kiln_layout_stride(layout, tiled->axis), e->terms->axes[tiled->axis].local);
    kiln_guarded_line(e, tile_guard(e, sum),
                      KILN_FORMAT(e, "k_unstage<%d, %d, %" PRId64 ", %s>(%s, %" PRId64 ", %s, %s);",
                                  sum->term->op == KILN_OP_MAX, sum->stage->parts,
                                  sum->stage->part_stride, tile,
                                  kiln_pointer(e, &sum->stage->buffer, false),
                                  first_thread % e->kernel->threads, start, stride));
}

/* A paired product keeps its own. */
static bool has_accumulator(const kiln_split_sum *sum, bool scatters) {
    return sum->accumulator && sum->accumulator->kind == KILN_ACCUMULATE &&
           is_scatter(sum) == scatters;
}

static void declare_sums(kiln_emitter *e, bool scatters) {
    for (int i = 0; i < e->kernel->sum_count; i++) {
        const kiln_split_sum *sum = e->kernel->sums[i];
        if (!has_accumulator(sum, scatters)) continue;
        kiln_declare(e, sum->accumulator);
        if (sum->stage)
            KILN_LINE(e, "__shared__ %s %s[%" PRId64 "];",
                      kiln_c_type(sum->accumulator->type, false),
                      kiln_pointer(e, &sum->stage->buffer, false), sum->stage->buffer.layout.count);
    }
}

static void flush_sums(kiln_emitter *e, bool scatters, int span) {
    const kiln_kernel *k = e->kernel;
    for (int i = 0; i < k->sum_count; i++)
        if (has_accumulator(k->sums[i], scatters)) flush(e, k->sums[i], span);
    int64_t busy = 0;
    for (int i = 0; !scatters && i < k->sum_count; i++) {
        if (!k->sums[i]->accumulator || !k->sums[i]->stage) continue;
        if (!busy) kiln_line(e, "__syncthreads();");
        unstage(e, k->sums[i], busy);
        busy += kiln_round_up(k->sums[i]->stage->part_stride, KILN_WARP);
    }
}

/* ---- The walk ---- */

static void emit_places(kiln_emitter *e, const char *first, const char *stride) {
    int at_once = e->kernel->spread.rows_at_once;
    kiln_line(e, "#pragma unroll 1");
    KILN_LINE(e, "for (ix at = %s * %d; at < end; at += %s * %d) {", first, at_once, stride,
              at_once);
    kiln_emit_turn(e);
    kiln_line(e, "}");
}

static void emit_chunks(kiln_emitter *e) {
    const kiln_kernel *k = e->kernel;
    const char *starts = kiln_pointer(e, k->segments->start_buffer, false);
    KILN_LINE(e, "for (ix c = unit / %d; c < %s; c += units / %d) {", k->chunk_teams,
              kiln_number(e, KILN_FORMAT(e, "chunks%d", k->row), k->segments->chunks),
              k->chunk_teams);
    KILN_LINE(e, "const ix start = k_load(%s + c), end = k_load(%s + c + 1), key = k_load(%s + c);",
              starts, starts, kiln_pointer(e, k->segments->key_buffer, false));
    declare_sums(e, true);
    emit_places(e,
                KILN_FORMAT(e, "(start / %d + unit %% %d)", k->spread.rows_at_once, k->chunk_teams),
                KILN_FORMAT(e, "%d", k->chunk_teams));
    flush_sums(e, true, k->chunk_teams * k->spread.lanes);
    kiln_line(e, "}");
}

void kiln_emit_cuda_walk(kiln_emitter *e) {
    const kiln_kernel *k = e->kernel;
    int teams = k->threads / k->spread.lanes;
    if (k->spread.one_block)
        KILN_LINE(e, "const ix unit = team, units = %d;", teams);
    else if (!k->spread.tile_width)
        KILN_LINE(e, "const ix unit = blockIdx.x * %d + team, units = gridDim.x * %d;", teams,
                  teams);
    declare_sums(e, false);
    if (k->segments) {
        emit_chunks(e);
    } else if (k->spread.tile_width) {
        kiln_emit_paired_walk(e);
    } else {
        KILN_LINE(e, "const ix end = %s;", kiln_place_count(e));
        emit_places(e, "unit", "units");
    }
    flush_sums(e, false, KILN_WARP);
}

/* ---- Launches ---- */

/* 32-bit positions save registers and instructions, if no array or count could outgrow them. */
static bool fits_32_bits(const kiln_emitter *e) {
    const double limit = INT32_MAX - (1 << 26);
    const kiln_kernel *k = e->kernel;
    for (int i = 0; i < k->statement_count; i++)
        if (k->statements[i]->buffer && (double)k->statements[i]->buffer->layout.count > limit)
            return false;
    for (int i = 0; i < k->sum_count; i++)
        if ((double)k->sums[i]->term->buffer->layout.count > limit) return false;
    for (int n = 0; n < k->loop_count; n++)
        if ((double)e->terms->axes[k->loops[n].axis].nominal > limit) return false;
    return kiln_row_count(e->terms, k) * k->spread.rows_at_once <= limit;
}

static void emit_kernel(kiln_emitter *e, const kiln_kernel *k) {
    e->kernel = k;
    kiln_line(e, fits_32_bits(e) ? "typedef i32 ix; typedef u32 ux;"
                                 : "typedef i64 ix; typedef u64 ux;");
    if (k->spread.lanes == k->threads)
        kiln_line(e, "const u32 lane = threadIdx.x, team = 0;");
    else
        KILN_LINE(e, "const u32 lane = threadIdx.x %% %d, team = threadIdx.x / %d;",
                  k->spread.lanes, k->spread.lanes);
    kiln_emit_scope(e, k->top);
}

static const char *root_value(kiln_emitter *e, int root) {
    return KILN_FORMAT(e, "%s[0]",
                       kiln_pointer(e, e->plan->compiler.graph->roots.items[root]->buffer, false));
}

static const char *commits(kiln_emitter *e) {
    return KILN_FORMAT(e, "isfinite(%s)", root_value(e, e->plan->compiler.graph->check));
}

static const char *condition_text(kiln_emitter *e, kiln_condition condition) {
    if (!condition.test) return "1";
    return KILN_FORMAT(e, "(%s[0] %s 0)", kiln_pointer(e, condition.test->buffer, false),
                       condition.value ? "!=" : "==");
}

static void emit_pass(kiln_emitter *e, const kiln_pass *pass) {
    bool one_warp = pass->kernel && pass->kernel->threads < e->launch->threads;
    if (pass->after_barrier) kiln_line(e, "__syncthreads();");
    KILN_LINE(e, "if (%s && %s && %s) {", condition_text(e, pass->body.condition),
              one_warp ? KILN_FORMAT(e, "threadIdx.x < %d", KILN_WARP) : "true",
              pass->puts ? commits(e) : "true");
    if (pass->kernel)
        emit_kernel(e, pass->kernel);
    else
        kiln_emit_cuda_call(e, pass);
    kiln_line(e, "}");
}

/* A step that fails leaves the counter alone, so the steps queued behind it read the same state,
 * fail alike, and change nothing. */
static void emit_commit(kiln_emitter *e) {
    kiln_line(e, "__syncthreads();");
    KILN_LINE(e, "if (!%s) return;", commits(e));
    KILN_LINE(e,
              "if (threadIdx.x == 0) ((f64 *)control)[1 + step %% %d] = %s, control[0] = step + 1;",
              KILN_HISTORY, root_value(e, e->plan->compiler.graph->loss));
    if (e->launch->repeats) kiln_line(e, "__syncthreads();");
}

/* No kernel returns at the test after its wait, but no load can move above that. */
void kiln_emit_cuda_launch(kiln_emitter *e) {
    const kiln_launch *launch = e->launch;
    kiln_argument_name(e, (kiln_kernel_argument){.name = "control_at", .buffer = e->plan->control});
    if (launch->one_block)
        KILN_LINE(e, "__builtin_assume(gridDim.x == 1 && blockIdx.x == 0 && blockDim.x == %d);",
                  launch->threads);
    for (int p = 0; p < launch->pass_count; p++) emit_pass(e, launch->passes[p]);
    if (launch->commits) emit_commit(e);
    bool in_memory = launch->argument_count > KILN_MOST_ARGUMENTS;
    const char *head = KILN_FORMAT(
        e,
        "\nextern \"C\" __global__ void __launch_bounds__(%d%s) K_KERNEL(const k_arguments<%d> "
        "passed) {\n"
        "#define given %s\n"
        "  i64 *control = k_global<i64>(given[0]);\n"
        "  k_await_earlier();\n"
        "  if (passed.steps < 0) return;\n"
        "  i64 step = control[0];\n%s",
        launch->threads, launch->resident ? KILN_FORMAT(e, ", %d", launch->resident) : "",
        in_memory ? 1 : launch->argument_count,
        in_memory ? "k_global<const i64>(passed.at[0])" : "passed.at",
        launch->repeats ? "  for (i64 last = step + passed.steps; step < last; step++) {\n" : "");
    kiln_end_function(e, head, launch->repeats ? "  }\n#undef given\n}\n" : "#undef given\n}\n");
}
