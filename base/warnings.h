/* A list of warnings. */
#ifndef KILN_BASE_WARNINGS_H
#define KILN_BASE_WARNINGS_H

#include <kiln/base.h>

/* Starts as {0}. `texts` is NULL or ends with NULL. */
typedef struct kiln_warnings {
    char **texts;
    int count;
} kiln_warnings;

/* A text that the list already holds is not added again. */
kiln_status kiln_warn(kiln_warnings *warnings, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
const char *kiln_warnings_at(const kiln_warnings *warnings, int index);
void kiln_warnings_free(kiln_warnings *warnings);

#endif
