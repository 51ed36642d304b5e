/* Runs the fragments of docs/models.md. */
#include "scaffold.h"

#include "page/models.c"
#include "page/non-centring.c"
#include "page/your-own.c"

static void with_gaps(void *context) {
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 1));
#include "page/missing-values.c"
}

static void missing_outcome(void *context) {
    KILN_PLATE("homes", kiln_rows()) kiln_observe("y", kiln_normal(0, 1), kiln_input("y"));
}

static void negative_scale(void *context) {
    kiln_distribution three = kiln_to_event(kiln_normal(0, kiln_vector(1, 1, -2.5)), 1);
    KILN_PLATE("rows", 2) kiln_observe("y", three, kiln_full(0, 2, 3));
}

int main(void) {
    kiln_data *data = kiln_data_read("radon.csv");
    expect_site(radon, data, "level", "(12)");
    expect_site(non_centred, data, "level_decentered", "(12)");
    expect_site(tempered, data, "y", "(400)");
#include "page/reading-a-model-without-a-fit.c"
    REQUIRE(trace && isfinite(log_joint));

    kiln_data *gaps = data_from("homes.csv", "x,y\n1,2\n2,\n,3\n");
    expect_site(with_gaps, gaps, "y", "(3)");
    print_error(missing_outcome, gaps);
    print_error(negative_scale, NULL);
}
