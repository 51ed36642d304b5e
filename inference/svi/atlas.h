/* An atlas: a frame at each of a posterior's modes, between which chains can jump. A frame maps
 * standard normal noise to the unconstrained latents, as a full-rank guide does: the first `joint`
 * coordinates are those of that guide's joint block, and the other latents follow by name. */
#ifndef KILN_INFERENCE_SVI_ATLAS_H
#define KILN_INFERENCE_SVI_ATLAS_H

#include <stdint.h>

/* It starts as {0}, and has no frames unless the posterior has several modes to jump between. */
typedef struct kiln_atlas {
    int count; /* the first is the best mode's */
    int64_t size, joint;
    double left_out; /* the shares of the modes for which it had no room */
    double *numbers;
} kiln_atlas;

/* It points into the atlas. */
typedef struct kiln_mode_frame {
    double *log_mass; /* roughly, as a share of the best's */
    double *share;    /* of a latent's variance that is due to it, at most; 0 for the best */
    double *centre;
    double *widths; /* of each coordinate; negative where the mode mirrors the best */
    double *factor; /* lower triangular; it takes the place of the joint coordinates' widths */
} kiln_mode_frame;

static inline int64_t kiln_atlas_stride(const kiln_atlas *atlas) {
    return 2 + 2 * atlas->size + atlas->joint * atlas->joint;
}

static inline kiln_mode_frame kiln_atlas_frame(const kiln_atlas *atlas, int mode) {
    double *at = atlas->numbers + mode * kiln_atlas_stride(atlas);
    return (kiln_mode_frame){at, at + 1, at + 2, at + 2 + atlas->size, at + 2 + 2 * atlas->size};
}

#endif
