/* Drawing a trace: a node for each site, a box for each plate, an arrow for each direct use. */
#include "inference/dot.h"

#include <inttypes.h>

static void add_escaped(kiln_text *dot, const char *text) {
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            kiln_text_add(dot, "\\%c", *text);
        else if (*text == '&')
            kiln_text_add(dot, "&amp;");
        else
            kiln_text_add(dot, "%c", (unsigned char)*text < ' ' ? ' ' : *text);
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
    if (site->kind == KILN_SITE_SAMPLE)
        kiln_text_add(dot, "\\n%s", site->distribution.density->family->name);
    kiln_text_add(dot, "\", %s];", style_of(site));
    for (int i = 0; i < site->plate_count; i++) kiln_text_add(dot, " }");
    kiln_text_add(dot, "\n");
}

/* `marks` stand in for the values of the sites before this one, and hide what those are made of. */
static void add_arrows(kiln_text *dot, const kiln_site *site, int number, const kiln_tensor *values,
                       const kiln_tensor *marks, const int *numbers, int count) {
    const kiln_density *density = site->distribution.density;
    bool sample = site->kind == KILN_SITE_SAMPLE;
    bool *used = kiln_graph_alloc((count + 1) * sizeof *used);
    if (!used) return;
    const kiln_density_input own = {.tensor = site->value};
    const kiln_density_input *in = sample                          ? kiln_density_inputs(density)
                                   : site->kind != KILN_SITE_PARAM ? &own
                                                                   : NULL;
    for (; in; in = in->next)
        kiln_find_uses(kiln_rewrite(in->tensor, count, values, marks), count, marks, used);
    for (int earlier = 0; earlier < count; earlier++)
        if (used[earlier]) kiln_text_add(dot, "  site%d -> site%d;\n", numbers[earlier], number);
}

static kiln_tensor mark_for(const kiln_site *site) {
    kiln_text name = {0};
    kiln_text_add(&name, "auto.%s.mark", site->name);
    kiln_tensor zeros = kiln_expand(kiln_scalar(0), kiln_shape_of(site->value));
    kiln_tensor mark = kiln_variable(kiln_text_string(&name), zeros);
    kiln_text_free(&name);
    return mark;
}

void kiln_trace_dot(const kiln_trace *trace, kiln_text *dot) {
    kiln_tensor *values = kiln_graph_alloc((trace->count + 1) * sizeof *values);
    kiln_tensor *marks = kiln_graph_alloc((trace->count + 1) * sizeof *marks);
    int *numbers = kiln_graph_alloc((trace->count + 1) * sizeof *numbers), count = 0;
    if (!values || !marks || !numbers) return;
    kiln_text_add(dot, "digraph model {\n");
    for (int i = 0; i < trace->count; i++) add_node(dot, trace->sequence[i], i);
    for (int i = 0; i < trace->count; i++) {
        const kiln_site *site = trace->sequence[i];
        add_arrows(dot, site, i, values, marks, numbers, count);
        bool repeated = false;
        for (int j = 0; j < count; j++) repeated |= kiln_same(values[j], site->value);
        if (repeated || kiln_is_data(site->value) || kiln_kind_of(site->value) != KILN_REAL ||
            site->kind == KILN_SITE_FACTOR)
            continue;
        values[count] = site->value;
        marks[count] = mark_for(site);
        numbers[count++] = i;
    }
    kiln_text_add(dot, "}\n");
}
