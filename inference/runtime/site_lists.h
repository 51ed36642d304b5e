/* The lists of --sites: names and shell patterns, between commas. */
#ifndef KILN_INFERENCE_RUNTIME_SITE_LISTS_H
#define KILN_INFERENCE_RUNTIME_SITE_LISTS_H

#include "ppl/core/trace.h"

/* A NULL list has every site. */
bool kiln_site_list_has(const char *list, const char *name);
/* Fails if an entry of the list matches none of the sites. */
kiln_status kiln_site_list_check(const char *list, int count, const kiln_site *const *sites);

/* Whether draws hold the site: an unobserved sample, or a kiln_deterministic. */
bool kiln_site_is_drawn(const kiln_site *site);
/* kiln_site_list_check for those. */
kiln_status kiln_site_list_check_drawn(const char *list, const kiln_trace *model);

#endif
