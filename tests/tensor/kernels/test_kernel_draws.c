/* The kernels' draws: their bits, their agreement on every target, and their distributions. */
#include "tests/support/probe.h"

#include "tensor/kernels/scalar.h"
#include "tensor/toolchain/cuda_toolkit.h"
#include "tensor/toolchain/library.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_errno.h>
#include <gsl/gsl_randist.h>
#include <gsl/gsl_sf.h>
#include <math.h>
#include <stdlib.h>

#ifdef KILN_WITH_CUDA
#include <curand.h>
#endif

#define ADDRESS(index) (index), (i32)((index) % 5), KILN_PROBE_STEP, KILN_PROBE_KEY

enum { DRAWS = 100000 };
static double indices[DRAWS], parameters[DRAWS], draws[DRAWS];

static void assert_words(k_words actual, const u32 *expected) {
    const u32 words[] = {actual.x, actual.y, actual.z, actual.w};
    assert_memory_equal(words, expected, sizeof words);
}

/* Known answers of the Random123 authors. Unlike cuRAND's stream, they use the last counter word.
 */
static void philox_gives_the_published_words(void **state) {
    (void)state;
    assert_words(k_philox((k_words){0}, 0),
                 (u32[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
    assert_words(
        k_philox((k_words){0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822),
        (u32[]){0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

static void philox_matches_curand(void **state) {
    (void)state;
#ifdef KILN_WITH_CUDA
    struct curand_api {
        __typeof__(curandCreateGeneratorHost) *create;
        __typeof__(curandSetGeneratorOrdering) *order;
        __typeof__(curandSetPseudoRandomGeneratorSeed) *seed;
        __typeof__(curandSetGeneratorOffset) *offset;
        __typeof__(curandGenerate) *generate;
        __typeof__(curandDestroyGenerator) *destroy;
    } curand;
    static const kiln_symbol symbols[] = {
        {"curandCreateGeneratorHost", offsetof(struct curand_api, create)},
        {"curandSetGeneratorOrdering", offsetof(struct curand_api, order)},
        {"curandSetPseudoRandomGeneratorSeed", offsetof(struct curand_api, seed)},
        {"curandSetGeneratorOffset", offsetof(struct curand_api, offset)},
        {"curandGenerate", offsetof(struct curand_api, generate)},
        {"curandDestroyGenerator", offsetof(struct curand_api, destroy)}};
    const char *name = "libcurand.so." KILN_QUOTE(CURAND_VER_MAJOR);
    char path[PATH_MAX];
    kiln_library library;
    if (!kiln_library_load(&library, kiln_toolkit_library(name, path) ? path : name, symbols,
                           sizeof symbols / sizeof *symbols, &curand))
        skip();

    enum { BLOCKS = 1 << 17, STREAMS = 65536 };
    static u32 words[BLOCKS][4];
    static const u64 seeds_and_blocks[][2] = {
        {0, 0}, {KILN_PROBE_KEY, 3}, {~0ull, 0x123456789abcd}};
    for (int i = 0; i < 3; i++) {
        u64 seed = seeds_and_blocks[i][0], first = seeds_and_blocks[i][1];
        curandGenerator_t generator;
        assert_false(curand.create(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10));
        assert_false(curand.order(generator, CURAND_ORDERING_PSEUDO_LEGACY));
        assert_false(curand.seed(generator, seed));
        assert_false(curand.offset(generator, 4 * first));
        assert_false(curand.generate(generator, words[0], 4 * BLOCKS));
        assert_false(curand.destroy(generator));
        /* cuRAND deals its blocks of four words in turn to 65,536 subsequences. */
        for (u64 block = first; block < first + BLOCKS; block++)
            assert_words(
                k_random_words((i64)(block / STREAMS), (i32)(block % STREAMS), 0, (i64)seed, 0),
                words[block - first]);
    }
#else
    skip();
#endif
}

static void the_address_fills_the_counter(void **state) {
    (void)state;
    k_words words = k_philox((k_words){0x56789abc, 0x00031234, 7, 9}, 11);
    assert_words(k_random_words(0x123456789abc, 7, 0x100000009, 11, 3),
                 (u32[]){words.x, words.y, words.z, words.w});
    i64 any = 0, all = -1;
    for (i64 index = 0; index < 64; index++) {
        any |= k_bits(ADDRESS(index));
        all &= k_bits(ADDRESS(index));
    }
    assert_true(any == 0x3fffffffffffffff && all == 0);
}

static void extreme_words_stay_inside_the_unit_interval(void **state) {
    (void)state;
    assert_close(k_unit_f64(0, 0), 0x1p-53, 0, 0);
    assert_close(k_unit_f64(~0u, ~0u), 1 - 0x1p-53, 0, 0);
    assert_close(k_wrapped_unit_f32(0, 0), 0x1p-53, 0, 0);
    assert_close(k_wrapped_unit_f32(~0u, ~0u), -0x1p-53, 0, 0);
}

static void draw(const char *name, double first_index, double parameter, int count) {
    for (int i = 0; i < count; i++) indices[i] = first_index + i, parameters[i] = parameter;
    kiln_probe(name, indices, parameters, draws, count);
}

/* The first index whose uniform is within 2^-25 of 1, where float32 would round to 1, or of 0. */
static i64 extreme_index(bool high) {
    static i64 found[2];
    while (k_random_words(ADDRESS(found[high]), 0).x >> 7 != (high ? 0x1ffffff : 0)) found[high]++;
    return found[high];
}

static void uniforms_and_normals_agree(void **state) {
    const kiln_probe_target *target = kiln_probe_open(state);
    double tolerance = target->bits == 64 ? 1e-15 : target->cuda ? 6e-7 : 4e-7;
    const i64 starts[] = {0, extreme_index(false), extreme_index(true),
                          target->vector_bytes ? INT32_MAX - DRAWS : 0x123400000000};
    for (size_t k = 0; k < sizeof starts / sizeof *starts; k++) {
        int count = k == 0 ? DRAWS : 100;
        draw("uniform", (double)starts[k], 0, count);
        for (int i = 0; i < count; i++) {
            assert_true(draws[i] > 0 && draws[i] < 1);
            assert_close(draws[i], k_uniform_f64(ADDRESS(starts[k] + i)), 0, tolerance / 3);
        }
        draw("normal", (double)starts[k], 0, count);
        for (int i = 0; i < count; i++) {
            k_words words = k_random_words(ADDRESS(starts[k] + i), 0);
            double radius = sqrt(-2 * log(k_unit_f64(words.x, words.y)));
            double angle = M_PI * (k_unit_f64(words.z ^ 0x80000000u, words.w) - 0.5);
            assert_close(draws[i], radius * sin(angle), tolerance / 100, tolerance);
        }
    }
    if (!target->vector_bytes) return;
    const i64 first = 0x1233ffffffd0;
    draw("normal_long", (double)first, 0, 100);
    for (int i = 0; i < 100; i++)
        assert_close(draws[i], k_normal_f64(ADDRESS(first + i)), tolerance / 100, tolerance);
}

static void rejection_samplers_agree(void **state) {
    double tolerance = kiln_probe_open(state)->bits == 32 ? 1e-7 : 1e-13;
    static const double values[] = {0x1p-10, 0.5, 1, 9.5, 10, 2000, 1e7};
    for (size_t k = 0; k < sizeof values / sizeof *values; k++) {
        draw("log_gamma", 0, values[k], 2000);
        for (int i = 0; i < 2000; i++)
            assert_close(draws[i], k_log_gamma_f64(ADDRESS(i), values[k]), tolerance, tolerance);
        draw("poisson", 0, values[k], 2000);
        for (int i = 0; i < 2000; i++)
            assert_close(draws[i], k_poisson_f64(ADDRESS(i), values[k]), 0, 0);
    }
    static const double invalid[] = {-1, NAN, INFINITY};
    for (size_t k = 0; k < sizeof invalid / sizeof *invalid; k++) {
        assert_true(isnan(kiln_probe_one("log_gamma", 0, invalid[k])));
        assert_true(isnan(kiln_probe_one("poisson", 0, invalid[k])));
    }
    assert_true(isnan(kiln_probe_one("log_gamma", 0, 0)));
    assert_close(kiln_probe_one("poisson", 0, 0), 0, 0, 0);
}

/* Pearson's test that `draws` is uniform, at the level 1e-4, with bins that narrow in the tails. */
static void assert_uniform(const char *what, double parameter) {
    enum { BINS = 60 };
    int counts[BINS] = {0};
    for (int i = 0; i < DRAWS; i++) {
        assert_true(draws[i] >= 0 && draws[i] <= 1);
        counts[(int)fmin(BINS - 1, BINS * acos(1 - 2 * draws[i]) / M_PI)]++;
    }
    double statistic = 0;
    for (int bin = 0; bin < BINS; bin++) {
        double expected = DRAWS * (cos(M_PI * bin / BINS) - cos(M_PI * (bin + 1) / BINS)) / 2;
        statistic += pow(counts[bin] - expected, 2) / expected;
    }
    if (gsl_cdf_chisq_Q(statistic, BINS - 1) < 1e-4)
        fail_msg("%s(%g): chi-squared is %.0f on %d bins", what, parameter, statistic, BINS);
}

static void uniforms_and_normals_fit(void **state) {
    (void)state;
    for (int i = 0; i < DRAWS; i++) draws[i] = k_uniform_f64(i, 0, 0, 1);
    assert_uniform("uniform by index", 0);
    for (int i = 0; i < DRAWS; i++) draws[i] = gsl_cdf_ugaussian_P(k_normal_f64(0, 0, i, 2));
    assert_uniform("normal by step", 0);
    for (int i = 0; i < DRAWS; i++) {
        double sum = k_normal_f64(i, 0, 0, 3) + k_normal_f64(i, 1, 0, 3) + k_normal_f64(i, 0, 0, 4);
        draws[i] = gsl_cdf_gaussian_P(sum, sqrt(3));
    }
    assert_uniform("a sum over particles and keys", 0);
}

/* For a large shape, Wilson and Hilferty's cube root is normal to within about 1 / a. */
static double gamma_cdf(double a, double log_x) {
    if (a > 1e4)
        return gsl_cdf_ugaussian_P(3 * sqrt(a) * (expm1((log_x - log(a)) / 3) + 1 / (9 * a)));
    return log_x < -40 ? exp(a * log_x - lgamma(a + 1)) : gsl_sf_gamma_inc_P(a, exp(log_x));
}

static void gammas_fit(void **state) {
    (void)state;
    static const double shapes[] = {0.001, 0.3, 1, 2.5, 40, 1e7};
    for (size_t k = 0; k < sizeof shapes / sizeof *shapes; k++) {
        for (int i = 0; i < DRAWS; i++) {
            double log_x = k_log_gamma_f64(i, 0, (i64)k, 5, shapes[k]);
            assert_true(isfinite(log_x));
            draws[i] = gamma_cdf(shapes[k], log_x);
        }
        assert_uniform("gamma", shapes[k]);
    }
}

/* A uniform point of each count's step in the CDF is uniform on (0, 1). */
static void poissons_fit(void **state) {
    (void)state;
    static const double rates[] = {0.02, 3, 9.99, 10, 17.5, 2000, 1e9, 1e16};
    static double below[4000];
    for (size_t k = 0; k < sizeof rates / sizeof *rates; k++) {
        double rate = rates[k];
        for (unsigned count = 1; count < 4000; count++)
            below[count] = fmin(1, below[count - 1] + gsl_ran_poisson_pdf(count - 1, rate));
        for (int i = 0; i < DRAWS; i++) {
            double count = k_poisson_f64(i, 0, (i64)k, 6, rate), u = k_uniform_f64(i, 0, 0, 7);
            assert_true(count >= 0 && count == floor(count));
            draws[i] = rate > 2000 ? gsl_cdf_gaussian_P(count - rate + u - 0.5, sqrt(rate))
                                   : (1 - u) * below[(int)count] + u * below[(int)count + 1];
        }
        assert_uniform("poisson", rate);
    }
}

int main(void) {
    gsl_set_error_handler_off();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(philox_gives_the_published_words),
        cmocka_unit_test(philox_matches_curand),
        cmocka_unit_test(the_address_fills_the_counter),
        cmocka_unit_test(extreme_words_stay_inside_the_unit_interval),
        KILN_PROBE_SCALARS(uniforms_and_normals_agree),
        KILN_PROBE_VECTORS(uniforms_and_normals_agree),
        KILN_PROBE_SCALARS(rejection_samplers_agree),
        cmocka_unit_test(uniforms_and_normals_fit),
        cmocka_unit_test(gammas_fit),
        cmocka_unit_test(poissons_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
