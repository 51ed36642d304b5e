/* Non-centring: the handler that samples a latent without its location and scale. It is here, and
 * not in ppl/, because it takes distributions apart. */
#include "distributions/combinators/transforms.h"
#include "ppl/handlers/handler.h"

typedef struct reparam {
    kiln_target target;
    kiln_tensor centered; /* {0} for not at all */
} reparam;

/* ---- Location and scale ---- */

/* For a centring c, the location is c loc and the scale is scale^c (Gorinova et al., 2020). */
static kiln_distribution less_centred(const kiln_dist *density, kiln_tensor centered) {
    if (!kiln_given(centered)) return kiln_dist_standard(density);
    kiln_dist partial = *density;
    int loc = kiln_dist_argument(density, "loc"), scale = kiln_dist_argument(density, "scale");
    if (scale < 0 || density->core_rank > 0) {
        kiln_fail("%s can only be non-centred fully; leave out .centered", density->family->name);
        return (kiln_distribution){0};
    }
    if (loc >= 0) partial.arguments[loc] = kiln_mul(centered, density->arguments[loc]);
    partial.arguments[scale] = kiln_pow(density->arguments[scale], centered);
    return kiln_distribution_keep(&partial);
}

/* ---- Any distribution ---- */

/* A latent that stands in for another, and how to go from the values of one to the other's. */
typedef struct auxiliary {
    const kiln_dist *original;
    kiln_distribution distribution;
    const struct auxiliary *inner; /* of a transformed distribution: that of its base, or NULL */
    bool partial;
} auxiliary;

static const kiln_dist *as_transformed(const kiln_dist *density) {
    if (density->family != kiln_log_normal(0, 1).density->family) return density;
    kiln_distribution normal = kiln_normal(density->arguments[0], density->arguments[1]);
    const kiln_dist *made = kiln_dist_of(kiln_transformed(normal, kiln_exp_transform()));
    if (!made) return density;
    kiln_dist whole = *made;
    whole.shape = density->shape;
    whole.event_rank = density->event_rank;
    const kiln_dist *kept = kiln_distribution_keep(&whole).density;
    return kept ? kept : density;
}

/* The distribution over the outer axes of `density`, with those of its event among them. */
static kiln_distribution spread_like(kiln_distribution base, const kiln_dist *density) {
    if (!kiln_dist_of(base)) return base;
    kiln_dist spread = *base.density;
    kiln_shape event = kiln_event_shape(&spread);
    spread.shape = density->shape;
    spread.shape.rank -= density->core_rank;
    for (int i = 0; i < event.rank; i++) spread.shape.sizes[spread.shape.rank++] = event.sizes[i];
    spread.event_rank += density->event_rank - density->core_rank;
    return kiln_distribution_keep(&spread);
}

/* NULL if there is none. */
static const auxiliary *auxiliary_for(const kiln_dist *density, kiln_tensor centered) {
    auxiliary *made = kiln_failed() ? NULL : kiln_graph_alloc(sizeof *made);
    if (!made) return NULL;
    density = as_transformed(density);
    *made = (auxiliary){.original = density, .partial = kiln_given(centered)};
    if (kiln_is_transformed(density)) {
        made->inner = auxiliary_for(density->children[0].density, centered);
        made->distribution =
            spread_like(made->inner ? made->inner->distribution : density->children[0], density);
    } else if (density->family->location_scale) {
        made->distribution = less_centred(density, centered);
    }
    return made->distribution.density ? made : NULL;
}

static kiln_tensor original_value(const auxiliary *of, kiln_tensor value) {
    if (kiln_is_transformed(of->original)) {
        if (of->inner) value = original_value(of->inner, value);
        return kiln_dist_checked(of->original, kiln_transformed_forward(of->original, value),
                                 of->original->core_rank);
    }
    if (of->partial) value = kiln_dist_to_standard(of->distribution.density, value);
    return kiln_dist_from_standard(of->original, value);
}

static kiln_tensor standin_value(const auxiliary *of, kiln_tensor value) {
    if (kiln_is_transformed(of->original)) {
        value = kiln_transformed_inverse(of->original, value);
        return of->inner ? standin_value(of->inner, value) : value;
    }
    value = kiln_dist_to_standard(of->original, value);
    return of->partial ? kiln_dist_from_standard(of->distribution.density, value) : value;
}

/* ---- The handler ---- */

static bool is_subsampled(const kiln_site *site) {
    for (int i = 0; i < site->plate_count; i++)
        if (site->plates[i]->batch < site->plates[i]->size) return true;
    return false;
}

static const auxiliary *checked_standin(const reparam *how, const kiln_site *site) {
    const kiln_dist *density = site->distribution.density;
    const auxiliary *found = NULL;
    kiln_shape own = kiln_given(how->centered) ? kiln_shape_of(how->centered) : (kiln_shape){0};
    kiln_shape shape = kiln_site_shape(site);
    if (site->kind != KILN_SITE_SAMPLE)
        kiln_fail("it is not a sample");
    else if (site->constraint.type)
        kiln_fail("it has a .constraint, which would not hold afterwards");
    else if (!kiln_shape_expands(own, shape))
        kiln_fail(".centered has shape %s, which does not broadcast to %s",
                  kiln_shape_format(own).chars, kiln_shape_format(shape).chars);
    else if (!(found = auxiliary_for(density, how->centered)))
        kiln_fail("%s has no location or scale to take out", density->family->name);
    kiln_error_prepend("site '%s': KILN_REPARAM cannot change it: ", site->name);
    return kiln_failed() ? NULL : found;
}

static void decenter(kiln_site *site, void *context) {
    reparam *how = context;
    if (!kiln_target_meets(&how->target, site)) return;
    /* With a value there is nothing to sample, and the density is the same either way. */
    if (site->kind == KILN_SITE_SAMPLE && (!kiln_site_is_latent(site) || kiln_given(site->value)))
        return;
    const auxiliary *found = checked_standin(how, site);
    kiln_site *free = found ? kiln_graph_alloc(sizeof *free) : NULL;
    if (!free) return;
    *free = *site;
    free->name = kiln_graph_format("%s_decentered", site->name);
    free->distribution = found->distribution;
    free->intervention = free->init = (kiln_tensor){0};
    /* A start covers all rows and steps, but the location and scale only this minibatch or step. */
    if (kiln_given(site->init) && !is_subsampled(site) && !how->target.run->scan)
        free->init = standin_value(found, kiln_expand(site->init, kiln_site_shape(site)));
    kiln_tensor value = original_value(found, kiln_run_send_beyond(how->target.run, how, free));

    site->kind = KILN_SITE_DETERMINISTIC;
    site->value = kiln_site_label(site, kiln_expand(value, kiln_site_shape(site)));
    site->distribution = (kiln_distribution){0};
    site->init = (kiln_tensor){0};
}

int kiln_reparam_enter(const char *site, const kiln_reparam_options *options) {
    const char *handler = "KILN_REPARAM";
    reparam state = {.target = {kiln_run_naming(handler, site), handler, site, false}};
    kiln_reparam_options given;
    if (!state.target.run || !KILN_READ_KEYWORDS(handler, given, options)) return 0;
    if (kiln_given(given.centered) && !kiln_always_equals(given.centered, 0))
        state.centered = given.centered;
    return kiln_target_push(decenter, &state.target, sizeof state);
}
