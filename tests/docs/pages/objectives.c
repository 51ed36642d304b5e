/* Runs the fragments of docs/objectives.md. */
#include "scaffold.h"

static void mixture(void *context) {
    kiln_tensor share = kiln_vector(0.3, 0.7);
    kiln_tensor mean = kiln_sample("mean", kiln_iid(kiln_normal(0, 5), 2));
#include "page/discrete-latents.c"
}

static void chain(void *context) {
    kiln_tensor moves = kiln_sample("moves", kiln_iid(kiln_dirichlet(kiln_full(1, 2)), 2));
    kiln_tensor level = kiln_vector(0, 3), noise = kiln_scalar(1);
#include "page/what-can-be-summed.c"
}

int main(void) {
    kiln_data *data = data_from("rows.csv", "length,y\n1,0\n2,3\n4,2\n");
    expect_site(mixture, data, "age", "(3)");
    take_steps(mixture, NULL, data);
    expect_site(chain, data, "state", "(3)");
    take_steps(chain, NULL, data);
}
