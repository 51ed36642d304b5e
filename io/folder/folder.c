/* Replacing files in a folder. They are written to a stage inside it, which is on the same file
 * system, and take their places once the last is on disk. */
#include "io/folder/folder.h"

#include "base/error.h"
#include "base/path.h"
#include "io/folder/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAGE_PATTERN KILN_STAGE_PREFIX "XXXXXX"
#define LOCK_FILE ".kiln-lock"

static kiln_status fail_folder(const char *folder) {
    return kiln_fail("cannot write in the folder %s: %s", folder, strerror(errno));
}

/* ---- Making the folder ---- */

/* `made` gets the length of the shortest part of the path that this made, and else stays 0. */
static kiln_status create_folder(const char *folder, size_t *made) {
    if (!folder || !*folder) return kiln_fail("the folder for the results has no name");
    size_t length = strlen(folder);
    if (length > PATH_MAX - 64) return kiln_fail("the path %.60s... is too long", folder);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && folder[end] != '/') continue;
        char path[PATH_MAX];
        snprintf(path, end + 1, "%s", folder);
        if (access(path, F_OK) == 0) continue;
        if (mkdir(path, 0777) == 0) {
            if (!*made) *made = end;
            /* A new name outlasts a power cut only once the folder that holds it is on disk. */
            kiln_sync_folder(AT_FDCWD, kiln_path_in(path, "..").chars);
        } else if (errno != EEXIST) {
            return kiln_fail("cannot create the folder %s: %s", folder, strerror(errno));
        }
    }
    return KILN_OK;
}

static void remove_if_empty(const char *folder, size_t made) {
    for (size_t end = made ? strlen(folder) : 0; made && end >= made; end--) {
        if (folder[end] && folder[end] != '/') continue;
        char path[PATH_MAX];
        snprintf(path, end + 1, "%s", folder);
        rmdir(path);
    }
}

/* ---- What killed writers leave ---- */

/* Live writers share a lock on the folder, so whoever gets it alone may clear any stage. So may
 * the only writer, on a file system that has no such locks. */
static void clear_stages(const char *folder, bool only_writer) {
    DIR *listing = opendir(folder);
    if (!listing) return;
    bool abandoned =
        flock(dirfd(listing), LOCK_EX | LOCK_NB) == 0 || (only_writer && errno != EWOULDBLOCK);
    for (const struct dirent *entry; abandoned && (entry = readdir(listing));) {
        if (strlen(entry->d_name) == strlen(STAGE_PATTERN) &&
            strncmp(entry->d_name, KILN_STAGE_PREFIX, strlen(KILN_STAGE_PREFIX)) == 0)
            kiln_stage_clear(dirfd(listing), entry->d_name);
    }
    closedir(listing);
}

void kiln_folder_recover(const char *folder) { clear_stages(folder, false); }

/* ---- One run at a time ---- */

static bool is_named(int descriptor, const char *path) {
    struct stat held, named;
    return fstat(descriptor, &held) == 0 && stat(path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

/* It is a file's lock, since a folder's does not reach other machines. */
kiln_status kiln_folder_lock(const char *folder, kiln_lock *lock) {
    *lock = (kiln_lock){.folder = folder};
    if (create_folder(folder, &lock->made) != KILN_OK) return KILN_FAILED;
    kiln_path path = kiln_path_in(folder, LOCK_FILE);
    lock->descriptor = open(path.chars, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (lock->descriptor < 0) return fail_folder(folder);
    bool taken = flock(lock->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (taken || !is_named(lock->descriptor, path.chars)) {
        close(lock->descriptor);
        return kiln_fail("another run is writing its results to %s; wait for it, or name another "
                         "folder",
                         folder);
    }
    lock->held = true;
    clear_stages(folder, true);
    return KILN_OK;
}

void kiln_folder_unlock(kiln_lock *lock) {
    if (lock->held) {
        unlink(kiln_path_in(lock->folder, LOCK_FILE).chars);
        close(lock->descriptor);
    }
    remove_if_empty(lock->folder, lock->made);
    *lock = (kiln_lock){0};
}

/* ---- Replacing ---- */

typedef struct staging {
    const char *folder;
    char path[PATH_MAX];
    const char *name;         /* the last part of that, once it exists */
    size_t made;              /* as for create_folder */
    int target, stage, fresh; /* descriptors of the folders, or -1 */
} staging;

static kiln_status open_stage(staging *s) {
    if (create_folder(s->folder, &s->made) != KILN_OK) return KILN_FAILED;
    kiln_folder_recover(s->folder);
    snprintf(s->path, sizeof s->path, "%s/" STAGE_PATTERN, s->folder);
    struct stat facts;
    s->target = open(s->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (s->target < 0 || fstat(s->target, &facts) != 0) return fail_folder(s->folder);
    /* Another's recovery holds the lock for a moment, and would take a new stage for an old. */
    for (int i = 0; i < 1000 && flock(s->target, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK; i++)
        usleep(1000);
    if (!mkdtemp(s->path)) return fail_folder(s->folder);
    s->name = strrchr(s->path, '/') + 1;
    chmod(s->path, facts.st_mode & 07777); /* whoever reads the folder may be led here */
    s->stage = open(s->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (s->stage >= 0) s->fresh = kiln_stage_prepare(s->stage);
    return s->fresh >= 0 ? KILN_OK : fail_folder(s->folder);
}

static kiln_status fail_file(const staging *s, const char *name, int cause) {
    return kiln_fail("cannot write %s/%s: %s", s->folder, name, strerror(cause));
}

static kiln_status stage_file(const staging *s, const kiln_folder_file *file) {
    struct stat facts;
    if (fstatat(s->target, file->name, &facts, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISDIR(facts.st_mode)) {
        return fail_file(s, file->name, EISDIR);
    }
    if (!file->write) return KILN_OK;
    int descriptor = openat(s->fresh, file->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!stream) {
        fail_file(s, file->name, errno);
        if (descriptor >= 0) close(descriptor);
        return KILN_FAILED;
    }
    kiln_status status = file->write(stream, file->context);
    if (fflush(stream) != 0 || ferror(stream)) status = fail_file(s, file->name, errno);
    sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    if (fclose(stream) != 0) status = fail_file(s, file->name, errno);
    return status;
}

/* Only once all are written, so that the disk works on one file while the next is made. Some file
 * systems report a full disk only at fsync or close; others cannot sync at all. */
static kiln_status sync_file(const staging *s, const kiln_folder_file *file) {
    if (!file->write) return KILN_OK;
    int descriptor = openat(s->fresh, file->name, O_RDONLY | O_CLOEXEC);
    kiln_status status =
        descriptor >= 0 && kiln_sync(descriptor) ? KILN_OK : fail_file(s, file->name, errno);
    if (descriptor >= 0) close(descriptor);
    return status;
}

static kiln_status commit(const staging *s, const kiln_folder_file *files, int count) {
    if (count == 1 && files->write)
        return renameat(s->fresh, files->name, s->target, files->name) == 0
                   ? KILN_OK
                   : fail_file(s, files->name, errno);
    return kiln_stage_switch(s->target, s->stage, s->name, files, count) ? KILN_OK
                                                                         : fail_folder(s->folder);
}

static kiln_status replace(const char *folder, const kiln_folder_file *files, int count,
                           bool commits) {
    staging s = {.folder = folder, .target = -1, .stage = -1, .fresh = -1};
    kiln_status status = open_stage(&s);
    for (int i = 0; i < count && status == KILN_OK; i++) status = stage_file(&s, &files[i]);
    for (int i = 0; i < count && status == KILN_OK; i++) status = sync_file(&s, &files[i]);
    if (commits && status == KILN_OK) status = commit(&s, files, count);
    if (s.fresh >= 0) close(s.fresh);
    if (s.stage >= 0) close(s.stage);
    if (s.name && !kiln_stage_clear(s.target, s.name)) status = fail_folder(folder);
    if (s.target >= 0) close(s.target);
    if (status != KILN_OK || !commits) remove_if_empty(folder, s.made);
    return status;
}

kiln_status kiln_folder_replace(const char *folder, const kiln_folder_file *files, int count) {
    return replace(folder, files, count, true);
}

kiln_status kiln_file_replace(kiln_folder_file file) {
    const char *path = file.name, *slash = strrchr(path, '/');
    if (slash) file.name = slash + 1;
    if (!*file.name) return kiln_fail("the path '%s' does not end in a file's name", path);
    char *folder = slash ? strndup(path, slash == path ? 1 : slash - path) : strdup(".");
    kiln_status status = folder ? replace(folder, &file, 1, true) : kiln_fail_memory();
    free(folder);
    return status;
}

kiln_status kiln_folder_dry_run(const char *folder, const kiln_folder_file *files, int count) {
    return replace(folder, files, count, false);
}
