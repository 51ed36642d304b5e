/* Allocating GSL's generators and workspaces. */
#include "base/gsl_objects.h"

#include "base/error.h"

#include <stdlib.h>

gsl_rng *kiln_gsl_rng(const gsl_rng_type *type) {
    gsl_rng *random = malloc(sizeof *random);
    void *state = calloc(1, type->size);
    if (!random || !state) return free(random), free(state), kiln_fail_memory(), NULL;
    *random = (gsl_rng){type, state};
    gsl_rng_set(random, 0);
    return random;
}

gsl_eigen_symmv_workspace *kiln_gsl_eigen_workspace(size_t size) {
    gsl_eigen_symmv_workspace *w = calloc(1, sizeof *w);
    if (!w) return kiln_fail_memory(), NULL;
    w->size = size;
    double **vectors[] = {&w->d, &w->sd, &w->gc, &w->gs};
    bool complete = true;
    for (int i = 0; i < 4; i++)
        complete &= (*vectors[i] = calloc(size + 1, sizeof(double))) != NULL;
    if (complete) return w;
    gsl_eigen_symmv_free(w);
    return kiln_fail_memory(), NULL;
}
