/* What a formula's operators make of its variables: a list of terms, by R's rules. */
#ifndef KILN_PPL_FORMULAS_TERMS_H
#define KILN_PPL_FORMULAS_TERMS_H

#include "ppl/formulas/syntax.h"

enum { KILN_MOST_VARIABLES = 64, KILN_MOST_TERMS = 256 };

typedef struct kiln_formula {
    const kiln_syntax *tree;
    bool has_intercept;
    /* In the order of their first mention. Offsets and varying effects are among them. */
    int variable_count;
    const kiln_syntax *variables[KILN_MOST_VARIABLES];
    const char *labels[KILN_MOST_VARIABLES];
    /* Each is a set of variables, with a bit for each. Those with fewer come first. */
    int term_count;
    uint64_t terms[KILN_MOST_TERMS];
    uint64_t offsets, bars; /* these variables are in no term; a bar is `terms | group` */
} kiln_formula;

/* Of the tree, or of what follows its `~`. In the graph's memory; NULL on failure or for NULL. */
const kiln_formula *kiln_formula_of(const kiln_syntax *tree);

#endif
