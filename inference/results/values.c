/* Named arrays, and lists of warnings. */
#include "inference/results/results.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

kiln_status kiln_warn(kiln_warnings *warnings, const char *format, ...) {
    kiln_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    kiln_text_vadd(&text, format, arguments);
    va_end(arguments);
    bool known = false;
    for (int i = 0; i < warnings->count; i++)
        known |= strcmp(warnings->texts[i], kiln_text_string(&text)) == 0;
    char **texts = NULL;
    if (!known && !text.failed)
        texts = realloc(warnings->texts, (warnings->count + 2) * sizeof *texts);
    if (!texts) {
        kiln_text_free(&text);
        return known ? KILN_OK : kiln_fail_memory();
    }
    warnings->texts = texts;
    texts[warnings->count++] = text.chars;
    texts[warnings->count] = NULL;
    return KILN_OK;
}

const char *kiln_warnings_at(const kiln_warnings *warnings, int index) {
    return index >= 0 && index < warnings->count ? warnings->texts[index] : NULL;
}

void kiln_warnings_free(kiln_warnings *warnings) {
    for (int i = 0; i < warnings->count; i++) free(warnings->texts[i]);
    free(warnings->texts);
    *warnings = (kiln_warnings){0};
}

double *kiln_doubles(int64_t count) {
    double *doubles = calloc(count > 0 ? count : 1, sizeof *doubles);
    if (!doubles)
        kiln_fail_as(KILN_ERROR_MEMORY, "out of host memory for %" PRId64 " numbers", count);
    return doubles;
}

kiln_shape kiln_value_shape(const kiln_value *value) {
    kiln_shape shape = {.rank = value->rank};
    memcpy(shape.sizes, value->sizes, sizeof shape.sizes);
    return shape;
}

kiln_values *kiln_values_create(void) {
    kiln_values *values = calloc(1, sizeof *values);
    if (!values) kiln_fail_memory();
    return values;
}

double *kiln_values_add(kiln_values *values, const char *name, kiln_shape shape) {
    kiln_value *items = realloc(values->items, (values->count + 1) * sizeof *items);
    if (items) values->items = items;
    char *copy = strdup(name);
    double *elements = kiln_doubles(kiln_shape_count(shape));
    if (!items || !copy || !elements) {
        free(copy);
        free(elements);
        kiln_fail_memory();
        return NULL;
    }
    int at = values->count++;
    for (; at > 0 && strcmp(items[at - 1].name, name) > 0; at--) items[at] = items[at - 1];
    items[at] = (kiln_value){.name = copy,
                             .rank = shape.rank,
                             .element_count = kiln_shape_count(shape),
                             .elements = elements};
    memcpy(items[at].sizes, shape.sizes, shape.rank * sizeof *shape.sizes);
    return elements;
}

int kiln_values_count(const kiln_values *values) { return values ? values->count : 0; }

const kiln_value *kiln_values_at(const kiln_values *values, int index) {
    return index >= 0 && index < kiln_values_count(values) ? &values->items[index] : NULL;
}

static int has_name(const void *name, const void *value) {
    return strcmp(name, ((const kiln_value *)value)->name);
}

const kiln_value *kiln_values_find(const kiln_values *values, const char *name) {
    if (!name || kiln_values_count(values) == 0) return NULL;
    return bsearch(name, values->items, (size_t)values->count, sizeof *values->items, has_name);
}

const char *kiln_values_warning(const kiln_values *values, int index) {
    return values ? kiln_warnings_at(&values->warnings, index) : NULL;
}

void kiln_values_destroy(kiln_values *values) {
    if (!values) return;
    for (int i = 0; i < values->count; i++) {
        free((void *)values->items[i].name);
        free((void *)values->items[i].elements);
    }
    free(values->items);
    kiln_warnings_free(&values->warnings);
    free(values);
}
