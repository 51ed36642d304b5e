/* Adding the arrays of a .npy or .safetensors file to a data set, without reading their values. */
#include "io/array.h"
#include "io/safetensors.h"

#include <string.h>

static bool ends_with(const char *path, const char *ending) {
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, ending) == 0;
}

bool kiln_binary_is_named(const char *path) {
    return ends_with(path, ".npy") || ends_with(path, ".safetensors");
}

static kiln_status add(kiln_data *data, const kiln_data_file *file, kiln_cell name,
                       const kiln_stored *stored) {
    kiln_data_array *array = kiln_data_append(data, name, file);
    if (!array) return KILN_FAILED;
    array->shape = stored->shape;
    if (!stored->dtype) {
        kiln_text fault = {0};
        kiln_text_add(&fault, "%s has the type %s; save it as F64, F32, I64, I32, U8 or BOOL",
                      kiln_data_locate(array, -1).chars, kiln_string_excerpt(stored->type).chars);
        array->fault = fault.chars;
        return fault.failed ? KILN_FAILED : KILN_OK;
    }
    array->source = (kiln_source){.values = stored->values, .dtype = stored->dtype};
    size_t width = kiln_dtype_bytes(stored->dtype);
    if ((uintptr_t)stored->values % width == 0) return KILN_OK;
    /* The formats allow values that are not aligned, though their usual writers make none. */
    int64_t count = kiln_shape_count(array->shape);
    if (!kiln_array_allocate(array, stored->dtype, count)) return KILN_FAILED;
    memcpy(array->owned, stored->values, (size_t)count * width);
    return KILN_OK;
}

static kiln_status add_npy(kiln_data *data, const kiln_data_file *file) {
    kiln_stored stored;
    if (kiln_npy_parse(file->path, file->mapping, &stored) != KILN_OK) return KILN_FAILED;
    const char *slash = strrchr(file->path, '/'), *name = slash ? slash + 1 : file->path;
    kiln_cell stem = {.chars = name, .length = strlen(name) - strlen(".npy")};
    return add(data, file, stem, &stored);
}

kiln_status kiln_binary_read(kiln_data *data, kiln_data_file *file) {
    if (kiln_mapping_open(file->path, &file->mapping) != KILN_OK) return KILN_FAILED;
    if (ends_with(file->path, ".npy")) return add_npy(data, file);
    kiln_safetensors parsed = {0};
    kiln_status status = kiln_safetensors_parse(file->path, file->mapping, &parsed);
    for (int i = 0; i < parsed.count && status == KILN_OK; i++) {
        const kiln_stored *stored = &parsed.arrays[i];
        kiln_cell name = {.chars = stored->name, .length = strlen(stored->name)};
        status = add(data, file, name, stored);
    }
    kiln_safetensors_free(&parsed);
    return status;
}
