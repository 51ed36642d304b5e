/* Writing JSON values. */
#ifndef KILN_BASE_JSON_H
#define KILN_BASE_JSON_H

#include "base/text.h"

#include <stdint.h>

/* Appends a JSON string, quotes included. */
void kiln_json_add_string(kiln_text *text, const char *string);
/* Appends a number or nested arrays, with Infinity and NaN spelled as Stan spells them. Returns the
 * end of the values. */
const double *kiln_json_add_array(kiln_text *text, int rank, const int64_t *sizes,
                                  const double *values);

#endif
