/* Reading Arrow's format strings, and spelling its elements. */
#include "io/arrow/cells.h"

#include "io/data/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { VIEW_BYTES = 16, LONGEST_INLINE = 12, MOST_DECIMALS = 38 };

/* ---- Types ---- */

#define ELEMENT(kind, bytes) .element = {kind, bytes, false, false}
#define NUMBER(kind, bytes)                                                                        \
    { KILN_ARROW_NUMBER, ELEMENT(kind, bytes) }
#define DATE(bytes, digits, ticks)                                                                 \
    { KILN_ARROW_DATE, ELEMENT('i', bytes), .decimals = (digits), .ticks_a_day = INT64_C(ticks) }

/* A format that ends in a colon goes on with parameters. */
static const struct {
    const char *format;
    kiln_arrow_type type;
} types[] = {
    {"n", {.kind = KILN_ARROW_NULL}},
    {"b", {.kind = KILN_ARROW_BOOL}},
    {"c", NUMBER('i', 1)},
    {"s", NUMBER('i', 2)},
    {"i", NUMBER('i', 4)},
    {"l", NUMBER('i', 8)},
    {"C", NUMBER('u', 1)},
    {"S", NUMBER('u', 2)},
    {"I", NUMBER('u', 4)},
    {"L", NUMBER('u', 8)},
    {"e", NUMBER('f', 2)},
    {"f", NUMBER('f', 4)},
    {"g", NUMBER('f', 8)},
    {"d:", {KILN_ARROW_DECIMAL, ELEMENT('i', 16)}},
    {"u", {KILN_ARROW_TEXT, ELEMENT('i', 4)}},
    {"U", {KILN_ARROW_TEXT, ELEMENT('i', 8)}},
    {"vu", {KILN_ARROW_TEXT_VIEW, ELEMENT('S', VIEW_BYTES)}},
    {"tdD", DATE(4, 0, 1)},
    {"tdm", DATE(8, 3, 86400000)},
    {"tss:", DATE(8, 0, 86400)},
    {"tsm:", DATE(8, 3, 86400000)},
    {"tsu:", DATE(8, 6, 86400000000)},
    {"tsn:", DATE(8, 9, 86400000000000)},
};

/* PRECISION,SCALE and perhaps ,BITS. */
static kiln_arrow_type with_scale(kiln_arrow_type type, const char *parameters) {
    char *end = strchr(parameters, ',');
    long scale = end ? strtol(end + 1, &end, 10) : -1;
    long bits = end && *end == ',' ? strtol(end + 1, NULL, 10) : 128;
    if (scale < 0 || scale > MOST_DECIMALS || (bits != 32 && bits != 64 && bits != 128))
        return (kiln_arrow_type){.zone = ""};
    type.decimals = (int)scale;
    type.element.bytes = (int)bits / 8;
    return type;
}

kiln_arrow_type kiln_arrow_type_of(const char *format) {
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        size_t length = strlen(types[i].format);
        if (strncmp(format, types[i].format, length + (types[i].format[length - 1] != ':')) != 0)
            continue;
        kiln_arrow_type type = types[i].type;
        type.zone = type.kind == KILN_ARROW_DATE ? format + length : "";
        return type.kind == KILN_ARROW_DECIMAL ? with_scale(type, format + length) : type;
    }
    return (kiln_arrow_type){.zone = ""};
}

bool kiln_arrow_has_buffers(const kiln_arrow_type *type, const struct ArrowArray *array) {
    if (array->length < 0 || array->offset < 0) return false;
    if (type->kind == KILN_ARROW_NULL || array->length == 0) return true;
    return array->n_buffers >= (type->kind >= KILN_ARROW_TEXT ? 3 : 2) && array->buffers[1];
}

/* ---- Elements ---- */

static bool bit_at(const void *bits, int64_t at) {
    return ((const uint8_t *)bits)[at / 8] >> at % 8 & 1;
}

bool kiln_arrow_is_null(const struct ArrowArray *array, int64_t row) {
    return array->null_count != 0 && array->n_buffers > 0 && array->buffers[0] &&
           !bit_at(array->buffers[0], array->offset + row);
}

const char *kiln_arrow_bytes(kiln_element element, const struct ArrowArray *array, int64_t row) {
    return (const char *)array->buffers[1] + (array->offset + row) * element.bytes;
}

static __int128 wide_integer(kiln_element element, const struct ArrowArray *array, int64_t row) {
    const char *bytes = kiln_arrow_bytes(element, array, row);
    __int128 value = element.kind == 'i' && bytes[element.bytes - 1] & 0x80 ? -1 : 0;
    memcpy(&value, bytes, (size_t)element.bytes);
    return value;
}

int64_t kiln_arrow_integer(kiln_element element, const struct ArrowArray *array, int64_t row) {
    return (int64_t)wide_integer(element, array, row);
}

static kiln_cell cell_of(const char *chars, size_t length) {
    return (kiln_cell){chars, length, .quoted = true}; /* so "NA" is a label: Arrow has nulls */
}

static kiln_cell spell_decimal(__int128 value, int decimals, kiln_excerpt *room) {
    char *end = room->chars + sizeof room->chars, *at = end;
    unsigned __int128 digits = value < 0 ? -(unsigned __int128)value : (unsigned __int128)value;
    for (int place = 0; digits || place <= decimals; place++, digits /= 10) {
        if (place && place == decimals) *--at = '.';
        *--at = (char)('0' + (int)(digits % 10));
    }
    if (value < 0) *--at = '-';
    return cell_of(at, (size_t)(end - at));
}

static kiln_cell spell_real(kiln_element element, const char *bytes, kiln_excerpt *room) {
    double holder = 0;
    kiln_stored_convert(&(kiln_stored){.values = bytes, .element = element}, &holder);
    *room = kiln_value_excerpt(kiln_element_holder(element), &holder);
    return cell_of(room->chars, strlen(room->chars));
}

static kiln_cell spell_date(const kiln_arrow_type *type, int64_t ticks, kiln_excerpt *room) {
    int64_t day = type->ticks_a_day, second = day < KILN_DAY_SECONDS ? 1 : day / KILN_DAY_SECONDS;
    int64_t rest = ticks % second + (ticks % second < 0 ? second : 0);
    time_t seconds = day == 1 ? ticks * KILN_DAY_SECONDS : ticks / second - (ticks % second < 0);
    struct tm date;
    if (!gmtime_r(&seconds, &date)) return (kiln_cell){0};
    char *text = room->chars;
    size_t length = type->has_clock ? strftime(text, sizeof room->chars, "%F %T", &date)
                                    : strftime(text, sizeof room->chars, "%F", &date);
    if (rest)
        length += (size_t)snprintf(text + length, sizeof room->chars - length, ".%0*" PRId64,
                                   type->decimals, rest);
    if (*type->zone) text[length++] = 'Z';
    return cell_of(text, length);
}

static kiln_cell text_at(kiln_element offsets, const struct ArrowArray *array, int64_t row) {
    int64_t start = kiln_arrow_integer(offsets, array, row);
    int64_t end = kiln_arrow_integer(offsets, array, row + 1);
    if (start == end) return cell_of("", 0);
    if (start < 0 || end < start || !array->buffers[2]) return (kiln_cell){0};
    return cell_of((const char *)array->buffers[2] + start, (size_t)(end - start));
}

/* Short text lies in the view itself. The last buffer has the sizes of those that hold the rest. */
static kiln_cell view_at(const char *bytes, const struct ArrowArray *array) {
    struct {
        int32_t length, prefix, buffer, start;
    } view;
    memcpy(&view, bytes, VIEW_BYTES);
    if (view.length >= 0 && view.length <= LONGEST_INLINE)
        return cell_of(bytes + sizeof view.length, (size_t)view.length);
    const int64_t *sizes = array->buffers[array->n_buffers - 1];
    if (view.length < 0 || view.buffer < 0 || view.buffer >= array->n_buffers - 3 ||
        view.start < 0 || (int64_t)view.start + view.length > sizes[view.buffer])
        return (kiln_cell){0};
    return cell_of((const char *)array->buffers[2 + view.buffer] + view.start, (size_t)view.length);
}

kiln_cell kiln_arrow_cell(const kiln_arrow_type *type, const struct ArrowArray *array, int64_t row,
                          kiln_excerpt *room) {
    kiln_element element = type->element;
    switch (type->kind) {
    case KILN_ARROW_BOOL:
        return cell_of(bit_at(array->buffers[1], array->offset + row) ? "1" : "0", 1);
    case KILN_ARROW_NUMBER:
    case KILN_ARROW_DECIMAL:
        return element.kind == 'f'
                   ? spell_real(element, kiln_arrow_bytes(element, array, row), room)
                   : spell_decimal(wide_integer(element, array, row), type->decimals, room);
    case KILN_ARROW_DATE: return spell_date(type, kiln_arrow_integer(element, array, row), room);
    case KILN_ARROW_TEXT: return text_at(element, array, row);
    case KILN_ARROW_TEXT_VIEW: return view_at(kiln_arrow_bytes(element, array, row), array);
    default: return cell_of("", 0);
    }
}
