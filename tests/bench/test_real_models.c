/* The benchmark's real models step as the reference backend does, and their cases mean what they
 * say. */
#include "bench/real/real.h"
#include "tests/support/devices.h"

#include <stdio.h>

static void models_match_the_reference(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    for (int i = 0; bench_real_model_at(i); i++) {
        char text[64];
        snprintf(text, sizeof text, "%s:tiny:workers=1", bench_real_model_at(i)->name);
        bench_real c;
        assert_true(bench_real_parse(text, &c) && bench_real_generate(&c));
        kiln_svi_options options = bench_real_options(&c, on->name);
        bench_check check;
        if (!bench_fit_check(text, &options, &check)) fail_msg("%s does not", text);
        bench_real_destroy(&c);
    }
}

static void cases_set_and_scale_their_sizes(void **state) {
    (void)state;
    bench_real c;
    assert_true(bench_real_parse("bpmf:users=7:scale=0.002", &c));
    const int64_t expected[] = {50000, 7, 200, 32, 16384}; /* scaled, set, least, and two fixed */
    assert_memory_equal(c.sizes, expected, sizeof expected);
    assert_true(bench_real_blank(&c));
    assert_int_equal(kiln_data_size(c.arrays.data, "rating", 0), 50000);
    bench_real_destroy(&c);
    const char *wrong[] = {"bpm", "bpmf:genes=3", "bpmf:rank=0", "bpmf:rank=2.5", "bpmf:scale"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        assert_false(bench_real_parse(wrong[i], &c));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(models_match_the_reference),
        cmocka_unit_test(cases_set_and_scale_their_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
