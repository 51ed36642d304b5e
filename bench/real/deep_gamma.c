/* The sparse gamma deep exponential family (Ranganath et al., 2015) at the size of the Olivetti
 * faces: three layers of gamma latents and gamma weights above Poisson pixels. */
#include "bench/real/models.h"

enum { FACES, PIXELS, TOP, MIDDLE, BOTTOM };
static const double SHAPE = 0.1;

static kiln_tensor sample_weights(const char *name, int64_t inputs, int64_t outputs) {
    return kiln_sample(name, kiln_iid(kiln_gamma(SHAPE, 0.3), inputs, outputs));
}

static kiln_tensor sample_layer(const char *name, kiln_tensor mean) {
    return kiln_sample(name, kiln_to_event(kiln_gamma(SHAPE, kiln_div(SHAPE, mean)), 1));
}

static void model(void *context) {
    const int64_t *n = sizes_of(context);
    kiln_tensor top = sample_weights("w_top", n[TOP], n[MIDDLE]);
    kiln_tensor middle = sample_weights("w_middle", n[MIDDLE], n[BOTTOM]);
    kiln_tensor bottom = sample_weights("w_bottom", n[BOTTOM], n[PIXELS]);
    KILN_PLATE("faces", n[FACES]) {
        kiln_tensor z = sample_layer("z_top", kiln_full(1.0, n[TOP]));
        z = sample_layer("z_middle", kiln_matmul(z, top));
        z = sample_layer("z_bottom", kiln_matmul(z, middle));
        kiln_observe("pixels", kiln_to_event(kiln_poisson(kiln_matmul(z, bottom)), 1),
                     kiln_input("pixels"));
    }
}

static bench_work work(const int64_t *n) {
    double weights = (double)n[MIDDLE] * (n[TOP] + n[BOTTOM]) + (double)n[BOTTOM] * n[PIXELS];
    double latents = weights + (double)n[FACES] * (n[TOP] + n[MIDDLE] + n[BOTTOM]);
    return (bench_work){n[FACES] * weights, (double)n[FACES] * n[PIXELS] + 4 * latents};
}

/* ---- Data: grey levels of about 100, from five factors ---- */

enum { FACE, LOADING, FACTORS = 5 };

static bool allocate(bench_real *c) {
    return bench_arrays_add(&c->arrays, "pixels", KILN_F32, c->sizes[FACES], c->sizes[PIXELS]);
}

static void draw_face(void *c, int64_t face) {
    int64_t count = sizes_of(c)[PIXELS];
    float *pixels = (float *)array_of(c, 0) + face * count, z[FACTORS];
    uint64_t state = stream(FACE, face);
    for (int k = 0; k < FACTORS; k++) z[k] = unit_gamma(&state, 4);
    for (int64_t i = 0; i < count; i++) {
        uint64_t loadings = stream(LOADING, i);
        float rate = 0;
        for (int k = 0; k < FACTORS; k++) rate += 40 * z[k] * uniform(&loadings);
        pixels[i] = poisson(&state, rate);
    }
}

static void generate(bench_real *c) { bench_parallel_for(c->sizes[FACES], draw_face, c); }

const bench_real_model bench_deep_gamma = {
    .name = "deep_gamma",
    .model = model,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[FACES] = {"faces", 320, 7, 320},
              [PIXELS] = {"pixels", 4096, 11, 0},
              [TOP] = {"top", 100, 5, 0},
              [MIDDLE] = {"middle", 40, 4, 0},
              [BOTTOM] = {"bottom", 15, 3, 0}},
};
