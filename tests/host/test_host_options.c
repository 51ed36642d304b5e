/* Structs of keywords reach the library with no byte unset that a later release could read. */
#include "tests/support/testing.h"

#include <kiln/kiln.h>
#include <string.h>

#if __has_builtin(__builtin_clear_padding)
/* Checks from the first byte that 0.1.0 gave no meaning. */
#define ASSERT_NO_PADDING(type, last_released)                                                     \
    do {                                                                                           \
        type options;                                                                              \
        memset(&options, 1, sizeof options);                                                       \
        __builtin_clear_padding(&options);                                                         \
        size_t from = offsetof(type, last_released);                                               \
        assert_null(memchr((char *)&options + from, 0, sizeof options - from));                    \
    } while (0)
#else
#define ASSERT_NO_PADDING(type, last_released) skip()
#endif

static void options_end_without_padding(void **state) {
    (void)state;
    ASSERT_NO_PADDING(kiln_svi_options, importance_samples);
    ASSERT_NO_PADDING(kiln_predict_options, keep_observed);
    ASSERT_NO_PADDING(kiln_logp_options, at);
    ASSERT_NO_PADDING(kiln_nuts_options, progress_context);
    ASSERT_NO_PADDING(kiln_density_options, parameters);
}

static __attribute__((noinline)) void soil_the_stack(void) {
    volatile char bytes[4096];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = 1;
}

static __attribute__((noinline)) bool are_zero(const void *bytes, size_t from, size_t end) {
    while (from < end && !((const char *)bytes)[from]) from++;
    return from == end;
}

static __attribute__((noinline)) bool tails_are_zero(const char *device) {
    kiln_svi_options fit = KILN_SVI_OPTIONS_(.device = device);
    kiln_predict_options query = KILN_PREDICT_OPTIONS_(.device = device);
    return are_zero(&fit, offsetof(kiln_svi_options, importance_samples), sizeof fit) &&
           are_zero(&query, offsetof(kiln_predict_options, keep_observed), sizeof query);
}

static void keywords_that_are_left_out_are_zero(void **state) {
    (void)state;
    soil_the_stack();
    assert_true(tails_are_zero("cpu"));
}

static void standard_normal(void *context) {
    (void)context;
    kiln_sample("x", kiln_normal(0, 1));
}

static void garbage_from_older_programs_is_ignored(void **state) {
    (void)state;
    kiln_predict_options options =
        KILN_PREDICT_OPTIONS_(.model = standard_normal, .device = "reference", .draws = 3);
    memset(&options.keep_observed + 1, 0xff, 6);
    kiln_draws *draws = kiln_predict_with(&options);
    assert_non_null(draws);
    assert_int_equal(kiln_draws_count(draws), 3);
    kiln_draws_destroy(draws);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(options_end_without_padding),
                                       cmocka_unit_test(keywords_that_are_left_out_are_zero),
                                       cmocka_unit_test(garbage_from_older_programs_is_ignored)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
