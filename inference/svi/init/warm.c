/* Starting a new fit from the parameters of an earlier one, whose data, guide and model may all
 * differ. What the two share by name is copied, groups being matched by their labels. */
#include "inference/svi/init/init.h"

#include "inference/model/implied_bounds.h"
#include "inference/model/latents.h"
#include "inference/svi/checkpoint/checkpoint.h"
#include "inference/svi/guides/block.h"
#include "inference/svi/optimizers/optimizer.h"
#include "ppl/core/levels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct warming {
    kiln_svi *fit;
    kiln_sealed_file saved;
    kiln_text missed; /* names */
    int copied;
} warming;

/* ---- Matching elements ---- */

/* Each position on a tensor's axes has the position of the same group in the earlier fit, or -1. */
typedef struct matching {
    kiln_shape shape, earlier;
    int64_t *positions[KILN_MAX_RANK]; /* NULL where they are the same */
} matching;

typedef struct label {
    const char *text;
    int64_t position;
} label;

static int by_text(const void *a, const void *b) {
    return strcmp(((const label *)a)->text, ((const label *)b)->text);
}

static void match_labels(matching *m, int axis, const kiln_label_list *now,
                         const kiln_stored *then) {
    const char *bytes = then->values;
    int64_t length = kiln_shape_count(then->shape), count = 0;
    label *labels = calloc((size_t)length + 1, sizeof *labels);
    m->positions[axis] = calloc((size_t)now->count + 1, sizeof(int64_t));
    if (!labels || !m->positions[axis]) return kiln_fail_memory(), free(labels);
    for (int64_t at = 0, start = 0; at < length; at++) {
        if (bytes[at]) continue;
        labels[count] = (label){bytes + start, count};
        count++;
        start = at + 1;
    }
    qsort(labels, (size_t)count, sizeof *labels, by_text);
    for (int64_t i = 0; i < now->count; i++) {
        const label *found =
            bsearch(&(label){now->labels[i], 0}, labels, (size_t)count, sizeof *labels, by_text);
        m->positions[axis][i] = found ? found->position : -1;
    }
    m->earlier.sizes[axis] = count;
    free(labels);
}

/* A plate's groups are the levels of the coded column that bears its name, or else its size. */
static void match_axis(const warming *w, matching *m, int axis, const kiln_plate *plate) {
    const kiln_tracer *tracer = w->fit->job.first.tracer;
    bool named = kiln_tracer_coded(tracer, plate->name);
    for (const kiln_coded_column *each = tracer->coded; each; each = each->next) {
        const kiln_stored *then = kiln_sealed_find(&w->saved, "levels/", each->name);
        if ((!named || strcmp(each->name, plate->name) == 0) && then && then->dtype == KILN_U8 &&
            each->levels.count == plate->size)
            return match_labels(m, axis, &each->levels, then);
    }
}

static matching match(const warming *w, kiln_shape shape, const kiln_plate *const *axes) {
    matching m = {.shape = shape, .earlier = shape};
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes[axis]) match_axis(w, &m, axis, axes[axis]);
    return m;
}

static void free_matching(matching *m) {
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) free(m->positions[axis]);
}

/* The earlier tensor, which begins at `first` in `from`, laid out as the new one; NaN for a new
 * group. The caller frees it. */
static double *matched(const matching *m, const kiln_stored *from, int64_t first) {
    double *to = kiln_doubles(kiln_shape_count(m->shape));
    for (int64_t i = 0; to && i < kiln_shape_count(m->shape); i++) {
        int64_t rest = i, source = 0, stride = 1;
        for (int axis = m->shape.rank - 1; axis >= 0 && source >= 0; axis--) {
            int64_t position = rest % m->shape.sizes[axis];
            if (m->positions[axis]) position = m->positions[axis][position];
            source = position < 0 ? -1 : source + stride * position;
            rest /= m->shape.sizes[axis];
            stride *= m->earlier.sizes[axis];
        }
        to[i] = source < 0 ? NAN : kiln_stored_real(from, first + source);
    }
    return to;
}

/* ---- Copying ---- */

/* Overlays part of a parameter, which begins at `offset`, with the finite ones of the earlier
 * values. It frees those, which may be NULL. */
static void overlay(warming *w, const kiln_trained *trained, int64_t offset, const matching *m,
                    double *earlier) {
    if (!earlier) return;
    kiln_job *job = &w->fit->job;
    double *values =
        kiln_doubles(kiln_shape_count(kiln_job_shape(job, trained->parameter.variable)));
    if (!kiln_failed() && kiln_job_read_variable(job, trained->index, values) == KILN_OK) {
        for (int64_t i = 0; i < kiln_shape_count(m->shape); i++)
            if (isfinite(earlier[i])) values[offset + i] = earlier[i];
        kiln_job_write_parameter(job, trained, values);
    }
    free(values);
    free(earlier);
}

static void copy_unit(warming *w, const char *name) {
    kiln_job *job = &w->fit->job;
    int unit = kiln_computation_find_input(&job->first, KILN_UNIT, name);
    const kiln_stored *from = kiln_sealed_find(&w->saved, "optimizer/" KILN_UNIT, name);
    if (unit < 0 ||
        !kiln_stored_has_reals(
            from, kiln_job_shape(job, kiln_computation_variable(&job->first, unit).variable)))
        return;
    double *units = kiln_stored_reals(from);
    if (units) kiln_job_write_variable(job, unit, units);
    free(units);
}

static bool copy_parameter(warming *w, const kiln_trained *trained) {
    const kiln_parameter *parameter = &trained->parameter;
    matching m = match(w, kiln_job_shape(&w->fit->job, parameter->variable), parameter->axes);
    const kiln_stored *from = kiln_sealed_find(&w->saved, "param/", parameter->name);
    bool fits = kiln_stored_has_reals(from, m.earlier);
    if (fits) overlay(w, trained, 0, &m, matched(&m, from, 0));
    if (fits && !kiln_failed()) copy_unit(w, parameter->name);
    free_matching(&m);
    return fits;
}

static void record(warming *w, const char *name, bool copied) {
    w->copied += copied;
    if (!copied) kiln_text_add(&w->missed, "%s'%s'", w->missed.length ? ", " : "", name);
}

/* ---- Latents ---- */

/* How the earlier guide held a latent. */
typedef struct holding {
    const kiln_guide_family *family; /* NULL unless that was a joint one */
    int64_t offset;
    const kiln_stored *loc, *scale;
} holding;

static holding holding_of(const warming *w, const char *site) {
    const char *offset = kiln_sealed_text(&w->saved, "joint/", site);
    const char *family = kiln_sealed_text(&w->saved, "family/", site);
    holding found = {0};
    kiln_text prefix = {0};
    if (offset) {
        found.family = family ? kiln_guide_family_named(family) : &kiln_guide_full_rank;
        found.offset = strtoll(offset, NULL, 10);
    }
    if (found.family && found.family->prefix)
        kiln_text_add(&prefix, "param/%s", found.family->prefix);
    else
        kiln_text_add(&prefix, "param/auto.%s.", site);
    found.loc = kiln_sealed_find(&w->saved, kiln_text_string(&prefix), "loc");
    found.scale = kiln_sealed_find(&w->saved, kiln_text_string(&prefix), "scale");
    kiln_text_free(&prefix);
    return found;
}

/* A joint block keeps no shapes, but the site's description has its own. */
static bool holds(const warming *w, const kiln_site *site, const holding *then, const matching *m,
                  const kiln_stored *array) {
    if (!then->family) return kiln_stored_has_reals(array, m->earlier);
    kiln_shape shape = kiln_site_shape(site);
    for (int axis = 0; axis < shape.rank; axis++)
        if (site->axes[axis]) shape.sizes[axis] = m->earlier.sizes[axis];
    const char *described = kiln_sealed_text(&w->saved, "site/", site->name);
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
static bool narrow(const warming *w, const kiln_guide_latent *own, double *loc, double *scale) {
    const kiln_computation *plan = &w->fit->job.first;
    const kiln_autoguide *guide = plan->svi->automatic;
    const kiln_site *site = own->surveyed;
    bool bounded = false;
    for (int i = 0; guide->bounds && i < guide->survey->count; i++)
        bounded |= guide->survey->sites[i] == site && guide->bounds[i].type;
    if (!bounded || kiln_metadata_get(w->saved.file.metadata, "implied_bounds")) return false;
    kiln_graph *outer = kiln_graph_enter(plan->graph);
    kiln_constraint support = kiln_implied_support(site, guide->survey, guide->bounds);
    kiln_tensor before = kiln_constant(loc, own->shape);
    kiln_tensor after = kiln_unconstrain(support, kiln_constrain(site->support, before));
    kiln_tensor log_slope = kiln_sub(kiln_constrain_log_det(site->support, before),
                                     kiln_constrain_log_det(support, after));
    kiln_tensor wanted[] = {after, kiln_expand(kiln_exp(log_slope), own->shape)};
    double *slopes = kiln_doubles(own->count);
    if (slopes) kiln_evaluate(2, wanted, (double *[]){loc, slopes}, (kiln_point){0});
    kiln_graph_enter(outer);
    /* Beside the bound the slope is unlimited, and the posterior's own scale is about 1. */
    for (int64_t i = 0; scale && slopes && i < own->count; i++)
        scale[i] = isfinite(loc[i])
                       ? kiln_scale_variable(fmin(kiln_scale_of(scale[i]) * slopes[i], 1))
                       : NAN;
    free(slopes);
    return true;
}

/* Returns whether the latent lies in its block exactly as it did. */
static bool copy_latent(warming *w, const kiln_guide_latent *own) {
    const kiln_site *site = own->surveyed;
    if (kiln_data_has(w->fit->options.init, site->name)) return false;
    holding then = holding_of(w, site->name);
    matching m = match(w, own->shape, site->axes);
    bool fits = holds(w, site, &then, &m, then.loc);
    bool has_scale = fits && own->block->scale && holds(w, site, &then, &m, then.scale);
    double *loc = fits ? matched(&m, then.loc, then.offset) : NULL;
    double *scale = has_scale ? matched(&m, then.scale, then.offset) : NULL;
    bool narrowed = loc && narrow(w, own, loc, scale);
    overlay(w, own->block->loc, own->offset, &m, loc);
    overlay(w, own->block->scale, own->offset, &m, scale);
    record(w, site->name, fits);
    bool unmoved = fits && !narrowed && then.family == own->family && then.offset == own->offset;
    for (int axis = 0; axis < m.shape.rank; axis++)
        for (int64_t i = 0; m.positions[axis] && i < m.shape.sizes[axis]; i++)
            unmoved &= m.positions[axis][i] == i;
    free_matching(&m);
    return unmoved;
}

/* A block's parameters are adjacent. Its correlations carry over only if all its latents do. */
static void copy_block(warming *w, const kiln_autoguide *guide, const kiln_block *block) {
    const kiln_computation *plan = &w->fit->job.first;
    bool unmoved = true;
    for (const kiln_guide_latent *own = guide->latents; own < guide->latents + guide->count; own++)
        if (own->block == block && !kiln_failed()) unmoved &= copy_latent(w, own);
    if (!kiln_failed()) copy_unit(w, block->loc->parameter.name);
    if (!unmoved || !block->mixing) return;
    for (int i = block->mixing->index;
         i < plan->parameter_count && plan->parameters[i]->role == KILN_GUIDE_SPREAD; i++)
        copy_parameter(w, plan->parameters[i]);
}

static kiln_status copy_all(warming *w) {
    const kiln_computation *plan = &w->fit->job.first;
    for (int i = 0; plan->svi->automatic && i < plan->svi->automatic->block_count; i++)
        copy_block(w, plan->svi->automatic, &plan->svi->automatic->blocks[i]);
    kiln_start_messages(w->fit);
    for (int i = 0; i < plan->parameter_count && !kiln_failed(); i++) {
        const kiln_trained *trained = plan->parameters[i];
        if (trained->role == KILN_DECLARED && !kiln_given(trained->start))
            record(w, trained->parameter.name, copy_parameter(w, trained));
    }
    if (w->copied == 0)
        return kiln_fail("cannot start from %s: it has none of this fit's latents or parameters in "
                         "their shapes",
                         w->saved.path);
    if (w->missed.length == 0 || kiln_failed()) return kiln_status_now();
    return kiln_warn(&w->fit->warnings,
                     "%s lacks these, or has them in other shapes, so they start "
                     "afresh: %s",
                     w->saved.path, kiln_text_string(&w->missed));
}

kiln_status kiln_start_warm(kiln_svi *fit, const char *path) {
    struct stat status;
    kiln_text file = {0};
    bool folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    kiln_text_add(&file, "%s%s", path, folder ? "/fit.safetensors" : "");
    warming w = {.fit = fit, .saved.path = kiln_text_string(&file)};
    kiln_sealed_open(&w.saved, KILN_CHECKPOINT_FORMAT);
    if (kiln_processes_agree(kiln_status_now(), w.saved.checksum, "checkpoints") == KILN_OK)
        copy_all(&w);
    kiln_sealed_close(&w.saved);
    kiln_text_free(&w.missed);
    kiln_text_free(&file);
    return kiln_status_now();
}
