/* Hamiltonian Monte Carlo, written here on kiln_density, for the eight schools.
 *
 *     own_sampler examples/data/eight_schools.json results
 */
#include <kiln/kiln.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 10, CHAINS = 4, WARMUP = 500, DRAWS = 2000, LEAPFROGS = 16 };

static void eight_schools(void *context) {
    (void)context;
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 5));
    kiln_tensor tau = kiln_sample("tau", kiln_half_cauchy(5));
    KILN_PLATE("schools", 8) {
        kiln_tensor theta = kiln_add(mu, kiln_mul(tau, kiln_sample("offset", kiln_normal(0, 1))));
        kiln_observe("y", kiln_normal(theta, kiln_input("sigma")), kiln_input("y"));
    }
}

static void require(bool ok) {
    if (!ok) fprintf(stderr, "error: %s\n", kiln_error()), exit(1);
}

/* Moves the position or leaves it, and returns the probability with which it was to move. */
static double transition(kiln_density *density, double *position, double step) {
    double q[SIZE], p[SIZE], gradient[SIZE], log_prob = 0;
    memcpy(q, position, sizeof q);
    require(kiln_density_gradient(density, q, &log_prob, gradient) == KILN_OK);
    double gain = -log_prob;
    for (int i = 0; i < SIZE; i++) {
        p[i] = sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());
        gain += p[i] * p[i] / 2;
    }
    for (int leapfrog = 0; leapfrog < LEAPFROGS; leapfrog++) {
        for (int i = 0; i < SIZE; i++) q[i] += step * (p[i] += step / 2 * gradient[i]);
        require(kiln_density_gradient(density, q, &log_prob, gradient) == KILN_OK);
        for (int i = 0; i < SIZE; i++) p[i] += step / 2 * gradient[i];
    }
    gain += log_prob;
    for (int i = 0; i < SIZE; i++) gain -= p[i] * p[i] / 2;
    double accept = isfinite(gain) ? fmin(1, exp(gain)) : 0;
    if (drand48() < accept) memcpy(position, q, sizeof q);
    return accept;
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: own_sampler DATA FOLDER\n", stderr), 2;
    kiln_data *data = kiln_data_read(argv[1]);
    require(data != NULL);
    kiln_density *density = kiln_density_create(.model = eight_schools, .data = data);
    require(kiln_density_dimension(density) == SIZE);
    static double positions[CHAINS][DRAWS][SIZE];
    srand48(1);
    for (int chain = 0; chain < CHAINS; chain++) {
        double position[SIZE], step = 0.1;
        for (int i = 0; i < SIZE; i++) position[i] = 4 * drand48() - 2;
        for (int draw = -WARMUP; draw < DRAWS; draw++) {
            double accept = transition(density, position, step * (0.5 + drand48()));
            if (draw < 0) step *= exp(0.1 * (accept - 0.9));
            if (draw >= 0) memcpy(positions[chain][draw], position, sizeof position);
        }
    }
    kiln_draws *draws = kiln_density_draws(density, (double *)positions, CHAINS, DRAWS);
    require(draws != NULL);
    for (int i = 0; kiln_draws_warning(draws, i); i++) puts(kiln_draws_warning(draws, i));
    require(kiln_output_write(argv[2], .draws = draws, .model = eight_schools, .data = data) ==
            KILN_OK);
    printf("see %s/report.html\n", argv[2]);
    kiln_draws_destroy(draws);
    kiln_density_destroy(density);
    kiln_data_destroy(data);
    return 0;
}
