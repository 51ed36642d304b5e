/* An automatic guide is a list of independent blocks. A block is one family's distribution over one
 * latent, or over several that are flattened in order of name and joined. */
#ifndef KILN_INFERENCE_SVI_GUIDES_BLOCK_H
#define KILN_INFERENCE_SVI_GUIDES_BLOCK_H

#include "inference/svi/guides/autoguide.h"

typedef struct kiln_block kiln_block;
typedef struct kiln_multilevel kiln_multilevel;

typedef struct kiln_guide_family {
    const char *name;
    const char *prefix; /* of a joint family's parameters; NULL if it takes one latent at a time */
    int64_t most;       /* elements that it can join */
    bool triangular;    /* the block's `mixing` is the strictly lower part of a Cholesky factor */
    bool seeks_mode;    /* it is trained as a point */
    bool slow;          /* it gets a fraction of the learning rate, like a declared parameter */
    void (*declare)(kiln_computation *plan, kiln_block *block);
    /* Sets the block's value and densities. `noise` is standard normal, in the value's shape. NULL
     * if they are set before the model runs. */
    void (*draw)(kiln_block *block, kiln_tensor noise);
    /* Maps a step out of the whitened frame. NULL if its location and scale take no such steps. */
    void (*unwhiten)(const kiln_block *block, kiln_tensor rate);
} kiln_guide_family;

extern const kiln_guide_family kiln_guide_normal, kiln_guide_full_rank, kiln_guide_low_rank,
    kiln_guide_flow, kiln_guide_laplace, kiln_guide_map, kiln_guide_multilevel;
/* The map guide with the supports' Jacobians, whose loss is the unconstrained density's. */
extern const kiln_guide_family kiln_guide_point;

enum { KILN_BLOCK_NOISES = 2 };

struct kiln_block {
    const kiln_guide_family *family;
    const kiln_site *site; /* the latest run's, unless the block is joint */
    int64_t size;          /* in elements, over all rows */
    int rank;              /* asked of a low-rank block; 0 for the default */
    bool whitened, training;
    kiln_tensor loc_start, scale_start; /* of the variables */

    /* Element i has mean loc[i], and variance softplus(scale[i])^2 (1 + |row i of mixing|^2).
     * A point has no scale, and independent elements have no mixing. */
    kiln_trained *loc, *scale, *mixing;
    void *details; /* the family's own */

    kiln_tensor noises[KILN_BLOCK_NOISES];
    kiln_tensor value;
    /* Addends, to be summed: in the value's shape unless the block is joint. {0} for none. */
    kiln_tensor log_density, score;
};

typedef struct kiln_guide_latent {
    const kiln_site *surveyed;
    const kiln_guide_family *family;
    kiln_shape shape;     /* unconstrained, over all rows */
    int64_t count;        /* of that shape */
    bool is_hierarchical; /* its prior depends on more than data */
    kiln_block *block;
    int64_t offset;          /* in the block */
    kiln_tensor log_density; /* its own share of the guide's, once it has been supplied */
} kiln_guide_latent;

struct kiln_autoguide {
    const char *name;
    const kiln_trace *survey;
    const kiln_constraint *bounds; /* that the data implies for its sites, or NULL */
    kiln_guide_latent *latents;    /* by name */
    int count;
    kiln_block *blocks;
    int block_count;
    kiln_multilevel *multilevel; /* which ties the blocks together; or NULL */
};

/* From choice.c: sets the guide's name and each latent's family. */
void kiln_guide_choose(kiln_autoguide *guide, const kiln_computation *plan,
                       const kiln_svi_options *options);
/* Whether a joint family takes it without being asked to, if there is room. */
bool kiln_is_global_latent(const kiln_tracer *tracer, const kiln_guide_latent *own);
const kiln_guide_family *kiln_guide_family_named(const char *name); /* or NULL */
/* NULL if the guide has no latent of that name. */
kiln_guide_latent *kiln_guide_find(const kiln_autoguide *guide, const char *name);

/* ---- What families share, from block.c ---- */

/* `part` ends the parameter's name. That of a block of one latent lies in the latent's plates. */
kiln_trained *kiln_block_parameter(kiln_computation *plan, const kiln_block *block,
                                   kiln_parameter_role role, const char *part, kiln_tensor initial);
/* Adds `loc` and `scale`. */
void kiln_block_declare_frame(kiln_computation *plan, kiln_block *block);
/* Standard normal noise that lies in no plate, addressed by the block and by `part`. */
kiln_tensor kiln_block_noise(const kiln_block *block, const char *part, kiln_shape shape);

/* The parameter as the guide's location or spread. A whitened gradient does not go this way... */
kiln_tensor kiln_block_value_of(const kiln_block *block, const kiln_trained *trained);
/* ...but through this zero, which stands for a small change made to the noise. */
kiln_tensor kiln_block_perturbation(const kiln_block *block, const kiln_trained *trained);
/* Makes the move of the block's scale, and returns the scale before it. */
kiln_tensor kiln_block_unwhiten_scale(const kiln_block *block);

/* A scale from its variable and back, on the host. */
double kiln_scale_of(double variable);
double kiln_scale_variable(double scale);

/* Of scale * noise, for standard normal noise. */
kiln_tensor kiln_normal_log_density(kiln_tensor noise, kiln_tensor scale);

/* A change of spread costs twice the divergence of an equal shift, so it gets half the rate. */
#define KILN_SPREAD_SHARE 0.5

/* ---- The full-rank frame, from full_rank.c, in which the flow is drawn too ---- */

void kiln_full_rank_declare(kiln_computation *plan, kiln_block *block);
/* Sets the value to the frame's image of `standard`, and returns `standard` with its perturbations.
 */
kiln_tensor kiln_full_rank_place(kiln_block *block, kiln_tensor standard);
void kiln_full_rank_unwhiten(const kiln_block *block, kiln_tensor rate);

#endif
