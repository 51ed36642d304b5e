/* A data set that owns its arrays, and threads to fill them. */
#include "bench/workloads/arrays.h"
#include "bench/workloads/measure.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *bench_arrays_add_of(bench_arrays *arrays, const char *name, kiln_dtype dtype, int rank,
                          const int64_t *sizes) {
    assert(arrays->count < BENCH_MAX_ARRAYS);
    int64_t bytes = dtype == KILN_F64 ? 8 : 4;
    bool fits = true;
    for (int i = 0; fits && i < rank; i++) fits = !__builtin_mul_overflow(bytes, sizes[i], &bytes);
    void *values = fits ? calloc((size_t)bytes, 1) : NULL;
    if (!values) {
        fprintf(stderr, "error: no memory for '%s'; lower --scale\n", name);
        return NULL;
    }
    bench_array *array = &arrays->each[arrays->count++];
    *array = (bench_array){.name = name, .dtype = dtype, .rank = rank, .values = values};
    memcpy(array->sizes, sizes, (size_t)rank * sizeof *sizes);
    arrays->bytes += bytes;
    if (!arrays->data) arrays->data = kiln_data_create();
    if (arrays->data &&
        kiln_data_borrow_of(arrays->data, name, dtype, values, rank, sizes) == KILN_OK) {
        return values;
    }
    bench_report_error();
    return NULL;
}

void bench_arrays_destroy(bench_arrays *arrays) {
    kiln_data_destroy(arrays->data);
    for (int i = 0; i < arrays->count; i++) free(arrays->each[i].values);
    *arrays = (bench_arrays){0};
}

typedef struct loop {
    void (*body)(void *context, int64_t index);
    void *context;
    int64_t count, chunk;
    _Atomic int64_t taken;
} loop;

static void *take_chunks(void *context) {
    loop *l = context;
    for (int64_t first; (first = atomic_fetch_add(&l->taken, l->chunk)) < l->count;) {
        int64_t end = first + l->chunk < l->count ? first + l->chunk : l->count;
        for (int64_t i = first; i < end; i++) l->body(l->context, i);
    }
    return NULL;
}

void bench_parallel_for(int64_t count, void (*body)(void *context, int64_t index), void *context) {
    enum { MAX_THREADS = 64, CHUNKS = 256 };
    loop l = {.body = body, .context = context, .count = count, .chunk = 1 + count / CHUNKS};
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    pthread_t threads[MAX_THREADS];
    int started = 0;
    while (started + 1 < cores && started + 1 < count && started < MAX_THREADS &&
           pthread_create(&threads[started], NULL, take_chunks, &l) == 0) {
        started++;
    }
    take_chunks(&l);
    for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
}
