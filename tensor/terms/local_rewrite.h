/* Rewriting one term. kiln_terms_rewrite takes time and memory for the whole graph, which is
 * quadratic when each of thousands of outputs or variables is rewritten by itself. */
#ifndef KILN_TENSOR_TERMS_LOCAL_REWRITE_H
#define KILN_TENSOR_TERMS_LOCAL_REWRITE_H

#include "tensor/terms/term.h"

/* As kiln_terms_rewrite of x alone, at a cost that goes with the terms that x is computed from. */
kiln_term *kiln_term_rewrite(kiln_terms *terms, kiln_term *x, kiln_rule *rule, void *context);

#endif
