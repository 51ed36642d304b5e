/* A distribution of the user's own, sampled by NUTS from C. */
#include <kiln/kiln.h>
#include <stdio.h>

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_mul(-0.5, kiln_square(kiln_div(value, arguments[0])));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_add(kiln_log(value), kiln_mul(-2, kiln_log(arguments[0])),
                    log_survival(arguments, value));
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return kiln_mul(arguments[0], kiln_hypot(kiln_normal_noise(at, 0), kiln_normal_noise(at, 1)));
}

static const kiln_family rayleigh = {
    .name = "Rayleigh",
    .arguments = {{.name = "scale", .rule = KILN_RULE_POSITIVE}},
    .reparameterized = true,
    .support = kiln_positive,
    .log_prob = log_prob,
    .draw = draw,
    .log_survival = log_survival,
};

static void wind(void *context) {
    (void)context;
    kiln_tensor scale = kiln_div(1, kiln_sqrt(kiln_sample("precision", kiln_gamma(2, 1))));
    KILN_PLATE("days", kiln_rows()) {
        kiln_observe("speed", kiln_distribution_of(&rayleigh, scale), kiln_input("speed"));
    }
}

int main(void) {
    const double speeds[] = {1, 2, 2, 3};
    kiln_data *data = kiln_data_create();
    kiln_data_add(data, "speed", KILN_F64, speeds, 4);
    kiln_nuts *sampler = kiln_nuts_create(.model = wind, .data = data, .seed = 1, .chains = 2,
                                          .warmup = 300, .device = "reference");
    kiln_draws *draws =
        sampler && kiln_nuts_run(sampler) == KILN_OK ? kiln_nuts_draws(sampler) : NULL;
    kiln_summary precision;
    bool drawn =
        draws && kiln_drawn_summary(kiln_draws_find(draws, "precision"), 0, &precision) == KILN_OK;
    if (drawn)
        printf("precision,%g\n", precision.mean);
    else
        fprintf(stderr, "%s\n", kiln_error());
    kiln_draws_destroy(draws);
    kiln_nuts_destroy(sampler);
    kiln_data_destroy(data);
    return !drawn;
}
