/* Compiles C for this machine's processor with the system's compiler, and loads the result.
 * The compiler is the program that KILN_CC names, else the first of cc, gcc and clang on PATH. */
#ifndef KILN_TENSOR_TOOLCHAIN_CPU_COMPILER_H
#define KILN_TENSOR_TOOLCHAIN_CPU_COMPILER_H

#include <kiln/base.h>

typedef struct kiln_cpu_module kiln_cpu_module;

/* Records no error. */
bool kiln_cpu_compiler_found(void);

/* The size of a native vector: 64 with AVX-512, 32 with AVX2, else 16. */
int kiln_cpu_vector_bytes(void);

/* The source is GNU C11, and may call libm. NULL on failure, with the compiler's messages in the
 * error. Source that is in the cache starts no process. `quickly` takes a third of the time, for
 * code that is some four times as slow. */
kiln_cpu_module *kiln_cpu_compile(const char *source, bool quickly);

/* Valid while the module lives; NULL, with an error, if there is no such symbol. */
void *kiln_cpu_symbol(const kiln_cpu_module *module, const char *name);

void kiln_cpu_module_destroy(kiln_cpu_module *module);

#endif
