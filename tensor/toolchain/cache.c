/* The cache of compiled kernels. An entry is one file, named by its key's hash: a header, the whole
 * key, then the result. Comparing the key makes a collision of hashes a miss, never wrong code. */
#include "tensor/toolchain/cache.h"

#include "base/clock.h"
#include "base/table.h"
#include "tensor/toolchain/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_MEGABYTES = 512, DEFAULT_WAIT_SECONDS = 120, HASH_DIGITS = 16 };

/* A lock or a half-written entry of this age was left by a process that died. */
enum { ABANDONED_SECONDS = 24 * 3600 };

#define ENTRY_SUFFIX ".kiln"

typedef struct entry_header {
    char format[8];
    uint64_t key_bytes, checksum;
} entry_header;

typedef struct entry_paths {
    char folder[PATH_MAX], entry[PATH_MAX], lock[PATH_MAX];
} entry_paths;

void kiln_blob_free(kiln_blob *blob) {
    free(blob->bytes);
    *blob = (kiln_blob){0};
}

/* ---- The folder ---- */

static bool choose_folder(char folder[PATH_MAX]) {
    const char *own = secure_getenv("KILN_CACHE_DIR");
    const char *caches = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    if (own && *own) return snprintf(folder, PATH_MAX, "%s", own) < PATH_MAX;
    if (caches && caches[0] == '/') return kiln_path_join(folder, caches, "kiln");
    return home && home[0] == '/' && kiln_path_join(folder, home, ".cache/kiln");
}

static void make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    mkdir(path, 0700);
}

/* Entries are code that this process will run, so nobody else may be able to plant one. */
static bool is_private(const char *folder) {
    struct stat status;
    return stat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool locate(const char *key, entry_paths *paths) {
    if (!choose_folder(paths->folder)) return false;
    if (access(paths->folder, F_OK) != 0) make_folders(paths->folder);
    uint64_t hash = kiln_hash_string(0, key);
    return is_private(paths->folder) &&
           snprintf(paths->entry, PATH_MAX, "%s/%016" PRIx64 ENTRY_SUFFIX, paths->folder, hash) <
               PATH_MAX &&
           snprintf(paths->lock, PATH_MAX, "%s.lock", paths->entry) < PATH_MAX;
}

/* ---- Entries ---- */

static entry_header header_for(const char *key, const void *result, size_t size) {
    return (entry_header){"kiln 1\n", strlen(key), kiln_hash_bytes(0, result, size)};
}

static bool read_entry(const char *path, const char *key, kiln_blob *result) {
    kiln_blob file;
    if (!kiln_file_read(path, &file)) return false;
    char *bytes = file.bytes;
    size_t key_bytes = strlen(key), start = sizeof(entry_header) + key_bytes;
    if (file.size >= start && memcmp(bytes + sizeof(entry_header), key, key_bytes) == 0) {
        entry_header expected = header_for(key, bytes + start, file.size - start);
        if (memcmp(bytes, &expected, sizeof expected) == 0) {
            *result =
                (kiln_blob){memmove(bytes, bytes + start, file.size - start), file.size - start};
            utimensat(AT_FDCWD, path, NULL, 0); /* eviction goes by this time */
            return true;
        }
    }
    kiln_blob_free(&file);
    return false;
}

/* Readers see the old entry or the new one. The checksum stands in for an fsync. */
static void write_entry(const char *path, const char *key, kiln_blob result) {
    char draft[PATH_MAX];
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (snprintf(draft, PATH_MAX, "%s.%d-%ld", path, (int)getpid(), now.tv_nsec) >= PATH_MAX)
        return;
    entry_header header = header_for(key, result.bytes, result.size);
    kiln_blob parts[] = {{&header, sizeof header}, {(void *)key, header.key_bytes}, result};
    if (kiln_file_write(draft, parts, 3) && rename(draft, path) != 0) unlink(draft);
}

/* ---- Eviction ---- */

typedef struct listed_entry {
    const char *name;
    double used_at, bytes;
} listed_entry;

static double capacity_bytes(void) {
    const char *setting = secure_getenv("KILN_CACHE_MB");
    char *end = NULL;
    long long megabytes = setting && *setting ? strtoll(setting, &end, 10) : -1;
    return 1048576.0 * (double)(megabytes >= 0 && !*end ? megabytes : DEFAULT_MEGABYTES);
}

static int oldest_first(const void *left, const void *right) {
    double a = ((const listed_entry *)left)->used_at, b = ((const listed_entry *)right)->used_at;
    return (a > b) - (a < b);
}

/* The user may have named a folder that holds other files too. */
static int is_ours(const struct dirent *file) {
    const char *name = file->d_name;
    return strspn(name, "0123456789abcdef") == HASH_DIGITS &&
           strncmp(name + HASH_DIGITS, ENTRY_SUFFIX, strlen(ENTRY_SUFFIX)) == 0;
}

/* Also removes abandoned locks and drafts. */
static void evict(const char *folder) {
    struct dirent **files = NULL;
    int count = scandir(folder, &files, is_ours, NULL), listed = 0;
    KILN_SCOPED listed_entry *entries =
        count > 0 ? kiln_calloc((size_t)count, sizeof *entries) : NULL;
    double excess = -capacity_bytes();
    char path[PATH_MAX];
    for (int i = 0; entries && i < count; i++) {
        struct stat status;
        const char *name = files[i]->d_name;
        if (!kiln_path_join(path, folder, name) || stat(path, &status) != 0) continue;
        if (strcmp(name + HASH_DIGITS, ENTRY_SUFFIX) == 0) {
            double used_at = (double)status.st_mtim.tv_sec + 1e-9 * (double)status.st_mtim.tv_nsec;
            entries[listed++] = (listed_entry){name, used_at, (double)status.st_size};
            excess += (double)status.st_size;
        } else if (time(NULL) - status.st_mtime > ABANDONED_SECONDS) {
            unlink(path);
        }
    }
    if (excess > 0 && entries) qsort(entries, (size_t)listed, sizeof *entries, oldest_first);
    for (int i = 0; i < listed && excess > 0; excess -= entries[i++].bytes)
        if (kiln_path_join(path, folder, entries[i].name)) unlink(path);
    for (int i = 0; i < count; i++) free(files[i]);
    free((void *)files);
}

/* ---- One builder at a time ---- */

/* The locked file, or -1 at the deadline or where locks do not work. An flock belongs to the open
 * file, so it parts threads as well as processes, and it ends when its holder dies. */
static int take_lock(const char *path, double seconds) {
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (file < 0) return -1;
    double deadline = kiln_clock_seconds() + seconds;
    while (flock(file, LOCK_EX | LOCK_NB) != 0) {
        if ((errno != EWOULDBLOCK && errno != EINTR) || kiln_clock_seconds() > deadline) {
            close(file);
            return -1;
        }
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    }
    return file;
}

/* Those who wait on the removed file, and newcomers who make another, all find the entry. */
static void release_lock(const char *path, int file) {
    if (file < 0) return;
    unlink(path);
    flock(file, LOCK_UN); /* a forked child may share the open file, so closing is not enough */
    close(file);
}

kiln_status kiln_cache_fetch(const kiln_cache_request *request, kiln_blob *result) {
    *result = (kiln_blob){0};
    entry_paths paths;
    if (!locate(request->key, &paths)) return request->build(request->context, result);
    if (read_entry(paths.entry, request->key, result)) return KILN_OK;

    double seconds = request->wait_seconds > 0 ? request->wait_seconds : DEFAULT_WAIT_SECONDS;
    int lock = take_lock(paths.lock, seconds);
    bool found = read_entry(paths.entry, request->key, result);
    kiln_status status = found ? KILN_OK : request->build(request->context, result);
    bool built = !found && status == KILN_OK;
    if (built) write_entry(paths.entry, request->key, *result);
    release_lock(paths.lock, lock);
    if (built) evict(paths.folder);
    return status;
}
