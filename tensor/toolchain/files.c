/* Whole-file reads and writes, and private temporary folders. */
#include "tensor/toolchain/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool kiln_path_join(char path[PATH_MAX], const char *folder, const char *name) {
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX) return true;
    errno = ENAMETOOLONG;
    return false;
}

bool kiln_file_read(const char *path, kiln_blob *contents) {
    *contents = (kiln_blob){0};
    /* Without O_NONBLOCK, opening a pipe of that name would wait for ever. */
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0) return false;
    struct stat status;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode))
        *contents = (kiln_blob){calloc((size_t)status.st_size + 1, 1), (size_t)status.st_size};
    /* A regular file gives all that is asked for, up to 2 GB. */
    if (!contents->bytes || read(file, contents->bytes, contents->size) != (ssize_t)contents->size)
        kiln_blob_free(contents);
    close(file);
    return contents->bytes != NULL;
}

bool kiln_file_write(const char *path, const kiln_blob *parts, int count) {
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) return false;
    FILE *stream = fdopen(file, "w");
    bool complete = stream != NULL;
    for (int i = 0; complete && i < count; i++)
        complete = fwrite(parts[i].bytes, 1, parts[i].size, stream) == parts[i].size;
    if ((stream ? fclose(stream) : close(file)) == 0 && complete) return true;
    int cause = errno;
    unlink(path);
    errno = cause;
    return false;
}

void kiln_file_identity(kiln_text *text, const char *path) {
    char real[PATH_MAX];
    struct stat status;
    if (realpath(path, real) && stat(real, &status) == 0)
        kiln_text_add(text, "%s %lld %lld.%09ld\n", real, (long long)status.st_size,
                      (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    else
        kiln_text_add(text, "%s missing\n", path);
}

bool kiln_scratch_create(char folder[PATH_MAX]) {
    const char *parents[] = {secure_getenv("TMPDIR"), "/tmp", "/var/tmp"};
    for (size_t i = 0; i < sizeof parents / sizeof *parents; i++) {
        if (!parents[i] || parents[i][0] != '/') continue;
        if (kiln_path_join(folder, parents[i], "kiln-XXXXXX") && mkdtemp(folder)) return true;
    }
    return false;
}

void kiln_scratch_remove(const char *folder) {
    DIR *listing = opendir(folder);
    if (listing) {
        for (const struct dirent *entry; (entry = readdir(listing));)
            unlinkat(dirfd(listing), entry->d_name, 0);
        closedir(listing);
    }
    rmdir(folder);
}
