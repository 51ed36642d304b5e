/* Runs of rows. Each is interpreted as if it were a worker's share. */
#include "tensor/interpreter/runs.h"

#include "tensor/terms/step.h"

#include <math.h>

enum { RUN_ELEMENTS = 1 << 15 };

/* What lacks the axis is computed again for each run, so no run is shorter than that. */
kiln_runs kiln_runs_of(kiln_terms *terms, kiln_term *term, int axis) {
    kiln_term_list list = kiln_terms_reachable(terms, &term, 1);
    double rows = (double)terms->axes[axis].size, elements = RUN_ELEMENTS, widest = 1;
    bool divisible = true;
    for (int k = 0; k < list.count; k++) {
        const kiln_term *part = list.items[k];
        double volume = kiln_axes_volume(terms, part->axes);
        if (kiln_axes_has(part->axes, axis))
            widest = fmax(widest, volume / rows);
        else
            elements = fmax(elements, volume);
        divisible &= !kiln_term_crosses(terms, part, axis) &&
                     (part == term || !kiln_term_reduces(part, axis));
    }
    return (kiln_runs){.terms = terms,
                       .term = term,
                       .axis = axis,
                       .longest = (int64_t)(divisible ? ceil(elements / widest) : rows),
                       .before = terms->arena};
}

bool kiln_next_run(kiln_runs *runs) {
    kiln_axis *axis = &runs->terms->axes[runs->axis];
    kiln_arena_rewind(&runs->terms->arena, runs->before);
    runs->first += runs->count;
    runs->count = axis->size - runs->first;
    if (runs->count > runs->longest) runs->count = runs->longest;
    axis->offset = runs->count ? runs->first : 0;
    axis->local = runs->count ? runs->count : axis->size;
    if (!runs->count) return false;
    runs->layout = kiln_layout_dense(runs->terms, runs->term->axes, KILN_TYPE_F64);
    runs->values = kiln_interpret_static(runs->terms, runs->term, 0);
    return true;
}
