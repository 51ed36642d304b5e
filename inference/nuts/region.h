/* Where chains may start, as all of them share it. Its arrays are of whole positions. */
#ifndef KILN_INFERENCE_NUTS_REGION_H
#define KILN_INFERENCE_NUTS_REGION_H

#include "inference/start/proposals.h"

typedef struct kiln_region {
    kiln_layout layout;
    bool *movable;  /* nobody gave it a start */
    bool random;    /* some coordinate is movable */
    double *centre; /* the given values, and for the others a place of finite density if any */
    double centre_density;
    int64_t scouting; /* how many of each chain's transitions are its scouts' */
} kiln_region;

#endif
