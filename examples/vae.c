/* A variational autoencoder (Kingma and Welling, 2014) on Fashion-MNIST. The guide is amortised:
 * one network maps each image to its posterior. It writes a picture of images drawn from the prior,
 * and reports the log likelihood of held-out images.
 *
 *     vae [steps [picture.png [images.gz [device [held-out.gz]]]]]
 *
 * Both files default to those of Debian's dataset-fashion-mnist. Link with -lpng. */
#include <kiln/kiln.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>

static const char usual_images[] = "/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz";
static const char usual_held_out[] = "/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz";

enum { SIDE = 28, PIXELS = SIDE * SIDE, HIDDEN = 400, LATENTS = 20, BATCH = 128, SAMPLES = 100 };
enum { GRID = 10, GALLERY = GRID * GRID, PICTURE_SIDE = GRID * SIDE };

/* ---- Model and guide ---- */

static kiln_tensor decode(kiln_tensor z) {
    kiln_tensor hidden = kiln_relu(kiln_linear("decoder.hidden", z, HIDDEN));
    return kiln_linear("decoder.logits", hidden, PIXELS);
}

/* The step's images, in black and white. */
static kiln_tensor batch_of_images(void) {
    return kiln_gt(kiln_subsample(kiln_reshape(kiln_input("images"), -1, PIXELS), 0), 63);
}

static void model(void *context) {
    (void)context;
    kiln_distribution prior = kiln_iid(kiln_normal(0, 1), LATENTS);
    KILN_PLATE("images", kiln_size(kiln_input("images"), 0), .batch = BATCH) {
        kiln_tensor logits = decode(kiln_sample("z", prior));
        kiln_observe("pixels", kiln_to_event(kiln_bernoulli_logits(logits), 1), batch_of_images());
    }
    /* Hidden from the fit, these latents keep their prior. A step does not compute any of this. */
    KILN_PLATE("gallery", GALLERY) {
        KILN_BLOCK("fresh") {
            kiln_deterministic("samples", kiln_sigmoid(decode(kiln_sample("fresh", prior))));
        }
    }
}

static void guide(void *context) {
    (void)context;
    KILN_PLATE("images", kiln_size(kiln_input("images"), 0), .batch = BATCH) {
        kiln_tensor hidden = kiln_relu(kiln_linear("encoder.hidden", batch_of_images(), HIDDEN));
        kiln_tensor loc = kiln_linear("encoder.loc", hidden, LATENTS);
        kiln_tensor scale = kiln_softplus(kiln_linear("encoder.scale", hidden, LATENTS));
        kiln_sample("z", kiln_to_event(kiln_normal(loc, scale), 1));
    }
}

/* ---- Files ---- */

/* NULL, after a message, unless the IDX file holds images of the right size. */
static kiln_data *read_images(const char *path) {
    kiln_data *data = kiln_data_create();
    if (!data || kiln_data_read_as(data, "images", path) != KILN_OK) {
        fprintf(stderr, "error: %s%s\n", kiln_error(),
                path == usual_images ? "; install dataset-fashion-mnist" : "");
    } else if (kiln_data_size(data, "images", 1) != SIDE ||
               kiln_data_size(data, "images", 2) != SIDE) {
        fprintf(stderr, "error: %s does not hold images of 28 by 28 pixels\n", path);
    } else {
        return data;
    }
    kiln_data_destroy(data);
    return NULL;
}

static bool write_picture(const char *path, const double *samples) {
    static unsigned char grey[PICTURE_SIDE][PICTURE_SIDE];
    for (int y = 0; y < PICTURE_SIDE; y++)
        for (int x = 0; x < PICTURE_SIDE; x++) {
            int image = y / SIDE * GRID + x / SIDE, pixel = y % SIDE * SIDE + x % SIDE;
            grey[y][x] = (unsigned char)(255 * samples[image * PIXELS + pixel]);
        }
    png_image picture = {.version = PNG_IMAGE_VERSION,
                         .width = PICTURE_SIDE,
                         .height = PICTURE_SIDE,
                         .format = PNG_FORMAT_GRAY};
    if (png_image_write_to_file(&picture, path, 0, grey, 0, NULL)) return true;
    fprintf(stderr, "error: cannot write %s: %s\n", path, picture.message);
    return false;
}

/* ---- Fitting ---- */

static kiln_status train(kiln_svi *fit, int64_t steps, int64_t images) {
    int64_t stretch = (steps + 9) / 10;
    for (int64_t start = 0; start < steps; start += stretch) {
        int64_t end = start + stretch < steps ? start + stretch : steps;
        if (kiln_svi_run(fit, end - start) != KILN_OK) return KILN_FAILED;
        double sum = 0;
        for (int64_t step = start; step < end; step++) sum += kiln_svi_losses(fit)[step];
        if (kiln_svi_facts_of(fit)->process == 0)
            printf("step %lld: %.1f nats an image\n", (long long)end,
                   sum / (double)((end - start) * images));
        fflush(stdout);
    }
    return KILN_OK;
}

/* The guide proposes each image's latents. The estimate rises towards the truth with the draws. */
static bool score(const kiln_svi *fit, const kiln_draws *posterior, const kiln_data *held_out,
                  const char *device) {
    kiln_draws *scores =
        kiln_log_likelihood(.model = model, .guide = guide, .data = held_out,
                            .posterior = posterior, .draws = SAMPLES, .device = device);
    const kiln_drawn_site *pixels = kiln_draws_find(scores, "pixels");
    if (!pixels)
        fprintf(stderr, "error: %s\n", kiln_error());
    else if (kiln_svi_facts_of(fit)->process == 0)
        printf("held-out log likelihood: %.1f nats an image\n",
               kiln_drawn_lppd(pixels) / (double)pixels->element_count);
    bool scored = pixels != NULL;
    kiln_draws_destroy(scores);
    return scored;
}

int main(int argc, char **argv) {
    char *rest = "";
    int64_t steps = argc > 1 ? strtoll(argv[1], &rest, 10) : 5000;
    if (argc > 6 || *rest || steps < 1 || steps > INT32_MAX) {
        fprintf(stderr, "usage: %s [steps [picture.png [images.gz [device [held-out.gz]]]]]\n",
                argv[0]);
        return 2;
    }
    const char *picture = argc > 2 ? argv[2] : "vae.png";
    kiln_data *data = read_images(argc > 3 ? argv[3] : usual_images);
    const char *device = argc > 4 ? argv[4] : NULL;
    const char *held_out_path = argc > 5 ? argv[5] : argc > 3 ? NULL : usual_held_out;
    kiln_data *held_out = data && held_out_path ? read_images(held_out_path) : NULL;
    if (!data || (held_out_path && !held_out)) return kiln_data_destroy(data), EXIT_FAILURE;

    int64_t count = kiln_data_size(data, "images", 0);
    kiln_svi *fit = kiln_svi_create(.model = model, .guide = guide, .data = data, .rate = 1e-3,
                                    .seed = 1, .device = device);
    kiln_draws *draws = fit && train(fit, steps, count) == KILN_OK ? kiln_svi_draws(fit, 1) : NULL;
    if (!draws) fprintf(stderr, "error: %s\n", kiln_error());
    bool done = draws && (kiln_svi_facts_of(fit)->process != 0 ||
                          write_picture(picture, kiln_draws_find(draws, "samples")->draws));
    if (draws && held_out) done &= score(fit, draws, held_out, device);
    kiln_draws_destroy(draws);
    kiln_data_destroy(held_out);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
