/* Opening a sealed file, and finding what it holds. */
#include "inference/results/sealed_file.h"

#include "inference/results/folder/manifest.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

kiln_status kiln_sealed_whole(const kiln_sealed_file *saved, const char *key, uint64_t most,
                              uint64_t *value) {
    const char *text = kiln_metadata_get(saved->file.metadata, key);
    bool digits = text && *text && !text[strspn(text, "0123456789")];
    errno = 0;
    *value = digits ? strtoull(text, NULL, 10) : 0;
    if (digits && errno == 0 && *value <= most) return KILN_OK;
    return kiln_fail("%s is damaged: it has no valid %s", saved->path, key);
}

kiln_status kiln_sealed_open(kiln_sealed_file *saved, const char *format) {
    const char *path = saved->path;
    if (!path) return kiln_fail("kiln_svi_load needs a path, not NULL");
    if (kiln_mapping_open(path, &saved->mapping) != KILN_OK ||
        kiln_safetensors_parse(path, saved->mapping, &saved->file) != KILN_OK)
        return KILN_FAILED;
    const char *found = kiln_metadata_get(saved->file.metadata, "format");
    if (!found || strcmp(found, format) != 0)
        return kiln_fail("%s is not the %s of a Kiln fit", path,
                         strcmp(format, KILN_CHECKPOINT_FORMAT) == 0 ? "checkpoint"
                                                                     : "training record");
    uint64_t version = 0;
    if (kiln_sealed_whole(saved, "format_version", INT32_MAX, &version) != KILN_OK)
        return KILN_FAILED;
    if (version > strtoull(KILN_FORMAT_VERSION, NULL, 10))
        return kiln_fail("%s has format version %" PRIu64 ", but Kiln %s reads up to version %s; "
                         "use a newer Kiln",
                         path, version, KILN_VERSION, KILN_FORMAT_VERSION);
    if (!kiln_safetensors_is_intact(saved->mapping, &saved->checksum))
        return kiln_fail("%s is damaged: its contents do not match its checksum", path);
    return KILN_OK;
}

void kiln_sealed_close(kiln_sealed_file *saved) {
    kiln_safetensors_free(&saved->file);
    kiln_mapping_close(&saved->mapping);
}

const char *kiln_sealed_text(const kiln_sealed_file *saved, const char *kind, const char *name) {
    KILN_SCOPED_TEXT key = {0};
    kiln_text_add(&key, "%s%s", kind, name);
    return kiln_metadata_get(saved->file.metadata, kiln_text_string(&key));
}

const kiln_stored *kiln_sealed_find(const kiln_sealed_file *saved, const char *kind,
                                    const char *name) {
    KILN_SCOPED_TEXT whole = {0};
    kiln_text_add(&whole, "%s%s", kind, name);
    return kiln_safetensors_find(&saved->file, kiln_text_string(&whole));
}

bool kiln_stored_has_reals(const kiln_stored *array, kiln_shape shape) {
    return array && (array->dtype == KILN_F64 || array->dtype == KILN_F32) &&
           kiln_shape_equal(array->shape, shape);
}

double kiln_stored_real(const kiln_stored *array, int64_t position) {
    const char *at = (const char *)array->values + position * kiln_dtype_bytes(array->dtype);
    double wide = 0;
    float narrow = 0;
    if (array->dtype == KILN_F64) return memcpy(&wide, at, sizeof wide), wide;
    return memcpy(&narrow, at, sizeof narrow), narrow;
}

double *kiln_stored_reals(const kiln_stored *array) {
    int64_t count = kiln_shape_count(array->shape);
    double *reals = kiln_doubles(count);
    for (int64_t i = 0; reals && i < count; i++) reals[i] = kiln_stored_real(array, i);
    return reals;
}

int kiln_checkpoint_precision(const char *path) {
    kiln_path inside = kiln_path_in(path, KILN_CHECKPOINT_FILE);
    KILN_SCOPED_BY(kiln_sealed_close)
    kiln_sealed_file saved = {.path = access(inside.chars, F_OK) == 0 ? inside.chars : path};
    uint64_t precision = 0;
    if (kiln_sealed_open(&saved, KILN_CHECKPOINT_FORMAT) == KILN_OK)
        kiln_sealed_whole(&saved, "precision", 64, &precision);
    kiln_error_clear();
    return precision == 32 || precision == 64 ? (int)precision : 0;
}
