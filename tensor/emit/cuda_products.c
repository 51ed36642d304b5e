/* A GPU's own matrix products, as calls to tensor/kernels/, with their epilogues. */
#include "tensor/emit/emitter.h"

/* Defines `atn` for each axis of the result. */
static void emit_positions(kiln_emitter *e, const kiln_term *product) {
    const char *merged[] = {"matrix", "row", "column"};
    kiln_order orders[3];
    kiln_result_orders(e->terms, product, orders);
    for (int set = 0; set < 3; set++) kiln_emit_positions(e, orders[set], merged[set]);
    if (e->launch->scan) KILN_LINE(e, "const int at%d = %s;", e->launch->scan->axis, kiln_time(e));
}

/* Defines `outputs`, a `k_outputs`. A product's slices have no epilogue until they are joined. */
static void emit_outputs(kiln_emitter *e, const kiln_pass *pass, kiln_matrices c) {
    kiln_result_element at = {&pass->epilogue, pass->body.stores.items[0], NULL};
    kiln_term_list stores = pass->to ? pass->body.stores : kiln_pass_stores(pass);
    const char *places = "";
    kiln_line(e, "typedef i64 ix;");
    kiln_line(e,
              "auto epilogue = [&](int matrix, int row, int column, f32 product, f32 *results) {");
    if (!pass->to && pass->epilogue.terms.count) {
        at.offset = KILN_FORMAT(e, "matrix * %s + row * %s + column",
                                kiln_given(e, "sc", c.buffer, c.stride),
                                kiln_given(e, "lc", c.buffer, c.leading));
        emit_positions(e, at.product);
        kiln_emit_element(e, &at);
    }
    for (int i = 0; i < stores.count; i++) {
        const kiln_term *stored = stores.items[i];
        KILN_LINE(e, "results[%d] = %s;", i, kiln_element_value(e, &at, stored));
        places = KILN_FORMAT(e, "%s%s, ", places,
                             kiln_pointer_at_step(e, pass->to ? pass->to : stored->buffer,
                                                  stored->op == KILN_OP_NEXT));
    }
    kiln_line(e, "};");
    KILN_LINE(e, "const k_outputs<%d, decltype(epilogue)> outputs = {{%s}, epilogue};",
              stores.count, places);
}

static void emit_tf32_product(kiln_emitter *e, const kiln_term *term, kiln_product p) {
    enum { DEPTH_AT_ONCE = 128, MOST_AT_ONCE = 4 };
    int64_t at_once =
        kiln_divide_up((int64_t)kiln_axes_volume(e->terms, term->over), DEPTH_AT_ONCE);
    KILN_LINE(e, "k_product<%d, %d, %d>(%s, %s, %s, %s, outputs);", !p.a.by_columns, p.b.by_columns,
              at_once < MOST_AT_ONCE ? (int)at_once : MOST_AT_ONCE,
              kiln_matrices_text(e, "a", &p.a, p.a.rows),
              kiln_matrices_text(e, "b", &p.b, p.b.columns),
              kiln_given(e, "k", term->buffer, p.a.columns),
              kiln_given(e, "lc", term->buffer, p.c.leading));
}

static const char *slices_apart(kiln_emitter *e, const kiln_pass *pass, const kiln_buffer *parts) {
    return kiln_given(e, "apart", parts, parts->layout.count / pass->tiling.slices);
}

static void emit_split_product(kiln_emitter *e, const kiln_pass *pass, kiln_product p) {
    const kiln_tiling *t = &pass->tiling;
    const kiln_buffer *c = p.c.buffer;
    if (t->turned) p = kiln_transposed_product(p);
    KILN_LINE(e,
              "k_split_product<%d, %d, %d, %d, %d, %d, %d, %d>{%s, %s, (int)%s, (int)%s, (int)%s, "
              "(int)%s, %s, "
              "%s}.run(outputs);",
              kiln_tf32_parts(&e->plan->compiler.machine), !p.a.by_columns, p.b.by_columns,
              t->turned, p.a.columns % 4 != 0, t->threads, t->columns, t->runs,
              kiln_matrices_text(e, "a", &p.a, p.a.rows),
              kiln_matrices_text(e, "b", &p.b, p.b.columns), kiln_given(e, "count", c, p.c.count),
              kiln_given(e, "k", c, p.a.columns), kiln_given(e, "slice", c, t->slice),
              kiln_given(e, "lc", c, p.c.leading), kiln_given(e, "sc", c, p.c.stride),
              pass->to ? slices_apart(e, pass, pass->to) : "0");
}

static void emit_join(kiln_emitter *e, const kiln_pass *pass, kiln_matrices c) {
    KILN_LINE(e, "k_join_slices<%d>(%s, %s, %s, %s, %s, %s, outputs);", kiln_join_lanes(pass),
              kiln_pointer(e, pass->from, false),
              kiln_given(e, "slices", pass->from, pass->tiling.slices),
              slices_apart(e, pass, pass->from),
              kiln_given(e, "m", c.buffer, c.buffer->layout.count),
              kiln_given(e, "lc", c.buffer, c.leading), kiln_given(e, "nc", c.buffer, c.columns));
}

void kiln_emit_product(kiln_emitter *e, const kiln_pass *pass) {
    const kiln_term *term = pass->body.stores.items[0];
    kiln_product p = kiln_product_of(e->terms, term);
    emit_outputs(e, pass, p.c);
    if (pass->kind == KILN_PASS_JOIN_SLICES)
        emit_join(e, pass, p.c);
    else if (pass->tiling.method == KILN_BY_SPLITTING)
        emit_split_product(e, pass, p);
    else
        emit_tf32_product(e, term, p);
}
