/* Diagnosing every element and chain of a set of draws, and saying plainly what is wrong. */
#include "inference/chains/chains.h"

#include "inference/chains/mixing.h"
#include "io/number.h"
#include "parallel/machine.h"
#include "tensor/backends/crew.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

/* The limits that Vehtari and others (2021) and Betancourt (2016) advise. Among thousands of
 * elements one passes 1.01 by chance, so only a larger R-hat fails the run. */
static const double warned_r_hat = 1.01, failed_r_hat = 1.05, least_ess_a_chain = 100;
static const double most_relative_mcse = 0.1, least_e_bfmi = 0.3;

enum { NUMBERS_A_THREAD = 1 << 18 }; /* about 30 ms of work */
enum { LEAST_THINNED_LENGTH = 250 };

/* ---- Diagnosing ---- */

typedef struct diagnosing {
    kiln_drawn *drawn;
    int chains, threads;
    atomic_bool failed;
} diagnosing;

static void diagnose_part(void *context, int part) {
    diagnosing *work = context;
    const kiln_drawn_site *site = &work->drawn->site;
    kiln_mixing *mixing = kiln_mixing_create(work->chains, site->draw_count / work->chains);
    if (!mixing) work->failed = true;
    int64_t count = site->element_count, end = count * (part + 1) / work->threads;
    for (int64_t i = count * part / work->threads; mixing && i < end; i++)
        work->drawn->diagnostics[i] = kiln_mixing_diagnose(mixing, site->draws + i, count);
    kiln_mixing_destroy(mixing);
}

static kiln_status diagnose(kiln_drawn *drawn, int chains) {
    int64_t useful = drawn->site.element_count * drawn->site.draw_count / NUMBERS_A_THREAD;
    diagnosing work = {drawn, chains, useful < 2 ? 1 : (int)fmin(useful, kiln_usable_cores()),
                       false};
    drawn->diagnostics = calloc((size_t)drawn->site.element_count + 1, sizeof *drawn->diagnostics);
    kiln_crew *crew = drawn->diagnostics ? kiln_crew_create(work.threads) : NULL;
    if (crew) kiln_crew_run(crew, diagnose_part, &work);
    kiln_crew_destroy(crew);
    return crew && !work.failed ? KILN_OK : kiln_fail_memory();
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

/* ---- Warnings about elements ---- */

/* Larger is worse in each of these, and a NaN is never bad. */
typedef double badness(const kiln_diagnostics *found);
static double r_hat(const kiln_diagnostics *found) { return found->r_hat; }
static double few_in_bulk(const kiln_diagnostics *found) { return -found->ess_bulk; }
static double few_in_tail(const kiln_diagnostics *found) { return -found->ess_tail; }

typedef struct offenders {
    int64_t count;
    double worst;
    char name[128]; /* of the worst */
} offenders;

static double relative_mcse(const kiln_drawn_site *site, int64_t element) {
    double mean = 0, squares = 0;
    for (int64_t i = 0; i < site->draw_count; i++) { /* Welford's recurrence */
        double x = site->draws[i * site->element_count + element], step = x - mean;
        mean += step / (double)(i + 1);
        squares += step * (x - mean);
    }
    return kiln_drawn_diagnostics(site, element)->mcse_mean /
           sqrt(squares / (double)(site->draw_count - 1));
}

/* A NULL measure is the relative MCSE. A site that is thinned to a few draws would fail by chance.
 */
static offenders find_offenders(const kiln_draws *draws, badness *measure, double limit) {
    offenders found = {.worst = limit};
    for (const kiln_drawn *each = draws->sites; each < draws->sites + draws->site_count; each++) {
        if (kiln_chains_thinning(draws, &each->site) > 1 &&
            each->site.draw_count / draws->chains->settings.count < LEAST_THINNED_LENGTH)
            continue;
        for (int64_t i = 0; i < each->site.element_count; i++) {
            double value = measure ? measure(&each->diagnostics[i]) : relative_mcse(&each->site, i);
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
    kiln_text others = {0};
    if (found.count > 1) kiln_text_add(&others, " (and for %" PRId64 " more)", found.count - 1);
    kiln_warn(&draws->warnings, "%s is %s for %s, %s %s%s: %s", measure,
              kiln_number_rounded(fabs(found.worst), 4).chars, found.name,
              limit < 0 ? "below" : "above", kiln_number_exact(fabs(limit)).chars,
              kiln_text_string(&others), meaning);
    kiln_text_free(&others);
}

/* Returns the largest R-hat, or the limit if none is above it. */
static double warn_of_elements(kiln_draws *draws) {
    double least_ess = least_ess_a_chain * draws->chains->settings.count;
    offenders apart = find_offenders(draws, r_hat, warned_r_hat);
    warn_of(draws, apart, "R-hat", warned_r_hat,
            "the chains do not agree yet; run them longer, or look for several modes or a latent "
            "that the data does not identify");
    warn_of(draws, find_offenders(draws, few_in_bulk, -least_ess), "the bulk ESS", -least_ess,
            "too few independent draws to trust means and medians; take more draws");
    warn_of(draws, find_offenders(draws, few_in_tail, -least_ess), "the tail ESS", -least_ess,
            "too few independent draws to trust the 5% and 95% quantiles; take more draws");
    warn_of(draws, find_offenders(draws, NULL, most_relative_mcse), "the MCSE over the sd",
            most_relative_mcse, "another run would give a visibly different mean; take more draws");
    return apart.worst;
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
                  "%" PRId64 " of %" PRId64 " transitions were divergent, so the draws may miss a "
                  "narrow part of the posterior; raise the target acceptance above %s, or "
                  "reparameterise, as by non-centring a hierarchy",
                  divergences, total, kiln_number_exact(chains->settings.target_accept).chars);
    if (cut_short)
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

kiln_status kiln_chains_review(kiln_draws *draws) {
    kiln_chains *chains = draws->chains;
    for (int i = 0; i < draws->site_count; i++)
        if (diagnose(&draws->sites[i], chains->settings.count) != KILN_OK) return KILN_FAILED;
    if (diagnose(&chains->sampler->sites[KILN_LP], chains->settings.count) != KILN_OK)
        return KILN_FAILED;
    for (int c = 0; c < chains->settings.count; c++) chains->facts[c] = facts_of(chains, c);
    kiln_draws_warn_of_nans(draws);
    if (chains->settings.length < KILN_LEAST_DIAGNOSED)
        kiln_warn(&draws->warnings, "the chains are too short to diagnose; take more draws");
    bool stuck = warn_of_sampler(draws), apart = warn_of_elements(draws) > failed_r_hat;
    if (kiln_failed()) return KILN_FAILED;
    return stuck || apart ? KILN_NOT_CONVERGED : KILN_OK;
}
