/* What the cpu and cuda backends share: a plan, its memory, and the operands of library calls. */
#ifndef KILN_TENSOR_BACKENDS_COMPILED_H
#define KILN_TENSOR_BACKENDS_COMPILED_H

#include "tensor/backends/backend.h"
#include "tensor/schedule/plan.h"

typedef struct kiln_compiled {
    kiln_plan plan;
    kiln_text source;
    uintptr_t regions[2]; /* where the kept and the binding memory start, on the device */
    int64_t **arguments;  /* by launch, with room for one more */
} kiln_compiled;

/* Plans the program's graph; free `source` afterwards, whatever the result. */
kiln_status kiln_compiled_plan(kiln_compiled *compiled, kiln_program *program, kiln_target target);
/* Compiles the source as modules, side by side, and returns how many, or 0 on failure. Kernel n is
 * in module n modulo that. A module has `least_each` launches or more, to repay its prelude. */
enum { KILN_MOST_MODULES = 8 };
typedef kiln_status kiln_module_compiler(void *context, int module, const char *source);
int kiln_compiled_modules(const kiln_compiled *compiled, int least_each,
                          kiln_module_compiler *compile, void *context);
/* Fills `arguments`, once the regions exist and the grids are final. */
void kiln_compiled_bind(kiln_compiled *compiled);
/* Of a double-buffered variable, this is the half that the step reads. */
uintptr_t kiln_compiled_address(const kiln_compiled *compiled, const kiln_buffer *buffer,
                                int64_t step);
size_t kiln_buffer_bytes(const kiln_buffer *buffer);
/* Whether the buffer starts with data or a table; if so, this writes it to zeroed memory. */
bool kiln_buffer_has_contents(const kiln_buffer *buffer);
void kiln_buffer_fill(const kiln_plan *plan, const kiln_buffer *buffer, void *to);
kiln_exchange kiln_compiled_exchange(const kiln_compiled *compiled, const kiln_pass *pass);

/* c = a * b + beta * c for row-major matrices, of m by k and k by n once transposed as marked. */
typedef struct kiln_gemm {
    kiln_type type;
    int m, n, k;
    uintptr_t a, b, c;
    bool transpose_a, transpose_b;
    int lda, ldb, ldc;
    bool adds; /* beta is 1, not 0 */
} kiln_gemm;

/* Makes the calls of a product pass. */
typedef kiln_status kiln_gemm_function(void *context, const kiln_gemm *gemm);
kiln_status kiln_compiled_multiply(const kiln_compiled *compiled, const kiln_pass *pass,
                                   int64_t step, kiln_gemm_function *function, void *context);

kiln_target kiln_cpu_target(const kiln_program_spec *spec);

#endif
