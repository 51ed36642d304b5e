/* The rules that a distribution's arguments must keep: as tests in the graph, and in words. */
#ifndef KILN_PPL_DISTRIBUTION_RULES_H
#define KILN_PPL_DISTRIBUTION_RULES_H

#include "tensor/graph.h"

#include <kiln/family.h>

/* Whether a user's descriptor declares `count` arguments, and soundly; if not, records an error. */
bool kiln_arguments_check(const char *owner, const kiln_argument *arguments, int count);

/* 0 for a rule about each element, 1 for one about vectors, 2 for matrices. */
int kiln_rule_rank(kiln_argument_rule rule);
/* "positive and finite": the words after "must be". */
const char *kiln_rule_text(kiln_argument_rule rule);
/* What the rule asks of one element. `previous` is that of the argument before it. */
bool kiln_rule_holds(kiln_argument_rule rule, double value, double previous);

/* For each batch element, whether the argument is within the closed range of its rules; without
 * `all`, of those that the family's formula does not check by itself. */
kiln_tensor kiln_argument_test(const kiln_family *family, const kiln_tensor *arguments, int index,
                               bool all);

/* The numbers of one argument, for one outer element of its distribution. */
typedef struct kiln_argument_values {
    kiln_shape shape;
    const double *values;
    const double *previous; /* those of the argument before it, if the rule needs them */
    const double *passed;   /* the result of its `test`, if it has one, spread over that shape */
} kiln_argument_values;

/* Whether they break a rule; if so, adds "Normal's scale is -1, but must be ..." to `why`. */
bool kiln_argument_blame(const kiln_family *family, int index, kiln_argument_values given,
                         kiln_text *why);

#endif
