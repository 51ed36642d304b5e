/* A pass between two products, as the functions that kernels/cuda_paired.h takes. */
#include "tensor/emit/emitter.h"
#include "tensor/schedule/paired.h"

#include <inttypes.h>

static void emit_expect(kiln_emitter *e, const kiln_pairing *pair, const kiln_body *body) {
    KILN_LINE(e, "auto expect = [&](int at%d, int at%d) {", pair->rows, pair->columns);
    for (int i = 0; i < body->reads.count; i++) {
        const kiln_term *read = body->reads.items[i];
        if (kiln_axes_has(read->axes, pair->rows) &&
            kiln_axes_within(read->axes, pair->first->axes) && !read->buffer->bitmaps.levels)
            KILN_LINE(e, "k_prefetch(%s + (%s));", kiln_pointer(e, read->buffer, false),
                      kiln_offset(e, read->buffer, read->buffer->layout.axes));
    }
    kiln_line(e, "};");
}

static void emit_middle(kiln_emitter *e, const kiln_pass *pass, const kiln_result_element *at) {
    const kiln_pairing *pair = pass->pairing;
    const kiln_kernel *k = pass->kernel;
    KILN_LINE(e, "auto middle = [&](int at%d, int at%d, f32 product, f64 *addends) {", pair->rows,
              pair->columns);
    kiln_emit_element(e, at);
    for (int i = 1; i < k->sum_count; i++)
        KILN_LINE(e, "addends[%d] = %s;", i - 1,
                  kiln_element_value(e, at, k->sums[i]->term->in[0]));
    KILN_LINE(e, "return %s;", kiln_element_value(e, at, pair->middle));
    kiln_line(e, "};");
}

static void emit_keep(kiln_emitter *e, const kiln_pairing *pair, const kiln_split_sum *sum,
                      const char *value) {
    const kiln_buffer *buffer = sum->term->buffer;
    bool has_columns = kiln_axes_has(sum->term->axes, pair->columns);
    KILN_LINE(e, "%s[copy * (i64)%" PRId64 " + %s] = %s;", kiln_pointer(e, sum->partials, false),
              has_columns ? buffer->layout.count : e->terms->axes[pair->columns].size,
              has_columns ? kiln_offset(e, buffer, buffer->layout.axes)
                          : KILN_FORMAT(e, "at%d", pair->columns),
              value);
}

void kiln_emit_paired_products(kiln_emitter *e, const kiln_pass *pass) {
    const kiln_pairing *pair = pass->pairing;
    const kiln_kernel *k = pass->kernel;
    const kiln_buffer *matrix = pair->matrix->buffer;
    const kiln_result_element at = {&pass->body, pair->first, NULL};
    kiln_line(e, "typedef i64 ix;");
    KILN_LINE(e, "auto weight = [&](int at%d, int at%d) { return %s; };", pair->depth,
              pair->columns, kiln_element_value(e, &at, pair->weights));
    emit_expect(e, pair, &pass->body);
    emit_middle(e, pass, &at);
    KILN_LINE(e, "auto keep_totals = [&](int copy, int at%d, const f64 *totals) {", pair->columns);
    for (int i = 1; i < k->sum_count; i++)
        emit_keep(e, pair, k->sums[i], KILN_FORMAT(e, "totals[%d]", i - 1));
    kiln_line(e, "};");
    KILN_LINE(e, "auto keep = [&](int copy, int at%d, int at%d, f32 value) {", pair->depth,
              pair->columns);
    emit_keep(e, pair, k->sums[0], "value");
    kiln_line(e, "};");
    KILN_LINE(e,
              "k_paired_products<%" PRId64 ", %" PRId64 ", %d, %d>(%s, %" PRId64
              ", %s, weight, expect, middle, keep_totals, keep);",
              e->terms->axes[pair->depth].size, e->terms->axes[pair->columns].size, pair->teams,
              k->sum_count - 1, kiln_pointer(e, matrix, false),
              kiln_layout_stride(&matrix->layout, pair->rows), kiln_extent(e, pair->rows));
}
