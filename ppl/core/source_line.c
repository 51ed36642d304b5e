/* Where in its source a model failed. */
#include "ppl/core/source_line.h"

#include "base/error.h"

#include <string.h>

static _Thread_local kiln_source_line reached;

void kiln_note_line_(const char *file, int line) {
    if (!kiln_failed()) reached = (kiln_source_line){file, line};
}

kiln_source_line kiln_source_line_swap(kiln_source_line next) {
    kiln_source_line previous = reached;
    reached = next;
    return previous;
}

void kiln_error_add_line(kiln_source_line at) {
    char joint = strchr(kiln_error(), '\n') ? '\n' : ' '; /* a table of sites may end it */
    if (at.file) kiln_error_append("%c(at %s:%d)", joint, at.file, at.line);
}
