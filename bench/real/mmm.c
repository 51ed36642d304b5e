/* A marketing mix model by region (Sun et al., 2017). A channel's spending carries over into later
 * weeks and saturates along a Hill curve, and its effect varies by region. */
#include "bench/real/models.h"

enum { REGIONS, WEEKS, CHANNELS, LAGS, CONTROLS };

/* The spending begins LAGS - 1 weeks before the sales. */
static kiln_tensor adstock(kiln_tensor spending, kiln_tensor decay, const int64_t *n) {
    kiln_tensor lag = kiln_arange(n[LAGS]);
    kiln_tensor weights = kiln_pow(decay, kiln_unsqueeze(lag, -1));
    kiln_tensor week = kiln_add(kiln_unsqueeze(kiln_arange(n[WEEKS]), -1), n[LAGS] - 1);
    kiln_tensor recent = kiln_take(spending, kiln_sub(week, lag), 1);
    return kiln_div(kiln_sum(kiln_mul(recent, weights), -2), kiln_sum(weights, 0));
}

static kiln_tensor hill(kiln_tensor x, kiln_tensor half, kiln_tensor slope) {
    return kiln_div(1, kiln_add(1, kiln_pow(kiln_div(half, x), slope)));
}

/* For each region, the sum of its columns times its own coefficients. */
static kiln_tensor weigh(kiln_tensor columns, kiln_tensor coefficients) {
    return kiln_sum(kiln_mul(columns, kiln_unsqueeze(coefficients, -2)), -1);
}

static void model(void *context) {
    const int64_t *n = sizes_of(context), channels = n[CHANNELS], controls = n[CONTROLS];
    kiln_tensor decay = kiln_sample("decay", kiln_iid(kiln_beta(2, 2), channels));
    kiln_tensor half = kiln_sample("half", kiln_iid(kiln_gamma(4, 4), channels));
    kiln_tensor slope = kiln_sample("slope", kiln_iid(kiln_log_normal(0.3, 0.4), channels));
    kiln_tensor effect = kiln_sample("effect", kiln_iid(kiln_normal(-1, 1), channels));
    kiln_tensor effect_sd = kiln_sample("effect_sd", kiln_iid(kiln_half_normal(1), channels));
    kiln_tensor control = kiln_sample("control", kiln_iid(kiln_normal(0, 2), controls));
    kiln_tensor control_sd = kiln_sample("control_sd", kiln_iid(kiln_half_normal(1), controls));
    kiln_tensor trend = kiln_sample("trend", kiln_gaussian_random_walk(0.1, n[WEEKS]));
    KILN_PLATE("regions", n[REGIONS]) {
        kiln_tensor base = kiln_sample("base", kiln_normal(0, 5));
        kiln_tensor noise = kiln_sample("noise", kiln_half_normal(1));
        kiln_tensor beta =
            kiln_sample("beta", kiln_to_event(kiln_log_normal(effect, effect_sd), 1));
        kiln_tensor gamma =
            kiln_sample("gamma", kiln_to_event(kiln_normal(control, control_sd), 1));
        kiln_tensor response = hill(adstock(kiln_input("spending"), decay, n), half, slope);
        kiln_tensor mean = kiln_add(kiln_unsqueeze(base, -1), trend, weigh(response, beta),
                                    weigh(kiln_input("controls"), gamma));
        kiln_observe("sales", kiln_to_event(kiln_normal(mean, kiln_unsqueeze(noise, -1)), 1),
                     kiln_input("sales"));
    }
}

static bench_work work(const int64_t *n) {
    double cells = (double)n[REGIONS] * n[WEEKS];
    return (bench_work){cells * (n[CHANNELS] * (n[LAGS] + 1) + n[CONTROLS]),
                        cells * (n[CHANNELS] + 1) + 3.0 * n[REGIONS] * (n[CHANNELS] + n[CONTROLS])};
}

/* ---- Data: sales that follow the same week's spending ---- */

enum { REGION };

static bool allocate(bench_real *c) {
    const int64_t *n = c->sizes;
    return bench_arrays_add(&c->arrays, "spending", KILN_F32, n[REGIONS], n[WEEKS] + n[LAGS] - 1,
                            n[CHANNELS]) &&
           bench_arrays_add(&c->arrays, "controls", KILN_F32, n[REGIONS], n[WEEKS], n[CONTROLS]) &&
           bench_arrays_add(&c->arrays, "sales", KILN_F32, n[REGIONS], n[WEEKS]);
}

static void draw_region(void *c, int64_t region) {
    const int64_t *n = sizes_of(c), spent = (n[WEEKS] + n[LAGS] - 1) * n[CHANNELS];
    float *spending = (float *)array_of(c, 0) + region * spent;
    float *controls = (float *)array_of(c, 1) + region * n[WEEKS] * n[CONTROLS];
    float *sales = (float *)array_of(c, 2) + region * n[WEEKS];
    uint64_t state = stream(REGION, region);
    for (int64_t i = 0; i < spent; i++) spending[i] = unit_gamma(&state, 2);
    for (int64_t i = 0; i < n[WEEKS] * n[CONTROLS]; i++) controls[i] = normal(&state);
    for (int64_t t = 0; t < n[WEEKS]; t++) {
        const float *now = spending + (t + n[LAGS] - 1) * n[CHANNELS];
        sales[t] = 0.5F * (controls[t * n[CONTROLS]] + normal(&state));
        for (int64_t k = 0; k < n[CHANNELS]; k++) sales[t] += 0.4F * now[k] / (1 + now[k]);
    }
}

static void generate(bench_real *c) { bench_parallel_for(c->sizes[REGIONS], draw_region, c); }

const bench_real_model bench_mmm = {
    .name = "mmm",
    .model = model,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[REGIONS] = {"regions", 210, 5, 210},
              [WEEKS] = {"weeks", 156, 7, 0},
              [CHANNELS] = {"channels", 20, 3, 0},
              [LAGS] = {"lags", 13, 4, 0},
              [CONTROLS] = {"controls", 6, 2, 0}},
};
