/* Storing draws by chain. */
#include "inference/results/chains.h"

#include "base/number.h"
#include "inference/results/fit_record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const columns[KILN_SAMPLER_COLUMNS] = {
    "lp__",         "accept_stat__", "stepsize__", "treedepth__",
    "n_leapfrog__", "divergent__",   "energy__"};

void kiln_check_range(const char *what, int64_t value, int64_t least, int64_t most) {
    if (value < least || value > most)
        kiln_fail("%s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, what, value, least,
                  most);
}

kiln_status kiln_chain_settings_check(const kiln_chain_settings *s) {
    const int64_t most_chains = 1024;
    const int64_t most_transitions = 1000000000; /* random numbers count them in 32 bits */
    kiln_check_range("the number of chains", s->count, 1, most_chains);
    kiln_check_range("the length of the warm-up", s->warmup, 0, most_transitions);
    if (!kiln_failed())
        kiln_check_range("the number of draws", s->length, 1, most_transitions / s->count);
    if (!(s->target_accept > 0 && s->target_accept < 1))
        kiln_fail("the target acceptance is %s, but must be between 0 and 1",
                  kiln_number_exact(s->target_accept).chars);
    return kiln_status_now();
}

static kiln_status add_sampler(kiln_draws *draws, kiln_chain_settings settings) {
    kiln_chains *chains =
        calloc(1, sizeof *chains + (size_t)settings.count * sizeof *chains->facts);
    if (!chains) return kiln_fail_memory();
    draws->chains = chains;
    chains->settings = settings;
    chains->sampler = kiln_draws_create();
    for (int i = 0; i < KILN_SAMPLER_COLUMNS; i++)
        if (!chains->sampler || !kiln_draws_add(chains->sampler, columns[i], (kiln_shape){0},
                                                settings.count * settings.length))
            return KILN_FAILED;
    return KILN_OK;
}

kiln_draws *kiln_chains_create(kiln_chain_settings settings) {
    kiln_draws *draws = kiln_draws_create();
    if (draws && add_sampler(draws, settings) == KILN_OK) return draws;
    kiln_draws_destroy(draws);
    return NULL;
}

void kiln_chains_destroy(kiln_chains *chains) {
    if (chains) kiln_draws_destroy(chains->sampler);
    free(chains);
}

int64_t kiln_chains_thinning(const kiln_draws *draws, const kiln_drawn_site *site) {
    return draws->chains->settings.count * draws->chains->settings.length / site->draw_count;
}

int64_t kiln_chains_largest_thinning(const kiln_draws *draws) {
    int64_t thinning = 1;
    for (int i = 0; i < draws->site_count; i++)
        if (kiln_chains_thinning(draws, &draws->sites[i].site) > 1)
            thinning = kiln_chains_thinning(draws, &draws->sites[i].site);
    return thinning;
}

double *kiln_chains_row(const kiln_draws *draws, const kiln_drawn *drawn, int chain, int64_t draw) {
    int64_t thinning = kiln_chains_thinning(draws, &drawn->site);
    int64_t row = (chain * draws->chains->settings.length + draw) / thinning;
    return draw % thinning ? NULL : drawn->draws + row * drawn->site.element_count;
}

static void copy_rows(const kiln_draws *from, const kiln_drawn *old, kiln_drawn *made,
                      const int *chains, int count) {
    int64_t each = made->site.draw_count / count * made->site.element_count;
    for (int i = 0; i < count; i++)
        memcpy(made->draws + i * each, kiln_chains_row(from, old, chains[i], 0),
               (size_t)each * sizeof *made->draws);
}

static kiln_status copy_site(kiln_draws *to, const kiln_draws *from, const kiln_drawn *old,
                             const int *chains) {
    const kiln_chain_settings *settings = &to->chains->settings;
    kiln_shape shape = kiln_drawn_shape(&old->site);
    int64_t rows = settings->count * settings->length / kiln_chains_thinning(from, &old->site);
    kiln_drawn *made = kiln_draws_add(to, old->site.name, shape, rows);
    if (!made) return KILN_FAILED;
    copy_rows(from, old, made, chains, settings->count);
    return kiln_drawn_describe_as(made, old);
}

kiln_draws *kiln_chains_select(const kiln_draws *draws, const int *chains, int count,
                               int64_t length) {
    kiln_chain_settings settings = draws->chains->settings;
    settings.count = count;
    settings.length = length;
    kiln_draws *copy = kiln_chains_create(settings);
    if (copy) copy->training = kiln_training_share(draws->training);
    for (int i = 0; copy && i < KILN_SAMPLER_COLUMNS; i++)
        copy_rows(draws, &draws->chains->sampler->sites[i], &copy->chains->sampler->sites[i],
                  chains, count);
    for (int i = 0; copy && i < draws->site_count && !kiln_failed(); i++)
        copy_site(copy, draws, &draws->sites[i], chains);
    for (int i = 0; copy && i < draws->warnings.count && !kiln_failed(); i++)
        kiln_warn(&copy->warnings, "%s", draws->warnings.texts[i]);
    return kiln_draws_unless_failed(copy);
}

int kiln_draws_chain_count(const kiln_draws *draws) {
    return draws && draws->chains ? draws->chains->settings.count : 0;
}

const kiln_draws *kiln_draws_sampler(const kiln_draws *draws) {
    return draws && draws->chains ? draws->chains->sampler : NULL;
}

const kiln_chain_facts *kiln_draws_chain(const kiln_draws *draws, int chain) {
    return chain >= 0 && chain < kiln_draws_chain_count(draws) ? &draws->chains->facts[chain]
                                                               : NULL;
}

const kiln_diagnostics *kiln_drawn_diagnostics(const kiln_drawn_site *site, int64_t element) {
    const kiln_drawn *drawn = (const kiln_drawn *)site;
    bool exists = site && drawn->diagnostics && element >= 0 && element < site->element_count;
    return exists ? &drawn->diagnostics[element] : NULL;
}
