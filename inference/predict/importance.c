/* Integrating out the latents of new rows by importance sampling from an amortised guide. Each draw
 * scores a row by p(x, z) / q(z | x), whose mean over the draws is p(x). */
#include "inference/model/enumerate.h"
#include "inference/predict/substitute.h"

#include <string.h>

/* ---- Tracing ---- */

/* The guide may condition a row's latents on global ones, which are the fit's draws. */
static void supply_global(kiln_site *site, void *context) {
    const kiln_replay *run = context;
    const kiln_value *entry = kiln_training_find(run->posterior->training, "latent", site->name);
    if (entry && entry->elements[0] == 0 && kiln_site_is_latent(site) &&
        kiln_shape_equal(kiln_training_shape(entry), kiln_site_shape(site)))
        site->value = kiln_fitted_placeholder(site, kiln_site_shape(site));
}

kiln_status kiln_trace_proposal(kiln_replay *run) {
    kiln_handler handler = {.before = supply_global, .context = run};
    run->proposal = kiln_tracer_run(
        run->tracer, (kiln_run_spec){.model = run->posterior->options.guide, .handler = &handler});
    return kiln_status_now();
}

void kiln_draw_from_proposal(kiln_replay *run, kiln_site *site, kiln_replayed_latent *latent) {
    const kiln_site *twin = kiln_trace_find(run->proposal, site->name);
    const kiln_plate *rows = latent->axis < 0 ? NULL : site->axes[latent->axis];
    if (!twin || !rows || (run->proposed_rows && rows != run->proposed_rows) ||
        !kiln_site_is_latent(twin) || twin->axes[latent->axis] != rows ||
        !kiln_shape_equal(kiln_site_shape(twin), kiln_site_shape(site)))
        return;
    if (strcmp(kiln_site_family(twin), "Delta") == 0)
        kiln_fail("it has no density for site '%s'", site->name);
    site->value = twin->value;
    latent->proposal = twin;
    run->proposed_rows = rows;
}

/* An outcome outside the rows' plate has no row whose weight it could join. */
static bool weighs_all_outcomes(const kiln_replay *run, void *context) {
    (void)context;
    for (int i = 0; i < run->model->count; i++) {
        const kiln_site *site = run->model->sites[i];
        if (!kiln_site_is_scored(run->model, site) || kiln_is_importance_sampled(run, site))
            continue;
        for (const kiln_replayed_latent *each = run->latents; each < run->latents + run->count;
             each++) {
            bool used = false;
            if (each->proposal) kiln_find_uses(site->log_prob, 1, &each->site->value, &used);
            if (used)
                kiln_fail("site '%s' uses '%s', but is not in its plate '%s'", site->name,
                          each->site->name, run->proposed_rows->name);
        }
    }
    return run->proposed_rows && !kiln_failed();
}

static bool can_propose(const kiln_posterior *posterior, int64_t pretended_rows) {
    kiln_replay run = {.posterior = posterior, .pretended_rows = pretended_rows};
    return kiln_replay_examine(run, weighs_all_outcomes, NULL);
}

static bool has_row_latents(const kiln_training *training) {
    for (int i = 0; i < training->arrays->count; i++)
        if (kiln_value_name_in(&training->arrays->items[i], "latent") &&
            training->arrays->items[i].elements[0] != 0)
            return true;
    return false;
}

/* A guide with parameters for each row gives itself away on any other number of them. */
kiln_status kiln_choose_proposal(kiln_posterior *posterior) {
    if (!posterior->options.guide || posterior->keep_latents ||
        !has_row_latents(posterior->training))
        return KILN_OK;
    bool as_many = posterior->rows &&
                   (double)posterior->rows == kiln_training_fact(posterior->training, "rows");
    posterior->proposes = true;
    posterior->proposes =
        can_propose(posterior, 0) && (!as_many || can_propose(posterior, posterior->rows + 1));
    if (kiln_last_error_kind() != KILN_ERROR_OTHER) return kiln_status_now();
    kiln_saved_error why;
    kiln_error_save(&why);
    kiln_error_clear();
    return kiln_warn(&posterior->warnings,
                     "the guide does not serve for new rows, so their latents are drawn from the "
                     "prior: %s",
                     why.message);
}

/* ---- The estimate ---- */

static int axis_of(const kiln_site *site, const kiln_plate *plate) {
    for (int axis = 0; plate && axis < site->rank; axis++)
        if (site->axes[axis] == plate) return axis;
    return -1;
}

bool kiln_is_importance_sampled(const kiln_replay *run, const kiln_site *site) {
    return axis_of(site, run->proposed_rows) >= 0;
}

/* t has the site's batch axes. */
static kiln_tensor by_row(const kiln_replay *run, const kiln_site *site, kiln_tensor t) {
    int rows = axis_of(site, run->proposed_rows);
    for (int axis = kiln_rank(t); axis-- > 0;)
        if (axis != rows) t = kiln_sum(t, axis);
    return t;
}

static bool is_proposed(const kiln_replay *run, const kiln_site *site) {
    for (int i = 0; i < run->count; i++)
        if (run->latents[i].site == site) return run->latents[i].proposal;
    return false;
}

/* The rows' discrete latents are summed out, and those that the guide lacks come from the prior. */
static kiln_tensor log_weights(const kiln_replay *run) {
    kiln_addend *addends = kiln_graph_alloc(((size_t)run->model->count + 1) * sizeof *addends);
    int count = addends ? kiln_trace_addends(run->model, addends) : 0;
    kiln_tensor sum = kiln_scalar(0);
    for (int i = 0; i < count; i++) {
        const kiln_site *site = addends[i].site;
        bool counts =
            addends[i].summed || kiln_site_is_scored(run->model, site) || is_proposed(run, site);
        if (counts && kiln_is_importance_sampled(run, site))
            sum = kiln_add(sum, by_row(run, site, addends[i].log_prob));
    }
    for (const kiln_replayed_latent *each = run->latents; each < run->latents + run->count; each++)
        if (each->proposal)
            sum = kiln_sub(sum, by_row(run, each->proposal, each->proposal->log_prob));
    return sum;
}

const kiln_site *kiln_importance_site(const kiln_replay *run) {
    const kiln_plate *rows = run->proposed_rows;
    const char *name = NULL;
    for (int i = 0; i < run->model->count; i++) {
        const kiln_site *site = run->model->sites[i];
        if (kiln_is_importance_sampled(run, site) && kiln_site_is_scored(run->model, site))
            name = name ? kiln_graph_format("%s+%s", name, site->name) : site->name;
    }
    kiln_tensor value = kiln_expand(log_weights(run), (kiln_shape){1, {rows->size}});
    kiln_site *site = kiln_graph_alloc(sizeof *site);
    if (site)
        *site = (kiln_site){.kind = KILN_SITE_FACTOR,
                            .name = name,
                            .value = kiln_label(value, 0, rows->id),
                            .rank = 1,
                            .sizes = {rows->size},
                            .axes = {rows}};
    return kiln_failed() ? NULL : site;
}
