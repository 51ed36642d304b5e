/* Refusing a model whose predictions use a statistic of the rows that new data has changed. One
 * that reaches only recorded values belongs to the new rows, and is left alone. */
#include "inference/predict/substitute.h"

#include "base/number.h"

static const char freeze_it[] =
    "wrap it in kiln_frozen(name, ...), or use kiln_standardize, and fit again";

/* ---- The rows that are new ---- */

typedef struct row_sources {
    int count;
    kiln_row_axis *axes;
    const char **names;
} row_sources;

typedef enum source_choice {
    CHANGED,  /* columns that are not those of the training */
    REPLACED, /* those of them that do not even begin as they did */
    REDRAWN   /* the changed columns, and the latents of their rows */
} source_choice;

static bool is_plate_of_outcome(const kiln_trace *model, int64_t size) {
    for (int i = 0; i < model->count; i++) {
        const kiln_site *site = model->sites[i];
        bool outcome = site->predicted || site->observed || site->kind == KILN_SITE_FACTOR;
        if (outcome && site->rank > 0 && site->sizes[0] == size) return true;
    }
    return false;
}

static void add_source(row_sources *rows, const char *name, kiln_tensor t, int axis) {
    rows->names[rows->count] = name;
    rows->axes[rows->count++] = (kiln_row_axis){t, axis};
}

static row_sources new_rows(const kiln_replay *run, source_choice which) {
    size_t most = (size_t)run->count + 1;
    for (const kiln_column_read *read = run->tracer->reads; read; read = read->next) most++;
    row_sources rows = {.axes = kiln_graph_alloc(most * sizeof *rows.axes),
                        .names = (const char **)kiln_graph_alloc(most * sizeof *rows.names)};
    if (!rows.axes || !rows.names) return rows;
    for (const kiln_column_read *read = run->tracer->reads; read; read = read->next) {
        const kiln_fitted_column *fitted = kiln_tracer_fitted(run->tracer, read->name, read->use);
        kiln_shape shape = kiln_shape_of(read->tensor);
        if (!fitted || shape.rank == 0 || (which == REPLACED && fitted->continued)) continue;
        bool has_rows = shape.sizes[0] == run->posterior->rows ||
                        is_plate_of_outcome(run->model, shape.sizes[0]);
        if (fitted->absent || (fitted->changed && has_rows))
            add_source(&rows, read->name, read->tensor, 0);
    }
    for (int i = 0; which == REDRAWN && run->posterior->changed && i < run->count; i++) {
        const kiln_replayed_latent *latent = &run->latents[i];
        if (!kiln_given(latent->fitted) && latent->axis >= 0)
            add_source(&rows, latent->site->name, latent->site->value, latent->axis);
    }
    return rows;
}

/* ---- Their crossings ---- */

typedef struct findings {
    row_sources rows;
    kiln_site_inputs users;
    const kiln_crossing *first;
} findings;

/* A joint draw of a series' steps works across them by right, so only its arguments are judged. */
static kiln_tensor_list joint_series(const kiln_replay *run) {
    kiln_tensor *values = kiln_graph_alloc(((size_t)run->count + 1) * sizeof *values);
    int count = 0;
    for (int i = 0; values && i < run->count; i++) {
        const kiln_site *site = run->latents[i].site;
        if (run->latents[i].is_series && site->distribution.density->core_rank > 0)
            values[count++] = site->value;
    }
    return (kiln_tensor_list){count, values};
}

static findings search(const kiln_replay *run, source_choice sources, kiln_site_choice users) {
    findings found = {new_rows(run, sources), kiln_replay_inputs(run, users), NULL};
    found.first = kiln_find_crossings_above(found.rows.axes, found.rows.count, found.users.tensors,
                                            joint_series(run));
    return found;
}

static kiln_status refuse(const findings *found, const kiln_crossing *crossing, const char *what,
                          const char *advice) {
    bool in_c = crossing->user < 0;
    return kiln_fail(
        "%s uses %s the rows of '%s' that is not frozen, so on new data it would differ from the "
        "fit's; %s%s",
        in_c ? "kiln_item" : kiln_graph_format("site '%s'", found->users.names[crossing->user]),
        what, found->rows.names[crossing->source], advice,
        in_c ? ". If only recorded values need it, leave it a tensor instead, and it will be that "
               "of the new rows"
             : "");
}

static bool is_restricted(const kiln_replay *run, const kiln_crossing *crossing) {
    for (int i = 0; i < run->restricted_count; i++)
        if (kiln_same(run->reductions[i], crossing->result)) return true;
    return false;
}

static kiln_status check_data_reductions(const kiln_replay *run) {
    findings found = search(run, CHANGED, KILN_EVERY_SAMPLE);
    for (const kiln_crossing *each = found.first; each; each = each->next)
        if (each->kind == KILN_REDUCTION && kiln_is_data(each->result))
            return refuse(&found, each, "a statistic of", freeze_it);
    return kiln_status_now();
}

/* One that involves latents cannot be frozen. A sum may be meant: shares of a total, say. */
static kiln_status check_reductions(const kiln_replay *run, kiln_warnings *warnings) {
    if (check_data_reductions(run) != KILN_OK) return KILN_FAILED;
    findings found = search(run, REDRAWN, KILN_OUTCOME_ARRAYS);
    const kiln_crossing *sum = NULL;
    for (const kiln_crossing *each = found.first; each; each = each->next) {
        if (each->kind != KILN_REDUCTION || is_restricted(run, each)) continue;
        if (each->is_mean)
            return refuse(&found, each, "a mean over",
                          "centre the data before latents join it, with kiln_frozen or "
                          "kiln_standardize, and fit again");
        if (!sum) sum = each;
    }
    if (sum && sum->user >= 0)
        kiln_warn(warnings,
                  "site '%s' uses a sum over the rows of '%s', so each row's prediction depends on "
                  "which others are predicted with it",
                  found.users.names[sum->user], found.rows.names[sum->source]);
    return kiln_status_now();
}

/* These are as in the fit for as long as the data begins as it did. */
static kiln_status check_first_rows(const kiln_replay *run) {
    findings found = search(run, REPLACED, KILN_OUTCOME_ARRAYS);
    for (const kiln_crossing *each = found.first; each; each = each->next) {
        if (each->kind == KILN_ONE_ROW) return refuse(&found, each, "one of", freeze_it);
        if (each->kind == KILN_RUNNING_SUM && kiln_is_data(each->result))
            return refuse(&found, each, "a running sum over",
                          "give the training rows first and the new ones after them, or make the "
                          "sums a column of the data");
    }
    return kiln_status_now();
}

/* ---- What follows from their number ---- */

static const kiln_crossing *next_row(const kiln_crossing *crossing) {
    while (crossing && crossing->kind != KILN_ONE_ROW) crossing = crossing->next;
    return crossing;
}

static bool draws_into_gaps(const kiln_replay *run) {
    for (const kiln_replayed_latent *each = run->latents; each < run->latents + run->count; each++)
        if (kiln_given(each->fitted) &&
            !kiln_shape_equal(kiln_shape_of(each->fitted), kiln_site_shape(each->site)))
            return true;
    return run->posterior->keep_observed;
}

/* `sites`, `rows` and `literals` are of the same model, traced at the training's sizes. */
static kiln_status compare_sizes(const kiln_replay *run, int sites, const kiln_crossing *rows,
                                 const kiln_literals *literals) {
    findings found = search(run, CHANGED, KILN_OUTCOME_ARRAYS);
    for (const kiln_crossing *now = next_row(found.first), *before = next_row(rows); now && before;
         now = next_row(now->next), before = next_row(before->next))
        if (now->row != before->row) return refuse(&found, now, "one of", freeze_it);

    kiln_site_inputs users = kiln_replay_inputs(run, KILN_OUTCOMES);
    const kiln_literals *own = kiln_literals_of(users.tensors);
    kiln_literal_change change;
    bool alike = sites == run->model->count && !draws_into_gaps(run);
    if (!own || !kiln_literals_differ(literals, own, alike, &change)) return kiln_status_now();
    return kiln_fail("site '%s' uses a number that follows from how many rows or levels there are, "
                     "so on this data it is %s, and not what it was in the fit; compute it with "
                     "tensors from kiln_frozen(name, count), and fit again",
                     users.names[change.user], kiln_number_rounded(change.now, 6).chars);
}

static bool has_other_sizes(const kiln_posterior *posterior, int64_t fitted_rows) {
    if (fitted_rows == 0 || posterior->rows == 0) return false;
    for (const kiln_fitted_column *each = posterior->columns; each; each = each->next)
        if (each->levels != each->seen) return true;
    return fitted_rows != posterior->rows;
}

/* A C number leaves no trail in the graph, so the model is traced again at the training's sizes.
 * One that cannot be, since its context holds a size too, is judged by its present trace alone. */
static kiln_status check_sizes(const kiln_replay *run) {
    kiln_posterior earlier = *run->posterior;
    earlier.rows = (int64_t)kiln_training_fact(earlier.training, "rows");
    earlier.keep_observed = false;
    if (!has_other_sizes(run->posterior, earlier.rows)) return check_first_rows(run);
    kiln_replay probe = {.posterior = &earlier, .pretended_rows = earlier.rows};
    kiln_computation plan = {.graph = kiln_graph_create()};
    if (!plan.graph) return KILN_FAILED;
    kiln_graph *own = kiln_graph_enter(plan.graph);
    const kiln_crossing *rows = NULL;
    const kiln_literals *literals = NULL;
    if (kiln_replay_trace(&probe, &plan) != KILN_OK) {
        kiln_error_clear();
    } else if (check_data_reductions(&probe) == KILN_OK && check_first_rows(&probe) == KILN_OK) {
        rows = search(&probe, CHANGED, KILN_OUTCOME_ARRAYS).first;
        literals = kiln_literals_of(kiln_replay_inputs(&probe, KILN_OUTCOMES).tensors);
    }
    kiln_graph_enter(own);
    if (literals)
        compare_sizes(run, probe.model->count, rows, literals);
    else if (!kiln_failed())
        check_first_rows(run);
    kiln_graph_destroy(plan.graph);
    return kiln_status_now();
}

kiln_status kiln_check_statistics(const kiln_replay *run, kiln_warnings *warnings) {
    return check_reductions(run, warnings) == KILN_OK ? check_sizes(run) : KILN_FAILED;
}
