/* What the step of chains adds for a posterior with several modes. Each chain is then in one frame
 * k of the fit's atlas, which warps its position x into the guide's noise y. The pair has the
 * density
 *
 *     p(y) r(k | y) |dy/dx|
 *
 * where r(k | y) is frame k's share, at y, of the mixture of the frames' normals. The shares sum to
 * 1, so y has the density p whatever the frames are; and in x every mode is about standard normal,
 * so that one step size and one metric serve all. This is the target of Pompe, Holmes and
 * Łatuszyński (2020). */
#ifndef KILN_INFERENCE_HMC_WARP_H
#define KILN_INFERENCE_HMC_WARP_H

#include "inference/runtime/computation.h"

/* The plan's inputs. */
#define KILN_HMC_FRAMES "hmc.frames" /* by chain */
/* The others begin with the axis of frames. These two are followed by the number of a part. */
#define KILN_HMC_SHIFTS "hmc.shifts."
#define KILN_HMC_SLOPES "hmc.slopes."    /* matrices for the joint part, and else factors */
#define KILN_HMC_INVERSES "hmc.inverses" /* of those matrices */
#define KILN_HMC_HEIGHTS "hmc.heights"   /* the logarithm of each normal's term at its centre */
#define KILN_HMC_VOLUMES "hmc.volumes"   /* that, plus log |dy/dx| */

typedef struct kiln_warp {
    kiln_computation *plan;
    int frames;
    kiln_tensor chosen;      /* each chain's frame */
    kiln_tensor log_density; /* of r |dy/dx| for each chain, once the joint part is warped */
} kiln_warp;

kiln_warp kiln_warp_begin(kiln_computation *plan, int frames, int chains);
/* Returns y for one part of the positions, which begin with the axis of chains. */
kiln_tensor kiln_warp_part(kiln_warp *warp, int part, kiln_tensor positions, bool joint);

#endif
