/* Reading lists of NAME=VALUE. */
#include "inference/runtime/entries.h"

#include "base/error.h"

#include <fnmatch.h>
#include <string.h>

/* Without the spaces around it. False if nothing is left, or too much. */
static bool copy_word(char word[KILN_ENTRY_BYTES], const char *begin, const char *end) {
    while (begin < end && *begin == ' ') begin++;
    while (begin < end && end[-1] == ' ') end--;
    if (begin == end || end - begin >= KILN_ENTRY_BYTES) return false;
    memcpy(word, begin, (size_t)(end - begin));
    word[end - begin] = '\0';
    return true;
}

bool kiln_entry_next(const char **list, const char *what, kiln_entry *entry) {
    const char *begin = *list;
    if (!begin || kiln_failed()) return false;
    const char *end = begin + strcspn(begin, ","), *value = end;
    while (value > begin && value[-1] != '=') value--;
    *list = *end ? end + 1 : NULL;
    entry->name[0] = '\0';
    if (copy_word(entry->value, value, end) &&
        (value == begin || copy_word(entry->name, begin, value - 1)))
        return true;
    kiln_fail("the %s list has the entry '%.*s', of which a part is empty or too long; write "
              "NAME=VALUE between commas",
              what, end - begin > 80 ? 80 : (int)(end - begin), begin);
    return false;
}

bool kiln_entry_matches(const kiln_entry *entry, const char *name) {
    return strcmp(entry->name, name) == 0 || fnmatch(entry->name, name, 0) == 0;
}
