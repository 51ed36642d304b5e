/* A pass between two products, as the functions that kernels/cuda_paired.h takes. */
#include "tensor/emit/emitter.h"
#include "tensor/schedule/paired.h"

#include <inttypes.h>

/* At the generated code's `row`, `k` and `column`, as far as the buffer has their axes. */
static const char *offset_in(kiln_emitter *e, const kiln_pairing *pair, const kiln_buffer *buffer) {
    const int axes[] = {pair->rows, pair->depth, pair->columns};
    const char *const names[] = {"row", "k", "column"}, *offset = "0";
    for (int i = 0; i < 3; i++)
        if (kiln_axes_has(buffer->layout.axes, axes[i]))
            offset = KILN_FORMAT(e, "%s + %s * (i64)%" PRId64, offset, names[i],
                                 kiln_layout_stride(&buffer->layout, axes[i]));
    return offset;
}

static const char *load(kiln_emitter *e, const kiln_pairing *pair, const kiln_buffer *buffer) {
    const char *offset = offset_in(e, pair, buffer);
    if (buffer->layout.dtype) return kiln_load_compact(e, buffer, (kiln_access){.offset = offset});
    return KILN_FORMAT(e, "k_load(%s + (%s))", kiln_pointer(e, buffer, false), offset);
}

static kiln_expression value_of(kiln_emitter *e, const kiln_pass *pass, const kiln_term *term) {
    const char *text = term == pass->pairing->first             ? "product"
                       : kiln_body_find(&pass->body, term) >= 0 ? KILN_FORMAT(e, "t%d", term->id)
                       : term->op == KILN_OP_CONSTANT ? kiln_literal(e, term->value, term->type)
                                                      : load(e, pass->pairing, term->buffer);
    return (kiln_expression){text, false};
}

static void emit_middle(kiln_emitter *e, const kiln_pass *pass) {
    kiln_line(e, "auto middle = [&](i64 row, int column, f32 product, f64 *addends) {");
    for (int i = 0; i < pass->body.terms.count; i++) {
        const kiln_term *term = pass->body.terms.items[i];
        if (term->op == KILN_OP_SUM) continue;
        kiln_type types[KILN_MAX_OPERANDS] = {0};
        kiln_expression operands[KILN_MAX_OPERANDS] = {0};
        for (int j = 0; j < term->arity; j++) {
            types[j] = term->in[j]->type;
            operands[j] = value_of(e, pass, term->in[j]);
        }
        KILN_LINE(e, "const %s t%d = %s;", kiln_c_type(term->type, false), term->id,
                  kiln_spell(e, term->op, term->type, types, operands, false));
    }
    for (int i = 1; i < pass->kernel->sum_count; i++)
        KILN_LINE(e, "addends[%d] = %s;", i - 1,
                  value_of(e, pass, pass->kernel->sums[i]->term->in[0]).text);
    KILN_LINE(e, "return t%d;", pass->pairing->middle->id);
    kiln_line(e, "};");
}

static void emit_keep(kiln_emitter *e, const kiln_pairing *pair, const kiln_split_sum *sum,
                      const char *value) {
    const kiln_buffer *buffer = sum->term->buffer;
    bool has_columns = kiln_axes_has(sum->term->axes, pair->columns);
    KILN_LINE(e, "%s[copy * (i64)%" PRId64 " + %s] = %s;", kiln_pointer(e, sum->partials, false),
              has_columns ? buffer->layout.count : e->terms->axes[pair->columns].size,
              has_columns ? offset_in(e, pair, buffer) : "column", value);
}

void kiln_emit_paired_products(kiln_emitter *e, const kiln_pass *pass) {
    const kiln_pairing *pair = pass->pairing;
    const kiln_kernel *k = e->kernel = pass->kernel;
    const kiln_buffer *matrix = pair->matrix->buffer;
    kiln_line(e, "typedef i64 ix;");
    KILN_LINE(e, "auto weight = [&](int k, int column) { return %s; };",
              load(e, pair, pair->weights->buffer));
    emit_middle(e, pass);
    kiln_line(e, "auto keep_totals = [&](int copy, int column, const f64 *totals) {");
    for (int i = 1; i < k->sum_count; i++)
        emit_keep(e, pair, k->sums[i], KILN_FORMAT(e, "totals[%d]", i - 1));
    kiln_line(e, "};");
    kiln_line(e, "auto keep = [&](int copy, int k, int column, f32 value) {");
    emit_keep(e, pair, k->sums[0], "value");
    kiln_line(e, "};");
    KILN_LINE(e,
              "k_paired_products<%" PRId64 ", %" PRId64 ", %d, %d>(%s, %" PRId64
              ", %s, weight, middle, keep_totals, keep);",
              e->terms->axes[pair->depth].size, e->terms->axes[pair->columns].size, pair->teams,
              k->sum_count - 1, kiln_pointer(e, matrix, false),
              kiln_layout_stride(&matrix->layout, pair->rows), kiln_extent(e, pair->rows));
}
