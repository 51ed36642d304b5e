/* Matching sites against a list of names and patterns. */
#include "inference/runtime/site_lists.h"

#include "base/unicode.h"
#include "inference/runtime/entries.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Moves past the entry. A comma within brackets is part of a name, as in r_g_bs(x, df = 4)1. */
static bool next_entry(const char **list, kiln_entry *entry) {
    if (!*list) return false;
    const char *begin = *list + strspn(*list, " "), *end = begin;
    for (int depth = 0; *end && (*end != ',' || depth > 0); end++)
        depth += (*end == '(' || *end == '[') - (*end == ')' || *end == ']');
    *list = *end ? end + 1 : NULL;
    while (end > begin && end[-1] == ' ') end--;
    snprintf(entry->name, sizeof entry->name, "%.*s", (int)(end - begin), begin);
    return true;
}

bool kiln_site_list_has(const char *list, const char *name) {
    bool has = !list;
    for (kiln_entry entry; !has && next_entry(&list, &entry);)
        has = kiln_entry_matches(&entry, name);
    return has;
}

kiln_status kiln_site_list_check(const char *list, int count, const kiln_site *const *sites) {
    enum { LISTED = 12 };
    for (kiln_entry entry; !kiln_failed() && next_entry(&list, &entry);) {
        int at = 0;
        while (at < count && !kiln_entry_matches(&entry, sites[at]->name)) at++;
        if (at < count) continue;
        kiln_fail("the list of sites has '%s', which matches none; choose among",
                  kiln_string_excerpt(entry.name).chars);
        for (int i = 0; i < count && i < LISTED; i++)
            kiln_error_append("%s '%s'", i ? "," : "", kiln_string_excerpt(sites[i]->name).chars);
        if (count > LISTED) kiln_error_append(" and %d more", count - LISTED);
    }
    return kiln_status_now();
}

bool kiln_site_is_drawn(const kiln_site *site) {
    return site->kind == KILN_SITE_DETERMINISTIC ||
           (site->kind == KILN_SITE_SAMPLE && !site->observed);
}

kiln_status kiln_site_list_check_drawn(const char *list, const kiln_trace *model) {
    if (!list) return KILN_OK;
    const kiln_site **drawn = (const kiln_site **)calloc((size_t)model->count + 1, sizeof(void *));
    if (!drawn) return kiln_fail_memory();
    int count = 0;
    for (int i = 0; i < model->count; i++)
        if (kiln_site_is_drawn(model->sites[i])) drawn[count++] = model->sites[i];
    kiln_site_list_check(list, count, drawn);
    free((void *)drawn);
    return kiln_status_now();
}
