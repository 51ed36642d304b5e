/* An array read as indices: checked, and counted from 0. */
#include "io/data/array.h"

#include "base/thread_pool.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Past this a double skips whole numbers, so an index may not be the one that was written. */
#define LARGEST_INDEX (INT64_C(1) << 53)

/* False for an element that is missing, fractional or vast. */
static inline bool whole_at(kiln_source source, int64_t position, int64_t *whole) {
    if (source.dtype == KILN_I32) return *whole = ((const int32_t *)source.values)[position], true;
    double value = kiln_source_at(source, position);
    *whole = fabs(value) < (double)LARGEST_INDEX ? (int64_t)value : 0;
    return (double)*whole == value;
}

/* The usual type goes in blocks, which vectorise. Returns where they end. */
static int64_t measure_blocks(const int32_t *values, int64_t at, int64_t end, int64_t *low,
                              int64_t *high) {
    enum { BLOCK = 256 };
    for (int32_t least = INT32_MAX, most = INT32_MIN; at + BLOCK <= end; at += BLOCK) {
        for (int i = 0; i < BLOCK; i++) {
            least = values[at + i] < least ? values[at + i] : least;
            most = values[at + i] > most ? values[at + i] : most;
        }
        *low = least, *high = most;
    }
    return at;
}

typedef struct measuring {
    const kiln_data_array *array;
    int parts;
    pthread_mutex_t lock;
} measuring;

static void measure_part(void *context, int part) {
    measuring *m = context;
    kiln_source source = m->array->source;
    int64_t count = kiln_shape_count(m->array->shape), low = INT64_MAX, high = INT64_MIN;
    int64_t i = count * part / m->parts, end = count * (part + 1) / m->parts;
    if (source.dtype == KILN_I32) i = measure_blocks(source.values, i, end, &low, &high);
    for (int64_t whole = 0; i < end && whole_at(source, i, &whole); i++) {
        low = whole < low ? whole : low;
        high = whole > high ? whole : high;
    }
    kiln_derived *derived = m->array->derived;
    pthread_mutex_lock(&m->lock);
    if (i < end && (derived->first_unfit < 0 || i < derived->first_unfit)) derived->first_unfit = i;
    if (low < derived->low) derived->low = low;
    if (high > derived->high) derived->high = high;
    pthread_mutex_unlock(&m->lock);
}

static void measure(const kiln_data_array *array) {
    kiln_derived *derived = array->derived;
    derived->first_unfit = -1;
    derived->low = INT64_MAX;
    derived->high = INT64_MIN;
    measuring m = {array, kiln_parts_for(kiln_shape_count(array->shape)),
                   PTHREAD_MUTEX_INITIALIZER};
    kiln_run_parts(m.parts, measure_part, &m);
    derived->measured = true;
}

static kiln_status fail_unfit(const kiln_data_array *array, int64_t position) {
    kiln_data_place place = kiln_data_locate(array, position);
    kiln_excerpt value = kiln_array_excerpt(array, position);
    if (position == kiln_data_first_missing(array)) {
        return kiln_fail("%s: the index is missing; " KILN_BLANK_ADVICE, place.chars);
    }
    return kiln_fail("%s: the index %s is not a whole number below 2^53; read labels with "
                     "kiln_codes",
                     place.chars, value.chars);
}

/* Fails at the first element that is neither missing nor an index in the range. */
static kiln_status check_each(const kiln_data_array *array, int64_t base, int64_t size) {
    int64_t count = kiln_shape_count(array->shape), position = 0, whole = 0;
    for (; position < count; position++) {
        if (isnan(kiln_source_at(array->source, position))) continue;
        if (!whole_at(array->source, position, &whole)) return fail_unfit(array, position);
        if (whole < base || (size > 0 && whole - base >= size)) break;
    }
    if (position == count) return KILN_OK;
    kiln_data_place place = kiln_data_locate(array, position);
    if (whole < base) {
        return kiln_fail("%s: the index %" PRId64 " is %s, but the first is %" PRId64
                         "; correct the data or .base",
                         place.chars, whole, whole < 0 ? "negative" : "too small", base);
    }
    return kiln_fail("%s: the index %" PRId64 " is too large for the range %" PRId64 " to %" PRId64
                     "; correct the data, .base or .size",
                     place.chars, whole, base, base + size - 1);
}

static kiln_status shift(const kiln_data_array *array, int64_t base, kiln_source *indices) {
    kiln_derived *derived = array->derived;
    for (const kiln_shifted *known = derived->shifted; known; known = known->next) {
        if (known->base != base) continue;
        *indices = known->source;
        return KILN_OK;
    }
    int64_t count = kiln_shape_count(array->shape);
    kiln_dtype dtype = derived->high <= INT32_MAX + base ? KILN_I32 : KILN_I64;
    kiln_shifted *shifted = malloc(sizeof *shifted);
    void *values = malloc((size_t)count * kiln_dtype_bytes(dtype) + 1);
    if (!shifted || !values) {
        free(shifted);
        free(values);
        return kiln_fail_memory();
    }
    kiln_source source = array->source;
    for (int64_t i = 0, whole = 0; i < count; i++) {
        whole_at(source, i, &whole);
        if (dtype == KILN_I32) {
            ((int32_t *)values)[i] = (int32_t)(whole - base);
        } else {
            ((int64_t *)values)[i] = whole - base;
        }
    }
    *indices = (kiln_source){.values = values, .dtype = dtype};
    *shifted = (kiln_shifted){.base = base, .source = *indices, .next = derived->shifted};
    derived->shifted = shifted;
    return KILN_OK;
}

static kiln_status read_numbers(const kiln_data_array *array, int64_t base, int64_t size,
                                kiln_source *indices) {
    if (base < -LARGEST_INDEX || base > LARGEST_INDEX || size < 0 || size > LARGEST_INDEX) {
        return kiln_fail("index '%s' cannot have .base = %" PRId64 " and .size = %" PRId64,
                         array->name, base, size);
    }
    if (kiln_data_numbers(array, indices) != KILN_OK) return KILN_FAILED;
    if (kiln_sparse_of(*indices))
        return kiln_fail("%s is a sparse matrix, which is no index; read it with kiln_input",
                         kiln_data_locate(array, -1).chars);
    if (kiln_array_is_text(array))
        return kiln_fail("%s holds dates, which are no index; read them with kiln_codes",
                         kiln_data_locate(array, -1).chars);
    return KILN_OK;
}

kiln_status kiln_data_indices_with_gaps(const kiln_data_array *array, int64_t base, int64_t size,
                                        kiln_source *numbers) {
    return read_numbers(array, base, size, numbers) == KILN_OK ? check_each(array, base, size)
                                                               : KILN_FAILED;
}

kiln_status kiln_data_indices(const kiln_data_array *array, int64_t base, int64_t *size,
                              kiln_source *indices) {
    if (read_numbers(array, base, *size, indices) != KILN_OK) return KILN_FAILED;
    kiln_derived *derived = array->derived;
    pthread_mutex_lock(&derived->lock);
    if (!derived->measured) measure(array);
    pthread_mutex_unlock(&derived->lock);

    if (derived->first_unfit >= 0) return fail_unfit(array, derived->first_unfit);
    if (derived->low < base || (*size > 0 && derived->high >= base + *size)) {
        return check_each(array, base, *size);
    }
    if (*size == 0 && derived->high >= base) *size = derived->high - base + 1;
    if (base == 0 && !kiln_dtype_is_real(indices->dtype)) return KILN_OK;
    pthread_mutex_lock(&derived->lock);
    kiln_status status = shift(array, base, indices);
    pthread_mutex_unlock(&derived->lock);
    return status;
}
