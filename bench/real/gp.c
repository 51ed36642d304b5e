/* Gaussian process regression with a length for each column: exact, and sparse and variational
 * with whitened values at learned inducing points (Hensman et al., 2013). */
#include "bench/real/models.h"

enum { ROWS, COLUMNS, INDUCING, BATCH };

/* The squared exponential kernel between the rows of two matrices, in units of the lengths. */
static kiln_tensor covariance(kiln_tensor a, kiln_tensor b, kiln_tensor variance) {
    kiln_tensor squares =
        kiln_add(kiln_unsqueeze(kiln_sum(kiln_square(a), -1), -1), kiln_sum(kiln_square(b), -1));
    kiln_tensor dots = kiln_matmul(a, kiln_transpose(b, 0, 1));
    return kiln_mul(variance, kiln_exp(kiln_sub(dots, kiln_mul(0.5, squares))));
}

static kiln_tensor identity(int64_t size) {
    return kiln_eq(kiln_unsqueeze(kiln_arange(size), -1), kiln_arange(size));
}

static void exact_model(void *context) {
    const int64_t *n = sizes_of(context);
    kiln_tensor length = kiln_sample("length", kiln_iid(kiln_log_normal(0, 1), n[COLUMNS]));
    kiln_tensor variance = kiln_sample("variance", kiln_log_normal(0, 1));
    kiln_tensor noise = kiln_sample("noise", kiln_log_normal(0, 1));
    kiln_tensor x = kiln_div(kiln_input("x"), length);
    kiln_tensor nugget = kiln_mul(kiln_add(kiln_square(noise), 1e-3), identity(n[ROWS]));
    kiln_distribution joint = kiln_multivariate_normal(
        kiln_full(0.0, n[ROWS]), kiln_add(covariance(x, x, variance), nugget));
    kiln_observe("y", joint, kiln_input("y"));
}

static bench_work exact_work(const int64_t *n) {
    double entries = (double)n[ROWS] * n[ROWS];
    return (bench_work){entries * (n[ROWS] / 6.0 + n[COLUMNS]), 2 * entries};
}

static void sparse_model(void *context) {
    const int64_t *n = sizes_of(context);
    kiln_tensor length = kiln_exp(kiln_param("log_length", kiln_full(0.0, n[COLUMNS])));
    kiln_tensor variance = kiln_exp(kiln_param("log_variance", 0.0));
    kiln_tensor noise = kiln_exp(kiln_param("log_noise", 0.0));
    kiln_tensor points = kiln_div(kiln_param("points", kiln_input("start")), length);
    kiln_tensor lower = kiln_cholesky(
        kiln_add(covariance(points, points, variance), kiln_mul(1e-3, identity(n[INDUCING]))));
    kiln_tensor u = kiln_sample("u", kiln_iid(kiln_normal(0, 1), n[INDUCING]));
    KILN_PLATE("rows", n[ROWS], .batch = n[BATCH]) {
        kiln_tensor x = kiln_div(kiln_subsample(kiln_input("x"), 0), length);
        kiln_tensor weights = kiln_solve_triangular(lower, covariance(points, x, variance));
        kiln_tensor unexplained = kiln_sub(variance, kiln_sum(kiln_square(weights), 0));
        kiln_observe("y", kiln_normal(kiln_matmul(u, weights), noise),
                     kiln_subsample(kiln_input("y"), 0));
        kiln_factor("unexplained", kiln_div(kiln_mul(-0.5, unexplained), kiln_square(noise)));
    }
}

static void sparse_guide(void *context) {
    int64_t size = sizes_of(context)[INDUCING];
    kiln_tensor below = kiln_gt(kiln_unsqueeze(kiln_arange(size), -1), kiln_arange(size));
    kiln_tensor raw = kiln_param("u_raw", kiln_full(0.0, size, size));
    kiln_tensor lower = kiln_where(identity(size), kiln_exp(raw), kiln_where(below, raw, 0));
    kiln_tensor loc = kiln_param("u_loc", kiln_full(0.0, size));
    kiln_sample("u", kiln_multivariate_normal_cholesky(loc, lower));
}

static bench_work sparse_work(const int64_t *n) {
    double own = (double)n[INDUCING] * n[INDUCING], cross = (double)n[INDUCING] * n[BATCH];
    double products = n[INDUCING] * (own / 6 + cross / 2) + n[COLUMNS] * (own + cross);
    return (bench_work){products, 4 * own + 2 * cross};
}

/* ---- Data: a smooth function of the first three columns ---- */

static bool exact_allocate(bench_real *c) {
    return bench_arrays_add(&c->arrays, "x", KILN_F32, c->sizes[ROWS], c->sizes[COLUMNS]) &&
           bench_arrays_add(&c->arrays, "y", KILN_F32, c->sizes[ROWS]);
}

static bool sparse_allocate(bench_real *c) {
    return exact_allocate(c) &&
           bench_arrays_add(&c->arrays, "start", KILN_F32, c->sizes[INDUCING], c->sizes[COLUMNS]);
}

static uint64_t draw_point(float *points, int64_t row, int64_t columns) {
    uint64_t state = stream(0, row);
    for (int64_t i = 0; i < columns; i++) points[row * columns + i] = normal(&state);
    return state;
}

static void draw_row(void *c, int64_t row) {
    int64_t columns = sizes_of(c)[COLUMNS];
    uint64_t state = draw_point(array_of(c, 0), row, columns);
    const float *x = (float *)array_of(c, 0) + row * columns;
    float mean = sinf(x[0]) + 0.5F * x[1 % columns] * x[2 % columns];
    ((float *)array_of(c, 1))[row] = mean + 0.3F * normal(&state);
}

static void exact_generate(bench_real *c) { bench_parallel_for(c->sizes[ROWS], draw_row, c); }

/* The inducing points start at the first rows. */
static void sparse_generate(bench_real *c) {
    exact_generate(c);
    for (int64_t i = 0; i < c->sizes[INDUCING]; i++) {
        draw_point(array_of(c, 2), i, c->sizes[COLUMNS]);
    }
}

const bench_real_model bench_gp = {
    .name = "gp",
    .model = exact_model,
    .allocate = exact_allocate,
    .generate = exact_generate,
    .work = exact_work,
    .sizes = {[ROWS] = {"rows", 1024, 13, 0}, [COLUMNS] = {"columns", 8, 3, 0}},
};

const bench_real_model bench_svgp = {
    .name = "svgp",
    .model = sparse_model,
    .guide = sparse_guide,
    .allocate = sparse_allocate,
    .generate = sparse_generate,
    .work = sparse_work,
    .sizes = {[ROWS] = {"rows", 5000000, 44, 10000},
              [COLUMNS] = {"columns", 8, 3, 0},
              [INDUCING] = {"inducing", 512, 6, 0},
              [BATCH] = {"batch", 4096, 11, 0}},
};
