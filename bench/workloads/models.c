/* The workloads' models, written as a user would write them. */
#include "bench/workloads/parts.h"

/* The scale or concentration of the likelihoods that have one. */
static kiln_tensor sample_spread(const bench_settings *settings) {
    if (settings->likelihood == BENCH_BERNOULLI || settings->likelihood == BENCH_POISSON) {
        return (kiln_tensor){0};
    }
    return kiln_sample("spread", kiln_log_normal(0, 1));
}

static kiln_distribution outcome(const bench_settings *settings, kiln_tensor eta,
                                 kiln_tensor spread) {
    switch (settings->likelihood) {
    case BENCH_BERNOULLI: return kiln_bernoulli_logits(eta);
    case BENCH_POISSON: return kiln_poisson_log(eta);
    case BENCH_NEGATIVE_BINOMIAL: return kiln_negative_binomial2(kiln_exp(eta), spread);
    case BENCH_NORMAL: return kiln_normal(eta, spread);
    case BENCH_STUDENT_T: break;
    }
    return kiln_student_t(4, eta, spread);
}

void bench_regression(void *context) {
    const bench_settings *settings = context;
    kiln_tensor x = kiln_input("x"), y = kiln_input("y");
    kiln_tensor w = kiln_sample("w", kiln_iid(kiln_normal(0, 1), kiln_size(x, 1)));
    kiln_tensor b = kiln_sample("b", kiln_normal(0, 1));
    kiln_tensor spread = sample_spread(settings);
    KILN_PLATE("rows", kiln_rows(), .batch = settings->batch) {
        kiln_tensor eta = kiln_add(kiln_matmul(kiln_subsample(x, 0), w), b);
        kiln_observe("y", outcome(settings, eta, spread), kiln_subsample(y, 0));
    }
}

void bench_multilevel(void *context) {
    const bench_settings *settings = context;
    kiln_tensor x = kiln_input("x"), g = kiln_index("g", .size = settings->groups);
    kiln_tensor mu = kiln_sample("mu", kiln_iid(kiln_normal(0, 1), 2));
    kiln_tensor tau = kiln_sample("tau", kiln_iid(kiln_half_normal(1), 2));
    kiln_tensor spread = sample_spread(settings);
    kiln_tensor a = {0}, b = {0}, c = {0};
    KILN_PLATE("groups", settings->groups) {
        a = kiln_sample("a", kiln_normal(kiln_at(mu, 0), kiln_at(tau, 0)));
        b = kiln_sample("b", kiln_normal(kiln_at(mu, 1), kiln_at(tau, 1)));
    }
    if (settings->crossed) {
        KILN_PLATE("crossed", BENCH_CROSSED_GROUPS) {
            c = kiln_sample("c", kiln_normal(0, 1));
        }
    }
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor eta = kiln_add(kiln_take(a, g, 0), kiln_mul(kiln_take(b, g, 0), x));
        if (settings->crossed) {
            eta = kiln_add(eta, kiln_take(c, kiln_index("h", .size = BENCH_CROSSED_GROUPS), 0));
        }
        kiln_observe("y", outcome(settings, eta, spread), kiln_input("y"));
    }
}

void bench_mixture(void *context) {
    const bench_settings *settings = context;
    kiln_tensor x = kiln_input("x");
    int64_t k = settings->components, columns = kiln_size(x, 1);
    kiln_tensor weights = kiln_sample("weights", kiln_dirichlet(kiln_full(1.0, k)));
    kiln_tensor loc = kiln_sample("loc", kiln_iid(kiln_normal(0, 5), k, columns));
    kiln_tensor scale = kiln_sample("scale", kiln_iid(kiln_log_normal(0, 1), k, columns));
    KILN_PLATE("rows", kiln_rows()) {
        if (settings->enumerated) {
            kiln_tensor z = kiln_sample("z", kiln_categorical(weights));
            kiln_distribution own = kiln_normal(kiln_take(loc, z, 0), kiln_take(scale, z, 0));
            kiln_observe("x", kiln_to_event(own, 1), x);
            break;
        }
        kiln_distribution components = kiln_to_event(kiln_normal(loc, scale), 1);
        kiln_tensor parts = kiln_log_prob(components, kiln_unsqueeze(x, 1));
        kiln_factor("x", kiln_logsumexp(kiln_add(parts, kiln_log(weights)), -1));
    }
}

void bench_local(void *context) {
    const bench_settings *settings = context;
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 1));
    kiln_tensor sigma = kiln_sample("sigma", kiln_half_normal(1));
    kiln_tensor spread = sample_spread(settings);
    KILN_PLATE("rows", kiln_rows()) {
        kiln_tensor z = kiln_sample("z", kiln_normal(mu, sigma));
        kiln_observe("y", outcome(settings, z, spread), kiln_input("y"));
    }
}

void bench_counts(void *context) {
    const bench_settings *settings = context;
    kiln_tensor y = kiln_input("y");
    int64_t k = settings->components, genes = kiln_size(y, 1);
    kiln_tensor w = kiln_sample("w", kiln_iid(kiln_normal(0, 0.25), k, genes));
    kiln_tensor phi = kiln_sample("phi", kiln_iid(kiln_log_normal(0, 1), genes));
    KILN_PLATE("cells", kiln_rows()) {
        kiln_tensor z = kiln_sample("z", kiln_iid(kiln_normal(0, 1), k));
        kiln_tensor mean = kiln_exp(kiln_matmul(z, w));
        kiln_observe("y", kiln_to_event(kiln_negative_binomial2(mean, phi), 1), y);
    }
}

void bench_schools(void *context) {
    (void)context;
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 5));
    kiln_tensor tau = kiln_sample("tau", kiln_half_cauchy(5));
    KILN_PLATE("schools", kiln_rows()) {
        kiln_tensor theta = kiln_sample("theta", kiln_normal(0, 1));
        kiln_tensor effect = kiln_add(mu, kiln_mul(tau, theta));
        kiln_observe("y", kiln_normal(effect, kiln_input("sigma")), kiln_input("y"));
    }
}

/* ---- The autoencoder, whose weights start from the data set's array of noise ---- */

typedef struct layer {
    kiln_tensor weights, bias;
} layer;

static layer declare_layer(const char *weights, const char *bias, int64_t in, int64_t out) {
    kiln_tensor start = kiln_reshape(kiln_slice(kiln_input("noise"), 0, in * out, 0), in, out);
    return (layer){kiln_param(weights, kiln_mul(0.03, start)),
                   kiln_param(bias, kiln_full(0.0, out))};
}

static kiln_tensor apply(layer l, kiln_tensor x) {
    return kiln_add(kiln_matmul(x, l.weights), l.bias);
}

void bench_vae(void *context) {
    (void)context;
    kiln_tensor x = kiln_input("x");
    layer hidden = declare_layer("d1.w", "d1.b", BENCH_VAE_LATENT, BENCH_VAE_HIDDEN);
    layer pixels = declare_layer("d2.w", "d2.b", BENCH_VAE_HIDDEN, kiln_size(x, 1));
    KILN_PLATE("rows", kiln_size(x, 0)) {
        kiln_tensor z = kiln_sample("z", kiln_iid(kiln_normal(0, 1), BENCH_VAE_LATENT));
        kiln_tensor logits = apply(pixels, kiln_softplus(apply(hidden, z)));
        kiln_observe("x", kiln_to_event(kiln_bernoulli_logits(logits), 1), x);
    }
}

void bench_vae_guide(void *context) {
    (void)context;
    kiln_tensor x = kiln_input("x");
    layer hidden = declare_layer("e1.w", "e1.b", kiln_size(x, 1), BENCH_VAE_HIDDEN);
    layer loc = declare_layer("loc.w", "loc.b", BENCH_VAE_HIDDEN, BENCH_VAE_LATENT);
    layer log_scale = declare_layer("scale.w", "scale.b", BENCH_VAE_HIDDEN, BENCH_VAE_LATENT);
    KILN_PLATE("rows", kiln_size(x, 0)) {
        kiln_tensor h = kiln_softplus(apply(hidden, x));
        kiln_distribution q = kiln_normal(apply(loc, h), kiln_exp(apply(log_scale, h)));
        kiln_sample("z", kiln_to_event(q, 1));
    }
}
