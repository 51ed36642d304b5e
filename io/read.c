/* Telling a data file's format, by its first bytes or else its name, and calling its reader. */
#include "io/array.h"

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
    drop_ending(&name, ".npy");
    for (size_t at = 1; format == KILN_IDX && at < name.length; at++)
        if (strchr("-.", name.chars[at]) && !strncmp(name.chars + at + 1, "idx", 3))
            name.length = at;
    return name;
}

/* ---- The format ---- */

/* The length of the header leaves the upper half of its 8 bytes zero. */
static bool starts_as_safetensors(const kiln_stream *stream) {
    return stream->head_length > 8 && memcmp(stream->head + 4, "\0\0\0\0{", 5) == 0;
}

static kiln_format format_of(const kiln_stream *stream) {
    if (kiln_stream_starts_with(stream, "\x93NUMPY") || is_named(stream->path, ".npy"))
        return KILN_NPY;
    if (is_named(stream->path, ".safetensors")) return KILN_SAFETENSORS;
    if (kiln_idx_has_magic(stream->head, stream->head_length)) return KILN_IDX;
    return starts_as_safetensors(stream) ? KILN_SAFETENSORS : KILN_TEXT;
}

static kiln_status refuse_other_formats(const kiln_stream *stream) {
    static const struct {
        const char *magic, *complaint;
    } others[] = {{"PK\x03\x04", "a workbook or a zip archive; save it as CSV, or unzip it"},
                  {"\xd0\xcf\x11\xe0", "an Excel 97 workbook; save it as CSV"},
                  {"\x1f\x8b", "gzipped twice; unpack it once with gunzip"},
                  {"BZh91AY", "compressed by bzip2; unpack it, or use gzip"},
                  {"\xfd"
                   "7zXZ",
                   "compressed by xz; unpack it, or use gzip"},
                  {"\x28\xb5\x2f\xfd", "compressed by zstd; unpack it, or use gzip"},
                  {"PAR1\x15", "a Parquet file; save it as CSV"},
                  {"ARROW1", "a Feather file; save it as CSV"},
                  {"\x89HDF", "an HDF5 file; save its arrays as .npy or .safetensors"},
                  {"RDX3\n", "an R workspace; save its table with write.csv"},
                  {"<stata_dta>", "a Stata file; save it as CSV"},
                  {"$FL2@", "an SPSS file; save it as CSV"},
                  {"<!DOCTYPE", "a web page; download the raw file"},
                  {"\x80\x04\x95", "a Python pickle; save it as CSV or .npy"},
                  {"\x80\x05\x95", "a Python pickle; save it as CSV or .npy"}};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (kiln_stream_starts_with(stream, others[i].magic))
            return kiln_fail("%s is %s", stream->path, others[i].complaint);
    return KILN_OK;
}

static bool is_json(const char *path, const char *text) {
    text += strspn(text, " \t\r\n");
    if (is_named(path, ".json") || strncmp(text, "[{", 2) == 0) return true;
    return *text == '{' && strchr("\"}'", text[1 + strspn(text + 1, " \t\r\n")]);
}

static kiln_status read_text(kiln_data *data, kiln_data_file *file, kiln_stream *stream) {
    kiln_window window = {.stream = stream};
    kiln_status status = kiln_window_advance(&window, 0);
    if (status == KILN_OK)
        status = is_json(file->path, window.chars) ? kiln_json_read(data, file, &window)
                                                   : kiln_csv_read(data, file, &window);
    free(window.chars);
    return status;
}

static kiln_status read_stream(kiln_data *data, kiln_data_file *file, kiln_stream *stream,
                               const char *name) {
    if (refuse_other_formats(stream) != KILN_OK) return KILN_FAILED;
    kiln_format format = format_of(stream);
    if (name && format != KILN_NPY && format != KILN_IDX)
        return kiln_fail("%s cannot be read as '%s': only a .npy or IDX file takes a name, since "
                         "the others name their own arrays",
                         file->path, name);
    if (format == KILN_TEXT) return read_text(data, file, stream);
    kiln_cell cell =
        name ? (kiln_cell){.chars = name, .length = strlen(name)} : array_name(file->path, format);
    return kiln_binary_read(data, file, stream, format, cell);
}

/* ---- The calls ---- */

static kiln_status read_file(kiln_data *data, const char *name, const char *path) {
    if (!data || !path) return kiln_fail("the data %s is NULL", data ? "file's path" : "set");
    kiln_data_file *file = calloc(1, sizeof *file);
    if (!file || !(file->path = strdup(path))) {
        free(file);
        return kiln_fail_memory();
    }
    int64_t count = data->count;
    kiln_stream stream;
    kiln_status status = kiln_stream_open(&stream, file->path);
    if (status == KILN_OK) status = read_stream(data, file, &stream, name);
    kiln_stream_close(&stream);
    if (status != KILN_OK) {
        kiln_data_take_back(data, count);
        kiln_file_destroy(file);
        return KILN_FAILED;
    }
    file->next = data->files;
    data->files = file;
    return KILN_OK;
}

kiln_status kiln_data_read_into(kiln_data *data, const char *path) {
    kiln_error_clear();
    return read_file(data, NULL, path);
}

kiln_status kiln_data_read_as(kiln_data *data, const char *name, const char *path) {
    kiln_error_clear();
    return name && *name ? read_file(data, name, path) : kiln_fail("a data array needs a name");
}

kiln_data *kiln_data_read(const char *path) {
    kiln_data *data = kiln_data_create();
    if (!data || kiln_data_read_into(data, path) == KILN_OK) return data;
    kiln_data_destroy(data);
    return NULL;
}
