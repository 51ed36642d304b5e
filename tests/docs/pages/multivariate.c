/* Runs the fragments of docs/multivariate.md. */
#include "scaffold.h"

static void correlated(void *context) {
    kiln_tensor effects = {0};
#include "page/categories-vectors-and-matrices.c"
    kiln_deterministic("kept", effects);
}

static void hidden(void *context) {
#include "page/hidden-markov-models.c"
}

int main(void) {
    expect_site(correlated, kiln_data_read("radon.csv"), "effects", "(12, 2)");
    expect_site(hidden, data_from("y.json", "{\"y\": [[1, 2, 0, 1], [0, 3, 3, 1]]}"), "y",
                "(2, 4)");
}
