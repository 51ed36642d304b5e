/* Runs the fragments of docs/constraints.md. */
#include "scaffold.h"

static void model(void *context) {
    kiln_tensor alpha = kiln_sample("alpha", kiln_uniform(0, 1));
#include "page/constraints.c"
    kiln_deterministic("all", kiln_concatenate(means, kiln_unsqueeze(beta, 0), weights, 0));
}

int main(void) { expect_site(model, NULL, "all", "(8)"); }
