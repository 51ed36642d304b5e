/* Assembling an automatic guide from its blocks, and running a model under it. */
#include "inference/svi/guides/block.h"

#include "inference/model/angles.h"
#include "inference/model/enumerate.h"
#include "inference/model/implied_bounds.h"
#include "inference/model/latents.h"
#include "inference/svi/guides/multilevel/multilevel.h"
#include "tensor/addends.h"
#include "tensor/scan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Whitened steps widen a scale tenfold in 50 steps. So latents outside plates, such as the
 * coefficients of unscaled columns, can start too narrow for a draw to overflow the model. So can
 * all those of a multilevel guide. */
static const double start_scale = 0.1, narrow_start_scale = 1e-3;

static int by_name(const void *name, const void *latent) {
    return strcmp(name, ((const kiln_guide_latent *)latent)->surveyed->name);
}

kiln_guide_latent *kiln_guide_find(const kiln_autoguide *guide, const char *name) {
    return bsearch(name, guide->latents, (size_t)guide->count, sizeof *guide->latents, by_name);
}

/* ---- Blocks ---- */

static kiln_tensor scale_start(const kiln_autoguide *guide, const kiln_site *site, bool whitened) {
    double scale =
        whitened && (!site->plate_count || guide->multilevel) ? narrow_start_scale : start_scale;
    return kiln_site_label(
        site, kiln_expand(kiln_scalar(kiln_scale_variable(scale)), kiln_latent_shape(site)));
}

static void set_starts(const kiln_autoguide *guide, kiln_block *block) {
    if (block->site) {
        block->loc_start = block->site->init;
        block->scale_start = scale_start(guide, block->site, block->whitened);
        return;
    }
    kiln_tensor *locs = kiln_graph_alloc(2 * (size_t)guide->count * sizeof *locs);
    if (!locs) return;
    kiln_tensor *scales = locs + guide->count;
    int count = 0;
    for (const kiln_guide_latent *own = guide->latents; own < guide->latents + guide->count;
         own++) {
        if (own->block != block) continue;
        locs[count] = kiln_reshape(own->surveyed->init, -1);
        scales[count++] = kiln_reshape(scale_start(guide, own->surveyed, block->whitened), -1);
    }
    block->loc_start = kiln_concatenate_of(count, locs, 0);
    block->scale_start = kiln_concatenate_of(count, scales, 0);
}

/* Puts the latent into its joint family's block, or into a new one that is like `fresh`. */
static void place(kiln_autoguide *guide, kiln_guide_latent *own, kiln_block fresh) {
    const kiln_site *site = own->surveyed;
    bool joint = own->family->prefix != NULL;
    kiln_block *end = guide->blocks + guide->block_count, *block = joint ? guide->blocks : end;
    while (block < end && block->family != own->family) block++;
    if (block == end) {
        guide->blocks[guide->block_count++] = fresh;
        block->family = own->family;
        block->site = joint ? NULL : site;
    }
    own->block = block;
    own->offset = block->size;
    block->size += own->count;
}

static void draw(kiln_block *block, kiln_tensor noise) {
    block->noises[0] = noise;
    block->family->draw(block, noise);
}

static void make_blocks(kiln_computation *plan, kiln_autoguide *guide, kiln_block fresh) {
    for (kiln_guide_latent *own = guide->latents; own < guide->latents + guide->count; own++) {
        if (plan->svi->probing && own->family != &kiln_guide_map) own->family = &kiln_guide_point;
        place(guide, own, fresh);
    }
    for (kiln_block *block = guide->blocks; block < guide->blocks + guide->block_count; block++) {
        set_starts(guide, block);
        block->family->declare(plan, block);
        if (kiln_failed()) return;
        if (!block->site)
            draw(block, kiln_block_noise(block, "loc", (kiln_shape){1, {block->size}}));
    }
}

/* ---- Supplying the latents ---- */

/* Sums a tensor that begins with the site's batch axes, under the site's mask and weights. */
static kiln_tensor site_total(const kiln_site *site, kiln_tensor t) {
    if (kiln_given(site->mask)) {
        kiln_tensor mask = site->mask;
        for (int axis = site->rank - site->event_rank; axis < kiln_rank(t); axis++)
            mask = kiln_unsqueeze(mask, -1);
        t = kiln_where(mask, t, 0.0);
    }
    return kiln_total(kiln_site_weigh(site, kiln_site_label(site, t)));
}

/* The latent's part of a tensor that has the shape of its block's value. */
static kiln_tensor part_of(const kiln_guide_latent *own, const kiln_site *site, kiln_tensor t) {
    if (own->block->site) return t;
    kiln_shape shape = kiln_unconstrained_shape(site->support, kiln_site_shape(site));
    return kiln_reshape_of(kiln_slice(t, own->offset, own->offset + own->count, 0), shape.rank,
                           shape.sizes);
}

static kiln_tensor unconstrained_value(kiln_guide_latent *own, const kiln_site *site) {
    kiln_shape shape = kiln_unconstrained_shape(site->support, kiln_site_shape(site));
    kiln_block *block = own->block;
    own->log_density = kiln_scalar(0);
    if (!block->site) return part_of(own, site, block->value);
    kiln_noise_address at = kiln_site_address(site, shape);
    block->site = site;
    if (block->family->draw) draw(block, kiln_noise(KILN_NOISE_NORMAL, &at, kiln_scalar(0)));
    if (kiln_given(block->log_density)) own->log_density = site_total(site, block->log_density);
    return block->value;
}

static void supply(kiln_site *site, void *context) {
    const kiln_autoguide *guide = context;
    if (!kiln_site_is_latent(site) || kiln_given(site->value)) return;
    kiln_guide_latent *own = kiln_guide_find(guide, site->name);
    if (!own || !kiln_shape_equal(kiln_site_shape(site), kiln_site_shape(own->surveyed))) {
        kiln_fail("site '%s' differs between two runs of the model, which must be alike",
                  site->name);
        return;
    }
    if (kiln_open_in(site->mask, 0, NULL) != KILN_NO_PLATE)
        kiln_fail(
            "site '%s': its mask follows from a scan's carry, which an automatic guide "
            "cannot work with; compute the mask before the scan, or mask only the observations",
            site->name);
    for (const kiln_dist_input *input = kiln_dist_inputs(site->distribution.density); input;
         input = input->next)
        own->is_hierarchical |= !kiln_is_data(input->tensor);
    kiln_tensor unconstrained = kiln_site_label(site, unconstrained_value(own, site));
    kiln_constraint support = kiln_implied_support(site, guide->survey, guide->bounds);
    site->value = kiln_constrain(support, unconstrained);
    if (kiln_constraint_wraps(support) && own->family != &kiln_guide_point) {
        kiln_tensor centre = kiln_detach(kiln_block_value_of(own->block, own->block->loc));
        unconstrained = kiln_sub(unconstrained, part_of(own, site, centre));
    }
    kiln_tensor log_det = kiln_constrain_log_det(support, unconstrained);
    if (own->family != &kiln_guide_map && !kiln_always_equals(log_det, 0))
        own->log_density = kiln_sub(own->log_density, site_total(site, log_det));
}

/* The survey's start is unconstrained by the site's own support. The origin stays the origin. */
static void narrow_start(const kiln_autoguide *guide, kiln_site *site) {
    if (kiln_always_equals(site->init, 0)) return;
    kiln_constraint support = kiln_implied_support(site, guide->survey, guide->bounds);
    kiln_tensor value = kiln_constrain(site->support, site->init);
    site->init = kiln_site_label(site, kiln_finite_start(kiln_unconstrain(support, value)));
}

static kiln_autoguide *guide_for(const kiln_computation *plan, const kiln_trace *survey) {
    kiln_autoguide *guide = kiln_graph_alloc(sizeof *guide);
    kiln_guide_latent *latents = kiln_graph_alloc((survey->count + 1) * sizeof *latents);
    kiln_block *blocks = kiln_graph_alloc((survey->count + 1) * sizeof *blocks);
    if (!guide || !latents || !blocks) return NULL;
    *guide = (kiln_autoguide){.survey = survey,
                              .bounds = plan->svi->declared_supports
                                            ? NULL
                                            : kiln_wrap_angles(survey, kiln_implied_bounds(survey)),
                              .latents = latents,
                              .blocks = blocks};
    for (int i = 0; i < survey->count; i++) {
        const kiln_site *site = survey->sites[i];
        if (!kiln_site_is_latent(site) || !kiln_given(site->init)) continue;
        if (guide->bounds && guide->bounds[i].type) narrow_start(guide, survey->sites[i]);
        kiln_shape shape = kiln_latent_shape(site);
        latents[guide->count++] =
            (kiln_guide_latent){.surveyed = site, .shape = shape, .count = kiln_shape_count(shape)};
    }
    return guide;
}

kiln_status kiln_autoguide_trace(kiln_computation *plan, const kiln_svi_options *options,
                                 bool whitened) {
    const kiln_trace *survey = kiln_latents_survey(plan->tracer, options->model, options->init);
    kiln_autoguide *guide = plan->svi->automatic = survey ? guide_for(plan, survey) : NULL;
    if (!guide) return KILN_FAILED;
    kiln_guide_choose(guide, plan, options);
    if (kiln_failed()) return KILN_FAILED;
    make_blocks(plan, guide,
                (kiln_block){.rank = options->rank,
                             .whitened = whitened,
                             .training = plan->tracer->spec.training});
    if (guide->multilevel && !kiln_failed())
        kiln_multilevel_supply(plan, guide->multilevel, options->particles);

    kiln_handler handler = {.before = supply, .context = guide};
    plan->model = kiln_run_enumerating(
        plan->tracer, (kiln_run_spec){.model = options->model, .handler = &handler});
    for (int i = 0; i < guide->count; i++)
        if (!kiln_given(guide->latents[i].log_density))
            kiln_fail("site '%s' is missing from a second run of the model, which must be alike",
                      guide->latents[i].surveyed->name);
    return kiln_status_now();
}

/* ---- The traced guide ---- */

kiln_tensor kiln_autoguide_log_density(const kiln_autoguide *guide) {
    kiln_addends total = kiln_addends_from(kiln_total(kiln_scalar(0)));
    for (const kiln_block *each = guide->blocks; each < guide->blocks + guide->block_count; each++)
        if (!each->site && kiln_given(each->log_density))
            kiln_addends_add(&total, kiln_total(each->log_density));
    for (int i = 0; i < guide->count; i++) kiln_addends_add(&total, guide->latents[i].log_density);
    return kiln_addends_sum(&total);
}

kiln_tensor kiln_autoguide_score(const kiln_autoguide *guide) {
    kiln_addends total = kiln_addends_from(kiln_total(kiln_scalar(0)));
    for (const kiln_block *each = guide->blocks; each < guide->blocks + guide->block_count; each++)
        if (kiln_given(each->score))
            kiln_addends_add(&total, each->site ? site_total(each->site, each->score)
                                                : kiln_total(each->score));
    return kiln_addends_sum(&total);
}

kiln_tensor_list kiln_autoguide_noises(const kiln_autoguide *guide) {
    int most = KILN_BLOCK_NOISES * guide->block_count, count = 0;
    kiln_tensor *noises = kiln_graph_alloc((most + 1) * sizeof *noises);
    for (int i = 0; noises && i < most; i++) {
        kiln_tensor noise = guide->blocks[i / KILN_BLOCK_NOISES].noises[i % KILN_BLOCK_NOISES];
        if (kiln_given(noise)) noises[count++] = noise;
    }
    return (kiln_tensor_list){count, noises};
}

kiln_tensor kiln_autoguide_mirror(const kiln_autoguide *guide, kiln_tensor t) {
    kiln_tensor_list noises = kiln_autoguide_noises(guide);
    kiln_tensor *mirrored = kiln_graph_alloc((noises.count + 1) * sizeof *mirrored);
    if (!mirrored) return (kiln_tensor){0};
    for (int i = 0; i < noises.count; i++) mirrored[i] = kiln_neg(noises.items[i]);
    return kiln_rewrite(t, noises.count, noises.items, mirrored);
}

const char *kiln_autoguide_name(const kiln_autoguide *guide) { return guide->name; }

bool kiln_autoguide_has_points(const kiln_autoguide *guide) {
    for (int i = 0; i < guide->block_count; i++)
        if (!guide->blocks[i].scale) return true;
    return false;
}

void kiln_autoguide_unwhiten(const kiln_autoguide *guide, kiln_tensor rate) {
    for (const kiln_block *each = guide->blocks; each < guide->blocks + guide->block_count; each++)
        if (each->family->unwhiten) each->family->unwhiten(each, rate);
}
