/* The CPU's product kernel, at each width of vector that this processor has: every edge of a tile,
 * a band and a block, in every orientation. */
#include "tensor/kernels/cpu_product_call.h"
#include "tensor/toolchain/cpu_compiler.h"
#include "tensor/toolchain/embedded.h"
#include "tensor/toolchain/processor.h"
#include "tests/support/testing.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PADDING = 3, WIDEST_VECTOR = 64 };

typedef struct matrix {
    int bytes; /* of an element */
    int64_t down, across, count;
    char *values;
} matrix;

static char *place(matrix m, int64_t i, int64_t j) {
    return m.values + (i * m.down + j * m.across) * m.bytes;
}

static double get(matrix m, int64_t i, int64_t j) {
    return m.bytes == 4 ? *(float *)place(m, i, j) : *(double *)place(m, i, j);
}

/* All that lies around its elements is NaN. */
static matrix make_matrix(int bytes, int64_t rows, int64_t columns, bool by_columns) {
    int64_t leading = (by_columns ? rows : columns) + PADDING;
    matrix m = {bytes, by_columns ? 1 : leading, by_columns ? leading : 1,
                .count = (by_columns ? columns : rows) * leading + WIDEST_VECTOR};
    assert_non_null(m.values = malloc((size_t)(m.count * bytes)));
    memset(m.values, 0xff, (size_t)(m.count * bytes));
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++) {
            double value = (double)((i * 7919 + j * 104729 + i * j) % 2001 - 1000) / 999;
            if (bytes == 4)
                *(float *)place(m, i, j) = (float)value;
            else
                *(double *)place(m, i, j) = value;
        }
    return m;
}

static void assert_product(matrix a, matrix b, matrix c, const k_product_call *call) {
    double tolerance = 4 * (double)call->depth * (c.bytes == 4 ? FLT_EPSILON : DBL_EPSILON);
    for (int64_t i = 0; i < call->rows; i++)
        for (int64_t j = 0; j < call->columns; j++) {
            double sum = 0;
            for (int64_t k = 0; k < call->depth; k++) sum += get(a, i, k) * get(b, k, j);
            assert_close(get(c, i, j), sum, tolerance, 0);
        }
}

/* The result is made whole, and then in four parts, which must not change a bit of it or write
 * beyond it. */
static void check(k_product_function *multiply, int bytes, const int64_t size[3], int turns) {
    int64_t rows = size[0], columns = size[1], depth = size[2];
    matrix a = make_matrix(bytes, rows, depth, turns & 1),
           b = make_matrix(bytes, depth, columns, turns & 2),
           c = make_matrix(bytes, rows, columns, false),
           parts = make_matrix(bytes, rows, columns, false);
    void *workspace = aligned_alloc(WIDEST_VECTOR, K_WORKSPACE_BYTES);
    assert_non_null(workspace);
    k_product_call call = {a.values, b.values, c.values, workspace, rows,     columns,
                           depth,    a.down,   a.across, b.down,    b.across, c.down};
    multiply(&call);
    assert_product(a, b, c, &call);
    for (int part = 4; part-- > 0;) {
        int64_t i = part & 1 ? rows / 3 : 0, j = part & 2 ? columns / 3 : 0;
        call.a = place(a, i, 0);
        call.b = place(b, 0, j);
        call.c = place(parts, i, j);
        call.rows = part & 1 ? rows - i : rows / 3;
        call.columns = part & 2 ? columns - j : columns / 3;
        multiply(&call);
    }
    assert_memory_equal(c.values, parts.values, (size_t)(c.count * bytes));
    for (int64_t at = 0; at < c.count; at++)
        assert_true((at < rows * c.down && at % c.down < columns) || isnan(get(c, 0, at)));
    void *owned[] = {a.values, b.values, c.values, parts.values, workspace};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
}

static void check_kernel(int bytes, int vector_bytes) {
    static const int64_t sizes[][3] = {{1, 1, 1},    {5, 7, 0},     {6, 64, 16},    {7, 33, 5},
                                       {8, 48, 17},  {9, 16, 400},  {11, 97, 33},   {16, 32, 2},
                                       {150, 70, 9}, {53, 270, 19}, {13, 300, 769}, {2, 7000, 3}};
    KILN_SCOPED_TEXT source = {0};
    /* A narrower processor has fewer registers too. */
    if (vector_bytes < WIDEST_VECTOR) kiln_text_add(&source, "#undef __AVX512F__\n");
    kiln_add_vector_file(&source, "cpu_product.h", 8 * bytes, vector_bytes / bytes);
    kiln_cpu_module *module = kiln_cpu_compile(kiln_text_string(&source), false);
    assert_ok(module ? KILN_OK : KILN_FAILED);
    k_product_function *multiply = (k_product_function *)kiln_cpu_symbol(module, "k_product");
    assert_non_null(multiply);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        for (int turns = 0; turns < 4; turns++) check(multiply, bytes, sizes[i], turns);
    kiln_cpu_module_destroy(module);
}

static void products_are_right_however_they_are_cut(void **state) {
    (void)state;
    for (int vector_bytes = 16; vector_bytes <= kiln_cpu_vector_bytes(); vector_bytes *= 2)
        for (int bytes = 4; bytes <= 8; bytes *= 2) check_kernel(bytes, vector_bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(products_are_right_however_they_are_cut)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
