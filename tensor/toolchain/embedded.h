/* The files of tensor/kernels/, embedded at build time for generated kernels to use. */
#ifndef KILN_TENSOR_TOOLCHAIN_EMBEDDED_H
#define KILN_TENSOR_TOOLCHAIN_EMBEDDED_H

#include "base/text.h"

/* The text of a file such as "scalar.h"; NULL, with an error, if there is none. */
const char *kiln_embedded(const char *file_name);

/* Appends that text, with each `#include "tensor/kernels/..."` line replaced by its file. */
void kiln_add_embedded(kiln_text *text, const char *file_name);

/* The same for a file in which vreal has `lanes` reals of `real_bits` (32 or 64) bits, 16, 32 or 64
 * bytes in all. */
void kiln_add_vector_file(kiln_text *text, const char *file_name, int real_bits, int lanes);

/* Append self-contained source: scalar.h, and for the CPU vector.h. */
void kiln_add_cpu_prelude(kiln_text *text, int real_bits, int lanes);
void kiln_add_cuda_prelude(kiln_text *text);

/* The table that cmake/Embed.cmake writes. A NULL name ends it. */
typedef struct kiln_embedded_file {
    const char *name, *text;
} kiln_embedded_file;

extern const kiln_embedded_file kiln_embedded_files[];

#endif
