/* The diagnostics of Vehtari, Gelman, Simpson, Carpenter and Bürkner, "Rank-normalization, folding,
 * and localization" (2021). Each chain is cut into halves, less its middle draw if it has one, and
 * `series` holds some function of the draws for all the halves. */
#include "inference/results/convergence.h"

#include "inference/results/results.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_fft_halfcomplex.h>
#include <gsl/gsl_fft_real.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Chains that mix well need few lags, and up to here sums are cheaper than the transforms. */
enum { DIRECT_LAGS = 32, IN_NEITHER_HALF = -1 };

typedef struct ranked {
    double value;
    int64_t at; /* in `series` */
} ranked;

struct kiln_convergence {
    int64_t length, total; /* of a chain, and of all */
    int64_t halves, half;  /* their number, and the length of one */
    int64_t padded;        /* the length of a transform */
    double *draws, *series, *transform, *covariances;
    double *scores; /* the normal score of each rank */
    ranked *sorted, *folded;
};

static double normal_score(double rank, int64_t count) {
    return gsl_cdf_ugaussian_Pinv((rank + 1 - 0.375) / ((double)count + 0.25));
}

kiln_convergence *kiln_convergence_create(int chains, int64_t length) {
    kiln_convergence *m = calloc(1, sizeof *m);
    if (!m) return kiln_fail_memory(), NULL;
    *m = (kiln_convergence){length, chains * length, 2 * (int64_t)chains, length / 2, .padded = 2};
    while (m->padded < length) m->padded *= 2;
    m->draws = kiln_doubles(3 * m->total + 2 * m->padded);
    m->sorted = calloc(2 * (size_t)m->total + 1, sizeof *m->sorted);
    if (!m->draws || !m->sorted) return kiln_convergence_destroy(m), kiln_fail_memory(), NULL;
    m->series = m->draws + m->total;
    m->scores = m->series + m->total;
    m->transform = m->scores + m->total;
    m->covariances = m->transform + m->padded;
    m->folded = m->sorted + m->total;
    for (int64_t rank = 0; rank < m->halves * m->half; rank++)
        m->scores[rank] = normal_score((double)rank, m->halves * m->half);
    return m;
}

void kiln_convergence_destroy(kiln_convergence *workspace) {
    if (!workspace) return;
    free(workspace->draws);
    free(workspace->sorted);
    free(workspace);
}

static double mean_of(const double *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += values[i];
    return sum / (double)count;
}

/* ---- Statistics of the series ---- */

/* Averaged over the halves, once they are centred. */
static double autocovariance(const kiln_convergence *m, int64_t lag) {
    double sum = 0;
    for (const double *x = m->series; x < m->series + m->halves * m->half; x += m->half)
        for (int64_t i = lag; i < m->half; i++) sum += x[i] * x[i - lag];
    return sum / (double)(m->halves * m->half);
}

/* The same at every lag: the inverse transform of the halves' mean power spectrum. */
static void all_autocovariances(kiln_convergence *m) {
    size_t size = (size_t)m->padded;
    double *power = m->covariances, share = 1.0 / (double)(m->halves * m->half);
    memset(power, 0, size * sizeof *power);
    for (int64_t h = 0; h < m->halves; h++) {
        memset(m->transform, 0, size * sizeof *power);
        memcpy(m->transform, m->series + h * m->half, (size_t)m->half * sizeof *power);
        gsl_fft_real_radix2_transform(m->transform, 1, size);
        for (size_t k = 0; k < size; k++) /* imaginary parts lie in the second half, reversed */
            power[k <= size / 2 ? k : size - k] += share * m->transform[k] * m->transform[k];
    }
    gsl_fft_halfcomplex_radix2_inverse(power, 1, size);
}

typedef struct variances {
    double within, pooled;
} variances;

/* Also takes each half's mean out of the series. */
static variances centre(kiln_convergence *m) {
    double grand = mean_of(m->series, m->halves * m->half), between = 0;
    for (double *x = m->series; x < m->series + m->halves * m->half; x += m->half) {
        double mean = mean_of(x, m->half);
        for (int64_t i = 0; i < m->half; i++) x[i] -= mean;
        between += (mean - grand) * (mean - grand) / (double)(m->halves - 1);
    }
    double biased = autocovariance(m, 0);
    return (variances){biased * (double)m->half / (double)(m->half - 1), biased + between};
}

static double r_hat(variances v) { return sqrt(v.pooled / v.within); }

/* Lags must be asked for in order. */
static double correlation(kiln_convergence *m, variances v, int64_t lag) {
    if (lag == DIRECT_LAGS) all_autocovariances(m);
    double covariance = lag < DIRECT_LAGS ? autocovariance(m, lag) : m->covariances[lag];
    return 1 - (v.within - covariance) / v.pooled;
}

/* Geyer's initial monotone sequence: pairs of correlations count while their sum is positive, and
 * none for more than the one before. */
static double effective_size(kiln_convergence *m, variances v) {
    double count = (double)(m->halves * m->half);
    if (v.pooled == 0) return count;
    if (!isfinite(v.pooled)) return NAN;
    double even = 1, pair = 1 + correlation(m, v, 1), least = INFINITY, time = -1;
    for (int64_t lag = 2; lag < m->half - 2 && pair > 0; lag += 2) {
        least = fmin(least, pair);
        time += 2 * least;
        even = correlation(m, v, lag);
        pair = even + correlation(m, v, lag + 1);
    }
    if (even > 0 || pair >= 0) time += even;
    return count / fmax(time, 1 / log10(count));
}

/* ---- Filling the series ---- */

static int64_t place_in_series(const kiln_convergence *m, int64_t chain, int64_t draw) {
    if (draw < m->half) return 2 * chain * m->half + draw;
    return draw < m->length - m->half ? IN_NEITHER_HALF
                                      : (2 * chain + 2) * m->half - (m->length - draw);
}

typedef enum function { ITSELF, AT_MOST, SQUARED_DISTANCE } function;

static double effective_size_of(kiln_convergence *m, function f, double point) {
    for (int64_t h = 0; h < m->halves; h++) {
        const double *x = m->draws + h / 2 * m->length + h % 2 * (m->length - m->half);
        for (int64_t i = 0; i < m->half; i++)
            m->series[h * m->half + i] = f == AT_MOST  ? x[i] <= point
                                         : f == ITSELF ? x[i] - point
                                                       : (x[i] - point) * (x[i] - point);
    }
    return effective_size(m, centre(m));
}

/* Equal values share the mean of their ranks. */
static void fill_with_scores(kiln_convergence *m, const ranked *sorted) {
    int64_t count = m->halves * m->half;
    for (int64_t first = 0, end = 1; first < count; end = first + 1) {
        while (end < count && sorted[end].value == sorted[first].value) end++;
        double score = end == first + 1 ? m->scores[first]
                                        : normal_score((double)(first + end - 1) / 2, count);
        while (first < end) m->series[sorted[first++].at] = score;
    }
}

static int by_value(const void *left, const void *right) {
    double a = ((const ranked *)left)->value, b = ((const ranked *)right)->value;
    return (a > b) - (a < b);
}

static double quantile(const ranked *sorted, int64_t count, double fraction) {
    double at = fraction * (double)(count - 1), low = sorted[(int64_t)at].value;
    double high = sorted[(int64_t)ceil(at)].value;
    return low == high || isinf(low) ? low : low + (at - floor(at)) * (high - low);
}

/* Sorts the distances from the median, by merging the sorted draws on its two sides. */
static void fold(kiln_convergence *m) {
    int64_t count = m->halves * m->half, up = count / 2, down = up - 1;
    double median = (m->sorted[down].value + m->sorted[up].value) / 2;
    for (int64_t i = 0; i < count; i++) {
        bool upward = down < 0 ||
                      (up < count && m->sorted[up].value - median < median - m->sorted[down].value);
        ranked next = m->sorted[upward ? up++ : down--];
        m->folded[i] = (ranked){fabs(next.value - median), next.at};
    }
}

/* ---- The diagnostics ---- */

static void add_rank_diagnostics(kiln_convergence *m, kiln_diagnostics *found) {
    qsort(m->sorted, (size_t)m->total, sizeof *m->sorted, by_value);
    found->ess_tail = fmin(effective_size_of(m, AT_MOST, quantile(m->sorted, m->total, 0.05)),
                           effective_size_of(m, AT_MOST, quantile(m->sorted, m->total, 0.95)));
    for (int64_t i = 0, kept = 0; i < m->total; i++)
        if (m->sorted[i].at != IN_NEITHER_HALF) m->sorted[kept++] = m->sorted[i];
    fill_with_scores(m, m->sorted);
    variances bulk = centre(m);
    found->ess_bulk = effective_size(m, bulk);
    fold(m);
    fill_with_scores(m, m->folded);
    found->r_hat = fmax(r_hat(bulk), r_hat(centre(m)));
}

/* The error of the sd follows from that of the variance by the delta method. */
static void add_errors(kiln_convergence *m, kiln_diagnostics *found) {
    double count = (double)m->total, second = 0, fourth = 0;
    double mean = m->sorted[0].value == m->sorted[m->total - 1].value ? m->draws[0]
                                                                      : mean_of(m->draws, m->total);
    for (int64_t i = 0; i < m->total; i++) {
        double square = (m->draws[i] - mean) * (m->draws[i] - mean);
        second += square / count;
        fourth += square * square / count;
    }
    found->mcse_mean = sqrt(second * count / (count - 1) / effective_size_of(m, ITSELF, mean));
    double spread =
        fmax(fourth - second * second, 0) / effective_size_of(m, SQUARED_DISTANCE, mean);
    found->mcse_sd = second == 0 ? 0 : sqrt(spread / second / 4);
}

kiln_diagnostics kiln_convergence_diagnose(kiln_convergence *workspace, const double *draws,
                                           int64_t stride) {
    kiln_diagnostics found = {NAN, NAN, NAN, NAN, NAN, NAN};
    if (workspace->length < KILN_LEAST_DIAGNOSED) return found;
    for (int64_t chain = 0, at = 0; at < workspace->total; chain++)
        for (int64_t draw = 0; draw < workspace->length; draw++, at++) {
            workspace->draws[at] = draws[at * stride];
            workspace->sorted[at] =
                (ranked){workspace->draws[at], place_in_series(workspace, chain, draw)};
            if (isnan(workspace->draws[at])) return found;
        }
    add_rank_diagnostics(workspace, &found);
    add_errors(workspace, &found);
    return found;
}

/* Both levels take Welford's recurrence. */
void kiln_nesting_add(kiln_nesting *n, double mean, double variance) {
    int place = n->added++ % n->size, superchains = n->added / n->size;
    double step = mean - n->own_mean;
    n->own_mean = place ? n->own_mean + step / (place + 1) : mean;
    n->within += variance / n->size + step * (mean - n->own_mean) / (n->size - 1);
    if (place + 1 < n->size) return;
    step = n->own_mean - n->mean;
    n->mean += step / superchains;
    n->between += step * (n->own_mean - n->mean);
}

double kiln_nested_r_hat(const kiln_nesting *n) {
    int superchains = n->added / n->size;
    return sqrt(1 + (n->between / (superchains - 1)) / (n->within / superchains));
}

double kiln_e_bfmi(const double *energies, int64_t length) {
    double mean = mean_of(energies, length), jumps = 0, spread = 0;
    for (int64_t i = 0; i < length; i++) {
        if (i) jumps += (energies[i] - energies[i - 1]) * (energies[i] - energies[i - 1]);
        spread += (energies[i] - mean) * (energies[i] - mean);
    }
    return jumps / spread;
}
