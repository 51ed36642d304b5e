/* Transforms, and transformed distributions, as the library sees them. */
#ifndef KILN_DISTRIBUTIONS_COMBINATORS_TRANSFORMS_H
#define KILN_DISTRIBUTIONS_COMBINATORS_TRANSFORMS_H

#include "distributions/combinators/base.h"

/* What a kiln_transform points to. */
typedef struct kiln_bound_bijection {
    const kiln_bijection *bijection;
    kiln_tensor arguments[KILN_MAX_ARGUMENTS];
    /* Of kiln_biject_to, whose formulas find it again as the distribution's support. */
    kiln_constraint constraint;
    bool affine;
} kiln_bound_bijection;

bool kiln_is_transformed(const kiln_dist *density);
/* The map from a value of such a density's child to one of its own, and back. */
kiln_tensor kiln_transformed_forward(const kiln_dist *density, kiln_tensor x);
kiln_tensor kiln_transformed_inverse(const kiln_dist *density, kiln_tensor y);

#endif
