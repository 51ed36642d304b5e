/* Fingerprints of arrays, which tell whether the data is as it was. */
#include "inference/results/fingerprint.h"

#include "inference/results/fit_record.h"

#include <math.h>
#include <string.h>

/* As float64, so that a file's type or its spelling of a missing value does not matter. The mixing
 * is SplitMix64's, spelled out since files keep the result. */
static uint64_t mixed(double number, int64_t at) {
    uint64_t bits = 0;
    if (isnan(number)) number = NAN;
    memcpy(&bits, &number, sizeof bits);
    bits += ((uint64_t)at + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static uint64_t of_nonzeros(const kiln_sparse *sparse, int64_t first, int64_t end) {
    uint64_t sum = 0;
    for (int64_t row = first / sparse->columns, at; (at = row * sparse->columns) < end; row++)
        for (int64_t entry = kiln_sparse_find(sparse, row, first - at),
                     last = kiln_sparse_find(sparse, row, end - at);
             entry < last; entry++) {
            double number = kiln_source_at(sparse->entries, entry);
            if (number != 0) sum += mixed(number, at + sparse->indices[entry]);
        }
    return sum;
}

/* A sparse matrix has the fingerprint of its dense form, unless its zeros would take seconds. */
uint64_t kiln_fingerprint_elements(kiln_source source, int64_t first, int64_t count) {
    enum { RUN = 1024, MOST_EXPANDED = 1 << 28 };
    const kiln_sparse *sparse = kiln_sparse_of(source);
    if (sparse && sparse->rows * sparse->columns > MOST_EXPANDED)
        return of_nonzeros(sparse, first, first + count);
    uint64_t sum = 0;
    double numbers[RUN];
    for (int64_t at = first, end = first + count; at < end; at += RUN) {
        int64_t length = end - at < RUN ? end - at : RUN;
        kiln_source_read(source, at, length, numbers);
        for (int64_t i = 0; i < length; i++) sum += mixed(numbers[i], at + i);
    }
    return sum;
}

/* ---- Those of a training record, which sample a huge array ---- */

/* Rounded to float32, so that a copy of the data in either precision is the same data. */
static uint32_t bits_at(kiln_source source, int64_t at) {
    float value = (float)kiln_source_at(source, at);
    uint32_t bits = UINT32_MAX;
    if (!isnan(value)) memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Where an element of the corner of that shape lies in the whole array. */
static int64_t place_in(kiln_shape whole, kiln_shape corner, int64_t at) {
    int64_t place = 0, stride = 1;
    for (int axis = whole.rank; axis-- > 0; stride *= whole.sizes[axis]) {
        place += at % corner.sizes[axis] * stride;
        at /= corner.sizes[axis];
    }
    return place;
}

/* FNV-1a over words, spelled out since files keep it. A huge array is read in evenly spaced runs,
 * so that no process has to page in rows that belong to another. */
static double digest(const kiln_coding *values, kiln_shape whole, kiln_shape shape,
                     const int32_t *recoding) {
    enum { RUNS = 256, RUN = 1 << 14 };
    const uint64_t prime = UINT64_C(0x100000001b3);
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (int axis = 0; axis < shape.rank; axis++)
        hash = (hash ^ (uint64_t)shape.sizes[axis]) * prime;
    const kiln_source source = values->codes, table = {.values = recoding, .dtype = KILN_I32};
    const uint8_t *gaps = values->gaps.values;
    bool same = kiln_shape_equal(whole, shape);
    int64_t count = kiln_shape_count(shape), stride = count / RUNS > RUN ? count / RUNS : RUN;
    for (int64_t first = 0; first < count; first += stride)
        for (int64_t at = first; at < first + RUN && at < count; at++) {
            int64_t place = same ? at : place_in(whole, shape, at);
            uint32_t bits = recoding ? bits_at(table, ((const int32_t *)source.values)[place])
                                     : bits_at(source, place);
            if (gaps && gaps[place]) bits = UINT32_MAX;
            hash = (hash ^ bits) * prime;
            hash ^= hash >> 32;
        }
    return (double)(hash >> 12);
}

static kiln_status values_of(const kiln_data_array *array, kiln_column_use use,
                             kiln_reading reading, kiln_coding *values) {
    return use == KILN_AS_CODES ? kiln_data_labels(array, reading.as_text, values)
                                : kiln_data_numbers(array, &values->codes);
}

kiln_status kiln_fingerprint(const kiln_data_array *array, kiln_column_use use,
                             kiln_reading reading, double *print) {
    kiln_coding values = {0};
    if (values_of(array, use, reading, &values) != KILN_OK) return KILN_FAILED;
    *print = digest(&values, kiln_data_shape(array), kiln_data_shape(array), reading.recoding);
    return KILN_OK;
}

bool kiln_begins_alike(const kiln_data_array *array, kiln_column_use use, kiln_reading reading,
                       const kiln_value *entry) {
    kiln_shape whole = kiln_data_shape(array), part = kiln_training_shape(entry);
    bool fits = whole.rank == part.rank;
    for (int axis = 0; fits && axis < part.rank; axis++)
        fits = part.sizes[axis] <= whole.sizes[axis];
    kiln_coding values = {0};
    return fits && values_of(array, use, reading, &values) == KILN_OK &&
           digest(&values, whole, part, reading.recoding) == entry->elements[0];
}
