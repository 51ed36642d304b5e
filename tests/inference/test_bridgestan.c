/* BridgeStan's calls from C, and from several threads, where the sanitizers can watch them.
 * tests/clients/ has the real client, and checks more of the numbers. */
#include "tests/support/testing.h"

#include <kiln/kiln.h>
#include <pthread.h>
#include <string.h>

static void rate(void *context) {
    (void)context;
    kiln_observe("y", kiln_poisson(kiln_sample("rate", kiln_exponential(1))), kiln_input("y"));
}

KILN_BRIDGESTAN(rate, .device = "reference");

enum { THREADS = 3 };

/* With x the log of the rate, the slope is 3 - 2 exp(x), and 1 more with the Jacobian. */
static void *check_slopes(void *model) {
    bool wrong = false;
    for (int i = 0; i < 40; i++) {
        double x = 0.05 * i, lp = 0, slope = 0, curvature = 0, value = 0;
        wrong |= bs_log_density_hessian(model, true, i % 2, &x, &lp, &slope, &curvature, NULL) ||
                 bs_param_constrain(model, true, false, &x, &value, NULL, NULL) ||
                 fabs(slope - (3 + i % 2 - 2 * value)) > 1e-12 ||
                 fabs(curvature + 2 * exp(x)) > 1e-7;
    }
    return wrong ? model : NULL;
}

static void threads_share_a_model(void **state) {
    (void)state;
    struct kiln_bs_model *model = bs_model_construct(" {\"y\": 3}", 1, NULL);
    assert_non_null(model);
    pthread_t threads[THREADS];
    void *wrong[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, check_slopes, model), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], &wrong[i]);
    for (int i = 0; i < THREADS; i++) assert_null(wrong[i]);
    bs_model_destruct(model);
}

static void a_failure_gives_a_message_and_spoils_nothing(void **state) {
    (void)state;
    char *message = NULL;
    assert_null(bs_model_construct(NULL, 1, &message));
    assert_non_null(strstr(message, "there is no data"));
    bs_free_error_msg(message);

    struct kiln_bs_model *model = bs_model_construct("{\"y\": 3}", 1, NULL);
    struct kiln_bs_rng *rng = bs_rng_construct(1, NULL);
    double x = 7;
    assert_int_equal(bs_param_unconstrain_json(model, "{\"rat\": 1}", &x, &message), -1);
    assert_non_null(strstr(message, "no value for the latent site 'rate'"));
    bs_free_error_msg(message);
    assert_int_equal(bs_param_unconstrain(model, &(double){-1}, &x, NULL), -1);
    assert_int_equal(bs_param_initialize(model, "{", rng, 2, 1, true, &x, NULL), -1);
    assert_true(x == 7);
    assert_int_equal(bs_param_initialize(model, NULL, rng, 0, 1, false, &x, NULL), 0);
    assert_true(x == 0);
    bs_rng_destruct(rng);
    bs_model_destruct(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_model),
        cmocka_unit_test(a_failure_gives_a_message_and_spoils_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
