/* The passes that are no generated kernel: products by a fixed one, factors and solves by OpenBLAS,
 * and finding the first of equal keys. */
#include "tensor/backends/cpu/calls.h"

#include "tensor/toolchain/embedded.h"

#include <cblas.h>
#include <math.h>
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
    kiln_product product;
    k_product_function *multiply;
    char *workspace;
} call;

typedef struct range {
    int64_t first, last;
} range;

static range share_of(int64_t count, int part, int parts, int64_t unit) {
    int64_t units = kiln_divide_up(count, unit), last = units * (part + 1) / parts * unit;
    return (range){units * part / parts * unit, last < count ? last : count};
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

/* ---- Products ---- */

kiln_status kiln_cpu_products_load(kiln_cpu_products *products, const kiln_plan *plan) {
    for (int p = 0; p < plan->pass_count; p++) {
        if (plan->passes[p]->kind != KILN_PASS_PRODUCT) continue;
        int bytes = kiln_type_bytes(plan->passes[p]->body.stores.items[0]->type), wide = bytes == 8;
        if (products->modules[wide]) continue;
        KILN_SCOPED_TEXT source = {0};
        kiln_add_vector_file(&source, "cpu_product.h", 8 * bytes, kiln_cpu_vector_bytes() / bytes);
        if (source.failed || !(products->modules[wide] = kiln_cpu_compile(source.chars, false)))
            return KILN_FAILED;
        *(void **)&products->functions[wide] =
            kiln_cpu_symbol(products->modules[wide], "k_product");
        if (!products->functions[wide]) return KILN_FAILED;
    }
    return KILN_OK;
}

void kiln_cpu_products_free(kiln_cpu_products *products) {
    kiln_cpu_module_destroy(products->modules[0]);
    kiln_cpu_module_destroy(products->modules[1]);
}

enum { ROWS_AT_ONCE = 2, COLUMNS_AT_ONCE = 16 };

/* Threads share a result as a grid, with this many parts across. Each reads all of a for its rows
 * and all of b for its columns, which costs as much as some more columns and rows would. */
static int parts_across(kiln_matrices c, int parts) {
    enum { READING_A = 16, READING_B = 8 };
    int best = 1;
    double least = INFINITY;
    for (int across = 1; across <= parts; across++) {
        int64_t rows = kiln_round_up(kiln_divide_up(c.rows, parts / across), ROWS_AT_ONCE),
                columns = kiln_round_up(kiln_divide_up(c.columns, across), COLUMNS_AT_ONCE);
        double cost = (double)(rows + READING_B) * (double)(columns + READING_A);
        if (cost >= least) continue;
        least = cost;
        best = across;
    }
    return best;
}

static void multiply(void *context, int thread) {
    const call *c = context;
    const kiln_product *p = &c->product;
    int part = thread, parts;
    range stack = matrices_of(c, p->c.count, &part, &parts);
    int across = parts_across(p->c, parts), down = parts / across;
    if (part >= across * down) return;
    range rows = share_of(p->c.rows, part / across, down, ROWS_AT_ONCE),
          columns = share_of(p->c.columns, part % across, across, COLUMNS_AT_ONCE);
    for (int64_t i = stack.first; rows.first < rows.last && i < stack.last; i++)
        c->multiply(
            &(k_product_call){.a = element(c, &p->a, i, rows.first, 0),
                              .b = element(c, &p->b, i, 0, columns.first),
                              .c = element(c, &p->c, i, rows.first, columns.first),
                              .workspace = c->workspace + (int64_t)thread * K_WORKSPACE_BYTES,
                              .rows = rows.last - rows.first,
                              .columns = columns.last - columns.first,
                              .depth = p->a.columns,
                              .a_down = p->a.by_columns ? 1 : p->a.leading,
                              .a_across = p->a.by_columns ? p->a.leading : 1,
                              .b_down = p->b.by_columns ? 1 : p->b.leading,
                              .b_across = p->b.by_columns ? p->b.leading : 1,
                              .c_down = p->c.leading});
}

/* ---- Factors and solves ---- */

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

/* ---- Keys ---- */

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

void kiln_cpu_call(const kiln_compiled *compiled, const kiln_cpu_products *products,
                   char *workspace, kiln_thread_pool *pool, const kiln_launch *launch,
                   kiln_moment at) {
    const kiln_pass *pass = launch->passes[0];
    call c = {compiled, launch, pass->body.stores.items[0], at,
              .threads = pool ? compiled->plan.compiler.machine.cores : 1};
    if (pass->kind == KILN_PASS_PRODUCT) {
        c.product = kiln_product_of(compiled->plan.compiler.terms, c.term);
        c.multiply = products->functions[c.term->type == KILN_TYPE_F64];
        c.workspace = workspace;
    }
    if (pass->kind == KILN_PASS_FIRST) return find_firsts(&c);
    kiln_thread_task *job = pass->kind == KILN_PASS_PRODUCT  ? multiply
                            : pass->kind == KILN_PASS_FACTOR ? factor
                                                             : solve;
    if (pool)
        kiln_thread_pool_run(pool, job, &c);
    else
        job(&c, 0);
}
