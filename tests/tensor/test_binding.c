/* Sorting rows and copying arrays give what plain loops give, in any layout and on several threads.
 */
#include "tests/support/testing.h"

#include "base/table.h"
#include "tensor/graph/cells.h"
#include "tensor/terms/sorting.h"
#include "tensor/terms/transfer.h"

#include <math.h>
#include <stdlib.h>

enum { ROWS, COLUMNS, MANY = (1 << 21) + 77 };

/* A worker has the rows from 5 on, and `order` may reverse them. */
static void check(int64_t rows, int64_t columns, int64_t keys, bool transposed, bool reversed) {
    kiln_axis axes[] = {{.size = rows + 5, .local = rows, .offset = 5},
                        {.size = columns, .local = columns}};
    kiln_terms terms = {.axes = axes, .axis_count = 2};
    int64_t all = (rows + 5) * columns, *order = KILN_NEW(&terms.arena, int64_t, rows);
    double *key = KILN_NEW(&terms.arena, double, rows), *back = KILN_NEW(&terms.arena, double, all);
    float *host = KILN_NEW(&terms.arena, float, all), *stored = KILN_NEW(&terms.arena, float, all);
    for (int64_t i = 0; i < all; i++) host[i] = (float)i;
    for (int64_t i = 0; i < rows; i++) {
        order[i] = reversed ? rows - 1 - i : i;
        key[i] = keys ? (double)(kiln_hash_word(1, (uint64_t)i) % (uint64_t)keys) : 0;
    }
    if (reversed) axes[ROWS].order = order;
    if (keys)
        axes[ROWS].sorting = kiln_sort_rows(&terms, &(kiln_term){.axes = {1, {ROWS}}}, key, keys);
    kiln_layout layout = {.type = KILN_TYPE_F32,
                          .axes = {2, {ROWS, COLUMNS}},
                          .strides = {transposed ? 1 : columns, transposed ? rows : 1}};
    kiln_dims dims = {2, {ROWS, COLUMNS}};
    kiln_pack(&terms, dims, (kiln_source){host, KILN_F32, NULL}, &layout, stored);
    kiln_unpack(&terms, dims, &layout, stored, back);

    int64_t *next = KILN_NEW(&terms.arena, int64_t, keys + 2), wrong = 0;
    for (int64_t i = 0; i < rows; i++) next[(int64_t)key[i] + 1]++;
    for (int64_t k = 0; k < keys; k++)
        wrong += (next[k + 1] += next[k]) != axes[ROWS].sorting->ends[k];
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0, at = next[(int64_t)key[i]]++; j < columns; j++)
            wrong += stored[at * layout.strides[ROWS] + j * layout.strides[COLUMNS]] !=
                     host[(5 + order[i]) * columns + j];
    for (int64_t i = 0; i < all; i++) wrong += back[i] != (i < 5 * columns ? 0 : host[i]);
    kiln_arena_free(&terms.arena);
    assert_int_equal(wrong, 0);
}

static void every_layout_is_packed_and_unpacked(void **state) {
    (void)state;
    const int64_t rows[] = {0, 1, 15, 203}, columns[] = {1, 3, 70}, keys[] = {0, 1, 9, 1000};
    for (int i = 0; i < 4 * 3 * 4 * 4; i++)
        check(rows[i % 4], columns[i / 4 % 3], keys[i / 12 % 4], i / 48 % 2, i / 96);
}

static void large_arrays_are_shared_among_threads(void **state) {
    (void)state;
    check(MANY, 1, 1000, false, true);
    check(MANY, 1, 1000, false, false);
    check(MANY / 33, 34, 0, true, false);
    check(17, MANY / 16, 3, false, false);
}

static unsigned contents_with(double number, kiln_dtype dtype, int64_t at) {
    enum { COUNT = 700 };
    double doubles[COUNT];
    float floats[COUNT];
    for (int i = 0; i < COUNT; i++) floats[i] = (float)(doubles[i] = i == at ? number : -1);
    kiln_node array = {.shape = {1, {COUNT}}, .source = {doubles, dtype, NULL}};
    if (dtype == KILN_F32) array.source.values = floats;
    return kiln_array_contents(&array) ^
           (KILN_HOLDS_MINUS_ONE | KILN_HOLDS_NO_U8 | KILN_HOLDS_NO_U16);
}

static void one_number_shows_in_the_contents(void **state) {
    (void)state;
    enum { ROUNDED = KILN_HOLDS_POSITIVE | KILN_HOLDS_INEXACT };
    const struct {
        double number;
        unsigned kinds;
    } cases[] = {{0, KILN_HOLDS_ZERO},
                 {1, KILN_HOLDS_ONE},
                 {NAN, KILN_HOLDS_NAN},
                 {INFINITY, KILN_HOLDS_PLUS_INFINITY},
                 {-INFINITY, KILN_HOLDS_MINUS_INFINITY},
                 {0x1p20, KILN_HOLDS_POSITIVE},
                 {-0x1p21, KILN_HOLDS_NEGATIVE | KILN_HOLDS_LARGE},
                 {1 + 1e-12, ROUNDED},
                 {1 - 1e-12, ROUNDED},
                 {1e-300, ROUNDED},
                 {-1 - 1e-12, KILN_HOLDS_NEGATIVE | KILN_HOLDS_INEXACT},
                 {0x1p20 + 1e-6, ROUNDED | KILN_HOLDS_LARGE},
                 {1e300, ROUNDED | KILN_HOLDS_LARGE}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (int64_t at = 0; at < 700; at += 233) {
            assert_int_equal(contents_with(cases[i].number, KILN_F64, at), cases[i].kinds);
            if (!(cases[i].kinds & KILN_HOLDS_INEXACT))
                assert_int_equal(contents_with(cases[i].number, KILN_F32, at), cases[i].kinds);
        }
}

/* The number lies where no sample looks. */
static void one_number_decides_the_narrow_type(void **state) {
    (void)state;
    enum { COUNT = 1 << 16, AT = 2000 };
    static double doubles[COUNT];
    static float floats[COUNT];
    const struct {
        double number;
        kiln_dtype dtype;
    } cases[] = {{255, KILN_U8}, {256, KILN_U16}, {65535, KILN_U16}, {65536, 0},  {-1, 0},
                 {-0.0, 0},      {0.5, 0},        {0x1p-40, 0},      {0x1p23, 0}, {0x1p31, 0},
                 {NAN, 0},       {INFINITY, 0},   {3 + 1e-12, 0}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        floats[AT] = (float)(doubles[AT] = cases[i].number);
        kiln_node array = {
            .kind = KILN_REAL, .shape = {1, {COUNT}}, .source = {doubles, KILN_F64, NULL}};
        kiln_node single = array;
        single.source = (kiln_source){floats, KILN_F32, NULL};
        assert_int_equal(kiln_narrow_dtype(&array), cases[i].dtype);
        assert_int_equal(kiln_narrow_dtype(&single), floats[AT] == 3 ? KILN_U8 : cases[i].dtype);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_number_decides_the_narrow_type),
        cmocka_unit_test(every_layout_is_packed_and_unpacked),
        cmocka_unit_test(large_arrays_are_shared_among_threads),
        cmocka_unit_test(one_number_shows_in_the_contents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
