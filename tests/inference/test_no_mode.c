/* A guide of points on densities that have no mode, and on their neighbours that have one. */
#include "tests/inference/fitting.h"

#include "tests/support/files.h"

#include <kiln/kiln.h>

typedef enum shape {
    SEPARATED,
    NO_EVENTS,
    FUNNEL,
    SPIKE,
    LOCAL_MODE,
    ON_BOUND,
    KINK,
    OVERLAPPING
} shape;

static void logistic(kiln_tensor outcomes) {
    kiln_tensor a = kiln_sample("a", kiln_flat(kiln_real())),
                b = kiln_sample("b", kiln_flat(kiln_real()));
    kiln_observe("y", kiln_bernoulli_logits(kiln_add(a, kiln_mul(b, kiln_vector(3, 4, 6, 7)))),
                 outcomes);
}

static void model(void *which) {
    switch (*(const shape *)which) {
    case SEPARATED: logistic(kiln_vector(0, 0, 1, 1)); break;
    case OVERLAPPING: logistic(kiln_vector(0, 1, 0, 1)); break;
    case NO_EVENTS:
        kiln_observe("y", kiln_poisson_log(kiln_sample("b", kiln_flat(kiln_real()))), 0);
        break;
    case FUNNEL:
        kiln_sample("x", kiln_iid(kiln_normal(0, kiln_sample("v", kiln_half_normal(3))), 3));
        break;
    case SPIKE: kiln_sample("x", kiln_gamma(0.9, 1)); break;
    case ON_BOUND: kiln_sample("x", kiln_exponential(1)); break;
    case KINK: kiln_sample("x", kiln_laplace(100, 1)); break;
    case LOCAL_MODE: {
        kiln_tensor tau = kiln_sample("tau", kiln_half_cauchy(5));
        KILN_PLATE("groups", 4) {
            kiln_observe("y", kiln_normal(kiln_sample("level", kiln_normal(0, tau)), 0.1),
                         kiln_vector(-3, -1, 2, 4));
        }
    }
    }
}

static kiln_svi *create(shape which) {
    static shape context;
    context = which;
    return kiln_svi_create(.model = model, .context = &context, .device = "reference",
                           .auto_guide = "map");
}

static void a_density_without_a_mode_is_refused(void **state) {
    (void)state;
    for (shape which = SEPARATED; which <= SPIKE; which++) {
        assert_null(create(which));
        assert_error_contains(which < FUNNEL ? "as 'b' goes to infinity" : "grows without bound");
    }
}

static void a_local_mode_beside_a_pole_is_named_as_such(void **state) {
    (void)state;
    kiln_svi *fit = MUST(create(LOCAL_MODE));
    assert_contains(MUST(kiln_svi_warning(fit, 0)), "describes a local one");
    kiln_svi_destroy(fit);
}

static void modes_on_a_bound_or_at_a_kink_are_modes(void **state) {
    (void)state;
    for (shape which = ON_BOUND; which <= OVERLAPPING; which++) {
        kiln_svi *fit = MUST(create(which));
        assert_null(kiln_svi_warning(fit, 0));
        kiln_svi_destroy(fit);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_density_without_a_mode_is_refused),
        cmocka_unit_test(a_local_mode_beside_a_pole_is_named_as_such),
        cmocka_unit_test(modes_on_a_bound_or_at_a_kink_are_modes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
