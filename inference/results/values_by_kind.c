/* Arrays that are named KIND/NAME, as those of checkpoints and training records are. */
#include "inference/results/results.h"

#include <string.h>

static kiln_text name_in(const char *kind, const char *name) {
    kiln_text whole = {0};
    kiln_text_add(&whole, "%s%s%s", kind ? kind : "", kind ? "/" : "", name);
    return whole;
}

double *kiln_values_add_in(kiln_values *values, const char *kind, const char *name,
                           kiln_shape shape) {
    KILN_SCOPED_TEXT whole = name_in(kind, name);
    return whole.failed ? NULL : kiln_values_add(values, whole.chars, shape);
}

void kiln_values_put(kiln_values *values, const char *kind, const char *name, kiln_shape shape,
                     const void *doubles) {
    double *copy = kiln_values_add_in(values, kind, name, shape);
    if (copy && doubles) memcpy(copy, doubles, (size_t)kiln_shape_count(shape) * sizeof *copy);
}

const kiln_value *kiln_values_find_in(const kiln_values *values, const char *kind,
                                      const char *name) {
    KILN_SCOPED_TEXT whole = name_in(kind, name);
    return kiln_values_find(values, kiln_text_string(&whole));
}

const char *kiln_value_name_in(const kiln_value *array, const char *kind) {
    size_t length = strlen(kind);
    bool of_kind = strncmp(array->name, kind, length) == 0 && array->name[length] == '/';
    return of_kind ? array->name + length + 1 : NULL;
}
