/* The graph's calls against values worked out by hand. Every backend, the reference too, shares
 * lowering and simplification, so comparing backends cannot find a fault in those. */
#include "tensor/special.h"
#include "tests/tensor/expectations.h"

#define VECTOR(...) varying(kiln_vector(__VA_ARGS__))

static kiln_tensor two_by_three(void) {
    return varying(kiln_reshape(kiln_vector(1, 2, 3, 4, 5, 6), 2, 3));
}
static kiln_tensor slope(kiln_tensor y, kiln_tensor x) { return kiln_grad(kiln_total(y), x); }

#define assert_shape(t, text) assert_string_equal(kiln_shape_format(kiln_shape_of(t)).chars, text)

/* ---- Shapes and indexing ---- */

static void shapes_follow_numpy(void **state) {
    (void)state;
    open_graph();
    kiln_tensor t = kiln_full(0, 2, 3, 4);
    assert_int_equal(kiln_rank(t), 3);
    assert_int_equal(kiln_size(t, -1), 4);
    assert_shape(kiln_add(kiln_full(0, 3, 1), kiln_full(0, 2, 1, 0)), "(2, 3, 0)");
    assert_shape(kiln_unsqueeze(t, -2), "(2, 3, 1, 4)");
    assert_shape(kiln_transpose(t, 0, -1), "(4, 3, 2)");
    assert_shape(kiln_reshape(t, 4, -1), "(4, 6)");
    assert_shape(kiln_take(t, kiln_full(0, 5, 6), 1), "(2, 5, 6, 4)");
    assert_shape(kiln_at(t, 1), "(3, 4)");
    assert_shape(kiln_slice(t, 1, 1, 1), "(2, 0, 4)");
    assert_shape(kiln_matmul(t, kiln_full(0, 7, 1, 4, 5)), "(7, 2, 3, 5)");
    assert_shape(kiln_matmul(kiln_full(0, 3), t), "(2, 4)");
    assert_shape(kiln_particles(t, 5), "(5, 2, 3, 4)");
    assert_close(kiln_item(kiln_sum(kiln_arange(5), 0)), 10, 0, 0);
    const kiln_source codes = {(const int32_t[]){1, 3, 0, 2}, KILN_I32, NULL};
    for (int size = 4; size <= 5; size++) {
        kiln_tensor index = kiln_index_array(kiln_graph_format("%d", size), codes, SHAPE(4), size);
        assert_close(kiln_item(kiln_max(index, 0)), 3, 0, 0);
    }
}

static void add_rearrangements(void) {
    kiln_tensor t = two_by_three(), flipped = kiln_transpose(t, 0, 1);
    expect(flipped, 1, 4, 2, 5, 3, 6);
    expect(kiln_reshape(t, 3, 2), 1, 2, 3, 4, 5, 6);
    expect(kiln_reshape(flipped, 2, 3), 1, 4, 2, 5, 3, 6);
    expect(kiln_sum(kiln_reshape(t, 3, 1, 2), 0), 9, 12);
    expect(kiln_transpose(kiln_reshape(kiln_arange(12), 2, 3, 2), 0, 2), 0, 6, 2, 8, 4, 10, 1, 7, 3,
           9, 5, 11);
    expect(kiln_add(kiln_unsqueeze(kiln_vector(10, 20), 1), t), 11, 12, 13, 24, 25, 26);
    expect(kiln_expand(kiln_at(t, 1), SHAPE(2, 3)), 4, 5, 6, 4, 5, 6);
    expect(kiln_take(t, kiln_vector(2, 0, 2), 1), 3, 1, 3, 6, 4, 6);
    expect(kiln_take(t, kiln_reshape(kiln_vector(2, 0, 1, 1), 2, 2), -1), 3, 1, 2, 2, 6, 4, 5, 5);
    expect(kiln_at(kiln_vector(7, 8, 9), VECTOR(2, 3, -1, 0.5, NAN, 0)), 9, NAN, NAN, NAN, NAN, 7);
    expect(kiln_slice(t, 1, 3, 1), 2, 3, 5, 6);
    expect(kiln_concatenate(t, kiln_slice(t, 0, 1, 1), 1), 1, 2, 3, 1, 4, 5, 6, 4);
    expect(kiln_concatenate(kiln_full(0, 1, 3), t, 0), 0, 0, 0, 1, 2, 3, 4, 5, 6);
    expect(kiln_concatenate(kiln_full(0, 0, 3), t, 0), 1, 2, 3, 4, 5, 6);
    expect(slope(kiln_take(t, kiln_vector(2, 0, 2), 1), t), 1, 0, 2, 1, 0, 2);
}

static void add_reductions(void) {
    kiln_tensor t = two_by_three(), tied = VECTOR(3, 1, 3), nothing = varying(kiln_full(1, 2, 0));
    expect(kiln_sum(t, 0), 5, 7, 9);
    expect(kiln_mean(t, -1), 2, 5);
    expect(kiln_max(t, 1), 3, 6);
    expect(kiln_min(t, 0), 1, 2, 3);
    expect(kiln_logsumexp(kiln_add(kiln_log(t), 30), 1), 30 + log(6), 30 + log(15));
    expect(kiln_logsumexp(VECTOR(1000, 1000), 0), 1000 + M_LN2);
    expect(kiln_logsumexp(VECTOR(-INFINITY, -INFINITY), 0), -INFINITY);
    expect(kiln_logaddexp(VECTOR(-INFINITY, INFINITY, 0), VECTOR(-INFINITY, INFINITY, 0)),
           -INFINITY, INFINITY, M_LN2);
    expect(kiln_max(VECTOR(1, NAN, 2), 0), NAN);
    expect(slope(kiln_max(tied, 0), tied), 0.5, 0, 0.5);
    expect(kiln_sum(nothing, 1), 0, 0);
    expect(kiln_max(nothing, 1), -INFINITY, -INFINITY);
    expect(kiln_matmul(t, kiln_vector(1, 0, -1)), -2, -2);
    expect(kiln_matmul(kiln_vector(1, -1), t), -3, -3, -3);
    expect(kiln_matmul(t, kiln_transpose(t, 0, 1)), 14, 32, 32, 77);
}

/* Equal sizes tie nothing. */
static void add_axes_of_equal_size(void) {
    kiln_tensor v = VECTOR(1, 2, 4), m = varying(kiln_reshape(kiln_vector(1, 2, 3, 4), 2, 2));
    kiln_tensor gaps = kiln_sub(kiln_unsqueeze(v, 1), v);
    expect(gaps, 0, -1, -3, 1, 0, -2, 3, 2, 0);
    expect(slope(kiln_square(gaps), v), -16, -4, 20);
    expect(kiln_sub(m, kiln_transpose(m, 0, 1)), 0, -1, 1, 0);
    expect(kiln_matmul(m, m), 7, 10, 15, 22);
    expect(slope(kiln_matmul(m, m), m), 7, 11, 9, 13);
    expect(kiln_div(m, kiln_sum(m, 1)), 1.0 / 3, 2.0 / 7, 1, 4.0 / 7);
    expect(kiln_sub(v, kiln_sum(v, 0)), -6, -5, -3);

    kiln_tensor shared = VECTOR(1, 2, 4);
    kiln_tensor down = kiln_label(shared, 0, kiln_graph_plate("down", 3, 3));
    kiln_tensor across = kiln_label(shared, 0, kiln_graph_plate("across", 3, 3));
    kiln_tensor grid = kiln_mul(kiln_unsqueeze(kiln_square(down), 1), across);
    expect(grid, 1, 2, 4, 4, 8, 16, 16, 32, 64);
    expect(slope(grid, shared), 35, 49, 77);
}

static void add_large_integers(void) {
    kiln_tensor i = kiln_arange(3), now = kiln_add(i, kiln_step());
    kiln_tensor past_float = kiln_add(i, 16777217), past_int = kiln_add(now, 2147483647);
    expect(past_float, 16777217, 16777218, 16777219);
    expect(kiln_eq(kiln_add(now, 16777216), 16777217), 0, 1, 0);
    expect(kiln_sum(past_float, 0), 50331654);
    expect(kiln_maximum(kiln_neg(past_float), -16777218), -16777217, -16777218, -16777218);
    expect(past_int, 2147483647, 2147483648, 2147483649);
    expect(kiln_max(past_int, 0), 2147483649);
    expect(kiln_abs(kiln_neg(past_int)), 2147483647, 2147483648, 2147483649);
    expect(kiln_mul(kiln_add(i, 65535), 65537), 4294967295, 4295032832, 4295098369);
    expect(kiln_mod(past_int, kiln_integer(10)), 7, 8, 9);
    expect(kiln_floor_div(past_int, kiln_integer(2)), 1073741823, 1073741824, 1073741824);
    expect(kiln_at(kiln_arange(20000000), kiln_vector(16777217, 19999999)), 16777217, 19999999);
    kiln_tensor grid = kiln_reshape(kiln_arange(5000000000), 50000, 100000);
    expect(kiln_at(kiln_at(grid, 49999), 3), 4999900003);
    expect(kiln_square(kiln_add(i, INT64_C(1) << 40)), 0x1p80, 0x1p80 + 0x1p41, 0x1p80 + 0x1p42);
    expect(kiln_div(i, 2), 0, 0.5, 1);
}

static void axes_and_indices_give_the_right_elements(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    add_rearrangements();
    add_reductions();
    add_axes_of_equal_size();
    add_large_integers();
    check_expectations(on);
}

/* ---- Simplification, in the order of terms/simplify.c and terms/sums.c ---- */

static void add_arithmetic_rules(void) {
    kiln_tensor x = VECTOR(2, -4), y = VECTOR(8, 0.5), s = varying(kiln_scalar(3));
    kiln_tensor minus_x = kiln_neg(x), minus_y = kiln_neg(y), odd = VECTOR(NAN, INFINITY);
    expect(kiln_cast(kiln_cast(x, KILN_WIDE), KILN_REAL), 2, -4);
    expect(kiln_add(0, x, 0), 2, -4);
    expect(kiln_add(x, minus_y), -6, -4.5);
    expect(kiln_add(minus_x, y), 6, 4.5);
    expect(kiln_sub(x, 0), 2, -4);
    expect(kiln_sub(0, x), -2, 4);
    expect(kiln_sub(x, minus_y), 10, -3.5);
    expect(kiln_sub(minus_x, y), -10, 3.5);
    expect(kiln_sub(kiln_add(x, y), y), 2, -4);
    expect(kiln_sub(kiln_add(x, y), x), 8, 0.5);
    expect(kiln_mul(x, x), 4, 16);
    expect(kiln_mul(1, x, 1), 2, -4);
    expect(kiln_mul(x, -1), -2, 4);
    expect(kiln_mul(kiln_arange(2), 0), 0, 0);
    expect(kiln_mul(odd, 0), NAN, NAN);
    expect(kiln_mul(minus_x, y), -16, 2);
    expect(kiln_mul(minus_x, minus_y), 16, -2);
    expect(kiln_mul(x, s, 5), 30, -60);
    expect(kiln_mul(s, 2, 5), 30);
    expect(kiln_div(x, 1), 2, -4);
    expect(kiln_div(1, x), 0.5, -0.25);
    expect(kiln_floor(kiln_div(kiln_vector(49, 98), 49)), 1, 2);
    expect(kiln_div(minus_x, y), -0.25, 8);
    expect(kiln_div(kiln_mul(x, y), y), 2, -4);
    expect(kiln_div(kiln_mul(x, kiln_vector(0, 3)), kiln_vector(0, 3)), NAN, -4);
    expect(kiln_div(x, s), 2.0 / 3, -4.0 / 3);
    expect(kiln_div(6, x), 3, -1.5);
    expect(kiln_floor_div(kiln_arange(2), kiln_integer(1)), 0, 1);
    expect(kiln_pow(x, 2), 4, 16);
    expect(kiln_pow(x, 1), 2, -4);
}

static void add_unary_rules(void) {
    kiln_tensor x = VECTOR(2, -4), far = VECTOR(-1000, 1000);
    expect(kiln_neg(kiln_neg(x)), 2, -4);
    expect(kiln_square(kiln_neg(x)), 4, 16);
    expect(kiln_abs(kiln_neg(x)), 2, 4);
    expect(kiln_poison(kiln_neg(VECTOR(1, INFINITY))), 0, NAN);
    expect(kiln_log(kiln_exp(far)), -1000, 1000);
    expect(kiln_exp(kiln_log(x)), 2, NAN);
    expect(kiln_square(kiln_sqrt(x)), 2, NAN);
    expect(kiln_log(kiln_sigmoid(far)), -1000, 0);
    expect(kiln_log1p(kiln_exp(far)), 0, 1000);
    kiln_tensor kept = kiln_keep_below_one(kiln_keep_positive(kiln_sigmoid(far)));
    kiln_tensor checked = kiln_add(kept, kiln_where(kiln_gt(far, 0), 0.0, NAN));
    expect(kiln_log(kiln_keep_positive(kiln_exp(far))), -1000, 1000);
    expect(kiln_log(kept), -1000, 0);
    expect(kiln_log1p(kiln_neg(checked)), NAN, -1000);
    expect(kiln_log1p(kiln_neg(kiln_sigmoid(far))), 0, -1000);
    expect(kiln_isnan(kiln_arange(2)), 0, 0);
    expect(kiln_detach(kiln_vector(5, 6)), 5, 6);
    expect(slope(kiln_mul(x, kiln_detach(x)), x), 2, -4);
}

/* p, q and r run through all eight cases. */
static void add_logic_rules(void) {
    kiln_tensor p = kiln_gt(VECTOR(0, 0, 0, 0, 1, 1, 1, 1), 0),
                q = kiln_gt(VECTOR(0, 0, 1, 1, 0, 0, 1, 1), 0);
    kiln_tensor r = kiln_gt(VECTOR(0, 1, 0, 1, 0, 1, 0, 1), 0), i = kiln_arange(8);
    expect(kiln_not(kiln_not(p)), 0, 0, 0, 0, 1, 1, 1, 1);
    expect(kiln_and(p, p), 0, 0, 0, 0, 1, 1, 1, 1);
    expect(kiln_and(1, kiln_and(p, 1)), 0, 0, 0, 0, 1, 1, 1, 1);
    expect(kiln_or(0, kiln_or(p, 0)), 0, 0, 0, 0, 1, 1, 1, 1);
    expect(kiln_and(p, 0), 0, 0, 0, 0, 0, 0, 0, 0);
    expect(kiln_or(1, p), 1, 1, 1, 1, 1, 1, 1, 1);
    expect(kiln_and(p, kiln_not(p)), 0, 0, 0, 0, 0, 0, 0, 0);
    expect(kiln_or(kiln_not(p), p), 1, 1, 1, 1, 1, 1, 1, 1);
    expect(kiln_or(p, kiln_and(p, q)), 0, 0, 0, 0, 1, 1, 1, 1);
    expect(kiln_or(kiln_and(p, q), q), 0, 0, 1, 1, 0, 0, 1, 1);
    expect(kiln_or(kiln_and(p, q), kiln_and(p, r)), 0, 0, 0, 0, 0, 1, 1, 1);
    expect(kiln_or(kiln_and(p, q), kiln_and(q, r)), 0, 0, 0, 1, 0, 0, 1, 1);
    expect(kiln_where(1, i, 9), 0, 1, 2, 3, 4, 5, 6, 7);
    expect(kiln_where(0, i, 9), 9, 9, 9, 9, 9, 9, 9, 9);
    expect(kiln_where(p, i, i), 0, 1, 2, 3, 4, 5, 6, 7);
    expect(kiln_where(kiln_not(p), i, 9), 0, 1, 2, 3, 9, 9, 9, 9);
    expect(kiln_add(kiln_ne(p, q), kiln_ge(q, r)), 1, 0, 2, 2, 2, 1, 1, 1);
}

static void add_sum_rules(void) {
    kiln_tensor t = two_by_three(), v = VECTOR(1, 2, 4), s = varying(kiln_scalar(3));
    kiln_tensor data = kiln_vector(10, 20, 40), column = kiln_unsqueeze(VECTOR(2, -1), 1);
    expect(kiln_sum(kiln_full(0, 3), 0), 0);
    expect(kiln_sum(kiln_full(s, 5), 0), 15);
    expect(kiln_max(kiln_full(s, 5), 0), 3);
    expect(kiln_sum(kiln_neg(kiln_mul(t, column)), 1), -12, 15);
    expect(kiln_sum(kiln_mul(kiln_mul(v, column), kiln_mul(data, s)), 1), 1260, -630);
    expect(kiln_sum(kiln_sum(t, 1), 0), 21);
    expect(kiln_sum(kiln_matmul(t, v), 0), 55);
    /* Addends that are summed apart: a scalar, data, and what is negated, scaled or masked. */
    expect(kiln_total(kiln_sub(kiln_add(v, s), data)), -54);
    expect(kiln_total(kiln_sub(data, kiln_sub(s, kiln_sub(v, 1)))), 65);
    expect(kiln_total(kiln_add(kiln_exp(kiln_log(v)), kiln_mul(2, kiln_neg(kiln_add(v, data))))),
           -147);
    expect(kiln_total(kiln_mul(s, kiln_add(v, data, 1))), 240);
    kiln_tensor holed = kiln_vector(10, NAN, 40), seen = kiln_not(kiln_isnan(holed));
    expect(kiln_total(kiln_where(seen, kiln_sub(kiln_add(v, s), holed), 0)), -39);
    expect(kiln_total(kiln_where(kiln_gt(holed, 0), kiln_add(v, s, holed), 0)), 61);
    expect(kiln_sum(kiln_sub(t, kiln_log(v)), 1), 6 - log(8), 15 - log(8));
    expect(kiln_sum(kiln_sub(t, kiln_log(s)), 1), 6 - log(27), 15 - log(27));
    /* Summed apart in float32, these residuals would be lost. */
    expect(
        kiln_sum(kiln_sub(VECTOR(0x1p24 - 1, 0x1p24 - 1, 0x1p24 - 1), varying(kiln_scalar(0x1p24))),
                 0),
        -3);
    kiln_tensor chain = v; /* more addends than are ever collected */
    for (int k = 1; k <= 70; k++)
        chain = k % 2 ? kiln_sub(chain, k) : kiln_add(chain, kiln_mul(k, v));
    expect(kiln_total(chain), 7 * 1261 - 3 * 1225);
}

static void simplifying_keeps_values(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    add_arithmetic_rules();
    add_unary_rules();
    add_logic_rules();
    add_sum_rules();
    check_expectations(on);
}

/* ---- Extremes ---- */

/* The product has a second use in one pass only, so a compiler fuses it with the sum in some. */
static void add_extreme(kiln_shape shape, int axis, bool least) {
    kiln_tensor a = varying(kiln_scalar(0.7 + 0.013 * expected.count));
    kiln_tensor part = kiln_mul(a, scattered(shape, -1, 1));
    kiln_tensor rest = kiln_mul(varying(kiln_scalar(0.3)), scattered(shape, -1, 1));
    kiln_tensor x = kiln_add(part, rest), extreme = least ? kiln_min(x, axis) : kiln_max(x, axis);
    kiln_tensor other = kiln_mul(1e-3, kiln_total(kiln_tanh(part)));
    expect_as_reference("an extreme's gradient", slope(kiln_add(extreme, other), a));
    expect_as_reference("its place", kiln_sum(kiln_eq(x, kiln_unsqueeze(extreme, axis)), axis));
}

static void rounding_does_not_lose_an_extreme(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    for (int i = 0; i < 6; i++) add_extreme(SHAPE(101), 0, i % 2);
    add_extreme(SHAPE(101, 5), 0, false);
    add_extreme(SHAPE(101, 5), 1, false);
    add_extreme(SHAPE(41, 37), 1, true);
    check_expectations(on);
}

/* ---- Masks ---- */

static void add_masked_branches(void) {
    kiln_tensor x = kiln_vector(1, NAN, 3), seen = kiln_not(kiln_isnan(x));
    kiln_tensor w = varying(kiln_scalar(2)), z = VECTOR(4, -1, 0), effects = VECTOR(1, 2);
    kiln_tensor fit = kiln_where(seen, kiln_square(kiln_mul(w, x)), 0);
    expect(kiln_total(fit), 40);
    expect(slope(fit, w), 40);
    kiln_tensor grouped = kiln_mul(kiln_at(effects, kiln_vector(1, 0, 1)), x);
    expect(slope(kiln_where(seen, grouped, 0), effects), 0, 4);
    expect(slope(kiln_where(kiln_gt(z, 0), kiln_sqrt(z), z), z), 0.25, 1, 1);
}

/* The missing covariate enters before a broadcast, a gather or a slice that leaves it unused. */
static void add_unused_elements(void) {
    kiln_tensor w = varying(kiln_scalar(2)), row = kiln_mul(w, kiln_vector(1, NAN, 3));
    kiln_tensor cells = kiln_reshape(kiln_vector(1, 1, 0, 0, 0, 1), 3, 2);
    kiln_tensor gaps = kiln_sub(kiln_unsqueeze(row, 1), kiln_vector(0, 1));
    expect(slope(kiln_where(cells, kiln_square(gaps), 0), w), 4 + 2 + 30);
    kiln_tensor taken = kiln_at(row, kiln_vector(2, 1, 0, 2));
    expect(slope(kiln_where(kiln_vector(1, 0, 1, 1), kiln_square(taken), 0), w), 36 + 4 + 36);
    expect(slope(kiln_at(row, 2), w), 3);
    expect(slope(kiln_slice(kiln_mul(w, kiln_vector(INFINITY, 1, 3)), 1, 3, 0), w), 4);
    expect(slope(taken, w), NAN); /* one that is used still shows */
}

/* Every covariate is 1, but for one in each third row; the loss sums (x w)^2 over the others. */
static void add_masked_product(int64_t rows, int64_t columns, int64_t units, int64_t mask_width) {
    double *x = doubles(rows * columns), *mask = doubles(rows), *want = doubles(columns * units);
    double kept = 0, product = (double)columns / 64;
    for (int64_t i = 0; i < rows * columns; i++) x[i] = 1;
    for (int64_t i = 0; i < rows; i++) {
        kept += mask[i] = i % 3 != 0;
        if (i % 3 == 0) x[i * columns + i % columns] = i % 2 ? NAN : INFINITY;
    }
    for (int64_t i = 0; i < columns * units; i++) want[i] = 2 * product * kept;
    kiln_tensor w = varying(kiln_full(1.0 / 64, columns, units));
    kiln_tensor y = kiln_matmul(kiln_constant(x, SHAPE(rows, columns)), w);
    kiln_tensor seen =
        kiln_mul(kiln_constant(mask, SHAPE(rows, 1)), scattered(SHAPE(mask_width), 1, 2));
    kiln_tensor fit = kiln_where(seen, kiln_square(y), 0);
    expect(kiln_total(fit), product * product * kept * (double)units);
    expect_values("a masked product's gradient", slope(fit, w), columns * units, want);
}

static void a_masked_nan_reaches_no_gradient(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    add_masked_branches();
    add_unused_elements();
    add_masked_product(50, 3, 2, 1);
    add_masked_product(101, 48, 40, 1);
    add_masked_product(101, 48, 40, 40); /* a mask for each element of the product */
    kiln_program_facts facts;
    kiln_program_spec spec = spec_of_expectations(on->device, 32);
    assert_ok(kiln_program_plan(&spec, &facts, NULL, NULL));
    assert_int_equal(facts.products, 4); /* the two large cases, forward and backward */
    check_expectations(on);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shapes_follow_numpy),
        KILN_TEST_ON_EACH_DEVICE(axes_and_indices_give_the_right_elements),
        KILN_TEST_ON_EACH_DEVICE(simplifying_keeps_values),
        KILN_TEST_ON_EACH_DEVICE(rounding_does_not_lose_an_extreme),
        KILN_TEST_ON_EACH_DEVICE(a_masked_nan_reaches_no_gradient),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
