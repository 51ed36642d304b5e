/* Measuring a frame at each mode. */
#include "inference/svi/init/make_atlas.h"

#include "inference/svi/guides/block.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FRAMES = 24, MOST_JOINT = 256 };

/* Lists the probe's coordinate of each of the atlas's, and sets its sizes. */
static void list_coordinates(kiln_atlas *atlas, const kiln_computation *plan,
                             const kiln_probe *probe, int64_t *coordinates) {
    const kiln_autoguide *guide = plan->svi->automatic;
    for (int joint = 1; joint >= 0; joint--) {
        for (const kiln_guide_latent *own = guide->latents; own < guide->latents + guide->count;
             own++) {
            if (kiln_is_global_latent(plan->tracer, own) != joint) continue;
            int64_t first = kiln_probe_latent_offset(probe, own->surveyed->name);
            for (int64_t i = 0; i < own->count; i++) coordinates[atlas->size++] = first + i;
        }
        if (joint) atlas->joint = atlas->size;
    }
}

typedef struct charting {
    kiln_atlas *atlas;
    kiln_surface *surface;
    const int64_t *coordinates;
    const kiln_candidate *best;
} charting;

/* A jump keeps a chain's noise. Between mirror images it must therefore reverse the coordinates
 * that changed sign, or it would bend a ridge, or a tail, the wrong way. */
static void mirror(const charting *c, kiln_mode_frame frame) {
    int64_t n = c->atlas->joint;
    for (int64_t i = 0; i < c->atlas->size; i++) {
        double own = frame.centre[i], first = c->best->point[c->coordinates[i]];
        if (c->surface->wraps[c->coordinates[i]] || !(2 * fabs(own + first) < fabs(own - first)))
            continue;
        frame.widths[i] *= -1;
        for (int64_t row = i; row < n; row++) frame.factor[row * n + i] *= -1;
    }
}

/* A guide shares an angle's mass among the numbers that wrap to it, out to a few radians past half
 * a turn from its centre. So a mode that is turned from the best lies on both sides of it. */
static void wrap_both_ways(const charting *c, int first, int64_t i) {
    const double least_turned = 0.8; /* beyond which the far side has over 1% */
    kiln_atlas *atlas = c->atlas;
    double centre = c->best->point[c->coordinates[i]];
    for (int k = first, end = atlas->count; k < end; k++) {
        kiln_mode_frame own = kiln_atlas_frame(atlas, k);
        double turned = remainder(own.centre[i] - centre, 2 * M_PI);
        own.centre[i] = centre + turned;
        if (fabs(turned) < least_turned) continue;
        if (atlas->count == MOST_FRAMES) {
            atlas->left_out += *own.share / 2;
            continue;
        }
        kiln_mode_frame far = kiln_atlas_frame(atlas, atlas->count++);
        memcpy(far.log_mass, own.log_mass, kiln_atlas_stride(atlas) * sizeof(double));
        far.centre[i] -= copysign(2 * M_PI, turned);
        *far.share = 0;
    }
}

static void add_frames(const charting *c, const kiln_candidate *mode) {
    kiln_atlas *atlas = c->atlas;
    const kiln_surface *surface = c->surface;
    if (atlas->count == MOST_FRAMES) {
        atlas->left_out += mode->share;
        return;
    }
    KILN_SCOPED_BY(kiln_scaling_free) kiln_scaling scaling = {0};
    if (kiln_scaling_copy(&scaling, &mode->scaling) != KILN_OK) return;
    for (int64_t i = 0; i < surface->smoothed_count; i++)
        scaling.units[surface->smoothed[i]] = exp(mode->point[surface->probe->size + i]);
    if (kiln_scaling_join(&scaling, c->coordinates, atlas->joint) != KILN_OK ||
        kiln_scaling_measure(&scaling, c->surface, mode->point, 4, KILN_USUAL_REACH) != KILN_OK)
        return;
    int first = atlas->count++;
    kiln_mode_frame frame = kiln_atlas_frame(atlas, first);
    *frame.log_mass = c->best->loss - mode->loss;
    *frame.share = mode->share;
    for (int64_t i = 0; i < atlas->size; i++) {
        frame.centre[i] = mode->point[c->coordinates[i]];
        frame.widths[i] = scaling.units[c->coordinates[i]];
    }
    memcpy(frame.factor, scaling.factor, atlas->joint * atlas->joint * sizeof *frame.factor);
    mirror(c, frame);
    for (int64_t i = 0; i < atlas->joint; i++)
        if (surface->wraps[c->coordinates[i]]) wrap_both_ways(c, first, i);
}

/* Where labels can be swapped, a jump to an unlike mode would leave them mixed up, so that no
 * component's draws made sense. */
static void add_modes(kiln_svi *fit, kiln_surface *surface, const kiln_findings *found) {
    kiln_atlas *atlas = &fit->atlas;
    KILN_SCOPED int64_t *coordinates = kiln_calloc(surface->probe->size, sizeof *coordinates);
    if (!coordinates) return;
    list_coordinates(atlas, &fit->job.first, surface->probe, coordinates);
    if (atlas->joint == 0 || atlas->joint > MOST_JOINT) return;
    atlas->numbers = kiln_doubles(MOST_FRAMES * kiln_atlas_stride(atlas));
    const charting c = {atlas, surface, coordinates, &found->best};
    for (int k = -1; k < found->modes.count && found->rivals.swapped < 0 && !kiln_failed(); k++)
        add_frames(&c, k < 0 ? &found->best : &found->modes.items[k]);
}

/* Processes may share the probe, so each makes frames of its own, though only the first's count. */
kiln_status kiln_atlas_make(kiln_svi *fit, kiln_surface *surface, const kiln_findings *found) {
    kiln_atlas *atlas = &fit->atlas;
    kiln_team *team = fit->job.team;
    fit->has_rivals = found->modes.count > 0;
    if (kiln_team_broadcast_processes(team, &fit->has_rivals, sizeof fit->has_rivals) != KILN_OK ||
        !fit->has_rivals)
        return kiln_status_now();
    add_modes(fit, surface, found);
    if (kiln_processes_agree(kiln_status_now(), 0, "modes") == KILN_OK &&
        kiln_team_broadcast_processes(team, &atlas->count, sizeof atlas->count) == KILN_OK &&
        kiln_team_broadcast_processes(team, &atlas->left_out, sizeof atlas->left_out) == KILN_OK &&
        atlas->count)
        kiln_team_broadcast_processes(team, atlas->numbers,
                                      atlas->count * kiln_atlas_stride(atlas) * sizeof(double));
    return kiln_status_now();
}
