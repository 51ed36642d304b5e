/* Runs the fragments of docs/density.md. */
#include "scaffold.h"

int main(void) {
    kiln_model model = pooled;
    kiln_data *data = kiln_data_read("radon.csv");
#include "page/your-own-sampler.c"
    REQUIRE(fabs(gradient[0]) < 1e-6);
#include "page/coordinates.c"
    REQUIRE(position[0] == 1.5);
    const double positions[] = {1.2, 1.3, 1.1, 1.25, 1.3, 1.2, 1.15, 1.1};
    int chains = 2, length = 4;
#include "page/from-chains-to-draws.c"
    REQUIRE(predicted != NULL);
    free(position);
    free(gradient);
}
