/* Copying between whole row-major arrays on the host and one worker's share, as it is stored. */
#include "tensor/terms/transfer.h"

#include "base/thread_pool.h"
#include "tensor/terms/sorting.h"

#include <string.h>

/* One dimension of a copy. */
typedef struct span {
    int64_t count, offset, host_stride, stride;
    const int64_t *order;      /* of its elements on the host */
    const uint32_t *positions; /* of its elements as they are stored */
} span;

typedef struct copy {
    span spans[KILN_MAX_RANK + 1];
    int rank;
    kiln_type type;
    kiln_dtype dtype;  /* of the stored elements */
    size_t kept_bytes; /* of an element of a compact array; else 0 */
    void *stored;
    kiln_source from; /* when packing */
    double *to;       /* when unpacking */
    int64_t origin;   /* in `stored` */
    int64_t strip;    /* how much of the last span is done for all the others, before the next */
    int parts;        /* 0 until it is chosen */
} copy;

static bool is_plain(const span *s) { return !s->order && !s->positions; }

static bool is_run(const span *s) {
    return is_plain(s) && s->stride == 1 && s->host_stride == 1 && s->count;
}

static kiln_dtype stored_dtype(const kiln_layout *layout) {
    static const kiln_dtype twins[] = {[KILN_TYPE_I32] = KILN_I32,
                                       [KILN_TYPE_I64] = KILN_I64,
                                       [KILN_TYPE_F32] = KILN_F32,
                                       [KILN_TYPE_F64] = KILN_F64};
    return layout->dtype ? layout->dtype : twins[layout->type];
}

static copy describe(const kiln_terms *terms, kiln_dims dims, const kiln_layout *layout) {
    copy c = {.rank = dims.rank ? dims.rank : 1, .type = layout->type, .spans = {{.count = 1}}};
    c.dtype = stored_dtype(layout);
    c.kept_bytes = kiln_dtype_bytes(layout->dtype);
    int64_t host_stride = 1;
    for (int dim = dims.rank; dim-- > 0;) {
        c.spans[dim] = (span){.count = 1};
        if (dims.axes[dim] == KILN_NO_AXIS) continue;
        const kiln_axis *axis = &terms->axes[dims.axes[dim]];
        c.spans[dim] = (span){axis->local, axis->offset,
                              host_stride, kiln_layout_stride(layout, dims.axes[dim]),
                              axis->order, kiln_positions_of(axis)};
        host_stride *= axis->size;
        if (axis->is_batch) c.parts = 1; /* a feed has threads of its own */
    }
    return c;
}

#define HOST_AT(s, i) (host + ((s)->offset + ((s)->order ? (s)->order[i] : (i))) * (s)->host_stride)
#define POSITION(s, i) ((s)->positions ? (s)->positions[i] : (i))
#define STORED_AT(s, i) (at + POSITION(s, i) * (s)->stride)
#define HELD(type) ((const type *)c->from.values)[place]
/* Sorted rows are read in order and written to their groups' next places, which the caches hold
 * better than the places that a gather would read. */
#define EACH(type, statement)                                                                      \
    if (s->positions)                                                                              \
        for (int64_t i = 0; i < s->count; i++) {                                                   \
            __builtin_prefetch((type *)c->stored + STORED_AT(s, i + KILN_POSITIONS_AHEAD), 1);     \
            VISIT(type, HOST_AT(s, i), STORED_AT(s, i), statement);                                \
        }                                                                                          \
    else if (is_run(s))                                                                            \
        _Pragma("omp simd") for (int64_t i = 0; i < s->count; i++)                                 \
            VISIT(type, host + s->offset + i, at + i, statement);                                  \
    else                                                                                           \
        for (int64_t i = 0; i < s->count; i++)                                                     \
            VISIT(type, HOST_AT(s, i), at + i * s->stride, statement);                             \
    break
#define VISIT(type, on_host, in_stored, statement)                                                 \
    do {                                                                                           \
        int64_t place = (on_host);                                                                 \
        __typeof__(type) *element = (type *)c->stored + (in_stored);                               \
        statement;                                                                                 \
    } while (0)
#define PACK_AS(type, value) EACH(type, *element = (type)(value))
#define PACK(value)                                                                                \
    switch (c->dtype) {                                                                            \
    case KILN_U8: PACK_AS(uint8_t, value);                                                         \
    case KILN_U16: PACK_AS(uint16_t, value);                                                       \
    case KILN_F64: PACK_AS(double, value);                                                         \
    case KILN_F32: PACK_AS(float, value);                                                          \
    case KILN_I64: PACK_AS(int64_t, value);                                                        \
    default: PACK_AS(int32_t, value);                                                              \
    }                                                                                              \
    break
#define UNPACK_FROM(type) EACH(type, c->to[place] = (double)*element)

static void convert_span(const copy *restrict c, const span *restrict s, int64_t host, int64_t at) {
    switch (c->from.dtype) {
    case KILN_F64: PACK(HELD(double));
    case KILN_F32: PACK(HELD(float));
    case KILN_I64: PACK(HELD(int64_t));
    case KILN_I32: PACK(HELD(int32_t));
    default: PACK(kiln_source_at(c->from, place));
    }
}

/* A row of a sparse matrix, whose columns are never sorted. */
static void expand_span(const copy *restrict c, const span *s, int64_t row, int64_t at) {
    const kiln_sparse *sparse = kiln_sparse_of(c->from);
    size_t bytes = c->kept_bytes, step = bytes * (size_t)s->stride;
    char *to = (char *)c->stored + bytes * (size_t)at;
    if (s->stride == 1) memset(to, 0, bytes * (size_t)s->count);
    for (int64_t i = 0; s->stride != 1 && i < s->count; i++)
        memset(to + step * (size_t)i, 0, bytes);
    for (int64_t entry = kiln_sparse_find(sparse, row, s->offset),
                 end = kiln_sparse_find(sparse, row, s->offset + s->count);
         entry < end; entry++)
        memcpy(to + step * (size_t)(sparse->indices[entry] - s->offset),
               (const char *)sparse->entries.values + bytes * (size_t)entry, bytes);
}

/* The usual sorted column. The shorter this loop, the more of its stores are under way at once. */
#define PLACE_COLUMN(type)                                                                         \
    for (int64_t i = 0; i < count; i++) {                                                          \
        __builtin_prefetch((type *)to + positions[i + KILN_POSITIONS_AHEAD], 1);                   \
        memcpy((type *)to + positions[i], (const type *)from + i, sizeof(type));                   \
    }

static void place_column(void *to, const void *from, const uint32_t *positions, int64_t count,
                         int64_t bytes) {
    if (bytes == 4) {
        PLACE_COLUMN(uint32_t)
    } else {
        PLACE_COLUMN(uint64_t)
    }
}

static void pack_span(const copy *restrict c, const span *restrict s, int64_t host, int64_t at) {
    const kiln_sparse *sparse = kiln_sparse_of(c->from);
    if (sparse && c->kept_bytes && s->count) return expand_span(c, s, host / sparse->columns, at);
    int64_t bytes = (int64_t)kiln_dtype_bytes(c->dtype);
    if (c->from.dtype == c->dtype && bytes >= 4 && s->positions && !s->order && s->stride == 1 &&
        s->host_stride == 1)
        return place_column((char *)c->stored + at * bytes,
                            (const char *)c->from.values + HOST_AT(s, 0) * bytes, s->positions,
                            s->count, bytes);
    if (c->from.dtype == c->dtype && is_run(s)) {
        memcpy((char *)c->stored + at * bytes, (const char *)c->from.values + HOST_AT(s, 0) * bytes,
               (size_t)(s->count * bytes));
        return;
    }
    switch (c->from.dtype == c->dtype ? c->kept_bytes : 0) {
    case 1: PACK_AS(uint8_t, HELD(uint8_t));
    case 2: PACK_AS(uint16_t, HELD(uint16_t));
    default: convert_span(c, s, host, at);
    }
}

static void widen(double *to, const float *from, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) to[i] = from[i];
}

static void unpack_span(const copy *restrict c, const span *restrict s, int64_t host, int64_t at) {
    if (c->type == KILN_TYPE_F32 && is_run(s))
        return widen(c->to + HOST_AT(s, 0), (const float *)c->stored + at, s->count);
    switch (c->type) {
    case KILN_TYPE_F64: UNPACK_FROM(double);
    case KILN_TYPE_F32: UNPACK_FROM(float);
    case KILN_TYPE_I64: UNPACK_FROM(int64_t);
    default: UNPACK_FROM(int32_t);
    }
}

static void walk(const copy *c, int dim, int64_t host, int64_t at) {
    const span *s = &c->spans[dim];
    if (dim + 1 < c->rank)
        for (int64_t i = 0; i < s->count; i++) walk(c, dim + 1, HOST_AT(s, i), STORED_AT(s, i));
    else if (c->to)
        unpack_span(c, s, host, at);
    else
        pack_span(c, s, host, at);
}

/* Narrows one span to its elements from `first` to before `end`. */
static void narrow(copy *c, int dim, int64_t first, int64_t end) {
    span *s = &c->spans[dim];
    s->count = end - first;
    if (s->order)
        s->order += first;
    else
        s->offset += first;
    if (s->positions)
        s->positions += first;
    else
        c->origin += first * s->stride;
}

static int longest_span(const copy *c) {
    int longest = 0;
    for (int dim = 1; dim < c->rank; dim++)
        if (c->spans[dim].count > c->spans[longest].count) longest = dim;
    return longest;
}

static void copy_part(void *context, int part) {
    copy c = *(const copy *)context;
    int shared = longest_span(&c), last = c.rank - 1;
    int64_t length = c.spans[shared].count;
    narrow(&c, shared, length * part / c.parts, length * (part + 1) / c.parts);
    const span whole = c.spans[last];
    const int64_t origin = c.origin, strip = c.strip ? c.strip : whole.count;
    for (int64_t first = 0; first < whole.count; first += strip) {
        c.spans[last] = whole, c.origin = origin;
        narrow(&c, last, first, whole.count - first < strip ? whole.count : first + strip);
        walk(&c, 0, 0, c.origin);
    }
}

/* Joins last spans that are one run on both sides, so that short rows take no call each. */
static void join_spans(copy *c) {
    for (; c->rank > 1; c->rank--) {
        span *inner = &c->spans[c->rank - 1], *outer = inner - 1;
        if (inner->count == 1 && !inner->offset && is_plain(inner)) continue;
        if (!is_plain(inner) || !is_plain(outer) || inner->offset ||
            outer->stride != inner->count * inner->stride ||
            outer->host_stride != inner->count * inner->host_stride)
            return;
        *outer = (span){.count = outer->count * inner->count,
                        .offset = outer->offset * inner->count,
                        .host_stride = inner->host_stride,
                        .stride = inner->stride};
    }
}

/* A transposition writes in order, and goes in strips whose cache lines serve several passes. */
static void plan_strips(copy *c) {
    enum { STRIP = 64, LINE = 16 };
    span *last = &c->spans[c->rank - 1];
    if (c->to && last->stride >= LINE && is_plain(last)) c->strip = STRIP / 2;
    for (span *s = c->spans; !c->to && s < last; s++) {
        if (s->stride != 1 || s->count < LINE) continue;
        span contiguous = *s;
        *s = *last, *last = contiguous;
        c->strip = contiguous.positions ? 0 : STRIP;
        return;
    }
}

static void run(copy *c) {
    int64_t elements = 1;
    for (int dim = 0; dim < c->rank; dim++) elements *= c->spans[dim].count;
    if (!kiln_sparse_of(c->from)) join_spans(c), plan_strips(c);
    if (!c->parts) c->parts = kiln_parts_for(elements);
    kiln_run_parts(c->parts, copy_part, c);
}

void kiln_pack(const kiln_terms *terms, kiln_dims dims, kiln_source from, const kiln_layout *layout,
               void *to) {
    kiln_dims inner = dims;
    inner.rank -= from.columns != NULL;
    span columns =
        from.columns ? describe(terms, dims, layout).spans[inner.rank] : (span){.count = 1};
    for (int64_t i = 0, at = 0; i < columns.count; i++) {
        copy c = describe(terms, inner, layout);
        c.stored = to;
        c.origin = STORED_AT(&columns, i);
        c.from = from.columns
                     ? from.columns[columns.offset + (columns.order ? columns.order[i] : i)]
                     : from;
        run(&c);
    }
}

void kiln_unpack(const kiln_terms *terms, kiln_dims dims, const kiln_layout *layout,
                 const void *from, double *to) {
    copy c = describe(terms, dims, layout);
    c.stored = (void *)from;
    c.to = to;
    run(&c);
}

int64_t kiln_share_count(const kiln_terms *terms, kiln_dims dims) {
    int64_t count = 1;
    for (int dim = 0; dim < dims.rank; dim++)
        if (dims.axes[dim] != KILN_NO_AXIS) count *= terms->axes[dims.axes[dim]].local;
    return count;
}

void kiln_share_locate(const kiln_terms *terms, kiln_dims dims, const kiln_layout *layout,
                       int64_t *places, int64_t *offsets) {
    copy c = describe(terms, dims, layout);
    for (int64_t i = 0, count = kiln_share_count(terms, dims); i < count; i++) {
        int64_t host = 0, at = 0, rank = 0, unit = 1, rest = i;
        for (int dim = c.rank; dim-- > 0; rest /= c.spans[dim].count) {
            const span *s = &c.spans[dim];
            host = HOST_AT(s, rest % s->count);
            at = STORED_AT(s, rest % s->count);
            rank += POSITION(s, rest % s->count) * unit;
            unit *= s->count;
        }
        places[rank] = host;
        offsets[rank] = at;
    }
}

const void *kiln_packed_already(const kiln_terms *terms, kiln_dims dims, kiln_source from,
                                const kiln_layout *layout) {
    if (from.columns || from.dtype != stored_dtype(layout)) return NULL;
    copy c = describe(terms, dims, layout);
    int64_t start = 0, count = 1;
    for (int dim = 0; dim < c.rank; dim++) {
        if (!is_plain(&c.spans[dim]) || c.spans[dim].stride != c.spans[dim].host_stride)
            return NULL;
        start += c.spans[dim].offset * c.spans[dim].host_stride;
        count *= c.spans[dim].count;
    }
    if (count != layout->count) return NULL;
    return (const char *)from.values + start * kiln_element_bytes(layout);
}
