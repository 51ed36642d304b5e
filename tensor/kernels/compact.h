/* Reading arrays that are stored narrow or sparse; tensor/storage/bitmaps.c has the sparse form.
 * It follows the loops' own file. The host uses the scalar functions too. */
#ifndef KILN_KERNELS_COMPACT_H
#define KILN_KERNELS_COMPACT_H

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;

/* clang-format off */
#ifdef __CUDACC__
K_DEFINE_LOAD(i16, "s16", "h")
K_DEFINE_LOAD(u16, "u16", "h")
template <class T> K_INLINE T k_load(const T *from) { return *from; }

/* Element `e` of a pack of so many, which one load brings. */
template <int count, class T> K_INLINE T k_load_narrow(const T *from, int e) {
    if constexpr (count * sizeof(T) == 8) return (T)(k_load((const i64 *)from) >> 16 * e);
    if constexpr (count * sizeof(T) == 4) return (T)(k_load((const i32 *)from) >> 8 * sizeof(T) * e);
    return (T)(k_load((const u16 *)from) >> 8 * e);
}
#define k_count_bits __popc
#else
#define k_load(from) (*(from))
#define k_count_bits __builtin_popcount
#endif
/* clang-format on */

/* ---- Floats of 16 bits. No subnormal float32 arises, since those may be flushed. ---- */

#define K_HALF_REBIAS (112 << 23)

K_INLINE f32 k_from_bf16(u32 bits) { return k_as_f32(bits << 16); }

K_INLINE f32 k_from_f16(u32 bits) {
    u32 size = bits & 0x7fff, wide = (size << 13) + (size >= 0x7c00 ? 2 : 1) * K_HALF_REBIAS;
    return k_as_f32((size < 0x400 ? k_as_u32((f32)size * 0x1p-24f) : wide) | (bits ^ size) << 16);
}

/* ---- Bitmaps. Node 0 is empty and entry 0 is zero, and whatever is absent leads to those. ---- */

enum { K_NODE_BITS = 5, K_NODE_WIDTH = 1 << K_NODE_BITS };

/* Where the node's first child from that bit on lies. */
K_INLINE u32 k_rank(u64 node, u32 bit) {
    return (u32)(node >> K_NODE_WIDTH) + (u32)k_count_bits((u32)node & ((1u << bit) - 1));
}

K_INLINE u32 k_child(u64 node, u32 bit) { return (u32)node >> bit & 1 ? k_rank(node, bit) : 0; }

K_INLINE u32 k_bit_at(i64 at, int level) { return at >> K_NODE_BITS * level & (K_NODE_WIDTH - 1); }

/* Which node of a level covers an offset. The leaves are level 0. */
K_INLINE i64 k_node_at(const i64 *nodes, int levels, int level, i64 at) {
    i64 place = 1 + (at >> K_NODE_BITS * levels);
    for (int above = levels - 1; above > level; above--)
        place = k_child(k_load(nodes + place), k_bit_at(at, above));
    return place;
}

/* The entry at an offset, or `e` further on within the same leaf. */
K_INLINE u32 k_entry_at(const i64 *nodes, int levels, i64 at, int e) {
    return k_child(k_load(nodes + k_node_at(nodes, levels, 0, at)), k_bit_at(at, 0) + e);
}

/* ---- A CPU's vectors ---- */

#ifdef K_LANES
K_INLINE vf32 k_from_bf16_v(vi32 bits) { return (vf32)((vu32)bits << 16); }

K_INLINE vf32 k_from_f16_v(vi32 bits) {
    vi32 size = bits & 0x7fff, is_tiny = size < 0x400;
    vi32 wide = (size << 13) + K_HALF_REBIAS + ((size >= 0x7c00) & K_HALF_REBIAS);
    vi32 tiny = (vi32)(__builtin_convertvector(size, vf32) * 0x1p-24f);
    return (vf32)((vu32)((is_tiny & tiny) | (~is_tiny & wide)) | (vu32)(bits ^ size) << 16);
}

/* Of 16 bits. */
K_INLINE vi32 k_count_bits_v(vi32 x) {
    x -= x >> 1 & 0x5555;
    x = (x & 0x3333) + (x >> 2 & 0x3333);
    x = (x + (x >> 4)) & 0x0f0f;
    return (x + (x >> 8)) & 0x1f;
}

/* Which of the elements from an offset on are entries, and the first of those. */
typedef struct k_run {
    i32 present;
    u32 first;
} k_run;

K_INLINE k_run k_run_at(const i64 *nodes, int levels, i64 at) {
    u64 leaf = nodes[k_node_at(nodes, levels, 0, at)];
    u32 bit = k_bit_at(at, 0), present = (u32)leaf >> bit, first = k_rank(leaf, bit);
    if (bit + K_LANES <= K_NODE_WIDTH) return (k_run){(i32)present, first};
    leaf = nodes[k_node_at(nodes, levels, 0, at + K_LANES)];
    return (k_run){(i32)(present | (u32)leaf << (K_NODE_WIDTH - bit)),
                   present ? first : k_rank(leaf, 0)};
}

/* clang-format off */
/* Only a list of the lanes makes GCC widen them in one instruction. */
#define K_ITEMS_2(p, i) (p)[i], (p)[(i) + 1]
#define K_ITEMS_4(p, i) K_ITEMS_2(p, i), K_ITEMS_2(p, (i) + 2)
#define K_ITEMS_8(p, i) K_ITEMS_4(p, i), K_ITEMS_4(p, (i) + 4)
#define K_ITEMS_16(p, i) K_ITEMS_8(p, i), K_ITEMS_8(p, (i) + 8)
#define K_ITEMS_OF(lanes, p) K_ITEMS_##lanes(p, 0)
#define K_ITEMS(lanes, p) K_ITEMS_OF(lanes, p)
#define K_WIDEN(type, pointer) __extension__({ \
    const __auto_type items = (pointer); \
    (type){K_ITEMS(K_LANES, items)}; })

#ifdef __clang__
#define K_PERMUTE(type, bits, vector, places) K_EACH(type, (vector)[(places)[l]])
#else
#define K_PERMUTE(type, bits, vector, places) __builtin_shuffle(vector, __builtin_convertvector(places, bits))
#endif

/* The lanes from an offset on. `entries` is the vector of those from `run.first` on. */
#define K_EXPAND(type, bits, nodes, levels, offset, entries) __extension__({ \
    const k_run run = k_run_at(nodes, levels, offset); \
    const type packed = (entries); \
    const vi32 lane = 1 << K_IOTA(vi32), places = k_count_bits_v(run.present & (lane - 1)); \
    K_SELECT(type, bits, (run.present & lane) != 0, K_PERMUTE(type, bits, packed, places), (type){0}); })
/* clang-format on */
#endif

#endif
