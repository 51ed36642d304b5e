/* Mirroring a mode, and scanning the prior's range of each latent for bumps. */
#include "inference/svi/init/leads.h"

#include <gsl/gsl_sort_double.h>
#include <math.h>
#include <string.h>

enum { MOST_MIRRORED = 8 }; /* latents */
enum { FEWEST_STOPS = 8, MOST_DRAWN = 100000 };

typedef struct hunt {
    kiln_surface *surface;
    int64_t size;
    const double *mode;
    double loss;   /* there */
    double *trial; /* is the mode between two looks */
    double *leads, losses[KILN_MOST_LEADS];
    int count;
} hunt;

static double trial_loss(const hunt *h) { return kiln_probe_at(h->surface->probe, h->trial, NULL); }

/* The trial takes the place of the lowest lead if there is no room. */
static void keep_trial(hunt *h, double loss) {
    int place = h->count;
    if (place == KILN_MOST_LEADS) {
        for (int i = place = 0; i < h->count; i++)
            if (h->losses[i] > h->losses[place]) place = i;
        if (!(loss < h->losses[place])) return;
    }
    h->count += place == h->count;
    h->losses[place] = loss;
    memcpy(h->leads + place * h->size, h->trial, h->size * sizeof *h->trial);
}

/* ---- Mirror images, as of a factor and its loadings ---- */

static void scale_chosen(hunt *h, const kiln_span *const *spans, unsigned chosen, double factor) {
    for (; chosen; chosen >>= 1, spans++)
        for (int64_t i = (*spans)->first; chosen & 1 && i < (*spans)->first + (*spans)->count; i++)
            h->trial[i] = factor * h->mode[i];
}

static bool has_sign(const hunt *h, const kiln_span *span) {
    const kiln_site *site = kiln_trace_find(h->surface->probe->job.first.model, span->site);
    return site && kiln_given(site->support.low) == kiln_given(site->support.high) &&
           memchr(h->surface->movable + span->first, true, (size_t)span->count);
}

/* Of up to three latents at once, or of all. */
static void try_mirrors(hunt *h) {
    const kiln_latent_layout *layout = &h->surface->probe->layout;
    const kiln_span *spans[MOST_MIRRORED];
    int count = 0;
    for (int i = 0; i < layout->count && count < MOST_MIRRORED; i++)
        if (layout->spans[i].site && has_sign(h, &layout->spans[i]))
            spans[count++] = &layout->spans[i];
    for (unsigned chosen = 1, all = (1U << count) - 1; chosen <= all; chosen++) {
        if (__builtin_popcount(chosen) > 3 && chosen != all) continue;
        scale_chosen(h, spans, chosen, -1);
        double loss = trial_loss(h);
        scale_chosen(h, spans, chosen, 0);
        bool parted = loss < h->loss + KILN_NEGLIGIBLE_MASS &&
                      trial_loss(h) > fmax(loss, h->loss) + KILN_LEAST_VALLEY;
        scale_chosen(h, spans, chosen, -1);
        if (parted) keep_trial(h, loss);
        scale_chosen(h, spans, chosen, 1);
    }
}

/* ---- Bumps, as at a sinusoid's other frequencies ---- */

/* Walks from the mode over the sorted stops on one side of it. */
static void walk(hunt *h, int64_t i, const double *stops, int64_t count, int direction) {
    double valley = h->loss, bump = INFINITY, place = 0; /* the losses since the last lead */
    for (int64_t k = 0; k <= count; k++) {
        if (k < count) h->trial[i] = stops[direction > 0 ? k : count - 1 - k];
        if (k < count && !(direction * (h->trial[i] - h->mode[i]) > 0)) continue;
        double at = h->trial[i], loss = k < count ? trial_loss(h) : INFINITY;
        if (loss > bump + KILN_LEAST_VALLEY) {
            h->trial[i] = place;
            keep_trial(h, bump);
            bump = INFINITY;
            valley = loss;
        }
        valley = fmax(valley, loss);
        if (loss < fmin(bump, valley - KILN_LEAST_VALLEY)) bump = loss, place = at;
    }
    h->trial[i] = h->mode[i];
}

static void scan_lines(hunt *h, double evaluations) {
    const kiln_surface *surface = h->surface;
    double lines = 0;
    for (int64_t i = 0; i < h->size; i++) lines += surface->global[i] && surface->movable[i];
    int64_t count = (int64_t)fmin(evaluations / fmax(lines, 1), MOST_DRAWN / (double)h->size);
    KILN_SCOPED double *drawn = count < FEWEST_STOPS ? NULL : kiln_doubles(count * (h->size + 1));
    if (!drawn) return;
    double *stops = drawn + count * h->size;
    for (int64_t at = 0; at < count * h->size; at++) drawn[at] = h->mode[at % h->size];
    kiln_propose(&surface->probe->layout, KILN_TOP_PRIOR_DRAW, 0, count, drawn);
    for (int64_t i = 0; i < h->size; i++) {
        if (!surface->global[i] || !surface->movable[i] || drawn[i] == h->mode[i]) continue;
        for (int64_t k = 0; k < count; k++) stops[k] = k ? drawn[k * h->size + i] : -h->mode[i];
        gsl_sort(stops, 1, (size_t)count);
        walk(h, i, stops, count, 1);
        walk(h, i, stops, count, -1);
    }
}

int kiln_find_leads(kiln_surface *surface, const double *mode, double evaluations, double *leads) {
    int64_t size = surface->probe->size;
    KILN_SCOPED double *trial = kiln_doubles(size);
    if (!trial) return 0;
    hunt h = {surface, size, mode, .trial = memcpy(trial, mode, size * sizeof *mode), leads};
    h.loss = trial_loss(&h);
    try_mirrors(&h);
    scan_lines(&h, evaluations);
    return h.count;
}
