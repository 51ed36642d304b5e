/* The simulated models. Nothing in them is centred or scaled. */
#include "bench/simulated/simulated.h"

#include <math.h>

static double normal(simulation *s, double mean, double sd) {
    return mean + gsl_ran_gaussian_ziggurat(s->random, sd);
}

static double known(simulation *s, const char *site, double value) {
    return *simulated_truth(s, site, 1) = value;
}

static const double *known_normals(simulation *s, const char *site, int count, double mean,
                                   double sd) {
    double *values = simulated_truth(s, site, count);
    for (int i = 0; i < count; i++) values[i] = normal(s, mean, sd);
    return values;
}

static kiln_tensor batch_of(const char *name) { return kiln_subsample(kiln_input(name), 0); }
static int64_t row_count(void) { return kiln_size(kiln_input("y"), 0); }

/* ---- Groups ---- */

enum { GROUPS = 3000, GROUPED_ROWS = 30000 };

static void grouped(bool centred, int64_t batch) {
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 10000));
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 100));
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(1000)), level = {0};
    kiln_tensor sigma = kiln_sample("sigma", kiln_half_normal(1000));
    KILN_PLATE("groups", GROUPS) {
        level = centred ? kiln_sample("level", kiln_normal(mu, tau))
                        : kiln_add(mu, kiln_mul(tau, kiln_sample("raw", kiln_normal(0, 1))));
    }
    KILN_PLATE("rows", row_count(), .batch = batch) {
        kiln_tensor group = kiln_subsample(kiln_index("group", .size = GROUPS), 0);
        kiln_tensor mean = kiln_add(kiln_take(level, group, 0), kiln_mul(slope, batch_of("x")));
        kiln_observe("y", kiln_normal(mean, sigma), batch_of("y"));
    }
}

static void centred(void *context) { (void)context, grouped(true, 0); }
static void centred_batches(void *context) { (void)context, grouped(true, 1000); }
static void non_centred(void *context) { (void)context, grouped(false, 0); }

static void simulate_groups(simulation *s, double unit, double noise) {
    double mu = known(s, "mu", 10 * unit), tau = known(s, "tau", unit);
    double slope = known(s, "slope", unit / 4), sigma = known(s, "sigma", noise * unit);
    const double *level = known_normals(s, "level", GROUPS, mu, tau);
    float *group = simulated_column(s, "group", GROUPED_ROWS, 0);
    float *x = simulated_column(s, "x", GROUPED_ROWS, 0);
    float *y = simulated_column(s, "y", GROUPED_ROWS, 0);
    for (int i = 0; i < GROUPED_ROWS; i++) {
        group[i] = gsl_rng_uniform_int(s->random, GROUPS);
        x[i] = normal(s, 0, 3);
        y[i] = normal(s, level[(int)group[i]] + slope * x[i], sigma);
    }
}

static void clear_groups(simulation *s) { simulate_groups(s, 0.5, 1.5); }
static void faint_groups(simulation *s) { simulate_groups(s, 100, 4); }

/* ---- Regressions ---- */

static kiln_tensor linear_predictor(kiln_tensor beta) { return kiln_matmul(batch_of("x"), beta); }

static kiln_tensor coefficients(double sd) {
    return kiln_sample("beta", kiln_iid(kiln_normal(0, sd), kiln_size(kiln_input("x"), 1)));
}

static void regression(void *context) {
    (void)context;
    kiln_tensor beta = coefficients(1000), sigma = kiln_sample("sigma", kiln_half_normal(100));
    KILN_PLATE("rows", row_count(), .batch = 1000) {
        kiln_observe("y", kiln_normal(linear_predictor(beta), sigma), batch_of("y"));
    }
}

static void long_table(simulation *s) {
    enum { ROWS = 10000000, COLUMNS = 6 };
    const double *beta = known_normals(s, "beta", COLUMNS, 0, 2);
    double sigma = known(s, "sigma", 20);
    float *x = simulated_column(s, "x", ROWS, COLUMNS), *y = simulated_column(s, "y", ROWS, 0);
    for (int64_t i = 0; i < ROWS; i++, x += COLUMNS) {
        double common = normal(s, 0, 1), mean = 0;
        for (int j = 0; j < COLUMNS; j++) {
            x[j] = j ? j * j * normal(s, 3 + common, 1) : 1;
            mean += beta[j] * x[j];
        }
        y[i] = normal(s, mean, sigma);
    }
}

static void counts(void *context) {
    (void)context;
    kiln_tensor beta = coefficients(100);
    KILN_PLATE("rows", row_count()) {
        kiln_observe("y", kiln_poisson_log(linear_predictor(beta)), batch_of("y"));
    }
}

/* On an intercept, a year, an income, an age and its square. */
static void raw_columns(simulation *s) {
    enum { ROWS = 2000, COLUMNS = 5 };
    double *beta = simulated_truth(s, "beta", COLUMNS);
    const double values[COLUMNS] = {-60, 0.03, 1e-5, 0.05, -5e-4};
    float *x = simulated_column(s, "x", ROWS, COLUMNS), *y = simulated_column(s, "y", ROWS, 0);
    for (int i = 0; i < ROWS; i++, x += COLUMNS) {
        double age = gsl_ran_flat(s->random, 20, 80), log_rate = 0;
        const double row[COLUMNS] = {1, 2000 + i % 20, normal(s, 5e4, 2e4), age, age * age};
        for (int j = 0; j < COLUMNS; j++) log_rate += (beta[j] = values[j]) * (x[j] = row[j]);
        y[i] = gsl_ran_poisson(s->random, exp(log_rate));
    }
}

static void logistic(void *context) {
    (void)context;
    kiln_tensor beta = coefficients(0.1);
    KILN_PLATE("rows", row_count()) {
        kiln_observe("y", kiln_bernoulli_logits(linear_predictor(beta)), batch_of("y"));
    }
}

static void wide_table(simulation *s) {
    enum { ROWS = 1500, COLUMNS = 500 };
    const double *beta = known_normals(s, "beta", COLUMNS, 0, 0.1);
    float *x = simulated_column(s, "x", ROWS, COLUMNS), *y = simulated_column(s, "y", ROWS, 0);
    for (int i = 0; i < ROWS; i++, x += COLUMNS) {
        double logit = 0;
        for (int j = 0; j < COLUMNS; j++) logit += beta[j] * (x[j] = normal(s, 0, 1));
        y[i] = gsl_ran_bernoulli(s->random, 1 / (1 + exp(-logit)));
    }
}

/* ---- A mixture, whose components may come in any order ---- */

enum { COMPONENTS = 4 };

static void mixture(void *context) {
    (void)context;
    kiln_tensor weights = kiln_sample("weights", kiln_dirichlet(kiln_full(1.0, COMPONENTS)));
    kiln_tensor loc = kiln_sample("loc", kiln_iid(kiln_normal(0, 1000), COMPONENTS));
    kiln_tensor scale = kiln_sample("scale", kiln_iid(kiln_half_normal(100), COMPONENTS));
    KILN_PLATE("rows", row_count()) {
        kiln_tensor z = kiln_sample("z", kiln_categorical(weights));
        kiln_observe("y", kiln_normal(kiln_take(loc, z, 0), kiln_take(scale, z, 0)), batch_of("y"));
    }
    kiln_tensor ranks = kiln_sum(kiln_lt(loc, kiln_unsqueeze(loc, 1)), -1);
    kiln_tensor places = kiln_eq(ranks, kiln_unsqueeze(kiln_arange(COMPONENTS), 1));
    kiln_deterministic("sorted", kiln_sum(kiln_where(places, loc, 0.0), -1));
}

static void clusters(simulation *s) {
    enum { ROWS = 1000 };
    double *loc = simulated_truth(s, "sorted", COMPONENTS);
    for (int k = 0; k < COMPONENTS; k++) loc[k] = 500 + 60 * k + 10 * k * k;
    float *y = simulated_column(s, "y", ROWS, 0);
    for (int i = 0; i < ROWS; i++) {
        int k = (int)(COMPONENTS * sqrt(gsl_rng_uniform(s->random)));
        y[i] = normal(s, loc[k], 10 + 2 * k);
    }
}

/* ---- A latent for each row ---- */

static void overdispersed(void *context) {
    (void)context;
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 10));
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(2));
    KILN_PLATE("rows", row_count(), .batch = 500) {
        kiln_observe("y", kiln_poisson_log(kiln_sample("z", kiln_normal(mu, tau))), batch_of("y"));
    }
}

static void noisy_counts(simulation *s) {
    enum { ROWS = 50000 };
    const double *z = known_normals(s, "z", ROWS, known(s, "mu", 3), known(s, "tau", 0.7));
    float *y = simulated_column(s, "y", ROWS, 0);
    for (int i = 0; i < ROWS; i++) y[i] = gsl_ran_poisson(s->random, exp(z[i]));
}

const simulated_case simulated_cases[] = {
    {"centred", "3,000 centred groups of 10 rows", centred, clear_groups},
    {"faint", "The same near 1,000, with noise four times the groups' spread", centred,
     faint_groups},
    {"non-centred", "Those groups, non-centred", non_centred, faint_groups},
    {"batches", "Those groups, in minibatches of 1,000", centred_batches, faint_groups},
    {"long", "Regression on 10M rows, in minibatches of 1,000", regression, long_table},
    {"raw", "Poisson regression on year, income, age and its square", counts, raw_columns},
    {"wide", "Logistic regression on 500 columns", logistic, wide_table},
    {"mixture", "Four normal components between 500 and 800", mixture, clusters},
    {"local", "A latent for each of 50,000 counts, in minibatches of 500", overdispersed,
     noisy_counts},
    {0},
};
