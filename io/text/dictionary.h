/* Numbers distinct byte strings in the order in which they first come. */
#ifndef KILN_IO_TEXT_DICTIONARY_H
#define KILN_IO_TEXT_DICTIONARY_H

#include "io/text/cells.h"

/* Starts as {0}. */
typedef struct kiln_dictionary {
    struct kiln_dictionary_slot *slots;
    int bits; /* there are 2^bits slots, and room for half as many entries */
    int32_t count;
    char *chars;    /* the entries, one after another */
    size_t *starts; /* of each entry, and of the next to come */
    size_t char_capacity;
    bool has_repeats; /* it has no slots, and each string becomes a new entry */
} kiln_dictionary;

enum { KILN_DICTIONARY_BATCH = 32 };

/* Finds or copies at most a batch of strings, and gives their numbers. A batch is faster than its
 * strings one by one, once the dictionary overflows the nearer caches. */
kiln_status kiln_dictionary_add(kiln_dictionary *known, const kiln_cell *cells, int count,
                                int32_t *numbers);
kiln_cell kiln_dictionary_entry(const kiln_dictionary *known, int32_t number);
/* It also makes room for so many entries in all, like those that it has, which are at least one. */
kiln_status kiln_dictionary_stop_searching(kiln_dictionary *known, int64_t expected);
void kiln_dictionary_free(kiln_dictionary *known);

#endif
