/* A counting sort on several threads, each of which takes one stretch of the rows. */
#include "tensor/terms/sorting.h"

#include "base/thread_pool.h"
#include "tensor/terms/transfer.h"

/* ---- Sorting ---- */

typedef struct stretch {
    uint32_t *counts; /* by key; and then the next position of each */
    bool in_order;
    int64_t stopped; /* at its end, or at a key that is out of range */
} stretch;

typedef struct counting {
    const int32_t *of_row;
    uint32_t *positions; /* may be the same memory */
    int64_t rows, keys;
    stretch *stretches;
    int count;
} counting;

static int64_t start_of(const counting *c, int part) { return c->rows * part / c->count; }

static void count_keys(void *context, int part) {
    const counting c = *(counting *)context;
    uint32_t *counts = c.stretches[part].counts;
    int64_t row = start_of(&c, part), end = start_of(&c, part + 1);
    bool in_order = true;
    for (int32_t key, last = row ? c.of_row[row - 1] : 0;
         row < end && (key = c.of_row[row]) >= 0 && key < c.keys; row++, last = key) {
        in_order &= key >= last;
        counts[key]++;
    }
    c.stretches[part] = (stretch){counts, in_order, row};
}

static void place_rows(void *context, int part) {
    const counting c = *(counting *)context;
    uint32_t *next = c.stretches[part].counts;
    for (int64_t row = start_of(&c, part), end = start_of(&c, part + 1); row < end; row++)
        c.positions[row] = next[c.of_row[row]]++;
}

static const int32_t *keys_of(kiln_terms *terms, const kiln_term *key, const double *values,
                              const counting *c) {
    int32_t *room = (int32_t *)c->positions;
    if (values) {
        for (int64_t row = 0; row < c->rows; row++)
            room[row] = (int32_t)kiln_checked_index(terms, (int64_t)values[row], c->keys);
        return room;
    }
    kiln_layout layout = kiln_layout_dense(terms, key->axes, KILN_TYPE_I32);
    const int32_t *ready = kiln_packed_already(terms, key->dims, key->node->source, &layout);
    if (!ready) kiln_pack(terms, key->dims, key->node->source, &layout, room);
    return ready ? ready : room;
}

const kiln_sorting *kiln_sort_rows(kiln_terms *terms, const kiln_term *key, const double *values,
                                   int64_t keys) {
    kiln_arena *arena = &terms->arena;
    counting c = {.rows = terms->axes[key->axes.ids[0]].local, .keys = keys};
    if (c.rows > UINT32_MAX || keys > INT32_MAX) {
        kiln_fail("one worker can group 2^32 rows into 2^31 groups; use more workers");
        kiln_arena_escape(arena);
    }
    c.positions = KILN_NEW(arena, uint32_t, c.rows + KILN_POSITIONS_AHEAD);
    c.of_row = keys_of(terms, key, values, &c);
    c.count = kiln_parts_for(c.rows);
    while (c.count > 1 && c.count * keys > c.rows / 2) c.count--; /* or the counts cost the most */
    c.stretches = KILN_NEW(arena, stretch, c.count);
    for (int part = 0; part < c.count; part++)
        c.stretches[part].counts = KILN_NEW(arena, uint32_t, keys + 32); /* lines of their own */
    kiln_run_parts(c.count, count_keys, &c);

    bool in_order = true;
    for (int part = 0; part < c.count; part++) {
        const stretch *own = &c.stretches[part];
        if (own->stopped < start_of(&c, part + 1))
            kiln_checked_index(terms, c.of_row[own->stopped], keys);
        in_order &= own->in_order;
    }
    int64_t *ends = KILN_NEW(arena, int64_t, keys);
    for (int64_t each = 0, at = 0; each < keys; ends[each++] = at)
        for (int part = 0; part < c.count; part++) {
            uint32_t *count = &c.stretches[part].counts[each], first = (uint32_t)at;
            at += *count;
            *count = first;
        }
    if (!in_order) kiln_run_parts(c.count, place_rows, &c);
    kiln_sorting *sorting = KILN_NEW(arena, kiln_sorting, 1);
    *sorting = (kiln_sorting){in_order ? NULL : c.positions, ends};
    return sorting;
}

/* ---- Tables ---- */

enum { LISTED, SORTED_KEYS, SORTED_ROWS }; /* a table's value */

static kiln_term *table_of(kiln_terms *terms, int axis, const kiln_sorting *sorting, int kind,
                           kiln_type type) {
    return kiln_term_intern(terms, (kiln_term){.op = KILN_OP_TABLE,
                                               .type = type,
                                               .axes = kiln_axes_of(axis),
                                               .table = sorting->ends,
                                               .value = kind});
}

kiln_term *kiln_sorted_keys(kiln_terms *terms, int axis, const kiln_sorting *sorting,
                            kiln_type type) {
    return table_of(terms, axis, sorting, SORTED_KEYS, type);
}

kiln_term *kiln_sorted_rows(kiln_terms *terms, int axis, kiln_type type) {
    return table_of(terms, axis, terms->axes[axis].sorting, SORTED_ROWS, type);
}

typedef struct writing {
    const kiln_term *table;
    const kiln_axis *axis;
    kiln_type type;
    void *to;
    int parts;
} writing;

static inline void put(const writing *w, int64_t position, int64_t value) {
    if (w->type == KILN_TYPE_I32)
        ((int32_t *)w->to)[position] = (int32_t)value;
    else if (w->type == KILN_TYPE_I64)
        ((int64_t *)w->to)[position] = value;
    else
        ((double *)w->to)[position] = (double)value;
}

static void write_part(void *context, int part) {
    const writing w = *(writing *)context;
    const int64_t *table = w.table->table, *order = w.axis->order;
    int64_t at = w.axis->local * part / w.parts, end = w.axis->local * (part + 1) / w.parts;
    if (w.table->value == SORTED_KEYS) {
        for (int64_t key = 0; at < end; key++)
            for (int64_t last = table[key] < end ? table[key] : end; at < last; at++)
                put(&w, at, key);
    } else if (w.table->value == SORTED_ROWS) {
        for (; at < end; at++) put(&w, kiln_position_of(w.axis, at), order ? order[at] : at);
    } else {
        for (; at < end; at++) put(&w, at, table[at]);
    }
}

void kiln_table_write(const kiln_terms *terms, const kiln_term *table, kiln_type type, void *to) {
    const kiln_axis *axis = &terms->axes[table->axes.ids[0]];
    writing w = {table, axis, type, to, kiln_parts_for(axis->local)};
    kiln_run_parts(w.parts, write_part, &w);
}
