/* The multilevel guide. The global latents are drawn first, then each grouping's effects, from the
 * coarsest to the finest. A level's effects are normal, in proportion to the model's own prior at
 * the values drawn so far, times a learned *message* that stands for the rest of the model:
 *
 *     exp(weight * (v' (shift + slopes . x) - v' precision v / 2))
 *
 * Here v are the effects as the rows read them, so that centring does not matter, and x are the
 * values drawn so far. docs/architecture.md has the outline. */
#ifndef KILN_INFERENCE_SVI_GUIDES_MULTILEVEL_MULTILEVEL_H
#define KILN_INFERENCE_SVI_GUIDES_MULTILEVEL_MULTILEVEL_H

#include "inference/svi/guides/block.h"
#include "inference/svi/guides/multilevel/matrices.h"
#include "inference/svi/guides/multilevel/uses.h"

typedef struct kiln_grouping kiln_grouping;

/* A coarser grouping, within whose levels those of another lie. */
typedef struct kiln_parent {
    const kiln_grouping *grouping;
    kiln_tensor key; /* each level's parent; {0} if they share their plate */
    kiln_trained *slopes[KILN_MOST_COMPONENTS][KILN_MOST_COMPONENTS];
} kiln_parent;

/* What the finer groupings' x holds of a grouping. */
typedef enum kiln_regressors { KILN_NO_REGRESSORS, KILN_MEANS, KILN_ALL_LEVELS } kiln_regressors;

/* The latents that have the same levels. Their elements at one level are its components. */
struct kiln_grouping {
    int member_count, size; /* of latents and of components */
    kiln_guide_latent *members[KILN_MOST_COMPONENTS];
    kiln_by_level surveyed[KILN_MOST_COMPONENTS]; /* their unconstrained values in the survey */
    const kiln_plate *plate;                      /* or NULL */
    int64_t levels;
    kiln_uses uses;

    /* In terms of the survey's values. A normal prior makes standard normals of `standardizer` u +
     * `residual`; any other has zeros there. The effects v are `loadings` u. */
    kiln_matrix standardizer, residual, loadings;
    bool has_prior[KILN_MOST_COMPONENTS]; /* a normal one */

    int parent_count;
    kiln_parent *parents; /* the coarsest first */
    kiln_regressors regressors;
    int64_t width; /* of its own x */

    kiln_trained *precision[KILN_MOST_COMPONENTS][KILN_MOST_COMPONENTS]; /* the lower triangle */
    kiln_trained *shift[KILN_MOST_COMPONENTS], *slopes[KILN_MOST_COMPONENTS];
    kiln_trained *weight; /* the slopes of its logarithm in the globals' noise */
    /* Finer groupings make up for a shift of all levels together, so that this *common mode* has
     * only a share of the messages' precision. NULL without finer groupings. */
    kiln_trained *common_share[KILN_MOST_COMPONENTS];
    kiln_trained *misfit[KILN_MOST_COMPONENTS]; /* see newton.c */
    kiln_matrix first_precision, first_shift;   /* from the blocks' locations and scales */
};

/* One grouping's part of a draw. The vectors are matrices of one column. */
typedef struct kiln_conditional {
    kiln_matrix noise, value, effects;
    kiln_matrix factor, loadings; /* the first is the Cholesky factor of the precision */
    kiln_matrix reliability;      /* the message's share of that precision */
    kiln_matrix common_reliability, common_precision; /* the second as a share of the usual */
} kiln_conditional;

typedef struct kiln_multilevel_draw {
    kiln_tensor noise;           /* of the globals */
    kiln_conditional *groupings; /* the caller sets their noise too */
    kiln_tensor globals, x;      /* all of x */
    kiln_tensor *values;         /* unconstrained, by latent */
    kiln_tensor log_density;
} kiln_multilevel_draw;

struct kiln_multilevel {
    kiln_autoguide *guide;
    kiln_block *globals; /* full-rank, after a skew and a stretch of its noise */
    kiln_trained *skew, *stretch;
    int count;
    kiln_grouping *groupings;
    kiln_tensor *surveyed;        /* each latent's unconstrained value in the survey */
    int64_t width;                /* of x */
    double step_size, whole_size; /* elements that a step scores, and that all rows have */

    kiln_multilevel_draw drawn; /* what the model is given */
    int64_t pairs;              /* of draws in a step; 0 unless the trace is a step's */
    kiln_tensor objective;      /* of one such draw */
    kiln_tensor loss_error;     /* the standard error of the step's loss */
};

/* NULL if the plan has another guide. */
static inline kiln_multilevel *kiln_multilevel_of(const kiln_computation *plan) {
    return plan->svi->automatic ? plan->svi->automatic->multilevel : NULL;
}

/* From structure.c: gives the latents their families, or else returns NULL with a reason. */
kiln_multilevel *kiln_multilevel_find(kiln_autoguide *guide, const kiln_tracer *tracer,
                                      const char **obstacle);

/* From draw.c: adds the parameters, once the guide has its blocks, and gives those their values. */
void kiln_multilevel_supply(kiln_computation *plan, kiln_multilevel *model, int particles);
/* A draw whose noise is zero and whose other fields are not set. */
kiln_multilevel_draw kiln_multilevel_blank(const kiln_multilevel *model);
void kiln_multilevel_place(const kiln_multilevel *model, kiln_multilevel_draw *draw);
/* What x holds of a component under KILN_MEANS, given the messages' precisions. */
kiln_tensor kiln_mean_effect(kiln_tensor effects, kiln_tensor precisions);
/* A unit vector over the levels, for each component. */
kiln_matrix kiln_common_mode(const kiln_grouping *grouping);
kiln_matrix kiln_message_precision(const kiln_grouping *grouping);
/* A tensor whose last axis runs over the parent's levels, at each of the child's. */
kiln_tensor kiln_at_parents(const kiln_grouping *child, const kiln_parent *parent, kiln_tensor t);
/* 1 for each global element that has bounds, as scales do; else 0. */
kiln_tensor kiln_bounded_globals(const kiln_multilevel *model);
/* Of the step's levels, for a minibatch of them; else 1. */
kiln_tensor kiln_level_weights(const kiln_grouping *grouping);

/* From probes.c: makes the draw's noise that of a step's particles, and sets `pairs`. */
void kiln_multilevel_probe(kiln_multilevel *model, kiln_multilevel_draw *draw, int particles);

/* From newton.c: the step's loss, given log q - log p; and the moves that lower it, of which
 * the locations make the share `trust`. */
kiln_tensor kiln_multilevel_loss(kiln_multilevel *model, kiln_tensor log_ratio);
void kiln_multilevel_propose(kiln_computation *plan, kiln_tensor trust);

#endif
