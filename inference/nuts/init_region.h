/* Where chains may start, as all of them share it. Its arrays are of whole positions. */
#ifndef KILN_INFERENCE_NUTS_INIT_REGION_H
#define KILN_INFERENCE_NUTS_INIT_REGION_H

#include "inference/model/init/proposals.h"

typedef struct kiln_init_region {
    kiln_latent_layout layout;
    bool *movable;  /* nobody gave it a start */
    bool random;    /* some coordinate is movable */
    double *centre; /* the given values, and for the others a place of finite density if any */
    double centre_density;
    int64_t pilot_transitions; /* how many of each chain's transitions are its pilots' */
} kiln_init_region;

#endif
