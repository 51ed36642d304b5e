/* Named arrays. */
#include "inference/results/results.h"

#include <stdlib.h>
#include <string.h>

kiln_shape kiln_value_shape(const kiln_value *value) {
    return kiln_shape_of_sizes(value->rank, value->sizes);
}

kiln_values *kiln_values_create(void) { return kiln_calloc(1, sizeof(kiln_values)); }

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
