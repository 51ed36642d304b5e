/* Sorting a worker's rows by a key, and cutting them into chunks of one key each. */
#include "tensor/schedule/plan.h"

/* Chunks are short enough to add up in float32, and on a GPU many enough to fill it. */
static int64_t chunk_limit(const kiln_plan *plan, int64_t rows) {
    int64_t limit = 1024;
    while (plan->target.gpu && limit > 128 && rows / limit < 4096) limit /= 2;
    return limit;
}

/* An empty group gets an empty chunk, which writes its zero. */
static void cut_chunks(kiln_plan *plan, kiln_segments *segments, const int64_t *ends) {
    kiln_arena *arena = &plan->terms->arena;
    int64_t rows = plan->terms->axes[segments->axis].local;
    int64_t groups = plan->terms->axes[segments->target].size, limit = chunk_limit(plan, rows);
    int64_t *starts = KILN_NEW(arena, int64_t, 2 * groups + rows / limit + 1);
    int64_t *keys = KILN_NEW(arena, int64_t, 2 * groups + rows / limit + 1);
    int64_t *firsts = KILN_NEW(arena, int64_t, groups + 1), count = 0;
    for (int64_t group = 0, at = 0; group < groups; group++) {
        do {
            starts[count] = at;
            keys[count++] = group;
            at = ends[group] - at <= limit ? ends[group] : (at / limit + 1) * limit;
        } while (at < ends[group]);
        firsts[group + 1] = count;
        if (count - firsts[group] > segments->most_chunks)
            segments->most_chunks = count - firsts[group];
    }
    starts[count] = rows;
    segments->chunks = count;
    segments->starts = starts;
    segments->keys = keys;
    segments->firsts = firsts;
}

const int64_t *kiln_sort_rows(kiln_plan *plan, kiln_segments *segments, int64_t *keys) {
    kiln_arena *arena = &plan->terms->arena;
    int64_t rows = plan->terms->axes[segments->axis].local;
    int64_t groups = plan->terms->axes[segments->target].size;
    int64_t *next = KILN_NEW(arena, int64_t, groups + 1), *order = KILN_NEW(arena, int64_t, rows);
    for (int64_t row = 0; row < rows; row++) next[keys[row] + 1]++;
    for (int64_t group = 0; group < groups; group++) next[group + 1] += next[group];
    for (int64_t row = 0; row < rows; row++) order[next[keys[row]]++] = row;
    for (int64_t group = 0, at = 0; group < groups; group++)
        while (at < next[group]) keys[at++] = group;
    cut_chunks(plan, segments, next);
    return order;
}

kiln_segments *kiln_segments_of(const kiln_plan *plan, const kiln_term *scatter) {
    if (scatter->op != KILN_OP_SCATTER) return NULL;
    kiln_indices at = kiln_indices_of(scatter);
    kiln_axes targets = kiln_indices_targets(&at);
    for (int i = 0; targets.count == 1 && i < plan->segments_count; i++) {
        kiln_segments *segments = plan->segments[i];
        if (segments->target == targets.ids[0] && !kiln_axes_has(at.axes, segments->axis) &&
            segments->key == at.at[kiln_axes_find(at.axes, segments->target)])
            return segments;
    }
    return NULL;
}
