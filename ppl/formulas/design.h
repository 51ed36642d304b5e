/* A design matrix as its terms' blocks of columns. It lives in the graph's memory. */
#ifndef KILN_PPL_FORMULAS_DESIGN_H
#define KILN_PPL_FORMULAS_DESIGN_H

#include "ppl/formulas/terms.h"
#include "ppl/formulas/variables.h"

enum { KILN_MOST_DESIGN_COLUMNS = 1000000 };

/* A term's factors put each row in a cell, and its other variables give the row `width` numbers.
 * Each column holds one of those numbers in one cell's rows, and is 0 elsewhere. */
typedef struct kiln_term_block {
    const char *label;
    kiln_tensor cell;    /* {0} without factors */
    kiln_tensor numbers; /* a vector if `width` is 1, and else rows by width; {0} for ones */
    bool has_numbers;    /* other than ones and the NaN of a missing factor */
    int64_t cell_count, width;
    int64_t first, count;               /* of its columns */
    const int32_t *cell_of, *number_of; /* for each of those */
} kiln_term_block;

typedef struct kiln_model_matrix {
    kiln_labelled_plate plate; /* once it is named; first, so that the tracer's list leads here */
    kiln_label_list names;     /* of the columns */
    int block_count;
    kiln_term_block blocks[];
} kiln_model_matrix;

/* The formula's terms, after its intercept if it has one and `with_intercept`; NULL on failure. */
kiln_model_matrix *kiln_model_matrix_of(kiln_run *run, const kiln_formula *formula,
                                        bool with_intercept);
/* Labels that plate with the columns' names, and holds prediction to the same ones. */
void kiln_model_matrix_name(kiln_run *run, kiln_model_matrix *matrix, const char *plate);

/* A column, counted within the block, as a vector; or 1 for the intercept. */
kiln_tensor kiln_block_column(const kiln_term_block *block, int64_t column);
/* The block's columns times their part of the whole matrix's coefficients. */
kiln_tensor kiln_block_product(const kiln_term_block *block, kiln_tensor coefficients);
/* The value for each row, even if it is the same for all. */
kiln_tensor kiln_for_all_rows(kiln_tensor value);

#endif
