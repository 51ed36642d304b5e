/* A CPU's matrix product, which is compiled by itself, once for each precision. Before including
 * it, define K_REAL_BITS and K_LANES as for vector.h.
 *
 * A block of b stays in the core's own cache while the rows of a pass over it. A strip of those
 * rows and a panel of the block's columns make a tile of c in registers. Every element is summed in
 * the order of the depth, a block at a time, wherever its tile lies. */
#ifndef KILN_KERNELS_CPU_PRODUCT_H
#define KILN_KERNELS_CPU_PRODUCT_H

/* clang-format off */
#include "tensor/kernels/types.h"
#include "tensor/kernels/vector_types.h"
#include "tensor/kernels/cpu_product_call.h"
/* clang-format on */

/* A tile takes three quarters of the vector registers, and a block much of a second-level cache. */
#if defined(__AVX512F__) || defined(__aarch64__)
#define K_TILE_VECTORS 4
#else
#define K_TILE_VECTORS 2
#endif

enum {
    K_LINE_BYTES = 64,
    K_STRIP = 6,
    K_SHORT_STRIP = 4,
    K_PANEL = K_TILE_VECTORS * K_LANES,
    K_BLOCK_ELEMENTS = K_BLOCK_BYTES / 4 * K_TILE_VECTORS / sizeof(k_real),
    /* Packing is repaid by this many strips that pass over b, or panels over a. */
    K_PACKING_STRIPS = 24,
    K_PACKING_PANELS = 4
};

typedef k_real k_unaligned __attribute__((vector_size(K_VECTOR_BYTES), aligned(sizeof(k_real))));

/* Given a count, Clang unrolls before it has inlined, and the tile then stays in memory. */
#ifdef __clang__
#define K_UNROLLED _Pragma("clang loop unroll(full)")
#else
#define K_UNROLLED _Pragma("GCC unroll 16")
#endif

/* clang-format off */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is declared. */
#define K_FOR_EACH(i, count) K_UNROLLED for (int i = 0; i < (count); i++)
#define K_FOR_TILE(i, v) K_FOR_EACH(i, rows) K_FOR_EACH(v, vectors)
/* clang-format on */

K_INLINE i64 k_least(i64 a, i64 b) { return a < b ? a : b; }

/* ---- Tiles ---- */

typedef struct k_tile {
    const k_real *a, *b;
    k_real *c;
    i64 rows, columns, depth;
    i64 a_down, a_across, b_down, c_down;
    i64 ahead, pace; /* bytes: from a to what later strips need, and on from there at each step */
    int adds;        /* to what c holds */
} k_tile;

K_APART void k_store_edge(const k_tile *t, vreal sums[][K_TILE_VECTORS]) {
    for (i64 i = 0; i < t->rows; i++) {
        const k_real *sum = (const k_real *)sums[i];
        k_real *c = t->c + i * t->c_down;
        i64 j = 0;
        for (; j + K_LANES <= t->columns; j += K_LANES)
            *(k_unaligned *)(c + j) =
                *(const vreal *)(sum + j) + (t->adds ? *(k_unaligned *)(c + j) : (vreal){0});
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the tile made these */
        for (; j < t->columns; j++) c[j] = sum[j] + (t->adds ? c[j] : 0);
    }
}

/* Rows that the strip lacks repeat its last. */
K_INLINE void k_multiply_tile(const k_tile *t, int rows, int vectors) {
    const k_real *a = t->a, *b = t->b;
    const i64 a_across = t->a_across, b_down = t->b_down, c_down = t->c_down;
    const i64 pace = t->pace;
    const char *later = (const char *)a + t->ahead;
    k_real *c = t->c;
    vreal sums[K_STRIP][K_TILE_VECTORS], edge[K_STRIP][K_TILE_VECTORS];
    i64 row_at[K_STRIP];
    K_FOR_EACH(i, rows) row_at[i] = k_least(i, t->rows - 1) * t->a_down;
    K_FOR_TILE(i, v) {
        sums[i][v] = (vreal){0};
        __builtin_prefetch(c + i * c_down + v * K_LANES, 1);
    }
    for (i64 k = t->depth; k > 0; k--, a += a_across, b += b_down, later += pace) {
        vreal row[K_TILE_VECTORS];
        __builtin_prefetch(later);
        K_FOR_EACH(v, vectors) row[v] = ((const k_unaligned *)b)[v];
        K_FOR_TILE(i, v) sums[i][v] += a[row_at[i]] * row[v];
    }
    if (t->rows < rows || t->columns < vectors * K_LANES) {
        K_FOR_TILE(i, v) edge[i][v] = sums[i][v];
        k_store_edge(t, edge);
        return;
    }
    if (t->adds) {
        K_FOR_TILE(i, v) sums[i][v] += ((k_unaligned *)(c + i * c_down))[v];
    }
    K_FOR_TILE(i, v)((k_unaligned *)(c + i * c_down))[v] = sums[i][v];
}

K_INLINE void k_multiply_strip(const k_tile *t, int vectors) {
    if (t->rows > K_SHORT_STRIP)
        k_multiply_tile(t, K_STRIP, vectors);
    else
        k_multiply_tile(t, K_SHORT_STRIP, vectors);
}

K_APART void k_multiply_any_tile(const k_tile *t) {
    if (t->columns > (K_TILE_VECTORS - 1) * K_LANES) k_multiply_strip(t, K_TILE_VECTORS);
#if K_TILE_VECTORS == 4
    else if (t->columns > 2 * K_LANES)
        k_multiply_strip(t, 3);
    else if (t->columns > K_LANES)
        k_multiply_strip(t, 2);
#endif
    else
        k_multiply_strip(t, 1);
}

/* ---- Packing ---- */

/* From a and from b in turn, the blocks of that size in even places, or in odd ones. GCC does not
 * find the one instruction in the portable form. */
#define K_LANE ((vbool){K_PARTNERS(K_LANES, 0)})
#define K_IS_ODD(size) ((K_LANE & (size)) != 0)
#ifdef __clang__
#define K_EVEN_BLOCKS(a, b, size) k_select_v(K_IS_ODD(size), K_EXCHANGE(b, size), a)
#define K_ODD_BLOCKS(a, b, size) k_select_v(K_IS_ODD(size), b, K_EXCHANGE(a, size))
#else
#define K_EVEN_BLOCKS(a, b, size)                                                                  \
    __builtin_shuffle(a, b, K_LANE + (K_IS_ODD(size) & (K_LANES - (size))))
#define K_ODD_BLOCKS(a, b, size)                                                                   \
    __builtin_shuffle(a, b, K_LANE + (size) + (K_IS_ODD(size) & (K_LANES - (size))))
#endif

/* Exchanges the blocks off the diagonal, in each square of twice that size. */
#define K_SWAP_BLOCKS(x, size)                                                                     \
    K_FOR_EACH(i, K_LANES) {                                                                       \
        if ((size) >= K_LANES || i & (size)) continue;                                             \
        const vreal upper = (x)[i], lower = (x)[i | (size) % K_LANES];                             \
        (x)[i] = K_EVEN_BLOCKS(upper, lower, size);                                                \
        (x)[i | (size) % K_LANES] = K_ODD_BLOCKS(upper, lower, size);                              \
    }

K_INLINE vreal *k_in_panels(k_real *panels, i64 depth, i64 k, i64 j) {
    return (vreal *)(panels + (j & -K_PANEL) * depth + k * K_PANEL + (j & (K_PANEL - 1)));
}

K_APART void k_pack_rows(k_real *panels, const k_real *b, i64 down, i64 depth, i64 columns) {
    for (i64 k = 0; k < depth; k++)
        for (i64 j = 0; j < columns; j += K_LANES)
            *k_in_panels(panels, (depth + K_LANES - 1) & -K_LANES, k, j) =
                *(const k_unaligned *)(b + k * down + j);
}

K_APART void k_pack_columns(k_real *panels, const k_real *b, i64 across, i64 depth, i64 columns) {
    for (i64 j = 0; j < columns; j += K_LANES)
        for (i64 k = 0; k < depth; k += K_LANES) {
            const k_real *from = b + j * across + k;
            vreal x[K_LANES], *to = k_in_panels(panels, (depth + K_LANES - 1) & -K_LANES, k, j);
            K_FOR_EACH(i, K_LANES) {
                x[i] = *(const k_unaligned *)from;
                from += j + i + 1 < columns ? across : 0;
            }
            K_SWAP_BLOCKS(x, 1)
            K_SWAP_BLOCKS(x, 2)
            K_SWAP_BLOCKS(x, 4)
            K_SWAP_BLOCKS(x, 8)
            K_FOR_EACH(i, K_LANES) to[i * K_TILE_VECTORS] = x[i];
        }
}

/* Columns that lie a power of two apart would share a few sets of a cache. */
K_APART void k_pack_band(k_real *band, const k_real *a, i64 across, i64 depth, i64 rows) {
    for (i64 k = 0; k < depth; k++)
        for (i64 i = 0; i < rows; i += K_LANES)
            *(vreal *)(band + k * K_BAND + i) = *(const k_unaligned *)(a + k * across + i);
}

/* ---- Blocks ---- */

/* The panel of column j starts at `t.b + j * apart`. */
K_INLINE void k_multiply_band(k_tile t, i64 rows, i64 columns, i64 apart) {
    const k_real *b = t.b;
    k_real *c = t.c;
    /* If little lies between its rows, a later strip is fetched as one run. */
    const int is_run = t.a_across == 1 && t.a_down < 2 * t.depth;
    const i64 strip_bytes = K_STRIP * t.a_down * (i64)sizeof(k_real);
    t.ahead = is_run ? 2 * strip_bytes : 2 * K_LINE_BYTES;
    t.pace = is_run ? (strip_bytes + t.depth - 1) / t.depth : t.a_across * (i64)sizeof(k_real);
    for (; rows > 0; rows -= t.rows, t.a += t.rows * t.a_down, c += t.rows * t.c_down) {
        t.rows = rows <= K_STRIP ? rows : rows <= 2 * K_SHORT_STRIP ? K_SHORT_STRIP : K_STRIP;
        for (i64 j = 0; j < columns; j += K_PANEL) {
            t.b = b + j * apart;
            t.c = c + j;
            t.columns = k_least(columns - j, K_PANEL);
            k_multiply_any_tile(&t);
        }
    }
}

K_INLINE void k_multiply_block(const k_product_call *p, i64 k, i64 depth, i64 j, i64 columns) {
    k_real *panels = p->workspace, *band = panels + K_BLOCK_ELEMENTS;
    const k_real *b = (const k_real *)p->b + k * p->b_down + j * p->b_across;
    const int packs_a = p->a_across > K_BAND && columns >= K_PACKING_PANELS * K_PANEL;
    const int packs_b = p->b_across != 1 || p->rows >= K_PACKING_STRIPS * K_STRIP;
    if (p->b_across != 1)
        k_pack_columns(panels, b, p->b_across, depth, columns);
    else if (packs_b)
        k_pack_rows(panels, b, p->b_down, depth, columns);
    for (i64 i = 0, rows; i < p->rows; i += rows) {
        const k_real *a = (const k_real *)p->a + i * p->a_down + k * p->a_across;
        rows = packs_a ? k_least(p->rows - i, K_BAND) : p->rows;
        if (packs_a) k_pack_band(band, a, p->a_across, depth, rows);
        k_multiply_band((k_tile){.a = packs_a ? band : a,
                                 .b = packs_b ? panels : b,
                                 .c = (k_real *)p->c + i * p->c_down + j,
                                 .depth = depth,
                                 .a_down = p->a_down,
                                 .a_across = packs_a ? K_BAND : p->a_across,
                                 .b_down = packs_b ? K_PANEL : p->b_down,
                                 .c_down = p->c_down,
                                 .adds = k > 0},
                        rows, columns, packs_b ? (depth + K_LANES - 1) & -K_LANES : 1);
    }
}

/* The length of the fewest even parts, none longer than `most`. Both are whole units. */
K_INLINE i64 k_even_part(i64 length, i64 most, i64 unit) {
    const i64 parts = (length + most - 1) / most;
    return parts ? ((length + parts - 1) / parts + unit - 1) & -unit : unit;
}

k_product_function k_product;

void k_product(const k_product_call *p) {
    const i64 deep = k_even_part(p->depth, K_BLOCK_DEPTH, K_LANES);
    const i64 wide = k_even_part(p->columns, K_BLOCK_ELEMENTS / deep & -K_PANEL, K_PANEL);
    for (i64 j = 0; j < p->columns; j += wide)
        for (i64 k = 0; k < p->depth || k == 0; k += deep)
            k_multiply_block(p, k, k_least(p->depth - k, deep), j, k_least(p->columns - j, wide));
}

#endif
