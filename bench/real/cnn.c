/* A classifier of colour images at the size of CIFAR-10: three convolutions of 3 by 3 with a stride
 * of 2, and a Bayesian last layer. */
#include "bench/real/models.h"

enum { IMAGES, SIDE, COLOURS, BATCH, CHANNELS1, CHANNELS2, CHANNELS3, CLASSES };
enum { LAYERS = 3 };

static void model(void *context) {
    static const char *const names[LAYERS] = {"conv1", "conv2", "conv3"};
    const int64_t *n = sizes_of(context);
    KILN_PLATE("images", n[IMAGES], .batch = n[BATCH]) {
        kiln_tensor h = kiln_subsample(kiln_input("images"), 0);
        for (int i = 0; i < LAYERS; i++) {
            h = kiln_relu(
                kiln_conv2d(names[i], h, n[CHANNELS1 + i], .kernel = 3, .stride = 2, .padding = 1));
        }
        kiln_tensor logits = kiln_linear("out", kiln_reshape(h, n[BATCH], -1), n[CLASSES],
                                         .prior = kiln_normal(0, 1));
        kiln_observe("label", kiln_categorical_logits(logits),
                     kiln_subsample(kiln_index("label", .size = n[CLASSES]), 0));
    }
}

static bench_work work(const int64_t *n) {
    int64_t side = n[SIDE], channels = n[COLOURS];
    double products = 0, activations = (double)channels * side * side, weights = 0;
    for (int i = 0; i < LAYERS; i++) {
        double filters = 9.0 * channels * n[CHANNELS1 + i];
        side = (side + 1) / 2;
        channels = n[CHANNELS1 + i];
        products += filters * side * side;
        activations += (double)channels * side * side;
        weights += filters;
    }
    double last = (double)channels * side * side * n[CLASSES];
    return (bench_work){n[BATCH] * (products + last), n[BATCH] * activations + weights + 3 * last};
}

/* ---- Data: each class's pattern under noise ---- */

enum { IMAGE, PATTERN };

static bool allocate(bench_real *c) {
    const int64_t *n = c->sizes;
    return bench_arrays_add(&c->arrays, "images", KILN_F32, n[IMAGES], n[COLOURS], n[SIDE],
                            n[SIDE]) &&
           bench_arrays_add(&c->arrays, "label", KILN_I32, n[IMAGES]);
}

static void draw_image(void *c, int64_t image) {
    const int64_t *n = sizes_of(c), size = n[COLOURS] * n[SIDE] * n[SIDE];
    float *pixels = (float *)array_of(c, 0) + image * size;
    uint64_t state = stream(IMAGE, image), pattern = stream(PATTERN, image % n[CLASSES]);
    for (int64_t i = 0; i < size; i++) pixels[i] = 0.1F * normal(&pattern) + normal(&state);
}

static void generate(bench_real *c) {
    int32_t *label = array_of(c, 1);
    for (int64_t i = 0; i < c->sizes[IMAGES]; i++) label[i] = (int32_t)(i % c->sizes[CLASSES]);
    bench_draw_and_repeat(c, 1000 * c->sizes[CLASSES], draw_image);
}

const bench_real_model bench_cnn = {
    .name = "cnn",
    .model = model,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[IMAGES] = {"images", 50000, 12, 512},
              [SIDE] = {"side", 32, 10, 0},
              [COLOURS] = {"colours", 3, 2, 0},
              [BATCH] = {"batch", 256, 3, 0},
              [CHANNELS1] = {"channels1", 32, 4, 0},
              [CHANNELS2] = {"channels2", 64, 5, 0},
              [CHANNELS3] = {"channels3", 128, 6, 0},
              [CLASSES] = {"classes", 10, 7, 0}},
};
