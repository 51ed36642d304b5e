/* predicted-labels.csv: predictions of coded outcomes, by label. */
#ifndef KILN_INFERENCE_RESULTS_FOLDER_CATEGORIES_H
#define KILN_INFERENCE_RESULTS_FOLDER_CATEGORIES_H

#include "inference/results/results.h"

#include <stdio.h>

#define KILN_CATEGORIES_FILE "predicted-labels.csv"
#define KILN_CATEGORIES_HEADER "name,label,probability\n"

bool kiln_draws_have_categories(const kiln_draws *draws);
kiln_status kiln_categories_write(FILE *stream, const void *draws); /* for kiln_folder_file */

#endif
