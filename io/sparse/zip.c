/* The calls of zip.h. */
#include "io/sparse/zip.h"

#ifdef KILN_ZIP_FILE
#include "io/text/stream.h"
#include "tensor/toolchain/library.h"

#include <pthread.h>
#include <stdlib.h>
#include <zip.h>

/* clang-format off */
#define FUNCTIONS(X) \
    X(source_buffer_create) X(source_free) X(open_from_source) X(discard) X(error_strerror) \
    X(error_fini) X(strerror) X(get_num_entries) X(get_name) X(stat_index) X(fopen_index) \
    X(fread) X(file_strerror) X(fclose)
/* clang-format on */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member. */
#define POINTER(name) __typeof__(zip_##name) *name;
#define SYMBOL(name) {"zip_" #name, offsetof(struct functions, name)},

static struct functions { FUNCTIONS(POINTER) } libzip;
static kiln_library library;

static void load(void) {
    static const kiln_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    kiln_library_load(&library, KILN_ZIP_FILE, symbols, sizeof symbols / sizeof *symbols, &libzip);
}

kiln_status kiln_zip_open(const char *path, kiln_mapping bytes, kiln_zip *zip) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!library.handle) return kiln_fail("reading %s needs libzip: %s", path, library.problem);
    zip_error_t error = {0};
    zip_source_t *source = libzip.source_buffer_create(bytes.bytes, bytes.size, 0, &error);
    *zip =
        (kiln_zip){.path = path,
                   .size = bytes.size,
                   .archive = source ? libzip.open_from_source(source, ZIP_RDONLY, &error) : NULL};
    if (zip->archive) {
        zip->count = libzip.get_num_entries(zip->archive, 0);
    } else {
        kiln_fail("%s is damaged, cut short or no .npz file: %s", path,
                  libzip.error_strerror(&error));
        libzip.source_free(source);
    }
    libzip.error_fini(&error);
    return zip->archive ? KILN_OK : KILN_FAILED;
}

void kiln_zip_close(kiln_zip *zip) { libzip.discard(zip->archive); }

const char *kiln_zip_name(const kiln_zip *zip, int64_t member) {
    const char *name = libzip.get_name(zip->archive, (zip_uint64_t)member, 0);
    return name ? name : "";
}

static kiln_status fail_member(const kiln_zip *zip, int64_t member, const char *cause) {
    return kiln_fail("%s is damaged in its member %.100s: %s", zip->path,
                     kiln_zip_name(zip, member), cause);
}

kiln_status kiln_zip_read(const kiln_zip *zip, int64_t member, kiln_mapping *bytes) {
    enum { BEST_RATIO = 1100 }; /* of deflate */
    zip_stat_t facts;
    if (libzip.stat_index(zip->archive, (zip_uint64_t)member, 0, &facts) != 0)
        return fail_member(zip, member, libzip.strerror(zip->archive));
    if (facts.size / BEST_RATIO > zip->size) return fail_member(zip, member, "its size is vast");
    if (kiln_check_room(zip->path, (double)facts.size) != KILN_OK) return KILN_FAILED;
    char *into = malloc(facts.size + 1);
    *bytes = (kiln_mapping){into, facts.size};
    if (!into) return kiln_fail_memory();
    zip_file_t *file = libzip.fopen_index(zip->archive, (zip_uint64_t)member, 0);
    if (!file) return fail_member(zip, member, libzip.strerror(zip->archive));
    /* The checksum is compared only when a read meets the end. */
    zip_int64_t count = libzip.fread(file, into, facts.size),
                more = count < 0 ? -1 : libzip.fread(file, into + count, 1);
    if (more || (size_t)count != facts.size)
        fail_member(zip, member,
                    more < 0 ? libzip.file_strerror(file) : "it has another size than it states");
    libzip.fclose(file);
    return kiln_failed() ? KILN_FAILED : KILN_OK;
}

#else

kiln_status kiln_zip_open(const char *path, kiln_mapping bytes, kiln_zip *zip) {
    (void)bytes, (void)zip;
    return kiln_fail("reading %s needs libzip, and this Kiln was built without it; install "
                     "libzip-dev and build again, or save the matrix with scipy.io.mmwrite",
                     path);
}

/* No archive is ever open. */
void kiln_zip_close(kiln_zip *zip) { (void)zip; }
const char *kiln_zip_name(const kiln_zip *zip, int64_t member) {
    return (void)zip, (void)member, "";
}
kiln_status kiln_zip_read(const kiln_zip *zip, int64_t member, kiln_mapping *bytes) {
    return (void)zip, (void)member, (void)bytes, KILN_FAILED;
}

#endif
