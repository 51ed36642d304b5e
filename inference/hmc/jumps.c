/* The host's side of the frames: their tables, and the moves between them. */
#include "inference/hmc/jumps.h"

#include "inference/hmc/ensemble.h"
#include "inference/hmc/warp.h"
#include "inference/model/space.h"
#include "inference/runtime/particles.h"
#include "inference/svi/guides/block.h"
#include "inference/svi/init/modes.h"

#include <gsl/gsl_blas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_JUMPS = 8 }; /* in a transition */

/* ---- Parts ---- */

/* One of the guide's blocks that has elements, and its place in the atlas. */
typedef struct part {
    const kiln_block *block;
    int number;
    int64_t first, size;
} part;

/* Begin with {0}. The joint block's coordinates come first, wherever it is among the blocks. */
static bool next_part(const kiln_ensemble *e, part *p) {
    const kiln_autoguide *guide = e->job.first.svi->automatic;
    const kiln_block *block = p->block ? p->block + 1 : guide->blocks;
    while (block < guide->blocks + guide->block_count && block->size == 0) block++;
    if (block == guide->blocks + guide->block_count || kiln_failed()) return false;
    int64_t first = block->site ? e->jumps.atlas.joint : 0;
    for (const kiln_block *each = guide->blocks; block->site && each < block; each++)
        first += each->site ? each->size : 0;
    *p = (part){block, p->block ? p->number + 1 : 0, first, block->size};
    return true;
}

static int input_of(const kiln_ensemble *e, const char *name) {
    return kiln_computation_find_input(&e->job.first, name, "");
}

/* ---- Frames ---- */

/* In place: x becomes y, or the reverse. */
static void warp(const kiln_atlas *atlas, int mode, const part *p, double *x, bool back) {
    kiln_mode_frame frame = kiln_atlas_frame(atlas, mode);
    const double *centre = frame.centre + p->first, *widths = frame.widths + p->first;
    gsl_matrix_view factor = gsl_matrix_view_array(frame.factor, atlas->joint, atlas->joint);
    gsl_vector_view vector = gsl_vector_view_array(x, p->size);
    bool joint = p->first < atlas->joint;
    for (int64_t i = 0; back && i < p->size; i++) x[i] -= centre[i];
    if (joint)
        (back ? gsl_blas_dtrsv : gsl_blas_dtrmv)(CblasLower, CblasNoTrans, CblasNonUnit,
                                                 &factor.matrix, &vector.vector);
    for (int64_t i = 0; !joint && i < p->size; i++) x[i] *= back ? 1 / widths[i] : widths[i];
    for (int64_t i = 0; !back && i < p->size; i++) x[i] += centre[i];
}

/* Writes `count` numbers of each frame, which begin at `first` in frame 0. */
static void write_table(kiln_ensemble *e, int input, const double *first, int64_t count) {
    const kiln_atlas *atlas = &e->jumps.atlas;
    KILN_SCOPED double *table = kiln_failed() ? NULL : kiln_doubles(atlas->count * count);
    for (int k = 0; table && k < atlas->count; k++)
        memcpy(table + k * count, first + k * kiln_atlas_stride(atlas), count * sizeof *table);
    if (table) kiln_job_write_variable(&e->job, input, table);
}

static kiln_status write_frames(kiln_ensemble *e) {
    const kiln_atlas *atlas = &e->jumps.atlas;
    int64_t n = atlas->joint;
    double *heights = e->jumps.heights;
    KILN_SCOPED double *volumes = kiln_doubles(atlas->count * (1 + n * n));
    if (!volumes) return KILN_FAILED;
    double *inverses = volumes + atlas->count;
    for (int k = 0; k < atlas->count; k++) {
        kiln_mode_frame frame = kiln_atlas_frame(atlas, k);
        volumes[k] = heights[k] = *frame.log_mass;
        for (int64_t i = 0; i < n; i++) heights[k] -= log(fabs(frame.factor[i * n + i]));
        for (int64_t i = n; i < atlas->size; i++) volumes[k] += log(fabs(frame.widths[i]));
        gsl_matrix_view factor = gsl_matrix_view_array(frame.factor, n, n);
        gsl_matrix_view inverse = gsl_matrix_view_array(inverses + k * n * n, n, n);
        gsl_matrix_set_identity(&inverse.matrix);
        gsl_blas_dtrsm(CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, 1, &factor.matrix,
                       &inverse.matrix);
    }
    kiln_mode_frame first = kiln_atlas_frame(atlas, 0);
    for (part p = {0}; next_part(e, &p);) {
        write_table(e, kiln_ensemble_input(e, KILN_HMC_SHIFTS, p.number), first.centre + p.first,
                    p.size);
        write_table(e, kiln_ensemble_input(e, KILN_HMC_SLOPES, p.number),
                    p.block->site ? first.widths + p.first : first.factor,
                    p.block->site ? p.size : n * n);
    }
    if (!kiln_failed() &&
        kiln_job_write_variable(&e->job, input_of(e, KILN_HMC_INVERSES), inverses) == KILN_OK &&
        kiln_job_write_variable(&e->job, input_of(e, KILN_HMC_HEIGHTS), heights) == KILN_OK)
        kiln_job_write_variable(&e->job, input_of(e, KILN_HMC_VOLUMES), volumes);
    return kiln_status_now();
}

kiln_status kiln_jumps_reframe(kiln_ensemble *e, const double *mean, const double *root) {
    const kiln_atlas *atlas = &e->jumps.atlas;
    int64_t n = atlas->joint;
    gsl_matrix_const_view upper = gsl_matrix_const_view_array(root, n, n);
    for (int k = 0; k < atlas->count; k++) {
        kiln_mode_frame frame = kiln_atlas_frame(atlas, k);
        for (int64_t i = 0; i < n * n; i++) frame.centre[i / n] += frame.factor[i] * mean[i % n];
        gsl_matrix_view factor = gsl_matrix_view_array(frame.factor, n, n);
        gsl_blas_dtrmm(CblasRight, CblasUpper, CblasTrans, CblasNonUnit, 1, &upper.matrix,
                       &factor.matrix);
    }
    return write_frames(e);
}

/* ---- Starting ---- */

/* The guide only sets the units: it is independent normals at the best mode. */
static void write_parameters(kiln_ensemble *e, kiln_svi *fit) {
    const kiln_computation *plan = &e->job.first;
    kiln_mode_frame best = kiln_atlas_frame(&fit->atlas, 0);
    KILN_SCOPED double *scales = kiln_doubles(fit->atlas.size);
    if (!scales) return;
    for (int64_t i = 0; i < fit->atlas.size; i++) scales[i] = kiln_scale_variable(best.widths[i]);
    for (part p = {0}; next_part(e, &p);)
        if (kiln_job_write_variable(&e->job, p.block->loc->index, best.centre + p.first) == KILN_OK)
            kiln_job_write_variable(&e->job, p.block->scale->index, scales + p.first);
    kiln_values *fitted = kiln_failed() ? NULL : kiln_job_variables(&fit->job);
    for (int i = 0; i < plan->parameter_count && !kiln_failed(); i++) {
        const kiln_value *value = kiln_values_find(fitted, plan->parameters[i]->parameter.name);
        if (value && plan->parameters[i]->role == KILN_DECLARED)
            kiln_job_write_variable(&e->job, i, value->elements);
    }
    kiln_values_destroy(fitted);
}

kiln_status kiln_jumps_start(kiln_ensemble *e, kiln_svi *fit) {
    kiln_jumps *jumps = &e->jumps;
    const kiln_atlas *atlas = &fit->atlas;
    int64_t n = atlas->joint, numbers = atlas->count * kiln_atlas_stride(atlas);
    kiln_jumps_free(jumps);
    *jumps = (kiln_jumps){*atlas, kiln_doubles(atlas->count),
                          .visits = kiln_calloc(atlas->count, sizeof *jumps->visits)};
    jumps->atlas.numbers = kiln_doubles(numbers);
    if (kiln_failed()) return KILN_FAILED;
    memcpy(jumps->atlas.numbers, atlas->numbers, numbers * sizeof(double));
    kiln_mode_frame best = kiln_atlas_frame(atlas, 0);
    for (int k = 0; k < atlas->count; k++) {
        kiln_mode_frame own = kiln_atlas_frame(&jumps->atlas, k);
        for (int64_t i = 0; i < atlas->size; i++) {
            own.centre[i] = (own.centre[i] - best.centre[i]) / best.widths[i];
            own.widths[i] /= best.widths[i];
        }
        for (int64_t i = 0; i < n * n; i++) own.factor[i] /= best.widths[i / n];
    }
    write_parameters(e, fit);
    return write_frames(e);
}

void kiln_jumps_free(kiln_jumps *jumps) {
    free(jumps->atlas.numbers);
    free(jumps->heights);
    free(jumps->visits);
    free(jumps->drawn);
}

/* ---- Moves ---- */

/* Changes `frames` to those proposals that the step accepts. */
static kiln_status propose(kiln_ensemble *e, double *frames, const double *proposals, bool forced) {
    if (kiln_job_write_variable(&e->job, input_of(e, KILN_HMC_FRAMES), proposals) != KILN_OK ||
        kiln_ensemble_stand(e, forced) != KILN_OK)
        return KILN_FAILED;
    for (int c = 0; c < e->chains; c++)
        if (e->moves[c].accepted != 0) frames[c] = proposals[c];
    return KILN_OK;
}

kiln_status kiln_jumps_scatter(kiln_ensemble *e) {
    KILN_SCOPED double *frames = kiln_doubles(2 * (int64_t)e->chains);
    if (!frames) return KILN_FAILED;
    for (int c = 0; c < e->chains; c++) frames[e->chains + c] = c % e->jumps.atlas.count;
    if (propose(e, frames, frames + e->chains, true) != KILN_OK) return KILN_FAILED;
    return kiln_job_write_variable(&e->job, input_of(e, KILN_HMC_FRAMES), frames);
}

/* By Gumbel's trick. `scratch` has room for two joint positions. */
static int draw_frame(const kiln_jumps *jumps, int from, const double *x, kiln_rng *rng,
                      double *scratch) {
    const part joint = {.size = jumps->atlas.joint};
    double *y = memcpy(scratch, x, joint.size * sizeof *x), highest = -INFINITY;
    warp(&jumps->atlas, from, &joint, y, false);
    int drawn = from;
    for (int k = 0; k < jumps->atlas.count; k++) {
        double *own = memcpy(scratch + joint.size, y, joint.size * sizeof *y);
        warp(&jumps->atlas, k, &joint, own, true);
        double score = jumps->heights[k] - log(-log(kiln_rng_uniform(rng)));
        for (int64_t i = 0; i < joint.size; i++) score -= own[i] * own[i] / 2;
        if (score > highest) highest = score, drawn = k;
    }
    return drawn;
}

/* NULL on failure. */
static double *read_positions(kiln_ensemble *e, const part *p) {
    return kiln_ensemble_read(e, kiln_ensemble_input(e, KILN_HMC_POSITION, p->number),
                              e->chains * p->size);
}

static kiln_status hand_over(kiln_ensemble *e, double *frames, double *next, kiln_rng *rng) {
    const kiln_atlas *atlas = &e->jumps.atlas;
    part joint = {0};
    while (next_part(e, &joint) && joint.block->site) continue;
    KILN_SCOPED double *joined = read_positions(e, &joint);
    KILN_SCOPED double *scratch = kiln_doubles(2 * joint.size);
    if (!joined || !scratch) return KILN_FAILED;
    for (int c = 0; c < e->chains; c++)
        next[c] = draw_frame(&e->jumps, (int)frames[c], joined + c * joint.size, rng, scratch);
    /* Process 0 decides, since another's maths library might round the other way. */
    if (kiln_team_broadcast_processes(e->job.team, next, e->chains * sizeof *next) != KILN_OK)
        return KILN_FAILED;
    bool changes = false;
    for (int c = 0; c < e->chains; c++) changes |= next[c] != frames[c];
    if (!changes) return KILN_OK;
    for (part p = {0}; next_part(e, &p);) {
        KILN_SCOPED double *positions = read_positions(e, &p);
        if (!positions) break;
        for (int c = 0; c < e->chains; c++) {
            if (next[c] == frames[c]) continue;
            warp(atlas, (int)frames[c], &p, positions + c * p.size, false);
            warp(atlas, (int)next[c], &p, positions + c * p.size, true);
        }
        kiln_job_write_variable(&e->job, kiln_ensemble_input(e, KILN_HMC_POSITION, p.number),
                                positions);
    }
    return kiln_failed() ? KILN_FAILED : propose(e, frames, next, true);
}

int kiln_jumps_cost(const kiln_jumps *jumps) {
    return jumps->atlas.count < MOST_JUMPS ? jumps->atlas.count : MOST_JUMPS;
}

/* A chain may propose its own frame. Otherwise it would go between two mirror images in step with
 * the thinning. */
kiln_status kiln_jumps_take(kiln_ensemble *e) {
    int count = e->jumps.atlas.count;
    if (count == 0) return KILN_OK;
    kiln_rng rng = {.key = kiln_seed_for(e->spec.settings.seed, "hmc jumps"),
                    .vectors = e->leapfrogs};
    KILN_SCOPED double *frames = kiln_ensemble_read(e, input_of(e, KILN_HMC_FRAMES), e->chains);
    KILN_SCOPED double *proposals = kiln_doubles(e->chains);
    if (!frames || !proposals || hand_over(e, frames, proposals, &rng) != KILN_OK)
        return KILN_FAILED;
    for (int jump = 1; jump < kiln_jumps_cost(&e->jumps); jump++) {
        for (int c = 0; c < e->chains; c++)
            proposals[c] = fmin(floor(count * kiln_rng_uniform(&rng)), count - 1);
        if (propose(e, frames, proposals, false) != KILN_OK) return KILN_FAILED;
    }
    return kiln_job_write_variable(&e->job, input_of(e, KILN_HMC_FRAMES), frames);
}

/* ---- Visits ---- */

kiln_status kiln_count_visits(kiln_ensemble *e, bool first) {
    kiln_jumps *jumps = &e->jumps;
    if (jumps->atlas.count == 0) return KILN_OK;
    double *frames = kiln_ensemble_read(e, input_of(e, KILN_HMC_FRAMES), e->chains);
    if (!frames) return KILN_FAILED;
    if (first) memset(jumps->visits, 0, jumps->atlas.count * sizeof *jumps->visits);
    for (int c = 0; !first && c < e->chains; c++)
        jumps->visits[(int)frames[c]] += frames[c] != jumps->drawn[c];
    free(jumps->drawn);
    jumps->drawn = frames;
    return KILN_OK;
}

/* A mode that gives a share s of a variance, and has n visits, leaves the sd unsure by about
 * s / sqrt(4 n). */
bool kiln_lacks_visits(const kiln_jumps *jumps) {
    const double most_error = 0.08; /* as for trips into a tail */
    for (int k = 0; k < jumps->atlas.count; k++) {
        double share = *kiln_atlas_frame(&jumps->atlas, k).share;
        if (share > KILN_NOTICED_VARIANCE &&
            share > most_error * sqrt(4 * (double)jumps->visits[k]))
            return true;
    }
    return false;
}

double kiln_lightest_mode(const kiln_jumps *jumps) {
    double total = 0, least = 1;
    for (int k = 0; k < jumps->atlas.count; k++) {
        double mass = exp(*kiln_atlas_frame(&jumps->atlas, k).log_mass);
        total += mass;
        least = fmin(least, mass);
    }
    return least / fmax(total, 1);
}
