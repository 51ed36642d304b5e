/* The calibration's model, its simulated data, and the ranks. */
#include "bench/sampling/calibration.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_randist.h>
#include <math.h>

enum { GROUPS = 8, ROWS = 96 };
/* Thinning leaves draws that are as good as independent; with the truth they make 50 ranks. */
enum { RANKED_DRAWS = 49, THINNING = 5 };

/* The log likelihood depends on the data, so it exposes a sampler that ignores that, which the
 * latents alone do not (Modrák and others, 2023). */
const char *const calibration_names[CALIBRATION_QUANTITIES] = {"mu",     "tau",   "slope",
                                                               "offset", "level", "log_likelihood"};

static void model(void *miscalibrated) {
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 1));
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(1));
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 1));
    kiln_tensor level = {0}, y = kiln_input("y");
    KILN_PLATE("groups", GROUPS) {
        kiln_tensor offset = kiln_sample("offset", kiln_normal(0, 1));
        level = kiln_deterministic("level", kiln_add(mu, kiln_mul(tau, offset)));
    }
    kiln_tensor logits = kiln_add(kiln_take(level, kiln_index("group", .size = GROUPS), 0),
                                  kiln_mul(slope, kiln_input("x")));
    KILN_PLATE("rows", ROWS) {
        KILN_SCALE(*(const bool *)miscalibrated ? 2.0 : 1.0) {
            kiln_observe("y", kiln_bernoulli_logits(logits), y);
        }
    }
    kiln_deterministic("log_likelihood",
                       kiln_sum(kiln_log_prob(kiln_bernoulli_logits(logits), y), 0));
}

/* `truth` gets the first element of each quantity. NULL on failure. */
static kiln_data *simulate(gsl_rng *random, double truth[CALIBRATION_QUANTITIES]) {
    double mu = gsl_ran_ugaussian(random), tau = fabs(gsl_ran_ugaussian(random));
    double slope = gsl_ran_ugaussian(random), log_likelihood = 0;
    double offsets[GROUPS], group[ROWS], x[ROWS], y[ROWS];
    for (int g = 0; g < GROUPS; g++) offsets[g] = gsl_ran_ugaussian(random);
    for (int i = 0; i < ROWS; i++) {
        group[i] = i % GROUPS;
        x[i] = gsl_ran_ugaussian(random);
        double chance = 1 / (1 + exp(-(mu + tau * offsets[i % GROUPS] + slope * x[i])));
        y[i] = gsl_ran_bernoulli(random, chance);
        log_likelihood += log(y[i] != 0 ? chance : 1 - chance);
    }
    const double all[] = {mu, tau, slope, offsets[0], mu + tau * offsets[0], log_likelihood};
    for (int q = 0; q < CALIBRATION_QUANTITIES; q++) truth[q] = all[q];
    kiln_data *data = kiln_data_create();
    if (data && kiln_data_add(data, "group", KILN_F64, group, ROWS) == KILN_OK &&
        kiln_data_add(data, "x", KILN_F64, x, ROWS) == KILN_OK &&
        kiln_data_add(data, "y", KILN_F64, y, ROWS) == KILN_OK)
        return data;
    kiln_data_destroy(data);
    return NULL;
}

static void count_ranks(const kiln_draws *draws, const double *truth, calibration *found) {
    for (int q = 0; q < CALIBRATION_QUANTITIES; q++) {
        const kiln_drawn_site *site = kiln_draws_find(draws, calibration_names[q]);
        int64_t spacing = site->draw_count / RANKED_DRAWS;
        int rank = 0;
        for (int64_t i = 0; i < RANKED_DRAWS; i++)
            rank += site->draws[i * spacing * site->element_count] < truth[q];
        found->counts[q][rank * CALIBRATION_BINS / (RANKED_DRAWS + 1)]++;
    }
    for (int chain = 0; kiln_draws_chain(draws, chain); chain++)
        found->divergences += kiln_draws_chain(draws, chain)->divergences;
    found->draws += kiln_draws_count(draws);
}

/* Chains that look unconverged count like any others: to drop them would bias the ranks. */
static kiln_draws *by_nuts(calibration_settings *settings, const kiln_data *data) {
    kiln_nuts *sampler =
        kiln_nuts_create(.model = model, .context = &settings->miscalibrated, .data = data,
                         .device = settings->device, .seed = settings->seed++, .chains = 1,
                         .warmup = settings->warmup, .draws = (int64_t)RANKED_DRAWS * THINNING);
    kiln_draws *draws = kiln_nuts_run(sampler) != KILN_FAILED ? kiln_nuts_draws(sampler) : NULL;
    kiln_nuts_destroy(sampler);
    return draws;
}

static kiln_draws *by_hmc(calibration_settings *settings, const kiln_data *data) {
    kiln_hmc *sampler = kiln_hmc_create(.model = model, .context = &settings->miscalibrated,
                                        .data = data, .device = settings->device,
                                        .seed = settings->seed++, .warmup = settings->warmup);
    kiln_draws *draws = kiln_hmc_run(sampler) != KILN_FAILED ? kiln_hmc_draws(sampler) : NULL;
    kiln_hmc_destroy(sampler);
    return draws;
}

static bool replicate(calibration_settings *settings, gsl_rng *random, calibration *found) {
    double truth[CALIBRATION_QUANTITIES];
    kiln_data *data = simulate(random, truth);
    if (!data) return false;
    kiln_draws *draws = (settings->lockstep ? by_hmc : by_nuts)(settings, data);
    bool drawn = draws != NULL;
    if (drawn) count_ranks(draws, truth, found);
    kiln_draws_destroy(draws);
    kiln_data_destroy(data);
    return drawn;
}

bool calibration_run(calibration_settings settings, calibration *found) {
    *found = (calibration){.least_p_value = 1};
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    bool ok = random != NULL;
    if (ok) gsl_rng_set(random, settings.seed + 1);
    for (int i = 0; ok && i < settings.replications; i++) ok = replicate(&settings, random, found);
    gsl_rng_free(random);
    double expected = (double)settings.replications / CALIBRATION_BINS;
    for (int q = 0; q < CALIBRATION_QUANTITIES; q++) {
        double chi_square = 0;
        for (int bin = 0; bin < CALIBRATION_BINS; bin++)
            chi_square += pow(found->counts[q][bin] - expected, 2) / expected;
        found->p_values[q] = gsl_cdf_chisq_Q(chi_square, CALIBRATION_BINS - 1);
        found->least_p_value = fmin(found->least_p_value, found->p_values[q]);
    }
    return ok;
}
