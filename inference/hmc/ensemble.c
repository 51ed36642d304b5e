/* Starting the chains, taking their transitions, moving them and reading their sites. */
#include "inference/hmc/ensemble.h"

#include "inference/hmc/budget.h"
#include "inference/hmc/warp.h"
#include "inference/runtime/particles.h"
#include "inference/svi/guides/block.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double divergent_error = 1000; /* as in NUTS */
static const double least_narrow_accept = 0.9;

static int input_of(const kiln_ensemble *e, const char *kind, const char *name) {
    return kiln_computation_find_input(&e->job.first, kind, name);
}

/* ---- Transitions ---- */

kiln_status kiln_ensemble_advance(kiln_ensemble *e, int64_t leapfrogs, kiln_control control) {
    kiln_job *job = &e->job;
    control.first = (double)e->leapfrogs;
    e->leapfrogs += leapfrogs;
    control.last = (double)(e->leapfrogs - 1);
    int64_t taken = 0;
    if (kiln_job_write_variable(job, input_of(e, KILN_HMC_CONTROL, ""), (double *)&control) !=
            KILN_OK ||
        kiln_job_write_variable(job, input_of(e, KILN_HMC_STEP_SIZES, ""), e->step_sizes) !=
            KILN_OK ||
        kiln_job_run(job, leapfrogs, NULL, &taken) != KILN_OK)
        return KILN_FAILED;
    if (taken < leapfrogs)
        return kiln_fail("the log density has overflowed; check that the posterior is proper");
    return kiln_job_read_variable(job, input_of(e, KILN_HMC_MOVES, ""), (double *)e->moves);
}

double kiln_accept_probability(const kiln_move *move) {
    return isfinite(move->energy_error) ? exp(-fmax(move->energy_error, 0)) : 0;
}

bool kiln_is_divergent(const kiln_move *move) {
    return !isfinite(move->energy_error) || move->energy_error > divergent_error;
}

static kiln_status leap_alike(kiln_ensemble *e, int leapfrogs, double size, kiln_control control) {
    for (int c = 0; c < e->chains; c++) e->step_sizes[c] = size;
    return kiln_ensemble_advance(e, leapfrogs, control);
}

kiln_status kiln_ensemble_stand(kiln_ensemble *e, bool forced) {
    return leap_alike(e, 1, 0, (kiln_control){.forced = forced});
}

static kiln_status settle(kiln_ensemble *e) { return kiln_ensemble_stand(e, true); }

/* ---- Moving chains ---- */

int kiln_ensemble_input(const kiln_ensemble *e, const char *kind, int part) {
    char name[16];
    snprintf(name, sizeof name, "%d", part);
    return input_of(e, kind, name);
}

/* The variable of that part of the positions, or -1 past the last. */
static int position_of(const kiln_ensemble *e, int part, int64_t *each) {
    int index = kiln_ensemble_input(e, KILN_HMC_POSITION, part);
    if (index < 0) return index;
    kiln_tensor variable = kiln_computation_variable(&e->job.first, index).variable;
    *each = kiln_shape_count(kiln_job_shape(&e->job, variable)) / e->chains;
    return index;
}

double *kiln_ensemble_read(kiln_ensemble *e, int index, int64_t count) {
    double *values = kiln_failed() ? NULL : kiln_doubles(count);
    if (values && kiln_job_read_variable(&e->job, index, values) == KILN_OK) return values;
    free(values);
    return NULL;
}

static void regroup_variable(kiln_ensemble *e, const bool *strayed, int index, int64_t each) {
    KILN_SCOPED double *values = kiln_ensemble_read(e, index, e->chains * each);
    if (!values) return;
    for (int c = 0; c < e->chains; c++) {
        int source = c;
        while (strayed[source]) source = (source + 1) % e->chains;
        memmove(values + c * each, values + source * each, each * sizeof *values);
    }
    kiln_job_write_variable(&e->job, index, values);
}

kiln_status kiln_ensemble_regroup(kiln_ensemble *e, const bool *strayed) {
    int64_t each = 0;
    for (int part = 0, index; (index = position_of(e, part, &each)) >= 0; part++)
        regroup_variable(e, strayed, index, each);
    if (e->spec.frames) regroup_variable(e, strayed, input_of(e, KILN_HMC_FRAMES, ""), 1);
    return kiln_failed() ? KILN_FAILED : settle(e);
}

kiln_status kiln_ensemble_reset_part(kiln_ensemble *e, int part, const double *positions) {
    static const struct {
        const char *kind;
        double value;
    } metric[] = {{KILN_HMC_SCALE, 1},
                  {KILN_HMC_CENTRE, 0},
                  {KILN_HMC_SPREAD, 1},
                  {KILN_HMC_PULL, 0},
                  {KILN_HMC_STIFFNESS, 1}};
    int64_t each = 0;
    kiln_job_write_variable(&e->job, position_of(e, part, &each), positions);
    KILN_SCOPED double *values = kiln_doubles(each);
    for (size_t k = 0; values && k < sizeof metric / sizeof *metric && !kiln_failed(); k++) {
        for (int64_t i = 0; i < each; i++) values[i] = metric[k].value;
        kiln_job_write_variable(&e->job, kiln_ensemble_input(e, metric[k].kind, part), values);
    }
    return kiln_failed() ? KILN_FAILED : settle(e);
}

/* ---- Starting ---- */

/* Keeps the last chain of each superchain that has a density. Returns whether any has one. */
static bool place_chains(kiln_ensemble *e) {
    KILN_SCOPED bool *strayed = kiln_calloc(e->chains, sizeof *strayed);
    if (!strayed || settle(e) != KILN_OK) return false;
    int superchains = e->spec.settings.superchains,
        size = superchains ? e->chains / superchains : 1;
    int kept = -1;
    for (int c = e->chains; c-- > 0;) {
        strayed[c] = e->moves[c].accepted == 0 || c / size == kept;
        if (!strayed[c]) kept = c / size;
    }
    return kept >= 0 && kiln_ensemble_regroup(e, strayed) == KILN_OK;
}

/* The trajectory must be long enough to cross the gaps between float32 numbers, if those matter. */
static kiln_status measure_rounding(kiln_ensemble *e) {
    if (leap_alike(e, 20, 0.025, (kiln_control){0}) != KILN_OK) return KILN_FAILED;
    e->best_accept = 0;
    for (int c = 0; c < e->chains; c++)
        e->best_accept += fmax(kiln_accept_probability(&e->moves[c]), 0.1) / e->chains;
    return kiln_team_broadcast_processes(e->job.team, &e->best_accept, sizeof e->best_accept);
}

/* A guide that was fitted to one mode says nothing of the others, so chains that jump have a plain
 * one. */
static void set_job(kiln_ensemble *e, kiln_svi *fit) {
    e->spec.frames = fit->atlas.count;
    e->job = kiln_svi_child_job(fit, kiln_leapfrog_build);
    e->job.request = &e->spec;
    e->job.options.tf32 = false;
    e->job.options.seed = kiln_seed_for(e->spec.settings.seed, "hmc");
    if (!e->spec.frames) return;
    e->settings = fit->options;
    e->settings.auto_guide = kiln_guide_full_rank.name;
    e->job.settings = &e->settings;
    e->job.inherits = KILN_INHERIT_NOTHING;
}

double kiln_leapfrog_operations(kiln_svi *fit, kiln_leapfrog_spec spec) {
    kiln_ensemble e = {.spec = spec};
    set_job(&e, fit);
    double operations = kiln_job_plan(&e.job) == KILN_OK ? kiln_step_operations(&e.job) : 0;
    kiln_job_finish(&e.job);
    return operations;
}

static kiln_status start_in(kiln_ensemble *e, kiln_svi *fit, int precision) {
    set_job(e, fit);
    e->job.options.precision = precision;
    e->leapfrogs = 0;
    e->best_accept = kiln_job_start(&e->job) == KILN_OK &&
                     (!e->spec.frames || kiln_jumps_start(e, fit) == KILN_OK) && place_chains(e);
    return e->best_accept > 0 && precision == 32 ? measure_rounding(e) : kiln_status_now();
}

kiln_status kiln_ensemble_start(kiln_ensemble *e, kiln_svi *fit, kiln_leapfrog_spec spec,
                                int precision) {
    int chains = spec.settings.count;
    *e = (kiln_ensemble){.spec = spec,
                         .chains = chains,
                         .step_sizes = kiln_doubles(chains),
                         .moves = calloc((size_t)chains, sizeof *e->moves)};
    if (!e->step_sizes || !e->moves) return kiln_fail_memory();
    if (start_in(e, fit, precision ? precision : 32) != KILN_OK) return KILN_FAILED;
    if (!precision && e->best_accept < least_narrow_accept) {
        kiln_job_finish(&e->job);
        if (start_in(e, fit, 64) != KILN_OK) return KILN_FAILED;
    }
    if (e->best_accept == 0)
        return kiln_fail(
            "the log density or its gradient is not finite at any of %d draws from the "
            "guide, so no chain can start; give starting values, or try nuts",
            chains);
    int64_t each = 0;
    for (int part = 0; position_of(e, part, &each) >= 0; part++) e->dimension += each;
    return e->spec.frames ? kiln_jumps_scatter(e) : KILN_OK;
}

void kiln_ensemble_finish(kiln_ensemble *e) {
    kiln_job_finish(&e->job);
    kiln_jumps_free(&e->jumps);
    free(e->step_sizes);
    free(e->moves);
}

/* ---- Reading ---- */

/* By chain and element; NULL on failure. */
static double *read_site(kiln_ensemble *e, const char *kind, const kiln_drawn_site *site) {
    return kiln_ensemble_read(e, input_of(e, kind, site->name), e->chains * site->element_count);
}

kiln_status kiln_ensemble_record(kiln_ensemble *e, kiln_recording *recording, int64_t draw) {
    const kiln_draws *draws = recording->draws;
    for (const kiln_drawn *each = draws->sites; each < draws->sites + draws->site_count; each++) {
        int64_t count = each->site.element_count;
        if (count == 0 || !kiln_chains_row(draws, each, 0, draw)) continue;
        KILN_SCOPED double *values = read_site(e, KILN_HMC_SITE, &each->site);
        if (!values) return KILN_FAILED;
        for (int c = 0; c < e->chains; c++)
            memcpy(kiln_chains_row(draws, each, c, draw), values + c * count,
                   count * sizeof *values);
    }
    for (int c = 0; c < e->chains; c++) recording->lengths[c] = draw + 1;
    return KILN_OK;
}

kiln_status kiln_ensemble_record_moments(kiln_ensemble *e, kiln_recording *recording,
                                         int64_t draw) {
    for (int i = 0; i < recording->site_count && !kiln_failed(); i++) {
        const kiln_drawn_site *site = &recording->draws->sites[i].site;
        if (!recording->sites[i].halves) continue;
        KILN_SCOPED double *means = read_site(e, KILN_HMC_MEAN, site);
        KILN_SCOPED double *squares = means ? read_site(e, KILN_HMC_SQUARES, site) : NULL;
        if (squares) kiln_halves_set(recording->sites[i].halves, draw, means, squares);
    }
    return kiln_status_now();
}
