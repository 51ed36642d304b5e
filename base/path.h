/* Paths of files. */
#ifndef KILN_BASE_PATH_H
#define KILN_BASE_PATH_H

#include <limits.h>
#include <stdbool.h>

typedef struct kiln_path {
    char chars[PATH_MAX + 64]; /* one that is cut short is too long for the system too */
} kiln_path;

kiln_path kiln_path_in(const char *folder, const char *name);
bool kiln_same_file(const char *a, const char *b); /* false if either is NULL or absent */

#endif
