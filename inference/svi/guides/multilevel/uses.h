/* How a model's graph uses some latents that have one axis of levels. */
#ifndef KILN_INFERENCE_SVI_GUIDES_MULTILEVEL_USES_H
#define KILN_INFERENCE_SVI_GUIDES_MULTILEVEL_USES_H

#include "ppl/core/trace.h"

/* A tensor with an element, or a few, for each level. */
typedef struct kiln_by_level {
    kiln_tensor tensor;
    int axis;
} kiln_by_level;

/* The tensor's elements for each level, and one of them as a vector over the levels. */
int64_t kiln_component_count(kiln_by_level t);
kiln_tensor kiln_component(kiln_by_level t, int index);
/* The other way: a tensor that has the shape of `like`. */
kiln_tensor kiln_from_components(kiln_by_level like, const kiln_tensor *components);

enum { KILN_MOST_KEYS = 4, KILN_MOST_TABLES = 8 };

/* What the other sites read of the latents: an affine function of them, such as the effects that a
 * non-centred model scales, and any scale that it gets after its levels are gathered. */
typedef struct kiln_effect_table {
    kiln_by_level values;
    kiln_tensor scale;
} kiln_effect_table;

typedef struct kiln_uses {
    bool mixed;  /* some argument of a site sums over the levels, or the like */
    bool scaled; /* the latents are multiplied by a latent that all levels share */
    int key_count;
    kiln_tensor keys[KILN_MOST_KEYS]; /* that gather the levels for a density; the longest first */
    int table_count;                  /* may exceed those that are kept */
    kiln_effect_table tables[KILN_MOST_TABLES];
    struct kiln_use *of; /* by node */
    uint32_t node_count;
} kiln_uses;

/* `own` are the latents' unconstrained values in the trace, and `sites` their sites. A function
 * counts as affine only if its slopes are free of the `others`. Lives in the graph's memory. */
typedef struct kiln_uses_spec {
    const kiln_trace *trace;
    int count, other_count;
    const kiln_by_level *own;
    const kiln_site *const *sites;
    const kiln_tensor *others;
} kiln_uses_spec;
kiln_uses kiln_uses_of(kiln_uses_spec spec);

/* Of a tensor that was made before the uses were found: whether it is affine in the latents, level
 * by level along that axis. */
bool kiln_is_affine(const kiln_uses *uses, kiln_by_level t);
/* The slope of such a tensor in one component of one of the latents; {0} if it has none. */
kiln_tensor kiln_slope(kiln_tensor t, kiln_by_level latent, int component);

#endif
