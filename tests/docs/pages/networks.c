/* Runs the fragments of docs/networks.md. */
#include "scaffold.h"

#include "page/networks.c"

static void codes(void *context) {
    KILN_PLATE("images", 60000) kiln_sample("z", kiln_iid(kiln_normal(0, 1), 20));
}

static void with_priors(void *context) {
    kiln_tensor x = kiln_full(1.0, 5, 3);
#include "page/weights.c"
    kiln_deterministic("y", y);
}

int main(void) {
    /* Images of two pixels keep the interpreter quick. */
    static const uint8_t images[60000][2];
    kiln_data *data = kiln_data_create();
    kiln_data_borrow(data, "images", KILN_U8, images, 60000, 2);
    take_steps(codes, guide, data);
    expect_site(with_priors, NULL, "out.weight", "(1, 3)");
}
