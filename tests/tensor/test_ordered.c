/* Scans, running sums and triangular matrices, against the same work unrolled or by hand. */
#include "tensor/scan.h"
#include "tensor/toolchain/cuda_compiler.h"
#include "tests/tensor/expectations.h"

#include <kiln/linear_algebra.h>

enum { MOST_CARRIES = 3, MOST_INPUTS = 4 };

/* A recurrence, which runs either as a scan or unrolled. */
typedef struct recurrence {
    void (*step)(kiln_tensor *state, const kiln_tensor *inputs, kiln_tensor at, bool unrolled);
    int64_t length;
    int count;
    kiln_tensor initial[MOST_CARRIES], inputs[MOST_INPUTS];
} recurrence;

/* Leaves the last state in r.initial, and returns a loss that every step adds to. */
static kiln_tensor run(recurrence *r, bool unrolled) {
    kiln_tensor *state = r->initial, carries[MOST_CARRIES], loss = kiln_total(kiln_scalar(0));
    kiln_scan *scan = unrolled ? NULL : kiln_scan_begin(r->length);
    for (int k = 0; scan && k < r->count; k++)
        state[k] = carries[k] = kiln_scan_carry(scan, state[k]);
    for (int64_t t = 0; t < (scan ? 1 : r->length); t++) {
        kiln_tensor found = state[0];
        r->step(state, r->inputs, scan ? kiln_scan_step(scan) : kiln_integer(t), unrolled);
        kiln_tensor each = kiln_mul(kiln_sin(found), state[0]);
        for (int k = 0; scan && k < r->count; k++) kiln_scan_next(scan, carries[k], state[k]);
        kiln_scan_end(scan);
        loss = kiln_add(loss, kiln_total(scan ? kiln_scan_history(scan, each) : each));
    }
    for (int k = 0; scan && k < r->count; k++) state[k] = kiln_scan_final(scan, carries[k]);
    return kiln_add(loss, kiln_total(kiln_square(state[r->count - 1])));
}

static void expect_like(const char *label, kiln_tensor t, kiln_tensor plain) {
    expect_values(label, t, count_of(plain), evaluated(plain));
}

static void expect_as_unrolled(const char *label, recurrence r) {
    recurrence scanned = r, unrolled = r;
    kiln_tensor loss = run(&scanned, false), plain = run(&unrolled, true);
    expect_like(label, kiln_div(loss, 16), kiln_div(plain, 16));
    expect_like(label, scanned.initial[0], unrolled.initial[0]);
    for (int i = 0; i < MOST_CARRIES + MOST_INPUTS; i++) {
        kiln_tensor x = i < MOST_CARRIES ? r.initial[i] : r.inputs[i - MOST_CARRIES];
        if (kiln_valid(x) && kiln_kind_of(x) == KILN_REAL && !kiln_is_data(x))
            expect_like(label, kiln_div(kiln_grad(loss, x), 16), kiln_div(kiln_grad(plain, x), 16));
    }
}

static kiln_tensor unknown(kiln_shape shape) { return varying(scattered(shape, -1, 1)); }

static kiln_tensor in_rows(kiln_shape shape) {
    int plate = kiln_graph_plate("rows", shape.sizes[0], shape.sizes[0]);
    return varying(kiln_label(scattered(shape, -1, 1), 0, plate));
}

/* The second carry is a lagged input, and the third takes the first's old value. */
static void lagging(kiln_tensor *s, const kiln_tensor *in, kiln_tensor at, bool unrolled) {
    (void)unrolled;
    kiln_tensor old = s[0];
    s[0] = kiln_tanh(kiln_add(kiln_mul(in[0], s[0]), s[1], kiln_mul(0.5, s[2])));
    s[1] = kiln_at(in[1], at);
    s[2] = old;
}

static void network(kiln_tensor *s, const kiln_tensor *in, kiln_tensor at, bool unrolled) {
    (void)unrolled;
    s[0] = kiln_tanh(kiln_add(kiln_matmul(s[0], kiln_mul(0.25, in[0])), kiln_at(in[1], at)));
}

/* Indices into the state: fixed, sliced, and one of its own for each row. */
static void indexing(kiln_tensor *s, const kiln_tensor *in, kiln_tensor at, bool unrolled) {
    (void)unrolled;
    kiln_tensor turned =
        kiln_concatenate(kiln_slice(s[0], 1, 3, -1), kiln_slice(s[0], 0, 1, -1), -1);
    kiln_tensor chosen = kiln_take(in[0], kiln_lt(kiln_take(s[0], 0, -1), 0), 0);
    s[0] = kiln_sub(kiln_add(turned, chosen), kiln_unsqueeze(kiln_logsumexp(s[0], -1), -1));
    s[1] = kiln_add(kiln_mul(0.5, s[1]), kiln_take(s[1], kiln_at(in[1], at), 0));
}

static void substep(kiln_tensor *s, const kiln_tensor *in, kiln_tensor at, bool unrolled) {
    (void)unrolled;
    s[0] = kiln_add(s[0], kiln_mul(0.1, kiln_sub(kiln_mul(in[0], at), kiln_sin(s[0]))));
}

static void nesting(kiln_tensor *s, const kiln_tensor *in, kiln_tensor at, bool unrolled) {
    recurrence inner = {substep, 4, 1, {s[0]}, {kiln_mul(in[0], kiln_at(in[1], at))}};
    kiln_tensor loss = run(&inner, unrolled);
    s[0] = kiln_add(inner.initial[0], kiln_mul(0.01, kiln_cast(loss, KILN_REAL)));
}

static kiln_tensor identity(int64_t size) {
    return kiln_cast(kiln_eq(kiln_arange(size), kiln_unsqueeze(kiln_arange(size), 1)), KILN_REAL);
}

static kiln_tensor covariance_from(kiln_tensor root) {
    int64_t size = kiln_size(root, -1);
    return kiln_add(kiln_div(kiln_matmul(root, kiln_transpose(root, -1, -2)), size),
                    identity(size));
}

static void filtering(kiln_tensor *s, const kiln_tensor *in, kiln_tensor at, bool unrolled) {
    (void)unrolled;
    s[0] = kiln_solve_triangular(kiln_cholesky(covariance_from(s[0])), kiln_at(in[0], at));
}

static void skipping(kiln_tensor *s, const kiln_tensor *in, kiln_tensor at, bool unrolled) {
    (void)unrolled;
    kiln_tensor y = kiln_at(in[1], at);
    s[0] = kiln_where(kiln_isnan(y), s[0], kiln_mul(kiln_tanh(kiln_add(s[0], in[0])), y));
}

static void expect_scans(void) {
    kiln_shape one = {0};
    for (int64_t length = 0; length < 8; length += length < 1 ? 1 : 6)
        expect_as_unrolled("lagging", (recurrence){lagging,
                                                   length,
                                                   3,
                                                   {unknown(one), unknown(one), unknown(one)},
                                                   {unknown(one), unknown(SHAPE(length))}});
    expect_as_unrolled("rows", (recurrence){network,
                                            5,
                                            1,
                                            {in_rows(SHAPE(37, 3))},
                                            {unknown(SHAPE(3, 3)), unknown(SHAPE(5, 37, 3))}});
    expect_as_unrolled(
        "wide",
        (recurrence){
            network, 3, 1, {unknown(SHAPE(70))}, {unknown(SHAPE(70, 70)), unknown(SHAPE(3, 70))}});
    expect_as_unrolled(
        "missing",
        (recurrence){skipping, 4, 1, {unknown(one)}, {unknown(one), kiln_vector(1, NAN, 2, NAN)}});
}

static void expect_intricate_scans(void) {
    expect_as_unrolled("indexing", (recurrence){indexing,
                                                4,
                                                2,
                                                {in_rows(SHAPE(19, 3)), unknown(SHAPE(5))},
                                                {unknown(SHAPE(2, 3)), group_ids(4, 5, 3)}});
    expect_as_unrolled(
        "nesting",
        (recurrence){nesting, 4, 1, {unknown(SHAPE(2))}, {unknown(SHAPE(2)), unknown(SHAPE(4))}});
    expect_as_unrolled(
        "filtering",
        (recurrence){filtering, 3, 1, {unknown(SHAPE(2, 2))}, {unknown(SHAPE(3, 2, 2))}});
}

static void expect_running_sums(void) {
    static const int64_t sizes[] = {0, 1, 5, 40, 2500};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        int64_t size = sizes[i];
        kiln_tensor x = unknown(SHAPE(2, size)), weights = scattered(SHAPE(2, size), -1, 1);
        double *sums = evaluated(x), *later = evaluated(weights);
        for (int64_t at = 0; at < 2 * size; at++) {
            if (at % size) sums[at] += sums[at - 1];
            if (at % size) later[2 * size - 1 - at] += later[2 * size - at];
        }
        expect_values("sums", kiln_cumsum(x, -1), 2 * size, sums);
        expect_values("later weights",
                      kiln_grad(kiln_total(kiln_mul(weights, kiln_cumsum(x, 1))), x), 2 * size,
                      later);
    }
    expect(kiln_at(kiln_cumsum(kiln_arange(100), 0), 99), 4950);
}

/* The gradient along one direction, against central differences. */
static void expect_slope(const char *label, kiln_tensor y, kiln_tensor x) {
    kiln_tensor loss =
        kiln_div(kiln_total(kiln_mul(y, scattered(kiln_shape_of(y), -1, 1))), count_of(y));
    kiln_tensor direction = scattered(kiln_shape_of(x), -1, 1);
    kiln_tensor slope = kiln_total(kiln_mul(kiln_grad(loss, x), direction));
    double ends[2];
    for (int i = 0; i < 2; i++) {
        kiln_tensor moved = kiln_add(x, kiln_mul(i ? 1e-5 : -1e-5, direction));
        ends[i] = *evaluated(kiln_rewrite(loss, 1, &x, &moved));
    }
    assert_close(*evaluated(slope), (ends[1] - ends[0]) / 2e-5, 1e-6, 1e-8);
    expect_as_reference(label, slope);
}

static void expect_triangular(kiln_shape matrix, kiln_shape sides, bool transposed) {
    kiln_tensor root = unknown(matrix), b = unknown(sides), a = covariance_from(root);
    kiln_tensor lower = kiln_cholesky(a), upper = kiln_transpose(lower, -1, -2);
    kiln_tensor x = kiln_solve_triangular(lower, b, .transposed = transposed);
    expect_like("the factor's square", kiln_matmul(lower, upper), a);
    expect_like("the solution's image", kiln_matmul(transposed ? upper : lower, x),
                kiln_expand(b, kiln_shape_of(x)));
    expect_slope("by the matrix", x, root);
    expect_slope("by the right-hand sides", x, b);
}

static void expect_matrices(void) {
    kiln_tensor a = varying(kiln_reshape(kiln_vector(4, 1, 3, 10), 2, 2));
    expect(kiln_cholesky(a), 2, 0, 1, 3);
    expect(kiln_isnan(kiln_at(kiln_at(kiln_cholesky(kiln_neg(a)), 1), 1)), 1);
    expect(kiln_solve_triangular(a, kiln_vector(8, 16)), 2, 1);
    expect(kiln_solve_triangular(a, kiln_vector(11, 10), .transposed = true), 2, 1);
    expect_slope("not symmetric", kiln_cholesky(a), a);
    expect_triangular(SHAPE(1, 1), SHAPE(1, 2), false);
    expect_triangular(SHAPE(21, 3, 3), SHAPE(3, 3), false);
    expect_triangular(SHAPE(4, 4), SHAPE(30, 4, 1), true);
    expect_triangular(SHAPE(65, 3, 3), SHAPE(3, 2), false); /* enough to be written out */
    expect_triangular(SHAPE(65, 2, 2), SHAPE(65, 2, 1), true);
}

static void expect_large_matrices(void) {
    expect(kiln_isnan(kiln_at(kiln_at(kiln_cholesky(varying(kiln_neg(identity(40)))), 39), 39)), 1);
    expect_triangular(SHAPE(2, 40, 40), SHAPE(2, 40, 9), true);
    expect_triangular(SHAPE(70, 70), SHAPE(70), false);
}

/* Particles give the carries a further axis, and a second derivative reverses a backward scan. */
static void expect_transformed_scans(void) {
    kiln_noise_address at = {.shape = SHAPE(6), .plates = {KILN_NO_PLATE}};
    kiln_tensor weight = unknown((kiln_shape){0}), slopes[2], curvatures[2];
    kiln_tensor noise = kiln_noise(KILN_NOISE_NORMAL, &at, kiln_scalar(0));
    for (int unrolled = 0; unrolled < 2; unrolled++) {
        recurrence r = {lagging, 6, 3, {weight, kiln_scalar(0), kiln_scalar(1)}, {weight, noise}};
        kiln_tensor slope = kiln_grad(run(&r, unrolled), weight);
        slopes[unrolled] = kiln_particles(slope, 9);
        curvatures[unrolled] = kiln_grad(slope, weight);
    }
    expect_like("slopes", slopes[0], slopes[1]);
    expect_like("curvature", curvatures[0], curvatures[1]);
}

static void (*const groups[])(void) = {expect_scans,          expect_intricate_scans,
                                       expect_running_sums,   expect_matrices,
                                       expect_large_matrices, expect_transformed_scans};

static void match_plain_forms(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++) {
        open_graph();
        groups[i]();
        check_expectations(on);
    }
}

static void kernels_compile_with_nvrtc(void **state) {
    (void)state;
    if (!kiln_cuda_compiler_found()) skip();
    open_graph();
    expect_intricate_scans();
    expect_triangular(SHAPE(70, 70), SHAPE(70), false);
    kiln_program_spec spec = spec_of_expectations((kiln_device){.backend = KILN_CUDA}, 32);
    kiln_text source = {0};
    kiln_blob cubin = {0};
    assert_ok(kiln_program_plan(&spec, NULL, NULL, &source));
    assert_ok(kiln_cuda_compile(kiln_text_string(&source), 90, &cubin));
    kiln_blob_free(&cubin);
    kiln_text_free(&source);
}

static size_t source_length(int64_t length) {
    open_graph();
    kiln_tensor weight = unknown((kiln_shape){0});
    recurrence r = {lagging, length, 3, {weight, weight, weight}, {weight, unknown(SHAPE(length))}};
    kiln_tensor slope = kiln_grad(run(&r, false), weight);
    kiln_program_spec spec = {.graph = kiln_graph_current(),
                              .outputs = &slope,
                              .output_count = 1,
                              .device.backend = KILN_CPU,
                              .precision = 64};
    kiln_text source = {0};
    assert_ok(kiln_program_plan(&spec, NULL, NULL, &source));
    size_t characters = source.length;
    kiln_text_free(&source);
    return characters;
}

static void compiled_size_does_not_grow_with_length(void **state) {
    (void)state;
    assert_close((double)source_length(500000), (double)source_length(5000), 0, 100);
}

static void mistakes_are_named(void **state) {
    (void)state;
    open_graph();
    kiln_cholesky(unknown(SHAPE(2, 3)));
    assert_error_contains("kiln_cholesky: the shape (2, 3) is not that of a square matrix");
    open_graph();
    kiln_solve_triangular(unknown(SHAPE(2, 2)), unknown(SHAPE(3)));
    assert_error_contains("the shapes (2, 2) and (3) do not fit");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {KILN_TEST_ON_EACH_DEVICE(match_plain_forms),
                                       cmocka_unit_test(kernels_compile_with_nvrtc),
                                       cmocka_unit_test(compiled_size_does_not_grow_with_length),
                                       cmocka_unit_test(mistakes_are_named)};
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
