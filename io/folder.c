/* Replacing files in a folder. They are written to a hidden folder inside it, which is on the same
 * file system, and renamed once the last is on disk. */
#include "io/folder.h"

#include "tensor/error.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAGE_PREFIX ".kiln-"
#define STAGE_PATTERN STAGE_PREFIX "XXXXXX"

typedef struct staging {
    const char *folder;
    char path[PATH_MAX];
    bool created[PATH_MAX]; /* for each length of `folder`, whether we made that prefix */
    int target, stage;      /* descriptors of the two folders, or -1 */
} staging;

static kiln_status create_parents(staging *s) {
    size_t length = strlen(s->folder);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && s->folder[end] != '/') continue;
        snprintf(s->path, end + 1, "%s", s->folder);
        if (access(s->path, F_OK) == 0) continue;
        s->created[end] = mkdir(s->path, 0777) == 0;
        if (!s->created[end] && errno != EEXIST) {
            return kiln_fail("cannot create the folder %s: %s", s->folder, strerror(errno));
        }
    }
    return KILN_OK;
}

static void remove_parents(staging *s) {
    for (size_t end = strlen(s->folder); end > 0; end--) {
        if (!s->created[end]) continue;
        snprintf(s->path, end + 1, "%s", s->folder);
        rmdir(s->path);
    }
}

static void remove_stage(int target, const char *name, const kiln_folder_file *files, int count) {
    int stage = openat(target, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (stage < 0) return;
    for (int i = 0; i < count; i++) unlinkat(stage, files[i].name, 0);
    close(stage);
    unlinkat(target, name, AT_REMOVEDIR);
}

/* A killed writer leaves its stage, which may be large. Live writers share a lock on the folder,
 * so whoever gets it alone may remove these files from any stage. */
static void sweep(const staging *s, const kiln_folder_file *files, int count) {
    DIR *listing = flock(s->target, LOCK_EX | LOCK_NB) == 0 ? opendir(s->folder) : NULL;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (strlen(entry->d_name) == strlen(STAGE_PATTERN) &&
            strncmp(entry->d_name, STAGE_PREFIX, strlen(STAGE_PREFIX)) == 0)
            remove_stage(s->target, entry->d_name, files, count);
    }
    if (listing) closedir(listing);
    flock(s->target, LOCK_SH | LOCK_NB);
}

static kiln_status open_stage(staging *s, const kiln_folder_file *files, int count) {
    if (create_parents(s) != KILN_OK) return KILN_FAILED;
    snprintf(s->path, sizeof s->path, "%s/" STAGE_PATTERN, s->folder);
    s->target = open(s->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (s->target >= 0) sweep(s, files, count);
    if (s->target >= 0 && mkdtemp(s->path)) {
        s->stage = open(s->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (s->stage >= 0) return KILN_OK;
    return kiln_fail("cannot write in the folder %s: %s", s->folder, strerror(errno));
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
    int descriptor = openat(s->stage, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!stream) {
        fail_file(s, file->name, errno);
        if (descriptor >= 0) close(descriptor);
        return KILN_FAILED;
    }
    kiln_status status = file->write(stream, file->context);
    /* Some file systems report a full disk only at fsync or close; others cannot sync at all. */
    if (fflush(stream) != 0 || ferror(stream) || (fsync(descriptor) != 0 && errno != EINVAL)) {
        status = fail_file(s, file->name, errno);
    }
    if (fclose(stream) != 0) status = fail_file(s, file->name, errno);
    return status;
}

static kiln_status commit_file(const staging *s, const kiln_folder_file *file) {
    bool done = file->write ? renameat(s->stage, file->name, s->target, file->name) == 0
                            : unlinkat(s->target, file->name, 0) == 0 || errno == ENOENT;
    return done ? KILN_OK : fail_file(s, file->name, errno);
}

/* A new name outlasts a power cut only once the folder that holds it is on disk. */
static kiln_status sync_folders(const staging *s) {
    if (fsync(s->target) != 0 && errno != EINVAL)
        return kiln_fail("cannot write in the folder %s: %s", s->folder, strerror(errno));
    for (size_t end = strlen(s->folder); end > 0; end--) {
        if (!s->created[end]) continue;
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/..", (int)end, s->folder);
        int parent = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (parent < 0) continue;
        fsync(parent);
        close(parent);
    }
    return KILN_OK;
}

static kiln_status replace(const char *folder, const kiln_folder_file *files, int count,
                           bool commit) {
    if (!folder || !*folder) return kiln_fail("the folder for the results has no name");
    if (strlen(folder) > PATH_MAX - 32) return kiln_fail("the path %.60s... is too long", folder);
    staging s = {.folder = folder, .target = -1, .stage = -1};
    kiln_status status = open_stage(&s, files, count);
    for (int i = 0; i < count && status == KILN_OK; i++) status = stage_file(&s, &files[i]);
    for (int i = 0; commit && i < count && status == KILN_OK; i++) {
        status = commit_file(&s, &files[i]);
    }
    if (commit && status == KILN_OK) status = sync_folders(&s);
    if (s.stage >= 0) {
        close(s.stage);
        remove_stage(s.target, s.path + strlen(folder) + 1, files, count);
    }
    if (s.target >= 0) close(s.target);
    if (status != KILN_OK || !commit) remove_parents(&s);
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

kiln_status kiln_folder_rehearse(const char *folder, const kiln_folder_file *files, int count) {
    return replace(folder, files, count, false);
}
