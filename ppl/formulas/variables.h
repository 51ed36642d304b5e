/* The variables of a formula, as tensors over all rows of the data. */
#ifndef KILN_PPL_FORMULAS_VARIABLES_H
#define KILN_PPL_FORMULAS_VARIABLES_H

#include "ppl/core/levels.h"
#include "ppl/data/frozen_statistics.h"
#include "ppl/formulas/syntax.h"

enum { KILN_MOST_BASIS_COLUMNS = 200 };

typedef struct kiln_covariate {
    const char *label;
    /* Rows by `count` of a basis, and else a vector. A factor's may be {0}, or NaN where it is
     * missing and 1 elsewhere. */
    kiln_tensor numbers;
    kiln_tensor codes;           /* {0} unless it is a factor */
    int64_t count;               /* of levels or columns */
    const char *const *suffixes; /* for each of those */
    int64_t reference;           /* the level that treatment coding leaves out */
} kiln_covariate;

/* The run, if no plate or scan is open. */
kiln_run *kiln_formula_run(const char *call);

/* ---- variables.c ---- */

/* The column that a name or a part of a date, such as month(sown), stands for; or NULL. */
const char *kiln_column_named_by(const kiln_syntax *node);
/* The name of the site that observes what stands before a `~`. */
const char *kiln_outcome_name(const kiln_syntax *node);
bool kiln_covariate_read(kiln_run *run, const kiln_syntax *node, kiln_covariate *into);
/* The value of arithmetic on columns and numbers. */
kiln_tensor kiln_expression_value(kiln_run *run, const kiln_syntax *node);
/* The same, which must have a number for each row. */
kiln_tensor kiln_expression_rows(kiln_run *run, const kiln_syntax *node);
/* The value of a plain number, or of arithmetic on such; NaN on failure. */
double kiln_expression_constant(kiln_run *run, const kiln_syntax *node);

/* ---- nesting.c ---- */

/* If in the fit's data each inner level occurs with only one outer level, the codes of those, with
 * 0 for an unseen level; or else {0}. */
kiln_tensor kiln_parent_levels(kiln_run *run, const kiln_coded_column *inner,
                               const kiln_coded_column *outer);

/* ---- bases.c ---- */

bool kiln_spline_basis(kiln_run *run, const kiln_syntax *call, kiln_covariate *into);
bool kiln_fourier_basis(kiln_run *run, const kiln_syntax *call, kiln_covariate *into);

#endif
