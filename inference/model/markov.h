/* Discrete Markov chains: variables that a scan carries from each step to the next. */
#ifndef KILN_INFERENCE_MODEL_MARKOV_H
#define KILN_INFERENCE_MODEL_MARKOV_H

#include "inference/model/elimination.h"

/* Makes one variable of all that a scan carries, and rewrites the potentials to read its state at
 * the step before from a second stand-in. Writes the variables that are then left to `merged`, and
 * returns how many; each of the `variables` gets its `home` among them, and in `drawn` its number
 * in terms of that one's. */
int kiln_find_chains(kiln_discrete *variables, int variable_count, kiln_potential *potentials,
                     int count, kiln_discrete *merged);

/* A chain's log weights, for every step along `axis`, have the hidden axes of both choices. */
typedef struct kiln_markov_chain {
    kiln_tensor score;
    int axis, plate;
    kiln_tensor now, before; /* the choices */
    int64_t choices;
} kiln_markov_chain;

/* The logarithm of the sum over all paths; the axis of steps keeps size 1. */
kiln_tensor kiln_markov_chain_log_sum(kiln_markov_chain chain);
/* A path drawn by those weights, from Gumbel noise that has the hidden axis of `before`. */
kiln_tensor kiln_markov_chain_draw(kiln_markov_chain chain, kiln_tensor noise);

#endif
