/* The passes that are no generated kernel: products, factors and solves by OpenBLAS, and finding
 * the first of equal keys. */
#include "tensor/backends/cpu/calls.h"

#include <cblas.h>
#include <string.h>

/* OpenBLAS exports these, but its headers declare only BLAS. */
void spotrf_(const char *triangle, const blasint *size, float *a, const blasint *stride,
             blasint *failed_at);
void dpotrf_(const char *triangle, const blasint *size, double *a, const blasint *stride,
             blasint *failed_at);

typedef struct call {
    const kiln_compiled *compiled;
    const kiln_launch *launch;
    const kiln_term *term;
    kiln_moment at;
    int threads;
} call;

typedef struct range {
    int64_t first, last;
} range;

static range share_of(int64_t count, int part, int parts, int64_t unit) {
    return (range){count * part / parts & -unit,
                   part + 1 == parts ? count : count * (part + 1) / parts & -unit};
}

/* Threads take whole matrices if there are enough, and else a part of each. */
static range matrices_of(const call *c, int64_t count, int *part, int *parts) {
    *parts = c->threads;
    if (count < 2 * (int64_t)c->threads) return (range){0, count};
    range own = share_of(count, *part, c->threads, 1);
    *part = 0;
    *parts = 1;
    return own;
}

static void *element(const call *c, const kiln_matrices *m, int64_t matrix, int64_t row,
                     int64_t column) {
    int64_t within = m->by_columns ? column * m->leading + row : row * m->leading + column;
    return (char *)kiln_matrix_address(c->compiled, c->launch, m, c->at) +
           (matrix * m->stride + within) * kiln_type_bytes(c->term->type);
}

/* Threads cut the result's longer side, since each packs all of the operand that lacks it. */
static void multiply(void *context, int part) {
    const call *c = context;
    kiln_product p = kiln_product_of(c->compiled->plan.compiler.terms, c->term);
    int parts;
    range stack = matrices_of(c, p.c.count, &part, &parts), rows = {0, p.c.rows},
          columns = {0, p.c.columns};
    range *cut = p.c.rows >= p.c.columns ? &rows : &columns;
    *cut = share_of(cut->last, part, parts, 8);
    blasint m = (blasint)(rows.last - rows.first), n = (blasint)(columns.last - columns.first),
            k = (blasint)p.a.columns;
    enum CBLAS_TRANSPOSE form_a = p.a.by_columns ? CblasTrans : CblasNoTrans,
                         form_b = p.b.by_columns ? CblasTrans : CblasNoTrans;
    for (int64_t i = stack.first; m && n && i < stack.last; i++) {
        void *a = element(c, &p.a, i, rows.first, 0), *b = element(c, &p.b, i, 0, columns.first);
        void *result = element(c, &p.c, i, rows.first, columns.first);
        if (c->term->type == KILN_TYPE_F32)
            cblas_sgemm(CblasRowMajor, form_a, form_b, m, n, k, 1, a, (blasint)p.a.leading, b,
                        (blasint)p.b.leading, 0, result, (blasint)p.c.leading);
        else
            cblas_dgemm(CblasRowMajor, form_a, form_b, m, n, k, 1, a, (blasint)p.a.leading, b,
                        (blasint)p.b.leading, 0, result, (blasint)p.c.leading);
    }
}

/* The libraries work in place, on a copy of the last operand. */
static void copy_columns(const call *c, const kiln_matrices *to, int64_t matrix, range columns) {
    kiln_matrices from =
        kiln_matrices_of(c->compiled->plan.compiler.terms, c->term, c->term->arity - 1);
    for (int64_t j = columns.first; j < columns.last; j++)
        memcpy(element(c, to, matrix, 0, j), element(c, &from, matrix, 0, j),
               (size_t)(to->rows * kiln_type_bytes(c->term->type)));
}

static void factor(void *context, int part) {
    const call *c = context;
    kiln_matrices l = kiln_matrices_of(c->compiled->plan.compiler.terms, c->term, KILN_RESULT);
    int32_t *status = (int32_t *)kiln_compiled_address(
        c->compiled, c->launch->passes[0]->body.stores.items[1]->buffer, c->at);
    blasint size = (blasint)l.rows, leading = (blasint)l.leading, failed_at = 0;
    range stack = share_of(l.count, part, c->threads, 1);
    for (int64_t i = stack.first; i < stack.last; i++) {
        copy_columns(c, &l, i, (range){0, l.columns});
        if (c->term->type == KILN_TYPE_F32)
            spotrf_("L", &size, element(c, &l, i, 0, 0), &leading, &failed_at);
        else
            dpotrf_("L", &size, element(c, &l, i, 0, 0), &leading, &failed_at);
        status[i] = (int32_t)failed_at;
    }
}

static void solve(void *context, int part) {
    const call *c = context;
    const kiln_terms *terms = c->compiled->plan.compiler.terms;
    kiln_matrices l = kiln_matrices_of(terms, c->term, 0),
                  x = kiln_matrices_of(terms, c->term, KILN_RESULT);
    int parts;
    range stack = matrices_of(c, x.count, &part, &parts),
          columns = share_of(x.columns, part, parts, 8);
    blasint size = (blasint)x.rows, count = (blasint)(columns.last - columns.first);
    enum CBLAS_TRANSPOSE form = c->term->value ? CblasTrans : CblasNoTrans;
    for (int64_t i = stack.first; count && i < stack.last; i++) {
        void *lower = element(c, &l, i, 0, 0), *sides = element(c, &x, i, 0, columns.first);
        copy_columns(c, &x, i, columns);
        if (c->term->type == KILN_TYPE_F32)
            cblas_strsm(CblasColMajor, CblasLeft, CblasLower, form, CblasNonUnit, size, count, 1,
                        lower, (blasint)l.leading, sides, (blasint)x.leading);
        else
            cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, form, CblasNonUnit, size, count, 1,
                        lower, (blasint)l.leading, sides, (blasint)x.leading);
    }
}

/* The table holds one more than the position of each key that it has met. */
static void find_firsts(const call *c) {
    const kiln_buffer *scratch = c->launch->passes[0]->to, *result = c->term->buffer;
    const int64_t *keys =
        (int64_t *)kiln_compiled_address(c->compiled, c->term->in[0]->buffer, c->at);
    int64_t *table = (int64_t *)kiln_compiled_address(c->compiled, scratch, c->at);
    void *firsts = (void *)kiln_compiled_address(c->compiled, result, c->at);
    int bits = 63 - __builtin_clzll((uint64_t)scratch->layout.count);
    memset(table, 0, sizeof *table << bits);
    for (int64_t i = 0; i < result->layout.count; i++) {
        uint64_t at = (uint64_t)keys[i] * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
        while (table[at] && keys[table[at] - 1] != keys[i]) at = (at + 1) % (UINT64_C(1) << bits);
        if (!table[at]) table[at] = i + 1;
        if (c->term->type == KILN_TYPE_I64)
            ((int64_t *)firsts)[i] = table[at] - 1;
        else
            ((int32_t *)firsts)[i] = (int32_t)(table[at] - 1);
    }
}

void kiln_cpu_call(const kiln_compiled *compiled, kiln_thread_pool *pool, const kiln_launch *launch,
                   kiln_moment at) {
    const kiln_pass *pass = launch->passes[0];
    call c = {compiled, launch, pass->body.stores.items[0], at,
              pool ? compiled->plan.compiler.machine.cores : 1};
    if (pass->kind == KILN_PASS_FIRST) return find_firsts(&c);
    kiln_thread_task *job = pass->kind == KILN_PASS_PRODUCT  ? multiply
                            : pass->kind == KILN_PASS_FACTOR ? factor
                                                             : solve;
    if (pool)
        kiln_thread_pool_run(pool, job, &c);
    else
        job(&c, 0);
}
