/* The names of a matrix's columns, such as its genes. A model takes the columns by position, so new
 * rows must have them where the training data did. */
#ifndef KILN_INFERENCE_PREDICT_COLUMN_NAMES_H
#define KILN_INFERENCE_PREDICT_COLUMN_NAMES_H

#include "inference/results/fit_record.h"

/* Both do nothing for an array that has no such names. `name` is the one that the model uses. */
void kiln_record_column_names(kiln_training *training, const char *name,
                              const kiln_data_array *array);
/* Fails if a column has moved, and warns of one that has only another name. */
kiln_status kiln_check_column_names(const kiln_training *training, const char *name,
                                    const kiln_data_array *array, kiln_warnings *warnings);

#endif
