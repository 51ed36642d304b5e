/* Carrying points and scalings between a surface and a fit's guide. */
#include "inference/svi/init/init.h"

#include "inference/svi/guides/multilevel/multilevel.h"
#include "inference/svi/init/make_atlas.h"
#include "inference/svi/init/no_mode.h"
#include "inference/svi/optimizers/optimizer.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A larger block starts without correlations. */
enum { MOST_MEASURED = 1024 };
/* Past this many rows and effects, a multilevel guide's own steps usually get there sooner. */
enum { MOST_SEARCHED_ELEMENTS = 5000 };

/* ---- Blocks ---- */

/* The probe's coordinate of each of the block's elements. The caller frees them. */
static int64_t *coordinates_of(const kiln_svi *fit, const kiln_probe *probe,
                               const kiln_block *block) {
    const kiln_autoguide *guide = fit->job.first.svi->automatic;
    int64_t *coordinates = kiln_calloc((size_t)block->size, sizeof *coordinates);
    if (!coordinates) return NULL;
    for (const kiln_guide_latent *own = guide->latents; own < guide->latents + guide->count;
         own++) {
        int64_t first = kiln_probe_latent_offset(probe, own->surveyed->name);
        for (int64_t i = 0; own->block == block && i < own->count; i++)
            coordinates[own->offset + i] = first + i;
    }
    return coordinates;
}

/* Each process may have searched by itself, on a processor that rounds in its own way. */
static kiln_status take_from_first_process(kiln_svi *fit, double *values, int64_t count) {
    if (kiln_failed() || kiln_job_processes(&fit->job) == 1) return kiln_status_now();
    return kiln_team_broadcast_processes(fit->job.team, values, count * (int64_t)sizeof *values);
}

static void write_parameter(kiln_svi *fit, const kiln_trained *trained, double *values) {
    int64_t count = kiln_shape_count(kiln_job_shape(&fit->job, trained->parameter.variable));
    if (take_from_first_process(fit, values, count) == KILN_OK)
        kiln_job_write_parameter(&fit->job, trained, values);
}

/* Sets a location or a declared parameter, and its unit if it has one. */
static void write_point(kiln_svi *fit, const kiln_trained *trained, const kiln_candidate *best,
                        const int64_t *coordinates, int64_t first) {
    int64_t count = kiln_shape_count(kiln_job_shape(&fit->job, trained->parameter.variable));
    KILN_SCOPED double *values = kiln_doubles(2 * count);
    if (!values) return;
    double *units = values + count;
    for (int64_t i = 0; i < count; i++) {
        values[i] = best->point[coordinates ? coordinates[i] : first + i];
        units[i] = best->scaling.units[coordinates ? coordinates[i] : first + i];
    }
    write_parameter(fit, trained, values);
    int unit = kiln_computation_find_input(&fit->job.first, KILN_UNIT, trained->parameter.name);
    if (unit >= 0 && take_from_first_process(fit, units, count) == KILN_OK)
        kiln_job_write_variable(&fit->job, unit, units);
}

/* From the scaling's block, which must be this one, or else from its units. */
static void write_spread(kiln_svi *fit, const kiln_block *block, const kiln_scaling *scaling,
                         const int64_t *coordinates, double shrinkage) {
    int64_t n = scaling->dense_count;
    KILN_SCOPED double *scales = kiln_doubles(block->size), *lower = kiln_doubles(n * n);
    for (int64_t i = 0; scales && lower && i < block->size; i++) {
        double scale = n ? scaling->factor[i * n + i] : scaling->units[coordinates[i]];
        scales[i] = kiln_scale_variable(shrinkage * scale);
        for (int64_t j = 0; n && j < i; j++) lower[i * n + j] = scaling->factor[i * n + j] / scale;
    }
    if (scales && lower) write_parameter(fit, block->scale, scales);
    if (scales && lower && n) write_parameter(fit, block->mixing, lower);
}

/* ---- The search ---- */

static void start_block(kiln_svi *fit, kiln_surface *surface, kiln_findings *found,
                        const kiln_block *block, double shrinkage) {
    kiln_candidate *best = &found->best;
    KILN_SCOPED int64_t *coordinates = coordinates_of(fit, surface->probe, block);
    if (!coordinates) return;
    write_point(fit, block->loc, best, coordinates, 0);
    bool dense = block->family->triangular && block->size <= MOST_MEASURED;
    if (!block->family->seeks_mode &&
        kiln_scaling_join(&best->scaling, coordinates, dense ? block->size : 0) == KILN_OK) {
        int passes = found->ample || block->size <= 32 ? 3 : 1;
        kiln_scaling_measure(&best->scaling, surface, best->point, passes, KILN_USUAL_REACH);
        if (dense) kiln_search_score(surface, best->point, &best->scaling, &shrinkage);
        write_spread(fit, block, &best->scaling, coordinates, shrinkage);
    }
}

static void start_from(kiln_svi *fit, kiln_surface *surface, kiln_findings *found) {
    const kiln_computation *plan = &fit->job.first;
    kiln_candidate *best = &found->best;
    double shrinkage = 1;
    if (kiln_scaling_join(&best->scaling, NULL, 0) == KILN_OK)
        kiln_search_score(surface, best->point, &best->scaling, &shrinkage);
    for (int i = 0; i < plan->svi->automatic->block_count && !kiln_failed(); i++)
        start_block(fit, surface, found, &plan->svi->automatic->blocks[i], shrinkage);
    for (int i = 0; i < plan->parameter_count && !kiln_failed(); i++) {
        const kiln_trained *trained = plan->parameters[i];
        if (trained->role == KILN_DECLARED && trained->parameter.trained)
            write_point(fit, trained, best, NULL,
                        kiln_probe_parameter_offset(surface->probe, trained->parameter.name));
    }
    kiln_start_messages(fit);
}

static void warn_of_rivals(kiln_svi *fit, const kiln_probe *probe, kiln_rivals rivals) {
    if (rivals.apart >= 0)
        kiln_warn(
            &fit->warnings,
            "the posterior has several modes: one with roughly %.*f%% of the fitted one's mass "
            "lies far off in '%s'. The guide misses it, %s",
            (rivals.mass < 0.01) + (rivals.mass < 0.001), 100 * rivals.mass,
            kiln_probe_owner(probe, rivals.apart),
            fit->atlas.count
                ? "but the chains of hmc, or of a refined fit, jump between the modes that were "
                  "found. There may be more, and a mean and an sd describe them poorly, so look at "
                  "the draws"
                : "and so may chains that start from the guide, so intervals may be too narrow");
    if (rivals.swapped >= 0)
        kiln_warn(&fit->warnings,
                  "values in '%s' can be swapped, which gives another mode. Among a mixture's "
                  "components that is harmless, and kiln_ordered settles which is which. Otherwise "
                  "the guide misses that mode, so compare fits from several --init",
                  kiln_probe_owner(probe, rivals.swapped));
}

/* Returns whether the fit should change to float64, so that its small steps are not rounded away.
 */
static bool check_resolution(kiln_svi *fit, const kiln_probe *probe, const kiln_candidate *best) {
    double least_places = fit->facts.may_widen ? KILN_LEAST_PLACES : 4;
    for (int64_t i = 0; fit->facts.precision == 32 && i < probe->size; i++) {
        if (best->scaling.units[i] > least_places * FLT_EPSILON * fabs(best->point[i])) continue;
        if (!fit->facts.may_widen)
            kiln_warn(&fit->warnings,
                      "the posterior of '%s' is too narrow for float32 to resolve; centre the "
                      "data, or use --precision 64",
                      kiln_probe_owner(probe, i));
        return fit->facts.may_widen;
    }
    return false;
}

/* A network's weights are better left to stochastic steps, which do not overfit so soon. */
static bool wants_search(const kiln_svi *fit) {
    const kiln_computation *plan = &fit->job.first;
    int64_t declared = 0;
    for (int i = 0; i < plan->parameter_count; i++)
        if (plan->parameters[i]->role == KILN_DECLARED)
            declared += kiln_shape_count(
                kiln_job_shape(&fit->job, plan->parameters[i]->parameter.variable));
    return plan->svi->automatic && plan->svi->automatic->count > 0 &&
           kiln_optimizer_kind_of(&fit->options) == KILN_WHITENED_ADAM &&
           !fit->options.plain_start && declared <= KILN_SMALL_PARAMETER;
}

/* The search prefers mass, so its best may be a start from which it never descended. */
static void require_mode(kiln_svi *fit, kiln_surface *surface, kiln_findings *found) {
    const kiln_autoguide *guide = fit->job.first.svi->automatic;
    bool seeks_mode = false;
    for (int i = 0; i < guide->block_count; i++) seeks_mode |= guide->blocks[i].family->seeks_mode;
    if (seeks_mode && kiln_search_finish(surface, &found->best) == KILN_OK &&
        kiln_require_mode(&fit->job, surface, &found->best) == KILN_OK && found->pole >= 0)
        kiln_warn(
            &fit->warnings,
            "the density has no highest mode, and the fit describes a local one: elsewhere it "
            "grows without bound while '%s' collapses, as in a centred hierarchy",
            kiln_probe_owner(surface->probe, found->pole));
}

/* With no finite start the parameters stay, and the first step says what is wrong. */
static void search(kiln_svi *fit, bool *too_narrow) {
    kiln_surface *surface = kiln_surface_create(&fit->job, fit->stopping.config.annealed);
    kiln_findings found = {.best.loss = INFINITY};
    if (surface) kiln_search(surface, &found);
    kiln_error_prepend("in the search for a start, which --plain-start skips: ");
    bool any = surface && isfinite(found.best.loss);
    if (any) require_mode(fit, surface, &found);
    *too_narrow = any && check_resolution(fit, surface->probe, &found.best);
    if (kiln_processes_agree(kiln_status_now(), any, "starts") == KILN_OK &&
        kiln_team_broadcast_processes(fit->job.team, too_narrow, sizeof *too_narrow) == KILN_OK &&
        any && !*too_narrow) {
        kiln_atlas_make(fit, surface, &found);
        warn_of_rivals(fit, surface->probe, found.rivals);
        if (!kiln_failed()) start_from(fit, surface, &found);
    }
    kiln_findings_free(&found);
    kiln_surface_destroy(surface);
}

/* By a step of length 0. A loss of many nats for each row means that the origin is in the wrong
 * units, from where Newton steps are slow and can go astray. */
static bool origin_will_do(kiln_svi *fit) {
    const double most_nats = 15;
    kiln_job *job = &fit->job;
    const kiln_multilevel *model = kiln_multilevel_of(&job->first);
    if (!model || model->whole_size <= MOST_SEARCHED_ELEMENTS) return false;
    int trust = kiln_computation_find_input(&job->first, KILN_TRUST, "");
    double loss = NAN, first_trust = 0;
    int64_t taken = 0;
    if (trust >= 0) kiln_job_read_variable(job, trust, &first_trust);
    if (kiln_failed() || kiln_job_set_scalar(job, 0) != KILN_OK ||
        kiln_job_run(job, 1, &loss, &taken) != KILN_OK || kiln_job_set_step(job, 0) != KILN_OK ||
        kiln_svi_set_scalars(fit) != KILN_OK)
        return false;
    if (trust >= 0) kiln_job_write_variable(job, trust, &first_trust);
    return taken == 1 && loss < most_nats * model->whole_size;
}

kiln_status kiln_start_search(kiln_svi *fit) {
    bool too_narrow = false;
    if (wants_search(fit) && !origin_will_do(fit) && !kiln_failed()) search(fit, &too_narrow);
    if (too_narrow && !kiln_failed() && kiln_svi_to_float64(fit) == KILN_OK)
        search(fit, &too_narrow);
    return kiln_status_now();
}

kiln_status kiln_recover_atlas(kiln_svi *fit) {
    if (!fit->has_rivals || fit->atlas.size) return KILN_OK;
    kiln_surface *surface = kiln_surface_create(&fit->job, fit->stopping.config.annealed);
    kiln_findings found = {0};
    if (surface) kiln_search(surface, &found);
    if (kiln_processes_agree(kiln_status_now(), isfinite(found.best.loss), "starts") == KILN_OK)
        kiln_atlas_make(fit, surface, &found);
    fit->has_rivals = true;
    kiln_findings_free(&found);
    kiln_surface_destroy(surface);
    return kiln_status_now();
}

/* ---- Laplace's approximation ---- */

/* Puts the block's locations in `point`, and the logarithms of its scales in `log_scales`. */
static void read_block(kiln_svi *fit, const kiln_block *block, double *point, double *log_scales) {
    KILN_SCOPED int64_t *coordinates = coordinates_of(fit, fit->surface->probe, block);
    KILN_SCOPED double *values = kiln_doubles(block->size);
    if (coordinates && values &&
        kiln_job_read_variable(&fit->job, block->loc->index, values) == KILN_OK) {
        for (int64_t i = 0; i < block->size; i++) point[coordinates[i]] = values[i];
        if (block->scale &&
            kiln_job_read_variable(&fit->job, block->scale->index, values) == KILN_OK)
            for (int64_t i = 0; i < block->size; i++)
                log_scales[coordinates[i]] = log(kiln_scale_of(values[i]));
    }
}

static kiln_status read_point(kiln_svi *fit, double *point) {
    const kiln_computation *plan = &fit->job.first;
    const kiln_surface *surface = fit->surface;
    KILN_SCOPED double *log_scales = kiln_doubles(surface->probe->size);
    for (int i = 0; log_scales && i < plan->svi->automatic->block_count; i++)
        read_block(fit, &plan->svi->automatic->blocks[i], point, log_scales);
    for (int64_t i = 0; log_scales && i < surface->smoothed_count; i++)
        point[surface->probe->size + i] = log_scales[surface->smoothed[i]];
    for (int i = 0; i < plan->parameter_count && !kiln_failed(); i++) {
        const kiln_parameter *parameter = &plan->parameters[i]->parameter;
        if (plan->parameters[i]->role == KILN_DECLARED && parameter->trained)
            kiln_job_read_variable(
                &fit->job, i, point + kiln_probe_parameter_offset(surface->probe, parameter->name));
    }
    return kiln_status_now();
}

/* It starts afresh each time, so that the result does not depend on earlier calls. */
static void measure_laplace(kiln_svi *fit, const kiln_block *block, kiln_candidate *at) {
    kiln_surface *surface = fit->surface;
    KILN_SCOPED int64_t *coordinates = coordinates_of(fit, surface->probe, block);
    gsl_rng_set(surface->random, 1);
    if (coordinates && read_point(fit, at->point) == KILN_OK &&
        kiln_scaling_equilibrate(&at->scaling, surface, at->point) == KILN_OK &&
        kiln_scaling_join(&at->scaling, coordinates, block->size) == KILN_OK) {
        kiln_scaling_measure(&at->scaling, surface, at->point, 2, KILN_USUAL_REACH);
        /* The reach at which the errors of truncation and of rounding are about equal. */
        double reach = fmin(30 * cbrt(surface->probe->rounding), KILN_USUAL_REACH);
        kiln_scaling_measure(&at->scaling, surface, at->point, 1, reach);
        fit->off_mode = !at->scaling.definite;
        write_spread(fit, block, &at->scaling, coordinates, 1);
    }
}

kiln_status kiln_laplace_refresh(kiln_svi *fit) {
    const kiln_autoguide *guide = fit->job.first.svi->automatic;
    const kiln_block *block = NULL;
    for (int i = 0; guide && i < guide->block_count; i++)
        if (guide->blocks[i].family == &kiln_guide_laplace) block = &guide->blocks[i];
    if (!block) return KILN_OK;
    int64_t annealed = fit->stopping.config.annealed;
    if (!fit->surface) fit->surface = kiln_surface_create(&fit->job, annealed);
    if (!fit->surface)
        return kiln_fail("a laplace guide needs the curvature over all latents at once, but the "
                         "model has too many, or has them in a large subsampled plate; choose "
                         "full-rank");
    fit->surface->probe->layout.step = fit->steps < annealed ? fit->steps : annealed;
    kiln_candidate at = {.point = kiln_doubles(fit->surface->size)};
    if (kiln_scaling_init(&at.scaling, fit->surface->size) == KILN_OK)
        measure_laplace(fit, block, &at);
    kiln_candidate_free(&at);
    return kiln_status_now();
}

void kiln_laplace_finish(kiln_svi *fit) {
    kiln_surface_destroy(fit->surface);
    fit->surface = NULL;
}
