/* A plan's calls to OpenBLAS, which a worker's pool shares if it has one. */
#ifndef KILN_TENSOR_BACKENDS_CPU_CALLS_H
#define KILN_TENSOR_BACKENDS_CPU_CALLS_H

#include "base/thread_pool.h"
#include "tensor/backends/compiled.h"

void kiln_cpu_call(const kiln_compiled *compiled, kiln_thread_pool *pool, const kiln_launch *launch,
                   kiln_moment at);

#endif
