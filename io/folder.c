/* Replacing files in a folder. They are written to a hidden folder inside it, which is on the same
 * file system, and renamed once the last is on disk. */
#include "io/folder.h"

#include "tensor/error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

static kiln_status open_stage(staging *s) {
    if (create_parents(s) != KILN_OK) return KILN_FAILED;
    snprintf(s->path, sizeof s->path, "%s/.kiln-XXXXXX", s->folder);
    s->target = open(s->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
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

static kiln_status replace(const char *folder, const kiln_folder_file *files, int count,
                           bool commit) {
    if (!folder || !*folder) return kiln_fail("the folder for the results has no name");
    if (strlen(folder) > PATH_MAX - 32) return kiln_fail("the path %.60s... is too long", folder);
    staging s = {.folder = folder, .target = -1, .stage = -1};
    kiln_status status = open_stage(&s);
    for (int i = 0; i < count && status == KILN_OK; i++) status = stage_file(&s, &files[i]);
    for (int i = 0; commit && i < count && status == KILN_OK; i++) {
        status = commit_file(&s, &files[i]);
    }
    if (s.stage >= 0) {
        for (int i = 0; i < count; i++) unlinkat(s.stage, files[i].name, 0);
        close(s.stage);
        rmdir(s.path);
    }
    if (s.target >= 0) close(s.target);
    if (status != KILN_OK || !commit) remove_parents(&s);
    return status;
}

kiln_status kiln_folder_replace(const char *folder, const kiln_folder_file *files, int count) {
    return replace(folder, files, count, true);
}

kiln_status kiln_folder_rehearse(const char *folder, const kiln_folder_file *files, int count) {
    return replace(folder, files, count, false);
}
