/* KILN_SCAN: entering and leaving its block, and the histories of what was made inside. */
#include "ppl/core/scan.h"

#include <kiln/scan.h>

static kiln_tensor labelled_history(const kiln_model_scan *scan, kiln_tensor t) {
    return kiln_label(kiln_scan_history(scan->scan, t), 0, scan->plate->id);
}

static void read_carry(kiln_model_scan *scan, int k) {
    kiln_model_carry *own = &scan->carries[k];
    if (!kiln_valid(*own->variable)) {
        kiln_fail("scan '%s': carry %d is unset at the end of the block", scan->plate->name, k + 1);
        return;
    }
    kiln_shape before = kiln_shape_of(own->carry), after = kiln_shape_of(*own->variable);
    if (!kiln_shape_expands(after, before)) {
        kiln_fail("scan '%s': carry %d starts with shape %s but ends the block with shape %s; give "
                  "it its full shape before the scan, with kiln_full",
                  scan->plate->name, k + 1, kiln_shape_format(before).chars,
                  kiln_shape_format(after).chars);
        return;
    }
    own->next = kiln_expand(kiln_cast(*own->variable, kiln_kind_of(own->carry)), before);
    kiln_scan_next(scan->scan, own->carry, own->next);
}

/* A discrete draw that was computed again after the scan might round to another value than the one
 * that was fed back, so the scan keeps it. */
static void keep_discrete_draws(kiln_model_scan *scan) {
    for (const kiln_scanned_site *each = scan->sites; each; each = each->next) {
        const kiln_site *site = each->site;
        if (site->kind != KILN_SITE_SAMPLE || !kiln_constraint_is_discrete(site->support) ||
            !kiln_scan_carries(scan->scan, site->value))
            continue;
        kiln_tensor zero = kiln_expand(kiln_scalar(0), kiln_shape_of(site->value));
        kiln_scan_next(scan->scan, kiln_scan_carry(scan->scan, zero), site->value);
    }
}

static void finish_site(kiln_run *run, kiln_site *site) {
    for (const kiln_frame *frame = run->top; frame && !site->hidden; frame = frame->outer)
        if (frame->sees_all_steps && frame->handler.after && !kiln_failed())
            frame->handler.after(site, frame->handler.context);
}

static void leave(void *context) {
    kiln_model_scan *scan = context;
    kiln_run *run = scan->run;
    for (int k = 0; k < scan->count; k++) read_carry(scan, k);
    keep_discrete_draws(scan);
    kiln_scan_end(scan->scan);
    run->scan = scan->outer;
    scan->earlier = run->ended_scan;
    run->ended_scan = scan;
    for (int k = 0; k < scan->count; k++) {
        kiln_model_carry *own = &scan->carries[k];
        *own->variable = own->final = kiln_scan_final(scan->scan, own->carry);
    }
    for (const kiln_scanned_site *each = scan->sites; each && !kiln_failed(); each = each->next) {
        kiln_scan_stack_site(scan, each->site, true);
        if (run->scan)
            kiln_scan_note_site(run, each->site);
        else
            finish_site(run, each->site);
    }
}

static bool check_carries(const char *name, int count, kiln_tensor *const *carries) {
    for (int k = 0; k < count; k++) {
        if (!carries || !carries[k] || !kiln_valid(*carries[k]))
            kiln_fail("scan '%s': carry %d has no initial value; start it with a tensor, such as "
                      "kiln_scalar(0)",
                      name, k + 1);
        for (int other = 0; carries && other < k; other++)
            if (carries[other] == carries[k])
                kiln_fail("scan '%s': carries %d and %d are the same variable", name, other + 1,
                          k + 1);
    }
    return !kiln_failed();
}

int kiln_scan_enter(const char *name, int64_t length, int count, kiln_tensor *const *carries) {
    kiln_run *run = kiln_run_naming("KILN_SCAN", name);
    if (!run || !check_carries(name, count, carries)) return 0;
    const kiln_plate *plate = kiln_declare_steps(run, name, length);
    kiln_model_scan *scan = plate ? kiln_graph_alloc(sizeof *scan) : NULL;
    kiln_model_carry *own = scan ? kiln_graph_alloc((size_t)(count + 1) * sizeof *own) : NULL;
    if (!own) return 0;
    *scan = (kiln_model_scan){.outer = run->scan,
                              .depth = run->scan ? run->scan->depth + 1 : 1,
                              .run = run,
                              .plate = plate,
                              .scan = kiln_scan_begin_over(plate->id),
                              .carries = own,
                              .count = count,
                              .sites_end = &scan->sites};
    for (int k = 0; k < count; k++) {
        own[k].variable = carries[k];
        own[k].carry = *carries[k] = kiln_scan_carry(scan->scan, *carries[k]);
    }
    run->scan = scan;
    return kiln_run_push(run, (kiln_frame){.handler.context = scan, .leave = leave, .scan = scan});
}

static bool is_open(const kiln_run *run, const kiln_plate *plate) {
    for (const kiln_model_scan *scan = run->scan; scan; scan = scan->outer)
        if (scan->plate == plate) return true;
    return false;
}

/* The innermost scan that has ended and in which t is open; the latest, among equals. */
static const kiln_model_scan *home_of(const kiln_run *run, kiln_tensor t) {
    const kiln_model_scan *home = NULL;
    for (const kiln_model_scan *scan = run->ended_scan; scan; scan = scan->earlier)
        if (kiln_scan_varies(scan->scan, t) && !is_open(run, scan->plate) &&
            (!home || scan->depth > home->depth))
            home = scan;
    return home;
}

static kiln_tensor history_of_carry(const kiln_run *run, kiln_tensor final) {
    for (const kiln_model_scan *scan = run->ended_scan; scan; scan = scan->earlier)
        for (int k = 0; k < scan->count; k++)
            if (kiln_same(scan->carries[k].final, final))
                return labelled_history(scan, scan->carries[k].next);
    return (kiln_tensor){0};
}

kiln_tensor kiln_history(kiln_tensor t) {
    const kiln_run *run = kiln_run_current("kiln_history");
    if (!run) return (kiln_tensor){0};
    kiln_tensor carried = history_of_carry(run, t);
    if (kiln_given(carried)) t = carried;
    const kiln_model_scan *home = home_of(run, t);
    if (!home && !kiln_given(carried))
        kiln_fail("kiln_history needs a carry of a KILN_SCAN that has ended, or a tensor that was "
                  "made inside it from its step or a carry");
    for (; home; home = home_of(run, t)) t = labelled_history(home, t);
    return kiln_failed() ? (kiln_tensor){0} : t;
}
