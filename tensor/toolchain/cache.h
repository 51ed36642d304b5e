/* Compiled kernels, kept on disk between runs and shared by threads and processes.
 *
 * The folder is KILN_CACHE_DIR, else $XDG_CACHE_HOME/kiln, else ~/.cache/kiln. It is used only if
 * it belongs to the user and nobody else can write to it; otherwise nothing is cached. It holds
 * KILN_CACHE_MB megabytes (512 by default), and the entries unused for longest leave first. */
#ifndef KILN_TENSOR_TOOLCHAIN_CACHE_H
#define KILN_TENSOR_TOOLCHAIN_CACHE_H

#include <kiln/base.h>

/* Bytes from malloc. */
typedef struct kiln_blob {
    void *bytes;
    size_t size;
} kiln_blob;

void kiln_blob_free(kiln_blob *blob);

typedef struct kiln_cache_request {
    const char *key; /* all that the result depends on: compiler, architecture, options, source */
    kiln_status (*build)(void *context, kiln_blob *result);
    void *context;
    double wait_seconds; /* for another's build of the same key, before building too; 0 is 120 */
} kiln_cache_request;

/* Reads the key's entry, or builds and stores it. A damaged entry is built again. Trouble with the
 * cache is never an error; a failure of `build` is. The caller frees the result. */
kiln_status kiln_cache_fetch(const kiln_cache_request *request, kiln_blob *result);

#endif
