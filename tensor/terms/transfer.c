/* Copying between whole row-major arrays on the host and one worker's share, as it is stored. */
#include "tensor/terms/transfer.h"

#include <string.h>

/* One dimension of a copy. */
typedef struct span {
    int64_t count, offset, host_stride, stride;
    const int64_t *order;
} span;

typedef struct copy {
    span spans[KILN_MAX_RANK + 1];
    int rank;
    kiln_type type;
    size_t kept_bytes; /* of an element that is stored as the source has it; else 0 */
    void *stored;
    kiln_source from; /* when packing */
    double *to;       /* when unpacking */
} copy;

static copy describe(const kiln_terms *terms, kiln_dims dims, const kiln_layout *layout) {
    copy c = {.rank = dims.rank ? dims.rank : 1, .type = layout->type, .spans = {{.count = 1}}};
    c.kept_bytes = kiln_dtype_bytes(layout->dtype);
    int64_t host_stride = 1;
    for (int dim = dims.rank; dim-- > 0;) {
        c.spans[dim] = (span){.count = 1};
        if (dims.axes[dim] == KILN_NO_AXIS) continue;
        const kiln_axis *axis = &terms->axes[dims.axes[dim]];
        c.spans[dim] = (span){axis->local, axis->offset, host_stride,
                              kiln_layout_stride(layout, dims.axes[dim]), axis->order};
        host_stride *= axis->size;
    }
    return c;
}

#define HOST_AT(s, i) (host + ((s)->offset + ((s)->order ? (s)->order[i] : (i))) * (s)->host_stride)
#define EACH(statement)                                                                            \
    for (int64_t i = 0; i < s->count; i++) {                                                       \
        statement;                                                                                 \
    }                                                                                              \
    break
#define HELD(type) ((const type *)c->from.values)[HOST_AT(s, i)]
#define PACK_AS(type, value) EACH(((type *)c->stored)[at + i * s->stride] = (type)(value))
#define PACK(value)                                                                                \
    switch (c->type) {                                                                             \
    case KILN_TYPE_F64: PACK_AS(double, value);                                                    \
    case KILN_TYPE_F32: PACK_AS(float, value);                                                     \
    case KILN_TYPE_I64: PACK_AS(int64_t, value);                                                   \
    default: PACK_AS(int32_t, value);                                                              \
    }                                                                                              \
    break
#define UNPACK_FROM(type)                                                                          \
    EACH(c->to[HOST_AT(s, i)] = (double)((const type *)c->stored)[at + i * s->stride])

static void convert_span(const copy *c, const span *s, int64_t host, int64_t at) {
    switch (c->from.dtype) {
    case KILN_F64: PACK(HELD(double));
    case KILN_F32: PACK(HELD(float));
    case KILN_I64: PACK(HELD(int64_t));
    case KILN_I32: PACK(HELD(int32_t));
    default: PACK(kiln_source_at(c->from, HOST_AT(s, i)));
    }
}

/* A row of a sparse matrix, whose columns are never sorted. */
static void expand_span(const copy *c, const span *s, int64_t row, int64_t at) {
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

static void pack_span(const copy *c, const span *s, int64_t host, int64_t at) {
    const kiln_sparse *sparse = kiln_sparse_of(c->from);
    if (sparse && c->kept_bytes && s->count) return expand_span(c, s, host / sparse->columns, at);
    switch (c->kept_bytes) {
    case 1: PACK_AS(uint8_t, HELD(uint8_t));
    case 2: PACK_AS(uint16_t, HELD(uint16_t));
    default: convert_span(c, s, host, at);
    }
}

static void unpack_span(const copy *c, const span *s, int64_t host, int64_t at) {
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
        for (int64_t i = 0; i < s->count; i++) walk(c, dim + 1, HOST_AT(s, i), at + i * s->stride);
    else if (c->to)
        unpack_span(c, s, host, at);
    else
        pack_span(c, s, host, at);
}

void kiln_pack(const kiln_terms *terms, kiln_dims dims, kiln_source from, const kiln_layout *layout,
               void *to) {
    kiln_dims inner = dims;
    inner.rank -= from.columns != NULL;
    copy c = describe(terms, inner, layout);
    c.stored = to;
    span columns =
        from.columns ? describe(terms, dims, layout).spans[inner.rank] : (span){.count = 1};
    for (int64_t i = 0; i < columns.count; i++) {
        c.from = from.columns
                     ? from.columns[columns.offset + (columns.order ? columns.order[i] : i)]
                     : from;
        walk(&c, 0, 0, i * columns.stride);
    }
}

void kiln_unpack(const kiln_terms *terms, kiln_dims dims, const kiln_layout *layout,
                 const void *from, double *to) {
    copy c = describe(terms, dims, layout);
    c.stored = (void *)from;
    c.to = to;
    /* A transposition goes in strips, whose cache lines then serve several rows of the result. */
    enum { STRIP = 32, LINE = 16 };
    span *last = &c.spans[c.rank - 1];
    const span whole = *last;
    int64_t strip = whole.stride >= LINE && !whole.order ? STRIP : whole.count;
    for (int64_t first = 0; first < whole.count; first += strip) {
        last->count = whole.count - first < strip ? whole.count - first : strip;
        last->offset = whole.offset + first;
        walk(&c, 0, 0, first * whole.stride);
    }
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
        int64_t host = 0, at = 0, rest = i;
        for (int dim = c.rank; dim-- > 0; rest /= c.spans[dim].count) {
            const span *s = &c.spans[dim];
            host = HOST_AT(s, rest % s->count);
            at += rest % s->count * s->stride;
        }
        places[i] = host;
        offsets[i] = at;
    }
}

const void *kiln_packed_already(const kiln_terms *terms, kiln_dims dims, kiln_source from,
                                const kiln_layout *layout) {
    static const kiln_dtype twins[] = {[KILN_TYPE_I32] = KILN_I32,
                                       [KILN_TYPE_I64] = KILN_I64,
                                       [KILN_TYPE_F32] = KILN_F32,
                                       [KILN_TYPE_F64] = KILN_F64};
    if (from.columns || from.dtype != (layout->dtype ? layout->dtype : twins[layout->type]))
        return NULL;
    copy c = describe(terms, dims, layout);
    int64_t start = 0, count = 1;
    for (int dim = 0; dim < c.rank; dim++) {
        if (c.spans[dim].order || c.spans[dim].stride != c.spans[dim].host_stride) return NULL;
        start += c.spans[dim].offset * c.spans[dim].host_stride;
        count *= c.spans[dim].count;
    }
    if (count != layout->count) return NULL;
    return (const char *)from.values + start * kiln_element_bytes(layout);
}
