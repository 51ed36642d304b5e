/* Telling a data file's format, by its first bytes or else its name, and calling its reader. */
#include "io/formats.h"

#include "base/float_environment.h"
#include "base/options.h"
#include "base/unicode.h"

#include <stdlib.h>
#include <strings.h>

/* ---- The name ---- */

static bool drop_ending(kiln_cell *name, const char *ending) {
    size_t length = strlen(ending);
    if (name->length < length ||
        strncasecmp(name->chars + name->length - length, ending, length) != 0)
        return false;
    name->length -= length;
    return true;
}

static kiln_cell unpacked_name(const char *path) {
    const char *slash = strrchr(path, '/'), *start = slash ? slash + 1 : path;
    kiln_cell name = {.chars = start, .length = strlen(start)};
    drop_ending(&name, ".gz");
    return name;
}

static bool is_named(const char *path, const char *ending) {
    kiln_cell name = unpacked_name(path);
    return drop_ending(&name, ending);
}

/* x.npy holds x, and train-images-idx3-ubyte.gz holds train-images. */
static kiln_cell array_name(const char *path, kiln_format format) {
    kiln_cell name = unpacked_name(path);
    if (!drop_ending(&name, ".npy") && !drop_ending(&name, ".npz")) drop_ending(&name, ".mtx");
    for (size_t at = 1; format == KILN_IDX && at < name.length; at++)
        if (strchr("-.", name.chars[at]) && !strncmp(name.chars + at + 1, "idx", 3))
            name.length = at;
    return name;
}

/* ---- The format ---- */

#define SIGNATURE(text) text, sizeof(text) - 1

/* A byte-order mark gives the encoding of text, and other formats are refused by name. */
static const struct signature {
    const char *bytes;
    size_t length;
    const char *encoding, *complaint;
} signatures[] = {
    {SIGNATURE("\xef\xbb\xbf"), .encoding = "UTF-8"},
    {SIGNATURE("\xff\xfe\0\0"), .encoding = "UTF-32LE"},
    {SIGNATURE("\0\0\xfe\xff"), .encoding = "UTF-32BE"},
    {SIGNATURE("\xff\xfe"), .encoding = "UTF-16LE"},
    {SIGNATURE("\xfe\xff"), .encoding = "UTF-16BE"},
    {SIGNATURE("PK\x03\x04"), NULL, "a workbook or a zip archive; save it as CSV, or unzip it"},
    {SIGNATURE("\xd0\xcf\x11\xe0"), NULL, "an Excel 97 workbook; save it as CSV"},
    {SIGNATURE("\x1f\x8b"), NULL, "gzipped twice; unpack it once with gunzip"},
    {SIGNATURE("BZh91AY"), NULL, "compressed by bzip2; unpack it, or use gzip"},
    {SIGNATURE("\3757zXZ"), NULL, "compressed by xz; unpack it, or use gzip"},
    {SIGNATURE("\x28\xb5\x2f\xfd"), NULL, "compressed by zstd; unpack it, or use gzip"},
    {SIGNATURE("PAR1\x15"), NULL, "a Parquet file; save it as CSV"},
    {SIGNATURE("ARROW1"), NULL, "a Feather file; save it as CSV"},
    {SIGNATURE("RDX3\n"), NULL, "an R workspace; save its table with write.csv"},
    {SIGNATURE("<stata_dta>"), NULL, "a Stata file; save it as CSV"},
    {SIGNATURE("$FL2@"), NULL, "an SPSS file; save it as CSV"},
    {SIGNATURE("<!DOCTYPE"), NULL, "a web page; download the raw file"},
    {SIGNATURE("\x80\x04\x95"), NULL, "a Python pickle; save it as CSV or .npy"},
    {SIGNATURE("\x80\x05\x95"), NULL, "a Python pickle; save it as CSV or .npy"},
    {SIGNATURE(""), NULL, NULL}};

static const struct signature *signature_of(const kiln_stream *stream) {
    const struct signature *s = signatures;
    while (stream->head_length < s->length || memcmp(stream->head, s->bytes, s->length) != 0) s++;
    return s;
}

static kiln_format format_of(const kiln_stream *stream) {
    if (kiln_stream_starts_with(stream, "\x93NUMPY") || is_named(stream->path, ".npy"))
        return KILN_NPY;
    if (kiln_stream_starts_with(stream, "\x89HDF") || is_named(stream->path, ".h5ad"))
        return KILN_H5AD;
    if (kiln_stream_starts_with(stream, "%%MatrixMarket") || is_named(stream->path, ".mtx"))
        return KILN_MARKET;
    if (is_named(stream->path, ".npz")) return KILN_NPZ;
    if (is_named(stream->path, ".safetensors")) return KILN_SAFETENSORS;
    if (kiln_idx_has_magic(stream->head, stream->head_length)) return KILN_IDX;
    return kiln_safetensors_has_magic((const char *)stream->head, stream->head_length)
               ? KILN_SAFETENSORS
               : KILN_TEXT;
}

static bool is_json(const char *path, const char *text) {
    text += strspn(text, " \t\r\n");
    if (is_named(path, ".json") || strncmp(text, "[{", 2) == 0) return true;
    return *text == '{' && strchr("\"}'", text[1 + strspn(text + 1, " \t\r\n")]);
}

/* `matrix` is the name of a Matrix Market file's array, and NULL for any other text. */
static kiln_status read_text(kiln_data *data, kiln_data_file *file, kiln_stream *stream,
                             const char *encoding, const kiln_cell *matrix) {
    kiln_text_buffer window;
    kiln_status status = kiln_text_buffer_open(&window, stream, encoding);
    if (status == KILN_OK)
        status = matrix ? kiln_market_read(data, file, &window, *matrix)
                 : is_json(file->path, window.chars) ? kiln_json_read(data, file, &window)
                                                     : kiln_csv_read(data, file, &window);
    kiln_text_buffer_close(&window);
    return status;
}

static kiln_status read_stream(kiln_data *data, kiln_data_file *file, kiln_stream *stream,
                               const char *name, const char *encoding) {
    const struct signature *signature = signature_of(stream);
    kiln_format format = format_of(stream);
    if (signature->complaint && format != KILN_NPZ)
        return kiln_fail("%s is %s", stream->path, signature->complaint);
    if (signature->encoding) encoding = signature->encoding;
    if (name && (format == KILN_TEXT || format == KILN_SAFETENSORS) && !(file->name = strdup(name)))
        return kiln_fail_memory();
    kiln_cell cell =
        name ? (kiln_cell){.chars = name, .length = strlen(name)} : array_name(file->path, format);
    switch (format) {
    case KILN_TEXT: return read_text(data, file, stream, encoding, NULL);
    case KILN_MARKET: return read_text(data, file, stream, encoding, &cell);
    case KILN_NPZ: return kiln_npz_read(data, file, stream, cell, name);
    case KILN_H5AD: return kiln_h5ad_read(data, file, stream, name);
    default: return kiln_binary_read(data, file, stream, format, cell);
    }
}

/* ---- The calls ---- */

static kiln_status read_date_order(const char *word, kiln_date_order *order) {
    static const char *const words[] = {[KILN_DMY] = "dmy", [KILN_MDY] = "mdy", [KILN_YMD] = "ymd"};
    for (*order = KILN_YMD; *order != KILN_ANY_FIRST; --*order)
        if (word && strcmp(word, words[*order]) == 0) return KILN_OK;
    return word ? kiln_fail(".dates needs one of dmy, mdy and ymd, not '%s'", word) : KILN_OK;
}

kiln_data_file *kiln_file_create(const kiln_data *data, const char *path, const char *name) {
    if (name && !*name) return kiln_fail("a data array needs a name"), NULL;
    for (const kiln_data_file *other = data->files; name && other; other = other->next)
        if (other->name && strcmp(other->name, name) == 0)
            return kiln_fail("both %s and %s are named '%s'; give each its own name", other->path,
                             path, name),
                   NULL;
    kiln_data_file *file = calloc(1, sizeof *file);
    if (file && (file->path = strdup(path))) return file;
    return free(file), kiln_fail_memory(), NULL;
}

kiln_status kiln_data_add_file(kiln_data *data, kiln_data_file *file, int64_t count,
                               kiln_status status) {
    if (status != KILN_OK) {
        kiln_data_take_back(data, count);
        kiln_file_destroy(file);
        return KILN_FAILED;
    }
    file->next = data->files;
    data->files = file;
    return KILN_OK;
}

static kiln_status read_file(kiln_data *data, const char *path, kiln_data_read_into_options given) {
    if (!data || !path) return kiln_fail("the data %s is NULL", data ? "file's path" : "set");
    kiln_date_order order = KILN_ANY_FIRST;
    if (read_date_order(given.dates, &order) != KILN_OK) return KILN_FAILED;
    bool piped = strcmp(path, "-") == 0;
    kiln_data_file *file = kiln_file_create(data, piped ? KILN_STANDARD_INPUT : path, given.name);
    if (!file) return KILN_FAILED;
    file->date_order = order;
    int64_t count = data->count;
    kiln_stream stream;
    kiln_status status = kiln_stream_open(&stream, piped ? NULL : file->path);
    if (status == KILN_OK) status = read_stream(data, file, &stream, given.name, given.encoding);
    kiln_stream_close(&stream);
    return kiln_data_add_file(data, file, count, status);
}

kiln_data *kiln_data_from_json(const char *text) {
    size_t length = strlen(text);
    if (!kiln_utf8_is_valid(text, length)) return kiln_fail("the JSON text is not UTF-8"), NULL;
    kiln_data *data = kiln_data_create();
    kiln_text_buffer whole = {
        .chars = calloc(length + KILN_WINDOW_PADDING, 1), .length = length, .ended = true};
    if (!whole.chars) kiln_fail_memory();
    kiln_data_file *file =
        data && whole.chars ? kiln_file_create(data, "the JSON text", NULL) : NULL;
    if (file) {
        memcpy(whole.chars, text, length + 1);
        kiln_data_add_file(data, file, 0, kiln_json_read(data, file, &whole));
    }
    kiln_text_buffer_close(&whole);
    return kiln_failed() ? (kiln_data_destroy(data), NULL) : data;
}

kiln_status kiln_data_read_into_with(kiln_data *data, const char *path,
                                     const kiln_data_read_into_options *options) {
    KILN_DEFAULT_FENV;
    kiln_error_clear();
    kiln_data_read_into_options given = {0};
    if (options && kiln_options_copy(&given, sizeof given, options) != KILN_OK) return KILN_FAILED;
    return read_file(data, path, given);
}

kiln_status(kiln_data_read_into)(kiln_data *data, const char *path) {
    return kiln_data_read_into_with(data, path, NULL);
}

kiln_status kiln_data_read_as(kiln_data *data, const char *name, const char *path) {
    return kiln_data_read_into(data, path, .name = name ? name : "");
}

kiln_data *kiln_data_read(const char *path) {
    kiln_data *data = kiln_data_create();
    if (!data || kiln_data_read_into(data, path) == KILN_OK) return data;
    kiln_data_destroy(data);
    return NULL;
}
