/* The chance that a minibatch names each row of a table. It takes one row from each stratum,
 * evenly and independently, so the chance of a miss is a product over the strata. */
#include "tensor/tables/sparse.h"

#include "tensor/interpreter/runs.h"
#include "tensor/terms/local_rewrite.h"

#define F(op, ...) KILN_APPLY(terms, KILN_OP_##op, __VA_ARGS__)

static kiln_term *all_rows_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)in;
    int *rows = context;
    if (old->op != KILN_OP_LOCAL_ROW || (*rows != KILN_NO_AXIS && *rows != old->axis)) return NULL;
    return kiln_term_iota(terms, *rows = old->axis);
}

/* All the keys, side by side along a new axis, as each of the plate's rows would give them. */
static kiln_term *keys_of_all_rows(kiln_terms *terms, kiln_term_list keys, int *rows) {
    kiln_axis each = {.size = keys.count,
                      .local = keys.count,
                      .nominal = keys.count,
                      .label = KILN_NO_PLATE,
                      .ordinal = -1};
    kiln_term *which = kiln_term_iota(terms, kiln_axis_add(terms, each)), *all = keys.items[0];
    for (int i = 1; i < keys.count; i++)
        all = F(WHERE, F(EQ, which, kiln_term_constant(terms, i, which->type)), keys.items[i], all);
    all = kiln_term_rewrite(terms, all, all_rows_rule, rows);
    for (int i = 0; i < all->axes.count; i++)
        if (terms->axes[all->axes.ids[i]].is_batch) return NULL;
    return all->is_static && kiln_axes_has(all->axes, *rows) ? all : NULL;
}

typedef struct tally {
    int64_t after; /* one past the last row that named it */
    int64_t left;  /* the rows of that one's stratum that have not */
} tally;

/* Each of a stratum's rows that names a key takes one from those that would have missed it. */
static void count(tally *own, double *chance, int64_t row, int64_t start, int64_t end) {
    if (own->after == row + 1) return;
    if (own->after <= start) own->left = end - start;
    own->after = row + 1;
    *chance += (1 - *chance) / (double)own->left--;
}

double *kiln_chances_of_keys(kiln_terms *terms, const kiln_table_use *use) {
    int rows = KILN_NO_AXIS;
    kiln_term *keys = keys_of_all_rows(terms, use->keys, &rows);
    if (!keys) return NULL;
    const kiln_graph_plate_entry *plate = &terms->graph->plates[terms->axes[rows].label];
    int64_t size = terms->axes[use->axis].size, stratum = 0, start = 0, end = 0;
    tally *tallies = KILN_NEW(&terms->arena, tally, size);
    double *chances = kiln_graph_alloc((size_t)size * sizeof *chances);
    if (!chances) kiln_arena_escape(&terms->arena);
    for (kiln_runs run = kiln_runs_of(terms, keys, rows); kiln_next_run(&run);) {
        int64_t stride = kiln_layout_stride(&run.layout, rows);
        for (int64_t i = 0; i < run.count; i++) {
            if (run.first + i == end) {
                start = end;
                end = kiln_stratum_start(plate, ++stratum);
            }
            for (int64_t outer = i * stride; outer < run.layout.count; outer += run.count * stride)
                for (int64_t at = outer; at < outer + stride; at++) {
                    int64_t key = kiln_checked_index(terms, (int64_t)run.values[at], size);
                    count(&tallies[key], &chances[key], run.first + i, start, end);
                }
        }
    }
    return chances;
}
