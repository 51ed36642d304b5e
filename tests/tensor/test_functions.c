/* The calls of <kiln/functions.h> that are formulas of ops, and the tails of the special functions.
 * Expected values are from mpmath. */
#include "tests/tensor/expectations.h"

#define V(...) varying(kiln_vector(__VA_ARGS__))

/* As a ratio, since the tolerance of an expectation is absolute below 1. */
#define expect_digits(t, ...)                                                                      \
    expect_values(#t, kiln_log(kiln_div(t, kiln_vector(__VA_ARGS__))), count_of(t), (double[8]){0})

static void add_rounding_and_logarithms(void) {
    expect(kiln_round(V(-2.5, -0.5, 0.25, 0.5, 1.5, 2.75, INFINITY)), -2, 0, 0, 0, 2, 3, INFINITY);
    expect(kiln_ceil(V(-1.5, 2, 2.25)), -1, 2, 3);
    expect(kiln_sign(V(-3, 0, 0.5, NAN)), -1, 0, 1, NAN);
    expect(kiln_clamp(V(-3, 0.5, 7, NAN), 0, 1), 0, 0.5, 1, NAN);
    expect(kiln_isinf(V(-INFINITY, 1, NAN)), 1, 0, 0);
    expect(kiln_isfinite(V(-INFINITY, 1, NAN)), 0, 1, 0);
    expect(kiln_log2(V(8)), 3);
    expect(kiln_log10(V(1000)), 3);
    expect(kiln_logit(V(0, 0.25, 1)), -INFINITY, -log(3), INFINITY);
    expect(kiln_log_sigmoid(V(-900, 0)), -900, -M_LN2);
    expect_digits(kiln_log1mexp(V(-0x1p-70, -1, -64)), -70 * M_LN2, log1p(-exp(-1)), -exp(-64));
    expect(kiln_xlogy(V(0, 0, 2), V(0, NAN, 3)), 0, NAN, 2 * log(3));
    expect(kiln_xlog1py(V(0, 2), V(-1, 3)), 0, 2 * log(4));
    expect_digits(kiln_hypot(V(3, 0x3p100, 0x3p-100), V(-4, 0x4p100, 0x4p-100)), 5, 0x5p100,
                  0x5p-100);
    expect(kiln_hypot(V(0, INFINITY, NAN), V(0, INFINITY, 1)), 0, INFINITY, NAN);
    expect(kiln_atan(V(-INFINITY, 1)), -M_PI_2, M_PI_4);
}

static void add_special_functions(void) {
    expect_digits(kiln_erfc(V(-1, 0.75, 3, 8)), 1.8427007929497148, 0.28884436634648486,
                  2.209049699858544e-05, 1.1224297172982926e-29);
    expect_digits(kiln_erfcx(V(-2, 0.5, 30, 1e9)), 108.94090438997797, 0.6156903441929259,
                  0.01879588886141675, 5.641895835477563e-10);
    expect_digits(kiln_erfinv(V(0x1p-40, -0.375, 0.875, 0x1.fffffep-1)), 8.060186932677953e-13,
                  -0.3456171147832066, 1.0847870400692832, 3.832506856900711);
    expect_digits(kiln_normal_cdf(V(-8, 0.25, 3)), 6.220960574271784e-16, 0.5987063256829237,
                  0.9986501019683699);
    expect_digits(kiln_normal_log_cdf(V(-1e6, -40, 0.5, 7)), -500000000014.73444,
                  -804.6084420137538, -0.3689464152886564, -1.279812543886654e-12);
    expect_digits(kiln_normal_icdf(V(0x1p-120, 0x1p-10, 0x1.0001p-1, 0.875)), -12.626696560491395,
                  -3.0972690781987846, 1.9124056051512083e-05, 1.150349380376008);
    expect_digits(kiln_lbeta(V(0x1p-20, 2.5, 0.5, 1e7), V(3, 4, 1e9, 2e6)), 13.862942180688,
                  -3.586119720156167, -9.789267975423506, -5406740.750625171);
    expect_digits(kiln_gammainc(V(0.5, 20, 1000, 20000), V(0.25, 2, 1020, 19800)),
                  0.5204998778130465, 6.443731393112094e-14, 0.7385271844801109,
                  0.07830049501217735);
    expect_digits(kiln_gammaincc(V(0x1p-6, 3, 1000), V(0.5, 60, 1200)), 0.00881687717555247,
                  1.6295866529378224e-23, 1.2881606086281433e-09);
    expect_digits(kiln_gammaincinv(V(0.125, 3, 80), V(0.25, 0x1.fffp-1, 0x1p-100)),
                  9.440213413659745e-06, 13.697777118536145, 15.591191712706605);
    expect_digits(kiln_betainc(V(0.5, 40, 1e6), V(3, 2, 3e6), V(0.125, 0.25, 0.25)),
                  0.6097414919801968, 2.5642598989143858e-23, 0.5000767764806816);
    expect_digits(kiln_betaincinv(V(0.125, 40), V(3, 2), V(0.25, 0x1p-100)), 3.6616025937954925e-06,
                  0.16179708338065546);
    expect_digits(kiln_log_bessel_i0(V(-0.5, 19.5, 20.5, 1e6)), 0.06154971918548131,
                  17.102438424565193, 18.077103504148475, 999992.1733063128);
    expect_digits(kiln_log_bessel_i1(V(0x1p-30, 3, 20.5, 1e6)), -21.487562597358306,
                  1.3745684347236995, 18.052089824202394, 999992.1733058128);
}

static void values_are_the_known_ones(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    add_rounding_and_logarithms();
    add_special_functions();
    check_expectations(on);
}

static void ends_and_invalid_arguments(void **state) {
    (void)state;
    open_graph();
    expect(kiln_gammainc(V(2, 2, 0, 2), V(0, INFINITY, 1, -1)), 0, 1, NAN, NAN);
    expect(kiln_gammaincinv(2, V(0, 1, 1.5)), 0, INFINITY, NAN);
    expect(kiln_betainc(V(2, 2, -1, 2), 3, V(0, 1, 0.5, 2)), 0, 1, NAN, NAN);
    expect(kiln_betaincinv(2, 3, V(0, 1, -1)), 0, 1, NAN);
    expect(kiln_normal_icdf(V(0, 0.5, 1, 2)), -INFINITY, 0, INFINITY, NAN);
    expect(kiln_erfinv(V(-1, 0, 1, 2)), -INFINITY, 0, INFINITY, NAN);
    expect(kiln_log_bessel_i0(V(0, -INFINITY)), 0, INFINITY);
    expect(kiln_log_bessel_i1(V(0, -1)), -INFINITY, NAN);
    expect(kiln_normal_icdf(V(1e-300)), -37.0470962993612);
    kiln_tensor a = V(2, 2), x = V(0, INFINITY);
    expect(kiln_grad(kiln_total(kiln_gammainc(a, x)), a), 0, 0);
    check_expectations(&kiln_test_reference);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(values_are_the_known_ones),
        cmocka_unit_test(ends_and_invalid_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
