/* Variable elimination over tensors of discrete variables: the exact sum of a product of factors,
 * and a draw from the distribution that the product defines. All lives in the current graph. */
#ifndef KILN_INFERENCE_MODEL_ELIMINATION_H
#define KILN_INFERENCE_MODEL_ELIMINATION_H

#include "ppl/core/trace.h"

/* The most joint values of several elements that are ever listed together. */
enum { KILN_MOST_JOINT_VALUES = 4096 };

typedef struct kiln_discrete {
    const kiln_site *site;
    /* Stands for the number of each element's value: integers with the site's batch axes first. */
    kiln_tensor number;
    int64_t count;     /* of those values */
    kiln_tensor drawn; /* a result: the numbers of a joint draw */
    /* Filled in for a Markov chain: a second stand-in, which is read only at `earlier_steps`. */
    kiln_tensor earlier, earlier_steps;
    int time_axis; /* or -1 */
    bool is_joint; /* filled in: all its elements are listed jointly, to untie it from another */
    int home;      /* filled in too: its place once each chain's variables are merged */
} kiln_discrete;

/* The logarithm of a factor, with the batch axes of a site, of which some may have size 1. */
typedef struct kiln_potential {
    const kiln_site *site;
    kiln_tensor value;
    kiln_tensor scale; /* multiplies the value, as do the minibatch's weights */
    bool absorbed;     /* a result: it depends on a variable, so it is part of a later one */
} kiln_potential;

/* Sums the variables out of the first `count` potentials, and writes one more for each variable
 * after them. Those that are not absorbed then add up to the logarithm of the sum. Fails, naming
 * the sites, if the sum is intractable. */
kiln_status kiln_eliminate(kiln_discrete *variables, int variable_count, kiln_potential *potentials,
                           int count);

/* Integers below `count`, distinct from every other site's and from those for another purpose. */
kiln_tensor kiln_stand_in(const kiln_site *site, const char *purpose, kiln_shape shape,
                          int64_t count);

/* The sum of log weights. Where one rules a value out, the others and their gradients may be
 * anything, and are ignored. */
kiln_tensor kiln_possible_sum(int count, const kiln_tensor *parts);

/* The site's log probability, but that of a uniform choice where it is masked: a sum over the
 * `count` values of each of its `elements` must add nothing there. */
kiln_tensor kiln_discrete_log_prob(const kiln_site *site, int64_t count, int64_t elements);

#endif
