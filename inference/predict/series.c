/* Latents whose fitted part prediction keeps while it draws more: series that go on, and effects
 * that gain levels. What is added must leave the fitted part as it was. */
#include "inference/predict/substitute.h"

#include "ppl/core/imputation.h"
#include "ppl/distribution/distribution.h"

#include <inttypes.h>

/* Whether the result has an axis of rows or of the latent's own positions, as a product with a
 * design matrix has, so that it is no summary of all those. */
static bool is_product(const kiln_replay *run, const kiln_crossing *crossing,
                       const kiln_site *latent) {
    kiln_shape result = kiln_shape_of(crossing->result);
    const int64_t lengths[] = {crossing->length, run->posterior->rows};
    for (int i = 0; i < 2; i++) {
        int surplus = lengths[i] == crossing->length;
        for (int axis = 0; axis < result.rank; axis++) surplus += result.sizes[axis] == lengths[i];
        for (int axis = 0; axis < latent->rank; axis++)
            surplus -= latent->sizes[axis] == lengths[i];
        if (surplus > 0) return true;
    }
    return false;
}

/* ---- Which latents are series ---- */

static bool rows_meet(const kiln_replay *run, const kiln_replayed_latent *latent,
                      kiln_tensor_list users) {
    const kiln_site *site = latent->site;
    const kiln_dist *density = site->distribution.density;
    if (latent->axis >= site->rank - density->core_rank) return kiln_dist_can_draw_part(density);
    const kiln_row_axis source = {site->value, latent->axis};
    for (const kiln_crossing *each = kiln_find_crossings(&source, 1, users); each;
         each = each->next)
        if (each->kind != KILN_REDUCTION || is_product(run, each, site)) return true;
    return false;
}

bool kiln_find_series(const kiln_replay *run, bool *series) {
    kiln_tensor_list users = kiln_replay_inputs(run, KILN_OUTCOMES).tensors;
    bool any = false;
    for (const kiln_replayed_latent *each = run->latents; each < run->latents + run->count; each++)
        if (!kiln_given(each->fitted) && each->axis >= 0 && rows_meet(run, each, users))
            any = series[each->entry - run->posterior->training->arrays->items] = true;
    return any;
}

/* ---- Whether the data continues them ---- */

static bool is_behind(kiln_tensor part, kiln_tensor_list wholes) {
    bool used = false;
    for (int i = 0; i < wholes.count && !used; i++)
        kiln_find_uses(wholes.items[i], 1, &part, &used);
    return used;
}

static bool is_known_outcome(const kiln_replay *run, kiln_tensor column) {
    for (const kiln_kept_outcome *each = run->tracer->kept; each; each = each->next)
        if (is_behind(column, (kiln_tensor_list){1, &each->given})) return true;
    for (int i = 0; i < run->model->count; i++) {
        const kiln_site *site = run->model->sites[i];
        if (site->observed && is_behind(column, (kiln_tensor_list){1, &site->value})) return true;
    }
    return false;
}

static bool had_length(const kiln_replay *run, const kiln_column_read *read, int64_t length) {
    kiln_shape trained = kiln_training_shape(
        kiln_training_find(run->posterior->training, kiln_column_kinds[read->use], read->name));
    for (int axis = 0; axis < trained.rank; axis++)
        if (trained.sizes[axis] == length) return true;
    return false;
}

/* Other covariates for the very same steps ask what would have happened under those. */
static void check_column(const kiln_replay *run, const kiln_replayed_latent *latent,
                         const kiln_column_read *read, kiln_warnings *warnings) {
    int64_t fitted = kiln_fitted_length(latent), now = latent->site->sizes[latent->axis];
    const kiln_fitted_column *column = kiln_tracer_fitted(run->tracer, read->name, read->use);
    if (!column || !column->changed || column->continued || !had_length(run, read, fitted)) return;
    if (is_known_outcome(run, read->tensor) ||
        (now != fitted &&
         is_behind(read->tensor, kiln_replay_inputs(run, KILN_EVERY_SAMPLE).tensors)))
        kiln_fail("site '%s' was fitted to a series of %" PRId64
                  " steps, but '%s' does not begin with those; to forecast, give the training rows "
                  "first and the new ones after them, and for another series fit again",
                  latent->site->name, fitted, read->name);
    else if (now <= fitted)
        kiln_warn(warnings,
                  "site '%s' keeps its fitted value at every step, so this predicts the training "
                  "series, though '%s' has changed",
                  latent->site->name, read->name);
}

kiln_status kiln_check_series(const kiln_replay *run, kiln_warnings *warnings) {
    for (const kiln_replayed_latent *each = run->latents; each < run->latents + run->count; each++)
        for (const kiln_column_read *read = run->tracer->reads;
             each->is_series && read && !kiln_failed(); read = read->next)
            check_column(run, each, read, warnings);
    return kiln_status_now();
}

/* ---- Summaries of an axis that has grown ---- */

/* A sum may go on to be divided by a count in C. kiln_check_statistics sees that only if the count
 * is of rows or levels, and not if it is of the groups of an index. */
static bool has_watched_size(const kiln_posterior *posterior, int64_t size) {
    for (const kiln_fitted_column *each = posterior->columns; each; each = each->next)
        if (each->use == KILN_AS_CODES && each->levels == size) return true;
    return size == posterior->rows;
}

/* What reads only the fitted part then needs no draws, and a program can work it out once. */
static kiln_tensor without_draws(const kiln_replayed_latent *latent, int axis, kiln_tensor t) {
    kiln_tensor padded = kiln_resize_with_gaps(latent->fitted, axis, latent->site->sizes[axis]);
    if (!kiln_shape_equal(kiln_shape_of(padded), kiln_site_shape(latent->site))) return t;
    return kiln_rewrite(t, 1, &latent->site->value, &padded);
}

static void restrict_crossing(kiln_replay *run, const kiln_crossing *crossing,
                              const kiln_replayed_latent *latent, int axis) {
    int64_t fitted = kiln_training_shape(latent->entry).sizes[axis],
            now = latent->site->sizes[axis];
    if (crossing->order == KILN_GATHERED) return;
    bool summary = crossing->kind == KILN_REDUCTION && !is_product(run, crossing, latent->site);
    if (summary && now > fitted && crossing->order == KILN_IN_PLACE && crossing->length == now &&
        (crossing->is_mean || has_watched_size(run->posterior, now))) {
        int at = run->restricted_count++;
        run->reductions[at] = crossing->result;
        kiln_tensor whole = kiln_rewrite(crossing->result, at, run->reductions, run->restricted);
        run->restricted[at] = without_draws(latent, axis, kiln_reduce_first(whole, fitted));
    } else if (summary || (crossing->kind == KILN_ONE_ROW && crossing->row >= (double)fitted)) {
        kiln_fail("site '%s' has %" PRId64 " levels or steps, and had %" PRId64
                  " in the fit, and the outcomes use %s of those, so the fitted ones would change; "
                  "predict with as many as the fit had, or fit again with them all",
                  latent->site->name, now, fitted, summary ? "a summary" : "the last");
    }
}

kiln_status kiln_restrict_reductions(kiln_replay *run) {
    size_t axes = (size_t)run->count * KILN_MAX_RANK + 1;
    kiln_row_axis *sources = kiln_graph_alloc(axes * sizeof *sources);
    int *owners = kiln_graph_alloc(axes * sizeof *owners), count = 0;
    for (int i = 0; sources && owners && i < run->count; i++) {
        const kiln_replayed_latent *latent = &run->latents[i];
        for (int axis = 0; kiln_given(latent->fitted) && axis < latent->site->rank; axis++) {
            if (latent->site->sizes[axis] == kiln_size(latent->fitted, axis)) continue;
            owners[count] = i;
            sources[count++] = (kiln_row_axis){latent->site->value, axis};
        }
    }
    if (count == 0) return kiln_status_now();
    const kiln_crossing *first =
        kiln_find_crossings(sources, count, kiln_replay_inputs(run, KILN_OUTCOME_ARRAYS).tensors);
    size_t most = 1;
    for (const kiln_crossing *each = first; each; each = each->next) most++;
    run->reductions = kiln_graph_alloc(most * sizeof *run->reductions);
    run->restricted = kiln_graph_alloc(most * sizeof *run->restricted);
    for (const kiln_crossing *each = first; each && !kiln_failed(); each = each->next)
        restrict_crossing(run, each, &run->latents[owners[each->source]],
                          sources[each->source].axis);
    return kiln_status_now();
}

kiln_tensor kiln_replay_restricted(const kiln_replay *run, kiln_tensor t) {
    return kiln_rewrite(t, run->restricted_count, run->reductions, run->restricted);
}
