/* One array of a data set: its values, its text, and where each element came from. */
#include "io/array.h"

#include "io/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *kiln_data_name(const kiln_data_array *array) { return array->name; }
kiln_shape kiln_data_shape(const kiln_data_array *array) { return array->shape; }

size_t kiln_dtype_bytes(kiln_dtype dtype) {
    switch (dtype) {
    case KILN_F64:
    case KILN_I64: return 8;
    case KILN_F32:
    case KILN_I32: return 4;
    case KILN_U8: return 1;
    }
    return 0;
}

void *kiln_array_allocate(kiln_data_array *array, kiln_dtype dtype, int64_t count) {
    array->owned = malloc((size_t)count * kiln_dtype_bytes(dtype) + 1);
    array->source = (kiln_source){.values = array->owned, .dtype = dtype};
    if (!array->owned) kiln_fail_memory();
    return array->owned;
}

kiln_status kiln_array_adopt_spellings(kiln_data_array *array, kiln_text *spellings) {
    array->spellings = spellings->chars;
    int64_t count = kiln_shape_count(array->shape);
    double *values = spellings->failed ? NULL : kiln_array_allocate(array, KILN_F64, count);
    *spellings = (kiln_text){0};
    if (!values) return KILN_FAILED;
    kiln_cursor cursor = kiln_cursor_start(array);
    for (int64_t i = 0; i < count && array->first_text < 0; i++) {
        if (!kiln_cell_number(kiln_cursor_next(&cursor), '.', &values[i])) array->first_text = i;
    }
    return KILN_OK;
}

static bool in_table(const kiln_data_array *array) { return array->file && array->file->body; }

bool kiln_array_has_text(const kiln_data_array *array) {
    return in_table(array) || array->spellings;
}

kiln_cursor kiln_cursor_start(const kiln_data_array *array) {
    kiln_cursor cursor = {.array = array};
    if (in_table(array)) {
        cursor.scanner.at = array->file->body;
        cursor.scanner.delimiter = array->file->delimiter;
    } else {
        cursor.scanner.at = array->spellings ? array->spellings : array->source.values;
    }
    return cursor;
}

kiln_cell kiln_cursor_next(kiln_cursor *cursor) {
    const kiln_data_array *array = cursor->array;
    kiln_scanner *scanner = &cursor->scanner;
    kiln_cell cell = {.chars = scanner->at}, other;
    if (in_table(array)) {
        if (array->file->columns > 1) kiln_scan_past_blanks(scanner);
        for (int64_t i = 0; i < array->file->columns; i++) {
            kiln_scan_cell(scanner, i == array->column ? &cell : &other);
        }
    } else if (array->spellings) {
        cell.length = strlen(cell.chars);
        scanner->at += cell.length + 1;
    } else {
        cell.length = kiln_dtype_bytes(array->source.dtype);
        scanner->at += cell.length;
    }
    return cell;
}

static kiln_cell cell_at(const kiln_data_array *array, int64_t position) {
    kiln_cursor cursor = kiln_cursor_start(array);
    while (position-- > 0) kiln_cursor_next(&cursor);
    return kiln_cursor_next(&cursor);
}

static kiln_number_text spell_float(float value) {
    for (int digits = 6;; digits++) {
        kiln_number_text text = kiln_number_rounded(value, digits);
        double back = 0;
        kiln_number_read(text.chars, strlen(text.chars), '.', &back);
        if ((float)back == value || digits == 9) return text;
    }
}

kiln_excerpt kiln_array_excerpt(const kiln_data_array *array, int64_t position) {
    if (kiln_array_has_text(array)) return kiln_cell_excerpt(cell_at(array, position));
    const void *values = array->source.values;
    int64_t whole = 0;
    switch (array->source.dtype) {
    case KILN_F64:
        return kiln_string_excerpt(kiln_number_exact(((const double *)values)[position]).chars);
    case KILN_F32: {
        float value = ((const float *)values)[position];
        bool plain = value == floorf(value) && fabsf(value) < 1e15F;
        return kiln_string_excerpt((plain ? kiln_number_exact(value) : spell_float(value)).chars);
    }
    case KILN_I64: whole = ((const int64_t *)values)[position]; break;
    case KILN_I32: whole = ((const int32_t *)values)[position]; break;
    case KILN_U8: whole = ((const uint8_t *)values)[position]; break;
    }
    kiln_excerpt excerpt;
    snprintf(excerpt.chars, sizeof excerpt.chars, "%" PRId64, whole);
    return excerpt;
}

kiln_data_place kiln_data_locate(const kiln_data_array *array, int64_t position) {
    kiln_data_place place;
    kiln_excerpt name = kiln_string_excerpt(array->name);
    bool exists = position >= 0 && position < kiln_shape_count(array->shape);
    if (exists && in_table(array)) {
        int64_t line = kiln_line_of(array->file->bytes, cell_at(array, position).chars);
        snprintf(place.chars, sizeof place.chars, "%.256s line %" PRId64 ", column '%s'",
                 array->file->path, line, name.chars);
        return place;
    }
    int length =
        snprintf(place.chars, sizeof place.chars, "%.256s%s '%s'",
                 array->file ? array->file->path : "data", array->file ? "," : "", name.chars);
    int64_t stride = kiln_shape_count(array->shape);
    for (int axis = 0; exists && axis < array->shape.rank; axis++) {
        stride /= array->shape.sizes[axis];
        length +=
            snprintf(place.chars + length, sizeof place.chars - (size_t)length, "%c%" PRId64 "%s",
                     axis ? ',' : '[', position / stride, axis == array->shape.rank - 1 ? "]" : "");
        position %= stride;
    }
    return place;
}

kiln_status kiln_data_numbers(const kiln_data_array *array, kiln_source *values) {
    if (array->fault) return kiln_fail("%s", array->fault);
    if (array->first_text >= 0) {
        return kiln_fail("%s: '%s' %s", kiln_data_locate(array, array->first_text).chars,
                         kiln_array_excerpt(array, array->first_text).chars,
                         array->text_reason
                             ? array->text_reason
                             : "is not a number; write numbers as 1234.5 and a missing one as NA, "
                               "or read labels with kiln_codes");
    }
    *values = array->source;
    return KILN_OK;
}

/* Whole blocks are tested without a branch, which vectorises. */
#define DEFINE_FIND_NAN(function, type)                                                            \
    static int64_t function(const type *values, int64_t count) {                                   \
        enum { BLOCK = 256 };                                                                      \
        int64_t at = 0;                                                                            \
        for (; at + BLOCK <= count; at += BLOCK) {                                                 \
            int found = 0;                                                                         \
            for (int i = 0; i < BLOCK; i++) found |= isnan(values[at + i]);                        \
            if (found) break;                                                                      \
        }                                                                                          \
        while (at < count && !isnan(values[at])) at++;                                             \
        return at < count ? at : -1;                                                               \
    }
DEFINE_FIND_NAN(find_double_nan, double)
DEFINE_FIND_NAN(find_float_nan, float)

int64_t kiln_data_first_missing(const kiln_data_array *array) {
    if (array->fault || array->first_text >= 0) return -1;
    kiln_derived *derived = array->derived;
    pthread_mutex_lock(&derived->lock);
    if (!derived->searched) {
        kiln_source source = array->source;
        int64_t count = kiln_shape_count(array->shape);
        derived->first_missing = source.dtype == KILN_F64   ? find_double_nan(source.values, count)
                                 : source.dtype == KILN_F32 ? find_float_nan(source.values, count)
                                                            : -1;
        derived->searched = true;
    }
    pthread_mutex_unlock(&derived->lock);
    return derived->first_missing;
}
