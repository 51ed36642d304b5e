/* A turn of the walk over a kernel's rows. Several axes of rows are counted as one. */
#include "tensor/emit/emitter.h"

bool kiln_may_be_empty(const kiln_emitter *e, int axis) {
    const kiln_axis *a = &e->terms->axes[axis];
    return e->kernel->has_empty_rows && (a->sharded || !a->size);
}

static const char *walked(kiln_emitter *e, int axis) {
    const char *extent = kiln_extent(e, axis);
    int at_once = e->kernel->spread.rows_at_once;
    if (kiln_may_be_empty(e, axis)) extent = KILN_FORMAT(e, "(%s > 1 ? %s : 1)", extent, extent);
    if (axis != e->kernel->row || e->kernel->rows.count == 1 || at_once == 1) return extent;
    return KILN_FORMAT(e, "((%s + %d) / %d * %d)", extent, at_once - 1, at_once, at_once);
}

const char *kiln_place_count(kiln_emitter *e) {
    const kiln_order *rows = &e->kernel->spread.rows;
    const char *count = KILN_FORMAT(e, "(ix)%s", walked(e, rows->axes[0]));
    for (int i = 1; i < rows->count; i++)
        count = KILN_FORMAT(e, "%s * %s", count, walked(e, rows->axes[i]));
    return count;
}

void kiln_emit_turn(kiln_emitter *e) {
    const kiln_kernel *k = e->kernel;
    const char *rest = "(ux)at";
    for (int i = k->spread.rows.count; i-- > 0;) {
        int axis = k->spread.rows.axes[i];
        const char *length = KILN_FORMAT(e, "(ux)%s", walked(e, axis));
        KILN_LINE(e, "const ix %s = %s;", kiln_position(e, axis),
                  i ? KILN_FORMAT(e, "%s %% %s", rest, length) : rest);
        rest = KILN_FORMAT(e, "%s / %s", rest, length);
    }
    int at_once = k->spread.rows_at_once;
    const char *left = k->segments || (k->rows.count == 1 && !kiln_may_be_empty(e, k->row))
                           ? "end - r"
                           : KILN_FORMAT(e, "%s - r", kiln_extent(e, k->row));
    if (at_once > 1) {
        KILN_LINE(e, "const int lo = %s;", k->segments ? "r < start ? start - r : 0" : "0");
        KILN_LINE(e, "const int hi = %s < %d ? %s : %d;", left, at_once, left, at_once);
    }
    if (at_once > 1 && !e->gpu) KILN_LINE(e, "const vbool ok%d = k_lanes_between(lo, hi);", k->row);
    kiln_emit_scope(e, k->walk->inner);
}
