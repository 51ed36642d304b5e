/* Finding the table to shard, and assigning its levels to workers. */
#include "tensor/tables/shards.h"

#include "tensor/interpreter/runs.h"

#include <stdlib.h>

/* Fewer levels cost little to all-reduce, and to update on every worker. */
enum { FEWEST_LEVELS = 1024 };
/* A level's own draws and updates take about as long as this many rows. */
enum { LEVEL_WEIGHT = 4 };
/* The busiest worker's load over the mean, beyond which ranges of rows are quicker. */
static const double most_imbalance = 1.2;

/* ---- Finding ---- */

static bool meets_rows_only_by_key(kiln_terms *terms, kiln_term_list list,
                                   kiln_sharded_table table) {
    for (int k = 0; k < list.count; k++) {
        const kiln_term *term = list.items[k];
        kiln_axes domain = kiln_term_domain(terms, term);
        if ((kiln_axes_has(domain, table.axis) && kiln_axes_within(table.key->axes, domain)) ||
            (kiln_term_crosses(terms, term, table.axis) &&
             kiln_index_along(term, table.axis) != table.key))
            return false;
    }
    return true;
}

static bool is_whole_plate(const kiln_terms *terms, int axis) {
    int label = terms->axes[axis].label;
    return label >= 0 && terms->graph->plates[label].batch == terms->graph->plates[label].size;
}

kiln_sharded_table kiln_table_to_shard(kiln_step_graph *step, int plate) {
    kiln_terms *terms = &step->terms;
    kiln_term_list list = kiln_step_terms(step);
    kiln_sharded_table best = {KILN_NO_AXIS, NULL};
    int64_t most = FEWEST_LEVELS - 1;
    for (int k = 0; plate != KILN_NO_PLATE && k < list.count; k++) {
        const kiln_term *term = list.items[k];
        for (int i = 0; term->op == KILN_OP_SCATTER && !term->is_static && i < term->axes.count;
             i++) {
            kiln_sharded_table table = {term->axes.ids[i], term->in[1 + i]};
            const kiln_axis *levels = &terms->axes[table.axis];
            int rows = table.key->axes.ids[0];
            if (levels->size <= most || !is_whole_plate(terms, table.axis) ||
                terms->graph->plates[levels->label].is_never_split || !table.key->is_static ||
                table.key->axes.count != 1 || terms->axes[rows].label != plate ||
                !is_whole_plate(terms, rows) || !meets_rows_only_by_key(terms, list, table) ||
                !kiln_step_may_reorder(step, rows) || !kiln_step_may_reorder(step, table.axis))
                continue;
            best = table;
            most = levels->size;
        }
    }
    return best;
}

/* ---- Assigning levels to workers ---- */

typedef struct level {
    int64_t rows;
    int64_t place; /* among its worker's levels */
    int worker;
} level;

/* What the workers get of the rows and of the levels. */
typedef struct shard_size {
    int64_t rows, levels;
} shard_size;

static int64_t load_of(shard_size held) { return held.rows + LEVEL_WEIGHT * held.levels; }

static level *count_rows(kiln_terms *terms, kiln_sharded_table table) {
    int64_t size = terms->axes[table.axis].size;
    level *levels = KILN_NEW(&terms->arena, level, size);
    for (kiln_runs run = kiln_runs_of(terms, table.key, table.key->axes.ids[0]);
         kiln_next_run(&run);)
        for (int64_t i = 0; i < run.count; i++)
            levels[kiln_checked_index(terms, (int64_t)run.values[i], size)].rows++;
    return levels;
}

static int by_rows(const void *left, const void *right) {
    const level *a = *(level *const *)left, *b = *(level *const *)right;
    return a->rows != b->rows ? (a->rows < b->rows) - (a->rows > b->rows) : (a > b) - (a < b);
}

/* The longest first, each to the worker with the least so far. That evens out rows and levels
 * alike, which ranges of levels would not where ids follow popularity. */
static shard_size *assign_levels(kiln_arena *arena, level *levels, int64_t count, int workers) {
    shard_size *sizes = KILN_NEW(arena, shard_size, workers);
    level **sorted = KILN_NEW(arena, level *, count);
    for (int64_t i = 0; i < count; i++) sorted[i] = &levels[i];
    qsort((void *)sorted, (size_t)count, sizeof(level *), by_rows);
    for (int64_t i = 0; i < count; i++) {
        int least = 0;
        for (int worker = 1; worker < workers; worker++)
            if (load_of(sizes[worker]) < load_of(sizes[least])) least = worker;
        sorted[i]->worker = least;
        sizes[least].rows += sorted[i]->rows;
        sizes[least].levels++;
    }
    return sizes;
}

/* ---- Taking a shard ---- */

static void take_axis(kiln_step_graph *step, int axis, const int64_t *own, int64_t count,
                      int64_t nominal) {
    step->terms.axes[axis].sharded = true;
    step->terms.axes[axis].local = count;
    step->terms.axes[axis].nominal = nominal;
    kiln_step_reorder(step, axis, own);
}

static kiln_term *local_key_rule(kiln_terms *terms, kiln_term *old, kiln_term **in, void *context) {
    (void)terms;
    const kiln_sharded_table *local = context;
    if (kiln_index_along(old, local->axis))
        in[1 + kiln_axes_find(kiln_indices_of(old).axes, local->axis)] = local->key;
    return NULL;
}

static void take_shard(kiln_step_graph *step, kiln_sharded_table table, level *levels, int rank,
                       shard_size own, shard_size most) {
    kiln_terms *terms = &step->terms;
    int rows = table.key->axes.ids[0];
    int64_t *own_levels = KILN_NEW(&terms->arena, int64_t, own.levels);
    int64_t *own_rows = KILN_NEW(&terms->arena, int64_t, own.rows);
    int64_t *places = KILN_NEW(&terms->arena, int64_t, own.rows), taken = 0;
    for (int64_t i = 0, place = 0; place < own.levels; i++)
        if (levels[i].worker == rank) own_levels[levels[i].place = place++] = i;
    for (kiln_runs run = kiln_runs_of(terms, table.key, rows); kiln_next_run(&run);)
        for (int64_t i = 0; i < run.count && taken < own.rows; i++) {
            const level *named = &levels[(int64_t)run.values[i]];
            own_rows[taken] = run.first + i;
            places[taken] = named->place;
            taken += named->worker == rank;
        }
    take_axis(step, rows, own_rows, own.rows, most.rows);
    take_axis(step, table.axis, own_levels, own.levels, most.levels);
    table.key = kiln_term_table(terms, rows, places, table.key->type);
    kiln_step_rewrite(step, local_key_rule, &table);
}

static bool shard_by(kiln_step_graph *step, kiln_sharded_table table, kiln_shard shard) {
    kiln_terms *terms = &step->terms;
    shard_size all = {terms->axes[table.key->axes.ids[0]].size, terms->axes[table.axis].size},
               most = {0};
    level *levels = count_rows(terms, table);
    const shard_size *sizes = assign_levels(&terms->arena, levels, all.levels, shard.workers);
    for (const shard_size *each = sizes; each < sizes + shard.workers; each++) {
        if (!each->rows ||
            (double)load_of(*each) * shard.workers > most_imbalance * (double)load_of(all))
            return false;
        if (each->rows > most.rows) most.rows = each->rows;
        if (each->levels > most.levels) most.levels = each->levels;
    }
    take_shard(step, table, levels, shard.rank, sizes[shard.rank], most);
    return true;
}

void kiln_shard_with_table(kiln_step_graph *step, kiln_shard shard) {
    kiln_sharded_table table =
        kiln_table_to_shard(step, shard.workers > 1 ? shard.plate : KILN_NO_PLATE);
    if (!table.key || kiln_step_obstacle(step, shard.plate) || !shard_by(step, table, shard))
        kiln_step_shard(step, shard);
}
