/* A model for BridgeStan's client, with a site of each of Stan's kinds, out of the order of names.
 */
#include <kiln/kiln.h>

static void mixture(void *context) {
    (void)context;
    kiln_tensor sigma = kiln_sample("sigma", kiln_exponential(2)), w = {0};
    KILN_PLATE("columns", 3) {
        KILN_PLATE("rows", 2) {
            w = kiln_sample("a.w", kiln_normal(0, 1));
            kiln_observe("y", kiln_normal(w, sigma), kiln_input("y"));
        }
    }
    kiln_tensor coin = kiln_sample("coin", kiln_bernoulli(0.25));
    kiln_deterministic("prize", kiln_mul(10, coin));
    kiln_deterministic("variance", kiln_square(sigma));
    kiln_sample("shares", kiln_dirichlet(kiln_input("counts")));
}

KILN_BRIDGESTAN(mixture, .device = "cpu", .workers = 1);
