/* Runs the fragments of docs/plates.md. */
#include "scaffold.h"

static void nested(void *context) {
#include "page/plates.c"
}

static void groups(void *context) {
#include "page/groups.c"
}

static void minibatches(void *context) {
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 1));
#include "page/minibatches.c"
}

int main(void) {
    expect_site(nested, NULL, "ease", "(5)");
    expect_site(nested, NULL, "z", "(100, 5, 3)");
    expect_site(nested, NULL, "skill", "(100, 1)");
    kiln_data *radon = kiln_data_read("radon.csv");
    expect_site(groups, radon, "level", "(12)");
    expect_site(groups, radon, "y", "(400)");

    static const double zeros[1500];
    kiln_data *data = kiln_data_create();
    kiln_data_add(data, "x", KILN_F64, zeros, 1500);
    kiln_data_add(data, "y", KILN_F64, zeros, 1500);
    take_steps(minibatches, NULL, data);
}
