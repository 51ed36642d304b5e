/* A guide written by hand, fitted through the library with no command line. The model is conjugate
 * and the guide has the posterior's form, so the fit can be set beside the exact answer. */
#include <kiln/kiln.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const double weighings[] = {9.1, 10.4, 9.8, 10.9, 9.5, 10.2};
static const double prior_mean = 8, prior_sd = 2, noise_sd = 0.5;
enum { COUNT = sizeof weighings / sizeof *weighings };

static void model(void *context) {
    (void)context;
    kiln_tensor weight = kiln_sample("weight", kiln_normal(prior_mean, prior_sd));
    KILN_PLATE("weighings", kiln_rows()) {
        kiln_observe("y", kiln_normal(weight, noise_sd), kiln_input("y"));
    }
}

static void guide(void *context) {
    (void)context;
    kiln_tensor loc = kiln_param("loc", prior_mean);
    kiln_tensor scale = kiln_param("scale", 1.0, .constraint = kiln_positive());
    kiln_sample("weight", kiln_normal(loc, scale));
}

static kiln_status report(kiln_svi *fit) {
    kiln_values *parameters = kiln_svi_parameters(fit);
    if (!parameters) return KILN_FAILED;
    printf("fitted mean %.4f sd %.4f\n", kiln_values_find(parameters, "loc")->elements[0],
           kiln_values_find(parameters, "scale")->elements[0]);
    kiln_values_destroy(parameters);

    double precision = 1 / (prior_sd * prior_sd), weighted = prior_mean * precision;
    for (int i = 0; i < COUNT; i++) {
        precision += 1 / (noise_sd * noise_sd);
        weighted += weighings[i] / (noise_sd * noise_sd);
    }
    printf("exact  mean %.4f sd %.4f\n", weighted / precision, 1 / sqrt(precision));
    return KILN_OK;
}

int main(void) {
    kiln_svi *fit = NULL;
    kiln_data *data = kiln_data_create();
    if (data && kiln_data_add(data, "y", KILN_F64, weighings, COUNT) == KILN_OK) {
        fit = kiln_svi_create(.model = model, .guide = guide, .data = data, .seed = 1);
    }
    bool done = fit && kiln_svi_converge(fit) == KILN_OK && report(fit) == KILN_OK;
    if (!done) fprintf(stderr, "error: %s\n", *kiln_error() ? kiln_error() : "not converged");
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
