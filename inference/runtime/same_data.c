/* Checking that the processes which share a job were given the same data. */
#include "inference/runtime/same_data.h"

#include "inference/results/fingerprint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct comparison {
    kiln_worker *worker;
    int readers;
    const kiln_program_spec *spec;
} comparison;

/* ---- Mapped files ---- */

/* From a line of /proc/self/maps: "begin-end permissions offset device inode path". The device is
 * left out, since each machine numbers a shared file system in its own way. */
static uint64_t place_in_file(char *line, uintptr_t address) {
    char *at = line;
    uint64_t begin = strtoull(at, &at, 16), end = strtoull(at + 1, &at, 16);
    if (address < begin || address >= end || at[2] == 'w') return 0;
    uint64_t offset = strtoull(at + strlen(" r--p"), &at, 16) + (address - begin);
    at += 1 + strcspn(at + 1, " ");
    uint64_t inode = strtoull(at, &at, 10);
    at[strcspn(at, "\n")] = '\0';
    struct stat file;
    if (stat(at + strspn(at, " "), &file) != 0 || file.st_ino != inode) return 0;
    uint64_t parts[] = {inode,
                        offset,
                        file.st_size,
                        file.st_mtim.tv_sec,
                        file.st_mtim.tv_nsec,
                        file.st_ctim.tv_sec,
                        file.st_ctim.tv_nsec};
    return kiln_hash_bytes(0, parts, sizeof parts);
}

/* A hash of the file and the offset that read-only memory shows, or 0. It asks the kernel, so that
 * a file which the program mapped itself counts too. */
static uint64_t mapped_from(const void *memory) {
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t capacity = 0;
    uint64_t place = 0;
    while (maps && !place && getline(&line, &capacity, maps) > 0)
        place = place_in_file(line, (uintptr_t)memory);
    free(line);
    if (maps) fclose(maps);
    return place;
}

static kiln_status is_one_file(kiln_worker *worker, const kiln_array_use *array, bool *one) {
    enum { WORTH_ASKING = 1 << 16 }; /* fewer elements are read in less time than the maps */
    *one = false;
    if (kiln_shape_count(array->shape) < WORTH_ASKING) return KILN_OK;
    uint64_t own = mapped_from(array->source.values), first = own;
    if (kiln_worker_broadcast(worker, &first, sizeof first, 0) != KILN_OK) return KILN_FAILED;
    double others = !own || own != first;
    kiln_status status = kiln_worker_sum(worker, &others, 1);
    *one = others == 0;
    return status;
}

/* ---- Elements ---- */

/* Of what the worker of that rank reads, in as many bits as a double holds. */
static double fingerprint_share(const comparison *c, const kiln_array_use *array, int rank) {
    int64_t count = kiln_shape_count(array->shape), first = 0, end = count, stride = count;
    if (array->split_axis >= 0) {
        int64_t row = 1;
        for (int axis = array->split_axis + 1; axis < array->shape.rank; axis++)
            row *= array->shape.sizes[axis];
        first = row * kiln_shard_first_row(c->spec->graph, c->spec->shard, rank);
        end = row * kiln_shard_first_row(c->spec->graph, c->spec->shard, rank + 1);
        stride = row * array->shape.sizes[array->split_axis];
    }
    uint64_t print = 0;
    for (int64_t at = 0; at < count; at += stride)
        print += kiln_fingerprint_elements(array->source, at + first, end - first);
    return (double)(print >> 11);
}

static kiln_status compare_elements(const comparison *c, const kiln_array_use *array) {
    kiln_worker *worker = c->worker;
    KILN_SCOPED double *gaps = kiln_doubles(worker->count);
    if (!gaps) return KILN_FAILED;
    if (worker->rank != worker->index) {
        gaps[worker->rank] = fingerprint_share(c, array, worker->rank);
    } else {
        double print = -1;
        for (int rank = c->readers + worker->index; rank < worker->count; rank += c->readers) {
            if (print < 0 || array->split_axis >= 0) print = fingerprint_share(c, array, rank);
            gaps[rank] = -print;
        }
    }
    kiln_status status = kiln_worker_sum(worker, gaps, worker->count);
    for (int rank = 0; status == KILN_OK && rank < worker->count; rank++)
        if (gaps[rank] != 0)
            status = kiln_fail("the processes have different data: '%s' is not the same for worker "
                               "%d as for worker 0; give every process the same files, with the "
                               "rows in the same order",
                               array->name, rank);
    return status;
}

static kiln_status compare_array(void *context, const kiln_array_use *array) {
    const comparison *c = context;
    if (!array->source.columns) {
        bool one_file = false;
        if (is_one_file(c->worker, array, &one_file) != KILN_OK) return KILN_FAILED;
        return one_file ? KILN_OK : compare_elements(c, array);
    }
    kiln_array_use column = *array;
    int last = --column.shape.rank;
    if (column.split_axis == last) column.split_axis = -1;
    for (int64_t i = 0; i < array->shape.sizes[last]; i++) {
        column.source = array->source.columns[i];
        if (compare_array(context, &column) != KILN_OK) return KILN_FAILED;
    }
    return KILN_OK;
}

kiln_status kiln_data_compare(kiln_worker *worker, int readers, const kiln_program_spec *spec) {
    return kiln_program_arrays(spec, compare_array, &(comparison){worker, readers, spec});
}
