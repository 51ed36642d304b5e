/* Formulas in the notation of R and lme4, over the columns of the data. Call these outside plates:
 * they cover all rows, and kiln_subsample takes a minibatch of their results. A formula may begin
 * with `outcome ~`, which only kiln_response reads. */
#ifndef KILN_FORMULAS_H
#define KILN_FORMULAS_H

#include <kiln/model.h>

/* The design matrix, rows by columns. A plate named `terms` is labelled with the columns' names. */
KILN_API kiln_tensor kiln_design(const char *terms, const char *formula);
/* That matrix times a vector, with a gather for each factor in place of its columns. */
KILN_API kiln_tensor kiln_design_product(const char *terms, kiln_tensor coefficients);

typedef enum kiln_centering { KILN_CENTERED = 1, KILN_NON_CENTERED } kiln_centering;

/* `spread` below is the standard deviation of the numbers in a column's term, or 1 without any. */
typedef struct kiln_predictor_options {
    size_t struct_size;
    kiln_tensor location, scale;   /* typical of the result; 0 and 1 by default */
    kiln_distribution intercept;   /* at the means; Normal(location, 2.5 scale) */
    kiln_distribution coefficient; /* Normal(0, 2.5 scale / spread) */
    kiln_distribution sd;          /* of varying effects; Exponential(spread / scale) */
    double lkj;                    /* the concentration of their correlations; 2 */
    kiln_centering centering;      /* by default centred if the levels average 20 rows */
    bool no_intercept;             /* codes factors as if there were one, for an ordinal outcome */
} kiln_predictor_options;

/* kiln_predictor(formula, .location = , ...) samples the formula's coefficients and its varying
 * effects, such as (1 + x | g), and returns each row's linear predictor. kiln_varying(formula, ...)
 * does so for a formula of varying effects alone. `options` may be NULL. */
KILN_API kiln_tensor kiln_predictor_with(const char *formula,
                                         const kiln_predictor_options *options);
KILN_API kiln_tensor kiln_varying_with(const char *formula, const kiln_predictor_options *options);

typedef struct kiln_outcome {
    const char *name;   /* as R would print it; it lasts as long as the tensors do */
    kiln_tensor value;  /* numbers, or the codes of a factor */
    kiln_tensor trials; /* for cbind(successes, failures) their sum, and otherwise 1 */
    int64_t levels;     /* of a factor, and otherwise 0 */
} kiln_outcome;

/* What stands before the formula's `~`. If it is a factor whose labels are numbers, such as ratings
 * from 1, results show those numbers in place of its codes. */
KILN_API kiln_outcome kiln_response(const char *formula);

/* clang-format off */
union kiln_predictor_probe_ {
    int none; kiln_tensor location, scale; kiln_distribution intercept, coefficient, sd;
    double lkj; kiln_centering centering; bool no_intercept; };
#define KILN_PREDICTOR_SET_(o, keyword) \
    KILN_SET_NUMBERS_(o, union kiln_predictor_probe_, location, scale, keyword)
#define kiln_predictor(...) KILN_CALL_SETTING_(KILN_PREDICTOR_SET_, kiln_predictor_with, \
    kiln_predictor_options, (KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
#define kiln_varying(...) KILN_CALL_SETTING_(KILN_PREDICTOR_SET_, kiln_varying_with, \
    kiln_predictor_options, (KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__)
/* clang-format on */

#endif
