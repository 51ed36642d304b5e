/* Diagnosing every element and chain of a set of draws, and saying plainly what is wrong. */
#include "inference/results/chain_warnings.h"

#include "base/number.h"
#include "base/thread_pool.h"
#include "inference/results/convergence.h"
#include "parallel/placement/machine.h"

#include <gsl/gsl_statistics_double.h>
#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

/* The limits that Vehtari and others (2021) and Betancourt (2016) advise. Among thousands of
 * elements one passes 1.01 by chance, so only a larger R-hat fails the run. */
static const double warned_r_hat = 1.01, failed_r_hat = 1.05, least_ess_a_chain = 100;
static const double most_relative_mcse = 0.1, most_sd_error = 0.08, least_e_bfmi = 0.3;

enum { NUMBERS_A_THREAD = 1 << 18 }; /* about 30 ms of work */
enum { LEAST_THINNED_LENGTH = 250, MOST_LONG_CHAINS = 16 };
enum { LEAST_STUCK_LENGTH = 20 }; /* fewer transitions may all be rejected by chance */

/* ---- Diagnosing ---- */

typedef struct diagnosing {
    kiln_drawn *drawn;
    int chains, superchains, threads;
    atomic_bool failed;
} diagnosing;

static double nested_r_hat_of(const diagnosing *work, int64_t element) {
    const kiln_drawn_site *site = &work->drawn->site;
    size_t length = (size_t)(site->draw_count / work->chains), stride = (size_t)site->element_count;
    kiln_nesting nesting = {.size = work->chains / work->superchains};
    for (int c = 0; c < work->chains; c++) {
        const double *x = site->draws + c * length * stride + element;
        double mean = gsl_stats_mean(x, stride, length);
        kiln_nesting_add(&nesting, mean, gsl_stats_variance_m(x, stride, length, mean));
    }
    return kiln_nested_r_hat(&nesting);
}

static void diagnose_part(void *context, int part) {
    diagnosing *work = context;
    const kiln_drawn_site *site = &work->drawn->site;
    kiln_convergence *workspace =
        kiln_convergence_create(work->chains, site->draw_count / work->chains);
    if (!workspace) work->failed = true;
    int64_t count = site->element_count, end = count * (part + 1) / work->threads;
    for (int64_t i = count * part / work->threads; workspace && i < end; i++) {
        kiln_diagnostics *found = &work->drawn->diagnostics[i];
        *found = kiln_convergence_diagnose(workspace, site->draws + i, count);
        if (work->superchains && !isnan(found->r_hat))
            found->r_hat_nested = nested_r_hat_of(work, i);
    }
    kiln_convergence_destroy(workspace);
}

static kiln_status diagnose(kiln_drawn *drawn, const kiln_chain_settings *settings) {
    int64_t useful = drawn->site.element_count * drawn->site.draw_count / NUMBERS_A_THREAD;
    diagnosing work = {drawn, settings->count, settings->superchains,
                       useful < 2 ? 1 : (int)fmin(useful, kiln_usable_cores()), false};
    drawn->diagnostics = calloc((size_t)drawn->site.element_count + 1, sizeof *drawn->diagnostics);
    kiln_thread_pool *pool = drawn->diagnostics ? kiln_thread_pool_create(work.threads) : NULL;
    if (pool) kiln_thread_pool_run(pool, diagnose_part, &work);
    kiln_thread_pool_destroy(pool);
    return pool && !work.failed ? KILN_OK : kiln_fail_memory();
}

static kiln_chain_facts facts_of(const kiln_chains *chains, int chain) {
    int64_t length = chains->settings.length;
    const double *columns[KILN_SAMPLER_COLUMNS];
    for (int i = 0; i < KILN_SAMPLER_COLUMNS; i++)
        columns[i] = chains->sampler->sites[i].draws + chain * length;
    kiln_chain_facts facts = {.e_bfmi = kiln_e_bfmi(columns[KILN_ENERGY], length)};
    for (int64_t i = 0; i < length; i++) {
        facts.step_size += columns[KILN_STEP_SIZE][i] / (double)length;
        facts.accept += columns[KILN_ACCEPT_STAT][i] / (double)length;
        facts.divergences += columns[KILN_DIVERGENT][i] != 0;
        facts.cut_short += columns[KILN_TREE_DEPTH][i] >= chains->settings.max_depth;
        facts.leapfrogs += (int64_t)columns[KILN_LEAPFROGS][i];
    }
    return facts;
}

bool kiln_chains_keep_too_few(const kiln_draws *draws, const kiln_drawn_site *site) {
    return kiln_chains_thinning(draws, site) > 1 &&
           site->draw_count / draws->chains->settings.count < LEAST_THINNED_LENGTH;
}

/* ---- Chains that never move ---- */

static bool rests(const kiln_drawn_site *site, int chains, int chain, int64_t element) {
    int64_t length = site->draw_count / chains, stride = site->element_count;
    const double *x = site->draws + chain * length * stride + element;
    for (int64_t i = 1; i < length; i++)
        if (x[i * stride] != x[0]) return false;
    return length > 1;
}

static bool is_stuck(const kiln_drawn_site *site, kiln_motion motion, int chains, int chain) {
    int64_t resting = 0;
    for (int64_t i = 0; motion != KILN_MAY_REST && i < site->element_count; i++)
        resting += rests(site, chains, chain, i);
    return resting > 0 && (motion == KILN_ALL_MOVE || resting == site->element_count);
}

/* A constant is usually known exactly. In a run that is stuck, each chain has one draw of it. */
static void discount_constants(kiln_drawn *drawn, int chains) {
    for (int64_t i = 0; i < drawn->site.element_count; i++) {
        int resting = 0;
        for (int c = 0; c < chains; c++) resting += rests(&drawn->site, chains, c, i);
        if (resting < chains) continue;
        kiln_diagnostics *found = &drawn->diagnostics[i];
        found->ess_bulk = found->ess_tail = chains;
        found->mcse_mean = found->mcse_sd = NAN;
    }
}

static bool warn_of_stuck_chain(kiln_draws *draws, const kiln_site_evidence *evidence) {
    int chains = draws->chains->settings.count;
    if (!evidence || draws->chains->settings.length < LEAST_STUCK_LENGTH) return false;
    for (int i = 0; i < draws->site_count; i++)
        for (int c = 0; c < chains; c++) {
            if (!is_stuck(&draws->sites[i].site, evidence[i].motion, chains, c)) continue;
            kiln_warn(&draws->warnings,
                      "chain %d never moved in site '%s'; look for a density that is zero around "
                      "its start, or a posterior too narrow for the precision",
                      c + 1, draws->sites[i].site.name);
            for (int j = 0; j < draws->site_count; j++)
                discount_constants(&draws->sites[j], chains);
            discount_constants(&draws->chains->sampler->sites[KILN_LP], chains);
            return true;
        }
    return false;
}

/* ---- Warnings about elements ---- */

/* Larger is worse in each of these, and a NaN is never bad. */
typedef double badness(const kiln_drawn *drawn, int64_t i);
static double r_hat(const kiln_drawn *drawn, int64_t i) { return drawn->diagnostics[i].r_hat; }
static double nested_r_hat(const kiln_drawn *drawn, int64_t i) {
    return drawn->diagnostics[i].r_hat_nested;
}
static double few_in_bulk(const kiln_drawn *drawn, int64_t i) {
    return -drawn->diagnostics[i].ess_bulk;
}
static double few_in_tail(const kiln_drawn *drawn, int64_t i) {
    return -drawn->diagnostics[i].ess_tail;
}

typedef struct offenders {
    int64_t count;
    double worst;
    char name[128]; /* of the worst */
} offenders;

static double sd_of(const kiln_drawn_site *site, int64_t i) {
    return gsl_stats_sd(site->draws + i, (size_t)site->element_count, (size_t)site->draw_count);
}

static double relative_mcse(const kiln_drawn *drawn, int64_t i) {
    return drawn->diagnostics[i].mcse_mean / sd_of(&drawn->site, i);
}

/* The relative MCSE of an sd that rests on a few long excursions into a tail, which ranks hardly
 * show; or else 0. Lone far draws do not count, since a longer run need not have fewer. */
static double excursions(const kiln_drawn *drawn, int64_t i) {
    const double least_correlation_time = 4; /* of the squares */
    const kiln_drawn_site *site = &drawn->site;
    const kiln_diagnostics *found = &drawn->diagnostics[i];
    if (drawn->discrete || !(found->mcse_sd > 2 * found->mcse_mean)) return 0;
    double error = found->mcse_sd / sd_of(site, i), count = (double)site->draw_count;
    double kurtosis =
        gsl_stats_kurtosis(site->draws + i, (size_t)site->element_count, (size_t)count);
    return error * error > least_correlation_time * (kurtosis + 2) / (4 * count) ? error : 0;
}

/* Of a site that keeps too few draws, only R-hats are from all. */
static offenders find_offenders(const kiln_draws *draws, badness *measure, double limit) {
    offenders found = {.worst = limit};
    for (const kiln_drawn *each = draws->sites; each < draws->sites + draws->site_count; each++) {
        if (measure != r_hat && measure != nested_r_hat &&
            kiln_chains_keep_too_few(draws, &each->site))
            continue;
        for (int64_t i = 0; i < each->site.element_count; i++) {
            double value = measure(each, i);
            found.count += value > limit;
            if (!(value > found.worst)) continue;
            found.worst = value;
            kiln_drawn_name(&each->site, i, found.name, sizeof found.name);
        }
    }
    return found;
}

static void warn_of(kiln_draws *draws, offenders found, const char *measure, double limit,
                    const char *meaning) {
    if (!found.count) return;
    KILN_SCOPED_TEXT others = {0};
    if (found.count > 1) kiln_text_add(&others, " (and for %" PRId64 " more)", found.count - 1);
    kiln_warn(&draws->warnings, "%s is %s for %s, %s %s%s: %s", measure,
              kiln_number_rounded(fabs(found.worst), 4).chars, found.name,
              limit < 0 ? "below" : "above", kiln_number_exact(fabs(limit)).chars,
              kiln_text_string(&others), meaning);
}

static double least_ess_of(const kiln_chain_settings *settings) {
    return least_ess_a_chain * (settings->superchains ? settings->superchains : settings->count);
}

/* R-hat stays above 1.01 until each chain has about 100 effective draws, however many chains there
 * are. With many, the nested one is held to that limit, and the plain one still shows a drift. */
static double r_hat_limit_of(const kiln_chain_settings *settings) {
    return settings->superchains && settings->count > MOST_LONG_CHAINS ? failed_r_hat
                                                                       : warned_r_hat;
}

/* Returns the largest R-hat of either kind, or a limit if none is above it. */
static double warn_of_elements(kiln_draws *draws) {
    static const char disagreement[] = "the chains do not agree yet; run them longer, or look for "
                                       "several modes or a latent that the data does not identify";
    const kiln_chain_settings *settings = &draws->chains->settings;
    double least_ess = least_ess_of(settings);
    offenders apart = find_offenders(draws, r_hat, r_hat_limit_of(settings));
    offenders nested = find_offenders(draws, nested_r_hat, warned_r_hat);
    warn_of(draws, apart, "R-hat", r_hat_limit_of(settings), disagreement);
    if (!apart.count) warn_of(draws, nested, "nested R-hat", warned_r_hat, disagreement);
    warn_of(draws, find_offenders(draws, few_in_bulk, -least_ess), "the bulk ESS", -least_ess,
            "too few independent draws to trust means and medians; take more draws");
    warn_of(draws, find_offenders(draws, few_in_tail, -least_ess), "the tail ESS", -least_ess,
            "too few independent draws to trust the 5% and 95% quantiles; take more draws");
    warn_of(draws, find_offenders(draws, relative_mcse, most_relative_mcse), "the MCSE over the sd",
            most_relative_mcse, "another run would give a visibly different mean; take more draws");
    if (settings->sampler == KILN_BY_HMC)
        warn_of(draws, find_offenders(draws, excursions, most_sd_error),
                "the sd's MCSE over the sd", most_sd_error,
                "the chains made a few long trips into a tail, so another run would give a visibly "
                "different sd; run hmc with a larger --thin");
    return fmax(apart.worst, nested.worst);
}

/* R-hat squared, less 1, falls in proportion to the chains' length. */
static double excess_of(const kiln_draws *draws, badness *measure, double limit) {
    double worst = find_offenders(draws, measure, limit).worst;
    return (worst * worst - 1) / (limit * limit - 1);
}

double kiln_chains_shortfall(const kiln_draws *draws) {
    double least_ess = least_ess_of(&draws->chains->settings);
    double ess = -fmax(find_offenders(draws, few_in_bulk, -least_ess).worst,
                       find_offenders(draws, few_in_tail, -least_ess).worst);
    double apart = fmax(excess_of(draws, r_hat, r_hat_limit_of(&draws->chains->settings)),
                        excess_of(draws, nested_r_hat, warned_r_hat));
    return fmax(least_ess / ess, apart);
}

bool kiln_chains_made_excursions(const kiln_draws *draws) {
    return find_offenders(draws, excursions, most_sd_error).count > 0;
}

/* ---- Warnings about the sampler ---- */

/* Returns whether some chain diverged at every transition. */
static bool warn_of_sampler(kiln_draws *draws) {
    const kiln_chains *chains = draws->chains;
    int64_t divergences = 0, cut_short = 0,
            total = chains->settings.count * chains->settings.length;
    int slowest = 0;
    bool stuck = false;
    for (int c = 0; c < chains->settings.count; c++) {
        divergences += chains->facts[c].divergences;
        cut_short += chains->facts[c].cut_short;
        stuck |= chains->facts[c].divergences == chains->settings.length;
        if (chains->facts[c].e_bfmi < chains->facts[slowest].e_bfmi) slowest = c;
    }
    if (divergences)
        kiln_warn(&draws->warnings,
                  "%" PRId64 " of %" PRId64 " %s, so the draws may miss a "
                  "narrow part of the posterior; raise the target acceptance above %s, or "
                  "reparameterise, as by non-centring a hierarchy",
                  divergences, total,
                  chains->settings.skipped ? "draws followed a divergent transition"
                                           : "transitions were divergent",
                  kiln_number_exact(chains->settings.target_accept).chars);
    if (cut_short && chains->settings.sampler == KILN_BY_NUTS)
        kiln_warn(&draws->warnings,
                  "%" PRId64 " of %" PRId64 " transitions reached the maximum tree depth of %d, "
                  "which is slow but not wrong; raise it, or check that the posterior is proper",
                  cut_short, total, chains->settings.max_depth);
    if (chains->facts[slowest].e_bfmi < least_e_bfmi)
        kiln_warn(&draws->warnings,
                  "E-BFMI is %s in chain %d, below %s: the sampler crosses the posterior's tails "
                  "slowly; reparameterise, as by non-centring a hierarchy",
                  kiln_number_rounded(chains->facts[slowest].e_bfmi, 2).chars, slowest + 1,
                  kiln_number_exact(least_e_bfmi).chars);
    return stuck;
}

kiln_status kiln_chains_review(kiln_draws *draws, const kiln_site_evidence *evidence) {
    kiln_chains *chains = draws->chains;
    for (int i = 0; i < draws->site_count; i++) {
        kiln_drawn *drawn = &draws->sites[i];
        if (diagnose(drawn, &chains->settings) != KILN_OK) return KILN_FAILED;
        const double *r_hats = evidence ? evidence[i].r_hats : NULL;
        for (int64_t at = 0; r_hats && at < drawn->site.element_count; at++)
            drawn->diagnostics[at].r_hat = r_hats[at] > 0 ? r_hats[at] : NAN;
        const double *nested = evidence ? evidence[i].nested_r_hats : NULL;
        for (int64_t at = 0; nested && at < drawn->site.element_count; at++)
            drawn->diagnostics[at].r_hat_nested = nested[at];
    }
    if (diagnose(&chains->sampler->sites[KILN_LP], &chains->settings) != KILN_OK)
        return KILN_FAILED;
    for (int c = 0; c < chains->settings.count; c++) chains->facts[c] = facts_of(chains, c);
    kiln_draws_warn_of_nans(draws);
    if (chains->settings.length < KILN_LEAST_DIAGNOSED)
        kiln_warn(&draws->warnings, "the chains are too short to diagnose; take more draws");
    bool stuck = warn_of_stuck_chain(draws, evidence);
    stuck |= warn_of_sampler(draws);
    bool apart = warn_of_elements(draws) > failed_r_hat;
    if (kiln_failed()) return KILN_FAILED;
    return stuck || apart ? KILN_NOT_CONVERGED : KILN_OK;
}
