/* A plan's calls to cuBLAS and cuSOLVER, which are loaded only if it has any. */
#include "tensor/backends/cuda/gpu.h"

#include <stddef.h>

#ifdef KILN_WITH_CUDA

typedef struct call {
    kiln_gpu *gpu;
    const kiln_launch *launch;
    const kiln_term *term;
    const kiln_terms *terms;
    kiln_moment at;
    int stream;
} call;

static void *matrix(const call *c, const kiln_matrices *m, int64_t index) {
    return (char *)kiln_matrix_address(&c->gpu->compiled, c->launch, m, c->at) +
           index * m->stride * kiln_type_bytes(c->term->type);
}

static bool did(cublasStatus_t status, const char *what) {
    return kiln_cublas_check(status, what) == KILN_OK;
}

/* cuBLAS is column-major, so it is asked for the transpose: b' * a'. */
#define GEMM(real, name, ...) blas->name(handle, form_b, form_a, n, m, k, &(real){1}, __VA_ARGS__)

/* The addresses are those of the first matrices. */
static bool gemm(const call *c, kiln_product p, void *a, void *b, void *to) {
    const kiln_cublas_api *blas = c->gpu->blas;
    cublasHandle_t handle = c->gpu->handles[c->stream];
    cublasOperation_t form_a = p.a.by_columns ? CUBLAS_OP_T : CUBLAS_OP_N,
                      form_b = p.b.by_columns ? CUBLAS_OP_T : CUBLAS_OP_N;
    int m = (int)p.c.rows, n = (int)p.c.columns, k = (int)p.a.columns, count = (int)p.c.count;
    int lda = (int)p.a.leading, ldb = (int)p.b.leading, ldc = (int)p.c.leading;
    bool wide = c->term->type == KILN_TYPE_F64;
    if (!m || !n || !count) return true;
    if (count == 1)
        return did(wide ? GEMM(double, Dgemm, b, ldb, a, lda, &(double){0}, to, ldc)
                        : GEMM(float, Sgemm, b, ldb, a, lda, &(float){0}, to, ldc),
                   "a matrix product");
    return did(wide ? GEMM(double, DgemmStridedBatched, b, ldb, p.b.stride, a, lda, p.a.stride,
                           &(double){0}, to, ldc, p.c.stride, count)
                    : GEMM(float, SgemmStridedBatched, b, ldb, p.b.stride, a, lda, p.a.stride,
                           &(float){0}, to, ldc, p.c.stride, count),
               "a matrix product");
}

static char *workspace_of(const kiln_gpu *gpu, int stream) {
    const kiln_plan *plan = &gpu->compiled.plan;
    return (char *)kiln_compiled_address(&gpu->compiled, plan->workspaces[stream],
                                         (kiln_moment){0});
}

typedef struct ones {
    double wide[KILN_MOST_SLICES];
    float narrow[KILN_MOST_SLICES];
} ones;

#define GEMV(real, name, field)                                                                    \
    c->gpu->blas->name(c->gpu->handles[c->stream], CUBLAS_OP_N, (int)size, (int)count, &(real){1}, \
                       (real *)parts, (int)size,                                                   \
                       (real *)(uintptr_t)(c->gpu->ones + offsetof(ones, field)), 1, &(real){0},   \
                       to, 1)

/* Slices of the depth are multiplied side by side, and their results added up in a fixed order,
 * with the padding of their rows. */
static bool multiply(const call *c) {
    kiln_product p = kiln_product_of(c->terms, c->term);
    char *a = matrix(c, &p.a, 0), *b = matrix(c, &p.b, 0);
    void *to = matrix(c, &p.c, 0);
    int64_t depth = p.a.columns, slice = kiln_slice_depth(p, c->term->type);
    if (slice == depth) return gemm(c, p, a, b, to);
    int64_t bytes = kiln_type_bytes(c->term->type), size = p.c.rows * p.c.leading;
    int64_t whole = depth / slice, count = kiln_divide_up(depth, slice);
    char *parts = workspace_of(c->gpu, c->stream) + KILN_CUBLAS_WORKSPACE;
    p.a.stride = slice * (p.a.by_columns ? p.a.leading : 1);
    p.b.stride = slice * (p.b.by_columns ? 1 : p.b.leading);
    p.c.stride = size;
    kiln_product rest = p;
    p.a.columns = slice;
    p.c.count = whole;
    rest.a.columns = depth % slice;
    rest.c.count = count - whole;
    return gemm(c, p, a, b, parts) &&
           gemm(c, rest, a + whole * p.a.stride * bytes, b + whole * p.b.stride * bytes,
                parts + whole * size * bytes) &&
           did(bytes == 8 ? GEMV(double, Dgemv, wide) : GEMV(float, Sgemv, narrow),
               "a matrix product");
}

/* The libraries work in place, on a copy of the last operand. */
static bool copy_operand(const call *c, const kiln_matrices *to) {
    kiln_matrices from = kiln_matrices_of(c->terms, c->term, c->term->arity - 1);
    /* Matrices that lie alike go in one copy, and others a column at a time. */
    bool alike = from.leading == to->leading && from.stride == to->stride;
    size_t bytes = (size_t)kiln_type_bytes(c->term->type);
    int64_t extent = alike
                         ? (to->count - 1) * to->stride + (to->columns - 1) * to->leading + to->rows
                         : to->rows;
    bool ok = true;
    for (int64_t i = 0; ok && i < (alike ? to->count * to->columns > 0 : to->count * to->columns);
         i++)
        ok = KILN_DID(
            c->gpu->cu->MemcpyDtoDAsync((uintptr_t)matrix(c, to, i / to->columns) +
                                            (size_t)(i % to->columns * to->leading) * bytes,
                                        (uintptr_t)matrix(c, &from, i / to->columns) +
                                            (size_t)(i % to->columns * from.leading) * bytes,
                                        (size_t)extent * bytes, c->gpu->streams[c->stream]),
            "copying a matrix");
    return ok;
}

static bool factor(const call *c) {
    kiln_gpu *gpu = c->gpu;
    kiln_matrices l = kiln_matrices_of(c->terms, c->term, KILN_RESULT);
    int *status = (int *)kiln_compiled_address(
        &gpu->compiled, c->launch->passes[0]->body.stores.items[1]->buffer, c->at);
    bool ok = copy_operand(c, &l);
    for (int64_t i = 0; ok && i < l.count; i++)
        ok = kiln_cusolver_check(
                 (c->term->type == KILN_TYPE_F64 ? gpu->solver->Dpotrf : gpu->solver->Spotrf)(
                     gpu->solver_handle, CUBLAS_FILL_MODE_LOWER, (int)l.rows, matrix(c, &l, i),
                     (int)l.leading, (void *)(uintptr_t)gpu->solver_workspace, gpu->solver_elements,
                     status + i)) == KILN_OK;
    return ok;
}

#define TRSM(real, name)                                                                           \
    c->gpu->blas->name(c->gpu->handles[c->stream], CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER,       \
                       c->term->value ? CUBLAS_OP_T : CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT,           \
                       (int)x.rows, (int)x.columns, &(real){1}, matrix(c, &l, i), (int)l.leading,  \
                       matrix(c, &x, i), (int)x.leading)

/* A solve would magnify the rounding of TF32, so it never uses that. */
static bool solve(const call *c) {
    kiln_matrices l = kiln_matrices_of(c->terms, c->term, 0),
                  x = kiln_matrices_of(c->terms, c->term, KILN_RESULT);
    const char *what = "a triangular solve";
    bool ok = copy_operand(c, &x);
    for (int64_t i = 0; ok && x.columns && i < x.count; i++)
        ok = did(c->term->type == KILN_TYPE_F64 ? TRSM(double, Dtrsm) : TRSM(float, Strsm), what);
    return ok;
}

static bool make_ones(kiln_gpu *gpu) {
    ones values;
    for (int i = 0; i < KILN_MOST_SLICES; i++) values.wide[i] = values.narrow[i] = 1;
    const char *what = "starting cuBLAS";
    return KILN_DID(gpu->cu->MemAlloc(&gpu->ones, sizeof values), what) &&
           KILN_DID(gpu->cu->MemcpyHtoDAsync(gpu->ones, &values, sizeof values, gpu->streams[0]),
                    what) &&
           KILN_DID(gpu->cu->StreamSynchronize(gpu->streams[0]), what);
}

static bool start_cublas(kiln_gpu *gpu, int stream) {
    const kiln_cublas_api *blas = gpu->blas = kiln_cublas();
    const char *what = "starting cuBLAS";
    return blas && (gpu->ones || make_ones(gpu)) &&
           did(blas->Create(&gpu->handles[stream]), what) &&
           did(blas->SetStream(gpu->handles[stream], gpu->streams[stream]), what) &&
           did(blas->SetWorkspace(gpu->handles[stream], workspace_of(gpu, stream),
                                  KILN_CUBLAS_WORKSPACE),
               what);
}

bool kiln_gpu_call(kiln_gpu *gpu, const kiln_launch *launch, int stream, kiln_moment at) {
    const kiln_pass *pass = launch->passes[0];
    call c = {gpu, launch, pass->body.stores.items[0], gpu->compiled.plan.compiler.terms,
              at,  stream};
    if (pass->kind == KILN_PASS_FACTOR) return factor(&c);
    bool rounds = gpu->program->spec.tf32 && pass->kind == KILN_PASS_PRODUCT;
    return did(gpu->blas->SetMathMode(gpu->handles[stream],
                                      rounds ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
               "choosing a precision") &&
           (pass->kind == KILN_PASS_PRODUCT ? multiply(&c) : solve(&c));
}

/* ---- Starting and stopping ---- */

static bool size_factor(kiln_gpu *gpu, const kiln_term *term) {
    const kiln_cusolver_api *solver = gpu->solver = kiln_cusolver();
    if (!solver ||
        (!gpu->solver_handle &&
         (kiln_cusolver_check(solver->Create(&gpu->solver_handle)) != KILN_OK ||
          kiln_cusolver_check(solver->SetStream(gpu->solver_handle, gpu->streams[0])) != KILN_OK)))
        return false;
    kiln_matrices l = kiln_matrices_of(gpu->compiled.plan.compiler.terms, term, KILN_RESULT);
    int elements = 0, status = (term->type == KILN_TYPE_F64 ? solver->Dpotrf_bufferSize
                                                            : solver->Spotrf_bufferSize)(
                          gpu->solver_handle, CUBLAS_FILL_MODE_LOWER, (int)l.rows, NULL,
                          (int)l.leading, &elements);
    if (elements > gpu->solver_elements) gpu->solver_elements = elements;
    return kiln_cusolver_check(status) == KILN_OK;
}

bool kiln_gpu_start_libraries(kiln_gpu *gpu) {
    const kiln_plan *plan = &gpu->compiled.plan;
    bool ok = true;
    for (int l = 0; ok && l < plan->launch_count; l++) {
        const kiln_launch *launch = &plan->launches[l];
        if (launch->generated || !kiln_pass_calls_library(launch->passes[0])) continue;
        if (launch->passes[0]->kind == KILN_PASS_FACTOR)
            ok = size_factor(gpu, launch->passes[0]->body.stores.items[0]);
        else if (!gpu->handles[launch->stream])
            ok = start_cublas(gpu, launch->stream);
    }
    return ok && (!gpu->solver_handle ||
                  KILN_DID(gpu->cu->MemAlloc(&gpu->solver_workspace,
                                             sizeof(double) * ((size_t)gpu->solver_elements + 1)),
                           "allocating for cuSOLVER"));
}

void kiln_gpu_stop_libraries(kiln_gpu *gpu) {
    for (int s = 0; s < KILN_STREAMS; s++)
        if (gpu->handles[s]) gpu->blas->Destroy(gpu->handles[s]);
    if (gpu->solver_handle) gpu->solver->Destroy(gpu->solver_handle);
    if (gpu->ones) gpu->cu->MemFree(gpu->ones);
    if (gpu->solver_workspace) gpu->cu->MemFree(gpu->solver_workspace);
}
#endif
