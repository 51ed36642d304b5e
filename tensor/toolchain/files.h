/* Whole-file reads and writes, and private temporary folders. None records an error. */
#ifndef KILN_TENSOR_TOOLCHAIN_FILES_H
#define KILN_TENSOR_TOOLCHAIN_FILES_H

#include "base/text.h"
#include "tensor/toolchain/cache.h"

#include <limits.h>

bool kiln_path_join(char path[PATH_MAX], const char *folder, const char *name);

/* Reads a regular file. A zero byte, which the size does not count, follows the contents. */
bool kiln_file_read(const char *path, kiln_blob *contents);

/* Writes the parts to a new file that only the user can read. On failure it sets errno. */
bool kiln_file_write(const char *path, const kiln_blob *parts, int count);

/* Appends a line that changes when the file is replaced: its real path, size and time. */
void kiln_file_identity(kiln_text *text, const char *path);

/* Makes a folder for the user alone in TMPDIR, else /tmp, else /var/tmp. It sets errno. */
bool kiln_scratch_create(char folder[PATH_MAX]);

/* Removes the folder and the files in it. */
void kiln_scratch_remove(const char *folder);

#endif
