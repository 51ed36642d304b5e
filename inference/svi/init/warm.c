/* Starting a new fit from the parameters of an earlier one, whose data, guide and model may all
 * differ. What the two share by name is copied. */
#include "inference/svi/init/init.h"

#include "inference/model/implied_bounds.h"
#include "inference/model/latents.h"
#include "inference/svi/checkpoint/checkpoint.h"
#include "inference/svi/guides/block.h"
#include "inference/svi/init/matching.h"
#include "inference/svi/optimizers/optimizer.h"
#include "io/data/data.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct tally {
    kiln_text missed; /* names */
    int copied;
} tally;

static void copy_unit(kiln_warming w, const char *name) {
    kiln_job *job = &w.fit->job;
    int unit = kiln_computation_find_input(&job->first, KILN_UNIT, name);
    const kiln_stored *from = kiln_sealed_find(w.saved, "optimizer/" KILN_UNIT, name);
    if (unit < 0 ||
        !kiln_stored_has_reals(
            from, kiln_job_shape(job, kiln_computation_variable(&job->first, unit).variable)))
        return;
    KILN_SCOPED double *units = kiln_stored_reals(from);
    if (units) kiln_job_write_variable(job, unit, units);
}

static bool copy_parameter(kiln_warming w, const kiln_trained *trained) {
    const kiln_parameter *parameter = &trained->parameter;
    KILN_SCOPED_MATCHING m =
        kiln_match(w, kiln_job_shape(&w.fit->job, parameter->variable), parameter->axes);
    bool fits = kiln_copy_matched(w, trained, &m, NAN);
    if (fits && !kiln_failed()) copy_unit(w, parameter->name);
    return fits;
}

static void record(tally *all, const char *name, bool copied) {
    all->copied += copied;
    if (!copied) kiln_text_add(&all->missed, "%s'%s'", all->missed.length ? ", " : "", name);
}

/* ---- Latents ---- */

/* How the earlier guide held a latent. */
typedef struct holding {
    const kiln_guide_family *family; /* NULL unless that was a joint one */
    int64_t offset;
    const kiln_stored *loc, *scale;
} holding;

static holding holding_of(kiln_warming w, const char *site) {
    const char *offset = kiln_sealed_text(w.saved, "joint/", site);
    const char *family = kiln_sealed_text(w.saved, "family/", site);
    holding found = {0};
    KILN_SCOPED_TEXT prefix = {0};
    if (offset) {
        found.family = family ? kiln_guide_family_named(family) : &kiln_guide_full_rank;
        found.offset = strtoll(offset, NULL, 10);
    }
    if (found.family && found.family->prefix)
        kiln_text_add(&prefix, "param/%s", found.family->prefix);
    else
        kiln_text_add(&prefix, "param/auto.%s.", site);
    found.loc = kiln_sealed_find(w.saved, kiln_text_string(&prefix), "loc");
    found.scale = kiln_sealed_find(w.saved, kiln_text_string(&prefix), "scale");
    return found;
}

/* A joint block keeps no shapes, but the site's description has its own. */
static bool holds(kiln_warming w, const kiln_site *site, const holding *then,
                  const kiln_matching *m, const kiln_stored *array) {
    if (!then->family) return kiln_stored_has_reals(array, m->earlier);
    kiln_shape shape = kiln_site_shape(site);
    for (int axis = 0; axis < shape.rank; axis++)
        if (site->axes[axis]) shape.sizes[axis] = m->earlier.sizes[axis];
    const char *described = kiln_sealed_text(w.saved, "site/", site->name);
    const char *spelled = described ? strstr(described, " shape (") : NULL;
    kiln_shape_text wanted = kiln_shape_format(shape);
    return spelled &&
           strncmp(spelled + strlen(" shape "), wanted.chars, strlen(wanted.chars)) == 0 && array &&
           kiln_stored_has_reals(array, array->shape) && then->offset >= 0 &&
           then->offset <= kiln_shape_count(array->shape) - kiln_shape_count(m->earlier);
}

/* A checkpoint without the key `implied_bounds` has latents unconstrained by their own supports. If
 * this guide narrows the latent's, the location moves to the same value, and the scale by the slope
 * there. One that is now out of bounds becomes NaN. Returns whether it did so. */
static bool narrow(kiln_warming w, const kiln_guide_latent *own, double *loc, double *scale) {
    const kiln_computation *plan = &w.fit->job.first;
    const kiln_autoguide *guide = plan->svi->automatic;
    const kiln_site *site = own->surveyed;
    bool bounded = false;
    for (int i = 0; guide->bounds && i < guide->survey->count; i++)
        bounded |= guide->survey->sites[i] == site && guide->bounds[i].type;
    if (!bounded || kiln_metadata_get(w.saved->file.metadata, "implied_bounds")) return false;
    KILN_IN_GRAPH(plan->graph);
    kiln_constraint support = kiln_implied_support(site, guide->survey, guide->bounds);
    kiln_tensor before = kiln_constant(loc, own->shape);
    kiln_tensor after = kiln_unconstrain(support, kiln_constrain(site->support, before));
    kiln_tensor log_slope = kiln_sub(kiln_constrain_log_det(site->support, before),
                                     kiln_constrain_log_det(support, after));
    kiln_tensor wanted[] = {after, kiln_expand(kiln_exp(log_slope), own->shape)};
    KILN_SCOPED double *slopes = kiln_doubles(own->count);
    if (slopes) kiln_evaluate(2, wanted, (double *[]){loc, slopes}, (kiln_point){0});
    /* Beside the bound the slope is unlimited, and the posterior's own scale is about 1. */
    for (int64_t i = 0; scale && slopes && i < own->count; i++)
        scale[i] = isfinite(loc[i])
                       ? kiln_scale_variable(fmin(kiln_scale_of(scale[i]) * slopes[i], 1))
                       : NAN;
    return true;
}

/* `places` gets where each element lay in an earlier block of the same family. */
static bool copy_latent(kiln_warming w, const kiln_guide_latent *own, int64_t *places) {
    const kiln_site *site = own->surveyed;
    holding then = holding_of(w, site->name);
    KILN_SCOPED_MATCHING m = kiln_match(w, own->shape, site->axes);
    if (kiln_failed() || !holds(w, site, &then, &m, then.loc)) return false;
    bool has_scale = own->block->scale && holds(w, site, &then, &m, then.scale);
    KILN_SCOPED double *loc = kiln_matched(&m, then.loc, then.offset);
    KILN_SCOPED double *scale = has_scale ? kiln_matched(&m, then.scale, then.offset) : NULL;
    bool narrowed = loc && narrow(w, own, loc, scale);
    kiln_overlay(w, own->block->loc, own->offset, own->count, loc);
    kiln_overlay(w, own->block->scale, own->offset, own->count, scale);
    for (int64_t i = 0; places && !narrowed && then.family == own->family && i < own->count; i++) {
        int64_t source = kiln_earlier_position(&m, i);
        if (source >= 0) places[own->offset + i] = then.offset + source;
    }
    return true;
}

/* A new element starts uncorrelated. A flow's layers, which follow its mixing among the parameters,
 * carry over only if all its elements lie as they did. */
static void copy_correlations(kiln_warming w, const kiln_block *block,
                              const kiln_matching *elements) {
    const kiln_computation *plan = &w.fit->job.first;
    const kiln_stored *from = kiln_earlier_array(w, block->mixing);
    if (!from || from->shape.rank != 2) return;
    kiln_matching m = {kiln_job_shape(&w.fit->job, block->mixing->parameter.variable), from->shape,
                       .positions = {elements->positions[0]}};
    bool unmoved = true, layered = block->family == &kiln_guide_flow;
    for (int64_t i = 0; i < block->size; i++) unmoved &= m.positions[0][i] == i;
    if (layered && !unmoved) return;
    if (block->family->triangular || layered) m.positions[1] = m.positions[0];
    kiln_copy_matched(w, block->mixing, &m, NAN);
    for (int i = block->mixing->index + 1;
         layered && i < plan->parameter_count && plan->parameters[i]->role == KILN_GUIDE_SPREAD;
         i++)
        copy_parameter(w, plan->parameters[i]);
}

/* Returns how the elements of a joint block match the earlier one's. */
static kiln_matching copy_block(kiln_warming w, const kiln_block *block, tally *all) {
    const kiln_autoguide *guide = w.fit->job.first.svi->automatic;
    const kiln_stored *earlier = kiln_earlier_array(w, block->loc);
    kiln_matching m = {
        {1, {block->size}},
        {1, {earlier ? kiln_shape_count(earlier->shape) : 0}},
        .positions = {block->mixing ? kiln_calloc(block->size + 1, sizeof(int64_t)) : NULL}};
    for (int64_t i = 0; m.positions[0] && i < block->size; i++) m.positions[0][i] = -1;
    for (const kiln_guide_latent *own = guide->latents; own < guide->latents + guide->count; own++)
        if (own->block == block && !kiln_data_has(w.fit->options.init, own->surveyed->name))
            record(all, own->surveyed->name, copy_latent(w, own, m.positions[0]));
    if (!kiln_failed()) copy_unit(w, block->loc->parameter.name);
    if (m.positions[0] && !kiln_failed()) copy_correlations(w, block, &m);
    return m;
}

static void copy_guide(kiln_warming w, const kiln_autoguide *guide, tally *all) {
    KILN_SCOPED_MATCHING globals = {0};
    for (int i = 0; i < guide->block_count && !kiln_failed(); i++) {
        kiln_matching m = copy_block(w, &guide->blocks[i], all);
        if (guide->multilevel && !guide->blocks[i].site)
            globals = m;
        else
            kiln_matching_free(&m);
    }
    if (guide->multilevel && kiln_start_messages(w.fit) == KILN_OK) kiln_copy_messages(w, &globals);
}

static kiln_status copy_all(kiln_warming w) {
    const kiln_computation *plan = &w.fit->job.first;
    tally all = {0};
    if (plan->svi->automatic) copy_guide(w, plan->svi->automatic, &all);
    for (int i = 0; i < plan->parameter_count && !kiln_failed(); i++) {
        const kiln_trained *trained = plan->parameters[i];
        if (trained->role == KILN_DECLARED && !kiln_given(trained->start))
            record(&all, trained->parameter.name, copy_parameter(w, trained));
    }
    if (all.copied == 0)
        kiln_fail("cannot start from %s: it has none of this fit's latents or parameters in their "
                  "shapes",
                  w.saved->path);
    else if (all.missed.length > 0 && !kiln_failed())
        kiln_warn(&w.fit->warnings,
                  "%s lacks these, or has them in other shapes, so they start afresh: %s",
                  w.saved->path, kiln_text_string(&all.missed));
    kiln_text_free(&all.missed);
    return kiln_status_now();
}

kiln_status kiln_start_warm(kiln_svi *fit, const char *path) {
    struct stat status;
    KILN_SCOPED_TEXT file = {0};
    bool folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    kiln_text_add(&file, "%s%s", path, folder ? "/fit.safetensors" : "");
    kiln_sealed_file saved = {.path = kiln_text_string(&file)};
    kiln_sealed_open(&saved, KILN_CHECKPOINT_FORMAT);
    if (kiln_processes_agree(kiln_status_now(), saved.checksum, "checkpoints") == KILN_OK)
        copy_all((kiln_warming){fit, &saved});
    kiln_sealed_close(&saved);
    return kiln_status_now();
}

kiln_status kiln_start_from_fit(kiln_svi *fit, kiln_svi *earlier) {
    if (earlier->broken)
        return kiln_fail("cannot start from a fit whose device or worker has failed");
    kiln_sealed_file saved = {.path = "the earlier fit"};
    size_t size = 0;
    KILN_SCOPED char *bytes = kiln_checkpoint_bytes(earlier, &size);
    if (bytes) kiln_safetensors_parse(saved.path, (kiln_mapping){bytes, size}, &saved.file);
    if (kiln_processes_agree(kiln_status_now(), 0, "checkpoints") == KILN_OK)
        copy_all((kiln_warming){fit, &saved});
    kiln_sealed_close(&saved);
    return kiln_status_now();
}
