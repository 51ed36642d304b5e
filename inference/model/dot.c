/* Drawing a trace: a node for each site, a box for each plate, an arrow for each direct use. */
#include "inference/model/dot.h"

#include "base/unicode.h"
#include "inference/model/dependencies.h"

#include <inttypes.h>
#include <string.h>

static void add_escaped(kiln_text *dot, const char *text) {
    for (const char *end = text + strlen(text); text < end;) {
        const char *start = text;
        int32_t character = kiln_utf8_next(&text, end);
        if (character == '"' || character == '\\')
            kiln_text_add(dot, "\\%c", character);
        else if (character == '&')
            kiln_text_add(dot, "&amp;");
        else if (kiln_is_printable(character))
            kiln_text_add(dot, "%.*s", (int)(text - start), start);
        else
            kiln_text_add(dot, " ");
    }
}

static const char *style_of(const kiln_site *site) {
    switch (site->kind) {
    case KILN_SITE_PARAM: return "shape=plaintext";
    case KILN_SITE_FACTOR: return "shape=box, style=filled";
    case KILN_SITE_DETERMINISTIC: return "style=dashed";
    default: return site->observed ? "style=filled" : "style=solid";
    }
}

/* Graphviz merges the clusters of one name, so each site can open those that it lies in. */
static void add_node(kiln_text *dot, const kiln_site *site, int number) {
    kiln_text_add(dot, "  ");
    for (int i = 0; i < site->plate_count; i++) {
        kiln_text_add(dot, "subgraph cluster");
        for (int outer = 0; outer <= i; outer++) kiln_text_add(dot, "_%d", site->plates[outer]->id);
        kiln_text_add(dot, " { label=\"");
        add_escaped(dot, site->plates[i]->name);
        kiln_text_add(dot, " (%" PRId64 ")\"; ", site->plates[i]->size);
    }
    kiln_text_add(dot, "site%d [label=\"", number);
    add_escaped(dot, site->name);
    if (site->kind == KILN_SITE_SAMPLE) {
        kiln_text_add(dot, "\\n");
        add_escaped(dot, kiln_site_family(site));
    }
    kiln_text_add(dot, "\", %s];", style_of(site));
    for (int i = 0; i < site->plate_count; i++) kiln_text_add(dot, " }");
    kiln_text_add(dot, "\n");
}

static void add_arrow(int from, int to, void *dot) {
    kiln_text_add(dot, "  site%d -> site%d;\n", from, to);
}

void kiln_trace_dot(const kiln_trace *trace, kiln_text *dot) {
    kiln_text_add(dot, "digraph model {\n");
    for (int i = 0; i < trace->count; i++) add_node(dot, trace->sequence[i], i);
    kiln_trace_arrows(trace, add_arrow, dot);
    kiln_text_add(dot, "}\n");
}
