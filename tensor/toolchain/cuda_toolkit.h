/* Finds the CUDA toolkit's files on the machine where the program runs. The places are CUDA_HOME,
 * the toolkit that Kiln was built with, and /usr/local/cuda, in that order. Each may also be
 * the folder `nvidia` into which pip installs a toolkit's parts, or any one of those parts. */
#ifndef KILN_TENSOR_TOOLCHAIN_CUDA_TOOLKIT_H
#define KILN_TENSOR_TOOLCHAIN_CUDA_TOOLKIT_H

#include "tensor/toolchain/library.h"

#include <limits.h>
#include <stdbool.h>

/* Stores the path of a library such as "libnvrtc.so.13". If false, the loader may still find it. */
bool kiln_toolkit_library(const char *name, char path[PATH_MAX]);

/* Stores the folder that holds a header. It also looks beside `library`, unless that is NULL. */
bool kiln_toolkit_include_folder(const char *header, const char *library, char folder[PATH_MAX]);

/* Fills `table` from that library the first time, and returns it; NULL, with an error that names
 * `title`, if the library did not load. `library` starts as {0}. */
const void *kiln_toolkit_load(kiln_library *library, const char *title, const char *name,
                              const kiln_symbol *symbols, size_t count, void *table);

#endif
