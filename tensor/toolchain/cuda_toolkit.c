/* Finds the CUDA toolkit's files at run time. */
#include "tensor/toolchain/cuda_toolkit.h"

#include "base/error.h"

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef KILN_CUDA_ROOT
#define KILN_CUDA_ROOT ""
#endif

static bool holds(const char *root, const char *folder, const char *name, char path[PATH_MAX]) {
    if (!root || !*root) return false;
    return snprintf(path, PATH_MAX, "%s/%s/%s", root, folder, name) < PATH_MAX &&
           access(path, R_OK) == 0;
}

/* pip gives each part a folder of its own: nvidia/cuda_nvrtc/lib, nvidia/curand/include. `above`
 * leads from the root to the folder that holds `nvidia`. */
static bool wheels_hold(const char *root, const char *above, const char *folder, const char *name,
                        char path[PATH_MAX]) {
    char parts[PATH_MAX], part[PATH_MAX];
    DIR *listing = holds(root, above, "nvidia", parts) ? opendir(parts) : NULL;
    bool found = false;
    for (const struct dirent *each; listing && !found && (each = readdir(listing));)
        found = each->d_name[0] != '.' && holds(parts, each->d_name, "", part) &&
                holds(part, folder, name, path);
    if (listing) closedir(listing);
    return found;
}

static bool toolkit_holds(const char *folder, const char *other_folder, const char *name,
                          char path[PATH_MAX]) {
    const char *roots[] = {secure_getenv("CUDA_HOME"), KILN_CUDA_ROOT, "/usr/local/cuda"};
    for (size_t i = 0; i < sizeof roots / sizeof *roots; i++) {
        if (holds(roots[i], folder, name, path)) return true;
        if (other_folder && holds(roots[i], other_folder, name, path)) return true;
        const char *in_wheels = other_folder ? other_folder : folder;
        if (wheels_hold(roots[i], "..", in_wheels, name, path) ||
            wheels_hold(roots[i], "../..", in_wheels, name, path))
            return true;
    }
    return false;
}

static void drop_last_component(char *path) {
    char *slash = strrchr(path, '/');
    if (slash) *slash = '\0';
}

bool kiln_toolkit_library(const char *name, char path[PATH_MAX]) {
    return toolkit_holds("lib64", "lib", name, path);
}

const void *kiln_toolkit_load(kiln_library *library, const char *title, const char *name,
                              const kiln_symbol *symbols, size_t count, void *table) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    char path[PATH_MAX];
    pthread_mutex_lock(&lock);
    if (!library->handle && !*library->problem)
        kiln_library_load(library, kiln_toolkit_library(name, path) ? path : name, symbols, count,
                          table);
    pthread_mutex_unlock(&lock);
    if (library->handle) return table;
    kiln_fail("%s did not load (%s): install it, or set CUDA_HOME to the CUDA toolkit's folder",
              title, library->problem);
    return NULL;
}

bool kiln_toolkit_include_folder(const char *header, const char *library, char folder[PATH_MAX]) {
    bool found = toolkit_holds("include", NULL, header, folder);
    char beside[PATH_MAX];
    if (!found && library && realpath(library, beside)) {
        drop_last_component(beside);
        /* The second is Debian's layout, /usr/lib/x86_64-linux-gnu. */
        found = holds(beside, "../include", header, folder) ||
                holds(beside, "../../include", header, folder) ||
                wheels_hold(beside, "../../..", "include", header, folder);
    }
    if (found) folder[strlen(folder) - strlen(header) - 1] = '\0';
    return found;
}
