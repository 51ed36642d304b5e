/* A model reports its own failure. */
#include "tests/inference/fitting.h"

#include <kiln/nuts.h>
#include <pthread.h>

static const char message[] = "KeyError: '100%s'";

static void gives_up_before_its_data(void *context) {
    (void)context;
    kiln_sample("m", kiln_normal(0, 1));
    kiln_abort(message);
}

static void gives_up_in_a_plate(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 1));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_abort(message);
        kiln_observe("y", kiln_normal(m, 1), kiln_input("y"));
    }
}

static void assert_aborted(const void *result) {
    assert_null(result);
    assert_error_contains(message);
}

static void every_call_fails_with_the_message(void **state) {
    (void)state;
    kiln_data *data = one_to_five(), *at = with_number(NULL, "m", 0);
    const kiln_model models[] = {gives_up_before_its_data, gives_up_in_a_plate};
    for (int i = 0; i < 2; i++) {
#define COMMON .data = data, .device = "reference"
        assert_aborted(kiln_svi_create(.model = models[i], COMMON));
        assert_aborted(kiln_svi_create(.model = mean_model, .guide = models[i], COMMON));
        assert_aborted(kiln_nuts_create(.model = models[i], COMMON));
        assert_aborted(kiln_predict(.model = models[i], COMMON));
        assert_aborted(kiln_describe(.model = models[i], COMMON));
        assert_aborted(kiln_logp(&(double){0}, .model = models[i], .at = at, COMMON));
    }
    kiln_data_destroy(at);
    kiln_data_destroy(data);
}

static void fails_on_other_threads(void *first) {
    mean_model(NULL);
    if (!pthread_equal(pthread_self(), *(pthread_t *)first)) kiln_abort(NULL);
}

static void one_of_the_workers_fails_the_fit(void **state) {
    (void)state;
    kiln_data *data = one_to_five();
    pthread_t self = pthread_self();
    assert_null(
        kiln_svi_create(.model = fails_on_other_threads, .context = &self, .workers = 2, COMMON));
    assert_error_contains("the model called kiln_abort");
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_call_fails_with_the_message),
                                       cmocka_unit_test(one_of_the_workers_fails_the_fit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
