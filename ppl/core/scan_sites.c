/* A site inside a scan, as one step and as all of them. */
#include "ppl/core/scan.h"

#include <string.h>

static kiln_tensor flat_step(const kiln_model_scan *scan) {
    kiln_tensor own = kiln_scan_step(scan->scan);
    return scan->outer ? kiln_add(kiln_mul(flat_step(scan->outer), scan->plate->size), own) : own;
}

kiln_tensor kiln_run_step(const kiln_run *run) {
    return run->scan ? flat_step(run->scan) : (kiln_tensor){0};
}

static kiln_tensor take_steps(const kiln_model_scan *scan, kiln_tensor t) {
    if (!scan) return t;
    t = kiln_label(take_steps(scan->outer, t), 0, scan->plate->id);
    return kiln_at(t, kiln_scan_step(scan->scan));
}

kiln_tensor kiln_at_step(const kiln_run *run, kiln_tensor t, int rank) {
    kiln_shape shape = kiln_shape_of(t);
    if (!run->scan || shape.rank != run->scan->depth + rank) return t;
    for (const kiln_model_scan *scan = run->scan; scan; scan = scan->outer)
        if (shape.sizes[scan->depth - 1] != scan->plate->size || kiln_scan_varies(scan->scan, t))
            return t;
    return take_steps(run->scan, t);
}

/* ---- All the steps ---- */

typedef struct stacking {
    const kiln_model_scan *scan;
    bool ended;
} stacking;

static kiln_tensor history(kiln_tensor t, const stacking *s) {
    if (!kiln_given(t) || (!s->ended && kiln_scan_carries(s->scan->scan, t))) return t;
    return kiln_label(kiln_scan_history(s->scan->scan, t), 0, s->scan->plate->id);
}

static kiln_tensor history_if_varying(kiln_tensor t, void *context) {
    const stacking *s = context;
    return kiln_scan_varies(s->scan->scan, t) ? history(t, s) : t;
}

/* For a tensor that broadcasts to `rank` axes within a step. */
static kiln_tensor lined_up(kiln_tensor t, int rank, stacking *s) {
    if (!kiln_scan_varies(s->scan->scan, t)) return t;
    while (kiln_rank(t) < rank && !kiln_failed()) t = kiln_unsqueeze(t, 0);
    return history(t, s);
}

static void add_time_axis(kiln_site *site, const kiln_plate *plate) {
    memmove(site->sizes + 1, site->sizes, (size_t)site->rank * sizeof *site->sizes);
    for (int axis = site->rank++; axis > 0; axis--) site->axes[axis] = site->axes[axis - 1];
    for (int i = site->plate_count++; i > 0; i--) site->plates[i] = site->plates[i - 1];
    site->sizes[0] = plate->size;
    site->axes[0] = site->plates[0] = plate;
}

void kiln_scan_stack_site(const kiln_model_scan *scan, kiln_site *site, bool ended) {
    if (site->rank == KILN_MAX_RANK || site->plate_count == KILN_MAX_RANK) {
        kiln_fail("site '%s': with the steps of scan '%s' it needs more than %d axes", site->name,
                  scan->plate->name, KILN_MAX_RANK);
        return;
    }
    stacking s = {scan, ended};
    if (site->kind == KILN_SITE_SAMPLE)
        site->distribution = kiln_distribution_map(
            kiln_distribution_expand(site->distribution, kiln_site_shape(site)),
            (kiln_shape){1, {scan->plate->size}}, history_if_varying, &s);
    kiln_tensor *whole[] = {&site->init,         &site->intervention,   &site->support.low,
                            &site->support.high, &site->constraint.low, &site->constraint.high};
    for (size_t i = 0; i < sizeof whole / sizeof *whole; i++)
        *whole[i] = lined_up(*whole[i], site->rank, &s);
    site->mask = lined_up(site->mask, site->rank - site->event_rank, &s);
    site->scale = lined_up(site->scale, site->rank - site->event_rank, &s);
    if (kiln_given(site->value)) site->value = kiln_expand(site->value, kiln_site_shape(site));
    site->value = history(site->value, &s);
    site->log_prob = history(site->log_prob, &s);
    site->weighted_log_prob = history(site->weighted_log_prob, &s);
    if (kiln_given(site->total)) site->total = kiln_total(site->weighted_log_prob);
    add_time_axis(site, scan->plate);
}

static void keep_step_of_value(const kiln_run *run, kiln_site *site, kiln_tensor whole) {
    for (const kiln_model_scan *scan = run->scan; scan; scan = scan->outer)
        if (kiln_scan_carries(scan->scan, whole) &&
            (kiln_scan_carries(scan->scan, site->support.low) ||
             kiln_scan_carries(scan->scan, site->support.high)))
            kiln_fail("site '%s': its bounds follow from a carry of scan '%s', which inference "
                      "cannot work with; sample it between fixed bounds, and shift it afterwards",
                      site->name, scan->plate->name);
    site->value = kiln_at_step(run, whole, site->rank);
}

void kiln_call_with_all_steps(kiln_run *run, const kiln_handler *handler, kiln_site *site) {
    /* An inner handler may have given a value for all the steps. */
    if (!kiln_site_resolve(run, site)) return;
    const kiln_site step = *site;
    for (const kiln_model_scan *scan = run->scan; scan && !kiln_failed(); scan = scan->outer)
        kiln_scan_stack_site(scan, site, false);
    const kiln_site shown = *site;
    if (!kiln_failed()) handler->before(site, handler->context);
    const kiln_site given = *site;
    *site = step;
    site->observed = given.observed;
    site->hidden = given.hidden;
    site->predicted = given.predicted;
    site->enumerated = given.enumerated;
    site->own_seed = given.own_seed;
    site->seed = given.seed;
    int batch_rank = step.rank - step.event_rank;
    if (!kiln_same(given.init, shown.init)) site->init = given.init;
    if (!kiln_same(given.mask, shown.mask)) site->mask = kiln_at_step(run, given.mask, batch_rank);
    if (!kiln_same(given.scale, shown.scale))
        site->scale = kiln_at_step(run, given.scale, batch_rank);
    if (!kiln_same(given.value, shown.value)) keep_step_of_value(run, site, given.value);
}

void kiln_scan_note_site(kiln_run *run, kiln_site *site) {
    int open[KILN_MAX_RANK], count = 0;
    bool repeats = site->kind != KILN_SITE_PARAM;
    for (const kiln_model_scan *scan = run->scan; repeats && scan && count < KILN_MAX_RANK;
         scan = scan->outer)
        open[count++] = scan->plate->id;
    int ended = kiln_open_in(kiln_given(site->total) ? site->total : site->value, count, open);
    if (ended != KILN_NO_PLATE)
        kiln_fail("site '%s' uses a tensor that was made inside scan '%s'; read it through "
                  "kiln_history, or carry it",
                  site->name, kiln_graph_plate_name(run->tracer->graph, ended));
    kiln_scanned_site *noted = run->scan && repeats ? kiln_graph_alloc(sizeof *noted) : NULL;
    if (!noted) return;
    noted->site = site;
    *run->scan->sites_end = noted;
    run->scan->sites_end = &noted->next;
}
