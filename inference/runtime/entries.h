/* Options that are lists between commas, whose entries are NAME=VALUE or a bare VALUE. */
#ifndef KILN_INFERENCE_RUNTIME_ENTRIES_H
#define KILN_INFERENCE_RUNTIME_ENTRIES_H

#include <stdbool.h>

enum { KILN_ENTRY_BYTES = 256 };

typedef struct kiln_entry {
    char name[KILN_ENTRY_BYTES]; /* "" if the entry is bare */
    char value[KILN_ENTRY_BYTES];
} kiln_entry;

/* Reads the first entry of *list, and moves past it; *list is NULL after the last. False at the
 * end, if an error is held, or with an error about the list of `what`. */
bool kiln_entry_next(const char **list, const char *what, kiln_entry *entry);
/* Whether the entry's name is `name`, or a shell pattern that matches it. */
bool kiln_entry_matches(const kiln_entry *entry, const char *name);

#endif
