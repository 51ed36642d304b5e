/* Times kiln_density_gradient on a model with one latent, which leaves only the cost of a call, and
 * prints a line of JSON: gradient [DEVICE]. */
#include <kiln/kiln.h>

#include <stdio.h>
#include <time.h>

enum { CALLS = 2000000 };

static void model(void *context) {
    (void)context;
    kiln_tensor rate = kiln_sample("rate", kiln_gamma(2, 1));
    kiln_observe("count", kiln_poisson(rate), 3);
}

int main(int argc, char **argv) {
    kiln_density *density =
        kiln_density_create(.model = model, .device = argc > 1 ? argv[1] : "cpu");
    double position = 0, log_prob = 0, gradient = 0;
    kiln_status status = kiln_density_check(density, &position);
    clock_t start = clock();
    for (int i = 0; i < CALLS && status == KILN_OK; i++) {
        position = (double)i / CALLS;
        status = kiln_density_gradient(density, &position, &log_prob, &gradient);
    }
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    if (status == KILN_OK)
        printf("{\"system\": \"kiln\", \"gradient_cpu_us\": %.3f}\n", 1e6 * seconds / CALLS);
    else
        fprintf(stderr, "error: %s\n", kiln_error());
    kiln_density_destroy(density);
    return status != KILN_OK;
}
