/* A plan's passes that are no generated kernel, which a worker's pool shares if it has one. */
#ifndef KILN_TENSOR_BACKENDS_CPU_CALLS_H
#define KILN_TENSOR_BACKENDS_CPU_CALLS_H

#include "base/thread_pool.h"
#include "tensor/backends/compiled.h"
#include "tensor/kernels/cpu_product_call.h"
#include "tensor/toolchain/cpu_compiler.h"

/* The kernels of tensor/kernels/cpu_product.h that a plan needs: of float32, then of float64. */
typedef struct kiln_cpu_products {
    kiln_cpu_module *modules[2];
    k_product_function *functions[2];
} kiln_cpu_products;

kiln_status kiln_cpu_products_load(kiln_cpu_products *products, const kiln_plan *plan);
void kiln_cpu_products_free(kiln_cpu_products *products);

/* Products take K_WORKSPACE_BYTES of the workspace for each thread. */
void kiln_cpu_call(const kiln_compiled *compiled, const kiln_cpu_products *products,
                   char *workspace, kiln_thread_pool *pool, const kiln_launch *launch,
                   kiln_moment at);

#endif
