/* Compiles CUDA C with NVRTC, which is loaded at run time and needs no GPU. */
#ifndef KILN_TENSOR_TOOLCHAIN_CUDA_COMPILER_H
#define KILN_TENSOR_TOOLCHAIN_CUDA_COMPILER_H

#include "tensor/toolchain/cache.h"

/* Whether NVRTC and the cuRAND header that kernels include are there. Records no error. */
bool kiln_cuda_compiler_found(void);

/* Fails, with what to install, unless kernels can be compiled for an architecture such as 90. */
kiln_status kiln_cuda_compiler_check(int architecture);

/* Gives a cubin for an architecture such as 90, through the cache; free it with kiln_blob_free.
 * float32 division and square root are within 2 ulp, and subnormals are kept. A failure's error
 * holds the compiler's messages. In a build without CUDA it always fails. */
kiln_status kiln_cuda_compile(const char *source, int architecture, kiln_blob *cubin);

#endif
