/* The effect of coaching in eight schools: a hierarchical model, non-centred, with JSON data.
 *
 *     eight_schools svi --data examples/data/eight_schools.json
 */
#include <kiln/kiln.h>

static void eight_schools(void *context) {
    (void)context;
    kiln_tensor y = kiln_input("y"), sigma = kiln_input("sigma");

    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 5));
    kiln_tensor tau = kiln_sample("tau", kiln_half_cauchy(5));
    KILN_PLATE("schools", kiln_size(y, 0)) {
        kiln_tensor offset = kiln_sample("offset", kiln_normal(0, 1));
        kiln_tensor theta = kiln_deterministic("theta", kiln_add(mu, kiln_mul(tau, offset)));
        kiln_observe("y", kiln_normal(theta, sigma), y);
    }
}

int main(int argc, char **argv) { return kiln_main(argc, argv, .model = eight_schools); }
