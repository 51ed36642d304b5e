/* A data set that owns its arrays, and threads to fill them. */
#ifndef KILN_BENCH_ARRAYS_H
#define KILN_BENCH_ARRAYS_H

#include <kiln/kiln.h>

enum { BENCH_MAX_ARRAYS = 4 };

typedef struct bench_array {
    const char *name;
    kiln_dtype dtype;
    int rank;
    int64_t sizes[KILN_MAX_RANK];
    void *values;
} bench_array;

/* Starts as {0}. */
typedef struct bench_arrays {
    kiln_data *data; /* borrows the arrays */
    bench_array each[BENCH_MAX_ARRAYS];
    int count;
    int64_t bytes;
} bench_arrays;

/* Adds an array of zeros, of KILN_F64, KILN_F32 or KILN_I32, for the caller to fill. On failure it
 * prints the reason and gives NULL. bench_arrays_add(arrays, name, dtype, size, ...) is usual. */
void *bench_arrays_add_of(bench_arrays *arrays, const char *name, kiln_dtype dtype, int rank,
                          const int64_t *sizes);
#define bench_arrays_add(arrays, name, dtype, ...)                                                 \
    bench_arrays_add_of(arrays, name, dtype, KILN_LIST(int64_t, __VA_ARGS__))
void bench_arrays_destroy(bench_arrays *arrays);

/* Calls `body` for each index below `count`, on all cores. */
void bench_parallel_for(int64_t count, void (*body)(void *context, int64_t index), void *context);

#endif
