/* The kernels' functions against libm in extended precision, GSL and mpmath. Setting
 * KILN_TEST_VERBOSE prints the largest error of each. */
#include "tests/support/probe.h"

#include <float.h>
#include <gsl/gsl_errno.h>
#include <gsl/gsl_sf.h>
#include <math.h>
#include <stdlib.h>

static long double sigmoid(long double x) { return 1 / (1 + expl(-x)); }
static long double softplus(long double x) { return x > 50 ? x + expl(-x) : log1pl(expl(x)); }

/* GSL is used from 1 up; below, its results lose digits near the poles. */
static long double digamma(long double x) {
    if (isnan(x) || (x < 0 && x == floorl(x))) return NAN;
    if (x < -1) return digamma(1 - x) - M_PIl / tanl(M_PIl * (x - rintl(x)));
    if (x < 1) return digamma(x + 1) - 1 / x;
    return x > 1e17 ? logl(x) : gsl_sf_psi((double)x);
}

static long double trigamma(long double x) {
    if (isnan(x) || x == -INFINITY) return NAN;
    if (x < 0) return powl(M_PIl / sinl(M_PIl * (x - rintl(x))), 2) - trigamma(1 - x);
    if (x < 1) return trigamma(x + 1) + 1 / (x * x);
    return x > 1e17 ? 1 / x : gsl_sf_psi_1((double)x);
}

/* A unit is one ulp of max(|result|, least_scale): the gamma functions cancel near their zeros. */
typedef struct accuracy {
    const char *name;
    long double (*exact)(long double);
    double units32, units64, least_scale;
} accuracy;

static const accuracy accuracies[] = {
    {"abs", fabsl, 0, 0, 0},      {"floor", floorl, 0, 0, 0},    {"sqrt", sqrtl, 2, 0.51, 0},
    {"exp", expl, 2.5, 2, 0},     {"expm1", expm1l, 3, 3, 0},    {"log", logl, 3, 2, 0},
    {"log1p", log1pl, 4, 2, 0},   {"sigmoid", sigmoid, 4, 3, 0}, {"softplus", softplus, 4, 4, 0},
    {"tanh", tanhl, 4, 4, 0},     {"sin", sinl, 3, 3, 0},        {"cos", cosl, 3, 3, 0},
    {"tan", tanl, 5, 5, 0},       {"asin", asinl, 5, 5, 0},      {"acos", acosl, 5, 5, 0},
    {"sinh", sinhl, 6, 6, 0},     {"cosh", coshl, 5, 5, 0},      {"asinh", asinhl, 4, 4, 0},
    {"acosh", acoshl, 4, 4, 0},   {"atanh", atanhl, 4, 4, 0},    {"erf", erfl, 3, 3, 0},
    {"lgamma", lgammal, 4, 8, 1}, {"digamma", digamma, 4, 8, 1}, {"trigamma", trigamma, 1, 16, 0},
};

enum { SWEEP = 4000, MOST_POINTS = 8 * SWEEP };

/* Both signs of: every magnitude, the range where exp is finite, the common range, and edges. */
static int fill_points(double *points, int bits) {
    static const double edges[] = {
        0,       0.25,    0.5,     0.75,         1,      1.5,          2,       3,      8,
        88.72,   88.73,   103.9,   709.78,       709.79, 745.1,        0x1p23,  0x1p52, FLT_MIN,
        FLT_MAX, DBL_MIN, DBL_MAX, FLT_TRUE_MIN, NAN,    DBL_TRUE_MIN, INFINITY};
    int count = 0;
    for (int i = 0; i < SWEEP; i++) {
        double u = fmod(0.1 + i * 0.6180339887498949, 1);
        points[count++] = exp2(bits == 32 ? 277 * u - 149 : 2098 * u - 1074);
        points[count++] = u * (bits == 32 ? 110 : 750);
        points[count++] = 10 * u * u;
    }
    for (size_t i = 0; i < sizeof edges / sizeof *edges; i++) {
        points[count++] = edges[i];
        points[count++] = edges[i] * (1 + (bits == 32 ? FLT_EPSILON : DBL_EPSILON));
        points[count++] = edges[i] * (1 - (bits == 32 ? FLT_EPSILON : DBL_EPSILON) / 2);
    }
    for (int i = 0; i < count; i++) {
        if (bits == 32) points[i] = (float)points[i];
        points[count + i] = -points[i];
    }
    return 2 * count;
}

static double error_in_units(double actual, long double exact, double least_scale, int bits) {
    double rounded = bits == 32 ? (float)exact : (double)exact;
    if (isnan(rounded) || isnan(actual)) return isnan(rounded) && isnan(actual) ? 0 : INFINITY;
    if (isinf(rounded) || isinf(actual)) return actual == rounded ? 0 : INFINITY;
    double scale = fmax(fmax(fabs(rounded), least_scale), bits == 32 ? FLT_MIN : DBL_MIN);
    return (double)(fabsl(actual - exact) / ldexpl(1, ilogb(scale) - (bits == 32 ? 23 : 52)));
}

static void check_accuracy(const accuracy *rule, const double *points, int count,
                           const kiln_probe_target *target) {
    static double results[MOST_POINTS];
    int bits = target->bits;
    /* A GPU's approximate instructions and its own library are allowed half as much again. */
    double limit = (bits == 32 ? rule->units32 : rule->units64) * (target->cuda ? 1.5 : 1);
    kiln_probe(rule->name, points, NULL, results, count);
    double worst = 0;
    for (int i = 0; i < count; i++) {
        /* Reflection subtracts two terms of the size of log |x|, or more. */
        bool reflected = points[i] < 0 && rule->least_scale > 0;
        long double exact = rule->exact(points[i]);
        double units = error_in_units(results[i], exact, reflected ? 32 : rule->least_scale, bits);
        if (units > limit * (reflected ? 2 : 1))
            fail_msg("%s(%.17g) is %.17g, not %.17Lg: %.1f units", rule->name, points[i],
                     results[i], exact, units);
        worst = fmax(worst, units);
    }
    if (getenv("KILN_TEST_VERBOSE")) print_message("%s %.1f, ", rule->name, worst);
}

static void functions_are_accurate(void **state) {
    const kiln_probe_target *target = kiln_probe_open(state);
    static double points[MOST_POINTS];
    int count = fill_points(points, target->bits);
    for (size_t i = 0; i < sizeof accuracies / sizeof *accuracies; i++)
        if (kiln_probe_has(accuracies[i].name))
            check_accuracy(&accuracies[i], points, count, target);
}

static void extremes_keep_nan(void **state) {
    kiln_probe_open(state);
    assert_close(kiln_probe_one("minimum", 2, -3), -3, 0, 0);
    assert_close(kiln_probe_one("minimum", -INFINITY, 2), -INFINITY, 0, 0);
    assert_close(kiln_probe_one("maximum", 2, -3), 2, 0, 0);
    assert_close(kiln_probe_one("maximum", 2, INFINITY), INFINITY, 0, 0);
    assert_true(isnan(kiln_probe_one("minimum", NAN, 1)));
    assert_true(isnan(kiln_probe_one("minimum", 1, NAN)));
    assert_true(isnan(kiln_probe_one("maximum", NAN, 1)));
    assert_true(isnan(kiln_probe_one("maximum", 1, NAN)));
}

static void powers_match_libm(void **state) {
    double tolerance = kiln_probe_open(state)->bits == 32 ? 5e-7 : 1e-15;
    static const double cases[][2] = {{2, 0.5}, {0.75, -30.5}, {-2, 3}, {0, 0}, {0, -1}, {1, NAN}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_close(kiln_probe_one("pow", cases[i][0], cases[i][1]), pow(cases[i][0], cases[i][1]),
                     0, tolerance);
    assert_true(isnan(kiln_probe_one("pow", -2, 0.5)));
}

/* Every other exponent brings the result near the ends of the type's range. */
static void powers_are_accurate(void **state) {
    const kiln_probe_target *target = kiln_probe_open(state);
    static double bases[MOST_POINTS], exponents[MOST_POINTS], results[MOST_POINTS];
    int count = fill_points(bases, target->bits);
    for (int i = 0; i < count; i++) {
        double u = fmod(i * 0.7548776662466927, 1) - 0.5;
        exponents[i] = (float)(i % 2 ? 220 * u / log(fabs(bases[i])) : round(20 * u) / 2);
    }
    kiln_probe("pow", bases, exponents, results, count);
    for (int i = 0; i < count; i++) {
        double units = error_in_units(results[i], powl(bases[i], exponents[i]), 0, target->bits);
        if (units > (target->cuda ? 6 : 1))
            fail_msg("pow(%.17g, %.17g) is %.17g", bases[i], exponents[i], results[i]);
    }
    for (int k = 0; !target->cuda && k <= 10; k++)
        assert_close(kiln_probe_one("pow", 10, k), pow(10, k), 0, 0);
}

static void every_lane_counts(void **state) {
    const kiln_probe_target *target = kiln_probe_open(state);
    int lanes = 8 * target->vector_bytes / target->bits;
    double values[16], limits[16], results[16];
    for (int lane = 0; lane < lanes; lane++) values[lane] = 1 << lane, limits[lane] = 1.5;
    kiln_probe("sum_lanes", values, NULL, results, lanes);
    assert_close(results[0], (1 << lanes) - 1, 0, 0);
    kiln_probe("select", values, limits, results, lanes);
    for (int lane = 0; lane < lanes; lane++) assert_close(results[lane], lane ? 1.5 : 1, 0, 0);

    for (int chosen = 0; chosen < lanes; chosen++) {
        for (int lane = 0; lane < lanes; lane++) values[lane] = lane == chosen ? -1 : -2 - lane;
        kiln_probe("max_lanes", values, NULL, results, lanes);
        assert_close(results[0], -1, 0, 0);
        values[chosen] = NAN;
        kiln_probe("max_lanes", values, NULL, results, lanes);
        assert_true(isnan(results[0]));

        for (int lane = 0; lane < lanes; lane++) values[lane] = lane == chosen ? -0.5 : 4;
        kiln_probe("lgamma", values, NULL, results, lanes);
        for (int lane = 0; lane < lanes; lane++)
            assert_close(results[lane], lgamma(values[lane]), 0, 1e-6);
    }
}

/* {a, log x, slope}, by mpmath's quadrature of dP/da at 60 digits; both sides of each switch. */
static const double slopes[][3] = {
    {0.0009765625, -4000, 4095410.5749203552},
    {0.0009765625, -700, 716210.5749203552},
    {0.0009765625, -3, 2661.9993633216178},
    {0.0009765625, 0.5, 428.84906777958184},
    {0.0009765625, 0.75, 354.78364714665927},
    {0.0009765625, 2.5, 78.320541525292312},
    {0.25, -20, 79.09018600218511},
    {0.25, 0, 3.1503780228989517},
    {0.25, 0.875, 1.8001633781254745},
    {0.25, 3, 0.3496443045728478},
    {1, -5, 5.4427854594925488},
    {1, 1, 0.68465763989637668},
    {1, 1.125, 0.63589982673225693},
    {3, 0, 0.57877304915405245},
    {3, 1.5, 0.28636993537045551},
    {3, 1.625, 0.26770007389471493},
    {3, 4, 0.058817683097508531},
    {49.5, 3, 0.030764880270274498},
    {49.5, 3.875, 0.020544772000742616},
    {49.5, 3.96875, 0.019600908644856268},
    {49.5, 4.5, 0.014809099850862791},
    {50, 2.875, 0.032234755263207067},
    {50, 2.9375, 0.031404793219644416},
    {50, 3.90625, 0.020124776600648015},
    {50, 4.875, 0.011930961706978598},
    {50, 5, 0.011090755211441645},
    {1000, 5, 0.0022405690615259956},
    {1000, 6.875, 0.0010166364686850914},
    {1000, 7, 0.00095474569894022209},
    {1000, 8, 0.00055146038003438524},
    {100000.0, 11.5, 1.0064783322034892e-5},
    {100000.0, 11.515625, 9.986525041951505e-6},
    {10000000.0, 15, 1.6611180428207912e-7},
    {10000000.0, 16.1171875, 1.0004541608815747e-7},
    {10000000.0, 16.119140625, 9.9947762063468018e-8},
    {10000000.0, 17.25, 5.3860266020476822e-8},
};

static void gamma_slope_matches_quadrature(void **state) {
    double tolerance = kiln_probe_open(state)->bits == 32 ? 1e-7 : 2e-11;
    for (size_t i = 0; i < sizeof slopes / sizeof *slopes; i++)
        assert_close(kiln_probe_one("log_gamma_slope", slopes[i][0], slopes[i][1]), slopes[i][2], 0,
                     tolerance);
    assert_true(isnan(kiln_probe_one("log_gamma_slope", 0, 1)));
    assert_true(isnan(kiln_probe_one("log_gamma_slope", 1, NAN)));
}

/* A central difference of GSL's smaller tail, over shapes from 0.001 to 1,000 and 5 sd each way. */
static void gamma_slope_matches_the_cdf(void **state) {
    kiln_probe_open(state);
    for (int shape = 0; shape <= 30; shape++) {
        double a = (float)pow(10, shape / 5.0 - 3), h = 1e-4 * fmin(a, sqrt(a));
        for (int deviation = -10; deviation <= 10; deviation++) {
            double log_x = (float)(log(a + 1) + deviation / (2 * sqrt(a + 1))), x = exp(log_x);
            if (x > a + 100) continue;
            double fall = x < a ? gsl_sf_gamma_inc_P(a - h, x) - gsl_sf_gamma_inc_P(a + h, x)
                                : gsl_sf_gamma_inc_Q(a + h, x) - gsl_sf_gamma_inc_Q(a - h, x);
            assert_close(kiln_probe_one("log_gamma_slope", a, log_x),
                         fall / (2 * h) / exp(a * log_x - x - lgamma(a)), 0, 1e-5);
        }
    }
}

int main(void) {
    gsl_set_error_handler_off();
    const struct CMUnitTest tests[] = {
        KILN_PROBE_SCALARS(functions_are_accurate),
        KILN_PROBE_VECTORS(functions_are_accurate),
        KILN_PROBE_SCALARS(extremes_keep_nan),
        KILN_PROBE_VECTORS(extremes_keep_nan),
        KILN_PROBE_SCALARS(powers_match_libm),
        KILN_PROBE_VECTORS(powers_match_libm),
        KILN_PROBE_SCALARS(powers_are_accurate),
        KILN_PROBE_VECTORS(powers_are_accurate),
        KILN_PROBE_VECTORS(every_lane_counts),
        KILN_PROBE_SCALARS(gamma_slope_matches_quadrature),
        KILN_PROBE_SCALARS(gamma_slope_matches_the_cdf),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
