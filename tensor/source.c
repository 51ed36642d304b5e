/* The calls of source.h. */
#include "tensor/source.h"

#include "tensor/kernels/types.h"

#include "tensor/kernels/compact.h"

#include <string.h>

size_t kiln_dtype_bytes(kiln_dtype dtype) {
    static const uint8_t bytes[] = {
        [KILN_F64] = 8, [KILN_F32] = 4, [KILN_I64] = 8, [KILN_I32] = 4, [KILN_U8] = 1,
        [KILN_I8] = 1,  [KILN_U16] = 2, [KILN_I16] = 2, [KILN_F16] = 2, [KILN_BF16] = 2};
    return (size_t)dtype < sizeof bytes ? bytes[dtype] : 0;
}

bool kiln_dtype_is_real(kiln_dtype dtype) {
    return dtype == KILN_F64 || dtype == KILN_F32 || dtype == KILN_F16 || dtype == KILN_BF16;
}

int64_t kiln_sparse_find(const kiln_sparse *sparse, int64_t row, int64_t column) {
    int64_t low = sparse->starts[row], high = sparse->starts[row + 1];
    if (column >= sparse->columns) return high;
    while (column > 0 && low < high) {
        int64_t middle = low + (high - low) / 2;
        if (sparse->indices[middle] < column)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void expand(const kiln_sparse *sparse, int64_t first, int64_t count, double *values) {
    memset(values, 0, (size_t)count * sizeof *values);
    for (int64_t row = first / sparse->columns; row * sparse->columns < first + count; row++) {
        int64_t skipped = first - row * sparse->columns;
        for (int64_t entry = kiln_sparse_find(sparse, row, skipped);
             entry < sparse->starts[row + 1] && sparse->indices[entry] < skipped + count; entry++)
            values[sparse->indices[entry] - skipped] = kiln_source_at(sparse->entries, entry);
    }
}

#define READ_AS(type, decode)                                                                      \
    for (int64_t i = 0; i < count; i++)                                                            \
        values[i] = (double)decode(((const type *)source.values)[first + i]);                      \
    break

K_INLINE void read_run(kiln_source source, int64_t first, int64_t count, double *values) {
    switch (source.dtype) {
    case KILN_F64: READ_AS(double, );
    case KILN_F32: READ_AS(float, );
    case KILN_I64: READ_AS(int64_t, );
    case KILN_I32: READ_AS(int32_t, );
    case KILN_U8: READ_AS(uint8_t, );
    case KILN_I8: READ_AS(int8_t, );
    case KILN_U16: READ_AS(uint16_t, );
    case KILN_I16: READ_AS(int16_t, );
    case KILN_F16: READ_AS(uint16_t, k_from_f16);
    case KILN_BF16: READ_AS(uint16_t, k_from_bf16);
    default: expand(source.values, first, count, values);
    }
}

void kiln_source_read(kiln_source source, int64_t first, int64_t count, double *values) {
    if (count > 0) read_run(source, first, count, values);
}

double kiln_source_at(kiln_source source, int64_t position) {
    double value;
    read_run(source, position, 1, &value);
    return value;
}
