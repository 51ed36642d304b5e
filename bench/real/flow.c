/* A masked autoregressive flow (Papamakarios et al., 2017) at the size of the BSDS300 patches,
 * fitted by maximum likelihood. Each layer takes the columns in the reverse order of the last. */
#include "bench/real/models.h"

#include <stdio.h>

enum { ROWS, COLUMNS, BATCH, HIDDEN, LAYERS };

static kiln_tensor masked(int layer, const char *part, kiln_tensor x, kiln_tensor mask) {
    char name[32];
    snprintf(name, sizeof name, "flow%d.%s", layer, part);
    return kiln_linear(name, x, kiln_size(mask, 0), .mask = mask);
}

static void model(void *context) {
    const int64_t *n = sizes_of(context);
    /* A column's shift and scale depend only on the columns and units of a lower degree. */
    kiln_tensor column = kiln_mul(kiln_arange(n[COLUMNS]), n[HIDDEN]);
    kiln_tensor unit = kiln_mul(kiln_arange(n[HIDDEN]), n[COLUMNS] - 1);
    kiln_tensor in = kiln_ge(kiln_unsqueeze(unit, -1), column);
    kiln_tensor across = kiln_ge(kiln_unsqueeze(unit, -1), unit);
    kiln_tensor out = kiln_gt(kiln_unsqueeze(column, -1), unit);
    KILN_PLATE("rows", n[ROWS], .batch = n[BATCH]) {
        kiln_tensor x = kiln_subsample(kiln_input("x"), 0), log_jacobian = kiln_scalar(0);
        for (int i = 0; i < n[LAYERS]; i++) {
            kiln_tensor h = kiln_relu(masked(i, "first", x, in));
            h = kiln_relu(masked(i, "second", h, across));
            kiln_tensor log_scale = masked(i, "log_scale", h, out);
            x = kiln_mul(kiln_sub(x, masked(i, "shift", h, out)), kiln_exp(kiln_neg(log_scale)));
            x = kiln_flip(x, -1);
            log_jacobian = kiln_sub(log_jacobian, kiln_sum(log_scale, -1));
        }
        kiln_distribution base = kiln_iid(kiln_normal(0, 1), n[COLUMNS]);
        kiln_factor("x", kiln_add(kiln_log_prob(base, x), log_jacobian));
    }
}

static bench_work work(const int64_t *n) {
    double weights = (double)n[LAYERS] * n[HIDDEN] * (n[HIDDEN] + 3 * n[COLUMNS]);
    double activations = 2.0 * n[LAYERS] * (n[HIDDEN] + n[COLUMNS]);
    return (bench_work){n[BATCH] * weights, n[BATCH] * activations + weights};
}

/* ---- Data: each column bends the one before it, with a patch's own contrast ---- */

enum { ROW };

static bool allocate(bench_real *c) {
    return bench_arrays_add(&c->arrays, "x", KILN_F32, c->sizes[ROWS], c->sizes[COLUMNS]);
}

static void draw_row(void *c, int64_t row) {
    int64_t columns = sizes_of(c)[COLUMNS];
    float *x = (float *)array_of(c, 0) + row * columns, last = 0;
    uint64_t state = stream(ROW, row);
    float contrast = 0.7F * unit_gamma(&state, 8);
    for (int64_t i = 0; i < columns; i++) {
        x[i] = last = last / (1 + fabsf(last)) + contrast * normal(&state);
    }
}

static void generate(bench_real *c) { bench_parallel_for(c->sizes[ROWS], draw_row, c); }

const bench_real_model bench_flow = {
    .name = "flow",
    .model = model,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[ROWS] = {"rows", 1000000, 21, 2048},
              [COLUMNS] = {"columns", 63, 4, 0},
              [BATCH] = {"batch", 512, 7, 0},
              [HIDDEN] = {"hidden", 512, 6, 0},
              [LAYERS] = {"layers", 5, 2, 0}},
};
