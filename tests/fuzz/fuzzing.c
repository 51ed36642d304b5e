/* Files for the fuzz targets, and the checks on what is read from them. */
#include "tests/fuzz/fuzzing.h"

#include "base/unicode.h"
#include "io/binary/crc32.h"
#include "io/binary/mapping.h"

#include <dirent.h>
#include <kiln/kiln.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- The file ---- */

static void remove_folder(void) {
    DIR *listing = opendir(fuzz_folder());
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing) closedir(listing);
    rmdir(fuzz_folder());
}

const char *fuzz_folder(void) {
    static char folder[] = "/tmp/kiln-fuzz-XXXXXX";
    static bool made;
    if (!made) FUZZ_REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
    made = true;
    return folder;
}

/* The name is a link to a file in memory, since a disk would set the pace. */
const char *fuzz_write(const char *name, const void *bytes, size_t count) {
    static char link_path[PATH_MAX];
    static int descriptor = -1;
    if (descriptor < 0) {
        char target[64];
        descriptor = memfd_create(name, MFD_CLOEXEC);
        FUZZ_REQUIRE(descriptor >= 0);
        snprintf(target, sizeof target, "/proc/self/fd/%d", descriptor);
        snprintf(link_path, sizeof link_path, "%s/%s", fuzz_folder(), name);
        FUZZ_REQUIRE(symlink(target, link_path) == 0);
    }
    FUZZ_REQUIRE(ftruncate(descriptor, (off_t)count) == 0);
    FUZZ_REQUIRE(pwrite(descriptor, bytes, count, 0) == (ssize_t)count);
    return link_path;
}

const char *fuzz_write_safetensors(const char *name, const uint8_t *bytes, size_t count,
                                   bool sealed) {
    uint64_t length = strnlen((const char *)bytes, count);
    if (length == count || bytes[0] != '{') return fuzz_write(name, bytes, count);
    size_t size = sizeof length + count - 1;
    char *file = malloc(size);
    FUZZ_REQUIRE(file);
    char *body = mempcpy(mempcpy(file, &length, sizeof length), bytes, length);
    memcpy(body, bytes + length + 1, count - length - 1);
    uint32_t checksum = kiln_crc32(0, file, size - sizeof checksum);
    if (sealed) memcpy(file + size - sizeof checksum, &checksum, sizeof checksum);
    const char *path = fuzz_write(name, file, size);
    free(file);
    return path;
}

void fuzz_keep_seed(const char *written, const char *seed) {
    char path[PATH_MAX];
    kiln_mapping file = {0};
    snprintf(path, sizeof path, "%s/%s", fuzz_folder(), written);
    FUZZ_REQUIRE(kiln_mapping_open(path, &file) == KILN_OK && remove(path) == 0);
    const char *corpus = getenv("KILN_FUZZ_CORPUS");
    if (corpus) {
        uint64_t length = 0;
        memcpy(&length, file.bytes, sizeof length);
        snprintf(path, sizeof path, "%s/%s", corpus, seed);
        FILE *kept = fopen(path, "wb");
        FUZZ_REQUIRE(kept);
        fwrite(file.bytes + sizeof length, 1, length, kept);
        fputc('\0', kept);
        fwrite(file.bytes + sizeof length + length, 1, file.size - sizeof length - length, kept);
        FUZZ_REQUIRE(fclose(kept) == 0);
    }
    kiln_mapping_close(&file);
}

/* ---- Data ---- */

static bool succeeded(kiln_status status) {
    FUZZ_REQUIRE(status == KILN_OK ? !kiln_failed() : strstr(kiln_error(), "input") != NULL);
    kiln_error_clear();
    return status == KILN_OK;
}

static void check_codes(const kiln_data_array *array, int64_t count) {
    kiln_coding coding;
    if (!succeeded(kiln_data_codes(array, &coding))) return;
    const int32_t *codes = coding.codes.values;
    for (int64_t i = 0; i < count; i++) FUZZ_REQUIRE(codes[i] >= 0 && codes[i] < coding.levels);
    for (int64_t i = 0; i < coding.levels; i++)
        FUZZ_REQUIRE(kiln_utf8_is_valid(coding.labels[i], strlen(coding.labels[i])));
}

static void check_sparse(const kiln_sparse *sparse, int64_t count) {
    FUZZ_REQUIRE(sparse->rows * sparse->columns == count && sparse->starts[0] == 0);
    for (int64_t row = 0; row < sparse->rows; row++) {
        FUZZ_REQUIRE(sparse->starts[row] <= sparse->starts[row + 1]);
        for (int64_t at = sparse->starts[row], last = -1; at < sparse->starts[row + 1]; at++) {
            FUZZ_REQUIRE(sparse->indices[at] > last && sparse->indices[at] < sparse->columns);
            last = sparse->indices[at];
            kiln_source_at(sparse->entries, at);
        }
    }
}

static void check_array(const kiln_data *data, const kiln_data_array *array) {
    int64_t count = kiln_shape_count(kiln_data_shape(array)), size = 0;
    succeeded(kiln_data_find(data, kiln_data_name(array)) ? KILN_OK : KILN_FAILED);
    kiln_source source;
    if (succeeded(kiln_data_numbers(array, &source))) {
        if (kiln_sparse_of(source)) check_sparse(kiln_sparse_of(source), count);
        kiln_crc32(0, source.values, (size_t)count * kiln_dtype_bytes(source.dtype));
        FUZZ_REQUIRE(kiln_data_first_missing(array) < count);
    }
    succeeded(kiln_data_indices(array, 1, &size, &source));
    check_codes(array, count);
    FUZZ_REQUIRE(strstr(kiln_data_locate(array, count - 1).chars, "input"));
}

/* Parts of dates, groups, and the rows that are left without the blanks. */
static void check_computed(kiln_data *data) {
    static const char *const forms[][2] = {
        {"hour(", ")"}, {"weekday(", ")"}, {"date(", ")"}, {"t:", ""}};
    int64_t rows = 0; /* an array with no elements may claim any number */
    bool modest = kiln_data_rows(data, &rows) == KILN_OK && rows < 1 << 20;
    kiln_error_clear();
    if (!modest || kiln_data_count(data) == 0) return;
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        char name[256];
        snprintf(name, sizeof name, "%s%.200s%s", forms[i][0],
                 kiln_data_name(kiln_data_at(data, 0)), forms[i][1]);
        const kiln_data_array *array = kiln_data_find(data, name);
        kiln_error_clear();
        if (array) check_codes(array, kiln_shape_count(kiln_data_shape(array)));
    }
    kiln_text names = {0};
    int64_t dropped = kiln_data_drop_blanks(data, &names);
    kiln_text_free(&names);
    kiln_error_clear();
    if (dropped > 0) check_array(data, kiln_data_at(data, 0));
}

void fuzz_read_data(const char *path) {
    enum { CHECKED_ARRAYS = 16 };
    kiln_data *data = kiln_data_read(path);
    if (!succeeded(data ? KILN_OK : KILN_FAILED)) return;
    for (int64_t i = 0; i < kiln_data_count(data) && i < CHECKED_ARRAYS; i++)
        check_array(data, kiln_data_at(data, i));
    check_computed(data);
    kiln_data_find(data, "Näme");
    kiln_data_destroy(data);
}

/* ---- A model ---- */

void fuzz_model(void *context) {
    (void)context;
    kiln_tensor x = kiln_standardize("x", kiln_input("x")), level = {0};
    kiln_tensor scale = kiln_sample("scale", kiln_half_normal(1));
    KILN_PLATE("g", kiln_levels("g")) {
        level = kiln_sample("level", kiln_normal(0, 1));
    }
    KILN_PLATE("rows", kiln_rows(), .batch = 2) {
        kiln_tensor z = kiln_sample("z", kiln_normal(0, scale));
        kiln_tensor mean = kiln_take(level, kiln_subsample(kiln_codes("g"), 0), 0);
        kiln_observe("y", kiln_normal(kiln_add(mean, z), 1), kiln_subsample(x, 0));
    }
}

const kiln_data *fuzz_model_data(void) {
    static kiln_data *data;
    if (data) return data;
    const double x[] = {0.5, -1, 2};
    const char *g[] = {"a", "b", "a"};
    data = kiln_data_create();
    FUZZ_REQUIRE(kiln_data_add(data, "x", KILN_F64, x, 3) == KILN_OK);
    FUZZ_REQUIRE(kiln_data_add_text(data, "g", g, 3) == KILN_OK);
    return data;
}
