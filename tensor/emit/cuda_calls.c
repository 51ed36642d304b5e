/* The GPU's passes that are one call to a function of tensor/kernels/: finishing partial sums,
 * Cholesky factors, sums by sorted keys, and linear recurrences. */
#include "tensor/emit/emitter.h"

#include "tensor/rewrite/keys.h"

#include <inttypes.h>

const char *kiln_given(kiln_emitter *e, const char *prefix, const kiln_buffer *buffer,
                       int64_t value) {
    return kiln_argument_name(
        e,
        (kiln_kernel_argument){
            .name = KILN_FORMAT(e, "%s%d", prefix, kiln_buffer_number(e, buffer)), .value = value});
}

const char *kiln_matrices_text(kiln_emitter *e, const char *side, const kiln_matrices *m,
                               int64_t count) {
    return KILN_FORMAT(e, "{%s, (int)%s, (int)%s, %s}", kiln_pointer_at_step(e, m->buffer, false),
                       kiln_given(e, KILN_FORMAT(e, "l%s", side), m->buffer, m->leading),
                       kiln_given(e, KILN_FORMAT(e, "n%s", side), m->buffer, count),
                       kiln_given(e, KILN_FORMAT(e, "s%s", side), m->buffer, m->stride));
}

static const char *pointer_to(kiln_emitter *e, const kiln_term *term) {
    return kiln_pointer(e, term->buffer, false);
}

/* ---- Partial sums ---- */

const char *kiln_copies_of(kiln_emitter *e, const kiln_split_sum *sum) {
    return kiln_argument_name(
        e,
        (kiln_kernel_argument){.name = KILN_FORMAT(e, "w%d", kiln_buffer_number(e, sum->partials)),
                               .blocks = sum->accumulator ? &sum->kernel->blocks : NULL,
                               .value = sum->copies});
}

/* Each sum starts on the threads that the one before it left idle. */
static void emit_finish(kiln_emitter *e, const kiln_pass *pass) {
    const char *busy = "0";
    for (int i = 0; i < pass->sum_count; i++) {
        const kiln_split_sum *sum = pass->sums[i];
        const kiln_segments *segments = sum->kernel->segments;
        const kiln_buffer *buffer = sum->term->buffer;
        const char *partials = kiln_pointer(e, sum->partials, false),
                   *count = kiln_given(e, "m", buffer, buffer->layout.count);
        int lanes = kiln_finish_lanes(e->plan, sum, e->launch->one_block);
        if (sum->term->op == KILN_OP_SCATTER)
            KILN_LINE(e, "k_finish_chunks<%d, %" PRId64 ">(%s, %s, %s, %s, %s);", lanes,
                      kiln_layout_stride(&buffer->layout, segments->target), partials,
                      kiln_pointer(e, segments->first_buffer, false), count,
                      pointer_to(e, sum->term), busy);
        else
            KILN_LINE(e, "k_finish<%d, %d, %d>(%s, %s, %s, %s, %s);", sum->term->op == KILN_OP_MAX,
                      lanes, sum->by_element, partials, kiln_copies_of(e, sum), count,
                      pointer_to(e, sum->term), busy);
        KILN_LINE(e, "const i64 busy%d = %s + (%s * %d + 31) / 32 * 32;", i, busy, count, lanes);
        busy = KILN_FORMAT(e, "busy%d", i);
    }
}

/* ---- Factors ---- */

static void emit_factor(kiln_emitter *e, const kiln_pass *pass, const kiln_term *term) {
    kiln_matrices a = kiln_matrices_of(e->terms, term, 0),
                  l = kiln_matrices_of(e->terms, term, KILN_RESULT);
    const char *inverse = "{}";
    if (pass->body.stores.count > 1) {
        kiln_matrices x = kiln_matrices_of(e->terms, pass->body.stores.items[1], KILN_RESULT);
        inverse = kiln_matrices_text(e, "x", &x, x.rows);
    }
    KILN_LINE(e, "if (%s) k_cholesky<%s>(%s, %s, %s, (u64 *)%s);",
              kiln_given(e, "count", term->buffer, l.count), kiln_c_type(term->type, false),
              kiln_matrices_text(e, "a", &a, a.rows), kiln_matrices_text(e, "l", &l, l.rows),
              inverse, kiln_pointer(e, pass->from, false));
}

/* ---- Keys ---- */

static const char *keys_of(kiln_emitter *e, const kiln_term *sorted) {
    int64_t count = e->terms->axes[sorted->axes.ids[0]].local;
    return KILN_FORMAT(e, "k_keys{%s, (int)%s}", kiln_given(e, "n", sorted->buffer, count),
                       kiln_given(e, "bits", sorted->buffer, kiln_position_bits(count)));
}

static void emit_keys(kiln_emitter *e, const kiln_pass *pass, const kiln_term *term) {
    const kiln_term *sorted = term->op == KILN_OP_SORT ? term : term->in[term->arity - 1];
    const char *keys = keys_of(e, sorted), *span = kiln_given(e, "span", term->buffer, pass->span);
    int64_t width = kiln_layout_stride(&term->buffer->layout, sorted->axes.ids[0]);
    if (pass->kind == KILN_PASS_SORT)
        KILN_LINE(e, "k_sort_tiles(%s, %s, %s);", keys, pointer_to(e, term->in[0]),
                  kiln_pointer(e, pass->to, false));
    else if (pass->kind == KILN_PASS_MERGE)
        KILN_LINE(e, "k_merge(%s, %s, %s, %s);", keys, span, kiln_pointer(e, pass->from, false),
                  kiln_pointer(e, pass->to, false));
    else if (pass->kind == KILN_PASS_RUN_STARTS && term->value)
        KILN_LINE(e, "k_own_run_starts(%s, %s, %s);", keys, pointer_to(e, sorted),
                  pointer_to(e, term));
    else if (pass->kind == KILN_PASS_RUN_STARTS)
        KILN_LINE(e, "k_run_starts(%s, %s, %s, %s);", keys, pointer_to(e, sorted),
                  kiln_given(e, "m", term->buffer, term->buffer->layout.count),
                  pointer_to(e, term));
    else if (pass->kind == KILN_PASS_RUN_SUMS)
        KILN_LINE(e, "k_run_sums<%" PRId64 ">(%s, %s, %s, %s);", width, keys, pointer_to(e, sorted),
                  pointer_to(e, term->in[0]), pointer_to(e, term));
    else
        KILN_LINE(e, "k_run_carry<%" PRId64 ">(%s, %s, %s, %s);", width, keys, span,
                  pointer_to(e, sorted), pointer_to(e, term));
}

/* ---- Prefixes ---- */

/* Opens a function of a series' number and a step's, in which `atn` is defined for each axis. */
static void open_at_step(kiln_emitter *e, const kiln_term *prefix, const char *name,
                         const char *more) {
    KILN_LINE(e, "auto %s = [&](int series, i64 t%s) {", name, more);
    KILN_LINE(e, "const ix at%d = %s;", prefix->axis,
              prefix->value ? KILN_FORMAT(e, "%s - 1 - t", kiln_extent(e, prefix->axis)) : "t");
    kiln_emit_positions(
        e,
        kiln_usual_order(e->terms, kiln_axes_without(prefix->axes, prefix->axis), (kiln_axes){0}),
        "series");
}

static void emit_prefix(kiln_emitter *e, const kiln_pass *pass, const kiln_term *term) {
    const kiln_result_element at = {&pass->body, term, NULL};
    const kiln_buffer *spans = pass->to ? pass->to : pass->from;
    kiln_layout series =
        kiln_layout_dense(e->terms, kiln_axes_without(term->axes, term->axis), term->type);
    kiln_line(e, "typedef i64 ix;");
    open_at_step(e, term, "step_at", "");
    KILN_LINE(e, "return k_linear{(f64)%s, (f64)%s};", kiln_element_value(e, &at, term->in[0]),
              kiln_element_value(e, &at, term->in[1]));
    kiln_line(e, "};");
    open_at_step(e, term, "keep", ", f64 h");
    KILN_LINE(e, "%s[%s] = h;", pointer_to(e, term), kiln_offset(e, term->buffer, term->axes));
    kiln_line(e, "};");
    const char *count = kiln_given(e, "count", term->buffer, series.count);
    KILN_LINE(e, "if (%s) k_prefix<%d, %d>(%s, %s, %s, (k_linear *)%s, step_at, keep);", count,
              kiln_prefix_width(e->terms, term), pass->kind == KILN_PASS_PREFIX_SPANS, count,
              kiln_extent(e, term->axis), kiln_given(e, "span", term->buffer, pass->span),
              spans ? kiln_pointer(e, spans, false) : "0");
}

void kiln_emit_cuda_call(kiln_emitter *e, const kiln_pass *pass) {
    if (pass->kind == KILN_PASS_FINISH) return emit_finish(e, pass);
    const kiln_term *term = pass->body.stores.items[0];
    if (pass->tiling.method != KILN_BY_LIBRARY)
        kiln_emit_product(e, pass);
    else if (pass->kind == KILN_PASS_FACTOR)
        emit_factor(e, pass, term);
    else if (term->op == KILN_OP_PREFIX)
        emit_prefix(e, pass, term);
    else
        emit_keys(e, pass, term);
}
