/* Paths of files. */
#include "base/path.h"

#include <stdio.h>
#include <sys/stat.h>

kiln_path kiln_path_in(const char *folder, const char *name) {
    kiln_path path;
    snprintf(path.chars, sizeof path.chars, "%.*s%s%.60s", PATH_MAX, folder, *name ? "/" : "",
             name);
    return path;
}

bool kiln_same_file(const char *a, const char *b) {
    struct stat first, second;
    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}
