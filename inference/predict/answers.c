/* Which sites of a replayed model answer the question, and with what. */
#include "inference/model/enumerate.h"
#include "inference/predict/substitute.h"
#include "inference/runtime/site_lists.h"
#include "ppl/core/outcomes.h"
#include "tensor/preview.h"

enum { LARGE_SITE = 100 }; /* elements */

/* ---- Sites that the fit's own results hold ---- */

static bool keeps_its_draws(const kiln_replayed_latent *latent) {
    return kiln_given(latent->fitted) &&
           (!latent->is_series ||
            kiln_shape_equal(kiln_shape_of(latent->fitted), kiln_site_shape(latent->site)));
}

static bool reads_new_data(const kiln_replay *run, kiln_tensor t) {
    bool used = false;
    for (const kiln_column_read *read = run->tracer->reads; read && !used; read = read->next) {
        const kiln_fitted_column *column = kiln_tracer_fitted(run->tracer, read->name, read->use);
        if (!column || column->changed || column->absent)
            kiln_find_uses(t, 1, &read->tensor, &used);
    }
    return used;
}

/* Whether it follows from the fit's latents and parameters, with no further draw. */
static bool follows_from_fit(const kiln_replay *run, kiln_tensor t) {
    size_t most = (size_t)run->posterior->training->arrays->count + 1;
    kiln_tensor *from = kiln_graph_alloc(2 * most * sizeof *from);
    if (!from) return false;
    int count = 0;
    for (const kiln_parameter *each = run->tracer->parameters; each; each = each->next)
        from[count++] = each->variable;
    for (int i = 0; i < run->count; i++)
        if (keeps_its_draws(&run->latents[i])) from[count++] = run->latents[i].site->value;
    for (int i = 0; i < count; i++)
        from[most + i] = kiln_expand(kiln_scalar(0), kiln_shape_of(from[i]));
    return kiln_is_fixed(kiln_rewrite(t, count, from, from + most));
}

static bool is_large_copy(const kiln_replay *run, const kiln_site *site) {
    if (kiln_shape_count(kiln_site_shape(site)) <= LARGE_SITE) return false;
    for (int i = 0; i < run->count; i++)
        if (run->latents[i].site == site) return keeps_its_draws(&run->latents[i]);
    return kiln_training_find(run->posterior->training, "deterministic", site->name) &&
           site->sizes[0] != run->posterior->rows && !reads_new_data(run, site->value) &&
           follows_from_fit(run, site->value);
}

/* ---- The answers ---- */

bool kiln_site_is_scored(const kiln_trace *model, const kiln_site *site) {
    return (site->kind == KILN_SITE_SAMPLE && site->observed) ||
           (site->kind == KILN_SITE_FACTOR && kiln_site_has_rows(model, site, true));
}

static void add(kiln_answers *answers, const kiln_site *site, kiln_tensor value) {
    answers->sites[answers->count] = site;
    answers->values[answers->count++] = value;
}

static void list_all(const kiln_replay *run, kiln_answers *answers) {
    bool scores = run->posterior->question == KILN_PREDICT_LIKELIHOOD, has_rows = false;
    for (int i = 0; i < run->model->count && !kiln_failed(); i++) {
        const kiln_site *site = run->model->sites[i];
        if (scores ? !kiln_site_is_scored(run->model, site) : !kiln_site_is_drawn(site)) continue;
        if (!kiln_is_importance_sampled(run, site)) {
            add(answers, site,
                scores ? kiln_pointwise_log_prob(run->model, site)
                       : kiln_site_shown(run->model->tracer, site));
        } else if (!has_rows) {
            has_rows = true;
            site = kiln_importance_site(run);
            if (site) add(answers, site, site->value);
        }
    }
    if (answers->count == 0 && scores)
        kiln_fail("the model observes nothing, so it has no likelihood");
}

kiln_answers kiln_replay_answers(const kiln_replay *run) {
    size_t most = (size_t)run->model->count + 1;
    kiln_answers all = {.sites = (const kiln_site **)kiln_graph_alloc(most * sizeof(void *)),
                        .values = kiln_graph_alloc(most * sizeof *all.values)},
                 wanted = all;
    list_all(run, &all);
    const char *list = run->posterior->options.sites;
    if (kiln_site_list_check(list, all.count, all.sites) != KILN_OK) return (kiln_answers){0};
    bool skips_copies = !list && run->posterior->question == KILN_PREDICT_SITES;
    for (int i = 0; i < all.count; i++)
        if (skips_copies ? !is_large_copy(run, all.sites[i])
                         : kiln_site_list_has(list, all.sites[i]->name))
            add(&wanted, all.sites[i], kiln_replay_restricted(run, all.values[i]));
    return wanted;
}
