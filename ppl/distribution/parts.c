/* The tensors inside a distribution: listing, comparing and replacing them. */
#include "ppl/distribution/distribution.h"

#include <kiln/linear_algebra.h>
#include <string.h>

/* How many more outer axes a child has than its parent. */
static int child_depth(const kiln_dist *parent, const kiln_dist *child) {
    return parent->child_axes + child->event_rank - child->core_rank;
}

/* Puts the density's arguments, and then its children's, in front of `rest`. */
static const kiln_dist_input *list(const kiln_dist *density, int depth,
                                   const kiln_dist_input *rest) {
    for (int i = density->child_count - 1; i >= 0; i--) {
        const kiln_dist *child = density->children[i].density;
        rest = list(child, depth + child_depth(density, child), rest);
    }
    for (int i = density->argument_count - 1; i >= 0; i--) {
        kiln_dist_input *input = kiln_graph_alloc(sizeof *input);
        if (!input) return NULL;
        *input = (kiln_dist_input){density, i, density->arguments[i],
                                   depth + density->family->arguments[i].event_rank, rest};
        rest = input;
    }
    return rest;
}

const kiln_dist_input *kiln_dist_inputs(const kiln_dist *density) { return list(density, 0, NULL); }

bool kiln_dist_same(const kiln_dist *a, const kiln_dist *b) {
    bool same = a->family->log_prob == b->family->log_prob &&
                a->family->state == b->family->state && a->details == b->details &&
                a->argument_count == b->argument_count && a->child_count == b->child_count &&
                kiln_shape_equal(a->shape, b->shape) && a->support.type == b->support.type &&
                kiln_same(a->support.low, b->support.low) &&
                kiln_same(a->support.high, b->support.high);
    for (int i = 0; same && i < a->argument_count; i++)
        same = kiln_same(a->arguments[i], b->arguments[i]);
    for (int i = 0; same && i < a->child_count; i++)
        same = kiln_dist_same(a->children[i].density, b->children[i].density);
    return same;
}

/* ---- Replacing all ---- */

typedef struct mapping {
    kiln_shape leading;
    kiln_tensor (*change)(kiln_tensor, void *context);
    void *context;
} mapping;

/* `rank` is how many axes it would have had if it were broadcast. */
static kiln_tensor map_tensor(const mapping *map, kiln_tensor t, int rank) {
    if (!kiln_given(t)) return t;
    int own = kiln_rank(t);
    t = map->change(t, map->context);
    for (int added = kiln_rank(t) - own; added > 0 && own < rank; own++)
        t = kiln_unsqueeze(t, added);
    return t;
}

/* `outer` is the count of outer axes, which for a child may exceed its own. */
static kiln_distribution map_density(const mapping *map, const kiln_dist *old, int outer) {
    kiln_dist density = *old;
    int rank = outer + old->core_rank;
    if (map->leading.rank + rank > KILN_MAX_RANK)
        kiln_fail("%s would have more than %d axes", old->family->name, KILN_MAX_RANK);
    kiln_distribution *children =
        kiln_failed() ? NULL : kiln_graph_alloc((size_t)(old->child_count + 1) * sizeof *children);
    if (!children) return (kiln_distribution){0};
    for (int i = 0; i < old->argument_count; i++)
        density.arguments[i] =
            map_tensor(map, old->arguments[i], outer + old->family->arguments[i].event_rank);
    for (int i = 0; i < old->child_count; i++) {
        const kiln_dist *child = old->children[i].density;
        children[i] = map_density(map, child, outer + child_depth(old, child));
    }
    density.children = children;
    density.support.low = map_tensor(map, old->support.low, rank);
    density.support.high = map_tensor(map, old->support.high, rank);
    density.shape = map->leading;
    for (int axis = old->shape.rank - rank; axis < old->shape.rank; axis++)
        density.shape.sizes[density.shape.rank++] = axis < 0 ? 1 : old->shape.sizes[axis];
    return kiln_distribution_keep(&density);
}

kiln_distribution kiln_distribution_map(kiln_distribution distribution, kiln_shape leading,
                                        kiln_tensor (*change)(kiln_tensor, void *context),
                                        void *context) {
    const kiln_dist *density = kiln_dist_of(distribution);
    if (!density) return (kiln_distribution){0};
    return map_density(&(mapping){leading, change, context}, density,
                       density->shape.rank - density->core_rank);
}

/* ---- Location and scale ---- */

int kiln_dist_argument(const kiln_dist *density, const char *name) {
    for (int i = 0; i < density->argument_count; i++)
        if (strcmp(density->family->arguments[i].name, name) == 0) return i;
    return -1;
}

kiln_distribution kiln_dist_standard(const kiln_dist *density) {
    kiln_dist standard = *density;
    for (int i = 0; i < density->argument_count; i++) {
        const kiln_argument *argument = &density->family->arguments[i];
        kiln_shape event = {argument->event_rank, {0}};
        for (int axis = 0; axis < event.rank; axis++)
            event.sizes[axis] = kiln_size(density->arguments[i], axis - event.rank);
        if (strcmp(argument->name, "loc") == 0)
            standard.arguments[i] = kiln_expand(kiln_scalar(0), event);
        else if (strcmp(argument->name, "scale") == 0)
            standard.arguments[i] = kiln_expand(kiln_scalar(1), event);
        else if (i == kiln_dist_argument(density, "scale_tril") ||
                 i == kiln_dist_argument(density, "covariance"))
            standard.arguments[i] = kiln_cast(kiln_on_diagonal(event.sizes[0]), KILN_REAL);
    }
    if (density->family->support_of)
        standard.support = density->family->support_of(standard.arguments);
    return kiln_distribution_keep(&standard);
}

/* The argument, lined up with a value; or `otherwise`, if the family has none of that name. */
static kiln_tensor elementwise(const kiln_dist *density, const char *name, double otherwise) {
    int i = kiln_dist_argument(density, name);
    if (i < 0) return kiln_scalar(otherwise);
    return kiln_trailing_axes(density->arguments[i],
                              density->core_rank - density->family->arguments[i].event_rank);
}

/* The matrix that scales a vector, or {0}. */
static kiln_tensor factor_of(const kiln_dist *density) {
    int factor = kiln_dist_argument(density, "scale_tril"),
        square = kiln_dist_argument(density, "covariance");
    if (factor >= 0) return density->arguments[factor];
    return square >= 0 ? kiln_cholesky(density->arguments[square]) : (kiln_tensor){0};
}

kiln_tensor kiln_dist_from_standard(const kiln_dist *density, kiln_tensor standard) {
    kiln_tensor factor = factor_of(density);
    kiln_tensor scaled = kiln_given(factor) ? kiln_times_vector(factor, standard)
                                            : kiln_mul(elementwise(density, "scale", 1), standard);
    return kiln_dist_checked(density, kiln_add(elementwise(density, "loc", 0), scaled),
                             density->core_rank);
}

kiln_tensor kiln_dist_to_standard(const kiln_dist *density, kiln_tensor value) {
    kiln_tensor factor = factor_of(density);
    kiln_tensor centred = kiln_sub(value, elementwise(density, "loc", 0));
    return kiln_given(factor) ? kiln_solve_vector(factor, centred)
                              : kiln_div(centred, elementwise(density, "scale", 1));
}
