/* Batch norm's statistics under masks, and beside a guide's discrete sites. */
#include "tests/inference/fitting.h"
#include "tests/support/files.h"

#include <kiln/kiln.h>

/* ---- Masks ---- */

static void masked(void *context) {
    (void)context;
    kiln_tensor x = kiln_reshape(kiln_vector(1, 10, 3, 30, 900, NAN), 3, 2);
    kiln_tensor real = kiln_vector(1, 1, 0);
    kiln_sample("z", kiln_normal(0, 1));
    KILN_PLATE("rows", 3, .dim = -2) {
        KILN_MASK(kiln_unsqueeze(real, 1)) kiln_batch_norm("rows", x, .momentum = 1);
        /* Two steps of one channel in each row, of which the last is padding. */
        KILN_MASK(kiln_not(kiln_isnan(x))) {
            kiln_batch_norm("last", kiln_unsqueeze(x, 2), .momentum = 1, .channels_last = true);
            kiln_batch_norm("both", kiln_unsqueeze(x, 1), .momentum = 1,
                            .mask = kiln_lt(kiln_unsqueeze(x, 1), 20));
        }
        /* A row counts if any of its features does. */
        KILN_MASK(kiln_lt(x, 5)) kiln_batch_norm("any", x, .momentum = 1);
    }
}

static void a_mask_reaches_the_statistics(void **state) {
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = masked, .device = kiln_test_device_of(state)->name));
    assert_ok(kiln_svi_run(fit, 1));
    kiln_values *values = MUST(kiln_svi_parameters(fit));
    assert_close(elements_of(values, "rows.running_mean")[0], 2, 1e-5, 0);
    assert_close(elements_of(values, "rows.running_var")[1], 200, 1e-3, 0);
    assert_close(elements_of(values, "last.running_mean")[0], 944.0 / 5, 1e-3, 0);
    assert_close(elements_of(values, "both.running_mean")[0], 14.0 / 3, 1e-5, 0);
    assert_close(elements_of(values, "any.running_mean")[1], 20, 1e-5, 0);
    kiln_values_destroy(values);
    kiln_svi_destroy(fit);
}

/* ---- A class and a continuous code for each row ---- */

enum { ROWS = 200 };
static enum { NORM_IN_GUIDE, TWO_NORMS, OWN_MEAN, NO_GUIDE_SITE } variant;

static void classes(void *context) {
    (void)context;
    KILN_PLATE("rows", ROWS) {
        kiln_tensor sign = kiln_sub(kiln_mul(2, kiln_sample("y", kiln_bernoulli(0.5))), 1);
        kiln_tensor z = kiln_sample("z", kiln_normal(0, 1));
        kiln_observe("x", kiln_normal(kiln_add(sign, z), 1), kiln_input("x"));
    }
}

/* The exact posterior has a slope of 1, and a mean of z that is linear in x and y. */
static void encoder(void *context) {
    (void)context;
    kiln_tensor slope = kiln_param("slope", 0.0), x = kiln_input("x"), y = x;
    kiln_tensor sd = kiln_param("sd", 1.0, .constraint = kiln_positive());
    KILN_PLATE("rows", ROWS) {
        if (variant != NO_GUIDE_SITE)
            y = kiln_sample("y", kiln_bernoulli_logits(kiln_mul(slope, x)));
        kiln_tensor h = kiln_stack_of(2, (kiln_tensor[]){x, y}, 1);
        h = variant == OWN_MEAN ? kiln_sub(h, kiln_mean(h, 0)) : kiln_batch_norm("norm", h);
        if (variant == TWO_NORMS) h = kiln_batch_norm("again", kiln_linear("hidden", h, 3));
        kiln_sample("z", kiln_normal(kiln_squeeze(kiln_linear("out", h, 1), 1), sd));
    }
}

static kiln_data *even_spread(double *x) {
    for (int i = 0; i < ROWS; i++) x[i] = 6 * (i + 0.5) / ROWS - 3;
    return with_column(NULL, "x", x, ROWS);
}

static void a_guide_with_batch_norm_is_still_enumerated(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    double x[ROWS];
    kiln_data *data = even_spread(x);
    for (variant = NORM_IN_GUIDE; variant <= TWO_NORMS; variant++) {
        kiln_svi *fit = MUST(kiln_svi_create(.model = classes, .guide = encoder, .data = data,
                                             .device = device, .rate = 0.03, .workers = 1));
        assert_ok(kiln_svi_run(fit, 400));
        kiln_values *values = MUST(kiln_svi_parameters(fit));
        assert_close(elements_of(values, "slope")[0], 1, 0.1, 0);
        kiln_values_destroy(values);
        kiln_svi_destroy(fit);
    }
    kiln_data_destroy(data);
}

static void describe_says_how_each_discrete_site_is_handled(void **state) {
    (void)state;
    const char *lines[] = {
        [NORM_IN_GUIDE] = "y: enumerated in the guide",
        [TWO_NORMS] = "y: enumerated in the guide",
        [OWN_MEAN] = ("y: sampled, with score-function gradients, since a sum, maximum or matrix "
                      "product mixes the elements of 'y'"),
        [NO_GUIDE_SITE] = "y: summed out of the model"};
    double x[ROWS];
    kiln_data *data = even_spread(x);
    for (variant = NORM_IN_GUIDE; variant <= NO_GUIDE_SITE; variant++) {
        kiln_description *description =
            MUST(kiln_describe(.model = classes, .guide = encoder, .data = data, .device = "cpu"));
        assert_contains(description->text, lines[variant]);
        kiln_description_destroy(description);
    }
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(a_mask_reaches_the_statistics),
        KILN_TEST_ON_EACH_DEVICE(a_guide_with_batch_norm_is_still_enumerated),
        cmocka_unit_test(describe_says_how_each_discrete_site_is_handled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
