/* The variational autoencoder, run as a user runs it, on images that it can soon learn. */
#include "tests/support/devices.h"
#include "tests/support/files.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define VAE KILN_TEST_BINARY_DIR "/examples/vae"

enum { IMAGES = 200, PIXELS = 28 * 28 };

/* Half of the images are white above and black below, and the others the reverse. */
static void write_images(const char *path, unsigned char stated, int count) {
    const unsigned char header[] = {0, 0, 8, 3, 0, 0, 0, stated, 0, 0, 0, 28, 0, 0, 0, 28};
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(header, sizeof header, 1, file), 1);
    for (int i = 0; i < count * PIXELS; i++)
        fputc((i % PIXELS < PIXELS / 2) == (i / PIXELS % 2) ? 255 : 0, file);
    assert_int_equal(fclose(file), 0);
}

static void learns_and_writes_a_picture(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    if (!files_exist(VAE)) skip(); /* the build left it out */
    write_images("images", IMAGES, IMAGES);
    write_images("held-out", 6, 6);
    char arguments[64], picture[16];
    snprintf(picture, sizeof picture, "%s.png", device);
    snprintf(arguments, sizeof arguments, "60 %s images %s held-out", picture, device);
    const files_outcome *ran = files_run(VAE, arguments);
    assert_exits(ran, 0);
    const char *last = strstr(ran->out, "step 60: ");
    assert_non_null(last);
    /* Without its latents a model can do no better than log 2 a pixel, and none beats log 2. */
    double nats = strtod(last + strlen("step 60: "), NULL);
    assert_true(nats > M_LN2 && nats < 0.1 * PIXELS * M_LN2);
    const char *scored = strstr(ran->out, "held-out log likelihood: ");
    assert_non_null(scored);
    /* The loss is only a bound, and these images are like the others. */
    double held_out = -strtod(scored + strlen("held-out log likelihood: "), NULL);
    assert_true(held_out > M_LN2 && held_out < nats);
    assert_memory_equal(files_read(picture), "\x89PNG", 4);
}

static void refuses_a_file_that_is_cut_short(void **state) {
    (void)state;
    if (!files_exist(VAE)) skip();
    write_images("short", IMAGES, IMAGES - 1);
    const files_outcome *ran = files_run(VAE, "1 none.png short");
    assert_exits(ran, 1);
    assert_contains(ran->err, "short is cut short");
    assert_false(files_exist("none.png"));
}

int main(void) {
    const struct CMUnitTest tests[] = {KILN_TEST_ON_COMPILED_DEVICES(learns_and_writes_a_picture),
                                       cmocka_unit_test(refuses_a_file_that_is_cut_short)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
