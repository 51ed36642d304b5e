/* Keeping only the rows that have every column that a model uses. */
#ifndef KILN_PPL_DATA_COMPLETE_ROWS_H
#define KILN_PPL_DATA_COMPLETE_ROWS_H

#include "base/text.h"

#include <kiln/tables.h>

/* As kiln_data_drop_missing; `names` gets the columns that had blanks. */
int64_t kiln_keep_complete_rows(kiln_data *data, kiln_data_drop_missing_options options,
                                kiln_text *names);

#endif
