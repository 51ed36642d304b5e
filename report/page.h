/* Writing the report's HTML. Text from a user reaches the page only through kiln_page_text. */
#ifndef KILN_REPORT_PAGE_H
#define KILN_REPORT_PAGE_H

#include "base/number.h"
#include "base/unicode.h"

#include <kiln/results.h>
#include <stdio.h>

void kiln_page_open(FILE *out, const char *title);
void kiln_page_close(FILE *out);
void kiln_page_section(FILE *out, const char *heading);

/* Escaped for an element or a quoted attribute, and cut after `most` characters. */
void kiln_page_text(FILE *out, const char *text, int most);
enum { KILN_NAME_CHARACTERS = 48, KILN_MESSAGE_CHARACTERS = 4000 };

/* An element's name, as in summary.csv, or only what stands between its brackets. */
typedef struct kiln_element_name {
    char chars[256];
} kiln_element_name;
kiln_element_name kiln_page_element(const kiln_drawn_site *site, int64_t element);
kiln_element_name kiln_page_label(const kiln_drawn_site *site, int64_t element);

kiln_number_text kiln_page_count(int64_t count); /* 20,190 */
/* With the digits that tell apart numbers which are `spread` from each other. */
kiln_number_text kiln_page_number(double value, double spread);

#endif
