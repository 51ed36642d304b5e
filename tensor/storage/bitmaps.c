/* The stored form of a sparse array: a hierarchy of bitmaps over its layout's offsets, and then its
 * entries in the order of those offsets. Any element is found in a few loads, so kernels read it as
 * they do a dense array, with the same strides, views and gathers, and it is never expanded.
 *
 * A node's low half has a bit for each of its children that exists, and its high half says where
 * the first of them lies. The children of a leaf are entries. The top level has all its nodes. */
#include "base/thread_pool.h"
#include "tensor/storage/buffer.h"
#include "tensor/terms/sorting.h"

#include "tensor/kernels/types.h"

#include "tensor/kernels/compact.h"

#include <string.h>

enum { OVERRUN = 2048 }; /* elements that a load may run past the end; their lanes are masked */

/* This worker's part of the matrix. Its rows may be sorted, but not its columns. */
typedef struct share {
    const kiln_sparse *sparse;
    kiln_axis sides[2];
    int64_t strides[2];
} share;

static share share_of(const kiln_terms *terms, const kiln_buffer *buffer) {
    share s = {.sparse = kiln_sparse_of(buffer->term->node->source)};
    for (int dim = 0; dim < 2; dim++) {
        int axis = buffer->term->dims.axes[dim];
        s.sides[dim] = axis == KILN_NO_AXIS ? (kiln_axis){.local = 1} : terms->axes[axis];
        s.strides[dim] = kiln_layout_stride(&buffer->layout, axis);
    }
    return s;
}

/* The entries of one row. That in a column has the offset `origin + column * strides[1]`. */
typedef struct run {
    int64_t first, end, origin;
} run;

static run run_at(const share *s, int64_t at) {
    const kiln_axis *rows = &s->sides[0], *columns = &s->sides[1];
    int64_t row = rows->offset + (rows->order ? rows->order[at] : at);
    int64_t position = kiln_position_of(rows, at);
    return (run){kiln_sparse_find(s->sparse, row, columns->offset),
                 kiln_sparse_find(s->sparse, row, columns->offset + columns->local),
                 position * s->strides[0] - columns->offset * s->strides[1]};
}

/* ---- Sizes ---- */

static int64_t nodes_over(const kiln_layout *layout, int level) {
    return ((layout->count + OVERRUN) >> K_NODE_BITS * (level + 1)) + 1;
}

/* At most: below the top, every node has an entry under it. */
static int64_t node_count(const kiln_layout *layout, int levels, int64_t entries) {
    int64_t count = 1 + nodes_over(layout, levels - 1);
    for (int level = 0; level < levels - 1; level++)
        count += nodes_over(layout, level) < entries ? nodes_over(layout, level) : entries;
    return count;
}

/* Each level is one more load, so it has to save a quarter of the nodes. */
void kiln_size_bitmaps(kiln_terms *terms, kiln_buffer *buffer) {
    share s = share_of(terms, buffer);
    kiln_bitmaps *b = &buffer->bitmaps;
    for (int64_t row = 0; row < s.sides[0].local; row++) {
        run r = run_at(&s, row);
        b->entries += r.end - r.first;
    }
    do b->nodes = node_count(&buffer->layout, ++b->levels, b->entries);
    while (4 * node_count(&buffer->layout, b->levels + 1, b->entries) < 3 * b->nodes);
    if (b->entries < UINT32_MAX && (b->levels == 1 || b->nodes < UINT32_MAX)) return;
    kiln_fail("the sparse matrix '%s' has too many entries for one worker, which can index 2^32 of "
              "them and of their bitmaps; use more workers",
              buffer->term->node->name);
    kiln_arena_escape(&terms->arena);
}

/* ---- Contents ---- */

/* Threads each take some of the rows. */
typedef struct filling {
    share s;
    i64 *nodes;
    char *entries;
    int levels, level, parts, entry_bytes;
} filling;

static int64_t first_row(const filling *f, int part) {
    return f->s.sides[0].local * part / f->parts;
}

/* Rows may share a node, so its bits are gathered, and then set atomically. */
static void mark_level(void *context, int part) {
    const filling f = *(const filling *)context;
    const int32_t *indices = f.s.sparse->indices;
    i64 node = 0, bits = 0;
    for (int64_t row = first_row(&f, part), end = first_row(&f, part + 1); row < end; row++)
        for (run r = run_at(&f.s, row); r.first < r.end; r.first++) {
            int64_t at = r.origin + indices[r.first] * f.s.strides[1];
            i64 own = k_node_at(f.nodes, f.levels, f.level, at);
            if (own != node) __atomic_fetch_or(f.nodes + node, bits, __ATOMIC_RELAXED), bits = 0;
            node = own;
            bits |= INT64_C(1) << k_bit_at(at, f.level);
        }
    __atomic_fetch_or(f.nodes + node, bits, __ATOMIC_RELAXED);
}

/* Inlined, so that the size of a copy is a constant. */
K_INLINE void place_entries_of(filling f, int part, size_t bytes) {
    const int32_t *indices = f.s.sparse->indices;
    const char *from = f.s.sparse->entries.values;
    for (int64_t row = first_row(&f, part), end = first_row(&f, part + 1); row < end; row++)
        for (run r = run_at(&f.s, row); r.first < r.end; r.first++) {
            int64_t at = r.origin + indices[r.first] * f.s.strides[1];
            memcpy(f.entries + bytes * k_entry_at(f.nodes, f.levels, at, 0),
                   from + bytes * (size_t)r.first, bytes);
        }
}

static void place_entries(void *context, int part) {
    const filling *f = context;
    switch (f->entry_bytes) {
    case 1: return place_entries_of(*f, part, 1);
    case 2: return place_entries_of(*f, part, 2);
    case 4: return place_entries_of(*f, part, 4);
    default: return place_entries_of(*f, part, 8);
    }
}

void kiln_fill_bitmaps(const kiln_terms *terms, const kiln_buffer *buffer, void *to) {
    i64 *nodes = to;
    filling f = {.s = share_of(terms, buffer),
                 .nodes = nodes,
                 .entries = (char *)(nodes + buffer->bitmaps.nodes),
                 .levels = buffer->bitmaps.levels,
                 .parts = kiln_parts_for(buffer->bitmaps.entries),
                 .entry_bytes = (int)kiln_element_bytes(&buffer->layout)};
    int64_t first = 1, end = 1 + nodes_over(&buffer->layout, f.levels - 1);
    for (f.level = f.levels; f.level-- > 0;) {
        kiln_run_parts(f.parts, mark_level, &f);
        int64_t child = f.level ? end : 1;
        for (; first < end; first++) {
            int children = k_count_bits((u32)nodes[first]);
            nodes[first] |= (i64)((u64)child << K_NODE_WIDTH);
            child += children;
        }
        end = child;
    }
    kiln_run_parts(f.parts, place_entries, &f);
}
