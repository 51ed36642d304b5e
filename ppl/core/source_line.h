/* The line of the model's source that this thread has reached, as <kiln/lines.h> notes it. */
#ifndef KILN_PPL_CORE_SOURCE_LINE_H
#define KILN_PPL_CORE_SOURCE_LINE_H

#include <kiln/base.h>

typedef struct kiln_source_line {
    const char *file; /* NULL if it is not known */
    int line;
} kiln_source_line;

/* Does nothing while an error is held, so the line stays that of the call that failed. */
KILN_API void kiln_note_line_(const char *file, int line);
/* Returns the line that it replaces. */
kiln_source_line kiln_source_line_swap(kiln_source_line next);
/* To the error that is held, if there is one. */
void kiln_error_add_line(kiln_source_line at);

#endif
